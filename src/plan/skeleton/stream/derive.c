// Derives a stream from its effects: the sums over its keys, the products that those take, and what
// is left for the results.
#include "plan/analysis/rows.h"
#include "plan/passes.h"
#include "plan/skeleton/stream/deriver.h"

// ---- The weights ----

static bool reads_whole_row(const StreamPlan *stream, const Term *term) {
  TermList reads = term ? term_find(term, TERM_READ) : (TermList){0};
  for (int i = 0; i < reads.count; i++)
    if (term_is_handle(reads.items[i]) && !term_uses(reads.items[i], stream->key.symbol))
      return true;
  return false;
}

// A score is computed just once, so its additions may be fused in any way.
static const Term *free_additions(const Term *term, void *stream) {
  bool is_addition = term_applies(term, OP_ADD) || term_applies(term, OP_SUB);
  return is_addition && stream_reads_products(stream, term) ? term_with_method(term, METHOD_ANY)
                                                            : term;
}

static bool reads_only_inputs(const Term *term) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Array *array = reads.items[i]->read.tensor->array;
    if (!array || array->role != ARRAY_INPUT) return false;
  }
  return true;
}

// In `score - top[i]`, another stream may have taken the maximum of these very scores, rounded.
static const Term *round_before_subtracting(const Term *term, void *stream) {
  if (!term_applies(term, OP_SUB) || term->method) return term;
  const Term *const *sides = term->operands.items;
  return stream_reads_products(stream, sides[0]) && !stream_reads_products(stream, sides[1]) &&
                 !reads_only_inputs(sides[1])
             ? term_with_method(term, METHOD_UNFUSED)
             : term;
}

static const char *derive_mapped(Deriver *deriver, const Term **term) {
  if (reads_whole_row(deriver->stream, *term)) return "a key's weight depends on the whole row";
  const char *refusal = stream_take_first_products(deriver->streamer, term);
  *term = term_rewrite(term_cheapen(*term, deriver->precision), round_before_subtracting,
                       deriver->stream);
  return refusal;
}

// The part of the mask that is the same for all the rows that share a value, or null.
static const Term *guard_of_value(const Deriver *deriver, const Term *value) {
  const Term *guard = NULL;
  for (int i = 0; i < deriver->conditions.count && deriver->guards_values; i++) {
    const Term *condition = deriver->conditions.items[i];
    if (term_varies_more(condition, value) || !term_is_safe(condition)) continue;
    guard = guard ? term_binary(OP_AND, guard, condition) : condition;
  }
  return guard;
}

static const char *derive_values(Deriver *deriver, StreamSum *sum, const Term *value) {
  if (!value) return NULL;
  if (reads_whole_row(deriver->stream, value) || value->has_reduction)
    return "a key's value depends on a further reduction";
  if (value->has_check && deriver->conditions.count) return "a masked key's value may not exist";
  sum->values =
      stream_add_operand(deriver->streamer, (StreamOperand){value, .across = sum->column,
                                                            .is_walked = true, .in_second = true});
  deriver->stream->operands.items[sum->values].guard = guard_of_value(deriver, value);
  return NULL;
}

static const char *derive_products(Deriver *deriver) {
  StreamPlan *stream = deriver->stream;
  if (!stream->softmax) stream_unmask_weights(stream, mask_take_index_order, &deriver->conditions);
  const char *refusal = derive_page_tests(deriver);
  if (!refusal && stream->softmax) refusal = derive_mapped(deriver, &deriver->score);
  for (int i = 0; i < stream->sums.count && !refusal; i++)
    refusal = derive_mapped(deriver, &stream->sums.items[i].weight);
  for (int i = 0; i < deriver->values.count && !refusal; i++)
    refusal = derive_values(deriver, &stream->sums.items[i], deriver->values.items[i]);
  if (refusal) return refusal;
  if (!stream->firsts.count) return "its weights are not made from a product";
  bool has_one_type = !deriver->score || deriver->score->type == stream_type(stream);
  for (int i = 0; i < stream->firsts.count; i++)
    has_one_type &= stream->firsts.items[i].handle->type == stream_type(stream);
  for (int i = 0; i < stream->sums.count; i++)
    has_one_type &= stream->sums.items[i].handle->type == stream_type(stream);
  return has_one_type ? NULL : "its scores and its products do not all have one type";
}

// Enough bits to count the keys, unless some values are f16, whose weights have none to spare.
static const Term *find_headroom(const Deriver *deriver) {
  Terms *terms = deriver->streamer->plan->terms;
  Type type = stream_type(deriver->stream);
  for (int i = 0; i < deriver->values.count; i++)
    if (deriver->values.items[i] && narrow_type(deriver->values.items[i]) == TYPE_F16)
      return term_int(terms, type, 0);
  const Term *keys = term_cast(term_index(terms, deriver->stream->key.extent), type);
  return term_unary(OP_CEIL, term_unary(OP_LOG2, keys));
}

