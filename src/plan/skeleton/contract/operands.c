// How a contraction's operands travel from global memory: in what order threads copy them, and what
// the class of sizes must promise for those copies to be wide.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"

int dimension_align(const Contraction *c, const Dimension *dimension, const Term *term, int run) {
  const Axis *fastest = dimension_fastest(dimension);
  SizeClass *class = &c->plan->class;
  TermList accesses = term_find(term, TERM_READ), stores = term_find(term, TERM_STORE);
  for (int i = 0; i < stores.count; i++)
    LIST_PUSH(c->plan->arena, &accesses, stores.items[i]->store.place);
  int whole = 1;
  for (int i = 0; i < accesses.count && run > 1; i++) {
    const Tensor *tensor = accesses.items[i]->read.tensor;
    if (read_distance(accesses.items[i], fastest->symbol) != 0) continue;
    whole = (int)class_require_alignment(class, fastest->extent, run);
    class_align_rows(class, tensor, (int)int_min(whole * type_bytes(tensor->type), WIDEST_ACCESS));
  }
  return whole;
}

void candidate_align_epilogue(const Contraction *c, const Candidate *candidate, int axis, int run) {
  const Term *zero = term_int(c->plan->terms, c->reduction->type, 0);
  dimension_align(c, &candidate->contract.dimensions.items[axis],
                  term_replace(c->task->effect, c->reduction, zero), run);
  for (int i = 0; i < c->further_effects.count; i++)
    dimension_align(c, &candidate->contract.dimensions.items[axis],
                    term_replace(c->further_effects.items[i], c->reduction, zero), run);
}

static int axis_distance(const Candidate *candidate, const Term *read, int axis) {
  return read_distance(read,
                       dimension_fastest(&candidate->contract.dimensions.items[axis])->symbol);
}

static void add_at_distance(const Contraction *c, const Candidate *candidate, Operand *operand,
                            const AxisNumbers *axes, int distance) {
  const Term *read = term_main_read(operand->term);
  for (int i = 0; i < axes->count; i++)
    if (axis_distance(candidate, read, axes->items[i]) == distance)
      LIST_PUSH(c->plan->arena, &operand->copy_order, axes->items[i]);
}

// The small power of two by which a subscript divides `index`, or 1.
static int packing_of(const Poly *subscript, const Symbol *index) {
  enum { MOST_PACKING = 32 };
  for (int packing = 2; poly_uses(subscript, index) && packing <= MOST_PACKING; packing *= 2)
    if (!poly_uses(poly_sub(subscript, poly_div_int(index->poly, packing)), index)) return packing;
  return 1;
}

int operand_packing(const Operand *operand, const Symbol *index) {
  const Term *read = term_main_read(operand->term);
  int packing = 1;
  for (int d = 0; read && d < read->read.tensor->rank && packing == 1; d++)
    packing = packing_of(read->read.subscripts[d], index);
  return packing;
}

double operand_share(const Contraction *c, const Operand *operand) {
  if (!operand->lookups.count || c->visited.end) return 1;
  const Poly *elements = tensor_elements(c->plan->algebra, operand->read->read.tensor);
  double points = (double)contraction_points(c, operand->side) *
                  (double)contraction_points(c, ROLE_REDUCED) *
                  (double)contraction_points(c, ROLE_BATCH);
  return fmin(1, (double)class_estimate(&c->plan->class, elements) / points);
}

double operand_stored_bytes(const Operand *operand) {
  const Term *read = term_main_read(operand->term);
  return operand_tiles(operand) * type_bytes(read ? read->type : operand->type) /
         (double)int_max(operand->packing, 1);
}

double operand_staged_bytes(const Operand *operand) {
  return operand->is_raw ? operand_stored_bytes(operand)
                         : operand_tiles(operand) * type_bytes(operand->type);
}

// A run of packed values is as long as fills the widest load, or as a thread's share of the tile.
static void plan_packed_run(const Contraction *c, const Candidate *candidate, Operand *operand,
                            int packing) {
  int first = operand->copy_order.items[0];
  const Tensor *tensor = term_main_read(operand->term)->read.tensor;
  const Axis *axis = dimension_fastest(&candidate->contract.dimensions.items[first]);
  int share =
      axis_numbers_points(&candidate->tiling, &operand->copy_order) / candidate->contract.threads;
  int64_t run =
      int_min(packing * WIDEST_ACCESS / type_bytes(tensor->type), int_floor_power_of_two(share));
  run = class_require_alignment(&c->plan->class, axis->extent,
                                int_gcd(run, candidate->tiling.items[first].block));
  if (run < packing) return;
  class_align_rows(&c->plan->class, tensor, (int)run / packing * type_bytes(tensor->type));
  operand->run = (int)run;
  operand->packing = packing;
  operand->packed_read = term_main_read(operand->term);
}

