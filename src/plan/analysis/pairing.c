#include "plan/analysis/pairing.h"

#include "base/integer.h"

Pairing pairing_create(SizeClass *class, const AxisList *axes, const TermList *known,
                       Table *replacements) {
  Axis *free = arena_copy(replacements->arena, axes->items, (size_t)axes->count, sizeof(Axis));
  return (Pairing){class, known, {free, axes->count, 0}, replacements};
}

static void pair(Pairing *pairing, const Symbol *symbol, const Poly *poly) {
  table_put_pointer(pairing->replacements, symbol, poly);
  int kept = 0;
  for (int i = 0; i < pairing->free.count; i++)
    if (!poly_uses(poly, pairing->free.items[i].symbol))
      pairing->free.items[kept++] = pairing->free.items[i];
  pairing->free.count = kept;
}

// C // 128 groups of 128 make C, in the class of calls where that divides.
static bool groups_make(SizeClass *class, const Poly *groups, const Poly *size, const Poly *whole) {
  int64_t known;
  if (poly_mul(groups, size) == whole) return true;
  return poly_is_int(size, &known) && known > 0 && int_is_power_of_two(known) &&
         groups == poly_div(whole, size) && class_require_multiple(class, whole, known);
}

// Whether a subscript takes each value in 0..extent once: as a free axis does, or `g * C + c`.
static bool counts_through(const Pairing *pairing, const Poly *subscript, const Poly *extent) {
  for (int i = 0; i < pairing->free.count; i++) {
    const Axis *low = &pairing->free.items[i];
    if (subscript == low->symbol->poly) return low->extent == extent;
    if (!poly_uses(subscript, low->symbol) || !poly_proves_not_negative(low->extent, NULL))
      continue;
    for (int j = 0; j < pairing->free.count; j++) {
      const Axis *high = &pairing->free.items[j];
      if (j != i &&
          poly_add(poly_mul(high->symbol->poly, low->extent), low->symbol->poly) == subscript &&
          groups_make(pairing->class, high->extent, low->extent, extent))
        return true;
    }
  }
  return false;
}

// The subscript that a known access has where `access` has the index alone, or null.
static const Poly *find_partner(const Pairing *pairing, const Term *access, Axis index) {
  const TermList *known = pairing->known;
  for (int d = 0; d < access->read.tensor->rank; d++) {
    if (access->read.subscripts[d] != index.symbol->poly) continue;
    for (int i = 0; i < known->count; i++)
      if (known->items[i]->read.tensor == access->read.tensor &&
          counts_through(pairing, known->items[i]->read.subscripts[d], index.extent))
        return known->items[i]->read.subscripts[d];
  }
  return NULL;
}

bool pair_by_accesses(Pairing *pairing, const AxisList *indices, const TermList *accesses) {
  int paired = 0;
  for (int i = 0; i < indices->count; i++) {
    const Poly *partner = NULL;
    for (int j = 0; j < accesses->count && !partner; j++)
      partner = find_partner(pairing, accesses->items[j], indices->items[i]);
    if (partner) pair(pairing, indices->items[i].symbol, partner);
    paired += partner != NULL;
  }
  return paired == indices->count;
}

static bool pair_by_extent(Pairing *pairing, Axis index) {
  for (int i = 0; i < pairing->free.count; i++) {
    if (pairing->free.items[i].extent != index.extent) continue;
    pair(pairing, index.symbol, pairing->free.items[i].symbol->poly);
    return true;
  }
  return false;
}

bool pair_indices(Pairing *pairing, const AxisList *indices, const TermList *accesses) {
  pair_by_accesses(pairing, indices, accesses);
  for (int i = 0; i < indices->count; i++)
    if (!table_get_pointer(pairing->replacements, indices->items[i].symbol) &&
        !pair_by_extent(pairing, indices->items[i]))
      return false;
  return true;
}

bool pair_ranges(Pairing *pairing, const RangeList *ranges, const Term *body) {
  AxisList indices = {0};
  for (int i = 0; i < ranges->count; i++)
    LIST_PUSH(term_arena(body), &indices,
              (Axis){ranges->items[i].symbol, range_extent(ranges->items[i])});
  TermList reads = term_find(body, TERM_READ);
  return pair_indices(pairing, &indices, &reads) && !pairing->free.count;
}

Task *pairing_rename(const Pairing *pairing, const Task *task, const AxisList *axes) {
  Task *renamed = task_rename(task, pairing->replacements);
  renamed->axes = axes_without(pairing->replacements->arena, axes, &pairing->free);
  return renamed;
}