static void finish_softmax(Deriver *deriver) {
  StreamPlan *stream = deriver->stream;
  Softmax *softmax = stream->softmax;
  const Term *headroom = find_headroom(deriver);
  for (int i = 0; i < stream->results.count; i++)
    stream->results.items[i].effect =
        term_replace(stream->results.items[i].effect, softmax->headroom, headroom);
  softmax->headroom = headroom;
  softmax->scale = term_int(headroom->terms, headroom->type, 1);
  softmax->score = deriver->score;
  // Where other streams compute the scores again, their maximum must be one of them to the bit.
  if (!deriver->streamer->offer->tasks[0]->recomputes_products)
    softmax->score =
        score_without_gain(term_rewrite(deriver->score, free_additions, stream), &softmax->scale);
  softmax->gain = term_times(deriver->gain, softmax->scale);
}

// ---- The results ----

// Any other long reduction would be a serial loop after the last step, and so would a product.
static const char *compute_others_first(Streamer *streamer, StreamResult *result) {
  Plan *plan = streamer->plan;
  AxisList axes = axes_with_column(plan->arena, &streamer->axes, result->column);
  TermList reductions = term_find(result->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *other = reductions.items[i];
    if (!term_is_large_reduction(other) && !reduction_is_contraction(plan, other, &axes)) continue;
    if (reads_whole_row(streamer->stream, other) || !term_is_safe(other) ||
        !term_uses_only(other, &axes))
      return "its results need a further long reduction";
    const Term *handle = stream_take_row_product(streamer, other, result->column);
    if (handle) {
      result->effect = term_replace(result->effect, other, handle);
      continue;
    }
    const char *name = text_format(plan->arena, "%s_%s",
                                   effect_store(result->effect)->store.place->read.tensor->name,
                                   monoid_name(other->monoid));
    AxisList own = {0};
    for (int n = 0; n < axes.count; n++)
      if (term_uses(other, axes.items[n].symbol)) LIST_PUSH(plan->arena, &own, axes.items[n]);
    const Term *place = group_add_buffer(plan, streamer->group, name, other->type, &own);
    stream_add_launch(streamer, &streamer->group->before, &own, term_store(place, other));
    result->effect = term_replace(result->effect, other, place);
  }
  return NULL;
}

static void note_rewrites(const Deriver *deriver) {
  Streamer *streamer = deriver->streamer;
  Arena *arena = streamer->plan->arena;
  const char *key = deriver->stream->key.symbol->name;
  if (deriver->has_moved_factors)
    LIST_PUSH(arena, &streamer->rewrites,
              text_format(arena,
                          "Factors that do not depend on %s are moved out of the sums over it.",
                          key));
  if (deriver->stream->softmax)
    LIST_PUSH(arena, &streamer->rewrites,
              text_format(arena,
                          "The maximum over %s and the sums of exponentials about it are merged "
                          "into one running reduction, which rescales as the maximum moves.",
                          key));
  LIST_PUSH(arena, &streamer->rewrites,
            text_format(arena,
                        "The products and the sums over %s run as one stream, so nothing "
                        "between them is stored.",
                        key));
  if (deriver->stream->limits.count)
    LIST_PUSH(arena, &streamer->rewrites,
              "The mask is evaluated over each tile's intervals: tiles outside it are skipped, and "
              "only those on its boundary test their points.");
}

static bool names_index(const Streamer *streamer, const char *name) {
  for (int i = 0; i < streamer->stream->results.count; i++) {
    AxisList axes = axes_with_column(streamer->plan->arena, &streamer->axes,
                                     streamer->stream->results.items[i].column);
    for (int n = 0; n < axes.count; n++)
      if (text_equal(axes.items[n].symbol->name, name)) return true;
  }
  return false;
}

// The sum may come from another statement, whose index has the name of one of this statement's.
// A schedule could not tell the two apart.
static const char *name_key(const Streamer *streamer) {
  TermList reductions = term_find(streamer->stream->results.items[0].effect, TERM_REDUCE);
  int last = reductions.count - 1;
  while (last > 0 && !reductions.items[last]->operands.items[0]->has_reduction) last--;
  const char *name = last < 0 ? "key" : reductions.items[last]->bound.items[0]->name;
  while (names_index(streamer, name)) name = text_format(streamer->plan->arena, "%s2", name);
  return name;
}

const char *stream_derive(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  if (streamer->axes.count + 1 >= MAX_RANK) return "it has too many indices";
  Deriver deriver = {streamer, stream, .key_name = name_key(streamer),
                     .precision = streamer->offer->tasks[0]->precision};
  const char *refusal = derive_sums(&deriver);
  if (!refusal) refusal = derive_products(&deriver);
  if (refusal) return refusal;
  if (stream->softmax) finish_softmax(&deriver);
  for (int i = 0; i < stream->results.count; i++) {
    StreamResult *result = &stream->results.items[i];
    if ((refusal = compute_others_first(streamer, result))) return refusal;
    result->effect = term_cheapen(result->effect, deriver.precision);
  }
  stream_assign_roles(streamer);
  stream_set_mask(stream, &deriver.conditions);
  note_rewrites(&deriver);
  return NULL;
}
