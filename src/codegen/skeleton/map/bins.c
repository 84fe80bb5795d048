// Private bins. A block combines its points in shared memory, and then makes one global atomic for
// each bin that it touched. The copies of a bin lie side by side and each lane has its own, so even
// data that all falls in one bin spreads over the banks.
#include "codegen/skeleton/map/parts.h"

static const Value *identity(Builder *b, const PrivateBins *bins) {
  return partial_identity(b, bins->store->store.monoid, bins->type).value;
}

static const Poly *open_bin_loop(Scope *scope, const PrivateBins *bins, int per_bin, int threads) {
  Builder *b = scope_builder(scope);
  return build_for(b, "bin", build_thread_index(b, 0), poly_mul_int(bins->elements, per_bin),
                   build_int(b, threads), UNROLL_AUTO);
}

Memory *map_open_bins(Scope *scope, const PrivateBins *bins, int slice_axes, int threads) {
  Builder *b = scope_builder(scope);
  const Term *place = bins->store->store.place;
  const Tensor *tensor = place->read.tensor;
  const Poly *copies = build_constant(b, "COPIES", bins->copies);
  Memory *shared = build_shared(b, text_format(builder_arena(b), "%s_bins", tensor->name),
                                bins->type, POLYS(poly_mul_int(copies, bins->capacity)), 0);
  const Poly *bin = open_bin_loop(scope, bins, bins->copies, threads);
  build_store(b, value_element(b, shared, POLYS(bin)), identity(b, bins));
  build_end(b);
  const Poly *within[MAX_RANK];
  for (int d = 0; d < tensor->rank; d++)
    within[d] = d < slice_axes ? build_int(b, 0) : place->read.subscripts[d];
  const Poly *offset = tensor_offset(builder_algebra(b), tensor, within);
  const Poly *own = build_index(b, "copy", poly_mod(build_thread_index(b, 0), copies));
  scope_bind_place(scope, place, shared, POLYS(poly_add(poly_mul(offset, copies), own)));
  return shared;
}

void map_merge_bins(Scope *scope, const PrivateBins *bins, Memory *shared, const Poly *slice,
                    int threads) {
  Builder *b = scope_builder(scope);
  Monoid monoid = bins->store->store.monoid;
  const Poly *copies = build_constant(b, "COPIES", bins->copies);
  const Poly *bin = open_bin_loop(scope, bins, 1, threads);
  Partial total = partial_declare(b, "total", monoid, shared->type);
  const Poly *turn = build_slot(b, "turn", copies);
  build_for_slot(b, turn);
  // Neighbouring threads start at different copies, and so in different banks.
  const Poly *at = poly_add(poly_mul(bin, copies), poly_mod(poly_add(bin, turn), copies));
  partial_combine(b, monoid, total, (Partial){value_element(b, shared, POLYS(at)), NULL}, false);
  build_end(b);
  build_if(b, value_binary(b, OP_NOT_EQUAL, total.value, identity(b, bins)));
  Memory *target = scope_memory(scope, bins->store->store.place->read.tensor);
  const Poly *offset = poly_add(poly_mul(slice, bins->elements), bin);
  build_atomic(b, monoid, value_element(b, target, POLYS(offset)),
               value_cast(b, total.value, target->type));
  build_end(b);
  build_end(b);
}
