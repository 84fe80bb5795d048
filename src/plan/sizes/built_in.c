#include "plan/sizes/built_in.h"

#include "ir/expr.h"

// What a variable sets. Where it sets several things, the last of them here decides.
typedef enum {
  SETS_NOTHING,
  SETS_WHOLE,     // the length of a reduction that shares nothing: sum[k](K[k]), or a triangle's
  SETS_STRUCTURE, // a stride, a padding, or the length of a reduction whose points share data
  SETS_ROW,       // the length of rows that are each reduced by themselves: sum[c](X[r, c])
} Role;

typedef struct {
  Arena *arena;
  Role *roles; // this and the next two are by Var.id
  bool *is_in_index, *is_reduced;
  bool is_in_loop;
} Finder;

typedef LIST(const Expr *) ExprList;

// ---- Expressions ----

static void add_parts(Arena *arena, const Expr *expr, ExprList *parts) {
  LIST_PUSH(arena, parts, expr);
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ:
    for (int d = 0; d < expr->read.array->rank; d++)
      add_parts(arena, expr->read.subscripts[d], parts);
    if (expr->read.fallback) add_parts(arena, expr->read.fallback, parts);
    break;
  case EXPR_APPLY:
    for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
      add_parts(arena, expr->apply.operands[i], parts);
    break;
  case EXPR_CAST: add_parts(arena, expr->cast, parts); break;
  case EXPR_LET:
    add_parts(arena, expr->let.value, parts);
    add_parts(arena, expr->let.body, parts);
    break;
  case EXPR_REDUCE:
  case EXPR_SCAN: add_parts(arena, expr->reduce.body, parts); break;
  case EXPR_SORT:
    add_parts(arena, expr->reduce.body, parts);
    add_parts(arena, expr->reduce.rank, parts);
    break;
  }
}

// The expression and all that stands within it, each before its own parts.
static ExprList parts_of(Arena *arena, const Expr *expr) {
  ExprList parts = {0};
  add_parts(arena, expr, &parts);
  return parts;
}

// Adds those that are not listed yet.
static void add_vars(Arena *arena, const Expr *expr, VarList *vars) {
  ExprList parts = parts_of(arena, expr);
  for (int i = 0; i < parts.count; i++)
    if (parts.items[i]->kind == EXPR_VAR && !LIST_HAS(vars, parts.items[i]->var))
      LIST_PUSH(arena, vars, parts.items[i]->var);
}

static VarList vars_of(Arena *arena, const Expr *expr) {
  VarList vars = {0};
  add_vars(arena, expr, &vars);
  return vars;
}

static bool is_counter(const Var *var) { return var->kind == VAR_INDEX || var->kind == VAR_LOOP; }

static int count_counters(VarList vars) {
  int count = 0;
  for (int i = 0; i < vars.count; i++) count += is_counter(vars.items[i]);
  return count;
}

// How many times the expression adds the variable: 2 for R in `i + 2 * R + 1`.
static double coefficient(const Expr *expr, const Var *var) {
  expr = expr_without_casts(expr);
  if (expr->kind != EXPR_APPLY) return expr->kind == EXPR_VAR && expr->var == var;
  const Expr *const *operands = expr->apply.operands;
  Op op = expr->apply.op;
  if (op == OP_NEGATE) return -coefficient(operands[0], var);
  if (op == OP_ADD) return coefficient(operands[0], var) + coefficient(operands[1], var);
  if (op == OP_SUB) return coefficient(operands[0], var) - coefficient(operands[1], var);
  for (int i = 0; op == OP_MUL && i < 2; i++) {
    const Expr *factor = expr_without_casts(operands[i]);
    if (factor->kind == EXPR_CONSTANT && type_is_integer(factor->type))
      return (double)factor->constant.i * coefficient(operands[1 - i], var);
  }
  return 0;
}

// ---- Strides and padding ----

static void give_role(const Finder *finder, const Var *var, Role role) {
  if (role > finder->roles[var->id]) finder->roles[var->id] = role;
}

