// The one operation of every kernel on tensor cores:
//
//   sums (+)= rows x columns
//
// `columns` is a shared tile, and `rows` is another or is held in registers. The sums are
// fragments: of a warp's 16 rows, a thread has two that are 8 apart, and of their columns two
// neighbours in each 8. Every method leaves them so, and so one product's sums can be the next
// one's rows.
#ifndef CODEGEN_PRODUCT_H
#define CODEGEN_PRODUCT_H

#include "codegen/tile/shared_tile.h"
#include "plan/analysis/pieces.h"

typedef enum {
  PRODUCT_SIMT,   // ordinary multiply-adds
  PRODUCT_PIECES, // f32, emulated by mma.sync (pieces.h)
  PRODUCT_MMA,
  PRODUCT_WGMMA,
} ProductMethod;

// One factor of a product.
typedef struct {
  SharedTile tile;
  bool crosses;      // the reduction runs across the tile's lines, and not along them
  const Poly *first; // of the rows or columns that the warp takes; on wgmma, the warpgroup
  // Rows in registers. Tensor cores take [slice][register], or [slice][piece][register]. The other
  // methods take an earlier product's sums, and may pass them through `tile`.
  Memory *held;
  int pieces;       // bf16 values that each element is the sum of; 1 unless f32 is emulated
  int piece_panels; // if the tile has the pieces: from one to the next
} Matrix;

typedef struct {
  ProductMethod method;
  const Poly *lane;
  // [register], or on mma.sync [8 columns][4]. wgmma also takes [64 rows][register].
  Memory *sums;
  Matrix rows, columns;
  int depth; // of the reduction
  bool adds; // to the sums, which it otherwise overwrites
} Product;
typedef LIST(Product) ProductList;

// wgmma runs on after it has started, and meanwhile nothing else may touch its registers or tiles.
void products_start(Builder *b, ProductList products);
// Waits for them, while the `pending` lists that started last may still run.
void products_finish(Builder *b, ProductList products, int pending);

// ---- For the methods ----

// `side` is one of the factor's rows or columns, and `depth` a point of the reduction.
const Value *matrix_element(Builder *b, const Matrix *matrix, const Poly *side, const Poly *depth);
// Counts through an array of registers in order, and then starts again.
const Value *registers_at(Builder *b, Memory *registers, const Poly *number);
int registers_count(const Memory *registers);
void registers_clear(Builder *b, Memory *registers);

void simt_add_product(Builder *b, const Product *product);
void pieces_add_product(Builder *b, const Product *product);
void mma_add_product(Builder *b, const Product *product);
void wgmma_start_products(Builder *b, ProductList products);

#endif
