// The meaning of each scalar operation. Floats of every width are computed as doubles and rounded
// once, which gives the correctly rounded f32 result for + - * / and sqrt. Integers are computed
// in 64 unsigned bits, where overflow is defined, and then wrapped to their type.
#include "ir/scalar.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/text.h"

// ---- Narrow floats ----

static int bias_of(const FloatFormat *format) { return (1 << format->exponent_bits) / 2 - 1; }

static unsigned sign_bit(const FloatFormat *format) {
  return 1U << (format->exponent_bits + format->fraction_bits);
}

// The power of two that scales the last place of a finite number.
static int last_place(const FloatFormat *format, double value) {
  int least = 1 - bias_of(format);
  return (value == 0 ? least : (int)int_max(ilogb(value), least)) - format->fraction_bits;
}

static double narrow_round(const FloatFormat *format, double value) {
  if (isnan(value) || (isinf(value) && format->has_infinity)) return value;
  if (format->saturates && fabs(value) > format->largest) return copysign(format->largest, value);
  int place = last_place(format, value);
  double rounded = ldexp(rint(ldexp(value, -place)), place);
  return fabs(rounded) <= format->largest ? rounded : copysign(INFINITY, value);
}

static unsigned narrow_encode(const FloatFormat *format, double value) {
  unsigned sign = signbit(value) ? sign_bit(format) : 0, one = 1U << format->fraction_bits;
  unsigned infinity = sign_bit(format) - one;
  if (isnan(value)) return infinity | (format->has_infinity ? one / 2 : one - 1);
  if (isinf(value)) return sign | infinity;
  // A normal number's leading 1 carries into the exponent, which is why that is one too low here.
  int place = last_place(format, value);
  unsigned exponent = (unsigned)(place + format->fraction_bits + bias_of(format) - 1);
  return sign | (exponent * one + (unsigned)ldexp(fabs(value), -place));
}

static double narrow_decode(const FloatFormat *format, unsigned bits) {
  unsigned one = 1U << format->fraction_bits, fraction = bits % one;
  int exponent = (int)(bits % sign_bit(format) >> format->fraction_bits);
  double magnitude = ldexp(exponent ? fraction + one : 2 * fraction,
                           exponent - bias_of(format) - format->fraction_bits);
  if (magnitude > format->largest) magnitude = fraction ? NAN : INFINITY;
  return bits & sign_bit(format) ? -magnitude : magnitude;
}

// ---- Any scalar ----

