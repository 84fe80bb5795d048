// Prints a Program in the language's own syntax, with as few parentheses as its operators allow.
// A function's argument is shown as a local name. For messages and dumps, names are as they are,
// and a constant has no cast. Source has what it takes to compile to the same results.
#include <inttypes.h>

#include "base/table.h"
#include "ir/program_source.h"
#include "ir/scalar.h"

typedef enum {
  BINDS_SELECT,
  BINDS_OR,
  BINDS_AND,
  BINDS_COMPARE,
  BINDS_BIT_OR,
  BINDS_BIT_XOR,
  BINDS_BIT_AND,
  BINDS_SHIFT,
  BINDS_ADD,
  BINDS_MUL,
  BINDS_UNARY,
  BINDS_POWER,
  BINDS_FALLBACK,
  BINDS_PRIMARY,
} Binding;

// The operations after OP_SELECT are written as calls.
static const Binding OPERATORS[OP_SELECT + 1] = {
    [OP_ADD] = BINDS_ADD,
    [OP_SUB] = BINDS_ADD,
    [OP_MUL] = BINDS_MUL,
    [OP_DIV] = BINDS_MUL,
    [OP_FLOOR_DIV] = BINDS_MUL,
    [OP_MOD] = BINDS_MUL,
    [OP_NEGATE] = BINDS_UNARY,
    [OP_POW_INT] = BINDS_POWER,
    [OP_BIT_AND] = BINDS_BIT_AND,
    [OP_BIT_OR] = BINDS_BIT_OR,
    [OP_BIT_XOR] = BINDS_BIT_XOR,
    [OP_BIT_NOT] = BINDS_UNARY,
    [OP_SHIFT_LEFT] = BINDS_SHIFT,
    [OP_SHIFT_RIGHT] = BINDS_SHIFT,
    [OP_LESS] = BINDS_COMPARE,
    [OP_LESS_EQUAL] = BINDS_COMPARE,
    [OP_GREATER] = BINDS_COMPARE,
    [OP_GREATER_EQUAL] = BINDS_COMPARE,
    [OP_EQUAL] = BINDS_COMPARE,
    [OP_NOT_EQUAL] = BINDS_COMPARE,
    [OP_NOT] = BINDS_UNARY,
    [OP_AND] = BINDS_AND,
    [OP_OR] = BINDS_OR,
    [OP_SELECT] = BINDS_SELECT,
};

typedef struct {
  Text *out;
  bool is_source;
  bool is_loose; // within a cast of whole powers, which is exact only while its floats have no type
  Table names;   // by Var, and by Array
  Table taken;   // by name: those in scope
} Printer;

// ---- Names ----

// Source has no name with a `.` or an `@`, and none that hides another.
static void introduce(Printer *p, const void *owner, const char *preferred) {
  if (!p->is_source) return;
  const char *stem = text_as_identifier(p->out->arena, preferred), *name = stem;
  for (int number = 2; table_get_name(&p->taken, name); number++)
    name = text_format(p->out->arena, "%s_%d", stem, number);
  table_put_name(&p->taken, name, owner);
  table_put_pointer(&p->names, owner, name);
}

static void enter(Printer *p, const Var *const *vars, int count) {
  for (int i = 0; i < count; i++) introduce(p, vars[i], vars[i]->name);
}

static void leave(Printer *p, const Var *const *vars, int count) {
  for (int i = 0; i < count && p->is_source; i++)
    table_put_name(&p->taken, table_get_pointer(&p->names, vars[i]), NULL);
}

static const char *var_name(const Printer *p, const Var *var) {
  return p->is_source ? table_get_pointer(&p->names, var) : var->name;
}

static const char *array_name(const Printer *p, const Array *array) {
  return p->is_source ? table_get_pointer(&p->names, array) : array->name;
}

// ---- Expressions ----

