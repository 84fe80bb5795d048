// Planning a `stencil`: which of the tasks on offer it takes, if that is cheaper than their own
// launches, and the pair of launches that a loop then repeats.
#include "plan/skeleton/stencil/stencil.h"

#include <math.h>

#include "base/integer.h"

enum { MOST_MEMBERS = 16 };

// ---- Members ----

// A schedule knows the grid's axes by each task's own names for them.
static Task *task_over_grid(Plan *plan, const Chain *chain, const Task *task) {
  Task *copy = task_with(plan->arena, task, task->axes, task->effect);
  const Term *place = task->effect->store.place;
  const Poly *const *subscripts = place->read.subscripts + place->read.tensor->rank - chain->rank;
  copy->aliases.items =
      arena_copy(plan->arena, task->aliases.items, (size_t)task->aliases.count, sizeof(Alias));
  LIST_DETACH(&copy->aliases);
  for (int i = 0; i < copy->aliases.count; i++)
    for (int a = 0; a < chain->rank; a++)
      if (poly_uses(subscripts[a], task->aliases.items[i].symbol))
        copy->aliases.items[i].symbol = chain->axes[a].symbol;
  return copy;
}

// With no chain, the group only lists the tasks whose lines a refusal concerns.
static const char *take_tasks(const Offer *offer, int count, const Chain *chain,
                              const TaskList *tasks, Group *group) {
  group->tasks = (TaskList){0};
  for (int i = 0; i < tasks->count; i++)
    if (tasks->items[i]->effect)
      LIST_PUSH(offer->plan->arena, &group->tasks,
                chain && i >= chain->tables ? task_over_grid(offer->plan, chain, tasks->items[i])
                                            : tasks->items[i]);
  return offer_take(offer, count, group);
}

// The tasks whose lines name this skeleton, or its steps. Any other line is meant for another.
static int count_requests(const Offer *offer, const TaskList *tasks) {
  int count = 0;
  for (int i = 0; i < tasks->count; i++) {
    if (!tasks->items[i]->effect) continue;
    Group alone = {.skeleton = SKELETON_STENCIL, .tasks = {&tasks->items[i], 1, 0}};
    count += !offer_take(offer, 0, &alone) &&
             (knobs_has(&alone.pinned, KNOB_SKELETON) || knobs_has(&alone.pinned, KNOB_STEPS));
  }
  return count;
}

static bool pins_anything(const Knobs *pinned) {
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    if (knobs_has(pinned, knob)) return true;
  return false;
}

static bool shares_tensor(const Offer *offer, int number) {
  TensorList tensors = task_tensors(offer->plan->arena, offer->tasks[number]);
  for (int i = 0; i < number; i++)
    for (int n = 0; n < tensors.count; n++)
      if (task_touches(offer->tasks[i], tensors.items[n])) return true;
  return false;
}

// Any tables, the first task over the grid, and those after it that suit it and are related.
static int count_members(Offer *offer) {
  int tables = chain_count_tables(offer->tasks, (int)int_min(offer->count, MOST_MEMBERS));
  const Task *first = offer->tasks[tables];
  if (!chain_suits(first, first)) return 1;
  int count = tables + 1;
  while (count < offer->count && count < MOST_MEMBERS) {
    if (chain_suits(first, offer->tasks[count]) && shares_tensor(offer, count))
      count++;
    else
      offer_pass_over(offer, count);
  }
  return count;
}

// ---- Weighing ----

typedef struct {
  int count;    // of the tasks offered
  int requests; // lines that ask for it
  StencilChoice choice;
  double apart; // the seconds that they take without it
  const char *refusal;
} Attempt;

static double count_repeats(Gauge *gauge, const Chain *chain) {
  return chain->loop ? gauge_extent(gauge, chain->loop->trips) : 1;
}

// A launch for each task. It needs no plans, and so can rank every prefix.
static double estimate_apart(Plan *plan, const Chain *chain) {
  Gauge gauge = {plan, .class = &plan->class, .is_fine = true};
  const Target *target = &plan->target;
  double seconds = 0;
  for (int i = 0; i < chain->tasks.count; i++) {
    Tally tally = tally_create(&gauge);
    tally_task(&tally, chain->tasks.items[i], 1);
    seconds += MEASURED.launch_seconds +
               cost_overlapped(
                   cost_of_bytes(target, tally_bytes_read(&tally) + tally_bytes_written(&tally)),
                   cost_of_instructions(target, tally.instructions / target->multiprocessors));
  }
  return seconds * count_repeats(&gauge, chain);
}

