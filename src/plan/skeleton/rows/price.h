// What `reduce` and `scan` share of their prices: a block's walk along its rows, step by step, and
// the meetings of the threads that share a row.
#ifndef PLAN_ROWS_PRICE_H
#define PLAN_ROWS_PRICE_H

#include "plan/analysis/rows.h"
#include "plan/choose/price.h"
#include "plan/choose/usage.h"

typedef struct {
  RowShape shape;
  int split; // blocks that share a row
  // For `reduce`: those form a cluster; the row is kept in shared memory; and with column folds, so
  // many blocks take the rows in turn.
  bool is_cluster, is_staged;
  int row_split;
  bool is_chained; // for `scan`: each step has a block of its own
} RowCandidate;

typedef struct {
  const Pricer *pricer;
  const RowSpace *space;
  double rows, length;  // to price at; a length that varies is the mean
  double gauged_points; // for which the pricer counted its bytes
  bool can_peel;        // rows are not aligned, but have aligned middles
} RowPricer;

RowPricer row_pricer_create(const Pricer *pricer, const RowSpace *space, bool can_peel);
// The bytes at the sizes being priced, if each is moved once.
double row_bytes_read(const RowPricer *pricer);
double row_bytes_written(const RowPricer *pricer);
double row_tiles(const RowPricer *pricer, RowShape shape); // that cover the rows
// That each of `split` blocks takes along a row.
double row_steps(const RowPricer *pricer, RowShape shape, int split);

// For terms over the merged row and column.
Pattern row_pattern(const RowPricer *pricer, TermList terms);
// Of one step, with at most `vector` elements in an access.
Usage row_usage(const RowPricer *pricer, const Pattern *pattern, RowShape shape, int vector);
// Of a row's threads, those that can exchange by shuffles.
int row_lanes(const RowSpace *space, RowShape shape);

// What a block has done so far.
typedef struct {
  const RowPricer *pricer;
  RowShape shape;
  int split;
  double steps; // in each sweep
  // For a thread.
  double instructions, cache_cycles, wait_seconds, registers;
  // For the block.
  double cache_bytes, waste_bytes, shared_bytes;
} Walk;

Walk walk_begin(const RowPricer *pricer, RowShape shape, int split);
// A sweep's instructions, with `at_point` more for each point.
void walk_compute(Walk *walk, const Usage *step, double at_point);
// Its traffic with the L2 cache and device memory.
void walk_fetch(Walk *walk, const Usage *step, double share);
// Its waiting, for so many rounds of loads.
void walk_wait(Walk *walk, const Pattern *pattern, const Usage *step, double rounds,
               double round_seconds);
// How long a round of loads takes from device memory, or from the L2 cache if that has everything.
double walk_round_seconds(const Walk *walk, bool prefetches);
// The threads of each row combine states of so many words, `times` over.
void walk_meet(Walk *walk, double words, double times);
int walk_resident(const Walk *walk);
// `read` and `written` are the launch's bytes of device memory.
Demand walk_demand(const Walk *walk, double blocks, double read, double written);

#endif
