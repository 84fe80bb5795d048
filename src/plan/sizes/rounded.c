#include "plan/sizes/rounded.h"

Unrounded class_round_sizes(Arena *arena, SizeClass *class, const Poly *extent) {
  Unrounded before = {class->rounded, class->is_broad};
  if (class->rounded) return before;
  Table *rounded = NEW(arena, Table);
  rounded->arena = arena;
  for (int i = 0; i < extent->symbols.count; i++) {
    const Symbol *size = extent->symbols.items[i];
    if (!poly_is_steady(size->poly) || poly_is_known(size->poly, NULL)) continue;
    const Poly *estimate = poly_int(class->algebra, class_estimate(class, size->poly));
    if (!class_equals(class, size->poly, estimate)) table_put_pointer(rounded, size, estimate);
  }
  if (!rounded->count) return before;
  class->rounded = rounded;
  class->is_broad = true;
  return before;
}

void class_unround(SizeClass *class, Unrounded before) {
  class->rounded = before.rounded;
  class->is_broad = before.is_broad;
}
