// Ragged sums whose ranges a thread's points share (plan/analysis/ragged.h). Each is one loop that
// adds to a total for every point. One whose range differs between them is left to each point.
#include "plan/analysis/ragged.h"

#include "codegen/skeleton/map/parts.h"
#include "codegen/tile/collective.h"

static void sum_together(Patch step, const Term *sum, const Value *total) {
  Builder *b = scope_builder(step.scope);
  const Term *body = sum->operands.items[0];
  step.scope = scope_child(step.scope);
  LongSum adder = long_sum_begin(b, total, step.slots, sum->method == METHOD_COMPENSATED);
  lower_range(step.scope, term_range(sum, 0));
  patch_bind_shared(&step, body);
  patch_load(&step, TERMS(body));
  const Value *term = lower_term(patch_open(&step), body);
  partial_combine(b, sum->monoid, (Partial){adder.pending, NULL}, (Partial){term, NULL}, true);
  long_sum_carry(b, adder, NO_POLYS);
  patch_close(&step);
  build_end(b);
}

static bool is_shared_sum(Patch *points, const Term *term) {
  return term_is_ragged_sum(term) && patch_knows(points, term) &&
         patch_shares(points, term_range(term, 0).start) &&
         patch_shares(points, term_range(term, 0).end);
}

// Enters the conditions that the points share, and runs the sums that are then certain.
static void run_shared(Patch points, const Term *effect, const Table *totals, Scope *results) {
  Builder *b = scope_builder(points.scope);
  points.scope = scope_child(points.scope);
  patch_bind_shared(&points, effect);
  while (effect->kind == TERM_BIND) effect = effect->operands.items[0];
  if (effect->kind == TERM_APPLY && patch_shares(&points, effect->operands.items[0])) {
    build_if(b, lower_term(points.scope, effect->operands.items[0]));
    run_shared(points, effect->operands.items[1], totals, results);
    build_end(b);
    return;
  }
  TermList certain = term_certain_subterms(effect);
  for (int i = 0; i < certain.count; i++) {
    const Term *sum = certain.items[i];
    if (!is_shared_sum(&points, sum)) continue;
    sum_together(points, sum, table_get_pointer(totals, sum));
    scope_bind_value(results, sum, table_get_pointer(totals, sum));
  }
}

const Value *map_leave_long_rows(Patch *points, const LongRows *rows) {
  Builder *b = scope_builder(points->scope);
  RowLength length =
      long_rows_measure(points->scope, rows, lower_index(points->scope, rows->range.start, "start"),
                        lower_index(points->scope, rows->range.end, "end"));
  build_rarely(b, length.is_long);
  Scope *scope = patch_open(points);
  const AxisList *parts = &rows->reduce.program.space.row_parts;
  long_rows_list(scope, rows, scope_poly(scope, axes_number(builder_algebra(b), parts)),
                 length.points);
  patch_close(points);
  build_end(b);
  return value_unary(b, OP_NOT, length.is_long);
}

void map_share_ranges(Patch *points, const TaskList *tasks) {
  Builder *b = scope_builder(points->scope);
  const Term *effect = tasks->items[0]->effect;
  // What else it reads is then on its way while the loops wait for their ends.
  if (tasks->count == 1) patch_load(points, TERMS(effect));
  Table totals = {.arena = builder_arena(b)};
  TermList sums = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++)
    table_put_pointer(
        &totals, sums.items[i],
        slots_declare(b, "sum", sums.items[i]->type, points->slots,
                      partial_identity(b, sums.items[i]->monoid, sums.items[i]->type).value));
  run_shared(*points, effect, &totals, points->scope);
  build_blank_line(b);
}
