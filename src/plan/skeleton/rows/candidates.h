// The shapes that are worth pricing for `reduce` and `scan`, and the search among them.
#ifndef PLAN_ROWS_CANDIDATES_H
#define PLAN_ROWS_CANDIDATES_H

#include "plan/choose/ranking.h"
#include "plan/skeleton/rows/price.h"

typedef struct RowSearch RowSearch;

struct RowSearch {
  Plan *plan;
  const Knobs *pinned;
  RowPricer *pricer;
  int vector;
  int point_bytes;             // that a point reads from memory, if it has several reads; or 0
  int most_each;               // of a row's elements in a thread, unless the shape is snug
  bool may_go_without_vectors; // they need peeling, which a short row does not repay
  bool takes_one_row;          // in each thread, along a row
  bool slides;                 // neighbouring rows are windows that overlap
  bool wants_one_step;         // it gains from a tile that just covers the row
  bool is_always_snug;         // registers are too scarce to round an open length up
  // The skeleton calls row_search_add() for each way that it can run a shape, and prices those.
  void (*consider)(RowSearch *search, RowShape shape);
  double (*price)(const RowSearch *search, RowCandidate candidate);
  void *context;
  Ranking ranking; // of RowCandidates
};

// Few rows across much work are priced at their exact number. That is a requirement, which
// row_search_run() rolls back to a checkpoint from before.
Gauge row_search_gauge(Plan *plan, const RowSpace *space, int vector);
// If the pins allow no candidate, the ranking has a plain one, which they can refuse with a reason.
Ranking row_search_run(RowSearch *search, ClassCheckpoint checkpoint);
void row_search_add(RowSearch *search, RowCandidate candidate);
RowCandidate row_ranked(const Ranking *ranking, int place);

// The group's choices with another shape, for --tune.
Knobs row_shape_knobs(Arena *arena, const Group *group, const RowSpace *space, RowShape shape);
// Offers --tune the shapes that are one step from the group's.
void row_shape_add_neighbours(Plan *plan, Group *group, const RowSpace *space, RowShape shape);

#endif
