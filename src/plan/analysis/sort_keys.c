// How few bits a sort's keys need. Each 8 that are spared save a radix sort a pass.
#include "base/integer.h"
#include "ir/scalar.h"
#include "plan/analysis/shapes.h"
#include "plan/analysis/sorts.h"

// These walks follow every path through a term.
enum { DEEPEST = 8 };

// ---- Integers ----

static bool is_modest(Interval x) {
  return x.low >= -(INT64_C(1) << 61) && x.high <= INT64_C(1) << 61;
}

static Interval interval_of(const Term *term, int depth);

// Exact, where the operation itself may wrap.
static Interval applied_interval(const Term *term, int depth) {
  const Interval any = {INT64_MIN, INT64_MAX};
  const Term *const *operands = term->operands.items + (term->op == OP_SELECT);
  Interval x = interval_of(operands[0], depth);
  Interval y = op_info(term->op)->arity > 1 ? interval_of(operands[1], depth) : x;
  if (term->op == OP_SELECT) return interval_hull(x, y);
  if (term->op == OP_MIN) return (Interval){int_min(x.low, y.low), int_min(x.high, y.high)};
  if (term->op == OP_MAX) return (Interval){int_max(x.low, y.low), int_max(x.high, y.high)};
  if (term->op == OP_MOD && y.low >= 0) return (Interval){0, y.high};
  if (!is_modest(x) || !is_modest(y)) return any;
  if (term->op == OP_NEGATE) return (Interval){-x.high, -x.low};
  if (term->op == OP_ADD) return (Interval){x.low + y.low, x.high + y.high};
  if (term->op == OP_SUB) return (Interval){x.low - y.high, x.high - y.low};
  bool is_small = x.low >= 0 && y.low >= 0 && x.high <= INT32_MAX && y.high <= INT32_MAX;
  return term->op == OP_MUL && is_small ? (Interval){x.low * y.low, x.high * y.high} : any;
}

static Interval interval_of(const Term *term, int depth) {
  Interval own = term_interval(term), found = own;
  if (!depth || term->type == TYPE_U64 || !type_is_integer(term->type)) return own;
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_CONSTANT) found = (Interval){term->constant.i, term->constant.i};
  if (term->kind == TERM_APPLY) found = applied_interval(term, depth - 1);
  if (term->kind == TERM_CAST || term->kind == TERM_BIND)
    found = interval_of(operands[0], depth - 1);
  if (term->kind == TERM_CHECK)
    found = interval_hull(interval_of(operands[1], depth - 1), (Interval){0, 0});
  return found.low >= own.low && found.high <= own.high && found.low <= found.high ? found : own;
}

Interval term_tight_interval(const Term *term) { return interval_of(term, DEEPEST); }

// ---- Floats ----

// Whether the narrower type holds every value of the term.
static bool fits_float(const Term *term, Type narrow, int depth) {
  if (term->type == narrow) return true;
  if (term->kind == TERM_CONSTANT) {
    double kept = scalar_cast(term->constant, narrow).f;
    return kept == term->constant.f || __builtin_isnan(term->constant.f);
  }
  bool widens = term->kind == TERM_CAST && type_is_float(term->operands.items[0]->type) &&
                type_bytes(term->operands.items[0]->type) < type_bytes(term->type);
  bool keeps = widens || term_applies_any(term, (Op[]){OP_ABS, OP_MIN, OP_MAX}, 3);
  bool fits = false;
  for (int i = 0; depth && i < term->operands.count; i++) {
    if (!keeps && !term_passes_on(term, i)) continue;
    fits = fits_float(term->operands.items[i], narrow, depth - 1);
    if (!fits) break;
  }
  return fits;
}

KeyFormat key_format(const Term *key) {
  static const Type FLOATS[] = {TYPE_F8E4M3, TYPE_F8E5M2, TYPE_F16, TYPE_BF16, TYPE_F32};
  for (int i = 0; type_is_float(key->type) && i < COUNT_OF(FLOATS); i++)
    if (fits_float(key, FLOATS[i], DEEPEST))
      return (KeyFormat){FLOATS[i], 8 * type_bytes(FLOATS[i]), 0};
  if (type_is_float(key->type) || key->type == TYPE_U64) return (KeyFormat){key->type, 64, 0};
  Interval interval = term_tight_interval(key);
  uint64_t span = (uint64_t)interval.high - (uint64_t)interval.low;
  return (KeyFormat){key->type, 64 - __builtin_clzll(span | 1), interval.low};
}
