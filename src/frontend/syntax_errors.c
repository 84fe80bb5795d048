// Explains a syntax error. The grammar knows what could have come next; the tokens around the
// error often show which other language's habit was at work, and so what to write instead.
#include "frontend/parser_state.h"

// Stands for any token in a pattern. The lexer never makes this one.
#define ANY TOKEN_START_FILE

static const char STORES[] = "the stores are '=', '+=', '-=', '*=', 'max=' and 'min='; "
                             "write others out, as in 'Y[i] = Y[i] / x'";
static const char SLICES[] = "there are no slices: give the dimension an index, as in 'A[i, j]', "
                             "and a range if need be, as in 'where j in 1..N'";
static const char CONDITIONS[] = "choose between values with 'condition ? a : b'";
static const char LOOPS[] = "a loop is written 'for t in 0..T { ... }'";
static const char WHILE[] = "a loop has a limit: 'for t in 0..1000 while condition { ... }'";
static const char LOCALS[] = "local names stand in parentheses, each ended by ';', and then comes "
                             "the value: '(a = x + 1; a * a)'";
static const char DECLARATIONS[] = "write 'kernel name(...) { ... }' or 'fn name(x) = ...'";

// The token before the error, the one that caused it, and the one after.
static const struct {
  TokenKind before, found, after;
  const char *help;
} PATTERNS[] = {
    {TOKEN_CLOSE_BRACKET, TOKEN_OPEN_BRACKET, ANY,
     "subscripts share one pair of brackets: 'A[i, j]'"},
    {TOKEN_COLON, TOKEN_INTEGER, TOKEN_CLOSE_BRACKET, SLICES},
    {TOKEN_COLON, TOKEN_NAME, TOKEN_CLOSE_BRACKET, SLICES},
    {TOKEN_COLON, TOKEN_MINUS, ANY, SLICES},
    {TOKEN_COLON, TOKEN_COLON, ANY, SLICES},
    {TOKEN_CLOSE_PAREN, TOKEN_OPEN_BRACKET, ANY,
     "only a name and a sort take subscripts; store this to a temporary, and read that"},
    {ANY, TOKEN_SLASH, TOKEN_ASSIGN, STORES},
    {ANY, TOKEN_BAR, TOKEN_ASSIGN, STORES},
    {ANY, TOKEN_AMPERSAND, TOKEN_ASSIGN, STORES},
    {ANY, TOKEN_CARET, TOKEN_ASSIGN, STORES},
    {ANY, TOKEN_PLUS, TOKEN_PLUS, "to count, write '+= 1'"},
    {TOKEN_COLON, TOKEN_ASSIGN, ANY, "store with a plain '='"},
    {TOKEN_DOTS, TOKEN_ASSIGN, ANY, "a range leaves out its end: write 'a..b + 1'"},
    {TOKEN_FOR, TOKEN_OPEN_PAREN, ANY, LOOPS},
    {TOKEN_CLOSE_BRACKET, TOKEN_AT, ANY, "a matrix product is 'sum[k](A[i, k] * B[k, j])'"},
    {TOKEN_NAME, TOKEN_AT, TOKEN_NAME, "a matrix product is 'sum[k](A[i, k] * B[k, j])'"},
    {TOKEN_INTEGER, TOKEN_OPEN_PAREN, ANY, "to multiply, write '*'"},
    {TOKEN_FLOAT, TOKEN_OPEN_PAREN, ANY, "to multiply, write '*'"},
    {TOKEN_CLOSE_PAREN, TOKEN_OPEN_PAREN, ANY,
     "to multiply, write '*'; a reduction is 'sum[k](...)'"},
    {TOKEN_COLON, TOKEN_OPEN_BRACKET, ANY, "the elements' type comes first, as in 'f32[N]'"},

    {TOKEN_ARROW, TOKEN_NAME, ANY, "outputs are named, in parentheses: '-> (Y: f32[N])'"},
};

