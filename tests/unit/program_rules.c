// Walks a Program with the set of variables and arrays in scope, and checks every type.
#include "program_rules.h"

#include "ir/expr.h"

#define REQUIRE(walk, condition) require(walk, condition, #condition)

typedef struct {
  const Program *program;
  bool *var_in_scope, *array_in_scope;
  const Store *store; // or null in an expression that the host evaluates
  const char *broken;
} Walk;

static void walk_expr(Walk *walk, const Expr *expr, Type type);

static void require(Walk *walk, bool holds, const char *rule) {
  if (!holds && !walk->broken) walk->broken = rule;
}

static void bind(Walk *walk, const Var *var, VarKind kind) {
  REQUIRE(walk, var->kind == kind && walk->program->vars.items[var->id] == var);
  REQUIRE(walk, !walk->var_in_scope[var->id]);
  if (kind == VAR_INDEX || kind == VAR_LOOP) {
    walk_expr(walk, var->start, TYPE_I64);
    walk_expr(walk, var->end, TYPE_I64);
  }
  walk->var_in_scope[var->id] = true;
}

static void bind_all(Walk *walk, const VarList *vars, VarKind kind) {
  for (int i = 0; i < vars->count; i++) bind(walk, vars->items[i], kind);
}

static void release_all(Walk *walk, const VarList *vars) {
  for (int i = 0; i < vars->count; i++) walk->var_in_scope[vars->items[i]->id] = false;
}

static bool is_operand_type(Type type) { return type == TYPE_BOOL || type == type_widened(type); }

static bool suits(Op op, Type type) {
  bool takes_bool = op == OP_MIN || op == OP_MAX || (op >= OP_BIT_AND && op <= OP_BIT_XOR);
  switch (op_info(op)->class) {
  case OP_CLASS_NUMERIC:
  case OP_CLASS_COMPARE: return type != TYPE_BOOL || takes_bool;
  case OP_CLASS_FLOAT:
  case OP_CLASS_TEST: return type_is_float(type);
  case OP_CLASS_BITS:
  case OP_CLASS_SHIFT: return type_is_integer(type) || (type == TYPE_BOOL && takes_bool);
  case OP_CLASS_LOGIC: return type == TYPE_BOOL;
  case OP_CLASS_SELECT: return true;
  case OP_CLASS_PHILOX: return type == TYPE_U64;
  case OP_CLASS_BITCAST: break;
  }
  return false;
}

static void walk_bitcast(Walk *walk, const Expr *expr) {
  const Expr *value = expr->apply.operands[1];
  REQUIRE(walk, type_bytes(value->type) == type_bytes(expr->type));
  REQUIRE(walk, type_is_float(value->type) || type_is_float(expr->type));
  REQUIRE(walk, walk->store || !expr_needs_device(expr));
  walk_expr(walk, expr->apply.operands[0], expr->type);
  walk_expr(walk, value, value->type);
}

static void walk_apply(Walk *walk, const Expr *expr) {
  Op op = expr->apply.op;
  if (op == OP_BITCAST) {
    walk_bitcast(walk, expr);
    return;
  }
  const Expr *const *operands = expr->apply.operands;
  Type type = operands[op == OP_SELECT]->type;
  REQUIRE(walk, is_operand_type(type) && suits(op, type));
  REQUIRE(walk, expr->type == op_result_type(op, type));
  if (op == OP_POW_INT && type_is_float(type))
    REQUIRE(walk, operands[1]->kind == EXPR_CONSTANT && operands[1]->constant.i >= 0);
  bool has_count = op == OP_POW_INT || op_info(op)->class == OP_CLASS_SHIFT;
  walk_expr(walk, operands[0], op == OP_SELECT ? TYPE_BOOL : type);
  for (int i = 1; i < op_info(op)->arity; i++)
    walk_expr(walk, operands[i], has_count || i == 3 ? TYPE_I64 : type);
}

static void walk_access(Walk *walk, const Array *array, const Expr *const *subscripts) {
  REQUIRE(walk, walk->store && (walk->array_in_scope[array->id] || array->role == ARRAY_TABLE));
  REQUIRE(walk, walk->program->arrays.items[array->id] == array);
  for (int axis = 0; axis < array->rank; axis++) walk_expr(walk, subscripts[axis], TYPE_I64);
}

static void walk_read(Walk *walk, const Expr *expr) {
  walk_access(walk, expr->read.array, expr->read.subscripts);
  REQUIRE(walk,
          expr->read.fallback ? is_operand_type(expr->type) : expr->type == expr->read.array->type);
  if (expr->read.fallback) walk_expr(walk, expr->read.fallback, expr->type);
}

static void walk_let(Walk *walk, const Expr *expr) {
  walk_expr(walk, expr->let.value, expr->let.var->type);
  bind(walk, expr->let.var, VAR_LET);
  walk_expr(walk, expr->let.body, expr->type);
  walk->var_in_scope[expr->let.var->id] = false;
}

