// Proves that a Poly is not negative, by eliminating its atoms, youngest first.
//
// A step writes the goal as c * x + rest and finds the sign of c. It then takes a constraint
// k * x + s >= 0 whose k has the same sign, from a fact or from what x is, and goes on to prove
// |k| * goal - |c| * constraint > -|k|, in which x has cancelled. Only something that is not
// negative is ever subtracted, so the search is sound whatever it tries and wherever it stops.
#include "ir/poly/internal.h"

// Enough for a row-major address of rank 16, several times over.
enum { MAX_STEPS = 400, MAX_FACTS_USED = 6, MAX_PROOF_DEPTH = 24 };

typedef uint64_t FactMask; // the facts already used on the way to a goal

typedef struct {
  Algebra *algebra;
  FactSet facts;
  const void *identity; // shared by all proofs from the same facts
  SampleMask possible;  // the sample points at which they all hold
  int steps;
} Prover;

// The goal is c * atom + rest, with sign * c = weight >= 0.
typedef struct {
  Prover *prover;
  FactMask used;
  const Poly *goal;
  const Atom *atom;
  const Poly *value; // the atom alone
  Factored parts;
  int sign; // 0 if unknown
  const Poly *weight;
} Step;

static bool prove(Prover *prover, const Poly *goal, FactMask used);

static bool holds(const Step *step, const Poly *goal) {
  return prove(step->prover, goal, step->used);
}

static bool is_positive(const Step *step, const Poly *poly) {
  return holds(step, poly_add_int(poly, -1));
}

// Proves the goal with the atom replaced: by its value, or by a bound on the side that matters.
static bool holds_at(const Step *step, const Poly *value) {
  return holds(step, terms_add(step->parts.rest, 1, terms_mul(step->parts.factor, value)));
}

static bool holds_by(const Step *step, const Poly *constraint) {
  const Poly *k = poly_mul_int(terms_factor(constraint, step->atom).factor, step->sign);
  if (!is_positive(step, k)) return false;
  const Poly *times = k == step->weight ? k->algebra->one : terms_divide(step->weight, k);
  if (times) return holds(step, terms_add(step->goal, -1, terms_mul(times, constraint)));
  const Poly *scaled = poly_add_int(terms_mul(k, poly_add_int(step->goal, 1)), -1);
  return holds(step, terms_add(scaled, -1, terms_mul(step->weight, constraint)));
}

static bool is_unused(const Step *step, int fact) { return !(step->used >> fact & 1); }

static Step using_fact(const Step *step, int fact) {
  Step next = *step;
  next.used |= (FactMask)1 << fact;
  return next;
}

static bool holds_by_facts(const Step *step) {
  const FactSet *facts = &step->prover->facts;
  if (__builtin_popcountll(step->used) >= MAX_FACTS_USED) return false;
  for (int i = 0; i < facts->count; i++) {
    if (!is_unused(step, i) || !terms_have_atom(facts->items[i], step->atom)) continue;
    // A fact about this atom alone brings in no other, so using it again cannot go round in
    // circles.
    bool is_simple = facts->items[i]->count == 1 && facts->items[i]->monomials->degree == 1;
    Step next = is_simple ? *step : using_fact(step, i);
    if (holds_by(&next, facts->items[i])) return true;
  }
  return false;
}

static bool holds_by_interval(const Step *step) {
  Interval range = poly_interval(step->value);
  int64_t end = step->sign > 0 ? range.low : range.high;
  return end != INT64_MIN && end != INT64_MAX && holds_at(step, poly_int(step->goal->algebra, end));
}

static bool has_numeric_ends(const Symbol *symbol) {
  return symbol->low && symbol->high && poly_is_int(symbol->low, NULL) &&
         poly_is_int(symbol->high, NULL);
}

// Whether looking inside the atom could tell more than its interval does.
static bool is_entangled(const Step *step) {
  const SymbolList *symbols = &step->value->symbols;
  const FactSet *facts = &step->prover->facts;
  for (int i = 0; i < symbols->count; i++) {
    const Symbol *symbol = symbols->items[i];
    if (symbol_is_host(symbol) || !has_numeric_ends(symbol)) return true;
    if (poly_uses(step->parts.rest, symbol) || poly_uses(step->parts.factor, symbol)) return true;
    for (int k = 0; k < facts->count; k++)
      if (is_unused(step, k) && poly_uses(facts->items[k], symbol)) return true;
  }
  return false;
}

