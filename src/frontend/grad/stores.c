// Reverses one store. It parts the target's adjoint between the value that was stored and the
// element that was there before.
#include "frontend/grad/grad.h"

typedef struct {
  Grad *g;
  const Store *store;
  Cell *cell;
  const Array *before, *after;
  const Path *path;
  const Expr *seed;
  bool is_dense; // the target, before this store is reversed
} Reversal;

static const Expr *element(const Reversal *r, const Array *array) {
  return new_read(r->g, array, r->store->subscripts);
}

static const char *part_name(const Reversal *r, const char *part) {
  return text_format(r->g->arena, "%s_%s", r->g->target, part);
}

// Stores to `array` at the store's own points, or those of them that also pass `test`.
static void emit_at_points(const Reversal *r, const Array *array, Store how, const Expr *test) {
  Store store = *r->store;
  store.target = array;
  store.combines = how.combines;
  store.monoid = how.monoid;
  store.value = how.value;
  if (test && store.skips_outside)
    test = new_and(r->g, new_inside(r->g, array, store.subscripts), test);
  store.condition = new_and(r->g, store.condition, test);
  emit_store(r->g, store);
}

// Makes the seed independent of the adjoint, which is about to change.
static void set_seed_aside(Reversal *r) {
  if (r->cell->formula) return;
  const Expr *held = path_store(r->g, r->path, part_name(r, "seed"), r->seed);
  r->seed = held ? held : element(r, emit_snapshot(r->g, part_name(r, "seed"), r->cell->adjoint));
}

static void clear_points(const Reversal *r, const Expr *test) {
  const Array *adjoint = adjoint_to_change(r->g, r->cell);
  emit_at_points(r, adjoint, (Store){.value = new_number(r->g, adjoint->type, 0)}, test);
  r->cell->is_dense = false;
}

static bool reads_own_target(const Expr *source, void *context) {
  const Reversal *r = context;
  return source->kind == EXPR_READ && array_cell(r->g, source->read.array) == r->cell;
}

// ---- `=` ----

static void reverse_assignment(Reversal *r, bool is_first) {
  if (store_covers_target(r->g, r->store)) {
    r->cell->adjoint = NULL;
    r->cell->formula = NULL;
    return;
  }
  if (is_varied(r->g, r->store->value) && !store_is_injective(r->g, r->store))
    refuse_derivative(r->g, "two of its points may store to one element, and either may win",
                      "if they never do, clear the target and store with '+='");
  if (is_first && !find_source(r->store->value, reads_own_target, r)) return;
  if (adjoint_mask(r->g, r->cell, r->store)) return;
  set_seed_aside(r);
  clear_points(r, NULL);
}

// ---- `max=` and `min=` ----

static const Array *emit_filled(const Reversal *r, const char *part, const Expr *value) {
  Grad *g = r->g;
  const Array *array = emit_array(g, part_name(r, part), value->type, r->after);
  VarList indices = indices_over(g, array);
  emit_store(g, (Store){array, subscripts_from(g, indices), .indices = indices, .value = value});
  return array;
}

// `first` has an index at each element that some point has won.
static void clear_won(const Reversal *r, const Array *first) {
  Grad *g = r->g;
  const Array *adjoint = adjoint_to_change(g, r->cell);
  VarList indices = indices_over(g, adjoint);
  const Expr **subscripts = subscripts_from(g, indices);
  const Expr *is_won = new_apply(g, OP_LESS, new_read(g, first, subscripts), new_int(g, INT64_MAX));
  emit_store(g, (Store){adjoint, subscripts, .indices = indices, .condition = is_won,
                        .value = new_number(g, adjoint->type, 0)});
  r->cell->is_dense = false;
}

// An element that changed comes from the first point that has its value, which is found an index at
// a time.
static void reverse_extreme(Reversal *r) {
  Grad *g = r->g;
  Type type = type_widened(r->after->type);
  const Expr *result = new_cast(g, element(r, r->after), type);
  const Expr *stored = new_cast(g, new_cast(g, r->store->value, r->after->type), type);
  const Expr *wins =
      new_beats(g, r->store->monoid, stored, new_cast(g, element(r, r->before), type));
  bool may_collide = !store_is_injective(g, r->store);
  if (may_collide) wins = new_and(g, wins, new_apply(g, OP_EQUAL, stored, result));
  const Array *first = NULL;
  for (int i = 0; may_collide && i < r->store->indices.count; i++) {
    const Expr *index = new_var(g, r->store->indices.items[i]);
    first = emit_filled(r, "first", new_int(g, INT64_MAX));
    emit_at_points(r, first, (Store){.combines = true, .monoid = MONOID_MIN, .value = index}, wins);
    wins = new_and(g, wins, new_apply(g, OP_EQUAL, index, element(r, first)));
  }
  set_seed_aside(r);
  if (first)
    clear_won(r, first);
  else
    clear_points(r, wins);
  r->path = path_guard(g, r->path, wins);
}

// ---- `*=` ----

// The factors that land on each element: how many are 0, the sum of those, and the product of the
// rest. That sum is 0 too, but it gives a second derivative what it needs.
typedef struct {
  const Array *zeros, *zero_sum, *rest;
} Factors;

