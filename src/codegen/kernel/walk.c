#include "codegen/kernel/walk.h"

static void walk_poly(const Poly *poly, const Visitor *visitor) {
  if (visitor->poly) visitor->poly(poly, visitor->context);
}

static void walk_polys(const PolyList *polys, const Visitor *visitor) {
  for (int i = 0; i < polys->count; i++) walk_poly(polys->items[i], visitor);
}

static void walk_value(const Value *value, const Visitor *visitor) {
  if (!value) return;
  if (visitor->value) visitor->value(value, visitor->context);
  for (int i = 0; i < value->operands.count; i++) walk_value(value->operands.items[i], visitor);
  switch (value->kind) {
  case VALUE_INDEX: walk_poly(value->index, visitor); break;
  case VALUE_ELEMENT:
  case VALUE_ADDRESS: walk_polys(&value->element.indices, visitor); break;
  case VALUE_CALL: walk_polys(&value->call.template_arguments, visitor); break;
  case VALUE_CONSTANT:
  case VALUE_SCALAR:
  case VALUE_APPLY:
  case VALUE_CAST:
  case VALUE_TENSOR_MAP: break;
  }
}

void walk_instruction(const Instruction *instruction, const Visitor *visitor) {
  if (visitor->instruction) visitor->instruction(instruction, visitor->context);
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE:
    for (int axis = 0; axis < instruction->declare.memory->rank; axis++)
      walk_poly(instruction->declare.memory->dims[axis], visitor);
    walk_value(instruction->declare.value, visitor);
    break;
  case INSTRUCTION_INDEX: walk_value(instruction->index.value, visitor); break;
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY:
  case INSTRUCTION_ATOMIC:
    walk_value(instruction->move.from, visitor);
    walk_value(instruction->move.to, visitor);
    break;
  case INSTRUCTION_CALL: walk_value(instruction->call.call, visitor); break;
  case INSTRUCTION_FOR:
    walk_polys(&POLYS(instruction->loop.start, instruction->loop.end, instruction->loop.step),
               visitor);
    break;
  case INSTRUCTION_IF: walk_value(instruction->branch.condition, visitor); break;
  case INSTRUCTION_BARRIER:
  case INSTRUCTION_FAULT:
  case INSTRUCTION_RETURN:
  case INSTRUCTION_COMMENT: break;
  }
}

void walk_block(const Block *block, const Visitor *visitor) {
  for (int i = 0; i < block->count; i++) {
    const Instruction *instruction = block->items[i];
    walk_instruction(instruction, visitor);
    if (instruction->kind == INSTRUCTION_FOR) walk_block(&instruction->loop.body, visitor);
    if (instruction->kind != INSTRUCTION_IF) continue;
    walk_block(&instruction->branch.yes, visitor);
    walk_block(&instruction->branch.no, visitor);
  }
}
