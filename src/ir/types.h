// The language's scalar types, and values of them.
#ifndef IR_TYPES_H
#define IR_TYPES_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  TYPE_BOOL,
  TYPE_I8,
  TYPE_U8,
  TYPE_I16,
  TYPE_U16,
  TYPE_F16,
  TYPE_BF16,
  // The arithmetic types. Two operands meet in the later one.
  TYPE_I32,
  TYPE_U32,
  TYPE_I64,
  TYPE_U64,
  TYPE_F32,
  TYPE_F64,
} Type;
enum { TYPE_COUNT = TYPE_F64 + 1 };

// A value, always one that its type holds exactly. Floats of every width use `f`. Integers and
// bools use `i`, sign- or zero-extended as their type says; `u` is the same bits.
typedef struct {
  Type type;
  union {
    int64_t i;
    uint64_t u;
    double f;
  };
} Scalar;

const char *type_name(Type type);
bool type_from_name(const char *name, Type *type);
int type_bytes(Type type);
static inline int type_words(Type type) { return type_bytes(type) > 4 ? 2 : 1; } // 32-bit registers
bool type_is_float(Type type);
bool type_is_integer(Type type); // bool is not
bool type_is_signed(Type type);  // floats are

// The type that arithmetic on a value of this type happens in.
Type type_widened(Type type);
Type type_meet(Type a, Type b);

// The ends of a type's range: infinities for floats.
Scalar type_lowest(Type type);
Scalar type_highest(Type type);

#endif
