// What the interpreter works out about expressions before it evaluates them. It only looks: no
// expression is rewritten, so a fault in the compiler's simplifier cannot be repeated here.
#include <float.h>

#include "interp/machine.h"
#include "ir/expr.h"

enum { MAX_CHILDREN = MAX_RANK + 1 };

// The operands of an expression. The ranges of a reduction's indices are not among them.
static int children_of(const Expr *expr, const Expr **children) {
  int count = 0;
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ:
    for (; count < expr->read.array->rank; count++) children[count] = expr->read.subscripts[count];
    if (expr->read.fallback) children[count++] = expr->read.fallback;
    break;
  case EXPR_APPLY:
    for (; count < op_info(expr->apply.op)->arity; count++)
      children[count] = expr->apply.operands[count];
    break;
  case EXPR_CAST: children[count++] = expr->cast; break;
  case EXPR_LET:
    children[count++] = expr->let.value;
    children[count++] = expr->let.body;
    break;
  case EXPR_REDUCE:
  case EXPR_SCAN: children[count++] = expr->reduce.body; break;
  case EXPR_SORT:
    children[count++] = expr->reduce.body;
    children[count++] = expr->reduce.rank;
    break;
  }
  return count;
}

static bool has_indices(const Expr *expr) {
  return expr_binds_indices(expr) || expr->kind == EXPR_SCAN;
}

// Whether `test` holds of the expression or of any within it, ranges included.
static bool any_within(const Expr *expr, bool (*test)(const Expr *, const void *),
                       const void *context) {
  if (test(expr, context)) return true;
  const Expr *children[MAX_CHILDREN];
  for (int i = children_of(expr, children) - 1; i >= 0; i--)
    if (any_within(children[i], test, context)) return true;
  for (int i = 0; expr_binds_indices(expr) && i < expr->reduce.indices.count; i++) {
    const Var *index = expr->reduce.indices.items[i];
    if (any_within(index->start, test, context) || any_within(index->end, test, context))
      return true;
  }
  return false;
}

static bool binds(const Expr *expr, const Var *var) {
  if (expr->kind == EXPR_LET) return var == expr->let.var;
  return expr_binds_indices(expr) && LIST_HAS(&expr->reduce.indices, var);
}

static void add_uses(Machine *machine, VarList *uses, const Expr *parent, const Expr *child) {
  const VarList *more = facts_uses(machine, child);
  for (int i = 0; i < more->count; i++)
    if (!binds(parent, more->items[i]) && !LIST_HAS(uses, more->items[i]))
      LIST_PUSH(&machine->arena, uses, more->items[i]);
}

static void add_range_uses(Machine *machine, VarList *uses, const Expr *expr) {
  for (int i = 0; i < expr->reduce.indices.count; i++) {
    add_uses(machine, uses, expr, expr->reduce.indices.items[i]->start);
    if (expr_binds_indices(expr)) add_uses(machine, uses, expr, expr->reduce.indices.items[i]->end);
  }
}

const VarList *facts_uses(Machine *machine, const Expr *expr) {
  VarList *uses = table_get_pointer(&machine->facts, expr);
  if (uses) return uses;
  uses = NEW(&machine->arena, VarList);
  if (expr->kind == EXPR_VAR && (expr->var->kind == VAR_INDEX || expr->var->kind == VAR_LET))
    LIST_PUSH(&machine->arena, uses, expr->var);
  if (expr->kind == EXPR_SCAN) LIST_PUSH(&machine->arena, uses, expr->reduce.indices.items[0]);
  const Expr *children[MAX_CHILDREN];
  for (int i = children_of(expr, children) - 1; i >= 0; i--)
    add_uses(machine, uses, expr, children[i]);
  if (has_indices(expr)) add_range_uses(machine, uses, expr);
  table_put_pointer(&machine->facts, expr, uses);
  return uses;
}

const VarList *facts_key_uses(Machine *machine, const Expr *sort) {
  VarList *uses = table_get_pointer(&machine->facts, &sort->reduce.body);
  if (uses) return uses;
  uses = NEW(&machine->arena, VarList);
  add_uses(machine, uses, sort, sort->reduce.body);
  add_range_uses(machine, uses, sort);
  table_put_pointer(&machine->facts, &sort->reduce.body, uses);
  return uses;
}

bool facts_depends(Machine *machine, const Expr *expr, const Var *var) {
  const VarList *uses = facts_uses(machine, expr);
  return LIST_HAS(uses, var);
}

bool facts_is_affine(Machine *machine, const Expr *expr, const Var *index) {
  if (expr->kind == EXPR_VAR || !facts_depends(machine, expr, index)) return true;
  if (expr->kind != EXPR_APPLY || expr->type != TYPE_I64) return false;
  Op op = expr->apply.op;
  const Expr *a = expr->apply.operands[0];
  if (op == OP_NEGATE) return facts_is_affine(machine, a, index);
  if (op != OP_ADD && op != OP_SUB && op != OP_MUL) return false;
  const Expr *b = expr->apply.operands[1];
  if (op == OP_MUL && facts_depends(machine, a, index) && facts_depends(machine, b, index))
    return false;
  return facts_is_affine(machine, a, index) && facts_is_affine(machine, b, index);
}

