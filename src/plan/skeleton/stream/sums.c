// Deriving a stream's sums from the reductions over its keys. Under a maximum, by two rewrites:
//
// 1. Factors that do not depend on the key move out of the sums over it. That includes a division
//    by the total, so it makes no difference whether the weights were normalised first.
// 2. The maximum and the sums of exponentials about it become one running reduction (running.h).
//
// Without one, each sum's factors are just sorted into its weight and its values.
#include "plan/analysis/intervals.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/deriver.h"

static const char NOT_WEIGHTED[] = "a sum over the keys is not a multiple of exp(score - maximum)";
static const char NOT_MASKED[] = "a sum over the keys has a condition that the maximum lacks";

static const Term *refuse(Deriver *deriver, const Term *term, const char *reason) {
  if (!deriver->refusal) deriver->refusal = reason;
  return term;
}

// ---- One symbol for each index ----

// Copies of a first product, and the reductions over the keys, each came with a symbol of their
// own.
static const Term *share_depth(Deriver *deriver, const Term *product) {
  const Poly *extent = range_extent(term_range(product, 0));
  if (product->monoid != MONOID_SUM || product->bound.count > 1 || !extent) return product;
  for (int i = 0; i < deriver->depths.count; i++)
    if (deriver->depths.items[i].extent == extent)
      return term_replace_symbol(product, product->bound.items[0],
                                 deriver->depths.items[i].symbol->poly);
  LIST_PUSH(term_arena(product), &deriver->depths,
            axis_create(product->bound.items[0]->name, extent));
  return share_depth(deriver, product);
}

// A size that the end of a range never passes, or null.
static const Poly *bound_of(const Term *end) {
  if (end->kind == TERM_INDEX) return poly_host_bounds(end->index).high;
  if (end->kind == TERM_CAST && end->type == TYPE_I64) return bound_of(end->operands.items[0]);
  if (!term_applies(end, OP_MIN)) return NULL;
  const Poly *bound = bound_of(end->operands.items[0]);
  return bound ? bound : bound_of(end->operands.items[1]);
}

static bool is_from_arrays(Range range) { return range.start->has_read || range.end->has_read; }

// `key < min(a, b)` is two conditions, and so is `max(a, b) <= key`.
static void add_end(const Term *end, bool is_start, const Term *key, TermList *conditions) {
  if (term_applies(end, is_start ? OP_MAX : OP_MIN)) {
    add_end(end->operands.items[0], is_start, key, conditions);
    add_end(end->operands.items[1], is_start, key, conditions);
    return;
  }
  mask_add_conditions(is_start ? term_binary(OP_LESS_EQUAL, end, key)
                               : term_binary(OP_LESS, key, end),
                      true, conditions);
}

// A range from arrays is a mask, and the checks that its keys exist become one test of its ends.
static const Term *share_key_of_range(Deriver *deriver, const Term *reduction,
                                      TermList *conditions) {
  Range range = term_range(reduction, 0);
  const Term *body = reduction->operands.items[0];
  int site = -1;
  const Poly *extent = term_checked_size(body, range.symbol, &site);
  bool is_checked = extent || term_interval(range.start).low < 0;
  if (!extent) extent = bound_of(range.end);
  if (!extent || (is_checked && (site < 0 || deriver->is_conditional)) ||
      !term_is_safe(term_binary(OP_SUB, range.end, range.start)))
    return refuse(deriver, NULL, "no size is known to hold the range of its keys");
  Axis *key = &deriver->stream->key;
  if (!key->symbol) *key = axis_create(deriver->key_name, extent);
  if (extent != key->extent) return refuse(deriver, NULL, "its reductions run over different keys");
  if (is_checked) derive_range_test(deriver, site, range_is_inside(range, extent));
  add_end(range.start, true, term_index(body->terms, key->symbol->poly), conditions);
  add_end(range.end, false, term_index(body->terms, key->symbol->poly), conditions);
  body = derive_pages(deriver, term_replace_symbol(body, range.symbol, key->symbol->poly));
  return term_is_safe(body) ? body
                            : refuse(deriver, NULL, "keys outside a row's range may not exist");
}

