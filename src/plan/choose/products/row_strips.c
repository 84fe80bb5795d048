// Where all that lies between a huge product and its readers goes row by row, all of it runs on one
// strip of rows at a time. Nothing is then computed twice. For a linear layer with cross entropy:
//
//   Z_strip[t, v]    = sum[e](X[start + t, e] * W[v, e])
//   Lse[start + t]   = logsumexp[v](Z_strip[t, v])
//   dZ_strip[t, v]   = bf16(exp(Z_strip[t, v] - Lse[start + t]) - ...)
//   dX[start + t, e] = sum[v](dZ_strip[t, v] * W[v, e])
//   dW_total[v, e]  += sum[t](dZ_strip[t, v] * X[start + t, e])
#include "plan/choose/cost.h"
#include "plan/choose/products/cuts.h"
#include "plan/skeleton/skeleton.h"

// For all the definitions. Each strip costs a pass over the sums, so they are few.
static const double STRIP_BYTES = 0x1p31;

typedef struct {
  const Family *family;
  bool *follows, *is_cut; // by Node.number: it must run after the product; and also before a reader
  int last;
} Between;

// ---- Which tasks ----

static Between find_between(const Family *family) {
  Arena *arena = family->plan->arena;
  const NodeList *nodes = &family->nodes;
  Between between = {family, NEW_ARRAY(arena, bool, nodes->count),
                     NEW_ARRAY(arena, bool, nodes->count),
                     family->readers.items[family->readers.count - 1]->number};
  for (int at = 0; at <= between.last; at++) {
    const Node *node = nodes->items[at];
    between.follows[at] = between.is_cut[at] =
        LIST_HAS(&family->definitions, node) || LIST_HAS(&family->readers, node);
    for (int i = 0; i < node->predecessors.count; i++)
      between.follows[at] |= between.follows[node->predecessors.items[i]->number];
  }
  for (int at = between.last; at >= 0; at--)
    for (int i = 0; between.is_cut[at] && i < nodes->items[at]->predecessors.count; i++) {
      int before = nodes->items[at]->predecessors.items[i]->number;
      between.is_cut[before] = between.follows[before];
    }
  return between;
}

// The dimension of a cut's target that its index runs along, or -1 if it is summed.
static int cut_dimension(Cut cut) {
  const Term *place = cut.task->effect->store.place;
  for (int d = 0; d < place->read.tensor->rank; d++)
    if (place->read.subscripts[d] == cut.index->poly) return d;
  return -1;
}

// The one index by which the task reads the rows of the cuts so far, or null.
static const Symbol *find_row_index(const Cuts *cuts, const Task *task) {
  const Symbol *found = NULL;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int n = 0; n < cuts->list.count; n++) {
      if (reads.items[i]->read.tensor != task_target(cuts->list.items[n].task)) continue;
      int d = cut_dimension(cuts->list.items[n]);
      const Symbol *index = d < 0 ? NULL : poly_as_symbol(reads.items[i]->read.subscripts[d]);
      if (!index || (found && index != found)) return NULL;
      found = index;
    }
  return found;
}

// The cuts so far run again after it, so they may not touch what it stores.
static bool add_cut(const Family *family, Cuts *cuts, const Node *node, const Symbol *index) {
  const Task *task = node->task;
  if (!task_can_be_cut(task, index, cuts->extent) ||
      (cuts->list.count && pins_find(family->pins, task)))
    return false;
  for (int i = 0; i < cuts->list.count; i++)
    if (task_touches(cuts->list.items[i].task, task_target(task))) return false;
  LIST_PUSH(family->plan->arena, &cuts->list,
            (Cut){task, index, LIST_HAS(&family->definitions, node)});
  return true;
}

static bool find_cuts(const Between *between, const Axis *rows, Cuts *cuts) {
  const Family *family = between->family;
  *cuts = (Cuts){.extent = rows->extent};
  for (int at = 0; at <= between->last; at++) {
    const Node *node = family->nodes.items[at];
    if (!between->is_cut[at]) continue;
    if (!task_defines_target(node->task)) return false;
    const Symbol *index = cuts->list.count ? find_row_index(cuts, node->task) : rows->symbol;
    if (!add_cut(family, cuts, node, index)) return false;
  }
  return true;
}

// ---- Whether to ----

static int count_strips(const Family *family, const Pin *pin) {
  if (pin) return knobs_get(&pin->knobs, KNOB_STRIPS, NULL, 0);
  int count = 2;
  while (count < MOST_STRIPS && count * STRIP_BYTES < family_bytes(family, 0)) count *= 2;
  return family_is_huge(family) ? count : 0;
}

// The other strips compute the product again if it is also folded, but never store it.
static bool beats_recomputing(const Family *family, const Cuts *cuts) {
  Plan *plan = family->plan;
  const Node *product = family->definitions.items[0];
  if (!nodes_select(plan->arena, &product->consumers, &family->definitions, false).count)
    return false;
  double carried = 0;
  for (int i = 0; i < cuts->list.count; i++)
    carried += cut_carried_bytes(plan, cuts->list.items[i]);
  double bytes = family_bytes(family, 0);
  return carried < bytes / cuts->count &&
         cost_of_bytes(&plan->target, bytes + 2 * cuts->count * carried) <
             contract_estimate(plan, product->task);
}

// A matrix is cut at whole tiles, and a batch of them anywhere.
static bool choose_rows(const Between *between, int count, Cuts *cuts) {
  const Family *family = between->family;
  const Task *product = family->definitions.items[0]->task;
  const AxisList *axes = &product->axes;
  for (int i = 0; i < axes->count; i++) {
    if (!find_cuts(between, &axes->items[i], cuts)) continue;
    cuts->count = count;
    cuts->granule = i < axes->count - 2 ? 1 : STRIP_ALIGNMENT;
    if (!class_at_most(&family->plan->class, cuts->extent, (int64_t)cuts->granule * count - 1) &&
        (pins_find(family->pins, product) || beats_recomputing(family, cuts)))
      return true;
  }
  return false;
}

// ---- Rewriting ----

static void add_others(const Between *between, bool that_follow, TaskList *tasks) {
  const NodeList *nodes = &between->family->nodes;
  for (int at = 0; at < nodes->count; at++)
    if (!between->is_cut[at] && (between->follows[at] || at > between->last) == that_follow)
      LIST_PUSH(between->family->plan->arena, tasks, nodes->items[at]->task);
}

bool family_cut_rows(Family *family) {
  const NodeList *definitions = &family->definitions;
  const Task *product = definitions->items[0]->task;
  if (definitions->count < 2 || family_find_obstacle(family)) return false;
  int count = count_strips(family, pins_find(family->pins, product));
  if (!count) return false;
  Between between = find_between(family);
  Cuts cuts;
  if (!choose_rows(&between, count, &cuts)) return false;
  TaskList tasks = {0};
  add_others(&between, false, &tasks);
  for (int i = 0; i < definitions->count; i++)
    plan_note_removal(family->plan, definitions->items[i]->task,
                      "it is computed a strip at a time");
  add_cuts(family, &cuts, product, &tasks);
  add_others(&between, true, &tasks);
  *family->block = tasks;
  return true;
}
