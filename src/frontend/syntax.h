// The syntax tree: what was written, with no name looked up and no type known.
#ifndef FRONTEND_SYNTAX_H
#define FRONTEND_SYNTAX_H

#include "ir/program.h"
#include "ir/schedule.h"

typedef struct {
  const char *text;
  Span span;
} Name;

typedef enum {
  NODE_LITERAL,
  NODE_NAME,
  NODE_SUBSCRIPTED, // name[children]: a read, a target or a type
  NODE_CALL,        // name(children)
  NODE_REDUCTION,   // name[all children but the last](the last); scans too
  NODE_RANKED,      // a NODE_REDUCTION[the second], as a sort is written
  NODE_BINDER,      // name in first..second
  NODE_COLON,       // the subscript `:`
  NODE_KEYWORD,     // the argument `name=first`
  NODE_UNARY,       // `+` is OP_ADD
  NODE_BINARY,      // `**` is OP_POW_INT
  NODE_FALLBACK,
  NODE_SELECT,
  NODE_TABLE,  // [children]
  NODE_LOCALS, // (all children but the last, each a NODE_LOCAL; the last)
  NODE_LOCAL,  // name = child;
} NodeKind;

typedef struct Node Node;
typedef LIST(const Node *) NodeList;

struct Node {
  NodeKind kind;
  Op op;
  Span span; // with its parentheses
  Name name; // of an operator, only the span
  const Node *const *children;
  int count;
  int depth;
  bool is_parenthesized;
  Scalar literal; // a float is f64 until the checker decides
};

typedef enum {
  STORE_ASSIGN,
  STORE_ADD,
  STORE_SUBTRACT,
  STORE_MULTIPLY,
  STORE_MAX,
  STORE_MIN,
} StoreOperator;
typedef enum {
  CLAUSE_STORE,
  CLAUSE_CALL, // with no target or several
  CLAUSE_DECLARE,
  CLAUSE_CONST,
  CLAUSE_FOR,
  CLAUSE_SKIPPED, // a store with a syntax error, of which only the name is known
} ClauseKind;

// A statement as it was written.
typedef struct Clause Clause;
typedef LIST(const Clause *) ClauseList;

struct Clause {
  ClauseKind kind;
  Span span;
  Name name;         // what it stores to or defines
  const Node *value; // of a declaration, the type; of a loop, the binder
  // Of a loop:
  const Node *step, *condition; // or null
  ClauseList body;
  NodeList targets; // call, store
  // Of a store:
  const Node *target;
  bool skips_outside;
  StoreOperator store;
  NodeList where; // binders and conditions
};

typedef struct {
  ArrayRole role; // a scalar has ARRAY_INPUT
  Name name;
  const Node *type;
  const Node *default_value; // or null
} Parameter;
typedef LIST(const Parameter *) ParameterList;

typedef enum {
  DECLARATION_CONST,
  DECLARATION_TYPE,
  DECLARATION_FUNCTION,
  DECLARATION_KERNEL,
  DECLARATION_SCHEDULE,
  DECLARATION_IMPORT, // its name is the path
} DeclarationKind;

typedef struct {
  DeclarationKind kind;
  Name name;
  const Node *value;        // const, function
  Name aliased;             // type
  NodeList arguments;       // function: names
  ParameterList parameters; // kernel: outputs last
  ClauseList body;          // kernel
  const Schedule *schedule;
} Declaration;
typedef LIST(const Declaration *) DeclarationList;

// ---- Parsing ----

typedef enum {
  PARSE_FILE,
  PARSE_SCHEDULE,   // schedule blocks, or bare lines as one block with no name
  PARSE_EXPRESSION, // one const with no name
} ParseGoal;

// Returns false if errors leave nothing to check. A file whose syntax errors each lie within one
// store is still returned, without those stores.
bool syntax_parse(Arena *arena, const Source *source, ParseGoal goal, Diagnostics *diagnostics,
                  DeclarationList *declarations);

