// Warnings: valid programs that are probably mistakes. Each says how to write what it does so that
// it no longer looks like one.
#include <math.h>
#include <string.h>

#include "frontend/checker.h"
#include "ir/scalar.h"

bool warning_is_news(Checker *checker, const void *subject) {
  if (checker_has_stopped(checker) || table_get_pointer(&checker->warned, subject)) return false;
  table_put_pointer(&checker->warned, subject, subject);
  return true;
}

static bool is_whole_number(const Node *node) {
  return node->kind == NODE_LITERAL && type_is_integer(node->literal.type);
}

// ---- Numbers ----

void warn_of_lost_number(Diagnostics *diagnostics, Span span, bool is_large, Type type) {
  diagnostics_warning(diagnostics, span, "this number is too %s %sfor %s",
                      is_large ? "large" : "small", type == TYPE_F64 ? "even " : "",
                      type_name(type));
  diagnostics_help(diagnostics, "if %s is meant, write '%s'", is_large ? "infinity" : "zero",
                   is_large ? "inf" : "0.0");
}

void warn_of_literal(Checker *checker, const Expr *literal, Type type) {
  double written = literal->constant.f;
  double taken = scalar_cast(literal->constant, type).f;
  bool is_lost = taken != written && (isinf(taken) || taken == 0);
  Span span = literal->span;
  if (is_lost && !checker->is_dead && warning_is_news(checker, span.source->text + span.start))
    warn_of_lost_number(checker->diagnostics, span, isinf(taken), type);
}

// ---- Operators ----

static bool is_written(Checker *checker, const Node *node, const char *digits) {
  return is_whole_number(node) && text_equal(node_quote(checker, node), digits);
}

static void warn_of_xor(Checker *checker, const Node *node) {
  const Node *left = node->children[0];
  const Node *right = node->children[1];
  bool is_power_of_base =
      (is_written(checker, left, "2") || is_written(checker, left, "10")) && is_whole_number(right);
  if (!(is_power_of_base || is_written(checker, right, "2")) || !warning_is_news(checker, node))
    return;
  diagnostics_warning(checker->diagnostics, node->name.span, "'^' is exclusive or, not a power");
  diagnostics_help(
      checker->diagnostics,
      "for a power, write '**'; for exclusive or, write the number in hexadecimal: '0x%x'",
      (unsigned)(is_power_of_base ? left : right)->literal.i);
}

static bool ends_line(Span span) {
  const char *rest = span.source->text + span.end;
  rest += strspn(rest, " \t");
  return *rest == '\n' || *rest == '\r' || *rest == '\0';
}

// Floats are seldom divided with `//`, so there one word at the end of the line is suspect too.
static void warn_of_slashes(Checker *checker, const Node *node, Typed result) {
  const Node *right = node->children[1];
  bool is_last_word = right->kind == NODE_NAME && ends_line(right->name.span);
  bool is_suspect =
      span_is_set_apart(node->name.span) || (is_last_word && type_is_float(typed_type(result)));
  if (!is_suspect || node->is_parenthesized || !warning_is_news(checker, node)) return;
  diagnostics_warning(checker->diagnostics, node->name.span,
                      "this '//' looks like a comment, but divides");
  diagnostics_help(
      checker->diagnostics,
      "a comment starts with '#'; if it should divide, put it in parentheses: '(%s // %s)'",
      node_quote(checker, node->children[0]), node_quote(checker, right));
}

void warn_of_operator(Checker *checker, const Node *node, Typed result) {
  if (!typed_is_valid(result)) return;
  if (node->op == OP_BIT_XOR) warn_of_xor(checker, node);
  if (node->op == OP_FLOOR_DIV) warn_of_slashes(checker, node, result);
}

// ---- Ranges ----

// Whether it starts with a size, a scalar or a constant, as `N - 1` does and `1 - N` does not.
static bool starts_high(const Checker *checker, const Node *start) {
  while (start->kind == NODE_BINARY) start = start->children[0];
  const Binding *binding = start->kind == NODE_NAME ? scope_find(checker, start->name.text) : NULL;
  if (!binding || (binding->kind != BINDING_CONST && binding->kind != BINDING_VALUE)) return false;
  Typed value =
      binding->kind == BINDING_CONST ? binding->constant.values[checker->floats] : binding->value;
  if (!typed_is_valid(value)) return false;
  if (typed_is_constant(value)) return value.expr->constant.i > 0;
  return value.expr->kind != EXPR_VAR || value.expr->var->kind != VAR_LOOP;
}

void warn_of_range(Checker *checker, const Node *binder, bool is_loop) {
  const Node *start = binder->children[0];
  const Node *end = binder->children[1];
  bool is_negative =
      end->kind == NODE_UNARY && end->op == OP_NEGATE && is_whole_number(end->children[0]);
  if (!is_negative && !is_whole_number(end)) return;
  bool ends_low = is_negative || end->literal.u == 0;
  bool falls = is_whole_number(start) ? is_negative || start->literal.u > end->literal.u
                                      : ends_low && starts_high(checker, start);
  if (!falls || !warning_is_news(checker, binder)) return;
  diagnostics_warning(checker->diagnostics, span_join(start->span, end->span),
                      "this range is empty: ranges only count up");
  if (is_loop)
    diagnostics_help(checker->diagnostics, "to count down, add 'by -1'");
  else
    diagnostics_help(checker->diagnostics,
                     "to count down, let '%s' rise from 0 and use '%s - %s' in its place",
                     binder->name.text, node_quote(checker, start), binder->name.text);
}

// ---- Stores ----

