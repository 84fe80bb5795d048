// What the ways to multiply a warp's staged tiles share.
#ifndef CODEGEN_STREAM_PRODUCTS_H
#define CODEGEN_STREAM_PRODUCTS_H

#include "codegen/skeleton/stream/parts.h"

// One product: results += left * right. A second product's left is its weights.
typedef struct {
  Memory *results;
  Memory *left;                 // a shared tile, [line][column], or packed weights
  const StreamOperand *operand; // the right one
  const Pipeline *pipeline;     // that stages it
  const Poly *buffer;
} Product;

// ---- Places, and multiply-adds (products.c) ----

const Poly *warp_row(const RowTile *tile);
const Poly *scaled_slot(Builder *b, const char *name, int extent, int stride, const Poly **slot);
void clear_products(const RowTile *tile, Memory *products);
const Value *right_element(const Product *product, const Poly *line, const Poly *column);
const Poly *own_column(const RowTile *tile, const Poly *group);
const Value *result_at(Builder *b, Memory *results, const Poly *group, const Poly *half,
                       const Poly *pair);
void simt_first(const RowTile *tile, const Product *product, int width);
void share_weights(const RowTile *tile, Memory *shared, Memory *weights);
void simt_second(const RowTile *tile, const Product *product, int depth, int width);

// ---- The same products, with f32 in pieces (emulated.c) ----

void emulated_first(const RowTile *tile, const Product *product, const StreamOperand *left);
void emulated_second(const RowTile *tile, const Product *product, Memory *weights, int width);

#endif
