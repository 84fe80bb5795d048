#include "codegen/skeleton/reduce/long_rows.h"

const Value *range_lies_within(Builder *b, const Poly *start, const Poly *end,
                               const Poly *dimension) {
  return value_and(b, value_less(b, build_int(b, -1), start),
                   value_less(b, end, poly_add_int(dimension, 1)));
}

RowLength long_rows_measure(Scope *scope, const LongRows *rows, const Poly *start,
                            const Poly *end) {
  Builder *b = scope_builder(scope);
  const Value *has_points = value_less(b, start, end);
  const Value *length = value_binary(b, OP_SUB, value_cast(b, value_index(b, end), TYPE_U64),
                                     value_cast(b, value_index(b, start), TYPE_U64));
  length = build_let(b, "length", value_select(b, has_points, length, value_int(b, TYPE_U64, 0)));
  const Value *is_long = value_binary(b, OP_GREATER, length, value_int(b, TYPE_U64, rows->longest));
  if (rows->dimension) {
    const Value *fits = range_lies_within(b, start, end, scope_poly(scope, rows->dimension));
    is_long =
        value_binary(b, OP_OR, is_long, value_and(b, has_points, value_unary(b, OP_NOT, fits)));
  }
  return (RowLength){length, build_let(b, "is_long", is_long)};
}

// ---- The list ----

static const Value *entry(Scope *scope, const Tensor *table, const Poly *place) {
  return value_element(scope_builder(scope), scope_memory(scope, table), POLYS(place));
}

static const Value *count_parts(Builder *b, const LongRows *rows, const Value *length) {
  const Value *parts =
      value_binary(b, OP_SHIFT_RIGHT, length,
                   value_int(b, TYPE_I64, __builtin_ctz((unsigned)rows->part_length)));
  parts = value_binary(b, OP_MIN, parts, value_int(b, TYPE_U64, rows->most_parts));
  return value_binary(b, OP_MAX, value_cast(b, parts, TYPE_I64), value_int(b, TYPE_I64, 1));
}

static const Poly *sharers_of(const LongRows *rows) { return rows->reduce.program.space.sharers; }

// Of those that have one range.
static const Poly *bundles_of(const LongRows *rows) {
  return poly_ceil_div_int(sharers_of(rows), rows->width);
}

// It fills the list to its end even if it overflows, so that every count of arrivals starts at 0.
void long_rows_list(Scope *scope, const LongRows *rows, const Poly *row, const Value *length) {
  Builder *b = scope_builder(scope);
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  const Poly *within = poly_mod(row, sharers_of(rows));
  build_if(b, value_less(b, poly_mod_int(within, rows->width), one));
  const Poly *bundle = poly_add(poly_mul(poly_div(row, sharers_of(rows)), bundles_of(rows)),
                                poly_div_int(within, rows->width));
  const Poly *parts = build_index_from(b, "parts", count_parts(b, rows, length), one,
                                       build_int(b, rows->most_parts));
  const Value *asked = build_call_result(
      b, "listed",
      value_call(b, TYPE_I64, "hd_reserve", NO_POLYS,
                 VALUES(value_address(b, entry(scope, rows->count, zero)), value_index(b, parts))));
  const Poly *capacity = build_int(b, rows->capacity);
  const Poly *first = build_index_from(
      b, "first", value_binary(b, OP_MIN, asked, value_index(b, capacity)), zero, capacity);
  const Poly *place =
      build_for(b, "place", first, poly_min(poly_add(first, parts), capacity), one, UNROLL_NEVER);
  build_store(b, entry(scope, rows->bundles, place), value_index(b, bundle));
  build_store(b, entry(scope, rows->parts, place),
              value_cast(b, value_index(b, poly_sub(place, first)), TYPE_I32));
  build_store(b, entry(scope, rows->arrivals, place), value_int(b, TYPE_I32, 0));
  build_end(b);
  build_end(b);
}

// ---- Taking parts ----

KernelShape long_rows_kernel_shape(const Plan *plan, const LongRows *rows) {
  return (KernelShape){"long",
                       text_format(plan->arena,
                                   "Each warp takes parts of the rows that have over %d points.",
                                   rows->longest),
                       .grid = {poly_int(plan->algebra, rows->blocks)},
                       .block = {WARP_SIZE, LONG_ROW_WARPS},
                       .min_blocks = rows->resident,
                       .states_signs = true};
}

