// A Code is a CUDA expression, with what is needed to put it inside another using the fewest
// parentheses and casts: how tightly it binds, its C type, and the range of its values.
#ifndef CODEGEN_CUDA_CODE_H
#define CODEGEN_CUDA_CODE_H

#include "base/text.h"
#include "ir/ops.h"

typedef enum {
  BINDS_PRIMARY,
  BINDS_UNARY,
  BINDS_PRODUCT,
  BINDS_SUM,
  BINDS_SHIFT,
  BINDS_COMPARE,
  BINDS_BITS,
  BINDS_AND,
  BINDS_OR,
  BINDS_SELECT,
} Binding;

// The C type may be narrower than the value's type in the language: an i64 index is mostly an int.
typedef struct {
  const char *text;
  Binding binding;
  Type type;
  double low, high; // of an integer
  bool is_literal;
} Code;

const char *cuda_type(Type type);
// The type that C computes with.
Type cuda_promoted(Type type);

// A name, an element or a call, which may have any value of its type.
Code code_primary(const char *text, Type type);
Code code_within(Code code, double low, double high);
bool code_fits(double low, double high, Type type);
Code code_integer(Arena *arena, int64_t value);
Code code_constant(Arena *arena, Scalar value);

// The text, in parentheses if it binds more loosely than `loosest`.
const char *code_operand(Arena *arena, Code code, Binding loosest);
// C's own conversion, unless it has that type already.
Code code_as(Arena *arena, Code code, Type type);
Code code_unary(Arena *arena, const char *symbol, Code operand);
Code code_binary(Arena *arena, Code left, const char *symbol, Code right);
Code code_select(Arena *arena, Code condition, Code yes, Code no);
Code code_call(Arena *arena, Type type, const char *name, const Code *arguments, int count);

// ---- The language's operations and casts (operations.c) ----
// `type` and `from` are the operands' types in the language.

Code code_apply(Arena *arena, Op op, Type type, const Code *operands, bool is_host);
Code code_cast(Arena *arena, Code code, Type from, Type to, bool is_host);

#endif
