// What a skeleton is offered: the nodes that may join a seed, and which tensors must be stored.
#include "base/integer.h"
#include "plan/choose/regions.h"

// After so many tasks were passed over, only dependents are offered, and then nothing more.
enum { PASSES_AMONG_ALL = 16, MOST_PASSES = 32 };

// ---- The tasks ----

Pool pool_create(const Agenda *agenda, int seed) {
  return (Pool){agenda, seed, .end = (int)int_min(agenda->order.count, seed + FURTHEST_MEMBER)};
}

// Tasks that sort share a launch with no others.
static bool is_in_pool(const Pool *pool, const Region *region) {
  const Task *seed = pool->agenda->order.items[pool->seed]->nodes.items[0]->task;
  const Node *node = region->nodes.items[0];
  return !region->group && !LIST_HAS(&pool->left_out, node) &&
         task_sorts(node->task) == task_sorts(seed) && (!pool->only || LIST_HAS(pool->only, node));
}

static bool is_within_reach(const Shortlist *shortlist, const Node *node, const bool *is_offered) {
  const Pool *pool = &shortlist->pool;
  if (agenda_place(pool->agenda, node) < shortlist->narrowed_from &&
      (shortlist->reach == REACH_ANY || nodes_share_tensor(node, shortlist->nodes[0])))
    return true;
  for (int i = 0; i < node->producers.count; i++) {
    int place = agenda_place(pool->agenda, node->producers.items[i]);
    if (place >= pool->seed && is_offered[place - pool->seed]) return true;
  }
  return false;
}

// A node that is not offered but follows one that is must run after the region, and so must all
// that follow it.
static void list_tasks(Offer *offer) {
  Shortlist *shortlist = offer->shortlist;
  const Pool *pool = &shortlist->pool;
  const Agenda *agenda = pool->agenda;
  bool is_offered[FURTHEST_MEMBER] = {false}, is_later[FURTHEST_MEMBER] = {false};
  offer->count = 0;
  for (int at = pool->seed; at < pool->end; at++) {
    const Region *region = agenda->order.items[at];
    const Node *node = region->nodes.items[0];
    bool is_barred = agenda_follows(agenda, region, pool->seed, is_later);
    if (at == pool->seed ||
        (!is_barred && is_in_pool(pool, region) && is_within_reach(shortlist, node, is_offered))) {
      is_offered[at - pool->seed] = true;
      shortlist->nodes[offer->count] = node;
      shortlist->tasks[offer->count++] = node->task;
    } else if (!plan_may(offer->plan, LIBERTY_REGROUPING)) {
      return;
    } else {
      is_later[at - pool->seed] =
          is_barred || agenda_follows(agenda, region, pool->seed, is_offered);
    }
  }
}

Offer offer_create(Grouping *grouping, const Pool *pool, Reach reach, Shortlist *shortlist) {
  shortlist->pool = *pool;
  LIST_DETACH(&shortlist->pool.left_out);
  shortlist->reach = reach;
  shortlist->narrowed_from = reach == REACH_DEPENDENTS ? pool->seed : pool->end;
  shortlist->passes = 0;
  Offer offer = {grouping->plan, shortlist->tasks, 0, grouping, .shortlist = shortlist};
  list_tasks(&offer);
  return offer;
}

void offer_pass_over(Offer *offer, int number) {
  Shortlist *shortlist = offer->shortlist;
  int place = agenda_place(shortlist->pool.agenda, shortlist->nodes[number]);
  LIST_PUSH(offer->plan->arena, &shortlist->pool.left_out, shortlist->nodes[number]);
  shortlist->passes++;
  if (shortlist->passes == PASSES_AMONG_ALL && place < shortlist->narrowed_from)
    shortlist->narrowed_from = place;
  if (shortlist->passes == MOST_PASSES) shortlist->pool.end = place;
  list_tasks(offer);
}

Offer offer_copy(const Offer *offer) {
  Offer copy = *offer;
  copy.shortlist = NEW(offer->plan->arena, Shortlist);
  copy.tasks = copy.shortlist->tasks;
  offer_assign(&copy, offer);
  return copy;
}

void offer_assign(Offer *offer, const Offer *copy) {
  *offer->shortlist = *copy->shortlist;
  LIST_DETACH(&offer->shortlist->pool.left_out);
  offer->count = copy->count;
}

bool offer_feeds_reduction(const Offer *offer, int number) {
  return node_feeds_reduction(offer->shortlist->nodes[number]);
}

TaskList offer_find_plain_consumers(const Offer *offer, int count) {
  const Pool *pool = &offer->shortlist->pool;
  bool is_taken[FURTHEST_MEMBER] = {false};
  for (int i = 0; i < count; i++)
    is_taken[agenda_place(pool->agenda, offer->shortlist->nodes[i]) - pool->seed] = true;
  TaskList consumers = {0};
  for (int at = pool->seed; at < pool_create(pool->agenda, pool->seed).end; at++) {
    const Region *region = pool->agenda->order.items[at];
    Task *task = region->nodes.items[0]->task;
    if (!is_taken[at - pool->seed] && !region->group && task->effect &&
        !term_has_large_reduction(task->effect) &&
        agenda_follows(pool->agenda, region, pool->seed, is_taken))
      LIST_PUSH(offer->plan->arena, &consumers, task);
  }
  return consumers;
}

// ---- Which tensors must be stored ----

static const TensorList *touched_by(Grouping *grouping, const Task *task) {
  TensorList *tensors = table_get_pointer(&grouping->tensors, task);
  if (tensors) return tensors;
  tensors = NEW(grouping->plan->arena, TensorList);
  *tensors = task_tensors(grouping->plan->arena, task);
  table_put_pointer(&grouping->tensors, task, tensors);
  return tensors;
}

static void count_all_touches(Grouping *grouping, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    count_all_touches(grouping, &task->body);
    if (!task->effect) continue;
    const TensorList *tensors = touched_by(grouping, task);
    for (int n = 0; n < tensors->count; n++) grouping->touches[tensors->items[n]->id]++;
    const Pin *pin = pins_find(grouping->pins, task);
    if (pin && knobs_has(&pin->knobs, KNOB_MATERIALIZE))
      grouping->is_asked_for[task_target(task)->id] = true;
  }
}

Grouping grouping_create(Plan *plan, Pins *pins, const TaskList *tasks) {
  int count = plan->tensors.count;
  Grouping grouping = {plan,
                       pins,
                       count,
                       NEW_ARRAY(plan->arena, int, count),
                       NEW_ARRAY(plan->arena, bool, count),
                       .tensors = {.arena = plan->arena}};
  count_all_touches(&grouping, tasks);
  return grouping;
}

static int count_touches(Grouping *grouping, Task *const *tasks, int count, const Tensor *tensor) {
  int touches = 0;
  for (int i = 0; i < count; i++)
    touches += tasks[i]->effect
                   ? LIST_HAS(touched_by(grouping, tasks[i]), tensor)
                   : count_touches(grouping, tasks[i]->body.items, tasks[i]->body.count, tensor);
  return touches;
}

bool offer_needs_stored(const Offer *offer, int count, const Tensor *tensor) {
  Grouping *grouping = offer->grouping;
  if (tensor->whole) return true;
  if (tensor == grouping->temporary && !tensor->array)
    return count_touches(grouping, offer->tasks, count, tensor) < grouping->temporary_touches;
  return tensor->array || grouping->is_helper || tensor->id >= grouping->counted ||
         (grouping->heeds_pins && grouping->is_asked_for[tensor->id]) ||
         count_touches(grouping, offer->tasks, count, tensor) < grouping->touches[tensor->id];
}
