// Prices of work that no skeleton has planned yet, by which rewrites are weighed. They are the cost
// model's seconds for a GPU that is kept busy, with no overlap between computing and moving.
#ifndef PLAN_ESTIMATE_H
#define PLAN_ESTIMATE_H

#include "plan/analysis/work.h"
#include "plan/choose/cost.h"

// The time for all the multiprocessors to share so many of threads' instructions.
double estimate_instructions(const Plan *plan, double instructions);
// The time for so many threads to run so many instructions each. Few wait for each instruction.
double estimate_threads(const Plan *plan, double threads, double instructions);

// Whether computing a value so many more times takes no longer than storing it and reading it back.
// That is the same for every element, so it asks nothing of the class.
bool recomputing_pays(const Plan *plan, const Term *value, double repeats);

typedef struct {
  double seconds; // without the launches' own
  double launches;
  double terms; // that its reductions combine
} Estimate;

// Of a term at every point of its indices, if each large reduction in it is a task of its own.
Estimate estimate_reductions(Gauge *gauge, const Term *term);
// Of one term of a product that is tiled, and of one that a thread loads and combines alone.
double estimate_tiled_term(const Plan *plan, const Term *reduction);
double estimate_lone_term(const Plan *plan, const Term *body);
// Of a reduction's terms, if each of `points` adds its own to a result by an atomic.
Estimate estimate_scatter(Gauge *gauge, const Term *body, const AxisList *points);
// Of a loop of these stores with a thread for each series, or for each `chunk` of steps if not 0.
Estimate estimate_recurrence(const Plan *plan, const TermList *stores, double series, double steps,
                             double chunk);

double estimate_with_launches(Estimate estimate);

#endif