static void print_expr(const Expr *expr, Printer *p);
static void print_operand(const Expr *expr, Binding loosest, Printer *p);

static void print_constant(Scalar constant, bool takes_type, Printer *p) {
  const char *text = scalar_text(p->out->arena, constant);
  bool is_literals = constant.type == TYPE_BOOL ||
                     (constant.type == TYPE_I32 && constant.i > INT32_MIN) ||
                     (constant.type == TYPE_F64 && p->is_loose);
  if (takes_type || !p->is_source || is_literals)
    text_add(p->out, text);
  else
    text_printf(p->out, "%s(%s)", type_name(constant.type), text);
}

// Where the language converts a literal to the type that it needs.
static void print_converted(const Expr *expr, Printer *p) {
  if (expr->kind == EXPR_CONSTANT)
    print_constant(expr->constant, true, p);
  else
    print_expr(expr, p);
}

// Whether an operand is a constant that would take its type from the other one as a literal.
static bool meets_its_type(const Expr *operation, int at) {
  Op op = operation->apply.op;
  const Expr *operand = operation->apply.operands[at];
  if (operand->kind != EXPR_CONSTANT || (op == OP_SELECT ? at == 0 : op_info(op)->arity != 2))
    return false;
  const Expr *other = operation->apply.operands[op == OP_SELECT ? 3 - at : 1 - at];
  if (op == OP_POW_INT || op_info(op)->class == OP_CLASS_SHIFT) return at == 1;
  return other->kind != EXPR_CONSTANT && type_is_signed(operand->type) && operand->type != TYPE_I32;
}

static Binding binding_of(const Expr *expr) {
  if (expr->kind == EXPR_APPLY && expr->apply.op <= OP_SELECT) return OPERATORS[expr->apply.op];
  if (expr->kind == EXPR_READ && expr->read.fallback) return BINDS_FALLBACK;
  if (expr->kind == EXPR_CONSTANT && scalar_to_double(expr->constant) < 0) return BINDS_UNARY;
  return BINDS_PRIMARY;
}

static void print_nth(const Expr *operation, int at, Binding loosest, Printer *p) {
  const Expr *operand = operation->apply.operands[at];
  if (meets_its_type(operation, at) && binding_of(operand) >= loosest)
    print_converted(operand, p);
  else
    print_operand(operand, loosest, p);
}

static void print_list(const Expr *const *items, int count, Printer *p) {
  for (int i = 0; i < count; i++) {
    if (i > 0) text_add(p->out, ", ");
    print_converted(items[i], p);
  }
}

static void print_subscripted(const char *name, const Expr *const *items, int count, Printer *p) {
  text_printf(p->out, "%s[", name);
  print_list(items, count, p);
  text_add(p->out, "]");
}

static void print_ranges(const Var *const *indices, int count, Printer *p) {
  for (int i = 0; i < count; i++) {
    text_printf(p->out, "%s%s in ", i > 0 ? ", " : "", var_name(p, indices[i]));
    print_converted(indices[i]->start, p);
    text_add(p->out, "..");
    print_converted(indices[i]->end, p);
  }
}

static void print_apply(const Expr *expr, Printer *p) {
  const OpInfo *info = op_info(expr->apply.op);
  const Expr *const *operands = expr->apply.operands;
  Binding binding = binding_of(expr);
  if (expr->apply.op == OP_BITCAST) {
    text_printf(p->out, "bitcast(%s, ", type_name(expr->type));
    print_expr(operands[1], p);
    text_add(p->out, ")");
  } else if (binding == BINDS_PRIMARY) {
    text_printf(p->out, "%s(", info->name);
    for (int i = 0; i < info->arity; i++) {
      if (i > 0) text_add(p->out, ", ");
      print_nth(expr, i, BINDS_SELECT, p);
    }
    text_add(p->out, ")");
  } else if (binding == BINDS_UNARY) {
    text_add(p->out, info->name);
    print_operand(operands[0], BINDS_POWER, p);
  } else if (binding == BINDS_SELECT) {
    print_operand(operands[0], BINDS_OR, p);
    text_add(p->out, " ? ");
    print_nth(expr, 1, BINDS_OR, p);
    text_add(p->out, " : ");
    print_nth(expr, 2, BINDS_SELECT, p);
  } else {
    bool groups_left = binding != BINDS_COMPARE && binding != BINDS_POWER;
    print_nth(expr, 0, groups_left ? binding : binding + 1, p);
    text_printf(p->out, " %s ", info->name);
    print_nth(expr, 1, binding + 1, p);
  }
}

