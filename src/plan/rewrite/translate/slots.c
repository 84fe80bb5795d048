// Points that collide in too narrow an array are combined in a wide type, and converted once. Where
// they touch little of the array, each gets a wide slot instead of the whole array being widened,
// and those that land on one element share the slot of one of them, their owner:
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
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/keys.h"

// ---- Tasks ----

// Stores a value for each key, and returns the read of it.
static const Term *define(const Keys *keys, const char *suffix, const Term *value,
                          TaskList *tasks) {
  Tensor *tensor = keys_add_tensor(keys, suffix, value->type, &keys->key.extent, 1);
  const Term *place = term_read(value->terms, tensor, &keys->key.symbol->poly);
  LIST_PUSH(keys->plan->arena, tasks,
            keys_add_task(keys, tensor->name, (AxisList){0}, term_store(place, value)));
  return place;
}

// `value` at a point that the statement stores from, and `otherwise` at any other.
static const Term *where_stored(const Keys *keys, const Term *value, const Term *otherwise) {
  const Location *location = keys->store->location;
  value = location_bind(location, term_select(location_is_inside(location), value, otherwise));
  return term_select(keys_store_from(keys), value, otherwise);
}

// ---- Owners ----

static const Term *own_number(const Keys *keys, Type type) {
  return term_cast(term_index(keys->plan->terms, keys->key.symbol->poly), type);
}

static const Term *search_for_owner(const Keys *keys, const Term *key, Type type) {
  Terms *terms = key->terms;
  Range other = range_create(text_format(keys->plan->arena, "%s2", keys->key.symbol->name),
                             term_int(terms, TYPE_I64, 0), term_index(terms, keys->key.extent));
  const Term *is_same =
      term_binary(OP_EQUAL, term_read(terms, key->read.tensor, &other.symbol->poly), key);
  return term_reduce(MONOID_MIN, (RangeList){&other, 1, 0},
                     term_select(is_same, term_cast(term_index(terms, other.symbol->poly), type),
                                 term_constant(terms, type_highest(type))));
}

// Each key writes its number into a table, and one of those that collide wins. Only entries that
// were written are read, so the table is never cleared.
static const Term *look_up_owner(const Keys *keys, const Term *key, Type type, TaskList *tasks) {
  Plan *plan = keys->plan;
  Tensor *table = keys_add_tensor(keys, "claims", type, &keys->offsets, 1);
  const Symbol *at = symbol_create(plan->algebra, (Symbol){.kind = SYMBOL_INDEX, .name = "at"});
  const Term *entry = term_read(plan->terms, table, &at->poly), *own = own_number(keys, type);
  const Term *is_inside =
      term_binary(OP_AND, term_less(plan->terms, poly_int(plan->algebra, -1), at->poly),
                  term_less(plan->terms, at->poly, keys->offsets));
  key = term_cast(key, TYPE_I64);
  LIST_PUSH(plan->arena, tasks,
            keys_add_task(keys, table->name, (AxisList){0},
                          term_bind(at, key, term_when(is_inside, term_store(entry, own)))));
  return term_bind(at, key, term_select(is_inside, entry, own));
}

static const Term *define_owners(const Keys *keys, TaskList *tasks) {
  Plan *plan = keys->plan;
  Type key_type = plan_type_to_count(plan, keys->offsets);
  Type type = plan_type_to_count(plan, keys->key.extent);
  const Term *offset = term_cast(term_index(plan->terms, keys->offset), key_type);
  const Term *key =
      define(keys, "key", where_stored(keys, offset, term_int(plan->terms, key_type, -1)), tasks);
  return define(keys, "owner",
                class_at_most(&plan->class, keys->key.extent, MEASURED.rewrites.searched_keys)
                    ? search_for_owner(keys, key, type)
                    : look_up_owner(keys, key, type, tasks),
                tasks);
}

// ---- The whole ----

static const Term *own_slot(const Keys *keys, Type type) {
  const Poly *dims[MAX_RANK] = {keys->key.extent}, *own[MAX_RANK] = {keys->key.symbol->poly};
  for (int i = 0; i < keys->rest.count; i++) {
    dims[i + 1] = keys->rest.items[i].extent;
    own[i + 1] = keys->rest.items[i].symbol->poly;
  }
  return term_read(keys->plan->terms,
                   keys_add_tensor(keys, "wide", type, dims, keys->rest.count + 1), own);
}

static const Term *combine_into_owner(const Keys *keys, const Term *owner, const Term *slot) {
  const Poly *number = keys_number(keys);
  const Symbol *owning = axis_create("owner", keys->key.extent).symbol;
  const Term *place = term_replace_symbol(slot, keys->key.symbol, owning->poly);
  return term_bind(
      owning, term_cast(term_read(owner->terms, owner->read.tensor, &number), TYPE_I64),
      term_atomic(keys->store->monoid, place, term_cast(keys->store->value, slot->type)));
}

const Term *combine_in_wide_slots(Plan *plan, const Collisions *store, TaskList *tasks,
                                  Task **after) {
  const Location *location = store->location;
  if (!points_touch_little(plan, store->axes, location->place->read.tensor)) return NULL;
  Keys keys = keys_find(plan, store);
  if (!keys.axes.count) return NULL;
  const Term *owner = define_owners(&keys, tasks);
  const Term *slot = own_slot(&keys, store->wide);
  const Term *first = where_stored(&keys, term_cast(location->place, slot->type),
                                   term_int(plan->terms, slot->type, 0));
  LIST_PUSH(plan->arena, tasks,
            keys_add_task(&keys, slot->read.tensor->name, keys.rest, term_store(slot, first)));

  const Term *is_owner = term_binary(OP_EQUAL, owner, own_number(&keys, owner->type));
  const Term *narrow = term_store(location->place, term_cast(slot, keys.target->type));
  narrow = location_bind(location, term_when(location_is_inside(location), narrow));
  *after = keys_add_task(
      &keys, plan_unique_name(plan, text_format(plan->arena, "%s_narrow", keys.target->name)),
      keys.rest, term_when(term_binary(OP_AND, store->mask, is_owner), narrow));
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "Only the elements of %s that are touched are widened, as %s.",
                    keys.target->name, slot->read.tensor->name);
  return combine_into_owner(&keys, owner, slot);
}
