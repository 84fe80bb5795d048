// From the Program's expressions to terms.
#include <assert.h>

#include "ir/expr.h"
#include "plan/rewrite/translate/translator.h"

// A function's argument that unfolds to more than this is evaluated before the function's body, so
// that the body's branches do not each compute it again.
enum { LARGE_ARGUMENT = 32 };

// ---- Surroundings ----

void translate_assume(Translator *translator, const Term *condition, bool holds) {
  if (term_is_constant(condition, holds)) return;
  translator->around.is_regular = false;
  term_add_facts(condition, holds, &translator->around.facts);
}

void translate_enter(Translator *translator, const Symbol *symbol, const Poly *extent) {
  Arena *arena = translator->plan->arena;
  Surroundings *around = &translator->around;
  LIST_PUSH(arena, &around->varying, symbol);
  if (extent && poly_is_steady(extent))
    LIST_PUSH(arena, &around->extents, extent);
  else
    around->is_regular = false;
}

// ---- Sizes ----

static bool is_size(const Term *term) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i])) return false;
  return !term->has_read && !term->has_reduction && !term->has_check;
}

static const Poly *derived_size(Translator *translator, const Expr *expr, const Term *term) {
  const Symbol *symbol = table_get_pointer(&translator->derived, term);
  if (symbol) return symbol->poly;
  Plan *plan = translator->plan;
  Symbol description = {SYMBOL_DERIVED, term->name ? term->name : "size", .expr = expr};
  // One that follows a loop's counter says so, as it has no steady value.
  for (int i = 0; i < term->symbols.count; i++)
    if (!poly_is_steady(term->symbols.items[i]->poly))
      description.var = term->symbols.items[i]->var;
  symbol = symbol_create(plan->algebra, description);
  table_put_pointer(&translator->derived, term, symbol);
  class_require_within(&plan->class, symbol->poly, 0, 1 << 30);
  return symbol->poly;
}

// A reduction or an index can be folded out of a term, but the host would still meet it in the
// expression. Nor does it know the arguments of a function that the expression stands within.
static bool host_can_evaluate(const Translator *translator, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT: return true;
  case EXPR_VAR:
    return expr->var->kind == VAR_LET
               ? !translator->values[expr->var->id]
               : expr->var->kind != VAR_INDEX && expr->var != translator->tested_loop;
  case EXPR_CAST: return host_can_evaluate(translator, expr->cast);
  case EXPR_LET:
    return host_can_evaluate(translator, expr->let.value) &&
           host_can_evaluate(translator, expr->let.body);
  case EXPR_APPLY:
    if (expr_needs_device(expr)) return false;
    for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
      if (!host_can_evaluate(translator, expr->apply.operands[i])) return false;
    return true;
  case EXPR_READ:
  case EXPR_REDUCE:
  case EXPR_SORT:
  case EXPR_SCAN: break;
  }
  return false;
}

static const Term *as_bound(Translator *translator, const Expr *expr, const Term *term) {
  Plan *plan = translator->plan;
  if (term->kind == TERM_CONSTANT)
    return term_index(plan->terms, poly_int(plan->algebra, term->constant.i));
  if (term->kind == TERM_INDEX || !is_size(term) || !host_can_evaluate(translator, expr))
    return term;
  return term_index(plan->terms, derived_size(translator, expr, term));
}

const Term *translate_bound(Translator *translator, const Expr *expr) {
  return as_bound(translator, expr, translate_expr(translator, expr));
}

// Whether a GPU computes the very number that the host does. It may fuse a float multiply with an
// add, and its functions round otherwise.
static bool is_exact_on_device(const Term *term) {
  TermList operations = term_find(term, TERM_APPLY);
  for (int i = 0; i < operations.count; i++)
    if (type_is_float(operations.items[i]->type) && operations.items[i]->op != OP_MUL) return false;
  return true;
}

// The host would need a launch for each iteration to compute the subscript of `X[t ^ 1]`, and the
// loop could not become an index. That is worth it only for a statement with points of its own.
const Term *translate_subscript(Translator *translator, const Expr *expr) {
  const Term *term = translate_expr(translator, expr);
  const SymbolList *varying = &translator->around.varying;
  bool is_for_device = term_uses_any(term, varying) && is_exact_on_device(term) &&
                       plan_may(translator->plan, LIBERTY_NORMALISING);
  for (int i = 0; i < varying->count; i++) is_for_device &= symbol_is_host(varying->items[i]);
  return is_for_device ? term : as_bound(translator, expr, term);
}

