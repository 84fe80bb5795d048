// A Divisor against the division that it stands for, where rounding is most likely to show.
#include "expect.h"

#include "ir/launch.h"

static void expect_exact(int64_t value) {
  const int64_t last = INT32_MAX / value * value;
  const int64_t tries[] = {0, 1, value - 1, value, last - 1, last, INT32_MAX};
  Divisor divisor = divisor_create(value);
  for (int i = 0; i < COUNT_OF(tries); i++) {
    if (tries[i] < 0 || tries[i] > INT32_MAX) continue;
    int64_t quotient = (int64_t)((uint64_t)tries[i] * divisor.multiplier >> divisor.shift);
    assert_int_equal(quotient, tries[i] / value);
    assert_int_equal(tries[i] - quotient * divisor.value, tries[i] % value);
  }
}

static void is_exact_for_small_values(void **state) {
  (void)state;
  for (int64_t value = 1; value < 100000; value++) expect_exact(value);
}

static void is_exact_around_powers_of_two(void **state) {
  (void)state;
  for (int bit = 8; bit < 63; bit++)
    for (int near = -100; near <= 100; near++) expect_exact((INT64_C(1) << bit) + near);
}

static void gives_nothing_for_an_empty_size(void **state) {
  (void)state;
  assert_int_equal(divisor_create(0).multiplier, 0);
  assert_int_equal(divisor_create(INT64_MIN).multiplier, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(is_exact_for_small_values),
      cmocka_unit_test(is_exact_around_powers_of_two),
      cmocka_unit_test(gives_nothing_for_an_empty_size),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
