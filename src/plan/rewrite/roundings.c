// Gives each value one rounding, wherever it is used.
//
// The CUDA compiler fuses any multiplication into any addition that takes its result. In
//
//   top = max[c](x[c] * s)      Y[c] = exp(x[c] * s - top)
//
// that rounds the product in one place and not in the other, so the greatest exponent is the
// rounding's error instead of 0. Here an addition gets a Method if it could do such harm:
//
// - It is unfused if its product is also used some other way.
// - If it is itself computed in several places, all of them fuse the same product, or none.
//
// Terms that may be one value count as one (analysis/shapes.h), so `x[c] * s - max[k](x[k]) * s` is
// unfused too.
#include "plan/analysis/factors.h"
#include "plan/analysis/shapes.h"
#include "plan/passes.h"

typedef struct Shape Shape;
struct Shape {
  int copies;        // terms of this shape, over all tasks
  bool is_stored;    // in an array that is read, so fusion may compute it anew for each reader
  bool is_shared;    // it has several uses
  const Shape *user; // its first use is as this operand of this shape
  int operand;
  bool is_hoistable; // as an addition's operand, some copy varies less often than that does
};

typedef struct {
  Arena *arena;
  Shapes *spellings, *values;
  Table shapes;         // by the number of a spelling
  Table spelt_as;       // by the number of a value: the Shape of the first product that has it
  Table read, products; // tensors that some task reads, and those that are given a product
} Census;

static Shape *shape_of(Census *census, const Term *term) {
  int number = shape_number(census->spellings, term);
  Shape *shape = table_get(&census->shapes, &number, sizeof number);
  if (!shape) table_put(&census->shapes, &number, sizeof number, shape = NEW(census->arena, Shape));
  return shape;
}

// ---- Products ----

