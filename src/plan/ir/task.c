// What a task reads and writes, and walking and printing lists of tasks.
#include "plan/ir/task.h"

#include <assert.h>

// ---- What a task touches ----

const Term *effect_store(const Term *effect) {
  while (effect->kind != TERM_STORE) {
    const Term *const *operands = effect->operands.items;
    assert(effect->operands.count >= 2);
    effect = operands[0]->is_effect ? operands[0] : operands[1];
  }
  return effect;
}

const Term *task_store(const Task *task) { return effect_store(task->effect); }

Tensor *task_target(const Task *task) { return task_store(task)->store.place->read.tensor; }

TermList task_accesses(const Task *task) {
  TermList accesses = term_find(task->effect, TERM_READ);
  LIST_PUSH(term_arena(task->effect), &accesses, task_store(task)->store.place);
  return accesses;
}

static void add_tensors(const Task *task, Table *seen, TensorList *tensors) {
  for (int i = 0; i < task->body.count; i++) add_tensors(task->body.items[i], seen, tensors);
  if (!task->effect) return;
  TermList accesses = task_accesses(task);
  for (int i = 0; i < accesses.count; i++) {
    Tensor *tensor = accesses.items[i]->read.tensor;
    if (!table_get_pointer(seen, tensor)) LIST_PUSH(seen->arena, tensors, tensor);
    table_put_pointer(seen, tensor, tensor);
  }
}

TensorList task_tensors(Arena *arena, const Task *task) {
  Table seen = {.arena = arena};
  TensorList tensors = {0};
  add_tensors(task, &seen, &tensors);
  for (int i = 0; !task->effect && i < tensors.count; i++)
    if (tensors.items[i]->whole && !LIST_HAS(&tensors, tensors.items[i]->whole)) {
      Tensor *whole = tensors.items[i]->whole;
      LIST_PUSH(arena, &tensors, whole);
    }
  return tensors;
}

bool task_touches(const Task *task, const Tensor *tensor) {
  for (int i = 0; i < task->body.count; i++)
    if (task_touches(task->body.items[i], tensor)) return true;
  return task->effect && (task_target(task) == tensor || term_reads(task->effect, tensor));
}

bool task_writes_input(const Task *task, const Term *term) {
  for (int i = 0; i < task->body.count; i++)
    if (task_writes_input(task->body.items[i], term)) return true;
  return task->effect && term_reads(term, task_target(task));
}

static bool is_product(const Poly *dim, const Poly *count, const Poly *stride) {
  if (!poly_is_int(stride, NULL))
    return dim == poly_mul(count, stride) && poly_proves_not_negative(stride, NULL);
  return count == poly_div(dim, stride) && poly_equals_int(poly_mod(dim, stride), 0);
}

// Whether a subscript is `stride * position + phase`, of two new axes that cover `dim` between
// them.
static bool covers_by_phases(const Task *task, const Poly *subscript, const Poly *dim,
                             SymbolList *seen) {
  // Sizes are older than axes, and so come first.
  int first = subscript->symbols.count - 2;
  for (int i = 0; i < 2 && first >= 0; i++) {
    const Axis *position = axes_find(&task->axes, subscript->symbols.items[first + i]);
    const Axis *phase = axes_find(&task->axes, subscript->symbols.items[first + 1 - i]);
    if (!position || !phase || LIST_HAS(seen, position->symbol) || LIST_HAS(seen, phase->symbol) ||
        !is_product(dim, position->extent, phase->extent) ||
        subscript != poly_add(poly_mul(position->symbol->poly, phase->extent), phase->symbol->poly))
      continue;
    LIST_PUSH(term_arena(task->effect), seen, position->symbol);
    LIST_PUSH(term_arena(task->effect), seen, phase->symbol);
    return true;
  }
  return false;
}

static bool covers_target(const Task *task, bool allows_phases) {
  if (!task->effect || task->effect->kind != TERM_STORE || task->effect->store.is_atomic)
    return false;
  const Term *place = task->effect->store.place;
  SymbolList seen = {0};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Poly *dim = place->read.tensor->dims[d];
    if (poly_equals_int(dim, 1) && poly_equals_int(place->read.subscripts[d], 0)) continue;
    if (allows_phases && covers_by_phases(task, place->read.subscripts[d], dim, &seen)) continue;
    const Axis *axis = axes_find(&task->axes, poly_as_symbol(place->read.subscripts[d]));
    if (!axis || axis->extent != dim || LIST_HAS(&seen, axis->symbol)) return false;
    LIST_PUSH(term_arena(place), &seen, axis->symbol);
  }
  return seen.count == task->axes.count;
}

