// A family that would take gigabytes, and whose readers are too wide for a stream, is computed a
// strip at a time. The gradients of a linear layer with cross entropy,
//
//   dZ[t, v] = bf16(exp(Z[t, v] - Lse[t]) - (v == Label[t]))
//   dX[t, e] = sum[v](dZ[t, v] * W[v, e])
//   dW[v, e] = sum[t](dZ[t, v] * X[t, e])
//
// become, for each strip of v,
//
//   dZ_strip[t, v] = that value, with Z computed again
//   dX_total[t, e] += sum[v](dZ_strip[t, v] * W[start + v, e])
//   dW[start + v, e] = sum[t](dZ_strip[t, v] * X[t, e])
#include <math.h>

#include "plan/choose/products/cuts.h"

static const double STRIP_BYTES = 0x1p29;

// ---- Readers ----

// The task's one read of the family, if that is of the map; or null.
static const Term *find_lone_read(const Family *family, const Task *map, const Task *reader) {
  const Term *found = NULL;
  TermList reads = term_find(reader->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int n = 0; n < family->definitions.count; n++) {
      if (reads.items[i]->read.tensor != task_target(family->definitions.items[n]->task)) continue;
      if (found) return NULL;
      found = reads.items[i];
    }
  return found && found->read.tensor == task_target(map) ? found : NULL;
}

static Cut cut_reader(const Family *family, const Strips *strips, int number, int dimension) {
  const Task *reader = strips->readers.items[number]->task;
  const Term *read = find_lone_read(family, strips->map, reader);
  return (Cut){reader, .index = poly_as_symbol(read->read.subscripts[dimension])};
}

// They all move to the last one's place, so nothing up to there may wait for one.
static bool can_gather(const Family *family, const NodeList *readers) {
  for (int at = readers->items[0]->number; at <= readers->items[readers->count - 1]->number; at++) {
    const Node *node = family->nodes.items[at];
    for (int i = 0; i < node->predecessors.count; i++)
      if (LIST_HAS(readers, node->predecessors.items[i])) return false;
  }
  return true;
}

// The readers that are no folds of the first product. Returns whether all can take strips.
static bool find_readers(const Family *family, Strips *strips) {
  for (int i = 0; i < family->readers.count; i++) {
    const Node *reader = family->readers.items[i];
    bool reads_others = false;
    for (int n = 1; n < family->definitions.count; n++)
      reads_others |= LIST_HAS(&reader->reads, task_target(family->definitions.items[n]->task));
    bool is_product = contract_wants(family->plan, reader->task);
    if (!reads_others && !is_product) continue;
    if (!is_product || !task_defines_target(reader->task) || reader->task->effect->has_check ||
        !find_lone_read(family, strips->map, reader->task))
      return false;
    LIST_PUSH(family->plan->arena, &strips->readers, reader);
  }
  return strips->readers.count && can_gather(family, &strips->readers);
}

// ---- Choosing ----

// The dimension along which the readers carry least, if that saves most of the memory; or -1.
static int choose_dimension(const Family *family, const Strips *strips, bool is_pinned) {
  const Tensor *map = task_target(strips->map);
  double least = is_pinned ? INFINITY : family_bytes(family, 0) / 4;
  int best = -1;
  for (int d = 0; d < map->rank; d++) {
    double bytes = 0;
    for (int i = 0; i < strips->readers.count; i++) {
      Cut cut = cut_reader(family, strips, i, d);
      bytes += task_can_be_cut(cut.task, cut.index, map->dims[d])
                   ? cut_carried_bytes(family->plan, cut)
                   : INFINITY;
    }
    if (bytes >= least ||
        class_at_most(&family->plan->class, map->dims[d], STRIP_ALIGNMENT * strips->count - 1))
      continue;
    least = bytes;
    best = d;
  }
  return best;
}

Strips family_find_strips(const Family *family) {
  int last = family->definitions.count - 1;
  Strips strips = {.map = family->definitions.items[last]->task};
  const Pin *pin = pins_find(family->pins, strips.map);
  strips.count = pin ? knobs_get(&pin->knobs, KNOB_STRIPS, NULL, 0) : 2;
  if (!strips.count || !find_readers(family, &strips) || (!pin && !family_is_huge(family)))
    return (Strips){0};
  for (int i = 0; i < strips.readers.count; i++)
    if (pins_find(family->pins, strips.readers.items[i]->task)) return (Strips){0};
  while (!pin && strips.count < MOST_STRIPS &&
         strips.count * STRIP_BYTES < family_bytes(family, last))
    strips.count *= 2;
  strips.dimension = choose_dimension(family, &strips, pin != NULL);
  return strips.dimension < 0 ? (Strips){0} : strips;
}

// ---- Rewriting ----

void add_strips(const Family *family, const Strips *strips, TaskList *tasks) {
  Arena *arena = family->plan->arena;
  const Task *map = strips->map;
  const Term *place = map->effect->store.place;
  Cuts cuts = {.extent = place->read.tensor->dims[strips->dimension],
               .count = strips->count,
               .granule = STRIP_ALIGNMENT};
  Cut whole = {task_with(arena, map, map->axes, family_expand(family, map->effect)),
               poly_as_symbol(place->read.subscripts[strips->dimension]), .is_passed = true};
  LIST_PUSH(arena, &cuts.list, whole);
  for (int i = 0; i < strips->readers.count; i++)
    LIST_PUSH(arena, &cuts.list, cut_reader(family, strips, i, strips->dimension));
  add_cuts(family, &cuts, map, tasks);
}
