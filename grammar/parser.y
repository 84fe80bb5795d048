// The grammar of the language. Reads and reductions share `subscripts`, and `max` and `min` are
// plain names; the checker sorts them out. Actions only call the constructors of syntax.h.
//
// There are no error rules. Statements have no terminator to recover at, so parse.c picks a place
// to go on from by looking at lines, and starts again there with START_REST.

%require "3.6"
%expect 0
%define api.pure full
%define api.prefix {grammar_}
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {Span}
%define parse.error custom
%locations
%param {Parser *parser}

%code requires {
#include "frontend/syntax.h"
}

%code {
#include "frontend/limits.h"
#include "frontend/parser_state.h"

// The stacks come from the arena, since running out of memory unwinds past this parser.
#define YYMALLOC(bytes) arena_alloc(parser->arena, bytes, 1)
#define YYFREE(stack) ((void)(stack))
#define YYMAXDEPTH MAX_PARSER_STACK

#define YYLLOC_DEFAULT(whole, parts, count)                                                        \
  ((whole) = YYRHSLOC(parts, count), (whole).start = (count) ? YYRHSLOC(parts, 1).start : (whole).end)

#define PUSH(list, ...) LIST_PUSH(parser->arena, &(list), __VA_ARGS__)
}

%token END 0 "the end of the text"
%token START_FILE START_REST START_SCHEDULE START_EXPRESSION
%token SKIPPED // stands for the rest of a store that had a syntax error
%token BAD_CHARACTER BAD_NUMBER BLOCK_COMMENT
%token IMPORT // with its path, so that the word is no keyword
%token QUALIFIED // `attend@2.P`, which only a schedule takes
%token NAME "a name" INTEGER "a whole number" FLOAT "a number"
%token KERNEL "kernel" SCHEDULE "schedule" FN "fn" CONST "const" TYPE "type" INOUT "inout"
%token FOR "for" IN "in" WHERE "where" TRUE "true" FALSE "false" INF "inf" NAN "nan"
%token COMMA "," COLON ":" SEMICOLON ";" AT "@" DOTS ".." ARROW "->"
%token OPEN_PAREN "(" CLOSE_PAREN ")" OPEN_BRACKET "[" CLOSE_BRACKET "]"
%token OPEN_BRACE "{" CLOSE_BRACE "}"
%token ASSIGN "=" PLUS_ASSIGN "+=" MINUS_ASSIGN "-=" STAR_ASSIGN "*=" NOT "!" TILDE "~"
// The operators that follow an operand come last, from QUESTION on.
%token QUESTION "?" FALLBACK "??" POWER "**" STAR "*" SLASH "/" SLASHES "//" PERCENT "%"
%token PLUS "+" MINUS "-" SHIFT_LEFT "<<" SHIFT_RIGHT ">>" AMPERSAND "&" CARET "^" BAR "|"
%token LESS "<" LESS_EQUAL "<=" GREATER ">" GREATER_EQUAL ">=" EQUAL "==" NOT_EQUAL "!="
%token AND "&&" OR "||"

// Comparisons chain here so that the checker can say why they must not.
%left "||"
%left "&&"
%left "<" "<=" ">" ">=" "==" "!="
%left "|"
%left "^"
%left "&"
%left "<<" ">>"
%left "+" "-"
%left "*" "/" "//" "%"

%type <Name> name qualified
%type <Node *> argument call destination reduction
%type <NodeList> arguments argument_list destinations
%type <Op> prefix
%type <Node *> expr binary unary power fallback signed primary subscript binder target type default
%type <NodeList> exprs expr_list subscripts subscript_list names name_list where locals
%type <Parameter *> parameter output
%type <ParameterList> parameters parameter_list results outputs output_list
%type <StoreOperator> store
%type <Clause *> loop statement constant
%type <ClauseList> block statements
%type <Declaration *> declaration schedule
%type <Schedule *> lines
%type <ScheduleDirective *> settings setting_list
%type <ScheduleSetting *> setting alternatives
%type <ScheduleValue> value

%%

// Spelling END out keeps Bison from reducing early, after which it would expect nothing else.
start
  : START_FILE file END      { YYACCEPT; }
  | START_REST rest END      { YYACCEPT; }
  | START_SCHEDULE lines END { syntax_add(parser, syntax_schedule(parser, (Name){0}, $2)); YYACCEPT; }
  | START_SCHEDULE schedules
  | START_EXPRESSION expr    { syntax_add(parser, syntax_constant(parser, (Name){0}, $2)); }
  ;

