// A warp's products over staged tiles: by mma.sync, or by ordinary multiply-adds that leave
// their results in the same places.
#include "codegen/skeleton/stream/products.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/matrices.h"

enum { GROUP = FRAGMENT_GROUP };

const Poly *warp_row(const RowTile *tile) { return poly_mul_int(tile->warp, STREAM_WARP_ROWS); }

const Poly *scaled_slot(Builder *b, const char *name, int extent, int stride, const Poly **slot) {
  *slot = build_slot(b, name, build_int(b, extent / stride));
  return poly_mul_int(*slot, stride);
}

void clear_products(const RowTile *tile, Memory *products) {
  Builder *b = tile->b;
  const Poly *number = build_slot(b, "n", build_int(b, tile->plan->keys_per_step / 2));
  build_for_slot(b, number);
  build_store(b, fragment_at(b, products, number), value_int(b, products->type, 0));
  build_end(b);
}

const Value *right_element(const Product *product, const Poly *line, const Poly *column) {
  const Pipeline *pipeline = product->pipeline;
  return stage_element(pipeline->tile, &pipeline->stages[product->operand->staged], product->buffer,
                       line, column);
}

static const Poly *first_column(const RowTile *tile, const Product *product) {
  return poly_mul_int(tile->team, product->operand->width / tile->plan->teams);
}

// ---- Tensor cores ----

static Memory *load_fragment(Builder *b, const char *name, const Value *element, bool is_k_major) {
  Memory *registers = build_registers(b, name, TYPE_U32, POLYS(build_int(b, QUAD)), NULL);
  matrices_load(b, value_element(b, registers, NO_POLYS), element, is_k_major);
  return registers;
}

// Adds the product with 16 columns to fragments 2 * pair and 2 * pair + 1.
static void multiply_fragments(const RowTile *tile, Memory *results, const Poly *pair,
                               const Value *rows, Memory *columns) {
  Builder *b = tile->b;
  for (int64_t half = 0; half < 2; half++)
    matrices_multiply(b, tile->plan->operands.items[0].term->type,
                      value_element(b, results, POLYS(poly_add_int(poly_mul_int(pair, 2), half))),
                      rows, value_element(b, columns, POLYS(build_int(b, 2 * half))),
                      value_element(b, columns, POLYS(build_int(b, 2 * half + 1))));
}

// The right operand's fragment at a point of the reduction and a column of the results.
static Memory *load_right(const RowTile *tile, const Product *product, const Poly *depth,
                          const Poly *column, bool crosses) {
  Corner lane = matrices_lane(tile->lane, false, !crosses, FRAGMENT);
  column = poly_add(column, lane.side);
  depth = poly_add(depth, lane.depth);
  return load_fragment(tile->b, "columns",
                       right_element(product, crosses ? depth : column, crosses ? column : depth),
                       !crosses);
}

// Of two shared tiles.
static void mma_tiles(const RowTile *tile, const Product *product, int width, int columns,
                      bool crosses) {
  Builder *b = tile->b;
  const Poly *slice;
  const Poly *pair;
  const Poly *depth = scaled_slot(b, "slice", width, FRAGMENT, &slice);
  const Poly *key = scaled_slot(b, "pair", columns, FRAGMENT, &pair);
  build_for_slot(b, slice);
  Corner lane = matrices_lane(tile->lane, true, true, FRAGMENT);
  PolyList place = POLYS(poly_add(warp_row(tile), lane.side), poly_add(depth, lane.depth));
  Memory *rows = load_fragment(b, "rows", value_element(b, product->left, place), true);
  build_for_slot(b, pair);
  Memory *right = load_right(tile, product, depth, key, crosses);
  multiply_fragments(tile, product->results, pair, value_element(b, rows, NO_POLYS), right);
  slots_close(b, POLYS(slice, pair));
}

