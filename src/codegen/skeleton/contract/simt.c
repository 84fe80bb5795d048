// The engine for the ordinary arithmetic units. A slice is one point of the reduction: a thread
// loads a row of values from each operand and combines every pair of them.
//
// Nothing need be padded, so any monoid and any body will do. Edges of the free axes are clamped.
// Unless the plan pads it, a ragged last step is taken apart from the main loop, which therefore
// has no branch and no bounds check.
#include "codegen/skeleton/contract/engines.h"
#include "codegen/skeleton/contract/pipeline.h"

// An operand's values in a thread's registers.
typedef struct {
  const Operand *operand;
  AxisNumbers axes;  // the free ones that it uses and that the tile extends along
  Memory *registers; // or null if it is one value, which is read where it is used
  const Value *value;
  bool has_sets;
} Fragment;

typedef struct {
  Engine engine;
  Pipeline pipeline;
  AxisNumbers axes; // the free ones that the tile extends along
  Fragment *fragments;
  Memory *totals, *places; // `places` is for argmax and argmin
} Simt;

// ---- Registers ----

static const Poly *thread_points(const Tile *tile, int axis) {
  const TiledAxis *tiled = &tile->tiling->items[axis];
  if (tiled->thread == 1) return build_int(tile->b, 1);
  if (tiled->thread == tiled->block) return tile_block(tile, axis);
  return tiling_constant(tile->b, "THREAD", tiled->symbol, tiled->thread);
}

// Where in the tile the thread's point `number` along an axis lies.
static const Poly *point_offset(const Tile *tile, int axis, const Poly *number) {
  DigitList digits = {0};
  for (int i = 0; i < tile->layout->slot.count; i++)
    if (tile->layout->slot.items[i].axis == axis)
      LIST_PUSH(builder_arena(tile->b), &digits, tile->layout->slot.items[i]);
  return poly_add(tile->thread_offsets[axis],
                  digits.count ? layout_offset(&digits, axis, number) : number);
}

// Subscripts or dimensions for a register array: `first` unless it is null, and then the entries of
// `by_axis` for the axes that a thread has several points of, slowest first.
static PolyList register_polys(const Tile *tile, const AxisNumbers *axes, const Poly *first,
                               const Poly *const *by_axis) {
  PolyList polys = {0};
  if (first) LIST_PUSH(builder_arena(tile->b), &polys, first);
  for (int i = axes->count - 1; i >= 0; i--) {
    int axis = axes->items[i];
    if (tile->tiling->items[axis].thread > 1)
      LIST_PUSH(builder_arena(tile->b), &polys,
                by_axis ? by_axis[axis] : thread_points(tile, axis));
  }
  return polys;
}

static const Value *fragment_element(const Tile *tile, const Fragment *fragment, const Poly *set,
                                     const Poly *const *numbers) {
  if (!fragment->registers) return fragment->value;
  return value_element(
      tile->b, fragment->registers,
      register_polys(tile, &fragment->axes, fragment->has_sets ? set : NULL, numbers));
}

static Partial total_at(const Simt *simt, const Poly *const *numbers) {
  const Tile *tile = simt->pipeline.tile;
  PolyList indices = register_polys(tile, &simt->axes, NULL, numbers);
  return (Partial){value_element(tile->b, simt->totals, indices),
                   simt->places ? value_element(tile->b, simt->places, indices) : NULL};
}

// Opens a loop through the thread's points along each axis, the first axis innermost and in strides
// of `width`. Returns their numbers, by axis.
static const Poly **open_points(const Tile *tile, const AxisNumbers *axes, int width) {
  Builder *b = tile->b;
  const Poly **numbers = tile_zero_offsets(tile);
  for (int i = axes->count - 1; i >= 0; i--) {
    int axis = axes->items[i], stride = i == 0 ? width : 1;
    const Poly *slot = build_slot(b, tile_name(tile, stride > 1 ? "%s_run" : "%s", axis),
                                  poly_div_int(thread_points(tile, axis), stride));
    build_for_slot(b, slot);
    numbers[axis] = poly_mul_int(slot, stride);
  }
  return numbers;
}

static void close_points(const Tile *tile, const AxisNumbers *axes) {
  for (int i = 0; i < axes->count; i++) build_end(tile->b);
}