static void warn_of_zeros(Checker *checker, const Clause *clause, const Binding *target) {
  const Array *array = target->array;
  bool is_max = clause->store == STORE_MAX;
  bool zero_is_lowest = is_max && !type_is_signed(array->type);
  if (array->role == ARRAY_INOUT || target->store_count > 0 || zero_is_lowest ||
      !warning_is_news(checker, clause))
    return;
  diagnostics_warning(checker->diagnostics, clause->target->span,
                      "'%s' is still all zeros, so this never stores anything %s 0", array->name,
                      is_max ? "below" : "above");
  diagnostics_help(checker->diagnostics,
                   "store the starting value first, even if it is 0, or write '= %s[k](...)'",
                   is_max ? "max" : "min");
}

static void warn_of_zero_product(Checker *checker, const Clause *clause, const Binding *target) {
  if (target->array->role == ARRAY_INOUT || target->store_count > 0) return;
  diagnostics_warning(checker->diagnostics, clause->target->span,
                      "'%s' is still all zeros, so multiplying leaves it so", target->array->name);
  diagnostics_help(checker->diagnostics, "store 1 to it first, or write '= prod[k](...)'");
}

void warn_of_first_store(Checker *checker, const Clause *clause, const Binding *target) {
  if (clause->store == STORE_MAX || clause->store == STORE_MIN)
    warn_of_zeros(checker, clause, target);
  if (clause->store == STORE_MULTIPLY) warn_of_zero_product(checker, clause, target);
}

static bool is_addition(const Node *node) {
  return node->kind == NODE_BINARY && (node->op == OP_ADD || node->op == OP_SUB);
}

static bool warn_of_term(Checker *checker, const Node *term, const IndexGroup *group,
                         IndexSet summed) {
  if (is_addition(term))
    return warn_of_term(checker, term->children[0], group, summed) ||
           warn_of_term(checker, term->children[1], group, summed);
  IndexSet lacking = summed & ~indices_used_by(checker, group, term);
  if (!lacking || !warning_is_news(checker, term)) return lacking;
  const char *name = group->indices.items[__builtin_ctzll(lacking)]->var->name;
  diagnostics_warning(checker->diagnostics, term->span,
                      "this term does not use '%s', so it is added once for every '%s'", name,
                      name);
  diagnostics_help(checker->diagnostics, "write 'sum[%s](...)' around just the terms to be summed",
                   name);
  return true;
}

static bool is_subscript_of_read(const Node *node, const char *name) {
  for (int i = 0; i < node->count; i++) {
    const Node *child = node->children[i];
    if (node->kind == NODE_SUBSCRIPTED && child->kind == NODE_NAME &&
        text_equal(child->name.text, name))
      return true;
    if (is_subscript_of_read(child, name)) return true;
  }
  return false;
}

// A name in lower case reads like an index if it is short, or is a subscript on both sides.
static void warn_of_capture(Checker *checker, const Clause *clause, const Node *parent,
                            const Node *node) {
  const char *name = node->name.text;
  const Binding *constant = table_get_name(&checker->scope.file->values, name);
  if (!constant || constant != scope_find(checker, name) ||
      strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    return;
  bool is_on_both_sides = parent == clause->target && is_subscript_of_read(clause->value, name);
  if ((strlen(name) > 2 && !is_on_both_sides) || !warning_is_news(checker, constant)) return;
  diagnostics_warning(checker->diagnostics, node->span,
                      "'%s' reads like an index, but is a constant", name);
  diagnostics_note(checker->diagnostics, constant->name.span, "'%s' is defined here", name);
  diagnostics_help(checker->diagnostics,
                   "rename the index; or, if the constant is meant, name it in capitals");
}

static void warn_of_captures(Checker *checker, const Clause *clause, const Node *node) {
  for (int i = 0; i < node->count; i++) {
    const Node *child = node->children[i];
    if (node->kind == NODE_SUBSCRIPTED && child->kind == NODE_NAME)
      warn_of_capture(checker, clause, node, child);
    warn_of_captures(checker, clause, child);
  }
}

void warn_of_store(Checker *checker, const Clause *clause, const Binding *target,
                   const IndexGroup *group, IndexSet summed) {
  bool adds = clause->store == STORE_ADD || clause->store == STORE_SUBTRACT;
  warn_of_first_store(checker, clause, target);
  if (adds && summed && is_addition(clause->value))
    warn_of_term(checker, clause->value, group, summed);
  warn_of_captures(checker, clause, clause->target);
  warn_of_captures(checker, clause, clause->value);
}

// Storing to a misspelt output makes a temporary, which nothing then reads.
void warn_of_misspelt_outputs(Checker *checker) {
  enum { MOST_COMPARED = 64 }; // Every pair is compared.
  NameList unwritten = {0};
  for (int i = checker->scope.mark; i < checker->locals.count; i++) {
    const Binding *binding = checker->locals.items[i];
    if (binding->kind != BINDING_ARRAY) continue;
    ArrayRole role = binding->array->role;
    if (role == ARRAY_OUTPUT && binding->store_count == 0 && unwritten.count < MOST_COMPARED)
      LIST_PUSH(checker->arena, &unwritten, binding->name.text);
    if (role != ARRAY_TEMPORARY || binding->is_read || checker->diagnostics->error_count > 0)
      continue;
    const char *meant = spelling_closest(binding->name.text, unwritten.items, unwritten.count);
    if (!meant || !warning_is_news(checker, binding->name.text)) continue;
    diagnostics_warning(checker->diagnostics, binding->name.span,
                        "nothing reads the temporary '%s', and nothing stores to the output '%s'",
                        binding->name.text, meant);
    diagnostics_help(checker->diagnostics, "did you mean '%s'? If not, remove the temporary",
                     meant);
  }
}
