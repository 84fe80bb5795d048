// Starts and finishes a kernel, and builds its blocks and statements. A block that provably runs
// once or never is still opened and closed, so that callers need not know, but leaves no trace.
#include "codegen/kernel/builder.h"
#include "codegen/kernel/walk.h"

#include <assert.h>
#include <stdio.h>

#include "base/integer.h"

static Frame *innermost(const Builder *b) { return &b->frames.items[b->frames.count - 1]; }

static const Symbol *create_counter(Builder *b, const char *name, const Poly *start,
                                    const Poly *end, int64_t multiple_of, int64_t ceiling) {
  return symbol_create(b->algebra, (Symbol){SYMBOL_LOCAL, name, start, poly_add_int(end, -1),
                                            .multiple_of = multiple_of, .ceiling = ceiling});
}

Builder *builder_create(Algebra *algebra, const Target *target, KernelShape shape) {
  static const char *const blocks[] = {"blockIdx.x", "blockIdx.y", "blockIdx.z"};
  static const char *const threads[] = {"threadIdx.x", "threadIdx.y", "threadIdx.z"};
  Arena *arena = algebra_arena(algebra);
  Builder *b = NEW(arena, Builder);
  Kernel *kernel = NEW(arena, Kernel);
  *b = (Builder){arena, algebra, target, kernel, .constants = {.arena = arena}};
  PolyList *facts = NEW(arena, PolyList);
  for (int i = 0; i < shape.facts.count; i++) LIST_PUSH(arena, facts, shape.facts.items[i]);
  LIST_PUSH(arena, &b->frames, (Frame){.block = &kernel->body, .facts = facts});
  for (int d = 0; d < 3; d++) {
    if (!shape.grid[d]) shape.grid[d] = build_int(b, 1);
    kernel->block_index[d] =
        create_counter(b, blocks[d], build_int(b, 0), shape.grid[d], 1, INT32_MAX - 1);
    // An empty grid is never launched.
    build_assume(b, poly_add_int(shape.grid[d], -1));
  }
  for (int d = 0; d < 3; d++) {
    if (!shape.block[d]) shape.block[d] = 1;
    kernel->thread_index[d] =
        create_counter(b, threads[d], build_int(b, 0), build_int(b, shape.block[d]), 1, 0);
  }
  shape.facts = *builder_facts(b);
  shape.cluster = (int)int_max(shape.cluster, 1);
  kernel->shape = shape;
  return b;
}

static void note_overflow(const Poly *poly, void *kernel) {
  ((Kernel *)kernel)->has_overflow |= poly_overflowed(poly);
}

const Kernel *builder_finish(Builder *b) {
  assert(b->frames.count == 1 && "a block was left open");
  Kernel *kernel = b->kernel;
  kernel_prune(b->arena, kernel);
  if (b->wait) kernel_hoist_input_loads(b->arena, kernel, b->wait);
  kernel->has_dynamic_shared = kernel->shared_bytes > STATIC_SHARED_LIMIT;
  kernel_find_parameters(b->arena, kernel);
  walk_block(&kernel->body, &(Visitor){NULL, NULL, note_overflow, kernel});
  const char *problem = kernel_verify(b->arena, kernel);
  if (problem) fprintf(stderr, "%s: %s\n", kernel->shape.name, problem);
  assert(!problem && "a skeleton built a malformed kernel");
  return kernel;
}

Algebra *builder_algebra(const Builder *b) { return b->algebra; }
Arena *builder_arena(const Builder *b) { return b->arena; }
const PolyList *builder_facts(const Builder *b) { return innermost(b)->facts; }

Instruction *builder_append(Builder *b, Instruction instruction) {
  instruction.facts = builder_facts(b);
  Instruction *copy = arena_copy(b->arena, &instruction, 1, sizeof instruction);
  LIST_PUSH(b->arena, innermost(b)->block, copy);
  return copy;
}

void build_assume(Builder *b, const Poly *fact) {
  if (poly_interval(fact).low >= 0 || poly_overflowed(fact)) return;
  const PolyList *old = builder_facts(b);
  PolyList *facts = NEW(b->arena, PolyList);
  *facts = (PolyList){NEW_ARRAY(b->arena, const Poly *, old->count + 1), 0, old->count + 1};
  for (int i = 0; i < old->count; i++)
    if (old->items[i] != fact) facts->items[facts->count++] = old->items[i];
  facts->items[facts->count++] = fact;
  innermost(b)->facts = facts;
}