// From the list, or by counting if that has overflowed.
static const Poly *look_up(const LongPart *part, const char *name, const Value *listed,
                           const Poly *counted, const Poly *end) {
  Builder *b = scope_builder(part->scope);
  const Value *value = value_select(b, part->has_overflowed, value_index(b, counted),
                                    value_cast(b, listed, TYPE_I64));
  return build_index_from(b, name, value, build_int(b, 0), poly_add_int(end, -1));
}

static void find_row(LongPart *part, const Poly *bundle) {
  Builder *b = scope_builder(part->scope);
  const LongRows *rows = part->rows;
  const Poly *sharers = sharers_of(rows);
  part->lane = poly_mod_int(build_thread_index(b, 0), rows->width);
  const Poly *within =
      poly_add(poly_mul_int(poly_mod(bundle, bundles_of(rows)), rows->width), part->lane);
  part->owns_row = value_less(b, within, sharers);
  const Poly *row = poly_add(poly_mul(poly_div(bundle, bundles_of(rows)), sharers),
                             poly_min(within, poly_add_int(sharers, -1)));
  const Axis *axis = &rows->reduce.program.space.row;
  part->row = build_ranged_index(b, axis->symbol->name, row, build_int(b, 0),
                                 poly_add_int(axis->extent, -1));
}

// Neighbouring places go to different blocks, so a few parts are spread over the multiprocessors.
LongPart long_part_open(Scope *scope, const LongRows *rows) {
  Builder *b = scope_builder(scope);
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  const Poly *capacity = build_int(b, rows->capacity), *most = build_int(b, rows->most_parts);
  const Poly *extent = rows->reduce.program.space.row.extent;
  build_return_unless(
      b, value_and(b, value_less(b, zero, extent), value_less(b, zero, sharers_of(rows))));
  const Poly *bundles =
      build_index(b, "bundles", poly_mul(poly_div(extent, sharers_of(rows)), bundles_of(rows)));
  const Value *listed = build_let(b, "listed", entry(scope, rows->count, zero));
  LongPart part = {scope, .rows = rows};
  part.has_overflowed =
      build_let(b, "has_overflowed", value_binary(b, OP_GREATER, listed, value_index(b, capacity)));
  part.even_parts = build_ranged_index(
      b, "even_parts", poly_max(poly_min(poly_div(capacity, poly_max(bundles, one)), most), one),
      one, most);
  const Value *all = value_index(b, poly_mul(bundles, part.even_parts));
  const Poly *end =
      build_index_from(b, "places", value_select(b, part.has_overflowed, all, listed), zero, NULL);
  const Poly *warp =
      poly_add(poly_mul_int(build_thread_index(b, 1), rows->blocks), build_block_index(b, 0));
  const Poly *place = build_for(b, "place", warp, end,
                                build_int(b, (int64_t)rows->blocks * LONG_ROW_WARPS), UNROLL_NEVER);
  part.part = look_up(&part, "part", entry(scope, rows->parts, place),
                      poly_mod(place, part.even_parts), most);
  part.first = poly_sub(place, part.part);
  find_row(&part, look_up(&part, "bundle", entry(scope, rows->bundles, place),
                          poly_div(place, part.even_parts), bundles));
  return part;
}

const Poly *long_part_count(const LongPart *part, const Value *length) {
  Builder *b = scope_builder(part->scope);
  const Value *parts = value_select(b, part->has_overflowed, value_index(b, part->even_parts),
                                    count_parts(b, part->rows, length));
  return build_index_from(b, "parts", parts, build_int(b, 1), build_int(b, part->rows->most_parts));
}

const Value *long_part_is_last(const LongPart *part, const Poly *parts) {
  Builder *b = scope_builder(part->scope);
  const Value *arrivals = entry(part->scope, part->rows->arrivals, part->first);
  return build_call_result(b, "is_last",
                           value_call(b, TYPE_BOOL, "hd_warp_arrives_last", NO_POLYS,
                                      VALUES(value_address(b, arrivals), value_index(b, parts))));
}
