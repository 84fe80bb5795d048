// The table of scalar operations, and the monoids that reductions, scans and scatters combine with.
//
// In the IR every operand of an operation has one type, an arithmetic one or bool, which is also
// the result's. The exceptions are the classes below that say otherwise.
#ifndef IR_OPS_H
#define IR_OPS_H

#include "ir/types.h"

typedef enum {
  OP_CLASS_NUMERIC, // integers or floats; min and max take bools too
  OP_CLASS_FLOAT,
  OP_CLASS_BITS,    // integers; & | ^ take bools too
  OP_CLASS_SHIFT,   // an integer, and an i64 count
  OP_CLASS_COMPARE, // gives bool
  OP_CLASS_TEST,    // a float; gives bool
  OP_CLASS_LOGIC,   // bools; the second is evaluated only if the first does not decide
  OP_CLASS_SELECT,  // a bool, then two values of the result's type; only one is evaluated
  OP_CLASS_BITCAST, // a zero of the result's type, and a value as wide; one of them is a float
  OP_CLASS_PHILOX,  // u64s: a key and a counter's low and high halves; an i64 in 0..4. Gives u32.
} OpClass;

// X(constant, spelling in the language, arity, class, rough cost in f32 instructions)
// OP_POW_INT raises to an i64 power. A float's is a constant of 0 or more. An integer's may be any,
// and counts as 0 if it is negative. OP_FMIN is a minimum that drops NaN; only the planner makes
// it.
#define OPS(X)                                                                                     \
  X(OP_ADD, "+", 2, NUMERIC, 1)                                                                    \
  X(OP_SUB, "-", 2, NUMERIC, 1)                                                                    \
  X(OP_MUL, "*", 2, NUMERIC, 1)                                                                    \
  X(OP_DIV, "/", 2, FLOAT, 8)                                                                      \
  X(OP_FLOOR_DIV, "//", 2, NUMERIC, 20)                                                            \
  X(OP_MOD, "%", 2, NUMERIC, 20)                                                                   \
  X(OP_NEGATE, "-", 1, NUMERIC, 0)                                                                 \
  X(OP_POW_INT, "**", 2, NUMERIC, 2)                                                               \
  X(OP_FMIN, "fmin", 2, FLOAT, 1)                                                                  \
  X(OP_BIT_AND, "&", 2, BITS, 1)                                                                   \
  X(OP_BIT_OR, "|", 2, BITS, 1)                                                                    \
  X(OP_BIT_XOR, "^", 2, BITS, 1)                                                                   \
  X(OP_BIT_NOT, "~", 1, BITS, 1)                                                                   \
  X(OP_SHIFT_LEFT, "<<", 2, SHIFT, 1)                                                              \
  X(OP_SHIFT_RIGHT, ">>", 2, SHIFT, 1)                                                             \
  X(OP_LESS, "<", 2, COMPARE, 1)                                                                   \
  X(OP_LESS_EQUAL, "<=", 2, COMPARE, 1)                                                            \
  X(OP_GREATER, ">", 2, COMPARE, 1)                                                                \
  X(OP_GREATER_EQUAL, ">=", 2, COMPARE, 1)                                                         \
  X(OP_EQUAL, "==", 2, COMPARE, 1)                                                                 \
  X(OP_NOT_EQUAL, "!=", 2, COMPARE, 1)                                                             \
  X(OP_NOT, "!", 1, LOGIC, 0)                                                                      \
  X(OP_AND, "&&", 2, LOGIC, 1)                                                                     \
  X(OP_OR, "||", 2, LOGIC, 1)                                                                      \
  X(OP_SELECT, "?:", 3, SELECT, 1)                                                                 \
  X(OP_ABS, "abs", 1, NUMERIC, 0)                                                                  \
  X(OP_SIGN, "sign", 1, NUMERIC, 3)                                                                \
  X(OP_MIN, "min", 2, NUMERIC, 1)                                                                  \
  X(OP_MAX, "max", 2, NUMERIC, 1)                                                                  \
  X(OP_POPCOUNT, "popcount", 1, BITS, 2)                                                           \
  X(OP_FLOOR, "floor", 1, FLOAT, 2)                                                                \
  X(OP_CEIL, "ceil", 1, FLOAT, 2)                                                                  \
  X(OP_ROUND, "round", 1, FLOAT, 2)                                                                \
  X(OP_TRUNC, "trunc", 1, FLOAT, 2)                                                                \
  X(OP_SQRT, "sqrt", 1, FLOAT, 8)                                                                  \
  X(OP_RSQRT, "rsqrt", 1, FLOAT, 6)                                                                \
  X(OP_CBRT, "cbrt", 1, FLOAT, 20)                                                                 \
  X(OP_EXP, "exp", 1, FLOAT, 8)                                                                    \
  X(OP_EXP2, "exp2", 1, FLOAT, 6)                                                                  \
  X(OP_EXPM1, "expm1", 1, FLOAT, 20)                                                               \
  X(OP_LOG, "log", 1, FLOAT, 20)                                                                   \
  X(OP_LOG2, "log2", 1, FLOAT, 20)                                                                 \
  X(OP_LOG10, "log10", 1, FLOAT, 20)                                                               \
  X(OP_LOG1P, "log1p", 1, FLOAT, 24)                                                               \
  X(OP_POW, "pow", 2, FLOAT, 60)                                                                   \
  X(OP_SIN, "sin", 1, FLOAT, 30)                                                                   \
  X(OP_COS, "cos", 1, FLOAT, 30)                                                                   \
  X(OP_TAN, "tan", 1, FLOAT, 40)                                                                   \
  X(OP_ASIN, "asin", 1, FLOAT, 25)                                                                 \
  X(OP_ACOS, "acos", 1, FLOAT, 25)                                                                 \
  X(OP_ATAN, "atan", 1, FLOAT, 25)                                                                 \
  X(OP_ATAN2, "atan2", 2, FLOAT, 40)                                                               \
  X(OP_SINH, "sinh", 1, FLOAT, 25)                                                                 \
  X(OP_COSH, "cosh", 1, FLOAT, 20)                                                                 \
  X(OP_TANH, "tanh", 1, FLOAT, 18)                                                                 \
  X(OP_ERF, "erf", 1, FLOAT, 24)                                                                   \
  X(OP_ERFC, "erfc", 1, FLOAT, 40)                                                                 \
  X(OP_HYPOT, "hypot", 2, FLOAT, 20)                                                               \
  X(OP_FMOD, "fmod", 2, FLOAT, 40)                                                                 \
  X(OP_COPYSIGN, "copysign", 2, FLOAT, 1)                                                          \
  X(OP_SIGMOID, "sigmoid", 1, FLOAT, 16)                                                           \
  X(OP_BITCAST, "bitcast", 2, BITCAST, 0)                                                          \
  X(OP_PHILOX, "philox", 4, PHILOX, 16)                                                            \
  X(OP_IS_NAN, "isnan", 1, TEST, 1)                                                                \
  X(OP_IS_INF, "isinf", 1, TEST, 1)

