#include "plan/analysis/survey.h"

#include "plan/ir/layout.h"

bool survey_add_axis(Survey *survey, Axis axis, int block, const Symbol *origin) {
  Terms *terms = survey->term->terms;
  Arena *arena = term_arena(survey->term);
  Axis tile = axis_create(axis.symbol->name, tiles_covering(axis.extent, block));
  Range place =
      range_create(text_format(arena, "d%s", axis.symbol->name), term_int(terms, TYPE_I64, 0),
                   term_index(terms, poly_int(terms_algebra(terms), block)));
  const Poly *point = poly_mul_int(tile.symbol->poly, block);
  if (block > 1)
    point = poly_min(poly_add(point, place.symbol->poly), poly_add_int(axis.extent, -1));
  survey->term = term_replace_symbol(survey->term, axis.symbol, point);
  LIST_PUSH(arena, &survey->tiles, tile);
  LIST_PUSH(arena, &survey->numbers, poly_div_int(origin->poly, block));
  bool varies = term_uses(survey->term, place.symbol);
  if (varies) LIST_PUSH(arena, &survey->places, place);
  return varies;
}

const Term *survey_look_up(const Survey *survey, const Term *place) {
  return term_read(place->terms, place->read.tensor, survey->numbers.items);
}
