// Services that every skeleton's planner shares.
#include "plan/skeleton/skeleton.h"

#include "base/integer.h"
#include "plan/choose/cost.h"

void group_keep_local(Plan *plan, Group *group, Tensor *tensor) {
  if (!LIST_HAS(&group->locals, tensor)) LIST_PUSH(plan->arena, &group->locals, tensor);
}

Tensor *group_add_scratch(Plan *plan, Group *group, const char *name, Type type,
                          const Poly *const *dims, int rank) {
  Tensor *tensor = plan_add_tensor(plan, name, type, dims, rank);
  LIST_PUSH(plan->arena, &group->scratch, tensor);
  return tensor;
}

const Term *group_add_buffer(Plan *plan, Group *group, const char *name, Type type,
                             const AxisList *axes) {
  const Poly *dims[MAX_RANK], *subscripts[MAX_RANK];
  for (int d = 0; d < axes->count; d++) {
    dims[d] = poly_steady_bounds(axes->items[d].extent).high;
    subscripts[d] = axes->items[d].symbol->poly;
  }
  return term_read(plan->terms, group_add_scratch(plan, group, name, type, dims, axes->count),
                   subscripts);
}

double cost_of_copy(Plan *plan, const Tensor *tensor) {
  int64_t elements = class_estimate(&plan->class, tensor_elements(plan->algebra, tensor));
  return MEASURED.launch_seconds +
         cost_of_bytes(&plan->target, 2.0 * (double)elements * type_bytes(tensor->type));
}

void group_remark(Plan *plan, Group *group, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(plan->arena, format, arguments);
  va_end(arguments);
  LIST_PUSH(plan->arena, &group->remarks, text);
}

void group_choose_tiling(Plan *plan, Group *group) {
  Knobs *chosen = &group->chosen;
  for (int i = 0; i < group->tiling.count; i++) {
    TiledAxis axis = group->tiling.items[i];
    const char *name = axis.symbol->name;
    bool is_unshared = axis.is_reduced && (axis.thread == axis.block || !axis.thread);
    knobs_set(plan->arena, chosen, KNOB_BLOCK, name, axis.block);
    if (axis.warp) knobs_set(plan->arena, chosen, KNOB_WARP, name, axis.warp);
    if (axis.thread && (!is_unshared || knobs_get(&group->pinned, KNOB_THREAD, name, 0)))
      knobs_set(plan->arena, chosen, KNOB_THREAD, name, axis.thread);
    if (axis.is_reduced)
      knobs_set(plan->arena, chosen, KNOB_SPLIT, name, (int)int_max(axis.split, 1));
    if (!is_unshared) knobs_set(plan->arena, chosen, KNOB_ORDER, name, 1);
  }
}

const char *plan_check_block(const Plan *plan, int64_t threads, int64_t shared_bytes) {
  const Target *target = &plan->target;
  if (threads > target->threads_per_block)
    return text_format(plan->arena, "needs %lld threads in a block; sm_%d allows %d",
                       (long long)threads, target->sm, target->threads_per_block);
  if (shared_bytes > target->shared_per_block)
    return text_format(plan->arena, "needs %lld KiB of shared memory; sm_%d has %d",
                       (long long)int_ceil_div(shared_bytes, 1024), target->sm,
                       target->shared_per_block / 1024);
  return NULL;
}

static const char *check_divides(const Plan *plan, const TiledAxis *axis, const char *inner,
                                 int part, const char *outer, int whole) {
  if (!part || !whole || whole % part == 0) return NULL;
  const char *name = axis->symbol->name;
  return text_format(plan->arena, "%s(%s=%d) does not divide %s(%s=%d)", inner, name, part, outer,
                     name, whole);
}

const char *plan_check_tiling(const Plan *plan, const Tiling *tiling) {
  const int64_t ceiling = INT32_MAX;
  int64_t threads = 1;
  int64_t lanes = 1;
  bool has_warps = false;
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    const char *fault = check_divides(plan, axis, "warp", axis->warp, "block", axis->block);
    if (!fault) fault = check_divides(plan, axis, "thread", axis->thread, "warp", axis->warp);
    if (!fault) fault = check_divides(plan, axis, "thread", axis->thread, "block", axis->block);
    if (fault) return fault;
    if (!axis->thread) continue;
    has_warps |= axis->warp != 0;
    threads = int_min(threads * (axis->block / axis->thread), ceiling);
    lanes = int_min(lanes * ((axis->warp ? axis->warp : axis->block) / axis->thread), ceiling);
  }
  if (has_warps && lanes != WARP_SIZE && lanes != 1)
    return text_format(plan->arena, "warp and thread give a warp %lld threads, and it has %d",
                       (long long)lanes, WARP_SIZE);
  return plan_check_block(plan, threads, 0);
}

void plan_require_few_tiles(Plan *plan, const Tiling *tiling, int split) {
  const Poly *tiles = poly_mul_int(tiling_blocks(plan->algebra, tiling), split);
  class_require_within(&plan->class, tiles, INT64_MIN, SHORT_LOOP);
}

const Term *plan_imaginary_place(Plan *plan, const AxisList *axes, Type type) {
  Tensor *tensor = NEW(plan->arena, Tensor);
  *tensor =
      (Tensor){.id = -1, .name = "imaginary", .type = type, .rank = axes->count, .is_local = true};
  const Poly *subscripts[MAX_RANK], *dims[MAX_RANK];
  for (int d = 0; d < axes->count; d++) {
    subscripts[d] = axes->items[d].symbol->poly;
    dims[d] = axes->items[d].extent;
  }
  tensor_set_shape(plan->algebra, tensor, dims);
  return term_read(plan->terms, tensor, subscripts);
}
