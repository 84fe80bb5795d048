// The price of a way to run a row program, which need not be the group's own.
#ifndef PLAN_REDUCE_PRICE_H
#define PLAN_REDUCE_PRICE_H

#include "plan/skeleton/reduce/reduce.h"

typedef struct {
  Pattern pattern;
  int level;        // of its folds, or the program's `levels` for the stores
  double words;     // of their states
  double followers; // of those words
  double stored;    // words at each point, which wait in registers beside what the folds read
  Usage usage;      // in the shape being priced
  bool reads_stream;
} SweepPrice;

typedef struct ReducePricer {
  RowPricer rows;
  const RowProgram *program, *running;
  SweepPrice whole;          // of `program`, if its row is held
  LIST(SweepPrice) sweeps;   // of `running`, if it is not
  int streams, stream_bytes; // the folds' reads from memory at each point
  double row_instructions;   // for its values and stores
  bool divides;              // to find each element
  bool can_prefetch;
  struct ReducePricer *passing; // for launches that pass partial results, if those store earlier
  // The shape and length that were last set, and what follows from them.
  RowShape shape;
  double shaped_length;
  bool is_peeled;
  int column_registers;
} ReducePricer;

// `running` is the program with its followers.
ReducePricer reduce_pricer_create(const Pricer *pricer, const RowProgram *program,
                                  const RowProgram *running, bool can_peel);
// Most of the work of pricing is the same for all candidates of one shape.
void reduce_pricer_set_shape(ReducePricer *pricer, RowShape shape);
// The blocks of that shape that a multiprocessor holds, if they stage nothing.
int reduce_pricer_resident(const ReducePricer *pricer);
// What each of `split` such blocks keeps of its rows, if they are staged.
double reduce_pricer_staged_bytes(const ReducePricer *pricer, int split);
double reduce_pricer_share_unstaged(const ReducePricer *pricer, int split); // as it has no room
// Of all its launches, for a candidate of that shape.
double reduce_pricer_seconds(const ReducePricer *pricer, RowCandidate candidate);

#endif
