// From tasks to a chain: their fields, boxes and taps.
#include "plan/skeleton/stencil/chain.h"

#include <string.h>

#include "plan/analysis/box.h"
#include "plan/analysis/edge.h"
#include "plan/analysis/work.h"
#include "plan/choose/cost.h"

enum { MOST_CHANNELS = 4, FURTHEST_TAP = 8, MOST_UPDATES = 32, LARGEST_TABLE = 32 };

typedef struct {
  const Offer *offer;
  Plan *plan;
  int count; // of the tasks offered
  Chain *chain;
  const Poly *periods[MOST_GRID_AXES]; // of the taps that wrap
  bool clamps[MOST_GRID_AXES];
} Describer;

// ---- Tasks ----

static bool is_channel(const Poly *extent) {
  int64_t count;
  return poly_is_known(extent, &count) && count >= 1 && count <= MOST_CHANNELS;
}

static int grid_rank(const Task *first) {
  const Tensor *target = task_target(first);
  return target->rank - (target->rank > 2 && is_channel(target->dims[0]));
}

static bool is_steady_box(const Task *task, int rank) {
  BoxSide sides[MAX_RANK];
  const Tensor *target = task_target(task);
  if (target->rank < rank || target->rank > rank + 1 || !task_stores_box(task, sides)) return false;
  for (int d = 0; d < target->rank; d++)
    if (sides[d].step != 1 || !poly_is_steady(sides[d].start) || !poly_is_steady(target->dims[d]) ||
        (sides[d].axis && !poly_is_steady(sides[d].axis->extent)))
      return false;
  return target->rank == rank ||
         (is_channel(target->dims[0]) && poly_is_int(sides[0].start, NULL) &&
          (!sides[0].axis || is_channel(sides[0].axis->extent)));
}

// Points outside a box are computed too, from any values, so they must be harmless.
static bool is_harmless(const Term *effect) {
  if (effect->has_check || effect->has_sort || term_has_large_reduction(effect)) return false;
  for (int i = 0; i < effect->symbols.count; i++) {
    const Symbol *symbol = effect->symbols.items[i];
    if (symbol->kind == SYMBOL_DERIVED && !poly_is_steady(symbol->poly)) return false;
  }
  return !term_find(effect, TERM_BIND).count && !term_find(effect, TERM_TICKET).count;
}

bool chain_suits(const Task *first, const Task *task) {
  if (!task->effect || task->is_literal || task->is_fallback) return false;
  int rank = grid_rank(first);
  return rank >= 1 && rank <= MOST_GRID_AXES && is_steady_box(task, rank) &&
         is_harmless(task->effect);
}

static bool fills_table(const Task *task) {
  int64_t count;
  return task_defines_target(task) && !task_target(task)->array && is_harmless(task->effect) &&
         poly_is_known(tensor_elements(terms_algebra(task->effect->terms), task_target(task)),
                       &count) &&
         count >= 1 && count <= LARGEST_TABLE;
}

// The first of the tables that a later task reads at a place that varies, or else their count.
static int first_indexed_table(Task *const *tasks, int tables, int count) {
  int first = tables;
  for (int i = tables; i < count; i++) {
    if (!tasks[i]->effect) continue;
    SymbolList axes = axes_symbols(term_arena(tasks[i]->effect), &tasks[i]->axes);
    TermList reads = term_find(tasks[i]->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++)
      for (int k = 0; k < first; k++)
        if (reads.items[n]->read.tensor == task_target(tasks[k]) &&
            term_uses_any(reads.items[n], &axes))
          first = k;
  }
  return first;
}

int chain_count_tables(Task *const *tasks, int count) {
  int tables = 0;
  while (tables < count && fills_table(tasks[tables])) tables++;
  if (tables == count) return 0;
  for (int first; tables && (first = first_indexed_table(tasks, tables, count)) < tables;)
    tables = first;
  return tables;
}

static bool is_table(const Chain *chain, const Tensor *tensor) {
  for (int i = 0; i < chain->tables; i++)
    if (task_target(chain->tasks.items[i]) == tensor) return true;
  return false;
}

static bool writes(const Chain *chain, const Tensor *tensor) {
  for (int i = chain->tables; i < chain->tasks.count; i++)
    if (task_target(chain->tasks.items[i]) == tensor) return true;
  return false;
}

// ---- Fields ----

static bool is_local(const Describer *d, const Tensor *tensor) {
  return writes(d->chain, tensor) && !offer_needs_stored(d->offer, d->count, tensor);
}