file
  : %empty
  | file ";"
  | file constant            { syntax_add(parser, syntax_constant(parser, $2->name, $2->value)); }
  | file declaration         { syntax_add(parser, $2); }
  ;

// What follows a syntax error, at an unknown depth of blocks. It is only searched for more errors.
rest: %empty | rest ";" | rest "}" | rest statement | rest declaration;

// ---- Declarations ----

declaration
  : "type" name "=" name     { $$ = syntax_alias(parser, $2, $4); }
  | "fn" name "(" names ")" "=" expr
                             { $$ = syntax_function(parser, $2, $4, $7); }
  | "kernel" name "(" parameters ")" results block
                             { $$ = syntax_kernel(parser, $2, $4, $6, $7); }
  | IMPORT                   { $$ = syntax_import(parser, @1); }
  | schedule
  ;

constant: "const" name "=" expr { $$ = syntax_clause(parser, CLAUSE_CONST, @$, $2, $4); };

parameter
  : name ":" type default         { $$ = syntax_parameter(parser, ARRAY_INPUT, $1, $3, $4); }
  | "inout" name ":" type default { $$ = syntax_parameter(parser, ARRAY_INOUT, $2, $4, $5); }
  ;

default: %empty { $$ = NULL; } | "=" expr { $$ = $2; };
results: %empty { $$ = (ParameterList){0}; } | "->" "(" outputs ")" { $$ = $3; };
output: name ":" type        { $$ = syntax_parameter(parser, ARRAY_OUTPUT, $1, $3, NULL); };

type
  : name                     { $$ = node_named(parser, NODE_NAME, @$, $1, (NodeList){0}); }
  | name "[" exprs "]"       { $$ = node_named(parser, NODE_SUBSCRIPTED, @$, $1, $3); }
  ;

// ---- Statements ----

block: "{" statements "}"    { $$ = $2; };

statements
  : %empty                   { $$ = (ClauseList){0}; }
  | statements ";"
  | statements statement     { $$ = $1; PUSH($$, $2); }
  ;

statement
  : name store expr where    { Node *whole = node_named(parser, NODE_NAME, @1, $1, (NodeList){0});
                               $$ = syntax_store(parser, @$, whole, false, $2, $3, $4); }
  | target store expr where  { $$ = syntax_store(parser, @$, $1, false, $2, $3, $4); }
  | target "?" store expr where
                             { $$ = syntax_store(parser, @$, $1, true, $3, $4, $5); }
  | call where               { $$ = syntax_call(parser, @$, (NodeList){0}, $1, $2); }
  | destinations "=" expr where
                             { $$ = syntax_call(parser, @$, $1, $3, $4); }
  | name ":" type            { $$ = syntax_clause(parser, CLAUSE_DECLARE, @$, $1, $3); }
  | name SKIPPED             { $$ = syntax_clause(parser, CLAUSE_SKIPPED, @$, $1, NULL); }
  | loop block               { $$ = $1; $$->span = @$; $$->body = $2; }
  | constant
  ;

// `by` and `while` are plain names.
loop
  : "for" binder             { $$ = syntax_clause(parser, CLAUSE_FOR, @$, $2->name, $2); }
  | loop name expr           { $$ = syntax_loop_part(parser, $1, $2, $3); }
  ;

target: name "[" subscripts "]" { $$ = node_named(parser, NODE_SUBSCRIPTED, @$, $1, $3); };

destination: target | name   { $$ = node_named(parser, NODE_NAME, @1, $1, (NodeList){0}); };

// Two or more. With one, a call looks like a store, and the checker tells them apart.
destinations
  : destination "," destination  { $$ = (NodeList){0}; PUSH($$, $1); PUSH($$, $3); }
  | destinations "," destination { $$ = $1; PUSH($$, $3); }
  ;

store
  : "="                      { $$ = STORE_ASSIGN; }
  | "+="                     { $$ = STORE_ADD; }
  | "-="                     { $$ = STORE_SUBTRACT; }
  | "*="                     { $$ = STORE_MULTIPLY; }
  | name "="                 { $$ = syntax_named_store(parser, $1); }
  ;

where: %empty { $$ = (NodeList){0}; } | "where" subscript_list { $$ = $2; };
binder: name "in" expr ".." expr { $$ = node_binder(parser, $1, $3, $5); };
subscript: expr | binder | ":" { $$ = node_colon(parser, @1); };

// ---- Expressions ----

expr
  : binary
  | binary "?" expr ":" expr { $$ = node_select(parser, @2, $1, $3, $5); }
  ;

