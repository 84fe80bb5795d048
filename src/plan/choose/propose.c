// Proposing a region: the skeletons are asked in turn, and one that accepts the seed takes as many
// tasks with it as it can run together. Those that save an order of work or memory come first. The
// rest accept only if their estimate is lower than that of the plainer ones after them.
#include <assert.h>

#include "plan/choose/regions.h"

static const char *(*const PLANNERS[SKELETON_COUNT])(Offer *, Group *) = {
    [SKELETON_STREAM] = stream_plan,   [SKELETON_CONTRACT] = contract_plan,
    [SKELETON_SCAN] = scan_plan,       [SKELETON_REDUCE] = reduce_plan,
    [SKELETON_MAP] = map_plan,         [SKELETON_SORT] = sort_plan,
    [SKELETON_STENCIL] = stencil_plan, [SKELETON_RESIDENT] = resident_plan,
};

// A stream, or a reduction that follows its seed, needs every task up to a certain one. It gets a
// second offer without those that have nothing to do with the seed.
typedef struct {
  Skeleton skeleton;
  Reach reach;
} Turn;

static const Turn TURNS[] = {
    {SKELETON_SORT, REACH_ANY},          {SKELETON_STREAM, REACH_ANY},
    {SKELETON_STREAM, REACH_DEPENDENTS}, {SKELETON_CONTRACT, REACH_DEPENDENTS},
    {SKELETON_SCAN, REACH_DEPENDENTS},   {SKELETON_REDUCE, REACH_ANY},
    {SKELETON_REDUCE, REACH_RELATED},    {SKELETON_STENCIL, REACH_ANY},
    {SKELETON_MAP, REACH_ANY},
};

typedef struct {
  Grouping *grouping;
  Turn turn;
  Shortlist shortlist; // as the skeleton left it
  Group *group;
  bool is_bid;
  LoopOffer loop;
} Asking;

static const char *ask(Asking *asking, const Pool *pool) {
  Grouping *grouping = asking->grouping;
  Plan *plan = grouping->plan;
  Group *group = asking->group;
  Offer offer = offer_create(grouping, pool, asking->turn.reach, &asking->shortlist);
  offer.is_bid = asking->is_bid;
  offer.loop = asking->loop;
  *group = (Group){.skeleton = asking->turn.skeleton};
  knobs_set(plan->arena, &group->chosen, KNOB_SKELETON, NULL, group->skeleton);
  grouping->taken = 0;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  const char *reason = PLANNERS[group->skeleton](&offer, group);
  if (!reason) reason = group_find_ignored_pin(plan, group);
  if (reason) plan_roll_back(plan, checkpoint);
  return reason;
}

// ---- Parting from tasks that the schedule wants elsewhere ----

// The last of the group's tasks that has a line of its own, other than the seed; or null.
static const Node *find_last_pinned(const Asking *asking) {
  // A skeleton that declined its tasks still lists them. Two list a loop by its body.
  bool takes_loops =
      asking->turn.skeleton == SKELETON_MAP || asking->turn.skeleton == SKELETON_STENCIL;
  int count = takes_loops ? asking->grouping->taken : asking->group->tasks.count;
  const Node *const *nodes = asking->shortlist.nodes;
  for (int i = count - 1; i > 0; i--)
    if (grouping_launch_pin(asking->grouping, nodes[i]->task)) return nodes[i];
  return NULL;
}

// A schedule for a later statement must not leave a reduction before it to a thread each. Other
// launches part only from a statement that was not written next to them.
static bool can_part(const Asking *asking, const Agenda *agenda, const Node *pinned) {
  Skeleton skeleton = asking->turn.skeleton;
  if (skeleton == SKELETON_REDUCE || skeleton == SKELETON_SCAN || skeleton == SKELETON_SORT)
    return true;
  const Node *const *nodes = asking->shortlist.nodes;
  int distance = agenda_place(agenda, pinned) - agenda_place(agenda, nodes[0]);
  return skeleton != SKELETON_STREAM &&
         (distance >= asking->grouping->taken || nodes[distance] != pinned);
}

// Asks again without one pinned task after another, until the skeleton accepts.
static const char *ask_around_pins(Asking *asking, Pool pool) {
  Grouping *grouping = asking->grouping;
  const char *reason = ask(asking, &pool);
  if (!reason) return NULL;
  LIST_DETACH(&pool.left_out);
  for (;;) {
    const Node *pinned = find_last_pinned(asking);
    if (!pinned || !can_part(asking, pool.agenda, pinned)) return reason;
    Pin *pin = grouping_launch_pin(grouping, pinned->task);
    if (grouping->taken && !pin->fused_refusal) pin->fused_refusal = reason;
    LIST_PUSH(grouping->plan->arena, &pool.left_out, pinned);
    if (ask(asking, &pool)) continue;
    group_remark(grouping->plan, asking->group, "Fusion left out %s, because of its schedule: %s.",
                 pin->target, reason);
    return NULL;
  }
}

// ---- Refusals ----

// Attention that `stream` refuses comes apart, and its last statement is then offered alone. If
// that one names the skeleton, this is the reason to report. So it is for a stencil's statements.
static void note_fused_refusal(Grouping *grouping, const Group *group, const char *reason) {
  for (int i = 0; grouping->taken && i < group->tasks.count; i++) {
    Pin *pin = grouping_launch_pin(grouping, group->tasks.items[i]);
    if (!pin) continue;
    if (group->skeleton == SKELETON_STENCIL
            ? !pin->fused_refusal
            : knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) == SKELETON_STREAM)
      pin->fused_refusal = reason;
  }
}