// P is a stride in `i * P`, `i // P` and `i % P`.
static void find_strides(const Finder *finder, const Expr *part) {
  if (part->kind != EXPR_APPLY) return;
  Op op = part->apply.op;
  for (int i = 0; (op == OP_MUL || op == OP_FLOOR_DIV || op == OP_MOD) && i < 2; i++) {
    const Expr *factor = expr_without_casts(part->apply.operands[i]);
    if (factor->kind != EXPR_VAR) continue;
    VarList others = vars_of(finder->arena, part->apply.operands[1 - i]);
    for (int n = 0; n < others.count; n++)
      if (others.items[n]->kind == VAR_INDEX) give_role(finder, factor->var, SETS_STRUCTURE);
  }
}

// Of a subscript, a dimension or an end of a range.
static void examine_index(const Finder *finder, const Expr *expr) {
  ExprList parts = parts_of(finder->arena, expr);
  for (int i = 0; i < parts.count; i++) {
    if (parts.items[i]->kind == EXPR_VAR) finder->is_in_index[parts.items[i]->var->id] = true;
    find_strides(finder, parts.items[i]);
  }
}

// In `x + r - pad` with `r` reduced, a window slides past `x`, and the rest is its padding.
static void examine_subscript(const Finder *finder, const Expr *subscript) {
  examine_index(finder, subscript);
  VarList vars = vars_of(finder->arena, subscript);
  bool has_reduced = false;
  for (int i = 0; i < vars.count; i++) has_reduced |= finder->is_reduced[vars.items[i]->id];
  if (!has_reduced || count_counters(vars) < 2) return;
  for (int i = 0; i < vars.count; i++) give_role(finder, vars.items[i], SETS_STRUCTURE);
}

// ---- Reductions ----

// Whether the read has an element of its own for each value of the counters among `vars`.
static bool tells_apart(Arena *arena, const Expr *read, VarList vars) {
  VarList seen = {0};
  for (int d = 0; d < read->read.array->rank; d++)
    if (count_counters(vars_of(arena, read->read.subscripts[d])) == 1)
      add_vars(arena, read->read.subscripts[d], &seen);
  for (int i = 0; i < vars.count; i++)
    if (is_counter(vars.items[i]) && !LIST_HAS(&seen, vars.items[i])) return false;
  return true;
}

// The variables that a reduction depends on, with its own indices but not those of others within.
static VarList reduction_vars(Arena *arena, VarList indices, ExprList body) {
  VarList inner = {0}, vars = {0};
  for (int i = 0; i < indices.count; i++) {
    add_vars(arena, indices.items[i]->start, &vars);
    add_vars(arena, indices.items[i]->end, &vars);
  }
  for (int i = 0; i < body.count; i++) {
    const Expr *part = body.items[i];
    for (int n = 0; expr_binds_indices(part) && n < part->reduce.indices.count; n++)
      LIST_PUSH(arena, &inner, part->reduce.indices.items[n]);
    if (part->kind == EXPR_VAR && is_counter(part->var) && !LIST_HAS(&inner, part->var))
      add_vars(arena, part, &vars);
  }
  return vars;
}

// A loop that holds a reduction of an open length takes a launch for each trip, so there no row
// counts as one.
static Role length_role(const Finder *finder, VarList indices, const Expr *body) {
  if (finder->is_in_loop) return SETS_STRUCTURE;
  ExprList parts = parts_of(finder->arena, body);
  VarList vars = reduction_vars(finder->arena, indices, parts);
  if (count_counters(vars) <= indices.count) return SETS_WHOLE;
  for (int i = 0; i < parts.count; i++)
    if (parts.items[i]->kind == EXPR_READ && tells_apart(finder->arena, parts.items[i], vars))
      return SETS_ROW;
  return SETS_STRUCTURE;
}

// Gives the role to what sets the length of the range, and not just its place: R, but not `i`, in
// `i - R..i + R + 1`.
static void examine_length(const Finder *finder, const Var *index, Role role) {
  VarList ends = vars_of(finder->arena, index->start), setters = {0};
  add_vars(finder->arena, index->end, &ends);
  for (int i = 0; i < ends.count; i++)
    if (coefficient(index->end, ends.items[i]) != coefficient(index->start, ends.items[i]))
      LIST_PUSH(finder->arena, &setters, ends.items[i]);
  if (!count_counters(setters))
    for (int i = 0; i < setters.count; i++) give_role(finder, setters.items[i], role);
  else if (expr_without_casts(index->end)->kind == EXPR_VAR)
    give_role(finder, expr_without_casts(index->end)->var, SETS_WHOLE);
}

