// Recognises idioms. Each function here takes one form, and returns no helper for any other.
#include "codegen/tile/idiom.h"

#include <math.h>

#include "ir/scalar.h"

#include "plan/analysis/fields.h"

static Idiom call_of(const char *helper, const Term *argument) {
  Idiom idiom = {.helper = helper};
  LIST_PUSH(term_arena(argument), &idiom.arguments, argument);
  return idiom;
}

static Idiom division(const Term *term) {
  if (term->method == METHOD_SCALED)
    return call_of("hd_scaled_reciprocal", term->operands.items[1]);
  const char *helper = term->method == METHOD_RECIPROCAL         ? "hd_divide"
                       : term->method == METHOD_ROUGH_RECIPROCAL ? "hd_rough_divide"
                                                                 : NULL;
  return (Idiom){helper, .arguments = term->operands};
}

// `x // (1 << n)` and `x % (1 << n)`.
static Idiom division_by_power(const Term *term) {
  bool divides = term_applies(term, OP_FLOOR_DIV) || term_applies(term, OP_MOD);
  if (!divides || term->type != TYPE_I64) return (Idiom){0};
  const Term *power = term->operands.items[1];
  if (!term_applies(power, OP_SHIFT_LEFT) || !term_is_constant(power->operands.items[0], 1))
    return (Idiom){0};
  Idiom idiom =
      call_of(term->op == OP_MOD ? "hd_mod_power" : "hd_div_power", term->operands.items[0]);
  LIST_PUSH(term_arena(term), &idiom.arguments, power->operands.items[1]);
  return idiom;
}

static Idiom rough_function(const Term *term) {
  if (term->method != METHOD_ROUGH) return (Idiom){0};
  const char *helper = term_applies(term, OP_EXP)       ? "hd_rough_exp"
                       : term_applies(term, OP_EXP2)    ? "hd_fast_exp2"
                       : term_applies(term, OP_ERF)     ? "hd_rough_erf"
                       : term_applies(term, OP_ERFC)    ? "hd_rough_erfc"
                       : term_applies(term, OP_TANH)    ? "hd_rough_tanh"
                       : term_applies(term, OP_SIGMOID) ? "hd_rough_sigmoid"
                                                        : NULL;
  return helper ? call_of(helper, term->operands.items[0]) : (Idiom){0};
}

// The other operand of a sum with 1, or null.
static const Term *added_to_one(const Term *term) {
  for (int i = 0; i < 2 && term_applies(term, OP_ADD); i++)
    if (term_is_constant(term->operands.items[i], 1)) return term->operands.items[1 - i];
  return NULL;
}

// Adding 1 to an odd function spares it the care that it needs near 0.
static Idiom raised_function(const Plan *plan, const Term *term) {
  const Term *odd = added_to_one(term);
  if (!odd || !(term_applies(odd, OP_ERF) || term_applies(odd, OP_TANH))) return (Idiom){0};
  Idiom idiom = rough_function(odd);
  if (idiom.helper) idiom.helper = text_format(plan->arena, "%s_plus_1", idiom.helper);
  return idiom;
}

// tanh(log(1 + u)) is a quotient of polynomials in u, so after an exponential it needs no more.
static Idiom tanh_of_softplus(const Term *term) {
  if (!term_applies(term, OP_TANH) || term->type != TYPE_F32) return (Idiom){0};
  const Term *log = term->operands.items[0];
  const Term *power = term_applies(log, OP_LOG1P) ? log->operands.items[0] : NULL;
  return power && term_applies(power, OP_EXP)
             ? call_of("hd_tanh_softplus", power->operands.items[0])
             : (Idiom){0};
}

// The x of `factor * x`, or null.
static const Term *multiplied_by(const Term *term, double factor) {
  const Term *constant = term_constant(term->terms, scalar_from_double(TYPE_F32, factor));
  return term_applies(term, OP_MUL) && term->operands.items[0] == constant ? term->operands.items[1]
                                                                           : NULL;
}

// `0.5 * x * erfc(-x / sqrt(2))`, whose constants fold into the fit.
static Idiom rough_gelu(const Term *term) {
  if (!term_applies(term, OP_MUL)) return (Idiom){0};
  const Term *x = multiplied_by(term->operands.items[0], 0.5), *tail = term->operands.items[1];
  bool is_gelu = x && term_applies(tail, OP_ERFC) && tail->method == METHOD_ROUGH &&
                 multiplied_by(tail->operands.items[0], -sqrt(0.5)) == x;
  return is_gelu ? call_of("hd_rough_gelu", x) : (Idiom){0};
}

// A sum is -0 only if all its terms are, and no square is.
static bool sums_a_square(const Term *term) {
  // This walks the term as a tree.
  enum { LARGEST_WALKED = 1 << 12 };
  if (term->size > LARGEST_WALKED) return false;
  for (; term_applies(term, OP_ADD); term = term->operands.items[0])
    if (sums_a_square(term->operands.items[1])) return true;
  return term_applies(term, OP_POW_INT) && term_is_constant(term->operands.items[1], 2);
}

static Idiom cubed_rsqrt(const Term *term) {
  if (!term_applies(term, OP_POW_INT) || term->type != TYPE_F32 ||
      !term_applies(term->operands.items[0], OP_RSQRT) ||
      !term_is_constant(term->operands.items[1], 3))
    return (Idiom){0};
  const Term *x = term->operands.items[0]->operands.items[0];
  return call_of(sums_a_square(x) ? "hd_rsqrt_cubed_of_sum" : "hd_rsqrt_cubed", x);
}

static Idiom converted_field(const Plan *plan, const Term *cast) {
  Field field = term_as_field(cast);
  if (!field.word) return (Idiom){0};
  Idiom idiom = call_of("hd_field_to_float", field.word);
  LIST_PUSH(plan->arena, &idiom.arguments, field.shift);
  LIST_PUSH(plan->arena, &idiom.arguments, term_cast(term_unary(OP_NEGATE, field.zero), TYPE_F32));
  LIST_PUSH(plan->arena, &idiom.template_arguments, poly_int(plan->algebra, field.mask));
  return idiom;
}

Idiom idiom_find(const Plan *plan, const Term *term) {
  Idiom idiom = division(term);
  if (!idiom.helper) idiom = division_by_power(term);
  if (!idiom.helper) idiom = cubed_rsqrt(term);
  if (!idiom.helper) idiom = tanh_of_softplus(term);
  if (!idiom.helper) idiom = raised_function(plan, term);
  if (!idiom.helper) idiom = rough_gelu(term);
  if (!idiom.helper) idiom = rough_function(term);
  return idiom.helper ? idiom : converted_field(plan, term);
}
