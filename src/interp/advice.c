// What to change when a comparison tells too little: an input's range, or the steps of a loop.
#include "interp/machine.h"

enum { MOST_INPUTS_NAMED = 3 };

// The arrays that something is computed from, and the outermost loop that it passes through.
typedef struct {
  const Program *program;
  bool *is_source; // by Array.id
  bool has_grown;
  const Var *loop;
} Sources;

static void add_reads(Sources *sources, const Expr *expr) {
  for (int id = 0; id < sources->program->arrays.count; id++) {
    if (sources->is_source[id] || !facts_reads(expr, sources->program->arrays.items[id])) continue;
    sources->is_source[id] = sources->has_grown = true;
  }
}

static void add_stores(Sources *sources, const StatementList *statements, const Var *loop) {
  for (int i = statements->count - 1; i >= 0; i--) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_FOR)
      add_stores(sources, &statement->loop.body, loop ? loop : statement->loop.var);
    if (statement->kind != STATEMENT_STORE || !sources->is_source[statement->store.target->id])
      continue;
    add_reads(sources, statement->store.value);
    if (loop) sources->loop = loop;
  }
}

// Those of `expr`, or of the whole array if that is null.
static Sources find_sources(const Program *program, const Array *array, const Expr *expr,
                            Arena *arena) {
  Sources sources = {program, NEW_ARRAY(arena, bool, program->arrays.count), .loop = NULL};
  if (expr)
    add_reads(&sources, expr);
  else
    sources.is_source[array->id] = true;
  do {
    sources.has_grown = false;
    add_stores(&sources, &program->body, NULL);
  } while (sources.has_grown);
  return sources;
}

static void print_inputs(const Sources *sources, const char *range, Text *out) {
  const Program *program = sources->program;
  Text options = {.arena = out->arena};
  int count = 0;
  for (int id = 0; id < program->signature_array_count && count < MOST_INPUTS_NAMED; id++) {
    const Array *array = program->arrays.items[id];
    if (!sources->is_source[id] || array->role == ARRAY_OUTPUT || !type_is_float(array->type))
      continue;
    text_printf(out, "%s'%s'", count++ ? ", " : "give ", array->name);
    text_printf(&options, " --in %s=random:%s", array->name, range);
  }
  if (count)
    text_printf(out, " other values, as with%s", text_string(&options));
  else
    text_add(out, "try other inputs, scalars or sizes");
}

static void print_fewer_steps(const Var *loop, Text *out) {
  text_printf(out, "take fewer steps of the loop over '%s', which ends at ", loop->name);
  expr_print(loop->end->kind == EXPR_CAST ? loop->end->cast : loop->end, out);
  text_add(out, ", or ");
}

// A range of inputs that is likely to avoid the loss.
static const char *safe_range(const Machine *machine) {
  Op op = machine->loser->apply.op;
  if (op == OP_DIV || op == OP_FLOOR_DIV) return "1..2";
  return machine->loss == LOSS_OF_DOMAIN ? "0..1" : "0..0.1";
}

static void print_loss(const Machine *machine, const Array *array, Text *out) {
  const Expr *loser = machine->loser;
  text_printf(out, "'%s' on %s ", op_info(loser->apply.op)->name,
              span_place(out->arena, loser->span));
  if (machine->loss == LOSS_OF_INFINITIES) {
    text_add(out, "makes NaN of infinities: give finite inputs, and mask no row entirely");
    return;
  }
  text_add(out, machine->loss == LOSS_OF_RANGE ? "overflows, or may: " : "gives NaN: ");
  Sources sources = find_sources(machine->program, array, loser, out->arena);
  if (sources.loop) print_fewer_steps(sources.loop, out);
  print_inputs(&sources, safe_range(machine), out);
}

static void print_underflow(const Machine *machine, const Array *array, Text *out) {
  Sources sources = find_sources(machine->program, array, NULL, out->arena);
  text_add(out, "the results underflow: ");
  if (sources.loop) print_fewer_steps(sources.loop, out);
  print_inputs(&sources, "0.9..1.1", out);
}

void advice_print(const Machine *machine, const Array *array, const Comparison *comparison,
                  Text *out) {
  if (comparison->vanished > comparison->nans + comparison->undetermined) {
    print_underflow(machine, array, out);
    return;
  }
  bool is_nan = 2 * comparison->nans > comparison->undetermined;
  if (machine->loser && (is_nan || machine->loss == LOSS_OF_RANGE)) {
    print_loss(machine, array, out);
    return;
  }
  Sources sources = find_sources(machine->program, array, NULL, out->arena);
  bool has_grown = sources.loop && !is_nan;
  text_add(out, is_nan      ? "the inputs hold NaNs or infinities, or a sum overflows: "
                : has_grown ? "rounding errors grow at each step: "
                            : "the values cancel, tie or leave their type's range: ");
  if (has_grown) print_fewer_steps(sources.loop, out);
  print_inputs(&sources, has_grown ? "0..0.1" : "0.5..1", out);
}