// Words of other languages, which are plain names here.
static const struct {
  const char *word, *help;
} WORDS[] = {
    {"if", "choose between values with 'condition ? a : b', or skip points with 'where condition'"},
    {"else", CONDITIONS},
    {"and", "write '&&' for 'and'"},
    {"or", "write '||' for 'or'"},
    {"not", "write '!' for 'not'"},
    {"mod", "write '%' for 'mod'"},
    {"while", WHILE},
    {"break", WHILE},
    {"continue", "skip a statement's points with 'where condition'"},
    {"by", "only a 'for' loop has a step; multiply an index instead, as in 'X[2 * i]'"},
    {"range", "a range is written 'a..b'"},
    {"return", "a kernel gives its results by storing to the outputs named after '->'"},
    {"let",
     "a temporary needs no keyword: write 'T[i] = ...'. Nor does a local name: '(a = x; a * a)'"},
    {"def", DECLARATIONS},
    {"func", DECLARATIONS},
    {"void", DECLARATIONS},
    {"__global__", DECLARATIONS},
    {"import",
     "every function is built in; a file of kernels is imported as 'import \"layers.hd\"'"},
};

typedef struct {
  Parser *parser;
  int at;         // the token that cannot stand there
  int line_start; // the first token on the line of the one before it
  const Expectation *expected;
  int count;
} Mistake;

static bool expects(const Mistake *mistake, TokenKind kind) {
  for (int i = 0; i < mistake->count; i++)
    if (mistake->expected[i].kind == kind) return true;
  return false;
}

static const char *token_text(const Parser *parser, int at) {
  return span_quote(parser->arena, token_span(parser, at));
}

// ---- Comments that start with `//` ----

static bool reads_like_comment(const Mistake *mistake, int at) {
  const Parser *parser = mistake->parser;
  if (token_kind(parser, at) != TOKEN_SLASHES) return false;
  // The tokens up to ':' are words, numbers, and the punctuation of prose.
  bool has_two_words =
      token_kind(parser, at + 1) == TOKEN_NAME && token_kind(parser, at + 2) != TOKEN_END &&
      token_kind(parser, at + 2) <= TOKEN_COLON && token_kind(parser, at + 2) != TOKEN_COMMA &&
      !parser->tokens.items[at + 2].starts_line;
  bool is_unexpected = at == mistake->at && !expects(mistake, TOKEN_FLOAT);
  return is_unexpected || has_two_words || span_is_set_apart(token_span(parser, at));
}

static bool report_comment(const Mistake *mistake) {
  Parser *parser = mistake->parser;
  for (int at = mistake->line_start; at <= mistake->at; at++) {
    if (!reads_like_comment(mistake, at)) continue;
    diagnostics_error(parser->diagnostics, token_span(parser, at),
                      "'//' divides; it does not start a comment");
    diagnostics_help(parser->diagnostics, "a comment starts with '#'");
    return true;
  }
  return false;
}

// ---- Brackets ----

static bool opens(TokenKind kind) {
  return kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET || kind == TOKEN_OPEN_BRACE;
}

static bool closes(TokenKind kind) {
  return kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET || kind == TOKEN_CLOSE_BRACE;
}

// The innermost bracket still open at the error, or -1.
static int open_bracket(const Mistake *mistake) {
  int closed = 0;
  for (int at = mistake->at - 1; at >= mistake->parser->first; at--) {
    TokenKind kind = token_kind(mistake->parser, at);
    closed += closes(kind) - opens(kind);
    if (closed < 0) return at;
  }
  return -1;
}

// Lists may be empty or end with a comma, so there the grammar asks only for the closing bracket.
static bool follows_separator(const Mistake *mistake) {
  TokenKind before = token_kind(mistake->parser, mistake->at - 1);
  return before == TOKEN_COMMA || before == TOKEN_OPEN_PAREN || before == TOKEN_OPEN_BRACKET;
}

// ---- What was expected ----

static const char *list_expected(const Mistake *mistake) {
  Arena *arena = mistake->parser->arena;
  LIST(const char *) words = {0};
  for (int i = 0; i < mistake->count; i++) {
    Expectation item = mistake->expected[i];
    // That an expression or a schedule could also go on is no help.
    if (item.kind >= TOKEN_QUESTION || item.kind == TOKEN_SEMICOLON || item.kind < TOKEN_NAME)
      continue;
    bool is_literal = item.kind >= TOKEN_KERNEL;
    LIST_PUSH(arena, &words,
              is_literal ? text_format(arena, "'%s'", item.spelling) : item.spelling);
  }
  Text text = {.arena = arena};
  for (int i = 0; i < words.count; i++) {
    if (i > 0) text_add(&text, i + 1 < words.count ? ", " : " or ");
    text_add(&text, words.items[i]);
  }
  return text_string(&text);
}