static void examine_reduction(const Finder *finder, VarList indices, const Expr *body) {
  Role role = length_role(finder, indices, body);
  for (int i = 0; i < indices.count; i++) {
    finder->is_reduced[indices.items[i]->id] = true;
    examine_length(finder, indices.items[i], role);
  }
}

// ---- Statements ----

static void examine_value(const Finder *finder, const Expr *value);

static void examine_range(const Finder *finder, const Var *index) {
  const Expr *ends[] = {index->start, index->end};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    examine_index(finder, ends[i]);
    examine_value(finder, ends[i]);
  }
}

static void examine_value(const Finder *finder, const Expr *value) {
  ExprList parts = parts_of(finder->arena, value);
  for (int i = 0; i < parts.count; i++) {
    const Expr *part = parts.items[i];
    for (int d = 0; part->kind == EXPR_READ && d < part->read.array->rank; d++)
      examine_subscript(finder, part->read.subscripts[d]);
    if (!expr_binds_indices(part)) continue;
    if (part->kind == EXPR_SORT) examine_index(finder, part->reduce.rank);
    for (int n = 0; n < part->reduce.indices.count; n++)
      examine_range(finder, part->reduce.indices.items[n]);
    examine_reduction(finder, part->reduce.indices, part->reduce.body);
  }
}

// A store that combines reduces over the indices that have no subscript of its target to
// themselves: `t`, `r` and `c` in `Y[2 * t + r, f] += X[t, c] * K[r, f, c]`.
static VarList combined_indices(Arena *arena, const Store *store) {
  VarList kept = {0}, combined = {0};
  for (int d = 0; d < store->target->rank; d++)
    if (count_counters(vars_of(arena, store->subscripts[d])) == 1)
      add_vars(arena, store->subscripts[d], &kept);
  for (int i = 0; i < store->indices.count; i++)
    if (!LIST_HAS(&kept, store->indices.items[i]))
      LIST_PUSH(arena, &combined, store->indices.items[i]);
  return combined;
}

static void examine_store(const Finder *finder, const Store *store) {
  if (store->combines)
    examine_reduction(finder, combined_indices(finder->arena, store), store->value);
  for (int i = 0; i < store->indices.count; i++) examine_range(finder, store->indices.items[i]);
  for (int d = 0; d < store->target->rank; d++) {
    examine_subscript(finder, store->subscripts[d]);
    examine_value(finder, store->subscripts[d]);
  }
  if (store->condition) examine_value(finder, store->condition);
  examine_value(finder, store->value);
}

static void examine_block(const Finder *finder, const StatementList *statements) {
  Finder inside = *finder;
  inside.is_in_loop = true;
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_STORE) examine_store(finder, &statement->store);
    if (statement->kind != STATEMENT_FOR) continue;
    examine_range(finder, statement->loop.var);
    if (statement->loop.var->condition) examine_value(&inside, statement->loop.var->condition);
    examine_block(&inside, &statement->loop.body);
  }
}

const VarUse *program_var_uses(Arena *arena, const Program *program) {
  static const int LIMITS[] = {[SETS_NOTHING] = -1,
                               [SETS_WHOLE] = LARGEST_BUILT_IN_ROW,
                               [SETS_STRUCTURE] = LARGEST_BUILT_IN,
                               [SETS_ROW] = LARGEST_BUILT_IN_ROW};
  int count = program->vars.count;
  Finder finder = {arena, NEW_ARRAY(arena, Role, count), NEW_ARRAY(arena, bool, count),
                   NEW_ARRAY(arena, bool, count), false};
  for (int i = 0; i < program->arrays.count; i++)
    for (int d = 0; d < program->arrays.items[i]->rank; d++)
      examine_index(&finder, program->arrays.items[i]->dims[d]);
  examine_block(&finder, &program->body);

  VarUse *uses = NEW_ARRAY(arena, VarUse, count);
  for (int i = 0; i < count; i++)
    uses[i] = (VarUse){finder.is_in_index[i], LIMITS[finder.roles[i]]};
  return uses;
}
