// The interpreter's housekeeping: how it starts and stops, its cache, and its arrays.
#include "interp/machine.h"

#include <string.h>

#include "base/integer.h"

// About a hundredth of a second.
enum { STEPS_PER_REPORT = 1 << 20 };
// Room for a few million results.
static const size_t CACHE_BYTES = (size_t)1 << 30;

typedef struct {
  Machine *machine;
  void (*work)(Machine *, void *);
  void *context;
} Attempt;

static void attempt(void *context) {
  const Attempt *call = context;
  Machine *machine = call->machine;
  jmp_buf here;
  machine->escape = &here;
  machine->cache_arena.out_of_memory = machine->arena.out_of_memory;
  if (!setjmp(here)) call->work(machine, call->context);
}

// The caller's arena may run out too, while a fault is worded, and that must not skip our cleanup.
static void attempt_in_both_arenas(void *context) {
  Machine *machine = ((Attempt *)context)->machine;
  if (!arena_try(&machine->arena, attempt, context)) machine->status = INTERP_OUT_OF_MEMORY;
}

InterpStatus machine_try(Machine *machine, void (*work)(Machine *, void *), void *context) {
  Attempt call = {machine, work, context};
  machine->status = INTERP_OK;
  machine->speculation = machine->sums = 0;
  bool had_room = arena_try(machine->diagnostics->arena, attempt_in_both_arenas, &call);
  return had_room ? machine->status : INTERP_OUT_OF_MEMORY;
}

void machine_stop(Machine *machine, InterpStatus status) {
  machine->status = status;
  longjmp(*machine->escape, 1);
}

void machine_free(Machine *machine) {
  arena_free(&machine->cache_arena);
  arena_free(&machine->arena);
}

static void start(Machine *machine) {
  machine->facts = (Table){.arena = &machine->arena};
  machine->cache = (Table){.arena = &machine->cache_arena};
  machine->step_limit = INT64_MAX;
  facts_survey(machine);
}

void machine_follow(Machine *machine, const Machine *leader) {
  start(machine);
  machine->leader = leader;
  machine->scope = leader->scope;
  machine->scope.vars = arena_copy(&machine->arena, leader->scope.vars,
                                   (size_t)machine->program->vars.count, sizeof(Value));
}

void machine_bind(Machine *machine, const Arguments *arguments) {
  const Program *program = machine->program;
  Arena *arena = &machine->arena;
  start(machine);
  machine->scope.vars = NEW_ARRAY(arena, Value, program->vars.count);
  for (int i = 0; i < program->vars.count; i++) {
    VarKind kind = program->vars.items[i]->kind;
    if (kind == VAR_SIZE || kind == VAR_SCALAR)
      machine->scope.vars[i] = value_exact(arguments->vars[i]);
  }
  machine->scope.arrays = NEW_ARRAY(arena, Contents *, program->arrays.count);
  for (int i = 0; i < program->arrays.count; i++) {
    Contents *contents = machine->scope.arrays[i] = NEW(arena, Contents);
    contents->array = program->arrays.items[i];
    if (i < program->signature_array_count) contents->view = arguments->views[i];
    if (contents->array->role == ARRAY_TABLE) contents_shape(machine, contents);
  }
}

void machine_tick(Machine *machine) {
  if (machine->steps < machine->next_report) return;
  machine->next_report = machine->steps + STEPS_PER_REPORT;
  if (machine->steps > machine->step_limit) machine_stop(machine, INTERP_TOO_LARGE);
  if (!machine->progress.report || machine->steps < STEPS_PER_REPORT) return;
  double fraction = fmin((double)machine->steps / machine->expected_steps, 1);
  if (!machine->progress.report(machine->progress.context, fraction))
    machine_stop(machine, INTERP_STOPPED);
}

const void *machine_peek(Machine *machine, const int64_t *key, int words) {
  size_t length = (size_t)words * sizeof *key;
  const void *kept = table_get(&machine->cache, key, length);
  return kept || !machine->leader ? kept : table_get(&machine->leader->cache, key, length);
}

