// Running effects over a patch. Results that lie side by side in memory are held in registers until
// every point is done, and then stored together.
#include "base/integer.h"
#include "codegen/tile/patch.h"

// A place whose stores are held back.
typedef struct {
  const Term *place;
  int run; // the slot, by its place in the patch, that moves along memory
  int width;
  Memory *registers;
} Held;

// ---- Which stores are held ----

static bool is_same_or_apart(const Term *access, const Term *place) {
  return access == place || access->read.tensor != place->read.tensor ||
         places_are_disjoint(access, place);
}

// Whether the effects touch the place's tensor in a way that registers can stand in for. One effect
// alone may do as it likes. Several must store plainly, to this place or apart from it, and
// read only such places or else nothing back.
static bool is_settled(const Term *place, TermList effects) {
  const Tensor *tensor = place->read.tensor;
  int touching = 0;
  bool reads_apart = true;
  bool stores_apart = true;
  bool reads_back = false;
  bool is_written = false;
  for (int i = 0; i < effects.count; i++) {
    const Term *effect = effects.items[i];
    const Term *store = effect_store(effect);
    bool stores = store->store.place->read.tensor == tensor;
    bool reads = term_reads(effect, tensor);
    touching += stores || reads;
    TermList parts = reads ? term_find(effect, TERM_READ) : (TermList){0};
    for (int n = 0; n < parts.count; n++) reads_apart &= is_same_or_apart(parts.items[n], place);
    reads_back |= reads && is_written;
    if (!stores) continue;
    bool is_plain = effect == store && !store->store.is_atomic;
    stores_apart &= is_plain && is_same_or_apart(store->store.place, place);
    is_written = true;
  }
  return touching == 1 || (stores_apart && (reads_apart || !reads_back));
}

static const Poly *offset_of(const Patch *patch, const Term *place) {
  return scope_poly(patch->scope, access_offset(place));
}

static int64_t slot_extent(const Poly *slot) { return poly_interval(slot).high + 1; }

// Returns a width of 1 if no slot gives an aligned run.
static Held find_run(const Patch *patch, const Term *place) {
  const Tensor *tensor = place->read.tensor;
  const Poly *offset = offset_of(patch, place);
  int bytes = type_bytes(tensor->type);
  for (int i = patch->slots.count - 1; i >= 0; i--) {
    const Symbol *slot = poly_as_symbol(patch->slots.items[i]);
    const Poly *step = slot ? poly_coefficient(offset, slot) : NULL;
    if (!step || !poly_equals_int(step, 1)) continue;
    int64_t width =
        int_min(patch->vector, int_min(WIDEST_ACCESS, tensor_alignment(tensor)) / bytes);
    width = int_gcd(slot_extent(slot->poly), poly_alignment(poly_sub(offset, slot->poly), width));
    if (width * bytes >= NARROWEST_ACCESS) return (Held){place, i, (int)width, NULL};
  }
  return (Held){place, .width = 1};
}

// The slots that index the held registers, with `along` in place of the run.
static PolyList held_indices(const Patch *patch, const Held *held, const Poly *along) {
  Arena *arena = builder_arena(scope_builder(patch->scope));
  PolyList indices = {0};
  for (int i = 0; i < patch->slots.count; i++)
    if (i != held->run && poly_as_symbol(patch->slots.items[i]))
      LIST_PUSH(arena, &indices, patch->slots.items[i]);
  LIST_PUSH(arena, &indices, along);
  return indices;
}

// A 16-bit float is held before it is rounded, so that pairs are rounded by one instruction.
static bool rounds_late(const Term *value) {
  return value->kind == TERM_CAST && type_is_float(value->type) && type_bytes(value->type) == 2 &&
         value->operands.items[0]->type == TYPE_F32;
}

static void declare(const Patch *patch, Held *held, const Term *last_value) {
  Builder *b = scope_builder(patch->scope);
  PolyList dims = held_indices(patch, held, patch->slots.items[held->run]);
  for (int i = 0; i < dims.count; i++)
    dims.items[i] = poly_add_int(poly_as_symbol(dims.items[i])->high, 1);
  const Tensor *tensor = held->place->read.tensor;
  held->registers = build_registers(b, tensor_register_name(builder_arena(b), tensor),
                                    rounds_late(last_value) ? TYPE_F32 : tensor->type, dims, NULL);
}

// ---- Storing them ----

// Whether the points from `first` to `last` along the run all exist, given that its chunk does.
static const Value *exist(const Patch *patch, const Symbol *run, const Poly *first,
                          const Poly *last) {
  Builder *b = scope_builder(patch->scope);
  const Value *all = value_int(b, TYPE_BOOL, true);
  for (int i = 0; i < patch->starts.count; i++)
    all = value_and(
        b, all, value_less(b, build_int(b, -1), poly_replace(patch->starts.items[i], run, first)));
  for (int i = 0; i < patch->limits.count; i++) {
    Limit limit = patch->limits.items[i];
    if (poly_uses(limit.coordinate, run))
      all = value_and(b, all, value_less(b, poly_replace(limit.coordinate, run, last), limit.end));
  }
  return all;
}

