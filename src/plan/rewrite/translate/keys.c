#include "plan/rewrite/translate/keys.h"

// ---- Which axes decide whether points collide ----

static void add_symbols(Arena *arena, const SymbolList *more, SymbolList *symbols) {
  for (int i = 0; i < more->count; i++)
    if (!symbol_is_host(more->items[i]) && !LIST_HAS(symbols, more->items[i]))
      LIST_PUSH(arena, symbols, more->items[i]);
}

// Those that data or a condition depends on, and those that share a subscript with them.
static SymbolList key_symbols(const Keys *keys) {
  Arena *arena = keys->plan->arena;
  const Location *location = keys->store->location;
  SymbolList symbols = {0};
  add_symbols(arena, &keys->store->mask->symbols, &symbols);
  add_symbols(arena, &location_is_inside(location)->symbols, &symbols);
  for (int i = 0; i < location->bindings.count; i++) {
    add_symbols(arena, &location->bindings.items[i].symbol->poly->symbols, &symbols);
    add_symbols(arena, &location->bindings.items[i].start->symbols, &symbols);
  }
  for (int known = 0; known < symbols.count;) {
    known = symbols.count;
    for (int d = 0; d < keys->target->rank; d++)
      if (poly_uses_any(location->place->read.subscripts[d], &symbols))
        add_symbols(arena, &location->place->read.subscripts[d]->symbols, &symbols);
  }
  return symbols;
}

// Returns false if points could collide along the axes that it leaves.
static bool part_axes(Keys *keys, const SymbolList *symbols) {
  Plan *plan = keys->plan;
  const AxisList *axes = keys->store->axes;
  keys->axes = keys->rest = (AxisList){0};
  for (int i = 0; i < axes->count; i++) {
    AxisList *side = LIST_HAS(symbols, axes->items[i].symbol) ? &keys->axes : &keys->rest;
    LIST_PUSH(plan->arena, side, axes->items[i]);
  }
  PolyList others = {0};
  keys->offset = poly_int(plan->algebra, 0);
  keys->offsets = poly_int(plan->algebra, 1);
  for (int d = 0; d < keys->target->rank; d++) {
    const Poly *subscript = keys->store->location->place->read.subscripts[d];
    keys->picks[d] = poly_uses_any(subscript, symbols);
    if (keys->picks[d]) {
      keys->offset = poly_add(poly_mul(keys->offset, keys->target->dims[d]), subscript);
      keys->offsets = poly_mul(keys->offsets, keys->target->dims[d]);
    } else {
      LIST_PUSH(plan->arena, &others, subscript);
    }
  }
  SymbolList rest = axes_symbols(plan->arena, &keys->rest);
  return rest.count < MAX_RANK && subscripts_are_injective(&others, &rest);
}

Keys keys_find(Plan *plan, const Collisions *store) {
  Arena *arena = plan->arena;
  Keys found = {plan, store, .target = store->location->place->read.tensor}, *keys = &found;
  SymbolList symbols = key_symbols(keys), all = axes_symbols(arena, keys->store->axes);
  if (!part_axes(keys, &symbols)) {
    add_symbols(arena, &all, &symbols);
    part_axes(keys, &symbols);
  }
  keys->merged.arena = arena;
  keys->key = axes_merge(&keys->axes, &keys->merged);
  return found;
}

// ---- Tasks ----

Tensor *keys_add_tensor(const Keys *keys, const char *suffix, Type type, const Poly *const *dims,
                        int rank) {
  Plan *plan = keys->plan;
  const char *name = text_format(plan->arena, "%s_%s", keys->target->name, suffix);
  Tensor *tensor = plan_add_tensor(plan, name, type, dims, rank);
  tensor->loop = keys->store->loop;
  return tensor;
}

void keys_fill_task(const Keys *keys, AxisList rest, const Term *effect, Task *task) {
  task->axes = (AxisList){0};
  LIST_PUSH(keys->plan->arena, &task->axes, keys->key);
  for (int i = 0; i < rest.count; i++) LIST_PUSH(keys->plan->arena, &task->axes, rest.items[i]);
  task->effect = term_substitute(effect, &keys->merged);
}

Task *keys_add_task(const Keys *keys, const char *name, AxisList rest, const Term *effect) {
  Task *task = plan_add_task(keys->plan, name, keys->store->span);
  task->is_generated = true;
  keys_fill_task(keys, rest, effect, task);
  return task;
}

const Term *keys_store_from(const Keys *keys) {
  const Term *exists = keys->store->mask;
  for (int i = 0; i < keys->rest.count; i++)
    exists = term_binary(
        OP_AND, exists,
        term_less(exists->terms, poly_int(keys->plan->algebra, 0), keys->rest.items[i].extent));
  return exists;
}

const Poly *keys_number(const Keys *keys) {
  const Poly *number = poly_int(keys->plan->algebra, 0);
  for (int i = 0; i < keys->axes.count; i++)
    number =
        poly_add(poly_mul(number, keys->axes.items[i].extent), keys->axes.items[i].symbol->poly);
  return number;
}
