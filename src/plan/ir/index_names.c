// The names by which a schedule knows a task's indices, and copies of a task under other symbols.
#include "plan/ir/task.h"

// Its axes, and the indices of its reductions that run through boxes.
static AxisList task_indices(const Task *task) {
  Arena *arena = term_arena(task->effect);
  AxisList indices = task->axes;
  LIST_DETACH(&indices);
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  TermList sorts = task->effect->has_sort ? term_find(task->effect, TERM_SORT) : (TermList){0};
  for (int i = 0; i < sorts.count; i++) LIST_PUSH(arena, &reductions, sorts.items[i]);
  for (int i = reductions.count - 1; i >= 0; i--) {
    for (int n = 0; n < reductions.items[i]->bound.count; n++) {
      Range range = term_range(reductions.items[i], n);
      LIST_PUSH(arena, &indices, (Axis){range.symbol, range_extent(range)});
    }
  }
  return indices;
}

static bool is_index_name(const AxisList *indices, const char *name) {
  for (int i = 0; i < indices->count; i++)
    if (text_equal(indices->items[i].symbol->name, name)) return true;
  return false;
}

// Inlining can put a reduction under an index of the same name. A schedule must tell them apart, so
// the inner one is numbered: `k2`. A scan's index is named after its axis on purpose.
static void rename_within(const Term *term, const Symbol *outer, const AxisList *indices) {
  TermList reductions = term_find(term, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    for (int n = 0; n < reductions.items[i]->bound.count; n++) {
      Symbol *inner = (Symbol *)reductions.items[i]->bound.items[n];
      if (inner == outer || !text_equal(inner->name, outer->name) ||
          term_scan_index(reductions.items[i]))
        continue;
      const char *name = inner->name;
      for (int number = 2; is_index_name(indices, name); number++)
        name = text_format(term_arena(term), "%s%d", outer->name, number);
      inner->name = name;
    }
  }
}

static void distinguish_indices(const Task *task, const AxisList *indices) {
  for (int i = 0; i < task->axes.count; i++)
    rename_within(task->effect, task->axes.items[i].symbol, indices);
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = reductions.count - 1; i >= 0; i--)
    for (int n = 0; n < reductions.items[i]->bound.count; n++)
      rename_within(reductions.items[i]->operands.items[0], reductions.items[i]->bound.items[n],
                    indices);
}

void task_add_aliases(Task *task) {
  AxisList indices = task_indices(task);
  distinguish_indices(task, &indices);
  for (int i = 0; i < indices.count; i++) {
    const Symbol *symbol = indices.items[i].symbol;
    LIST_PUSH(term_arena(task->effect), &task->aliases, (Alias){symbol->name, symbol});
  }
}

const char *task_symbol_name(const Task *task, const char *alias) {
  for (int i = 0; i < task->aliases.count; i++)
    if (text_equal(task->aliases.items[i].name, alias)) return task->aliases.items[i].symbol->name;
  return alias;
}

static const Symbol *renamed(const Symbol *symbol, const Table *replacements) {
  const Poly *value = table_get_pointer(replacements, symbol);
  return value && poly_as_symbol(value) ? poly_as_symbol(value) : symbol;
}

Task *task_rename(const Task *task, const Table *replacements) {
  Arena *arena = replacements->arena;
  Task *copy = arena_copy(arena, task, 1, sizeof *task);
  copy->effect = term_substitute(task->effect, replacements);
  copy->axes = (AxisList){0};
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    LIST_PUSH(arena, &copy->axes, (Axis){renamed(axis.symbol, replacements), axis.extent});
  }
  copy->aliases.items =
      arena_copy(arena, task->aliases.items, (size_t)task->aliases.count, sizeof(Alias));
  LIST_DETACH(&copy->aliases);
  for (int i = 0; i < task->aliases.count; i++)
    copy->aliases.items[i].symbol = renamed(task->aliases.items[i].symbol, replacements);
  return copy;
}
