// Histograms of the keys' digits, in shared memory.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/collective.h"

Memory *counts_declare(const Sorting *s, int histograms) {
  return build_shared(s->b, "histogram", s->rows->count_type,
                      POLYS(build_int(s->b, histograms), build_int(s->b, DIGIT_COUNT)),
                      WIDEST_ACCESS);
}

static const Poly *open_digits(const Sorting *s) {
  return build_for(s->b, "digit", s->member, build_int(s->b, DIGIT_COUNT),
                   build_int(s->b, s->plan->threads), UNROLL_AUTO);
}

void counts_clear(const Sorting *s, Memory *counts) {
  Builder *b = s->b;
  const Poly *digit = open_digits(s), *histogram = build_slot(b, "h", counts->dims[0]);
  build_for_slot(b, histogram);
  build_store(b, value_element(b, counts, POLYS(histogram, digit)), value_int(b, counts->type, 0));
  build_end(b);
  build_end(b);
  build_barrier(b);
}

void counts_add_one(const Sorting *s, Memory *counts, int histogram, const Value *digit) {
  Builder *b = s->b;
  const Poly *at =
      build_index_from(b, "digit", digit, build_int(b, 0), build_int(b, DIGIT_COUNT - 1));
  build_atomic(b, MONOID_SUM, value_element(b, counts, POLYS(build_int(b, histogram), at)),
               value_int(b, counts->type, 1));
}

void counts_flush(const Sorting *s, Memory *counts, int histogram, Memory *total,
                  const Poly *offset) {
  Builder *b = s->b;
  const Poly *digit = open_digits(s);
  const Value *count =
      build_let(b, "count", value_element(b, counts, POLYS(build_int(b, histogram), digit)));
  build_if(b, value_binary(b, OP_NOT_EQUAL, count, value_int(b, count->type, 0)));
  build_atomic(b, MONOID_SUM, value_element(b, total, POLYS(poly_add(offset, digit))), count);
  build_end(b);
  build_end(b);
}

void keys_visit(const Sorting *s, const Poly *part,
                void (*visit)(const Sorting *s, Keyed key, const Poly *column, const void *context),
                const void *context) {
  Builder *b = s->b;
  const Poly *tile =
      build_for(b, "tile", part, sorting_tiles(s), build_int(b, s->plan->split), UNROLL_NEVER);
  Keys keys = keys_of_tile(s, poly_mul_int(tile, sort_tile(s->plan)));
  slots_open(b, keys.slots);
  build_if(b, value_less(b, keys.column, s->length));
  visit(s, keys_item(s, keys), keys.column, context);
  build_end(b);
  slots_close(b, keys.slots);
  build_end(b);
  build_barrier(b);
}
