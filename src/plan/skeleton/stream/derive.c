// Deriving the streamed form, by three rewrites:
//
// 1. Factors that do not depend on the key move out of the sums over it. That includes a division
//    by the total, so it makes no difference whether the weights were normalised first.
// 2. The maximum and the sums of exponentials about it become one running reduction (running.h).
// 3. The innermost reduction becomes the first product, and whatever is done to its results before
//    the maximum is that product's epilogue.
#include "plan/analysis/factors.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

typedef struct {
  Streamer *streamer;
  StreamPlan *stream;
  const char *key_name, *refusal;
  const Term *score;   // the maximum's body, without its mask
  TermList conditions; // that mask
  const Term *gain;    // within the exponential
  bool has_moved_factors;
  Precision precision;
} Deriver;

static const Term *refuse(Deriver *deriver, const Term *term, const char *reason) {
  if (!deriver->refusal) deriver->refusal = reason;
  return term;
}

static const Term *handle_for(const Deriver *deriver, const char *name, const Term *term) {
  const Streamer *streamer = deriver->streamer;
  AxisList axes = {0};
  for (int i = 0; i < streamer->axes.count; i++)
    if (term_uses(term, streamer->axes.items[i].symbol))
      LIST_PUSH(streamer->plan->arena, &axes, streamer->axes.items[i]);
  if (term_uses(term, deriver->stream->key.symbol))
    LIST_PUSH(streamer->plan->arena, &axes, deriver->stream->key);
  return row_handle(streamer->plan, name, term->type, &axes);
}

// ---- One symbol for each index ----

// Copies of the first product, and the reductions over the keys, each came with a symbol of their
// own.
static const Term *share_depth(Deriver *deriver, const Term *product) {
  Axis *depth = &deriver->stream->queries.across;
  const Poly *extent = range_extent(term_range(product, 0));
  if (product->monoid != MONOID_SUM || product->bound.count > 1 || !extent) return product;
  if (!depth->symbol) *depth = (Axis){product->bound.items[0], extent};
  return extent == depth->extent
             ? term_replace_symbol(product, product->bound.items[0], depth->symbol->poly)
             : product;
}

