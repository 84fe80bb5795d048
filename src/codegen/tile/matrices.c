#include "codegen/tile/matrices.h"

enum { LINES = 8 };

Corner matrices_lane(const Poly *lane, bool is_tall, bool is_k_major, int slice) {
  const Poly *matrix = poly_div_int(lane, LINES), *line = poly_mod_int(lane, LINES);
  const Poly *first = poly_mod_int(matrix, 2), *second = poly_div_int(matrix, 2);
  const Poly *side = poly_mul_int(is_tall ? first : second, LINES);
  const Poly *depth = poly_mul_int(is_tall ? second : first, slice / 2);
  return is_k_major ? (Corner){poly_add(side, line), depth} : (Corner){side, poly_add(depth, line)};
}

void matrices_load(Builder *b, const Value *registers, const Value *element, bool is_k_major) {
  build_call(b, is_k_major ? "hd_load_matrices" : "hd_load_matrices_transposed", NO_POLYS,
             VALUES(registers, value_address(b, element)));
}

void matrices_multiply(Builder *b, Type format, const Value *sums, const Value *tall,
                       const Value *first, const Value *second) {
  build_call(b, text_format(builder_arena(b), "hd_mma_%s", type_name(format)), NO_POLYS,
             VALUES(sums, tall, first, second));
}
