// Plans the scan skeleton. A block scans a tile in registers, then adds the total of the tiles
// before it. With rows enough to fill the GPU it carries that total along its own rows; with fewer,
// each tile has a block and the totals pass between blocks. Either way memory is read once.
#include "plan/skeleton/scan/scan.h"

#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/skeleton/skeleton.h"

// Measured on an H100.
enum {
  LOOP_BYTES = 64,       // of totals in each thread
  CHAIN_BYTES = 256,     // more, because a block that waits has no loads in flight
  SPARE_REGISTERS = 32,  // that a thread needs beside its totals
  THREADS_TO_FILL = 384, // on each multiprocessor
  LEAST_CHAINED_STEPS = 8,
  // Links finish one after another, a trip to memory each, so each must span many blocks. But every
  // tile reads a word for each earlier one in its link.
  LINK_BLOCKS = 128,
};

// ---- Finding the scans ----

static void add_scan(Plan *plan, const Term *term, const Axis *axis, ScanPlan *scan) {
  Range range = term_range(term, 0);
  const Poly *newest = term_is_constant(range.start, 0) ? axis->symbol->poly : range.start->index;
  Scan one = {term, term_replace_symbol(term->operands.items[0], range.symbol, newest),
              .first_word = scan->words};
  scan->words += type_words(one.body->type) + monoid_needs_exponent(term->monoid, term->type);
  if (monoid_finds_index(term->monoid)) {
    Type position = plan_type_to_count(plan, axis->extent);
    one.position = term_cast(term_index(plan->terms, newest), position);
    scan->words += type_words(one.position->type);
    plan->taken |= LIBERTY_REWORKING;
  }
  LIST_PUSH(plan->arena, &scan->scans, one);
}

// Puts the scans over the task's first scanned axis in `scan`, and returns that axis or null.
static const Axis *find_scans(Plan *plan, const Task *task, ScanPlan *scan) {
  TermList reductions = {0};
  term_outer_reductions(task->effect, &reductions);
  const Axis *axis = NULL;
  for (int i = 0; i < reductions.count; i++) {
    const Term *term = reductions.items[i];
    const Symbol *index = term_scan_index(term);
    const Axis *found = index ? axes_find(&task->axes, index) : NULL;
    if (!found || (axis && found != axis) ||
        (monoid_finds_index(term->monoid) && !plan_may(plan, LIBERTY_REWORKING)))
      continue;
    axis = found;
    add_scan(plan, term, axis, scan);
  }
  return axis;
}

TermList scan_bodies(Arena *arena, const ScanPlan *scan) {
  TermList bodies = {0};
  for (int i = 0; i < scan->scans.count; i++) LIST_PUSH(arena, &bodies, scan->scans.items[i].body);
  return bodies;
}

static void merge_rows(Plan *plan, const Task *task, const Axis *axis, ScanPlan *scan) {
  AxisList rows = {0};
  for (int i = 0; i < task->axes.count; i++)
    if (&task->axes.items[i] != axis) LIST_PUSH(plan->arena, &rows, task->axes.items[i]);
  Range column = {axis->symbol, term_int(plan->terms, TYPE_I64, 0),
                  term_index(plan->terms, axis->extent)};
  scan->space = row_space_create(plan, rows, (RangeList){&column, 1, 0},
                                 scan_bodies(plan->arena, scan), false);

  // Handles stand in for the scans, as substitution may give a reduction new indices.
  const Table *merged = &scan->space.merged;
  scan->effect = task->effect;
  for (int i = 0; i < scan->scans.count; i++) {
    Scan *one = &scan->scans.items[i];
    const Term *handle = row_handle(plan, task->name, one->term->type, &task->axes);
    scan->effect = term_replace(scan->effect, one->term, handle);
    one->handle = term_substitute(handle, merged);
    one->body = term_substitute(one->body, merged);
    if (one->position) one->position = term_substitute(one->position, merged);
  }
  scan->effect = term_substitute(scan->effect, merged);
}

// ---- The automatic choice ----

static int64_t threads_to_fill(const Plan *plan) {
  return (int64_t)plan->target.multiprocessors * THREADS_TO_FILL;
}

static int elements_in(const ScanPlan *scan, int bytes) {
  return (int)int_floor_power_of_two(bytes / (4 * scan->words));
}

