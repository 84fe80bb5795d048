// Lowers the scan skeleton (plan/skeleton/scan/scan.h). A tile is scanned from the inside out:
// along each run in a thread, across the lanes, along the thread's runs, and across the warps. What
// came before the tile is then either carried round the block's loop or taken from the chain.
//
// In the chain, tiles form links. The last of a link publishes the total of the whole
// row so far, and any other just its own. So a tile always combines the same words in the same
// order: the previous link's last, and those of its own link before it.
#include "plan/skeleton/scan/scan.h"

#include "codegen/tile/row_stage.h"

typedef struct {
  const ScanPlan *plan;
  Builder *b;
  RowTile tile;
  Middle middle;
  PolyList vector_slots; // a thread's runs along the row

  // Each has an entry for each scan.
  AccumulatorList points; // the scan at each point, within its warp's stretch
  AccumulatorList total;  // of that stretch, and later of the tile
  AccumulatorList before; // everything before that stretch
} Scanning;

static AccumulatorList declare_each(const Scanning *s, const char *name, PolyList slots) {
  AccumulatorList list = {NEW_ARRAY(builder_arena(s->b), Accumulator, s->plan->scans.count),
                          s->plan->scans.count, 0};
  for (int i = 0; i < list.count; i++) {
    const Scan *scan = &s->plan->scans.items[i];
    list.items[i] = accumulator_declare(s->b, name, scan->term->monoid, scan->body->type, slots);
    if (scan->position) accumulator_add_position(s->b, &list.items[i], scan->position->type, slots);
  }
  return list;
}

static void add_each(const Scanning *s, AccumulatorList to, AccumulatorList from, PolyList slots) {
  slots_open(s->b, slots);
  for (int i = 0; i < to.count; i++) accumulator_add(s->b, to.items[i], from.items[i].partial);
  slots_close(s->b, slots);
}

// What the point in `scope` adds to a scan.
static Partial lower_point(Scope *scope, const Scan *scan) {
  const Value *value = lower_term(scope, scan->body);
  if (monoid_needs_exponent(scan->term->monoid, value->type))
    return partial_of_factor(scope_builder(scope), value);
  return (Partial){value, scan->position ? lower_term(scope, scan->position) : NULL};
}

static void bind_result(Scope *scope, const Scan *scan, Accumulator running) {
  Builder *b = scope_builder(scope);
  const Value *result = partial_result(b, running.monoid, running.partial);
  scope_bind_value(scope, scan->handle, value_cast(b, result, scan->term->type));
}

static const Poly *row_length(const Scanning *s) { return range_extent(s->plan->space.column); }

// ---- Within a tile ----

// A thread's points in a tile.
typedef struct {
  Patch patch;
  const Poly *origin, *column;
} Points;

static void load_terms(const Scanning *s, Points *points, TermList terms) {
  RowStep step = {build_int(s->b, 0), points->column, s->middle};
  if (s->plan->is_peeled) row_load_points(&s->tile, terms, step, points->patch.scope);
  patch_load(&points->patch, terms);
}

static void prefetch_after(const Scanning *s, const Poly *origin) {
  const RowTile *tile = &s->tile;
  const Poly *ahead = build_constant(s->b, "AHEAD", s->plan->prefetch.ahead), *row = tile->row;
  if (s->plan->is_one_step)
    row = poly_add(row, ahead);
  else
    origin = poly_add(origin, poly_mul(ahead, tile->step));
  row_tile_prefetch(tile, s->plan->prefetch.reads, row, origin, tile->step);
}

// Where a row's middle is shifted, a point may have one guard for that and one for its array, and a
// thread has no registers to keep them all. A branch spares every tile but the last.
static void for_tile(const Scanning *s, Points *points, void (*run)(const Scanning *, Points *)) {
  if (poly_equals_int(s->middle.first, 0) || s->plan->is_one_step) {
    run(s, points);
    return;
  }
  const Poly *end = poly_add(poly_add(s->middle.first, points->origin), s->tile.step);
  build_if(s->b, value_less(s->b, poly_add_int(end, -1), s->middle.last));
  for (int side = 0; side < 2; side++) {
    if (side) build_else(s->b);
    Points own = *points;
    own.patch.scope = scope_child(points->patch.scope);
    run(s, &own);
  }
  build_end(s->b);
}

// Points that do not exist keep the identity.
static void load_points(const Scanning *s, Points *points) {
  Patch *patch = &points->patch;
  TermList bodies = scan_bodies(builder_arena(s->b), s->plan);
  load_terms(s, points, bodies);
  if (s->plan->prefetch.ahead) prefetch_after(s, points->origin);
  Scope *scope = patch_open(patch);
  for (int i = 0; i < bodies.count; i++)
    partial_store(s->b, s->points.items[i].partial, lower_point(scope, &s->plan->scans.items[i]));
  patch_close(patch);
}

