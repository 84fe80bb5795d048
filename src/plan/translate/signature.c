// The first questions about a call: how large its sizes are, which are small enough to be worth
// building into the code, and how its arrays lie in memory.
#include "plan/translate/translator.h"

// Below this, sums of a few sizes fit 32 bits.
enum { NARROW_SIZE = 1 << 30 };
// Below this, a product of two parameters cannot wrap an i32.
enum { MODEST_PARAMETER = 1 << 15 };
// A filter width or a stride up to this is a constant, so that its loop unrolls and its division
// is a shift. Each value costs a compilation.
enum { LARGEST_BUILT_IN = 8 };
// So is the side of a batch of small square matrices, or the length of a nested reduction such as
// a search among a few centres. Tiles would mostly leave them empty.
enum { LARGEST_BUILT_IN_SIDE = 16 };
// And the length or radius of a window that slides. Left open, an 11 x 11 filter takes four times
// as long on an H100.
enum { LARGEST_BUILT_IN_WINDOW = 48 };

// ---- How each variable is used ----

typedef enum {
  USE_IN_INDEX = 1,   // within a subscript, a range or a dimension
  USE_STRUCTURAL = 2, // it scales or divides an index, or is the length of a reduction
  USE_AS_SIDE = 4,    // it is both of the last two dimensions of a batch of matrices
  USE_AS_WINDOW = 8,  // it sets the length of a window
  USE_AS_RESULT = 16, // it is the length of a free index, or of a loop
  USE_REDUCED = 32,   // of an index: a reduction runs over it
  USE_IN_NEST = 64,   // it is the length of a reduction that holds another, or stands in one
} Use;

static const Expr *without_casts(const Expr *expr) {
  while (expr->kind == EXPR_CAST) expr = expr->cast;
  return expr;
}

static void mark(const Expr *expr, unsigned use, unsigned *uses) {
  expr = without_casts(expr);
  if (expr->kind == EXPR_VAR) uses[expr->var->id] |= use;
}

// Marks the sizes and scalars in one end of a range, and returns whether an index is there too.
static bool mark_within(const Expr *end, unsigned use, unsigned *uses) {
  end = without_casts(end);
  if (end->kind == EXPR_VAR) uses[end->var->id] |= use;
  bool has_index = end->kind == EXPR_VAR && end->var->kind == VAR_INDEX;
  for (int i = 0; end->kind == EXPR_APPLY && i < op_info(end->apply.op)->arity; i++)
    has_index |= mark_within(end->apply.operands[i], use, uses);
  return has_index;
}

static void mark_ends(const Var *index, unsigned use, unsigned *uses) {
  mark_within(index->start, use, uses);
  mark_within(index->end, use, uses);
}

// A window is a reduced index that a subscript adds to another, or one whose ends both move.
static void mark_window(const Expr *addend, unsigned *uses) {
  addend = without_casts(addend);
  if (addend->kind == EXPR_VAR && uses[addend->var->id] & USE_REDUCED)
    mark_ends(addend->var, USE_AS_WINDOW, uses);
}

static void mark_reduced(const Var *index, unsigned *uses) {
  uses[index->id] |= USE_REDUCED;
  mark(index->end, USE_STRUCTURAL, uses);
  if (mark_within(index->start, 0, uses) && mark_within(index->end, 0, uses))
    mark_ends(index, USE_AS_WINDOW, uses);
}

static void mark_lengths(const Expr *reduction, unsigned use, unsigned *uses) {
  for (int i = 0; i < reduction->reduce.indices.count; i++)
    mark(reduction->reduce.indices.items[i]->end, use, uses);
}

// Looks for the reductions next within `outer`, in a part of its body.
static void mark_nest(const Expr *outer, const Expr *part, unsigned *uses) {
  part = without_casts(part);
  for (int i = 0; part->kind == EXPR_APPLY && i < op_info(part->apply.op)->arity; i++)
    mark_nest(outer, part->apply.operands[i], uses);
  if (part->kind != EXPR_REDUCE) return;
  mark_lengths(outer, USE_IN_NEST, uses);
  mark_lengths(part, USE_IN_NEST, uses);
}

static bool find_uses(const Expr *expr, unsigned use, unsigned *uses);

static void find_range_uses(const Var *index, bool is_reduced, unsigned *uses) {
  find_uses(index->start, USE_IN_INDEX, uses);
  find_uses(index->end, USE_IN_INDEX, uses);
  if (is_reduced)
    mark_reduced(index, uses);
  else
    mark(index->end, USE_AS_RESULT, uses);
}

