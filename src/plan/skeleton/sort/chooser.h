// What listing a sort's candidates (methods.c) shares with choosing among them (choose.c).
#ifndef PLAN_SORT_CHOOSER_H
#define PLAN_SORT_CHOOSER_H

#include "plan/skeleton/sort/sort.h"

enum { SPARE_KEYS = 1 << 26 }; // that a radix sort always has room for

typedef struct {
  SortPlan sort;
  double seconds;
  int number;
} Candidate;

typedef struct {
  Plan *plan;
  Pricer pricer;
  const SortRows *rows;
  int block, items, split; // as the schedule pins them, or 0
  int64_t longest;         // a number that covers the rows' length, or -1
  LIST(Candidate) candidates;
  const char *refusal; // the latest
} Chooser;

// Prices the method's shapes that the pins allow. `is_named` says that the schedule asks for it.
void chooser_offer_method(Chooser *chooser, SortMethod method, bool is_named);
// A merge of rows of up to `length` keys, which need not be all the rows.
SortPlan chooser_merge_up_to(const Chooser *chooser, int length);
// A steady bound on how many ranks from one end are read, or null.
const Poly *filter_depth(const SortRows *rows, bool is_reversed);
// A number that the class could require to cover the Poly, or -1. The Poly may be null.
int64_t covering_number(Plan *plan, const Poly *poly);

#endif
