// Runs the grammar over a source's tokens. After a syntax error it starts again at the next line
// that clearly begins a statement or declaration, so that one run finds several errors and none of
// them follows from another.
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
        token_kind(parser, at) > TOKEN_QUESTION; // `max=`, `*=`
  TokenKind kind = token_kind(parser, at);
  return kind == TOKEN_ASSIGN || kind == TOKEN_PLUS_ASSIGN || kind == TOKEN_MINUS_ASSIGN;
}

static bool is_fresh_start(const Parser *parser, int at) {
  if (!parser->tokens.items[at].starts_line) return false;
  TokenKind kind = token_kind(parser, at);
  bool is_keyword = (kind >= TOKEN_KERNEL && kind <= TOKEN_TYPE) || kind == TOKEN_FOR;
  if (is_keyword) return token_kind(parser, at + 1) == TOKEN_NAME;
  return token_kind(parser, at - 1) != TOKEN_COMMA && starts_store(parser, at);
}

// Prepares another attempt, and returns false if nothing is left to try.
static bool resume(Parser *parser) {
  int at = parser->next - 1 > parser->first ? parser->next - 1 : parser->first + 1;
  while (token_kind(parser, at) != TOKEN_END && !is_fresh_start(parser, at)) at++;
  parser->first = parser->next = at;
  parser->start = TOKEN_START_REST;
  return token_kind(parser, at) != TOKEN_END;
}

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
  while (grammar_parse(&parser) != 0) {
    bool has_enough = diagnostics->error_count - earlier_errors >= MAX_ERRORS;
    if (goal != PARSE_FILE || parser.is_too_deep || has_enough || !resume(&parser)) break;
  }
  *declarations = parser.declarations;
  return diagnostics->error_count == earlier_errors;
}
