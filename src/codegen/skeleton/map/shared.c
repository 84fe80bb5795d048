// Staging a map's tiles. The threads take a tile's chunks in turn, along its contiguous axis, and
// each has all of its loads in flight before it stores any.
#include "base/integer.h"
#include "codegen/skeleton/map/parts.h"
#include "codegen/tile/window.h"

typedef struct {
  const SharedTile *tile;
  Memory *shared;
  int threads;
  int per_row, chunks;
} Stager;

static const Value *tile_element(Builder *b, const Stager *stager, const Poly *row,
                                 const Poly *column) {
  return value_element(b, stager->shared,
                       POLYS(row, swizzle_column(stager->tile->swizzle, row, column)));
}

static void fetch_chunk(Scope *scope, const Stager *stager, const Poly *chunk, Memory *staged,
                        const Poly *slot) {
  Builder *b = scope_builder(scope);
  const Footprint *footprint = &stager->tile->footprint;
  const Poly *subscripts[MAX_RANK];
  const Poly *rest = poly_div_int(chunk, stager->per_row);
  for (int d = footprint->rank - 1; d >= 0; d--) {
    int64_t extent = footprint_extent(footprint, d);
    const Poly *offset = poly_mul_int(poly_mod_int(chunk, stager->per_row), stager->tile->width);
    if (d < footprint->rank - 1) {
      offset = poly_mod_int(rest, extent);
      rest = poly_div_int(rest, extent);
    }
    const Poly *corner =
        poly_add_int(scope_poly(scope, footprint->dims[d].origin), footprint->dims[d].low);
    subscripts[d] =
        build_index(b, d == footprint->rank - 1 ? "column" : "row", poly_add(corner, offset));
  }
  window_fetch(scope, footprint, subscripts, stager->tile->width, staged, POLYS(slot),
               build_int(b, 0));
}

// Padding may leave rows less aligned than the chunks are, and then a chunk is stored in pieces.
static void store_chunk(Builder *b, const Stager *stager, const Poly *chunk, Memory *staged,
                        const Poly *slot) {
  const SharedTile *tile = stager->tile;
  int piece = (int)int_gcd(tile->pitch, tile->width);
  if (piece * type_bytes(staged->type) < 4) piece = 1;
  const Poly *step = build_slot(b, "e", build_int(b, tile->width / piece));
  const Poly *within = poly_mul_int(step, piece);
  const Poly *column =
      poly_add(poly_mul_int(poly_mod_int(chunk, stager->per_row), tile->width), within);
  build_for_slot(b, step);
  build_copy(b, tile_element(b, stager, poly_div_int(chunk, stager->per_row), column),
             value_element(b, staged, POLYS(slot, within)), piece);
  build_end(b);
}

static void copy_tile(Scope *scope, const Stager *stager) {
  Builder *b = scope_builder(scope);
  const SharedTile *tile = stager->tile;
  int64_t in_flight = int_min(int_ceil_div(stager->chunks, stager->threads), STAGED_IN_FLIGHT);
  const Poly *round = build_for(b, "first", build_int(b, 0), build_int(b, stager->chunks),
                                build_int(b, in_flight * stager->threads), UNROLL_NEVER);
  const char *name = tensor_register_name(builder_arena(b), tile->footprint.tensor);
  // Chunks outside the tensor are stored too, so they start as zeros.
  Memory *staged = build_registers(b, name, stager->shared->type,
                                   POLYS(build_int(b, in_flight), build_int(b, tile->width)),
                                   value_int(b, stager->shared->type, 0));
  const Poly *slot = build_slot(b, "turn", build_int(b, in_flight));
  const Poly *chunk =
      poly_add(poly_add(round, poly_mul_int(slot, stager->threads)), build_thread_number(b, false));
  for (int is_storing = 0; is_storing < 2; is_storing++) {
    build_for_slot(b, slot);
    build_if(b, value_less(b, chunk, build_int(b, stager->chunks)));
    if (is_storing)
      store_chunk(b, stager, chunk, staged, slot);
    else
      fetch_chunk(scope, stager, chunk, staged, slot);
    build_end(b);
    build_end(b);
  }
  build_end(b);
}

static void bind_reads(Scope *scope, const Stager *stager) {
  const Footprint *footprint = &stager->tile->footprint;
  int last = footprint->rank - 1;
  for (int i = 0; i < footprint->reads.count; i++) {
    const FootprintRead *read = &footprint->reads.items[i];
    const Poly *row = build_int(scope_builder(scope), 0);
    for (int d = 0; d < last; d++)
      row = poly_add(poly_mul_int(row, footprint_extent(footprint, d)),
                     poly_add_int(read->offsets[d], -footprint->dims[d].low));
    const Poly *column = poly_add_int(read->offsets[last], -footprint->dims[last].low);
    scope_bind_copy(scope, read->read, stager->shared,
                    POLYS(row, swizzle_column(stager->tile->swizzle, row, column)));
  }
}

void map_stage_tiles(Scope *scope, const Group *group, const PolyList *origins) {
  Builder *b = scope_builder(scope);
  const MapPlan *map = group->map;
  for (int i = 0; i < origins->count; i++)
    scope_bind_index(scope, map->corners.items[i], origins->items[i]);
  for (int i = 0; i < map->tiles.count; i++) {
    const SharedTile *tile = &map->tiles.items[i];
    const Tensor *tensor = tile->footprint.tensor;
    Stager stager = {tile, .threads = layout_threads(&group->layout)};
    stager.per_row =
        (int)footprint_extent(&tile->footprint, tile->footprint.rank - 1) / tile->width;
    stager.chunks = stager.per_row * tile->rows;
    stager.shared =
        build_shared(b, text_format(builder_arena(b), "%s_tile", tensor->name), tensor->type,
                     POLYS(build_int(b, tile->rows), build_int(b, tile->pitch)), 0);
    build_blank_line(b);
    build_comment(b, "The block copies its tile of %s, along the axis that is contiguous there.",
                  tensor->name);
    copy_tile(scope, &stager);
    bind_reads(scope, &stager);
  }
  build_barrier(b);
  build_blank_line(b);
}
