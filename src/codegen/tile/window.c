#include "codegen/tile/window.h"

static const Value *register_at(Builder *b, Memory *registers, PolyList row, const Poly *column) {
  LIST_DETACH(&row);
  LIST_PUSH(builder_arena(b), &row, column);
  return value_element(b, registers, row);
}

// Whether the edge rule must be applied to each element of a chunk, and not to the whole.
static bool has_edge_in_chunks(const FootprintDimension *last, int width) {
  bool wraps_whole = last->edge == EDGE_WRAP && poly_alignment(last->size, width) == width;
  return last->edge != EDGE_NONE && width > 1 && !wraps_whole;
}

void window_fetch(Scope *scope, const Footprint *footprint, const Poly *const *subscripts,
                  int width, Memory *registers, PolyList row, const Poly *column) {
  Builder *b = scope_builder(scope);
  Memory *global = scope_memory(scope, footprint->tensor);
  const FootprintDimension *last = &footprint->dims[footprint->rank - 1];
  bool has_edge = has_edge_in_chunks(last, width);
  const Poly *start = build_int(b, 0), *first = NULL;
  const Value *is_inside = value_int(b, TYPE_BOOL, true);
  for (int d = 0; d < footprint->rank; d++) {
    const FootprintDimension *dimension = &footprint->dims[d];
    first = subscripts[d];
    if (dimension == last && has_edge) break;
    first = edge_apply(dimension->edge, first, dimension->size);
    is_inside = value_and(b, is_inside, value_within(b, first, dimension->size));
    if (dimension != last) start = poly_add(start, poly_mul(first, dimension->stride));
  }
  build_if(b, is_inside);
  build_if(b, value_and(b, has_edge ? value_less(b, build_int(b, -1), first) : NULL,
                        value_less(b, poly_add_int(first, width - 1), last->size)));
  build_copy(b, register_at(b, registers, row, column),
             value_element(b, global, POLYS(poly_add(start, poly_mul(first, last->stride)))),
             width);
  build_else(b);
  const Poly *lane = build_slot(b, "e", build_int(b, has_edge ? width : width - 1));
  const Poly *at = edge_apply(has_edge ? last->edge : EDGE_NONE, poly_add(first, lane), last->size);
  build_for_slot(b, lane);
  build_if(b, value_within(b, at, last->size));
  build_store(b, register_at(b, registers, row, poly_add(column, lane)),
              value_element(b, global, POLYS(poly_add(start, poly_mul(at, last->stride)))));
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

// Whether it takes arithmetic to get from each row to the next, and not just to a few of them.
static bool has_open_steps(const Footprint *footprint) {
  int fastest = footprint->rank - 2;
  while (fastest > 0 && footprint_extent(footprint, fastest) == 1) fastest--;
  return !poly_is_known(footprint->dims[fastest].stride, NULL);
}

// Whether guarding each chunk costs more than a branch around them all. It does if a chunk might
// straddle the end of a row, or takes arithmetic to find from the one before. With neither, a small
// padded window still gains a fifth on an H100; a large one is better fetched as it is needed.
static bool has_costly_guards(const Footprint *footprint, int dimension, int width) {
  enum { SMALL_WINDOW_BYTES = 256 };
  const FootprintDimension *own = &footprint->dims[dimension];
  if (dimension == footprint->rank - 1)
    return has_edge_in_chunks(own, width) || poly_alignment(own->size, width) < width;
  bool has_one_chunk = footprint_extent(footprint, footprint->rank - 1) == width;
  bool is_small =
      footprint_elements(footprint) * type_bytes(footprint->tensor->type) <= SMALL_WINDOW_BYTES;
  return has_one_chunk && footprint_extent(footprint, dimension) > 1 &&
         ((is_small && footprint->fill) || has_open_steps(footprint));
}

// Branches keep loads from being in flight together, so a window is fetched without them where this
// holds. It is true if there would be none.
static const Value *is_clear_of_ends(Builder *b, const Footprint *footprint, int width) {
  const Value *is_clear = value_int(b, TYPE_BOOL, true);
  for (int d = 0; d < footprint->rank; d++) {
    const FootprintDimension *own = &footprint->dims[d];
    bool is_tested = has_costly_guards(footprint, d, width);
    for (int i = 0; i < footprint->outer.count; i++)
      is_tested &= !poly_uses(own->origin, footprint->outer.items[i]);
    if (!is_tested) continue;
    is_clear = value_and(b, is_clear,
                         value_less(b, build_int(b, -1), poly_add_int(own->origin, own->low)));
    is_clear =
        value_and(b, is_clear, value_less(b, poly_add_int(own->origin, own->high), own->size));
  }
  return is_clear;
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
      build_registers(b, scope_window_name(scope, tensor), tensor->type, dims, outside);
  const Value *is_clear = clears || footprint.dims[last].edge
                              ? is_clear_of_ends(b, &footprint, width)
                              : value_int(b, TYPE_BOOL, true);
  for (int copy = 0; build_both(b, is_clear, copy); copy++) {
    for (int i = 0; i < row.count; i++) build_for_slot(b, row.items[i]);
    build_for_slot(b, chunk);
    window_fetch(scope, &footprint, subscripts, width, registers, row, poly_mul_int(chunk, width));
    for (int i = 0; i <= row.count; i++) build_end(b);
  }
  bind_reads(scope, &footprint, registers);
}
