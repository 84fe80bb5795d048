#include "codegen/cuda/code.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#include "base/list.h"
#include "ir/scalar.h"

const char *cuda_type(Type type) {
  static const char *const names[TYPE_COUNT] = {
      [TYPE_BOOL] = "bool",
      [TYPE_I8] = "signed char",
      [TYPE_U8] = "unsigned char",
      [TYPE_I16] = "short",
      [TYPE_U16] = "unsigned short",
      [TYPE_F16] = "hd_f16",
      [TYPE_BF16] = "hd_bf16",
      [TYPE_I32] = "int",
      [TYPE_U32] = "unsigned",
      [TYPE_I64] = "long long",
      [TYPE_U64] = "unsigned long long",
      [TYPE_F32] = "float",
      [TYPE_F64] = "double",
      [TYPE_F8E4M3] = "hd_f8e4m3",
      [TYPE_F8E5M2] = "hd_f8e5m2",
  };
  return names[type];
}

Type cuda_promoted(Type type) { return type_is_float(type) ? type : type_widened(type); }

Code code_primary(const char *text, Type type) {
  return (Code){text,
                BINDS_PRIMARY,
                type,
                scalar_to_double(type_lowest(type)),
                scalar_to_double(type_highest(type)),
                false};
}

Code code_within(Code code, double low, double high) {
  code.low = fmax(code.low, low);
  code.high = fmin(code.high, high);
  return code;
}

// Doubles blur the ends of the 64-bit types, so those keep a margin.
bool code_fits(double low, double high, Type type) {
  Code whole = code_primary("", type);
  double share = type_bytes(type) == 8 ? 0.75 : 1;
  return low >= whole.low * share && high <= whole.high * share;
}

// ---- Constants ----

static Code integer_literal(Arena *arena, Scalar value) {
  const char *suffix = value.type == TYPE_U32   ? "u"
                       : value.type == TYPE_I64 ? "LL"
                       : value.type == TYPE_U64 ? "ULL"
                                                : "";
  double number = scalar_to_double(value);
  Code code = {NULL, number < 0 ? BINDS_UNARY : BINDS_PRIMARY, value.type, number, number, true};
  if (number >= 0) {
    code.text = text_format(arena, "%" PRIu64 "%s", value.u, suffix);
  } else if (value.i != type_lowest(value.type).i) {
    code.text = text_format(arena, "%" PRId64 "%s", value.i, suffix);
  } else { // C has no literal for it.
    code.text = text_format(arena, "%" PRId64 "%s - 1", value.i + 1, suffix);
    code.binding = BINDS_SUM;
  }
  return code;
}

Code code_integer(Arena *arena, int64_t value) {
  bool is_int = value >= INT32_MIN && value <= INT32_MAX;
  return integer_literal(arena, (Scalar){is_int ? TYPE_I32 : TYPE_I64, .i = value});
}

static Code float_literal(Arena *arena, Scalar value) {
  if (value.f < 0 || (value.f == 0 && signbit(value.f)))
    return code_unary(arena, "-", float_literal(arena, (Scalar){value.type, .f = -value.f}));
  if (!isfinite(value.f))
    return code_as(arena, code_primary(isnan(value.f) ? "hd_nan()" : "hd_infinity()", TYPE_F32),
                   value.type);
  const char *suffix = value.type == TYPE_F32 ? "f" : "";
  return code_primary(text_format(arena, "%s%s", scalar_text(arena, value), suffix), value.type);
}

Code code_constant(Arena *arena, Scalar value) {
  if (value.type == TYPE_BOOL) return code_primary(value.i ? "true" : "false", TYPE_BOOL);
  if (value.type == TYPE_U32 || value.type == TYPE_U64) return integer_literal(arena, value);
  if (type_is_integer(value.type)) return code_integer(arena, value.i);
  if (type_bytes(value.type) > 2) return float_literal(arena, value);
  if (!value.u) return code_primary(text_format(arena, "%s()", cuda_type(value.type)), value.type);
  return code_cast(arena, float_literal(arena, scalar_cast(value, TYPE_F32)), TYPE_F32, value.type,
                   false);
}

// ---- Operators ----

const char *code_operand(Arena *arena, Code code, Binding loosest) {
  return code.binding <= loosest ? code.text : text_format(arena, "(%s)", code.text);
}

// Keeps a range if the type holds it, since otherwise the value has wrapped.
static Code ranged(const char *text, Binding binding, Type type, double low, double high) {
  Code code = code_primary(text, type);
  code.binding = binding;
  return !type_is_float(type) && code_fits(low, high, type) ? code_within(code, low, high) : code;
}

