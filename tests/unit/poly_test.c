// The index algebra on the cases that kernels depend on: what it must simplify and prove, and what
// it must not.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ir/poly.h"

static int set_up(void **state) {
  Arena arena = {0};
  Arena *kept = NEW(&arena, Arena);
  *kept = arena;
  *state = algebra_create(kept);
  return 0;
}

static int tear_down(void **state) {
  Arena arena = *algebra_arena(*state);
  arena_free(&arena);
  return 0;
}

static const Poly *size(Algebra *algebra, const char *name, int64_t low, int64_t multiple_of) {
  Symbol symbol = {SYMBOL_VAR, name, poly_int(algebra, low), .multiple_of = multiple_of};
  return symbol_create(algebra, symbol)->poly;
}

static const Poly *constant(Algebra *algebra, const char *name, int64_t value) {
  Symbol symbol = {SYMBOL_CONSTANT, name, .definition = poly_int(algebra, value)};
  return symbol_create(algebra, symbol)->poly;
}

static const Poly *stepping(const char *name, const Poly *end, int64_t step) {
  Symbol symbol = {SYMBOL_LOCAL, name, poly_int(end->algebra, 0), poly_add_int(end, -1),
                   .multiple_of = step};
  return symbol_create(end->algebra, symbol)->poly;
}

static const Poly *below(const char *name, const Poly *end) { return stepping(name, end, 1); }

static const Poly *let(const char *name, const Poly *value) {
  return symbol_create(value->algebra, (Symbol){SYMBOL_LOCAL, name, .definition = value})->poly;
}

static const Poly *mad(const Poly *a, const Poly *b, const Poly *c) {
  return poly_add(poly_mul(a, b), c);
}

static const Poly *less(const Poly *a, const Poly *b) { return poly_add_int(poly_sub(b, a), -1); }

static bool within(const Poly *value, const Poly *end, const Poly *fact, const Poly *other) {
  const Poly *items[] = {fact, other};
  const PolyList facts = {items, (fact != NULL) + (other != NULL), 2};
  return poly_proves_not_negative(value, &facts) && poly_proves_less(value, end, &facts);
}

#define assert_text(poly, text) assert_string_equal(poly_text(poly), text)

static void proves_addresses_and_windows(void **state) {
  const Poly *M = size(*state, "M", 0, 1), *K = size(*state, "K", 0, 1),
             *s = size(*state, "s", 1, 1);
  const Poly *i = below("i", M), *k = below("k", K);
  assert_true(within(mad(i, K, k), poly_mul(M, K), NULL, NULL));
  assert_false(within(mad(i, K, poly_add_int(k, 1)), poly_mul(M, K), NULL, NULL));
  const Poly *y = below("y", poly_add_int(poly_sub(M, K), 1));
  assert_true(within(poly_add(y, k), M, NULL, NULL));
  const Poly *z = below("z", poly_add_int(poly_div(poly_sub(M, K), s), 1));
  assert_true(within(mad(z, s, k), M, NULL, NULL));
  assert_false(within(mad(z, s, K), M, NULL, NULL));
  const Poly *c = below("c", poly_mul(M, K));
  assert_true(within(poly_div(c, K), M, NULL, NULL));
  assert_true(within(poly_mod(c, K), K, NULL, NULL));
}

static void proves_an_address_of_the_highest_rank(void **state) {
  const Poly *dims[MAX_RANK], *address = poly_int(*state, 0), *total = poly_int(*state, 1);
  for (int axis = 0; axis < MAX_RANK; axis++) dims[axis] = size(*state, "D", 0, 1);
  for (int axis = 0; axis < MAX_RANK; axis++) {
    address = mad(address, dims[axis], below("i", dims[axis]));
    total = poly_mul(total, dims[axis]);
  }
  assert_true(within(address, total, NULL, NULL));
}

static void uses_only_the_ranges_it_is_shown(void **state) {
  const Poly *N = size(*state, "N", 0, 1), *i = below("i", N), *free = size(*state, "x", 0, 1);
  assert_true(within(poly_mod(poly_add_int(i, -5), N), N, NULL, NULL));
  assert_false(within(poly_mod(free, N), N, NULL, NULL));
  assert_true(within(poly_mod(free, N), N, poly_add_int(N, -1), NULL));
  const Poly *raised = poly_max(poly_add_int(i, -2), poly_int(*state, 0));
  assert_true(within(poly_min(poly_add(raised, free), poly_add_int(N, -1)), N, NULL, NULL));
  assert_false(poly_proves_not_negative(poly_add_int(N, -1), NULL));
}

static void proves_tiles(void **state) {
  const Poly *M = size(*state, "M", 0, 1), *N = size(*state, "N", 0, 128);
  const Poly *block = constant(*state, "BLOCK", 128), *fixed = poly_int(*state, 4096);
  const Poly *t = below("t", block), *tile = below("tile", poly_ceil_div(fixed, block));
  assert_true(within(mad(tile, block, t), fixed, NULL, NULL));

  const Poly *across = poly_ceil_div(N, block), *down = poly_ceil_div(M, block);
  const Poly *b = below("b", poly_mul(down, across));
  const Poly *row0 = let("row0", poly_mul(poly_div(b, across), block));
  const Poly *row = let("row", poly_add(row0, t));
  const Poly *column = let("column", mad(poly_mod(b, across), block, t));
  assert_true(within(row0, M, NULL, NULL));
  assert_false(within(row, M, NULL, NULL));
  assert_true(within(column, N, NULL, NULL));
  assert_true(within(poly_min(row, poly_add_int(M, -1)), M, NULL, NULL));
  assert_true(within(mad(row, N, column), poly_mul(M, N), less(row, M), NULL));

  const Poly *k0 = stepping("k0", poly_mul_int(poly_div_int(M, 16), 16), 16);
  assert_true(within(poly_add(k0, below("k", poly_int(*state, 16))), M, NULL, NULL));
}

