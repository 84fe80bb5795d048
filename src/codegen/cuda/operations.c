// The language's operations and casts in CUDA. C's own operator is used wherever the operands'
// ranges show that it means the same, and a helper from device/scalar.cuh everywhere else.
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/cuda/code.h"

// Beyond this, repeated multiplication would lose more than a few units in the last place.
enum { MAX_MULTIPLIED_POWER = 8 };

// Calls a function whose arguments and result all have one type.
static Code call(Arena *arena, const char *name, Type type, const Code *operands, int count) {
  Code arguments[MAX_ARITY];
  for (int i = 0; i < count; i++) arguments[i] = code_as(arena, operands[i], type);
  return code_call(arena, type, name, arguments, count);
}

// ---- Floats ----

static Code library_call(Arena *arena, const char *name, Type type, const Code *x, int count) {
  return call(arena, type == TYPE_F32 ? text_format(arena, "%sf", name) : name, type, x, count);
}

static Code float_power(Arena *arena, Type type, const Code *x) {
  if (x[1].low == 2 && x[0].binding == BINDS_PRIMARY) return code_binary(arena, x[0], "*", x[0]);
  if (x[1].high <= MAX_MULTIPLIED_POWER) return code_call(arena, type, "hd_power", x, 2);
  return code_as(arena, call(arena, type == TYPE_F64 ? "hd_pow" : "pow", TYPE_F64, x, 2), type);
}

static Code float_operation(Arena *arena, Op op, Type type, const Code *x) {
  const OpInfo *info = op_info(op);
  if (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_DIV)
    return code_binary(arena, x[0], info->name, x[1]);
  if (op == OP_NEGATE) return code_unary(arena, "-", x[0]);
  if (op == OP_POW_INT) return float_power(arena, type, x);
  if (op == OP_FLOOR_DIV) return call(arena, "hd_float_div", type, x, 2);
  if (op == OP_MOD) return call(arena, "hd_float_mod", type, x, 2);
  if (op == OP_MIN) return call(arena, type == TYPE_F32 ? "hd_fmin" : "hd_min", type, x, 2);
  if (op == OP_MAX) return call(arena, type == TYPE_F32 ? "hd_fmax" : "hd_max", type, x, 2);
  if (op == OP_SIGN) return call(arena, "hd_sign", type, x, 1);
  if (op == OP_SIGMOID)
    return call(arena, type == TYPE_F32 ? "hd_sigmoidf" : "hd_sigmoid", type, x, 1);
  if (type == TYPE_F64 && (op == OP_POW || op == OP_CBRT || op == OP_LOG2 || op == OP_LOG10))
    return call(arena, text_format(arena, "hd_%s", info->name), type, x, info->arity);
  if (info->class == OP_CLASS_TEST)
    return code_as(arena, code_call(arena, TYPE_BOOL, info->name, x, 1), TYPE_BOOL);
  const char *name = op == OP_ABS ? "fabs" : op == OP_ROUND ? "rint" : info->name;
  return library_call(arena, name, type, x, info->arity);
}

// ---- Integers ----

// The narrowest C type that the operands share.
static Type common_type(const Code *x) {
  return type_meet(type_widened(x[0].type), type_widened(x[1].type));
}

// Signed overflow is undefined in C, so the operator needs a result that is known to fit.
static Code ring_operation(Arena *arena, Op op, Type type, const Code *x) {
  const char *symbol = op_info(op)->name;
  if (!type_is_signed(type)) return code_binary(arena, x[0], symbol, x[1]);
  Code wide = code_binary(arena, code_as(arena, x[0], TYPE_I64), symbol, x[1]);
  if (code_fits(wide.low, wide.high, common_type(x))) return code_binary(arena, x[0], symbol, x[1]);
  if (code_fits(wide.low, wide.high, type)) return wide;
  return call(arena, op == OP_ADD ? "hd_add" : op == OP_SUB ? "hd_sub" : "hd_mul", type, x, 2);
}

