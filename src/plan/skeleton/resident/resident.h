// A `resident` kernel runs a whole loop in one launch. Each statement is a step that a block's
// threads share, barriers stand between the steps, and the state stays in shared memory:
//
//   for t in 0..T {                          copy U in; hold W in registers
//     V[i] = sum[j](W[i, j] * U[j])          for t in 0..T {
//     U[i] = tanh(V[i])                ->      V_parts = each warp's sum;  barrier
//   }                                          V = sum(V_parts);           barrier
//                                              U = tanh(V);                barrier
//                                            }
//                                            copy U out
//
// A cut shares out one dimension of the arrays among blocks, and each block computes the elements
// that it owns. Blocks that never read each other's are batches. Those of the last cut, the spread,
// may: the owners then post their shares to an outbox in global memory, and all meet at a barrier.
#ifndef PLAN_RESIDENT_H
#define PLAN_RESIDENT_H

#include "plan/plan.h"

enum { MOST_STEP_AXES = 8 };
typedef unsigned AxisSet; // bit n stands for a step's axis n

// A block takes `origin + x` for x in 0..reach, wherever that lies in start..end.
typedef struct {
  const Symbol *symbol;
  const Poly *origin, *reach, *start, *end;
  int64_t span; // the most that `reach` can be
  bool is_reduced;
  int threads, slots; // that take a tile of it; if that does not cover the span, a loop repeats it
} StepAxis;

static inline bool axis_has_loop(const StepAxis *axis) {
  return (int64_t)axis->threads * axis->slots < axis->span;
}

// When a read is loaded into registers. The last two are for arrays that the kernel never writes.
typedef enum {
  FETCH_IN_STEP,
  FETCH_AHEAD, // in the iteration before
  FETCH_ONCE,  // before the loop
} Fetch;

typedef struct {
  const Term *read;
  AxisSet axes;
  Fetch fetch;
} StepOperand;

// A dear value that several of a thread's points share. The CUDA compiler would compute it for
// each, if it holds a branch.
typedef struct {
  const Term *value;
  AxisSet axes;
} SharedValue;
typedef LIST(SharedValue) SharedValues;

// Who must wait for whom.
typedef enum { BARRIER_NONE, BARRIER_BLOCK, BARRIER_SPREAD } Barrier;

typedef struct ResidentStep ResidentStep;
typedef LIST(ResidentStep *) ResidentSteps;

struct ResidentStep {
  const char *name;
  Barrier barrier; // before it

  LIST(StepAxis) axes; // in the order that neighbouring threads step through them
  const Term *guard;   // whether this block runs it
  const Term *effect;
  LIST(StepOperand) operands;
  SharedValues values; // each after those within it
  // Of a fold, whose effect stores this reduction over one warp's points, as the part `part`.
  const Term *reduction;
  const Symbol *part;
  bool is_pure; // its terms come from operands alone, so rows that do not exist need no guard
  bool
      adds_zeros; // nor do its points: it sums products of two operands, which are 0 past its range
  const Symbol *turn; // of the outbox that it posts to, which first changes halves; or null
  double waiting_seconds, busy_seconds, bytes; // for one block to run it once

  // Of a loop, which has none of those.
  const Task *loop;
  ResidentSteps body;
  const Term *goes_on;  // of a `while`
  Barrier last_barrier; // after the body
};

typedef struct {
  const Symbol *block; // its number along the cut
  const Poly *blocks;
} Cut;
typedef LIST(Cut) Cuts;

struct ResidentPlan {
  int threads, registers, shared_bytes;
  int spread;      // blocks
  bool is_cluster; // otherwise a spread is the whole grid
  Cuts cuts;       // the last is the fastest
  TensorList on_chip;
  SymbolList turns;
  Tensor *arrivals; // that a grid's barrier counts
  ResidentSteps steps;
};

// A fold's reduced axes count as axis 0 of this, and the others as axis 1. Any idle lanes of the
// last warp repeat the work of the first.
Layout step_fold_layout(Arena *arena, const ResidentStep *step);
int step_threads(const ResidentStep *step);

#endif
