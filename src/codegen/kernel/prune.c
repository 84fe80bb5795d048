// Removes dead code. What writes global memory, or has other effects, is live. So is whatever
// defines or stores to something that live code uses, and any loop or if around live code.
#include "codegen/kernel/builder.h"
#include "codegen/kernel/walk.h"

typedef struct {
  Table live;     // symbols, memories and instructions
  Table reused;   // memories that are used more than once
  bool has_grown; // in this round
} Pruner;

static bool is_live(const Pruner *pruner, const void *thing) {
  return table_get_pointer(&pruner->live, thing) != NULL;
}

static void mark(Pruner *pruner, const void *thing) {
  if (is_live(pruner, thing)) return;
  table_put_pointer(&pruner->live, thing, thing);
  pruner->has_grown = true;
}

static void mark_value(const Value *value, void *context) {
  Pruner *pruner = context;
  if (value->kind != VALUE_ELEMENT && value->kind != VALUE_ADDRESS) return;
  const Memory *memory = value->element.memory;
  if (is_live(pruner, memory)) table_put_pointer(&pruner->reused, memory, memory);
  mark(pruner, memory);
}

static void mark_poly(const Poly *poly, void *pruner) {
  for (int i = 0; i < poly->symbols.count; i++) mark(pruner, poly->symbols.items[i]);
}

static bool mark_block(Pruner *pruner, const Block *block);

static bool is_needed(Pruner *pruner, const Instruction *instruction) {
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE: return is_live(pruner, instruction->declare.memory);
  case INSTRUCTION_INDEX: return is_live(pruner, instruction->index.symbol);
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY:
  case INSTRUCTION_ATOMIC: {
    const Memory *target = instruction->move.to->element.memory;
    return target->space == SPACE_GLOBAL || is_live(pruner, target);
  }
  case INSTRUCTION_FOR: return mark_block(pruner, &instruction->loop.body);
  case INSTRUCTION_IF: {
    bool needs_no = mark_block(pruner, &instruction->branch.no);
    return mark_block(pruner, &instruction->branch.yes) || needs_no;
  }
  case INSTRUCTION_COMMENT: return false;
  case INSTRUCTION_CALL:
  case INSTRUCTION_BARRIER:
  case INSTRUCTION_FAULT:
  case INSTRUCTION_RETURN: break;
  }
  return true;
}

// Going backward finds most uses before their definitions; only loops need another round.
static bool mark_block(Pruner *pruner, const Block *block) {
  const Visitor visitor = {.value = mark_value, .poly = mark_poly, .context = pruner};
  bool has_live = false;
  for (int i = block->count - 1; i >= 0; i--) {
    const Instruction *instruction = block->items[i];
    if (!is_needed(pruner, instruction)) continue;
    has_live = true;
    if (is_live(pruner, instruction)) continue;
    mark(pruner, instruction);
    walk_instruction(instruction, &visitor);
  }
  return has_live;
}

// A comment stays if it introduces some live code, before the next comment or blank line does.
static bool introduces_live_code(const Pruner *pruner, const Block *block, int at) {
  while (at < block->count && block->items[at]->kind == INSTRUCTION_COMMENT) at++;
  for (; at < block->count && block->items[at]->kind != INSTRUCTION_COMMENT; at++)
    if (is_live(pruner, block->items[at])) return true;
  return false;
}

static bool is_same_test(const Value *a, const Value *b) {
  if (a->kind == VALUE_INDEX && b->kind == VALUE_INDEX) return a->index == b->index;
  if (a->kind != VALUE_APPLY || b->kind != VALUE_APPLY || a->op != b->op) return false;
  for (int i = 0; i < a->operands.count; i++)
    if (!is_same_test(a->operands.items[i], b->operands.items[i])) return false;
  return true;
}

// Neighbouring ifs that test the same indices become one.
static void merge_guards(Arena *arena, Block *block) {
  int kept = 0;
  for (int i = 0; i < block->count; i++) {
    Instruction *next = block->items[i], *last = kept ? block->items[kept - 1] : NULL;
    if (!last || last->kind != INSTRUCTION_IF || next->kind != INSTRUCTION_IF ||
        last->branch.no.count || next->branch.no.count ||
        !is_same_test(last->branch.condition, next->branch.condition)) {
      block->items[kept++] = next;
      continue;
    }
    for (int k = 0; k < next->branch.yes.count; k++)
      LIST_PUSH(arena, &last->branch.yes, next->branch.yes.items[k]);
  }
  block->count = kept;
}

// Whether `let` names a value only for the next instruction to store it.
static bool is_only_stored(const Pruner *pruner, const Instruction *let, const Instruction *next) {
  if (let->kind != INSTRUCTION_DECLARE || next->kind != INSTRUCTION_STORE) return false;
  const Memory *memory = let->declare.memory;
  const Value *stored = next->move.from;
  return memory->definition && stored->kind == VALUE_ELEMENT && stored->element.memory == memory &&
         !table_get_pointer(&pruner->reused, memory);
}

static void sweep(const Pruner *pruner, Block *block) {
  int kept = 0;
  for (int i = 0; i < block->count; i++) {
    Instruction *instruction = block->items[i];
    if (instruction->kind == INSTRUCTION_COMMENT ? !introduces_live_code(pruner, block, i)
                                                 : !is_live(pruner, instruction))
      continue;
    if (kept && is_only_stored(pruner, block->items[kept - 1], instruction))
      instruction->move.from = block->items[--kept]->declare.value;
    block->items[kept++] = instruction;
    if (instruction->kind == INSTRUCTION_CALL && !is_live(pruner, instruction->call.result))
      instruction->call.result = NULL;
    if (instruction->kind == INSTRUCTION_FOR) sweep(pruner, &instruction->loop.body);
    if (instruction->kind != INSTRUCTION_IF) continue;
    sweep(pruner, &instruction->branch.yes);
    sweep(pruner, &instruction->branch.no);
  }
  block->count = kept;
  merge_guards(pruner->live.arena, block);
}

void kernel_prune(Arena *arena, Kernel *kernel) {
  Pruner pruner = {.live = {.arena = arena}, .reused = {.arena = arena}};
  do {
    pruner.has_grown = false;
    mark_block(&pruner, &kernel->body);
  } while (pruner.has_grown);
  sweep(&pruner, &kernel->body);

  int kept = kernel->shared_bytes = 0;
  for (int i = 0; i < kernel->shared.count; i++) {
    Memory *memory = kernel->shared.items[i];
    if (!is_live(&pruner, memory)) continue;
    kernel->shared.items[kept++] = memory;
    kernel->shared_bytes = memory->shared_offset + (int)memory_bytes(memory);
  }
  kernel->shared.count = kept;
}
