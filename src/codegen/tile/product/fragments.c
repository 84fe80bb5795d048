// Loads fragments, and multiplies them by mma.sync.
#include "codegen/tile/product/fragments.h"

enum { LINES = FRAGMENT / 2 };

static bool is_packed(const Matrix *matrix) { return type_bytes(matrix->tile.memory->type) <= 2; }

// An element or a row of what `array` names, which may itself be a row.
static const Value *within(Builder *b, const Value *array, const Poly *index) {
  PolyList indices = array->element.indices;
  LIST_DETACH(&indices);
  LIST_PUSH(builder_arena(b), &indices, index);
  return value_element(b, array->element.memory, indices);
}

static const Poly *length_of(const Value *array) {
  return array->element.memory->dims[array->element.indices.count];
}

// ---- Loading ----

// ldmatrix takes a line from each lane, so that its four 8 x 8 matrices land in the right order.
Corner fragment_lane(const Matrix *matrix, FragmentShape shape, const Poly *lane) {
  if (!is_packed(matrix))
    return (Corner){poly_mul_int(poly_div_int(lane, QUAD), shape.is_paired ? 2 : 1),
                    poly_mul_int(poly_mod_int(lane, QUAD), shape.run)};
  const Poly *number = poly_div_int(lane, LINES), *line = poly_mod_int(lane, LINES);
  const Poly *first = poly_mod_int(number, 2), *second = poly_div_int(number, 2);
  const Poly *side = poly_mul_int(shape.is_tall ? first : second, LINES);
  const Poly *depth = poly_mul_int(shape.is_tall ? second : first, shape.slice / 2);
  return matrix->crosses ? (Corner){side, poly_add(depth, line)}
                         : (Corner){poly_add(side, line), depth};
}

// The registers go down the two lines first if they are a tall fragment. Those that are to be split
// lie as the tile does instead, so that neighbours load together.
static void load_elements(Builder *b, const Value *registers, const Matrix *matrix,
                          FragmentShape shape, Corner at) {
  int points = shape.slice / QUAD;
  bool goes_down = shape.slice == FRAGMENT ? matrix->crosses : shape.is_tall;
  int width = matrix->crosses ? 1 + shape.is_paired : shape.run;
  const Poly *slot = build_slot(b, "element", build_int(b, 2 * points / width));
  const Poly *number = poly_mul_int(slot, width);
  const Poly *half = goes_down ? poly_mod_int(number, 2) : poly_div_int(number, points);
  const Poly *point = goes_down ? poly_div_int(number, 2) : poly_mod_int(number, points);
  const Poly *depth =
      poly_add(poly_mul_int(poly_div_int(point, shape.run), (int64_t)QUAD * shape.run),
               poly_mod_int(point, shape.run));
  const Poly *side = poly_mul_int(half, shape.is_paired ? 1 : LINES);
  build_for_slot(b, slot);
  build_copy(b, within(b, registers, number),
             matrix_element(b, matrix, poly_add(at.side, side), poly_add(at.depth, depth)), width);
  build_end(b);
}

void fragment_load(Builder *b, const Value *registers, const Matrix *matrix, FragmentShape shape,
                   Corner at) {
  if (is_packed(matrix))
    build_call(b, matrix->crosses ? "hd_load_matrices_transposed" : "hd_load_matrices", NO_POLYS,
               VALUES(registers, value_address(b, matrix_element(b, matrix, at.side, at.depth))));
  else
    load_elements(b, registers, matrix, shape, at);
}

// ---- Splitting and rounding ----

// How far apart a lane's eight values lie: by line, by pair of points, and within a pair.
typedef struct {
  int line, pair, point;
} Strides;

static void split(Builder *b, const Value *pieces, const Value *values, const Poly *first,
                  Strides strides, bool is_tall) {
  const Poly *slot = build_slot(b, "pair", build_int(b, QUAD));
  const Poly *fast = poly_mod_int(slot, 2), *slow = poly_div_int(slot, 2);
  const Poly *low = poly_add(first, poly_add(poly_mul_int(is_tall ? fast : slow, strides.line),
                                             poly_mul_int(is_tall ? slow : fast, strides.pair)));
  build_for_slot(b, slot);
  build_call(b, "hd_split", NO_POLYS,
             VALUES(pieces, value_index(b, slot), within(b, values, low),
                    within(b, values, poly_add_int(low, strides.point))));
  build_end(b);
}

void fragment_split(Builder *b, const Value *pieces, const Value *values, bool crosses,
                    bool is_tall) {
  split(b, pieces, values, build_int(b, 0), crosses ? (Strides){1, 4, 2} : (Strides){4, 2, 1},
        is_tall);
}