// For a number that becomes infinite or zero in `type`. The lexer and the checker both find them.
void warn_of_lost_number(Diagnostics *diagnostics, Span span, bool is_large, Type type);

// ---- Asking ----

bool name_is_reduction(const char *name); // or a scan
bool name_is_scan(const char *name);
bool name_is_sort(const char *name);

typedef LIST(const char *) NameList;
void builtin_names(Arena *arena, NameList *names);
void reduction_names(Arena *arena, NameList *names);

Span span_join(Span first, Span last);
// The text of a span for quoting in a message, or "..." if it is long.
const char *span_quote(Arena *arena, Span span);
// Whether the `//` at `slashes` is set apart from what comes before it, as comments are.
bool span_is_set_apart(Span slashes);

// ---- Constructors, for the grammar ----

typedef struct Parser Parser;

Scalar literal_integer(Parser *parser, Span span);
Scalar literal_float(Parser *parser, Span span);
Scalar literal_nan(void);
int64_t literal_count(Parser *parser, Span span);

Name syntax_name(Parser *parser, Span span);
Name syntax_qualified_name(Parser *parser, Span span);
Node *node_literal(Parser *parser, Span span, Scalar value);
Node *node_named(Parser *parser, NodeKind kind, Span span, Name name, NodeList children);
Node *node_reduction(Parser *parser, Span span, Name name, NodeList indices, const Node *body);
Node *node_ranked(Parser *parser, Span span, const Node *reduction, const Node *rank);
Node *node_binder(Parser *parser, Name name, const Node *start, const Node *end);
Node *node_colon(Parser *parser, Span span);
Node *node_keyword_argument(Parser *parser, Name name, const Node *value);
Node *node_unary(Parser *parser, Op op, Span at, const Node *operand);
Node *node_binary(Parser *parser, Op op, Span at, const Node *left, const Node *right);
Node *node_fallback(Parser *parser, Span at, const Node *read, const Node *fallback);
Node *node_select(Parser *parser, Span at, const Node *condition, const Node *yes, const Node *no);
Node *node_local(Parser *parser, Name name, const Node *value);
Node *node_locals(Parser *parser, NodeList locals, const Node *body);
Node *node_parenthesized(Span span, Node *node);

StoreOperator syntax_named_store(Parser *parser, Name name);
Clause *syntax_clause(Parser *parser, ClauseKind kind, Span span, Name name, const Node *value);
Clause *syntax_store(Parser *parser, Span span, const Node *target, bool skips_outside,
                     StoreOperator store, const Node *value, NodeList where);
Clause *syntax_call(Parser *parser, Span span, NodeList targets, const Node *call, NodeList where);
Clause *syntax_loop_part(Parser *parser, Clause *loop, Name word, const Node *value);

Parameter *syntax_parameter(Parser *parser, ArrayRole role, Name name, const Node *type,
                            const Node *default_value);
Declaration *syntax_constant(Parser *parser, Name name, const Node *value);
Declaration *syntax_alias(Parser *parser, Name name, Name aliased);
Declaration *syntax_function(Parser *parser, Name name, NodeList arguments, const Node *value);
Declaration *syntax_kernel(Parser *parser, Name name, ParameterList parameters,
                           ParameterList outputs, ClauseList body);
Declaration *syntax_schedule(Parser *parser, Name name, const Schedule *schedule);
Declaration *syntax_import(Parser *parser, Span span);
void syntax_add(Parser *parser, const Declaration *declaration);

// These add to their second argument and return it. `ordinal`, `settings` and `setting` may be
// null.
Schedule *syntax_line(Parser *parser, Schedule *schedule, Name target, const Span *ordinal);
Schedule *syntax_directive(Parser *parser, Schedule *schedule, Name name, Span last,
                           const ScheduleDirective *settings);
ScheduleSetting *syntax_alternative(Parser *parser, ScheduleSetting *setting, ScheduleValue value);

#endif
