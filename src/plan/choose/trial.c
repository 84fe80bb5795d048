// Trials: regions that are planned only to be priced, and then rolled back.
#include <math.h>

#include "plan/choose/price.h"
#include "plan/choose/regions.h"

NodeList try_region(Grouping *grouping, const Pool *pool, double *seconds) {
  Plan *plan = grouping->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  grouping->trials++;
  Proposal proposal = propose_region(grouping, pool);
  Gauge gauge = {plan, .class = &plan->class, .is_fine = grouping->is_fine};
  if (seconds) *seconds += proposal.group ? price_group(&gauge, proposal.group) : INFINITY;
  plan_roll_back(plan, checkpoint);
  return proposal.members;
}

double price_nodes(Grouping *grouping, const Agenda *agenda, NodeList nodes) {
  double seconds = 0;
  while (nodes.count) {
    Pool pool = pool_create(agenda, agenda_place(agenda, nodes.items[0]));
    pool.only = &nodes;
    NodeList members = try_region(grouping, &pool, &seconds);
    nodes = nodes_select(grouping->plan->arena, &nodes, &members, false);
  }
  return seconds;
}

// Two forms of a statement have different extents, which must not be rounded far apart.
double price_tasks(Plan *plan, const TaskList *tasks, const Tensor *temporary) {
  Grouping grouping = {plan,
                       NEW(plan->arena, Pins),
                       .tensors = {.arena = plan->arena},
                       .is_helper = true,
                       .is_fine = true,
                       .temporary = temporary};
  for (int i = 0; temporary && i < tasks->count; i++)
    grouping.temporary_touches += task_touches(tasks->items[i], temporary);
  NodeList nodes = graph_create(plan->arena, tasks);
  Agenda agenda = agenda_create(plan->arena, &nodes);
  unsigned taken = plan->taken;
  double seconds = price_nodes(&grouping, &agenda, nodes);
  plan->taken = taken;
  return seconds;
}