// A temporary that is copied, as by `U[y + 1] = U_next[y]`, lies where it is copied to.
static void align_with_copy(const Describer *d, Field *field) {
  const Chain *chain = d->chain;
  for (int i = chain->tables; i < chain->tasks.count; i++) {
    const Term *store = chain->tasks.items[i]->effect, *read = store->operands.items[0];
    const Term *place = store->store.place;
    if (read->kind != TERM_READ || read->read.tensor != field->tensor) continue;
    for (int a = 0; a < chain->rank; a++) {
      const Poly *to = place->read.subscripts[place->read.tensor->rank - chain->rank + a];
      const Poly *from = read->read.subscripts[field->tensor->rank - chain->rank + a];
      int64_t shift;
      if (poly_is_int(poly_sub(to, from), &shift) && shift >= 0 && shift <= FURTHEST_TAP)
        field->shift[a] = (int)shift;
    }
  }
}

static int find_field(Describer *d, const Term *access) {
  Chain *chain = d->chain;
  Field field = {access->read.tensor, .channel = access->read.subscripts};
  size_t channel_bytes = sizeof(Poly *) * (size_t)(field.tensor->rank - chain->rank);
  for (int i = 0; i < chain->fields.count; i++)
    if (chain->fields.items[i].tensor == field.tensor &&
        !memcmp((const void *)chain->fields.items[i].channel, (const void *)field.channel,
                channel_bytes))
      return i;
  if (is_local(d, field.tensor)) align_with_copy(d, &field);
  LIST_PUSH(d->plan->arena, &chain->fields, field);
  return chain->fields.count - 1;
}

static bool lies_within(const Describer *d, Side side, const Poly *start, const Poly *extent) {
  const PolyList *facts = &d->plan->class.facts;
  return poly_proves_at_most(start, side.start, facts) &&
         poly_proves_at_most(side.end, poly_add(start, extent), facts);
}

// ---- Taps ----

static bool is_near(const Poly *offset, const Task *task) {
  for (int i = 0; i < offset->symbols.count; i++)
    if (symbol_is_host(offset->symbols.items[i]) ||
        axes_find(&task->axes, offset->symbols.items[i]))
      return false;
  Interval reach = poly_interval(offset);
  return reach.low >= -FURTHEST_TAP && reach.high <= FURTHEST_TAP;
}

// The subscripts of a read less the update's position, if all of them are small numbers.
static bool find_offsets(const Describer *d, const Task *task, const Update *update, Tap *tap,
                         Edge *edges) {
  const Tensor *tensor = tap->read->read.tensor;
  int channels = tensor->rank - d->chain->rank;
  if (channels < 0 || is_table(d->chain, tensor)) return false;
  for (int c = 0; c < tensor->rank; c++)
    if (!poly_is_steady(tensor->dims[c]) ||
        (c < channels && tap->read->read.subscripts[c]->symbols.count))
      return false;
  for (int a = 0; a < d->chain->rank; a++) {
    const Poly *subscript = tap->read->read.subscripts[channels + a];
    edges[a] = edge_remove(&subscript, tensor->dims[channels + a]);
    const Poly *position = update->box[a].start;
    if (update->indices[a]) position = poly_add(position, update->indices[a]->poly);
    tap->offsets[a] = poly_plain(poly_sub(subscript, position));
    if (edges[a] == EDGE_MIRROR || !is_near(tap->offsets[a], task)) return false;
  }
  return true;
}

// A clamped tap finds the edge between its point and its offset, so the point must be inside.
static const char *settle_tap(Describer *d, const Update *update, Tap *tap, const Edge *edges) {
  const Field *field = &d->chain->fields.items[tap->field];
  for (int a = 0; a < d->chain->rank; a++) {
    const Poly *extent = field_extent(d->chain, field, a);
    tap->offsets[a] = poly_add_int(tap->offsets[a], field->shift[a]);
    Interval reach = poly_interval(tap->offsets[a]);
    tap->reach[a] = (Offsets){(int)reach.low, (int)reach.high};
    if (edges[a] == EDGE_WRAP) {
      if (field->shift[a] || (d->periods[a] && d->periods[a] != extent))
        return "arrays of different sizes wrap round";
      d->periods[a] = extent;
    }
    if (edges[a] != EDGE_CLAMP) continue;
    if (!lies_within(d, update->box[a], poly_int(d->plan->algebra, field->shift[a]), extent))
      return "a statement reaches past an array that it clamps to";
    tap->clamps[a] = d->clamps[a] = true;
    tap->reach[a] =
        (Offsets){reach.low < 0 ? (int)reach.low : 0, reach.high > 0 ? (int)reach.high : 0};
  }
  return NULL;
}

