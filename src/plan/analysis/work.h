// Counting what tasks do: the elements that they touch, and the operations that they perform.
#ifndef PLAN_WORK_H
#define PLAN_WORK_H

#include "plan/plan.h"

// Gives sizes their values: those of one call, or else typical ones of the class being planned.
typedef struct {
  const Plan *plan;
  const Arguments *arguments;
  SizeClass *class;    // only without arguments
  bool is_coarse;      // the class is asked only about short extents, and the rest are very long
  bool is_fine;        // it is asked to a quarter of a doubling, not just for a power of two
  bool guessed_ranges; // some range is read from an array, so its length had to be assumed
} Gauge;

// An extent that moves with a loop or an index counts as the mean of its least and greatest values.
double gauge_extent(Gauge *gauge, const Poly *extent);
double gauge_tiles(Gauge *gauge, const Poly *extent, int tile);
// The number of values that an index or a loop's counter takes.
double gauge_trips(Gauge *gauge, const Symbol *symbol);
// How often the loops within its kernel run a task. Data that needs a fallback is taken to be
// absent.
double gauge_iterations(Gauge *gauge, const Task *task);
double gauge_bytes(Gauge *gauge, const Tensor *tensor);

// Follows what a task's terms depend on, through subscripts and ranges that are read from arrays.
typedef struct Counter Counter;
const Counter *counter_create(Gauge *gauge, const TermList *parts); // all of an effect's
// `X[Row[i], j]` depends on `i` and `j`, and so does `X[k]` for `k in Start[i]..End[j]`.
SymbolList counter_indices(const Counter *counter, const SymbolList *symbols);
// Whether the symbol's value or range comes from an array, and not from arithmetic alone.
bool counter_reads_value(const Counter *counter, const Symbol *symbol);
double counter_trips(const Counter *counter, const Symbol *symbol);
// For one evaluation of a part, without its operands.
double counter_instructions(const Counter *counter, const Term *part);

// Whether it is the same element in every iteration of the loops within the task's kernel.
bool access_stays_in_register(const Task *task, const Term *access);

// Elements of one tensor, each counted as often as a distinct access reaches it.
typedef struct {
  const Tensor *tensor;
  double read, written;
  double looked_up;      // of those read, in rows that data picks
  double scattered;      // of those read or written, whose place in a long row data picks
  double skipped;        // that lie between those read, and come from memory with them
  bool is_written_first; // so what is read of it was never in memory before
} TensorWork;

// Each operation counts once for each point of the indices that it depends on.
typedef struct {
  Gauge *gauge;
  LIST(TensorWork *) tensors;
  Table by_tensor;
  double flops;
  double instructions;     // as term_cost() counts them, with the loads and stores
  double functions;        // those of them that are in a library's functions
  double function_surplus; // that a library's functions issue beyond plain arithmetic of their cost
  double scattered;        // accesses whose place in a long row is read from an array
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
// Those that come from device memory only because they lie beside scattered or strided elements.
double tally_bytes_wasted(const Tally *tally, double cached_bytes);
// Rows that data picks come in no order, so those that a cache has no room for are read again.
double tally_bytes_read_again(const Tally *tally, double cached_bytes);

#endif
