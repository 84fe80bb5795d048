// Two views share a byte when the distance between their lowest addresses can be made up of whole
// steps along their axes. That is a bounded knapsack problem, hard in general. For slices of one
// dense array, though, each step dwarfs the ones below it, so a search from the longest step down
// has only a branch or two at each level.
#include "ir/view.h"

#include <stdlib.h>

#include "base/integer.h"

// The search gives up after this many branches, about a millisecond.
enum { SEARCH_BUDGET = 100000 };

static int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t view_count(const View *view, int rank) { return int_product(view->shape, rank); }

void view_make_contiguous(View *view, int rank) {
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    view->strides[axis] = stride;
    stride = saturating_product(stride, view->shape[axis]);
  }
}

bool view_is_addressable(const View *view, const Array *array) {
  int64_t most = VIEW_MOST_BYTES / type_bytes(array->type), reach = 0;
  int64_t count = view_count(view, array->rank);
  if (count == 0) return true;
  for (int axis = 0; axis < array->rank && reach <= most; axis++) {
    if (view->strides[axis] == INT64_MIN) return false;
    int64_t length = saturating_product(llabs(view->strides[axis]), view->shape[axis] - 1);
    reach += int_min(length, most + 1);
  }
  return count <= most && reach <= most;
}

// Up to `most` steps of `length`, which is positive.
typedef struct {
  int64_t length, most;
} Stride;

// Longest first, with those of one length merged.
typedef struct {
  Stride items[2 * MAX_RANK + 1];
  int count;
} Strides;

static void add_stride(Strides *strides, int64_t length, int64_t most) {
  if (length == 0 || most == 0) return;
  int at = 0;
  while (at < strides->count && strides->items[at].length > length) at++;
  if (at < strides->count && strides->items[at].length == length) {
    strides->items[at].most += most;
    return;
  }
  for (int i = strides->count++; i > at; i--) strides->items[i] = strides->items[i - 1];
  strides->items[at] = (Stride){length, most};
}

bool view_may_overlap_itself(const View *view, int rank) {
  if (view_count(view, rank) == 0) return false;
  for (int axis = 0; axis < rank; axis++) {
    if (view->shape[axis] == 1) continue;
    int64_t step = llabs(view->strides[axis]), reach_below = 0;
    for (int other = 0; other < rank; other++)
      if (other != axis && llabs(view->strides[other]) <= step)
        reach_below += llabs(view->strides[other]) * (view->shape[other] - 1);
    if (step <= reach_below) return true;
  }
  return false;
}

// The addresses of a view's first and last bytes.
typedef struct {
  uintptr_t low, high;
} Extent;

static Extent extent_of(const View *view, const Array *array) {
  int64_t element = type_bytes(array->type);
  Extent extent = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)element - 1};
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t reach = view->strides[axis] * (view->shape[axis] - 1) * element;
    *(reach < 0 ? &extent.low : &extent.high) += (uintptr_t)reach;
  }
  return extent;
}

static void add_strides(Strides *strides, const View *view, const Array *array) {
  int64_t element = type_bytes(array->type);
  for (int axis = 0; axis < array->rank; axis++)
    add_stride(strides, llabs(view->strides[axis]) * element, view->shape[axis] - 1);
  add_stride(strides, 1, element - 1);
}

// Whether the strides from `level` on, which go `reach` in all, can go exactly `distance`.
static bool can_go(const Strides *strides, int level, int64_t distance, int64_t reach,
                   int *budget) {
  if (level == strides->count) return distance == 0;
  Stride stride = strides->items[level];
  reach -= stride.length * stride.most;
  int64_t fewest = int_ceil_div(int_max(distance - reach, 0), stride.length);
  for (int64_t steps = int_min(stride.most, distance / stride.length); steps >= fewest; steps--)
    if (--*budget < 0 ||
        can_go(strides, level + 1, distance - steps * stride.length, reach, budget))
      return true;
  return false;
}

bool view_may_overlap(const View *a, const Array *of_a, const View *b, const Array *of_b) {
  if (view_count(a, of_a->rank) == 0 || view_count(b, of_b->rank) == 0) return false;
  Extent first = extent_of(a, of_a), second = extent_of(b, of_b);
  if (first.high < second.low || second.high < first.low) return false;

  // A shared byte is some steps up from the bottom of `a`, and some down from the top of `b`.
  Strides strides = {0};
  add_strides(&strides, a, of_a);
  add_strides(&strides, b, of_b);
  int64_t reach = (int64_t)((first.high - first.low) + (second.high - second.low));
  int budget = SEARCH_BUDGET;
  return can_go(&strides, 0, (int64_t)(second.high - first.low), reach, &budget);
}