// The two states combined, in variables of its own.
static Partial combined(Builder *b, const char *name, Accumulator first, Partial second) {
  Partial partial = first.partial;
  if (!partial.where)
    return (Partial){
        build_let(b, name, value_binary(b, monoid_op(first.monoid), partial.value, second.value)),
        NULL};
  Accumulator both = accumulator_like(b, name, first);
  partial_store(b, both.partial, partial);
  accumulator_add(b, both, second);
  return both.partial;
}

static void scan_run(const Scanning *s, Accumulator points, Accumulator total) {
  Builder *b = s->b;
  Accumulator run = accumulator_like(b, "run", points);
  build_for_slot(b, s->tile.run_slot);
  accumulator_add(b, run, points.partial);
  partial_store(b, points.partial, run.partial);
  build_end(b);

  Partial all_lanes;
  Partial lanes_before = team_scan_lanes(&s->tile.team, run, &all_lanes);
  if (s->tile.team.lanes > 1 || s->vector_slots.count) {
    Partial earlier =
        s->tile.team.lanes > 1 ? combined(b, "earlier", total, lanes_before) : total.partial;
    build_for_slot(b, s->tile.run_slot);
    accumulator_add(b, points, earlier);
    build_end(b);
  }
  accumulator_add(b, total, all_lanes);
}

static void scan_tile(Scanning *s) {
  Builder *b = s->b;
  build_blank_line(b);
  s->total = declare_each(s, "total", s->tile.row_slots);
  slots_open(b, s->tile.row_slots);
  slots_open(b, s->vector_slots);
  for (int i = 0; i < s->points.count; i++) scan_run(s, s->points.items[i], s->total.items[i]);
  slots_close(b, s->vector_slots);
  slots_close(b, s->tile.row_slots);

  s->before = declare_each(s, "before", s->tile.row_slots);
  Partial *before = NEW_ARRAY(builder_arena(b), Partial, s->before.count);
  for (int i = 0; i < s->before.count; i++) before[i] = s->before.items[i].partial;
  team_scan_parts(&s->tile.team, s->total, before);
}

// Carries `running` through fewer elements than a run, one by one. One member stores the results.
static void scan_fringe(const Scanning *s, AccumulatorList running, const Poly *first,
                        const Poly *end) {
  Builder *b = s->b;
  TermList bodies = scan_bodies(builder_arena(b), s->plan);
  Patch patch = row_tile_rows(&s->tile);
  const Poly *slot = patch_add_slot(&patch, "e", build_int(b, s->tile.run - 1));
  patch_bind(&patch, s->plan->space.column.symbol, poly_add(first, slot), end);
  patch_load(&patch, bodies);
  Scope *scope = patch_open(&patch);
  for (int i = 0; i < running.count; i++) {
    accumulator_add(b, running.items[i], lower_point(scope, &s->plan->scans.items[i]));
    bind_result(scope, &s->plan->scans.items[i], running.items[i]);
  }
  build_if(b, value_less(b, team_member(&s->tile.team), build_int(b, 1)));
  lower_effect(scope, s->plan->effect);
  build_end(b);
  patch_close(&patch);
}

static void scan_head(const Scanning *s, const Poly *origin) {
  Builder *b = s->b;
  if (poly_equals_int(s->middle.first, 0)) return;
  build_comment(b, "The elements before the row's first aligned one.");
  build_if(b, value_less(b, origin, build_int(b, 1)));
  AccumulatorList head = declare_each(s, "head", NO_POLYS);
  scan_fringe(s, head, build_int(b, 0), poly_min(s->middle.first, row_length(s)));
  add_each(s, s->before, head, NO_POLYS);
  add_each(s, s->total, head, NO_POLYS);
  build_end(b);
}

// `so_far` is the total of the row up to the end of the tile at `origin`.
static void scan_tail(const Scanning *s, AccumulatorList so_far, const Poly *origin) {
  Builder *b = s->b;
  if (!s->plan->is_peeled) return;
  build_comment(b, "The elements after the row's last whole vector.");
  build_if(b, origin
                  ? value_less(b, poly_add_int(row_length(s), -1), poly_add(origin, s->tile.step))
                  : value_int(b, TYPE_BOOL, true));
  scan_fringe(s, so_far, s->middle.last, row_length(s));
  build_end(b);
}

