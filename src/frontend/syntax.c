// Builds the syntax tree for the grammar's actions.
#include "frontend/syntax.h"

#include <limits.h>
#include <string.h>

#include "base/integer.h"
#include "frontend/limits.h"
#include "frontend/parser_state.h"

enum { LONGEST_QUOTE = 48 };

Span span_join(Span first, Span last) { return (Span){first.source, first.start, last.end}; }

const char *span_quote(Arena *arena, Span span) {
  if (span.end - span.start > LONGEST_QUOTE) return "...";
  const char *text = span.source->text;
  for (int at = span.start; at < span.end; at++)
    if (text[at] == '\n' || text[at] == '\r') return "...";
  return text_copy(arena, text + span.start, (size_t)(span.end - span.start));
}

bool span_is_set_apart(Span slashes) {
  const char *text = slashes.source->text;
  int at = slashes.start;
  if (at > 0 && text[at - 1] == ' ') at--;
  return at == 0 || strchr(" \t\r\n", text[at - 1]);
}

static Name name_at(Parser *parser, Span span) {
  const char *text = parser->source->text + span.start;
  return (Name){text_copy(parser->arena, text, (size_t)(span.end - span.start)), span};
}

Name syntax_name(Parser *parser, Span span) {
  int length = span.end - span.start;
  if (length > MAX_NAME_BYTES)
    diagnostics_error(parser->diagnostics, span, "this name has %d characters; the limit is %d",
                      length, MAX_NAME_BYTES);
  return name_at(parser, span);
}

// It has a name for each call that it passes through, so the limit on names does not apply.
Name syntax_qualified_name(Parser *parser, Span span) { return name_at(parser, span); }

// ---- Expressions ----

static Node *add_node(Parser *parser, Node node) {
  for (int i = 0; i < node.count; i++)
    node.depth = (int)int_max(node.depth, node.children[i]->depth + 1);
  if (node.depth > MAX_DEPTH && !parser->is_too_deep) {
    parser->is_too_deep = true;
    diagnostics_error(parser->diagnostics, node.name.span,
                      "this expression is more than %d operations deep", MAX_DEPTH);
    diagnostics_help(parser->diagnostics, "use a reduction, or store a part of it to a temporary");
  }
  return arena_copy(parser->arena, &node, 1, sizeof node);
}

// The node spans its operands, and `at` too if that comes first.
static Node *add_operator(Parser *parser, NodeKind kind, Name at, const Node *const *operands,
                          int count) {
  Span first = at.span.start < operands[0]->span.start ? at.span : operands[0]->span;
  return add_node(parser, (Node){.kind = kind,
                                 .span = span_join(first, operands[count - 1]->span),
                                 .name = at,
                                 .children = arena_copy(parser->arena, (const void *)operands,
                                                        (size_t)count, sizeof(Node *)),
                                 .count = count});
}

Node *node_literal(Parser *parser, Span span, Scalar value) {
  return add_node(parser,
                  (Node){.kind = NODE_LITERAL, .span = span, .name.span = span, .literal = value});
}

Node *node_named(Parser *parser, NodeKind kind, Span span, Name name, NodeList children) {
  return add_node(parser, (Node){.kind = kind,
                                 .span = span,
                                 .name = name,
                                 .children = children.items,
                                 .count = children.count});
}

Node *node_reduction(Parser *parser, Span span, Name name, NodeList indices, const Node *body) {
  LIST_PUSH(parser->arena, &indices, body);
  return node_named(parser, NODE_REDUCTION, span, name, indices);
}

Node *node_ranked(Parser *parser, Span span, const Node *reduction, const Node *rank) {
  NodeList children = {0};
  LIST_PUSH(parser->arena, &children, reduction);
  LIST_PUSH(parser->arena, &children, rank);
  return node_named(parser, NODE_RANKED, span, reduction->name, children);
}

Node *node_binder(Parser *parser, Name name, const Node *start, const Node *end) {
  return add_operator(parser, NODE_BINDER, name, (const Node *[]){start, end}, 2);
}

