// The pattern of a map's accesses and operations, in numbers and apart from any tiling: strides,
// halos, alignment, and the axes along which something is the same and so can be reused. From it,
// what a thread, a warp or a block touches takes only arithmetic.
#ifndef PLAN_MAP_PATTERN_H
#define PLAN_MAP_PATTERN_H

#include "plan/analysis/work.h"

// How a subscript moves along one axis: by `step` for each point, through `period` values at most.
// It is {2, infinity} for `2 * x + 1`, {0.5, infinity} for `x // 2`, and {1, 2} for `x % 2`.
typedef struct {
  double step, period;
} Motion;

typedef struct {
  Motion *motions;  // by axis
  double size;      // of the tensor
  double pitch;     // bytes
  int alignment;    // bytes, of every offset that this dimension and the slower ones make
  const Poly *base; // the subscript without its halo
  double low, high; // what constants and unrolled indices add to that: the halo
  double walk;      // how much further the steps of a sliding window take it
} Stride;

typedef enum { ROUTE_LOAD, ROUTE_STAGED, ROUTE_STORE, ROUTE_ATOMIC, ROUTE_BINNED } Route;

// The reads of a tensor that differ only by constants, or one store.
typedef struct {
  const Tensor *tensor;
  Route route;
  int bytes;         // of an element
  int rank;          // with one more Stride after these, for the alignment of the tensor itself
  Stride *strides;   // the contiguous one first
  bool *uses;        // by axis
  bool is_looked_up; // some subscript is read from an array
  bool divides;      // some subscript takes a division
  double elements;   // that one point touches in one step
  double steps;      // of a sliding window, in each of which it is made again
} MapAccess;

// The arithmetic that depends on just these axes.
typedef struct {
  bool *uses;
  double instructions;
} Arithmetic;

typedef struct {
  int axes;
  double *extents;
  LIST(MapAccess) accesses;
  LIST(Arithmetic) arithmetic;
  // By axis: whether neighbouring points read some of the same elements of a window, and whether
  // they share any elements or lines at all.
  bool *has_halo, *has_reuse;
  // By axis: the instructions of a point that the one before it has computed too, as a blur of a
  // blur has.
  double *inherited;
  int open_axes;       // whose extents the code does not know
  bool has_lookups;    // some subscript is read from an array, so loads wait for loads
  double window_steps; // that a sliding window takes; or 1
  double *room;        // four numbers for each axis, for whoever prices a tiling
} Pattern;

// The group is not serial, and needs only its tiling's axes. `staged` are the tensors that go
// through shared tiles.
Pattern pattern_create(Gauge *gauge, const Group *group, const TensorList *staged);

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

Runs access_runs(const Pattern *pattern, const MapAccess *access, Points points, Cover cover,
                 int granule);

#endif