bool task_stores_plainly(const Task *task) {
  SymbolList symbols = axes_symbols(term_arena(task->effect), &task->axes);
  return task->effect->kind == TERM_STORE && !task->effect->store.is_atomic &&
         place_is_injective(task->effect->store.place, &symbols);
}

bool task_defines_target(const Task *task) { return covers_target(task, false); }
bool task_overwrites_target(const Task *task) { return covers_target(task, true); }

Table task_axes_at(const Task *definition, const Term *read) {
  const Term *place = definition->effect->store.place;
  Table subscripts = {.arena = term_arena(read)};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Symbol *axis = poly_as_symbol(place->read.subscripts[d]);
    if (axis) table_put_pointer(&subscripts, axis, read->read.subscripts[d]);
  }
  return subscripts;
}

const Term *task_value_at(const Task *definition, const Term *value, const Term *read) {
  Table subscripts = task_axes_at(definition, read);
  return term_named(term_substitute(value, &subscripts), read->read.tensor->name);
}

SymbolList task_point_symbols(const Task *task) {
  Arena *arena = term_arena(task->effect);
  SymbolList points = axes_symbols(arena, &task->axes);
  TermList eaches = term_find(task->effect, TERM_EACH);
  for (int i = 0; i < eaches.count; i++)
    for (int n = 0; n < eaches.items[i]->bound.count; n++)
      LIST_PUSH(arena, &points, eaches.items[i]->bound.items[n]);
  return points;
}

bool task_sorts(const Task *task) {
  for (int i = 0; i < task->body.count; i++)
    if (task_sorts(task->body.items[i])) return true;
  return task->effect && task->effect->has_sort;
}

bool task_only_clears(const Task *task) {
  return task->is_generated && task_defines_target(task) &&
         term_is_constant(task->effect->operands.items[0], 0);
}

// ---- Rewriting ----

Task *task_with(Arena *arena, const Task *task, AxisList axes, const Term *effect) {
  Task *copy = arena_copy(arena, task, 1, sizeof *task);
  copy->axes = axes;
  copy->effect = effect;
  return copy;
}

bool tasks_rewrite_reductions(const TaskList *tasks,
                              const Term *(*rewrite)(const Term *, void *context), void *context) {
  bool has_changed = false;
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    const Term *before = task->effect;
    if (before && before->has_reduction) task->effect = term_rewrite(before, rewrite, context);
    has_changed |=
        tasks_rewrite_reductions(&task->body, rewrite, context) || task->effect != before;
  }
  return has_changed;
}

void tasks_visit(const TaskList *tasks, void (*visit)(Task *, void *context), void *context) {
  for (int i = 0; i < tasks->count; i++) {
    tasks_visit(&tasks->items[i]->body, visit, context);
    if (tasks->items[i]->effect) visit(tasks->items[i], context);
  }
}

// ---- Printing ----

const char *task_label(Arena *arena, const Task *task) {
  return task->ordinal > 1 ? text_format(arena, "%s@%d", task->name, task->ordinal) : task->name;
}

void task_print(const Task *task, int indent, Text *out) {
  if (!task->effect) {
    text_printf(out, "%*sfor %s in %s..%s\n", indent, "", task->counter->name,
                poly_text(task->start), poly_text(task->end));
    if (task->goes_on) text_printf(out, "%*swhile %s\n", indent + 2, "", task->goes_on->name);
    for (int i = 0; i < task->body.count; i++) task_print(task->body.items[i], indent + 2, out);
    return;
  }
  text_printf(out, "%*s%s: %s", indent, "", task_label(out->arena, task), term_text(task->effect));
  for (int i = 0; i < task->axes.count; i++)
    text_printf(out, "%s%s in 0..%s", i ? ", " : " where ", task->axes.items[i].symbol->name,
                poly_text(task->axes.items[i].extent));
  text_add(out, "\n");
}