binary
  : unary
  | binary "||" binary       { $$ = node_binary(parser, OP_OR, @2, $1, $3); }
  | binary "&&" binary       { $$ = node_binary(parser, OP_AND, @2, $1, $3); }
  | binary "<" binary        { $$ = node_binary(parser, OP_LESS, @2, $1, $3); }
  | binary "<=" binary       { $$ = node_binary(parser, OP_LESS_EQUAL, @2, $1, $3); }
  | binary ">" binary        { $$ = node_binary(parser, OP_GREATER, @2, $1, $3); }
  | binary ">=" binary       { $$ = node_binary(parser, OP_GREATER_EQUAL, @2, $1, $3); }
  | binary "==" binary       { $$ = node_binary(parser, OP_EQUAL, @2, $1, $3); }
  | binary "!=" binary       { $$ = node_binary(parser, OP_NOT_EQUAL, @2, $1, $3); }
  | binary "|" binary        { $$ = node_binary(parser, OP_BIT_OR, @2, $1, $3); }
  | binary "^" binary        { $$ = node_binary(parser, OP_BIT_XOR, @2, $1, $3); }
  | binary "&" binary        { $$ = node_binary(parser, OP_BIT_AND, @2, $1, $3); }
  | binary "<<" binary       { $$ = node_binary(parser, OP_SHIFT_LEFT, @2, $1, $3); }
  | binary ">>" binary       { $$ = node_binary(parser, OP_SHIFT_RIGHT, @2, $1, $3); }
  | binary "+" binary        { $$ = node_binary(parser, OP_ADD, @2, $1, $3); }
  | binary "-" binary        { $$ = node_binary(parser, OP_SUB, @2, $1, $3); }
  | binary "*" binary        { $$ = node_binary(parser, OP_MUL, @2, $1, $3); }
  | binary "/" binary        { $$ = node_binary(parser, OP_DIV, @2, $1, $3); }
  | binary "//" binary       { $$ = node_binary(parser, OP_FLOOR_DIV, @2, $1, $3); }
  | binary "%" binary        { $$ = node_binary(parser, OP_MOD, @2, $1, $3); }
  ;

prefix
  : "-" { $$ = OP_NEGATE; } | "+" { $$ = OP_ADD; } | "!" { $$ = OP_NOT; } | "~" { $$ = OP_BIT_NOT; }
  ;

unary: power | prefix unary              { $$ = node_unary(parser, $1, @1, $2); };
power: fallback | fallback "**" unary    { $$ = node_binary(parser, OP_POW_INT, @2, $1, $3); };
fallback: primary | primary "??" signed  { $$ = node_fallback(parser, @2, $1, $3); };
signed: fallback | prefix signed         { $$ = node_unary(parser, $1, @1, $2); };

primary
  : INTEGER                  { $$ = node_literal(parser, @1, literal_integer(parser, @1)); }
  | FLOAT                    { $$ = node_literal(parser, @1, literal_float(parser, @1)); }
  | "true"                   { $$ = node_literal(parser, @1, type_highest(TYPE_BOOL)); }
  | "false"                  { $$ = node_literal(parser, @1, type_lowest(TYPE_BOOL)); }
  | "inf"                    { $$ = node_literal(parser, @1, type_highest(TYPE_F64)); }
  | "nan"                    { $$ = node_literal(parser, @1, literal_nan()); }
  | "(" expr ")"             { $$ = node_parenthesized(@$, $2); }
  | name                     { $$ = node_named(parser, NODE_NAME, @$, $1, (NodeList){0}); }
  | call
  | name "[" subscripts "]"  { $$ = node_named(parser, NODE_SUBSCRIPTED, @$, $1, $3); }
  | reduction
  | reduction "[" expr "]"   { $$ = node_ranked(parser, @$, $1, $3); }
  | "[" exprs "]"            { $$ = node_named(parser, NODE_TABLE, @$, (Name){.span = @1}, $2); }
  | "(" locals expr ")"      { $$ = node_parenthesized(@$, node_locals(parser, $2, $3)); }
  | name "(" locals exprs ")"
                             { Node *call = node_named(parser, NODE_CALL, @$, $1, $4);
                               $$ = node_parenthesized(@$, node_locals(parser, $3, call)); }
  ;

reduction
  : name "[" subscripts "]" "(" expr ")"
                             { $$ = node_reduction(parser, @$, $1, $3, $6); }
  | name "[" subscripts "]" "(" locals expr ")"
                             { $$ = node_reduction(parser, @$, $1, $3, node_locals(parser, $6, $7)); }
  ;

locals
  : name "=" expr ";"        { $$ = (NodeList){0}; PUSH($$, node_local(parser, $1, $3)); }
  | locals name "=" expr ";" { $$ = $1; PUSH($$, node_local(parser, $2, $4)); }
  ;