static bool is_read_of(const Expr *expr, const void *array) {
  return expr->kind == EXPR_READ && expr->read.array == array;
}

bool facts_reads(const Expr *expr, const Array *array) {
  return any_within(expr, is_read_of, array);
}

static bool needs_data_or_a_loop(const Expr *expr, const void *unused) {
  (void)unused;
  return expr->kind == EXPR_READ || has_indices(expr);
}

bool facts_is_plain(const Expr *expr) { return !any_within(expr, needs_data_or_a_loop, NULL); }

static bool is_function(const Expr *expr, const void *unused) {
  (void)unused;
  return expr->kind == EXPR_APPLY && expr->apply.op >= OP_SQRT && expr->apply.op <= OP_SIGMOID;
}

// Whether it is made of an exponential, without a reduction in between.
static bool is_weight(const Machine *machine, const Expr *expr) {
  if (expr_applies(expr, OP_EXP) || expr_applies(expr, OP_EXP2)) return true;
  if (expr->kind == EXPR_READ) return machine->holds_weights[expr->read.array->id];
  if (has_indices(expr)) return false;
  const Expr *children[MAX_CHILDREN];
  for (int i = children_of(expr, children) - 1; i >= 0; i--)
    if (is_weight(machine, children[i])) return true;
  return false;
}

static bool rounds_to(const Expr *expr, const void *type) {
  return expr->kind == EXPR_CAST && expr->type == *(const Type *)type;
}

// A read of the array that is one of the terms which the expression may add up, or null.
static const Expr *added_read(const Expr *expr, const Array *array) {
  bool is_choice = expr_applies(expr, OP_SELECT);
  if (!expr_applies(expr, OP_ADD) && !expr_applies(expr, OP_SUB) && !is_choice) return NULL;
  for (int i = 0; i < 2; i++) {
    const Expr *term = expr->apply.operands[is_choice + i];
    const Expr *read = !is_choice && is_read_of(term, array) ? term : added_read(term, array);
    if (read) return read;
  }
  return NULL;
}

const Expr *facts_accumulator(const Machine *machine, const Store *store) {
  return machine->tracks_errors ? table_get_pointer(&machine->facts, &store->value) : NULL;
}

static bool is_sum(const Expr *expr) {
  return expr->kind == EXPR_REDUCE && expr->reduce.monoid == MONOID_SUM;
}

static void survey_store(Machine *machine, const Store *store, bool is_in_loop) {
  Type type = store->target->type;
  machine->has_functions |= any_within(store->value, is_function, NULL);
  machine->has_functions |= store->condition && any_within(store->condition, is_function, NULL);
  machine->holds_weights[store->target->id] |= is_weight(machine, store->value);
  if (store->target->role == ARRAY_TEMPORARY)
    machine->holds_sums[store->target->id] |=
        is_sum(store->value) || (store->combines && store->monoid == MONOID_SUM);
  for (Type narrow = TYPE_BOOL; (int)narrow < TYPE_COUNT; narrow++)
    if (type_is_narrow_float(narrow) &&
        (type == narrow || any_within(store->value, rounds_to, &narrow)))
      machine->grain = fmax(machine->grain, float_epsilon(narrow));
  if (!type_is_float(type)) return;
  if (float_epsilon(type) > float_epsilon(machine->coarsest)) machine->coarsest = type;
  const Expr *read = is_in_loop ? added_read(store->value, store->target) : NULL;
  if (read) table_put_pointer(&machine->facts, &store->value, read);
}

static void survey_statements(Machine *machine, const StatementList *statements, bool is_in_loop) {
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_STORE) survey_store(machine, &statement->store, is_in_loop);
    if (statement->kind != STATEMENT_FOR) continue;
    machine->has_while |= statement->loop.var->condition != NULL;
    survey_statements(machine, &statement->loop.body, true);
  }
}

void facts_survey(Machine *machine) {
  machine->coarsest = TYPE_F64;
  machine->products = (Factors){1, 1};
  machine->holds_sums = NEW_ARRAY(&machine->arena, bool, machine->program->arrays.count);
  machine->holds_weights = NEW_ARRAY(&machine->arena, bool, machine->program->arrays.count);
  survey_statements(machine, &machine->program->body, false);
}

// The read that an expression merely widens from one float type to another, or null.
static const Expr *float_read(const Expr *expr) {
  const Expr *read = expr->kind == EXPR_CAST ? expr->cast : expr;
  if (read->kind != EXPR_READ || !type_is_float(read->read.array->type)) return NULL;
  bool is_exact = read->type == read->read.array->type ||
                  type_bytes(read->type) > type_bytes(read->read.array->type);
  bool widens = read == expr || type_bytes(expr->type) > type_bytes(read->type);
  return is_exact && widens && type_is_float(expr->type) ? read : NULL;
}

