// What sums.c finds in a stream's effects, and derive.c makes its products of.
#ifndef PLAN_STREAM_DERIVER_H
#define PLAN_STREAM_DERIVER_H

#include "plan/skeleton/stream/steps.h"

// A read that gives zero where `test`, which has its checks, fails.
typedef struct {
  const Term *read, *test;
} PagedRead;

typedef struct {
  Streamer *streamer;
  StreamPlan *stream;
  const char *key_name, *refusal;
  Axis column;         // of the result in hand
  AxisList depths;     // one for each extent
  const Term *score;   // the maximum's body, without its mask
  TermList conditions; // that mask
  const Term *gain;    // within the exponential
  TermList values;     // of each sum; null for a fold
  RangeList lookups;   // one symbol for each value, which is its `start`
  LIST(PagedRead) paged_reads;
  TermList range_tests;
  const Term *reach;   // where the only result evaluates its reductions, or null for everywhere
  bool is_conditional; // something else decides whether the result in hand does
  bool guards_values;  // the program does not read those of masked keys
  bool has_moved_factors, has_plain_sum;
  Precision precision;
} Deriver;

// Replaces the reductions over the keys by handles. Their weights still hold the first products.
const char *derive_sums(Deriver *deriver);

// ---- Checks that a launch of their own makes (pages.c) ----

// Finds where the effect evaluates its reductions.
void derive_reach(Deriver *deriver, const Term *effect);
void derive_range_test(Deriver *deriver, int site, const Term *is_inside);
// Takes the checks off the reads that a reduction's body looks up by key.
const Term *derive_pages(Deriver *deriver, const Term *body);
// Plans that launch, once the mask is known.
const char *derive_page_tests(Deriver *deriver);

#endif
