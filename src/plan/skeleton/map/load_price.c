// What the loads of threads that reduce alone cost. A tally has each read once for each of its own
// points, but every thread that needs one loads it, and may wait for a line of its own.
#include <math.h>

#include "plan/skeleton/map/price.h"

// Whether each thread of a warp reads a row of its own, and so another line of the L1 cache.
static bool reads_own_rows(const Pricer *pricer, const Counter *counter, const Term *read) {
  const Tiling *tiling = &pricer->group->tiling;
  const Tensor *tensor = read->read.tensor;
  if (!tiling->count || tensor->rank < 2) return false;
  SymbolList all = counter_indices(counter, &read->symbols);
  SymbolList last = counter_indices(counter, &read->read.subscripts[tensor->rank - 1]->symbols);
  double row = gauge_extent(pricer->gauge, tensor->dims[tensor->rank - 1]) * type_bytes(read->type);
  return LIST_HAS(&all, tiling->items[0].symbol) && !LIST_HAS(&last, tiling->items[0].symbol) &&
         row >= CACHE_LINE_BYTES;
}

double map_price_loads(const Pricer *pricer, const Task *task) {
  const Tiling *tiling = &pricer->group->tiling;
  TermList parts = term_subterms(task->effect);
  const Counter *counter = counter_create(pricer->gauge, &parts);
  double instructions = 0;
  for (int i = 0; i < parts.count; i++) {
    if (parts.items[i]->kind != TERM_READ) continue;
    SymbolList indices = counter_indices(counter, &parts.items[i]->symbols);
    double distinct = 1, threads = 1;
    for (int n = 0; n < indices.count; n++) distinct *= counter_trips(counter, indices.items[n]);
    for (int n = 0; n < tiling->count; n++)
      if (!LIST_HAS(&indices, tiling->items[n].symbol))
        threads *= gauge_tiles(pricer->gauge, tiling->items[n].extent, tiling->items[n].thread);
    instructions += distinct * fmax(threads - 1, 0) * MEASURED.repeated_load_instructions;
    if (reads_own_rows(pricer, counter, parts.items[i]))
      instructions += distinct * threads * MEASURED.own_line_instructions;
  }
  return instructions;
}
