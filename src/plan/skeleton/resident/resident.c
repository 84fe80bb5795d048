// Planning a `resident` kernel: its candidates, and whether the cheapest beats the launches that it
// would replace.
#include <math.h>

#include "base/integer.h"
#include "plan/schedule/pins.h"
#include "plan/skeleton/resident/draft.h"

enum { MOST_NEIGHBOURS = 7 };

static void list_statements(Plan *plan, const Task *loop, SymbolList counters, TaskList *tasks) {
  LIST_DETACH(&counters);
  LIST_PUSH(plan->arena, &counters, loop->counter);
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    if (!task->effect) {
      list_statements(plan, task, counters, tasks);
      continue;
    }
    Task *copy = task_with(plan->arena, task, task->axes, task->effect);
    copy->loops = counters;
    LIST_PUSH(plan->arena, tasks, copy);
  }
}

// ---- One candidate ----

typedef struct {
  Choice choice;
  double seconds;
} Priced;

typedef struct {
  const Offer *offer;
  Draft blank;
  Pricer pricer;
  double limit;        // the seconds that a candidate must beat
  LIST(Priced) priced; // best first
  const char *refusal;
} Search;

static void check_room(Draft *draft) {
  ResidentPlan *resident = draft->resident;
  resident->shared_bytes = count_shared_bytes(draft);
  const char *reason = plan_check_block(draft->plan, WARP_SIZE, resident->shared_bytes);
  if (reason) draft_refuse(draft, "%s", reason);
}

static double price_draft(const Search *search, const Draft *draft) {
  Demand demand = resident_demand(&search->pricer, draft->resident);
  return cost_of_launch(&draft->plan->target, &demand).seconds;
}

// No candidate is faster than its instructions on the multiprocessors that it uses.
static double least_seconds(const Search *search, Draft *draft) {
  const Target *target = &draft->plan->target;
  double used = fmin(resident_blocks(&draft->gauge, draft->resident), target->multiprocessors);
  return cost_of_instructions(target, search->pricer.tally.flops / 2 / used);
}

static void choose_warps(const Search *search, Draft *draft) {
  StepWorks works = describe_steps(draft);
  int best = draft->choice.warps;
  double least = INFINITY;
  for (int warps = draft->plan->target.threads_per_block / WARP_SIZE; !draft->choice.warps && warps;
       warps /= 2) {
    shape_steps(draft, &works, warps);
    double seconds = price_draft(search, draft);
    if (seconds > (1 + MEASURED.least_saving) * least) break;
    best = warps;
    least = fmin(seconds, least);
  }
  shape_steps(draft, &works, draft->choice.warps = best);
}

static Draft complete_draft(const Search *search, Choice choice) {
  Draft draft = draft_with(&search->blank, choice);
  find_cuts(&draft);
  if (!draft.refusal && least_seconds(search, &draft) > search->limit)
    draft_refuse(&draft, "its predicted time is longer");
  if (draft.refusal) return draft;
  check_replicas(&draft);
  place_on_chip(&draft);
  adopt_definitions(&draft);
  check_room(&draft);
  if (!draft.refusal) list_steps(&draft);
  if (draft.refusal) return draft;
  place_barriers(&draft);
  choose_warps(search, &draft);
  join_parts(&draft);
  check_room(&draft);
  return draft;
}

// Returns its seconds.
static double try_choice(Search *search, Choice choice) {
  Plan *plan = search->blank.plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Draft draft = complete_draft(search, choice);
  Priced priced = {draft.choice, draft.refusal ? INFINITY : price_draft(search, &draft)};
  plan_roll_back(plan, checkpoint);
  if (!search->refusal) search->refusal = draft.refusal;
  if (draft.refusal) return INFINITY;
  LIST_PUSH(plan->arena, &search->priced, priced);
  Priced *items = search->priced.items;
  int n = search->priced.count - 1;
  for (; n && priced.seconds < (1 - MEASURED.least_saving) * items[n - 1].seconds; n--)
    items[n] = items[n - 1];
  items[n] = priced;
  search->limit = fmin(search->limit, priced.seconds);
  return priced.seconds;
}

