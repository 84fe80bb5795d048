// Hands a product to its method.
#include "codegen/tile/product/product.h"

#include "codegen/tile/hopper/calls.h"

const Value *matrix_element(Builder *b, const Matrix *matrix, const Poly *side, const Poly *depth) {
  side = poly_add(matrix->first, side);
  return matrix->crosses ? shared_tile_element(b, &matrix->tile, depth, side)
                         : shared_tile_element(b, &matrix->tile, side, depth);
}

const Value *registers_at(Builder *b, Memory *registers, const Poly *number) {
  PolyList indices = {NEW_ARRAY(builder_arena(b), const Poly *, registers->rank), registers->rank,
                      0};
  for (int d = registers->rank - 1; d >= 0; d--) {
    indices.items[d] = poly_mod(number, registers->dims[d]);
    number = poly_div(number, registers->dims[d]);
  }
  return value_element(b, registers, indices);
}

int registers_count(const Memory *registers) {
  int count = 1;
  for (int d = 0; d < registers->rank; d++) count *= (int)poly_interval(registers->dims[d]).high;
  return count;
}

void registers_clear(Builder *b, Memory *registers) {
  const Poly *number = build_slot(b, "n", build_int(b, registers_count(registers)));
  build_for_slot(b, number);
  build_store(b, registers_at(b, registers, number), value_int(b, registers->type, 0));
  build_end(b);
}

static bool are_asynchronous(ProductList products) {
  return products.count && products.items[0].method == PRODUCT_WGMMA;
}

void products_start(Builder *b, ProductList products) {
  if (are_asynchronous(products)) {
    wgmma_start_products(b, products);
    return;
  }
  for (int i = 0; i < products.count; i++) {
    const Product *product = &products.items[i];
    if (!product->adds) registers_clear(b, product->sums);
    if (product->method == PRODUCT_MMA)
      mma_add_product(b, product);
    else if (product->method == PRODUCT_PIECES)
      pieces_add_product(b, product);
    else
      simt_add_product(b, product);
  }
}

void products_finish(Builder *b, ProductList products, int pending) {
  if (!are_asynchronous(products)) return;
  wgmma_wait(b, pending);
  for (int i = 0; i < products.count; i++) wgmma_pin(b, products.items[i].sums);
}
