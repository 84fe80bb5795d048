// The Kernel IR's instructions in CUDA.
#include <string.h>

#include "codegen/cuda/printer.h"
#include "codegen/kernel/width.h"

const char *cuda_dimensions(Printer *printer, const Memory *memory) {
  Text text = {.arena = printer->arena};
  for (int axis = 0; axis < memory->rank; axis++) {
    // C has no empty arrays.
    bool is_empty = poly_interval(memory->dims[axis]).high < 1;
    text_printf(&text, "[%s]",
                is_empty ? "1" : cuda_index(printer, memory->dims[axis], INDEX_SIGNED).text);
  }
  return text_string(&text);
}

// ---- Declarations ----

static void print_array(Printer *printer, const Memory *memory, const Value *first) {
  Arena *arena = printer->arena;
  bool is_zero = first && first->kind == VALUE_CONSTANT && !first->constant.u;
  Code value =
      first && !is_zero ? code_as(arena, cuda_value(printer, first), first->type) : (Code){0};
  const char *alignment = memory->alignment > type_bytes(memory->type)
                              ? text_format(arena, "alignas(%d) ", memory->alignment)
                              : "";
  const char *name = printer_name(printer, memory, memory->name, memory->type);
  print_line(printer, "%s%s %s%s%s;", alignment, cuda_type(memory->type), name,
             cuda_dimensions(printer, memory), is_zero ? " = {}" : "");
  if (value.text) print_line(printer, "hd_fill(%s, %s);", name, value.text);
}

static void print_variable(Printer *printer, const Memory *memory, const Value *first) {
  Code value = first ? cuda_value(printer, first) : (Code){0};
  const char *name = printer_name(printer, memory, memory->name, memory->type);
  bool is_const = first && !memory->is_written;
  if (is_const && !type_is_float(memory->type))
    printer_bind(printer, memory,
                 code_within(printer_code(printer, memory), value.low, value.high));
  print_line(printer, "%s%s %s%s%s;", is_const ? "const " : "", cuda_type(memory->type), name,
             first ? " = " : "", first ? value.text : "");
}

static void print_index(Printer *printer, const Symbol *symbol, const Value *value) {
  Code code = value->kind == VALUE_INDEX ? cuda_index(printer, value->index, INDEX_NATURAL)
                                         : cuda_value(printer, value);
  bool is_int = type_bytes(code.type) < 8 || index_fits_int(symbol->poly, printer->facts);
  Type type = is_int ? TYPE_I32 : TYPE_I64;
  print_line(printer, "const %s %s = %s;", cuda_type(type),
             printer_name(printer, symbol, symbol->name, type), code.text);
}

// ---- Statements of one line ----

static const char *store_text(Printer *printer, const Value *to, const Value *from) {
  Arena *arena = printer->arena;
  const char *target = cuda_value(printer, to).text;
  bool has_operator = from->kind == VALUE_APPLY && from->operands.items[0]->kind == VALUE_ELEMENT &&
                      (from->op == OP_ADD || from->op == OP_SUB || from->op == OP_MUL) &&
                      (type_is_float(to->type) || !type_is_signed(to->type));
  if (has_operator && text_equal(target, cuda_value(printer, from->operands.items[0]).text))
    return text_format(arena, "%s %s= %s;", target, op_info(from->op)->name,
                       cuda_value(printer, from->operands.items[1]).text);
  return text_format(arena, "%s = %s;", target, cuda_value(printer, from).text);
}

static const char *copy_text(Printer *printer, const Value *to, const Value *from, int count) {
  const char *helper = to->type == from->type
                           ? "hd_copy"
                           : text_format(printer->arena, "hd_copy_to_%s", type_name(to->type));
  return text_format(printer->arena, "%s<%d>(%s, %s);", helper, count,
                     cuda_address(printer, to).text, cuda_address(printer, from).text);
}

