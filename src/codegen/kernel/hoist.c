// Moves the loads of a kernel's inputs above its wait for the launch before. No launch of a call
// writes an input, and the first does not start early, so they are there to be read.
//
//   wait                      w = W[i, o]
//   x = X[i]           ->     wait
//   w = W[i, o]               x = X[i]
//   sum += x * w              sum += x * w
#include "codegen/kernel/builder.h"
#include "codegen/kernel/walk.h"

// What one instruction does, with the blocks inside it.
typedef struct {
  Arena *arena;
  const Table
      *late; // what the instructions that stay have defined, or may change or need unchanged
  LIST(const void *) claims; // what it would add to that
  LIST(Memory *) inputs;
  int shared_elements, shared_targets; // that it names, and those of them that it only stores to
  bool is_held_back, ends_search;
} Survey;

static bool is_input(const Memory *memory) {
  return memory->address.array && memory->address.array->role == ARRAY_INPUT;
}

static bool is_shared_element(const Value *value) {
  return value->kind == VALUE_ELEMENT && value->element.memory->space == SPACE_SHARED;
}

static void survey_memory(Survey *survey, Memory *memory) {
  survey->is_held_back |= table_get_pointer(survey->late, memory) != NULL;
  if (memory->space == SPACE_GLOBAL || memory->space == SPACE_CONSTANT) {
    if (is_input(memory)) LIST_PUSH(survey->arena, &survey->inputs, memory);
    survey->is_held_back |= !is_input(memory);
  } else if (!memory->definition) {
    LIST_PUSH(survey->arena, &survey->claims, memory);
  }
}

static void survey_value(const Value *value, void *context) {
  Survey *survey = context;
  survey->is_held_back |= value->kind == VALUE_TENSOR_MAP;
  survey->shared_elements += is_shared_element(value);
  if (value->kind == VALUE_ELEMENT || value->kind == VALUE_ADDRESS)
    survey_memory(survey, value->element.memory);
}

static void survey_poly(const Poly *poly, void *context) {
  Survey *survey = context;
  for (int i = 0; i < poly->symbols.count; i++)
    survey->is_held_back |= table_get_pointer(survey->late, poly->symbols.items[i]) != NULL;
}

// Such a call copies or prefetches. Any other may be a step of some protocol.
static bool is_about_input(const Value *call) {
  for (int i = 0; i < call->operands.count; i++) {
    const Value *operand = call->operands.items[i];
    if (operand->kind == VALUE_ADDRESS && is_input(operand->element.memory)) return true;
  }
  return false;
}

static void survey_instruction(const Instruction *instruction, void *context) {
  Survey *survey = context;
  const void *defined = NULL;
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE: defined = instruction->declare.memory; break;
  case INSTRUCTION_INDEX: defined = instruction->index.symbol; break;
  case INSTRUCTION_CALL:
    defined = instruction->call.result;
    survey->is_held_back |= !is_about_input(instruction->call.call);
    break;
  case INSTRUCTION_FAULT: survey->is_held_back = true; break;
  // Loads may rely on a return before them. Past a barrier they would hold registers for too long.
  case INSTRUCTION_RETURN:
  case INSTRUCTION_BARRIER: survey->ends_search = true; break;
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY: survey->shared_targets += is_shared_element(instruction->move.to); break;
  case INSTRUCTION_ATOMIC:
  case INSTRUCTION_FOR:
  case INSTRUCTION_IF:
  case INSTRUCTION_COMMENT: break;
  }
  if (defined) LIST_PUSH(survey->arena, &survey->claims, defined);
}

static Survey survey_of(Arena *arena, Instruction *instruction, const Table *late) {
  Survey survey = {arena, .late = late};
  walk_block(&(Block){&instruction, 1, 0},
             &(Visitor){survey_instruction, survey_value, survey_poly, &survey});
  // A load from shared memory may rely on a call that names none, such as a wait for copies.
  survey.is_held_back |= survey.shared_elements > survey.shared_targets;
  return survey;
}

// For each instruction from `first` on, whether it may run before those that may not. Returns the
// place after the last such that reads an input. `loaded` learns those inputs.
static int find_early(Arena *arena, const Block *body, int first, bool *is_early, Table *loaded) {
  Table late = {.arena = arena};
  int end = first;
  for (int at = first; at < body->count; at++) {
    Survey survey = survey_of(arena, body->items[at], &late);
    if (survey.ends_search) break;
    is_early[at] = !survey.is_held_back;
    for (int i = 0; is_early[at] && i < survey.inputs.count; i++) {
      table_put_pointer(loaded, survey.inputs.items[i], body);
      survey.inputs.items[i]->may_alias = true; // or ptxas would move the loads back
      end = at + 1;
    }
    for (int i = 0; !is_early[at] && i < survey.claims.count; i++)
      table_put_pointer(&late, survey.claims.items[i], body);
  }
  // A comment goes with what follows it.
  for (int at = end - 2; at >= first; at--)
    if (body->items[at]->kind == INSTRUCTION_COMMENT) is_early[at] = is_early[at + 1];
  return end;
}

// Only prefetches stand before the wait. Those of what is now loaded there are dropped.
void kernel_hoist_input_loads(Arena *arena, Kernel *kernel, const Instruction *wait) {
  const Block *body = &kernel->body;
  Block order = {0};
  Table loaded = {.arena = arena};
  int start = 0;
  while (body->items[start] != wait) start++;
  bool *is_early = NEW_ARRAY(arena, bool, body->count);
  int end = find_early(arena, body, start + 1, is_early, &loaded);
  for (int at = 0; at < start; at++) {
    Survey survey = survey_of(arena, body->items[at], &loaded);
    is_early[at] = !survey.inputs.count || !table_get_pointer(&loaded, survey.inputs.items[0]);
  }
  for (int at = 0; at < end; at++)
    if (is_early[at]) LIST_PUSH(arena, &order, body->items[at]);
  for (int at = start; at < body->count; at++)
    if (at >= end || !is_early[at]) LIST_PUSH(arena, &order, body->items[at]);
  kernel->body = order;
}
