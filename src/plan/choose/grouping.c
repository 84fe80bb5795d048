// Grouping: the first task of a block that has no group seeds a region, which keeps the members
// that it wins by predicted time. A loop that no skeleton takes runs on the host.
#include "plan/choose/price.h"
#include "plan/choose/regions.h"
#include "plan/passes.h"

// Fusing across a gap may take this much more scratch than the order written, and the size of the
// L2 cache beside.
static const double MOST_SCRATCH_GROWTH = 1.5;

typedef struct {
  Grouping *grouping;
  NodeList nodes;
  Agenda agenda;
  RegionList done;     // in the order that they run
  double most_scratch; // 0 until it is needed
} Block;

static bool fits_scratch(Block *block, const Proposal *proposal) {
  Plan *plan = block->grouping->plan;
  Region joined = {proposal->members, proposal->group, 0};
  RegionList arranged = agenda_arrange(plan->arena, &block->agenda, &joined);
  if (arranged.count == 1) return true;
  if (block->most_scratch == 0) {
    Agenda written = agenda_create(plan->arena, &block->nodes);
    block->most_scratch = MOST_SCRATCH_GROWTH * regions_peak_bytes(plan, &written.order) +
                          (double)plan->target.l2_bytes;
  }
  return regions_peak_bytes(plan, &arranged) <= block->most_scratch;
}

// Contests ignore the schedule, so that the one printed for a plan brings back the same regions.
static Proposal choose_region(Block *block, int seed) {
  Grouping *grouping = block->grouping;
  Plan *plan = grouping->plan;
  Pool pool = pool_create(&block->agenda, seed);
  if (plan->switched_off & SWITCH_OFF_FUSION) pool.end = seed + 1;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  grouping->heeds_pins = !plan_may(plan, LIBERTY_REGROUPING) || pool.end == seed + 1;
  Proposal proposal = propose_region(grouping, &pool);
  if (grouping->heeds_pins) return proposal;
  plan->taken |= LIBERTY_REGROUPING;
  if (grouping->pins->list.count || is_contested(plan->arena, &block->agenda, &proposal)) {
    plan_roll_back(plan, checkpoint);
    settle_contests(grouping, &pool, &proposal);
    grouping->heeds_pins = true;
    proposal = propose_region(grouping, &pool);
  }
  if (fits_scratch(block, &proposal)) return proposal;
  plan_roll_back(plan, checkpoint);
  pool.end = agenda_first_gap(&block->agenda, &proposal.members);
  return propose_region(grouping, &pool);
}

static void accept(Pins *pins, const Group *group) {
  if (group->skeleton == SKELETON_STENCIL && group->loop) group = group->body.items[0];
  for (int i = 0; i < group->locals.count; i++) group->locals.items[i]->is_local = true;
  for (int i = 0; i < group->tasks.count; i++) {
    Pin *pin = pins_find(pins, group->tasks.items[i]);
    if (pin) pin->is_honoured = true;
  }
}

static bool group_block(Grouping *grouping, const TaskList *tasks, GroupList *groups);

// Each way to group a loop returns null after reporting why the schedule cannot be honoured.
static Group *group_on_host(Grouping *grouping, const Task *loop, const char *reason) {
  Plan *plan = grouping->plan;
  Group *group = NEW(plan->arena, Group);
  group->loop = loop;
  group_remark(plan, group, "The loop over %s runs on the host: %s.", loop->name, reason);
  swap_buffers(grouping, group);
  grouping->loop_depth++;
  bool is_grouped = group_block(grouping, &group->loop->body, &group->body);
  grouping->loop_depth--;
  if (!is_grouped) return NULL;
  spare_launches(plan, group);
  if (loop->goes_on) add_loop_progress(grouping, group);
  return group;
}

static void take_back_locals(const Group *group) {
  for (int i = 0; i < group->locals.count; i++) group->locals.items[i]->is_local = false;
  for (int i = 0; i < group->body.count; i++) take_back_locals(group->body.items[i]);
}

static bool concerns(const Region *region, const Node *loop) {
  for (int i = 0; i < region->nodes.count; i++)
    if (nodes_share_tensor(region->nodes.items[i], loop)) return true;
  return false;
}