static Points begin_tile(Scanning *s, const Poly *origin) {
  const Symbol *symbol = s->plan->space.column.symbol;
  const char *name = poly_equals_int(s->middle.first, 0) ? symbol->name : "at";
  const Poly *column = build_index(s->b, name, poly_add(origin, s->tile.thread_column));
  column = poly_add(poly_add(s->middle.first, column), s->tile.slot_column);
  Points points = {row_tile_points(&s->tile, column, s->middle), origin, column};
  s->points = declare_each(s, "running", s->tile.slots);
  for_tile(s, &points, load_points);
  scan_tile(s);
  scan_head(s, origin);
  return points;
}

static void store_points(const Scanning *s, Points *points) {
  load_terms(s, points, TERMS(s->plan->effect));
  patch_run(&points->patch, TERMS(s->plan->effect));
}

static void finish_tile(const Scanning *s, Points *points) {
  build_blank_line(s->b);
  add_each(s, s->points, s->before, s->tile.slots);
  for (int i = 0; i < s->points.count; i++)
    bind_result(points->patch.scope, &s->plan->scans.items[i], s->points.items[i]);
  for_tile(s, points, store_points);
}

// ---- Carrying round a loop ----

static void lower_loop(Scanning *s) {
  Builder *b = s->b;
  if (s->plan->is_one_step) {
    Points points = begin_tile(s, build_int(b, 0));
    finish_tile(s, &points);
    scan_tail(s, s->total, NULL);
    return;
  }
  AccumulatorList carry = declare_each(s, "carry", s->tile.row_slots);
  LongSum *sums = NEW_ARRAY(builder_arena(b), LongSum, carry.count);
  AccumulatorList pending = {0};
  for (int i = 0; i < carry.count; i++) {
    Accumulator own = carry.items[i];
    sums[i] = long_sum_begin(b, own.partial.value, s->tile.row_slots,
                             s->plan->is_compensated && own.monoid == MONOID_SUM);
    own.partial.value = sums[i].pending;
    LIST_PUSH(builder_arena(b), &pending, own);
  }
  const Poly *end = row_length(s);
  Points points =
      begin_tile(s, build_for(b, "start", build_int(b, 0), end, s->tile.step, UNROLL_NEVER));
  add_each(s, s->before, carry, s->tile.row_slots);
  add_each(s, pending, s->total, s->tile.row_slots);
  for (int i = 0; i < carry.count; i++) long_sum_carry(b, sums[i], s->tile.row_slots);
  finish_tile(s, &points);
  if (s->tile.team.parts > 1) build_barrier(b);
  build_end(b);
  scan_tail(s, carry, NULL);
}

// ---- The chain ----

static const Value *chain_word(const Scanning *s, Scope *scope, const Poly *offset) {
  Memory *chain = scope_memory(scope, s->plan->chain);
  chain->may_alias = true;
  return value_address(s->b, value_element(s->b, chain, POLYS(offset)));
}

// The first two arguments of hd_publish() and hd_await(), then `value`.
static ValueList chain_arguments(const Scanning *s, const Poly *tile, int word,
                                 const Value *value) {
  const Poly *rows = s->plan->space.row.extent;
  const Poly *offset = poly_mul(poly_add_int(poly_mul_int(tile, s->plan->words), word), rows);
  ValueList arguments = {0};
  Arena *arena = builder_arena(s->b);
  LIST_PUSH(arena, &arguments,
            chain_word(s, s->tile.scope, poly_add_int(poly_add(offset, s->tile.row), 1)));
  LIST_PUSH(arena, &arguments, value_index(s->b, rows));
  LIST_PUSH(arena, &arguments, value);
  return arguments;
}

static int position_word(const Scan *scan) {
  return scan->first_word + type_words(scan->body->type);
}

static void publish_total(const Scanning *s, const Poly *tile, const Value *condition) {
  Builder *b = s->b;
  const Value *is_first = value_less(b, team_member(&s->tile.team), build_int(b, 1));
  build_if(b, value_and(b, is_first, condition));
  Patch rows = row_tile_rows(&s->tile);
  patch_open(&rows);
  for (int i = 0; i < s->total.count; i++) {
    const Scan *scan = &s->plan->scans.items[i];
    Partial total = s->total.items[i].partial;
    build_call(b, "hd_publish", NO_POLYS, chain_arguments(s, tile, scan->first_word, total.value));
    if (total.where)
      build_call(b, "hd_publish", NO_POLYS,
                 chain_arguments(s, tile, position_word(scan), total.where));
  }
  patch_close(&rows);
  build_end(b);
}

static const Value *await(const Scanning *s, const Poly *tile, int word, const Value *like) {
  ValueList arguments = chain_arguments(s, tile, word, like);
  return build_call_result(s->b, "published",
                           value_call(s->b, like->type, "hd_await", NO_POLYS, arguments));
}

