// Collectives: combining and scanning values across the threads that share one axis of a Layout.
//
// Those threads are a Team. Its members meet by shuffles where they are lanes of one warp, and
// through shared memory otherwise, always in the same order, so every run gives the same bits. All
// the threads of a block must reach a collective together, or of a team if it is only lanes.
#ifndef CODEGEN_COLLECTIVE_H
#define CODEGEN_COLLECTIVE_H

#include "codegen/tile/lower.h"

// A monoid's state in registers. Its elements may be indexed by the team's slots.
typedef struct {
  const char *name;
  Monoid monoid;
  Partial partial;
} Accumulator;
typedef LIST(Accumulator) AccumulatorList;

typedef struct {
  Builder *b;
  PolyList slots; // a thread is in one team for each of their values; outermost first

  // A block's threads are numbered by lane (the members that shuffles reach), part (the groups of
  // those) and seat (the teams).
  int lanes, parts, seats;
  const Poly *thread, *lane, *part, *seat;
  int consumers;       // the threads that meet at its barrier, if not all of the block do; else 0
  LIST(int) lane_bits; // of a thread's number, lowest first

  int blocks; // of a cluster, if the team spans one; otherwise 1
  const Poly *block;
  bool combines_blocks_first; // so that the cluster exchanges one result for each block
  bool has_met;               // the cluster's blocks are known to have started
} Team;

Team team_create(Builder *b, const Layout *layout, int axis, const Poly *thread, PolyList slots);
// Extends the team over a cluster, in which this is number `block`.
void team_span_cluster(Team *team, int blocks, const Poly *block);
// The members in one block, and this thread's place among them.
int team_size(const Team *team);
const Poly *team_member(const Team *team);

void team_barrier(const Team *team);

// Leaves the combination of all the members' states in each. It takes at most one barrier, and
// shared memory of its own, so within a loop it needs another barrier before it comes round again.
void team_combine(Team *team, AccumulatorList accumulators);
// The same among the lanes of each part, with no barrier.
void team_combine_lanes(const Team *team, AccumulatorList accumulators);

// Scans one state across the lanes, whose bits must be adjacent. Returns the combination of the
// lanes before this one, and puts that of them all in `total`. It overwrites the state.
Partial team_scan_lanes(const Team *team, Accumulator accumulator, Partial *total);
// Given each part's state in all its lanes, combines the parts before this one into `before`, and
// leaves the combination of them all in the state. Its barrier is as team_combine()'s.
void team_scan_parts(const Team *team, AccumulatorList accumulators, const Partial *before);

// One thread makes the call, which counts up, and all learn its number among so many blocks.
const Poly *block_take_ticket(Builder *b, const Value *call, const Poly *blocks);

// ---- States in registers ----

// Opens and closes the loops over some slots.
void slots_open(Builder *b, PolyList slots);
void slots_close(Builder *b, PolyList slots);
PolyList slots_extents(Builder *b, PolyList slots);
// Declares an element for each value of the slots. `first` may be null.
const Value *slots_declare(Builder *b, const char *name, Type type, PolyList slots,
                           const Value *first);
// The same for a state, which starts as the identity. One that only takes its points in order never
// needs an exponent.
Accumulator accumulator_in_order(Builder *b, const char *name, Monoid monoid, Type type,
                                 PolyList slots);
Accumulator accumulator_declare(Builder *b, const char *name, Monoid monoid, Type type,
                                PolyList slots);
// Gives an argmax's or argmin's state its position, an i32 or an i64.
void accumulator_add_position(Builder *b, Accumulator *accumulator, Type type, PolyList slots);
// A new state of the same kind, with no slots.
Accumulator accumulator_like(Builder *b, const char *name, Accumulator model);
void accumulator_add(Builder *b, Accumulator accumulator, Partial next);
void partial_store(Builder *b, Partial to, Partial from);

// ---- Long sums ----

// Terms are added to `pending`, and carried into `total` every so often. What that rounds away
// stays pending, so the total does not drift. Without compensation the two are one.
typedef struct {
  const Value *total, *pending;
} LongSum;

// `total` has an element for each value of the slots.
LongSum long_sum_begin(Builder *b, const Value *total, PolyList slots, bool is_compensated);
// Carries at each value of the slots whose loops are not open yet.
void long_sum_carry(Builder *b, LongSum sum, PolyList slots);

#endif
