// A patch's loops and guards, and its loads. patch_run.c adds the stores.
#include "codegen/tile/patch.h"

#include <assert.h>

#include "base/integer.h"
#include "codegen/tile/window.h"

Patch patch_create(Scope *parent, int vector) {
  return (Patch){scope_child(parent), .vector = vector};
}

static Arena *patch_arena(const Patch *patch) { return builder_arena(scope_builder(patch->scope)); }

const Poly *patch_add_slot(Patch *patch, const char *name, const Poly *extent) {
  const Poly *slot = build_slot(scope_builder(patch->scope), name, extent);
  LIST_PUSH(patch_arena(patch), &patch->slots, slot);
  return slot;
}

void patch_bind(Patch *patch, const Symbol *index, const Poly *coordinate, const Poly *end) {
  scope_bind_index(patch->scope, index, coordinate);
  if (end) LIST_PUSH(patch_arena(patch), &patch->limits, (Limit){coordinate, end});
}

// ---- Loops and guards ----

static const Poly *at_first(const Poly *coordinate, const Poly *slot) {
  const Symbol *symbol = poly_as_symbol(slot);
  return symbol ? poly_replace(coordinate, symbol, poly_int(slot->algebra, 0)) : coordinate;
}

static const Poly *at_last(const Poly *coordinate, const Poly *slot) {
  const Symbol *symbol = poly_as_symbol(slot);
  return symbol ? poly_replace(coordinate, symbol, symbol->high) : coordinate;
}

static const Value *corner_exists(const Patch *patch,
                                  const Poly *(*at)(const Poly *, const Poly *)) {
  Builder *b = scope_builder(patch->scope);
  const Value *exists = value_int(b, TYPE_BOOL, true);
  for (int i = 0; i < patch->limits.count; i++) {
    const Poly *corner = patch->limits.items[i].coordinate;
    for (int n = 0; n < patch->slots.count; n++) corner = at(corner, patch->slots.items[n]);
    exists = value_and(b, exists, value_less(b, corner, patch->limits.items[i].end));
  }
  return exists;
}

const Value *patch_exists(const Patch *patch) { return corner_exists(patch, at_first); }
const Value *patch_is_whole(const Patch *patch) {
  assert(!patch->starts.count);
  return corner_exists(patch, at_last);
}

// Returns how many loops must be open before a limit can be tested. A slot does not count if the
// limit holds for all of its values or for none, as it does along an aligned run.
static int guard_depth(const Patch *patch, Limit *limit) {
  const PolyList *known = builder_facts(scope_builder(patch->scope));
  int depth = patch->slots.count;
  for (; depth > 0; depth--) {
    const Poly *first = at_first(limit->coordinate, patch->slots.items[depth - 1]);
    if (first == limit->coordinate) continue;
    PolyList facts = {known->items, known->count, 0};
    LIST_PUSH(patch_arena(patch), &facts, poly_add_int(poly_sub(limit->end, first), -1));
    if (!poly_proves_at_most(first, limit->coordinate, known) ||
        !poly_proves_less(limit->coordinate, limit->end, &facts))
      break;
    limit->coordinate = first;
  }
  return depth;
}

Scope *patch_open(Patch *patch) {
  Builder *b = scope_builder(patch->scope);
  const Value **guards = NEW_ARRAY(patch_arena(patch), const Value *, patch->slots.count + 1);
  for (int i = 0; i < patch->limits.count; i++) {
    Limit limit = patch->limits.items[i];
    int depth = guard_depth(patch, &limit);
    guards[depth] = value_and(b, guards[depth], value_less(b, limit.coordinate, limit.end));
  }
  for (int i = 0; i < patch->starts.count; i++)
    guards[patch->slots.count] = value_and(b, guards[patch->slots.count],
                                           value_less(b, build_int(b, -1), patch->starts.items[i]));
  for (int depth = 0; depth <= patch->slots.count; depth++) {
    if (depth) build_for_slot(b, patch->slots.items[depth - 1]);
    // A guard on a start fails first and holds later, so it cannot end a loop.
    bool ends_loop = depth && patch->ascends && !patch->starts.count;
    void (*open_guard)(Builder *, const Value *) = ends_loop ? build_while : build_if;
    open_guard(b, guards[depth] ? guards[depth] : value_int(b, TYPE_BOOL, true));
  }
  return scope_child(patch->scope);
}

void patch_close(Patch *patch) {
  for (int i = 0; i < 2 * patch->slots.count + 1; i++) build_end(scope_builder(patch->scope));
}

bool patch_can_overrun(const Patch *patch, const Term *term) {
  // This walks the term as a tree.
  enum { LARGEST_WALKED = 1 << 12 };
  if (!patch->overruns || term->size > LARGEST_WALKED) return false;
  if (scope_has(patch->scope, term)) return true;
  if (term->kind == TERM_BIND || term->kind == TERM_CHECK || term->has_sort ||
      term_is_large_reduction(term))
    return false;
  for (int i = 0; term->kind == TERM_READ && i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i])) return false;
  // What keeps a read inside its array may hold only at the points that exist.
  if (term->kind == TERM_READ && !term_is_safe(term)) return false;
  for (int i = 0; i < term->operands.count; i++)
    if (!patch_can_overrun(patch, term->operands.items[i])) return false;
  return true;
}

// ---- Loads ----

typedef struct {
  Patch *patch;
  SymbolList varying;
  Table coordinates, seen;
  FootprintList footprints;
} Loader;

