// A recurrence reads what its last few iterations stored. Those elements are passed on in
// registers, since each would otherwise wait for a trip through memory.
#include "base/integer.h"
#include "codegen/skeleton/map/parts.h"
#include "plan/analysis/footprint.h"

// A loop's stores share the registers, first come first served, since more would be spilled. Each
// still keeps its previous iteration when they have run out.
enum { LONGEST_LAG = 32, MOST_REGISTERS = 48 };

// ---- Finding them ----

static const Term *place_before(const Task *loop, const Term *place, const Poly *lag) {
  return term_replace_symbol(place, loop->counter, poly_sub(loop->counter->poly, lag));
}

// A register can be picked only by what is a number once the reductions are unrolled.
static bool picks_register(const Poly *lag, const SymbolList *unrolled, int longest) {
  for (int i = 0; i < lag->symbols.count; i++)
    if (!LIST_HAS(unrolled, lag->symbols.items[i])) return false;
  Interval range = poly_interval(lag);
  return range.low >= 1 && range.high <= longest;
}

// How many iterations ago `place` was the element that is read, or null.
static const Poly *find_lag(const Task *loop, const Term *place, const Term *read,
                            const SymbolList *unrolled, int longest) {
  const Poly *one = poly_int(loop->counter->poly->algebra, 1);
  if (read == place_before(loop, place, one) && places_are_disjoint(read, place)) return one;
  // A subscript with a constant step never comes back, so no store in between hides that one.
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Poly *step = poly_coefficient(place->read.subscripts[d], loop->counter);
    if (!step || !poly_is_int(step, NULL) || poly_equals_int(step, 0)) continue;
    const Poly *lag = poly_div(poly_sub(place->read.subscripts[d], read->read.subscripts[d]), step);
    return picks_register(lag, unrolled, longest) && read == place_before(loop, place, lag) ? lag
                                                                                            : NULL;
  }
  return NULL;
}

// The registers start as one fallback, so a read with another keeps its test.
static void add_reads(CarriedStore *carry, const Task *loop, const Term *effect, int longest) {
  const Term *place = carry->store->store.place;
  SymbolList unrolled = unrolled_indices(effect);
  TermList reads = term_find(effect, TERM_READ), applied = term_find(effect, TERM_APPLY);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    const Poly *lag = read->read.tensor == place->read.tensor
                          ? find_lag(loop, place, read, &unrolled, longest)
                          : NULL;
    if (!lag) continue;
    table_put_pointer(&carry->lags, read, lag);
    LIST_PUSH(term_arena(read), &carry->terms, read);
    carry->depth = (int)int_max(carry->depth, poly_interval(lag).high);
  }
  for (int i = 0; i < applied.count; i++) {
    const Term *padded = applied.items[i], *read = padded_read(padded);
    const Poly *lag = read ? table_get_pointer(&carry->lags, read) : NULL;
    if (!lag) continue;
    if (!carry->fill) carry->fill = padded_fill(padded, read);
    if (carry->fill != padded_fill(padded, read)) continue;
    table_put_pointer(&carry->lags, padded, lag);
    LIST_PUSH(term_arena(read), &carry->terms, padded);
  }
}

static bool is_only_store(const Task *loop, const Term *effect) {
  if (effect->kind != TERM_STORE || effect->store.is_atomic) return false;
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    if (task->effect != effect && task_target(task) == effect->store.place->read.tensor)
      return false;
  }
  return true;
}

// ---- Keeping them ----

// What lies before the first iteration's element is read before the loop, where it exists.
static Memory *declare_registers(Scope *outer, const Task *loop, const CarriedStore *carry) {
  Scope *scope = scope_child(outer);
  Builder *b = scope_builder(scope);
  const Term *place = carry->store->store.place;
  const Tensor *tensor = place->read.tensor;
  const Poly *depth = build_int(b, carry->depth), *back = build_slot(b, "back", depth);
  Memory *earlier =
      build_registers(b, "earlier", place->type, POLYS(depth),
                      carry->fill ? lower_term(scope, carry->fill) : value_int(b, place->type, 0));
  scope_bind_index(scope, loop->counter,
                   poly_sub(scope_poly(outer, loop->start), poly_add_int(back, 1)));
  build_for_slot(b, back);
  const Value *exists = value_int(b, TYPE_BOOL, true);
  for (int d = 0; d < tensor->rank; d++)
    exists = value_and(
        b, exists, value_within(b, scope_poly(scope, place->read.subscripts[d]), tensor->dims[d]));
  build_if(b, exists);
  build_store(b, value_element(b, earlier, POLYS(back)),
              scope_element(scope, tensor, place->read.subscripts));
  build_end(b);
  build_end(b);
  return earlier;
}

Carries carries_declare(Scope *scope, const Task *loop) {
  Arena *arena = builder_arena(scope_builder(scope));
  Carries carries = {0};
  int room = MOST_REGISTERS;
  for (int i = 0; i < loop->body.count; i++) {
    CarriedStore carry = {loop->body.items[i]->effect, .lags = {.arena = arena}};
    if (!is_only_store(loop, carry.store) || !term_uses(carry.store->store.place, loop->counter))
      continue;
    int words = type_words(carry.store->store.place->type);
    int longest = (int)int_clamp(room / words, 1, LONGEST_LAG);
    for (int n = 0; n < loop->body.count; n++)
      add_reads(&carry, loop, loop->body.items[n]->effect, longest);
    if (!carry.depth) continue;
    room -= carry.depth * words;
    carry.earlier = declare_registers(scope, loop, &carry);
    LIST_PUSH(arena, &carries, carry);
  }
  return carries;
}

bool carries_serve(const Carries *carries, const Term *read) {
  for (int i = 0; i < carries->count; i++)
    if (table_get_pointer(&carries->items[i].lags, read)) return true;
  return false;
}

void carries_bind(Scope *iteration, const Carries *carries) {
  for (int i = 0; i < carries->count; i++) {
    const CarriedStore *carry = &carries->items[i];
    for (int n = 0; n < carry->terms.count; n++) {
      const Poly *lag = table_get_pointer(&carry->lags, carry->terms.items[n]);
      scope_bind_copy(iteration, carry->terms.items[n], carry->earlier,
                      POLYS(poly_add_int(lag, -1)));
    }
  }
}

void carries_advance(Scope *iteration, const Carries *carries) {
  Builder *b = scope_builder(iteration);
  for (int i = 0; i < carries->count; i++) {
    const CarriedStore *carry = &carries->items[i];
    if (carry->depth > 1) {
      const Poly *moved = build_slot(b, "moved", build_int(b, carry->depth - 1));
      const Poly *to = poly_sub(build_int(b, carry->depth - 1), moved);
      build_for_slot(b, moved);
      build_store(b, value_element(b, carry->earlier, POLYS(to)),
                  value_element(b, carry->earlier, POLYS(poly_add_int(to, -1))));
      build_end(b);
    }
    build_store(b, value_element(b, carry->earlier, POLYS(build_int(b, 0))),
                lower_term(iteration, carry->store->store.place));
  }
}
