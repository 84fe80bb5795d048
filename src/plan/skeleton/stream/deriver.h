// What sums.c finds in a stream's effects, and derive.c makes its products of.
#ifndef PLAN_STREAM_DERIVER_H
#define PLAN_STREAM_DERIVER_H

#include "plan/skeleton/stream/steps.h"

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
  bool has_moved_factors, has_plain_sum;
  Precision precision;
} Deriver;

// Replaces the reductions over the keys by handles. Their weights still hold the first products.
const char *derive_sums(Deriver *deriver);

#endif
