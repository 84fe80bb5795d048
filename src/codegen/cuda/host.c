// Size expressions and host symbols, as a launcher computes them from its parameters.
#include <assert.h>

#include "codegen/cuda/printer.h"
#include "ir/scalar.h"

// The host keeps a 16-bit float in a float.
static Type host_type(Type type) { return type_is_float(type) ? type_widened(type) : type; }

static Code let_code(Printer *printer, const Expr *expr) {
  const Var *var = expr->let.var;
  Code value = cuda_host_expr(printer, expr->let.value);
  if (expr->let.value->kind == EXPR_CONSTANT || expr->let.value->kind == EXPR_VAR) {
    printer_bind(printer, var, value);
    return cuda_host_expr(printer, expr->let.body);
  }
  int mark = printer->names.order.count;
  const char *name = printer_name(printer, var, var->name, host_type(var->type));
  Code body = cuda_host_expr(printer, expr->let.body);
  names_release(printer, mark);
  return code_primary(text_format(printer->arena, "[&](%s %s) { return %s; }(%s)",
                                  cuda_type(host_type(var->type)), name, body.text, value.text),
                      body.type);
}

static Code reduction_code(Printer *printer, const Expr *expr) {
  Arena *arena = printer->arena;
  Type type = host_type(expr->type);
  int mark = printer->names.order.count;
  Code total = code_primary(names_claim(printer, "total"), type);
  Text text = {.arena = arena};
  text_printf(&text, "[&] { %s %s = %s; ", cuda_type(type), total.text,
              code_constant(arena, monoid_identity(expr->reduce.monoid, type)).text);
  // The peak of a size runs over the counters of loops, which may have names outside it.
  VarList indices = expr->reduce.indices;
  const Code **outside = NEW_ARRAY(arena, const Code *, indices.count);
  for (int i = 0; i < indices.count; i++) {
    const Var *index = indices.items[i];
    outside[i] = table_get_pointer(&printer->codes, index);
    Code start = cuda_host_expr(printer, index->start), end = cuda_host_expr(printer, index->end);
    const char *name = printer_name(printer, index, index->name, TYPE_I64);
    text_printf(&text, "for (long long %s = %s; %s < %s; %s++) ", name, start.text, name,
                code_operand(arena, end, BINDS_SUM), name);
  }
  Code operands[] = {total, cuda_host_expr(printer, expr->reduce.body)};
  text_printf(&text, "%s = %s; return %s; }()", total.text,
              code_apply(arena, monoid_op(expr->reduce.monoid), type, operands, true).text,
              total.text);
  for (int i = 0; i < indices.count; i++)
    table_put_pointer(&printer->codes, indices.items[i], outside[i]);
  names_release(printer, mark);
  return code_primary(text_string(&text), type);
}

static Code apply_code(Printer *printer, const Expr *expr) {
  Code operands[MAX_ARITY] = {0};
  for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
    operands[i] = cuda_host_expr(printer, expr->apply.operands[i]);
  return code_apply(printer->arena, expr->apply.op, expr->apply.operands[0]->type, operands, true);
}

static Code var_code(const Printer *printer, const Var *var) {
  return var->is_fixed ? code_integer(printer->arena, var->fixed) : printer_code(printer, var);
}

Code cuda_host_expr(Printer *printer, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT:
    return code_constant(printer->arena, scalar_cast(expr->constant, host_type(expr->type)));
  case EXPR_VAR: return var_code(printer, expr->var);
  case EXPR_APPLY: return apply_code(printer, expr);
  case EXPR_CAST:
    return code_cast(printer->arena, cuda_host_expr(printer, expr->cast), expr->cast->type,
                     expr->type, true);
  case EXPR_LET: return let_code(printer, expr);
  case EXPR_REDUCE: return reduction_code(printer, expr);
  case EXPR_READ:
  case EXPR_SORT:
  case EXPR_SCAN: break;
  }
  assert(false && "a size expression reads no array");
  return (Code){0};
}

Code cuda_host_index(Printer *printer, const Poly *poly) {
  return cuda_index(printer, poly, INDEX_SIGNED);
}

// A launcher's arrays are contiguous.
static Code stride_code(Printer *printer, const Array *array, int axis) {
  Code stride = code_integer(printer->arena, 1);
  for (int d = axis + 1; d < array->rank; d++) {
    Code dim = code_as(printer->arena, cuda_host_expr(printer, array->dims[d]), TYPE_I64);
    stride = d == axis + 1 ? dim : code_binary(printer->arena, stride, "*", dim);
  }
  return stride;
}

Code cuda_host_symbol(Printer *printer, const Symbol *symbol) {
  Arena *arena = printer->arena;
  if (symbol->definition) return cuda_index(printer, symbol->definition, INDEX_SIGNED);
  switch (symbol->kind) {
  case SYMBOL_VAR:
    return code_cast(arena, var_code(printer, symbol->var), symbol->var->type, TYPE_I64, true);
  case SYMBOL_DERIVED:
    return code_cast(arena, cuda_host_expr(printer, symbol->expr), symbol->expr->type, TYPE_I64,
                     true);
  case SYMBOL_STRIDE: return stride_code(printer, symbol->array, symbol->axis);
  case SYMBOL_ADDRESS: return code_as(arena, printer_code(printer, symbol->array), TYPE_I64);
  case SYMBOL_CONSTANT:
  case SYMBOL_INDEX:
  case SYMBOL_LOCAL: break;
  }
  assert(false && "the host was asked for a symbol that it does not know");
  return (Code){0};
}
