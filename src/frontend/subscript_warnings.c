// Warnings of subscripts that are written as another language would read them: from the end of an
// array, from below 0, or as the result for the point before.
#include <inttypes.h>

#include "frontend/checker.h"

static bool is_negative(Typed value) {
  return typed_is_valid(value) && typed_is_constant(value) && type_is_signed(typed_type(value)) &&
         value.expr->constant.i < 0 && value.expr->constant.i > INT64_MIN;
}

// ---- Below 0 ----

void warn_of_negative_subscript(Checker *checker, const Node *subscript, Typed value,
                                const IndexUse *use) {
  bool is_written_so =
      subscript->kind == NODE_UNARY && subscript->children[0]->kind == NODE_LITERAL;
  if (!is_written_so || !use->array || use->kind == USE_GUARDED_READ || !is_negative(value) ||
      !typed_is_valid(use->array->dims[use->axis]) || !warning_is_news(checker, subscript))
    return;
  diagnostics_warning(checker->diagnostics, subscript->span,
                      "this subscript is outside '%s': arrays do not count from their ends",
                      use->array->name.text);
  diagnostics_help(checker->diagnostics, "write '%s - %" PRId64 "'",
                   expr_quote(checker, use->array->dims[use->axis].expr), -value.expr->constant.i);
}

static void report_negative_start(Checker *checker, const Index *index, Span span,
                                  const char *array, bool is_new) {
  if (!warning_is_news(checker, span.source->text + span.start)) return;
  const char *name = index->var->name;
  int64_t shift = -index->start.expr->constant.i;
  diagnostics_warning(checker->diagnostics, span,
                      "'%s' starts at %" PRId64 ", but '%s' starts at 0", name, -shift, array);
  diagnostics_help(checker->diagnostics, "%swrite '%s + %" PRId64 "' as the subscript",
                   is_new ? text_format(checker->arena, "declare '%s' first, and ", array) : "",
                   name, shift);
}

void warn_of_negative_start(Checker *checker, const Index *index) {
  for (int i = 0; is_negative(index->start) && i < index->uses.count; i++) {
    const IndexUse *use = &index->uses.items[i];
    if (use->kind == USE_READ)
      report_negative_start(checker, index, use->span, use->array->name.text, false);
  }
}

// The free index that is the whole of a target's subscript, or null.
static const Index *index_at(const Checker *checker, const Node *subscript) {
  bool is_name = subscript->kind == NODE_NAME || subscript->kind == NODE_BINDER;
  const Binding *binding = is_name ? scope_find(checker, subscript->name.text) : NULL;
  return binding && binding->kind == BINDING_INDEX ? binding->index : NULL;
}

// ---- Recurrences ----

// As `0` and `N - 1` are.
static bool is_one_place(const Checker *checker, const Node *subscript) {
  const Binding *binding =
      subscript->kind == NODE_NAME ? scope_find(checker, subscript->name.text) : NULL;
  if (binding) return binding->kind == BINDING_CONST || binding->kind == BINDING_VALUE;
  return subscript->kind == NODE_LITERAL ||
         (subscript->kind == NODE_BINARY && is_one_place(checker, subscript->children[0]) &&
          is_one_place(checker, subscript->children[1]));
}

// Whether the statement may have stored to the array at more than one place along the axis.
static bool may_fill(const Checker *checker, const Clause *clause, const char *array, int axis) {
  for (int i = 0; i < clause->targets.count; i++) {
    const Node *target = clause->targets.items[i];
    if (text_equal(target->name.text, array) &&
        (axis >= target->count || !is_one_place(checker, target->children[axis])))
      return true;
  }
  return clause->kind == CLAUSE_FOR || clause->kind == CLAUSE_CALL;
}

static bool is_empty_along(const Checker *checker, const Clause *clause, const Binding *target,
                           int axis) {
  const ClauseList *body = &checker->kernel->body;
  int at = 0;
  while (at < body->count && body->items[at] != clause &&
         !may_fill(checker, body->items[at], target->name.text, axis))
    at++;
  return at < body->count && body->items[at] == clause && target->array->role != ARRAY_INOUT;
}

// A read of the array at `index` plus or minus a number, or null.
static const Node *find_neighbour(const Node *node, const char *array, int axis,
                                  const char *index) {
  if (node->kind == NODE_SUBSCRIPTED && axis < node->count && text_equal(node->name.text, array)) {
    const Node *at = node->children[axis];
    if (at->kind == NODE_BINARY && (at->op == OP_ADD || at->op == OP_SUB) &&
        at->children[0]->kind == NODE_NAME && text_equal(at->children[0]->name.text, index) &&
        at->children[1]->kind == NODE_LITERAL)
      return node;
  }
  const Node *found = NULL;
  for (int i = 0; !found && i < node->count; i++)
    found = find_neighbour(node->children[i], array, axis, index);
  return found;
}

static void warn_of_recurrence(Checker *checker, const Clause *clause, const Binding *target,
                               int axis, const char *index) {
  const Node *read = find_neighbour(clause->value, target->name.text, axis, index);
  if (!read || !is_empty_along(checker, clause, target, axis) || !warning_is_news(checker, read))
    return;
  diagnostics_warning(checker->diagnostics, read->span,
                      "this does not see the result for another '%s': a statement reads everything "
                      "before it writes",
                      index);
  diagnostics_help(checker->diagnostics,
                   "for a running total, write 'cumsum[%s](...)'; for another recurrence, put it "
                   "in 'for %s in ... { }'",
                   index, index);
}

void warn_of_target(Checker *checker, const Clause *clause, const Binding *target,
                    bool has_condition) {
  for (int axis = 0; axis < clause->target->count; axis++) {
    const Node *subscript = clause->target->children[axis];
    const Index *index = index_at(checker, subscript);
    if (!index) continue;
    if (is_negative(index->start) && !clause->skips_outside && !has_condition)
      report_negative_start(checker, index, subscript->span, clause->target->name.text, !target);
    if (target) warn_of_recurrence(checker, clause, target, axis, index->var->name);
  }
}
