// Builds the collectives. A combination is a butterfly of shuffles, after which each group of lanes
// leaves its result in shared memory for all the others to read.
#include "codegen/tile/collective.h"

#include <assert.h>

// With more results than this in shared memory, lanes share out the reading and shuffle again.
enum { MOST_READ_ALONE = 8 };

// ---- States in registers ----

void slots_open(Builder *b, PolyList slots) {
  for (int i = 0; i < slots.count; i++) build_for_slot(b, slots.items[i]);
}

void slots_close(Builder *b, PolyList slots) {
  for (int i = 0; i < slots.count; i++) build_end(b);
}

PolyList slots_extents(Builder *b, PolyList slots) {
  PolyList extents = {0};
  for (int i = 0; i < slots.count; i++)
    LIST_PUSH(builder_arena(b), &extents, poly_add_int(poly_as_symbol(slots.items[i])->high, 1));
  return extents;
}

const Value *slots_declare(Builder *b, const char *name, Type type, PolyList slots,
                           const Value *first) {
  return value_element(b, build_registers(b, name, type, slots_extents(b, slots), first), slots);
}

static const char *suffixed(Builder *b, const char *name, const char *suffix) {
  return text_format(builder_arena(b), "%s_%s", name, suffix);
}

Accumulator accumulator_in_order(Builder *b, const char *name, Monoid monoid, Type type,
                                 PolyList slots) {
  const Value *identity = partial_identity(b, monoid, type).value;
  return (Accumulator){name, monoid, {slots_declare(b, name, type, slots, identity), NULL}};
}

Accumulator accumulator_declare(Builder *b, const char *name, Monoid monoid, Type type,
                                PolyList slots) {
  Accumulator accumulator = accumulator_in_order(b, name, monoid, type, slots);
  if (monoid_needs_exponent(monoid, type))
    accumulator.partial.where =
        slots_declare(b, suffixed(b, name, "exponent"), TYPE_I32, slots, value_int(b, TYPE_I32, 0));
  return accumulator;
}

void accumulator_add_position(Builder *b, Accumulator *accumulator, Type type, PolyList slots) {
  accumulator->partial.where =
      slots_declare(b, suffixed(b, accumulator->name, "at"), type, slots, value_int(b, type, -1));
}

Accumulator accumulator_like(Builder *b, const char *name, Accumulator model) {
  Accumulator copy =
      accumulator_declare(b, name, model.monoid, model.partial.value->type, NO_POLYS);
  if (monoid_finds_index(model.monoid))
    accumulator_add_position(b, &copy, model.partial.where->type, NO_POLYS);
  return copy;
}

void accumulator_add(Builder *b, Accumulator accumulator, Partial next) {
  partial_combine(b, accumulator.monoid, accumulator.partial, next, false);
}

void partial_store(Builder *b, Partial to, Partial from) {
  build_store(b, to.value, from.value);
  if (to.where) build_store(b, to.where, value_cast(b, from.where, to.where->type));
}

static Partial identity_of(Builder *b, Accumulator accumulator) {
  Type type = accumulator.partial.value->type;
  Partial identity = partial_identity(b, accumulator.monoid, type);
  if (monoid_needs_exponent(accumulator.monoid, type)) identity.where = value_int(b, TYPE_I32, 0);
  return identity;
}

// ---- Teams ----

enum { ROLE_LANE, ROLE_PART, ROLE_SEAT, ROLE_COUNT };

static void add_role(Arena *arena, DigitList *digits, int *sizes, int role, int extent) {
  if (extent > 1) LIST_PUSH(arena, digits, (Digit){role, extent, sizes[role]});
  sizes[role] *= extent;
}