static void mma_second(const RowTile *tile, const Product *product, int width) {
  Builder *b = tile->b;
  const Poly *slice;
  const Poly *pair;
  const Poly *key = scaled_slot(b, "slice", tile->plan->keys_per_step, FRAGMENT, &slice);
  const Poly *column = scaled_slot(b, "pair", width, FRAGMENT, &pair);
  slots_open(b, POLYS(slice, pair));
  Memory *columns = load_right(tile, product, key, poly_add(first_column(tile, product), column),
                               !product->operand->is_transposed);
  multiply_fragments(tile, product->results, pair, value_element(b, product->left, POLYS(slice)),
                     columns);
  slots_close(b, POLYS(slice, pair));
}

// ---- Multiply-adds ----

static const Poly *own_row(const RowTile *tile, const Poly *half) {
  return poly_add(poly_add(warp_row(tile), poly_div_int(tile->lane, QUAD)),
                  poly_mul_int(half, GROUP));
}

const Poly *own_column(const RowTile *tile, const Poly *group) {
  return poly_add(poly_mul_int(group, GROUP), poly_mul_int(poly_mod_int(tile->lane, QUAD), 2));
}

const Value *result_at(Builder *b, Memory *results, const Poly *group, const Poly *half,
                       const Poly *pair) {
  return fragment_at(b, results,
                     poly_add(poly_add(poly_mul_int(group, QUAD), poly_mul_int(half, 2)), pair));
}

static void multiply_add(Builder *b, const Value *result, const Value *x, const Value *y) {
  build_store(b, result, value_binary(b, OP_ADD, result, value_binary(b, OP_MUL, x, y)));
}

// Opens a loop along the lines of `shared` in chunks, and loads each chunk of the thread's two
// rows.
static Memory *open_chunks(const RowTile *tile, Memory *shared, int width, const Poly **first) {
  Builder *b = tile->b;
  const Poly *zero = build_int(b, 0);
  int chunk = WIDEST_ACCESS / type_bytes(shared->type);
  *first = build_for(b, "first", zero, build_int(b, width), build_int(b, chunk), 2);
  Memory *rows =
      build_registers(b, "rows", shared->type, POLYS(build_int(b, 2), build_int(b, chunk)), NULL);
  const Poly *half = build_slot(b, "half", rows->dims[0]);
  build_for_slot(b, half);
  build_copy(b, value_element(b, rows, POLYS(half, zero)),
             value_element(b, shared, POLYS(own_row(tile, half), *first)), chunk);
  build_end(b);
  return rows;
}

void simt_first(const RowTile *tile, const Product *product, int width) {
  Builder *b = tile->b;
  const Poly *first;
  Memory *rows = open_chunks(tile, product->left, width, &first);
  const Poly *group = build_slot(b, "group", build_int(b, tile->plan->keys_per_step / GROUP));
  const Poly *pair = build_slot(b, "e", build_int(b, 2));
  const Poly *within = build_slot(b, "within", rows->dims[1]);
  const Poly *half = build_slot(b, "half", rows->dims[0]);
  slots_open(b, POLYS(group, pair));
  Memory *column = build_registers(b, "column", rows->type, POLYS(rows->dims[1]), NULL);
  build_copy(b, value_element(b, column, POLYS(build_int(b, 0))),
             right_element(product, poly_add(own_column(tile, group), pair), first),
             WIDEST_ACCESS / type_bytes(rows->type));
  slots_open(b, POLYS(within, half));
  multiply_add(b, result_at(b, product->results, group, half, pair),
               value_element(b, rows, POLYS(half, within)),
               value_element(b, column, POLYS(within)));
  slots_close(b, POLYS(group, pair, within, half));
  build_end(b);
}

