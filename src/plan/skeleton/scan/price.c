// What a `scan` demands of the GPU.
#include "plan/skeleton/scan/price.h"

#include <math.h>

ScanPricer scan_pricer_create(const Pricer *pricer, const ScanPlan *scan) {
  ScanPricer own = {row_pricer_create(pricer, &scan->space, scan->is_peeled), .scan = scan};
  own.pattern = row_pattern(&own.rows, scan_terms(pricer->gauge->plan->arena, scan));
  return own;
}

// Along a row, the lanes scan each of a thread's vectors by shuffles. Every thread then reads the
// totals of all the warps.
static void add_scanning(const ScanPlan *scan, Walk *walk) {
  const MeasuredRows *measured = &MEASURED.rows;
  RowShape shape = walk->shape;
  double lanes = row_lanes(&scan->space, shape), parts = shape.column.threads / lanes;
  double runs = scan->space.is_lengthwise ? ceil((double)shape.column.each / shape.vector) : 1;
  double shuffles = lanes > 1 ? log2(lanes) + 2 : 0, words = scan->words * shape.row.each;
  walk->instructions +=
      walk->steps * words *
      (measured->shuffle * shuffles * runs + 2 * measured->exchange * (parts - 1));
  double barriers = parts == 1 ? 0 : walk->steps > 1 ? 2 : 1;
  double warps = (double)shape.row.threads * shape.column.threads / WARP_SIZE;
  walk->wait_seconds += walk->steps * (measured->shuffle_seconds * shuffles +
                                       measured->barrier_seconds * barriers * log2(1 + warps));
}

Demand scan_demand(const ScanPricer *pricer, RowCandidate candidate) {
  const MeasuredRows *measured = &MEASURED.rows;
  const RowPricer *rows = &pricer->rows;
  const ScanPlan *scan = pricer->scan;
  RowShape shape = candidate.shape;
  double tiles = candidate.is_chained ? fmin(row_steps(rows, shape, 1), INT32_MAX) : 1;
  Usage step = row_usage(rows, &pricer->pattern, shape, shape.vector);
  Walk walk = walk_begin(rows, shape, (int)tiles);
  walk_compute(&walk, &step, measured->scan * scan->words);
  walk_fetch(&walk, &step, 1);
  bool prefetches = scan->space.is_lengthwise && walk.steps == 1 &&
                    rows->length * scan->space.element_bytes >= LEAST_PREFETCH_BYTES &&
                    plan_can_prefetch(rows->pricer->gauge->plan);
  walk_wait(&walk, &pricer->pattern, &step, walk.steps, walk_round_seconds(&walk, prefetches));
  add_scanning(scan, &walk);
  if (scan->is_peeled) walk.instructions += 2 * measured->fringe;
  walk.registers += measured->scan_registers * step.points * scan->words +
                    measured->state_registers * 3 * shape.row.each * scan->words;
  double written = row_bytes_written(rows);
  if (candidate.is_chained) {
    // A tile reads a total for each earlier one in its link.
    double totals = fmin(scan_link(&scan->space, shape), tiles) / 2;
    walk_meet(&walk, scan->words, 1);
    walk.wait_seconds += measured->link_seconds + measured->cached_seconds *
                                                      ceil(totals / shape.column.threads) *
                                                      shape.row.each;
    walk.cache_bytes +=
        totals * shape.row.threads * shape.row.each * scan->words * sizeof(uint64_t);
    written += measured->partial_weight * rows->rows * tiles * scan->words * sizeof(uint64_t);
  }
  Demand demand = walk_demand(&walk, row_tiles(rows, shape) * tiles, row_bytes_read(rows), written);
  // Links finish one after another.
  if (candidate.is_chained)
    demand.memory_seconds =
        cost_overlapped(demand.memory_seconds,
                        floor(tiles / scan_link(&scan->space, shape)) * measured->relay_seconds);
  return demand;
}

void scan_price(Pricer *pricer) {
  const ScanPlan *scan = pricer->group->scan;
  ScanPricer own = scan_pricer_create(pricer, scan);
  RowCandidate candidate = {row_tiling_shape(&pricer->group->tiling, scan->vector), 1,
                            .is_chained = scan->carry == CARRY_CHAIN};
  pricer_add(pricer, scan_demand(&own, candidate));
}
