// Checks an access against the accelerator's rules, and lays out its tensor map.
#include "plan/analysis/tma.h"

#include <assert.h>

#include "base/integer.h"

enum { ALIGNMENT = 16, MOST_STEP = 8, MOST_BOX = 256 };

// How far a subscript moves with each point of `index`, or 0 if a box cannot follow it.
static int step_along(const Poly *subscript, const Symbol *index) {
  const Poly *coefficient = poly_coefficient(subscript, index);
  int64_t step;
  return coefficient && poly_is_int(coefficient, &step) && step >= 1 && step <= MOST_STEP
             ? (int)step
             : 0;
}

int access_dimension(const Term *access, const Symbol *index) {
  int found = -1;
  for (int d = 0; d < access->read.tensor->rank; d++) {
    if (!poly_uses(access->read.subscripts[d], index)) continue;
    if (found >= 0) return -1;
    found = d;
  }
  return found;
}

// That dimension, if a box can follow the index along it; else -1.
static int dimension_along(const Term *access, const Symbol *index) {
  int d = access_dimension(access, index);
  return d >= 0 && step_along(access->read.subscripts[d], index) ? d : -1;
}

static const Poly *start_along(const Term *access, const Symbol *index) {
  return poly_sub(access->read.subscripts[dimension_along(access, index)], index->poly);
}

bool window_can_clip(const Term *access, const Symbol *index) {
  return dimension_along(access, index) >= 0 && poly_is_host(start_along(access, index));
}

// An empty array gets no tensor map, so it may be empty only if it is then never copied from.
static bool is_addressable(Plan *plan, const Term *access, int contiguous) {
  const Tensor *tensor = access->read.tensor;
  static const int64_t MOST_STRIDE = (int64_t)1 << 36;
  SizeClass *class = &plan->class;
  int run = ALIGNMENT / type_bytes(tensor->type);
  if (class_align_tensor(class, tensor, ALIGNMENT) < ALIGNMENT) return false;
  for (int d = tensor->rank - 1; d >= 0; d--) {
    const Symbol *index = poly_as_symbol(access->read.subscripts[d]);
    bool is_inside = index && index->low && index->high && poly_equals_int(index->low, 0) &&
                     poly_proves_at_most(poly_add_int(index->high, 1), tensor->dims[d], NULL);
    if (!class_require_within(class, tensor->dims[d], is_inside ? INT64_MIN : 1, INT32_MAX))
      return false;
    if (d == contiguous) continue;
    if (!class_require_multiple(class, tensor->strides[d], run)) return false;
    if (!tensor->is_dense && !class_require_within(class, tensor->strides[d], 1, MOST_STRIDE))
      return false;
  }
  return true;
}

const char *window_check(Plan *plan, const Term *access, const AxisList *tiled) {
  const Tensor *tensor = access->read.tensor;
  Arena *arena = plan->arena;
  if (tensor->rank > MAX_TENSOR_MAP_RANK)
    return text_format(arena, "%s has more than %d dimensions", tensor->name, MAX_TENSOR_MAP_RANK);
  const Symbol *contiguous = NULL;
  unsigned taken = 0;
  for (int i = 0; i < tiled->count; i++) {
    const Symbol *index = tiled->items[i].symbol;
    int d = dimension_along(access, index);
    if (d < 0 || taken & 1U << d)
      return text_format(arena, "%s does not step through one dimension of %s", index->name,
                         tensor->name);
    taken |= 1U << d;
    if (poly_equals_int(tensor->strides[d], 1) &&
        step_along(access->read.subscripts[d], index) == 1)
      contiguous = index;
  }
  if (!contiguous) return text_format(arena, "%s is not contiguous along a tile", tensor->name);
  int run = ALIGNMENT / type_bytes(tensor->type);
  if (!is_addressable(plan, access, dimension_along(access, contiguous)) ||
      !class_require_multiple(&plan->class, start_along(access, contiguous), run))
    return text_format(arena, "the rows of %s may be empty or not aligned to %d bytes",
                       tensor->name, ALIGNMENT);
  return NULL;
}

// A packed copy is longer than its array, but only by zeros.
static bool is_edge(const Term *read, const Poly *fact) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    const Poly *room = poly_add_int(poly_sub(read->read.tensor->dims[d], subscript), -1);
    if (fact == subscript || fact == room) return true;
  }
  return false;
}

bool window_matches_guard(const Term *read, const Term *guard) {
  if (!guard) return true;
  if (guard->kind == TERM_CHECK) return window_matches_guard(read, guard->operands.items[0]);
  if (term_applies(guard, OP_AND))
    return window_matches_guard(read, guard->operands.items[0]) &&
           window_matches_guard(read, guard->operands.items[1]);
  PolyList facts = {0};
  if (guard->kind == TERM_APPLY && op_info(guard->op)->class == OP_CLASS_COMPARE)
    term_add_facts(guard, true, &facts);
  return facts.count == 1 && is_edge(read, facts.items[0]);
}