// Returns the body over the shared key. A range that is not the whole axis becomes conditions.
static const Term *share_key(Deriver *deriver, const Term *reduction, TermList *conditions) {
  Plan *plan = deriver->streamer->plan;
  Range range = term_range(reduction, 0);
  if (reduction->bound.count > 1 || range.start->kind != TERM_INDEX ||
      range.end->kind != TERM_INDEX)
    return refuse(deriver, NULL, "the keys are not one index with a range that sizes give");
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

static const Term *derive_maximum(Deriver *deriver, const Term *maximum) {
  TermList conditions = {0};
  const Term *body = share_key(deriver, maximum, &conditions);
  if (!body) return maximum;
  const Term *score = score_without_mask(body, &conditions);
  if (!deriver->score) {
    deriver->score = score;
    deriver->conditions = conditions;
    deriver->stream->top = handle_for(deriver, "top", maximum);
  }
  return is_same_score(deriver, score, &conditions)
             ? deriver->stream->top
             : refuse(deriver, maximum, "it takes two different maxima");
}

// ---- The sums ----

// Recognises exp(gain * (score - centre)), where the centre is the same for every key. Returns what
// turns the exponential about the maximum into that, or null.
static const Term *about_maximum(Deriver *deriver, const Term *factor, TermList conditions) {
  const Term *top = deriver->stream->top;
  if (!top || (!term_applies(factor, OP_EXP) && !term_applies(factor, OP_EXP2))) return NULL;
  const Term *base = term_int(factor->terms, factor->type, 2);
  const Term *gain =
      factor->op == OP_EXP2 ? term_unary(OP_LOG, base) : term_int(factor->terms, factor->type, 1);
  const Term *difference = score_without_gain(factor->operands.items[0], &gain);
  if (!term_applies(difference, OP_SUB)) return NULL;
  const Term *centre = difference->operands.items[1];
  LIST_DETACH(&conditions);
  const Term *score = score_without_mask(difference->operands.items[0], &conditions);
  if (!is_same_score(deriver, score, &conditions) ||
      term_uses(centre, deriver->stream->key.symbol) || (deriver->gain && gain != deriver->gain))
    return NULL;
  deriver->gain = gain;
  // About the maximum itself that is 1, or the NaN of exp(-inf - -inf).
  const Term *shift = term_binary(OP_SUB, top, centre);
  if (centre == top) return term_binary(OP_ADD, shift, term_int(top->terms, top->type, 1));
  return term_unary(OP_EXP, term_binary(OP_MUL, gain, shift));
}

static bool uses_new_axis(const Deriver *deriver, const Term *term) {
  const AxisList *axes = &deriver->streamer->axes;
  for (int i = 0; i < axes->count; i++)
    if (term_uses(term, axes->items[i].symbol) &&
        !term_uses(deriver->stream->top, axes->items[i].symbol))
      return true;
  return false;
}

static const Term *name_sum(Deriver *deriver, const Term *sum, const Term *value,
                            const Term *weighting) {
  StreamPlan *stream = deriver->stream;
  if (!value && weighting) return refuse(deriver, sum, "it sums its weights with a further factor");
  if (!value)
    return stream->total =
               stream->total ? stream->total : handle_for(deriver, "total", stream->top);
  if (!stream->sum) {
    stream->sum = handle_for(deriver, "sum", sum);
    stream->weighting = weighting;
    deriver->streamer->value = value;
  }
  bool is_same = value == deriver->streamer->value && weighting == stream->weighting;
  return is_same ? stream->sum : refuse(deriver, sum, "its weights multiply two different arrays");
}

// `product` may be null, for 1.
static const Term *times_factor(const Term *product, Factor factor) {
  return product ? term_with_factors(product, (FactorList){&factor, 1, 0})
                 : factor_multiplier(factor);
}

// Enough bits to count the keys, unless the values are f16 and cannot overflow.
static const Term *headroom_for(Deriver *deriver, const Term *value) {
  StreamPlan *stream = deriver->stream;
  if (stream->headroom) return stream->headroom;
  bool is_f16 = value->kind == TERM_CAST && value->operands.items[0]->type == TYPE_F16;
  const Term *keys = term_cast(term_index(value->terms, stream->key.extent), value->type);
  return stream->headroom = !is_f16 ? term_unary(OP_CEIL, term_unary(OP_LOG2, keys))
                                    : term_int(value->terms, value->type, 0);
}

static const Term *derive_sum(Deriver *deriver, const Term *sum) {
  static const char NOT_WEIGHTED[] =
      "a sum over the keys is not a multiple of exp(score - maximum)";
  TermList conditions = {0};
  const Term *body = share_key(deriver, sum, &conditions);
  if (!body) return sum;
  FactorList factors = term_factors(body, (Factoring){.opens_quotients = true}), outside = {0};
  const Term *shift = NULL;
  const Term *value = NULL;
  const Term *weighting = NULL;
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factor_multiplier(factors.items[i]);
    if (!term_uses(factor, deriver->stream->key.symbol))
      LIST_PUSH(term_arena(sum), &outside, factors.items[i]);
    else if (!shift && (shift = about_maximum(deriver, factor, conditions)))
      continue;
    else if (factor->has_reduction || !deriver->stream->top)
      return refuse(deriver, sum, NOT_WEIGHTED);
    else if (uses_new_axis(deriver, factor))
      value = times_factor(value, factors.items[i]);
    else
      weighting = times_factor(weighting, factors.items[i]);
  }
  if (!shift) return refuse(deriver, sum, NOT_WEIGHTED);
  deriver->has_moved_factors |= outside.count > 0;
  if (value) shift = term_binary(OP_MUL, shift, term_unary(OP_EXP2, headroom_for(deriver, value)));
  // A total that has all but underflowed meets the shift that made it so, and not the sum.
  return term_binary(OP_MUL, name_sum(deriver, sum, value, weighting),
                     term_with_factors(shift, outside));
}

