// A warp's product by mma.sync, a slice and 16 columns at a time.
//
// Emulated f32 uses the tiles and the registers that multiply-adds would, so a warp whose results
// are not finite takes those for that one product.
#include "codegen/tile/collective.h"
#include "codegen/tile/product/fragments.h"

// A lane has a held sum's points in pairs. Otherwise it takes four neighbours, in one load.
static FragmentShape shape_of(const Product *product, bool is_tall) {
  return (FragmentShape){is_tall, FRAGMENT, .run = product->rows.held ? 2 : QUAD};
}

static const Value *fetch_rows(Builder *b, const Product *product, const Poly *slice) {
  const Matrix *rows = &product->rows;
  const Poly *zero = build_int(b, 0);
  if (!rows->held) {
    Corner corner = {zero, poly_mul_int(slice, FRAGMENT)};
    return value_element(b, fragment_fetch(b, rows, shape_of(product, true), corner, product->lane),
                         POLYS(zero));
  }
  if (product->method == PRODUCT_MMA) return value_element(b, rows->held, POLYS(slice));
  PolyList dims = POLYS(build_int(b, rows->pieces), build_int(b, QUAD));
  const Value *pieces =
      value_element(b, build_registers(b, "pieces", TYPE_U32, dims, NULL), NO_POLYS);
  fragment_split_sums(b, pieces, rows->held, slice);
  return pieces;
}

// Tensor cores sum the pieces from zero, and ordinary arithmetic adds that to the sums.
static void promote(Builder *b, const Product *product, const Poly *pair, const Value *rows,
                    const Value *columns) {
  Memory *latest = build_registers(
      b, "latest", TYPE_F32, POLYS(build_int(b, 2), build_int(b, QUAD)), value_int(b, TYPE_F32, 0));
  fragments_multiply(b, TYPE_BF16, value_element(b, latest, NO_POLYS), build_int(b, 0), rows,
                     columns);
  const Poly *n = build_slot(b, "n", build_int(b, FRAGMENT / 2));
  const Value *sum = registers_at(b, product->sums, poly_add(poly_mul_int(pair, FRAGMENT / 2), n));
  Scalar scale = {TYPE_F32, .f = piece_pairs(product->rows.pieces, product->columns.pieces).scale};
  build_for_slot(b, n);
  build_store(b, sum, value_fused(b, registers_at(b, latest, n), value_constant(b, scale), sum));
  build_end(b);
}

void mma_add_product(Builder *b, const Product *product) {
  const Poly *slice = build_slot(b, "slice", build_int(b, product->depth / FRAGMENT));
  const Poly *pair =
      build_slot(b, "pair", build_int(b, 2 * registers_count(product->sums) / FRAGMENT));
  build_for_slot(b, slice);
  const Value *rows = fetch_rows(b, product, slice);
  build_for_slot(b, pair);
  Corner corner = {poly_mul_int(pair, FRAGMENT), poly_mul_int(slice, FRAGMENT)};
  const Value *columns = value_element(
      b, fragment_fetch(b, &product->columns, shape_of(product, false), corner, product->lane),
      NO_POLYS);
  if (product->method == PRODUCT_PIECES)
    promote(b, product, pair, rows, columns);
  else
    fragments_multiply(b, product->columns.tile.memory->type,
                       value_element(b, product->sums, NO_POLYS), poly_mul_int(pair, 2), rows,
                       columns);
  slots_close(b, POLYS(slice, pair));
}

static void add_registers(Builder *b, Memory *sums, Memory *more) {
  const Poly *n = build_slot(b, "n", build_int(b, registers_count(sums)));
  const Value *sum = registers_at(b, sums, n);
  build_for_slot(b, n);
  build_store(b, sum, value_binary(b, OP_ADD, sum, registers_at(b, more, n)));
  build_end(b);
}

void pieces_add_product(Builder *b, const Product *product) {
  Product attempt = *product;
  if (product->adds)
    attempt.sums = build_registers(b, "step_sums", TYPE_F32, POLYS(product->sums->dims[0]),
                                   value_int(b, TYPE_F32, 0));
  mma_add_product(b, &attempt);
  const Value *is_finite = value_call(b, TYPE_BOOL, "hd_warp_is_finite", NO_POLYS,
                                      VALUES(value_element(b, attempt.sums, NO_POLYS)));
  build_rarely(b, value_unary(b, OP_NOT, build_call_result(b, "is_finite", is_finite)));
  if (!product->adds) registers_clear(b, product->sums);
  simt_add_product(b, product);
  if (product->adds) {
    build_else(b);
    add_registers(b, product->sums, attempt.sums);
  }
  build_end(b);
}
