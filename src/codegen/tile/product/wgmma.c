// A warpgroup's products by wgmma, which reads a tile through a descriptor.
#include "codegen/tile/collective.h"
#include "codegen/tile/hopper/calls.h"
#include "codegen/tile/product/product.h"

enum { SLICE_BYTES = 32 }; // of the reduction, in one instruction

// ---- Descriptors ----

static Type format_of(const Matrix *matrix) { return matrix->tile.memory->type; }

static int line_bytes(const Matrix *matrix) {
  return shared_tile_columns(&matrix->tile) * type_bytes(format_of(matrix));
}

typedef struct {
  const Poly *panel, *line;
} Place;

// Where a multiple of 64 rows or columns lies.
static Place place_of(const Matrix *matrix, const Poly *side) {
  const Poly *zero = poly_int(side->algebra, 0);
  if (!matrix->crosses) return (Place){.line = side, .panel = zero};
  return (Place){.line = zero, .panel = poly_div_int(side, shared_tile_columns(&matrix->tile))};
}

static const Value *describe(Builder *b, const Matrix *matrix) {
  if (matrix->held) return NULL;
  int panel_bytes = matrix->crosses ? matrix->tile.panel_lines * line_bytes(matrix) : 0;
  Place place = place_of(matrix, matrix->first);
  const Value *descriptor =
      value_call(b, TYPE_U64, "hd_describe_tile",
                 POLYS(build_int(b, line_bytes(matrix)), build_int(b, panel_bytes)),
                 VALUES(shared_tile_address(b, &matrix->tile, place.panel, place.line)));
  return build_let(b, text_format(builder_arena(b), "%s_now", matrix->tile.name), descriptor);
}

// What one instruction takes of a factor: registers, or a descriptor that is moved on.
static const Value *slice_of(Builder *b, const Matrix *matrix, const Value *descriptor, int piece,
                             const Poly *side, const Poly *slice) {
  if (matrix->held)
    return value_element(b, matrix->held,
                         matrix->held->rank > 2 ? POLYS(slice, build_int(b, piece)) : POLYS(slice));
  Place place = place_of(matrix, side);
  const Poly *panel = poly_add_int(place.panel, (int64_t)piece * matrix->piece_panels);
  const Poly *line = place.line, *within = build_int(b, 0);
  int per_line = line_bytes(matrix) / SLICE_BYTES;
  if (matrix->crosses) {
    line = poly_mul_int(slice, SLICE_BYTES / type_bytes(format_of(matrix)));
  } else {
    panel = poly_add(panel, poly_div_int(slice, per_line));
    within = poly_mul_int(poly_mod_int(slice, per_line), SLICE_BYTES);
  }
  line = poly_add(poly_mul_int(panel, matrix->tile.panel_lines), line);
  const Poly *bytes = poly_add(poly_mul_int(line, line_bytes(matrix)), within);
  return value_call(b, TYPE_U64, "hd_tile_at", NO_POLYS, VALUES(descriptor, value_index(b, bytes)));
}

// ---- Issuing ----

static const char *instruction_name(Arena *arena, const Product *product) {
  const Matrix *rows = &product->rows, *columns = &product->columns;
  const char *format = type_name(format_of(columns));
  if (rows->held)
    return text_format(arena, "hd_wgmma_chained<hd_format::%s, %d>", format, columns->crosses);
  if (format_of(rows) != format_of(columns))
    format = text_format(arena, "%s_%s", type_name(format_of(rows)), format);
  int width = 2 * (int)poly_interval(product->sums->dims[product->sums->rank - 1]).high;
  return text_format(arena, "hd_wgmma_%d<hd_format::%s, %d, %d>", width, format, rows->crosses,
                     columns->crosses);
}

typedef struct {
  const Value *rows, *columns;
} Descriptors;

static void issue(Builder *b, const Product *product, Descriptors descriptors) {
  const Matrix *rows = &product->rows, *columns = &product->columns;
  const Poly *zero = build_int(b, 0);
  int slices = product->depth * type_bytes(format_of(columns)) / SLICE_BYTES;
  bool has_bands = product->sums->rank > 1;
  const Poly *slice = build_slot(b, "slice", build_int(b, slices));
  const Poly *band = build_slot(b, "band", has_bands ? product->sums->dims[0] : build_int(b, 1));
  PiecePairs pairs = piece_pairs(rows->pieces, columns->pieces);
  for (int i = 0; i < pairs.count; i++) {
    slots_open(b, POLYS(slice, band));
    build_call(
        b, instruction_name(builder_arena(b), product), NO_POLYS,
        VALUES(value_element(b, product->sums, has_bands ? POLYS(band) : NO_POLYS),
               slice_of(b, rows, descriptors.rows, pairs.pieces[i][0],
                        poly_mul_int(band, GROUP_ROWS), slice),
               slice_of(b, columns, descriptors.columns, pairs.pieces[i][1], zero, slice),
               i || product->adds ? value_int(b, TYPE_BOOL, true) : value_less(b, zero, slice)));
    slots_close(b, POLYS(slice, band));
  }
}

// The sums of two tiles are not pinned, as an earlier product may still be adding to them.
void wgmma_start_products(Builder *b, ProductList products) {
  Descriptors *descriptors = NEW_ARRAY(builder_arena(b), Descriptors, products.count);
  for (int i = 0; i < products.count; i++) {
    const Product *product = &products.items[i];
    descriptors[i].rows = describe(b, &product->rows);
    descriptors[i].columns = describe(b, &product->columns);
    if (product->rows.held && product->adds) wgmma_pin(b, product->sums);
    if (product->rows.held) wgmma_pin(b, product->rows.held);
  }
  build_call(b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  for (int i = 0; i < products.count; i++) issue(b, &products.items[i], descriptors[i]);
  build_call(b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
}