bool machine_recall(Machine *machine, const int64_t *key, int words, void *entry, size_t size) {
  const void *kept = machine_peek(machine, key, words);
  if (kept) memcpy(entry, kept, size);
  return kept != NULL;
}

void machine_remember(Machine *machine, const int64_t *key, int words, const void *entry,
                      size_t size) {
  size_t length = (size_t)words * sizeof *key;
  void *kept = table_get(&machine->cache, key, length);
  if (kept) {
    memcpy(kept, entry, size);
    return;
  }
  if (machine->cache_arena.total > CACHE_BYTES) machine_forget(machine);
  table_put(&machine->cache, key, length, arena_copy(&machine->cache_arena, entry, 1, size));
}

void machine_forget(Machine *machine) {
  arena_free(&machine->cache_arena);
  machine->cache = (Table){.arena = &machine->cache_arena};
}

void contents_shape(Machine *machine, Contents *contents) {
  for (int axis = 0; axis < contents->array->rank; axis++)
    contents->view.shape[axis] =
        int_max(evaluate(machine, contents->array->dims[axis]).scalar.i, 0);
}

int64_t contents_count(const Contents *contents) {
  return int_product(contents->view.shape, contents->array->rank);
}

void contents_allocate(Machine *machine, Contents *contents) {
  int64_t count = contents_count(contents);
  size_t bytes = (size_t)type_bytes(contents->array->type);
  contents->is_unknown = false;
  if (count > contents->capacity || !contents->capacity) {
    // A temporary may grow with every turn of a loop.
    contents->capacity = int_max(int_max(count, 1), 2 * contents->capacity);
    contents->view.data = arena_alloc(&machine->arena, (size_t)contents->capacity, bytes);
    contents->uncertainties = NULL;
  } else {
    memset(contents->view.data, 0, (size_t)count * bytes);
    if (contents->uncertainties)
      memset(contents->uncertainties, 0, (size_t)count * sizeof(Uncertainty));
  }
  int64_t stride = count > 0;
  for (int axis = contents->array->rank - 1; axis >= 0; axis--) {
    contents->view.strides[axis] = stride;
    stride *= contents->view.shape[axis];
  }
}

int64_t contents_place(const Contents *contents, const int64_t *at) {
  int64_t place = 0;
  for (int axis = 0; axis < contents->array->rank; axis++)
    place = place * contents->view.shape[axis] + at[axis];
  return place;
}

void contents_locate(const Contents *contents, int64_t place, int64_t *at) {
  for (int axis = contents->array->rank - 1; axis >= 0; axis--) {
    at[axis] = place % contents->view.shape[axis];
    place /= contents->view.shape[axis];
  }
}

Value contents_get(Machine *machine, const Contents *contents, const int64_t *at) {
  if (contents->recipe) return demand_element(machine, contents, at);
  const Scalar *table = contents->array->elements;
  if (table) return value_exact(table[contents_place(contents, at)]);
  Type type = contents->array->type;
  if (!contents->view.data) return value_exact((Scalar){type, .u = 0});
  Scalar scalar = scalar_load(type, view_element(&contents->view, contents->array, at));
  if (contents->is_unknown) return value_within(scalar, INFINITY);
  if (!contents->uncertainties) return value_exact(scalar);
  const Uncertainty *kept = &contents->uncertainties[contents_place(contents, at)];
  return (Value){scalar, kept->error, drift_is_possible(type, kept->error), kept->drift};
}

void contents_set(Machine *machine, Contents *contents, const int64_t *at, Value value) {
  scalar_store(value.scalar, view_element(&contents->view, contents->array, at));
  if (!machine->tracks_errors) return;
  value = drift_settled(value, &machine->random);
  if (!contents->uncertainties && value.error > 0)
    contents->uncertainties = NEW_ARRAY(&machine->arena, Uncertainty, contents->capacity);
  if (contents->uncertainties)
    contents->uncertainties[contents_place(contents, at)] = (Uncertainty){value.error, value.drift};
}
