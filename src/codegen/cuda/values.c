// The Kernel IR's values in CUDA.
#include "codegen/cuda/printer.h"

static Code element_code(Printer *printer, const Value *value) {
  const Memory *memory = value->element.memory;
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
  return code_apply(printer->arena, value->op, operands[0]->type, codes, false);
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
    return code_unary(printer->arena, "&", printer_code(printer, value->tensor_map.map));
  case VALUE_CAST: break;
  }
  const Value *operand = value->operands.items[0];
  return code_cast(printer->arena, cuda_value(printer, operand), operand->type, value->type, false);
}
