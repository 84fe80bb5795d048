// Orders a sum over a product of several arrays. Summing one index at a time, over just the factors
// that use it, nests the sum; hoisting then makes each inner one a task.
//
//   sum[j, k](A[i, j] * B[j, k] * x[k] / N)    ->  sum[j](A[i, j] * sum[k](B[j, k] * x[k]) / N)
//   sum[o](sum[k](X[n, k] * W[o, k]) + b[o])   ->  sum[k](X[n, k] * sum[o](W[o, k])) + sum[o](b[o])
//
// The language allows any order for a chain of floats, and integers wrap alike in all of them. But:
//
// - A scalar stays with the array that it multiplies, or else within the last sum, since the terms
//   may overflow without it.
// - An empty sum is 0 and reads nothing, whatever its other factors are, so the parts are evaluated
//   only if every range has a point. Each factor is then evaluated at just the points that it was,
//   and raises the same faults.
// - A sum within the product is opened only if no other factor has one. Multiplying out a square
//   would cancel, and could make it negative.
// - Addends are summed apart only if one is a product, and so rounded already: `x[i] - x[j]` may be
//   exact where the two sums are not.
#include <math.h>

#include "plan/analysis/elimination.h"
#include "plan/analysis/factors.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"

// A sum of one product.
typedef struct {
  const Term *sum;
  bool is_negative;
  RangeList ranges; // its own, and those of `inner`
  FactorList factors;
  TermList inner;     // the sums among its factors that were opened
  SymbolList indices; // as the network numbers them
  Network network;
  int order[MOST_NETWORK_INDICES];
} Chain;
typedef LIST(Chain) ChainList;

// ---- Taking it apart ----

// Whether it is a sum whose ranges depend on no data, nor on one another or those of `around`. They
// can then be taken in any order.
static bool is_free_sum(const Term *term, const RangeList *around) {
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM) return false;
  for (int i = 1; i < term->operands.count; i++) {
    const Term *end = term->operands.items[i];
    if (end->kind != TERM_INDEX || term_uses_any(end, &term->bound)) return false;
    for (int n = 0; n < around->count; n++)
      if (term_uses(end, around->items[n].symbol)) return false;
  }
  return true;
}

static bool is_scalar(const Term *term) { return term_uses_only(term, &(AxisList){0}); }

static bool is_product(const Term *term) {
  return term_applies(term, OP_MUL) || term_applies(term, OP_DIV);
}

// `2 * A[i, j] / N` is one factor.
static bool is_scaled_array(const Term *term, const void *context) {
  if (!is_product(term)) return false;
  const Term *x = term->operands.items[0], *y = term->operands.items[1];
  const Term *array = is_scalar(y) ? x : is_scalar(x) ? y : NULL;
  if (!array || array->has_reduction || term->depth > MOST_NETWORK_INDICES) return false;
  const Term *bare = array->kind == TERM_CAST ? array->operands.items[0] : array;
  return !is_product(bare) || is_scaled_array(array, context);
}

static void add_sum(Chain *chain, const Term *sum) {
  Arena *arena = term_arena(sum);
  for (int i = 0; i < sum->bound.count; i++) LIST_PUSH(arena, &chain->ranges, term_range(sum, i));
  FactorList factors = term_factors(
      term_without_sign(sum->operands.items[0], &chain->is_negative),
      (Factoring){.opens_quotients = true, .opens_casts = true, .is_whole = is_scaled_array});
  int with_reduction = 0;
  for (int i = 0; i < factors.count; i++) with_reduction += factors.items[i].term->has_reduction;
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    if (with_reduction == 1 && !factor.divides && is_free_sum(factor.term, &chain->ranges) &&
        !chain->sum->has_check) {
      LIST_PUSH(arena, &chain->inner, factor.term);
      add_sum(chain, factor.term);
    } else {
      LIST_PUSH(arena, &chain->factors, factor);
    }
  }
}

static uint64_t indices_used(const Chain *chain, const Term *term) {
  uint64_t uses = 0;
  for (int i = 0; i < chain->indices.count; i++)
    uses |= (uint64_t)term_uses(term, chain->indices.items[i]) << i;
  return uses;
}