// Returns the body over the shared key. A range that is not the whole axis becomes conditions.
static const Term *share_key(Deriver *deriver, const Term *reduction, TermList *conditions) {
  Plan *plan = deriver->streamer->plan;
  Range range = term_range(reduction, 0);
  if (reduction->bound.count == 1 && is_from_arrays(range))
    return share_key_of_range(deriver, reduction, conditions);
  if (reduction->bound.count > 1)
    return refuse(deriver, NULL, "a reduction of its scores runs over several indices");
  if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX)
    return refuse(deriver, NULL, "the range of its keys is not one that sizes give");
  const Poly *start = range.start->index;
  const Poly *end = range.end->index;
  const Poly *extent = poly_host_bounds(end).high;
  Axis *key = &deriver->stream->key;
  if (!key->symbol && extent) *key = axis_create(deriver->key_name, extent);
  if (!extent || extent != key->extent || !poly_proves_not_negative(start, &plan->class.facts))
    return refuse(deriver, NULL, "its reductions run over different keys");
  // An empty sum is 0 even if a factor that is moved out of it is not finite.
  if (!poly_proves_less(start, end, &plan->class.facts) &&
      !class_require_within(&plan->class, poly_sub(end, start), 1, INT64_MAX))
    return refuse(deriver, NULL, "a row may have no keys");
  const Term *ends[] = {term_less(plan->terms, start, poly_add_int(key->symbol->poly, 1)),
                        term_less(plan->terms, key->symbol->poly, end)};
  for (int i = 0; i < COUNT_OF(ends); i++)
    if (!term_is_constant(ends[i], true)) LIST_PUSH(plan->arena, conditions, ends[i]);
  const Term *body =
      term_replace_symbol(reduction->operands.items[0], range.symbol, key->symbol->poly);
  body = derive_pages(deriver, body);
  if (conditions->count && !term_is_safe(body))
    return refuse(deriver, NULL, "keys outside a row's range may not exist");
  return body;
}

static bool is_same_score(const Deriver *deriver, const Term *score, const TermList *conditions) {
  for (int i = 0; i < conditions->count; i++)
    if (!LIST_HAS(&deriver->conditions, conditions->items[i])) return false;
  return score == deriver->score && conditions->count == deriver->conditions.count;
}

// ---- The maximum ----

static void begin_softmax(Deriver *deriver, const Term *maximum, const Term *score) {
  const Streamer *streamer = deriver->streamer;
  Softmax *softmax = deriver->stream->softmax = NEW(streamer->plan->arena, Softmax);
  softmax->top = stream_handle(streamer, "top", maximum, NULL);
  softmax->exponential = stream_handle(streamer, "exponential", score, NULL);
  // It stands in until the types of all the values are known.
  softmax->headroom = row_handle(streamer->plan, "headroom", score->type, &(AxisList){0});
  deriver->score = score;
}

static const Term *derive_maximum(Deriver *deriver, const Term *maximum) {
  TermList conditions = {0};
  const Term *body = share_key(deriver, maximum, &conditions);
  if (!body) return maximum;
  const Term *score = score_without_mask(body, &conditions);
  if (!deriver->score) {
    begin_softmax(deriver, maximum, score);
    deriver->conditions = conditions;
  }
  return is_same_score(deriver, score, &conditions)
             ? deriver->stream->softmax->top
             : refuse(deriver, maximum, "it takes two different maxima");
}

// ---- The sums ----

static bool is_exponential(const Term *term) {
  return term_applies(term, OP_EXP) || term_applies(term, OP_EXP2);
}

// Of exp(gain * x) or exp2(gain * x), returns x.
static const Term *exponent_of(const Term *exponential, const Term **gain) {
  const Term *base = term_int(exponential->terms, exponential->type, 2);
  *gain = exponential->op == OP_EXP2 ? term_unary(OP_LOG, base)
                                     : term_int(exponential->terms, exponential->type, 1);
  return score_without_gain(exponential->operands.items[0], gain);
}

static bool is_the_score(const Deriver *deriver, const Term *masked, TermList conditions) {
  LIST_DETACH(&conditions);
  const Term *score = score_without_mask(masked, &conditions);
  return is_same_score(deriver, score, &conditions);
}

