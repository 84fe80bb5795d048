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
  bool may_lap;
  int count;               // of the offered tasks that it takes
  AxisList axes;           // that all the results have, beside their columns
  AxisList rows;           // those among them that no walked operand uses
  bool has_16_bit_results; // so that one more rounding of a weight is lost in theirs
  Range range;             // of a row's keys, from arrays; its ends may be null
  const Term *pattern;     // the rest of the visits' mask, or null
  TaskList totals;         // that finish results, in launches of their own
  const Symbol *lap;       // the one of `axes` that the sums also run over, or null
  Remarks rewrites;
} Streamer;

// The type that an operand was widened from.
static inline Type narrow_type(const Term *term) {
  return term->kind == TERM_CAST ? term->operands.items[0]->type : term->type;
}

static inline bool is_16_bit_float(Type type) { return type == TYPE_F16 || type == TYPE_BF16; }

// ---- Finding the tasks (expand.c) ----

// Writes them out as results whose effects hold all of their reductions.
const char *stream_expand(Streamer *streamer);

// ---- The sums over the keys (derive.c, sums.c) ----

// Replaces the results' reductions by handles, and lists what each sums.
const char *stream_derive(Streamer *streamer);
// Takes out of the effect the one factor that a whole row of sums is multiplied by.
void stream_take_sum_factor(StreamPlan *stream);

// ---- The products (products.c) ----

// A handle for the term, with those of the stream's indices that it uses. `column` may be null.
const Term *stream_handle(const Streamer *streamer, const char *name, const Term *term,
                          const Axis *column);
// The number of the operand with this term, which is added unless another product has it too.
int stream_add_operand(Streamer *streamer, StreamOperand operand);
// Replaces the first products within a score or a weight by their handles.
const char *stream_take_first_products(Streamer *streamer, const Term **term);
// Makes a reduction in a result a row product, if it is one. Returns its handle, or null.
const Term *stream_take_row_product(Streamer *streamer, const Term *sum, Axis column);
// Sorts the axes into the batch and the rows.
void stream_assign_roles(Streamer *streamer);

// scales.c: the factors of a first product's body. Those that lack its index move out of it.
FactorList stream_first_factors(Streamer *streamer, const Term *body, Axis across);

// ---- Masks and gains (scores.c) ----

// The conditions under which a score is not -inf are added to `conditions`, and what is left is
// returned.
const Term *score_without_mask(const Term *score, TermList *conditions);
// Adds the parts of the condition, or of its opposite, as that finds them.
void mask_add_conditions(const Term *condition, bool holds, TermList *conditions);
// Multiplies `gain` by the factors that are provably positive and the same everywhere, and returns
// the product of the others.
const Term *score_without_gain(const Term *score, const Term **gain);
// Offers each test such that all weights are zero unless it is `holds`. Those taken leave the
// weights.
typedef bool (*ConditionTaker)(void *context, const Term *test, bool holds);
void stream_unmask_weights(StreamPlan *stream, ConditionTaker take, void *context);
// Takes comparisons of indices, into a TermList.
bool mask_take_index_order(void *conditions, const Term *test, bool holds);
// Turns the conditions into the stream's mask and limits, and keeps the others.
void stream_set_mask(StreamPlan *stream, const TermList *conditions);

// ---- The unit and its operands (unit.c) ----

// Chooses the row's axis and the unit, and lays out the operands' tiles.
const char *stream_choose_unit(Streamer *streamer);
bool stream_wgmma_takes_tile(int rows, int keys);

// ---- The weights (exponentials.c, reads.c) ----

// Needs the unit. Folds constants into the exponents of rough exponentials.
void stream_fold_exponentials(Streamer *streamer);
// The largest parts of the mapped terms that read memory, and go by the axis and the batch alone.
TermList stream_terms_along(const Streamer *streamer, Axis axis);

// ---- What the tiles take (room.c) ----

int stream_threads(const StreamPlan *stream);
int64_t stream_shared_bytes(const StreamPlan *stream);
// For a thread's fragments, and those of them that it has no room for.
int stream_registers(const StreamPlan *stream);
int stream_spilled_registers(const StreamPlan *stream);
// Why the tiles cannot run, or null.
const char *stream_check_tiles(const Plan *plan, const StreamPlan *stream);
bool stream_shares_operand(const StreamPlan *stream); // between first and second products
// On wgmma: gives what the tiles leave to the pipeline.
void stream_fill_room(const Target *target, StreamPlan *stream);

// ---- Prices (price.c) ----

// A stream in numbers, apart from its tiles.
typedef struct {
  double batch, rows, keys, laps;
  double band;    // the most keys that the mask leaves to a row
  bool is_masked; // so that tiles skip steps
  double map;     // the cost of the score and the weights at one point
  double bytes;   // of the operands and results
} StreamWork;

// Whether it has so few rows that its keys are likely to grow from one call to the next.
bool stream_decodes(const Streamer *streamer);
StreamWork stream_typical_work(const Streamer *streamer);
// Whether its tiles of rows alone take every place on the GPU.
bool stream_fills_gpu(const Target *target, const StreamPlan *stream, const StreamWork *work);
// The seconds for a candidate, with its merge and its margins.
double stream_weigh(const Target *target, const StreamPlan *stream, const StreamWork *work);
// The rate of its products of f32, in pieces or by multiply-adds.
double stream_f32_flops(const Target *target, bool is_emulated);

// ---- Laps (laps.c) ----

// Needs the terms along the rows and the keys. Takes the streamer's lap out of the batch.
const char *stream_take_lap(Streamer *streamer);

// ---- The tiles (shape.c) ----

// Chooses the tiles and the split.
const char *stream_choose_shape(Streamer *streamer);
// The seconds that the best of them would take over this work.
double stream_least_seconds(const Streamer *streamer, const StreamWork *work);

// ---- Masks from arrays (visits.c) ----

// Needs the row's axis. Gives each condition that is left to the visits, or back to the score.
// Without a softmax, it takes from the weights those that the visits can use.
void stream_sort_conditions(Streamer *streamer);
// Needs the tiles. Adds the launches that the visits rely on.
void stream_add_visits(Streamer *streamer);

// ---- Staging (stagers.c) ----

// The way that a term would be copied along an axis, where `guard` holds if that is not null.
Operand stream_plan_copy(Plan *plan, const Term *term, const Term *guard, Axis along);
// Needs the tiles. Gives each operand a window, or else a place in a stager.
void stream_add_stagers(Streamer *streamer);

// ---- Merging (merge.c) ----

// Makes the effects store each block's partial results, and adds the launches that merge them.
void stream_add_merge(Streamer *streamer);

// ---- Shared by the steps (stream.c) ----

// Plans a launch that runs the effect over the axes, and adds it to `launches`.
void stream_add_launch(Streamer *streamer, GroupList *launches, const AxisList *axes,
                       const Term *effect);
// A copy of `axes`, with the column if it has a symbol.
AxisList axes_with_column(Arena *arena, const AxisList *axes, Axis column);
// Substitutes in each of the stream's terms and Polys.
void stream_substitute(StreamPlan *stream, const Table *replacements);
// The score, if there is one, and the weights.
TermList stream_mapped_terms(const StreamPlan *stream, Arena *arena);

#endif