// ---- Loading ----

static void load_shared(const Tile *tile, Fragment *fragment, const Stage *stage,
                        const Poly *buffer, const Poly *slice, const Poly *set) {
  const Operand *operand = fragment->operand;
  int run = operand->across.count ? tile->tiling->items[operand->across.items[0]].run : 1;
  int width = stage_access_width(tile, stage, run), step_axis = tile->plan->step_axis;
  const Poly **numbers = open_points(tile, &fragment->axes, width);
  const Poly **offsets = tile_zero_offsets(tile);
  offsets[step_axis] = point_offset(tile, step_axis, slice);
  for (int i = 0; i < fragment->axes.count; i++) {
    int axis = fragment->axes.items[i];
    offsets[axis] = point_offset(tile, axis, numbers[axis]);
  }
  const Value *from =
      stage_element(tile, stage, buffer, tile_flatten(tile, &operand->down, offsets),
                    tile_flatten(tile, &operand->across, offsets));
  if (fragment->registers)
    build_copy(tile->b, fragment_element(tile, fragment, set, numbers), from, width);
  else
    fragment->value = from;
  close_points(tile, &fragment->axes);
}

// Every slice that is multiplied is a real point, even in a ragged step.
static void bind_slice(const Tile *step, Scope *scope, const Poly *slice) {
  int axis = step->plan->step_axis;
  tile_bind_exact(step, scope, axis, spot_at(point_offset(step, axis, slice)));
}

// `slice` is null for an operand that is the same for every slice.
static void load_global(const Tile *tile, Fragment *fragment, const Poly *slice) {
  Builder *b = tile->b;
  Patch patch = patch_create(tile->scope, tile->plan->vector);
  const Poly **numbers = tile_zero_offsets(tile);
  for (int i = fragment->axes.count - 1; i >= 0; i--) {
    int axis = fragment->axes.items[i];
    const TiledAxis *tiled = &tile->tiling->items[axis];
    const Poly *runs = build_int(b, tiled->thread / tiled->run);
    const Poly *run = patch_add_slot(&patch, tile_name(tile, "%s_run", axis), runs);
    const Poly *lane =
        patch_add_slot(&patch, tile_name(tile, "%s_lane", axis), build_int(b, tiled->run));
    const Poly *start = poly_mul_int(run, tiled->run);
    numbers[axis] = poly_add(start, lane);
    tile_bind_clamped(tile, patch.scope, axis,
                      (Spot){point_offset(tile, axis, start), lane, tiled->run});
  }
  if (slice) bind_slice(tile, patch.scope, slice);
  patch_load(&patch, TERMS(fragment->operand->term));
  const Value *value = lower_term(patch_open(&patch), fragment->operand->term);
  if (fragment->registers)
    build_store(b, fragment_element(tile, fragment, NULL, numbers), value);
  else
    fragment->value =
        build_let(b, operand_name(builder_arena(b), fragment->operand, "value"), value);
  patch_close(&patch);
}

static void load(const Engine *engine, const Tile *step, const Poly *buffer, const Poly *slice,
                 const Poly *set) {
  const Simt *simt = (const Simt *)engine;
  for (int i = 0; i < step->plan->operands.count; i++) {
    Fragment *fragment = &simt->fragments[i];
    if (fragment->operand->staging != STAGING_NONE)
      load_shared(step, fragment, &simt->pipeline.stages[i], buffer, slice, set);
    else if (!fragment->operand->is_fixed)
      load_global(step, fragment, slice);
  }
}

// ---- Multiplying ----