// Recognises exp(gain * (score - centre)), where the centre is the same for every key or is left
// out. Returns what turns the exponential about the maximum into that, or null.
static const Term *about_maximum(Deriver *deriver, const Term *factor, TermList conditions) {
  if (!is_exponential(factor)) return NULL;
  const Term *top = deriver->stream->softmax->top, *gain;
  const Term *exponent = exponent_of(factor, &gain);
  const Term *centre = term_int(factor->terms, factor->type, 0);
  if (!is_the_score(deriver, exponent, conditions)) {
    if (!term_applies(exponent, OP_SUB) ||
        !is_the_score(deriver, exponent->operands.items[0], conditions))
      return NULL;
    centre = exponent->operands.items[1];
  }
  if (term_uses(centre, deriver->stream->key.symbol) || (deriver->gain && gain != deriver->gain))
    return NULL;
  deriver->gain = gain;
  // About the maximum itself that is 1, or the NaN of exp(-inf - -inf).
  const Term *shift = term_binary(OP_SUB, top, centre);
  if (centre == top) return term_binary(OP_ADD, shift, term_int(top->terms, top->type, 1));
  return term_unary(OP_EXP, term_binary(OP_MUL, gain, shift));
}

// A sum's factors, sorted. Each product is null for 1.
typedef struct {
  const Term *weight, *value;
  const Term *shift;   // from about_maximum()
  FactorList outside;  // the sum
  const Term *rounded; // a factor that was opened although the program rounds it, or null
  const Term *kept;    // the condition of a `?:` that was opened, or null
  const Term *guard;   // such a condition that the value stood under, or null
} Sorted;

static void multiply_by(const Term **product, Factor factor) {
  *product = *product ? term_with_factors(*product, (FactorList){&factor, 1, 0})
                      : factor_multiplier(factor);
}

static bool is_value(const Deriver *deriver, const Term *factor) {
  return deriver->column.symbol && term_uses(factor, deriver->column.symbol);
}

static bool is_rounded(const Term *factor) {
  return factor->kind == TERM_CAST && is_16_bit_float(narrow_type(factor)) &&
         narrow_type(factor->operands.items[0]) == factor->type;
}

// Whether it is `kept ? x : 0`, where the scores' mask makes the weight 0 anyway.
static bool repeats_mask(const Deriver *deriver, const Term *factor) {
  if (!term_applies(factor, OP_SELECT) || !term_is_constant(factor->operands.items[2], 0))
    return false;
  TermList conditions = {0};
  mask_add_conditions(factor->operands.items[0], true, &conditions);
  for (int i = 0; i < conditions.count; i++)
    if (!LIST_HAS(&deriver->conditions, conditions.items[i])) return false;
  return true;
}

// Whether the sum has a key that is kept. The weights of a row that has none are NaN.
static const Term *keeps_any(const Deriver *deriver, const Term *sum, const Term *kept) {
  const Axis *key = &deriver->stream->key;
  Range range = term_range(sum, 0);
  const Term *first =
      is_from_arrays(range) ? kept : term_replace_symbol(kept, key->symbol, range.start->index);
  if (term_is_constant(first, true)) return first;
  const AxisList *axes = &deriver->streamer->axes;
  for (int i = 0; i < axes->count && range_extent(range); i++) {
    if (axes->items[i].extent != key->extent) continue;
    const Term *diagonal = term_replace_symbol(kept, key->symbol, axes->items[i].symbol->poly);
    if (term_is_constant(diagonal, true)) return diagonal;
  }
  return term_reduce(MONOID_MAX, term_ranges(sum),
                     term_replace_symbol(kept, key->symbol, range.symbol->poly));
}

// In `bf16(E / total) * V` the rounding moves to E, where the tensor cores do it anyway.
static void sort_about_maximum(Deriver *deriver, const Term *product, TermList conditions,
                               Sorted *sorted) {
  FactorList factors = term_factors(product, (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factor_multiplier(factors.items[i]);
    if (!term_uses(factor, deriver->stream->key.symbol)) {
      LIST_PUSH(term_arena(product), &sorted->outside, factors.items[i]);
    } else if (!sorted->shift && (sorted->shift = about_maximum(deriver, factor, conditions))) {
      continue;
    } else if (!sorted->shift && !sorted->kept && repeats_mask(deriver, factor) &&
               term_contains(factor, deriver->stream->softmax->top)) {
      sorted->kept = factor->operands.items[0];
      if (is_value(deriver, factor)) sorted->guard = sorted->kept;
      sort_about_maximum(deriver, factor->operands.items[1], conditions, sorted);
    } else if (!sorted->guard && is_value(deriver, factor) && repeats_mask(deriver, factor)) {
      sorted->guard = factor->operands.items[0];
      sort_about_maximum(deriver, factor->operands.items[1], conditions, sorted);
    } else if (is_rounded(factor) && term_contains(factor, deriver->stream->softmax->top)) {
      sorted->rounded = factor;
      sort_about_maximum(deriver, factor->operands.items[0]->operands.items[0], conditions, sorted);
    } else {
      multiply_by(is_value(deriver, factor) ? &sorted->value : &sorted->weight, factors.items[i]);
    }
  }
}

static const Term *add_sum(Deriver *deriver, const Term *sum, const Term *weight,
                           const Term *value) {
  StreamPlan *stream = deriver->stream;
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].weight == weight && deriver->values.items[i] == value)
      return stream->sums.items[i].handle;
  const Axis *column = value ? &deriver->column : NULL;
  const Term *handle = stream_handle(deriver->streamer, "sum", sum, column);
  LIST_PUSH(term_arena(sum), &stream->sums,
            (StreamSum){weight, -1, column ? *column : (Axis){0}, handle});
  LIST_PUSH(term_arena(sum), &deriver->values, value);
  return handle;
}

