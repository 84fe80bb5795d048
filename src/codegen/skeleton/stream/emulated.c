// A warp's products of f32, emulated by mma.sync (pieces.h). They use the tiles and the registers
// that multiply-adds would, so a warp whose results are not finite takes those for that one step.
#include "codegen/skeleton/stream/products.h"
#include "codegen/tile/collective.h"

enum { GROUP = FRAGMENT_GROUP };

// A thread's eight values of a 16 x 16 fragment, [line][point of the reduction], from the lines
// `line` and `line + 8` of a tile. A sum does not mind that it takes four neighbouring points.
static Memory *load_along(const RowTile *tile, const Product *product, const Poly *line,
                          const Poly *depth, bool is_left) {
  Builder *b = tile->b;
  Memory *values = build_registers(b, is_left ? "rows" : "columns", TYPE_F32,
                                   POLYS(build_int(b, 2), build_int(b, QUAD)), NULL);
  const Poly *half = build_slot(b, "half", values->dims[0]);
  line = poly_add(line, poly_add(poly_div_int(tile->lane, QUAD), poly_mul_int(half, GROUP)));
  depth = poly_add(depth, poly_mul_int(poly_mod_int(tile->lane, QUAD), QUAD));
  build_for_slot(b, half);
  build_copy(b, value_element(b, values, POLYS(half, build_int(b, 0))),
             is_left ? value_element(b, product->left, POLYS(line, depth))
                     : right_element(product, line, depth),
             QUAD);
  build_end(b);
  return values;
}

// The same for a second product, whose points are the keys that the thread has weights for.
static Memory *load_across(const RowTile *tile, const Product *product, const Poly *column,
                           const Poly *key, Memory *weights) {
  Builder *b = tile->b;
  Memory *values = build_registers(b, weights ? "rows" : "columns", TYPE_F32,
                                   POLYS(build_int(b, 2), build_int(b, QUAD)), NULL);
  const Poly *half = build_slot(b, "half", values->dims[0]),
             *point = build_slot(b, "point", values->dims[1]);
  const Poly *group = poly_add(poly_div_int(key, GROUP), poly_div_int(point, 2)),
             *pair = poly_mod_int(point, 2);
  slots_open(b, POLYS(half, point));
  build_store(b, value_element(b, values, POLYS(half, point)),
              weights ? result_at(b, weights, group, half, pair)
                      : right_element(product, poly_add(own_column(tile, group), pair),
                                      poly_add(column, poly_add(poly_div_int(tile->lane, QUAD),
                                                                poly_mul_int(half, GROUP)))));
  slots_close(b, POLYS(half, point));
  return values;
}

// [piece][register]. The registers of rows go down the lines first, and those of columns across.
static Memory *split_fragment(Builder *b, Memory *values, int count, bool is_left) {
  Memory *pieces =
      build_registers(b, "pieces", TYPE_U32, POLYS(build_int(b, count), build_int(b, QUAD)), NULL);
  const Poly *slot = build_slot(b, "slot", pieces->dims[1]);
  const Poly *fast = poly_mod_int(slot, 2), *slow = poly_div_int(slot, 2);
  const Poly *half = is_left ? fast : slow, *point = poly_mul_int(is_left ? slow : fast, 2);
  build_for_slot(b, slot);
  build_call(b, "hd_split", NO_POLYS,
             VALUES(value_element(b, pieces, NO_POLYS), value_index(b, slot),
                    value_element(b, values, POLYS(half, point)),
                    value_element(b, values, POLYS(half, poly_add_int(point, 1)))));
  build_end(b);
  return pieces;
}

// Adds the product of two split fragments to the results' 16 columns number `pair`.
static void multiply_pieces(Builder *b, Memory *results, const Poly *pair, Memory *rows,
                            Memory *columns, PiecePairs pairs) {
  Memory *latest = build_registers(
      b, "latest", TYPE_F32, POLYS(build_int(b, 2), build_int(b, QUAD)), value_int(b, TYPE_F32, 0));
  const Poly *half = build_slot(b, "half", latest->dims[0]),
             *n = build_slot(b, "n", build_int(b, 2 * QUAD));
  for (int i = 0; i < pairs.count; i++) {
    const Poly *piece = build_int(b, pairs.pieces[i][1]), *first = poly_mul_int(half, 2);
    build_for_slot(b, half);
    build_call(b, "hd_mma_bf16", NO_POLYS,
               VALUES(value_element(b, latest, POLYS(half)),
                      value_element(b, rows, POLYS(build_int(b, pairs.pieces[i][0]))),
                      value_element(b, columns, POLYS(piece, first)),
                      value_element(b, columns, POLYS(piece, poly_add_int(first, 1)))));
    build_end(b);
  }
  const Value *result = fragment_at(b, results, poly_add(poly_mul_int(pair, 2 * QUAD), n));
  build_for_slot(b, n);
  build_store(b, result,
              value_fused(b, fragment_at(b, latest, n),
                          value_constant(b, (Scalar){TYPE_F32, .f = pairs.scale}), result));
  build_end(b);
}

// Adds a product to `results`: a first one if `weights` is null. `left` counts the rows' pieces.
static void emulate(const RowTile *tile, const Product *product, Memory *results, Memory *weights,
                    int left, int width) {
  Builder *b = tile->b;
  int keys = tile->plan->keys_per_step, right = term_pieces(product->operand->term);
  const Poly *slice;
  const Poly *pair;
  const Poly *depth = scaled_slot(b, "slice", weights ? keys : width, FRAGMENT, &slice);
  const Poly *column = scaled_slot(b, "pair", weights ? width : keys, FRAGMENT, &pair);
  build_for_slot(b, slice);
  Memory *values = weights ? load_across(tile, product, NULL, depth, weights)
                           : load_along(tile, product, warp_row(tile), depth, true);
  Memory *rows = split_fragment(b, values, left, true);
  build_for_slot(b, pair);
  values = weights ? load_across(tile, product, column, depth, NULL)
                   : load_along(tile, product, column, depth, false);
  multiply_pieces(b, results, pair, rows, split_fragment(b, values, right, false),
                  piece_pairs(left, right));
  slots_close(b, POLYS(slice, pair));
}

// Opens the branch that a warp takes if emulation left one of its results not finite.
static void open_unless_finite(Builder *b, Memory *results) {
  const Value *all = value_call(b, TYPE_BOOL, "hd_warp_is_finite", NO_POLYS,
                                VALUES(value_element(b, results, NO_POLYS)));
  build_rarely(b, value_unary(b, OP_NOT, build_call_result(b, "is_finite", all)));
}

void emulated_first(const RowTile *tile, const Product *product, const StreamOperand *left) {
  emulate(tile, product, product->results, NULL, term_pieces(left->term), left->width);
  open_unless_finite(tile->b, product->results);
  clear_products(tile, product->results);
  simt_first(tile, product, left->width);
  build_end(tile->b);
}

void emulated_second(const RowTile *tile, const Product *product, Memory *weights, int width) {
  Builder *b = tile->b;
  Memory *step = fragment_declare(tile, "step_sums", width, value_int(b, TYPE_F32, 0));
  const Poly *n = build_slot(b, "n", step->dims[0]);
  emulate(tile, product, step, weights, MOST_PIECES, width);
  open_unless_finite(b, step);
  share_weights(tile, product->left, weights);
  simt_second(tile, product, tile->plan->keys_per_step, width);
  build_else(b);
  const Value *sum = fragment_at(b, product->results, n);
  build_for_slot(b, n);
  build_store(b, sum, value_binary(b, OP_ADD, sum, fragment_at(b, step, n)));
  build_end(b);
  build_end(b);
}
