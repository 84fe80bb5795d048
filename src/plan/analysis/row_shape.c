// Turns a share of the rows and columns among threads into a Tiling, under the schedule's pins.
#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/skeleton.h"

// Every element of a thread is unrolled, so this bounds both its registers and NVRTC's time.
enum { MOST_PER_THREAD = 256 };

static TiledAxis *find_axis(const Tiling *tiling, bool is_reduced) {
  for (int i = 0; i < tiling->count; i++)
    if (tiling->items[i].is_reduced == is_reduced) return &tiling->items[i];
  return NULL;
}

TiledAxis *tiling_column(const Tiling *tiling) { return find_axis(tiling, true); }
TiledAxis *tiling_row(const Tiling *tiling) { return find_axis(tiling, false); }

Layout row_tiling_layout(Arena *arena, const Tiling *tiling) {
  Tiling points = {arena_copy(arena, tiling->items, tiling->count, sizeof(TiledAxis)),
                   tiling->count, 0};
  tiling_column(&points)->is_reduced = false;
  return layout_from_tiling(arena, &points);
}

void row_space_part_slots(Arena *arena, const RowSpace *space, const Tiling *tiling,
                          Layout *layout) {
  DigitList slots = {0};
  for (int i = 0; i < layout->slot.count; i++) {
    Digit digit = layout->slot.items[i];
    bool is_row_run = !tiling->items[digit.axis].is_reduced && digit.stride == 1;
    for (int n = space->reused.count - 1; is_row_run && n >= 0; n--) {
      int extent = (int)poly_plain(space->reused.items[n].extent)->constant;
      if (digit.extent % extent) break;
      digits_add(arena, &slots, digit.axis, extent, digit.stride);
      digit = (Digit){digit.axis, digit.extent / extent, digit.stride * extent};
    }
    digits_add(arena, &slots, digit.axis, digit.extent, digit.stride);
  }
  layout->slot = slots;
}

static int find_part(const AxisList *parts, const char *name) {
  for (int i = 0; i < parts->count; i++)
    if (text_equal(parts->items[i].symbol->name, name)) return i;
  return -1;
}

// A slower part asks for nothing if a block takes one of its values, or if it is ordered later.
static void adopt_pins(Arena *arena, const AxisList *parts, const Symbol *whole, Knobs *pins) {
  static const Knob KNOBS[] = {KNOB_BLOCK, KNOB_WARP, KNOB_THREAD, KNOB_SPLIT, KNOB_ORDER};
  for (int n = 0; parts->count > 1 && n < COUNT_OF(KNOBS); n++) {
    Knob knob = KNOBS[n];
    KnobSetting given = pins->settings[knob];
    if (!given.is_set || knobs_get(pins, knob, whole->name, 0)) continue;
    knobs_set_empty(pins, knob);
    for (int i = 0; i < given.entries.count; i++) {
      KnobEntry entry = given.entries.items[i];
      int part = find_part(parts, entry.name);
      bool is_idle = knob == KNOB_ORDER ? knobs_get(pins, knob, whole->name, 0) : entry.value == 1;
      if (part == parts->count - 1)
        entry.name = whole->name;
      else if (part >= 0 && is_idle)
        continue;
      knobs_set(arena, pins, knob, entry.name, entry.value);
    }
  }
}

void row_space_adopt_pins(Plan *plan, const RowSpace *space, Group *group) {
  adopt_pins(plan->arena, &space->row_parts, space->row.symbol, &group->pinned);
  adopt_pins(plan->arena, &space->column_parts, space->column.symbol, &group->pinned);
}

// Completes one axis's pins from `share`, with at most `room` threads where there is a choice.
static TiledAxis tile_axis(const Knobs *pins, const Symbol *symbol, Share share, int room) {
  int block = knobs_get(pins, KNOB_BLOCK, symbol->name, 0);
  int warp = knobs_get(pins, KNOB_WARP, symbol->name, 0);
  int each = knobs_get(pins, KNOB_THREAD, symbol->name, 0);
  if (!each) {
    int whole = warp ? warp : block;
    each = whole ? (int)int_gcd(whole, share.each) : share.each;
    while (whole / each > (warp ? WARP_SIZE : room) || whole % each) each++;
  }
  if (!block) block = each * (int)int_min(share.threads, room);
  if (warp && !knobs_get(pins, KNOB_BLOCK, symbol->name, 0)) block = (int)int_round_up(block, warp);
  return (TiledAxis){.symbol = symbol, .block = block, .warp = warp, .thread = each, .run = 1};
}

static int threads_of(const TiledAxis *axis) { return (int)int_max(axis->block / axis->thread, 1); }

RowShape row_tiling_shape(const Tiling *tiling, int vector) {
  const TiledAxis *row = tiling_row(tiling), *column = tiling_column(tiling);
  return (RowShape){row ? (Share){threads_of(row), row->thread} : (Share){1, 1},
                    {threads_of(column), column->thread},
                    vector};
}

