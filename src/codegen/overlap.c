// How a kernel starts in a chain of dependent launches.
#include "codegen/tile/lower.h"

// Its elements fill a stretch of memory only if the strides are dense, which the kernel may not
// know.
static void prefetch_slab(Scope *scope, Slab slab) {
  Builder *b = scope_builder(scope);
  const Tensor *tensor = slab.read->read.tensor;
  const Poly *first[MAX_RANK], *count = build_int(b, 1), *span = count;
  const Value *is_there = NULL;
  for (int axis = 0; axis < tensor->rank; axis++) {
    const Poly *dim = tensor->dims[axis];
    first[axis] = axis < slab.fixed ? slab.read->read.subscripts[axis] : build_int(b, 0);
    is_there = value_and(b, is_there, value_within(b, first[axis], dim));
    if (axis < slab.fixed) continue;
    count = poly_mul(count, dim);
    span = poly_add(span, poly_mul(poly_add_int(dim, -1), tensor->strides[axis]));
  }
  if (span != count)
    is_there = value_and(b, is_there,
                         value_binary(b, OP_EQUAL, value_index(b, span), value_index(b, count)));
  build_if(b, is_there);
  build_call(b, "hd_prefetch_share", NO_POLYS,
             VALUES(value_address(b, scope_element(scope, tensor, first)), value_index(b, count)));
  build_end(b);
}

void lower_dependent_start(Scope *scope, SlabList prefetched) {
  for (int i = 0; i < prefetched.count; i++) prefetch_slab(scope, prefetched.items[i]);
  build_wait_for_previous(scope_builder(scope));
}
