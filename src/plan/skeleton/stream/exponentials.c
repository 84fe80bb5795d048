// Saves multiplications in the weights' rough exponentials, which can cost a stream a tenth.
//
// Such a one is the square of a power of two, so as to reach the subnormals. The constants around
// it move into that power's exponent, where a row's or a key's share is computed once:
//
//   exp(s * c - m) * d  =  exp2(s * (c * k) - (m * k - log2(d) / 2)) ** 2,   k = log2(e) / 2
#include <math.h>

#include "plan/skeleton/stream/steps.h"

static const double HALF_LOG2_OF_E = 0.7213475204444817;

static bool is_rough_exponential(const Term *term) {
  return term_applies(term, OP_EXP) && term->method == METHOD_ROUGH;
}

static const Term *constant_like(const Term *term, double value) {
  return term_constant(term->terms, (Scalar){term->type, .f = (float)value});
}

// Only `s * c` that is rounded anyway may be rounded otherwise. An exact one cancels with `m`.
static bool is_inexact_scaling(const Term *term) {
  return term_applies(term, OP_MUL) && term->operands.items[1]->kind == TERM_CONSTANT &&
         !term_is_power_of_two(term->operands.items[1]);
}

static const Term *halved_in_bits(const Term *term) {
  if (!is_inexact_scaling(term))
    return term_binary(OP_MUL, term, constant_like(term, HALF_LOG2_OF_E));
  return term_binary(OP_MUL, term->operands.items[0],
                     constant_like(term, term->operands.items[1]->constant.f * HALF_LOG2_OF_E));
}

static bool subtracts_line(const StreamPlan *stream, const Term *x) {
  if (!term_applies(x, OP_SUB) || x->method == METHOD_UNFUSED) return false;
  const Term *line = x->operands.items[1];
  return is_inexact_scaling(x->operands.items[0]) && !stream_reads_products(stream, line) &&
         !(term_uses(line, stream->row.symbol) && term_uses(line, stream->key.symbol));
}

// Returns exp(x) * factor.
static const Term *as_square(const StreamPlan *stream, const Term *x, double factor) {
  bool is_parted = subtracts_line(stream, x);
  const Term *less = is_parted ? halved_in_bits(x->operands.items[1]) : NULL;
  const Term *bits = halved_in_bits(is_parted ? x->operands.items[0] : x);
  const Term *shrinking = constant_like(x, -log2(factor) / 2);
  if (factor < 1) less = less ? term_binary(OP_ADD, less, shrinking) : shrinking;
  if (less) bits = term_binary(OP_SUB, bits, less);
  const Term *root = term_with_method(term_unary(OP_EXP2, bits), METHOD_ROUGH);
  return term_binary(OP_MUL, root, root);
}

static int count_users(const TermList *weights, const Term *exponential) {
  int count = 0;
  for (int i = 0; i < weights->count; i++) count += term_contains(weights->items[i], exponential);
  return count;
}

// Takes out a constant factor that is under 1, and so near it that little more underflows.
static double take_constant(FactorList *factors) {
  static const double LEAST = 0x1p-8;
  for (int i = 0; i < factors->count; i++) {
    const Term *factor = factors->items[i].term;
    if (factor->kind != TERM_CONSTANT || !(factor->constant.f >= LEAST && factor->constant.f < 1))
      continue;
    for (factors->count--; i < factors->count; i++) factors->items[i] = factors->items[i + 1];
    return factor->constant.f;
  }
  return 1;
}

static const Term *fold_weight(const StreamPlan *stream, const TermList *weights,
                               const Term *weight) {
  FactorList factors = term_factors(weight, (Factoring){0});
  const Term *exponential = NULL;
  int count = 0;
  for (int i = 0; i < factors.count; i++)
    if (is_rough_exponential(factors.items[i].term)) exponential = factors.items[i].term;
  for (int i = 0; i < factors.count && exponential; i++)
    count += term_contains(factors.items[i].term, exponential);
  if (!exponential) return weight;
  double factor =
      count == 1 && count_users(weights, exponential) == 1 ? take_constant(&factors) : 1;
  return term_replace(factor < 1 ? factors_product(factors) : weight, exponential,
                      as_square(stream, exponential->operands.items[0], factor));
}

void stream_fold_exponentials(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  TermList weights = stream_mapped_terms(stream, streamer->plan->arena);
  for (int i = 0; i < stream->sums.count && !stream->softmax; i++)
    stream->sums.items[i].weight = fold_weight(stream, &weights, stream->sums.items[i].weight);
}
