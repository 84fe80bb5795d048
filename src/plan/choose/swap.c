// A loop on the host that copies a temporary back to an array swaps two buffers instead:
//
//   for t in 0..T {                Pair[0] = U
//     Next = f(U)                  for t in 0..T {
//     U = Next              ->       Pair[(t + 1) % 2] = f(Pair[t % 2])
//   }                              }
//                                  U = Pair[T % 2]
//
// Each of those halves is a tensor of its own, so no statement seems to read what it writes.
//
// A scalar that the loop updates beside a grid is given such a temporary first. The grid's launches
// then read only its old value, so any of them can store the new one (bookkeeping.c):
//
//   dt = 2 * dt                    dt_next = 2 * dt
//   U[i] += dt * F[i]     ->       U[i] += 2 * dt * F[i]
//                                  dt = dt_next
#include "plan/analysis/box.h"
#include "plan/choose/estimate.h"
#include "plan/choose/price.h"
#include "plan/choose/regions.h"
#include "plan/passes.h"

typedef struct {
  Plan *plan;
  Group *group;
  const Task *copy;
  Tensor *array, *temporary;
  Tensor *pair;
  Tensor *current, *next; // halves of it
  bool is_after;          // the task being rewritten follows the copy
} Swap;

// ---- Finding the copy ----

// `U[y + 1, x + 1] = Next[y, x]`, of the whole of a temporary that the loop declares.
static bool copies_temporary(const Task *task, const Task *loop) {
  BoxSide sides[MAX_RANK];
  if (!task->effect || !task_stores_box(task, sides)) return false;
  const Term *read = task->effect->operands.items[0];
  const Tensor *array = task_target(task);
  if (read->kind != TERM_READ || read->read.tensor->loop != loop->counter ||
      read->read.tensor->rank != array->rank || array->loop == loop->counter)
    return false;
  for (int d = 0; d < array->rank; d++)
    if (!sides[d].axis || sides[d].step != 1 || !poly_is_steady(sides[d].start) ||
        !poly_is_steady(array->dims[d]) || !poly_is_steady(sides[d].axis->extent) ||
        read->read.subscripts[d] != sides[d].axis->symbol->poly ||
        read->read.tensor->dims[d] != sides[d].axis->extent)
      return false;
  return true;
}

// What a partial copy leaves out is in both halves from the start, and so must never change.
static bool can_swap(const Task *loop, int at) {
  const Task *copy = loop->body.items[at];
  const Term *read = copy->effect->operands.items[0];
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    if (i > at && task_touches(task, read->read.tensor)) return false;
    // A fill is no kernel, and so goes on after a `while` has ended.
    if (loop->goes_on && (!task->effect || task_only_clears(task)) &&
        (task_touches(task, read->read.tensor) || task_touches(task, task_target(copy))))
      return false;
    if (i != at && !task_defines_target(copy) && task_writes_input(task, copy->effect->store.place))
      return false;
  }
  return !task_target(copy)->ends_loop && !read->read.tensor->gives_tickets &&
         !task_target(copy)->gives_tickets;
}

// The copies before and after the loop must cost well under those within it, which may be fused.
static bool swap_pays(Plan *plan, const Task *loop, const Task *copy) {
  const Tensor *array = task_target(copy);
  Gauge gauge = {plan, .class = &plan->class};
  const Tensor *copied = array->rank ? copy->effect->operands.items[0]->read.tensor : array;
  double saved = gauge_extent(&gauge, loop->trips) * cost_of_copy(plan, copied);
  double added = (task_defines_target(copy) ? 2 : 3) * cost_of_copy(plan, array);
  return saved > MEASURED.rewrites.estimate_margin * added &&
         class_at_most(&plan->class, tensor_elements(plan->algebra, array), MOST_SPARE_RESULTS / 4);
}

// ---- Rewriting ----

static Tensor *add_half(const Swap *swap, const Tensor *namesake, const Poly *turn) {
  Tensor *half = plan_add_slice(swap->plan, swap->array, swap->pair, poly_mod_int(turn, 2));
  half->name = namesake->name;
  return half;
}