static Code integer_division(Arena *arena, Op op, Type type, const Code *x) {
  bool is_quotient = op == OP_FLOOR_DIV;
  if (x[0].low >= 0 && x[1].low > 0) return code_binary(arena, x[0], is_quotient ? "/" : "%", x[1]);
  if (x[1].is_literal && x[1].type == TYPE_I32 && int_is_power_of_two((int64_t)x[1].low)) {
    int64_t divisor = (int64_t)x[1].low;
    return is_quotient ? code_binary(arena, x[0], ">>", code_integer(arena, ilogb((double)divisor)))
                       : code_binary(arena, x[0], "&", code_integer(arena, divisor - 1));
  }
  // Only the lowest int, divided by -1, has a quotient that an int cannot hold.
  if (type_is_signed(type) && (x[0].low > INT32_MIN || x[1].low >= 0)) type = common_type(x);
  return call(arena, is_quotient ? "hd_floor_div" : "hd_floor_mod", type, x, 2);
}

static Code shift(Arena *arena, Op op, Type type, const Code *x) {
  Code operands[] = {code_as(arena, x[0], type), x[1]};
  bool is_in_range = x[1].low >= 0 && x[1].high < 8 * type_bytes(type);
  if (is_in_range && (op == OP_SHIFT_RIGHT || !type_is_signed(type)))
    return code_binary(arena, operands[0], op_info(op)->name, x[1]);
  return code_call(arena, type, op == OP_SHIFT_LEFT ? "hd_shift_left" : "hd_shift_right", operands,
                   2);
}

// An index such as `-i` is printed with a plain minus, which ptxas may drop here.
static Code extreme_operand(Arena *arena, Code code, bool is_host) {
  if (is_host || code.is_literal || code.type != TYPE_I32 || code.binding != BINDS_UNARY ||
      *code.text != '-')
    return code;
  Code negated = {code.text + 1, BINDS_UNARY, TYPE_I32, .low = -code.high, .high = -code.low};
  return code_within(call(arena, "hd_negate", TYPE_I32, &negated, 1), code.low, code.high);
}

static Code integer_extreme(Arena *arena, Op op, Type type, const Code *x, bool is_host) {
  if (type == TYPE_BOOL) return code_binary(arena, x[0], op == OP_MIN ? "&&" : "||", x[1]);
  double (*pick)(double, double) = op == OP_MIN ? fmin : fmax;
  const char *name = text_format(arena, "%s%s", is_host ? "hd_" : "", op_info(op)->name);
  Code operands[] = {extreme_operand(arena, x[0], is_host), extreme_operand(arena, x[1], is_host)};
  return code_within(call(arena, name, common_type(x), operands, 2), pick(x[0].low, x[1].low),
                     pick(x[0].high, x[1].high));
}

static bool is_number(Code code, int number) { return code.is_literal && code.low == number; }

// A kernel calls the helper even if the result fits, as ptxas may drop a plain minus.
static Code negation(Arena *arena, Type type, const Code *x, bool is_host) {
  bool fits = type_is_signed(type) && code_fits(-x->high, -x->low, type_widened(x->type));
  if ((is_host || x->is_literal) && (fits || !type_is_signed(type)))
    return code_unary(arena, "-", *x);
  Code code = call(arena, "hd_negate", fits ? type_widened(x->type) : type, x, 1);
  return fits ? code_within(code, -x->high, -x->low) : code;
}

static Code integer_operation(Arena *arena, Op op, Type type, const Code *x, bool is_host) {
  if (op == OP_NEGATE || (!is_host && op == OP_MUL && is_number(x[1], -1)))
    return negation(arena, type, &x[0], is_host);
  if (!is_host && (op == OP_SUB || op == OP_MUL) && is_number(x[0], op == OP_SUB ? 0 : -1))
    return negation(arena, type, &x[1], is_host);
  if (op == OP_ADD || op == OP_SUB || op == OP_MUL) return ring_operation(arena, op, type, x);
  if (op == OP_FLOOR_DIV || op == OP_MOD) return integer_division(arena, op, type, x);
  if (op == OP_MIN || op == OP_MAX) return integer_extreme(arena, op, type, x, is_host);
  if (op_info(op)->class == OP_CLASS_SHIFT) return shift(arena, op, type, x);
  if (op == OP_BIT_NOT) return code_unary(arena, "~", x[0]);
  if (op == OP_ABS) return x->low >= 0 ? x[0] : call(arena, "hd_abs", type, x, 1);
  if (op == OP_SIGN) return code_within(call(arena, "hd_sign", type, x, 1), -1, 1);
  if (op == OP_POPCOUNT) return code_within(call(arena, "hd_popcount", type, x, 1), 0, 64);
  if (op == OP_POW_INT)
    return code_call(arena, type, "hd_integer_power", (Code[]){code_as(arena, x[0], type), x[1]},
                     2);
  Code bits = code_binary(arena, x[0], op_info(op)->name, x[1]);
  return type == TYPE_BOOL ? code_within(bits, 0, 1) : bits;
}

