// Runs a stream's effects on its sums, once the last step is done.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/collective.h"

// The columns of a result that one team holds.
static int team_columns(const StreamPlan *plan, const StreamResult *result) {
  int columns = 0;
  for (int i = 0; i < plan->sums.count; i++) {
    const StreamSum *sum = &plan->sums.items[i];
    if (sum->values >= 0 && term_contains(result->effect, sum->handle) &&
        (!columns || stream_team_columns(plan, sum) < columns))
      columns = stream_team_columns(plan, sum);
  }
  return columns;
}

static Patch row_patch(const StreamTile *tile, const Registers *registers, const Points *points) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Patch patch = patch_create(tile->scope, THREAD_COLUMNS);
  patch_bind(&patch, plan->row.symbol, poly_add(tile->first_row, points->row), plan->row.extent);
  if (plan->softmax) softmax_bind(tile, &registers->softmax, patch.scope, points->half);
  for (int i = 0; i < plan->sums.count; i++) {
    const Value *sum = plan->sums.items[i].values < 0
                           ? of_row(b, registers->sums[i], points->half)
                           : registers_at(b, registers->sums[i], points->number);
    if (plan->softmax)
      sum = value_binary(b, OP_MUL, sum, of_row(b, registers->softmax.correction, points->half));
    scope_bind_value(patch.scope, plan->sums.items[i].handle, sum);
  }
  for (int i = 0; i < plan->row_products.count; i++)
    scope_bind_value(patch.scope, plan->row_products.items[i].handle,
                     registers_at(b, registers->row_products[i], points->number));
  return patch;
}

static void store_rows(const StreamTile *tile, const Registers *registers, const Term *effect) {
  Builder *b = tile->b;
  Points points = points_of(tile, FRAGMENT_GROUP);
  build_for_slot(b, points.half);
  Patch patch = row_patch(tile, registers, &points);
  const Poly *sharer = poly_add(poly_mod_int(tile->lane, QUAD), tile->team);
  build_if(b, value_and(b, patch_exists(&patch), value_less(b, sharer, build_int(b, 1))));
  lower_effect(scope_child(patch.scope), effect);
  build_end(b);
  build_end(b);
}

static void store_points(const StreamTile *tile, const Registers *registers,
                         const StreamResult *result) {
  Builder *b = tile->b;
  int columns = team_columns(tile->plan, result);
  Points points = points_of(tile, columns);
  build_for_slot(b, points.half);
  Patch patch = row_patch(tile, registers, &points);
  build_if(b, patch_exists(&patch));
  patch.slots = POLYS(points.group, points.pair);
  patch_bind(&patch, result->column.symbol,
             poly_add(poly_mul_int(tile->team, columns), points.column), result->column.extent);
  patch_run(&patch, TERMS(result->effect));
  build_end(b);
  build_end(b);
}

// ---- Through the tensor memory accelerator ----

static int count_boxes(const StreamPlan *plan, const StreamResult *result) {
  if (!result->window) return 0;
  if (plan->teams > 1) return team_columns(plan, result) / STREAM_PANEL;
  return (int)poly_interval(poly_ceil_div_int(result->column.extent, STREAM_PANEL)).high;
}

// A warp fills one box of 64 columns while the accelerator empties the other. After an odd number,
// the next tile starts with the box that was used last.
static int boxes_pending(const StreamPlan *plan) {
  int count = 0;
  for (int i = 0; i < plan->results.count; i++) count += count_boxes(plan, &plan->results.items[i]);
  return count % RESULT_BOXES ? 0 : RESULT_BOXES - 1;
}

static void store_boxes(const StreamTile *tile, const Registers *registers,
                        const StreamResult *result, const Roles *roles, int sent) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Poly *panel = build_slot(b, "panel", build_int(b, count_boxes(plan, result)));
  const Poly *first_column = poly_add(poly_mul_int(tile->team, team_columns(plan, result)),
                                      poly_mul_int(panel, STREAM_PANEL));
  build_for_slot(b, panel);
  Memory *values = fragment_declare(tile, "results", STREAM_PANEL, NULL);
  Points points = points_of(tile, STREAM_PANEL);
  const Value *value = registers_at(b, values, points.number);
  points.number = poly_add(points.number, poly_mul_int(panel, STREAM_PANEL / THREAD_ROWS));
  Scope *scope = row_patch(tile, registers, &points).scope;
  scope_bind_index(scope, result->column.symbol, poly_add(first_column, points.column));
  slots_open(b, points.slots);
  build_store(b, value, lower_term(scope, result->effect->operands.items[0]->operands.items[0]));
  slots_close(b, points.slots);

  const Poly *which = poly_mod_int(poly_add_int(panel, sent), RESULT_BOXES);
  const Value *box = roles_box(roles, which);
  Scope *corner = scope_child(tile->scope);
  scope_bind_index(corner, plan->row.symbol,
                   poly_add(tile->first_row, poly_mul_int(tile->warp, STREAM_WARP_ROWS)));
  scope_bind_index(corner, result->column.symbol, first_column);
  window_send_box(corner, result->window, box, values, boxes_pending(plan));
  build_end(b);
}

void results_finish(const StreamTile *tile, const Registers *registers, const Roles *roles) {
  const StreamPlan *plan = tile->plan;
  build_blank_line(tile->b);
  if (plan->softmax) softmax_settle(tile, &registers->softmax);
  for (int i = 0; i < plan->sums.count; i++)
    if (plan->sums.items[i].values < 0) rows_combine(tile, registers->sums[i], MONOID_SUM);
  for (int i = 0; i < plan->results.count; i++)
    if (!plan->results.items[i].column.symbol)
      store_rows(tile, registers, plan->results.items[i].effect);
  for (int i = 0, sent = 0; i < plan->results.count; i++) {
    const StreamResult *result = &plan->results.items[i];
    if (result->window)
      store_boxes(tile, registers, result, roles, sent);
    else if (result->column.symbol)
      store_points(tile, registers, result);
    sent += count_boxes(plan, result);
  }
}