// A factor of a product that holds 16-bit floats, and its type.
static const Expr *half_factor(const Expr *expr, Type *type) {
  if (expr_applies(expr, OP_MUL) || expr_applies(expr, OP_DIV) || expr_applies(expr, OP_SELECT)) {
    const Expr *const *sides = expr->apply.operands + expr_applies(expr, OP_SELECT);
    const Expr *factor = half_factor(sides[1], type);
    return factor ? factor : half_factor(sides[0], type);
  }
  if (expr->kind != EXPR_READ && expr->kind != EXPR_CAST) return NULL;
  *type = expr->kind == EXPR_READ ? expr->read.array->type : expr->cast->type;
  return *type == TYPE_F16 || *type == TYPE_BF16 ? expr : NULL;
}

static bool is_product(const Expr *expr, const void *unused) {
  (void)unused;
  return expr_applies(expr, OP_MUL) && expr->type == TYPE_F32;
}

static bool is_eight_bit_float(const Expr *expr, const void *unused) {
  (void)unused;
  Type type = expr->kind == EXPR_READ ? expr->read.array->type : expr->type;
  return type_is_float(type) && type_bytes(type) == 1;
}

// The language lets a sum's terms be rounded in three cases: a softmax's weights, to the type of
// the array that they multiply; both factors to TF32 if the caller asks; and products of 8-bit
// floats, where the result has no more bits than a bf16.
static void find_rounding(Machine *machine, Terms *terms) {
  if (!any_within(terms->body, is_product, NULL)) return;
  if (machine->allows_tf32) {
    terms->rounding = 2 * float_epsilon(TYPE_F16);
    terms->smallest = FLT_MIN * float_epsilon(TYPE_F16);
  }
  if (float_epsilon(machine->coarsest) >= float_epsilon(TYPE_BF16) &&
      any_within(terms->body, is_eight_bit_float, NULL))
    terms->rounding += float_epsilon(TYPE_BF16);
  if (!is_weight(machine, terms->body)) return;
  // A weight that is rescaled may be flushed to zero on the way.
  terms->smallest = FLT_MIN;
  Type type = TYPE_F32;
  const Expr *factor = half_factor(terms->body, &type);
  if (!factor) return;
  terms->rounding += float_epsilon(type);
  if (type == TYPE_F16) terms->f16_factor = factor;
}

static int count_factors(const Expr *expr) {
  if (!expr_applies(expr, OP_MUL) && !expr_applies(expr, OP_DIV)) return 1;
  return count_factors(expr->apply.operands[0]) + count_factors(expr->apply.operands[1]);
}

bool facts_is_link(const Machine *machine, const Expr *expr) {
  return expr->kind == EXPR_READ ? machine->holds_sums[expr->read.array->id] : is_sum(expr);
}

static bool has_link(const Machine *machine, const Expr *expr) {
  if (!expr_applies(expr, OP_MUL) && !expr_applies(expr, OP_DIV))
    return facts_is_link(machine, expr);
  return has_link(machine, expr->apply.operands[0]) ||
         (expr_applies(expr, OP_MUL) && has_link(machine, expr->apply.operands[1]));
}

static void find_chain(const Machine *machine, Terms *terms) {
  int factors = count_factors(terms->body);
  terms->is_product = factors > 1;
  terms->has_link = factors > 1 && has_link(machine, terms->body);
  terms->is_chain = terms->has_link || (factors > 2 && terms->indices->count > 1);
  if (terms->is_chain) terms->smallest = fmax(terms->smallest, float_smallest(terms->body->type));
}

static void find_lines(Machine *machine, Terms *terms) {
  const Var *index = terms->indices->items[terms->indices->count - 1];
  bool is_pair = expr_applies(terms->body, OP_MUL);
  for (int i = 0; i <= is_pair; i++) {
    const Expr *read = float_read(is_pair ? terms->body->apply.operands[i] : terms->body);
    if (!read) return;
    for (int axis = 0; axis < read->read.array->rank; axis++)
      if (!facts_is_affine(machine, read->read.subscripts[axis], index)) return;
    terms->lines[i] = read;
  }
  terms->line_count = 1 + is_pair;
}

const Terms *facts_terms(Machine *machine, Monoid monoid, const VarList *indices,
                         const Expr *body) {
  Terms *terms = table_get_pointer(&machine->facts, indices);
  if (terms) return terms;
  terms = NEW(&machine->arena, Terms);
  *terms = (Terms){.body = body, .indices = indices};
  if (monoid == MONOID_SUM && type_is_float(body->type)) {
    if (machine->tracks_errors) {
      find_rounding(machine, terms);
      find_chain(machine, terms);
    }
    if (indices->count > 0 && !terms->f16_factor) find_lines(machine, terms);
  }
  table_put_pointer(&machine->facts, indices, terms);
  return terms;
}