Team team_create(Builder *b, const Layout *layout, int axis, const Poly *thread, PolyList slots) {
  Arena *arena = builder_arena(b);
  Team team = {.b = b, .slots = slots, .thread = thread, .blocks = 1, .block = build_int(b, 0)};
  DigitList roles = {0};
  int sizes[ROLE_COUNT] = {1, 1, 1};
  for (int i = 0, weight = 1; i < layout->thread.count;
       weight *= layout->thread.items[i++].extent) {
    Digit digit = layout->thread.items[i];
    int lanes = digit.axis == axis ? layout_digit_lanes(layout, i) : 1;
    for (int bit = 0; 1 << bit < weight * lanes; bit++)
      if (1 << bit >= weight) LIST_PUSH(arena, &team.lane_bits, bit);
    add_role(arena, &roles, sizes, ROLE_LANE, lanes);
    add_role(arena, &roles, sizes, digit.axis == axis ? ROLE_PART : ROLE_SEAT,
             digit.extent / lanes);
  }
  team.lanes = sizes[ROLE_LANE];
  team.parts = sizes[ROLE_PART];
  team.seats = sizes[ROLE_SEAT];
  team.lane = build_index(b, "lane", layout_offset(&roles, ROLE_LANE, thread));
  team.part =
      build_index(b, team.lanes > 1 ? "warp" : "member", layout_offset(&roles, ROLE_PART, thread));
  team.seat = build_index(b, "team", layout_offset(&roles, ROLE_SEAT, thread));
  return team;
}

void team_span_cluster(Team *team, int blocks, const Poly *block) {
  team->blocks = blocks;
  team->block = block;
  build_call(team->b, "hd_cluster_start", NO_POLYS, NO_VALUES);
}

int team_size(const Team *team) { return team->lanes * team->parts; }

const Poly *team_member(const Team *team) {
  if (team->seats == 1) return team->thread;
  return poly_add(poly_mul_int(team->part, team->lanes), team->lane);
}

// ---- Shuffles ----

typedef struct {
  const char *helper, *name;
  PolyList template_arguments;
  const Poly *bit; // or null
  Partial none;    // or nulls
} Shuffle;

static const Value *shuffle_value(Builder *b, Shuffle how, const Value *value, const Value *none) {
  const Value *arguments[] = {value, how.bit ? value_index(b, how.bit) : NULL, none};
  ValueList list = {arguments, 1 + !!how.bit + !!none, 0};
  return build_call_result(b, how.name,
                           value_call(b, value->type, how.helper, how.template_arguments, list));
}

static Partial shuffle(Builder *b, Shuffle how, Partial partial) {
  Partial result = {shuffle_value(b, how, partial.value, how.none.value), NULL};
  how.name = suffixed(b, how.name, "at");
  if (!partial.where) return result;
  const Value *none = how.none.where ? value_cast(b, how.none.where, partial.where->type) : NULL;
  result.where = shuffle_value(b, how, partial.where, none);
  return result;
}

static const Poly *for_bits(Builder *b, int first, int end) {
  return build_for(b, "bit", build_int(b, first), build_int(b, end), build_int(b, 1), UNROLL_FULLY);
}

void team_combine_lanes(const Team *team, AccumulatorList accumulators) {
  Builder *b = team->b;
  const int *bits = team->lane_bits.items;
  for (int first = 0, end = 1; first < team->lane_bits.count; first = end++) {
    while (end < team->lane_bits.count && bits[end] == bits[end - 1] + 1) end++;
    Shuffle how = {"hd_lane_across", "other", .bit = for_bits(b, bits[first], bits[end - 1] + 1)};
    slots_open(b, team->slots);
    for (int i = 0; i < accumulators.count; i++)
      accumulator_add(b, accumulators.items[i], shuffle(b, how, accumulators.items[i].partial));
    slots_close(b, team->slots);
    build_end(b);
  }
}

Partial team_scan_lanes(const Team *team, Accumulator accumulator, Partial *total) {
  Builder *b = team->b;
  Partial none = identity_of(b, accumulator);
  *total = accumulator.partial;
  if (team->lanes == 1) return none;
  int first = team->lane_bits.items[0], end = first + team->lane_bits.count;
  assert(team->lane_bits.items[team->lane_bits.count - 1] == end - 1);

  Shuffle below = {"hd_lane_below", "below", POLYS(build_int(b, 1 << end)), for_bits(b, first, end),
                   none};
  accumulator_add(b, accumulator, shuffle(b, below, accumulator.partial));
  build_end(b);
  Shuffle last = {"hd_lane_last", "all_lanes",
                  .template_arguments = POLYS(build_int(b, (1 << end) - (1 << first)))};
  *total = shuffle(b, last, accumulator.partial);
  // Taking the lane's own value back off instead would cancel, and turn infinity into NaN.
  below.name = "lanes_before";
  below.bit = build_int(b, first);
  return shuffle(b, below, accumulator.partial);
}

