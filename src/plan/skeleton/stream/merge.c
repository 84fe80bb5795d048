// Merging a split stream. Each block stores its part's maximum and its sums about that. A small
// launch then finds each row's maximum, and the effects run with every part rescaled to it, by the
// rule that the stream itself uses from one step to the next.
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

typedef struct {
  Streamer *streamer;
  Range parts;
  AxisList rows; // with the batch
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
  const char *result = effect_store(streamer->stream->effect)->store.place->read.tensor->name;
  const char *name = text_format(plan->arena, "%s_%s", result, suffix);
  return group_add_buffer(plan, streamer->group, name, type, &all);
}

static void add_launch(const Merger *merger, const AxisList *axes, const Term *effect) {
  stream_add_launch(merger->streamer, &merger->streamer->group->after, axes, effect);
}

// A part with no key of its own counts for nothing.
static const Term *merged(const Merger *merger, const Term *partial, const Term *own_top,
                          const Term *top) {
  const StreamPlan *stream = merger->streamer->stream;
  const Term *gain = stream->gain == stream->scale
                         ? term_int(top->terms, top->type, 1)
                         : term_binary(OP_DIV, stream->gain, stream->scale);
  const Term *factor =
      term_unary(OP_EXP, term_binary(OP_MUL, gain, term_binary(OP_SUB, own_top, top)));
  const Term *is_empty =
      term_binary(OP_EQUAL, own_top, term_constant(top->terms, type_lowest(top->type)));
  const Term *weight = term_select(is_empty, term_int(top->terms, top->type, 0), factor);
  return term_reduce(MONOID_SUM, LIST_OF(RangeList, Range, merger->parts),
                     term_binary(OP_MUL, partial, term_cast(weight, partial->type)));
}

void stream_add_merge(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  Merger merger = {streamer,
                   range_create("part", term_int(plan->terms, TYPE_I64, 0),
                                term_int(plan->terms, TYPE_I64, stream->split)),
                   stream->batch};
  LIST_DETACH(&merger.rows);
  LIST_PUSH(plan->arena, &merger.rows, stream->row);
  AxisList points = merger.rows;
  LIST_DETACH(&points);
  LIST_PUSH(plan->arena, &points, stream->values.across);
  if (!stream->total) stream->total = row_handle(plan, "total", stream->top->type, &merger.rows);

  const Term *tops = add_buffer(&merger, "tops", stream->top->type, &merger.rows, true);
  const Term *totals = add_buffer(&merger, "totals", stream->total->type, &merger.rows, true);
  const Term *sums = add_buffer(&merger, "sums", stream->sum->type, &points, true);
  const Term *top = add_buffer(&merger, "top", stream->top->type, &merger.rows, false);
  const Term *total = add_buffer(&merger, "total", stream->total->type, &merger.rows, false);
  add_launch(
      &merger, &merger.rows,
      term_store(top, term_reduce(MONOID_MAX, LIST_OF(RangeList, Range, merger.parts), tops)));
  add_launch(&merger, &merger.rows, term_store(total, merged(&merger, totals, tops, top)));
  for (int i = 0; i <= stream->row_effects.count; i++) {
    bool is_row = i < stream->row_effects.count;
    const Term *effect = is_row ? stream->row_effects.items[i] : stream->effect;
    effect = term_replace(term_replace(effect, stream->top, top), stream->total, total);
    add_launch(&merger, is_row ? &merger.rows : &points,
               term_replace(effect, stream->sum, merged(&merger, sums, tops, top)));
  }

  stream->part = merger.parts.symbol;
  stream->row_effects = (TermList){0};
  LIST_PUSH(plan->arena, &stream->row_effects, term_store(tops, stream->top));
  LIST_PUSH(plan->arena, &stream->row_effects, term_store(totals, stream->total));
  stream->effect = term_store(sums, stream->sum);
  group_remark(plan, streamer->group,
               "There are too few rows to fill the GPU, so %d blocks share the keys of each tile.",
               stream->split);
}
