// Overlap of strided views, against marking every byte.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "ir/view.h"

enum { MEMORY_BYTES = 4096, TRIALS = 50000 };

static int64_t pick(uint64_t *seed, int64_t low, int64_t high) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return low + (int64_t)((*seed >> 33) % (uint64_t)(high - low + 1));
}

static View random_view(uint64_t *seed, Array *array) {
  static const Type types[] = {TYPE_U8, TYPE_F16, TYPE_F32, TYPE_F64};
  *array = (Array){.type = types[pick(seed, 0, 3)], .rank = (int)pick(seed, 0, 3)};
  View view = {.data = (void *)(MEMORY_BYTES / 2 + pick(seed, -8, 8) * type_bytes(array->type))};
  for (int axis = 0; axis < array->rank; axis++) {
    view.shape[axis] = pick(seed, 0, 4);
    view.strides[axis] = pick(seed, -12, 12);
  }
  return view;
}

static void mark(const View *view, const Array *array, int axis, intptr_t at, uint8_t *counts) {
  int64_t bytes = type_bytes(array->type);
  if (axis == array->rank)
    for (int i = 0; i < bytes; i++) counts[at + i]++;
  else
    for (int64_t i = 0; i < view->shape[axis]; i++)
      mark(view, array, axis + 1, at + i * view->strides[axis] * bytes, counts);
}

static void small_views_are_judged_exactly(void **state) {
  (void)state;
  uint64_t seed = 1;
  int overlaps = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    Array of_a, of_b;
    View a = random_view(&seed, &of_a), b = random_view(&seed, &of_b);
    uint8_t in_a[MEMORY_BYTES] = {0}, in_b[MEMORY_BYTES] = {0};
    mark(&a, &of_a, 0, (intptr_t)a.data, in_a);
    mark(&b, &of_b, 0, (intptr_t)b.data, in_b);
    bool is_shared = false, is_repeated = false;
    for (int i = 0; i < MEMORY_BYTES; i++) {
      is_shared |= in_a[i] && in_b[i];
      is_repeated |= in_a[i] > 1;
    }
    assert_int_equal(view_may_overlap(&a, &of_a, &b, &of_b), is_shared);
    if (is_repeated) assert_true(view_may_overlap_itself(&a, of_a.rank));
    overlaps += is_shared;
  }
  assert_in_range(overlaps, TRIALS / 10, TRIALS * 9 / 10);
}

static void slices_of_a_large_matrix_are_apart(void **state) {
  (void)state;
  const int64_t n = 1 << 20;
  const Array matrix = {.type = TYPE_F32, .rank = 2};
  View left = {(void *)4096, {n, n / 2}, {n, 1}}, right = left;
  right.data = (char *)left.data + n / 2 * 4;
  assert_false(view_may_overlap(&left, &matrix, &right, &matrix));
  right.data = (char *)right.data - 4;
  assert_true(view_may_overlap(&left, &matrix, &right, &matrix));

  View even = {(void *)4096, {n, n / 2}, {n, 2}}, odd = {(void *)4100, {n / 2, n}, {2, n}};
  assert_false(view_may_overlap(&even, &matrix, &odd, &matrix));
  assert_false(view_may_overlap_itself(&odd, 2));
  assert_true(view_may_overlap_itself(&(View){NULL, {n, n}, {n - 1, 1}}, 2));
}

static void impossible_extents_are_not_addressable(void **state) {
  (void)state;
  const Array matrix = {.type = TYPE_F32, .rank = 2};
  assert_true(view_is_addressable(&(View){NULL, {1 << 20, 1 << 20}, {1 << 20, -1}}, &matrix));
  assert_true(view_is_addressable(&(View){NULL, {INT64_MAX, 0}, {0, 1}}, &matrix));
  assert_false(view_is_addressable(&(View){NULL, {INT64_MAX, 2}, {0, 0}}, &matrix));
  assert_false(view_is_addressable(&(View){NULL, {2, 2}, {INT64_MIN, 1}}, &matrix));
  assert_false(view_is_addressable(&(View){NULL, {3, 3}, {INT64_MAX, INT64_MAX}}, &matrix));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_views_are_judged_exactly),
      cmocka_unit_test(slices_of_a_large_matrix_are_apart),
      cmocka_unit_test(impossible_extents_are_not_addressable),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
