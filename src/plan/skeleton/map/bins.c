// Private bins: a scatter whose points far outnumber its target's elements gathers them in shared
// memory first.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/steps.h"

// How many of the target's first subscripts are the map's slowest axes, in their order. The
// schedule must leave a block one value of each.
static int count_slice_axes(const Mapper *mapper, const Term *place) {
  int count = 0;
  for (; count < place->read.tensor->rank && count < mapper->axes.count - 1; count++) {
    const Axis *axis = &mapper->axes.items[mapper->axes.count - 1 - count];
    if (place->read.subscripts[count] != axis->symbol->poly ||
        place->read.tensor->dims[count] != axis->extent)
      break;
    static const Knob SPANS[] = {KNOB_BLOCK, KNOB_WARP, KNOB_THREAD};
    for (int i = 0; i < COUNT_OF(SPANS); i++)
      if (knobs_get(&mapper->group->pinned, SPANS[i], axis->symbol->name, 1) > 1) return count;
  }
  return count;
}

// Shared memory adds 32-bit integers in one instruction and 64-bit ones in a loop, so counts are
// narrowed if they cannot overflow.
static Type bin_type(const Mapper *mapper, const Term *store) {
  const Term *value = store->operands.items[0];
  const TaskList *tasks = &mapper->group->tasks;
  Type type = store->store.place->read.tensor->type;
  if (type != TYPE_I64 || store->store.monoid != MONOID_SUM || tasks->count > 1 ||
      term_find(tasks->items[0]->effect, TERM_EACH).count)
    return type;
  Interval range = term_interval(value);
  if (range.low < -INT32_MAX || range.high > INT32_MAX) return TYPE_I64;
  int64_t most_points = INT32_MAX / int_max(int_max(-range.low, range.high), 1);
  const Poly *points = axes_points(mapper->plan->algebra, &mapper->axes);
  SizeClass *class = &mapper->plan->class;
  // A limit that ordinary calls would pass is a refinement.
  if (class->is_broad && most_points < INT32_MAX / 2 && !poly_is_int(points, NULL)) return TYPE_I64;
  return class_require_within(class, points, INT64_MIN, most_points) ? TYPE_I32 : TYPE_I64;
}

// `private` names the array that the program stores to, or the wide one that stands in for it.
static const char *bins_name(const Mapper *mapper, const Task *task) {
  const char *own = task_target(task)->name;
  return knobs_get(&mapper->group->pinned, KNOB_PRIVATE, own, -1) >= 0 ? own : task->name;
}

static const char *choose_bins(Mapper *mapper, const Term *store, const char *name) {
  Plan *plan = mapper->plan;
  const Tensor *tensor = store->store.place->read.tensor;
  int copies = knobs_get(&mapper->group->pinned, KNOB_PRIVATE, name, -1);
  bool is_alone = mapper->places.count == 1;
  int sliced = is_alone ? count_slice_axes(mapper, store->store.place) : 0;
  const Poly *elements = poly_int(plan->algebra, 1);
  for (int d = sliced; d < tensor->rank; d++) elements = poly_mul(elements, tensor->dims[d]);
  AxisList within = {mapper->axes.items, mapper->axes.count - sliced, 0};
  int64_t capacity =
      int_ceil_power_of_two(int_max(class_estimate(&plan->class, elements), WARP_SIZE));
  bool is_wanted =
      copies > 0 ||
      (copies < 0 && capacity * int_min(type_bytes(tensor->type), 4) <= MEASURED.bins.bytes &&
       !class_at_most(
           &plan->class, axes_points(plan->algebra, &within),
           sliced ? int_max(capacity * MEASURED.bins.sliced_points, MEASURED.bins.slice_points)
                  : capacity * MEASURED.bins.points));
  Type type = is_wanted ? bin_type(mapper, store) : tensor->type;
  // Sums of f32 are gathered in f64, and may take twice the room for it.
  int bytes = type_bytes(type),
      room = type == TYPE_F64 ? 2 * MEASURED.bins.bytes : MEASURED.bins.bytes;
  int most = (int)int_min(room, plan->target.shared_per_block) / bytes;
  bool is_possible = is_wanted && tensor->is_dense && capacity <= most && !mapper->map->has_loop &&
                     class_require_within(&plan->class, elements, INT64_MIN, capacity);
  if (copies > 0 && !is_possible && !plan->class.is_general)
    return text_format(plan->arena, "private(%s) needs a contiguous array of at most %d elements",
                       name, most);
  if (copies < 0) copies = is_possible ? (int)int_min(most / capacity, WARP_SIZE) : 0;
  knobs_set(plan->arena, &mapper->group->chosen, KNOB_PRIVATE, name, copies);
  if (!copies || !is_possible) return NULL;
  LIST_PUSH(plan->arena, &mapper->map->bins,
            (PrivateBins){store, elements, type, (int)capacity, copies});
  mapper->map->slice_axes = sliced;
  group_remark(plan, mapper->group,
               "Each block gathers %s in %d shared cop%s, so that threads seldom wait for one bin.",
               name, copies, copies > 1 ? "ies" : "y");
  return NULL;
}

const char *map_choose_bins(Mapper *mapper) {
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Term *store = task_store(mapper->group->tasks.items[i]);
    const char *name = bins_name(mapper, mapper->group->tasks.items[i]);
    bool is_pinned = knobs_get(&mapper->group->pinned, KNOB_PRIVATE, name, 0);
    if (!store->store.is_atomic || knobs_get(&mapper->group->chosen, KNOB_PRIVATE, name, -1) >= 0)
      continue;
    // One set of bins is all that the default budget holds.
    const char *refusal =
        mapper->map->bins.count && !is_pinned ? NULL : choose_bins(mapper, store, name);
    if (refusal) return refusal;
  }
  return NULL;
}
