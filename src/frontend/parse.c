// Runs the grammar over a source's tokens. After a syntax error it starts again at the next line
// that clearly begins a statement or declaration, so that one run finds several errors and none of
// them follows from another. If every error lay within a store, the file is then parsed once more
// without those stores, so that the checker can look at the rest.
#include <string.h>

#include "frontend/limits.h"
#include "frontend/parser_state.h"

int grammar_lex(GRAMMAR_STYPE *value, Span *span, Parser *parser) {
  (void)value; // The constructors read a token's text through its span.
  TokenKind kind = parser->start;
  *span = token_span(parser, parser->next);
  parser->start = TOKEN_END;
  return kind != TOKEN_END ? kind : token_kind(parser, parser->next++);
}

void grammar_error(const Span *span, Parser *parser, const char *message) {
  (void)message;
  parser->is_too_deep = true;
  diagnostics_error(parser->diagnostics, *span, "this is nested more than %d levels deep",
                    MAX_NESTING);
}

// ---- Going on after an error ----

static bool is_store_operator(TokenKind kind) {
  return kind >= TOKEN_ASSIGN && kind <= TOKEN_STAR_ASSIGN;
}

// Whether a target and a store operator stand at `at`, on one line.
static bool starts_store(const Parser *parser, int at) {
  if (token_kind(parser, at++) != TOKEN_NAME) return false;
  for (int open = 0; open > 0 || token_kind(parser, at) == TOKEN_OPEN_BRACKET; at++) {
    TokenKind kind = token_kind(parser, at);
    if (kind == TOKEN_END || parser->tokens.items[at].starts_line) return false;
    open += (kind == TOKEN_OPEN_BRACKET) - (kind == TOKEN_CLOSE_BRACKET);
  }
  at += token_kind(parser, at) == TOKEN_QUESTION;
  at += token_kind(parser, at) == TOKEN_NAME ||
        token_kind(parser, at) > TOKEN_QUESTION; // `max=`, `/=`
  return is_store_operator(token_kind(parser, at));
}

// Whether the store at `at` is a local name's definition, which a `)` soon closes.
static bool starts_local(const Parser *parser, int at) {
  enum { FURTHEST = 256 };
  if (token_kind(parser, at + 1) != TOKEN_ASSIGN) return false;
  bool has_semicolon = false;
  for (int open = 0, next = at + 2; next < at + FURTHEST; next++) {
    TokenKind kind = token_kind(parser, next);
    if (kind == TOKEN_END || kind == TOKEN_OPEN_BRACE || kind == TOKEN_CLOSE_BRACE) break;
    has_semicolon |= kind == TOKEN_SEMICOLON;
    open += (kind == TOKEN_OPEN_PAREN) - (kind == TOKEN_CLOSE_PAREN);
    if (open < 0) return has_semicolon;
  }
  return false;
}

static bool is_fresh_start(const Parser *parser, int at) {
  if (!parser->tokens.items[at].starts_line) return false;
  TokenKind kind = token_kind(parser, at);
  bool is_keyword = (kind >= TOKEN_KERNEL && kind <= TOKEN_TYPE) || kind == TOKEN_FOR;
  if (kind == TOKEN_IMPORT) return true;
  if (is_keyword) return token_kind(parser, at + 1) == TOKEN_NAME;
  return token_kind(parser, at - 1) != TOKEN_COMMA && starts_store(parser, at) &&
         !starts_local(parser, at);
}

// Prepares another attempt, and returns false if nothing is left to try.
static bool resume(Parser *parser) {
  int at = parser->next - 1 > parser->first ? parser->next - 1 : parser->first + 1;
  while (token_kind(parser, at) != TOKEN_END && !is_fresh_start(parser, at)) at++;
  parser->first = parser->next = at;
  parser->start = TOKEN_START_REST;
  return token_kind(parser, at) != TOKEN_END;
}

// ---- Leaving out the stores that have errors ----

// The tokens first..end.
typedef struct {
  int first, end;
} Stretch;
typedef LIST(Stretch) StretchList;