void fragment_split_sums(Builder *b, const Value *pieces, Memory *sums, const Poly *slice) {
  split(b, pieces, value_element(b, sums, NO_POLYS), poly_mul_int(slice, FRAGMENT / 2),
        (Strides){2, 4, 1}, true);
}

// Sums packed in pairs already have the layout of tall fragments.
void fragments_round_sums(Builder *b, Memory *fragments, Memory *sums, Type format) {
  const Poly *pair = build_slot(b, "pair", build_int(b, registers_count(fragments)));
  const Poly *low = poly_mul_int(pair, 2);
  const char *name = text_format(builder_arena(b), "hd_pack_%s", type_name(format));
  build_for_slot(b, pair);
  build_store(
      b, registers_at(b, fragments, pair),
      value_call(b, TYPE_U32, name, NO_POLYS,
                 VALUES(registers_at(b, sums, low), registers_at(b, sums, poly_add_int(low, 1)))));
  build_end(b);
}

// ---- Both ----

static Memory *declare_fragments(Builder *b, const Matrix *matrix, int count) {
  const char *name = text_format(builder_arena(b), "%s_part", matrix->tile.name);
  const Poly *length = build_int(b, count), *quad = build_int(b, QUAD);
  return build_registers(b, name, TYPE_U32,
                         is_packed(matrix) ? POLYS(length, quad)
                                           : POLYS(length, build_int(b, matrix->pieces), quad),
                         NULL);
}

// Fills one of those, from a corner of the matrix.
static void fetch(Builder *b, const Value *fragment, const Matrix *matrix, FragmentShape shape,
                  Corner corner, const Poly *lane) {
  Corner at = fragment_lane(matrix, shape, lane);
  at = (Corner){poly_add(corner.side, at.side), poly_add(corner.depth, at.depth)};
  if (is_packed(matrix)) {
    fragment_load(b, fragment, matrix, shape, at);
    return;
  }
  const Value *values = value_element(
      b, build_registers(b, "values", TYPE_F32, POLYS(build_int(b, FRAGMENT / 2)), NULL), NO_POLYS);
  fragment_load(b, values, matrix, shape, at);
  fragment_split(b, fragment, values, matrix->crosses, shape.is_tall);
}

Memory *fragments_hold(Builder *b, const Matrix *rows, FragmentShape shape, int depth,
                       const Poly *lane) {
  Memory *held = declare_fragments(b, rows, depth / shape.slice);
  const Poly *slice = build_slot(b, "slice", held->dims[0]);
  build_for_slot(b, slice);
  fetch(b, value_element(b, held, POLYS(slice)), rows, shape,
        (Corner){build_int(b, 0), poly_mul_int(slice, shape.slice)}, lane);
  build_end(b);
  return held;
}

Memory *fragment_fetch(Builder *b, const Matrix *matrix, FragmentShape shape, Corner corner,
                       const Poly *lane) {
  Memory *one = declare_fragments(b, matrix, 1);
  fetch(b, value_element(b, one, POLYS(build_int(b, 0))), matrix, shape, corner, lane);
  return one;
}

// ---- Multiplying ----

static bool has_pieces(const Value *fragment) {
  return fragment->element.indices.count + 2 == fragment->element.memory->rank;
}

static int count_pieces(const Value *fragment) {
  return has_pieces(fragment) ? (int)poly_interval(length_of(fragment)).high : 1;
}

static const Value *piece_of(Builder *b, const Value *fragment, int piece) {
  return has_pieces(fragment) ? within(b, fragment, build_int(b, piece)) : fragment;
}

void fragments_multiply(Builder *b, Type format, const Value *sums, const Poly *first,
                        const Value *tall, const Value *others) {
  const char *name = text_format(builder_arena(b), "hd_mma_%s", type_name(format));
  const Poly *column = build_slot(b, "column", poly_mul_int(length_of(others), 2));
  const Poly *low = poly_mul_int(poly_mod_int(column, 2), 2);
  const Value *other = within(b, others, poly_div_int(column, 2));
  PiecePairs pairs = piece_pairs(count_pieces(tall), count_pieces(other));
  for (int i = 0; i < pairs.count; i++) {
    const Value *piece = piece_of(b, other, pairs.pieces[i][1]);
    build_for_slot(b, column);
    build_call(b, name, NO_POLYS,
               VALUES(within(b, sums, poly_add(first, column)),
                      piece_of(b, tall, pairs.pieces[i][0]), within(b, piece, low),
                      within(b, piece, poly_add_int(low, 1))));
    build_end(b);
  }
}