// ---- One kind of atom each ----

static bool holds_for_symbol(const Step *step) {
  const Symbol *symbol = step->atom->symbol;
  if (!step->sign) // A line is lowest at one of its ends.
    return symbol->low && symbol->high && !poly_uses(step->parts.factor, symbol) &&
           holds_at(step, poly_expand(symbol->low)) && holds_at(step, poly_expand(symbol->high));
  const Poly *end = step->sign > 0 ? symbol->low : symbol->high;
  if (!end || poly_is_int(end, NULL)) return holds_by_interval(step);
  const Poly *gap = poly_mul_int(terms_add(step->value, -1, poly_expand(end)), step->sign);
  return holds_by(step, fact_tighten(gap));
}

// From a <= ceiling < d * q follows a // d < q. Scaling the goal by d would lose that rounding.
static bool holds_below_multiple(const Step *step, const Poly *ceiling) {
  Division division = poly_take_multiples(poly_add_int(ceiling, 1), step->atom->right);
  if (division.quotient == ceiling->algebra->zero) return false;
  return holds(step, poly_mul_int(division.remainder, -1)) &&
         holds_at(step, poly_add_int(division.quotient, -1));
}

static bool holds_by_numerator(const Step *step) {
  const Poly *numerator = step->atom->left;
  const FactSet *facts = &step->prover->facts;
  if (!numerator->count) return false;
  const Atom *leader = numerator->monomials->atoms[0];
  for (int i = 0; i < facts->count; i++) {
    if (!is_unused(step, i) || !terms_have_atom(facts->items[i], leader)) continue;
    Step next = using_fact(step, i);
    if (holds_below_multiple(&next, terms_add(facts->items[i], 1, numerator))) return true;
  }
  const Symbol *symbol = poly_as_symbol(numerator);
  return symbol && symbol->high && holds_below_multiple(step, poly_expand(symbol->high));
}

static bool holds_for_quotient(const Step *step) {
  const Poly *a = step->atom->left, *d = step->atom->right;
  if (!step->sign) return false;
  if (holds_by_interval(step)) return true;
  if (!is_entangled(step)) return false;
  if (d->count && step->sign > 0 && poly_interval(step->value).low < 0 && holds(step, a) &&
      holds(step, d) && holds_at(step, d->algebra->zero))
    return true;
  if (!is_positive(step, d)) return false;
  if (d->count && step->sign < 0 && holds_by_numerator(step)) return true;
  const Poly *remainder = terms_add(a, -1, terms_mul(d, step->value));
  const Poly *room = terms_add(poly_add_int(d, -1), -1, remainder);
  if (holds_by(step, fact_tighten(step->sign < 0 ? remainder : room))) return true;
  return d->count && step->sign < 0 && holds(step, a) && holds_at(step, a);
}

static bool holds_for_remainder(const Step *step) {
  const Poly *a = step->atom->left, *d = step->atom->right;
  if (step->sign && holds_by_interval(step)) return true;
  if (!is_entangled(step) || !is_positive(step, d)) return false;
  if (d->count && step->sign > 0 && holds_at(step, d->algebra->zero)) return true;
  if (d->count && step->sign < 0 &&
      holds_by(step, fact_tighten(terms_add(poly_add_int(d, -1), -1, step->value))))
    return true;
  return holds_at(step, terms_add(a, -1, terms_mul(d, poly_div(a, d))));
}

// A minimum is one of its operands, and is at most either.
static bool holds_for_extreme(const Step *step) {
  if (step->sign == (step->atom->kind == ATOM_MIN ? -1 : 1))
    return holds_at(step, step->atom->left) || holds_at(step, step->atom->right);
  return holds_at(step, step->atom->left) && holds_at(step, step->atom->right);
}

// ---- The search ----