static const char *atomic_function(Monoid monoid, Type type) {
  if (monoid == MONOID_PROD) return "hd_atomic_multiply";
  if (monoid == MONOID_MAX) return type_is_float(type) ? "hd_atomic_max" : "atomicMax";
  if (monoid == MONOID_MIN) return type_is_float(type) ? "hd_atomic_min" : "atomicMin";
  return type == TYPE_F32 ? "hd_atomic_add" : type == TYPE_I64 ? "hd_atomic_add_i64" : "atomicAdd";
}

static const char *atomic_text(Printer *printer, const Instruction *atomic) {
  const Value *to = atomic->move.to;
  Code value = code_as(printer->arena, cuda_value(printer, atomic->move.from), to->type);
  return text_format(printer->arena, "%s(%s, %s);", atomic_function(atomic->move.monoid, to->type),
                     cuda_address(printer, to).text, value.text);
}

static const char *fault_text(const Printer *printer, int site) {
  return text_format(printer->arena, "%s.site = %d;",
                     printer_code(printer, &printer->kernel->body).text,
                     printer->fault_codes ? printer->fault_codes[site] : site + 1);
}

// Null for an instruction that declares something or holds a block.
static const char *simple_text(Printer *printer, const Instruction *instruction) {
  printer->facts = instruction->facts;
  switch (instruction->kind) {
  case INSTRUCTION_STORE: return store_text(printer, instruction->move.to, instruction->move.from);
  case INSTRUCTION_COPY:
    return copy_text(printer, instruction->move.to, instruction->move.from,
                     instruction->move.count);
  case INSTRUCTION_ATOMIC: return atomic_text(printer, instruction);
  case INSTRUCTION_CALL:
    if (instruction->call.result) return NULL;
    return text_format(printer->arena, "%s;", cuda_value(printer, instruction->call.call).text);
  case INSTRUCTION_BARRIER: return "__syncthreads();";
  case INSTRUCTION_FAULT: return fault_text(printer, instruction->fault_site);
  case INSTRUCTION_RETURN: return "return;";
  case INSTRUCTION_DECLARE:
  case INSTRUCTION_INDEX:
  case INSTRUCTION_FOR:
  case INSTRUCTION_IF:
  case INSTRUCTION_COMMENT: break;
  }
  return NULL;
}

// ---- Loops and branches ----

static void print_nested(Printer *printer, const Block *block) {
  printer->depth++;
  cuda_print_block(printer, block);
  printer->depth--;
}

// A body of one short statement shares the line of its head.
static void print_body(Printer *printer, const char *head, const Block *body) {
  const char *only = body->count == 1 ? simple_text(printer, body->items[0]) : NULL;
  if (only && 2 * (size_t)printer->depth + strlen(head) + 1 + strlen(only) <= LINE_WIDTH) {
    print_line(printer, "%s %s", head, only);
    return;
  }
  print_line(printer, "%s {", head);
  printer->depth++;
  if (only)
    print_line(printer, "%s", only);
  else
    cuda_print_block(printer, body);
  print_close(printer);
}

// The CUDA compiler guards a loop unless it can see that it runs. Loads that were meant to start
// early then sink behind that guard, which costs a short product a fifth on an H100.
static void print_first_trip(Printer *printer, const Poly *start, const Poly *end) {
  if (poly_is_int(end, NULL) || !poly_proves_less(start, end, printer->facts)) return;
  Code runs = code_binary(printer->arena, cuda_index(printer, end, INDEX_SIGNED), ">",
                          cuda_index(printer, start, INDEX_SIGNED));
  print_line(printer, "__builtin_assume(%s);", runs.text);
}

static void print_loop_body(Printer *printer, const char *head, const Block *body) {
  if (body->count != 1 || body->items[0]->kind != INSTRUCTION_IF ||
      !body->items[0]->branch.ends_loop) {
    print_body(printer, head, body);
    return;
  }
  const Instruction *only = body->items[0];
  print_line(printer, "%s {", head);
  printer->depth++;
  printer->facts = only->facts;
  print_line(printer, "if (%s) break;", cuda_value(printer, only->branch.ends_loop).text);
  cuda_print_block(printer, &only->branch.yes);
  print_close(printer);
}