static void print_read(const Expr *expr, Printer *p) {
  print_subscripted(array_name(p, expr->read.array), expr->read.subscripts, expr->read.array->rank,
                    p);
  if (!expr->read.fallback) return;
  text_add(p->out, " ?? ");
  const Expr *fallback = expr->read.fallback;
  if (fallback->kind == EXPR_CONSTANT && binding_of(fallback) >= BINDS_FALLBACK &&
      type_is_float(fallback->type) && fallback->type == type_widened(expr->read.array->type))
    print_converted(fallback, p);
  else
    print_operand(fallback, BINDS_FALLBACK, p);
}

// A power that was folded has lost its last digits, so source spells out what keeps them.
static bool shows_written(const Printer *p, const Expr *let) {
  return let->let.written && !(p->is_source && let->let.written->cast->kind == EXPR_CONSTANT);
}

static void print_let(const Expr *expr, Printer *p) {
  if (shows_written(p, expr)) {
    bool was_loose = p->is_loose;
    p->is_loose = p->is_source;
    print_expr(expr->let.written, p);
    p->is_loose = was_loose;
    return;
  }
  text_add(p->out, "(");
  const Expr *first = expr;
  for (; expr->kind == EXPR_LET && !shows_written(p, expr); expr = expr->let.body) {
    enter(p, &expr->let.var, 1);
    text_printf(p->out, "%s = ", var_name(p, expr->let.var));
    print_expr(expr->let.value, p);
    text_add(p->out, "; ");
  }
  print_expr(expr, p);
  for (; first != expr; first = first->let.body) leave(p, &first->let.var, 1);
  text_add(p->out, ")");
}

static void print_sort(const Expr *expr, Printer *p) {
  text_printf(p->out, "%s[", monoid_sort_name(expr->reduce.monoid));
  enter(p, expr->reduce.indices.items, expr->reduce.indices.count);
  print_ranges(expr->reduce.indices.items, expr->reduce.indices.count, p);
  text_add(p->out, "](");
  print_expr(expr->reduce.body, p);
  leave(p, expr->reduce.indices.items, expr->reduce.indices.count);
  text_add(p->out, ")[");
  print_converted(expr->reduce.rank, p);
  text_add(p->out, "]");
}

static void print_reduction(const Expr *expr, Printer *p) {
  const VarList *indices = &expr->reduce.indices;
  text_printf(p->out, "%s%s[", expr->kind == EXPR_SCAN ? "cum" : "",
              monoid_name(expr->reduce.monoid));
  int bound = expr->kind == EXPR_SCAN ? 0 : indices->count;
  enter(p, indices->items, bound);
  if (expr->kind == EXPR_SCAN)
    text_add(p->out, var_name(p, indices->items[0]));
  else
    print_ranges(indices->items, indices->count, p);
  text_add(p->out, "](");
  print_expr(expr->reduce.body, p);
  leave(p, indices->items, bound);
  text_add(p->out, ")");
}

