// Integer arithmetic that C lacks.
#ifndef BASE_INTEGER_H
#define BASE_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t int_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t int_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t int_clamp(int64_t x, int64_t low, int64_t high) {
  return int_min(int_max(x, low), high);
}

// The language's `//` and `%`: toward minus infinity, 0 for a divisor of 0, and wrapping.
static inline int64_t int_floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t int_floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

// These three need a >= 0 and b > 0.
static inline int64_t int_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t int_round_up(int64_t a, int64_t b) { return int_ceil_div(a, b) * b; }
static inline int64_t int_gcd(int64_t a, int64_t b) { return a ? int_gcd(b % a, a) : b; }

// The product of values that are not negative, or INT64_MAX if it is more.
static inline int64_t int_product(const int64_t *values, int count) {
  int64_t product = 1;
  for (int i = 0; i < count; i++)
    if (__builtin_mul_overflow(product, values[i], &product)) product = INT64_MAX;
  return product;
}

static inline bool int_is_power_of_two(int64_t x) { return x > 0 && (x & (x - 1)) == 0; }

// The nearest power of two that is at least, or at most, x; never less than 1.
static inline int64_t int_ceil_power_of_two(int64_t x) {
  int64_t power = 1;
  while (power < x && power <= INT64_MAX / 2) power *= 2;
  return power;
}
static inline int64_t int_floor_power_of_two(int64_t x) { return int_ceil_power_of_two(x / 2 + 1); }

#endif
