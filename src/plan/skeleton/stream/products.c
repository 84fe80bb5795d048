// A stream's first products, and the operands of all its products.
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

// Each takes registers for a whole step.
enum { MOST_FIRST_PRODUCTS = 4 };

const Term *stream_handle(const Streamer *streamer, const char *name, const Term *term,
                          const Axis *column) {
  Arena *arena = streamer->plan->arena;
  AxisList all = axes_with_column(arena, &streamer->axes, column ? *column : streamer->stream->key);
  AxisList used = {0};
  for (int i = 0; i < all.count; i++)
    if (term_uses(term, all.items[i].symbol)) LIST_PUSH(arena, &used, all.items[i]);
  return row_handle(streamer->plan, name, term->type, &used);
}

// One tile serves K[j, d] both in `sum[d](Q[i, d] * K[j, d])` and in `sum[j](dS[i, j] * K[j, d])`.
int stream_add_operand(Streamer *streamer, StreamOperand operand) {
  StreamPlan *stream = streamer->stream;
  for (int i = 0; i < stream->operands.count; i++) {
    StreamOperand *known = &stream->operands.items[i];
    if (known->across.extent != operand.across.extent ||
        known->term !=
            term_replace_symbol(operand.term, operand.across.symbol, known->across.symbol->poly))
      continue;
    known->in_first |= operand.in_first;
    known->in_second |= operand.in_second;
    return i;
  }
  TermList reads = term_find(operand.term, TERM_READ);
  operand.name = reads.count ? reads.items[0]->read.tensor->name : "operand";
  LIST_PUSH(streamer->plan->arena, &stream->operands, operand);
  return stream->operands.count - 1;
}

static const Term *find_first(Streamer *streamer, int rows, int keys, const Term *product) {
  StreamPlan *stream = streamer->stream;
  for (int i = 0; i < stream->firsts.count; i++)
    if (stream->firsts.items[i].rows == rows && stream->firsts.items[i].keys == keys)
      return stream->firsts.items[i].handle;
  const Term *handle = stream_handle(streamer, "product", product, NULL);
  LIST_PUSH(streamer->plan->arena, &stream->firsts, (FirstProduct){rows, keys, handle});
  return handle;
}

// Returns the product's handle, times the factors that its index does not change; or null.
static const Term *take_product(Streamer *streamer, const Term *product, Axis depth) {
  FactorList factors = stream_first_factors(streamer, product->operands.items[0], depth);
  FactorList outside = {0};
  StreamOperand sides[] = {{.across = depth, .in_first = true},
                           {.across = depth, .is_walked = true, .in_first = true}};
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    const Term **side = &sides[term_uses(factor.term, streamer->stream->key.symbol)].term;
    if (!term_uses(factor.term, depth.symbol))
      LIST_PUSH(streamer->plan->arena, &outside, factor);
    else
      *side =
          *side ? term_with_factors(*side, (FactorList){&factor, 1, 0}) : factor_multiplier(factor);
  }
  if (!sides[0].term || !sides[1].term) return NULL;
  int rows = stream_add_operand(streamer, sides[0]);
  int keys = stream_add_operand(streamer, sides[1]);
  return term_with_factors(find_first(streamer, rows, keys, product), outside);
}

static const char *take_reduction(Streamer *streamer, const Term **term, const Term *product) {
  Axis depth = {product->bound.items[0], range_extent(term_range(product, 0))};
  if (product->monoid != MONOID_SUM || product->bound.count > 1 || !depth.extent ||
      !type_is_float(product->type) || !term_uses(product, streamer->stream->key.symbol))
    return "a reduction within its weights is not a product of floats over one index";
  AxisList known = axes_with_column(streamer->plan->arena, &streamer->axes, streamer->stream->key);
  if (!term_uses_only(product, &known)) return "a first product has a subscript from an array";
  TermList certain = term_certain_subterms(*term);
  if (!LIST_HAS(&certain, product) && !term_is_safe(product))
    return "a condition guards the reads of the first product";
  const Term *value = take_product(streamer, product, depth);
  if (!value) return "the first reduction is not a product of rows and keys";
  *term = term_replace(*term, product, value);
  return NULL;
}

const char *stream_take_first_products(Streamer *streamer, const Term **term) {
  TermList reductions = term_find(*term, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const char *refusal = take_reduction(streamer, term, reductions.items[i]);
    if (refusal) return refusal;
  }
  if (streamer->stream->firsts.count <= MOST_FIRST_PRODUCTS) return NULL;
  return text_format(streamer->plan->arena, "its weights are made from more than %d products",
                     MOST_FIRST_PRODUCTS);
}

void stream_assign_roles(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  for (int i = 0; i < streamer->axes.count; i++) {
    Axis axis = streamer->axes.items[i];
    bool is_batch = false;
    for (int n = 0; n < stream->operands.count; n++)
      is_batch |= stream->operands.items[n].is_walked &&
                  term_uses(stream->operands.items[n].term, axis.symbol);
    LIST_PUSH(streamer->plan->arena, is_batch ? &stream->batch : &streamer->rows, axis);
  }
}
