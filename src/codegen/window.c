#include "codegen/window.h"

static const Value *register_at(Builder *b, Memory *registers, PolyList row, const Poly *column) {
  LIST_DETACH(&row);
  LIST_PUSH(builder_arena(b), &row, column);
  return value_element(b, registers, row);
}

void window_fetch(Scope *scope, const Footprint *footprint, const Poly *const *subscripts,
                  int width, Memory *registers, PolyList row, const Poly *column) {
  Builder *b = scope_builder(scope);
  Memory *global = scope_memory(scope, footprint->tensor);
  const Poly *offset = build_int(b, 0);
  const Value *is_inside = NULL;
  for (int d = 0; d < footprint->rank; d++) {
    offset = poly_add(offset, poly_mul(subscripts[d], footprint->dims[d].stride));
    is_inside = value_and(b, is_inside, value_within(b, subscripts[d], footprint->dims[d].size));
  }
  const FootprintDimension *last = &footprint->dims[footprint->rank - 1];
  const Poly *first = subscripts[footprint->rank - 1];
  build_if(b, is_inside);
  build_if(b, value_less(b, poly_add_int(first, width - 1), last->size));
  build_copy(b, register_at(b, registers, row, column), value_element(b, global, POLYS(offset)),
             width);
  build_else(b);
  const Poly *lane = build_slot(b, "e", build_int(b, width - 1));
  build_for_slot(b, lane);
  build_if(b, value_less(b, poly_add(first, lane), last->size));
  build_store(b, register_at(b, registers, row, poly_add(column, lane)),
              value_element(b, global, POLYS(poly_add(offset, poly_mul(lane, last->stride)))));
  for (int i = 0; i < 4; i++) build_end(b);
}

// The register array leaves out dimensions of one element, except the last.
static bool is_kept(const Footprint *footprint, int dimension) {
  return dimension == footprint->rank - 1 || footprint_extent(footprint, dimension) > 1;
}

static void bind_reads(Scope *scope, const Footprint *footprint, Memory *registers) {
  Arena *arena = builder_arena(scope_builder(scope));
  for (int i = 0; i < footprint->reads.count; i++) {
    const FootprintRead *read = &footprint->reads.items[i];
    PolyList indices = {0};
    for (int n = 0; n < footprint->outer.count; n++)
      LIST_PUSH(arena, &indices, footprint->outer.items[n]->poly);
    for (int d = 0; d < footprint->rank; d++)
      if (is_kept(footprint, d))
        LIST_PUSH(arena, &indices, poly_add_int(read->offsets[d], -footprint->dims[d].low));
    scope_bind_copy(scope, read->read, registers, indices);
    if (read->padded) scope_bind_copy(scope, read->padded, registers, indices);
  }
}

void window_load(Scope *scope, Footprint footprint, int vector, bool clears) {
  Builder *b = scope_builder(scope);
  Arena *arena = builder_arena(b);
  int width = footprint_align(&footprint, vector);
  int last = footprint.rank - 1;
  PolyList dims = {0};
  PolyList row = {0};
  Table walked = {.arena = arena};
  for (int i = 0; i < footprint.outer.count; i++) {
    const Symbol *outer = footprint.outer.items[i];
    LIST_PUSH(arena, &dims, poly_add_int(outer->high, 1));
    LIST_PUSH(arena, &row, build_slot(b, outer->name, dims.items[i]));
    table_put_pointer(&walked, outer, row.items[i]);
  }
  const Poly *chunk =
      build_slot(b, "column", build_int(b, footprint_extent(&footprint, last) / width));
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < footprint.rank; d++) {
    const Poly *extent = build_int(b, footprint_extent(&footprint, d));
    const Poly *step = d == last ? poly_mul_int(chunk, width)
                                 : build_slot(b, d == last - 1 ? "row" : "plane", extent);
    if (is_kept(&footprint, d)) LIST_PUSH(arena, &dims, extent);
    if (is_kept(&footprint, d) && d < last) LIST_PUSH(arena, &row, step);
    const Poly *origin = poly_substitute(footprint.dims[d].origin, &walked);
    subscripts[d] = poly_add(poly_add_int(origin, footprint.dims[d].low), step);
  }
  const Tensor *tensor = footprint.tensor;
  const Value *outside = footprint.fill ? lower_term(scope, footprint.fill)
                         : clears       ? value_int(b, tensor->type, 0)
                                        : NULL;
  Memory *registers =
      build_registers(b, tensor_register_name(arena, tensor), tensor->type, dims, outside);
  for (int i = 0; i < row.count; i++) build_for_slot(b, row.items[i]);
  build_for_slot(b, chunk);
  window_fetch(scope, &footprint, subscripts, width, registers, row, poly_mul_int(chunk, width));
  for (int i = 0; i <= row.count; i++) build_end(b);
  bind_reads(scope, &footprint, registers);
}