static RowShape shape_lengthwise(const ScanPlan *scan, int vector, Carry carry) {
  const RowSpace *space = &scan->space;
  int64_t capacity = int_ceil_power_of_two(space->length);
  if (carry == CARRY_CHAIN)
    return (RowShape){{1, 1}, {SMALL_BLOCK, elements_in(scan, CHAIN_BYTES)}, vector};
  int64_t for_lines =
      int_clamp(capacity / vector, 1, CACHE_LINE_BYTES / (vector * space->element_bytes));
  int most = (int)int_max(elements_in(scan, LOOP_BYTES), vector);
  if (capacity > most * USUAL_BLOCK && capacity <= 2 * most * LARGE_BLOCK)
    return (RowShape){{1, 1}, {(int)(capacity / most / 2), 2 * most}, vector};
  int threads = (int)int_clamp(capacity / most, for_lines, USUAL_BLOCK);
  int rows = space->row.symbol ? (int)int_max(SMALL_BLOCK / threads, 1) : 1;
  return (RowShape){{rows, 1}, {threads, (int)int_clamp(capacity / threads, 1, most)}, vector};
}

static RowShape shape_crosswise(const Plan *plan, const ScanPlan *scan, int vector, Carry carry) {
  const RowSpace *space = &scan->space;
  int64_t capacity = int_ceil_power_of_two(space->length), runs = int_ceil_div(space->rows, vector);
  int bytes = carry == CARRY_CHAIN ? CHAIN_BYTES : 2 * LOOP_BYTES;
  int each = (int)int_clamp(elements_in(scan, bytes) / int_max(vector, 2), 1, capacity);
  int64_t narrowest = int_min(CACHE_LINE_BYTES / (vector * space->element_bytes), WARP_SIZE);
  narrowest = int_min(narrowest, int_ceil_power_of_two(runs));
  int64_t along = int_ceil_power_of_two(2 * threads_to_fill(plan) / runs);
  along = int_min(int_min(along, USUAL_BLOCK / narrowest), capacity / each);
  return (RowShape){{(int)(USUAL_BLOCK / along), vector}, {(int)along, each}, vector};
}

static RowShape choose_shape(const Plan *plan, const ScanPlan *scan, int vector, Carry carry) {
  return scan->space.is_lengthwise ? shape_lengthwise(scan, vector, carry)
                                   : shape_crosswise(plan, scan, vector, carry);
}

static Carry choose_carry(const Plan *plan, const ScanPlan *scan, int vector) {
  RowShape shape = choose_shape(plan, scan, vector, CARRY_LOOP);
  int64_t threads = int_min(scan->space.rows, INT32_MAX) / shape.row.each * shape.column.threads;
  int64_t steps = scan->space.length / (shape.column.threads * shape.column.each);
  return threads < threads_to_fill(plan) && steps >= LEAST_CHAINED_STEPS ? CARRY_CHAIN : CARRY_LOOP;
}

// Along a row, runs save shuffles even where they cannot be loaded whole.
static int choose_vector(Plan *plan, ScanPlan *scan) {
  if (plan->switched_off & SWITCH_OFF_VECTORS) return 1;
  TermList terms = scan_bodies(plan->arena, scan);
  LIST_PUSH(plan->arena, &terms, scan->effect);
  int vector = (int)int_min(row_space_widest(&scan->space), elements_in(scan, LOOP_BYTES));
  bool is_aligned = row_space_align(plan, &scan->space, terms, vector);
  scan->is_peeled = !is_aligned && scan->space.length > SHORTEST_PEELED &&
                    row_space_can_peel(&scan->space, vector);
  return is_aligned || scan->space.is_lengthwise ? vector : 1;
}

// ---- The layout ----

// The lanes of a warp hold one stretch of a row between them, so that they can scan it by shuffles
// and meet the other warps only once.
static Layout scan_layout(Arena *arena, const Tiling *tiling, bool is_lengthwise) {
  Layout layout = {0};
  const TiledAxis *row = tiling_row(tiling), *column = tiling_column(tiling);
  int row_axis = row ? (int)(row - tiling->items) : -1, axis = (int)(column - tiling->items);
  Layout plain = layout_from_tiling(arena, tiling);
  int lanes = layout_lanes(&plain, axis), row_threads = row ? row->block / row->thread : 1;

  if (row_axis == 0) digits_add(arena, &layout.thread, row_axis, row_threads, row->run);
  digits_add(arena, &layout.thread, axis, lanes, column->run);
  digits_add(arena, &layout.thread, axis, column->block / column->thread / lanes,
             lanes * column->thread);
  if (row_axis == 1) digits_add(arena, &layout.thread, row_axis, row_threads, row->run);

  if (row && !is_lengthwise) digits_add(arena, &layout.slot, row_axis, row->run, 1);
  digits_add(arena, &layout.slot, axis, column->run, 1);
  digits_add(arena, &layout.slot, axis, column->thread / column->run, lanes * column->run);
  if (row)
    digits_add(arena, &layout.slot, row_axis, row->thread / row->run, row_threads * row->run);
  return layout;
}