// A contraction multiplies its sum by such a factor.
static bool has_common_factor(const Term *sum) {
  FactorList factors = term_factors(sum->operands.items[0], (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    if (!factor.divides && !term_uses_any(factor.term, &sum->bound) &&
        !term_is_power_of_two(factor.term))
      return true;
  }
  return false;
}

// Any function that is not correctly rounded may. A product with a power of two has no rounding.
static bool ends_in_multiplication(const Term *term) {
  static const Op ROUNDED[] = {OP_DIV, OP_SQRT, OP_FLOOR, OP_CEIL, OP_ROUND, OP_TRUNC, OP_COPYSIGN};
  if (term->kind == TERM_REDUCE)
    return term->monoid == MONOID_PROD || (term->monoid == MONOID_SUM && has_common_factor(term));
  if (term->kind != TERM_APPLY) return false;
  const Term *const *operands = term->operands.items;
  if (term->op == OP_MUL)
    return !term_is_power_of_two(operands[0]) && !term_is_power_of_two(operands[1]);
  if (term->op == OP_POW_INT || term->method == METHOD_ROUGH_RECIPROCAL) return true;
  return op_info(term->op)->class == OP_CLASS_FLOAT &&
         !term_applies_any(term, ROUNDED, COUNT_OF(ROUNDED));
}

typedef enum { PRODUCT_NONE, PRODUCT_OWN, PRODUCT_SHARED } Product;

// Whether an addition that takes the term could fuse with something, and whether it may.
static Product product_in(Census *census, const Term *term, int depth) {
  if (!depth) return PRODUCT_SHARED;
  if (term->kind == TERM_READ)
    return table_get_pointer(&census->products, term->read.tensor) ? PRODUCT_SHARED : PRODUCT_NONE;
  Product product = ends_in_multiplication(term) ? PRODUCT_OWN : PRODUCT_NONE;
  for (int i = 0; i < term->operands.count; i++) {
    Product inner = term_passes_on(term, i) ? product_in(census, term->operands.items[i], depth - 1)
                                            : PRODUCT_NONE;
    if (inner > product) product = inner;
  }
  return product && shape_of(census, term)->is_shared ? PRODUCT_SHARED : product;
}

// Selects that share their branches could unfold to 2^depth of them.
enum { DEEPEST_SELECT = 8 };

// ---- Counting ----

static void share_respelt_product(Census *census, const Term *product) {
  int value = shape_number(census->values, product);
  Shape *shape = shape_of(census, product);
  Shape *first = table_get(&census->spelt_as, &value, sizeof value);
  if (!first)
    table_put(&census->spelt_as, &value, sizeof value, shape);
  else if (first != shape)
    first->is_shared = shape->is_shared = true;
}

static void count_term(Census *census, const Term *term) {
  Shape *shape = shape_of(census, term);
  shape->copies++;
  if (ends_in_multiplication(term)) share_respelt_product(census, term);
  if (term->kind == TERM_READ) table_put_pointer(&census->read, term->read.tensor, term);
  for (int i = 0; i < term_count_value_operands(term); i++) {
    Shape *used = shape_of(census, term->operands.items[i]);
    used->is_shared |= used->user && (used->user != shape || used->operand != i);
    used->is_hoistable |= term_varies_more(term, term->operands.items[i]);
    used->user = shape;
    used->operand = i;
  }
}

static void count_terms(Task *task, void *census) {
  TermList parts = term_subterms(task->effect);
  for (int i = 0; i < parts.count; i++) count_term(census, parts.items[i]);
}

static void note_stored(Task *task, void *context) {
  Census *census = context;
  const Term *value = task_store(task)->operands.items[0];
  if (!table_get_pointer(&census->read, task_target(task))) return;
  if (product_in(census, value, DEEPEST_SELECT))
    table_put_pointer(&census->products, task_target(task), task);
  TermList parts = term_subterms(value);
  for (int i = 0; i < parts.count; i++) shape_of(census, parts.items[i])->is_stored = true;
}

// ---- Choosing ----

static bool is_addition(const Term *term) {
  bool is_short_sum =
      term->kind == TERM_REDUCE && term->monoid == MONOID_SUM && !term_is_large_reduction(term);
  return type_is_float(term->type) &&
         (is_short_sum || term_applies(term, OP_ADD) || term_applies(term, OP_SUB));
}

// A product that varies less often may be computed apart, and then costs nothing unfused.
static Method choose_method(Census *census, const Term *addition) {
  const Shape *shape = shape_of(census, addition);
  bool has_product = false, has_shared = false;
  Method method = METHOD_UNFUSED;
  for (int i = term_count_value_operands(addition) - 1; i >= 0; i--) {
    const Term *operand = addition->operands.items[i];
    Product product = product_in(census, operand, DEEPEST_SELECT);
    has_product |= product != PRODUCT_NONE;
    has_shared |= product == PRODUCT_SHARED;
    if (product == PRODUCT_OWN && term_as_product(operand, NULL) &&
        !shape_of(census, operand)->is_hoistable)
      method = i ? METHOD_FUSE_SECOND : METHOD_FUSE_FIRST;
  }
  bool is_repeated = shape->copies > 1 || shape->is_stored;
  return has_shared || (has_product && is_repeated) ? method : METHOD_ANY;
}

static const Term *give_method(const Term *term, void *census) {
  return is_addition(term) ? term_with_method(term, choose_method(census, term)) : term;
}

static void give_methods(Task *task, void *census) {
  task->effect = term_rewrite(task->effect, give_method, census);
}

void fix_roundings(Plan *plan, const TaskList *tasks) {
  Table empty = {.arena = plan->arena};
  Census census = {plan->arena,
                   shapes_by_spelling(plan->arena),
                   shapes_by_value(plan->arena, tasks),
                   empty,
                   empty,
                   empty,
                   empty};
  tasks_visit(tasks, count_terms, &census);
  tasks_visit(tasks, note_stored, &census);
  tasks_visit(tasks, give_methods, &census);
}