static bool find_operand_uses(const Expr *expr, unsigned use, unsigned *uses) {
  Op op = expr->apply.op;
  bool has_index[MAX_ARITY] = {false};
  for (int i = 0; i < op_info(op)->arity; i++)
    has_index[i] = find_uses(expr->apply.operands[i], use, uses);
  if (use && (op == OP_MUL || op == OP_FLOOR_DIV || op == OP_MOD))
    for (int i = 0; i < 2; i++)
      if (has_index[1 - i]) mark(expr->apply.operands[i], USE_STRUCTURAL, uses);
  if (use && has_index[0] && has_index[1] && (op == OP_ADD || op == OP_SUB))
    for (int i = 0; i < 2; i++) mark_window(expr->apply.operands[i], uses);
  return has_index[0] || has_index[1] || has_index[2];
}

// Returns whether the expression uses an index.
static bool find_uses(const Expr *expr, unsigned use, unsigned *uses) {
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: uses[expr->var->id] |= use; return expr->var->kind == VAR_INDEX;
  case EXPR_READ:
    for (int d = 0; d < expr->read.array->rank; d++)
      find_uses(expr->read.subscripts[d], USE_IN_INDEX, uses);
    if (expr->read.fallback) find_uses(expr->read.fallback, use, uses);
    break;
  case EXPR_APPLY: return find_operand_uses(expr, use, uses);
  case EXPR_CAST: return find_uses(expr->cast, use, uses);
  case EXPR_LET: {
    bool has_index = find_uses(expr->let.value, use, uses);
    return find_uses(expr->let.body, use, uses) || has_index;
  }
  case EXPR_REDUCE:
    for (int i = 0; i < expr->reduce.indices.count; i++)
      find_range_uses(expr->reduce.indices.items[i], true, uses);
    mark_nest(expr, expr->reduce.body, uses);
    // fall through
  case EXPR_SCAN: find_uses(expr->reduce.body, 0, uses); break;
  }
  return false;
}

static void find_block_uses(const StatementList *statements, unsigned *uses) {
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_FOR) {
      find_range_uses(statement->loop.var, false, uses);
      find_block_uses(&statement->loop.body, uses);
    }
    if (statement->kind != STATEMENT_STORE) continue;
    const Store *store = &statement->store;
    for (int n = 0; n < store->indices.count; n++)
      find_range_uses(store->indices.items[n], false, uses);
    for (int d = 0; d < store->target->rank; d++)
      find_uses(store->subscripts[d], USE_IN_INDEX, uses);
    find_uses(store->value, 0, uses);
  }
}

static void mark_side(const Array *array, unsigned *uses) {
  if (array->rank < 3) return;
  const Expr *rows = without_casts(array->dims[array->rank - 2]);
  const Expr *columns = without_casts(array->dims[array->rank - 1]);
  if (rows->kind == EXPR_VAR && columns->kind == EXPR_VAR && rows->var == columns->var)
    uses[rows->var->id] |= USE_AS_SIDE;
}

static const unsigned *find_program_uses(Arena *arena, const Program *program) {
  unsigned *uses = NEW_ARRAY(arena, unsigned, program->vars.count);
  for (int i = 0; i < program->arrays.count; i++)
    for (int d = 0; d < program->arrays.items[i]->rank; d++)
      find_uses(program->arrays.items[i]->dims[d], USE_IN_INDEX, uses);
  // A temporary, such as attention's scores, may never exist as a matrix.
  for (int i = 0; i < program->signature_array_count; i++)
    mark_side(program->arrays.items[i], uses);
  find_block_uses(&program->body, uses);
  return uses;
}

// ---- Sizes and scalars ----

static bool require_narrow(Plan *plan, const Poly *value, int64_t limit) {
  if (plan->switched_off & SWITCH_OFF_NARROW_INDICES) return false;
  return class_require_within(&plan->class, value, 1, limit) ||
         class_require_within(&plan->class, value, 0, limit);
}

// The largest value that is built into the code, or -1. A window as long as the result, as in a
// Toeplitz product, varies as freely as any other size.
static int largest_built_in(unsigned use) {
  if (use & USE_AS_WINDOW && !(use & USE_AS_RESULT)) return LARGEST_BUILT_IN_WINDOW;
  if (!(use & USE_STRUCTURAL)) return -1;
  return use & (USE_AS_SIDE | USE_IN_NEST) ? LARGEST_BUILT_IN_SIDE : LARGEST_BUILT_IN;
}

static const Poly *built_in_or_symbol(Plan *plan, const Symbol *symbol, unsigned use) {
  int64_t value, largest = largest_built_in(use);
  if (largest >= 0 && class_require_constant(&plan->class, symbol->poly, largest, &value))
    return poly_int(plan->algebra, value);
  return symbol->poly;
}