// Its subscripts are clamped to the array, so it is made only if that has an element.
static const char *add_lookup(Describer *d, Update *update, const Term *read) {
  const Tensor *tensor = read->read.tensor;
  if (writes(d->chain, tensor))
    return text_format(d->plan->arena, "%s is not read at a small constant offset", tensor->name);
  for (int i = 0; i < tensor->rank; i++) {
    if (class_require_within(&d->plan->class, tensor->dims[i], 1, INT64_MAX)) continue;
    const Term *has_elements =
        term_less(read->terms, poly_int(d->plan->algebra, 0), tensor->dims[i]);
    update->value = term_replace(
        update->value, read, term_select(has_elements, read, term_int(read->terms, read->type, 0)));
  }
  LIST_PUSH(d->plan->arena, &update->lookups, read);
  return NULL;
}

static const char *add_read(Describer *d, const Task *task, Update *update, const Term *read) {
  Tap tap = {.read = read};
  Edge edges[MOST_GRID_AXES] = {EDGE_NONE};
  if (!find_offsets(d, task, update, &tap, edges)) return add_lookup(d, update, read);
  tap.field = find_field(d, read);
  const char *reason = settle_tap(d, update, &tap, edges);
  Field *field = &d->chain->fields.items[tap.field];
  field->is_loaded |= !field->is_written || field->stored;
  LIST_PUSH(d->plan->arena, &update->taps, tap);
  return reason;
}

// ---- Updates ----

static void count_instructions(Describer *d, const Task *task, Update *update) {
  Gauge gauge = {d->plan, .class = &d->plan->class};
  const Target *target = &d->plan->target;
  TermList parts = term_subterms(update->value);
  const Counter *counter = counter_create(&gauge, &parts);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    double copies = 1;
    bool varies = false;
    for (int n = 0; n < part->symbols.count; n++) {
      const Symbol *symbol = part->symbols.items[n];
      varies |= axes_find(&task->axes, symbol) != NULL;
      if (!symbol_is_host(symbol) && !axes_find(&task->axes, symbol))
        copies *= counter_trips(counter, symbol);
    }
    bool is_lookup = LIST_HAS(&update->lookups, part);
    if (is_lookup && !varies) update->constants += copies;
    if (!varies || !part->has_read || (part->kind == TERM_READ && !is_lookup)) continue;
    double each = is_lookup ? 4 * LOAD_COST : counter_instructions(counter, part);
    if (part->type == TYPE_F64) each *= target->f32_flops / target->f64_flops;
    if (!type_is_float(part->type)) each *= MEASURED.stencil.integer;
    update->instructions += copies * each;
  }
}

static bool fills_field(const Describer *d, const Update *update) {
  const Field *field = &d->chain->fields.items[update->field];
  for (int a = 0; a < d->chain->rank; a++) {
    Side side = update->box[a];
    if (!poly_equals_int(side.start, field->shift[a]) ||
        poly_plain(poly_sub(side.end, side.start)) != poly_plain(field_extent(d->chain, field, a)))
      return false;
  }
  return true;
}

// A temporary has no earlier value to keep. Nor is one needed if just the box is stored.
static void note_write(Describer *d, Update *update) {
  Field *field = &d->chain->fields.items[update->field];
  bool is_partial = !fills_field(d, update);
  field->is_stored = !is_local(d, field->tensor);
  if (is_partial && !field->is_written && field->is_stored && !d->chain->loop) {
    field->stored = arena_copy(d->plan->arena, update->box, MOST_GRID_AXES, sizeof(Side));
  } else {
    field->is_loaded |= field->stored || (is_partial && !field->is_written && field->is_stored);
    update->keeps_rest = is_partial && (field->is_written || field->is_loaded);
  }
  field->is_written = true;
}

static const char *add_update(Describer *d, const Task *task, const Term *store,
                              const BoxSide *sides) {
  Update update = {store->operands.items[0], .field = find_field(d, store->store.place)};
  for (int a = 0; a < d->chain->rank; a++) {
    const Axis *axis = sides[a].axis;
    const Poly *start = poly_add_int(sides[a].start, d->chain->fields.items[update.field].shift[a]);
    update.indices[a] = axis ? axis->symbol : NULL;
    update.box[a] = (Side){start, axis ? poly_add(start, axis->extent) : poly_add_int(start, 1)};
  }
  TermList reads = term_find(update.value, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const char *reason = add_read(d, task, &update, reads.items[i]);
    if (reason) return reason;
  }
  note_write(d, &update);
  count_instructions(d, task, &update);
  LIST_PUSH(d->plan->arena, &d->chain->updates, update);
  return d->chain->updates.count > MOST_UPDATES ? "there are too many statements" : NULL;
}

static const char *add_task(Describer *d, const Task *task) {
  BoxSide sides[MAX_RANK];
  task_stores_box(task, sides);
  int leading = task_target(task)->rank - d->chain->rank;
  if (!leading || !sides[0].axis) return add_update(d, task, task->effect, sides + leading);
  const char *reason = NULL;
  for (int64_t c = 0; !reason && c < poly_interval(sides[0].axis->extent).high; c++) {
    const Poly *channel = poly_int(d->plan->algebra, c);
    reason = add_update(d, task, term_replace_symbol(task->effect, sides[0].axis->symbol, channel),
                        sides + leading);
  }
  return reason;
}

