// Choosing a region's skeleton by price. Estimates give it a default. Each other skeleton that can
// hold the same tasks then plans them too, whatever its estimate says, and such a bid wins if its
// price is lower by more than the model's error.
#include <math.h>

#include "plan/choose/estimate.h"
#include "plan/choose/price.h"
#include "plan/choose/regions.h"
#include "plan/sizes/rounded.h"
#include "plan/skeleton/stream/stream.h"

// The other skeletons, such as `scan` and `stream`, need asymptotically less work or memory. No
// price at one class of sizes should give that up.
static const Skeleton BIDDERS[] = {SKELETON_CONTRACT, SKELETON_REDUCE, SKELETON_MAP};

static bool may_be_replaced(const Grouping *grouping, const Group *group) {
  if (!group || grouping->is_bidding || group->is_standby || grouping->plan->class.is_general ||
      !plan_may(grouping->plan, LIBERTY_REGROUPING))
    return false;
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    if (knobs_has(&group->pinned, knob)) return false;
  return true;
}

static bool is_open_to_bids(const Grouping *grouping, const Proposal *proposal) {
  const Group *group = proposal->group;
  if (grouping->is_helper || !may_be_replaced(grouping, group)) return false;
  bool is_bidder = false, has_reduction = false;
  for (int i = 0; i < COUNT_OF(BIDDERS); i++) is_bidder |= group->skeleton == BIDDERS[i];
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    if (task->loops.count || task->is_fallback || task->effect->has_sort) return false;
    has_reduction |= task->effect->has_reduction;
  }
  return is_bidder && has_reduction;
}

// No launch of the skeleton could be faster: it moves each byte once, and keeps its units busy.
static double least_seconds(const Pricer *pricer, Skeleton skeleton) {
  double computing =
      skeleton == SKELETON_CONTRACT ? 0 : pricer->tally.flops / pricer->target->f32_flops;
  return MEASURED.launch_seconds +
         fmax(pricer_memory_seconds(pricer, pricer->read + pricer->written), computing);
}

// The time of the skeleton's region, less that of any further tasks that it holds. It is infinite
// unless it holds all of the default's.
static double price_bid(Grouping *grouping, const Pool *pool, const Proposal *usual,
                        Skeleton skeleton) {
  const NodeList *members = &usual->members;
  Plan *plan = grouping->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  unsigned taken = plan->taken;
  Proposal bid = propose_bid(grouping, pool, skeleton);
  bool holds_all = bid.group && !nodes_select(plan->arena, members, &bid.members, false).count;
  // A contraction knows its sizes finely, so its rival's must not be rounded further up.
  Gauge gauge = {plan, .class = &plan->class,
                 .is_fine = usual->group->skeleton == SKELETON_CONTRACT};
  double seconds = holds_all ? price_group(&gauge, bid.group) : INFINITY;
  plan_roll_back(plan, checkpoint);
  if (holds_all) {
    Grouping unpinned = *grouping;
    unpinned.heeds_pins = false;
    unpinned.is_bidding = true;
    seconds -= price_nodes(&unpinned, pool->agenda,
                           nodes_select(plan->arena, &bid.members, members, false));
  }
  plan->taken = taken;
  return seconds;
}

// Where sizes are open, each change of skeleton among them costs a compilation. A loop repays that.
static double seconds_to_save(const Grouping *grouping, const Group *group) {
  for (int i = 0; i < group->tiling.count && !grouping->loop_depth; i++)
    if (!poly_is_known(group->tiling.items[i].extent, NULL)) return MEASURED.open_bid_seconds;
  return MEASURED.bid_seconds;
}

// Every skeleton spends the same time in a library's functions, so the model's error in that time
// favours none of them, and it takes no margin.
static double error_allowed(const Pricer *pricer, double seconds) {
  const Tally *tally = &pricer->tally;
  double common = estimate_instructions(
      pricer->gauge->plan, MEASURED.rows.arithmetic * tally->functions + tally->function_surplus);
  return MEASURED.bid_margin * fmax(seconds - common, 0);
}

