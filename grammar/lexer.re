// Splits a source into tokens. It never fails: text that the language has no use for becomes a
// token that no rule of the grammar accepts, and is explained if the parser gets that far.
#include "base/utf8.h"
#include "frontend/parser_state.h"

typedef struct {
  const unsigned char *cursor, *limit;
  const unsigned char *start; // of the token just scanned
  bool passed_line_end;
} Scanner;

static TokenKind scan_block_comment(Scanner *scanner) {
  const unsigned char *at = scanner->cursor;
  while (at < scanner->limit && (at[0] != '*' || at[1] != '/')) at++;
  if (at < scanner->limit) at += 2;
  scanner->cursor = at;
  return TOKEN_BLOCK_COMMENT;
}

static TokenKind scan_bad_character(Scanner *scanner) {
  size_t left = (size_t)(scanner->limit - scanner->start);
  scanner->cursor = scanner->start + utf8_decode((const char *)scanner->start, left).length;
  return TOKEN_BAD_CHARACTER;
}

static TokenKind scan(Scanner *scanner) {
  const unsigned char *marker;
  for (;;) {
    scanner->start = scanner->cursor;
    /*!re2c
      re2c:define:YYCTYPE = "unsigned char";
      re2c:define:YYCURSOR = scanner->cursor;
      re2c:define:YYLIMIT = scanner->limit;
      re2c:define:YYMARKER = marker;
      re2c:yyfill:enable = 0;
      re2c:eof = 0;

      digits = [0-9]+;
      exponent = [eE] [+-]? digits;
      integer = digits | '0x' [0-9a-fA-F]+;
      float = (digits "." digits? | "." digits) exponent? | digits exponent;
      name = [A-Za-z_] [A-Za-z0-9_]*;

      // Joining two files leaves a byte-order mark in the middle.
      [ \t\f\v]+ | "\xEF\xBB\xBF" | "#" [^\r\n]* { continue; }
      [\r\n]+ { scanner->passed_line_end = true; continue; }

      "kernel"   { return TOKEN_KERNEL; }
      "schedule" { return TOKEN_SCHEDULE; }
      "fn"       { return TOKEN_FN; }
      "const"    { return TOKEN_CONST; }
      "type"     { return TOKEN_TYPE; }
      "inout"    { return TOKEN_INOUT; }
      "for"      { return TOKEN_FOR; }
      "in"       { return TOKEN_IN; }
      "where"    { return TOKEN_WHERE; }
      "true"     { return TOKEN_TRUE; }
      "false"    { return TOKEN_FALSE; }
      "inf"      { return TOKEN_INF; }
      "nan"      { return TOKEN_NAN; }
      name       { return TOKEN_NAME; }

      "import" [ \t]* ["] [^"\r\n\x00]* ["] { return TOKEN_IMPORT; }
      (name ("@" digits)? ".")+ name        { return TOKEN_QUALIFIED; }

      integer                { return TOKEN_INTEGER; }
      digits ".."            { scanner->cursor -= 2; return TOKEN_INTEGER; }
      float                  { return TOKEN_FLOAT; }
      (integer | float) name { return TOKEN_BAD_NUMBER; }

      "("  { return TOKEN_OPEN_PAREN; }
      ")"  { return TOKEN_CLOSE_PAREN; }
      "["  { return TOKEN_OPEN_BRACKET; }
      "]"  { return TOKEN_CLOSE_BRACKET; }
      "{"  { return TOKEN_OPEN_BRACE; }
      "}"  { return TOKEN_CLOSE_BRACE; }
      ","  { return TOKEN_COMMA; }
      ":"  { return TOKEN_COLON; }
      ";"  { return TOKEN_SEMICOLON; }
      "@"  { return TOKEN_AT; }
      ".." { return TOKEN_DOTS; }
      "->" { return TOKEN_ARROW; }
      "="  { return TOKEN_ASSIGN; }
      "+=" { return TOKEN_PLUS_ASSIGN; }
      "-=" { return TOKEN_MINUS_ASSIGN; }
      "*=" { return TOKEN_STAR_ASSIGN; }
      "!"  { return TOKEN_NOT; }
      "~"  { return TOKEN_TILDE; }
      "?"  { return TOKEN_QUESTION; }
      "??" { return TOKEN_FALLBACK; }
      "**" { return TOKEN_POWER; }
      "*"  { return TOKEN_STAR; }
      "/"  { return TOKEN_SLASH; }
      "//" { return TOKEN_SLASHES; }
      "%"  { return TOKEN_PERCENT; }
      "+"  { return TOKEN_PLUS; }
      "-"  { return TOKEN_MINUS; }
      "<<" { return TOKEN_SHIFT_LEFT; }
      ">>" { return TOKEN_SHIFT_RIGHT; }
      "&"  { return TOKEN_AMPERSAND; }
      "^"  { return TOKEN_CARET; }
      "|"  { return TOKEN_BAR; }
      "<"  { return TOKEN_LESS; }
      "<=" { return TOKEN_LESS_EQUAL; }
      ">"  { return TOKEN_GREATER; }
      ">=" { return TOKEN_GREATER_EQUAL; }
      "==" { return TOKEN_EQUAL; }
      "!=" { return TOKEN_NOT_EQUAL; }
      "&&" { return TOKEN_AND; }
      "||" { return TOKEN_OR; }

      "/*" { return scan_block_comment(scanner); }
      *    { return scan_bad_character(scanner); }
      $    { return TOKEN_END; }
    */
  }
}

TokenList lexer_scan(Arena *arena, const Source *source) {
  const unsigned char *text = (const unsigned char *)source->text;
  Scanner scanner = {.cursor = text, .limit = text + source->length};
  TokenList tokens = {0};
  TokenKind kind;
  do {
    scanner.passed_line_end = tokens.count == 0;
    kind = scan(&scanner);
    Token token = {kind, (int)(scanner.start - text), (int)(scanner.cursor - text),
                   scanner.passed_line_end};
    LIST_PUSH(arena, &tokens, token);
  } while (kind != TOKEN_END);
  return tokens;
}