static const Term *redirect_read(const Term *term, void *context) {
  const Swap *swap = context;
  if (term->kind != TERM_READ) return term;
  if (term->read.tensor == swap->array)
    return term_read(term->terms, swap->is_after ? swap->next : swap->current,
                     term->read.subscripts);
  if (term->read.tensor != swap->temporary) return term;
  BoxSide sides[MAX_RANK];
  const Poly *subscripts[MAX_RANK];
  task_stores_box(swap->copy, sides);
  for (int d = 0; d < swap->array->rank; d++)
    subscripts[d] = poly_add(term->read.subscripts[d], sides[d].start);
  return term_read(term->terms, swap->next, subscripts);
}

static const Term *redirect(const Term *term, void *swap) {
  if (term->kind != TERM_STORE) return redirect_read(term, swap);
  const Term *place = redirect_read(term->store.place, swap), *value = term->operands.items[0];
  return term->store.is_atomic ? term_atomic(term->store.monoid, place, value)
                               : term_store(place, value);
}

static Task *redirect_task(Swap *swap, const Task *task) {
  Arena *arena = swap->plan->arena;
  Task *copy = task_with(arena, task, task->axes,
                         task->effect ? term_rewrite(task->effect, redirect, swap) : NULL);
  copy->body = (TaskList){0};
  for (int i = 0; i < task->body.count; i++) {
    if (task->body.items[i] == swap->copy)
      swap->is_after = true;
    else
      LIST_PUSH(arena, &copy->body, redirect_task(swap, task->body.items[i]));
  }
  return copy;
}

// From `odd` instead, unless that is null, if the loop has run an odd number of times.
static Group *plan_copy(Grouping *grouping, const Swap *swap, Tensor *to, Tensor *from,
                        Tensor *odd) {
  Plan *plan = grouping->plan;
  const Term *place;
  const char *name = text_format(plan->arena, "%s_twin", swap->array->name);
  Task *task = plan_add_whole_task(plan, name, swap->copy->span, to, &place);
  const Term *value = term_read(plan->terms, from, place->read.subscripts);
  if (odd) {
    const Term *one = term_int(plan->terms, TYPE_I64, 1);
    value = term_select(
        term_binary(OP_EQUAL, term_binary(OP_BIT_AND, swap->group->trips_run, one), one),
        term_read(plan->terms, odd, place->read.subscripts), value);
  }
  task->effect = term_store(place, value);
  return offer_plan_helper(&(Offer){plan, .grouping = grouping}, (TaskList){&task, 1, 0});
}

// Only the GPU knows how often a `while` has run.
static Group *plan_copy_back(Grouping *grouping, const Swap *swap) {
  Plan *plan = swap->plan;
  Group *group = swap->group;
  const Poly *zero = poly_int(plan->algebra, 0);
  if (!group->loop->goes_on)
    return plan_copy(grouping, swap, swap->array,
                     add_half(swap, swap->pair, poly_max(group->loop->trips, zero)), NULL);
  if (!group->trips_run) {
    const char *name = text_format(plan->arena, "%s_trips", group->loop->name);
    group->trips_run =
        term_read(plan->terms, group_add_scratch(plan, group, name, TYPE_I64, NULL, 0), NULL);
  }
  return plan_copy(grouping, swap, swap->array, add_half(swap, swap->pair, zero),
                   add_half(swap, swap->pair, poly_add_int(zero, 1)));
}

