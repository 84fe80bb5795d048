// Balances rows whose ends are read from arrays. A launch's shape suits the mean row, so it only
// lists those that are far longer. A further launch gives each warp one part of a listed row:
//
//   lengths   3  5  9000  2  700          the first launch takes 3, 5 and 2
//   list      (2, 0) (2, 1) ... (2, 7) (4, 0)      as (row, part), the rows in any order
//
// The warp that finishes a row last combines its parts, in the order of their numbers. How a row
// is cut depends only on its length, so every run gives the same bits.
//
// Neighbouring rows with one range, as those along d in `sum[p in Start[s]..Start[s + 1]](X[p, d])`
// are, go together as a bundle, whose rows are a warp's neighbouring lanes.
//
// Ranges that overlap may have more parts than the list has room for. The further launch then
// looks at every bundle, and cuts each long one into as many parts as all could have.
#ifndef PLAN_LONG_ROWS_H
#define PLAN_LONG_ROWS_H

#include "plan/choose/price.h"
#include "plan/skeleton/reduce/reduce.h"

enum { LONG_ROW_WARPS = 4 }; // in a block

struct LongRows {
  int longest; // row that the first launch takes
  // Of an array that the column is a subscript of; or null. A row that overruns it counts as long
  // too, so that the first launch need not check each point.
  const Poly *dimension;
  // A row has a part for each `part_length` of its points, but from 1 to `most_parts`.
  int part_length, most_parts;
  int width;            // the rows of a bundle, of which the last with each range may have fewer
  int capacity;         // of the list
  int blocks, resident; // the second on each multiprocessor
  Range range;          // for a map: the column's, over the map's own axes

  const Tensor *count;           // of the parts asked for, which may exceed the capacity
  const Tensor *bundles, *parts; // the list
  const Tensor *arrivals;        // at a row's first place in it: the parts that are done
  ReducePlan reduce;             // whose folds' partial results are [place, lane]
  Tiling tiling;                 // of one warp
  Layout layout;
};

// For a group that runs the program, and whose threads take `step` points of a row at once. Returns
// null if no row can be long, or the schedule says `balance(0)`.
LongRows *long_rows_plan(Plan *plan, Group *group, const RowProgram *program, int64_t step);
// The same for a map's one task, whose threads each walk a range alone, to sum or to store.
const LongRows *long_rows_plan_task(const Offer *offer, Group *group, Task *task);

// Adds the further launches, as they are when the rows are even. `rows` may be null.
void long_rows_price(Pricer *pricer, const LongRows *rows);

#endif
