// Rewrites of a task that uncover a contraction, or leave less work in its inner loop.
#include "plan/skeleton/contract/contraction.h"

Task *task_with(Arena *arena, const Task *task, AxisList axes, const Term *effect) {
  Task *copy = arena_copy(arena, task, 1, sizeof *task);
  copy->axes = axes;
  copy->effect = effect;
  return copy;
}

// ---- Common factors ----

typedef struct {
  const SymbolList *reduced;
  const Term *common;
} Factoring;

// Returns what is left of a product once its steady factors have joined the common one.
static const Term *take_factors(Factoring *factoring, const Term *term, int depth) {
  if (!term_uses_any(term, factoring->reduced) && term_is_safe(term)) {
    factoring->common = factoring->common ? term_binary(OP_MUL, factoring->common, term) : term;
    return NULL;
  }
  if (!term_applies(term, OP_MUL) || depth == 0) return term;
  const Term *x = take_factors(factoring, term->operands.items[0], depth - 1);
  const Term *y = take_factors(factoring, term->operands.items[1], depth - 1);
  return x && y ? term_binary(OP_MUL, x, y) : x ? x : y;
}

// An empty sum is 0 whatever its factors are, and one of them may well be infinite there.
static bool is_never_empty(const Term *sum) {
  for (int i = 0; i < sum->bound.count; i++) {
    Range range = term_range(sum, i);
    if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX ||
        !poly_proves_less(range.start->index, range.end->index, terms_facts(sum->terms)))
      return false;
  }
  return true;
}

void contraction_move_factors(Contraction *c, const Term **reduction) {
  enum { DEEPEST_FACTOR = 6 };
  const Term *sum = *reduction;
  if (sum->monoid != MONOID_SUM || !type_is_float(sum->type) ||
      c->plan->switched_off & SWITCH_OFF_REWRITES)
    return;
  Factoring factoring = {&sum->bound, NULL};
  const Term *rest = take_factors(&factoring, sum->operands.items[0], DEEPEST_FACTOR);
  if (!factoring.common || !rest || !is_never_empty(sum)) return;
  *reduction = term_reduce(MONOID_SUM, term_ranges(sum), rest);
  const Term *scaled = term_binary(OP_MUL, *reduction, factoring.common);
  c->task =
      task_with(c->plan->arena, c->task, c->task->axes, term_replace(c->task->effect, sum, scaled));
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