// A float's cast to its own type is how a Program spells `stop`. `n + 0.0` is a loose float.
static void print_cast(const Expr *expr, Printer *p) {
  if (p->is_loose && expr->type == TYPE_F64 && !type_is_float(expr->cast->type)) {
    text_add(p->out, "(");
    print_operand(expr->cast, BINDS_ADD, p);
    text_add(p->out, " + 0.0)");
    return;
  }
  bool is_stop = type_is_float(expr->type) && expr->type == expr->cast->type;
  text_printf(p->out, "%s(", is_stop ? "stop" : type_name(expr->type));
  print_expr(expr->cast, p);
  text_add(p->out, ")");
}

static void print_expr(const Expr *expr, Printer *p) {
  switch (expr->kind) {
  case EXPR_CONSTANT: print_constant(expr->constant, false, p); break;
  case EXPR_VAR: text_add(p->out, var_name(p, expr->var)); break;
  case EXPR_READ: print_read(expr, p); break;
  case EXPR_APPLY: print_apply(expr, p); break;
  case EXPR_CAST: print_cast(expr, p); break;
  case EXPR_LET: print_let(expr, p); break;
  case EXPR_REDUCE:
  case EXPR_SCAN: print_reduction(expr, p); break;
  case EXPR_SORT: print_sort(expr, p); break;
  }
}

static void print_operand(const Expr *expr, Binding loosest, Printer *p) {
  bool needs_parentheses = binding_of(expr) < loosest;
  if (needs_parentheses) text_add(p->out, "(");
  print_expr(expr, p);
  if (needs_parentheses) text_add(p->out, ")");
}

// ---- Statements ----

static bool is_count(const Expr *expr) {
  if (expr->kind == EXPR_APPLY && (expr->apply.op == OP_MUL || expr->apply.op == OP_ADD))
    return is_count(expr->apply.operands[0]) && is_count(expr->apply.operands[1]);
  return expr->kind == EXPR_CONSTANT ? expr->constant.i >= 0
                                     : expr->kind == EXPR_VAR && expr->var->kind == VAR_SIZE;
}

// A negative dimension makes an implicit temporary empty, but is an error in a declaration.
static void print_declaration(const Array *array, Printer *p) {
  text_printf(p->out, "%s%s: ", array->role == ARRAY_INOUT ? "inout " : "", array_name(p, array));
  text_printf(p->out, "%s[", type_name(array->type));
  for (int axis = 0; axis < array->rank; axis++) {
    bool is_clamped = p->is_source && array->is_implicit && !is_count(array->dims[axis]);
    text_printf(p->out, "%s%s", axis > 0 ? ", " : "", is_clamped ? "max(" : "");
    print_converted(array->dims[axis], p);
    if (is_clamped) text_add(p->out, ", 0)");
  }
  text_add(p->out, "]");
}

static const char *store_operator(const Store *store) {
  if (!store->combines) return "=";
  if (store->monoid == MONOID_SUM) return "+=";
  if (store->monoid == MONOID_PROD) return "*=";
  return store->monoid == MONOID_MAX ? "max=" : "min=";
}

static void print_store(const Store *store, Printer *p) {
  enter(p, store->indices.items, store->indices.count);
  print_subscripted(array_name(p, store->target), store->subscripts, store->target->rank, p);
  text_printf(p->out, "%s %s ", store->skips_outside ? "?" : "", store_operator(store));
  print_converted(store->value, p);
  if (store->indices.count > 0 || store->condition) text_add(p->out, " where ");
  print_ranges(store->indices.items, store->indices.count, p);
  if (store->indices.count > 0 && store->condition) text_add(p->out, ", ");
  if (store->condition) print_expr(store->condition, p);
  leave(p, store->indices.items, store->indices.count);
}

// Returns the element after the last that it printed.
static const Scalar *print_rows(const Array *table, int axis, const Scalar *next, Printer *p) {
  if (axis == table->rank) {
    print_constant(*next, next != table->elements && type_is_signed(next->type), p);
    return next + 1;
  }
  for (int64_t i = 0; i < table->dims[axis]->constant.i; i++) {
    text_add(p->out, i > 0 ? ", " : "[");
    next = print_rows(table, axis + 1, next, p);
  }
  text_add(p->out, "]");
  return next;
}