const Poly *translate_size(Translator *translator, const Expr *expr) {
  const Term *term = translate_bound(translator, expr);
  assert(term->kind == TERM_INDEX);
  return term->index;
}

// ---- The lengths of ranges ----

static const Expr *new_expr(Arena *arena, Expr expr) {
  return arena_copy(arena, &expr, 1, sizeof expr);
}

static const Expr *new_cast(Arena *arena, const Expr *operand, Type type) {
  return new_expr(arena, (Expr){EXPR_CAST, type, operand->span, .cast = operand});
}

static const Expr *new_binary(Arena *arena, Op op, const Expr *x, const Expr *y) {
  return new_expr(arena, (Expr){EXPR_APPLY, x->type, x->span, .apply = {op, {x, y}}});
}

// i64(min(u64(max(end, start)) - u64(start), LONGEST_RANGE)), for the host to compute.
static const Expr *length_expr(Arena *arena, const Var *index) {
  const Expr *last = new_binary(arena, OP_MAX, index->end, index->start);
  const Expr *length = new_binary(arena, OP_SUB, new_cast(arena, last, TYPE_U64),
                                  new_cast(arena, index->start, TYPE_U64));
  Expr longest = {EXPR_CONSTANT, TYPE_U64, index->span, .constant = {TYPE_U64, .i = LONGEST_RANGE}};
  return new_cast(arena, new_binary(arena, OP_MIN, length, new_expr(arena, longest)), TYPE_I64);
}

const Poly *translate_extent(Translator *translator, const Var *index, const Poly *start,
                             const Poly *end) {
  if (poly_is_int(start, NULL) && poly_is_int(end, NULL) &&
      poly_interval(end).high < poly_interval(start).low)
    return poly_int(end->algebra, 0);
  const Poly *extent = poly_sub(end, start);
  if (!poly_is_host(extent) || !poly_length_may_overflow(start, end)) return extent;
  if (!host_can_evaluate(translator, index->start) || !host_can_evaluate(translator, index->end))
    return NULL;
  return translate_size(translator, length_expr(translator->plan->arena, index));
}

// ---- Reads and operations ----

static const Term *translate_under(Translator *translator, const Term *condition, bool holds,
                                   const Expr *expr) {
  // A side that is never taken is not looked at, so it leaves no fault sites behind.
  if (term_is_constant(condition, !holds)) return term_int(translator->plan->terms, expr->type, 0);
  Surroundings outside = translator->around;
  translate_assume(translator, condition, holds);
  const Term *term = translate_expr(translator, expr);
  translator->around = outside;
  return term;
}

static const Term *translate_read(Translator *translator, const Expr *expr) {
  const Expr *fallback = expr->read.fallback;
  const Array *array = expr->read.array;
  Location location = translate_location(translator, array, expr->read.subscripts, false, fallback);
  const Term *element =
      array->role == ARRAY_TABLE ? translate_table_read(array, location.place) : location.place;
  if (!fallback) return location_bind(&location, location_check(&location, element));
  const Term *inside = location_is_inside(&location);
  const Term *otherwise = translate_under(translator, inside, false, fallback);
  return location_bind(&location, term_select(inside, term_cast(element, expr->type), otherwise));
}

// Division is quick in 32 bits. A product of indices, as in `f * t % N`, may not fit them.
static void require_quick_division(Translator *translator, const Term *x, const Term *d) {
  if (x->kind == TERM_INDEX && !poly_is_host(x->index) && d->kind == TERM_INDEX &&
      poly_is_host(d->index))
    class_require_narrow(&translator->plan->class, x->index);
}

static const Term *translate_application(Translator *translator, const Expr *expr) {
  Op op = expr->apply.op;
  bool is_lazy = op == OP_SELECT || op == OP_AND || op == OP_OR;
  const Term *operands[MAX_ARITY] = {translate_expr(translator, expr->apply.operands[0])};
  for (int i = 1; i < op_info(op)->arity; i++) {
    const Expr *operand = expr->apply.operands[i];
    operands[i] = is_lazy ? translate_under(translator, operands[0], i == 1 && op != OP_OR, operand)
                          : translate_expr(translator, operand);
  }
  if (op == OP_FLOOR_DIV || op == OP_MOD) {
    assert(operands[1]);
    require_quick_division(translator, operands[0], operands[1]);
  }
  return term_apply(op, operands);
}