// A launcher's int64_t may be a long, so a helper's type cannot be deduced from both operands.
static Code on_host(Arena *arena, Op op, Type type, const Code *x) {
  Code code = integer_operation(arena, op, type, x, true);
  if (code.binding != BINDS_PRIMARY || op_info(op)->arity < 2 || type_bytes(code.type) < 8)
    return code;
  int name = (int)strcspn(code.text, "(");
  code.text = text_format(arena, "%.*s<%s>%s", name, code.text,
                          code.type == TYPE_I64 ? "int64_t" : "uint64_t", code.text + name);
  return code;
}

// An integer's C type may be narrower or wider than its own.
static Code bitcast(Arena *arena, Type to, Code code) {
  if (!type_is_float(code.type)) code = code_as(arena, code, type_unsigned(to));
  return code_call(arena, to, text_format(arena, "hd_bitcast<%s>", cuda_type(to)), &code, 1);
}

Code code_apply(Arena *arena, Op op, Type type, const Code *operands, bool is_host) {
  OpClass class = op_info(op)->class;
  if (op == OP_SELECT) return code_select(arena, operands[0], operands[1], operands[2]);
  if (op == OP_BITCAST) return bitcast(arena, type, operands[1]);
  if (op == OP_PHILOX) return code_call(arena, TYPE_U32, "hd_philox", operands, op_info(op)->arity);
  if (op == OP_NOT) return code_unary(arena, "!", operands[0]);
  if (class == OP_CLASS_COMPARE || class == OP_CLASS_LOGIC)
    return code_binary(arena, operands[0], op_info(op)->name, operands[1]);
  if (type_is_float(type)) return float_operation(arena, op, type, operands);
  return is_host ? on_host(arena, op, type, operands)
                 : integer_operation(arena, op, type, operands, false);
}

// ---- Casts ----

static Code conversion(Arena *arena, Type result, const char *verb, Type narrow, Code code) {
  return code_call(arena, result, text_format(arena, "hd_%s_%s", verb, type_name(narrow)), &code,
                   1);
}

// Rounding to a float on the way would round twice, so what a float cannot hold is rounded to odd.
static Code to_narrow_float(Arena *arena, Code code, Type to, bool is_host) {
  const double exact = 0x1p24;
  bool fits_float = code.type == TYPE_F32 || (code.low >= -exact && code.high <= exact);
  if (!fits_float && type_is_integer(code.type) && type_bytes(code.type) == 8)
    code = code_call(arena, TYPE_F64, "hd_sticky_double", &code, 1);
  if (is_host) // There a narrow value lives in a float.
    return conversion(arena, TYPE_F32, "round", to, code);
  code = fits_float ? code_as(arena, code, TYPE_F32)
                    : code_call(arena, TYPE_F32, "hd_sticky_float", &code, 1);
  return conversion(arena, to, "to", to, code);
}

static Code truncation(Arena *arena, Code code, Type to, bool is_host) {
  if (!is_host && code.type == TYPE_F32 && type_bytes(to) == 4)
    return code_call(arena, to, to == TYPE_I32 ? "__float2int_rz" : "__float2uint_rz", &code, 1);
  bool is_narrow = !is_host && code.type == TYPE_F32 && type_bytes(to) < 4;
  const char *helper = is_narrow ? "hd_truncate_narrow" : "hd_truncate";
  return code_call(arena, to, text_format(arena, "%s<%s>", helper, cuda_type(to)), &code, 1);
}

Code code_cast(Arena *arena, Code code, Type from, Type to, bool is_host) {
  if (from == to) return code;
  if (type_is_narrow_float(code.type)) code = conversion(arena, TYPE_F32, "from", from, code);
  if (to == TYPE_BOOL) return code_binary(arena, code, "!=", code_integer(arena, 0));
  if (type_is_narrow_float(to)) return to_narrow_float(arena, code, to, is_host);
  if (type_is_float(to)) return code_as(arena, code, to);
  if (type_is_float(from)) return truncation(arena, code, to, is_host);
  // What C promotes to an int can stand for an i32 or an i64 as it is.
  bool is_int = cuda_promoted(code.type) == TYPE_I32 && (to == TYPE_I32 || to == TYPE_I64);
  return is_int ? code : code_as(arena, code, to);
}