static double f32_decode(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static Scalar rounded(Type type, double value) {
  if (type == TYPE_F32) return (Scalar){type, .f = (float)value};
  return (Scalar){type, .f = type == TYPE_F64 ? value : narrow_round(float_format(type), value)};
}

static Scalar wrapped(Type type, uint64_t bits) {
  if (type == TYPE_BOOL) return (Scalar){type, .u = bits != 0};
  int unused = 64 - 8 * type_bytes(type);
  if (type_is_signed(type)) return (Scalar){type, .i = (int64_t)(bits << unused) >> unused};
  return (Scalar){type, .u = bits << unused >> unused};
}

static Scalar truth(bool value) { return (Scalar){TYPE_BOOL, .i = value}; }

static Scalar integer_to_float(Scalar value, Type to) {
  bool is_negative = value.type != TYPE_U64 && value.i < 0;
  uint64_t magnitude = is_negative ? 0 - value.u : value.u;
  // Folding the bits that a double may drop into one sticky bit avoids rounding twice.
  const uint64_t low_bits = 0x7ff;
  if (to != TYPE_F64 && magnitude >> 53 && magnitude & low_bits)
    magnitude = (magnitude & ~low_bits) | (low_bits + 1);
  return rounded(to, is_negative ? -(double)magnitude : (double)magnitude);
}

static Scalar float_to_integer(double value, Type to) {
  if (to == TYPE_BOOL) return truth(value != 0);
  if (isnan(value)) return (Scalar){to, .i = 0};
  if (value <= scalar_to_double(type_lowest(to))) return type_lowest(to);
  if (value >= scalar_to_double(type_highest(to))) return type_highest(to);
  return to == TYPE_U64 ? (Scalar){to, .u = (uint64_t)value} : (Scalar){to, .i = (int64_t)value};
}

Scalar scalar_from_int(Type type, int64_t value) {
  return scalar_cast((Scalar){TYPE_I64, .i = value}, type);
}

Scalar scalar_from_double(Type type, double value) {
  return type_is_float(type) ? rounded(type, value) : float_to_integer(value, type);
}

bool scalar_is_nan(Scalar value) { return type_is_float(value.type) && isnan(value.f); }

double scalar_to_double(Scalar value) {
  if (type_is_float(value.type)) return value.f;
  return value.type == TYPE_U64 ? (double)value.u : (double)value.i;
}

Scalar scalar_cast(Scalar value, Type to) {
  if (value.type == to) return value;
  if (type_is_float(value.type)) return scalar_from_double(to, value.f);
  return type_is_float(to) ? integer_to_float(value, to) : wrapped(to, value.u);
}

static double float_mod(double a, double b) {
  double remainder = fmod(a, b);
  if (remainder == 0) return copysign(0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Starts from the exact remainder, as NumPy does, so that `//` and `%` agree with each other.
static double float_floor_div(double a, double b) {
  if (b == 0) return a / b;
  double remainder = fmod(a, b);
  double quotient = rint((a - remainder) / b) - (remainder != 0 && (remainder < 0) != (b < 0));
  return quotient == 0 ? copysign(0, a / b) : quotient;
}

// The library's can miss that of a whole cube, such as 3375.
static double cube_root(double x) {
  double root = cbrt(x), whole = rint(root);
  return whole * whole * whole == x ? whole : root;
}

static double sigmoid(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }

static double float_result(Op op, double a, double b) {
  switch (op) {
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV: return a / b;
  case OP_FLOOR_DIV: return float_floor_div(a, b);
  case OP_MOD: return float_mod(a, b);
  case OP_NEGATE: return -a;
  case OP_ABS: return fabs(a);
  case OP_SIGN: return isnan(a) ? a : (double)((a > 0) - (a < 0));
  case OP_MIN: return a < b || isnan(a) ? a : b;
  case OP_MAX: return a > b || isnan(a) ? a : b;
  case OP_FLOOR: return floor(a);
  case OP_CEIL: return ceil(a);
  case OP_ROUND: return rint(a);
  case OP_TRUNC: return trunc(a);
  case OP_SQRT: return sqrt(a);
  case OP_RSQRT: return 1 / sqrt(a);
  case OP_CBRT: return cube_root(a);
  case OP_EXP: return exp(a);
  case OP_EXP2: return exp2(a);
  case OP_EXPM1: return expm1(a);
  case OP_LOG: return log(a);
  case OP_LOG2: return log2(a);
  case OP_LOG10: return log10(a);
  case OP_LOG1P: return log1p(a);
  case OP_POW_INT:
  case OP_POW: return pow(a, b);
  case OP_SIN: return sin(a);
  case OP_COS: return cos(a);
  case OP_TAN: return tan(a);
  case OP_ASIN: return asin(a);
  case OP_ACOS: return acos(a);
  case OP_ATAN: return atan(a);
  case OP_ATAN2: return atan2(a, b);
  case OP_SINH: return sinh(a);
  case OP_COSH: return cosh(a);
  case OP_TANH: return tanh(a);
  case OP_ERF: return erf(a);
  case OP_ERFC: return erfc(a);
  case OP_HYPOT: return hypot(a, b);
  case OP_FMOD: return fmod(a, b);
  case OP_FMIN: return fmin(a, b);
  case OP_COPYSIGN: return copysign(a, b);
  case OP_SIGMOID: return sigmoid(a);
  default: assert(!"the operation takes no floats"); return NAN;
  }
}

static bool is_less(Scalar a, Scalar b) {
  if (type_is_float(a.type)) return a.f < b.f;
  return a.type == TYPE_U64 ? a.u < b.u : a.i < b.i;
}

static bool is_equal(Scalar a, Scalar b) { return type_is_float(a.type) ? a.f == b.f : a.i == b.i; }

static uint64_t integer_power(uint64_t base, int64_t exponent) {
  uint64_t power = 1;
  for (; exponent > 0; exponent /= 2, base *= base)
    if (exponent % 2) power *= base;
  return power;
}

static uint64_t shifted(Op op, Scalar value, uint64_t count) {
  bool is_all_out = count >= 8 * (uint64_t)type_bytes(value.type);
  if (op == OP_SHIFT_LEFT) return is_all_out ? 0 : value.u << count;
  if (type_is_signed(value.type)) return (uint64_t)(value.i >> (is_all_out ? 63 : count));
  return is_all_out ? 0 : value.u >> count;
}

static uint64_t integer_result(Op op, Scalar a, Scalar b) {
  bool is_wide_unsigned = a.type == TYPE_U64 && b.u != 0;
  const Scalar zero = {a.type, .i = 0};
  switch (op) {
  case OP_ADD: return a.u + b.u;
  case OP_SUB: return a.u - b.u;
  case OP_MUL: return a.u * b.u;
  case OP_FLOOR_DIV: return is_wide_unsigned ? a.u / b.u : (uint64_t)int_floor_div(a.i, b.i);
  case OP_MOD: return is_wide_unsigned ? a.u % b.u : (uint64_t)int_floor_mod(a.i, b.i);
  case OP_NEGATE: return 0 - a.u;
  case OP_POW_INT: return integer_power(a.u, b.i);
  case OP_AND:
  case OP_BIT_AND: return a.u & b.u;
  case OP_OR:
  case OP_BIT_OR: return a.u | b.u;
  case OP_BIT_XOR: return a.u ^ b.u;
  case OP_BIT_NOT: return ~a.u;
  case OP_NOT: return !a.u;
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT: return shifted(op, a, b.u);
  case OP_ABS: return is_less(a, zero) ? 0 - a.u : a.u;
  case OP_SIGN: return (uint64_t)(is_less(zero, a) - is_less(a, zero));
  case OP_MIN: return is_less(a, b) ? a.u : b.u;
  case OP_MAX: return is_less(b, a) ? a.u : b.u;
  case OP_POPCOUNT: return (uint64_t)__builtin_popcountll(a.u << (64 - 8 * type_bytes(a.type)));
  default: assert(!"the operation takes no integers"); return 0;
  }
}

Scalar scalar_bitcast(Scalar value, Type to) {
  uint64_t bits = 0;
  scalar_store(value, &bits);
  return scalar_load(to, &bits);
}

// One word of Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
static Scalar philox(uint64_t key, uint64_t low, uint64_t high, uint64_t word) {
  uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32)};
  uint32_t x[] = {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)};
  for (int round = 0; round < 10; round++) {
    uint64_t first = UINT64_C(0xD2511F53) * x[0], second = UINT64_C(0xCD9E8D57) * x[2];
    x[0] = (uint32_t)(second >> 32) ^ x[1] ^ keys[0];
    x[1] = (uint32_t)second;
    x[2] = (uint32_t)(first >> 32) ^ x[3] ^ keys[1];
    x[3] = (uint32_t)first;
    keys[0] += 0x9E3779B9;
    keys[1] += 0xBB67AE85;
  }
  return (Scalar){TYPE_U32, .u = x[word % 4]};
}

