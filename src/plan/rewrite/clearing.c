// Clearing only what needs it. An array that starts as zeros and is then stored to in boxes, before
// anything reads it, is cleared just in the slabs that those boxes leave: the border of a stencil's
// result, or nothing at all when two halves make the whole.
#include "base/integer.h"
#include "plan/analysis/box.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"

// Each slab is a launch, so they must be few and the array large.
enum { MOST_SLABS = 6, FURTHEST_STORE = 64 };

// A dimension that is stored with a stride, as in Y[2 * i + 1], counts as two: the quotient and the
// remainder.
typedef struct {
  const Poly *low[2 * MAX_RANK], *end[2 * MAX_RANK];
} Box;
typedef LIST(Box) Boxes;

typedef struct {
  Plan *plan;
  const Tensor *tensor;
  int64_t strides[MAX_RANK];
  int rank; // of the boxes
} Clearing;

static bool find_box(const Clearing *clearing, const Task *task, Box *box) {
  const Poly *one = poly_int(clearing->plan->algebra, 1);
  BoxSide sides[MAX_RANK];
  if (!task_stores_box(task, sides)) return false;
  for (int d = 0; d < clearing->tensor->rank; d++) {
    BoxSide side = sides[d];
    int64_t stride = clearing->strides[d];
    if (side.axis && int_max(side.step, 1) != stride) return false;
    const Poly *extent = side.axis ? side.axis->extent : one;
    const Poly *first = side.step < 0 ? poly_sub(poly_add(side.start, one), extent) : side.start;
    box->low[2 * d] = poly_div_int(first, stride);
    box->end[2 * d] = poly_add(box->low[2 * d], extent);
    box->low[2 * d + 1] = poly_mod_int(first, stride);
    box->end[2 * d + 1] = poly_add(box->low[2 * d + 1], one);
  }
  return true;
}

static bool is_large(const Clearing *clearing) {
  Plan *plan = clearing->plan;
  return !class_at_most(&plan->class, tensor_elements(plan->algebra, clearing->tensor),
                        MEASURED.rewrites.large_clearing);
}

// A large array is worth a class, such as that it is wider than its border.
static bool is_at_most(const Clearing *clearing, const Poly *a, const Poly *b) {
  SizeClass *class = &clearing->plan->class;
  return poly_proves_at_most(a, b, &class->facts) ||
         (is_large(clearing) && class_require_within(class, poly_sub(b, a), 0, INT64_MAX));
}

static bool lies_within(const Clearing *clearing, const Poly *x, const Box *region, int d) {
  return is_at_most(clearing, region->low[d], x) && is_at_most(clearing, x, region->end[d]);
}

// Adds the parts of `region` that lie outside `box`, or all of it where that cannot be told.
static void subtract(const Clearing *clearing, Box region, const Box *box, Boxes *rest) {
  Arena *arena = clearing->plan->arena;
  for (int d = 0; d < clearing->rank; d++) {
    if (lies_within(clearing, box->low[d], &region, d) &&
        lies_within(clearing, box->end[d], &region, d))
      continue;
    LIST_PUSH(arena, rest, region);
    return;
  }
  for (int d = 0; d < clearing->rank; d++) {
    // Asking lets the algebra know that the slabs on either side do not meet, so they share a
    // launch.
    (void)is_at_most(clearing, box->low[d], box->end[d]);
    Box before = region;
    Box after = region;
    before.end[d] = region.low[d] = box->low[d];
    after.low[d] = region.end[d] = box->end[d];
    if (before.low[d] != before.end[d]) LIST_PUSH(arena, rest, before);
    if (after.low[d] != after.end[d]) LIST_PUSH(arena, rest, after);
  }
}

// The first store decides how each dimension is split.
static bool whole_box(Clearing *clearing, const Task *first, Box *whole) {
  Algebra *algebra = clearing->plan->algebra;
  BoxSide sides[MAX_RANK] = {0};
  task_stores_box(first, sides);
  for (int d = 0; d < clearing->tensor->rank; d++) {
    int64_t *stride = &clearing->strides[d];
    *stride = int_max(sides[d].step, 1);
    if (int_is_power_of_two(*stride))
      class_require_multiple(&clearing->plan->class, clearing->tensor->dims[d], *stride);
    if (!poly_equals_int(poly_mod_int(clearing->tensor->dims[d], *stride), 0)) return false;
    whole->low[2 * d] = whole->low[2 * d + 1] = poly_int(algebra, 0);
    whole->end[2 * d] = poly_div_int(clearing->tensor->dims[d], *stride);
    whole->end[2 * d + 1] = poly_int(algebra, *stride);
  }
  return true;
}

