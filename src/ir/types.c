#include "ir/types.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
  const char *name;
  int bytes;
  bool is_float, is_signed;
} TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", 1, false, false},   [TYPE_I8] = {"i8", 1, false, true},
    [TYPE_U8] = {"u8", 1, false, false},       [TYPE_I16] = {"i16", 2, false, true},
    [TYPE_U16] = {"u16", 2, false, false},     [TYPE_F16] = {"f16", 2, true, true},
    [TYPE_BF16] = {"bf16", 2, true, true},     [TYPE_I32] = {"i32", 4, false, true},
    [TYPE_U32] = {"u32", 4, false, false},     [TYPE_I64] = {"i64", 8, false, true},
    [TYPE_U64] = {"u64", 8, false, false},     [TYPE_F32] = {"f32", 4, true, true},
    [TYPE_F64] = {"f64", 8, true, true},       [TYPE_F8E4M3] = {"f8e4m3", 1, true, true},
    [TYPE_F8E5M2] = {"f8e5m2", 1, true, true},
};

static const FloatFormat FORMATS[TYPE_COUNT] = {
    [TYPE_F8E4M3] = {4, 3, 448, .saturates = true},
    [TYPE_F8E5M2] = {5, 2, 57344, .has_infinity = true, .saturates = true},
    [TYPE_F16] = {5, 10, 65504, .has_infinity = true},
    [TYPE_BF16] = {8, 7, 0x1.FEp127, .has_infinity = true},
    [TYPE_F32] = {8, 23, FLT_MAX, .has_infinity = true},
    [TYPE_F64] = {11, 52, DBL_MAX, .has_infinity = true},
};

const char *type_name(Type type) { return TYPES[type].name; }
int type_bytes(Type type) { return TYPES[type].bytes; }
bool type_is_float(Type type) { return TYPES[type].is_float; }
bool type_is_integer(Type type) { return type != TYPE_BOOL && !TYPES[type].is_float; }
bool type_is_signed(Type type) { return TYPES[type].is_signed; }
bool type_is_narrow_float(Type type) { return type_is_float(type) && type_bytes(type) < 4; }

const FloatFormat *float_format(Type type) { return &FORMATS[type]; }
double float_epsilon(Type type) { return 1 / (double)(INT64_C(1) << FORMATS[type].fraction_bits); }
double float_largest(Type type) { return FORMATS[type].largest; }

double float_smallest(Type type) {
  return ldexp(float_epsilon(type), 2 - (1 << FORMATS[type].exponent_bits) / 2);
}

int type_significant_bits(Type type) {
  if (type_is_float(type)) return FORMATS[type].fraction_bits + 1;
  return type == TYPE_BOOL ? 1 : 8 * type_bytes(type) - type_is_signed(type);
}

bool float_holds_type(Type to, Type from) {
  if (type_significant_bits(from) > type_significant_bits(to)) return false;
  return !type_is_float(from) ||
         (float_largest(from) <= float_largest(to) && float_smallest(from) >= float_smallest(to));
}

bool type_from_name(const char *name, Type *type) {
  for (int i = 0; i < TYPE_COUNT; i++) {
    if (strcmp(name, TYPES[i].name) != 0) continue;
    *type = (Type)i;
    return true;
  }
  return false;
}

Type type_widened(Type type) {
  if (type_bytes(type) >= 4) return type;
  return type_is_float(type) ? TYPE_F32 : TYPE_I32;
}

Type type_meet(Type a, Type b) {
  return type_widened(a) > type_widened(b) ? type_widened(a) : type_widened(b);
}

Scalar type_highest(Type type) {
  if (type_is_float(type))
    return (Scalar){type, .f = FORMATS[type].has_infinity ? INFINITY : float_largest(type)};
  return (Scalar){type, .u = UINT64_MAX >> (64 - type_significant_bits(type))};
}

Scalar type_lowest(Type type) {
  if (type_is_float(type)) return (Scalar){type, .f = -type_highest(type).f};
  return (Scalar){type, .u = type_is_signed(type) ? ~type_highest(type).u : 0};
}

Type type_unsigned(Type type) {
  static const Type BY_BYTES[] = {[1] = TYPE_U8, [2] = TYPE_U16, [4] = TYPE_U32, [8] = TYPE_U64};
  return BY_BYTES[type_bytes(type)];
}