static void uses_facts(void **state) {
  const Poly *M = size(*state, "M", 0, 1), *N = size(*state, "N", 0, 4);
  const Poly *i = size(*state, "i", 0, 1), *j = size(*state, "j", 0, 4);
  assert_true(within(poly_add_int(j, 3), N, less(j, N), NULL));
  assert_false(within(poly_add_int(j, 4), N, less(j, N), NULL));
  assert_true(within(mad(i, N, j), poly_mul(M, N), less(i, M), less(j, N)));
  assert_true(within(i, N, less(i, M), less(M, N)));
  assert_true(within(i, N, less(poly_add(i, j), poly_min(M, N)), NULL));
  assert_true(within(poly_div(i, N), M, less(i, poly_mul(M, N)), NULL));
}

static void simplifies_divisions(void **state) {
  const Poly *N = size(*state, "N", 0, 1), *named = constant(*state, "BLOCK", 128);
  const Poly *divisors[] = {poly_int(*state, 8), named, N, poly_add_int(N, -2)};
  for (int n = 0; n < COUNT_OF(divisors); n++) {
    const Poly *d = divisors[n], *a = below("a", N), *r = below("r", d);
    assert_ptr_equal(poly_div(mad(a, d, r), d), a);
    assert_ptr_equal(poly_mod(mad(a, d, r), d), r);
  }
  const Poly *t = below("t", poly_int(*state, 256)), *e = below("e", poly_int(*state, 4));
  const Poly *packed = poly_add(poly_mul_int(t, 4), e);
  assert_text(poly_div_int(packed, 32), "t // 8");
  assert_text(poly_mod_int(packed, 32), "t % 8 * 4 + e");
  assert_text(poly_div_int(poly_div_int(t, 4), 8), "t // 32");
  assert_text(poly_div_int(poly_mod_int(t, 32), 8), "t // 8 % 4");
  assert_text(poly_ceil_div(N, named), "(N + BLOCK - 1) // BLOCK");
  assert_text(poly_ceil_div(size(*state, "W", 0, 128), named), "W // BLOCK");
  assert_text(mad(t, named, e), "t * BLOCK + e");
  assert_text(poly_min(t, poly_int(*state, 255)), "t");
}

static void recombines_a_flat_index(void **state) {
  const Poly *dims[] = {size(*state, "A", 0, 1), size(*state, "B", 0, 1), constant(*state, "C", 3),
                        size(*state, "D", 0, 1)};
  const Poly *flat =
      below("flat", poly_mul(poly_mul(dims[0], dims[1]), poly_mul(dims[2], dims[3])));
  const Poly *rest = flat, *address = poly_int(*state, 0), *stride = poly_int(*state, 1);
  for (int axis = 3; axis >= 0; axis--) {
    const Poly *index = poly_mod(rest, dims[axis]);
    assert_true(within(index, dims[axis], NULL, NULL));
    address = mad(index, stride, address);
    rest = poly_div(rest, dims[axis]);
    stride = poly_mul(stride, dims[axis]);
  }
  assert_ptr_equal(address, flat);
}

static void bounds_an_affine_subscript(void **state) {
  const Poly *N = size(*state, "N", 0, 1), *i = below("i", N), *j = below("j", i);
  const Poly *s = symbol_create(*state, (Symbol){SYMBOL_VAR, .name = "s"})->poly;
  const Symbol *symbols[] = {poly_as_symbol(i), poly_as_symbol(j)};
  PolyBounds bounds = poly_bounds(poly_sub(N, poly_mul_int(i, 2)), &(SymbolList){symbols, 1, 2});
  assert_true(bounds.is_exact);
  assert_text(bounds.low, "2 - N");
  assert_text(bounds.high, "N");
  assert_true(poly_bounds(poly_mul(i, s), &(SymbolList){symbols, 1, 2}).is_exact);
  assert_false(poly_bounds(poly_add(i, j), &(SymbolList){symbols, 2, 2}).is_exact);
}

static void learns_from_narrowing(void **state) {
  const Poly *N = size(*state, "N", 0, 1), *limit = poly_int(*state, 100);
  assert_false(poly_proves_less(N, limit, NULL));
  assert_int_equal(poly_alignment(N, 16), 1);
  symbol_narrow(poly_as_symbol(N), NULL, limit, 8);
  assert_true(poly_proves_less(N, limit, NULL));
  assert_int_equal(poly_alignment(N, 16), 8);
}

static void proves_nothing_after_overflow(void **state) {
  const Poly *huge = poly_mul_int(poly_mul_int(size(*state, "N", 0, 1), INT64_C(1) << 62), 4);
  assert_true(poly_overflowed(huge));
  assert_false(poly_proves_at_most(huge, huge, NULL));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(proves_addresses_and_windows),
      TEST(proves_an_address_of_the_highest_rank),
      TEST(uses_only_the_ranges_it_is_shown),
      TEST(proves_tiles),
      TEST(uses_facts),
      TEST(simplifies_divisions),
      TEST(recombines_a_flat_index),
      TEST(bounds_an_affine_subscript),
      TEST(learns_from_narrowing),
      TEST(proves_nothing_after_overflow),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
