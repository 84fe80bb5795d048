// Orders a sum over a product of several arrays, as `sum[j, k](A[i, j] * B[j, k] * C[k, l])` is.
//
// Summing one index at a time, over just the factors that use it, nests the sum; hoisting then
// makes each inner one a task. What a step costs depends only on which indices are gone already,
// so the cheapest order comes from a table over the subsets of them.
#include <math.h>

#include "base/integer.h"
#include "plan/passes.h"

enum { MOST_SUMMED = 10, MOST_FACTORS = 16, MOST_INDICES = 32 };

// Sets of indices have a bit for each. The summed ones come first.
typedef struct {
  Plan *plan;
  RangeList ranges;
  SymbolList indices;
  double extents[MOST_INDICES];
  TermList factors;
  uint32_t uses[MOST_FACTORS];
} Chain;

static bool add_factors(Chain *chain, const Term *term) {
  if (term_applies(term, OP_MUL))
    return add_factors(chain, term->operands.items[0]) &&
           add_factors(chain, term->operands.items[1]);
  LIST_PUSH(chain->plan->arena, &chain->factors, term);
  return chain->factors.count <= MOST_FACTORS;
}

static bool describe_chain(Chain *chain, const Term *sum) {
  chain->ranges = term_ranges(sum);
  for (int i = 0; i < chain->ranges.count; i++) {
    if (!range_extent(chain->ranges.items[i])) return false;
    LIST_PUSH(chain->plan->arena, &chain->indices, chain->ranges.items[i].symbol);
  }
  for (int i = 0; i < sum->symbols.count; i++)
    if (!symbol_is_host(sum->symbols.items[i]))
      LIST_PUSH(chain->plan->arena, &chain->indices, sum->symbols.items[i]);
  if (chain->indices.count > MOST_INDICES || !add_factors(chain, sum->operands.items[0]))
    return false;
  for (int n = 0; n < chain->factors.count; n++)
    for (int i = 0; i < chain->indices.count; i++)
      chain->uses[n] |= (uint32_t)term_uses(chain->factors.items[n], chain->indices.items[i]) << i;
  return true;
}

// The indices that summing `index` runs over, once those in `gone` have been summed.
static uint32_t reach(const Chain *chain, uint32_t gone, int index) {
  uint32_t reached = 1U << index, before = 0;
  while (reached != before) {
    before = reached;
    for (int n = 0; n < chain->factors.count; n++)
      if (chain->uses[n] & reached & (gone | 1U << index)) reached |= chain->uses[n];
  }
  return reached & ~gone;
}

static double points(const Chain *chain, uint32_t indices) {
  double product = 1;
  for (int i = 0; i < chain->indices.count; i++)
    if (indices >> i & 1) product *= chain->extents[i];
  return product;
}

// Fills in the indices from first summed to last, and returns the points that they then visit.
static double cheapest_order(const Chain *chain, int *order) {
  uint32_t all = (1U << chain->ranges.count) - 1;
  double *costs = NEW_ARRAY(chain->plan->arena, double, all + 1);
  int *lasts = NEW_ARRAY(chain->plan->arena, int, all + 1);
  for (uint32_t gone = 1; gone <= all; gone++) {
    costs[gone] = INFINITY;
    for (int i = 0; i < chain->ranges.count; i++) {
      uint32_t rest = gone & ~(1U << i);
      double cost = rest == gone ? INFINITY : costs[rest] + points(chain, reach(chain, rest, i));
      if (cost >= costs[gone]) continue;
      costs[gone] = cost;
      lasts[gone] = i;
    }
  }
  uint32_t gone = all;
  for (int n = chain->ranges.count - 1; n >= 0; gone &= ~(1U << order[n--])) order[n] = lasts[gone];
  return costs[all];
}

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

static const Term *nest(const Chain *chain, const int *order, Type type) {
  TermList factors = chain->factors;
  for (int n = 0; n < chain->ranges.count; n++) {
    Range range = chain->ranges.items[order[n]];
    TermList rest = {0};
    const Term *product = NULL;
    for (int i = 0; i < factors.count; i++)
      if (term_uses(factors.items[i], range.symbol))
        product = term_times(product, factors.items[i]);
      else
        LIST_PUSH(chain->plan->arena, &rest, factors.items[i]);
    LIST_PUSH(chain->plan->arena, &rest,
              sum_over(range, product ? product : term_int(chain->plan->terms, type, 1)));
    factors = rest;
  }
  const Term *product = NULL;
  for (int i = 0; i < factors.count; i++) product = term_times(product, factors.items[i]);
  return product;
}

static const Term *order_sum(const Term *sum, void *plan) {
  enum { LEAST_POINTS = 1 << 12, LEAST_SAVING = 3 };
  if (sum->kind != TERM_REDUCE || sum->monoid != MONOID_SUM || !type_is_float(sum->type) ||
      sum->bound.count < 2 || sum->bound.count > MOST_SUMMED || sum->has_check ||
      !term_applies(sum->operands.items[0], OP_MUL))
    return sum;
  Chain chain = {.plan = plan};
  if (!describe_chain(&chain, sum)) return sum;
  uint32_t all = UINT32_MAX >> (MOST_INDICES - chain.indices.count);
  bool can_save = false;
  for (int i = 0; i < chain.ranges.count; i++) can_save |= reach(&chain, 0, i) != all;
  if (!can_save) return sum;
  for (int i = 0; i < chain.indices.count; i++)
    chain.extents[i] = (double)int_max(
        1, class_estimate(&chain.plan->class, poly_add_int(chain.indices.items[i]->poly, 1)));
  int order[MOST_SUMMED];
  double cost = cheapest_order(&chain, order), plain = points(&chain, all);
  if (plain < LEAST_POINTS || LEAST_SAVING * cost > plain) return sum;
  LIST_PUSH(chain.plan->arena, &chain.plan->rewrites,
            text_format(chain.plan->arena,
                        "A sum over %d indices is taken in parts, starting with %s.",
                        chain.ranges.count, chain.indices.items[order[0]]->name));
  return term_named(nest(&chain, order, sum->type), sum->name);
}

void order_chains(Plan *plan, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    order_chains(plan, &task->body);
    if (task->effect && task->effect->has_reduction)
      task->effect = term_rewrite(task->effect, order_sum, plan);
  }
}