// Four threads share a row, and each needs all of its weights.
void share_weights(const RowTile *tile, Memory *shared, Memory *weights) {
  Builder *b = tile->b;
  const Poly *zero = build_int(b, 0);
  const Poly *group = build_slot(b, "group", build_int(b, tile->plan->keys_per_step / GROUP));
  const Poly *half = build_slot(b, "half", build_int(b, 2));
  slots_open(b, POLYS(group, half));
  build_copy(b, value_element(b, shared, POLYS(own_row(tile, half), own_column(tile, group))),
             result_at(b, weights, group, half, zero), 2);
  slots_close(b, POLYS(group, half));
  build_call(b, "__syncwarp", NO_POLYS, NO_VALUES);
}

void simt_second(const RowTile *tile, const Product *product, int depth, int width) {
  Builder *b = tile->b;
  const Poly *first;
  Memory *rows = open_chunks(tile, product->left, depth, &first);
  const Poly *within = build_slot(b, "within", rows->dims[1]);
  const Poly *group = build_slot(b, "group", build_int(b, width / GROUP));
  const Poly *half = build_slot(b, "half", rows->dims[0]);
  const Poly *pair = build_slot(b, "e", build_int(b, 2));
  slots_open(b, POLYS(within, group));
  Memory *columns = build_registers(b, "columns", rows->type, POLYS(build_int(b, 2)), NULL);
  build_copy(b, value_element(b, columns, POLYS(build_int(b, 0))),
             right_element(product, poly_add(first, within), own_column(tile, group)), 2);
  slots_open(b, POLYS(half, pair));
  multiply_add(b, result_at(b, product->results, group, half, pair),
               value_element(b, rows, POLYS(half, within)), value_element(b, columns, POLYS(pair)));
  slots_close(b, POLYS(within, group, half, pair));
  build_end(b);
}

// ---- Either ----

void staged_multiply_firsts(const RowTile *tile, const StagedTiles *tiles, const Poly *buffer,
                            const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->firsts.count; i++) {
    FirstProduct first = plan->firsts.items[i];
    Product product = {registers->products[i],
                       tiles->rows.stages[plan->operands.items[first.rows].staged].memory,
                       &plan->operands.items[first.keys], &tiles->keys, buffer};
    clear_products(tile, product.results);
    int width = plan->operands.items[first.rows].width;
    if (plan->unit == UNIT_MMA)
      mma_tiles(tile, &product, width, plan->keys_per_step, product.operand->is_transposed);
    else if (plan->is_emulated)
      emulated_first(tile, &product, &plan->operands.items[first.rows]);
    else
      simt_first(tile, &product, width);
  }
}

void staged_multiply_seconds(const RowTile *tile, const StagedTiles *tiles, const Poly *buffer,
                             const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  bool is_mma = plan->unit == UNIT_MMA;
  for (int i = 0; i < plan->sums.count; i++) {
    const StreamSum *sum = &plan->sums.items[i];
    if (sum->values < 0) continue;
    Product product = {registers->sums[i], is_mma ? registers->packed[i] : tiles->weights[i],
                       &plan->operands.items[sum->values], &tiles->keys, buffer};
    if (is_mma) {
      mma_second(tile, &product, stream_team_columns(plan, sum));
    } else if (plan->is_emulated) {
      emulated_second(tile, &product, registers->weights[i], stream_team_columns(plan, sum));
    } else {
      share_weights(tile, product.left, registers->weights[i]);
      simt_second(tile, &product, plan->keys_per_step, stream_team_columns(plan, sum));
    }
  }
}

void staged_multiply_rows(const RowTile *tile, const StagedTiles *tiles,
                          const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->row_products.count; i++) {
    RowProduct own = plan->row_products.items[i];
    const StreamOperand *matrix = &plan->operands.items[own.matrix];
    Product product = {registers->row_products[i],
                       tiles->rows.stages[plan->operands.items[own.rows].staged].memory, matrix,
                       &tiles->rows, NULL};
    if (plan->unit == UNIT_MMA)
      mma_tiles(tile, &product, stream_tile_points(plan, matrix), matrix->width, true);
    else
      simt_second(tile, &product, stream_tile_points(plan, matrix), matrix->width);
  }
}
