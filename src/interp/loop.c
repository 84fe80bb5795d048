// Runs a loop. Where rounding leaves its condition in doubt, another correct implementation may
// stop an iteration sooner or later. The loop then goes on until it has surely ended, and leaves
// the values of its own last iteration, with errors that admit those of every other possible one.
#include "interp/machine.h"

// If the end is still in doubt after this many more iterations, or as many again as were run, then
// nothing is known.
enum { LONGEST_DOUBT = 16 };

// What the arrays that the loop stores to may hold once it has ended.
typedef struct {
  LIST(Contents) arrays;
  bool is_begun;
} Ending;

static void find_targets(const StatementList *body, bool *is_target) {
  for (int i = body->count - 1; i >= 0; i--) {
    const Statement *statement = body->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE: is_target[statement->declare->id] = false; break;
    case STATEMENT_STORE: is_target[statement->store.target->id] = true; break;
    case STATEMENT_FOR: find_targets(&statement->loop.body, is_target); break;
    }
  }
}

// The copies are kept for the loop's next run, so that an inner loop does not pile them up.
static Ending *ending_of(Machine *machine, const Statement *loop) {
  Ending *ending = table_get_pointer(&machine->facts, &loop->loop.body);
  if (ending) return ending;
  const Program *program = machine->program;
  table_put_pointer(&machine->facts, &loop->loop.body, ending = NEW(&machine->arena, Ending));
  bool *is_target = NEW_ARRAY(&machine->arena, bool, program->arrays.count);
  find_targets(&loop->loop.body, is_target);
  for (int id = 0; id < program->arrays.count; id++)
    if (is_target[id])
      LIST_PUSH(&machine->arena, &ending->arrays, (Contents){.array = program->arrays.items[id]});
  return ending;
}

// `is_own` says that the reference itself stops here.
static void admit_ending(Machine *machine, Ending *ending, bool is_own) {
  for (int i = 0; i < ending->arrays.count; i++) {
    Contents *kept = &ending->arrays.items[i];
    const Contents *now = machine->scope.arrays[kept->array->id];
    if (!ending->is_begun) {
      contents_shape(machine, kept);
      contents_allocate(machine, kept);
    }
    for (int64_t place = contents_count(kept) - 1; place >= 0; place--, machine->steps++) {
      int64_t at[MAX_RANK];
      contents_locate(kept, place, at);
      Value value = contents_get(machine, now, at);
      Value other = ending->is_begun ? contents_get(machine, kept, at) : value;
      if (ending->is_begun)
        value = is_own ? value_either(value, other) : value_either(other, value);
      contents_set(machine, kept, at, value);
    }
  }
  ending->is_begun = true;
}

static void restore_ending(Machine *machine, const Ending *ending, bool is_unknown) {
  for (int i = 0; i < ending->arrays.count; i++) {
    const Contents *kept = &ending->arrays.items[i];
    Contents *now = machine->scope.arrays[kept->array->id];
    now->is_unknown = is_unknown;
    for (int64_t place = contents_count(kept) - 1; place >= 0; place--) {
      int64_t at[MAX_RANK];
      contents_locate(kept, place, at);
      contents_set(machine, now, at, contents_get(machine, kept, at));
    }
  }
}

// Sets the loop's variable, and tests whether that iteration runs.
static Value begin_turn(Machine *machine, const Var *var, int64_t turn, int64_t end) {
  machine->scope.vars[var->id] = value_index(turn);
  machine->scope.serial++;
  machine->steps++;
  machine_tick(machine);
  if (turn >= end || !var->condition) return value_exact(scalar_from_int(TYPE_BOOL, turn < end));
  Value runs = evaluate(machine, var->condition);
  machine_forget(machine);
  return runs;
}

// Goes on from `turn`, the first whose condition is in doubt.
static void finish_in_doubt(Machine *machine, const Statement *loop, Range range, int64_t turn,
                            Value runs) {
  Ending *ending = ending_of(machine, loop);
  ending->is_begun = false;
  for (; runs.scalar.u; runs = begin_turn(machine, loop->loop.var, ++turn, range.end)) {
    if (runs.error > 0) admit_ending(machine, ending, false);
    execute_statements(machine, &loop->loop.body);
  }
  admit_ending(machine, ending, true);

  machine->speculation++;
  bool may_run = runs.error > 0;
  for (int64_t left = LONGEST_DOUBT + turn - range.start; may_run && left > 0; left--) {
    execute_statements(machine, &loop->loop.body);
    runs = begin_turn(machine, loop->loop.var, ++turn, range.end);
    if (!runs.scalar.u || runs.error > 0) admit_ending(machine, ending, false);
    may_run = runs.scalar.u || runs.error > 0;
  }
  machine->speculation--;
  restore_ending(machine, ending, may_run);
}

void execute_loop(Machine *machine, const Statement *loop) {
  Range range = evaluate_range(machine, loop->loop.var);
  for (int64_t turn = range.start;; turn++) {
    Value runs = begin_turn(machine, loop->loop.var, turn, range.end);
    if (runs.error > 0) finish_in_doubt(machine, loop, range, turn, runs);
    if (runs.error > 0 || !runs.scalar.u) return;
    execute_statements(machine, &loop->loop.body);
  }
}