// Opens the loops over all of a thread's results. The innermost runs back and forth, so that each
// instruction shares an operand with the one before and takes it from the reuse cache: the two
// register banks cannot deliver three operands a cycle.
static const Poly **open_results(const Simt *simt, const Tile *tile) {
  Builder *b = tile->b;
  const Poly **numbers = tile_zero_offsets(tile), *outer = NULL;
  int innermost = -1;
  for (int i = simt->axes.count - 1; i >= 0; i--)
    if (tile->tiling->items[simt->axes.items[i]].thread > 1) innermost = simt->axes.items[i];
  for (int i = simt->axes.count - 1; i >= 0; i--) {
    int axis = simt->axes.items[i];
    const Poly *points = thread_points(tile, axis);
    bool turns = axis == innermost && outer;
    const Poly *slot = build_slot(b, turns ? "n" : tile_name(tile, "%s", axis), points);
    build_for_slot(b, slot);
    numbers[axis] = slot;
    if (turns) {
      const Poly *last = poly_add_int(points, -1);
      const Value *is_even = value_less(b, poly_mod_int(outer, 2), build_int(b, 1));
      const Value *number =
          value_select(b, is_even, value_index(b, slot), value_index(b, poly_sub(last, slot)));
      numbers[axis] =
          build_index_from(b, tile_name(tile, "%s", axis), number, build_int(b, 0), last);
    }
    if (tile->tiling->items[axis].thread > 1) outer = slot;
  }
  return numbers;
}

static void bind_fragment_points(const Simt *simt, const Tile *step, Scope *scope, const Poly *set,
                                 const Poly *const *numbers) {
  for (int i = 0; i < step->plan->fragment_points.count; i++) {
    FragmentPoint element = step->plan->fragment_points.items[i];
    const Poly **own = tile_zero_offsets(step);
    for (int axis = 0; axis < step->tiling->count; axis++)
      own[axis] = step->tiling->items[axis].symbol == element.index
                      ? build_int(step->b, element.point)
                      : numbers[axis];
    scope_bind_value(scope, element.term,
                     fragment_element(step, &simt->fragments[element.operand], set, own));
  }
}

static const Value *is_in_range(const Tile *step, const Scope *scope) {
  Builder *b = step->b;
  const ContractPlan *plan = step->plan;
  if (!plan->end || !step->is_ragged) return value_int(b, TYPE_BOOL, true);
  const Poly *index = scope_poly(scope, step->tiling->items[plan->step_axis].symbol->poly);
  return value_and(b, value_less(b, scope_poly(scope, plan->start), poly_add_int(index, 1)),
                   value_less(b, index, scope_poly(scope, plan->end)));
}

static void multiply(const Engine *engine, const Tile *step, const Poly *slice, const Poly *set) {
  const Simt *simt = (const Simt *)engine;
  const ContractPlan *plan = step->plan;
  const Poly **numbers = open_results(simt, step);
  Scope *scope = scope_child(step->scope);
  bind_slice(step, scope, slice);
  for (int i = 0; i < simt->axes.count; i++) {
    int axis = simt->axes.items[i];
    tile_bind_clamped(step, scope, axis, spot_at(point_offset(step, axis, numbers[axis])));
  }
  for (int i = 0; i < plan->operands.count; i++)
    scope_bind_value(scope, plan->operands.items[i].term,
                     fragment_element(step, &simt->fragments[i], set, numbers));
  bind_fragment_points(simt, step, scope, set, numbers);
  build_if(step->b, is_in_range(step, scope));
  Partial next = {lower_term(scope, plan->body), NULL};
  if (simt->places)
    next.where = value_index(step->b, scope_poly(scope, plan->reduction->bound.items[0]->poly));
  partial_combine(step->b, plan->reduction->monoid, total_at(simt, numbers), next, true);
  build_end(step->b);
  close_points(step, &simt->axes);
}

// ---- The kernel ----

static bool shares_step(const Tile *tile) {
  const TiledAxis *tiled = &tile->tiling->items[tile->plan->step_axis];
  return tiled->thread < tiled->block;
}

// With `is_first`, it leaves the shared tiles free for the main loop to fill.
static void run_ragged_steps(const Simt *simt, bool is_first) {
  const Pipeline *pipeline = &simt->pipeline;
  Tile tile = *pipeline->tile;
  Builder *b = tile.b;
  int axis = tile.plan->step_axis;
  tile.is_ragged = true;
  if (tile.plan->pads_steps || (!tile_overhangs(&tile, axis) && !tile.plan->end)) return;
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  const Poly *extent = tile.tiling->items[axis].extent;
  build_blank_line(b);
  build_comment(b,
                tile.plan->end ? "The steps that the range of %s cuts through."
                               : "The end of %s, which is less than a step.",
                tile_name(&tile, "%s", axis));
  Tile step = tile_open_edges(&tile, &pipeline->steps);
  pipeline_stage_now(pipeline, &step);
  const Poly *left = poly_sub(extent, step.origins[axis]);
  const Poly *slice = build_for(b, simt->engine.slice_name, zero,
                                poly_min(left, simt->engine.slices), one, UNROLL_NEVER);
  build_if(b, value_less(b, point_offset(&step, axis, slice), left));
  load(&simt->engine, &step, zero, slice, zero);
  multiply(&simt->engine, &step, slice, zero);
  for (int blocks = 0; blocks < 2; blocks++) build_end(b);
  if (is_first && tile.plan->stages > 1) build_barrier(b);
  for (int blocks = 0; blocks < 2; blocks++) build_end(b);
}

