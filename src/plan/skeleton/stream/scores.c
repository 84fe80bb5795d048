// Taking scores and weights apart: the mask that makes some of them -inf or 0, and the gain that
// scales them all.
#include <math.h>

#include "plan/analysis/factors.h"
#include "plan/skeleton/stream/steps.h"

// Shared subterms could unfold to 2^depth parts.
enum { DEEPEST = 12 };

// ---- Gain ----

const Term *score_without_gain(const Term *score, const Term **gain) {
  FactorList factors = term_factors(score, (Factoring){.opens_quotients = true}), rest = {0};
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    if (term_is_modest(factor.term))
      *gain = term_binary(OP_MUL, *gain, factor_multiplier(factor));
    else
      LIST_PUSH(term_arena(score), &rest, factor);
  }
  if (rest.count == factors.count) return score;
  return term_with_factors(term_int(score->terms, score->type, 1), rest);
}

// ---- Masks ----

static bool is_minus_infinity(const Term *term) {
  return term->kind == TERM_CONSTANT && type_is_float(term->type) && term->constant.f == -INFINITY;
}

void mask_add_conditions(const Term *condition, bool holds, TermList *conditions) {
  const Term *const *operands = condition->operands.items;
  if (term_applies(condition, OP_NOT)) {
    mask_add_conditions(operands[0], !holds, conditions);
  } else if (term_applies(condition, holds ? OP_AND : OP_OR) && condition->size < 1 << DEEPEST &&
             !condition->has_check && term_is_safe(operands[1])) {
    mask_add_conditions(operands[0], holds, conditions);
    mask_add_conditions(operands[1], holds, conditions);
  } else {
    condition = holds ? condition : term_unary(OP_NOT, condition);
    if (!term_is_constant(condition, true) && !LIST_HAS(conditions, condition))
      LIST_PUSH(term_arena(condition), conditions, condition);
  }
}

// -inf survives adding to it, and multiplying it by something positive.
static const Term *strip_mask(const Term *score, int depth, TermList *conditions) {
  if (score->kind != TERM_APPLY || !depth) return score;
  const Term *x = score->operands.items[0];
  const Term *y = score->operands.items[score->operands.count > 1];
  if (score->op == OP_SELECT) {
    bool holds = is_minus_infinity(score->operands.items[2]);
    const Term *kept = score->operands.items[holds ? 1 : 2];
    // What the mask hides is computed too, so that must be harmless.
    if ((!holds && !is_minus_infinity(y)) || x->has_reduction || !term_is_safe(kept)) return score;
    mask_add_conditions(x, holds, conditions);
    return strip_mask(kept, depth - 1, conditions);
  }
  bool scales = score->op == OP_MUL || score->op == OP_DIV;
  if (score->op == OP_ADD || score->op == OP_SUB || (scales && term_is_modest(y)))
    x = strip_mask(x, depth - 1, conditions);
  if (score->op == OP_ADD || (score->op == OP_MUL && term_is_modest(x)))
    y = strip_mask(y, depth - 1, conditions);
  const Term *reciprocal = score->operands.items[score->operands.count - 1]; // if it has one
  bool is_linear = scales || score->op == OP_ADD || score->op == OP_SUB;
  return is_linear ? term_with_operands(score, (const Term *[]){x, y, reciprocal}) : score;
}

const Term *score_without_mask(const Term *score, TermList *conditions) {
  return strip_mask(score, DEEPEST, conditions);
}

// `c - max(a, b) >= 0` is two facts, which is how abs(i - j) <= w gives both ends of a window.
static void add_split_facts(Arena *arena, const Poly *fact, PolyList *facts) {
  for (int i = 0; i < fact->count && facts->count < DEEPEST; i++) {
    const Monomial *monomial = &fact->monomials[i];
    const Atom *atom = monomial->atoms[0];
    if (monomial->degree > 1 || atom->kind != (monomial->coefficient < 0 ? ATOM_MAX : ATOM_MIN))
      continue;
    const Poly *rest = poly_sub(fact, poly_term(fact, i));
    add_split_facts(arena, poly_add(rest, poly_mul_int(atom->left, monomial->coefficient)), facts);
    add_split_facts(arena, poly_add(rest, poly_mul_int(atom->right, monomial->coefficient)), facts);
    return;
  }
  LIST_PUSH(arena, facts, fact);
}

