// Scalar operations and conversions, at the values where C's own would be wrong or undefined.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "ir/scalar.h"

static int64_t on_integers(Op op, Type type, int64_t a, int64_t b) {
  bool takes_count = op_info(op)->class == OP_CLASS_SHIFT || op == OP_POW_INT;
  return scalar_apply(op, (Scalar[]){scalar_from_int(type, a),
                                     scalar_from_int(takes_count ? TYPE_I64 : type, b)})
      .i;
}

static double on_floats(Op op, double a, double b) {
  return scalar_apply(op,
                      (Scalar[]){scalar_from_double(TYPE_F32, a), scalar_from_double(TYPE_F32, b)})
      .f;
}

static void integers_wrap_and_floor(void **state) {
  (void)state;
  assert_int_equal(on_integers(OP_ADD, TYPE_I32, INT32_MAX, 1), INT32_MIN);
  assert_int_equal(on_integers(OP_SUB, TYPE_U32, 0, 1), UINT32_MAX);
  assert_int_equal(on_integers(OP_FLOOR_DIV, TYPE_I32, -7, 2), -4);
  assert_int_equal(on_integers(OP_MOD, TYPE_I32, -7, 2), 1);
  assert_int_equal(on_integers(OP_FLOOR_DIV, TYPE_I64, INT64_MIN, -1), INT64_MIN);
  assert_int_equal(on_integers(OP_FLOOR_DIV, TYPE_U64, -1, 2), INT64_MAX);
  assert_int_equal(on_integers(OP_MOD, TYPE_U64, 5, 0), 0);
  assert_int_equal(on_integers(OP_ABS, TYPE_I32, INT32_MIN, 0), INT32_MIN);
  assert_int_equal(on_integers(OP_POW_INT, TYPE_I32, 3, 21), 1870418611);
  assert_int_equal(on_integers(OP_POPCOUNT, TYPE_I32, -1, 0), 32);
  assert_true(on_integers(OP_LESS, TYPE_U64, 1, -1));
}

static void long_shifts_shift_everything_out(void **state) {
  (void)state;
  assert_int_equal(on_integers(OP_SHIFT_LEFT, TYPE_I32, 1, 31), INT32_MIN);
  assert_int_equal(on_integers(OP_SHIFT_LEFT, TYPE_I32, 1, 32), 0);
  assert_int_equal(on_integers(OP_SHIFT_LEFT, TYPE_I64, 1, -1), 0);
  assert_int_equal(on_integers(OP_SHIFT_RIGHT, TYPE_I32, -5, 99), -1);
  assert_int_equal(on_integers(OP_SHIFT_RIGHT, TYPE_U64, -1, 63), 1);
  assert_int_equal(on_integers(OP_SHIFT_RIGHT, TYPE_U32, 5, -1), 0);
}

static void floats_follow_numpy(void **state) {
  (void)state;
  assert_true(on_floats(OP_ADD, 16777216, 1) == 16777216);
  assert_true(on_floats(OP_FLOOR_DIV, 1, 0.1) == 9);
  assert_true(on_floats(OP_MOD, -7, 2) == 1);
  assert_true(on_floats(OP_ROUND, 2.5, 0) == 2);
  assert_true(on_floats(OP_SIGMOID, -1000, 0) == 0);
  assert_true(isnan(on_floats(OP_MIN, NAN, 1)) && isnan(on_floats(OP_MAX, 1, NAN)));
}

static void casts_saturate_and_round_once(void **state) {
  (void)state;
  assert_int_equal(scalar_from_double(TYPE_I8, -300).i, -128);
  assert_int_equal(scalar_from_double(TYPE_U8, -0.9).i, 0);
  assert_int_equal(scalar_from_double(TYPE_I64, 0x1p63).i, INT64_MAX);
  assert_int_equal(scalar_from_double(TYPE_I32, NAN).i, 0);
  assert_int_equal(scalar_from_double(TYPE_BOOL, NAN).i, 1);
  assert_int_equal(scalar_from_int(TYPE_BOOL, 256).i, 1);
  // Just above a tie in f32, by less than a double can show.
  assert_true(scalar_from_int(TYPE_F32, (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1).f ==
              0x1.000002p60);
  assert_true(scalar_from_double(TYPE_F16, 65519).f == 65504);
  assert_true(isinf(scalar_from_double(TYPE_F16, 65520).f));
  assert_true(scalar_from_double(TYPE_F16, 0x1p-25).f == 0);
  assert_true(scalar_from_double(TYPE_F16, 0x3p-25).f == 0x1p-23);
  assert_true(scalar_from_double(TYPE_BF16, 257).f == 256);
  assert_true(scalar_from_double(TYPE_BF16, 259).f == 260);
}

static void every_half_float_survives_a_load_and_a_store(void **state) {
  (void)state;
  for (Type type = TYPE_F16; type <= TYPE_BF16; type++) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
      uint16_t stored = 0;
      Scalar value = scalar_load(type, &(uint16_t){(uint16_t)bits});
      scalar_store(scalar_from_double(type, value.f), &stored);
      assert_true(isnan(value.f) ? isnan(scalar_load(type, &stored).f) : stored == bits);
    }
  }
}

static void text_is_the_shortest_that_reads_back(void **state) {
  (void)state;
  Arena arena = {0};
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F32, 0.1)), "0.1");
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F64, 0.1F)),
                      "0.10000000149011612");
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F32, -1200)), "-1200.0");
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F32, 1e-5)), "1e-05");
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F64, 2.5e20)), "2.5e+20");
  assert_string_equal(scalar_text(&arena, scalar_from_double(TYPE_F16, -INFINITY)), "-inf");
  assert_string_equal(scalar_text(&arena, scalar_from_int(TYPE_U64, -1)), "18446744073709551615");
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integers_wrap_and_floor),
      cmocka_unit_test(long_shifts_shift_everything_out),
      cmocka_unit_test(floats_follow_numpy),
      cmocka_unit_test(casts_saturate_and_round_once),
      cmocka_unit_test(every_half_float_survives_a_load_and_a_store),
      cmocka_unit_test(text_is_the_shortest_that_reads_back),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
