// Chooses between storing a product, and computing it again within each sum that reads it:
//
//   P[i, j] = bf16(exp(sum[d](Q[i, d] * K[j, d]) - Lse[i]))
//   A[i, e] = sum[j](P[i, j] * V[j, e])       one stream, over tiles of i
//   B[j, e] = sum[i](P[i, j] * U[i, e])       another, over tiles of j
//
// The whole family is recomputed or none of it is, and only if `stream` takes every reader.
#include "plan/choose/price.h"
#include "plan/choose/products/family.h"
#include "plan/passes.h"
#include "plan/skeleton/stream/stream.h"

// Whether a reader's line names `stream`, or else is meant for another skeleton.
static bool has_pinned_reader(const Family *family, bool names_stream) {
  for (int i = 0; i < family->readers.count; i++) {
    const Pin *pin = pins_find(family->pins, family->readers.items[i]->task);
    bool is_stream = pin && knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) == SKELETON_STREAM;
    if (pin && is_stream == names_stream && knobs_shape_launch(&pin->knobs)) return true;
  }
  return false;
}

static bool has_second_product(const Family *family) {
  if (has_pinned_reader(family, true)) return true;
  for (int i = 0; i < family->readers.count; i++) {
    const Task *reader = family->readers.items[i]->task;
    if (reader->effect && contract_wants(family->plan, reader)) return true;
  }
  return false;
}

static Task *recomputing(const Family *family, const Task *reader) {
  Task *copy =
      task_with(family->plan->arena, reader, reader->axes, family_expand(family, reader->effect));
  copy->recomputes_products = true;
  return copy;
}

// The block's tasks from place `first` up to `end`, without the definitions. With `in_place`, the
// readers themselves change.
static TaskList rewrite_block(const Family *family, int first, int end, bool in_place) {
  TaskList tasks = {0};
  for (int at = first; at < end; at++) {
    const Node *node = family->nodes.items[at];
    Task *task = LIST_HAS(&family->readers, node) ? recomputing(family, node->task) : node->task;
    if (in_place) *node->task = *task;
    if (!LIST_HAS(&family->definitions, node))
      LIST_PUSH(family->plan->arena, &tasks, in_place ? node->task : task);
  }
  return tasks;
}

// ---- Trying ----

// Returns why `stream` refuses the pool's seed, or else sets the proposal.
static const char *ask_stream(Grouping *grouping, const Pool *pool, Reach reach,
                              Proposal *proposal) {
  Arena *arena = grouping->plan->arena;
  Shortlist *shortlist = NEW(arena, Shortlist);
  Offer offer = offer_create(grouping, pool, reach, shortlist);
  proposal->group = NEW(arena, Group);
  proposal->group->skeleton = SKELETON_STREAM;
  const char *refusal = stream_plan(&offer, proposal->group);
  proposal->members = (NodeList){shortlist->nodes, refusal ? 0 : grouping->taken, 0};
  return refusal;
}

bool family_is_one_stream(const Family *family) {
  if (!has_second_product(family)) return false;
  Plan *plan = family->plan;
  Pool pool = pool_create(&family->agenda, family->definitions.items[0]->number);
  bool streams = false;
  for (int i = 0; i < 2 && !streams; i++) {
    PlanCheckpoint checkpoint = plan_checkpoint(plan);
    Proposal proposal;
    streams = !ask_stream(family->grouping, &pool, i ? REACH_DEPENDENTS : REACH_ANY, &proposal);
    plan_roll_back(plan, checkpoint);
  }
  return streams;
}

// Adds the time of the readers' streams to `seconds`, or returns why there can be none. Sets
// `obstacle` if one keeps them off tensor cores.
static const char *price_streams(const Family *family, double *seconds, const char **obstacle) {
  Plan *plan = family->plan;
  int first = family->definitions.items[0]->number;
  int end = family->readers.items[family->readers.count - 1]->number + 1;
  TaskList tasks = rewrite_block(family, first, end, false);
  NodeList nodes = graph_create(plan->arena, &tasks), left = {0};
  for (int at = first, number = 0; at < end; at++) {
    const Node *node = family->nodes.items[at];
    if (LIST_HAS(&family->readers, node)) LIST_PUSH(plan->arena, &left, nodes.items[number]);
    number += !LIST_HAS(&family->definitions, node);
  }
  Agenda agenda = agenda_create(plan->arena, &nodes);
  int simt_streams = 0;
  for (int streams = 1; left.count; streams++) {
    Pool pool = pool_create(&agenda, left.items[0]->number);
    pool.only = &left;
    PlanCheckpoint checkpoint = plan_checkpoint(plan);
    Proposal proposal;
    const char *refusal = ask_stream(family->grouping, &pool, REACH_ANY, &proposal);
    if (!refusal) *seconds += price_group(&(Gauge){plan, .class = &plan->class}, proposal.group);
    plan_roll_back(plan, checkpoint);
    if (refusal) return text_format(plan->arena, "in %s, %s", left.items[0]->task->name, refusal);
    simt_streams += proposal.group->stream->unit == UNIT_SIMT;
    if (proposal.group->stream->unit == UNIT_SIMT) *obstacle = proposal.group->stream->obstacle;
    if (simt_streams % streams)
      return "tensor cores take only some of its readers, and would round the product otherwise";
    left = nodes_select(plan->arena, &left, &proposal.members, false);
  }
  return NULL;
}

// Returns why the family is stored, or null. One that there may be no room for never is by price.
static const char *choose(const Family *family) {
  Plan *plan = family->plan;
  double streamed = 0;
  const char *obstacle = NULL;
  const Task *pinned = family_find_pinned(family, 0, family->definitions.count);
  const char *reason =
      pinned ? text_format(plan->arena, "the schedule has a line for %s", pinned->name)
             : family_find_obstacle(family);
  if (!reason && has_pinned_reader(family, false) && !has_pinned_reader(family, true))
    reason = "a reader's schedule does not say skeleton(stream)";
  if (!reason) reason = price_streams(family, &streamed, &obstacle);
  if (reason || has_pinned_reader(family, true)) return reason;
  const Tensor *product = task_target(family->definitions.items[0]->task);
  if (!family_fits(family)) return NULL;
  double stored = family_price_stored(family);
  if (streamed < (1 - MEASURED.rewrites.stream_margin) * stored) return NULL;
  return text_format(plan->arena, "a chain would take %.2f times as long as storing %s%s%s",
                     streamed / stored, product->name, obstacle ? ", as " : "",
                     obstacle ? obstacle : "");
}

bool family_stream(Family *family) {
  if (!has_second_product(family)) return false;
  const char *reason = choose(family);
  for (int i = 0; i < family->readers.count; i++)
    family->readers.items[i]->task->why_stored = reason;
  for (int i = 0; i < family->definitions.count; i++) {
    Task *definition = family->definitions.items[i]->task;
    definition->why_stored = reason;
    if (!reason)
      plan_note_removal(family->plan, definition, "each sum of it computes it again, tile by tile");
  }
  if (!reason) *family->block = rewrite_block(family, 0, family->nodes.count, true);
  return !reason;
}
