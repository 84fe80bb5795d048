// Lists of axes: the boxes that tasks run over.
#include "plan/ir/task.h"

Axis axis_create(const char *name, const Poly *extent) {
  Symbol symbol = {SYMBOL_INDEX, name, .low = poly_int(extent->algebra, 0),
                   .high = poly_add_int(extent, -1)};
  return (Axis){symbol_create(extent->algebra, symbol), extent};
}

SymbolList axes_symbols(Arena *arena, const AxisList *axes) {
  SymbolList symbols = {0};
  for (int i = 0; i < axes->count; i++) LIST_PUSH(arena, &symbols, axes->items[i].symbol);
  return symbols;
}

const Axis *axes_find(const AxisList *axes, const Symbol *symbol) {
  for (int i = 0; i < axes->count; i++)
    if (axes->items[i].symbol == symbol) return &axes->items[i];
  return NULL;
}

AxisList axes_without(Arena *arena, const AxisList *axes, const AxisList *others) {
  AxisList rest = {0};
  for (int i = 0; i < axes->count; i++)
    if (!axes_find(others, axes->items[i].symbol)) LIST_PUSH(arena, &rest, axes->items[i]);
  return rest;
}

bool term_uses_only(const Term *term, const AxisList *axes) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i]) && !axes_find(axes, term->symbols.items[i]))
      return false;
  return true;
}

const Poly *axes_points(Algebra *algebra, const AxisList *axes) {
  const Poly *points = poly_int(algebra, 1);
  for (int i = 0; i < axes->count; i++)
    points = poly_mul(points, poly_max(axes->items[i].extent, poly_int(algebra, 0)));
  return points;
}

const Poly *axes_number(Algebra *algebra, const AxisList *axes) {
  const Poly *number = poly_int(algebra, 0);
  for (int i = 0; i < axes->count; i++)
    number = poly_add(poly_mul(number, axes->items[i].extent), axes->items[i].symbol->poly);
  return number;
}

Axis axes_merge(const AxisList *parts, Table *replacements) {
  if (parts->count == 1) return parts->items[0];
  Text name = {.arena = replacements->arena};
  for (int i = 0; i < parts->count; i++)
    text_printf(&name, "%s%s", i ? "_" : "", parts->items[i].symbol->name);
  Axis merged =
      axis_create(text_string(&name), axes_points(parts->items[0].extent->algebra, parts));
  const Poly *rest = merged.symbol->poly;
  for (int i = parts->count - 1; i >= 0; i--) {
    Axis part = parts->items[i];
    table_put_pointer(replacements, part.symbol, i ? poly_mod(rest, part.extent) : rest);
    rest = poly_div(rest, part.extent);
  }
  return merged;
}
