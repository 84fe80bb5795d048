// Compares dimensions as expressions. Each becomes a Poly, whose form is canonical. An operation
// that the algebra lacks, or that would make the Poly large, becomes a symbol that stands for that
// operation on those operands, so the same one written twice is still equal.
#include "frontend/checker.h"
#include "ir/poly.h"

// Products of such Polys stay small and within 64 bits.
enum { MOST_TERMS = 16, MOST_DEGREE = 8, MOST_COEFFICIENT = 1 << 28 };

struct Dimensions {
  Arena *arena;
  Algebra *algebra;
  Table polys;     // by Expr, and by Var
  Table opaque;    // by OpaqueKey
  Table variables; // by dimension: its VarList
  Table mentions;  // by Mention
  Table assumed;   // by Poly: those that are not negative
};

typedef struct {
  int64_t kind, type, detail;
  const Poly *operands[MAX_ARITY];
} OpaqueKey;

typedef struct {
  const Expr *dimension;
  const Var *var;
} Mention;

Dimensions *dimensions_create(Arena *arena) {
  Dimensions *dimensions = NEW(arena, Dimensions);
  Table empty = {.arena = arena};
  *dimensions = (Dimensions){arena, algebra_create(arena), empty, empty, empty, empty, empty};
  return dimensions;
}

// ---- Equality ----

static const Poly *poly_of(Dimensions *dimensions, const Expr *expr);

static const Poly *opaque(Dimensions *dimensions, const OpaqueKey *key) {
  const Poly *poly = table_get(&dimensions->opaque, key, sizeof *key);
  if (poly) return poly;
  poly = symbol_create(dimensions->algebra, (Symbol){.kind = SYMBOL_DERIVED, .name = "?"})->poly;
  table_put(&dimensions->opaque, key, sizeof *key, poly);
  return poly;
}

static bool is_modest(int64_t number) {
  return number > -MOST_COEFFICIENT && number < MOST_COEFFICIENT;
}

static bool is_small(const Poly *poly) {
  for (int i = 0; i < poly->count; i++)
    if (poly->monomials[i].degree > MOST_DEGREE || !is_modest(poly->monomials[i].coefficient))
      return false;
  return poly->count <= MOST_TERMS && is_modest(poly->constant);
}

// Whether it has no division, minimum or the like, which would be costly to nest without end.
static bool is_plain(const Poly *poly) {
  for (int i = 0; i < poly->count; i++)
    for (int j = 0; j < poly->monomials[i].degree; j++)
      if (poly->monomials[i].atoms[j]->kind != ATOM_SYMBOL) return false;
  return true;
}

// Null if the power is not small.
static const Poly *power_of(const Poly *base, const Poly *exponent) {
  const Poly *power = poly_int(base->algebra, 1);
  if (exponent->count > 0 || exponent->constant > MOST_DEGREE) return NULL;
  for (int64_t i = 0; power && i < exponent->constant; i++)
    power = is_small(power) ? poly_mul(power, base) : NULL;
  return power;
}

// Null if the operation is left to a symbol.
static const Poly *collect_terms(Op op, const Poly *a, const Poly *b) {
  if (op == OP_NEGATE) return is_small(a) ? poly_mul_int(a, -1) : NULL;
  if (!b || !is_small(a) || !is_small(b)) return NULL;
  if (op == OP_ADD) return poly_add(a, b);
  if (op == OP_SUB) return poly_sub(a, b);
  if (op == OP_MUL) return poly_mul(a, b);
  if (op == OP_POW_INT) return power_of(a, b);
  if (!is_plain(a) || !is_plain(b)) return NULL;
  if (op == OP_FLOOR_DIV) return poly_div(a, b);
  if (op == OP_MOD) return poly_mod(a, b);
  if (op == OP_MIN) return poly_min(a, b);
  return op == OP_MAX ? poly_max(a, b) : NULL;
}

static const Poly *poly_of_operation(Dimensions *dimensions, const Expr *expr) {
  Op op = expr->apply.op;
  OpaqueKey key = {EXPR_APPLY, expr->type, op, {poly_of(dimensions, expr->apply.operands[0])}};
  const Poly **operands = key.operands;
  for (int i = 1; i < op_info(op)->arity; i++)
    operands[i] = poly_of(dimensions, expr->apply.operands[i]);
  const Poly *poly =
      type_is_integer(expr->type) ? collect_terms(op, operands[0], operands[1]) : NULL;
  return poly ? poly : opaque(dimensions, &key);
}

static const Poly *poly_of_cast(Dimensions *dimensions, const Expr *expr) {
  Type from = expr->cast->type;
  const Poly *operand = poly_of(dimensions, expr->cast);
  bool widens = type_is_integer(from) && type_is_integer(expr->type) &&
                type_bytes(expr->type) >= type_bytes(from);
  return widens ? operand
                : opaque(dimensions, &(OpaqueKey){EXPR_CAST, expr->type, from, {operand}});
}

static const Poly *poly_of_var(Dimensions *dimensions, const Var *var) {
  const Poly *poly = table_get_pointer(&dimensions->polys, var);
  if (poly) return poly;
  Symbol symbol = {.kind = SYMBOL_DERIVED, .name = "?"};
  if (var->kind == VAR_SIZE || (var->kind == VAR_LOOP && var->start &&
                                poly_proves_not_negative(poly_of(dimensions, var->start), NULL)))
    symbol.low = poly_int(dimensions->algebra, 0);
  poly = symbol_create(dimensions->algebra, symbol)->poly;
  table_put_pointer(&dimensions->polys, var, poly);
  return poly;
}

