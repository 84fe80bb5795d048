// Reductions and scans. Both keep results in the machine's cache, under the values of the indices
// that they use: so a reduction is not recomputed for an index that it does not depend on, and a
// scan carries on from where it last stood.
#include <string.h>

#include "base/integer.h"
#include "interp/machine.h"

enum {
  // A scan leaves its state behind at this interval, for when it is sampled out of order.
  SCAN_STRIDE = 4096,
  // A cheaper reduction takes less time to repeat than to look up.
  STEPS_WORTH_KEEPING = 16,
  // One link of a chain of contractions is taken to add up at most this many products.
  TERMS_IN_A_LINK = 1 << 16,
};

bool key_create(Machine *machine, const Expr *expr, const Var *except, Key *key) {
  const VarList *uses =
      expr->kind == EXPR_SORT ? facts_key_uses(machine, expr) : facts_uses(machine, expr);
  if (3 * uses->count + 3 > MAX_KEY) return false;
  key->count = 0;
  key->words[key->count++] = (int64_t)(intptr_t)expr;
  key->words[key->count++] = machine->scope.serial;
  for (int i = 0; i < uses->count; i++) {
    if (uses->items[i] == except) continue;
    const Value *value = &machine->scope.vars[uses->items[i]->id];
    key->words[key->count++] = value->scalar.i;
    if (uses->items[i]->kind != VAR_LET) continue;
    memcpy(&key->words[key->count++], &value->error, sizeof(int64_t));
    // Two runs' drifts are enough to tell it from another.
    memcpy(&key->words[key->count++], value->drift.runs, sizeof(int64_t));
  }
  return true;
}

Range evaluate_range(Machine *machine, const Var *index) {
  Value start = evaluate(machine, index->start);
  Value end = evaluate(machine, index->end);
  return (Range){start.scalar.i, end.scalar.i, start.error > 0 || end.error > 0};
}

// A term whose factors may be rounded, or multiplied in another order.
static Value regrouped_term(Machine *machine, const Terms *terms) {
  Factors factors = {1, 1};
  Value term = evaluate_factors(machine, terms->body, &factors);
  Type type = term.scalar.type;
  Factors own = factors;
  if (terms->has_link) {
    factors.large *= machine->products.large;
    factors.small *= machine->products.small;
  }
  factors_admit(&machine->products, own);
  if (terms->is_chain && factors.large * TERMS_IN_A_LINK > float_largest(type))
    return value_within(term.scalar, INFINITY);
  return drift_widened(term, factors_underflow(&factors, type, terms->smallest));
}

Value reduce_term(Machine *machine, const Terms *terms, Monoid monoid) {
  machine_tick(machine);
  machine->sums += monoid == MONOID_SUM;
  Value term = terms->is_product || terms->smallest > 0 ? regrouped_term(machine, terms)
                                                        : evaluate(machine, terms->body);
  machine->sums -= monoid == MONOID_SUM;
  if (terms->f16_factor && term.scalar.f != 0) {
    // A small weight underflows when it is rounded to f16.
    machine->speculation++;
    double factor = fabs(evaluate(machine, terms->f16_factor).scalar.f);
    machine->speculation--;
    term = drift_widened(term, fmin(fabs(term.scalar.f), factor * float_smallest(TYPE_F16)));
  }
  return term;
}

void reduce_points(Machine *machine, const Terms *terms, int level, Fold *fold) {
  const Var *index = terms->indices->items[level];
  bool is_last = level + 1 == terms->indices->count;
  Range range = evaluate_range(machine, index);
  machine->scope.index_count++;
  if (!is_last || !line_sum(machine, terms, range, fold)) {
    for (int64_t i = range.start; i < range.end; i++) {
      machine->scope.vars[index->id] = value_index(i);
      if (is_last)
        fold_add(fold, reduce_term(machine, terms, fold->monoid), i);
      else
        reduce_points(machine, terms, level + 1, fold);
    }
  }
  machine->scope.index_count--;
  if (range.is_in_doubt) fold->total = value_within(fold->total.scalar, INFINITY);
}

static const Terms *terms_of(Machine *machine, const Expr *expr) {
  return facts_terms(machine, expr->reduce.monoid, &expr->reduce.indices, expr->reduce.body);
}

Value reduce_result(Machine *machine, const Terms *terms, const Fold *fold) {
  Value result = fold_result(fold, terms->rounding);
  if (!machine->tracks_errors) return value_exact(result.scalar);
  if (type_is_float(fold->type))
    machine->grain =
        fmax(machine->grain, terms->rounding + (double)fold->count * float_epsilon(fold->type));
  return isinf(fold->total.error) ? value_within(result.scalar, INFINITY) : result;
}

Value evaluate_reduction(Machine *machine, const Expr *expr) {
  Key key;
  Value result;
  bool recurs = facts_uses(machine, expr)->count < machine->scope.index_count &&
                key_create(machine, expr, NULL, &key);
  if (recurs && machine_recall(machine, key.words, key.count, &result, sizeof result))
    return result;
  int64_t steps_before = machine->steps;
  const Terms *terms = terms_of(machine, expr);
  Fold fold = fold_start(expr->reduce.monoid, expr->reduce.body->type);
  reduce_points(machine, terms, 0, &fold);
  result = reduce_result(machine, terms, &fold);
  if (recurs && machine->steps - steps_before >= STEPS_WORTH_KEEPING)
    machine_remember(machine, key.words, key.count, &result, sizeof result);
  return result;
}

typedef struct {
  int64_t next; // the index of the first term that is not in the fold
  Fold fold;
} ScanState;

// Moves `state` to the latest one kept that has not passed `last`. The key's last word is free.
static void resume_scan(Machine *machine, Key *key, int64_t last, ScanState *state) {
  int64_t first_stride = int_floor_div(state->next, SCAN_STRIDE);
  for (int64_t stride = int_floor_div(last, SCAN_STRIDE); stride >= first_stride; stride--) {
    ScanState kept;
    key->words[key->count - 1] = stride;
    if (!machine_recall(machine, key->words, key->count, &kept, sizeof kept) ||
        kept.next > last + 1)
      continue;
    *state = kept;
    return;
  }
}

Value evaluate_scan(Machine *machine, const Expr *expr) {
  const Var *index = expr->reduce.indices.items[0];
  const Terms *terms = terms_of(machine, expr);
  int64_t last = machine->scope.vars[index->id].scalar.i;
  Value start = evaluate(machine, index->start);
  ScanState state = {start.scalar.i, fold_start(expr->reduce.monoid, expr->type)};
  if (start.error > 0) state.fold.total.error = INFINITY;
  Key key;
  bool has_key = key_create(machine, expr, index, &key);
  if (has_key) {
    key.count++;
    resume_scan(machine, &key, last, &state);
  }
  while (state.next <= last) {
    int64_t i = state.next++;
    machine->scope.vars[index->id] = value_index(i);
    fold_add(&state.fold, reduce_term(machine, terms, expr->reduce.monoid), i);
    if (!has_key || (i < last && int_floor_mod(state.next, SCAN_STRIDE) != 0)) continue;
    key.words[key.count - 1] = int_floor_div(i, SCAN_STRIDE);
    machine_remember(machine, key.words, key.count, &state, sizeof state);
  }
  return reduce_result(machine, terms, &state.fold);
}