// ---- Statements ----

static void build_move(Builder *b, InstructionKind kind, const Value *to, const Value *from,
                       int count, Monoid monoid) {
  assert(to->kind == VALUE_ELEMENT && !to->element.memory->definition);
  to->element.memory->is_written = true;
  builder_append(b, (Instruction){kind, .move = {to, from, count, monoid}});
}

void build_store(Builder *b, const Value *element, const Value *value) {
  if (element != value) build_move(b, INSTRUCTION_STORE, element, value, 1, MONOID_SUM);
}

static void align_for_copy(const Value *element, int count) {
  Memory *memory = element->element.memory;
  memory->alignment =
      (int)int_max(memory->alignment, int_min(count * type_bytes(memory->type), 16));
}

void build_copy(Builder *b, const Value *to, const Value *from, int count) {
  if (count == 1) {
    build_store(b, to, value_cast(b, from, to->type));
    return;
  }
  assert(from->kind == VALUE_ELEMENT);
  align_for_copy(to, count);
  align_for_copy(from, count);
  build_move(b, INSTRUCTION_COPY, to, from, count, MONOID_SUM);
}

void build_atomic(Builder *b, Monoid monoid, const Value *element, const Value *value) {
  build_move(b, INSTRUCTION_ATOMIC, element, value, 1, monoid);
}

static bool is_read_only(const Memory *memory) {
  const Array *array = memory->address.array;
  return memory->definition || memory->table || memory->space == SPACE_CONSTANT ||
         (array && array->role == ARRAY_INPUT);
}

static void append_call(Builder *b, const Value *call, Memory *result) {
  for (int i = 0; i < call->operands.count; i++) {
    const Value *argument = call->operands.items[i];
    if (argument->kind != VALUE_ELEMENT && argument->kind != VALUE_ADDRESS) continue;
    if (!is_read_only(argument->element.memory)) argument->element.memory->is_written = true;
  }
  builder_append(b, (Instruction){INSTRUCTION_CALL, .call = {call, result}});
}

void build_call(Builder *b, const char *name, PolyList template_arguments, ValueList arguments) {
  append_call(b, value_call(b, TYPE_BOOL, name, template_arguments, arguments), NULL);
}

const Value *build_call_result(Builder *b, const char *result_name, const Value *call) {
  assert(call->kind == VALUE_CALL);
  Memory *result = NEW(b->arena, Memory);
  *result = (Memory){SPACE_REGISTER, result_name, call->type, .definition = call};
  append_call(b, call, result);
  return value_element(b, result, NO_POLYS);
}

void build_barrier(Builder *b) { builder_append(b, (Instruction){.kind = INSTRUCTION_BARRIER}); }

void build_fault(Builder *b, int site) {
  builder_append(b, (Instruction){INSTRUCTION_FAULT, .fault_site = site});
}

void build_comment(Builder *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(b->arena, format, arguments);
  va_end(arguments);
  builder_append(b, (Instruction){INSTRUCTION_COMMENT, .comment = text});
}

void build_blank_line(Builder *b) {
  builder_append(b, (Instruction){INSTRUCTION_COMMENT, .comment = ""});
}

// De Morgan's law keeps an early return readable: `if (i >= M || j >= N) return;`.
static const Value *negation(Builder *b, const Value *condition) {
  if (condition->kind != VALUE_APPLY || condition->op != OP_AND)
    return value_unary(b, OP_NOT, condition);
  const Value *first = negation(b, condition->operands.items[0]);
  return value_binary(b, OP_OR, first, negation(b, condition->operands.items[1]));
}

void build_return_unless(Builder *b, const Value *condition) {
  condition = builder_decide(b, condition);
  build_if(b, negation(b, condition));
  builder_append(b, (Instruction){.kind = INSTRUCTION_RETURN});
  build_end(b);
  builder_learn(b, condition, true);
}

void build_wait_for_previous(Builder *b) {
  build_return_unless(b, value_call(b, TYPE_BOOL, "hd_wait_for_previous", NO_POLYS, NO_VALUES));
  b->wait = b->kernel->body.items[b->kernel->body.count - 1];
  build_blank_line(b);
}

// ---- Blocks ----

static void open_block(Builder *b, Frame frame) {
  if (!frame.block) frame.block = NEW(b->arena, Block);
  frame.facts = builder_facts(b);
  LIST_PUSH(b->arena, &b->frames, frame);
}

