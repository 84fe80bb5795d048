// Visiting what an instruction of the Kernel IR mentions.
#ifndef CODEGEN_KERNEL_WALK_H
#define CODEGEN_KERNEL_WALK_H

#include "codegen/kernel/kernel.h"

// Any of the functions may be null.
typedef struct {
  void (*instruction)(const Instruction *instruction, void *context);
  void (*value)(const Value *value, void *context);
  void (*poly)(const Poly *poly, void *context);
  void *context;
} Visitor;

// Visits an instruction and its operands, but not the blocks inside it.
void walk_instruction(const Instruction *instruction, const Visitor *visitor);
// Visits every instruction, at any depth, in order.
void walk_block(const Block *block, const Visitor *visitor);

#endif