static const Term *derive_running_sum(Deriver *deriver, const Term *sum, const Term *body,
                                      TermList conditions) {
  Softmax *softmax = deriver->stream->softmax;
  Sorted sorted = {0};
  sort_about_maximum(deriver, body, conditions, &sorted);
  if (!sorted.shift)
    return refuse(deriver, sum, term_applies(body, OP_SELECT) ? NOT_MASKED : NOT_WEIGHTED);
  if (sorted.rounded &&
      (!deriver->streamer->has_16_bit_results ||
       (sorted.value && narrow_type(sorted.value) != narrow_type(sorted.rounded))))
    return refuse(deriver, sum, "its weights are rounded, and its values or results are not alike");
  if (sorted.guard && (!sorted.value || term_varies_more(sorted.guard, sorted.value)))
    return refuse(deriver, sum, "a value is left out for only some of the rows that share it");
  deriver->guards_values |= sorted.guard || is_from_arrays(term_range(sum, 0));
  deriver->has_moved_factors |= sorted.outside.count > 0;
  const Term *handle;
  if (sorted.weight || sorted.value) {
    handle = add_sum(deriver, sum, term_times(softmax->exponential, sorted.weight), sorted.value);
    sorted.shift = term_binary(OP_MUL, sorted.shift, term_unary(OP_EXP2, softmax->headroom));
  } else {
    if (!softmax->total)
      softmax->total = stream_handle(deriver->streamer, "total", softmax->top, NULL);
    handle = softmax->total;
  }
  // A total that has all but underflowed meets the shift that made it so, and not the sum.
  const Term *result = term_binary(OP_MUL, handle, term_with_factors(sorted.shift, sorted.outside));
  const Term *zero = term_int(sum->terms, sum->type, 0);
  if (sorted.kept) return term_select(keeps_any(deriver, sum, sorted.kept), result, zero);
  Range range = term_range(sum, 0);
  if (!is_from_arrays(range)) return result;
  return term_select(term_binary(OP_LESS, range.start, range.end), result, zero);
}

// Tensor cores leave a term out by multiplying it by zero, which a range does not allow.
static const Term *derive_plain_sum(Deriver *deriver, const Term *sum, const Term *body,
                                    TermList conditions) {
  if (conditions.count) return refuse(deriver, sum, "the range of its keys differs between rows");
  FactorList factors = term_factors(body, (Factoring){.opens_quotients = true});
  Sorted sorted = {0};
  for (int i = 0; i < factors.count; i++)
    multiply_by(is_value(deriver, factors.items[i].term) ? &sorted.value : &sorted.weight,
                factors.items[i]);
  if (!sorted.weight)
    return refuse(deriver, sum,
                  "its terms are not a weight times a value, as a condition or a function stands "
                  "around both");
  deriver->has_plain_sum = true;
  return add_sum(deriver, sum, sorted.value ? sorted.weight : body, sorted.value);
}

static const Term *derive_sum(Deriver *deriver, const Term *sum) {
  TermList conditions = {0};
  const Term *body = share_key(deriver, sum, &conditions);
  if (!body) return sum;
  return (deriver->stream->softmax ? derive_running_sum : derive_plain_sum)(deriver, sum, body,
                                                                            conditions);
}

static bool is_scaled_sum(const StreamPlan *stream, const Term *term) {
  for (int i = 0; i < stream->sums.count && term_applies(term, OP_MUL); i++)
    if (term->operands.items[0] == stream->sums.items[i].handle) return true;
  return false;
}