// ---- Candidates ----

static double try_placements(Search *search, Choice choice) {
  choice.keeps_most = true;
  double seconds = try_choice(search, choice);
  choice.keeps_most = false;
  bool is_pinned = knobs_has(&search->blank.group->pinned, KNOB_SHARED);
  return is_pinned ? seconds : fmin(seconds, try_choice(search, choice));
}

// A block takes more problems for as long as that is faster.
static void try_batches(Search *search, Choice choice) {
  enum { GROWTH = 4 };
  choice.batch = knobs_get(&search->blank.group->pinned, KNOB_BATCH, NULL, 1);
  double seconds = try_placements(search, choice), last = INFINITY;
  while (seconds < last && !knobs_has(&search->blank.group->pinned, KNOB_BATCH)) {
    choice.batch *= GROWTH;
    last = seconds;
    seconds = try_placements(search, choice);
  }
}

// Only a whole GPU holds the largest clusters, and only one with clusters can say if a grid fits.
// Nor can every driver repeat a cooperative launch from a graph.
static const char *check_spread(const Offer *offer, int spread) {
  const Plan *plan = offer->plan;
  const Target *target = &plan->target;
  int most = target->cluster_limit < PORTABLE_CLUSTER || offer->loop.is_nested
                 ? target->cluster_limit
                 : target->multiprocessors;
  if (spread <= most) return NULL;
  return text_format(plan->arena, "at most %d blocks can wait for each other %s", most,
                     offer->loop.is_nested ? "within a loop on the host"
                                           : "on this GPU, or part of the GPU");
}

// A grid's barrier is quicker without the blocks that would own nothing.
static int trim_spread(Search *search, const Poly *length, int spread) {
  int64_t places = draft_estimate(&search->blank, length);
  if (spread <= PORTABLE_CLUSTER || knobs_has(&search->blank.group->pinned, KNOB_SPREAD))
    return spread;
  return (int)int_ceil_div(places, int_ceil_div(places, spread));
}

static void try_spread(Search *search, int spread) {
  const Knobs *pinned = &search->blank.group->pinned;
  const Tensor *state = draft_state(&search->blank)->tensor;
  int rank = state->rank;
  const char *reason = check_spread(search->offer, spread);
  if (!search->refusal) search->refusal = reason;
  for (int dim = 0; !reason && dim < (spread > 1 ? int_max(rank, 1) : 1); dim++)
    try_batches(search, (Choice){rank ? trim_spread(search, state->dims[dim], spread) : spread, dim,
                                 .warps = knobs_get(pinned, KNOB_WARPS, NULL, 0)});
}

static void list_candidates(Search *search) {
  const Knobs *pinned = &search->blank.group->pinned;
  int all = search->blank.plan->target.multiprocessors;
  const int spreads[] = {1, 2, 4, PORTABLE_CLUSTER, all / 4, all};
  if (knobs_has(pinned, KNOB_SPREAD)) try_spread(search, knobs_get(pinned, KNOB_SPREAD, NULL, 1));
  for (int i = 0; i < COUNT_OF(spreads) && !knobs_has(pinned, KNOB_SPREAD); i++)
    if (i == 0 || spreads[i] > spreads[i - 1]) try_spread(search, spreads[i]);
  if (!search->priced.count) return;
  Choice padded = search->priced.items[0].choice;
  padded.pads = true;
  try_choice(search, padded);
}

// ---- The group ----

static Knobs choice_knobs(Arena *arena, Choice choice) {
  Knobs knobs = {0};
  knobs_set(arena, &knobs, KNOB_SKELETON, NULL, SKELETON_RESIDENT);
  knobs_set(arena, &knobs, KNOB_SPREAD, NULL, choice.spread);
  knobs_set(arena, &knobs, KNOB_BATCH, NULL, choice.batch);
  knobs_set(arena, &knobs, KNOB_WARPS, NULL, choice.warps);
  return knobs;
}

