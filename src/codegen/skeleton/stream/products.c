// A stream's products, over the tiles that its operands now have.
#include "codegen/skeleton/stream/parts.h"

static ProductMethod method_of(const StreamPlan *plan) {
  if (plan->unit == UNIT_SIMT) return plan->is_emulated ? PRODUCT_PIECES : PRODUCT_SIMT;
  return plan->unit == UNIT_MMA ? PRODUCT_MMA : PRODUCT_WGMMA;
}

static const Poly *first_row(const StreamTile *tile) {
  if (tile->plan->unit != UNIT_WGMMA) return poly_mul_int(tile->warp, STREAM_WARP_ROWS);
  return poly_mul_int(poly_div_int(tile->warp, GROUP_WARPS), GROUP_ROWS);
}

static Matrix matrix_of(const StreamTile *tile, const Tiles *tiles, int number, bool crosses) {
  const StreamOperand *operand = &tile->plan->operands.items[number];
  return (Matrix){tiles->operands[number], crosses != operand->is_transposed, build_int(tile->b, 0),
                  .pieces = tile->plan->is_emulated ? term_pieces(operand->term) : 1};
}

// The product of an operand by row and another, by their numbers.
static Product of_tiles(const StreamTile *tile, const Tiles *tiles, int rows, Matrix columns,
                        Memory *sums) {
  Product product = {method_of(tile->plan),
                     tile->lane,
                     sums,
                     matrix_of(tile, tiles, rows, false),
                     columns,
                     .depth = stream_depth(tile->plan, rows)};
  product.rows.first = first_row(tile);
  product.rows.held = tiles->held[rows];
  return product;
}

Tiles tiles_create(const StreamTile *tile) {
  Arena *arena = builder_arena(tile->b);
  int operands = tile->plan->operands.count;
  return (Tiles){NEW_ARRAY(arena, SharedTile, operands), NEW_ARRAY(arena, Memory *, operands),
                 NEW_ARRAY(arena, SharedTile, tile->plan->sums.count)};
}

void tiles_hold(const StreamTile *tile, const Tiles *tiles, int number) {
  Matrix rows = matrix_of(tile, tiles, number, false);
  rows.first = poly_mul_int(tile->warp, STREAM_WARP_ROWS);
  tiles->held[number] = fragments_hold(tile->b, &rows, (FragmentShape){true, .slice = FRAGMENT},
                                       stream_depth(tile->plan, number), tile->lane);
}

ProductList first_products(const StreamTile *tile, const Tiles *tiles, const Registers *registers) {
  ProductList products = {0};
  for (int i = 0; i < tile->plan->firsts.count; i++) {
    FirstProduct first = tile->plan->firsts.items[i];
    LIST_PUSH(builder_arena(tile->b), &products,
              of_tiles(tile, tiles, first.rows, matrix_of(tile, tiles, first.keys, false),
                       registers->products[i]));
  }
  return products;
}

ProductList second_products(const StreamTile *tile, const Tiles *tiles,
                            const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  ProductList products = {0};
  for (int i = 0; i < plan->sums.count; i++) {
    const StreamSum *sum = &plan->sums.items[i];
    if (sum->values < 0) continue;
    Matrix weights = {tiles->weights[i], .first = first_row(tile),
                      .held = registers->packed[i] ? registers->packed[i] : registers->weights[i],
                      .pieces = plan->is_emulated ? MOST_PIECES : 1};
    Matrix values = matrix_of(tile, tiles, sum->values, true);
    values.first = poly_mul_int(tile->team, stream_team_columns(plan, sum));
    LIST_PUSH(builder_arena(tile->b), &products,
              (Product){method_of(plan), tile->lane, registers->sums[i], weights, values,
                        plan->keys_per_step, .adds = true});
  }
  return products;
}

// They are too little work to be worth emulating.
void multiply_rows(const StreamTile *tile, const Tiles *tiles, Registers *registers) {
  const StreamPlan *plan = tile->plan;
  Arena *arena = builder_arena(tile->b);
  ProductList products = {0};
  registers->row_products = NEW_ARRAY(arena, Memory *, plan->row_products.count);
  for (int i = 0; i < plan->row_products.count; i++) {
    RowProduct own = plan->row_products.items[i];
    Memory *sums = registers->row_products[i] =
        fragment_declare(tile, "of_rows", plan->operands.items[own.matrix].width, NULL);
    Product product =
        of_tiles(tile, tiles, own.rows, matrix_of(tile, tiles, own.matrix, true), sums);
    if (product.method == PRODUCT_PIECES) product.method = PRODUCT_SIMT;
    LIST_PUSH(arena, &products, product);
  }
  products_start(tile->b, products);
  products_finish(tile->b, products, 0);
}