// Returns false if no store takes anything away from the whole.
static bool find_slabs(Clearing *clearing, Task *const *next, int count, Boxes *slabs) {
  Arena *arena = clearing->plan->arena;
  bool has_begun = false;
  for (int i = 0; i < count && i < FURTHEST_STORE && slabs->count <= MOST_SLABS; i++) {
    if (!task_touches(next[i], clearing->tensor)) continue;
    const Term *effect = next[i]->effect;
    if (!effect || effect->kind != TERM_STORE || effect->store.is_atomic ||
        term_reads(effect, clearing->tensor))
      break;
    Box box = {0};
    if (!has_begun && !whole_box(clearing, next[i], &box)) break;
    if (!has_begun) LIST_PUSH(arena, slabs, box);
    has_begun = true;
    if (!find_box(clearing, next[i], &box)) continue;
    Boxes rest = {0};
    for (int n = 0; n < slabs->count; n++) subtract(clearing, slabs->items[n], &box, &rest);
    *slabs = rest;
  }
  return has_begun;
}

// The slabs that trimming left come first, and only the statements' own strides explain them.
bool stores_cover_target(Plan *plan, const TaskList *stores) {
  TaskList reversed = {0};
  for (int i = stores->count - 1; i >= 0; i--) {
    if (task_defines_target(stores->items[i])) return true;
    LIST_PUSH(plan->arena, &reversed, stores->items[i]);
  }
  const Tensor *target = task_target(stores->items[0]);
  Clearing clearing = {plan, target, .rank = 2 * target->rank};
  Boxes slabs = {0};
  return find_slabs(&clearing, reversed.items, reversed.count, &slabs) && !slabs.count;
}

static bool are_worthwhile(const Clearing *clearing, const Boxes *slabs) {
  Plan *plan = clearing->plan;
  if (!slabs->count) return true;
  const Poly *elements = tensor_elements(plan->algebra, clearing->tensor);
  if (slabs->count > MOST_SLABS || !is_large(clearing)) return false;
  const Poly *left = poly_int(plan->algebra, 0);
  for (int i = 0; i < slabs->count; i++) {
    const Poly *volume = poly_int(plan->algebra, 1);
    for (int d = 0; d < clearing->rank; d++)
      volume = poly_mul(volume, poly_sub(slabs->items[i].end[d], slabs->items[i].low[d]));
    left = poly_add(left, volume);
  }
  return class_at_most(&plan->class, poly_sub(poly_mul_int(left, 4), elements), 0);
}

static Task *slab_task(const Clearing *clearing, const Task *whole, const Box *slab) {
  Plan *plan = clearing->plan;
  const Term *place = whole->effect->store.place;
  Task *task = plan_add_task(plan, whole->name, whole->span);
  task->is_generated = true;
  const Poly *subscripts[MAX_RANK] = {NULL};
  for (int d = 0; d < clearing->rank; d++) {
    const Poly *at = slab->low[d];
    const Poly *extent = poly_sub(slab->end[d], at);
    if (!poly_equals_int(extent, 1)) {
      const char *name = whole->axes.items[d / 2].symbol->name;
      Axis axis = axis_create(d % 2 ? text_format(plan->arena, "d%s", name) : name, extent);
      LIST_PUSH(plan->arena, &task->axes, axis);
      at = poly_add(at, axis.symbol->poly);
    }
    subscripts[d / 2] =
        d % 2 ? poly_add(subscripts[d / 2], at) : poly_mul_int(at, clearing->strides[d / 2]);
  }
  task->effect = term_store(term_read(plan->terms, place->read.tensor, subscripts),
                            whole->effect->operands.items[0]);
  return task;
}

// Clearing an output for a scatter joins no launch, and would only part the tasks on either side.
static bool goes_first(const TaskList *tasks, int at) {
  const Task *task = tasks->items[at];
  const Term *next = at + 1 < tasks->count ? tasks->items[at + 1]->effect : NULL;
  return task_only_clears(task) && task_target(task)->array && next &&
         effect_store(next)->store.is_atomic;
}

void trim_clearing(Plan *plan, TaskList *tasks) {
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++)
    if (goes_first(tasks, i)) LIST_PUSH(plan->arena, &result, tasks->items[i]);
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (goes_first(tasks, i)) continue;
    trim_clearing(plan, &task->body);
    Boxes slabs = {0};
    Clearing clearing = {.plan = plan};
    if (task_only_clears(task))
      clearing = (Clearing){plan, task_target(task), .rank = 2 * task->axes.count};
    if (!clearing.tensor ||
        !find_slabs(&clearing, tasks->items + i + 1, tasks->count - i - 1, &slabs) ||
        !are_worthwhile(&clearing, &slabs)) {
      LIST_PUSH(plan->arena, &result, task);
      continue;
    }
    for (int n = 0; n < slabs.count; n++)
      LIST_PUSH(plan->arena, &result, slab_task(&clearing, task, &slabs.items[n]));
  }
  *tasks = result;
}