// The maps that could run just before the loop, the nearest first. They may pass the regions that
// have nothing to do with it, unless those need them.
static RegionList list_earlier_maps(const Block *block, const Node *loop) {
  Arena *arena = block->grouping->plan->arena;
  RegionList maps = {0};
  NodeList needed = {0};
  for (int at = block->done.count - 1; at >= 0 && maps.count < NEIGHBOURHOOD; at--) {
    if (block->done.count - at > FURTHEST_MEMBER) break;
    Region *region = block->done.items[at];
    const Group *group = region->group;
    if (!concerns(region, loop)) {
      for (int i = 0; i < region->nodes.count; i++)
        for (int n = 0; n < region->nodes.items[i]->predecessors.count; n++)
          LIST_PUSH(arena, &needed, region->nodes.items[i]->predecessors.items[n]);
      continue;
    }
    if (group->loop || group->skeleton != SKELETON_MAP || knobs_shape_launch(&group->pinned) ||
        nodes_select(arena, &region->nodes, &needed, true).count)
      break;
    LIST_PUSH(arena, &maps, region);
  }
  return maps;
}

static TaskLists tasks_of_regions(Arena *arena, RegionList regions) {
  TaskLists lists = {0};
  for (int at = 0; at < regions.count; at++) {
    TaskList tasks = {0};
    for (int i = 0; i < regions.items[at]->nodes.count; i++)
      LIST_PUSH(arena, &tasks, regions.items[at]->nodes.items[i]->task);
    LIST_PUSH(arena, &lists, tasks);
  }
  return lists;
}

static void drop_replaced_maps(Block *block, const Region *loop) {
  RegionList maps = list_earlier_maps(block, loop->nodes.items[0]);
  if (maps.count > loop->group->replaced) maps.count = loop->group->replaced;
  int kept = 0;
  for (int at = 0; at < block->done.count; at++)
    if (!LIST_HAS(&maps, block->done.items[at])) block->done.items[kept++] = block->done.items[at];
  block->done.count = kept;
}

// A resident kernel is tried on top of the launches that it must beat, and then planned afresh.
static Group *group_loop(Block *block, int seed, const Task *loop, const char *reason) {
  Grouping *grouping = block->grouping;
  Plan *plan = grouping->plan;
  Pool pool = {&block->agenda, seed, .end = seed + 1};
  RegionList maps = list_earlier_maps(block, block->agenda.order.items[seed]->nodes.items[0]);
  LoopOffer offer = {0, tasks_of_regions(plan->arena, maps), grouping->loop_depth > 0};
  Proposal asked_for = propose_resident(grouping, &pool, offer);
  if (asked_for.group) return asked_for.group;
  PlanCheckpoint before = plan_checkpoint(plan);
  Group *host = group_on_host(grouping, loop, reason);
  if (!host || *asked_for.refusal.reason) return host;
  offer.host_seconds = price_group(&(Gauge){plan, .class = &plan->class, .is_fine = true}, host);
  Proposal trial = propose_resident(grouping, &pool, offer);
  if (!trial.group) {
    if (*trial.refusal.reason)
      group_remark(plan, host, "It is not resident: %s.", trial.refusal.reason);
    return host;
  }
  plan_roll_back(plan, before);
  take_back_locals(host);
  Group *resident = propose_resident(grouping, &pool, offer).group;
  return resident ? resident : group_on_host(grouping, loop, reason);
}

static Group *group_refused(Block *block, int seed, Refusal refusal) {
  const Task *task = block->agenda.order.items[seed]->nodes.items[0]->task;
  if (!task->effect) return group_loop(block, seed, task, refusal.reason);
  diagnostics_error(block->grouping->pins->diagnostics, refusal.span,
                    "this schedule cannot be honoured: %s", refusal.reason);
  return NULL;
}

static bool group_block(Grouping *grouping, const TaskList *tasks, GroupList *groups) {
  Arena *arena = grouping->plan->arena;
  Block block = {grouping, .nodes = graph_create(arena, tasks)};
  block.agenda = agenda_create(arena, &block.nodes);
  for (int at = 0; at < tasks->count;) {
    if (block.agenda.order.items[at]->group) {
      Region *next = block.agenda.order.items[at++];
      if (next->group->replaced) drop_replaced_maps(&block, next);
      LIST_PUSH(arena, &block.done, next);
      continue;
    }
    Proposal proposal = choose_region(&block, at);
    Region *region = NEW(arena, Region);
    *region = (Region){proposal.members, proposal.group, at};
    if (!region->group) region->group = group_refused(&block, at, proposal.refusal);
    if (!region->group) return false;
    accept(grouping->pins, region->group);
    at = agenda_join(arena, &block.agenda, region);
  }
  for (int i = 0; i < block.done.count; i++) LIST_PUSH(arena, groups, block.done.items[i]->group);
  return true;
}

bool group_tasks(Plan *plan, Pins *pins, const TaskList *tasks) {
  Grouping grouping = grouping_create(plan, pins, tasks);
  return group_block(&grouping, tasks, &plan->groups) && pins_check_honoured(plan->arena, pins);
}
