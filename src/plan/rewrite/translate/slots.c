// Points that collide in a narrow array are combined in a wide type, and converted once. Where they
// touch little of the array, each gets a wide slot instead of the whole array being widened, and
// those that land on one element share the slot of one of them, their owner:
//
//   E[I[b], d] += G[b, d]
//
//   E_key[b]     = I[b]
//   E_owner[b]   = min[c](E_key[c] == E_key[b] ? c : the highest)
//   E_wide[b, d] = f32(E[I[b], d])
//   E_wide[E_owner[b], d] += G[b, d]
//   E[I[b], d]   = bf16(E_wide[b, d]), where E_owner[b] == b
//
// The statement keeps its checks and raises its faults. The other tasks skip what it would skip or
// report, and only the last writes the array, so every read still comes before every write.
#include "ir/scalar.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

typedef struct {
  Plan *plan;
  const Collisions *store;
  Tensor *target;
  // Two points collide only if they agree along `rest`. The `keys` then decide.
  AxisList keys, rest;
  const Poly *offset, *offsets; // of the subscripts that follow the keys, and how many there can be
  Axis key;                     // all the keys as one
  Table merged;                 // each of them as a Poly of that
} Slots;

// ---- Which axes decide whether points collide ----

static void add_symbols(Arena *arena, const SymbolList *more, SymbolList *symbols) {
  for (int i = 0; i < more->count; i++)
    if (!symbol_is_host(more->items[i]) && !LIST_HAS(symbols, more->items[i]))
      LIST_PUSH(arena, symbols, more->items[i]);
}

static bool uses_any(const Poly *poly, const SymbolList *symbols) {
  for (int i = 0; i < symbols->count; i++)
    if (poly_uses(poly, symbols->items[i])) return true;
  return false;
}

// Those that data or a condition depends on, and those that share a subscript with them.
static SymbolList key_symbols(const Slots *slots) {
  Arena *arena = slots->plan->arena;
  const Location *location = slots->store->location;
  SymbolList symbols = {0};
  add_symbols(arena, &slots->store->mask->symbols, &symbols);
  add_symbols(arena, &location_is_inside(location)->symbols, &symbols);
  for (int i = 0; i < location->bindings.count; i++) {
    add_symbols(arena, &location->bindings.items[i].symbol->poly->symbols, &symbols);
    add_symbols(arena, &location->bindings.items[i].start->symbols, &symbols);
  }
  for (int known = 0; known < symbols.count;) {
    known = symbols.count;
    for (int d = 0; d < slots->target->rank; d++)
      if (uses_any(location->place->read.subscripts[d], &symbols))
        add_symbols(arena, &location->place->read.subscripts[d]->symbols, &symbols);
  }
  return symbols;
}

// Returns false if points could collide along the axes that it leaves.
static bool part_axes(Slots *slots, const SymbolList *symbols) {
  Plan *plan = slots->plan;
  const AxisList *axes = slots->store->axes;
  slots->keys = slots->rest = (AxisList){0};
  for (int i = 0; i < axes->count; i++) {
    AxisList *side = LIST_HAS(symbols, axes->items[i].symbol) ? &slots->keys : &slots->rest;
    LIST_PUSH(plan->arena, side, axes->items[i]);
  }
  PolyList others = {0};
  slots->offset = poly_int(plan->algebra, 0);
  slots->offsets = poly_int(plan->algebra, 1);
  for (int d = 0; d < slots->target->rank; d++) {
    const Poly *subscript = slots->store->location->place->read.subscripts[d];
    if (uses_any(subscript, symbols)) {
      slots->offset = poly_add(poly_mul(slots->offset, slots->target->dims[d]), subscript);
      slots->offsets = poly_mul(slots->offsets, slots->target->dims[d]);
    } else {
      LIST_PUSH(plan->arena, &others, subscript);
    }
  }
  SymbolList rest = axes_symbols(plan->arena, &slots->rest);
  return rest.count < MAX_RANK && subscripts_are_injective(&others, &rest);
}