#define OP_CONSTANT(constant, ...) constant,
typedef enum { OPS(OP_CONSTANT) } Op;
#undef OP_CONSTANT
enum { OP_COUNT = OP_IS_INF + 1, MAX_ARITY = 4 };

typedef struct {
  const char *name;
  int arity;
  OpClass class;
  int cost;
} OpInfo;

const OpInfo *op_info(Op op);
bool op_rounds(Op op); // to a whole number

// The type that `op` gives when its first operand, or for a select its second, has `operand`.
Type op_result_type(Op op, Type operand);

// An argmax's state is the extreme so far and the index it was first seen at.
typedef enum {
  MONOID_SUM,
  MONOID_PROD,
  MONOID_MAX,
  MONOID_MIN,
  MONOID_ARGMAX,
  MONOID_ARGMIN,
} Monoid;

const char *monoid_name(Monoid monoid);
const char *monoid_sort_name(Monoid monoid); // of the sort whose rank 0 it gives
bool monoid_finds_index(Monoid monoid);
// Whether its parts can leave the type's range although the whole does not. `0 * 1e30 * 1e30` is 0,
// but NaN from the right. Threads that share such a product keep its exponent apart.
bool monoid_needs_exponent(Monoid monoid, Type type);
// The operation that combines two values, and the value that it leaves others unchanged by.
Op monoid_op(Monoid monoid);
Scalar monoid_identity(Monoid monoid, Type type);

#endif