// ---- The grid ----

static const char *axis_name(const Describer *d, int axis) {
  const Chain *chain = d->chain;
  for (int i = chain->updates.count - 1; i >= 0; i--) {
    const Update *update = &chain->updates.items[i];
    int named = 0;
    while (named < chain->rank && update->indices[named]) named++;
    if (named == chain->rank) return update->indices[axis]->name;
  }
  return box_side_name(d->plan->arena, axis);
}

static const char *add_axis(Describer *d, int axis) {
  Chain *chain = d->chain;
  const Poly *extent = NULL, *zero = poly_int(d->plan->algebra, 0);
  for (int i = 0; i < chain->fields.count; i++) {
    const Poly *own = field_extent(chain, &chain->fields.items[i], axis);
    if (chain->fields.items[i].is_stored) extent = extent ? poly_max(extent, own) : own;
  }
  if (!extent) return "nothing is stored";
  chain->axes[axis] = axis_create(axis_name(d, axis), extent);
  chain->wraps[axis] = d->periods[axis] != NULL;
  if (!chain->wraps[axis]) return NULL;
  bool is_periodic = !d->clamps[axis] && extent == d->periods[axis];
  for (int i = 0; i < chain->updates.count; i++)
    is_periodic &= lies_within(d, chain->updates.items[i].box[axis], zero, extent);
  return is_periodic ? NULL : "only some of the arrays wrap round";
}

// Blocks compute each other's halos, so none may store what another loads.
static const char *check_fields(const Describer *d) {
  for (int i = 0; i < d->chain->fields.count; i++) {
    const Field *field = &d->chain->fields.items[i];
    if (field->is_loaded && (is_local(d, field->tensor) || (field->is_written && !d->chain->loop)))
      return text_format(d->plan->arena, "%s is updated in place", field->tensor->name);
  }
  return NULL;
}

// A table is filled once, before anything else, and lives only in registers.
static const char *check_table(const Describer *d, int number) {
  const TaskList *tasks = &d->chain->tasks;
  const Tensor *table = task_target(tasks->items[number]);
  bool is_settled = !offer_needs_stored(d->offer, d->count, table);
  for (int i = number; i < tasks->count; i++)
    is_settled &= !task_writes_input(tasks->items[i], tasks->items[number]->effect) &&
                  (i == number || task_target(tasks->items[i]) != table);
  return is_settled ? NULL : text_format(d->plan->arena, "%s must be stored", table->name);
}

static const char *list_tasks(Describer *d) {
  Chain *chain = d->chain;
  const Task *seed = d->offer->tasks[0];
  chain->loop = seed->effect ? NULL : seed;
  for (int i = 0; i < (chain->loop ? seed->body.count : d->count); i++)
    LIST_PUSH(d->plan->arena, &chain->tasks, (chain->loop ? seed->body.items : d->offer->tasks)[i]);
  if (chain->loop && (seed->goes_on || !seed->body.count || !poly_is_steady(seed->trips)))
    return "the loop's length is not known beforehand";
  if (seed->moves_slices) return "the loop keeps values for another";
  chain->tables = chain->loop ? 0 : chain_count_tables(d->offer->tasks, d->count);
  const Task *first = chain->tasks.items[chain->tables];
  for (int i = chain->tables; i < chain->tasks.count; i++)
    if (!chain_suits(first, chain->tasks.items[i]))
      return text_format(d->plan->arena, "%s is no plain statement over the grid",
                         task_label(d->plan->arena, chain->tasks.items[i]));
  chain->rank = grid_rank(first);
  return NULL;
}

const char *chain_describe(const Offer *offer, int count, Chain *chain) {
  *chain = (Chain){0};
  Describer d = {offer, offer->plan, count, .chain = chain};
  const char *reason = list_tasks(&d);
  for (int i = 0; !reason && i < chain->tasks.count; i++)
    reason = i < chain->tables ? check_table(&d, i) : add_task(&d, chain->tasks.items[i]);
  for (int a = 0; !reason && a < chain->rank; a++) reason = add_axis(&d, a);
  return reason ? reason : check_fields(&d);
}

bool chain_has_halo(const Chain *chain) {
  for (int i = 0; i < chain->updates.count; i++) {
    for (int n = 0; n < chain->updates.items[i].taps.count; n++) {
      const Tap *tap = &chain->updates.items[i].taps.items[n];
      for (int a = 0; chain->fields.items[tap->field].is_written && a < chain->rank; a++)
        if (tap->reach[a].low || tap->reach[a].high) return true;
    }
  }
  return false;
}