static bool eliminate(Prover *prover, const Poly *goal, FactMask used) {
  const Atom *atom = goal->monomials->atoms[0];
  Step step = {
      prover, used, goal, atom, poly_of_atom(prover->algebra, atom), terms_factor(goal, atom),
      0,      NULL};
  const Poly *factor = step.parts.factor;
  step.sign = holds(&step, factor) ? 1 : holds(&step, poly_mul_int(factor, -1)) ? -1 : 0;
  step.weight = poly_mul_int(factor, step.sign);
  if (step.sign && holds_by_facts(&step)) return true;
  switch (atom->kind) {
  case ATOM_SYMBOL: return holds_for_symbol(&step);
  case ATOM_DIV: return holds_for_quotient(&step);
  case ATOM_MOD: return holds_for_remainder(&step);
  case ATOM_MIN:
  case ATOM_MAX: return holds_for_extreme(&step);
  case ATOM_XOR: return step.sign && holds_by_interval(&step);
  }
  return false;
}

static bool prove(Prover *prover, const Poly *goal, FactMask used) {
  static const bool verdicts[] = {false, true};
  if (!goal->count) return goal->constant >= 0;
  Interval range = poly_interval(goal);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  goal = fact_tighten(goal);
  if (poly_overflowed(goal) || poly_sample_signs(goal).negative & prover->possible) return false;

  const uint64_t key[] = {(uint64_t)goal->id, (uintptr_t)prover->identity, used};
  const bool *known = table_get(&prover->algebra->verdicts, key, sizeof key);
  if (known) return *known;
  if (prover->steps >= MAX_STEPS) return false;
  bool is_root = prover->steps++ == 0, is_proved = eliminate(prover, goal, used);
  if (is_proved || is_root || prover->steps < MAX_STEPS)
    table_put(&prover->algebra->verdicts, key, sizeof key, &verdicts[is_proved]);
  return is_proved;
}

static const void *identify(Algebra *algebra, const FactSet *facts) {
  int key[1 + MAX_FACTS] = {algebra->epoch};
  for (int i = 0; i < facts->count; i++) key[1 + i] = facts->items[i]->id;
  size_t bytes = (size_t)(1 + facts->count) * sizeof *key;
  const void *identity = table_get(&algebra->fact_sets, key, bytes);
  if (!identity) table_put(&algebra->fact_sets, key, bytes, identity = NEW(algebra->arena, char));
  return identity;
}

static bool search(const Poly *goal, const Poly *witness, const PolyList *facts) {
  Prover prover = {.algebra = goal->algebra};
  // The newest facts are the likeliest to matter.
  for (int i = facts ? facts->count - 1 : -1; i >= 0; i--)
    facts_add_given(&prover.facts, facts->items[i]);
  facts_add_implied(&prover.facts, goal);
  if (witness) facts_add_implied(&prover.facts, witness);
  prover.possible = (SampleMask)~0U;
  for (int i = 0; i < prover.facts.count; i++)
    prover.possible &= poly_sample_signs(prover.facts.items[i]).not_negative;
  prover.identity = identify(prover.algebra, &prover.facts);
  return prove(&prover, poly_expand(goal), 0);
}

bool poly_proves_beside(const Poly *goal, const Poly *witness, const PolyList *facts) {
  Algebra *algebra = goal->algebra;
  if (poly_overflowed(goal)) return false;
  Interval range = poly_interval(goal);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  for (int i = 0; facts && i < facts->count; i++)
    if (facts->items[i] == goal) return true;
  if (algebra->proof_depth == MAX_PROOF_DEPTH) return false;
  algebra->proof_depth++;
  // Facts that do not matter may use up the steps, or the room for those that do.
  bool is_proved =
      search(goal, witness, facts) || (facts && facts->count && search(goal, witness, NULL));
  algebra->proof_depth--;
  return is_proved;
}

bool poly_proves_not_negative(const Poly *poly, const PolyList *facts) {
  return poly_proves_beside(poly, NULL, facts);
}

bool poly_proves_at_most(const Poly *a, const Poly *b, const PolyList *facts) {
  return poly_proves_beside(terms_add(b, -1, a), a, facts);
}

bool poly_proves_less(const Poly *a, const Poly *b, const PolyList *facts) {
  return poly_proves_at_most(poly_add_int(a, 1), b, facts);
}
