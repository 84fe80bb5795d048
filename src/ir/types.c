#include "ir/types.h"

#include <math.h>
#include <string.h>

static const struct {
  const char *name;
  int bytes;
  bool is_float, is_signed;
} TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", 1, false, false}, [TYPE_I8] = {"i8", 1, false, true},
    [TYPE_U8] = {"u8", 1, false, false},     [TYPE_I16] = {"i16", 2, false, true},
    [TYPE_U16] = {"u16", 2, false, false},   [TYPE_F16] = {"f16", 2, true, true},
    [TYPE_BF16] = {"bf16", 2, true, true},   [TYPE_I32] = {"i32", 4, false, true},
    [TYPE_U32] = {"u32", 4, false, false},   [TYPE_I64] = {"i64", 8, false, true},
    [TYPE_U64] = {"u64", 8, false, false},   [TYPE_F32] = {"f32", 4, true, true},
    [TYPE_F64] = {"f64", 8, true, true},
};

const char *type_name(Type type) { return TYPES[type].name; }
int type_bytes(Type type) { return TYPES[type].bytes; }
bool type_is_float(Type type) { return TYPES[type].is_float; }
bool type_is_integer(Type type) { return type != TYPE_BOOL && !TYPES[type].is_float; }
bool type_is_signed(Type type) { return TYPES[type].is_signed; }

bool type_from_name(const char *name, Type *type) {
  for (int i = 0; i < TYPE_COUNT; i++) {
    if (strcmp(name, TYPES[i].name) != 0) continue;
    *type = (Type)i;
    return true;
  }
  return false;
}

Type type_widened(Type type) {
  if (type >= TYPE_I32) return type;
  return type_is_float(type) ? TYPE_F32 : TYPE_I32;
}

Type type_meet(Type a, Type b) {
  return type_widened(a) > type_widened(b) ? type_widened(a) : type_widened(b);
}

Scalar type_highest(Type type) {
  if (type_is_float(type)) return (Scalar){type, .f = INFINITY};
  int bits = type == TYPE_BOOL ? 1 : 8 * type_bytes(type) - type_is_signed(type);
  return (Scalar){type, .u = UINT64_MAX >> (64 - bits)};
}

Scalar type_lowest(Type type) {
  if (type_is_float(type)) return (Scalar){type, .f = -INFINITY};
  return (Scalar){type, .u = type_is_signed(type) ? ~type_highest(type).u : 0};
}