static Factors count_factors(const Reversal *r) {
  Grad *g = r->g;
  const Expr *factor = r->store->value, *zero = new_number(g, factor->type, 0);
  const Expr *is_zero = new_apply(g, OP_EQUAL, factor, zero);
  Factors all = {emit_filled(r, "zeros", new_int(g, 0)), NULL, NULL};
  all.zero_sum = emit_filled(r, "zero_sum", zero);
  all.rest = emit_filled(r, "rest", new_number(g, factor->type, 1));
  emit_at_points(r, all.zeros, (Store){.combines = true, .value = new_int(g, 1)}, is_zero);
  emit_at_points(r, all.zero_sum, (Store){.combines = true, .value = factor}, is_zero);
  emit_at_points(r, all.rest, (Store){.combines = true, .monoid = MONOID_PROD, .value = factor},
                 new_apply(g, OP_NOT, is_zero, NULL));
  return all;
}

static const Expr *product_of_others(const Reversal *r) {
  Grad *g = r->g;
  Factors all = count_factors(r);
  const Expr *factor = r->store->value, *zero = new_number(g, factor->type, 0);
  const Expr *one = new_number(g, factor->type, 1);
  const Expr *is_zero = new_apply(g, OP_EQUAL, factor, zero);
  const Expr *zeros = new_apply(g, OP_SUB, element(r, all.zeros), new_cast(g, is_zero, TYPE_I64));
  const Expr *lone =
      new_apply(g, OP_SUB, element(r, all.zero_sum), new_select(g, is_zero, factor, zero));
  const Expr *of_zeros = new_select(g, new_apply(g, OP_EQUAL, zeros, new_int(g, 1)), lone, zero);
  of_zeros = new_select(g, new_apply(g, OP_EQUAL, zeros, new_int(g, 0)), one, of_zeros);
  const Expr *of_rest =
      new_apply(g, OP_DIV, element(r, all.rest), new_select(g, is_zero, one, factor));
  return new_apply(g, OP_MUL, of_rest, of_zeros);
}

static void reverse_product(Reversal *r) {
  Grad *g = r->g;
  Type type = r->store->value->type;
  set_seed_aside(r);
  const Expr *others = new_cast(g, element(r, r->before), type);
  if (!store_is_injective(g, r->store)) others = new_apply(g, OP_MUL, others, product_of_others(r));
  emit_at_points(r, adjoint_to_change(g, r->cell), *r->store, NULL);
  r->seed = new_apply(g, OP_MUL, new_cast(g, r->seed, type), others);
}

// ---- Any store ----

// If y is proportional to x ** p, then dy / dx is p * y / x. An x of 0 was tested for, or y is NaN.
static void add_to_divisor(const Reversal *r, const Quotient *quotient) {
  Grad *g = r->g;
  const Array *divisor = quotient->divisor;
  VarList row = {0};
  for (int axis = 0; axis < divisor->rank; axis++)
    LIST_PUSH(g->arena, &row, r->store->indices.items[quotient->subscripts[axis]]);
  const Expr *x = new_read(g, divisor, subscripts_from(g, row));
  Type type = type_widened(divisor->type);
  const Expr *product =
      new_apply(g, OP_MUL, new_cast(g, r->seed, type), new_cast(g, element(r, r->after), type));
  product = new_apply(g, OP_MUL, new_number(g, type, quotient->power), product);
  const Path *path = r->is_dense ? r->path : path_step(g, r->path, STEP_SEED, NULL, r->seed);
  Contribution each = {x, path,
                       new_apply(g, OP_DIV, product, away_from_zero(g, new_cast(g, x, type)))};
  adjoint_add(g, &(Contributions){&each, 1, 0}, true);
}

void reverse_store(Grad *g, const Store *store, Setting setting) {
  Reversal r = {g,
                store,
                array_cell(g, store->target),
                setting.before,
                setting.after,
                .path = path_of_store(g, store)};
  r.seed = adjoint_at(g, r.cell, store->subscripts);
  r.is_dense = r.cell->is_dense;
  Walk w = {g, .root = store->value, .is_rounded = r.cell->is_rounded};
  if (!store->combines) {
    w.result = element(&r, r.after);
    reverse_assignment(&r, setting.is_first);
  } else if (store->monoid == MONOID_PROD) {
    reverse_product(&r);
  } else if (store->monoid != MONOID_SUM) {
    reverse_extreme(&r);
  } else if (find_source(store->value, reads_own_target, &r)) {
    set_seed_aside(&r);
  }

  if (w.result && table_get_pointer(&g->shadows, store->target)) w.result = NULL;
  bool is_tested = !r.is_dense && is_nonlinear(g, store->value);
  w.path = is_tested ? path_step(g, r.path, STEP_SEED, NULL, r.seed) : r.path;
  w.seed = r.seed;
  walk_expr(&w, w.path, store->value, r.seed);
  share_product_seed(&w);
  r.seed = w.seed;
  if (setting.quotient) add_to_divisor(&r, setting.quotient);
  adjoint_add(g, &w.found, r.is_dense);
}