static void fill_group(const Search *search, Draft *draft) {
  Plan *plan = draft->plan;
  Group *group = draft->group;
  ResidentPlan *resident = draft->resident;
  group->resident = resident;
  group->chosen = choice_knobs(plan->arena, draft->choice);
  knobs_set_empty(&group->chosen, KNOB_SHARED);
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    if (!home->copy) continue;
    if (!home->is_implied)
      knobs_set(plan->arena, &group->chosen, KNOB_SHARED, home->tensor->name, 1);
    if (!home->is_loaded) group_keep_local(plan, group, home->tensor);
  }
  group->replaced = draft->replaced;
  for (int n = draft->replaced - 1; n >= 0; n--)
    for (int i = 0; i < draft->earlier.items[n].count; i++)
      LIST_PUSH(plan->arena, &group->tasks, draft->earlier.items[n].items[i]);
  for (int i = 1; i < search->priced.count && i <= MOST_NEIGHBOURS; i++)
    LIST_PUSH(plan->arena, &group->neighbours,
              choice_knobs(plan->arena, search->priced.items[i].choice));
  if (!resident->is_cluster)
    resident->arrivals = group_add_scratch(plan, group, "arrivals", TYPE_U32, NULL, 0);
  remark_on_draft(draft);
}

// A line that is for another skeleton leaves the loop on the host.
static bool is_asked_for(const Knobs *pinned) {
  return knobs_has(pinned, KNOB_SKELETON) || knobs_has(pinned, KNOB_SPREAD) ||
         knobs_has(pinned, KNOB_BATCH) || knobs_has(pinned, KNOB_WARPS);
}

static const char *check_pins(const Knobs *pinned) {
  return int_is_power_of_two(knobs_get(pinned, KNOB_WARPS, NULL, 1)) &&
                 int_is_power_of_two(knobs_get(pinned, KNOB_BATCH, NULL, 1))
             ? NULL
             : "its warps and its batch must be powers of two";
}

static const char *choose(const Offer *offer, Group *group, bool is_forced) {
  Plan *plan = offer->plan;
  const char *reason = find_obstacle(plan, offer->tasks[0], &group->tasks);
  if (!reason) reason = check_pins(&group->pinned);
  if (reason) return reason;
  Search search = {offer, draft_create(offer, group), .limit = INFINITY};
  search.pricer = pricer_create(&search.blank.gauge, group);
  if (search.blank.gauge.guessed_ranges && !is_forced) return "data decides how long its steps are";
  double most = is_forced ? INFINITY : (1 - MEASURED.resident.margin) * offer->loop.host_seconds;
  search.limit = most;
  list_candidates(&search);
  if (!search.priced.count) return search.refusal;
  Priced best = search.priced.items[0];
  if (best.seconds >= most) return "its predicted time is longer";
  search.limit = INFINITY;
  Draft draft = complete_draft(&search, best.choice);
  fill_group(&search, &draft);
  if (!is_forced)
    group_remark(plan, group, "It is predicted to take %.2f of the time of separate launches.",
                 best.seconds / offer->loop.host_seconds);
  return NULL;
}

const char *resident_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  list_statements(plan, offer->tasks[0], (SymbolList){0}, &group->tasks);
  if (!group->tasks.count) return "";
  const char *conflict = offer_take(offer, 1, group);
  bool is_forced = !conflict && is_asked_for(&group->pinned);
  if (is_forced) return choose(offer, group, true);
  if (conflict || offer->loop.host_seconds == 0 || knobs_shape_launch(&group->pinned) ||
      plan->switched_off & (SWITCH_OFF_FUSION | SWITCH_OFF_REWRITES))
    return offer_decline(offer, "");
  return offer_decline(offer, choose(offer, group, false));
}
