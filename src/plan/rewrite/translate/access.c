// Memory safety. Each subscript of each access is settled in the cheapest way that applies:
//
// 1. The algebra proves it in bounds, from the ranges and the conditions around it.
// 2. Its extremes are known exactly, so the host tests them before anything is launched.
// 3. Bounds on it that are not exact happen to fit in this call, and become part of the class.
// 4. The kernel checks it.
#include "plan/analysis/edge.h"
#include "plan/rewrite/translate/translator.h"

// ---- Subscripts that depend on data ----

static const Poly *bind_value(Translator *translator, const Term *value, Location *location) {
  for (int i = 0; i < location->bindings.count; i++)
    if (location->bindings.items[i].start == value) return location->bindings.items[i].symbol->poly;
  const Symbol *symbol = term_create_symbol(value);
  LIST_PUSH(translator->plan->arena, &location->bindings, (Range){symbol, value, NULL});
  return symbol->poly;
}

static bool is_bounded(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (!symbol_is_host(symbol) && (!symbol->low || !symbol->high)) return false;
  }
  return poly_is_tame(poly);
}

// Binds as little as it can, so that the algebra still sees the rest: the indices in
// `length[b] + s`, and the bounds that `clamp(P[i], 0, N - 1)` sets.
static const Poly *lift(Translator *translator, const Term *term, Location *location) {
  enum { LARGEST_LIFTED = 64 };
  if (term->kind == TERM_INDEX) return term->index;
  const Poly *element = term->kind == TERM_TABLE ? table_as_poly(translator, term) : NULL;
  if (element) return element;
  if (term->kind != TERM_APPLY || term->size > LARGEST_LIFTED)
    return bind_value(translator, term, location);
  Op op = term->op;
  bool may_wrap = op == OP_ADD || op == OP_SUB || op == OP_MUL;
  if (may_wrap || op == OP_MIN || op == OP_MAX || op == OP_MOD) {
    int bound = location->bindings.count;
    const Poly *x = lift(translator, term->operands.items[0], location);
    const Poly *y = lift(translator, term->operands.items[1], location);
    if (op == OP_MIN) return poly_min(x, y);
    if (op == OP_MAX) return poly_max(x, y);
    if (op == OP_MOD) return poly_mod(x, y);
    const Poly *result =
        op == OP_MUL ? poly_mul(x, y) : poly_add(x, poly_mul_int(y, op == OP_ADD ? 1 : -1));
    if (is_bounded(result) && (op != OP_MUL || poly_is_host(x) || poly_is_host(y))) return result;
    location->bindings.count = bound;
  }
  return bind_value(translator, term, location);
}

// ---- Settling one subscript ----

static bool same_test(const BoundsTest *a, const BoundsTest *b) {
  if (a->low != b->low || a->high != b->high || a->dimension != b->dimension ||
      a->extents.count != b->extents.count)
    return false;
  for (int i = 0; i < a->extents.count; i++)
    if (a->extents.items[i] != b->extents.items[i]) return false;
  return true;
}

static bool test_on_host(Translator *translator, Access access, const Poly *subscript,
                         const Poly *dimension) {
  Plan *plan = translator->plan;
  const Surroundings *around = &translator->around;
  if (!around->is_regular || !poly_is_steady(dimension)) return false;
  PolyBounds bounds = poly_bounds(subscript, &around->varying);
  if (!bounds.is_exact || !bounds.low || !bounds.high || !poly_is_steady(bounds.low) ||
      !poly_is_steady(bounds.high))
    return false;
  BoundsTest test = {access, .low = bounds.low, .high = bounds.high, .dimension = dimension};
  const Poly *zero = poly_int(plan->algebra, 0);
  for (int i = 0; i < around->extents.count; i++)
    if (!poly_proves_less(zero, around->extents.items[i], &plan->class.facts))
      LIST_PUSH(plan->arena, &test.extents, around->extents.items[i]);
  for (int i = 0; i < plan->bounds_tests.count; i++)
    if (same_test(&plan->bounds_tests.items[i], &test)) return true;
  LIST_PUSH(plan->arena, &plan->bounds_tests, test);
  return true;
}

// Whether `room` is never negative. Only a mandatory access asks the class: an optional one is
// expected to overrun.
static bool has_room(Translator *translator, const Poly *room, bool may_require) {
  return poly_proves_not_negative(room, &translator->around.facts) ||
         (may_require && class_require_within(&translator->plan->class, room, 0, INT64_MAX));
}

static const Term *unproved_bounds(Translator *translator, const Poly *subscript,
                                   const Poly *dimension, bool may_require) {
  Terms *terms = translator->plan->terms;
  const Term *condition = term_int(terms, TYPE_BOOL, true);
  if (!has_room(translator, subscript, may_require))
    condition = term_less(terms, poly_int(subscript->algebra, -1), subscript);
  if (!has_room(translator, poly_add_int(poly_sub(dimension, subscript), -1), may_require))
    condition = term_binary(OP_AND, condition, term_less(terms, subscript, dimension));
  return term_is_constant(condition, true) ? NULL : condition;
}