void operand_plan_copy(const Contraction *c, const Candidate *candidate, Operand *operand,
                       int vector) {
  operand->copy_order = (AxisNumbers){0};
  for (int distance = 0; distance <= UNUSED_INDEX; distance++) {
    add_at_distance(c, candidate, operand, &operand->across, distance);
    add_at_distance(c, candidate, operand, &operand->down, distance);
  }
  operand->run = operand->packing = 1;
  if (!operand->copy_order.count) return;
  int first = operand->copy_order.items[0];
  const Dimension *dimension = &candidate->contract.dimensions.items[first];
  int run = (int)int_gcd(vector, candidate->tiling.items[first].block);
  operand->run = dimension_align(c, dimension, operand->term, run);
  // Runs along a step are worth having even when they are loaded one element at a time, since
  // they share one address.
  if (first == candidate->contract.step_axis && dimension->parts.count == 1) operand->run = run;
  int packing = operand_packing(operand, dimension_fastest(dimension)->symbol);
  if (packing > 1 && vector > 1) plan_packed_run(c, candidate, operand, packing);
}

void operand_plan_runs(const Contraction *c, const Candidate *candidate, Operand *operand,
                       int run) {
  const Dimension *step = &candidate->contract.dimensions.items[candidate->contract.step_axis];
  const Axis *axis = dimension_fastest(step);
  operand->copy_order = (AxisNumbers){0};
  LIST_PUSH(c->plan->arena, &operand->copy_order, candidate->contract.step_axis);
  for (int i = 0; i < operand->down.count; i++)
    LIST_PUSH(c->plan->arena, &operand->copy_order, operand->down.items[i]);
  operand->run = run;
  dimension_align(c, step, operand->term, run);
  int packing = operand_packing(operand, axis->symbol);
  bool is_whole =
      packing > 1 && packing <= run && class_require_multiple(&c->plan->class, axis->extent, run);
  operand->packing = is_whole ? packing : 1;
  operand->packed_read = is_whole ? term_main_read(operand->term) : NULL;
  if (is_whole)
    class_align_rows(&c->plan->class, term_main_read(operand->term)->read.tensor,
                     (int)int_min((int64_t)(run * operand_stored_bytes(operand)), WIDEST_ACCESS));
}

int64_t operand_tile_bytes(const Candidate *candidate, const Operand *operand) {
  if (operand->staging == STAGING_NONE) return 0;
  int64_t lines = axis_numbers_points(&candidate->tiling, &operand->down);
  int64_t width = (int64_t)axis_numbers_points(&candidate->tiling, &operand->across) /
                      operand_tile_packing(operand) +
                  operand->pad;
  return int_round_up(lines * width * type_bytes(operand_tile_type(operand)), WIDEST_ACCESS);
}

// ---- Copies that no thread sees ----

int operand_async_run(Plan *plan, const Operand *operand, const Axis *axis) {
  const Term *read = operand->read;
  if (!read || read_distance(read, axis->symbol) != 0) return 0;
  if (operand_looks_up_along(operand, &(AxisList){(Axis *)axis, 1, 0})) return 0;
  if (operand->guard && term_uses(operand->guard, axis->symbol)) return 0;
  SizeClass *class = &plan->class;
  const Tensor *tensor = read->read.tensor;
  int bytes = type_bytes(operand->type), run = class_align_rows(class, tensor, 16) / bytes;
  if (!operand->has_zero_padding) run = (int)class_require_alignment(class, axis->extent, run);
  const Poly *offset = tensor_offset(plan->algebra, tensor, read->read.subscripts);
  run = (int)int_min(run, poly_alignment(poly_sub(offset, axis->symbol->poly), run));
  return run * bytes >= LEAST_ASYNC_BYTES ? run : 0;
}

const char *operand_window_obstacle(Plan *plan, const Operand *operand, const AxisList *tiled) {
  const char *name = operand->name ? operand->name : "an operand";
  if (!operand->read) return text_format(plan->arena, "%s has a prologue", name);
  if (operand_looks_up_along(operand, tiled))
    return text_format(plan->arena, "%s is gathered", name);
  if (!operand->has_zero_padding && !window_matches_guard(operand->read, operand->guard))
    return text_format(plan->arena, "%s is masked", name);
  return window_check(plan, operand->read, tiled);
}

bool term_require_safe(Plan *plan, const Term *term) {
  for (int i = 0; i < plan->bounds_tests.count && !term_is_safe(term); i++) {
    const BoundsTest *test = &plan->bounds_tests.items[i];
    if (!test->extents.count)
      class_require_within(&plan->class, poly_sub(test->dimension, test->high), 1, INT64_MAX);
  }
  return term_is_safe(term);
}