static void add_dimension(Window *window, const Term *access, int d, const Poly *size, int box,
                          int step) {
  const Tensor *tensor = access->read.tensor;
  int place = window->map.rank++;
  window->map.dims[place] = size;
  window->map.strides[place] = poly_mul_int(tensor->strides[d], type_bytes(tensor->type));
  window->map.box[place] = box * step;
  window->map.steps[place] = step;
  window->subscripts[place] = access->read.subscripts[d];
}

Window *window_create(Plan *plan, const Tiling *tiling, const Term *access, const AxisNumbers *axes,
                      const int *box, bool clips_all) {
  const Tensor *tensor = access->read.tensor;
  Window *window = NEW(plan->arena, Window);
  *window = (Window){
      tensor, .map = {.type = tensor->type, .swizzle_bytes = box[0] * type_bytes(tensor->type)}};
  unsigned taken = 0;
  for (int i = 0; i < axes->count; i++) {
    const TiledAxis *axis = &tiling->items[axes->items[i]];
    int d = dimension_along(access, axis->symbol);
    assert(d >= 0);
    const Poly *size = tensor->dims[d];
    if (!i) window->row_end = size;
    if ((clips_all || axis->is_reduced) && window_can_clip(access, axis->symbol)) {
      const Poly *end = poly_add(start_along(access, axis->symbol), axis->extent);
      if (!i) window->row_end = end;
      size = poly_max(poly_min(size, end), poly_min(size, poly_int(plan->algebra, 1)));
    }
    int step = step_along(access->read.subscripts[d], axis->symbol);
    if (box[i] * step > MOST_BOX) return NULL;
    add_dimension(window, access, d, size, box[i], step);
    taken |= 1U << d;
  }
  for (int d = tensor->rank - 1; d >= 0; d--)
    if (!(taken & 1U << d)) add_dimension(window, access, d, tensor->dims[d], 1, 1);
  return window;
}

// Whether points past the end of an axis fall outside the window.
static bool stops_in_time(const Term *place, const TiledAxis *axis) {
  const Tensor *tensor = place->read.tensor;
  for (int d = 0; d < tensor->rank; d++) {
    const Poly *past = poly_replace(place->read.subscripts[d], axis->symbol, axis->extent);
    if (past != place->read.subscripts[d] && poly_proves_at_most(tensor->dims[d], past, NULL))
      return true;
  }
  return window_can_clip(place, axis->symbol);
}

static bool is_rounding_store(const Term *effect) {
  if (effect->kind != TERM_STORE || effect->store.is_atomic || effect->has_check) return false;
  const Term *value = effect->operands.items[0];
  return (value->type == TYPE_F16 || value->type == TYPE_BF16) && value->kind == TERM_CAST &&
         value->operands.items[0]->type == TYPE_F32;
}

const Window *window_for_boxes(Plan *plan, const Tiling *tiling, const Term *access,
                               const AxisNumbers *axes, const int *box) {
  AxisList tiled = {0};
  for (int i = 0; i < axes->count; i++) {
    const TiledAxis *axis = &tiling->items[axes->items[i]];
    LIST_PUSH(plan->arena, &tiled, (Axis){axis->symbol, axis->extent});
  }
  const Symbol *index = tiling->items[axes->items[0]].symbol;
  int first = dimension_along(access, index);
  if (first < 0 || !poly_equals_int(access->read.tensor->strides[first], 1) ||
      step_along(access->read.subscripts[first], index) != 1 || window_check(plan, access, &tiled))
    return NULL;
  return window_create(plan, tiling, access, axes, box, true);
}

// Stores write whole pieces of 16 bytes, so a row of 100 bf16 would lose the four elements after
// it.
const Window *window_for_results(Plan *plan, const Tiling *tiling, const Term *effect,
                                 const AxisNumbers *axes, const int *box) {
  if (!is_rounding_store(effect)) return NULL;
  const Term *place = effect->store.place;
  for (int i = 0; i < axes->count; i++)
    if (!stops_in_time(place, &tiling->items[axes->items[i]])) return NULL;
  const Window *window = window_for_boxes(plan, tiling, place, axes, box);
  int run = ALIGNMENT / type_bytes(place->type);
  return window && class_require_multiple(&plan->class, window->row_end, run) ? window : NULL;
}

int window_box_bytes(const Window *window) {
  int bytes = type_bytes(window->map.type);
  for (int d = 0; d < window->map.rank; d++) bytes *= window->map.box[d] / window->map.steps[d];
  return bytes;
}

int result_boxes_bytes(int warps) { return warps * RESULT_BOXES * RESULT_BOX_ROWS * PANEL_BYTES; }

const char *wgmma_target_obstacle(const Target *target) {
  return target->sm != 90 || target->is_portable ? "only sm_90 has wgmma" : NULL;
}

int wgmma_consumer_registers(const Target *target, int blocks, int consumers, int kept) {
  enum { GRAIN = 8, MOST_CLAIMED = 232 };
  int at_entry = target->registers_per_sm / blocks / (consumers + 1) / WARPGROUP_THREADS;
  at_entry = at_entry / GRAIN * GRAIN;
  int spare = (at_entry - kept) / consumers / GRAIN * GRAIN;
  return at_entry < MOST_CLAIMED ? (int)int_min(at_entry + spare, MOST_CLAIMED) : 0;
}
