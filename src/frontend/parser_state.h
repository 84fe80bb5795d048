// What the lexer, the grammar and the reporting of syntax errors share.
#ifndef FRONTEND_PARSER_STATE_H
#define FRONTEND_PARSER_STATE_H

#include "parser.h"

typedef grammar_token_kind_t TokenKind;

typedef struct {
  TokenKind kind;
  int start, end;
  bool starts_line;
} Token;
typedef LIST(Token) TokenList;

// The last token is TOKEN_END.
TokenList lexer_scan(Arena *arena, const Source *source);

struct Parser {
  Arena *arena;
  Diagnostics *diagnostics;
  const Source *source;
  TokenList tokens;
  TokenKind start; // what the grammar is given first, to select a goal; TOKEN_END once it was
  int first, next; // the token that this attempt began at, and the one to hand out next
  bool is_too_deep;
  DeclarationList declarations;
};

static inline Span token_span(const Parser *parser, int at) {
  return (Span){parser->source, parser->tokens.items[at].start, parser->tokens.items[at].end};
}

// TOKEN_END for a place before the first token or after the last.
static inline TokenKind token_kind(const Parser *parser, int at) {
  return at >= 0 && at < parser->tokens.count ? parser->tokens.items[at].kind : TOKEN_END;
}

// Bison calls these two, the second only when its stack is full.
int grammar_lex(GRAMMAR_STYPE *value, Span *span, Parser *parser);
void grammar_error(const Span *span, Parser *parser, const char *message);

typedef struct {
  TokenKind kind;
  const char *spelling;
} Expectation;

// Explains why the token last handed out cannot stand where it does.
void syntax_error_report(Parser *parser, const Expectation *expected, int count);
// Explains a token that no rule accepts, and returns false for any other.
bool lexical_error_report(Parser *parser, int at);

#endif