Scalar scalar_apply(Op op, const Scalar *operands) {
  Scalar a = operands[0];
  Scalar b = op_info(op)->arity > 1 ? operands[1] : a;
  switch (op) {
  case OP_SELECT: return a.i ? b : operands[2];
  case OP_LESS: return truth(is_less(a, b));
  case OP_LESS_EQUAL: return truth(is_less(a, b) || is_equal(a, b));
  case OP_GREATER: return truth(is_less(b, a));
  case OP_GREATER_EQUAL: return truth(is_less(b, a) || is_equal(a, b));
  case OP_EQUAL: return truth(is_equal(a, b));
  case OP_NOT_EQUAL: return truth(!is_equal(a, b));
  case OP_BITCAST: return scalar_bitcast(b, a.type);
  case OP_PHILOX: return philox(a.u, b.u, operands[2].u, operands[3].u);
  case OP_IS_NAN: return truth(isnan(a.f));
  case OP_IS_INF: return truth(isinf(a.f));
  default: break;
  }
  if (!type_is_float(a.type)) return wrapped(a.type, integer_result(op, a, b));
  return rounded(a.type, float_result(op, a.f, op == OP_POW_INT ? (double)b.i : b.f));
}

// Every host that CUDA runs on is little-endian, so an element's bytes are the low ones of these.
static uint64_t load_bits(const void *address, int bytes) {
  uint64_t bits = 0;
  switch (bytes) {
  case 1: memcpy(&bits, address, 1); break;
  case 2: memcpy(&bits, address, 2); break;
  case 4: memcpy(&bits, address, 4); break;
  default: memcpy(&bits, address, 8); break;
  }
  return bits;
}