static bool is_index_order(const Term *condition) {
  if (term_applies(condition, OP_NOT)) condition = condition->operands.items[0];
  return term_applies(condition, OP_LESS) && condition->operands.items[0]->kind == TERM_INDEX &&
         condition->operands.items[1]->kind == TERM_INDEX;
}

// ---- Masks within weights ----

static bool is_lowest(const Term *term, int depth) {
  if (is_minus_infinity(term) || term->kind != TERM_APPLY || !depth) return is_minus_infinity(term);
  const Term *x = term->operands.items[0], *y = term->operands.items[term->operands.count > 1];
  bool scales = (term->op == OP_MUL || term->op == OP_DIV) && term_is_modest(y);
  if ((scales || term->op == OP_ADD || term->op == OP_SUB) && is_lowest(x, depth - 1)) return true;
  return (term->op == OP_ADD || (term->op == OP_MUL && term_is_modest(x))) &&
         is_lowest(y, depth - 1);
}

// Whether it is zero, if a product with a zero is taken to be one whatever its other factor.
static bool vanishes(const Term *term, int depth) {
  static const Op OF_LOWEST[] = {OP_EXP, OP_EXP2, OP_SIGMOID};
  static const Op OF_FIRST[] = {OP_NEGATE, OP_DIV, OP_ABS, OP_TANH};
  static const Op OF_LAST_TWO[] = {OP_ADD, OP_SUB, OP_MIN, OP_MAX, OP_SELECT};
  if (!term->operands.count || !depth) return term_is_constant(term, 0);
  const Term *const *operands = term->operands.items;
  int last = term->operands.count - 1;
  if (term_applies_any(term, OF_LOWEST, COUNT_OF(OF_LOWEST))) return is_lowest(operands[0], depth);
  if (term->kind == TERM_CAST || term_applies_any(term, OF_FIRST, COUNT_OF(OF_FIRST)))
    return vanishes(operands[0], depth - 1);
  if (term_applies(term, OP_MUL))
    return vanishes(operands[0], depth - 1) || vanishes(operands[1], depth - 1);
  return term_applies_any(term, OF_LAST_TWO, COUNT_OF(OF_LAST_TWO)) &&
         vanishes(operands[last - 1], depth - 1) && vanishes(operands[last], depth - 1);
}

static const Term *assuming(const Term *term, const Term *comparison, bool holds) {
  return term_replace(term, comparison, term_int(term->terms, TYPE_BOOL, holds));
}

// What the mask hides is computed too, so that must be harmless.
static bool masks_weights(const StreamPlan *stream, const Term *comparison, bool holds) {
  for (int i = 0; i < stream->sums.count; i++) {
    const Term *weight = stream->sums.items[i].weight;
    if (!vanishes(assuming(weight, comparison, !holds), DEEPEST) ||
        !term_is_safe(assuming(weight, comparison, holds)))
      return false;
  }
  return true;
}

void stream_unmask_weights(StreamPlan *stream, ConditionTaker take, void *context) {
  TermList parts = term_subterms(stream->sums.items[0].weight);
  for (int i = 0; i < parts.count; i++) {
    const Term *test = parts.items[i];
    if (test->type != TYPE_BOOL || test->kind == TERM_CONSTANT) continue;
    bool holds = masks_weights(stream, test, true);
    if ((!holds && !masks_weights(stream, test, false)) || !take(context, test, holds)) continue;
    for (int n = 0; n < stream->sums.count; n++)
      stream->sums.items[n].weight = assuming(stream->sums.items[n].weight, test, holds);
  }
}

bool mask_take_index_order(void *conditions, const Term *test, bool holds) {
  if (!term_applies(test, OP_LESS) || !is_index_order(test)) return false;
  mask_add_conditions(test, holds, conditions);
  return true;
}

// ---- The stream's mask ----

void stream_set_mask(StreamPlan *stream, const TermList *conditions) {
  for (int i = conditions->count - 1; i >= 0; i--) {
    const Term *condition = conditions->items[i];
    Arena *arena = term_arena(condition);
    PolyList facts = {0};
    term_add_facts(condition, true, &facts);
    for (int n = 0; n < facts.count; n++) {
      add_split_facts(arena, facts.items[n], &stream->limits);
      if (is_index_order(condition)) add_split_facts(arena, facts.items[n], &stream->mask);
    }
    if (!is_index_order(condition)) LIST_PUSH(arena, &stream->conditions, condition);
  }
}
