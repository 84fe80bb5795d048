#include "plan/ir/task.h"

#include <assert.h>

// ---- Axes ----

Axis axis_create(const char *name, const Poly *extent) {
  Symbol symbol = {SYMBOL_INDEX, name, .low = poly_int(extent->algebra, 0),
                   .high = poly_add_int(extent, -1)};
  return (Axis){symbol_create(extent->algebra, symbol), extent};
}

SymbolList axes_symbols(Arena *arena, const AxisList *axes) {
  SymbolList symbols = {0};
  for (int i = 0; i < axes->count; i++) LIST_PUSH(arena, &symbols, axes->items[i].symbol);
  return symbols;
}

const Axis *axes_find(const AxisList *axes, const Symbol *symbol) {
  for (int i = 0; i < axes->count; i++)
    if (axes->items[i].symbol == symbol) return &axes->items[i];
  return NULL;
}

AxisList axes_without(Arena *arena, const AxisList *axes, const AxisList *others) {
  AxisList rest = {0};
  for (int i = 0; i < axes->count; i++)
    if (!axes_find(others, axes->items[i].symbol)) LIST_PUSH(arena, &rest, axes->items[i]);
  return rest;
}

bool term_uses_only(const Term *term, const AxisList *axes) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i]) && !axes_find(axes, term->symbols.items[i]))
      return false;
  return true;
}

const Poly *axes_points(Algebra *algebra, const AxisList *axes) {
  const Poly *points = poly_int(algebra, 1);
  for (int i = 0; i < axes->count; i++)
    points = poly_mul(points, poly_max(axes->items[i].extent, poly_int(algebra, 0)));
  return points;
}

const Poly *axes_number(Algebra *algebra, const AxisList *axes) {
  const Poly *number = poly_int(algebra, 0);
  for (int i = 0; i < axes->count; i++)
    number = poly_add(poly_mul(number, axes->items[i].extent), axes->items[i].symbol->poly);
  return number;
}

Axis axes_merge(const AxisList *parts, Table *replacements) {
  if (parts->count == 1) return parts->items[0];
  Text name = {.arena = replacements->arena};
  for (int i = 0; i < parts->count; i++)
    text_printf(&name, "%s%s", i ? "_" : "", parts->items[i].symbol->name);
  Axis merged =
      axis_create(text_string(&name), axes_points(parts->items[0].extent->algebra, parts));
  const Poly *rest = merged.symbol->poly;
  for (int i = parts->count - 1; i >= 0; i--) {
    Axis part = parts->items[i];
    table_put_pointer(replacements, part.symbol, i ? poly_mod(rest, part.extent) : rest);
    rest = poly_div(rest, part.extent);
  }
  return merged;
}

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

// ---- Whether accesses meet ----

// The indices that a Poly depends on, directly or through the ends of another.
static void add_indices(Arena *arena, const Poly *poly, SymbolList *indices) {
  for (int i = 0; poly && i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol->kind != SYMBOL_INDEX || LIST_HAS(indices, symbol)) continue;
    LIST_PUSH(arena, indices, symbol);
    add_indices(arena, symbol->low, indices);
    add_indices(arena, symbol->high, indices);
  }
}

PolyBounds poly_host_bounds(const Poly *poly) {
  SymbolList indices = {0};
  add_indices(algebra_arena(poly->algebra), poly, &indices);
  return poly_bounds(poly, &indices);
}

// A subscript gives away its most significant digit: the unknown index whose coefficient exceeds
// the whole spread of the other unknown parts.
static const Symbol *leading_digit(const Poly *subscript, const SymbolList *unknown) {
  const Poly *zero = poly_int(subscript->algebra, 0);
  for (int i = 0; i < unknown->count; i++) {
    const Symbol *symbol = unknown->items[i];
    const Poly *step = poly_uses(subscript, symbol) ? poly_coefficient(subscript, symbol) : NULL;
    if (!step || !poly_is_host(step) || poly_uses_any(step, unknown)) continue;
    PolyBounds rest = poly_bounds(poly_replace(subscript, symbol, zero), unknown);
    if (!rest.low || !rest.high) continue;
    const Poly *spread = poly_sub(rest.high, rest.low);
    if (poly_proves_less(spread, step, NULL) ||
        poly_proves_less(spread, poly_sub(zero, step), NULL))
      return symbol;
  }
  return NULL;
}