static Span first_pinned_span(const Grouping *grouping, const Group *group, const Task *seed) {
  for (int i = 0; i < group->tasks.count; i++) {
    const Pin *pin = pins_find(grouping->pins, group->tasks.items[i]);
    if (pin && !knobs_has(&pin->knobs, KNOB_MATERIALIZE)) return pin->span;
  }
  const Pin *pin = pins_find(grouping->pins, seed);
  return pin ? pin->span : seed->span;
}

// ---- Proposing ----

static Proposal accepted(const Asking *asking) {
  int count = asking->grouping->taken;
  const Node **nodes = arena_copy(asking->grouping->plan->arena, asking->shortlist.nodes,
                                  (size_t)count, sizeof(Node *));
  return (Proposal){asking->group, .members = {nodes, count, count}};
}

// Beside `sort`, only a map's thread can find a rank. A stencil prices the other skeletons' groups,
// so it has no part in those.
static bool is_candidate(const Grouping *grouping, Skeleton skeleton, const Task *seed) {
  if (skeleton == SKELETON_STENCIL && grouping->is_helper) return false;
  if (skeleton == SKELETON_STREAM && grouping->skips_stream) return false;
  bool has_sort = seed->effect && seed->effect->has_sort;
  return skeleton == SKELETON_MAP || (skeleton == SKELETON_SORT) == has_sort;
}

// Of several refusals, the one to report comes from the first skeleton that wanted the tasks, or
// from the one that the schedule names.
Proposal propose_default(Grouping *grouping, const Pool *pool) {
  Arena *arena = grouping->plan->arena;
  const NodeList *seed = &pool->agenda->order.items[pool->seed]->nodes;
  const Pin *pin = grouping_launch_pin(grouping, seed->items[0]->task);
  int named = pin ? knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) : -1;
  const char *refusals[SKELETON_COUNT] = {NULL};
  Refusal refusal = {0};
  Asking asking = {grouping, .group = NEW(arena, Group)};
  for (int i = 0; i < COUNT_OF(TURNS); i++) {
    Skeleton skeleton = (asking.turn = TURNS[i]).skeleton;
    if (!is_candidate(grouping, skeleton, seed->items[0]->task)) continue;
    const char *reason = ask_around_pins(&asking, *pool);
    if (!reason) {
      for (Skeleton n = 0; n < skeleton; n++) asking.group->refusals[n] = refusals[n];
      asking.group->is_standby = seed->items[0]->task->is_fallback && grouping->taken == 1;
      return accepted(&asking);
    }
    refusals[skeleton] = *reason ? reason : NULL;
    if (skeleton == SKELETON_STREAM || skeleton == SKELETON_STENCIL)
      note_fused_refusal(grouping, asking.group, reason);
    if (!refusal.reason && (grouping->taken || (int)skeleton == named || skeleton == SKELETON_MAP))
      refusal = (Refusal){reason, first_pinned_span(grouping, asking.group, seed->items[0]->task)};
    // The later skeletons would sum every prefix, or search for every rank, afresh. Only naming one
    // may ask for that.
    if ((skeleton == SKELETON_SCAN || skeleton == SKELETON_SORT) && grouping->taken && pin) break;
  }
  // A schedule that `map` refuses may suit a skeleton that its estimate spoke against.
  if (pin && named < 0 && refusals[SKELETON_MAP]) {
    Proposal bid = propose_bid(grouping, pool, SKELETON_CONTRACT);
    if (!bid.group) bid = propose_bid(grouping, pool, SKELETON_REDUCE);
    if (bid.group) return bid;
  }
  if (pin && pin->fused_refusal) refusal.reason = pin->fused_refusal;
  return (Proposal){NULL, *seed, refusal};
}

Proposal propose_bid(Grouping *grouping, const Pool *pool, Skeleton skeleton) {
  Asking asking = {grouping, .group = NEW(grouping->plan->arena, Group), .is_bid = true};
  for (int i = 0; i < COUNT_OF(TURNS); i++)
    if ((asking.turn = TURNS[i]).skeleton == skeleton && !ask(&asking, pool))
      return accepted(&asking);
  return (Proposal){0};
}

Proposal propose_resident(Grouping *grouping, const Pool *pool, LoopOffer loop) {
  grouping->heeds_pins = true;
  Asking asking = {grouping,
                   {SKELETON_RESIDENT, REACH_ANY},
                   .group = NEW(grouping->plan->arena, Group),
                   .loop = loop};
  const char *reason = ask(&asking, pool);
  if (!reason) return accepted(&asking);
  for (int i = 0; grouping->taken && i < asking.group->tasks.count; i++) {
    Pin *pin = grouping_launch_pin(grouping, asking.group->tasks.items[i]);
    if (pin) pin->fused_refusal = reason;
  }
  return (Proposal){.refusal.reason = reason};
}

Group *offer_plan_helper(const Offer *offer, TaskList tasks) {
  Grouping grouping = *offer->grouping;
  grouping.is_helper = true;
  grouping.heeds_pins = false;
  NodeList nodes = graph_create(offer->plan->arena, &tasks);
  Agenda agenda = agenda_create(offer->plan->arena, &nodes);
  PlanCheckpoint checkpoint = plan_checkpoint(offer->plan);
  for (int end = tasks.count;;) {
    Proposal proposal = propose_region(&grouping, &(Pool){&agenda, .end = end});
    assert(proposal.group && "with no pins, map takes anything");
    end = agenda_first_gap(&agenda, &proposal.members);
    if (end == proposal.members.count) return proposal.group;
    plan_roll_back(offer->plan, checkpoint);
  }
}