bool row_shape_can_peel(RowShape shape, int split) {
  return shape.row.each == 1 &&
         (int64_t)shape.column.threads * split >= 2 * int_gcd(shape.vector, shape.column.each);
}

static bool has_columns_first(const Knobs *pins, const RowSpace *space) {
  const KnobSetting *order = &pins->settings[KNOB_ORDER];
  if (!order->entries.count) return space->is_lengthwise;
  return text_equal(order->entries.items[0].name, space->column.symbol->name);
}

static int pinned_row_lanes(const Knobs *pins, const RowSpace *space) {
  const char *name = space->row.symbol ? space->row.symbol->name : "";
  return (int)int_max(knobs_get(pins, KNOB_WARP, name, 1) / knobs_get(pins, KNOB_THREAD, name, 1),
                      1);
}

// Where only the other axis has a `warp`, this one takes the rest of the lanes.
static void complete_warp(TiledAxis *axis, const TiledAxis *other) {
  if (axis->warp || other->warp < other->thread) return;
  int lanes = (int)int_max(WARP_SIZE / (other->warp / other->thread), 1);
  axis->warp = axis->thread * (int)int_gcd(lanes, threads_of(axis));
}

static TiledAxis tile_columns(const Plan *plan, const Knobs *pins, const RowSpace *space,
                              Share share) {
  const Symbol *symbol = space->column.symbol;
  int room = plan->target.threads_per_block;
  if (space->row.symbol && knobs_get(pins, KNOB_BLOCK, space->row.symbol->name, 0)) {
    TiledAxis row = tile_axis(pins, space->row.symbol, (Share){1, 1}, room);
    room = (int)int_floor_power_of_two(room / threads_of(&row));
  }
  // Once a schedule has `thread`, threads share a reduced index only if it is named there.
  if (knobs_has(pins, KNOB_THREAD) && !knobs_get(pins, KNOB_THREAD, symbol->name, 0)) room = 1;
  int warp = knobs_get(pins, KNOB_WARP, symbol->name, 0);
  if (warp) share.each = (int)int_max((int64_t)warp * pinned_row_lanes(pins, space) / WARP_SIZE, 1);
  TiledAxis axis = tile_axis(pins, symbol, share, room);
  axis.is_reduced = true;
  axis.extent = range_extent(space->column);
  if (!axis.extent) axis.extent = poly_int(plan->algebra, space->length);
  return axis;
}

const char *row_shape_tile(Plan *plan, Group *group, const RowSpace *space, RowShape *shape) {
  const Knobs *pins = &group->pinned;
  TiledAxis column = tile_columns(plan, pins, space, shape->column);
  TiledAxis row = {.block = 1, .thread = 1};
  if (space->row.symbol) {
    int room = (int)int_max(plan->target.threads_per_block / threads_of(&column), 1);
    row = tile_axis(pins, space->row.symbol, shape->row, room);
    row.extent = space->row.extent;
    complete_warp(&row, &column);
    complete_warp(&column, &row);
  }
  bool columns_first = has_columns_first(pins, space);
  group->tiling = (Tiling){0};
  if (row.symbol && !columns_first) LIST_PUSH(plan->arena, &group->tiling, row);
  LIST_PUSH(plan->arena, &group->tiling, column);
  if (row.symbol && columns_first) LIST_PUSH(plan->arena, &group->tiling, row);

  *shape = row_tiling_shape(&group->tiling, knobs_get(pins, KNOB_VECTOR, NULL, shape->vector));
  int64_t elements = (int64_t)row.thread * column.thread;
  if (elements > MOST_PER_THREAD)
    return text_format(plan->arena, "gives each thread %lld elements at once; the most is %d",
                       (long long)elements, MOST_PER_THREAD);
  if (!int_is_power_of_two(shape->vector))
    return text_format(plan->arena, "needs a power of two for `vector`, not %d", shape->vector);
  return plan_check_tiling(plan, &group->tiling);
}

void row_shape_choose(Plan *plan, Group *group, int vector) {
  // Even an index that threads do not share has its place in the order, which the slots follow.
  for (int i = 0; i < group->tiling.count; i++) {
    const TiledAxis *axis = &group->tiling.items[i];
    knobs_set(plan->arena, &group->chosen, KNOB_ORDER, axis->symbol->name, 1);
    knobs_set(plan->arena, &group->chosen, KNOB_THREAD, axis->symbol->name, axis->thread);
  }
  group_choose_tiling(plan, group);
  knobs_set(plan->arena, &group->chosen, KNOB_VECTOR, NULL, vector);
  if (knobs_has(&group->pinned, KNOB_UNIT))
    knobs_set(plan->arena, &group->chosen, KNOB_UNIT, NULL, UNIT_SIMT);
}
