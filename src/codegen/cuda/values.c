// The Kernel IR's values in CUDA.
#include "codegen/cuda/printer.h"

#include "base/integer.h"

static Code element_code(Printer *printer, const Value *value) {
  const Memory *memory = value->element.memory;
  if (memory->space == SPACE_GLOBAL) origins_mention(printer, memory->address);
  Code code = printer_code(printer, memory);
  IndexUse use = memory->space != SPACE_GLOBAL ? INDEX_NATURAL
                 : memory->is_small            ? INDEX_SMALL
                                               : INDEX_SIGNED;
  for (int axis = 0; axis < value->element.indices.count; axis++)
    code.text = text_format(printer->arena, "%s[%s]", code.text,
                            cuda_index(printer, value->element.indices.items[axis], use).text);
  return code;
}

Code cuda_address(Printer *printer, const Value *element) {
  const Memory *memory = element->element.memory;
  const PolyList *indices = &element->element.indices;
  if (memory->rank == 1 && indices->count == 1 && poly_equals_int(indices->items[0], 0))
    return printer_code(printer, memory);
  return code_unary(printer->arena, "&", element_code(printer, element));
}

// A helper may be a template, so each argument but an index gets exactly its own type.
static Code call_code(Printer *printer, const Value *value) {
  Arena *arena = printer->arena;
  Text name = {.arena = arena};
  text_add(&name, value->call.name);
  const PolyList *constants = &value->call.template_arguments;
  // A name may spell its own first template arguments.
  bool has_types = name.bytes[name.length - 1] == '>';
  if (constants->count && has_types) name.length--;
  for (int i = 0; i < constants->count; i++)
    text_printf(
        &name, "%s%s", i || has_types ? ", " : "<",
        code_operand(arena, cuda_index(printer, constants->items[i], INDEX_SIGNED), BINDS_SUM));
  if (constants->count) text_add(&name, ">");

  Code *arguments = NEW_ARRAY(arena, Code, value->operands.count);
  for (int i = 0; i < value->operands.count; i++) {
    const Value *operand = value->operands.items[i];
    arguments[i] = cuda_value(printer, operand);
    if (operand->kind == VALUE_CONSTANT || operand->kind == VALUE_APPLY ||
        operand->kind == VALUE_CAST)
      arguments[i] = code_as(arena, arguments[i], operand->type);
  }
  return code_call(arena, value->type, text_string(&name), arguments, value->operands.count);
}

static bool is_natural(const Value *value) {
  return value->kind == VALUE_INDEX && poly_interval(value->index).low >= 0;
}

// A division by a power of two does not count.
static bool index_divides(const Poly *index) {
  for (int i = 0; i < index->count; i++) {
    for (int k = 0; k < index->monomials[i].degree; k++) {
      const Atom *atom = index->monomials[i].atoms[k];
      if (atom->kind == ATOM_SYMBOL) continue;
      int64_t divisor = 0;
      bool is_shift = poly_is_int(atom->right, &divisor) && int_is_power_of_two(divisor);
      if ((atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) && !is_shift) return true;
      if (index_divides(atom->left) || index_divides(atom->right)) return true;
    }
  }
  return false;
}

// Whether a condition only compares indices. It is then safe to evaluate anywhere, as its widths
// and divisors are proved without what the operands before it say.
static bool tests_indices(const Value *value, bool *divides) {
  if (value->kind == VALUE_INDEX) *divides |= index_divides(value->index);
  if (value->kind != VALUE_APPLY) return value->kind == VALUE_INDEX;
  return (value->op == OP_AND || op_info(value->op)->class == OP_CLASS_COMPARE) &&
         tests_indices(value->operands.items[0], divides) &&
         tests_indices(value->operands.items[1], divides);
}

// The CUDA compiler branches around a division that && may skip. It then cannot share it or move
// it out of a loop, which costs a convolution up to a third on an H100.
static bool is_better_unskipped(const Value *condition) {
  bool divides = false;
  return tests_indices(condition, &divides) && divides;
}

// How many of a counter's first values make `x < end` hold, whatever the other symbols are.
static int64_t count_sure_trips(const Symbol *counter, const Poly *x, const Poly *end) {
  const Poly *coefficient = poly_coefficient(x, counter);
  int64_t step;
  if (!coefficient || !poly_is_int(coefficient, &step) || step < 1) return 0;
  Interval room = poly_interval(poly_sub(end, poly_sub(x, poly_mul_int(counter->poly, step))));
  return room.low > 0 ? int_ceil_div(room.low, step) : 0;
}

// The CUDA compiler makes no use of a size's lower bound, even if it is told. So where that settles
// a guard for half of an unrolled loop, the guard names those trips: `v < 4 || v * 32 + c < C`.
static Code with_sure_trips(Printer *printer, const Value *less, Code code) {
  const Value *x = less->operands.items[0], *end = less->operands.items[1];
  if (x->kind != VALUE_INDEX || end->kind != VALUE_INDEX || poly_is_int(end->index, NULL) ||
      !poly_is_host(end->index))
    return code;
  for (int i = 0; i < printer->unrolled.count; i++) {
    const Symbol *counter = printer->unrolled.items[i];
    int64_t sure = count_sure_trips(counter, x->index, end->index);
    if (sure < 2 || sure <= poly_interval(counter->poly).high / 2) continue;
    Code is_early = code_binary(printer->arena, printer_code(printer, counter), "<",
                                code_integer(printer->arena, sure));
    return code_apply(printer->arena, OP_OR, TYPE_BOOL, (Code[]){is_early, code}, false);
  }
  return code;
}

static Code apply_code(Printer *printer, const Value *value) {
  const Value *const *operands = value->operands.items;
  // threadIdx is unsigned, which is harmless in a comparison where nothing is negative.
  bool is_unsigned_safe = op_info(value->op)->class == OP_CLASS_COMPARE &&
                          is_natural(operands[0]) && is_natural(operands[1]);
  Code codes[MAX_ARITY] = {0};
  for (int i = 0; i < value->operands.count; i++)
    codes[i] = is_unsigned_safe ? cuda_index(printer, operands[i]->index, INDEX_NATURAL)
                                : cuda_value(printer, operands[i]);
  // People write `steps > 0`, not `0 < steps`.
  if (value->op == OP_LESS && codes[0].is_literal)
    return code_binary(printer->arena, codes[1], ">", codes[0]);
  Op op = value->op == OP_AND && is_better_unskipped(operands[1]) ? OP_BIT_AND : value->op;
  Code code = code_apply(printer->arena, op, operands[0]->type, codes, false);
  return op == OP_LESS ? with_sure_trips(printer, value, code)
                       : outlining_apply(printer, value, code);
}

Code cuda_value(Printer *printer, const Value *value) {
  switch (value->kind) {
  case VALUE_CONSTANT: return code_constant(printer->arena, value->constant);
  case VALUE_INDEX: return cuda_index(printer, value->index, INDEX_SIGNED);
  case VALUE_SCALAR: return printer_code(printer, value->scalar);
  case VALUE_ELEMENT: return element_code(printer, value);
  case VALUE_APPLY: return apply_code(printer, value);
  case VALUE_CALL: return call_code(printer, value);
  case VALUE_ADDRESS: return cuda_address(printer, value);
  case VALUE_TENSOR_MAP:
    origins_mention(printer, value->tensor_map.map->base);
    return code_unary(printer->arena, "&", printer_code(printer, value->tensor_map.map));
  case VALUE_CAST: break;
  }
  const Value *operand = value->operands.items[0];
  return code_cast(printer->arena, cuda_value(printer, operand), operand->type, value->type, false);
}
