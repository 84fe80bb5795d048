// Recognising a loop that carries one float for each series, and changes it linearly.
#ifndef PLAN_REWRITE_RECURRENCE_H
#define PLAN_REWRITE_RECURRENCE_H

#include "plan/rewrite/loops/loops.h"

// `factor * x + offset`, both in f64.
typedef struct {
  const Term *factor, *offset;
} Linear;

typedef struct {
  const Task *loop;
  AxisList series;
  TermList stores;      // its statements, over those axes
  const Term *state;    // where an iteration leaves what it carries: `Y[t]`, or `s`
  const Term *previous; // and where it finds that: `Y[t - 1]`, or `s`
  const Term *next; // the state, from `previous` and from elements that no iteration has written
  Linear step;      // the same
} Recurrence;

bool find_linear_recurrence(Plan *plan, const Task *loop, Recurrence *recurrence);
// Replaces reads all at once. `values` maps each, by pointer, to a term.
const Term *term_with_values(const Term *term, Table *values);

#endif