// Whether all of the term's symbols have values now, and whether any of those moves with a slot.
static bool is_placed(Loader *loader, const Term *term, bool *varies) {
  const Scope *scope = loader->patch->scope;
  *varies = false;
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    if (!symbol_is_host(symbol) && !scope_binds(scope, symbol) &&
        !LIST_HAS(&loader->varying, symbol))
      return false;
    const Poly *coordinate = scope_poly(scope, symbol->poly);
    table_put_pointer(&loader->coordinates, symbol, coordinate);
    for (int n = 0; n < loader->varying.count; n++)
      *varies |= poly_uses(coordinate, loader->varying.items[n]);
  }
  return true;
}

static bool reads_unsettled(const Patch *patch, const Term *term) {
  for (int i = 0; i < patch->unsettled.count; i++)
    if (term_reads(term, patch->unsettled.items[i])) return true;
  return false;
}

// A patch with no points reads nothing, and takes any value that the symbol may have.
static const Value *read_subscript(const Patch *patch, const Symbol *symbol, const Term *value) {
  Builder *b = scope_builder(patch->scope);
  const Value *exists = patch_exists(patch);
  if (value_is_true(exists)) return lower_term(patch->scope, value);
  Interval range = poly_interval(symbol->poly);
  Type type = range.low >= INT32_MIN && range.high <= INT32_MAX ? TYPE_I32 : TYPE_I64;
  const Value *subscript =
      build_variable(b, "picked", type, value_int(b, type, int_clamp(0, range.low, range.high)));
  build_if(b, exists);
  build_store(b, subscript, value_cast(b, lower_term(scope_child(patch->scope), value), type));
  build_end(b);
  return subscript;
}

// A subscript that is read from an array but is the same at every point is bound now, so that the
// row it picks can be fetched like any other. Returns whether there was one.
static bool bind_shared_subscripts(Loader *loader, const Term *term) {
  bool has_bound = false;
  Scope *scope = loader->patch->scope;
  TermList certain = term_certain_subterms(term);
  for (int i = 0; i < certain.count; i++) {
    const Term *bind = certain.items[i];
    if (bind->kind != TERM_BIND || !bind->bound.count) continue;
    const Symbol *symbol = bind->bound.items[0];
    const Term *value = bind->operands.items[1];
    bool varies;
    if (scope_binds(scope, symbol) || !is_placed(loader, value, &varies) || varies ||
        reads_unsettled(loader->patch, value) || loader->patch->starts.count)
      continue;
    scope_bind_index(scope, symbol,
                     build_index_from(scope_builder(scope), symbol->name,
                                      read_subscript(loader->patch, symbol, value), symbol->low,
                                      symbol->high));
    has_bound = true;
  }
  return has_bound;
}

static void gather_reads(Loader *loader, const Term *term) {
  if (!term->has_read || term->kind == TERM_TICKET || table_get_pointer(&loader->seen, term) ||
      scope_has(loader->patch->scope, term))
    return;
  table_put_pointer(&loader->seen, term, term);
  for (int i = 0; i < term->operands.count; i++) gather_reads(loader, term->operands.items[i]);
  if (padded_read(term)) footprints_pad(&loader->footprints, term);
  bool varies;
  if (term->kind == TERM_READ && !term->read.tensor->is_local &&
      !LIST_HAS(&loader->patch->unsettled, term->read.tensor) && is_placed(loader, term, &varies) &&
      varies)
    footprints_add(&loader->footprints, term, &loader->coordinates, &loader->varying);
}

static Loader create_loader(Patch *patch) {
  Arena *arena = patch_arena(patch);
  Loader loader = {patch, .coordinates = {.arena = arena}, .seen = {.arena = arena}};
  for (int i = 0; i < patch->slots.count; i++)
    if (poly_as_symbol(patch->slots.items[i]))
      LIST_PUSH(arena, &loader.varying, poly_as_symbol(patch->slots.items[i]));
  return loader;
}

bool patch_shares(Patch *patch, const Term *term) {
  Loader loader = create_loader(patch);
  bool varies;
  return is_placed(&loader, term, &varies) && !varies;
}

bool patch_knows(Patch *patch, const Term *term) {
  Loader loader = create_loader(patch);
  return is_placed(&loader, term, &(bool){false});
}

void patch_bind_shared(Patch *patch, const Term *term) {
  Loader loader = create_loader(patch);
  for (bool has_bound = true; has_bound;) has_bound = bind_shared_subscripts(&loader, term);
}

void patch_load(Patch *patch, TermList terms) {
  Arena *arena = patch_arena(patch);
  Loader loader = create_loader(patch);
  // With one point there is nothing to share or to widen.
  if (!loader.varying.count) return;
  for (int i = 0; i < terms.count; i++) {
    SymbolList unrolled = unrolled_indices(terms.items[i]);
    for (int n = 0; n < unrolled.count; n++)
      if (!LIST_HAS(&loader.varying, unrolled.items[n]) &&
          !scope_binds(patch->scope, unrolled.items[n]))
        LIST_PUSH(arena, &loader.varying, unrolled.items[n]);
    bind_shared_subscripts(&loader, terms.items[i]);
    gather_reads(&loader, terms.items[i]);
  }
  for (int i = 0; i < loader.footprints.count; i++)
    if (footprint_elements(&loader.footprints.items[i]) <= LARGEST_WINDOW)
      window_load(patch->scope, loader.footprints.items[i], patch->vector,
                  patch->overruns && patch->limits.count);
}