static double price_apart(Plan *plan, const Chain *chain) {
  Gauge gauge = {plan, .class = &plan->class, .is_fine = true};
  return price_tasks(plan, &chain->tasks, NULL) * count_repeats(&gauge, chain);
}

static double saving(const Attempt *attempt) {
  if (attempt->refusal) return -INFINITY;
  return (1 - MEASURED.stencil.margin) * attempt->apart - attempt->choice.seconds;
}

static bool is_worth_pricing(const Plan *plan, const Chain *chain, const Knobs *pinned) {
  return !pins_anything(pinned) && chain_has_halo(chain) &&
         !(plan->switched_off & (SWITCH_OFF_FUSION | SWITCH_OFF_REWRITES));
}

static Attempt attempt_chain(const Offer *offer, int count, Group *group) {
  Plan *plan = offer->plan;
  Chain *chain = NEW(plan->arena, Chain);
  const char *flaw = chain_describe(offer, count, chain);
  Attempt attempt = {count, count_requests(offer, &chain->tasks), .refusal = ""};
  if (flaw && !attempt.requests) return attempt;
  const char *conflict = take_tasks(offer, count, flaw ? NULL : chain, &chain->tasks, group);
  if (!attempt.requests && (conflict || !is_worth_pricing(plan, chain, &group->pinned)))
    return attempt;
  attempt.refusal = flaw       ? flaw
                    : conflict ? conflict
                               : stencil_choose(plan, chain, &group->pinned, &attempt.choice);
  if (!attempt.refusal) attempt.apart = estimate_apart(plan, chain);
  return attempt;
}

// One that does more of what the schedule asks, or else saves more.
static bool is_better(const Attempt *x, const Attempt *y) {
  if (x->requests && y->requests && !x->refusal != !y->refusal) return !x->refusal;
  return x->requests != y->requests ? x->requests > y->requests : saving(x) > saving(y);
}

static Attempt find_best(Offer *offer, Group *group) {
  Attempt best = {.refusal = ""};
  for (int count = count_members(offer); count > 0; count--) {
    PlanCheckpoint checkpoint = plan_checkpoint(offer->plan);
    Attempt attempt = attempt_chain(offer, count, group);
    plan_roll_back(offer->plan, checkpoint);
    if (is_better(&attempt, &best)) best = attempt;
  }
  return best;
}

// ---- The group ----

static void describe_tile(Plan *plan, Group *group, const StencilPlan *stencil) {
  Text halo = {.arena = plan->arena};
  for (int role = ROLE_COUNT - 1; role >= 0; role--) {
    const StencilShape *shape = &stencil->shape;
    if (shape->axes[role] == NO_AXIS) continue;
    Axis axis = stencil->chain->axes[shape->axes[role]];
    LIST_PUSH(plan->arena, &group->tiling,
              (TiledAxis){axis.symbol, axis.extent,
                          .block = shape->points[role] * shape->threads[role],
                          .thread = shape->points[role], .run = shape->points[role]});
    text_printf(&halo, "%s%d + %d along %s", role == ROLE_LANES ? "" : ", ",
                -stencil->halo[role].low, stencil->halo[role].high, axis.symbol->name);
  }
  group->layout = layout_from_tiling(plan->arena, &group->tiling);
  group_remark(plan, group, "A tile has a halo of %s, so each point is computed %.2f times.",
               text_string(&halo), stencil_repetition(stencil));
}

static void fill_group(Plan *plan, Group *group, const Attempt *attempt,
                       const StencilPlan *stencil) {
  const Chain *chain = stencil->chain;
  group->stencil = stencil;
  describe_tile(plan, group, stencil);
  group_remark(plan, group, "It is predicted to take %.2f of the time of separate launches.",
               attempt->choice.seconds / fmax(attempt->apart, MEASURED.launch_seconds));
  for (int i = attempt->choice.runners_up.count - 1; i >= 0; i--) {
    Knobs knobs = knobs_copy(plan->arena, &group->chosen);
    stencil_shape_knobs(plan->arena, chain, &attempt->choice.runners_up.items[i], &knobs);
    LIST_PUSH(plan->arena, &group->neighbours, knobs);
  }
  stencil_shape_knobs(plan->arena, chain, &stencil->shape, &group->chosen);
  for (int i = 0; i < chain->tables; i++)
    group_keep_local(plan, group, task_target(chain->tasks.items[i]));
  for (int i = 0; i < chain->fields.count; i++)
    if (chain->fields.items[i].is_written && !chain->fields.items[i].is_stored)
      group_keep_local(plan, group, chain->fields.items[i].tensor);
}

