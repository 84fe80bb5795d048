#include "plan/ir/tensor.h"

#include "base/integer.h"
#include "ir/launch.h"

void tensor_set_shape(Algebra *algebra, Tensor *tensor, const Poly *const *dims) {
  const Poly *stride = poly_int(algebra, 1);
  for (int d = tensor->rank - 1; d >= 0; d--) {
    tensor->dims[d] = dims[d];
    tensor->strides[d] = stride;
    stride = poly_mul(stride, dims[d]);
  }
}

const Poly *tensor_offset(Algebra *algebra, const Tensor *tensor, const Poly *const *subscripts) {
  const Poly *offset = poly_int(algebra, 0);
  if (tensor->is_dense) {
    // Horner's form lets the algebra put the parts of a merged index back together as it goes.
    for (int d = 0; d < tensor->rank; d++)
      offset = poly_add(poly_mul(offset, tensor->dims[d]), subscripts[d]);
    return offset;
  }
  for (int d = 0; d < tensor->rank; d++)
    offset = poly_add(offset, poly_mul(subscripts[d], tensor->strides[d]));
  return offset;
}

const Poly *tensor_elements(Algebra *algebra, const Tensor *tensor) {
  const Poly *elements = poly_int(algebra, 1);
  for (int d = 0; d < tensor->rank; d++) {
    // A call in which a signature array has a negative dimension is refused before it gets here.
    const Poly *dim = tensor->dims[d];
    elements = poly_mul(elements, tensor->array ? dim : poly_max(dim, poly_int(algebra, 0)));
  }
  return elements;
}

int tensor_alignment(const Tensor *tensor) {
  if (!tensor->address) return SCRATCH_ALIGNMENT;
  return (int)int_max(tensor->address->multiple_of, type_bytes(tensor->type));
}