static void set_runs(Group *group, ScanPlan *scan) {
  TiledAxis *row = tiling_row(&group->tiling), *column = tiling_column(&group->tiling);
  bool is_lengthwise = scan->space.is_lengthwise;
  column->run = is_lengthwise ? (int)int_gcd(scan->vector, column->thread) : column->thread;
  if (row && !is_lengthwise) {
    row->run = (int)int_gcd(scan->vector, row->thread);
    // Where the rows together are narrower than a sector, neighbouring lanes must fill it.
    if (row->block * scan->space.element_bytes < SECTOR_BYTES) column->run = 1;
  }
  scan->is_peeled = scan->is_peeled && column->run > 1 && (!row || row->thread == 1);
}

// ---- The skeleton ----

static void add_chain(Plan *plan, Group *group, ScanPlan *scan) {
  const TiledAxis *column = tiling_column(&group->tiling);
  const Poly *zero = poly_int(plan->algebra, 0);
  const Poly *tiles = poly_ceil_div_int(poly_max(column->extent, zero), column->block);
  const Poly *words = poly_mul(tiles, poly_max(scan->space.row.extent, zero));
  words = poly_add_int(poly_mul_int(words, scan->words), 1);
  const TiledAxis *row = tiling_row(&group->tiling);
  int64_t abreast = int_ceil_power_of_two(row ? int_ceil_div(scan->space.rows, row->block) : 1);
  scan->link = (int)int_clamp(column->block / column->thread, LINK_BLOCKS / abreast, LINK_BLOCKS);
  scan->link = (int)int_max(scan->link, 2);
  scan->chain = group_add_scratch(plan, group, "chain", TYPE_U64, &words, 1);
}

// Each of two exchanges has a slot for each row and each warp's worth of its threads.
static int64_t shared_bytes(const Group *group, const ScanPlan *scan, RowShape shape) {
  int column = (int)(tiling_column(&group->tiling) - group->tiling.items);
  int64_t parts = shape.column.threads / layout_lanes(&group->layout, column);
  return parts > 1 ? 2 * parts * shape.row.threads * shape.row.each * 4 * scan->words + 16 : 16;
}

static void add_neighbours(Plan *plan, Group *group, const ScanPlan *scan, RowShape shape) {
  Share row = shape.row, column = shape.column;
  const RowShape shapes[] = {
      {row, {column.threads * 2, column.each / 2}, 0},
      {row, {column.threads / 2, column.each * 2}, 0},
      {row, {column.threads * 2, column.each}, 0},
      {row, {column.threads, column.each * 2}, 0},
      {row, {column.threads, column.each / 2}, 0},
      {{row.threads * 2, row.each}, column, 0},
  };
  for (int i = 0; i < COUNT_OF(shapes); i++)
    row_shape_add_neighbour(plan, group, &scan->space, shapes[i]);
  Knobs other = {0};
  knobs_set(plan->arena, &other, KNOB_CARRY, NULL, scan->carry == CARRY_LOOP);
  if (!scan->is_one_step) LIST_PUSH(plan->arena, &group->neighbours, other);
}

static void remark(Plan *plan, Group *group, const ScanPlan *scan) {
  const TiledAxis *column = tiling_column(&group->tiling);
  const char *name = column->symbol->name;
  if (scan->is_one_step)
    group_remark(plan, group, "A block scans the whole of %s at once, in registers.", name);
  else if (scan->carry == CARRY_LOOP)
    group_remark(plan, group, "A block scans %s in steps of %d, and carries the total along.", name,
                 column->block);
  else
    group_remark(plan, group,
                 "Each block scans %d of %s, and adds the totals that earlier blocks publish.",
                 column->block, name);
}