static void find_keys(Slots *slots) {
  Arena *arena = slots->plan->arena;
  SymbolList symbols = key_symbols(slots), all = axes_symbols(arena, slots->store->axes);
  if (!part_axes(slots, &symbols)) {
    add_symbols(arena, &all, &symbols);
    part_axes(slots, &symbols);
  }
  slots->merged.arena = arena;
  slots->key = axes_merge(&slots->keys, &slots->merged);
}

// ---- Tasks ----

static Tensor *add_tensor(const Slots *slots, const char *suffix, Type type,
                          const Poly *const *dims, int rank) {
  Plan *plan = slots->plan;
  const char *name = text_format(plan->arena, "%s_%s", slots->target->name, suffix);
  Tensor *tensor = plan_add_tensor(plan, name, type, dims, rank);
  tensor->loop = slots->store->loop;
  return tensor;
}

// A task over the merged key and `rest`. The effect is given in the statement's own axes.
static Task *make_task(const Slots *slots, const char *name, AxisList rest, const Term *effect) {
  Task *task = plan_add_task(slots->plan, name, slots->store->span);
  task->is_generated = true;
  LIST_PUSH(slots->plan->arena, &task->axes, slots->key);
  for (int i = 0; i < rest.count; i++) LIST_PUSH(slots->plan->arena, &task->axes, rest.items[i]);
  task->effect = term_substitute(effect, &slots->merged);
  return task;
}

// Stores a value for each key, and returns the read of it.
static const Term *define(const Slots *slots, const char *suffix, const Term *value,
                          TaskList *tasks) {
  Tensor *tensor = add_tensor(slots, suffix, value->type, &slots->key.extent, 1);
  const Term *place = term_read(value->terms, tensor, &slots->key.symbol->poly);
  LIST_PUSH(slots->plan->arena, tasks,
            make_task(slots, tensor->name, (AxisList){0}, term_store(place, value)));
  return place;
}

// `value` at a point that the statement stores from, and `otherwise` at any other.
static const Term *where_stored(const Slots *slots, const Term *value, const Term *otherwise) {
  const Location *location = slots->store->location;
  const Term *exists = slots->store->mask;
  for (int i = 0; i < slots->rest.count; i++)
    exists = term_binary(
        OP_AND, exists,
        term_less(value->terms, poly_int(slots->plan->algebra, 0), slots->rest.items[i].extent));
  value = location_bind(location, term_select(location_is_inside(location), value, otherwise));
  return term_select(exists, value, otherwise);
}

static Type type_to_count(Plan *plan, const Poly *count) {
  return class_require_within(&plan->class, count, INT64_MIN, INT32_MAX) ? TYPE_I32 : TYPE_I64;
}

// ---- Owners ----

static const Term *own_number(const Slots *slots, Type type) {
  return term_cast(term_index(slots->plan->terms, slots->key.symbol->poly), type);
}

static const Term *search_for_owner(const Slots *slots, const Term *key, Type type) {
  Terms *terms = key->terms;
  Range other = range_create(text_format(slots->plan->arena, "%s2", slots->key.symbol->name),
                             term_int(terms, TYPE_I64, 0), term_index(terms, slots->key.extent));
  const Term *is_same =
      term_binary(OP_EQUAL, term_read(terms, key->read.tensor, &other.symbol->poly), key);
  return term_reduce(MONOID_MIN, (RangeList){&other, 1, 0},
                     term_select(is_same, term_cast(term_index(terms, other.symbol->poly), type),
                                 term_constant(terms, type_highest(type))));
}

// Each key writes its number into a table, and one of those that collide wins. Only entries that
// were written are read, so the table is never cleared.
static const Term *look_up_owner(const Slots *slots, const Term *key, Type type, TaskList *tasks) {
  Plan *plan = slots->plan;
  Tensor *table = add_tensor(slots, "claims", type, &slots->offsets, 1);
  const Symbol *at = symbol_create(plan->algebra, (Symbol){.kind = SYMBOL_INDEX, .name = "at"});
  const Term *entry = term_read(plan->terms, table, &at->poly), *own = own_number(slots, type);
  const Term *is_inside =
      term_binary(OP_AND, term_less(plan->terms, poly_int(plan->algebra, -1), at->poly),
                  term_less(plan->terms, at->poly, slots->offsets));
  key = term_cast(key, TYPE_I64);
  LIST_PUSH(plan->arena, tasks,
            make_task(slots, table->name, (AxisList){0},
                      term_bind(at, key, term_when(is_inside, term_store(entry, own)))));
  return term_bind(at, key, term_select(is_inside, entry, own));
}