// A range that varies ties its index to others as a factor does. Returns false if it has too many
// indices.
static bool describe_chain(Chain *chain) {
  const Term *sum = chain->sum;
  Arena *arena = term_arena(sum);
  add_sum(chain, sum);
  for (int i = 0; i < chain->ranges.count; i++)
    LIST_PUSH(arena, &chain->indices, chain->ranges.items[i].symbol);
  for (int i = 0; i < sum->symbols.count; i++)
    if (!symbol_is_host(sum->symbols.items[i]))
      LIST_PUSH(arena, &chain->indices, sum->symbols.items[i]);
  if (chain->indices.count > MOST_NETWORK_INDICES) return false;
  chain->network = (Network){.indices = chain->indices.count, .summed = chain->ranges.count};
  for (int n = 0; n < chain->factors.count; n++)
    LIST_PUSH(arena, &chain->network.factors, indices_used(chain, chain->factors.items[n].term));
  for (int n = 0; n < chain->ranges.count; n++) {
    Range range = chain->ranges.items[n];
    uint64_t uses = indices_used(chain, range.start) | indices_used(chain, range.end);
    if (uses) LIST_PUSH(arena, &chain->network.factors, uses | UINT64_C(1) << n);
  }
  return true;
}

// Whether it scales its first operand by a number of at most 1, under which nothing overflows anew.
static bool shrinks(const Term *term) {
  const Term *scale = is_product(term) ? term->operands.items[1] : NULL;
  if (!scale || scale->kind != TERM_CONSTANT || !type_is_float(scale->type)) return false;
  return term->op == OP_MUL ? fabs(scale->constant.f) <= 1 : fabs(scale->constant.f) >= 1;
}

// `(a - b) / 2` gives `a / 2` and `-b / 2`.
static void add_addends(const Term *term, int depth, TermList *addends) {
  const Term *const *operands = term->operands.items;
  bool adds = term_applies(term, OP_ADD), subtracts = term_applies(term, OP_SUB);
  bool negates = term_applies(term, OP_NEGATE);
  if (!depth || !(adds || subtracts || negates || shrinks(term))) {
    LIST_PUSH(term_arena(term), addends, term);
    return;
  }
  if (adds || subtracts) add_addends(operands[0], depth - 1, addends);
  int first = addends->count;
  add_addends(operands[adds || subtracts], depth - 1, addends);
  for (int i = first; i < addends->count && !adds; i++)
    addends->items[i] = subtracts || negates
                            ? term_unary(OP_NEGATE, addends->items[i])
                            : term_binary(term->op, addends->items[i], operands[1]);
}

// A chain for each addend of the sum's terms, or none if no order could save anything.
static ChainList find_chains(const Term *sum) {
  enum { DEEPEST_ADDEND = 4 };
  TermList addends = {0};
  add_addends(sum->operands.items[0], DEEPEST_ADDEND, &addends);
  ChainList chains = {0};
  bool can_save = false;
  for (int i = 0; i < addends.count; i++) {
    Chain chain = {.sum = term_reduce(MONOID_SUM, term_ranges(sum), addends.items[i])};
    if (!describe_chain(&chain)) return (ChainList){0};
    can_save |=
        chain.ranges.count > 1 && chain.factors.count > 1 && network_can_save(&chain.network);
    LIST_PUSH(term_arena(sum), &chains, chain);
  }
  return can_save ? chains : (ChainList){0};
}

// ---- Weighing ----

static void choose_order(Gauge *gauge, Chain *chain) {
  for (int i = 0; i < chain->indices.count; i++)
    chain->network.extents[i] = fmax(gauge_trips(gauge, chain->indices.items[i]), 1);
  network_order(gauge->plan->arena, &chain->network, chain->order);
}

// A schedule names the parts of a flat sum, at sizes too where launches would outweigh them. So
// those count only for sums that the program nests itself.
static bool order_pays(Gauge *gauge, const Term *sum, const Term *ordered) {
  Estimate before = estimate_reductions(gauge, sum), after = estimate_reductions(gauge, ordered);
  double margin = MEASURED.rewrites.estimate_margin;
  if (sum->operands.items[0]->has_reduction)
    return margin * estimate_with_launches(after) <= estimate_with_launches(before);
  return before.terms >= MEASURED.rewrites.few_points && margin * after.seconds <= before.seconds;
}

// ---- Nesting ----

// A sum of nothing but a sum is one sum over both ranges.
static const Term *sum_over(Range range, const Term *body) {
  RangeList ranges = {0};
  LIST_PUSH(term_arena(body), &ranges, range);
  if (body->kind != TERM_REDUCE || body->monoid != MONOID_SUM)
    return term_reduce(MONOID_SUM, ranges, body);
  for (int i = 0; i < body->bound.count; i++)
    LIST_PUSH(term_arena(body), &ranges, term_range(body, i));
  return term_reduce(MONOID_SUM, ranges, body->operands.items[0]);
}