static const Term *size_value(Plan *plan, const Var *size, unsigned use) {
  if (size->is_fixed) return term_index(plan->terms, poly_int(plan->algebra, size->fixed));
  Symbol description = {SYMBOL_VAR, size->name, poly_int(plan->algebra, 0), .var = size};
  const Symbol *symbol = symbol_create(plan->algebra, description);
  if (!require_narrow(plan, symbol->poly, NARROW_SIZE))
    class_require_within(&plan->class, symbol->poly, 1, INT64_MAX);
  return term_index(plan->terms, built_in_or_symbol(plan, symbol, use));
}

// An integer parameter is a symbol when its range is known, from its type or from the class.
static const Term *scalar_value(Plan *plan, const Var *scalar, unsigned use) {
  const Term *opaque = term_cast(term_scalar(plan->terms, scalar), scalar->type);
  if (!type_is_integer(scalar->type) || scalar->type == TYPE_U64) return opaque;
  Symbol description = {SYMBOL_VAR, scalar->name, .var = scalar};
  bool is_bounded = scalar->type != TYPE_I64;
  if (is_bounded) {
    description.low = poly_int(plan->algebra, type_lowest(scalar->type).i);
    description.high = poly_int(plan->algebra, type_highest(scalar->type).i);
  }
  const Symbol *symbol = symbol_create(plan->algebra, description);
  if (use & USE_IN_INDEX)
    is_bounded |= require_narrow(plan, symbol->poly, MODEST_PARAMETER) ||
                  require_narrow(plan, symbol->poly, NARROW_SIZE);
  if (!is_bounded) return opaque;
  return term_cast(term_index(plan->terms, built_in_or_symbol(plan, symbol, use)), scalar->type);
}

// ---- Arrays ----

// Whether a stride is `expected`. An emitted launcher takes contiguous arrays alone, so there it
// goes without saying.
static bool stride_is(Plan *plan, const Poly *stride, const Poly *expected) {
  bool is_for_launcher = plan->class.is_general && !(plan->switched_off & SWITCH_OFF_REQUIREMENTS);
  return is_for_launcher || class_equals(&plan->class, stride, expected);
}

static void translate_strides(Plan *plan, Tensor *tensor) {
  const Poly *one = poly_int(plan->algebra, 1);
  const Poly *packed = one;
  for (int d = tensor->rank - 1; d >= 0; d--) {
    const char *name = text_format(plan->arena, "%s_stride%d", tensor->name, d);
    Symbol description = {SYMBOL_STRIDE, name, .array = tensor->array, .axis = d};
    const Poly *stride = symbol_create(plan->algebra, description)->poly;
    if (stride_is(plan, stride, packed))
      stride = packed;
    else if (stride_is(plan, stride, one))
      stride = one;
    else
      require_narrow(plan, stride, NARROW_SIZE);
    tensor->is_dense &= stride == tensor->strides[d];
    tensor->strides[d] = stride;
    packed = poly_mul(stride, tensor->dims[d]);
  }
}

Tensor *translate_array(Translator *translator, const Array *array) {
  Plan *plan = translator->plan;
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < array->rank; d++) dims[d] = translate_size(translator, array->dims[d]);
  Tensor *tensor = plan_add_tensor(plan, array->name, array->type, dims, array->rank);
  tensor->name = array->name;
  tensor->loop = translator->around.loop;
  translator->tensors[array->id] = tensor;
  return tensor;
}

static void translate_parameter(Translator *translator, const Array *array) {
  Plan *plan = translator->plan;
  Tensor *tensor = translate_array(translator, array);
  tensor->array = array;
  Symbol address = {SYMBOL_ADDRESS, array->name, .multiple_of = type_bytes(array->type),
                    .array = array};
  tensor->address = symbol_create(plan->algebra, address);
  for (int d = 0; d < array->rank; d++)
    if (!require_narrow(plan, tensor->dims[d], NARROW_SIZE))
      class_know_not_negative(&plan->class, tensor->dims[d]);
  translate_strides(plan, tensor);
}

void translate_signature(Translator *translator) {
  Plan *plan = translator->plan;
  const Program *program = plan->program;
  const unsigned *uses = find_program_uses(plan->arena, program);
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    translator->values[scalar->id] = scalar_value(plan, scalar, uses[scalar->id]);
  }
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    translator->values[size->id] = size_value(plan, size, uses[size->id]);
  }
  for (int i = 0; i < program->signature_array_count; i++)
    translate_parameter(translator, program->arrays.items[i]);
}
