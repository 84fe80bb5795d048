// Where the elements of a View lie in memory.
#ifndef IR_VIEW_H
#define IR_VIEW_H

#include "ir/arguments.h"

// No array has more bytes than this, or reaches further from its first element. It is beyond any
// machine's memory, and leaves room to add and subtract a few offsets without overflow.
#define VIEW_MOST_BYTES (INT64_C(1) << 56)

// The number of elements, saturating at INT64_MAX. No dimension may be negative.
int64_t view_count(const View *view, int rank);

static inline void *view_element(const View *view, const Array *array, const int64_t *at) {
  int64_t offset = 0;
  for (int axis = 0; axis < array->rank; axis++) offset += at[axis] * view->strides[axis];
  return (char *)view->data + offset * type_bytes(array->type);
}

// Sets the row-major strides of its shape, saturating at INT64_MAX.
void view_make_contiguous(View *view, int rank);

// Whether it stays within VIEW_MOST_BYTES, as the two functions below need.
bool view_is_addressable(const View *view, const Array *array);

// False is certain. True is too, except for layouts far stranger than slices, transposes and
// reversals of dense arrays.
bool view_may_overlap_itself(const View *view, int rank);
bool view_may_overlap(const View *a, const Array *of_a, const View *b, const Array *of_b);

#endif
