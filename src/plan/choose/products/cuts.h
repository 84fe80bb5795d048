// Runs some tasks once for each strip of an index. They are the cuts, and what they pass to each
// other needs room for only one strip.
#ifndef PLAN_PRODUCTS_CUTS_H
#define PLAN_PRODUCTS_CUTS_H

#include "plan/choose/products/family.h"

// Each strip has launches of its own, and all but the last are whole tiles.
enum { MOST_STRIPS = 16, STRIP_ALIGNMENT = 256 };

typedef struct {
  const Task *task;
  const Symbol *index; // one of its axes, or that of a sum
  bool is_passed;      // only other cuts read its target
} Cut;

typedef struct {
  LIST(Cut) list; // in order
  const Poly *extent;
  int count, granule; // a strip starts at a multiple of that
} Cuts;

// Whether the index is an axis with this extent, or that of a sum that can be taken in parts.
bool task_can_be_cut(const Task *task, const Symbol *index, const Poly *extent);
// The bytes that it then keeps from strip to strip.
double cut_carried_bytes(Plan *plan, Cut cut);

// Of the family's definitions from that one on.
double family_bytes(const Family *family, int first);
// Whether it is too large to store, even for speed.
bool family_is_huge(const Family *family);

// Appends the tasks of all the strips. `named` is the one that a schedule asks them of.
void add_cuts(const Family *family, const Cuts *cuts, const Task *named, TaskList *tasks);

#endif