void build_end(Builder *b) {
  assert(b->frames.count > 1 && "no block is open");
  Frame frame = b->frames.items[--b->frames.count];
  for (int i = 0; frame.fate == FATE_SPLICED && i < frame.block->count; i++)
    LIST_PUSH(b->arena, innermost(b)->block, frame.block->items[i]);
}

void build_if(Builder *b, const Value *condition) {
  condition = builder_decide(b, condition);
  Frame frame = {.fate = value_is_true(condition)    ? FATE_SPLICED
                         : value_is_false(condition) ? FATE_DROPPED
                                                     : FATE_KEPT,
                 .condition = condition};
  if (frame.fate == FATE_KEPT) {
    frame.owner = builder_append(b, (Instruction){INSTRUCTION_IF, .branch.condition = condition});
    frame.block = &frame.owner->branch.yes;
  }
  open_block(b, frame);
  builder_learn(b, condition, true);
}

void build_while(Builder *b, const Value *condition) {
  const Value *opposite = negation(b, builder_decide(b, condition));
  build_if(b, condition);
  if (innermost(b)->owner) innermost(b)->owner->branch.ends_loop = opposite;
}

void build_rarely(Builder *b, const Value *condition) {
  build_if(b, condition);
  if (innermost(b)->owner) innermost(b)->owner->branch.is_rare = true;
}

void build_else(Builder *b) {
  Frame yes = *innermost(b);
  assert(yes.condition && "an else needs an if");
  build_end(b);
  open_block(b, yes.owner
                    ? (Frame){.block = &yes.owner->branch.no}
                    : (Frame){.fate = yes.fate == FATE_SPLICED ? FATE_DROPPED : FATE_SPLICED});
  builder_learn(b, yes.condition, false);
}

bool build_both(Builder *b, const Value *condition, int copy) {
  bool is_wanted = copy < (value_is_true(condition) ? 1 : 2);
  if (!is_wanted)
    build_end(b);
  else if (copy)
    build_else(b);
  else
    build_if(b, condition);
  return is_wanted;
}

static void open_loop(Builder *b, const Symbol *counter, const Poly *end, const Poly *step,
                      int unroll) {
  Instruction *loop = builder_append(
      b, (Instruction){INSTRUCTION_FOR, .loop = {counter, counter->low, end, step, unroll, {0}}});
  open_block(b, (Frame){.block = &loop->loop.body, .owner = loop});
}

static int64_t common_divisor(const Poly *start, const Poly *step) {
  const int64_t limit = 1 << 20;
  int64_t stride = 0;
  if (poly_is_int(step, &stride) && poly_equals_int(poly_mod(start, step), 0)) return stride;
  return int_min(poly_alignment(start, limit), poly_alignment(step, limit));
}

const Poly *build_for(Builder *b, const char *name, const Poly *start, const Poly *end,
                      const Poly *step, int unroll) {
  if (poly_proves_at_most(end, poly_add(start, step), builder_facts(b))) {
    build_if(b, value_less(b, start, end));
    return start;
  }
  bool is_short = poly_proves_at_most(end, build_int(b, SHORT_LOOP), builder_facts(b));
  const Symbol *counter =
      create_counter(b, name, start, end, common_divisor(start, step), is_short ? SHORT_LOOP : 0);
  open_loop(b, counter, end, step, unroll);
  // Proved once here, this spares a long search at every use of the counter.
  const Poly *room = poly_sub(build_int(b, INT32_MAX), poly_add(counter->poly, step));
  if (poly_proves_not_negative(room, builder_facts(b))) build_assume(b, room);
  return counter->poly;
}

const Poly *build_slot(Builder *b, const char *name, const Poly *extent) {
  assert(poly_is_int(extent, NULL));
  if (poly_equals_int(extent, 1)) return build_int(b, 0);
  return create_counter(b, name, build_int(b, 0), extent, 1, 0)->poly;
}

void build_for_slot(Builder *b, const Poly *slot) {
  const Symbol *counter = poly_as_symbol(slot);
  if (!counter) {
    open_block(b, (Frame){.fate = FATE_SPLICED});
  } else if (poly_interval(counter->high).high < 0) {
    open_block(b, (Frame){.fate = FATE_DROPPED});
  } else {
    open_loop(b, counter, poly_add_int(counter->high, 1), build_int(b, 1), UNROLL_FULLY);
  }
}
