// A warp's product by ordinary multiply-adds, which leave their sums where tensor cores would. The
// rows' tile has its lines along the reduction.
#include "codegen/tile/collective.h"
#include "codegen/tile/product/product.h"

enum { GROUP = FRAGMENT / 2 };

// A thread's points of a fragment: by row, by group of 8 columns, and within a pair of those.
typedef struct {
  const Poly *half, *group, *pair;
  const Poly *row, *column; // of the pair
} Points;

static Points points_in(Builder *b, const Memory *sums, const Poly *lane) {
  Points points = {build_slot(b, "half", build_int(b, 2)),
                   build_slot(b, "group", build_int(b, registers_count(sums) / QUAD)),
                   .pair = build_slot(b, "e", build_int(b, 2))};
  points.row = poly_add(poly_div_int(lane, QUAD), poly_mul_int(points.half, GROUP));
  points.column =
      poly_add(poly_mul_int(points.group, GROUP), poly_mul_int(poly_mod_int(lane, QUAD), 2));
  return points;
}

static const Value *sum_at(Builder *b, Memory *sums, const Points *points, const Poly *pair) {
  const Poly *first = poly_add(poly_mul_int(points->group, QUAD), poly_mul_int(points->half, 2));
  return registers_at(b, sums, poly_add(first, pair));
}

// Four threads share a row, and each needs all of it.
static void share_rows(Builder *b, const Product *product) {
  Points points = points_in(b, product->rows.held, product->lane);
  slots_open(b, POLYS(points.group, points.half));
  build_copy(b, matrix_element(b, &product->rows, points.row, points.column),
             sum_at(b, product->rows.held, &points, build_int(b, 0)), 2);
  slots_close(b, POLYS(points.group, points.half));
  build_call(b, "__syncwarp", NO_POLYS, NO_VALUES);
}

// Adds a chunk of the reduction. Of the columns a thread loads what lies along their lines: a pair
// of them at one point, or the whole chunk of one.
static void add_chunk(Builder *b, const Product *product, const Points *points, Memory *rows,
                      const Poly *first) {
  const Matrix *matrix = &product->columns;
  const Poly *within = build_slot(b, "within", rows->dims[1]);
  const Poly *along = matrix->crosses ? points->pair : within;
  PolyList outer =
      matrix->crosses ? POLYS(within, points->group) : POLYS(points->group, points->pair);
  PolyList inner = matrix->crosses ? POLYS(points->half, along) : POLYS(along, points->half);
  slots_open(b, outer);
  const Poly *length = matrix->crosses ? build_int(b, 2) : rows->dims[1];
  Memory *columns = build_registers(b, "columns", rows->type, POLYS(length), NULL);
  build_copy(b, value_element(b, columns, POLYS(build_int(b, 0))),
             matrix->crosses
                 ? matrix_element(b, matrix, points->column, poly_add(first, within))
                 : matrix_element(b, matrix, poly_add(points->column, points->pair), first),
             registers_count(columns));
  slots_open(b, inner);
  const Value *sum = sum_at(b, product->sums, points, points->pair);
  const Value *term = value_binary(b, OP_MUL, value_element(b, rows, POLYS(points->half, within)),
                                   value_element(b, columns, POLYS(along)));
  build_store(b, sum, value_binary(b, OP_ADD, sum, term));
  slots_close(b, inner);
  slots_close(b, outer);
}

void simt_add_product(Builder *b, const Product *product) {
  if (product->rows.held) share_rows(b, product);
  Type type = product->sums->type;
  int chunk = WIDEST_ACCESS / type_bytes(type);
  const Poly *zero = build_int(b, 0), *length = build_int(b, chunk);
  const Poly *first = build_for(b, "first", zero, build_int(b, product->depth), length, 2);
  Memory *rows = build_registers(b, "rows", type, POLYS(build_int(b, 2), length), NULL);
  Points points = points_in(b, product->sums, product->lane);
  build_for_slot(b, points.half);
  build_copy(b, value_element(b, rows, POLYS(points.half, zero)),
             matrix_element(b, &product->rows, points.row, first), chunk);
  build_end(b);
  add_chunk(b, product, &points, rows, first);
  build_end(b);
}