// Thread digits that count through the threads which share this one's results, by thread number.
static DigitList partner_digits(const Tile *tile) {
  DigitList partners = {0};
  for (int i = 0, stride = 1; i < tile->layout->thread.count; i++) {
    Digit digit = tile->layout->thread.items[i];
    if (digit.axis == tile->plan->step_axis)
      LIST_PUSH(builder_arena(tile->b), &partners, (Digit){0, digit.extent, stride});
    stride *= digit.extent;
  }
  return partners;
}

static void combine_threads(const Simt *simt) {
  const Tile *tile = simt->pipeline.tile;
  Builder *b = tile->b;
  Arena *arena = builder_arena(b);
  const TiledAxis *tiled = &tile->tiling->items[tile->plan->step_axis];
  build_blank_line(b);
  build_comment(b, "The first of the threads that share %s combines their results.",
                tiled->symbol->name);
  PolyList dims = register_polys(tile, &simt->axes, NULL, NULL);
  LIST_PUSH(arena, &dims, build_int(b, tile->plan->threads));
  Memory *partials = build_shared(b, "partials", simt->totals->type, dims, 0);
  const Poly **numbers = open_points(tile, &simt->axes, 1);
  PolyList mine = register_polys(tile, &simt->axes, NULL, numbers);
  LIST_PUSH(arena, &mine, tile->thread);
  build_store(b, value_element(b, partials, mine), total_at(simt, numbers).value);
  close_points(tile, &simt->axes);
  build_barrier(b);

  const Poly *one = build_int(b, 1);
  build_return_unless(b, value_less(b, tile->thread_offsets[tile->plan->step_axis], one));
  const Poly *partner =
      build_for(b, "partner", one, build_int(b, tiled->block / tiled->thread), one, UNROLL_AUTO);
  DigitList partners = partner_digits(tile);
  numbers = open_points(tile, &simt->axes, 1);
  PolyList theirs = register_polys(tile, &simt->axes, NULL, numbers);
  LIST_PUSH(arena, &theirs, poly_add(tile->thread, layout_offset(&partners, 0, partner)));
  partial_combine(b, tile->plan->reduction->monoid, total_at(simt, numbers),
                  (Partial){value_element(b, partials, theirs), NULL}, false);
  close_points(tile, &simt->axes);
  build_end(b);
}

// Storing accumulators as they are, in vectors, ties them to consecutive registers. ptxas can then
// no longer choose their banks, and on an H100 the main loop runs a tenth slower.
static bool needs_copies(const ContractPlan *plan) {
  return !plan->fold && plan->reduction->type == TYPE_F32 && plan->vector > 1 &&
         plan->effect->kind == TERM_STORE && plan->effect->operands.items[0] == plan->reduction;
}

static void store_results(const Simt *simt) {
  enum { PATCH_POINTS = 16 };
  const Tile *tile = simt->pipeline.tile;
  Builder *b = tile->b;
  build_blank_line(b);
  if (needs_copies(tile->plan))
    build_comment(
        b, "Adding zero makes copies, which leaves the accumulators' registers unconstrained.");
  Results results = results_open(tile, PATCH_POINTS, false);
  const Poly **numbers = tile_zero_offsets(tile);
  for (int i = 0; i < simt->axes.count; i++)
    numbers[simt->axes.items[i]] = results_number(tile, &results, simt->axes.items[i]);
  const Value *value =
      partial_result(tile->b, tile->plan->reduction->monoid, total_at(simt, numbers));
  if (needs_copies(tile->plan)) value = value_binary(b, OP_ADD, value, value_int(b, TYPE_F32, 0));
  results_store(tile, &results, value);
}

