// What the files share that give a product tiles whose rows all pick one matrix. sort_rows.c finds
// the key and rewrites the statement, and row_tables.c says which rows each tile has.
#ifndef PLAN_ROW_TILES_H
#define PLAN_ROW_TILES_H

#include "plan/plan.h"

typedef struct {
  Insertion *at;
  const Task *task;
  const Term *key;       // an i64 of the rows
  AxisList rows;         // the axes that it uses
  Axis group;            // runs through its values
  const Term *is_sorted; // whether a row gets a place in a tile
  Axis tile, place;      // the new axes
} KeyedRows;

// What a point of `tile` and `place` stands for. A lookup's symbol has the value of its `start`.
typedef struct {
  Range lookup, key;
  const Poly *row;       // its number among all the rows, from the lookup
  const Term *is_inside; // whether that number can be read at; true if it always can
  const Term *is_row;    // whether the point has a row
  const Term *is_used;   // whether any point of the tile has
} RowTiles;

// Adds the tasks that fill the tables. It may leave more rows out of `is_sorted`.
RowTiles tabulate_rows(KeyedRows *keyed);
// A term of the rows, at the one with this number.
const Term *term_at_row(const KeyedRows *keyed, const Term *term, const Poly *row);

#endif
