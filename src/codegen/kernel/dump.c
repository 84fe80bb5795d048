// Writes a Module's launch list and Kernel IR as text, for people who work on the compiler. Unlike
// the CUDA, it shows names as lowering gave them, and operations as the language means them.
#include <inttypes.h>

#include "codegen/codegen.h"
#include "codegen/kernel/kernel.h"
#include "ir/scalar.h"

static void indent(Text *out, int depth) { text_printf(out, "%*s", 2 * depth, ""); }

static void add_polys(Text *out, const char *brackets, const Poly *const *polys, int count) {
  for (int i = 0; i < count; i++)
    text_printf(out, "%.*s%s", i ? 2 : 1, i ? ", " : brackets, poly_text(polys[i]));
  if (count) text_add(out, brackets + 1);
}

static void add_value(Text *out, const Value *value) {
  switch (value->kind) {
  case VALUE_CONSTANT: text_add(out, scalar_text(out->arena, value->constant)); return;
  case VALUE_INDEX: text_add(out, poly_text(value->index)); return;
  case VALUE_SCALAR: text_add(out, value->scalar->name); return;
  case VALUE_TENSOR_MAP: text_add(out, value->tensor_map.name); return;
  case VALUE_ADDRESS:
  case VALUE_ELEMENT:
    text_printf(out, "%s%s", value->kind == VALUE_ADDRESS ? "&" : "", value->element.memory->name);
    add_polys(out, "[]", value->element.indices.items, value->element.indices.count);
    return;
  case VALUE_APPLY: text_add(out, op_info(value->op)->name); break;
  case VALUE_CAST: text_add(out, type_name(value->type)); break;
  case VALUE_CALL:
    text_add(out, value->call.name);
    add_polys(out, "<>", value->call.template_arguments.items,
              value->call.template_arguments.count);
    break;
  }
  text_add(out, "(");
  for (int i = 0; i < value->operands.count; i++) {
    text_add(out, i ? ", " : "");
    add_value(out, value->operands.items[i]);
  }
  text_add(out, ")");
}

static void add_memory(Text *out, const char *keyword, const Memory *memory) {
  text_printf(out, "%s %s: %s", keyword, memory->name, type_name(memory->type));
  add_polys(out, "[]", memory->dims, memory->rank);
}

static void add_after(Text *out, const char *before, const Value *value) {
  if (!value) return;
  text_add(out, before);
  add_value(out, value);
}

static void add_instruction(Text *out, const Instruction *instruction) {
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE:
    add_memory(out, instruction->declare.memory->is_written ? "var" : "let",
               instruction->declare.memory);
    add_after(out, " = ", instruction->declare.value);
    break;
  case INSTRUCTION_INDEX:
    text_printf(out, "index %s", instruction->index.symbol->name);
    add_after(out, " = ", instruction->index.value);
    break;
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY:
  case INSTRUCTION_ATOMIC:
    if (instruction->kind == INSTRUCTION_COPY)
      text_printf(out, "copy %d ", instruction->move.count);
    if (instruction->kind == INSTRUCTION_ATOMIC)
      text_printf(out, "atomic %s ", monoid_name(instruction->move.monoid));
    add_value(out, instruction->move.to);
    add_after(out, " = ", instruction->move.from);
    break;
  case INSTRUCTION_CALL:
    if (instruction->call.result) add_memory(out, "let", instruction->call.result);
    add_after(out, instruction->call.result ? " = call " : "call ", instruction->call.call);
    break;
  case INSTRUCTION_FOR:
    text_printf(out, "for %s in %s..%s step %s%s", instruction->loop.counter->name,
                poly_text(instruction->loop.start), poly_text(instruction->loop.end),
                poly_text(instruction->loop.step),
                instruction->loop.unroll == UNROLL_FULLY ? " unrolled" : "");
    break;
  case INSTRUCTION_IF: add_after(out, "if ", instruction->branch.condition); break;
  case INSTRUCTION_BARRIER: text_add(out, "barrier"); break;
  case INSTRUCTION_FAULT: text_printf(out, "fault %d", instruction->fault_site); break;
  case INSTRUCTION_RETURN: text_add(out, "return"); break;
  case INSTRUCTION_COMMENT: text_printf(out, "# %s", instruction->comment); break;
  }
}

static void add_block(Text *out, const Block *block, int depth) {
  for (int i = 0; i < block->count; i++) {
    const Instruction *instruction = block->items[i];
    if (instruction->kind == INSTRUCTION_COMMENT && !*instruction->comment) continue;
    indent(out, depth);
    add_instruction(out, instruction);
    text_add(out, "\n");
    if (instruction->kind == INSTRUCTION_FOR) add_block(out, &instruction->loop.body, depth + 1);
    if (instruction->kind != INSTRUCTION_IF) continue;
    add_block(out, &instruction->branch.yes, depth + 1);
    if (instruction->branch.no.count) text_printf(out, "%*selse\n", 2 * depth, "");
    add_block(out, &instruction->branch.no, depth + 1);
  }
}