// ---- Shared memory ----

// Arrays of [part][slots][seat], for a state's value and its position.
typedef struct {
  Memory *value, *where;
} Exchange;

static PolyList exchange_indices(const Team *team, const Poly *part, PolyList slots,
                                 const Poly *seat) {
  Arena *arena = builder_arena(team->b);
  PolyList indices = {0};
  LIST_PUSH(arena, &indices, part);
  for (int i = 0; i < slots.count; i++) LIST_PUSH(arena, &indices, slots.items[i]);
  if (team->seats > 1) LIST_PUSH(arena, &indices, seat);
  return indices;
}

static Exchange exchange_declare(const Team *team, Accumulator accumulator) {
  Builder *b = team->b;
  PolyList dims = exchange_indices(team, build_int(b, team->parts * team->blocks),
                                   slots_extents(b, team->slots), build_int(b, team->seats));
  Partial partial = accumulator.partial;
  Exchange exchange = {0};
  exchange.value =
      build_shared(b, suffixed(b, accumulator.name, "shared"), partial.value->type, dims, 0);
  if (partial.where)
    exchange.where =
        build_shared(b, suffixed(b, accumulator.name, "at_shared"), partial.where->type, dims, 0);
  return exchange;
}

static Partial exchange_element(const Team *team, Exchange exchange, const Poly *part) {
  PolyList indices = exchange_indices(team, part, team->slots, team->seat);
  return (Partial){value_element(team->b, exchange.value, indices),
                   exchange.where ? value_element(team->b, exchange.where, indices) : NULL};
}

static void store_in_block(Builder *b, const Poly *block, const Value *to, const Value *from) {
  if (to)
    build_call(b, "hd_cluster_store", NO_POLYS,
               VALUES(value_address(b, to), value_index(b, block), from));
}

// Each block gets its own copy, so none has to outlive another that is still reading it.
static void send_to_cluster(Team *team, AccumulatorList accumulators, const Exchange *exchanges) {
  Builder *b = team->b;
  if (!team->has_met) build_call(b, "hd_cluster_wait", NO_POLYS, NO_VALUES);
  team->has_met = true;
  const Poly *part = poly_add(poly_mul_int(team->block, team->parts), team->part);
  const Poly *block = build_for(b, "block", team->lane, build_int(b, team->blocks),
                                build_int(b, team->lanes), UNROLL_AUTO);
  slots_open(b, team->slots);
  for (int i = 0; i < accumulators.count; i++) {
    Partial to = exchange_element(team, exchanges[i], part);
    store_in_block(b, block, to.value, accumulators.items[i].partial.value);
    store_in_block(b, block, to.where, accumulators.items[i].partial.where);
  }
  slots_close(b, team->slots);
  build_end(b);
  build_call(b, "hd_cluster_sync", NO_POLYS, NO_VALUES);
}

void team_barrier(const Team *team) {
  if (team->consumers)
    build_call(team->b, "hd_sync_consumers", POLYS(build_int(team->b, team->consumers)), NO_VALUES);
  else
    build_barrier(team->b);
}

static void send_to_block(const Team *team, AccumulatorList accumulators,
                          const Exchange *exchanges) {
  Builder *b = team->b;
  build_if(b, value_less(b, team->lane, build_int(b, 1)));
  slots_open(b, team->slots);
  for (int i = 0; i < accumulators.count; i++)
    partial_store(b, exchange_element(team, exchanges[i], team->part),
                  accumulators.items[i].partial);
  slots_close(b, team->slots);
  build_end(b);
  team_barrier(team);
}

static Exchange *exchanges_declare(const Team *team, AccumulatorList accumulators) {
  Exchange *exchanges = NEW_ARRAY(builder_arena(team->b), Exchange, accumulators.count);
  for (int i = 0; i < accumulators.count; i++)
    exchanges[i] = exchange_declare(team, accumulators.items[i]);
  return exchanges;
}