// The default's own, unless a bid is enough cheaper. A price that rests on a guess at ranges from
// data decides nothing.
static Skeleton find_cheapest(Grouping *grouping, const Pool *pool, const Proposal *usual) {
  Gauge gauge = {grouping->plan, .class = &grouping->plan->class};
  Pricer pricer = pricer_create(&gauge, usual->group);
  Skeleton best = usual->group->skeleton;
  double price = price_group(&gauge, usual->group);
  double least = price - error_allowed(&pricer, price) - seconds_to_save(grouping, usual->group);
  for (int i = 0; i < COUNT_OF(BIDDERS) && !gauge.guessed_ranges; i++) {
    if (BIDDERS[i] == usual->group->skeleton || least_seconds(&pricer, BIDDERS[i]) >= least)
      continue;
    double seconds = price_bid(grouping, pool, usual, BIDDERS[i]);
    if (seconds >= least) continue;
    least = seconds;
    best = BIDDERS[i];
  }
  return best;
}

static double price_apart(const Grouping *grouping, const Pool *pool, const Proposal *usual) {
  Plan *plan = grouping->plan;
  Unrounded before = class_round_sizes(plan->arena, &plan->class, usual->group->stream->key.extent);
  Grouping apart = *grouping;
  apart.heeds_pins = false;
  apart.skips_stream = true;
  double seconds = price_nodes(&apart, pool->agenda, usual->members);
  class_unround(&plan->class, before);
  return seconds;
}

// Few rows leave a stream's tiles mostly empty. Its scores may then be stored, as long as they take
// no more room than its operands.
static bool is_cheaper_apart(Grouping *grouping, const Pool *pool, const Proposal *usual) {
  const Group *group = usual->group;
  if (!may_be_replaced(grouping, group) || group->skeleton != SKELETON_STREAM ||
      group->stream->rows > STREAM_WARP_ROWS || group->tasks.items[0]->recomputes_products)
    return false;
  Gauge gauge = {grouping->plan, .class = &grouping->plan->class};
  if (gauge_bytes(&gauge, task_target(group->tasks.items[0])) > pricer_create(&gauge, group).read)
    return false;
  double least =
      (1 - MEASURED.bid_margin) * price_group(&gauge, group) - seconds_to_save(grouping, group);
  return !gauge.guessed_ranges && price_apart(grouping, pool, usual) < least;
}

static Proposal propose_without_stream(Grouping *grouping, const Pool *pool) {
  grouping->plan->taken |= LIBERTY_REGROUPING;
  grouping->skips_stream = true;
  Proposal proposal = propose_region(grouping, pool);
  grouping->skips_stream = false;
  if (proposal.group) proposal.group->refusals[SKELETON_STREAM] = "its predicted time is longer";
  return proposal;
}

// A bid is priced on top of the default's requirements, so the winner is planned afresh.
Proposal propose_region(Grouping *grouping, const Pool *pool) {
  Plan *plan = grouping->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Proposal usual = propose_default(grouping, pool);
  if (is_cheaper_apart(grouping, pool, &usual)) {
    plan_roll_back(plan, checkpoint);
    return propose_without_stream(grouping, pool);
  }
  if (!is_open_to_bids(grouping, &usual)) return usual;
  Skeleton winner = find_cheapest(grouping, pool, &usual), loser = usual.group->skeleton;
  if (winner == loser) return usual;
  plan_roll_back(plan, checkpoint);
  Proposal won = propose_bid(grouping, pool, winner);
  if (!won.group) return propose_default(grouping, pool);
  plan->taken |= LIBERTY_REGROUPING;
  for (Skeleton other = 0; other < loser; other++)
    if (other != winner) won.group->refusals[other] = usual.group->refusals[other];
  won.group->refusals[loser] = "its predicted time is longer";
  return won;
}