static bool is_scaled_sum(const StreamPlan *stream, const Term *term) {
  return term_applies(term, OP_MUL) && term->operands.items[0] == stream->sum;
}

// Dividing by the total afterwards is the same as normalising the weights, once for each row.
static const Term *derive_quotient(const StreamPlan *stream, const Term *quotient) {
  const Term *x = quotient->operands.items[0], *y = quotient->operands.items[1];
  if (!is_scaled_sum(stream, x) || !stream->total || !term_reads(y, stream->total->read.tensor))
    return quotient;
  return term_binary(OP_MUL, stream->sum, term_binary(OP_DIV, x->operands.items[1], y));
}

static const Term *derive_reduction(const Term *term, void *context) {
  Deriver *deriver = context;
  if (term_applies(term, OP_DIV)) return derive_quotient(deriver->stream, term);
  if (term->kind != TERM_REDUCE || deriver->refusal) return term;
  if (!term->operands.items[0]->has_reduction) return share_depth(deriver, term);
  if (term->monoid == MONOID_MAX) return derive_maximum(deriver, term);
  if (term->monoid == MONOID_SUM) return derive_sum(deriver, term);
  return refuse(deriver, term, "it reduces its scores by more than a maximum and sums");
}

// ---- The two products ----

static bool reads_handle(const Term *term) {
  TermList reads = term ? term_find(term, TERM_READ) : (TermList){0};
  for (int i = 0; i < reads.count; i++)
    if (term_is_handle(reads.items[i])) return true;
  return false;
}

// A score is computed just once, so its additions may be fused in any way.
static const Term *free_additions(const Term *term, void *product) {
  bool is_part_of_score = term_reads(term, ((const Term *)product)->read.tensor);
  bool is_addition = term_applies(term, OP_ADD) || term_applies(term, OP_SUB);
  return is_part_of_score && is_addition ? term_with_method(term, METHOD_ANY) : term;
}

static const char *split_first_product(Deriver *deriver) {
  StreamPlan *stream = deriver->stream;
  TermList products = term_find(deriver->score, TERM_REDUCE);
  const Term *product = products.items[0];
  const Axis *depth = &stream->queries.across;
  if (products.count > 1 || !depth->symbol || product->bound.items[0] != depth->symbol ||
      !type_is_float(product->type))
    return "a score is not made from one product of floats";
  TermList certain = term_certain_subterms(deriver->score);
  if (!LIST_HAS(&certain, product) && !term_is_safe(product))
    return "a condition guards the reads of the first product";
  FactorList factors = stream_first_factors(deriver->streamer, product->operands.items[0]);
  const Term *outside = stream->product = handle_for(deriver, "product", product);
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factors.items[i].term;
    const Term **side = !term_uses(factor, depth->symbol)       ? &outside
                        : term_uses(factor, stream->key.symbol) ? &stream->keys.term
                                                                : &stream->queries.term;
    *side = times_factor(*side, factors.items[i]);
  }
  if (!stream->queries.term || !stream->keys.term)
    return "the first reduction is not a product of rows and keys";
  stream->keys.across = *depth;
  const Term *score = term_replace(deriver->score, product, outside);
  score = term_rewrite(score, free_additions, (void *)stream->product);
  stream->score = term_cheapen(score, deriver->precision);
  return NULL;
}