Node *node_colon(Parser *parser, Span span) {
  return node_named(parser, NODE_COLON, span, (Name){":", span}, (NodeList){0});
}

Node *node_keyword_argument(Parser *parser, Name name, const Node *value) {
  return add_operator(parser, NODE_KEYWORD, name, &value, 1);
}

Node *node_unary(Parser *parser, Op op, Span at, const Node *operand) {
  Node *node = add_operator(parser, NODE_UNARY, (Name){.span = at}, &operand, 1);
  node->op = op;
  return node;
}

Node *node_binary(Parser *parser, Op op, Span at, const Node *left, const Node *right) {
  Node *node =
      add_operator(parser, NODE_BINARY, (Name){.span = at}, (const Node *[]){left, right}, 2);
  node->op = op;
  return node;
}

Node *node_fallback(Parser *parser, Span at, const Node *read, const Node *fallback) {
  return add_operator(parser, NODE_FALLBACK, (Name){.span = at}, (const Node *[]){read, fallback},
                      2);
}

Node *node_select(Parser *parser, Span at, const Node *condition, const Node *yes, const Node *no) {
  return add_operator(parser, NODE_SELECT, (Name){.span = at}, (const Node *[]){condition, yes, no},
                      3);
}

Node *node_local(Parser *parser, Name name, const Node *value) {
  return add_operator(parser, NODE_LOCAL, name, &value, 1);
}

Node *node_locals(Parser *parser, NodeList locals, const Node *body) {
  LIST_PUSH(parser->arena, &locals, body);
  Name at = {.span = locals.items[0]->name.span};
  return add_operator(parser, NODE_LOCALS, at, locals.items, locals.count);
}

Node *node_parenthesized(Span span, Node *node) {
  node->span = span;
  node->is_parenthesized = true;
  return node;
}

// ---- Statements ----

StoreOperator syntax_named_store(Parser *parser, Name name) {
  if (text_equal(name.text, "max")) return STORE_MAX;
  if (text_equal(name.text, "min")) return STORE_MIN;
  diagnostics_error(parser->diagnostics, name.span,
                    "expected '=', '+=', '-=', '*=', 'max=' or 'min=', but found '%s'", name.text);
  diagnostics_help(parser->diagnostics,
                   "a temporary needs no keyword or type before it: write '%s = ...'", name.text);
  return STORE_ASSIGN;
}

Clause *syntax_clause(Parser *parser, ClauseKind kind, Span span, Name name, const Node *value) {
  Clause *clause = NEW(parser->arena, Clause);
  *clause = (Clause){.kind = kind, .span = span, .name = name, .value = value};
  return clause;
}

Clause *syntax_store(Parser *parser, Span span, const Node *target, bool skips_outside,
                     StoreOperator store, const Node *value, NodeList where) {
  Clause *clause = syntax_clause(parser, CLAUSE_STORE, span, target->name, value);
  clause->target = target;
  LIST_PUSH(parser->arena, &clause->targets, target);
  clause->skips_outside = skips_outside;
  clause->store = store;
  clause->where = where;
  return clause;
}

Clause *syntax_call(Parser *parser, Span span, NodeList targets, const Node *call, NodeList where) {
  Clause *clause = syntax_clause(parser, CLAUSE_CALL, span, (Name){"", span}, call);
  clause->targets = targets;
  clause->where = where;
  return clause;
}

Clause *syntax_loop_part(Parser *parser, Clause *loop, Name word, const Node *value) {
  bool is_step = text_equal(word.text, "by"), is_condition = text_equal(word.text, "while");
  if (is_step && !loop->step && !loop->condition) {
    loop->step = value;
  } else if (is_condition && !loop->condition) {
    loop->condition = value;
  } else {
    diagnostics_error(parser->diagnostics, word.span, "expected %s'{', but found '%s'",
                      loop->condition ? ""
                      : loop->step    ? "'while' or "
                                      : "'by', 'while' or ",
                      word.text);
    diagnostics_help(parser->diagnostics,
                     "a loop with both is written 'for t in 0..T by 2 while error > 1e-6 { ... }'");
  }
  return loop;
}

