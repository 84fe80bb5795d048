// Rewrites of a task that uncover a contraction, or leave less work in its inner loop.
#include "plan/skeleton/contract/contraction.h"

#include <float.h>
#include <math.h>

#include "plan/analysis/factors.h"

// ---- Common factors ----

static bool is_steady(const Term *term, const void *sum) {
  return !term_uses_any(term, &((const Term *)sum)->bound) && term_is_safe(term);
}

// Whether it is converted from a type whose values, but for 0, lie within 2^-32..2^32.
static bool has_narrow_range(const Term *term) {
  if (term_applies(term, OP_SELECT) && term_is_constant(term->operands.items[2], 0))
    return has_narrow_range(term->operands.items[1]);
  if (term->kind == TERM_BIND || term->kind == TERM_CHECK)
    return has_narrow_range(term->operands.items[term->kind == TERM_CHECK]);
  if (term->kind != TERM_CAST) return false;
  Type from = term->operands.items[0]->type;
  return (type_is_float(from) && float_holds_type(TYPE_F16, from)) ||
         (!type_is_float(from) && type_bytes(from) <= 4);
}

static bool never_shrinks(Factor factor) {
  return !factor.divides && factor.term->kind == TERM_CONSTANT &&
         fabs(factor.term->constant.f) >= 1;
}

// Without the moved factors the sum must not overflow, so the others share the exponent's range,
// less 31 bits for their number. What it loses to underflow, they must not magnify much.
static void keep_sum_in_range(Contraction *c, FactorList kept, FactorList moved) {
  enum { COUNT_BITS = 31, MOST_MAGNIFIED = 24 };
  int most_exponent = c->moved->type == TYPE_F32 ? FLT_MAX_EXP : DBL_MAX_EXP;
  int share = (most_exponent - 1 - COUNT_BITS) / kept.count;
  bool may_shrink = false, is_narrow = share >= 32;
  for (int i = 0; i < moved.count; i++) may_shrink |= !never_shrinks(moved.items[i]);
  for (int i = 0; i < kept.count; i++) {
    const Term *factor = factor_multiplier(kept.items[i]);
    if (share >= 32 && has_narrow_range(factor)) continue;
    is_narrow = false;
    if (may_shrink) contraction_add_proviso(c, (Proviso){factor, .most = ldexp(1, share)});
  }
  for (int i = 0; i < moved.count && !is_narrow; i++)
    contraction_add_proviso(
        c, (Proviso){factor_multiplier(moved.items[i]), .most = ldexp(1, MOST_MAGNIFIED)});
}

bool contraction_move_factors(Contraction *c, const Term **reduction) {
  const Term *sum = *reduction;
  if (sum->monoid != MONOID_SUM || !type_is_float(sum->type) ||
      c->plan->switched_off & SWITCH_OFF_REWRITES)
    return false;
  Factoring how = {.opens_quotients = true, .is_whole = is_steady, .context = sum};
  FactorList factors = term_factors(sum->operands.items[0], how), kept = {0}, moved = {0};
  for (int i = 0; i < factors.count; i++) {
    FactorList *side = is_steady(factors.items[i].term, sum) ? &moved : &kept;
    LIST_PUSH(c->plan->arena, side, factors.items[i]);
  }
  const Term *rest = factors_product(kept);
  if (!moved.count || !kept.count || !rest || !sum_can_lose_factors(sum)) return false;
  *reduction = term_reduce(MONOID_SUM, term_ranges(sum), rest);
  c->unmoved = sum;
  c->moved = term_with_factors(*reduction, moved);
  c->task = task_with(c->plan->arena, c->task, c->task->axes,
                      term_replace(c->task->effect, sum, c->moved));
  keep_sum_in_range(c, kept, moved);
  return true;
}

// ---- Narrow sums ----

void contraction_narrow_sum(Contraction *c, const Term **reduction) {
  const Term *sum = *reduction, *body = sum->operands.items[0];
  if (sum->monoid != MONOID_SUM || !type_is_integer(sum->type) || body->kind != TERM_CAST ||
      c->plan->switched_off & SWITCH_OFF_REWRITES)
    return;
  body = body->operands.items[0];
  if (body->type != TYPE_I32 && body->type != TYPE_U32) return;
  TermList users = term_subterms(c->task->effect);
  for (int i = 0; i < users.count; i++) {
    const Term *user = users.items[i];
    bool wraps =
        user->kind == TERM_CAST && type_is_integer(user->type) && type_bytes(user->type) <= 4;
    for (int n = 0; n < user->operands.count && !wraps; n++)
      if (user->operands.items[n] == sum) return;
  }
  *reduction = term_reduce(MONOID_SUM, term_ranges(sum), body);
  c->task = task_with(c->plan->arena, c->task, c->task->axes,
                      term_replace(c->task->effect, sum, term_cast(*reduction, sum->type)));
}

// ---- Wide sums ----

void contraction_widen_factors(Contraction *c, const Term **reduction) {
  const Term *sum = *reduction, *body = sum->operands.items[0];
  if (sum->monoid != MONOID_SUM || sum->type != TYPE_F64 || body->kind != TERM_CAST ||
      body->operands.items[0]->type != TYPE_F32 || !term_applies(body->operands.items[0], OP_MUL) ||
      c->plan->switched_off & SWITCH_OFF_REWRITES)
    return;
  const Term *const *factors = body->operands.items[0]->operands.items;
  body = term_binary(OP_MUL, term_cast(factors[0], TYPE_F64), term_cast(factors[1], TYPE_F64));
  *reduction = term_reduce(MONOID_SUM, term_ranges(sum), body);
  c->task = task_with(c->plan->arena, c->task, c->task->axes,
                      term_replace(c->task->effect, sum, *reduction));
}

// ---- Any ----

void contraction_count_matches(Contraction *c, const Term **reduction) {
  const Term *any = *reduction, *body = any->operands.items[0];
  if (any->monoid != MONOID_MAX || any->type != TYPE_BOOL ||
      !(term_applies(body, OP_AND) || term_applies(body, OP_BIT_AND)) ||
      !term_is_safe(body->operands.items[1]) || c->plan->switched_off & SWITCH_OFF_REWRITES)
    return;
  // Rounding may make the count inexact, but never takes it back to zero.
  const Term *product = term_binary(OP_MUL, term_cast(body->operands.items[0], TYPE_F32),
                                    term_cast(body->operands.items[1], TYPE_F32));
  *reduction = term_reduce(MONOID_SUM, term_ranges(any), product);
  const Term *is_found = term_binary(OP_GREATER, *reduction, term_int(c->plan->terms, TYPE_F32, 0));
  c->task = task_with(c->plan->arena, c->task, c->task->axes,
                      term_replace(c->task->effect, any, is_found));
}