// A subscript that depends on data tells nothing.
static bool uses_only(const Poly *poly, const SymbolList *symbols) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (!symbol_is_host(symbol) && !LIST_HAS(symbols, symbol)) return false;
  }
  return true;
}

bool subscripts_are_injective(const PolyList *subscripts, const SymbolList *symbols) {
  if (!subscripts->count) return !symbols->count;
  Arena *arena = algebra_arena(subscripts->items[0]->algebra);
  SymbolList unknown = *symbols;
  unknown.items = arena_copy(arena, symbols->items, (size_t)symbols->count, sizeof(Symbol *));
  for (int d = 0; d < subscripts->count && unknown.count; d++) {
    const Poly *subscript = subscripts->items[d];
    const Symbol *found = uses_only(subscript, symbols) ? leading_digit(subscript, &unknown) : NULL;
    if (!found) continue;
    for (int i = 0; i < unknown.count; i++)
      if (unknown.items[i] == found) unknown.items[i] = unknown.items[--unknown.count];
    d = -1; // what is known now may unlock an earlier subscript
  }
  return !unknown.count;
}

bool place_is_injective(const Term *place, const SymbolList *symbols) {
  PolyList subscripts = {place->read.subscripts, place->read.tensor->rank, 0};
  return subscripts_are_injective(&subscripts, symbols);
}

static bool lies_below(PolyBounds a, PolyBounds b, const PolyList *facts) {
  return a.high && b.low && poly_proves_less(a.high, b.low, facts);
}

// Every index moves both subscripts by a multiple of one number, and they start on different
// residues: the red and black points of a relaxation.
static bool differ_in_residue(const Poly *a, const Poly *b) {
  enum { WIDEST_PERIOD = 64 };
  const Poly *a_moving = poly_add_int(a, -a->constant);
  const Poly *b_moving = poly_add_int(b, -b->constant);
  int64_t period = poly_alignment(b_moving, poly_alignment(a_moving, WIDEST_PERIOD));
  return (a->constant - b->constant) % period != 0;
}

bool places_are_disjoint(const Term *a, const Term *b) {
  if (a->read.tensor != b->read.tensor) return true;
  const PolyList *facts = terms_facts(a->terms);
  for (int d = 0; d < a->read.tensor->rank; d++) {
    PolyBounds of_a = poly_host_bounds(a->read.subscripts[d]);
    PolyBounds of_b = poly_host_bounds(b->read.subscripts[d]);
    if (lies_below(of_a, of_b, facts) || lies_below(of_b, of_a, facts) ||
        differ_in_residue(a->read.subscripts[d], b->read.subscripts[d]))
      return true;
  }
  return false;
}

bool task_has_hazard(const Task *task) {
  const Term *store = task_store(task);
  const Term *place = store->store.place;
  if (!term_reads(task->effect, place->read.tensor)) return false;
  SymbolList points = task_point_symbols(task);
  if (!points.count) return false;
  // A sort may read its row again after some of its points have stored.
  TermList sorts = task->effect->has_sort ? term_find(task->effect, TERM_SORT) : (TermList){0};
  bool owns_place = !store->store.is_atomic && place_is_injective(place, &points);
  for (int i = 0; i < sorts.count; i++) owns_place &= !term_contains(sorts.items[i], place);
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (!(owns_place && reads.items[i] == place) && !places_are_disjoint(reads.items[i], place))
      return true;
  return false;
}

// ---- Renaming ----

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

Task *task_with(Arena *arena, const Task *task, AxisList axes, const Term *effect) {
  Task *copy = arena_copy(arena, task, 1, sizeof *task);
  copy->axes = axes;
  copy->effect = effect;
  return copy;
}

// ---- Rewriting ----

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