call: name "(" arguments ")" { $$ = node_named(parser, NODE_CALL, @$, $1, $3); };
argument: expr | name "=" expr { $$ = node_keyword_argument(parser, $1, $3); };

name: NAME                   { $$ = syntax_name(parser, @1); };

// ---- Schedules ----

schedules
  : schedule                 { syntax_add(parser, $1); }
  | schedules schedule       { syntax_add(parser, $2); }
  | schedules ";"
  ;

schedule: "schedule" name "{" lines "}" { $$ = syntax_schedule(parser, $2, $4); };

lines
  : %empty                   { $$ = NEW(parser->arena, Schedule); }
  | lines ";"
  | lines qualified ":"      { $$ = syntax_line(parser, $1, $2, NULL); }
  | lines qualified "@" INTEGER ":"
                             { $$ = syntax_line(parser, $1, $2, &@4); }
  | lines name               { $$ = syntax_directive(parser, $1, $2, @2, NULL); }
  | lines name "(" settings ")"
                             { $$ = syntax_directive(parser, $1, $2, @5, $4); }
  ;

setting
  : alternatives
  | qualified "=" alternatives
                             { $$ = $3; $$->key = $1.text; $$->span = @$; }
  ;

alternatives
  : value                    { $$ = syntax_alternative(parser, NULL, $1); }
  | alternatives "|" value   { $$ = syntax_alternative(parser, $1, $3); }
  ;

value
  : INTEGER                  { $$ = (ScheduleValue){@1, NULL, literal_count(parser, @1)}; }
  | qualified                { $$ = (ScheduleValue){@1, $1.text, 0}; }
  ;

qualified: name | QUALIFIED  { $$ = syntax_qualified_name(parser, @1); };

// ---- Lists: those in brackets may be empty, and may end with a comma ----

exprs:      %empty { $$ = (NodeList){0}; }      | expr_list      | expr_list ",";
arguments:  %empty { $$ = (NodeList){0}; }      | argument_list  | argument_list ",";
subscripts: %empty { $$ = (NodeList){0}; }      | subscript_list | subscript_list ",";
names:      %empty { $$ = (NodeList){0}; }      | name_list      | name_list ",";
parameters: %empty { $$ = (ParameterList){0}; } | parameter_list | parameter_list ",";
outputs:    %empty { $$ = (ParameterList){0}; } | output_list    | output_list ",";
settings:   %empty { $$ = NULL; }               | setting_list   | setting_list ",";

expr_list
  : expr                         { $$ = (NodeList){0}; PUSH($$, $1); }
  | expr_list "," expr           { $$ = $1; PUSH($$, $3); }
  ;
argument_list
  : argument                     { $$ = (NodeList){0}; PUSH($$, $1); }
  | argument_list "," argument   { $$ = $1; PUSH($$, $3); }
  ;
subscript_list
  : subscript                    { $$ = (NodeList){0}; PUSH($$, $1); }
  | subscript_list "," subscript { $$ = $1; PUSH($$, $3); }
  ;
name_list
  : name                         { $$ = (NodeList){0};
                                   PUSH($$, node_named(parser, NODE_NAME, @1, $1, (NodeList){0})); }
  | name_list "," name           { $$ = $1;
                                   PUSH($$, node_named(parser, NODE_NAME, @3, $3, (NodeList){0})); }
  ;
parameter_list
  : parameter                    { $$ = (ParameterList){0}; PUSH($$, $1); }
  | parameter_list "," parameter { $$ = $1; PUSH($$, $3); }
  ;
output_list
  : output                       { $$ = (ParameterList){0}; PUSH($$, $1); }
  | output_list "," output       { $$ = $1; PUSH($$, $3); }
  ;
setting_list
  : setting                      { $$ = NEW(parser->arena, ScheduleDirective);
                                   PUSH($$->settings, *$1); }
  | setting_list "," setting     { $$ = $1; PUSH($$->settings, *$3); }
  ;

%%

static int yyreport_syntax_error(const yypcontext_t *context, Parser *parser) {
  yysymbol_kind_t symbols[YYNTOKENS];
  int count = yypcontext_expected_tokens(context, symbols, YYNTOKENS);
  Expectation expected[YYNTOKENS];
  for (int i = 0; i < count; i++) {
    TokenKind kind = TOKEN_END;
    while (YYTRANSLATE(kind) != symbols[i]) kind++;
    expected[i] = (Expectation){kind, yysymbol_name(symbols[i])};
  }
  syntax_error_report(parser, expected, count);
  return 0;
}