static const Term *translate_let(Translator *translator, const Expr *expr) {
  const Term *value = term_named(translate_expr(translator, expr->let.value), expr->let.var->name);
  translator->values[expr->let.var->id] = value;
  const Term *body = translate_expr(translator, expr->let.body);
  translator->values[expr->let.var->id] = NULL;
  if (!value->has_check && value->size <= LARGE_ARGUMENT) return body;
  TermList certain = term_certain_subterms(body);
  return LIST_HAS(&certain, value) ? body : term_bind(NULL, value, body);
}

// ---- Reductions and scans ----

Range translate_range(Translator *translator, const Var *index, bool keeps_start) {
  Terms *terms = translator->plan->terms;
  const Term *start = translate_bound(translator, index->start);
  const Term *end = translate_bound(translator, index->end);
  bool is_affine = start->kind == TERM_INDEX && end->kind == TERM_INDEX;
  const Poly *extent =
      is_affine ? translate_extent(translator, index, start->index, end->index) : NULL;
  if (extent) translate_count(translator, index, extent);
  if (extent && !poly_is_host(extent)) extent = NULL;
  bool is_shifted = extent && !keeps_start;
  Range range = is_shifted ? range_create(index->name, term_int(terms, TYPE_I64, 0),
                                          term_index(terms, extent))
                           : range_create(index->name, start, end);
  const Poly *value = is_shifted ? poly_add(range.symbol->poly, start->index) : range.symbol->poly;
  translator->values[index->id] = term_index(terms, value);
  translate_enter(translator, range.symbol, extent);
  LIST_PUSH(translator->plan->arena, &translator->around.reduced, range.symbol);
  return range;
}

static const Term *translate_reduction(Translator *translator, const Expr *expr) {
  Surroundings outside = translator->around;
  RangeList ranges = {0};
  for (int i = 0; i < expr->reduce.indices.count; i++)
    LIST_PUSH(translator->plan->arena, &ranges,
              translate_range(translator, expr->reduce.indices.items[i],
                              monoid_finds_index(expr->reduce.monoid)));
  const Term *body = translate_expr(translator, expr->reduce.body);
  translator->around = outside;
  return unroll_table_reduction(term_reduce(expr->reduce.monoid, ranges, body));
}

// A scan is the reduction over its index's earlier values. Where the index's range starts after its
// axis does, the points before the start count as the identity.
static const Term *translate_scan(Translator *translator, const Expr *expr) {
  Terms *terms = translator->plan->terms;
  const Var *index = expr->reduce.indices.items[0];
  const Term *value = translator->values[index->id];
  const Poly *origin = translator->origins[index->id];
  const Term *start = translate_bound(translator, index->start);
  const Poly *position = origin ? poly_sub(value->index, origin) : value->index;
  Range range = range_create(index->name, origin ? term_int(terms, TYPE_I64, 0) : start,
                             term_index(terms, poly_add_int(position, 1)));
  const Poly *earlier = origin ? poly_add(range.symbol->poly, origin) : range.symbol->poly;
  const Term *has_begun = origin ? term_binary(OP_GREATER_EQUAL, term_index(terms, earlier), start)
                                 : term_int(terms, TYPE_BOOL, true);

  Surroundings outside = translator->around;
  translate_enter(translator, range.symbol, origin ? poly_int(position->algebra, 1) : NULL);
  translator->values[index->id] = term_index(terms, earlier);
  const Term *body = translate_under(translator, has_begun, true, expr->reduce.body);
  translator->values[index->id] = value;
  translator->around = outside;

  const Term *identity = term_constant(terms, monoid_identity(expr->reduce.monoid, expr->type));
  return term_reduce(expr->reduce.monoid, (RangeList){&range, 1, 0},
                     term_select(has_begun, body, identity));
}

const Term *translate_expr(Translator *translator, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT: return term_constant(translator->plan->terms, expr->constant);
  case EXPR_VAR: return translator->values[expr->var->id];
  case EXPR_READ: return translate_read(translator, expr);
  case EXPR_APPLY: return translate_application(translator, expr);
  case EXPR_CAST: return term_cast(translate_expr(translator, expr->cast), expr->type);
  case EXPR_LET: return translate_let(translator, expr);
  case EXPR_REDUCE: return translate_reduction(translator, expr);
  case EXPR_SORT: return translate_sort(translator, expr);
  case EXPR_SCAN: break;
  }
  return translate_scan(translator, expr);
}
