// The CUDA compiler inlines every use of a maths function, and a sine is a few hundred instructions
// with its rare paths. Unrolled hundreds of times, it takes tens of seconds to compile and outgrows
// the instruction cache. Such a kernel calls one copy instead: `hd_outlined<sinf>(x)`.
#include <string.h>

#include "base/integer.h"
#include "codegen/cuda/printer.h"
#include "codegen/kernel/walk.h"

// A copy adds up to 70 ms to a compilation.
enum { MOST_INLINED = 64 };

// Floats' `%` and `//` are built on fmod. An f64 function is twice as long as its cost says.
static bool is_long_function(const Value *value) {
  if (value->kind != VALUE_APPLY || !type_is_float(value->type)) return false;
  const OpInfo *info =
      op_info(value->op == OP_MOD || value->op == OP_FLOOR_DIV ? OP_FMOD : value->op);
  return info->class == OP_CLASS_FLOAT &&
         info->cost * (value->type == TYPE_F64 ? 2 : 1) >= op_info(OP_SIN)->cost;
}

static void count_value(const Value *value, void *count) {
  *(double *)count += is_long_function(value);
}

static double copies_of_body(const Instruction *loop) {
  if (loop->loop.unroll != UNROLL_FULLY) return (double)int_max(loop->loop.unroll, 1);
  int64_t span, step;
  bool is_known = poly_is_int(poly_sub(loop->loop.end, loop->loop.start), &span) &&
                  poly_is_int(loop->loop.step, &step);
  return is_known ? (double)int_ceil_div(span, step) : 1;
}

static double count_copies(const Block *block) {
  double count = 0;
  for (int i = 0; i < block->count; i++) {
    const Instruction *instruction = block->items[i];
    walk_instruction(instruction, &(Visitor){.value = count_value, .context = &count});
    if (instruction->kind == INSTRUCTION_FOR)
      count += copies_of_body(instruction) * count_copies(&instruction->loop.body);
    if (instruction->kind == INSTRUCTION_IF)
      count += count_copies(&instruction->branch.yes) + count_copies(&instruction->branch.no);
  }
  return count;
}

bool outlining_is_needed(const Kernel *kernel) {
  return count_copies(&kernel->body) > MOST_INLINED;
}

Code outlining_apply(const Printer *printer, const Value *value, Code call) {
  if (!printer->is_outlining || !is_long_function(value)) return call;
  int name = (int)strcspn(call.text, "(");
  call.text = text_format(printer->arena, "hd_outlined<%.*s>%s", name, call.text, call.text + name);
  return call;
}
