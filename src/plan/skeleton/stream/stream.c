// Planning a stream, step by step.
#include "plan/skeleton/stream/steps.h"

void stream_add_launch(Streamer *streamer, GroupList *launches, const AxisList *axes,
                       const Term *effect) {
  Task *task = NEW(streamer->plan->arena, Task);
  *task = (Task){effect_store(effect)->store.place->read.tensor->name, 1, .axes = *axes,
                 .effect = effect};
  LIST_PUSH(streamer->plan->arena, launches,
            offer_plan_helper(streamer->offer, (TaskList){&task, 1, 0}));
}

AxisList axes_with_column(Arena *arena, const AxisList *axes, Axis column) {
  AxisList all = *axes;
  LIST_DETACH(&all);
  if (column.symbol) LIST_PUSH(arena, &all, column);
  return all;
}

static void substitute(const Term **term, const Table *replacements) {
  if (*term) *term = term_substitute(*term, replacements);
}

static void substitute_polys(PolyList *polys, const Table *replacements) {
  for (int i = 0; i < polys->count; i++)
    polys->items[i] = poly_substitute(polys->items[i], replacements);
}

void stream_substitute(StreamPlan *stream, const Table *replacements) {
  for (int i = 0; i < stream->operands.count; i++) {
    substitute(&stream->operands.items[i].term, replacements);
    substitute(&stream->operands.items[i].guard, replacements);
  }
  for (int i = 0; i < stream->firsts.count; i++)
    substitute(&stream->firsts.items[i].handle, replacements);
  for (int i = 0; i < stream->sums.count; i++) {
    substitute(&stream->sums.items[i].weight, replacements);
    substitute(&stream->sums.items[i].handle, replacements);
  }
  for (int i = 0; i < stream->row_products.count; i++)
    substitute(&stream->row_products.items[i].handle, replacements);
  for (int i = 0; i < stream->results.count; i++)
    substitute(&stream->results.items[i].effect, replacements);
  for (int i = 0; i < stream->conditions.count; i++)
    substitute(&stream->conditions.items[i], replacements);
  substitute_polys(&stream->mask, replacements);
  substitute_polys(&stream->limits, replacements);
  Softmax *softmax = stream->softmax;
  if (!softmax) return;
  const Term **terms[] = {&softmax->score, &softmax->exponential, &softmax->top, &softmax->total};
  for (int i = 0; i < COUNT_OF(terms); i++) substitute(terms[i], replacements);
}

TermList stream_mapped_terms(const StreamPlan *stream, Arena *arena) {
  TermList terms = {0};
  if (stream->softmax) LIST_PUSH(arena, &terms, stream->softmax->score);
  for (int i = 0; i < stream->sums.count; i++)
    if (!LIST_HAS(&terms, stream->sums.items[i].weight))
      LIST_PUSH(arena, &terms, stream->sums.items[i].weight);
  return terms;
}

bool stream_reads_products(const StreamPlan *stream, const Term *term) {
  for (int i = 0; i < stream->firsts.count; i++)
    if (term_contains(term, stream->firsts.items[i].handle)) return true;
  return false;
}

// Tensor cores round the weights, which hides what fusing changes. A computed score may be a mask's
// -1e9 that absorbs the rest, and a gain above 1, as a power of 2, could overflow a bf16 product.
static bool can_fuse_gain(const StreamPlan *stream) {
  const double ln_2 = 0.6931471805599453;
  const Softmax *softmax = stream->softmax;
  bool magnifies = softmax->gain->kind == TERM_CONSTANT && softmax->gain->constant.f > ln_2;
  return stream->unit != UNIT_SIMT && softmax->score == stream->firsts.items[0].handle &&
         (!magnifies || stream->operands.items[0].term->type == TYPE_F16);
}

static const char *plan_stream(Offer *offer, Group *group, bool may_lap) {
  Plan *plan = offer->plan;
  StreamPlan *stream = NEW(plan->arena, StreamPlan);
  Streamer streamer = {offer, plan, group, stream, .may_lap = may_lap};
  group->stream = stream;
  const char *refusal = stream_expand(&streamer);
  if (!refusal && plan->switched_off & SWITCH_OFF_REWRITES) refusal = "rewrites are switched off";
  if (!refusal) refusal = stream_derive(&streamer);
  if (refusal) return refusal;
  for (int i = 0; i < streamer.count; i++) LIST_PUSH(plan->arena, &group->tasks, offer->tasks[i]);
  refusal = offer_take(offer, streamer.count, group);
  if (!refusal) refusal = stream_choose_unit(&streamer);
  if (!refusal) refusal = stream_choose_shape(&streamer);
  if (refusal) return refusal;
  if (stream->softmax) stream->softmax->fuses_gain = can_fuse_gain(stream);
  stream_add_visits(&streamer);
  stream_add_stagers(&streamer);
  if (stream->split > 1) stream_add_merge(&streamer);
  stream_take_sum_factor(stream);
  for (int i = 0; i < streamer.totals.count; i++)
    stream_add_launch(&streamer, &group->after, &streamer.totals.items[i]->axes,
                      streamer.totals.items[i]->effect);
  for (int i = 0; i < streamer.rewrites.count; i++)
    group_remark(plan, group, "%s", streamer.rewrites.items[i]);
  return NULL;
}

// Laps are chosen without the schedule, which may pin a unit that has none.
const char *stream_plan(Offer *offer, Group *group) {
  PlanCheckpoint checkpoint = plan_checkpoint(offer->plan);
  Group empty = *group;
  const char *refusal = plan_stream(offer, group, true);
  if (!refusal || !group->stream->lap.symbol) return refusal;
  plan_roll_back(offer->plan, checkpoint);
  *group = empty;
  return plan_stream(offer, group, false);
}
