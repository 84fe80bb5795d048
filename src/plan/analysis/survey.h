// Reducing a term over each tile of its indices, so that whole tiles can be skipped.
#ifndef PLAN_SURVEY_H
#define PLAN_SURVEY_H

#include "plan/ir/task.h"

typedef struct {
  const Term *term; // of a tile's number along each axis, and a place in the tile
  AxisList tiles;
  RangeList places; // those that the term varies with
  PolyList numbers; // of the tile that starts where each `origin` stands
} Survey;

// Cuts an axis of the term into tiles. Places past its end repeat its last point. Returns whether
// the term varies within a tile.
bool survey_add_axis(Survey *survey, Axis axis, int block, const Symbol *origin);
// A table with an element for each tile, at the one that the origins give.
const Term *survey_look_up(const Survey *survey, const Term *place);

#endif