// Puts the sum over `range` of the factors that use it in their place. Returns false if those only
// divide, since a reciprocal may overflow where no quotient does.
static bool sum_out(Range range, Type type, FactorList *factors) {
  Arena *arena = term_arena(range.end);
  FactorList inside = {0}, outside = {0};
  for (int i = 0; i < factors->count; i++) {
    FactorList *side = term_uses(factors->items[i].term, range.symbol) ? &inside : &outside;
    LIST_PUSH(arena, side, factors->items[i]);
  }
  const Term *body = inside.count ? factors_product(inside) : term_int(range.end->terms, type, 1);
  if (!body) return false;
  LIST_PUSH(arena, &outside, (Factor){sum_over(range, body), false});
  *factors = outside;
  return true;
}

// Whether it would add no index to the sum, and is none itself.
static bool fits_within(const Term *factor, const Term *sum) {
  for (int i = 0; i < factor->symbols.count; i++)
    if (!symbol_is_host(factor->symbols.items[i]) && !term_uses(sum, factor->symbols.items[i]))
      return false;
  return !factor->has_reduction;
}

// The product of the factors, of which the last is a sum that takes in those that it can.
static const Term *within_last_sum(FactorList factors) {
  const Term *sum = factors.items[factors.count - 1].term;
  Arena *arena = term_arena(sum);
  FactorList inside = {0}, outside = {0};
  LIST_PUSH(arena, &inside, (Factor){sum->operands.items[0], false});
  for (int i = 0; i < factors.count - 1; i++) {
    FactorList *side = fits_within(factors.items[i].term, sum) ? &inside : &outside;
    LIST_PUSH(arena, side, factors.items[i]);
  }
  sum = term_reduce(MONOID_SUM, term_ranges(sum), factors_product(inside));
  LIST_PUSH(arena, &outside, (Factor){sum, false});
  return factors_product(outside);
}

// Null if it cannot be taken in its order.
static const Term *nest(const Chain *chain) {
  Terms *terms = chain->sum->terms;
  FactorList factors = chain->factors;
  const Term *has_points = term_int(terms, TYPE_BOOL, true);
  for (int n = 0; n < chain->ranges.count; n++) {
    Range range = chain->ranges.items[chain->order[n]];
    if (!sum_out(range, chain->sum->type, &factors)) return NULL;
    has_points = term_binary(OP_AND, has_points, term_binary(OP_LESS, range.start, range.end));
  }
  const Term *value = within_last_sum(factors);
  return term_select(has_points, chain->is_negative ? term_unary(OP_NEGATE, value) : value,
                     term_int(terms, value->type, 0));
}

// A short, bare product of floats is ordered whatever the schedule, which names its parts.
static bool is_bare(const Term *sum, const ChainList *chains) {
  const Chain *chain = &chains->items[0];
  for (int i = 0; i < chain->factors.count; i++)
    if (chain->factors.items[i].divides) return false;
  for (int i = 0; i < chain->ranges.count; i++)
    if (!range_extent(chain->ranges.items[i])) return false;
  return term_applies(sum->operands.items[0], OP_MUL) && type_is_float(sum->type) &&
         sum->bound.count <= MOST_TABULATED && !sum->has_check && chains->count == 1 &&
         !chain->inner.count;
}

static const Term *order_sum(const Term *sum, void *context) {
  Plan *plan = context;
  if (!is_free_sum(sum, &(RangeList){0}) ||
      (sum->bound.count == 1 && !sum->operands.items[0]->has_reduction))
    return sum;
  bool is_masked = term_applies(sum->operands.items[0], OP_SELECT);
  ChainList chains = find_chains(is_masked ? reduction_without_masks(sum) : sum);
  if (!chains.count) return sum;
  Liberty liberty = is_bare(sum, &chains) ? LIBERTY_NONE : LIBERTY_REWORKING;
  if (!plan_may(plan, liberty)) return sum;
  Gauge gauge = {plan, .class = &plan->class, .is_fine = true};
  const Term *total = NULL;
  for (int i = 0; i < chains.count; i++) {
    choose_order(&gauge, &chains.items[i]);
    const Term *part = nest(&chains.items[i]);
    if (!part) return sum;
    total = total ? term_binary(OP_ADD, total, part) : part;
  }
  if (!order_pays(&gauge, sum, total)) return sum;
  const Chain *first = &chains.items[0];
  plan_note_rewrite(plan, liberty, "A sum over %d indices is taken in parts, starting with %s.",
                    first->ranges.count, first->indices.items[first->order[0]]->name);
  return term_named(total, sum->name);
}

const Term *term_order_chains(Plan *plan, const Term *term) {
  return term_rewrite(term, order_sum, plan);
}

bool order_chains(Plan *plan, const TaskList *tasks) {
  return tasks_rewrite_reductions(tasks, order_sum, plan);
}
