// The steps of planning a stream, in order. One that returns text refuses, and says why.
#ifndef PLAN_STREAM_STEPS_H
#define PLAN_STREAM_STEPS_H

#include "plan/analysis/factors.h"
#include "plan/skeleton/skeleton.h"
#include "plan/skeleton/stream/stream.h"

typedef struct {
  Offer *offer;
  Plan *plan;
  Group *group;
  StreamPlan *stream;
  int count;         // of the offered tasks that it takes
  AxisList axes;     // of the task with the second product
  AxisList rows;     // those among them that only the first operand uses
  const Term *value; // before its factors are sorted out
  Remarks rewrites;
} Streamer;

// The type that an operand was widened from.
static inline Type narrow_type(const Term *term) {
  return term->kind == TERM_CAST ? term->operands.items[0]->type : term->type;
}

// expand.c: writes the tasks out as effects that hold all of their reductions.
const char *stream_expand(Streamer *streamer);

// derive.c: rewrites those reductions into one running reduction between two products.
const char *stream_derive(Streamer *streamer);
// Takes out of the effect the one factor that a whole row of sums is multiplied by.
void stream_take_sum_factor(StreamPlan *stream);

// scales.c: the factors of the first product's body. Those that lack its index move to the score.
FactorList stream_first_factors(Streamer *streamer, const Term *body);

// scores.c: takes a score apart. The conditions under which it is not -inf are added to
// `conditions`, and what is left is returned.
const Term *score_without_mask(const Term *score, TermList *conditions);
// Multiplies `gain` by the factors that are provably positive and the same everywhere, and returns
// the product of the others.
const Term *score_without_gain(const Term *score, const Term **gain);
// Turns the conditions into the stream's mask and limits, or else puts them back into its score.
void stream_set_mask(StreamPlan *stream, const TermList *conditions);

// shape.c: chooses the unit, the tiles and the split.
const char *stream_choose_shape(Streamer *streamer);

// merge.c: makes the effects store each block's partial results, and adds the launches that merge
// them.
void stream_add_merge(Streamer *streamer);

// stream.c: plans a launch that runs the effect over the axes, and adds it to `launches`.
void stream_add_launch(Streamer *streamer, GroupList *launches, const AxisList *axes,
                       const Term *effect);
// Substitutes in each of the stream's terms and Polys.
void stream_substitute(StreamPlan *stream, const Table *replacements);

#endif