// ---- Declarations ----

Parameter *syntax_parameter(Parser *parser, ArrayRole role, Name name, const Node *type,
                            const Node *default_value) {
  Parameter *parameter = NEW(parser->arena, Parameter);
  *parameter = (Parameter){role, name, type, default_value};
  return parameter;
}

static Declaration *declare(Parser *parser, Declaration declaration) {
  return arena_copy(parser->arena, &declaration, 1, sizeof declaration);
}

Declaration *syntax_constant(Parser *parser, Name name, const Node *value) {
  return declare(parser, (Declaration){DECLARATION_CONST, name, .value = value});
}

Declaration *syntax_alias(Parser *parser, Name name, Name aliased) {
  return declare(parser, (Declaration){DECLARATION_TYPE, name, .aliased = aliased});
}

Declaration *syntax_function(Parser *parser, Name name, NodeList arguments, const Node *value) {
  return declare(parser,
                 (Declaration){DECLARATION_FUNCTION, name, .value = value, .arguments = arguments});
}

Declaration *syntax_kernel(Parser *parser, Name name, ParameterList parameters,
                           ParameterList outputs, ClauseList body) {
  for (int i = 0; i < outputs.count; i++) LIST_PUSH(parser->arena, &parameters, outputs.items[i]);
  return declare(parser,
                 (Declaration){DECLARATION_KERNEL, name, .parameters = parameters, .body = body});
}

Declaration *syntax_schedule(Parser *parser, Name name, const Schedule *schedule) {
  return declare(parser, (Declaration){DECLARATION_SCHEDULE, name, .schedule = schedule});
}

Declaration *syntax_import(Parser *parser, Span span) {
  const char *text = parser->source->text;
  Span quoted = {span.source, (int)(strchr(text + span.start, '"') - text), span.end};
  Name path = name_at(parser, (Span){span.source, quoted.start + 1, quoted.end - 1});
  return declare(parser, (Declaration){DECLARATION_IMPORT, .name = {path.text, quoted}});
}

void syntax_add(Parser *parser, const Declaration *declaration) {
  LIST_PUSH(parser->arena, &parser->declarations, declaration);
}

// ---- Schedules ----

Schedule *syntax_line(Parser *parser, Schedule *schedule, Name target, const Span *ordinal) {
  ScheduleLine line = {.span = target.span, .target = target.text, .ordinal = 1};
  if (ordinal) {
    line.span = span_join(target.span, *ordinal);
    line.ordinal = (int)int_min(literal_count(parser, *ordinal), INT_MAX);
    if (line.ordinal == 0)
      diagnostics_error(parser->diagnostics, *ordinal, "the stores to '%s' are counted from 1",
                        target.text);
  }
  LIST_PUSH(parser->arena, &schedule->lines, line);
  return schedule;
}

Schedule *syntax_directive(Parser *parser, Schedule *schedule, Name name, Span last,
                           const ScheduleDirective *settings) {
  if (schedule->lines.count == 0) {
    diagnostics_error(parser->diagnostics, name.span,
                      "'%s' does not say which statement it governs", name.text);
    diagnostics_help(parser->diagnostics,
                     "a line of a schedule starts with a target and a colon: 'C: block(i=64)'");
    syntax_line(parser, schedule, name, NULL);
  }
  ScheduleDirective directive = settings ? *settings : (ScheduleDirective){0};
  directive.name = name.text;
  directive.span = span_join(name.span, last);
  ScheduleLine *line = &schedule->lines.items[schedule->lines.count - 1];
  LIST_PUSH(parser->arena, &line->directives, directive);
  return schedule;
}

ScheduleSetting *syntax_alternative(Parser *parser, ScheduleSetting *setting, ScheduleValue value) {
  if (!setting) {
    setting = NEW(parser->arena, ScheduleSetting);
    setting->span = value.span;
  }
  setting->span.end = value.span.end;
  LIST_PUSH(parser->arena, &setting->alternatives, value);
  return setting;
}
