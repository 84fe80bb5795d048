// A loop's state may be a short vector at each point, such as a position or a state-space model's
// modes. Its statements then have an axis that those which reduce over it lack. With that axis
// unrolled they all run over the same points, and the loop can stay within a thread.
#include "base/integer.h"
#include "ir/scalar.h"
#include "plan/skeleton/map/steps.h"

// Each element takes a register, and a statement of its own.
enum { LONGEST_STATE = 32 };
// Reductions multiply with the state and with one another. This many of their terms take the CUDA
// compiler about ten seconds, and a loop with more stays as it is.
enum { MOST_UNROLLED_TERMS = 1 << 12 };

typedef struct {
  Plan *plan;
  int kept; // axes
  int64_t terms;
} Unroller;

static int fewest_axes(const Task *task) {
  int fewest = task->effect ? task->axes.count : MAX_RANK;
  for (int i = 0; i < task->body.count; i++)
    fewest = (int)int_min(fewest, fewest_axes(task->body.items[i]));
  return fewest;
}

static const Term *unroll_reduction(const Term *term, void *context) {
  Unroller *unroller = context;
  int64_t extent;
  if (term->kind != TERM_REDUCE || term->bound.count != 1 || monoid_finds_index(term->monoid) ||
      monoid_needs_exponent(term->monoid, term->type) || type_widened(term->type) != term->type ||
      term->type == TYPE_BOOL)
    return term;
  Range range = term_range(term, 0);
  if (!range_extent(range) || !poly_is_known(range_extent(range), &extent) || extent < 1 ||
      extent > LONGEST_STATE)
    return term;
  unroller->terms += extent * term->operands.items[0]->size;
  if (unroller->terms > MOST_UNROLLED_TERMS) return term;
  const Term *total = NULL;
  for (int64_t at = 0; at < extent; at++) {
    const Term *next = term_replace_symbol(term->operands.items[0], range.symbol,
                                           poly_int(terms_algebra(term->terms), at));
    total = total ? term_binary(monoid_op(term->monoid), total, next) : next;
  }
  return total;
}

// Appends copies of the task that have only the axes that are kept, and no more copies than `room`.
static bool unroll_leaf(Unroller *unroller, const Task *task, int64_t room, TaskList *tasks) {
  Plan *plan = unroller->plan;
  Task *copy = arena_copy(plan->arena, task, 1, sizeof *task);
  if (task->axes.count == unroller->kept) {
    copy->effect = term_rewrite(task->effect, unroll_reduction, unroller);
    LIST_PUSH(plan->arena, tasks, copy);
    return unroller->terms <= MOST_UNROLLED_TERMS;
  }
  int64_t extent = 0;
  int unrolled = task->axes.count - 1;
  while (unrolled >= 0 &&
         !class_require_constant(&plan->class, task->axes.items[unrolled].extent, room, &extent))
    unrolled--;
  if (unrolled < 0 || extent < 1) return false;
  copy->axes = (AxisList){0};
  for (int i = 0; i < task->axes.count; i++)
    if (i != unrolled) LIST_PUSH(plan->arena, &copy->axes, task->axes.items[i]);
  for (int64_t at = 0; at < extent; at++) {
    copy->effect = term_replace_symbol(task->effect, task->axes.items[unrolled].symbol,
                                       poly_int(plan->algebra, at));
    if (!unroll_leaf(unroller, copy, room / extent, tasks)) return false;
  }
  return true;
}

static bool unroll_task(Unroller *unroller, const Task *task, TaskList *tasks) {
  if (task->effect) return unroll_leaf(unroller, task, LONGEST_STATE, tasks);
  Arena *arena = unroller->plan->arena;
  Task *loop = arena_copy(arena, task, 1, sizeof *task);
  loop->body = (TaskList){0};
  LIST_PUSH(arena, tasks, loop);
  for (int i = 0; i < task->body.count; i++)
    if (!unroll_task(unroller, task->body.items[i], &loop->body)) return false;
  return true;
}

const Task *map_unroll_state(Plan *plan, const Task *loop) {
  TaskList unrolled = {0};
  Unroller unroller = {plan, fewest_axes(loop), 0};
  return unroller.kept > 0 && unroll_task(&unroller, loop, &unrolled) ? unrolled.items[0] : NULL;
}