static bool uses_binding(const Poly *poly, const Location *location) {
  for (int i = 0; i < location->bindings.count; i++)
    if (poly_uses(poly, location->bindings.items[i].symbol)) return true;
  return false;
}

// Whether the subscript lies no further than `reach` beyond either end, for this class of sizes.
static bool stays_within(Translator *translator, const Poly *subscript, const Poly *dimension,
                         const Poly *reach) {
  const Poly *last = poly_add_int(poly_add(dimension, reach), -1);
  return has_room(translator, poly_add(subscript, reach), true) &&
         has_room(translator, poly_sub(last, subscript), true);
}

// A subscript that wraps or reflects at most once needs no division. `?? mirror` applies to every
// subscript of its read, and most need nothing at all.
static const Poly *shorten_edge(Translator *translator, const Poly *subscript,
                                const Poly *dimension) {
  const Poly *inner = subscript, *halo = wrap_halo(subscript, dimension);
  if (halo && !poly_uses_any(halo, &dimension->symbols))
    class_require_within(&translator->plan->class, halo, INT64_MIN, WIDEST_HALO);
  if (edge_remove(&inner, dimension) == EDGE_WRAP && !has_room(translator, inner, false))
    stays_within(translator, inner, dimension, dimension);
  inner = far_mirror_operand(subscript, dimension);
  if (!inner) return subscript;
  if (!unproved_bounds(translator, inner, dimension, false)) return inner;
  return stays_within(translator, inner, dimension, poly_add_int(dimension, -1))
             ? edge_apply(EDGE_MIRROR, inner, dimension)
             : subscript;
}

Location translate_location(Translator *translator, const Array *array, const Expr **subscripts,
                            bool is_store, bool is_optional) {
  Plan *plan = translator->plan;
  Tensor *tensor = array->role == ARRAY_TABLE ? translate_table(translator, array)
                                              : translator->tensors[array->id];
  Location location = {0};
  const Poly *polys[MAX_RANK];
  for (int d = 0; d < array->rank; d++) {
    polys[d] = lift(translator, translate_subscript(translator, subscripts[d]), &location);
    polys[d] = shorten_edge(translator, polys[d], tensor->dims[d]);
    const Term *condition = unproved_bounds(translator, polys[d], tensor->dims[d], false);
    Access access = {array, d, is_store, subscripts[d]->span};
    if (condition && !is_optional) {
      if (!uses_binding(polys[d], &location) &&
          test_on_host(translator, access, polys[d], tensor->dims[d]))
        continue;
      condition = unproved_bounds(translator, polys[d], tensor->dims[d], true);
      location.tests[d].site = plan->fault_sites.count;
      if (condition) LIST_PUSH(plan->arena, &plan->fault_sites, access);
    }
    location.tests[d].condition = condition;
  }
  location.place = term_read(plan->terms, tensor, polys);
  return location;
}

const Term *translate_rank(Translator *translator, const Expr *rank, const Term *count) {
  Plan *plan = translator->plan;
  const Term *term = translate_subscript(translator, rank);
  Access access = {.span = rank->span};
  const Term *condition;
  if (term->kind == TERM_INDEX && count->kind == TERM_INDEX) {
    if (!unproved_bounds(translator, term->index, count->index, false) ||
        (poly_is_host(count->index) && test_on_host(translator, access, term->index, count->index)))
      return term;
    condition = unproved_bounds(translator, term->index, count->index, true);
    if (!condition) return term;
  } else {
    condition = term_binary(OP_AND, term_binary(OP_LESS, term_int(plan->terms, TYPE_I64, -1), term),
                            term_binary(OP_LESS, term, count));
  }
  LIST_PUSH(plan->arena, &plan->fault_sites, access);
  return term_check(plan->fault_sites.count - 1, condition, term);
}

// ---- Using a location ----

const Term *location_is_inside(const Location *location) {
  const Term *inside = term_int(location->place->terms, TYPE_BOOL, true);
  for (int d = 0; d < location->place->read.tensor->rank; d++)
    if (location->tests[d].condition)
      inside = term_binary(OP_AND, inside, location->tests[d].condition);
  return inside;
}

const Term *location_check(const Location *location, const Term *body) {
  for (int d = location->place->read.tensor->rank - 1; d >= 0; d--)
    if (location->tests[d].condition)
      body = term_check(location->tests[d].site, location->tests[d].condition, body);
  return body;
}

const Term *location_guard(const Location *location, bool skips_outside, const Term *effect) {
  return skips_outside ? term_when(location_is_inside(location), effect)
                       : location_check(location, effect);
}

const Term *location_bind(const Location *location, const Term *body) {
  for (int i = location->bindings.count - 1; i >= 0; i--)
    body = term_bind(location->bindings.items[i].symbol, location->bindings.items[i].start, body);
  return body;
}
