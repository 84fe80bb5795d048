#include "plan/rewrite/loops/recurrence.h"

enum { MOST_STATEMENTS = 16, LARGEST_STEP = 512 }; // the latter in terms

static const Term *known_value(const Term *term, void *values) {
  const Term *value = table_get_pointer(values, term);
  return value ? value : term;
}

const Term *term_with_values(const Term *term, Table *values) {
  return term_rewrite(term, known_value, values);
}

// ---- The statements ----

// Only the host can compute a size such as `1 << t`.
static bool needs_host(const Term *term) {
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    if (symbol->kind == SYMBOL_DERIVED && !poly_is_steady(symbol->poly)) return true;
  }
  return false;
}

// The statement over the axes of the series, or null unless it is a plain store with such a box.
static const Term *store_over_series(const Task *task, const AxisList *series) {
  if (!task->effect || !task_stores_plainly(task) || task->axes.count != series->count ||
      task->effect->has_check || term_has_large_reduction(task->effect) || task->effect->has_sort ||
      needs_host(task->effect))
    return NULL;
  Table shared = {.arena = term_arena(task->effect)};
  for (int i = 0; i < series->count; i++) {
    Axis axis = task->axes.items[i];
    if (axis.extent != series->items[i].extent || !poly_is_steady(axis.extent)) return NULL;
    table_put_pointer(&shared, axis.symbol, series->items[i].symbol->poly);
  }
  for (int d = 0; d < task_target(task)->rank; d++)
    if (!poly_is_steady(task_target(task)->dims[d])) return NULL;
  return term_substitute(task->effect, &shared);
}

// Each array is stored at one place, which is the same in every iteration or new in each. `places`
// learns it, by the tensor.
static bool list_stores(Plan *plan, Recurrence *recurrence, Table *places) {
  const Task *loop = recurrence->loop;
  SymbolList points = axes_symbols(plan->arena, &recurrence->series);
  LIST_PUSH(plan->arena, &points, loop->counter);
  for (int i = 0; i < loop->body.count; i++) {
    const Term *store = store_over_series(loop->body.items[i], &recurrence->series);
    if (!store) return false;
    const Term *place = store->store.place, *known = table_get_pointer(places, place->read.tensor);
    if (known && known != place) return false;
    if (term_uses(place, loop->counter) && !place_is_injective(place, &points)) return false;
    table_put_pointer(places, place->read.tensor, place);
    LIST_PUSH(plan->arena, &recurrence->stores, store);
  }
  return true;
}

// Follows an iteration, to find the one read that an earlier iteration wrote, and what that
// becomes.
static bool find_state(Plan *plan, Recurrence *recurrence, const Table *places) {
  const Symbol *counter = recurrence->loop->counter;
  Table values = {.arena = plan->arena};
  for (int i = 0; i < recurrence->stores.count; i++) {
    const Term *store = recurrence->stores.items[i];
    TermList reads = term_find(store, TERM_READ);
    for (int n = 0; n < reads.count; n++) {
      const Term *read = reads.items[n], *place = table_get_pointer(places, read->read.tensor);
      if (!place || table_get_pointer(&values, read) || (read == place && term_uses(read, counter)))
        continue;
      if (read != term_replace_symbol(place, counter, poly_add_int(counter->poly, -1)) ||
          (recurrence->previous && recurrence->previous != read))
        return false;
      recurrence->previous = read;
      recurrence->state = place;
    }
    table_put_pointer(&values, store->store.place,
                      term_with_values(store->operands.items[0], &values));
  }
  recurrence->next = recurrence->state ? table_get_pointer(&values, recurrence->state) : NULL;
  return recurrence->next && recurrence->next->size <= LARGEST_STEP;
}

// ---- The step ----

static bool is_wide_float(Type type) { return type == TYPE_F32 || type == TYPE_F64; }

// The factor of `x`, or null if the term is not linear in it; a narrow type's rounding is not.
// Factors are combined in f64, since `1 - g` would lose most of a small g.
static const Term *factor_of(const Term *term, const Term *x) {
  if (!term_contains(term, x)) return term_int(term->terms, TYPE_F64, 0);
  if (!is_wide_float(term->type)) return NULL;
  if (term == x) return term_int(term->terms, TYPE_F64, 1);
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_CAST) return factor_of(operands[0], x);
  if (term_applies(term, OP_NEGATE)) {
    const Term *factor = factor_of(operands[0], x);
    return factor ? term_unary(OP_NEGATE, factor) : NULL;
  }
  if (term_applies(term, OP_SELECT) && !term_contains(operands[0], x)) {
    const Term *yes = factor_of(operands[1], x), *no = factor_of(operands[2], x);
    return yes && no ? term_select(operands[0], yes, no) : NULL;
  }
  if (term_applies(term, OP_ADD) || term_applies(term, OP_SUB)) {
    const Term *left = factor_of(operands[0], x), *right = factor_of(operands[1], x);
    return left && right ? term_binary(term->op, left, right) : NULL;
  }
  if (!term_applies(term, OP_MUL) && !term_applies(term, OP_DIV)) return NULL;
  int side = term->op == OP_MUL && term_contains(operands[1], x);
  const Term *factor = term_contains(operands[!side], x) ? NULL : factor_of(operands[side], x);
  return factor ? term_binary(term->op, factor, term_cast(operands[!side], TYPE_F64)) : NULL;
}

bool find_linear_recurrence(Plan *plan, const Task *loop, Recurrence *recurrence) {
  if (loop->goes_on || !loop->body.count || loop->body.count > MOST_STATEMENTS ||
      loop->trips != poly_sub(loop->end, loop->start))
    return false;
  *recurrence = (Recurrence){loop, .series = loop->body.items[0]->axes};
  Table places = {.arena = plan->arena};
  if (recurrence->series.count == MAX_RANK || !list_stores(plan, recurrence, &places) ||
      !find_state(plan, recurrence, &places) || !is_wide_float(recurrence->state->type))
    return false;
  const Term *next = recurrence->next, *previous = recurrence->previous;
  const Term *from_zero = term_replace(next, previous, term_int(plan->terms, previous->type, 0));
  recurrence->step = (Linear){factor_of(next, previous), term_cast(from_zero, TYPE_F64)};
  return recurrence->step.factor;
}