// A search compares every pair of keys, which up to this many costs about as much as a launch or
// two.
enum { MOST_SEARCHED = 8192 };

static const Term *define_owners(const Slots *slots, TaskList *tasks) {
  Plan *plan = slots->plan;
  Type key_type = type_to_count(plan, slots->offsets),
       type = type_to_count(plan, slots->key.extent);
  const Term *offset = term_cast(term_index(plan->terms, slots->offset), key_type);
  const Term *key =
      define(slots, "key", where_stored(slots, offset, term_int(plan->terms, key_type, -1)), tasks);
  return define(slots, "owner",
                class_at_most(&plan->class, slots->key.extent, MOST_SEARCHED)
                    ? search_for_owner(slots, key, type)
                    : look_up_owner(slots, key, type, tasks),
                tasks);
}

// ---- The whole ----

static const Term *own_slot(const Slots *slots, Type type) {
  const Poly *dims[MAX_RANK] = {slots->key.extent}, *own[MAX_RANK] = {slots->key.symbol->poly};
  for (int i = 0; i < slots->rest.count; i++) {
    dims[i + 1] = slots->rest.items[i].extent;
    own[i + 1] = slots->rest.items[i].symbol->poly;
  }
  return term_read(slots->plan->terms, add_tensor(slots, "wide", type, dims, slots->rest.count + 1),
                   own);
}

static const Term *combine_into_owner(const Slots *slots, const Term *owner, const Term *slot) {
  const Poly *number = poly_int(slots->plan->algebra, 0);
  for (int i = 0; i < slots->keys.count; i++)
    number =
        poly_add(poly_mul(number, slots->keys.items[i].extent), slots->keys.items[i].symbol->poly);
  const Symbol *owning = axis_create("owner", slots->key.extent).symbol;
  const Term *place = term_replace_symbol(slot, slots->key.symbol, owning->poly);
  return term_bind(
      owning, term_cast(term_read(owner->terms, owner->read.tensor, &number), TYPE_I64),
      term_atomic(slots->store->monoid, place, term_cast(slots->store->value, slot->type)));
}

const Term *combine_in_wide_slots(Plan *plan, const Collisions *store, TaskList *tasks,
                                  Task **after) {
  const Location *location = store->location;
  Slots slots = {plan, store, .target = location->place->read.tensor};
  if (!points_touch_little(plan, store->axes, slots.target)) return NULL;
  find_keys(&slots);
  if (!slots.keys.count) return NULL;
  const Term *owner = define_owners(&slots, tasks);
  const Term *slot = own_slot(&slots, type_widened(store->value->type));
  const Term *first = where_stored(&slots, term_cast(location->place, slot->type),
                                   term_int(plan->terms, slot->type, 0));
  LIST_PUSH(plan->arena, tasks,
            make_task(&slots, slot->read.tensor->name, slots.rest, term_store(slot, first)));

  const Term *is_owner = term_binary(OP_EQUAL, owner, own_number(&slots, owner->type));
  const Term *narrow = term_store(location->place, term_cast(slot, slots.target->type));
  narrow = location_bind(location, term_when(location_is_inside(location), narrow));
  *after = make_task(
      &slots, plan_unique_name(plan, text_format(plan->arena, "%s_narrow", slots.target->name)),
      slots.rest, term_when(term_binary(OP_AND, store->mask, is_owner), narrow));
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "Only the elements of %s that are touched are widened, as %s.",
                    slots.target->name, slot->read.tensor->name);
  return combine_into_owner(&slots, owner, slot);
}