static const char *assign_roles(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  stream->values.term = streamer->value;
  for (int i = 0; i < streamer->axes.count; i++) {
    Axis axis = streamer->axes.items[i];
    bool is_shared =
        term_uses(stream->keys.term, axis.symbol) || term_uses(stream->values.term, axis.symbol);
    if (!term_uses(stream->top, axis.symbol)) {
      if (stream->values.across.symbol)
        return "the second product has several indices that the scores lack";
      stream->values.across = axis;
    } else {
      AxisList *role = is_shared ? &stream->batch : &streamer->rows;
      LIST_PUSH(streamer->plan->arena, role, axis);
    }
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
  LIST_PUSH(arena, &streamer->rewrites,
            text_format(arena,
                        "The maximum over %s and the sums of exponentials about it are merged into "
                        "one running reduction, which rescales as the maximum moves.",
                        key));
  LIST_PUSH(arena, &streamer->rewrites,
            "Both products and that reduction run as one stream, so no score is stored.");
  if (deriver->stream->limits.count)
    LIST_PUSH(arena, &streamer->rewrites,
              "The mask is evaluated over each tile's intervals: tiles outside it are skipped, and "
              "only those on its boundary test their points.");
}

static const char *derive_effect(Deriver *deriver, const Term **effect) {
  *effect = term_rewrite(*effect, derive_reduction, deriver);
  if (!deriver->refusal && term_has_large_reduction(*effect))
    return "its results need a further long reduction";
  *effect = term_cheapen(*effect, deriver->precision);
  return deriver->refusal;
}

void stream_take_sum_factor(StreamPlan *stream) {
  TermList parts = term_subterms(stream->effect), scaled = {0};
  for (int i = 0; i < parts.count; i++)
    if (LIST_HAS(&parts.items[i]->operands, stream->sum))
      LIST_PUSH(term_arena(stream->sum), &scaled, parts.items[i]);
  if (scaled.count != 1 || !is_scaled_sum(stream, scaled.items[0])) return;
  const Term *factor = scaled.items[0]->operands.items[1];
  if (term_reads_memory(factor) || term_varies_more(factor, stream->top)) return;
  stream->sum_factor = factor;
  stream->effect = term_replace(stream->effect, scaled.items[0], stream->sum);
}

// The sum may come from another statement, whose index has the name of one of this statement's.
// A schedule could not tell the two apart.
static const char *unused_index_name(const Streamer *streamer, const char *wish) {
  for (int i = 0; i < streamer->axes.count; i++)
    if (text_equal(streamer->axes.items[i].symbol->name, wish))
      return unused_index_name(streamer, text_format(streamer->plan->arena, "%s2", wish));
  return wish;
}

const char *stream_derive(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  if (streamer->axes.count >= MAX_RANK) return "it has too many indices";
  TermList reductions = term_find(stream->effect, TERM_REDUCE);
  const char *key_name = reductions.items[reductions.count - 1]->bound.items[0]->name;
  Deriver deriver = {streamer, stream, .key_name = unused_index_name(streamer, key_name),
                     .precision = streamer->offer->tasks[0]->precision};
  const char *refusal = derive_effect(&deriver, &stream->effect);
  for (int i = 0; !refusal && i < stream->row_effects.count; i++)
    refusal = derive_effect(&deriver, &stream->row_effects.items[i]);
  if (refusal) return refusal;
  if (!stream->sum) return "its weights multiply nothing";
  if (reads_handle(deriver.score) || reads_handle(streamer->value) ||
      reads_handle(stream->weighting))
    return "a key's score or value depends on the whole row";
  if (streamer->value->has_check && deriver.conditions.count)
    return "a masked key's value may not exist";
  refusal = split_first_product(&deriver);
  if (!refusal) refusal = assign_roles(streamer);
  if (refusal) return refusal;
  if (stream->score->type != stream->product->type || stream->score->type != stream->sum->type)
    return "its scores and its two products do not all have one type";
  stream->scale = term_int(streamer->plan->terms, stream->score->type, 1);
  stream->score = score_without_gain(stream->score, &stream->scale);
  stream->gain = term_binary(OP_MUL, deriver.gain, stream->scale);
  stream_set_mask(stream, &deriver.conditions);
  note_rewrites(&deriver);
  return NULL;
}