// Only there is a ';' not optional.
static bool is_in_local(const Mistake *mistake) {
  return expects(mistake, TOKEN_SEMICOLON) &&
         token_kind(mistake->parser, open_bracket(mistake)) == TOKEN_OPEN_PAREN;
}

// After a target, the grammar may have settled on a list of them, and so ask only for a comma.
static bool lacks_store(const Mistake *mistake) {
  return expects(mistake, TOKEN_PLUS_ASSIGN) ||
         (mistake->count == 1 && expects(mistake, TOKEN_COMMA));
}

static const char *describe_expected(const Mistake *mistake) {
  if (is_in_local(mistake)) return "';'";
  if (expects(mistake, TOKEN_FLOAT)) return "an expression";
  if (expects(mistake, TOKEN_FOR)) return "a statement or '}'";
  if (expects(mistake, TOKEN_KERNEL))
    return "'kernel', 'fn', 'const', 'type', 'import' or 'schedule'";
  if (lacks_store(mistake)) return "'=' or another store operator";
  const char *list = list_expected(mistake);
  if (!follows_separator(mistake) || expects(mistake, TOKEN_NAME)) return list;
  return text_format(mistake->parser->arena, "an item or %s", list);
}

// ---- What to do about it ----

static bool matches(TokenKind pattern, TokenKind kind) { return pattern == ANY || pattern == kind; }

static const char *help_from_pattern(const Parser *parser, int at) {
  for (int i = 0; i < COUNT_OF(PATTERNS); i++) {
    if (matches(PATTERNS[i].before, token_kind(parser, at - 1)) &&
        matches(PATTERNS[i].found, token_kind(parser, at)) &&
        matches(PATTERNS[i].after, token_kind(parser, at + 1)))
      return PATTERNS[i].help;
  }
  return NULL;
}

static const char *help_from_word(const Mistake *mistake) {
  for (int at = mistake->line_start; at <= mistake->at; at++) {
    if (token_kind(mistake->parser, at) != TOKEN_NAME) continue;
    const char *word = token_text(mistake->parser, at);
    for (int i = 0; i < COUNT_OF(WORDS); i++)
      if (text_equal(word, WORDS[i].word)) return WORDS[i].help;
  }
  return NULL;
}

// `sum[k] A[i, k]` reads as the end of one statement and the start of the next.
static const char *help_with_bare_reduction(const Mistake *mistake) {
  const Parser *parser = mistake->parser;
  for (int at = mistake->line_start + 1; at + 4 <= mistake->at; at++) {
    bool is_bare = token_kind(parser, at + 1) == TOKEN_OPEN_BRACKET &&
                   token_kind(parser, at + 3) == TOKEN_CLOSE_BRACKET &&
                   token_kind(parser, at + 4) == TOKEN_NAME;
    if (is_bare && name_is_reduction(token_text(parser, at)))
      return "a reduction has its body in parentheses: 'sum[k](A[i, k])'";
  }
  return NULL;
}

// As in `{1, 2}`, `(1, 2)` and `[1 2]`.
static bool starts_table(const Mistake *mistake) {
  TokenKind found = token_kind(mistake->parser, mistake->at);
  TokenKind first = token_kind(mistake->parser, mistake->line_start + 3);
  return first == TOKEN_OPEN_BRACE || first == TOKEN_OPEN_BRACKET ||
         (first == TOKEN_OPEN_PAREN && found == TOKEN_COMMA);
}