static void store_at(const Patch *patch, const Held *held, const Poly *along, int count) {
  Builder *b = scope_builder(patch->scope);
  const Symbol *run = poly_as_symbol(patch->slots.items[held->run]);
  const Poly *offset = poly_replace(offset_of(patch, held->place), run, along);
  build_copy(b,
             value_element(b, scope_memory(patch->scope, held->place->read.tensor), POLYS(offset)),
             value_element(b, held->registers, held_indices(patch, held, along)), count);
}

static void flush(const Patch *patch, const Held *held) {
  Builder *b = scope_builder(patch->scope);
  const Symbol *run = poly_as_symbol(patch->slots.items[held->run]);
  const Poly *chunk = build_slot(b, "chunk", build_int(b, slot_extent(run->poly) / held->width));
  const Poly *first = poly_mul_int(chunk, held->width);
  Patch chunks = {patch->scope, .slots = held_indices(patch, held, chunk)};
  for (int i = 0; i < patch->limits.count; i++) {
    Limit limit = patch->limits.items[i];
    LIST_PUSH(builder_arena(b), &chunks.limits,
              (Limit){poly_replace(limit.coordinate, run, first), limit.end});
  }
  patch_open(&chunks);
  build_if(b, exist(patch, run, first, poly_add_int(first, held->width - 1)));
  store_at(patch, held, first, held->width);
  build_else(b);
  const Poly *lane = build_slot(b, "e", build_int(b, held->width - !patch->starts.count));
  build_for_slot(b, lane);
  build_if(b, exist(patch, run, poly_add(first, lane), poly_add(first, lane)));
  store_at(patch, held, poly_add(first, lane), 1);
  for (int i = 0; i < 3; i++) build_end(b);
  patch_close(&chunks);
}

// ---- The whole ----

static void hold(const Patch *patch, Scope *scope, const Held *held, const Term *value,
                 bool is_read_later) {
  Builder *b = scope_builder(scope);
  const Value *element =
      value_element(b, held->registers, held_indices(patch, held, patch->slots.items[held->run]));
  bool is_wide = element->type != value->type;
  build_store(b, element, lower_term(scope, is_wide ? value->operands.items[0] : value));
  if (is_read_later) scope_note_store(scope, held->place, value_cast(b, element, value->type));
}

static bool is_stored_later(const Term *place, TermList effects, int after) {
  for (int i = after + 1; i < effects.count; i++)
    if (effect_store(effects.items[i])->store.place == place) return true;
  return false;
}

// Only the last store to a place reaches memory.
static void overwrite(Scope *scope, const Term *store) {
  Builder *b = scope_builder(scope);
  const Term *place = store->store.place;
  const Value *value = lower_term(scope, store->operands.items[0]);
  scope_note_store(scope, place,
                   build_let(b, tensor_register_name(builder_arena(b), place->read.tensor), value));
}

void patch_run(Patch *patch, TermList effects) {
  Arena *arena = builder_arena(scope_builder(patch->scope));
  Held *held = NEW_ARRAY(arena, Held, effects.count);
  bool *is_plain = NEW_ARRAY(arena, bool, effects.count);
  Patch loading = *patch;
  LIST_DETACH(&loading.unsettled);
  for (int i = 0; i < effects.count; i++) {
    const Term *store = effect_store(effects.items[i]);
    const Term *place = store->store.place;
    bool settles = is_settled(place, effects);
    is_plain[i] = settles && store == effects.items[i] && !store->store.is_atomic &&
                  !scope_place(patch->scope, place);
    // What is written before it is read need not be fetched.
    bool is_read_first = false;
    for (int n = 0; n <= i; n++) is_read_first |= term_reads(effects.items[n], place->read.tensor);
    if (!settles || !is_read_first) LIST_PUSH(arena, &loading.unsettled, place->read.tensor);
  }
  patch_load(&loading, effects);
  for (int i = 0; i < effects.count; i++) {
    const Term *place = effect_store(effects.items[i])->store.place;
    if (!is_plain[i] || place->read.tensor->is_local || is_stored_later(place, effects, i))
      continue;
    held[i] = find_run(patch, place);
    if (held[i].width > 1) declare(patch, &held[i], effects.items[i]->operands.items[0]);
  }
  bool can_overrun = true;
  for (int i = 0; i < effects.count && can_overrun; i++)
    can_overrun = held[i].registers && patch_can_overrun(patch, effects.items[i]);
  if (can_overrun) loading.limits.count = loading.starts.count = 0;
  Scope *scope = patch_open(&loading);
  for (int i = 0; i < effects.count; i++) {
    const Term *effect = effects.items[i];
    if (held[i].registers)
      hold(patch, scope, &held[i], effect->operands.items[0], i + 1 < effects.count);
    else if (is_plain[i] && is_stored_later(effect->store.place, effects, i))
      overwrite(scope, effect);
    else
      lower_effect(scope, effect);
  }
  patch_close(&loading);
  for (int i = 0; i < effects.count; i++)
    if (held[i].registers) flush(patch, &held[i]);
}

void patch_run_parted(Patch *patch, TermList effects) {
  const Value *is_whole = patch_is_whole(patch);
  for (int copy = 0; build_both(scope_builder(patch->scope), is_whole, copy); copy++) {
    Patch own = *patch;
    own.scope = scope_child(patch->scope);
    patch_run(&own, effects);
  }
}
