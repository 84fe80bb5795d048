// The pattern of a kernel's accesses and operations, in numbers and apart from any tiling: strides,
// halos, alignment, and the axes along which something is the same and so can be reused. From it,
// what a thread, a warp or a block touches takes only arithmetic.
#ifndef PLAN_PATTERN_H
#define PLAN_PATTERN_H

#include "plan/analysis/work.h"

// How a subscript moves along one axis: by `step` for each point, repeating after `period` points.
// It is {2, infinity} for `2 * x + 1`, {0.5, infinity} for `x // 2`, and {0.5, 6} for `x // 2 % 3`.
typedef struct {
  double step, period;
} Motion;

typedef struct {
  Motion *motions;    // by axis
  const Poly *extent; // of the tensor
  double size;        // its value
  double pitch;       // bytes
  int alignment;      // bytes, of every offset that this dimension and the slower ones make
  const Poly *base;   // the subscript without its halo
  double low, high;   // what constants and unrolled indices add to that: the halo
  double walk;        // how much further the steps of a sliding window take it
} Stride;

typedef enum { ROUTE_LOAD, ROUTE_STAGED, ROUTE_STORE, ROUTE_ATOMIC, ROUTE_BINNED } Route;

// The nearest level that a tensor stays in while the kernel runs.
typedef enum { HOME_MEMORY, HOME_L2, HOME_L1 } Home;

// The reads of a tensor that differ only by constants, or one store.
typedef struct {
  const Tensor *tensor;
  Route route;
  int bytes;       // of an element
  int rank;        // with one more Stride after these, for the alignment of the tensor itself
  Stride *strides; // the contiguous one first
  bool *uses;      // by axis
  bool *computes;  // by axis: whether it moves a subscript that is computed, as `i32(x * scale)` is
  bool is_looked_up; // some subscript is read from an array
  bool is_padded;    // with `??` or an edge rule, so each load tests its subscripts
  bool divides;      // some subscript takes a division
  double elements;   // that one point touches in one step
  double places;     // apart from each other, that unrolled indices look up
  double steps;      // of a sliding window, in each of which it is made again
  Home home;
} PatternAccess;

// The arithmetic that depends on just these axes.
typedef struct {
  bool *uses;
  double instructions;
} Arithmetic;

typedef struct {
  int axes;
  double *extents;
  LIST(PatternAccess) accesses;
  LIST(Arithmetic) arithmetic;
  // By axis: whether neighbouring points read some of the same elements of a window, and whether
  // they share any elements or lines at all.
  bool *has_halo, *has_reuse;
  // By axis: the instructions of a point that the one before it has computed too, as a blur of a
  // blur has.
  double *inherited;
  int open_axes;       // whose extents the code does not know
  bool has_lookups;    // some subscript is read from an array, so loads wait for loads
  bool has_checks;     // some subscript is tested in the kernel
  double window_steps; // that a sliding window takes; or 1
  double *room;        // four numbers for each axis, for whoever prices a tiling
} Pattern;

// What a kernel does at each point of its axes.
typedef struct {
  AxisList axes;  // fastest first
  TermList terms; // effects or values, in the order that they run
  // A long sliding window, or null; and how much of each of its indices one step takes.
  const Term *sliding;
  const int *steps;
  TensorList staged, binned; // read through shared tiles, and gathered in private bins
} PatternSource;

Pattern pattern_create(Gauge *gauge, const PatternSource *source);

// Some points: so many along each axis, so far apart.
typedef struct {
  const double *counts, *spacings; // null spacings are all 1
} Points;

// Stretches of memory that lie at least a granule apart.
typedef struct {
  double count, bytes;
  int alignment; // of their starts
} Runs;

typedef enum {
  COVER_ELEMENT, // one instruction's
  COVER_HALO,    // with the halo
  COVER_WALK,    // in every step
} Cover;

Runs access_runs(const Pattern *pattern, const PatternAccess *access, Points points, Cover cover,
                 int granule);

#endif
