// Chooses what a forward kernel saves for its backward kernel: each array whose arithmetic takes
// longer than writing it does. A row's total or a deep product is thus saved, and attention's
// scores or most maps are not. The backward kernel drops those that it does not read.
#include <math.h>

#include "frontend/grad/grad.h"
#include "ir/scalar.h"

// Saving must not be why a model that fits the GPU cannot be trained.
static const double MOST_SAVED_BYTES = 4.0 * (1 << 30);

typedef struct {
  Grad *g;
  const Target *target;
  Scalar *vars;     // by Var.id: a typical call's, with each index and loop at its middle
  VarList around;   // the indices
  double runs;      // of the expression at hand
  double seconds;   // so far, at the GPU's peak rates
  double unknown;   // the extent of a range that depends on data: the largest size
  bool *is_operand; // by Array.id: a product reads it
} Estimate;

// ---- Arithmetic ----

static double enter_range(Estimate *e, const Var *var) {
  e->vars[var->id] = scalar_from_int(TYPE_I64, 0);
  if (!is_index_expr(var->start) || !is_index_expr(var->end)) return e->unknown;
  int64_t start = expr_evaluate(var->start, e->vars).i, end = expr_evaluate(var->end, e->vars).i;
  e->vars[var->id].i = start / 2 + end / 2;
  return fmax((double)end - (double)start, 0);
}

static void enter_indices(Estimate *e, VarList indices) {
  for (int i = 0; i < indices.count; i++) {
    e->runs *= enter_range(e, indices.items[i]);
    LIST_PUSH(e->g->arena, &e->around, indices.items[i]);
  }
}

// A product's operands are not counted, since each of their elements serves many results.
static const Expr *count(const Expr *expr, void *context) {
  Estimate *e = context;
  double runs = e->runs;
  int depth = e->around.count;
  bool is_product = expr->kind == EXPR_REDUCE && expr->reduce.monoid == MONOID_SUM &&
                    is_contraction(e->g, e->around, expr);
  if (expr_binds_indices(expr)) enter_indices(e, expr->reduce.indices);
  double flops = expr->type == TYPE_F64 ? e->target->f64_flops
                 : is_product           ? e->target->tensor_16_flops
                                        : e->target->f32_flops;
  if (expr->kind != EXPR_CONSTANT && expr->kind != EXPR_VAR) e->seconds += 2 * e->runs / flops;
  if (is_product)
    expr_find(expr, expr_mark_read, e->is_operand);
  else
    expr_with_operands(e->g->arena, expr, count, e);
  e->runs = runs;
  e->around.count = depth;
  return expr;
}

static void count_statement(Estimate *e, const Statement *statement) {
  double runs = e->runs;
  if (statement->kind == STATEMENT_STORE) {
    enter_indices(e, statement->store.indices);
    count(statement->store.value, e);
    e->around.count = 0;
  }
  if (statement->kind == STATEMENT_FOR) {
    e->runs *= enter_range(e, statement->loop.var);
    for (int i = 0; i < statement->loop.body.count; i++)
      count_statement(e, statement->loop.body.items[i]);
  }
  e->runs = runs;
}

// What the stores to an array have in common.
typedef struct {
  double seconds; // of their statements; a loop runs whole or not at all
  int counted;    // how many of the block's statements that covers
  Type type;      // that every value has been rounded to
  const Store *last;
} Cost;

static Type rounded_type(const Store *store) {
  const Expr *value = store->value;
  bool is_widened = !store->combines && value->kind == EXPR_CAST && type_is_float(value->type) &&
                    type_is_float(value->cast->type) &&
                    type_widened(value->cast->type) == value->type;
  return is_widened ? value->cast->type : store->target->type;
}

// By Array.id.
static const Cost *count_costs(Estimate *e, const Program *program) {
  Cost *costs = NEW_ARRAY(e->g->arena, Cost, program->arrays.count);
  for (int i = 0; i < program->body.count; i++) {
    StatementList stores = {0};
    collect_stores(e->g, program->body.items[i], &stores);
    e->seconds = 0;
    count_statement(e, program->body.items[i]);
    for (int n = 0; n < stores.count; n++) {
      const Store *store = &stores.items[n]->store;
      Cost *cost = &costs[store->target->id];
      bool agrees = cost->counted == 0 || cost->type == rounded_type(store);
      cost->type = agrees ? rounded_type(store) : store->target->type;
      if (cost->counted <= i) cost->seconds += e->seconds;
      cost->counted = i + 1;
      cost->last = store;
    }
  }
  return costs;
}

