// A Tensor is an array as the planner sees it: one of the signature's, or a buffer in scratch.
#ifndef PLAN_TENSOR_H
#define PLAN_TENSOR_H

#include "ir/poly.h"

typedef struct Tensor {
  int id; // its place in Plan.tensors; -1 for a handle (rows.h)
  const char *name;
  Type type;
  int rank;
  const Poly *dims[MAX_RANK];    // it is empty if one is negative
  const Poly *strides[MAX_RANK]; // in elements
  const Array *array;            // in the signature, or null
  const Symbol *address;         // of a signature array
  const Symbol *loop;            // the counter of the loop that declares a temporary, or null
  bool is_dense;                 // its strides are the row-major ones
  bool is_small;                 // it spans at most 2^30 elements
  bool is_local;                 // it lives only in the registers of one group
  bool gives_tickets;            // a TERM_TICKET changes it, so it is never inlined
  bool ends_loop;                // it is a Task.goes_on, so it is always live and never inlined
  bool is_table;                 // a rewrite made it to be looked up, so it is never inlined
  const Poly *scratch_offset;    // in bytes, for one that is in scratch
  // Of one that is a slice of a buffer, and another in each iteration of a loop on the host: that
  // buffer, and its bytes into it. It is always stored.
  struct Tensor *whole;
  const Poly *slice_offset;
} Tensor;
typedef LIST(Tensor *) TensorList;

// Gives it these dimensions, of its rank, and the row-major strides.
void tensor_set_shape(Algebra *algebra, Tensor *tensor, const Poly *const *dims);
// The offset of an element, in elements.
const Poly *tensor_offset(Algebra *algebra, const Tensor *tensor, const Poly *const *subscripts);
const Poly *tensor_elements(Algebra *algebra, const Tensor *tensor);
// The bytes that its first element is known to be aligned to; see class_align_tensor().
int tensor_alignment(const Tensor *tensor);

#endif