static AccumulatorList await_earlier(Scanning *s, const Poly *tile) {
  Builder *b = s->b;
  Team *team = &s->tile.team;
  AccumulatorList earlier = declare_each(s, "earlier", s->tile.row_slots);
  const Poly *first =
      poly_add_int(poly_mul_int(poly_div_int(tile, s->plan->link), s->plan->link), -1);
  first = build_index(b, "source", poly_add(poly_max(first, build_int(b, 0)), team_member(team)));
  const Poly *source =
      build_for(b, "source", first, tile, build_int(b, team_size(team)), UNROLL_NEVER);
  Patch rows = row_tile_rows(&s->tile);
  patch_open(&rows);
  for (int i = 0; i < earlier.count; i++) {
    const Scan *scan = &s->plan->scans.items[i];
    Partial own = earlier.items[i].partial,
            next = {await(s, source, scan->first_word, own.value), NULL};
    if (own.where) next.where = await(s, source, position_word(scan), own.where);
    accumulator_add(b, earlier.items[i], next);
  }
  patch_close(&rows);
  build_end(b);
  team_combine(team, earlier);
  return earlier;
}

static const Poly *take_ticket(const Scanning *s, Scope *scope, const Poly *blocks) {
  Builder *b = s->b;
  const Value *counter = chain_word(s, scope, build_int(b, 0));
  return block_take_ticket(b, value_call(b, TYPE_I32, "hd_take_ticket", NO_POLYS, VALUES(counter)),
                           blocks);
}

static void lower_chain(Scanning *s, const Poly *tile) {
  Builder *b = s->b;
  Points points = begin_tile(s, poly_mul(tile, s->tile.step));
  build_blank_line(b);
  build_comment(b, "The last tile of every %d publishes the row's total so far; others, their own.",
                s->plan->link);
  const Value *is_inside =
      value_less(b, poly_mod_int(tile, s->plan->link), build_int(b, s->plan->link - 1));
  publish_total(s, tile, is_inside);
  AccumulatorList earlier = await_earlier(s, tile);
  add_each(s, s->total, earlier, s->tile.row_slots);
  publish_total(s, tile, value_unary(b, OP_NOT, is_inside));
  add_each(s, s->before, earlier, s->tile.row_slots);
  finish_tile(s, &points);
  scan_tail(s, s->total, poly_mul(tile, s->tile.step));
}

// ---- The launch ----

static void create_tile(Scanning *s, Scope *scope, const Group *group, const Poly *number) {
  s->tile = row_tile_create(scope, group, &s->plan->space, s->plan->vector, number);
  s->middle = (Middle){build_int(s->b, 0), row_length(s)};
  if (s->plan->is_peeled)
    s->middle = row_tile_middle(&s->tile, s->middle.first, s->middle.last, s->tile.run);
  for (int i = 0; i < s->tile.slots.count; i++) {
    const Poly *slot = s->tile.slots.items[i];
    if (slot != s->tile.run_slot && poly_uses(s->tile.slot_column, poly_as_symbol(slot)))
      LIST_PUSH(builder_arena(s->b), &s->vector_slots, slot);
  }
}

void scan_lower(const Lowering *lowering) {
  const Group *group = lowering->group;
  const TiledAxis *column = tiling_column(&group->tiling);
  const Poly *row_tiles = row_tile_count(lowering->plan, group), *blocks = row_tiles;
  Scanning s = {.plan = group->scan};
  if (s.plan->carry == CARRY_CHAIN) {
    const Poly *length = poly_max(column->extent, poly_int(lowering->plan->algebra, 0));
    blocks = poly_mul(row_tiles, poly_ceil_div_int(length, column->block));
    lowering_zero(lowering, s.plan->chain);
  }
  KernelShape shape = {.comment = row_tile_describe(lowering->plan, group),
                       .grid = {blocks},
                       .block = {layout_threads(&group->layout)},
                       .min_blocks = s.plan->min_blocks};
  Scope *scope = lowering_begin_kernel(lowering, shape);
  s.b = scope_builder(scope);
  if (s.plan->carry == CARRY_CHAIN) {
    const Poly *ticket = take_ticket(&s, scope, blocks), *zero = build_int(s.b, 0);
    create_tile(&s, scope, group,
                build_ranged_index(s.b, "rows", poly_mod(ticket, row_tiles), zero,
                                   poly_add_int(row_tiles, -1)));
    lower_chain(&s, build_ranged_index(s.b, "tile", poly_div(ticket, row_tiles), zero, ticket));
  } else {
    create_tile(&s, scope, group, build_block_index(s.b, 0));
    lower_loop(&s);
  }
  lowering_end_kernel(lowering, scope);
}
