// Explains text that is no token of the language: what a word processor, a web page or the habits
// of another language leave behind.
#include <string.h>

#include "base/utf8.h"
#include "frontend/parser_state.h"

static const char NO_STRINGS[] =
    "the language has no strings but the path in 'import \"layers.hd\"'";
static const char PLAIN_SPACE[] = "it may have been pasted in; replace it with a plain space";

static const struct {
  uint32_t first, last;
  const char *description, *help;
} CHARACTERS[] = {
    {'"', '"', "quote", NO_STRINGS},
    {'\'', '\'', "quote",
     "the language has no strings or primes; to transpose, swap the subscripts"},
    {'`', '`', "backquote", "it may have been pasted in from Markdown; remove it"},
    {'.', '.', "'.'",
     "functions need no prefix, as in 'exp(x)'; a range has two dots, as in '0..N'"},
    {'\\', '\\', "backslash", "a statement goes on over line ends without one"},
    {0x00A0, 0x00A0, "non-breaking space", PLAIN_SPACE},
    {0x00B2, 0x00B3, "superscript", "write a power as 'x ** 2'"},
    {0x00B7, 0x00B7, "multiplication dot", "write '*'"},
    {0x00D7, 0x00D7, "multiplication sign", "write '*'"},
    {0x00F7, 0x00F7, "division sign", "write '/'"},
    {0x2000, 0x200A, "typographic space", PLAIN_SPACE},
    {0x200B, 0x200F, "invisible character", "it may have been pasted in; remove it"},
    {0x2010, 0x2015, "dash", "write a plain '-'"},
    {0x2018, 0x201F, "curly quote", NO_STRINGS},
    {0x2026, 0x2026, "ellipsis", "a range has two plain dots, as in '0..N'"},
    {0x202F, 0x202F, "non-breaking space", PLAIN_SPACE},
    {0x2192, 0x2192, "arrow", "write '->'"},
    {0x2211, 0x2211, "summation sign", "write 'sum[k](...)'"},
    {0x2212, 0x2212, "typographic minus sign", "write a plain '-'"},
    {0x221E, 0x221E, "infinity sign", "write 'inf'"},
    {0x2260, 0x2260, "not-equal sign", "write '!='"},
    {0x2264, 0x2265, "comparison sign", "write '<=' or '>='"},
    {0x3000, 0x3000, "full-width space", PLAIN_SPACE},
    {0xFF01, 0xFF5E, "full-width character", "write its plain ASCII form"},
};

static void report_character(Diagnostics *diagnostics, Span span) {
  Utf8Character character =
      utf8_decode(span.source->text + span.start, (size_t)(span.end - span.start));
  unsigned code = character.code;
  if (!character.is_valid) {
    diagnostics_error(diagnostics, span, "the byte 0x%02X is not UTF-8", code);
    diagnostics_help(diagnostics, "save the file as UTF-8; outside comments, only ASCII is used");
    return;
  }
  const char *number = code > '~' ? text_format(diagnostics->arena, " (U+%04X)", code) : "";
  for (int i = 0; i < COUNT_OF(CHARACTERS); i++) {
    if (code < CHARACTERS[i].first || code > CHARACTERS[i].last) continue;
    diagnostics_error(diagnostics, span, "unexpected %s%s", CHARACTERS[i].description, number);
    diagnostics_help(diagnostics, "%s", CHARACTERS[i].help);
    return;
  }
  if (utf8_is_printable(character))
    diagnostics_error(diagnostics, span, "unexpected character '%s'%s",
                      span_quote(diagnostics->arena, span), number);
  else
    diagnostics_error(diagnostics, span, "unexpected control character (U+%04X)", code);
  if (code > '~' && utf8_is_printable(character))
    diagnostics_help(diagnostics, "names are made of ASCII letters, digits and '_'");
}

static void report_number(Diagnostics *diagnostics, Span span) {
  const char *text = span_quote(diagnostics->arena, span);
  int digits = (int)strspn(text, "0123456789.+-eE");
  const char *rest = text + digits;
  diagnostics_error(diagnostics, span, "'%s' is not a number", text);
  if (*rest == '\0') {
    diagnostics_help(diagnostics, "an exponent needs digits, as in '1e-5'");
  } else if (*rest == '_') {
    diagnostics_help(diagnostics, "write the digits without '_'");
  } else if (rest[strspn(rest, "fFhHuUlL")] == '\0') {
    diagnostics_help(diagnostics,
                     "numbers take no suffix: write '%.*s', or a cast such as '%s(%.*s)'", digits,
                     text, strpbrk(rest, "fFhH") ? "f32" : "u64", digits, text);
  } else if (digits == 1 && text[0] == '0') {
    diagnostics_help(diagnostics, "numbers are decimal, or hexadecimal as in '0xff'");
  } else {
    diagnostics_help(diagnostics, "to multiply, write '%.*s * %s'", digits, text, rest);
  }
}

// As in `threadIdx.x`, `A.shape` or `np.exp`.
static void report_member(Diagnostics *diagnostics, Span span) {
  static const char THREADS[] = "threads are chosen for you; name an index, as in 'C[i] = A[i]'";
  static const char SIZES[] = "sizes are named in the signature, as in 'A: f32[M, N]'";
  static const struct {
    const char *part, *help;
  } MEMBERS[] = {{"Idx.", THREADS},   {"Dim.", THREADS},
                 {".shape ", SIZES},  {".size ", SIZES},
                 {".length ", SIZES}, {".T ", "to transpose, swap the subscripts"}};
  const char *text = text_format(diagnostics->arena, "%s ", span_quote(diagnostics->arena, span));
  int at = span.start + (int)strcspn(span.source->text + span.start, ".");
  Span dot = {span.source, at, at + 1};
  for (int i = 0; i < COUNT_OF(MEMBERS); i++) {
    if (!strstr(text, MEMBERS[i].part)) continue;
    diagnostics_error(diagnostics, dot, "unexpected '.'");
    diagnostics_help(diagnostics, "%s", MEMBERS[i].help);
    return;
  }
  report_character(diagnostics, dot);
}

bool lexical_error_report(Parser *parser, int at) {
  TokenKind kind = token_kind(parser, at);
  Span span = token_span(parser, at);
  if (kind == TOKEN_BAD_CHARACTER) {
    report_character(parser->diagnostics, span);
  } else if (kind == TOKEN_QUALIFIED) {
    report_member(parser->diagnostics, span);
  } else if (kind == TOKEN_BAD_NUMBER) {
    report_number(parser->diagnostics, span);
  } else if (kind == TOKEN_BLOCK_COMMENT) {
    diagnostics_error(parser->diagnostics, span, "'/*' does not start a comment");
    diagnostics_help(parser->diagnostics, "a comment starts with '#' and ends with its line");
  } else {
    return false;
  }
  return true;
}
