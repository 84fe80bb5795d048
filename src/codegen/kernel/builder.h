// The builder's state, and the passes that finish a kernel.
#ifndef CODEGEN_KERNEL_BUILDER_H
#define CODEGEN_KERNEL_BUILDER_H

#include "codegen/kernel/kernel.h"

// What becomes of a block's instructions when it closes.
typedef enum {
  FATE_KEPT,    // they are the body of a loop or a side of an if
  FATE_SPLICED, // they run exactly once, so they join the block around them
  FATE_DROPPED, // they never run
} Fate;

// A block that is still open.
typedef struct {
  Block *block;
  Fate fate;
  Instruction *owner;     // of a kept block
  const Value *condition; // of an if, until its else
  const PolyList *facts;  // never changed, only replaced, since instructions point to it
} Frame;

struct Builder {
  Arena *arena;
  Algebra *algebra;
  const Target *target;
  Kernel *kernel;
  LIST(Frame) frames;
  Table constants;         // by name
  const Instruction *wait; // of build_wait_for_previous(), or null
};

// Appends an instruction to the innermost open block.
Instruction *builder_append(Builder *b, Instruction instruction);
// Records what follows from a condition's being true, or false.
void builder_learn(Builder *b, const Value *condition, bool is_true);
// The condition, less the comparisons that are decided where the builder now is.
const Value *builder_decide(Builder *b, const Value *condition);

// The Poly that an i64 index or constant is, or null.
const Poly *value_as_index(Builder *b, const Value *value);

// Each pass needs the one before it.
void kernel_prune(Arena *arena, Kernel *kernel);
void kernel_hoist_input_loads(Arena *arena, Kernel *kernel, const Instruction *wait);
void kernel_find_parameters(Arena *arena, Kernel *kernel);
// Returns what is wrong with the kernel, or null.
const char *kernel_verify(Arena *arena, const Kernel *kernel);

#endif
