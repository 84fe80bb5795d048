#include "plan/analysis/overlap.h"

// Whether each point and iteration has its own element, as in `Y[64 * i + t]` for t in 0..64.
static bool is_new_each_time(LoopedAccess access, SymbolList symbols) {
  LIST_DETACH(&symbols);
  for (int i = 0; i < access.loops.count; i++)
    if (term_uses(access.place, access.loops.items[i]))
      LIST_PUSH(term_arena(access.place), &symbols, access.loops.items[i]);
  return place_is_injective(access.place, &symbols);
}

// Accesses meet only within a point if the subscripts that they have in common, in every iteration,
// say which point it is.
Overlap accesses_overlap(LoopedAccess a, LoopedAccess b, const AxisList *points) {
  if (a.place->read.tensor != b.place->read.tensor) return OVERLAP_NONE;
  bool moves = term_uses_any(a.place, &a.loops) || term_uses_any(b.place, &b.loops);
  if (!moves && a.place != b.place && places_are_disjoint(a.place, b.place)) return OVERLAP_NONE;
  Arena *arena = term_arena(a.place);
  PolyList common = {0};
  for (int d = 0; d < a.place->read.tensor->rank; d++) {
    const Poly *subscript = a.place->read.subscripts[d];
    if (subscript == b.place->read.subscripts[d] && !poly_uses_any(subscript, &a.loops))
      LIST_PUSH(arena, &common, subscript);
  }
  SymbolList symbols = axes_symbols(arena, points);
  if (!subscripts_are_injective(&common, &symbols) &&
      !(moves && a.place == b.place && a.loops.count == b.loops.count &&
        is_new_each_time(a, symbols)))
    return OVERLAP_ACROSS_POINTS;
  return a.place == b.place && !moves ? OVERLAP_SAME_ELEMENT : OVERLAP_WITHIN_POINT;
}