static void swap_at(Grouping *grouping, Group *group, const Task *copy) {
  Plan *plan = grouping->plan;
  const Task *loop = group->loop;
  Swap swap = {plan, group, copy, task_target(copy),
               .temporary = copy->effect->operands.items[0]->read.tensor};
  const Poly *zero = poly_int(plan->algebra, 0), *turn = poly_sub(loop->counter->poly, loop->start);
  const Poly *dims[] = {poly_int(plan->algebra, 2), plan_slice_elements(plan, swap.array)};
  swap.pair = group_add_scratch(plan, group, text_format(plan->arena, "%s_pair", swap.array->name),
                                swap.array->type, dims, 2);
  swap.current = add_half(&swap, swap.array, turn);
  swap.next = add_half(&swap, swap.temporary, poly_add_int(turn, 1));
  group->loop = redirect_task(&swap, loop);
  for (int n = 0; n < (task_defines_target(copy) ? 1 : 2); n++)
    LIST_PUSH(plan->arena, &group->before,
              plan_copy(grouping, &swap, add_half(&swap, swap.pair, poly_add_int(zero, n)),
                        swap.array, NULL));
  LIST_PUSH(plan->arena, &group->after, plan_copy_back(grouping, &swap));
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "%s and %s swap places at each step over %s, so neither is copied.",
                    swap.array->name, swap.temporary->name, loop->name);
}

// ---- Scalars ----

// The one store to a scalar that outlives the loop, which statements with points only read.
static bool updates_shared_scalar(const Plan *plan, const Task *loop, const Task *update) {
  if (!task_is_bookkeeping(update) || !task_defines_target(update) ||
      copies_temporary(update, loop) ||
      !recomputing_pays(plan, update->effect->operands.items[0], 1))
    return false;
  const Tensor *scalar = task_target(update);
  bool is_shared = false;
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    if (task == update || !task_touches(task, scalar)) continue;
    if (!task->effect || task_target(task) == scalar) return false;
    is_shared |= task->axes.count;
  }
  return is_shared && !scalar->rank && scalar->loop != loop->counter && !scalar->ends_loop &&
         !scalar->gives_tickets;
}

// A later statement computes the new value again, unless what that reads has changed.
static Task *defer_update(Plan *plan, const Task *loop, int at, Task **copy) {
  const Task *update = loop->body.items[at];
  const Term *place = update->effect->store.place, *value = update->effect->operands.items[0];
  Tensor *temporary = plan_add_tensor(
      plan, text_format(plan->arena, "%s_next", place->read.tensor->name), place->type, NULL, 0);
  temporary->loop = loop->counter;
  const Term *next = term_read(plan->terms, temporary, NULL);
  Task *deferred = task_with(plan->arena, loop, loop->axes, NULL);
  deferred->body = (TaskList){0};
  for (int i = 0; i < loop->body.count; i++) {
    Task *task = loop->body.items[i];
    if (i > at && task_writes_input(task, value)) value = next;
    if (i == at) task = task_with(plan->arena, task, task->axes, term_store(next, value));
    if (i > at && task->effect)
      task = task_with(plan->arena, task, task->axes, term_replace(task->effect, place, value));
    LIST_PUSH(plan->arena, &deferred->body, task);
  }
  *copy = task_with(plan->arena, update, update->axes, term_store(place, next));
  LIST_PUSH(plan->arena, &deferred->body, *copy);
  return deferred;
}

// The last comes first, so that an earlier update may read the scalar and still be computed again.
static void swap_scalars(Grouping *grouping, Group *group) {
  Plan *plan = grouping->plan;
  for (int at = group->loop->body.count - 1; at >= 0; at--) {
    const Task *loop = group->loop, *update = loop->body.items[at];
    if (!updates_shared_scalar(plan, loop, update) || task_target(update)->whole ||
        !swap_pays(plan, loop, update))
      continue;
    Task *copy;
    group->loop = defer_update(plan, loop, at, &copy);
    swap_at(grouping, group, copy);
  }
}

void swap_buffers(Grouping *grouping, Group *group) {
  Plan *plan = grouping->plan;
  if (!plan_may(plan, LIBERTY_REWORKING)) return;
  for (int at = group->loop->body.count - 1; at >= 0; at--) {
    const Task *loop = group->loop, *task = loop->body.items[at];
    if (copies_temporary(task, loop) && !task_target(task)->whole &&
        !pins_find(grouping->pins, task) && can_swap(loop, at) && swap_pays(plan, loop, task))
      swap_at(grouping, group, task);
  }
  if (!(plan->switched_off & SWITCH_OFF_FUSION)) swap_scalars(grouping, group);
}
