// Prints a Program in the language's own syntax, with as few parentheses as its operators allow.
// A function's argument is shown as a local name, and a constant of another type than its digits
// suggest is shown without its cast.
#include <inttypes.h>

#include "ir/program.h"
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

static void print_operand(const Expr *expr, Binding loosest, Text *out);

static Binding binding_of(const Expr *expr) {
  if (expr->kind == EXPR_APPLY && expr->apply.op <= OP_SELECT) return OPERATORS[expr->apply.op];
  if (expr->kind == EXPR_READ && expr->read.fallback) return BINDS_FALLBACK;
  if (expr->kind == EXPR_CONSTANT && scalar_to_double(expr->constant) < 0) return BINDS_UNARY;
  return BINDS_PRIMARY;
}

static void print_list(const Expr *const *items, int count, Text *out) {
  for (int i = 0; i < count; i++) {
    if (i > 0) text_add(out, ", ");
    expr_print(items[i], out);
  }
}

static void print_subscripted(const char *name, const Expr *const *items, int count, Text *out) {
  text_printf(out, "%s[", name);
  print_list(items, count, out);
  text_add(out, "]");
}

static void print_ranges(const Var *const *indices, int count, Text *out) {
  for (int i = 0; i < count; i++) {
    text_printf(out, "%s%s in ", i > 0 ? ", " : "", indices[i]->name);
    expr_print(indices[i]->start, out);
    text_add(out, "..");
    expr_print(indices[i]->end, out);
  }
}

static void print_apply(const Expr *expr, Text *out) {
  const OpInfo *info = op_info(expr->apply.op);
  const Expr *const *operands = expr->apply.operands;
  Binding binding = binding_of(expr);
  if (expr->apply.op == OP_BITCAST) {
    text_printf(out, "bitcast(%s, ", type_name(expr->type));
    expr_print(operands[1], out);
    text_add(out, ")");
  } else if (binding == BINDS_PRIMARY) {
    text_printf(out, "%s(", info->name);
    print_list(operands, info->arity, out);
    text_add(out, ")");
  } else if (binding == BINDS_UNARY) {
    text_add(out, info->name);
    print_operand(operands[0], BINDS_POWER, out);
  } else if (binding == BINDS_SELECT) {
    print_operand(operands[0], BINDS_OR, out);
    text_add(out, " ? ");
    print_operand(operands[1], BINDS_OR, out);
    text_add(out, " : ");
    expr_print(operands[2], out);
  } else {
    bool groups_left = binding != BINDS_COMPARE && binding != BINDS_POWER;
    print_operand(operands[0], groups_left ? binding : binding + 1, out);
    text_printf(out, " %s ", info->name);
    print_operand(operands[1], binding + 1, out);
  }
}

static void print_read(const Expr *expr, Text *out) {
  print_subscripted(expr->read.array->name, expr->read.subscripts, expr->read.array->rank, out);
  if (!expr->read.fallback) return;
  text_add(out, " ?? ");
  print_operand(expr->read.fallback, BINDS_FALLBACK, out);
}

static void print_let(const Expr *expr, Text *out) {
  if (expr->let.written) {
    expr_print(expr->let.written, out);
    return;
  }
  text_add(out, "(");
  for (; expr->kind == EXPR_LET && !expr->let.written; expr = expr->let.body) {
    text_printf(out, "%s = ", expr->let.var->name);
    expr_print(expr->let.value, out);
    text_add(out, "; ");
  }
  expr_print(expr, out);
  text_add(out, ")");
}

static void print_sort(const Expr *expr, Text *out) {
  text_printf(out, "%s[", monoid_sort_name(expr->reduce.monoid));
  print_ranges(expr->reduce.indices.items, expr->reduce.indices.count, out);
  text_add(out, "](");
  expr_print(expr->reduce.body, out);
  text_add(out, ")[");
  expr_print(expr->reduce.rank, out);
  text_add(out, "]");
}

static void print_reduction(const Expr *expr, Text *out) {
  const VarList *indices = &expr->reduce.indices;
  text_printf(out, "%s%s[", expr->kind == EXPR_SCAN ? "cum" : "", monoid_name(expr->reduce.monoid));
  if (expr->kind == EXPR_SCAN)
    text_add(out, indices->items[0]->name);
  else
    print_ranges(indices->items, indices->count, out);
  text_add(out, "](");
  expr_print(expr->reduce.body, out);
  text_add(out, ")");
}

static void print_cast(const Expr *expr, Text *out) {
  text_printf(out, "%s(", type_name(expr->type));
  expr_print(expr->cast, out);
  text_add(out, ")");
}

