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
        known->depth.symbol != operand.depth.symbol ||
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

static bool is_batch(const StreamPlan *stream, const Symbol *axis) {
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].is_walked && term_uses(stream->operands.items[i].term, axis))
      return true;
  return false;
}

// It must leave the stream its unit, and most of its shared memory.
static bool suits_matrix(const Streamer *streamer, const Term *term, Axis depth, Axis column) {
  enum { LONGEST_SIDE = 128 };
  Plan *plan = streamer->plan;
  for (int i = 0; i < streamer->axes.count; i++) {
    const Symbol *axis = streamer->axes.items[i].symbol;
    if (term_uses(term, axis) && !is_batch(streamer->stream, axis)) return false;
  }
  return term->kind == TERM_CAST &&
         narrow_type(term) == narrow_type(streamer->stream->operands.items[0].term) &&
         class_at_most(&plan->class, depth.extent, LONGEST_SIDE) &&
         class_at_most(&plan->class, column.extent, LONGEST_SIDE) &&
         stream_plan_copy(plan, term->operands.items[0], NULL, column).run *
                 type_bytes(narrow_type(term)) ==
             WIDEST_ACCESS;
}

const Term *stream_take_row_product(Streamer *streamer, const Term *sum, Axis column) {
  StreamPlan *stream = streamer->stream;
  const Term *body = sum->operands.items[0];
  Axis depth = {sum->bound.items[0], range_extent(term_range(sum, 0))};
  if (!column.symbol || sum->monoid != MONOID_SUM || sum->bound.count > 1 || !depth.extent ||
      !term_applies(body, OP_MUL) || sum->type != stream_type(stream) || stream->row_products.count)
    return NULL;
  bool is_second = term_uses(body->operands.items[1], column.symbol);
  const Term *rows = body->operands.items[!is_second], *matrix = body->operands.items[is_second];
  for (int i = 0; i < stream->operands.count; i++) {
    const StreamOperand *known = &stream->operands.items[i];
    if (known->is_walked || known->across.extent != depth.extent ||
        known->term != term_replace_symbol(rows, depth.symbol, known->across.symbol->poly) ||
        !term_uses(matrix, depth.symbol) || !suits_matrix(streamer, matrix, depth, column))
      continue;
    RowProduct product = {
        i, stream_add_operand(streamer, (StreamOperand){matrix, .across = column, .depth = depth}),
        column, stream_handle(streamer, "product", sum, &column)};
    LIST_PUSH(streamer->plan->arena, &stream->row_products, product);
    return product.handle;
  }
  return NULL;
}

void stream_assign_roles(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  for (int i = 0; i < streamer->axes.count; i++) {
    Axis axis = streamer->axes.items[i];
    LIST_PUSH(streamer->plan->arena,
              is_batch(stream, axis.symbol) ? &stream->batch : &streamer->rows, axis);
  }
}