Code code_as(Arena *arena, Code code, Type type) {
  if (code.type == type) return code;
  if (code.is_literal && code.type == TYPE_I32 && type_is_integer(type) && type_bytes(type) >= 4)
    return integer_literal(arena, scalar_from_int(type, (int64_t)code.low));
  const char *operand = code_operand(arena, code, BINDS_UNARY);
  return ranged(text_format(arena, "(%s)%s", cuda_type(type), operand), BINDS_UNARY, type, code.low,
                code.high);
}

Code code_unary(Arena *arena, const char *symbol, Code operand) {
  Binding loosest = operand.text[0] == '-' ? BINDS_PRIMARY : BINDS_UNARY;
  const char *text = text_format(arena, "%s%s", symbol, code_operand(arena, operand, loosest));
  Type type = *symbol == '!' ? TYPE_BOOL : cuda_promoted(operand.type);
  if (*symbol == '-') return ranged(text, BINDS_UNARY, type, -operand.high, -operand.low);
  return ranged(text, BINDS_UNARY, type, -INFINITY, INFINITY);
}

static Binding binding_of(const char *symbol) {
  static const struct {
    const char *symbols[6];
    Binding binding;
  } levels[] = {
      {{"*", "/", "%"}, BINDS_PRODUCT}, {{"+", "-"}, BINDS_SUM},
      {{"<<", ">>"}, BINDS_SHIFT},      {{"<", "<=", ">", ">=", "==", "!="}, BINDS_COMPARE},
      {{"&", "|", "^"}, BINDS_BITS},    {{"&&"}, BINDS_AND},
  };
  for (int i = 0; i < COUNT_OF(levels); i++)
    for (int k = 0; k < COUNT_OF(levels[i].symbols) && levels[i].symbols[k]; k++)
      if (text_equal(symbol, levels[i].symbols[k])) return levels[i].binding;
  assert(text_equal(symbol, "||"));
  return BINDS_OR;
}

// Where few readers remember C's precedence, parentheses stay.
static Binding loosest_operand(Binding binding, Code operand, bool is_left) {
  if (binding == BINDS_SHIFT || binding == BINDS_BITS) return BINDS_UNARY;
  if (binding == BINDS_COMPARE) return BINDS_SUM;
  if (binding >= BINDS_AND) return operand.binding == binding ? binding : BINDS_COMPARE;
  return is_left ? binding : (Binding)(binding - 1);
}

static void find_range(Code a, char symbol, Code b, double *low, double *high) {
  if (symbol == '+' || symbol == '-') {
    *low = symbol == '+' ? a.low + b.low : a.low - b.high;
    *high = symbol == '+' ? a.high + b.high : a.high - b.low;
  } else if (symbol == '*') {
    *low = fmin(fmin(a.low * b.low, a.low * b.high), fmin(a.high * b.low, a.high * b.high));
    *high = fmax(fmax(a.low * b.low, a.low * b.high), fmax(a.high * b.low, a.high * b.high));
  } else if ((symbol == '&' || symbol == '%') && b.low >= 0 && (symbol == '&' || a.low >= 0)) {
    *low = 0;
    *high = b.high;
  } else if ((symbol == '/' || symbol == '>') && a.low >= 0 && b.low >= 0) {
    *low = 0;
    *high = a.high;
  }
}

Code code_binary(Arena *arena, Code left, const char *symbol, Code right) {
  Binding binding = binding_of(symbol);
  const char *a = code_operand(arena, left, loosest_operand(binding, left, true));
  const char *b = code_operand(arena, right, loosest_operand(binding, right, false));
  const char *text = text_format(arena, "%s %s %s", a, symbol, b);
  if (binding == BINDS_COMPARE || binding >= BINDS_AND)
    return ranged(text, binding, TYPE_BOOL, 0, 1);
  Type type = cuda_promoted(left.type);
  if (binding != BINDS_SHIFT) type = type_meet(type, cuda_promoted(right.type));
  double low = -INFINITY, high = INFINITY;
  if (!type_is_float(type)) find_range(left, *symbol, right, &low, &high);
  return ranged(text, binding, type, low, high);
}

Code code_select(Arena *arena, Code condition, Code yes, Code no) {
  const char *text = text_format(arena, "%s ? %s : %s", code_operand(arena, condition, BINDS_OR),
                                 code_operand(arena, yes, BINDS_OR), no.text);
  Type type =
      yes.type == no.type ? yes.type : type_meet(type_widened(yes.type), type_widened(no.type));
  return ranged(text, BINDS_SELECT, type, fmin(yes.low, no.low), fmax(yes.high, no.high));
}

Code code_call(Arena *arena, Type type, const char *name, const Code *arguments, int count) {
  Text text = {.arena = arena};
  text_add(&text, name);
  text_add(&text, "(");
  for (int i = 0; i < count; i++) {
    text_add(&text, i ? ", " : "");
    text_add(&text, arguments[i].text);
  }
  text_add(&text, ")");
  return code_primary(text_string(&text), type);
}
