// Counting what tasks do: the elements that they touch, and the operations that they perform.
#ifndef PLAN_WORK_H
#define PLAN_WORK_H

#include "plan/plan.h"

// Gives sizes their values: those of one call, or else typical ones of the class being planned.
typedef struct {
  const Plan *plan;
  const Arguments *arguments;
  SizeClass *class;    // only without arguments
  bool guessed_ranges; // some range is read from an array, so its length had to be assumed
} Gauge;

// An extent that moves with a loop or an index counts as the mean of its least and greatest values.
double gauge_extent(Gauge *gauge, const Poly *extent);
double gauge_tiles(Gauge *gauge, const Poly *extent, int tile);
// The number of values that an index or a loop's counter takes.
double gauge_trips(Gauge *gauge, const Symbol *symbol);
double gauge_bytes(Gauge *gauge, const Tensor *tensor);

// Elements of one tensor, each counted as often as a distinct access reaches it.
typedef struct {
  const Tensor *tensor;
  double read, written;
  bool is_written_first; // so what is read of it was never in memory before
} TensorWork;

// Each operation counts once for each point of the indices that it depends on.
typedef struct {
  Gauge *gauge;
  LIST(TensorWork *) tensors;
  Table by_tensor;
  double flops;
  double instructions; // as term_cost() counts them, with the loads and stores
  double loading;      // those of them that are for loads
  double scattered;    // accesses whose place in a long row is read from an array
  double atomics;
  double longest_walk; // the steps that one point takes through its loops and large reductions
} Tally;

Tally tally_create(Gauge *gauge);
// Adds a task that runs `trips` times, beside the loops within its kernel.
void tally_task(Tally *tally, const Task *task, double trips);
// Leaves out the accesses so far of a tensor that is never in memory.
void tally_forget(Tally *tally, const Tensor *tensor);
// The bytes of memory that are read, or written, if each is moved only once.
double tally_bytes_read(const Tally *tally);
double tally_bytes_written(const Tally *tally);

#endif