// The store around the error just found. It is empty unless it clearly is one store and no more.
static Stretch find_broken_store(const Parser *parser) {
  Stretch store = {parser->next - 2, parser->next - 1};
  while (store.first >= parser->first && !is_fresh_start(parser, store.first)) store.first--;
  if (store.first < parser->first || !starts_store(parser, store.first)) return (Stretch){0};
  while (token_kind(parser, store.end) != TOKEN_END &&
         token_kind(parser, store.end) != TOKEN_CLOSE_BRACE && !is_fresh_start(parser, store.end))
    store.end++;
  int operators = 0;
  for (int at = store.first; at < store.end; at++) {
    TokenKind kind = token_kind(parser, at);
    if (kind == TOKEN_OPEN_BRACE || kind == TOKEN_CLOSE_BRACE) return (Stretch){0};
    operators += is_store_operator(kind);
  }
  return operators == 1 ? store : (Stretch){0};
}

static bool parse_without(Parser *parser, const StretchList *stores) {
  TokenList kept = {0};
  for (int at = 0, s = 0; at < parser->tokens.count; at++) {
    Token token = parser->tokens.items[at];
    if (s < stores->count && at == stores->items[s].first + 1) {
      token.kind = TOKEN_SKIPPED;
      at = stores->items[s++].end - 1;
    }
    LIST_PUSH(parser->arena, &kept, token);
  }
  Diagnostics said_before = {.arena = parser->arena};
  Parser again = {parser->arena, &said_before, parser->source, kept, .start = TOKEN_START_FILE};
  bool has_parsed = grammar_parse(&again) == 0 && said_before.error_count == 0;
  parser->declarations = again.declarations;
  return has_parsed;
}

// Reports the syntax errors after the first too. Returns whether the rest of the file makes sense.
static bool recover(Parser *parser, int earlier_errors) {
  StretchList stores = {0};
  do {
    if (parser->is_too_deep || parser->diagnostics->error_count - earlier_errors >= MAX_ERRORS)
      return false;
    Stretch store = find_broken_store(parser);
    if (store.end > 0) LIST_PUSH(parser->arena, &stores, store);
  } while (resume(parser) && grammar_parse(parser) != 0);
  return stores.count > 0 && parse_without(parser, &stores);
}

// ---- A whole source ----

// UTF-16 and UTF-32 start with a byte-order mark, or have a zero in their first character.
static bool is_wide_text(const Source *source) {
  if (source->length < 2) return false;
  return memchr(source->text, 0, 2) || memcmp(source->text, "\xFF\xFE", 2) == 0 ||
         memcmp(source->text, "\xFE\xFF", 2) == 0;
}

static bool is_readable(const Source *source, Diagnostics *diagnostics) {
  if (source->length > MAX_SOURCE_BYTES) {
    diagnostics_error(diagnostics, (Span){0}, "%s is larger than the limit of %d MiB for a source",
                      source->name, MAX_SOURCE_BYTES >> 20);
    return false;
  }
  if (!is_wide_text(source)) return true;
  diagnostics_error(diagnostics, (Span){0}, "%s is not UTF-8 text; it looks like UTF-16 or UTF-32",
                    source->name);
  diagnostics_help(diagnostics, "save it as UTF-8");
  return false;
}

bool syntax_parse(Arena *arena, const Source *source, ParseGoal goal, Diagnostics *diagnostics,
                  DeclarationList *declarations) {
  static const TokenKind STARTS[] = {[PARSE_FILE] = TOKEN_START_FILE,
                                     [PARSE_SCHEDULE] = TOKEN_START_SCHEDULE,
                                     [PARSE_EXPRESSION] = TOKEN_START_EXPRESSION};
  if (!is_readable(source, diagnostics)) return false;
  int earlier_errors = diagnostics->error_count;
  Parser parser = {.arena = arena,
                   .diagnostics = diagnostics,
                   .source = source,
                   .tokens = lexer_scan(arena, source),
                   .start = STARTS[goal]};
  bool is_usable = grammar_parse(&parser) == 0
                       ? diagnostics->error_count == earlier_errors
                       : goal == PARSE_FILE && recover(&parser, earlier_errors);
  *declarations = parser.declarations;
  return is_usable;
}
