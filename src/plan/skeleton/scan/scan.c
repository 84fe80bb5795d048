// Plans the scan skeleton. A block scans a tile in registers, then adds the total of the tiles
// before it. With rows enough to fill the GPU it carries that total along its own rows; with fewer,
// each tile has a block and the totals pass between blocks. Either way memory is read once.
#include "plan/skeleton/scan/scan.h"

#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/skeleton/rows/candidates.h"
#include "plan/skeleton/scan/price.h"
#include "plan/skeleton/skeleton.h"

enum {
  MOST_EACH = 64,         // elements of a row in a thread
  MOST_VECTOR_BYTES = 64, // of totals, for the elements of one vector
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

TermList scan_terms(Arena *arena, const ScanPlan *scan) {
  TermList terms = scan_bodies(arena, scan);
  LIST_PUSH(arena, &terms, scan->effect);
  return terms;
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

// A chain's words must be cleared first.
static double price(const RowSearch *search, RowCandidate candidate) {
  Demand demand = scan_demand(search->context, candidate);
  return cost_of_launch(&search->plan->target, &demand).seconds +
         (candidate.is_chained ? MEASURED.launch_seconds : 0);
}

static void consider_shape(RowSearch *search, RowShape shape) {
  int pinned = knobs_get(search->pinned, KNOB_CARRY, NULL, -1);
  if (pinned != CARRY_CHAIN) row_search_add(search, (RowCandidate){shape, .split = 1});
  if (pinned == CARRY_CHAIN || (pinned < 0 && row_steps(search->pricer, shape, 1) > 1))
    row_search_add(search, (RowCandidate){shape, 1, .is_chained = true});
}

static Ranking search_shapes(Plan *plan, const Group *group, const ScanPlan *scan, int vector) {
  ClassCheckpoint checkpoint = class_checkpoint(&plan->class);
  Gauge gauge = row_search_gauge(plan, &scan->space, vector);
  Pricer pricer = pricer_create(&gauge, group);
  ScanPricer own = scan_pricer_create(&pricer, scan);
  RowSearch search = {plan,
                      &group->pinned,
                      &own.rows,
                      vector,
                      .takes_one_row = scan->space.is_lengthwise,
                      .wants_one_step = true,
                      .most_each = MOST_EACH,
                      .consider = consider_shape,
                      .price = price,
                      .context = &own};
  return row_search_run(&search, checkpoint);
}

// Along a row, runs save shuffles even where they cannot be loaded whole.
static int choose_vector(Plan *plan, ScanPlan *scan) {
  if (plan->switched_off & SWITCH_OFF_VECTORS) return 1;
  TermList terms = scan_terms(plan->arena, scan);
  int vector = (int)int_min(row_space_widest(&scan->space),
                            int_floor_power_of_two(MOST_VECTOR_BYTES / (WORD_BYTES * scan->words)));
  bool is_aligned = row_space_align(plan, &scan->space, terms, vector);
  scan->is_peeled = !is_aligned && scan->space.length >= MEASURED.limits.shortest_peeled &&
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

// Links finish one after another, a trip to memory each, so each must span many blocks. But every
// tile reads a word for each earlier one in its link.
int scan_link(const RowSpace *space, RowShape shape) {
  int64_t blocks = MEASURED.limits.link_blocks;
  int64_t abreast =
      int_ceil_power_of_two(int_ceil_div(space->rows, shape.row.threads * shape.row.each));
  return (int)int_max(int_clamp(shape.column.threads, blocks / abreast, blocks), 2);
}

static void add_chain(Plan *plan, Group *group, ScanPlan *scan) {
  const TiledAxis *column = tiling_column(&group->tiling);
  const Poly *zero = poly_int(plan->algebra, 0);
  const Poly *tiles = poly_ceil_div_int(poly_max(column->extent, zero), column->block);
  const Poly *words = poly_mul(tiles, poly_max(scan->space.row.extent, zero));
  words = poly_add_int(poly_mul_int(words, scan->words), 1);
  scan->link = scan_link(&scan->space, row_tiling_shape(&group->tiling, scan->vector));
  scan->chain = group_add_scratch(plan, group, "chain", TYPE_U64, &words, 1);
}

// Each of two exchanges has a slot for each row and each warp's worth of its threads.
static int64_t shared_bytes(const Group *group, const ScanPlan *scan, RowShape shape) {
  int column = (int)(tiling_column(&group->tiling) - group->tiling.items);
  int64_t parts = shape.column.threads / layout_lanes(&group->layout, column);
  return parts > 1 ? 2 * parts * shape.row.threads * shape.row.each * 4 * scan->words + 16 : 16;
}

static void add_neighbours(Plan *plan, Group *group, const ScanPlan *scan, RowShape shape,
                           const Ranking *ranking) {
  for (int i = 1; i < ranking->count; i++) {
    RowCandidate candidate = row_ranked(ranking, i);
    Knobs knobs = row_shape_knobs(plan->arena, group, &scan->space, candidate.shape);
    knobs_set(plan->arena, &knobs, KNOB_CARRY, NULL, candidate.is_chained);
    LIST_PUSH(plan->arena, &group->neighbours, knobs);
  }
  row_shape_add_neighbours(plan, group, &scan->space, shape);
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
  TermList terms = scan_terms(plan->arena, scan);
  int64_t columns = tiling_column(&group->tiling)->block;
  if (!scan->is_one_step) columns *= int_min(int_ceil_power_of_two(scan->space.rows), 1 << 20);
  bool is_wanted = scan->space.is_lengthwise &&
                   (scan->carry == CARRY_CHAIN || (scan->is_one_step && scan->space.row.symbol));
  int kib = MEASURED.limits.prefetch_kib * (scan->carry == CARRY_CHAIN ? 2 : 1);
  return row_space_prefetch(plan, group, &scan->space, terms, columns, is_wanted ? kib : 0,
                            &scan->prefetch);
}

static bool is_split(const Knobs *knobs) {
  const KnobSetting *split = &knobs->settings[KNOB_SPLIT];
  for (int i = 0; i < split->entries.count; i++)
    if (split->entries.items[i].value > 1) return true;
  return false;
}

static const char *choose_launch(Plan *plan, Group *group, ScanPlan *scan, RowShape *shape,
                                 Ranking *ranking) {
  if (knobs_has(&group->pinned, KNOB_WARP))
    return "a scan gives each warp one stretch of a row, and so takes no `warp`";
  if (is_split(&group->pinned))
    return "a scan shares a row among blocks by `carry(chain)`, and so takes no `split`";
  *ranking = search_shapes(plan, group, scan, choose_vector(plan, scan));
  RowCandidate choice = row_ranked(ranking, 0);
  *shape = choice.shape;
  scan->carry = choice.is_chained ? CARRY_CHAIN : CARRY_LOOP;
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
  int registers =
      shape->row.each * shape->column.each * scan->words + MEASURED.registers.beside_totals;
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
  Epilogue epilogue =
      task->effect->has_check ? offer_seed_alone(offer) : offer_find_epilogue(offer, 1);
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
  Ranking ranking;
  const char *refusal = offer_take(offer, group->tasks.count, group);
  row_space_adopt_pins(plan, &scan->space, group);
  if (!refusal) refusal = choose_launch(plan, group, scan, &shape, &ranking);
  if (refusal) return refusal;

  if (scan->carry == CARRY_CHAIN) add_chain(plan, group, scan);
  row_shape_choose(plan, group, scan->vector);
  knobs_set(plan->arena, &group->chosen, KNOB_CARRY, NULL, scan->carry);
  knobs_set_empty(&group->chosen, KNOB_SHARED);
  add_neighbours(plan, group, scan, shape, &ranking);
  remark(plan, group, scan);
  return NULL;
}