void expr_print(const Expr *expr, Text *out) {
  switch (expr->kind) {
  case EXPR_CONSTANT: text_add(out, scalar_text(out->arena, expr->constant)); break;
  case EXPR_VAR: text_add(out, expr->var->name); break;
  case EXPR_READ: print_read(expr, out); break;
  case EXPR_APPLY: print_apply(expr, out); break;
  case EXPR_CAST: print_cast(expr, out); break;
  case EXPR_LET: print_let(expr, out); break;
  case EXPR_REDUCE:
  case EXPR_SCAN: print_reduction(expr, out); break;
  case EXPR_SORT: print_sort(expr, out); break;
  }
}

static void print_operand(const Expr *expr, Binding loosest, Text *out) {
  bool needs_parentheses = binding_of(expr) < loosest;
  if (needs_parentheses) text_add(out, "(");
  expr_print(expr, out);
  if (needs_parentheses) text_add(out, ")");
}

static void print_declaration(const Array *array, Text *out) {
  text_printf(out, "%s%s: ", array->role == ARRAY_INOUT ? "inout " : "", array->name);
  print_subscripted(type_name(array->type), array->dims, array->rank, out);
}

static const char *store_operator(const Store *store) {
  if (!store->combines) return "=";
  if (store->monoid == MONOID_SUM) return "+=";
  if (store->monoid == MONOID_PROD) return "*=";
  return store->monoid == MONOID_MAX ? "max=" : "min=";
}

static void print_store(const Store *store, Text *out) {
  print_subscripted(store->target->name, store->subscripts, store->target->rank, out);
  text_printf(out, "%s %s ", store->skips_outside ? "?" : "", store_operator(store));
  expr_print(store->value, out);
  if (store->indices.count > 0 || store->condition) text_add(out, " where ");
  print_ranges(store->indices.items, store->indices.count, out);
  if (store->indices.count > 0 && store->condition) text_add(out, ", ");
  if (store->condition) expr_print(store->condition, out);
}

// Returns the element after the last that it printed.
static const Scalar *print_rows(const Array *table, int axis, const Scalar *next, Text *out) {
  if (axis == table->rank) {
    text_add(out, scalar_text(out->arena, *next));
    return next + 1;
  }
  for (int64_t i = 0; i < table->dims[axis]->constant.i; i++) {
    text_add(out, i > 0 ? ", " : "[");
    next = print_rows(table, axis + 1, next, out);
  }
  text_add(out, "]");
  return next;
}

static void print_table(const Array *table, Text *out) {
  text_printf(out, "const %s = ", table->name);
  print_rows(table, 0, table->elements, out);
  text_add(out, "\n");
}

static void print_block(const StatementList *block, int indent, Text *out) {
  text_add(out, " {\n");
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    text_printf(out, "%*s", indent + 2, "");
    switch (statement->kind) {
    case STATEMENT_DECLARE: print_declaration(statement->declare, out); break;
    case STATEMENT_STORE: print_store(&statement->store, out); break;
    case STATEMENT_FOR:
      text_add(out, "for ");
      print_ranges(&statement->loop.var, 1, out);
      if (statement->loop.var->condition) {
        text_add(out, " while ");
        expr_print(statement->loop.var->condition, out);
      }
      print_block(&statement->loop.body, indent + 2, out);
      break;
    }
    text_add(out, "\n");
  }
  text_printf(out, "%*s}", indent, "");
}

static void print_signature(const Program *program, Text *out) {
  text_printf(out, "kernel %s(", program->name);
  const char *separator = "";
  int next = 0;
  for (; next < program->signature_array_count; next++, separator = ", ") {
    if (program->arrays.items[next]->role == ARRAY_OUTPUT) break;
    text_add(out, separator);
    print_declaration(program->arrays.items[next], out);
  }
  for (int i = 0; i < program->scalars.count; i++, separator = ", ") {
    const Var *scalar = program->scalars.items[i];
    text_printf(out, "%s%s: %s", separator, scalar->name, type_name(scalar->type));
    if (!scalar->default_value) continue;
    text_add(out, " = ");
    expr_print(scalar->default_value, out);
  }
  for (separator = ") -> ("; next < program->signature_array_count; next++, separator = ", ") {
    text_add(out, separator);
    print_declaration(program->arrays.items[next], out);
  }
  text_add(out, ")");
}

void program_print(const Program *program, Text *out) {
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (size->is_fixed) text_printf(out, "# %s is fixed at %" PRId64 "\n", size->name, size->fixed);
  }
  for (int i = 0; i < program->preconditions.count; i++) {
    text_add(out, "# needs ");
    expr_print(program->preconditions.items[i].condition, out);
    text_add(out, "\n");
  }
  for (int i = 0; i < program->arrays.count; i++)
    if (program->arrays.items[i]->role == ARRAY_TABLE) print_table(program->arrays.items[i], out);
  print_signature(program, out);
  print_block(&program->body, 0, out);
  text_add(out, "\n");
}