// For an error in the head of a declaration or loop.
static const char *help_from_keyword(const Mistake *mistake) {
  TokenKind keyword = token_kind(mistake->parser, mistake->line_start);
  TokenKind found = token_kind(mistake->parser, mistake->at);
  if (keyword == TOKEN_FN &&
      (found == TOKEN_COLON || found == TOKEN_OPEN_BRACE || found == TOKEN_ARROW))
    return "a function has no types and no block: 'fn square(x) = x * x'";
  if (keyword == TOKEN_FN && found == TOKEN_ASSIGN && open_bracket(mistake) < 0) return LOCALS;
  if (keyword == TOKEN_CONST && starts_table(mistake))
    return "a table is written 'const TAPS = [1, 2, 1]'";
  if (keyword == TOKEN_CONST && found == TOKEN_COLON)
    return "a constant has its value's type; to choose one, cast: 'const N = i64(3)'";
  if (keyword == TOKEN_KERNEL && found == TOKEN_OPEN_PAREN && expects(mistake, TOKEN_CLOSE_PAREN))
    return "dimensions go in square brackets, as in 'f32[M, N]'";
  return keyword == TOKEN_FOR && expects(mistake, TOKEN_OPEN_BRACE) ? LOOPS : NULL;
}

static const char *help_at_top_level(const Mistake *mistake) {
  static const char *const KEYWORDS[] = {"kernel", "fn", "const", "type", "schedule"};
  const Parser *parser = mistake->parser;
  const char *meant =
      spelling_closest(token_text(parser, mistake->at), KEYWORDS, COUNT_OF(KEYWORDS));
  if (meant) return text_format(parser->arena, "did you mean '%s'?", meant);
  return "statements belong in a kernel: 'kernel name(X: f32[N]) -> (Y: f32[N]) { ... }'";
}

// `Y(i) = ...` starts as a call does.
static bool follows_call_statement(const Mistake *mistake) {
  return token_kind(mistake->parser, mistake->at - 1) == TOKEN_CLOSE_PAREN &&
         expects(mistake, TOKEN_WHERE) && !expects(mistake, TOKEN_PLUS);
}

static const char *help_from_context(const Mistake *mistake, TokenKind bracket) {
  const Parser *parser = mistake->parser;
  TokenKind found = token_kind(parser, mistake->at);
  bool is_keyword = found >= TOKEN_KERNEL && found <= TOKEN_NAN;
  TokenKind after = token_kind(parser, mistake->at + 1);
  bool wants_name = expects(mistake, TOKEN_NAME) || follows_separator(mistake);
  if (found == TOKEN_WHERE && bracket != TOKEN_OPEN_BRACE && !wants_name)
    return "'where' ends a statement; within one, choose, as in 'sum[k](X[k] > 0 ? X[k] : 0)'";
  if (is_keyword && wants_name && after != TOKEN_NAME)
    return text_format(parser->arena, "'%s' is a keyword; choose another name",
                       token_text(parser, mistake->at));
  if ((found == TOKEN_COLON || found == TOKEN_DOTS) && bracket == TOKEN_OPEN_BRACKET &&
      expects(mistake, TOKEN_CLOSE_BRACKET))
    return SLICES;
  if (is_in_local(mistake) && found == TOKEN_CLOSE_PAREN)
    return "to compare, write '=='; a local name is written '(a = x + 1; a * a)'";
  if (is_in_local(mistake) || (found == TOKEN_SEMICOLON && after == TOKEN_CLOSE_PAREN))
    return LOCALS;
  if (found == TOKEN_FOR && bracket == TOKEN_OPEN_PAREN)
    return "a reduction names its index first: 'sum[k](A[i, k])'";
  if (found == TOKEN_ASSIGN && bracket == TOKEN_OPEN_BRACKET)
    return "close the '[' first, or give a range with 'in', as in 'k in 0..N'";
  if (expects(mistake, TOKEN_DOTS)) return "a range has a start and an end, as in '0..N'";
  if (mistake->count == 1 && expects(mistake, TOKEN_COLON))
    return "write a name and then its type, as in 'X: f32[N]'";
  if (found == TOKEN_COMMA && expects(mistake, TOKEN_SEMICOLON))
    return "statements and directives have no commas between them";
  if (found == TOKEN_EQUAL && lacks_store(mistake)) return "to store, write '='";
  if (found == TOKEN_IMPORT) return "an import stands outside any kernel";
  if (found == TOKEN_OPEN_PAREN && expects(mistake, TOKEN_FOR))
    return "several targets have no parentheses: 'Low, High = halves(X)'";
  if (follows_call_statement(mistake)) return "subscripts go in square brackets, as in 'Y[i]'";
  if (found == TOKEN_ASSIGN && !expects(mistake, TOKEN_FLOAT)) return "to compare, write '=='";
  if (found == TOKEN_NAME && expects(mistake, TOKEN_KERNEL) && !expects(mistake, TOKEN_FOR))
    return help_at_top_level(mistake);
  return NULL;
}

