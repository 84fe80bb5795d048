// Emulating f32 on tensor cores.
//
// An f32 is exactly the sum of three bf16 pieces, each at least 2^8 times smaller than the one
// before. Of the nine products of pieces, the three smallest lie below f32's rounding, and are zero
// wherever the whole product is exact. The pieces are those of x * 2^23, so that none is subnormal.
// A value that is huge, infinite or NaN leaves results that are not finite, and the kernel then
// computes those again as they were written.
#ifndef PLAN_PIECES_H
#define PLAN_PIECES_H

#include "plan/plan.h"

enum { PIECE_SHIFT = 23, MOST_PIECES = 3 };

// Whether a type that tensor cores multiply holds every value of a term, by what it was converted
// from.
bool format_holds(Type format, const Term *term);
// The bf16 values that it takes to sum to any value of an f32 term. One alone is not scaled.
int term_pieces(const Term *term);

// The products for each term of a sum: a piece of each factor, smallest first.
typedef struct {
  int count;
  int pieces[2 * MOST_PIECES][2];
  double scale; // that their sum needs
} PiecePairs;
PiecePairs piece_pairs(int left, int right);

// Why the mode or the schedule keeps f32 on the ordinary units, whatever the prices are; or null.
const char *emulation_obstacle(const Plan *plan, const Knobs *pinned);
// Whether a time is so far below the ordinary units' that it covers the model's error, and a longer
// compilation.
bool emulation_pays(double seconds, double ordinary_seconds);
// Whether so many multiply-adds take long enough for emulation to save anything.
bool emulation_may_pay(const Target *target, double terms);

#endif
