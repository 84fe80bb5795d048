// What the device only approximates: its approximate instructions, and most functions of its
// library. A result lies anywhere within the documented error, at a place that the operands fix.
#include "ptx.hpp"

#include <algorithm>
#include <cmath>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace {

struct Approximation {
  const char *opcode;
  int fraction_bits; // of its type
  ErrorBound bound;
};

// As the PTX manual gives them.
const Approximation APPROXIMATIONS[] = {
    {"rcp", 23, {1, 0, 0}},
    {"div", 23, {1, 0, 0}}, // and one more from its rounded reciprocal
    {"ex2", 23, {2, 0, 0}},
    {"sqrt", 23, {0, 0x1p-23, 0}},
    {"rsqrt", 23, {0, std::exp2(-22.9), 0}},
    {"lg2", 23, {0, 0x1p-22, 0x1p-22}},
    {"sin", 23, {0, 0, std::exp2(-20.9)}},
    {"cos", 23, {0, 0, std::exp2(-20.9)}},
    {"tanh", 23, {0, 0x1p-11, 0}},
    {"ex2", 10, {0, std::exp2(-9.9), 0}},
    {"tanh", 10, {0, 0, std::exp2(-10.987)}},
    {"ex2", 7, {0, 0x1p-7, 0}},
    {"tanh", 7, {0, 0, 0x1p-8}},
};

constexpr NumberType F32 = {NumberType::FLOAT, 32, 8, 23, 1};
constexpr NumberType F64 = {NumberType::FLOAT, 64, 11, 52, 1};

// In -1..1. It ignores signs, so that odd and even functions stay so.
double scatter(double a, double b) {
  const double magnitudes[] = {std::fabs(a), std::fabs(b)};
  return double(int64_t(XXH3_64bits(magnitudes, sizeof magnitudes))) * 0x1p-63;
}

double nearest(const NumberType &type, long double x) { return type.decode(type.encode(x)); }

bool is_power_of_two(double x) { return __builtin_bit_cast(uint64_t, x) << 12 == 0; }

// Zeros, infinities and powers of two stay, and nothing crosses one, so a tanh is still at most 1.
double perturb(const NumberType &type, ErrorBound bound, long double exact, double a, double b) {
  const double right = nearest(type, exact);
  if (!std::isfinite(right) || is_power_of_two(right)) return right;
  const int exponent = std::ilogb(right), lowest_exponent = 2 - (1 << (type.exponent_bits - 1));
  const double ulp = std::ldexp(1.0, std::max(exponent, lowest_exponent) - type.fraction_bits);
  const double error =
      std::max({bound.ulps * ulp, bound.relative * std::fabs(right), bound.absolute});
  const long double size = std::fabs(exact), low = std::ldexp(1.0, exponent);
  const double moved = nearest(type, std::clamp(size + scatter(a, b) * error, low, 2 * low));
  return std::fabs(moved - size) <= error ? std::copysign(moved, right) : right;
}

// A whole power, such as pow(5, 3), need not be exact on the device.
double library_result(const char *name, const NumberType &type, double ulps, long double exact,
                      double a, double b) {
  if (!running) return nearest(type, exact);
  const bool keeps_exact = strcmp(name, "pow") != 0 || b == 1;
  return (keeps_exact ? approximate : perturb)(type, {ulps, 0, 0}, exact, a, b);
}

long double rsqrtl(long double x) { return 1 / std::sqrt(x); }
double rsqrt(double x) { return 1 / std::sqrt(x); }

} // namespace

ErrorBound error_bound(const Instruction &instruction) {
  for (const Approximation &row : APPROXIMATIONS)
    if (instruction.words[0] == row.opcode && instruction.type().fraction_bits == row.fraction_bits)
      return row.bound;
  instruction.refuse();
}

// What needs no rounding stays exact, as log2(8) does, and so does sin(x) = x for a tiny x.
double approximate(const NumberType &type, ErrorBound bound, long double exact, double a,
                   double b) {
  const double right = nearest(type, exact);
  return right == exact || right == a ? right : perturb(type, bound, exact, a, b);
}

#define DEFINE_UNARY(name, f32_ulps, f64_ulps)                                                     \
  double emu_##name(double x) { return library_result(#name, F64, f64_ulps, name##l(x), x, 0); }   \
  float emu_##name##f(float x) {                                                                   \
    return float(library_result(#name, F32, f32_ulps, name(double{x}), x, 0));                     \
  }
#define DEFINE_BINARY(name, f32_ulps, f64_ulps)                                                    \
  double emu_##name(double x, double y) {                                                          \
    return library_result(#name, F64, f64_ulps, name##l(x, y), x, y);                              \
  }                                                                                                \
  float emu_##name##f(float x, float y) {                                                          \
    return float(library_result(#name, F32, f32_ulps, name(double{x}, double{y}), x, y));          \
  }
EMU_INEXACT_FUNCTIONS(DEFINE_UNARY, DEFINE_BINARY)