static void add_kernel(Text *out, const Kernel *kernel) {
  text_printf(out, "\nkernel %s\n", kernel->shape.name);
  for (int i = 0; i < kernel->constants.count; i++) {
    const Symbol *symbol = kernel->constants.items[i];
    text_printf(out, "  const %s = %" PRId64 "\n", symbol->name, poly_interval(symbol->poly).low);
  }
  for (int i = 0; i < kernel->shared.count; i++) {
    add_memory(out, "  shared", kernel->shared.items[i]);
    text_printf(out, " at %d\n", kernel->shared.items[i]->shared_offset);
  }
  add_block(out, &kernel->body, 1);
}

// ---- The launch list ----

static const char *address_text(Arena *arena, Address address) {
  const char *base = address.array ? address.array->name : "scratch";
  if (!address.offset || poly_equals_int(address.offset, 0)) return base;
  return text_format(arena, "%s + %s", base, poly_text(address.offset));
}

static const char *argument_text(Arena *arena, const LaunchArgument *argument) {
  switch (argument->kind) {
  case ARGUMENT_POINTER: return address_text(arena, argument->pointer);
  case ARGUMENT_INDEX:
    return text_format(arena, "%s(%s)", type_name(argument->index.type),
                       poly_text(argument->index.value));
  case ARGUMENT_DIVISOR: return text_format(arena, "divisor(%s)", poly_text(argument->divisor));
  case ARGUMENT_SCALAR: return argument->scalar->name;
  case ARGUMENT_TENSOR_MAP:
    return text_format(arena, "map(%s)", address_text(arena, argument->tensor_map->base));
  case ARGUMENT_FAULT: break;
  }
  return "fault";
}

static void add_launch(Text *out, const Launch *launch) {
  text_printf(out, "launch %s(", launch->name);
  for (int i = 0; i < launch->arguments.count; i++)
    text_printf(out, "%s%s", i ? ", " : "", argument_text(out->arena, &launch->arguments.items[i]));
  text_add(out, ") grid");
  add_polys(out, "()", launch->grid, 3);
  text_printf(out, " block(%d, %d, %d) shared(%d) cluster(%d)\n", launch->block[0],
              launch->block[1], launch->block[2], launch->shared_bytes, launch->cluster);
}

static void add_steps(Text *out, const StepList *steps, int depth) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    indent(out, depth);
    switch (step->kind) {
    case STEP_LAUNCH: add_launch(out, &step->launch); break;
    case STEP_ZERO:
      text_printf(out, "zero %s bytes at %s\n", poly_text(step->zero.bytes),
                  address_text(out->arena, step->zero.at));
      break;
    case STEP_SET_CONSTANT:
      text_printf(out, "set %s from %s\n", step->constant.name,
                  address_text(out->arena, step->constant.from));
      break;
    case STEP_LOOP:
      text_printf(out, "for %s in %s..%s\n", step->loop.var->name, poly_text(step->loop.start),
                  poly_text(step->loop.end));
      add_steps(out, &step->loop.body, depth + 1);
      break;
    }
  }
}

static void add_condition(Text *out, const Condition *condition) {
  text_printf(out, "  %s %s is %s", condition->is_required ? "requires" : "planned as if",
              poly_text(condition->value), condition->holds ? "" : "not ");
  if (condition->kind == CONDITION_MULTIPLE)
    text_printf(out, "a multiple of %" PRId64 "\n", condition->divisor);
  else
    text_printf(out, "from %" PRId64 " to %" PRId64 "\n", condition->low, condition->high);
}

void module_print(const Module *module, Text *out) {
  const LaunchList *list = &module->launches;
  text_add(out, "launches\n");
  for (int i = 0; i < list->conditions.count; i++) add_condition(out, &list->conditions.items[i]);
  for (int i = 0; i < list->bounds_tests.count; i++) {
    const BoundsTest *test = &list->bounds_tests.items[i];
    text_printf(out, "  test %s axis %d: %s to %s within %s\n", access_name(&test->access),
                test->access.axis, poly_text(test->low), poly_text(test->high),
                poly_text(test->dimension));
  }
  text_printf(out, "  scratch %s\n", poly_text(list->scratch_bytes));
  add_steps(out, &list->steps, 1);
  for (int i = 0; i < module->kernels.count; i++) add_kernel(out, module->kernels.items[i]);
}