static void walk_reduction(Walk *walk, const Expr *expr) {
  bool finds_index = monoid_finds_index(expr->reduce.monoid);
  REQUIRE(walk, walk->store && is_operand_type(expr->reduce.body->type));
  REQUIRE(walk, !finds_index || (expr->type == TYPE_I64 && expr->reduce.indices.count == 1));
  REQUIRE(walk, !expr->reduce.is_soft);
  bind_all(walk, &expr->reduce.indices, VAR_INDEX);
  walk_expr(walk, expr->reduce.body, finds_index ? expr->reduce.body->type : expr->type);
  release_all(walk, &expr->reduce.indices);
}

static void walk_scan(Walk *walk, const Expr *expr) {
  const Var *index = expr->reduce.indices.items[0];
  bool is_free = false;
  for (int i = 0; walk->store && i < walk->store->indices.count; i++)
    is_free |= walk->store->indices.items[i] == index;
  REQUIRE(walk, expr->reduce.indices.count == 1 && is_free && walk->var_in_scope[index->id]);
  REQUIRE(walk, !expr->reduce.is_soft);
  walk_expr(walk, expr->reduce.body, expr->type);
}

static void walk_expr(Walk *walk, const Expr *expr, Type type) {
  REQUIRE(walk, expr->type == type);
  switch (expr->kind) {
  case EXPR_CONSTANT: REQUIRE(walk, expr->constant.type == type); break;
  case EXPR_VAR: REQUIRE(walk, expr->var->type == type && walk->var_in_scope[expr->var->id]); break;
  case EXPR_READ: walk_read(walk, expr); break;
  case EXPR_APPLY: walk_apply(walk, expr); break;
  case EXPR_CAST: walk_expr(walk, expr->cast, expr->cast->type); break;
  case EXPR_LET: walk_let(walk, expr); break;
  case EXPR_REDUCE: walk_reduction(walk, expr); break;
  case EXPR_SCAN: walk_scan(walk, expr); break;
  case EXPR_SORT:
    walk_reduction(walk, expr);
    walk_expr(walk, expr->reduce.rank, TYPE_I64);
    break;
  }
}

static void walk_array(Walk *walk, const Array *array) {
  REQUIRE(walk,
          walk->program->arrays.items[array->id] == array && !walk->array_in_scope[array->id]);
  for (int axis = 0; axis < array->rank; axis++) walk_expr(walk, array->dims[axis], TYPE_I64);
  walk->array_in_scope[array->id] = true;
}

static void walk_store(Walk *walk, const Store *store) {
  walk->store = store;
  REQUIRE(walk, store->target->role != ARRAY_INPUT && store->ordinal >= 1);
  REQUIRE(walk, !store->combines || is_operand_type(store->value->type));
  bind_all(walk, &store->indices, VAR_INDEX);
  if (store->condition) walk_expr(walk, store->condition, TYPE_BOOL);
  walk_access(walk, store->target, store->subscripts);
  walk_expr(walk, store->value, store->combines ? store->value->type : store->target->type);
  release_all(walk, &store->indices);
  walk->store = NULL;
}

static void walk_block(Walk *walk, const StatementList *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE: walk_array(walk, statement->declare); break;
    case STATEMENT_STORE: walk_store(walk, &statement->store); break;
    case STATEMENT_FOR:
      bind(walk, statement->loop.var, VAR_LOOP);
      walk_block(walk, &statement->loop.body);
      walk->var_in_scope[statement->loop.var->id] = false;
      break;
    }
  }
  for (int i = 0; i < block->count; i++)
    if (block->items[i]->kind == STATEMENT_DECLARE)
      walk->array_in_scope[block->items[i]->declare->id] = false;
}

const char *program_broken_rule(Arena *arena, const Program *program) {
  Walk walk = {.program = program,
               .var_in_scope = NEW_ARRAY(arena, bool, program->vars.count),
               .array_in_scope = NEW_ARRAY(arena, bool, program->arrays.count)};
  bind_all(&walk, &program->sizes, VAR_SIZE);
  bind_all(&walk, &program->scalars, VAR_SCALAR);
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    if (scalar->default_value) walk_expr(&walk, scalar->default_value, scalar->type);
  }
  for (int i = 0; i < program->signature_array_count; i++)
    walk_array(&walk, program->arrays.items[i]);
  for (int i = 0; i < program->preconditions.count; i++) {
    const Precondition *precondition = &program->preconditions.items[i];
    bind_all(&walk, &precondition->loops, VAR_LOOP);
    walk_expr(&walk, precondition->condition, TYPE_BOOL);
    release_all(&walk, &precondition->loops);
  }
  walk_block(&walk, &program->body);
  return walk.broken;
}