// It looks ahead along the row, or to a later row if one step covers them.
static const char *set_prefetch(Plan *plan, Group *group, ScanPlan *scan) {
  TermList terms = scan_bodies(plan->arena, scan);
  LIST_PUSH(plan->arena, &terms, scan->effect);
  int64_t columns = tiling_column(&group->tiling)->block;
  if (!scan->is_one_step) columns *= int_min(int_ceil_power_of_two(scan->space.rows), 1 << 20);
  bool is_wanted = scan->space.is_lengthwise &&
                   (scan->carry == CARRY_CHAIN || (scan->is_one_step && scan->space.row.symbol));
  int kib = scan->carry == CARRY_CHAIN ? 2 * PREFETCH_KIB : PREFETCH_KIB;
  return row_space_prefetch(plan, group, &scan->space, terms, columns, is_wanted ? kib : 0,
                            &scan->prefetch);
}

static bool is_split(const Knobs *knobs) {
  const KnobSetting *split = &knobs->settings[KNOB_SPLIT];
  for (int i = 0; i < split->entries.count; i++)
    if (split->entries.items[i].value > 1) return true;
  return false;
}

static const char *shape_launch(Plan *plan, Group *group, ScanPlan *scan, RowShape *shape) {
  int vector = choose_vector(plan, scan);
  scan->carry = knobs_get(&group->pinned, KNOB_CARRY, NULL, choose_carry(plan, scan, vector));
  *shape = choose_shape(plan, scan, vector, scan->carry);
  if (knobs_has(&group->pinned, KNOB_WARP))
    return "a scan gives each warp one stretch of a row, and so takes no `warp`";
  if (is_split(&group->pinned))
    return "a scan shares a row among blocks by `carry(chain)`, and so takes no `split`";
  const char *refusal = row_shape_tile(plan, group, &scan->space, shape);
  if (refusal) return refusal;

  scan->vector = shape->vector;
  set_runs(group, scan);
  group->layout = scan_layout(plan->arena, &group->tiling, scan->space.is_lengthwise);
  const TiledAxis *column = tiling_column(&group->tiling);
  scan->is_one_step = scan->carry == CARRY_LOOP &&
                      class_require_within(&plan->class, column->extent, 0, column->block);
  scan->is_compensated =
      scan->carry == CARRY_LOOP && !scan->is_one_step &&
      sum_may_drift(plan, poly_ceil_div_int(column->extent, column->block), TYPE_F32);
  int registers = shape->row.each * shape->column.each * scan->words + SPARE_REGISTERS;
  if (scan->carry == CARRY_CHAIN && scan->space.is_lengthwise)
    scan->min_blocks =
        target_occupancy(&plan->target, layout_threads(&group->layout), registers, 0).blocks;
  refusal = set_prefetch(plan, group, scan);
  if (refusal) return refusal;
  return plan_check_block(plan, layout_threads(&group->layout), shared_bytes(group, scan, *shape));
}

// A lone elementwise reader of the result takes the place of its store. It might skip a check.
static const Task *fuse_reader(Offer *offer, Group *group) {
  const Task *task = offer->tasks[0];
  Epilogue epilogue = task->effect->has_check ? offer_seed_alone(offer) : offer_find_epilogue(offer, 1);
  group->tasks = epilogue.tasks;
  if (!epilogue.effects.count) return task;
  TermList effects =
      group_adopt_epilogue(offer->plan, group, &epilogue, task->effect->operands.items[0]);
  return task_with(offer->plan->arena, task, task->axes, effects.items[0]);
}

const char *scan_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Task *task = offer->tasks[0];
  ScanPlan *scan = NEW(plan->arena, ScanPlan);
  const Axis *axis = task->effect ? find_scans(plan, task, scan) : NULL;
  if (!axis) return "finds no scan";
  merge_rows(plan, fuse_reader(offer, group), axis, scan);
  group->scan = scan;
  RowShape shape;
  const char *refusal = offer_take(offer, group->tasks.count, group);
  row_space_adopt_pins(plan, &scan->space, group);
  if (!refusal) refusal = shape_launch(plan, group, scan, &shape);
  if (refusal) return refusal;

  if (scan->carry == CARRY_CHAIN) add_chain(plan, group, scan);
  row_shape_choose(plan, group, scan->vector);
  knobs_set(plan->arena, &group->chosen, KNOB_CARRY, NULL, scan->carry);
  knobs_set_empty(&group->chosen, KNOB_SHARED);
  add_neighbours(plan, group, scan, shape);
  remark(plan, group, scan);
  return NULL;
}