// ---- Memory ----

static double count_elements(const Estimate *e, const Array *array) {
  double elements = 1;
  for (int axis = 0; axis < array->rank; axis++)
    elements *= fmax((double)expr_evaluate(array->dims[axis], e->vars).i, 0);
  return elements;
}

// While a size is a guess, an array is known to fit only if one of the kernel's own is far larger.
static bool fits(const Estimate *e, const Differentiation *request, const Array *array, Type type) {
  const Program *original = request->program;
  double elements = count_elements(e, array), largest = 0;
  bool has_guess = false;
  for (int i = 0; i < original->sizes.count; i++)
    has_guess |= request->typical->is_guessed[original->sizes.items[i]->id];
  for (int i = 0; i < original->signature_array_count; i++)
    largest = fmax(largest, count_elements(e, original->arrays.items[i]));
  return has_guess ? 2 * elements <= largest : elements * type_bytes(type) <= MOST_SAVED_BYTES;
}

// ---- The choice ----

typedef struct {
  const Estimate *estimate;
  const Table *saved;
  double elements; // of the largest saved array that is read
} Sources;

static bool is_unsaved(const Expr *expr, void *context) {
  Sources *sources = context;
  if (expr->kind != EXPR_READ || expr->read.array->role != ARRAY_TEMPORARY) return false;
  if (!table_get_pointer(sources->saved, expr->read.array)) return true;
  sources->elements = fmax(sources->elements, count_elements(sources->estimate, expr->read.array));
  return false;
}

// A map between two products, as an MLP's activation is, goes through memory in either pass. So
// saving it takes no time, and spares a launch.
static bool joins_products(const Estimate *e, const Table *saved, const Store *store) {
  Sources sources = {e, saved, 0};
  return e->is_operand[store->target->id] && !expr_find(store->value, is_unsaved, &sources) &&
         sources.elements >= count_elements(e, store->target);
}

static bool is_directed(const Schedule *schedule, const Array *array, const char *directive) {
  for (int i = 0; schedule && i < schedule->lines.count; i++) {
    const ScheduleLine *line = &schedule->lines.items[i];
    for (int n = 0; n < line->directives.count && text_equal(line->target, array->name); n++)
      if (text_equal(line->directives.items[n].name, directive)) return true;
  }
  return false;
}

static bool is_worth_saving(const Estimate *e, const Differentiation *request, const Table *saved,
                            const Cost *cost) {
  const Array *array = cost->last->target;
  if (is_directed(request->schedule, array, "inline")) return false;
  if (is_directed(request->schedule, array, "materialize")) return true;
  double writing = count_elements(e, array) * type_bytes(cost->type) / e->target->bytes_per_second;
  return (cost->seconds > writing || joins_products(e, saved, cost->last)) &&
         fits(e, request, array, cost->type);
}

Table choose_saved(Grad *g, const Differentiation *request, const Program *joint,
                   const Table *candidates) {
  const Program *original = request->program;
  Estimate e = {g, &request->target, NEW_ARRAY(g->arena, Scalar, joint->vars.count), .runs = 1};
  for (int i = 0; i < original->vars.count; i++) e.vars[i] = request->typical->vars[i];
  for (int i = 0; i < original->sizes.count; i++)
    e.unknown = fmax(e.unknown, (double)e.vars[original->sizes.items[i]->id].i);
  e.is_operand = NEW_ARRAY(g->arena, bool, joint->arrays.count);
  const Cost *costs = count_costs(&e, joint);
  Table saved = {.arena = g->arena};
  StatementList stores = {0};
  for (int i = 0; i < joint->body.count; i++) collect_stores(g, joint->body.items[i], &stores);
  for (int i = 0; i < stores.count; i++) {
    const Array *array = stores.items[i]->store.target;
    const Cost *cost = &costs[array->id];
    if (cost->last == &stores.items[i]->store && table_get_pointer(candidates, array) &&
        is_worth_saving(&e, request, &saved, cost))
      table_put_pointer(&saved, array, &cost->type);
  }
  return saved;
}
