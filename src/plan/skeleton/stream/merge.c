// Merging a split stream. Each block stores its part's sums, and the effects run on their totals.
// Under a softmax it stores its maximum too. A small launch then finds each row's, and every part
// is rescaled to that, by the rule that the stream itself uses from one step to the next.
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

typedef struct {
  Streamer *streamer;
  Range parts;
  AxisList rows;            // with the batch
  StreamResultList partial; // what the blocks store
} Merger;

// An element of a new buffer with these axes.
static const Term *add_buffer(const Merger *merger, const char *suffix, Type type,
                              const AxisList *axes, bool has_parts) {
  Streamer *streamer = merger->streamer;
  Plan *plan = streamer->plan;
  AxisList all = {0};
  if (has_parts)
    LIST_PUSH(plan->arena, &all, (Axis){merger->parts.symbol, range_extent(merger->parts)});
  for (int i = 0; i < axes->count; i++) LIST_PUSH(plan->arena, &all, axes->items[i]);
  const char *result =
      effect_store(streamer->stream->results.items[0].effect)->store.place->read.tensor->name;
  const char *name = text_format(plan->arena, "%s_%s", result, suffix);
  return group_add_buffer(plan, streamer->group, name, type, &all);
}

static void add_launch(const Merger *merger, const AxisList *axes, const Term *effect) {
  stream_add_launch(merger->streamer, &merger->streamer->group->after, axes, effect);
}

// What a part's sums are multiplied by. A part with no key of its own counts for nothing.
static const Term *rescaling(const Softmax *softmax, const Term *own_top, const Term *top) {
  const Term *gain = softmax->gain == softmax->scale
                         ? term_int(top->terms, top->type, 1)
                         : term_binary(OP_DIV, softmax->gain, softmax->scale);
  const Term *factor =
      term_unary(OP_EXP, term_binary(OP_MUL, gain, term_binary(OP_SUB, own_top, top)));
  const Term *is_empty =
      term_binary(OP_EQUAL, own_top, term_constant(top->terms, type_lowest(top->type)));
  return term_select(is_empty, term_int(top->terms, top->type, 0), factor);
}

// Makes each block store what the handle stands for. Returns the place.
static const Term *store_parts(Merger *merger, const char *suffix, const Term *handle,
                               Axis column) {
  Arena *arena = merger->streamer->plan->arena;
  AxisList axes = axes_with_column(arena, &merger->rows, column);
  const Term *place = add_buffer(merger, suffix, handle->type, &axes, true);
  LIST_PUSH(arena, &merger->partial, (StreamResult){term_store(place, handle), .column = column});
  return place;
}

static const Term *over_parts(const Merger *merger, Monoid monoid, const Term *term) {
  return term_reduce(monoid, LIST_OF(RangeList, Range, merger->parts), term);
}

static void replace_in_results(const Merger *merger, const Term *handle, const Term *value) {
  const StreamResultList *results = &merger->streamer->stream->results;
  for (int i = 0; i < results->count; i++)
    results->items[i].effect = term_replace(results->items[i].effect, handle, value);
}

// Computes a value for each row by a launch of its own. Returns its place.
static const Term *merge_rows(const Merger *merger, const char *suffix, const Term *handle,
                              const Term *value) {
  const Term *place = add_buffer(merger, suffix, handle->type, &merger->rows, false);
  add_launch(merger, &merger->rows, term_store(place, value));
  replace_in_results(merger, handle, place);
  return place;
}

// Returns the rescaling of the parts' sums.
static const Term *merge_softmax(Merger *merger, const Softmax *softmax) {
  const Term *tops = store_parts(merger, "tops", softmax->top, (Axis){0});
  const Term *top = merge_rows(merger, "top", softmax->top, over_parts(merger, MONOID_MAX, tops));
  const Term *factor = rescaling(softmax, tops, top);
  if (!softmax->total) return factor;
  const Term *totals = store_parts(merger, "totals", softmax->total, (Axis){0});
  merge_rows(merger, "total", softmax->total,
             over_parts(merger, MONOID_SUM, term_times(totals, factor)));
  return factor;
}

void stream_add_merge(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  Merger merger = {streamer,
                   range_create("part", term_int(plan->terms, TYPE_I64, 0),
                                term_int(plan->terms, TYPE_I64, stream->split)),
                   .rows = axes_with_column(plan->arena, &stream->batch, stream->row)};
  const Term *factor = stream->softmax ? merge_softmax(&merger, stream->softmax) : NULL;
  for (int i = 0; i < stream->sums.count; i++) {
    const StreamSum *sum = &stream->sums.items[i];
    const Term *sums = store_parts(&merger, "sums", sum->handle, sum->column);
    replace_in_results(&merger, sum->handle,
                       over_parts(&merger, MONOID_SUM, term_times(sums, factor)));
  }
  for (int i = 0; i < stream->results.count; i++) {
    AxisList axes = axes_with_column(plan->arena, &merger.rows, stream->results.items[i].column);
    add_launch(&merger, &axes, stream->results.items[i].effect);
  }
  stream->part = merger.parts.symbol;
  stream->results = merger.partial;
  group_remark(plan, streamer->group,
               "There are too few rows to fill the GPU, so %d blocks share the keys of each tile.",
               stream->split);
}