static void reset(const Team *team, AccumulatorList accumulators) {
  slots_open(team->b, team->slots);
  for (int i = 0; i < accumulators.count; i++)
    partial_store(team->b, accumulators.items[i].partial,
                  identity_of(team->b, accumulators.items[i]));
  slots_close(team->b, team->slots);
}

static const Poly *for_parts(const Team *team, const Poly *first, int step) {
  Builder *b = team->b;
  return build_for(b, "part", first, build_int(b, team->parts * team->blocks), build_int(b, step),
                   UNROLL_AUTO);
}

// Each block has its own total in all of its members, who share out the sending.
static void combine_blocks(Team *team, AccumulatorList accumulators) {
  Team within = *team, across = *team;
  within.blocks = 1;
  within.block = across.part = build_int(team->b, 0);
  within.combines_blocks_first = across.combines_blocks_first = false;
  team_combine(&within, accumulators);
  across.lane = team_member(team);
  across.lanes = team_size(team);
  across.parts = 1;
  across.lane_bits.count = 0;
  team_combine(&across, accumulators);
  team->has_met = true;
}

void team_combine(Team *team, AccumulatorList accumulators) {
  Builder *b = team->b;
  if (!accumulators.count) return;
  if (team->combines_blocks_first) {
    combine_blocks(team, accumulators);
    return;
  }
  team_combine_lanes(team, accumulators);
  if (team->parts * team->blocks == 1) return;
  Exchange *exchanges = exchanges_declare(team, accumulators);
  if (team->blocks > 1)
    send_to_cluster(team, accumulators, exchanges);
  else
    send_to_block(team, accumulators, exchanges);

  bool is_alone = team->parts * team->blocks <= MOST_READ_ALONE || !team->lane_bits.count;
  reset(team, accumulators);
  const Poly *part =
      for_parts(team, is_alone ? build_int(b, 0) : team->lane, is_alone ? 1 : team->lanes);
  slots_open(b, team->slots);
  for (int i = 0; i < accumulators.count; i++)
    accumulator_add(b, accumulators.items[i], exchange_element(team, exchanges[i], part));
  slots_close(b, team->slots);
  build_end(b);
  if (!is_alone) team_combine_lanes(team, accumulators);
}

void team_scan_parts(const Team *team, AccumulatorList accumulators, const Partial *before) {
  Builder *b = team->b;
  if (team->parts == 1) return;
  Exchange *exchanges = exchanges_declare(team, accumulators);
  send_to_block(team, accumulators, exchanges);
  reset(team, accumulators);
  const Poly *part = for_parts(team, build_int(b, 0), 1);
  slots_open(b, team->slots);
  for (int i = 0; i < accumulators.count; i++) {
    Accumulator all = accumulators.items[i];
    build_if(b, value_binary(b, OP_EQUAL, value_index(b, part), value_index(b, team->part)));
    partial_combine(b, all.monoid, before[i], all.partial, false);
    build_end(b);
    accumulator_add(b, all, exchange_element(team, exchanges[i], part));
  }
  slots_close(b, team->slots);
  build_end(b);
}

// ---- Long sums ----

LongSum long_sum_begin(Builder *b, const Value *total, PolyList slots, bool is_compensated) {
  if (!is_compensated || total->type != TYPE_F32) return (LongSum){total, total};
  return (LongSum){total, slots_declare(b, "pending", TYPE_F32, slots, value_int(b, TYPE_F32, 0))};
}

void long_sum_carry(Builder *b, LongSum sum, PolyList slots) {
  if (sum.pending == sum.total) return;
  slots_open(b, slots);
  build_call(b, "hd_carry", NO_POLYS, VALUES(sum.total, sum.pending));
  slots_close(b, slots);
}

// ---- Tickets ----

const Poly *block_take_ticket(Builder *b, const Value *call, const Poly *blocks) {
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  const Value *shared =
      value_element(b, build_shared(b, "ticket", call->type, POLYS(one), 0), POLYS(zero));
  build_if(b, value_less(b, build_thread_index(b, 0), one));
  build_store(b, shared, build_call_result(b, "taken", call));
  build_end(b);
  build_barrier(b);
  return build_index_from(b, "block", shared, zero, poly_add_int(blocks, -1));
}
