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
  // More types that are only stored.
  TYPE_F8E4M3,
  TYPE_F8E5M2,
} Type;
enum { TYPE_COUNT = TYPE_F8E5M2 + 1 };

// A float's bits are a sign, the biased exponent, and the fraction.
typedef struct {
  int exponent_bits, fraction_bits;
  double largest;    // of the finite values
  bool has_infinity; // else only all ones is NaN, and the rest of that exponent is finite
  bool saturates;    // a finite value that is too large becomes `largest`
} FloatFormat;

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

// A float that is only stored and converted: one of 8 or 16 bits.
bool type_is_narrow_float(Type type);

const FloatFormat *float_format(Type type);
double float_epsilon(Type type);  // the gap above 1
double float_smallest(Type type); // the least subnormal
double float_largest(Type type);
// The bits that a value of the type can span, from its highest one to its lowest.
int type_significant_bits(Type type);
// Whether converting to the float type `to` never changes a value.
bool float_holds_type(Type to, Type from);

// The type that arithmetic on a value of this type happens in.
Type type_widened(Type type);
Type type_meet(Type a, Type b);
Type type_unsigned(Type type); // the unsigned integer of the same width

// The ends of a type's range: infinities for the floats that have them.
Scalar type_lowest(Type type);
Scalar type_highest(Type type);

#endif
