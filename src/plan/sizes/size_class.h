// The planner's only view of the call that it plans for. Every question is recorded with its
// answer, and those records are the class: any call that answers alike gets the same plan.
//
// Coarse questions make wide classes. Two plans share a binary when their CUDA is the same, so
// keep the answers out of the code except through the decisions that they lead to.
#ifndef PLAN_SIZE_CLASS_H
#define PLAN_SIZE_CLASS_H

#include "ir/launch.h"
#include "plan/ir/tensor.h"

typedef struct {
  Algebra *algebra;
  const Arguments *arguments;
  bool is_general; // every requirement that the algebra cannot prove is refused
  bool is_broad;   // so are the refinements
  ConditionList conditions;
  PolyList facts; // what has been required, as Polys that are not negative
  // Sizes, and the Polys that questions take them to be; or null. None of them is required to be a
  // multiple. Launches that serve another then split its classes no further.
  const Table *rounded;
  // For class_roll_back(): symbols as they were before each was narrowed, and the places of the
  // conditions in the order that they became requirements.
  LIST(Symbol) unnarrowed;
  LIST(int) required;
} SizeClass;

typedef struct {
  int facts, unnarrowed, required;
} ClassCheckpoint;

ClassCheckpoint class_checkpoint(const SizeClass *class);
// Takes back every requirement since the checkpoint, so nothing built since then may be used. The
// answers stay in the class, because the decision to roll back may rest on them.
void class_roll_back(SizeClass *class, ClassCheckpoint checkpoint);

// Whether a host Poly has one value throughout a call, which one that uses a loop's counter has
// not.
bool poly_is_steady(const Poly *poly);
// Steady bounds on a Poly as its loops and indices run. An end is null where none was found.
PolyBounds poly_steady_bounds(const Poly *poly);

// ---- Questions about speed. The code must be right whatever they answer. ----
// A Poly that depends on a loop or an index is judged by its greatest value.

// The value, or 0 if it is negative, rounded up to one of four steps in each doubling.
int64_t class_estimate(SizeClass *class, const Poly *value);
// The same, rounded up to a power of two.
int64_t class_magnitude(SizeClass *class, const Poly *value);
bool class_at_most(SizeClass *class, const Poly *value, int64_t limit);
// The least power of two that covers the value, or else the greatest that is at most `most`.
int64_t class_covering_power(SizeClass *class, const Poly *value, int64_t most);
bool class_equals(SizeClass *class, const Poly *a, const Poly *b); // of two steady Polys
// Gives each value of a steady Poly up to `limit` a class of its own.
void class_tell_apart(SizeClass *class, const Poly *value, int64_t limit);

// ---- Requirements. When one returns true the code may rely on it, and the algebra knows it. ----

bool class_require_within(SizeClass *class, const Poly *value, int64_t low, int64_t high);
// For a power of two. It succeeds when the value's symbols are multiples that make it one.
bool class_require_multiple(SizeClass *class, const Poly *value, int64_t divisor);
// The largest power of two up to `limit` that class_require_multiple() grants.
int64_t class_require_alignment(SizeClass *class, const Poly *value, int64_t limit);
// Requires a Poly to be the number that it is, if that is at most `limit`.
bool class_require_constant(SizeClass *class, const Poly *value, int64_t limit, int64_t *constant);

// Records what holds of every valid call, and so is no condition.
void class_know_not_negative(SizeClass *class, const Poly *value);

// Requires what it can, up to `bytes`, of the tensor's first element alone, or of the start of
// every row too. Both return the alignment granted, in bytes.
int class_align_tensor(SizeClass *class, const Tensor *tensor, int bytes);
int class_align_rows(SizeClass *class, const Tensor *tensor, int bytes);

// ---- Refinements: requirements that few calls meet, and that gain a tenth or so. ----

// That a tile, if it is a power of two, divides the extent: code then needs no guards at its end.
bool class_require_whole_tiles(SizeClass *class, const Poly *extent, int tile);
// That one tile covers a positive extent, so that no block need find which it has.
bool class_require_one_tile(SizeClass *class, const Poly *extent, int tile);
// That an extent is long enough for some of its guards, or its divisions, to be needless.
bool class_require_at_least(SizeClass *class, const Poly *value, int64_t least);
// That a Poly in least..most is the number that it is. It must be round, one of class_estimate()'s
// four in each doubling, so that a sweep through every size meets few.
bool class_require_round(SizeClass *class, const Poly *value, int64_t least, int64_t most);
// That each size in a Poly is at most the power of two that covers it. The algebra then bounds a
// product such as (H - 2) * (W - 2) by intervals, where a proof would have to factor it.
void class_require_magnitudes(SizeClass *class, const Poly *value);
// That a Poly of indices fits 32 bits.
bool class_require_narrow(SizeClass *class, const Poly *value);

#endif