static void print_loop(Printer *printer, const Instruction *instruction) {
  Arena *arena = printer->arena;
  const Poly *start = instruction->loop.start, *end = instruction->loop.end;
  const Poly *step = instruction->loop.step;
  bool is_int = index_fits_int(start, printer->facts) &&
                index_fits_int(poly_add_int(poly_add(end, step), -1), printer->facts);
  Type type = is_int ? TYPE_I32 : TYPE_I64;
  int mark = printer->names.order.count, unroll = instruction->loop.unroll;
  const char *name =
      printer_name(printer, instruction->loop.counter, instruction->loop.counter->name, type);
  const char *advance =
      step->count || step->constant != 1
          ? text_format(arena, "%s += %s", name, cuda_index(printer, step, INDEX_SIGNED).text)
          : text_format(arena, "%s++", name);
  const char *head =
      text_format(arena, "for (%s %s = %s; %s < %s; %s)", cuda_type(type), name,
                  cuda_index(printer, start, INDEX_NATURAL).text, name,
                  code_operand(arena, cuda_index(printer, end, INDEX_SIGNED), BINDS_SUM), advance);
  if (unroll == UNROLL_NEVER) print_first_trip(printer, start, end);
  if (unroll == UNROLL_FULLY) print_line(printer, "#pragma unroll");
  if (unroll > 0) print_line(printer, "#pragma unroll %d", unroll);
  int outer = printer->unrolled.count;
  if (unroll == UNROLL_FULLY) LIST_PUSH(arena, &printer->unrolled, instruction->loop.counter);
  print_loop_body(printer, head, &instruction->loop.body);
  printer->unrolled.count = outer;
  names_release(printer, mark);
}

static void print_branch(Printer *printer, const Instruction *instruction) {
  const Block *yes = &instruction->branch.yes, *no = &instruction->branch.no;
  Code condition = cuda_value(printer, instruction->branch.condition);
  if (!yes->count || !no->count) {
    if (!yes->count) condition = code_unary(printer->arena, "!", condition);
    print_body(printer, text_format(printer->arena, "if (%s)", condition.text),
               yes->count ? yes : no);
    return;
  }
  print_line(printer, "if (%s) {", condition.text);
  print_nested(printer, yes);
  print_line(printer, "} else {");
  print_nested(printer, no);
  print_line(printer, "}");
}

static void print_instruction(Printer *printer, const Instruction *instruction) {
  const char *simple = simple_text(printer, instruction);
  if (simple) {
    print_line(printer, "%s", simple);
  } else if (instruction->kind == INSTRUCTION_DECLARE) {
    const Memory *memory = instruction->declare.memory;
    (memory->rank ? print_array : print_variable)(printer, memory, instruction->declare.value);
  } else if (instruction->kind == INSTRUCTION_CALL) {
    print_variable(printer, instruction->call.result, instruction->call.call);
  } else if (instruction->kind == INSTRUCTION_INDEX) {
    print_index(printer, instruction->index.symbol, instruction->index.value);
  } else if (instruction->kind == INSTRUCTION_FOR) {
    print_loop(printer, instruction);
  } else if (instruction->kind == INSTRUCTION_IF) {
    print_branch(printer, instruction);
  } else {
    print_comment(printer, instruction->comment);
  }
}

void cuda_print_block(Printer *printer, const Block *block) {
  int mark = printer->names.order.count;
  for (int i = 0; i < block->count; i++) {
    const Instruction *instruction = block->items[i];
    if (instruction->kind == INSTRUCTION_COMMENT && !*instruction->comment) print_gap(printer);
    print_instruction(printer, instruction);
  }
  names_release(printer, mark);
}
