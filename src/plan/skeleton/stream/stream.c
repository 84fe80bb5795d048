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

static void substitute_polys(PolyList *polys, const Table *replacements) {
  for (int i = 0; i < polys->count; i++)
    polys->items[i] = poly_substitute(polys->items[i], replacements);
}

void stream_substitute(StreamPlan *stream, const Table *replacements) {
  const Term **terms[] = {&stream->queries.term, &stream->keys.term, &stream->values.term,
                          &stream->product,      &stream->score,     &stream->gain,
                          &stream->scale,        &stream->weighting, &stream->top,
                          &stream->total,        &stream->sum,       &stream->effect,
                          &stream->headroom,     &stream->sum_factor};
  for (int i = 0; i < COUNT_OF(terms); i++)
    if (*terms[i]) *terms[i] = term_substitute(*terms[i], replacements);
  for (int i = 0; i < stream->row_effects.count; i++)
    stream->row_effects.items[i] = term_substitute(stream->row_effects.items[i], replacements);
  substitute_polys(&stream->mask, replacements);
  substitute_polys(&stream->limits, replacements);
}

// Tensor cores round the weights, which hides what fusing changes. A computed score may be a mask's
// -1e9 that absorbs the rest, and a gain above 1, as a power of 2, could overflow a bf16 product.
static bool can_fuse_gain(const StreamPlan *stream) {
  const double ln_2 = 0.6931471805599453;
  bool magnifies = stream->gain->kind == TERM_CONSTANT && stream->gain->constant.f > ln_2;
  return stream->unit != UNIT_SIMT && stream->score == stream->product &&
         (!magnifies || stream->queries.term->type == TYPE_F16);
}

const char *stream_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Streamer streamer = {offer, plan, group, .stream = NEW(plan->arena, StreamPlan)};
  group->stream = streamer.stream;
  const char *refusal = stream_expand(&streamer);
  if (!refusal && plan->switched_off & SWITCH_OFF_REWRITES) refusal = "rewrites are switched off";
  if (!refusal) refusal = stream_derive(&streamer);
  if (refusal) return refusal;
  for (int i = 0; i < streamer.count; i++) LIST_PUSH(plan->arena, &group->tasks, offer->tasks[i]);
  refusal = offer_take(offer, streamer.count, group);
  if (!refusal) refusal = stream_choose_shape(&streamer);
  if (refusal) return refusal;
  streamer.stream->fuses_gain = can_fuse_gain(streamer.stream);
  if (streamer.stream->split > 1) stream_add_merge(&streamer);
  stream_take_sum_factor(streamer.stream);
  for (int i = 0; i < streamer.rewrites.count; i++)
    group_remark(plan, group, "%s", streamer.rewrites.items[i]);
  return NULL;
}