// The side's axes come first, as they do along a line of the shared tile.
static Fragment declare_fragment(const Simt *simt, const Operand *operand) {
  const Tile *tile = simt->pipeline.tile;
  Arena *arena = builder_arena(tile->b);
  Fragment fragment = {.operand = operand,
                       .has_sets = simt->pipeline.sets > 1 && !operand->is_fixed};
  for (int is_batch = 0; is_batch <= 1; is_batch++)
    for (int i = 0; i < simt->axes.count; i++) {
      const Dimension *dimension = &tile->plan->dimensions.items[simt->axes.items[i]];
      if ((dimension->role == ROLE_BATCH) == is_batch &&
          dimension_is_used(dimension, operand->term))
        LIST_PUSH(arena, &fragment.axes, simt->axes.items[i]);
    }
  const Poly *sets = fragment.has_sets ? build_int(tile->b, simt->pipeline.sets) : NULL;
  if (sets || layout_slots(tile->layout) > 1)
    fragment.registers =
        build_registers(tile->b, operand_name(arena, operand, "part"), operand->type,
                        register_polys(tile, &fragment.axes, sets, NULL), NULL);
  if (operand->is_fixed) load_global(tile, &fragment, NULL);
  return fragment;
}

static void declare_registers(Simt *simt) {
  const Tile *tile = simt->pipeline.tile;
  const ContractPlan *plan = tile->plan;
  Builder *b = tile->b;
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (!tile->tiling->items[axis].is_reduced && tile->tiling->items[axis].block > 1)
      LIST_PUSH(builder_arena(b), &simt->axes, axis);
  build_blank_line(b);
  simt->fragments = NEW_ARRAY(builder_arena(b), Fragment, plan->operands.count);
  for (int i = 0; i < plan->operands.count; i++)
    simt->fragments[i] = declare_fragment(simt, &plan->operands.items[i]);
  Partial identity = partial_identity(b, plan->reduction->monoid, plan->body->type);
  PolyList dims = register_polys(tile, &simt->axes, NULL, NULL);
  simt->totals = build_registers(b, "total", plan->body->type, dims, identity.value);
  if (identity.where) simt->places = build_registers(b, "where", TYPE_I64, dims, identity.where);
}

static const char *describe(const Lowering *lowering) {
  Arena *arena = lowering->plan->arena;
  const Tiling *tiling = &lowering->group->tiling;
  const ContractPlan *plan = lowering->group->contract;
  const TiledAxis *step = &tiling->items[plan->step_axis];
  Text text = {.arena = arena};
  text_printf(&text,
              "A block of %d threads computes a tile of %s, and each thread %s of it in "
              "registers. It walks %s in steps of %d",
              plan->threads, tiling_describe(arena, tiling, false),
              tiling_describe(arena, tiling, true), step->symbol->name, step->block);
  const char *joint = ", staging ";
  for (int i = 0; i < plan->operands.count; i++) {
    const Operand *operand = &plan->operands.items[i];
    if (operand->staging == STAGING_NONE || !operand->name) continue;
    text_printf(&text, "%s%s", joint, operand->name);
    joint = " and ";
  }
  text_add(&text, *joint == ',' ? "." : " in shared memory.");
  return text_string(&text);
}

void simt_lower(const Lowering *lowering) {
  Tile tile = tile_begin_placed(lowering, describe(lowering));
  int axis = tile.plan->step_axis;
  Simt simt = {
      .engine = {tile_name(&tile, "%s", axis), thread_points(&tile, axis), load, multiply, NULL},
      .pipeline = pipeline_create(&tile, tile.tiling->items[axis].thread, tile.plan->pads_steps)};
  declare_registers(&simt);
  // With the ragged steps first, nothing they need stays in registers through the main loop, which
  // is worth up to a tenth on an H100. But argmax and argmin must see their points in order.
  if (!simt.places) run_ragged_steps(&simt, true);
  pipeline_run(&simt.pipeline, &simt.engine);
  if (simt.places) run_ragged_steps(&simt, false);
  if (tile.plan->rematerialises_thread) tile_rematerialise_thread(&tile);
  if (shares_step(&tile)) combine_threads(&simt);
  store_results(&simt);
  tile_end_placed(lowering, &tile);
}