Scalar scalar_load(Type type, const void *address) {
  uint64_t bits = load_bits(address, type_bytes(type));
  if (type == TYPE_F32) return (Scalar){type, .f = f32_decode((uint32_t)bits)};
  if (type == TYPE_BF16) return (Scalar){type, .f = f32_decode((uint32_t)bits << 16)};
  if (type_is_narrow_float(type))
    return (Scalar){type, .f = narrow_decode(float_format(type), (unsigned)bits)};
  return type == TYPE_F64 ? (Scalar){type, .u = bits} : wrapped(type, bits);
}

void scalar_store(Scalar value, void *address) {
  if (value.type == TYPE_F32) {
    float single = (float)value.f;
    memcpy(address, &single, sizeof single);
    return;
  }
  uint64_t bits =
      type_is_narrow_float(value.type) ? narrow_encode(float_format(value.type), value.f) : value.u;
  memcpy(address, &bits, (size_t)type_bytes(value.type));
}

// Finds the fewest significant digits that read back as the value, and returns the power of ten of
// the first. Printing and reading share a locale, and only the digits are kept.
static int shortest_digits(Scalar value, Text *digits) {
  char printed[48];
  for (int decimals = 0; decimals <= 16; decimals++) {
    (void)snprintf(printed, sizeof printed, "%.*e", decimals, fabs(value.f));
    double read = strtod(printed, NULL);
    bool has_saturated = float_format(value.type)->saturates && read > float_largest(value.type);
    if (!has_saturated && rounded(value.type, read).f == fabs(value.f)) break;
  }
  const char *exponent = strrchr(printed, 'e');
  for (const char *c = printed; c < exponent; c++)
    if (*c >= '0' && *c <= '9') text_add_bytes(digits, c, 1);
  return (int)strtol(exponent + 1, NULL, 10);
}

static const char *finite_text(Arena *arena, Scalar value) {
  static const char ZEROS[] = "0000000000000000";
  Text significant = {.arena = arena};
  int power = shortest_digits(value, &significant);
  const char *digits = text_string(&significant);
  int count = (int)significant.length;
  const char *sign = signbit(value.f) ? "-" : "";
  if (power < -4 || power >= 16)
    return text_format(arena, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "", digits + 1,
                       power);
  if (power < 0) return text_format(arena, "%s0.%.*s%s", sign, -power - 1, ZEROS, digits);
  if (count <= power + 1)
    return text_format(arena, "%s%s%.*s.0", sign, digits, power + 1 - count, ZEROS);
  return text_format(arena, "%s%.*s.%s", sign, power + 1, digits, digits + power + 1);
}

const char *scalar_text(Arena *arena, Scalar value) {
  if (value.type == TYPE_BOOL) return value.i ? "true" : "false";
  if (value.type == TYPE_U64) return text_format(arena, "%llu", (unsigned long long)value.u);
  if (!type_is_float(value.type)) return text_format(arena, "%lld", (long long)value.i);
  if (isnan(value.f)) return "nan";
  if (isinf(value.f)) return value.f < 0 ? "-inf" : "inf";
  return finite_text(arena, value);
}

bool scalar_fits(Scalar number, Type type) {
  Scalar converted = scalar_cast(number, type);
  // The largest 64-bit integers round up to a power of two, which the cast saturated from.
  if (type_is_float(number.type))
    return scalar_to_double(converted) == number.f &&
           number.f < scalar_to_double(type_highest(type)) + 1;
  bool keeps_sign = (scalar_to_double(converted) < 0) == (scalar_to_double(number) < 0);
  return converted.u == number.u && keeps_sign;
}