// Only a call's subscripts bring reads and reductions here. All of them see the same contents.
static const Poly *poly_of_data(Dimensions *dimensions, const Expr *expr) {
  bool is_element = expr->kind == EXPR_READ && !expr->read.fallback;
  const void *identity = is_element ? (const void *)expr->read.array : expr;
  const Poly *poly = opaque(dimensions, &(OpaqueKey){expr->kind, 0, (intptr_t)identity, {NULL}});
  for (int axis = 0; is_element && axis < expr->read.array->rank; axis++)
    poly = opaque(
        dimensions,
        &(OpaqueKey){EXPR_READ, 0, 0, {poly, poly_of(dimensions, expr->read.subscripts[axis])}});
  return poly;
}

static const Poly *convert(Dimensions *dimensions, const Expr *expr) {
  if (expr->kind == EXPR_APPLY) return poly_of_operation(dimensions, expr);
  if (expr->kind == EXPR_CAST) return poly_of_cast(dimensions, expr);
  if (expr->kind == EXPR_LET) {
    table_put_pointer(&dimensions->polys, expr->let.var, poly_of(dimensions, expr->let.value));
    return poly_of(dimensions, expr->let.body);
  }
  if (expr->kind == EXPR_VAR) return poly_of_var(dimensions, expr->var);
  if (expr->kind != EXPR_CONSTANT) return poly_of_data(dimensions, expr);
  if (type_is_integer(expr->type)) return poly_int(dimensions->algebra, expr->constant.i);
  return opaque(dimensions, &(OpaqueKey){EXPR_CONSTANT, expr->type, expr->constant.i, {NULL}});
}

static const Poly *poly_of(Dimensions *dimensions, const Expr *expr) {
  const Poly *poly = table_get_pointer(&dimensions->polys, expr);
  if (poly) return poly;
  poly = convert(dimensions, expr);
  table_put_pointer(&dimensions->polys, expr, poly);
  return poly;
}

bool dimensions_are_equal(Dimensions *dimensions, const Expr *a, const Expr *b) {
  return a == b || poly_of(dimensions, a) == poly_of(dimensions, b);
}

bool dimensions_reach(Dimensions *dimensions, const VarList *sizes, int64_t scale, const Expr *a,
                      int64_t offset, const Expr *b) {
  const int64_t large = INT64_C(1) << 40;
  PolyList facts = {0};
  for (int i = 0; sizes && i < sizes->count; i++) {
    const Poly *size = poly_of_var(dimensions, sizes->items[i]);
    LIST_PUSH(dimensions->arena, &facts, poly_add_int(size, -large));
  }
  const Poly *reach = poly_add_int(poly_mul_int(poly_of(dimensions, a), scale), offset);
  return poly_proves_at_most(poly_of(dimensions, b), reach, &facts);
}

bool dimensions_exceed(Dimensions *dimensions, const Expr *a, const Expr *b, int gap) {
  const Poly *room = poly_add_int(poly_sub(poly_of(dimensions, a), poly_of(dimensions, b)), -gap);
  return table_get_pointer(&dimensions->assumed, room) || poly_proves_not_negative(room, NULL);
}

void dimensions_assume_not_negative(Dimensions *dimensions, const Expr *expr) {
  table_put_pointer(&dimensions->assumed, poly_of(dimensions, expr), expr);
}

bool dimensions_find_number(Dimensions *dimensions, const Expr *expr, int64_t *number) {
  return poly_is_int(poly_of(dimensions, expr), number);
}

// ---- Shared variables ----

static void add_variables(Dimensions *dimensions, const Expr *whole, const Expr *expr,
                          VarList *vars) {
  if (expr->kind == EXPR_VAR && expr->var->kind != VAR_LET) {
    Mention mention = {whole, expr->var};
    if (table_get(&dimensions->mentions, &mention, sizeof mention)) return;
    table_put(&dimensions->mentions, &mention, sizeof mention, expr->var);
    LIST_PUSH(dimensions->arena, vars, expr->var);
  } else if (expr->kind == EXPR_APPLY) {
    for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
      add_variables(dimensions, whole, expr->apply.operands[i], vars);
  } else if (expr->kind == EXPR_CAST) {
    add_variables(dimensions, whole, expr->cast, vars);
  } else if (expr->kind == EXPR_LET) {
    add_variables(dimensions, whole, expr->let.value, vars);
    add_variables(dimensions, whole, expr->let.body, vars);
  }
}

static const VarList *variables_of(Dimensions *dimensions, const Expr *dimension) {
  VarList *vars = table_get_pointer(&dimensions->variables, dimension);
  if (vars) return vars;
  vars = NEW(dimensions->arena, VarList);
  add_variables(dimensions, dimension, dimension, vars);
  table_put_pointer(&dimensions->variables, dimension, vars);
  return vars;
}

bool dimensions_share_a_variable(Dimensions *dimensions, const Expr *a, const Expr *b) {
  const VarList *vars = variables_of(dimensions, a);
  variables_of(dimensions, b);
  for (int i = 0; i < vars->count; i++) {
    Mention mention = {b, vars->items[i]};
    if (table_get(&dimensions->mentions, &mention, sizeof mention)) return true;
  }
  return false;
}