static void print_table(const Array *table, Printer *p) {
  text_printf(p->out, "const %s = ", array_name(p, table));
  print_rows(table, 0, table->elements, p);
  text_add(p->out, "\n");
}

static void print_block(const StatementList *block, int indent, Printer *p) {
  text_add(p->out, " {\n");
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    text_printf(p->out, "%*s", indent + 2, "");
    switch (statement->kind) {
    case STATEMENT_DECLARE: print_declaration(statement->declare, p); break;
    case STATEMENT_STORE: print_store(&statement->store, p); break;
    case STATEMENT_FOR:
      text_add(p->out, "for ");
      enter(p, &statement->loop.var, 1);
      print_ranges(&statement->loop.var, 1, p);
      if (statement->loop.var->condition) {
        text_add(p->out, " while ");
        print_expr(statement->loop.var->condition, p);
      }
      print_block(&statement->loop.body, indent + 2, p);
      leave(p, &statement->loop.var, 1);
      break;
    }
    text_add(p->out, "\n");
  }
  text_printf(p->out, "%*s}", indent, "");
}

static void print_scalar(const Var *scalar, Printer *p) {
  text_printf(p->out, "%s: %s", scalar->name, type_name(scalar->type));
  if (!scalar->default_value) return;
  text_add(p->out, " = ");
  print_converted(scalar->default_value, p);
}

static void print_signature(const Program *program, Printer *p) {
  text_printf(p->out, "kernel %s(", program->name);
  const char *separator = "";
  int next = 0;
  for (int scalars = 0;; separator = ", ") {
    const Array *array = next < program->signature_array_count ? program->arrays.items[next] : NULL;
    const Var *scalar = scalars < program->scalars.count ? program->scalars.items[scalars] : NULL;
    if (!scalar && (!array || array->role == ARRAY_OUTPUT)) break;
    text_add(p->out, separator);
    if (scalar && (!array || scalar->span.start < array->span.start))
      print_scalar(program->scalars.items[scalars++], p);
    else
      print_declaration(program->arrays.items[next++], p);
  }
  for (separator = ") -> ("; next < program->signature_array_count; next++, separator = ", ") {
    text_add(p->out, separator);
    print_declaration(program->arrays.items[next], p);
  }
  text_add(p->out, ")");
}

static void print_program(const Program *program, Printer *p) {
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (size->is_fixed)
      text_printf(p->out, "# %s is fixed at %" PRId64 "\n", size->name, size->fixed);
  }
  for (int i = 0; i < program->preconditions.count; i++) {
    text_add(p->out, "# needs ");
    expr_print(program->preconditions.items[i].condition, p->out);
    text_add(p->out, "\n");
  }
  for (int i = 0; i < program->arrays.count; i++)
    if (program->arrays.items[i]->role == ARRAY_TABLE) print_table(program->arrays.items[i], p);
  print_signature(program, p);
  print_block(&program->body, 0, p);
  text_add(p->out, "\n");
}

void expr_print(const Expr *expr, Text *out) { print_expr(expr, &(Printer){.out = out}); }

void program_print(const Program *program, Text *out) {
  print_program(program, &(Printer){.out = out});
}

void program_print_source(const Program *program, Text *out) {
  Printer printer = {out, true, .names.arena = out->arena, .taken.arena = out->arena};
  for (int i = 0; i < program->sizes.count; i++)
    introduce(&printer, program->sizes.items[i], program->sizes.items[i]->name);
  for (int i = 0; i < program->scalars.count; i++)
    introduce(&printer, program->scalars.items[i], program->scalars.items[i]->name);
  for (int i = 0; i < program->arrays.count; i++)
    introduce(&printer, program->arrays.items[i], program->arrays.items[i]->name);
  print_program(program, &printer);
}