// Dividing by the total afterwards is the same as normalising the weights, once for each row.
static const Term *derive_quotient(const StreamPlan *stream, const Term *quotient) {
  const Term *x = quotient->operands.items[0], *y = quotient->operands.items[1];
  const Term *total = stream->softmax ? stream->softmax->total : NULL;
  if (!total || !is_scaled_sum(stream, x) || !term_contains(y, total)) return quotient;
  return term_binary(OP_MUL, x->operands.items[0], term_binary(OP_DIV, x->operands.items[1], y));
}

static const Term *derive_reduction(const Term *term, void *context) {
  Deriver *deriver = context;
  if (term_applies(term, OP_DIV)) return derive_quotient(deriver->stream, term);
  if (term->kind != TERM_REDUCE || deriver->refusal) return term;
  if (!term->operands.items[0]->has_reduction) return share_depth(deriver, term);
  AxisList axes = axes_with_column(term_arena(term), &deriver->streamer->axes,
                                   term->monoid == MONOID_SUM ? deriver->column : (Axis){0});
  if (!term_uses_only(term, &axes))
    return refuse(deriver, term, "a reduction over its keys stands within a third one");
  if (term->monoid == MONOID_MAX) return derive_maximum(deriver, term);
  if (term->monoid == MONOID_SUM) return derive_sum(deriver, term);
  return refuse(deriver, term, "it reduces its scores by more than a maximum and sums");
}

// f16 has too little range for exp(score), so a sum of that times f16 values is given a maximum.
static void supply_maximum(Deriver *deriver, const Term *sum) {
  FactorList factors = term_factors(sum->operands.items[0], (Factoring){.opens_quotients = true});
  const Term *exponential = NULL, *gain;
  bool has_f16 = false;
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factor_multiplier(factors.items[i]);
    has_f16 |= !factor->has_reduction && narrow_type(factor) == TYPE_F16;
    if (is_exponential(factor) && factor->has_reduction) exponential = factor;
  }
  if (exponential && has_f16 && deriver->streamer->has_16_bit_results)
    term_rewrite(term_reduce(MONOID_MAX, term_ranges(sum), exponent_of(exponential, &gain)),
                 derive_reduction, deriver);
}

static void supply_maxima(Deriver *deriver) {
  TermList sums = {0};
  for (int i = 0; i < deriver->stream->results.count; i++) {
    TermList reductions = term_find(deriver->stream->results.items[i].effect, TERM_REDUCE);
    for (int n = 0; n < reductions.count; n++) {
      if (reductions.items[n]->monoid != MONOID_SUM) return;
      LIST_PUSH(deriver->streamer->plan->arena, &sums, reductions.items[n]);
    }
  }
  for (int i = 0; i < sums.count && !deriver->score; i++) supply_maximum(deriver, sums.items[i]);
}

const char *derive_sums(Deriver *deriver) {
  StreamPlan *stream = deriver->stream;
  supply_maxima(deriver);
  for (int i = 0; i < stream->results.count; i++) {
    StreamResult *result = &stream->results.items[i];
    deriver->column = result->column;
    derive_reach(deriver, result->effect);
    result->effect = term_rewrite(result->effect, derive_reduction, deriver);
  }
  if (deriver->refusal) return deriver->refusal;
  if (stream->softmax && deriver->has_plain_sum) return NOT_WEIGHTED;
  return stream->softmax || stream->sums.count ? NULL : "it sums nothing over its keys";
}

void stream_take_sum_factor(StreamPlan *stream) {
  if (!stream->softmax || stream->sums.count != 1 || stream->sums.items[0].values < 0) return;
  const Term *sum = stream->sums.items[0].handle;
  TermList scaled = {0};
  for (int i = 0; i < stream->results.count; i++) {
    TermList parts = term_subterms(stream->results.items[i].effect);
    for (int n = 0; n < parts.count; n++)
      if (LIST_HAS(&parts.items[n]->operands, sum) && !LIST_HAS(&scaled, parts.items[n]))
        LIST_PUSH(term_arena(sum), &scaled, parts.items[n]);
  }
  if (scaled.count != 1 || !is_scaled_sum(stream, scaled.items[0])) return;
  const Term *factor = scaled.items[0]->operands.items[1];
  if (term_reads_memory(factor) || term_varies_more(factor, stream->softmax->top)) return;
  stream->softmax->sum_factor = factor;
  for (int i = 0; i < stream->results.count; i++)
    stream->results.items[i].effect =
        term_replace(stream->results.items[i].effect, scaled.items[0], sum);
}
