#include "plan/analysis/overlap.h"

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
  if (!subscripts_are_injective(&common, &symbols)) return OVERLAP_ACROSS_POINTS;
  return a.place == b.place && !moves ? OVERLAP_SAME_ELEMENT : OVERLAP_WITHIN_POINT;
}
