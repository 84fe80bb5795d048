// Taking scores apart: the mask that makes some of them -inf, and the gain that scales them all.
#include <math.h>

#include "plan/skeleton/stream/steps.h"

// Shared subterms could unfold to 2^depth factors.
enum { DEEPEST = 12 };

static void add_factors(const Term *term, int depth, TermList *factors) {
  const Term *const *operands = term->operands.items;
  if (depth && term_applies(term, OP_MUL)) {
    add_factors(operands[0], depth - 1, factors);
    add_factors(operands[1], depth - 1, factors);
  } else if (depth && term_applies(term, OP_DIV) && !term_is_constant(operands[0], 1)) {
    add_factors(operands[0], depth - 1, factors);
    LIST_PUSH(term_arena(term), factors,
              term_binary(OP_DIV, term_int(term->terms, term->type, 1), operands[1]));
  } else {
    LIST_PUSH(term_arena(term), factors, term);
  }
}

void product_factors(const Term *term, TermList *factors) { add_factors(term, DEEPEST, factors); }

// ---- Gain ----

// Sizes are far from overflowing or underflowing a float, and so are modest powers of them.
static bool is_positive(const Term *term) {
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_CONSTANT)
    return type_is_float(term->type) && term->constant.f > 1e-9 && term->constant.f < 1e9;
  if (term->kind == TERM_INDEX)
    return poly_is_host(term->index) && poly_interval(term->index).low > 0;
  if (term->kind == TERM_CAST) return type_is_float(term->type) && is_positive(operands[0]);
  if (term->size > DEEPEST) return false;
  if (term_applies(term, OP_SQRT) || term_applies(term, OP_RSQRT)) return is_positive(operands[0]);
  if (term_applies(term, OP_POW))
    return is_positive(operands[0]) && operands[1]->kind == TERM_CONSTANT &&
           fabs(operands[1]->constant.f) <= 1;
  return (term_applies(term, OP_MUL) || term_applies(term, OP_DIV)) && is_positive(operands[0]) &&
         is_positive(operands[1]);
}

const Term *score_without_gain(const Term *score, const Term **gain) {
  TermList factors = {0};
  product_factors(score, &factors);
  const Term *rest = term_int(score->terms, score->type, 1);
  for (int i = 0; i < factors.count; i++) {
    const Term **product = is_positive(factors.items[i]) ? gain : &rest;
    *product = term_binary(OP_MUL, *product, factors.items[i]);
  }
  return rest;
}

// ---- Masks ----

static bool is_minus_infinity(const Term *term) {
  return term->kind == TERM_CONSTANT && type_is_float(term->type) && term->constant.f == -INFINITY;
}

static void add_condition(const Term *condition, bool holds, TermList *conditions) {
  const Term *const *operands = condition->operands.items;
  if (term_applies(condition, OP_NOT)) {
    add_condition(operands[0], !holds, conditions);
  } else if (term_applies(condition, holds ? OP_AND : OP_OR) && !condition->has_read &&
             condition->size < 1 << DEEPEST) {
    add_condition(operands[0], holds, conditions);
    add_condition(operands[1], holds, conditions);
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
    add_condition(x, holds, conditions);
    return strip_mask(kept, depth - 1, conditions);
  }
  bool scales = score->op == OP_MUL || score->op == OP_DIV;
  if (score->op == OP_ADD || score->op == OP_SUB || (scales && is_positive(y)))
    x = strip_mask(x, depth - 1, conditions);
  if (score->op == OP_ADD || (score->op == OP_MUL && is_positive(x)))
    y = strip_mask(y, depth - 1, conditions);
  return scales || score->op == OP_ADD || score->op == OP_SUB ? term_binary(score->op, x, y)
                                                              : score;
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

void stream_set_mask(StreamPlan *stream, const TermList *conditions) {
  Arena *arena = term_arena(stream->score);
  const Term *lowest = term_constant(stream->score->terms, type_lowest(stream->score->type));
  for (int i = conditions->count - 1; i >= 0; i--) {
    const Term *condition = conditions->items[i];
    PolyList facts = {0};
    term_add_facts(condition, true, &facts);
    for (int n = 0; n < facts.count; n++) {
      add_split_facts(arena, facts.items[n], &stream->limits);
      if (is_index_order(condition)) add_split_facts(arena, facts.items[n], &stream->mask);
    }
    if (!is_index_order(condition)) stream->score = term_select(condition, stream->score, lowest);
  }
}
