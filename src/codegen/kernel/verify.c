// Checks a finished kernel's names and types, so that a skeleton's mistake is reported in its own
// terms and not as an error from NVRTC.
#include "base/integer.h"
#include "codegen/kernel/builder.h"
#include "codegen/kernel/walk.h"

typedef struct {
  Arena *arena;
  Table visible; // local symbols, and memories that are not global
  const char *problem;
} Verifier;

static void require(Verifier *verifier, bool holds, const char *subject, const char *complaint) {
  if (!holds && !verifier->problem)
    verifier->problem = text_format(verifier->arena, "`%s` %s", subject, complaint);
}

static void set_visible(Verifier *verifier, const void *thing, bool is_visible) {
  if (thing) table_put_pointer(&verifier->visible, thing, is_visible ? thing : NULL);
}

static void check_poly(const Poly *poly, void *context) {
  Verifier *verifier = context;
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    require(verifier, symbol_is_host(symbol) || table_get_pointer(&verifier->visible, symbol),
            symbol->name, "is used where it has no value");
  }
}

static bool is_plain(const Value *value) {
  if (value->kind == VALUE_ELEMENT)
    return value->element.indices.count == value->element.memory->rank;
  return value->kind != VALUE_ADDRESS && value->kind != VALUE_TENSOR_MAP;
}

static void check_operation(Verifier *verifier, const Value *value) {
  const OpInfo *info = op_info(value->op);
  const Value *const *operands = value->operands.items;
  if (info->class == OP_CLASS_BITCAST) {
    require(verifier, type_bytes(operands[1]->type) == type_bytes(value->type), info->name,
            "changes the width");
    return;
  }
  int first = value->op == OP_SELECT;
  Type type = operands[first]->type;
  bool has_count =
      info->class == OP_CLASS_SHIFT || value->op == OP_POW_INT || value->op == OP_PHILOX;
  require(verifier, !first || operands[0]->type == TYPE_BOOL, info->name, "needs a bool");
  require(verifier, first || type == TYPE_BOOL || type == type_widened(type), info->name,
          "is applied to a type that has no arithmetic");
  for (int i = first + 1; i < info->arity; i++)
    require(verifier, has_count ? type_is_integer(operands[i]->type) : operands[i]->type == type,
            info->name, "has operands of different types");
}

static void check_value(const Value *value, void *context) {
  Verifier *verifier = context;
  if (value->kind == VALUE_APPLY) check_operation(verifier, value);
  for (int i = 0; value->kind != VALUE_CALL && i < value->operands.count; i++)
    require(verifier, is_plain(value->operands.items[i]), "an operand", "is no single value");
  if (value->kind != VALUE_ELEMENT && value->kind != VALUE_ADDRESS) return;
  const Memory *memory = value->element.memory;
  require(verifier, memory->space == SPACE_GLOBAL || table_get_pointer(&verifier->visible, memory),
          memory->name, "is used outside its block");
}

static void check_move(Verifier *verifier, const Instruction *instruction) {
  const Value *to = instruction->move.to, *from = instruction->move.from;
  const Memory *memory = to->element.memory;
  bool is_copy = instruction->kind == INSTRUCTION_COPY;
  bool rounds =
      is_copy && from->type == TYPE_F32 && (to->type == TYPE_F16 || to->type == TYPE_BF16);
  require(verifier, to->type == from->type || rounds, memory->name, "is given another type");
  require(verifier, is_plain(to) && is_plain(from), memory->name, "is moved with too few indices");
  int bytes = instruction->move.count * type_bytes(to->type);
  require(verifier, int_is_power_of_two(bytes) && bytes <= 16, memory->name,
          "is copied in a size that no access has");
  if (instruction->kind == INSTRUCTION_ATOMIC)
    require(verifier,
            memory->space != SPACE_REGISTER && to->type == type_widened(to->type) &&
                !monoid_finds_index(instruction->move.monoid),
            memory->name, "cannot take this atomic");
}

static const void *thing_defined(const Instruction *instruction) {
  if (instruction->kind == INSTRUCTION_DECLARE) return instruction->declare.memory;
  if (instruction->kind == INSTRUCTION_INDEX) return instruction->index.symbol;
  return instruction->kind == INSTRUCTION_CALL ? instruction->call.result : NULL;
}

static void check_block(Verifier *verifier, const Block *block);

static void check_instruction(Verifier *verifier, const Instruction *instruction) {
  walk_instruction(instruction,
                   &(Visitor){.value = check_value, .poly = check_poly, .context = verifier});
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE: {
    const Memory *memory = instruction->declare.memory;
    require(verifier,
            !instruction->declare.value || instruction->declare.value->type == memory->type,
            memory->name, "starts as another type");
    break;
  }
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY:
  case INSTRUCTION_ATOMIC: check_move(verifier, instruction); break;
  case INSTRUCTION_FOR: {
    const Symbol *counter = instruction->loop.counter;
    require(verifier, !table_get_pointer(&verifier->visible, counter), counter->name,
            "counts a loop inside its own");
    set_visible(verifier, counter, true);
    check_block(verifier, &instruction->loop.body);
    set_visible(verifier, counter, false);
    break;
  }
  case INSTRUCTION_IF:
    require(verifier, instruction->branch.condition->type == TYPE_BOOL, "if", "needs a bool");
    check_block(verifier, &instruction->branch.yes);
    check_block(verifier, &instruction->branch.no);
    break;
  case INSTRUCTION_INDEX:
  case INSTRUCTION_CALL:
  case INSTRUCTION_BARRIER:
  case INSTRUCTION_FAULT:
  case INSTRUCTION_RETURN:
  case INSTRUCTION_COMMENT: break;
  }
}

static void check_block(Verifier *verifier, const Block *block) {
  for (int i = 0; i < block->count; i++) {
    check_instruction(verifier, block->items[i]);
    set_visible(verifier, thing_defined(block->items[i]), true);
  }
  for (int i = 0; i < block->count; i++)
    set_visible(verifier, thing_defined(block->items[i]), false);
}

const char *kernel_verify(Arena *arena, const Kernel *kernel) {
  Verifier verifier = {arena, .visible = {.arena = arena}};
  for (int d = 0; d < 3; d++) {
    set_visible(&verifier, kernel->thread_index[d], true);
    set_visible(&verifier, kernel->block_index[d], true);
    require(&verifier, poly_is_host(kernel->shape.grid[d]), "the grid", "is unknown to the host");
  }
  for (int i = 0; i < kernel->shared.count; i++)
    set_visible(&verifier, kernel->shared.items[i], true);
  for (int i = 0; i < kernel->constant_arrays.count; i++)
    set_visible(&verifier, kernel->constant_arrays.items[i], true);
  for (int i = 0; i < kernel->tables.count; i++)
    set_visible(&verifier, kernel->tables.items[i], true);
  check_block(&verifier, &kernel->body);
  return verifier.problem;
}