// Whether the error is best seen as a bracket that was never closed.
static bool is_left_open(const Mistake *mistake, TokenKind bracket) {
  TokenKind found = token_kind(mistake->parser, mistake->at);
  if (bracket == TOKEN_OPEN_BRACE)
    return expects(mistake, TOKEN_CLOSE_BRACE) &&
           (found == TOKEN_END || found == TOKEN_KERNEL || found == TOKEN_SCHEDULE);
  bool could_close = expects(mistake, TOKEN_CLOSE_PAREN) || expects(mistake, TOKEN_CLOSE_BRACKET);
  bool moves_on = closes(found) || found == TOKEN_END || found == TOKEN_SEMICOLON ||
                  mistake->parser->tokens.items[mistake->at].starts_line;
  return could_close && moves_on;
}

// What is missing at the end of a line is shown there, not at the start of the next.
static Span place_of(const Mistake *mistake) {
  const Parser *parser = mistake->parser;
  bool is_at_end = token_kind(parser, mistake->at) == TOKEN_END;
  bool is_cut_short =
      parser->tokens.items[mistake->at].starts_line && !expects(mistake, TOKEN_CONST);
  if (mistake->at == 0 || !(is_at_end || is_cut_short)) return token_span(parser, mistake->at);
  Span previous = token_span(parser, mistake->at - 1);
  return (Span){parser->source, previous.end, previous.end};
}

static void report(const Mistake *mistake) {
  Parser *parser = mistake->parser;
  TokenKind found = token_kind(parser, mistake->at);
  int opener = open_bracket(mistake);
  TokenKind bracket = token_kind(parser, opener);
  const char *text = token_text(parser, mistake->at);
  if (closes(found) && expects(mistake, TOKEN_CONST))
    diagnostics_error(parser->diagnostics, place_of(mistake), "this '%s' closes nothing", text);
  else if (found == TOKEN_END)
    diagnostics_error(parser->diagnostics, place_of(mistake), "expected %s, but the text ends",
                      describe_expected(mistake));
  else
    diagnostics_error(parser->diagnostics, place_of(mistake), "expected %s, but found '%s'",
                      describe_expected(mistake), text);
  const char *help = help_from_pattern(parser, mistake->at);
  if (!help) help = help_from_word(mistake);
  if (!help) help = help_from_keyword(mistake);
  if (!help) help = help_with_bare_reduction(mistake);
  if (!help) help = help_from_context(mistake, bracket);
  if (help)
    diagnostics_help(parser->diagnostics, "%s", help);
  else if (opener >= 0 && is_left_open(mistake, bracket))
    diagnostics_note(parser->diagnostics, token_span(parser, opener), "this '%s' is still open",
                     token_text(parser, opener));
}

// After a target with no store operator, the first name on the next line passes for the `max` of
// `max=`. The error is then one token before where the grammar finds it.
static bool has_overshot(const Parser *parser, const Expectation *expected, int count) {
  int before = parser->next - 2;
  return count == 1 && expected[0].kind == TOKEN_ASSIGN && before > parser->first &&
         token_kind(parser, before) == TOKEN_NAME && parser->tokens.items[before].starts_line &&
         (token_kind(parser, before - 1) == TOKEN_NAME ||
          token_kind(parser, before - 1) == TOKEN_CLOSE_BRACKET);
}

void syntax_error_report(Parser *parser, const Expectation *expected, int count) {
  static const Expectation STORE = {TOKEN_PLUS_ASSIGN, "+="};
  if (has_overshot(parser, expected, count)) {
    parser->next--;
    expected = &STORE;
  }
  Mistake mistake = {parser, parser->next - 1, parser->next - 1, expected, count};
  if (mistake.line_start > parser->first) mistake.line_start--;
  while (!parser->tokens.items[mistake.line_start].starts_line) mistake.line_start--;
  if (!report_comment(&mistake) && !lexical_error_report(parser, mistake.at)) report(&mistake);
}