// The fields of one array share a twin.
static void add_twins(Plan *plan, Group *loop, const StencilPlan *stencil) {
  const Chain *chain = stencil->chain;
  Table twins = {.arena = plan->arena};
  for (int i = 0; i < chain->fields.count; i++) {
    const Tensor *tensor = chain->fields.items[i].tensor;
    if (!field_is_carried(&chain->fields.items[i])) continue;
    if (!table_get_pointer(&twins, tensor))
      table_put_pointer(&twins, tensor,
                        group_add_scratch(plan, loop,
                                          text_format(plan->arena, "%s_twin", tensor->name),
                                          tensor->type, tensor->dims, tensor->rank));
    stencil->transfers[i].twin = table_get_pointer(&twins, tensor);
  }
}

// For 10 steps, 3 in a launch:   for t in 0..2 { U -> U_twin; U_twin -> U }
// with the steps (-2, -1, 0), (1, 2, 3), (4, 5, 6) and (7, 8, 9).
static void repeat_in_pairs(Plan *plan, Group *group, StencilPlan *stencil) {
  const Task *written = stencil->chain->loop;
  int steps = stencil->shape.steps;
  Task *loop = task_with(plan->arena, written, written->axes, NULL);
  loop->start = poly_int(plan->algebra, 0);
  loop->end = loop->trips = poly_ceil_div_int(written->trips, 2 * (int64_t)steps);
  loop->counter = symbol_create(plan->algebra, (Symbol){SYMBOL_VAR, written->counter->name,
                                                        loop->start, poly_add_int(loop->end, -1),
                                                        .var = written->counter->var});
  stencil->first_step = poly_sub(
      written->end, poly_mul_int(poly_sub(loop->end, loop->counter->poly), 2 * (int64_t)steps));
  const Symbol *step = axis_create("step", poly_int(plan->algebra, 2 * (int64_t)steps)).symbol;
  for (int i = 0; i < group->tasks.count; i++)
    LIST_PUSH(plan->arena, &group->tasks.items[i]->loops, step);
  group_remark(plan, group,
               "A launch runs %d of the steps over %s, and the next swaps the buffers back.", steps,
               written->name);

  StencilPlan *back = arena_copy(plan->arena, stencil, 1, sizeof *stencil);
  back->is_second = true;
  back->first_step = poly_add_int(stencil->first_step, steps);
  Group *first = arena_copy(plan->arena, group, 1, sizeof *group);
  Group *second = arena_copy(plan->arena, group, 1, sizeof *group);
  second->stencil = back;
  second->remarks = (Remarks){0};
  LIST_PUSH(plan->arena, &first->after, second);
  *group =
      (Group){loop, .skeleton = SKELETON_STENCIL, .pinned = first->pinned, .chosen = first->chosen};
  LIST_PUSH(plan->arena, &group->body, first);
  add_twins(plan, group, stencil);
}

const char *stencil_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Attempt best = find_best(offer, group);
  if (!best.requests && best.refusal) return offer_decline(offer, best.refusal);
  best = attempt_chain(offer, best.count, group);
  if (best.refusal) return best.refusal;
  best.apart = price_apart(plan, best.choice.best.chain);
  if (!best.requests && saving(&best) <= 0)
    return offer_decline(offer,
                         "its halos would cost about as much as the trips to memory that it saves");
  StencilPlan *stencil = arena_copy(plan->arena, &best.choice.best, 1, sizeof *stencil);
  for (int a = 0; a < stencil->chain->rank; a++)
    class_require_within(&plan->class, stencil->chain->axes[a].extent, INT64_MIN, SHORT_LOOP);
  fill_group(plan, group, &best, stencil);
  if (stencil->chain->loop) repeat_in_pairs(plan, group, stencil);
  return NULL;
}
