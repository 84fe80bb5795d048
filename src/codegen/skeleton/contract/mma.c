// The engine for mma.sync. For each slice of the reduction, a warp loads fragments of 16 rows and
// of 16 columns from the shared tiles, and multiplies every pair of them.
//
// An operand that skips its tile goes from global memory or a raw tile, through its prologue, into
// the fragments. A thread then wants its points of a step side by side, so each of the four that
// share a line takes a quarter of the step. A sum does not mind that order, if both operands follow
// it.
#include "codegen/skeleton/contract/engines.h"
#include "codegen/skeleton/contract/exchange.h"
#include "codegen/skeleton/contract/pipeline.h"
#include "codegen/skeleton/contract/promotion.h"
#include "codegen/tile/product/fragments.h"

enum { HALF_FRAGMENT = FRAGMENT / 2, FRAGMENT_REGISTERS = 4 };

// One operand's fragments: [set][fragment][register].
typedef struct {
  const Stage *stage;
  bool is_tall, is_k_major;
  const Poly *count;
  const Poly *side, *depth; // where in the tile this thread reads its first fragment
  Memory *registers;
  Memory *pieces; // if f32 is emulated: what one set is split into, [fragment][piece][register]
  Stage quarters; // if either operand is not staged: the thread's runs of a whole step
} Fragments;

typedef struct {
  Engine engine;
  Pipeline pipeline;
  Fragments sides[2];  // the tall one first
  Memory *totals;      // [16 tall lines][8 wide ones][register]
  Promotion promotion; // if the plan has a step scale
} Mma;

// Elements of one or two bytes come packed in words, four matrices to an instruction.
static bool is_packed(const ContractPlan *plan) {
  return type_bytes(plan->operands.items[0].type) <= 2;
}

// An emulated f32 has a register to itself, where each of its pieces will share one.
static int elements_per_register(const ContractPlan *plan) {
  return operands_are_emulated(&plan->operands) ? 2 : 1;
}

// ---- Loading ----

static Matrix matrix_of(const Tile *tile, const Fragments *fragments, const Poly *buffer) {
  return (Matrix){stage_tile(tile, fragments->stage, buffer), !fragments->is_k_major,
                  .first = build_int(tile->b, 0)};
}

static FragmentShape shape_of(const Tile *tile, const Fragments *fragments) {
  return (FragmentShape){fragments->is_tall, tile->plan->slice, .run = 1};
}

// Which half of a fragment's lines, and which half of the slice, a register holds. Those of a tall
// fragment step down 8 lines first; the other's go along the slice first.
static Corner corner_of(const Fragments *fragments, const Poly *slot) {
  const Poly *fast = poly_mod_int(slot, 2), *slow = poly_div_int(slot, 2);
  return fragments->is_tall ? (Corner){fast, slow} : (Corner){slow, fast};
}

static void load_quarters(const Engine *engine, const Tile *step, const Poly *buffer) {
  const Mma *mma = (const Mma *)engine;
  for (int i = 0; i < 2; i++)
    stage_hold(step, &mma->sides[i].quarters, mma->sides[i].stage, buffer);
}

static void take_from_quarters(const Fragments *fragments, Builder *b, const Poly *slice,
                               const Poly *set, const Poly *number) {
  const Poly *slot = build_slot(b, "pair", build_int(b, FRAGMENT_REGISTERS));
  Corner corner = corner_of(fragments, slot);
  PolyList place = POLYS(poly_add(poly_mul_int(number, 2), corner.side),
                         poly_mul_int(poly_add(poly_mul_int(slice, 2), corner.depth), 2));
  const Value *first = value_address(b, value_element(b, fragments->quarters.memory, place));
  build_for_slot(b, slot);
  build_store(b, value_element(b, fragments->registers, POLYS(set, number, slot)),
              value_call(b, TYPE_U32, "hd_pair", NO_POLYS, VALUES(first)));
  build_end(b);
}

static void load(const Engine *engine, const Tile *step, const Poly *buffer, const Poly *slice,
                 const Poly *set) {
  const Mma *mma = (const Mma *)engine;
  Builder *b = step->b;
  for (int i = 0; i < 2; i++) {
    const Fragments *fragments = &mma->sides[i];
    const Poly *number = build_slot(b, "fragment", fragments->count);
    const Poly *side = poly_add(fragments->side, poly_mul_int(number, FRAGMENT));
    const Poly *depth = poly_add(fragments->depth, poly_mul_int(slice, step->plan->slice));
    build_for_slot(b, number);
    if (fragments->quarters.memory) {
      take_from_quarters(fragments, b, slice, set, number);
    } else {
      Matrix matrix = matrix_of(step, fragments, buffer);
      fragment_load(b, value_element(b, fragments->registers, POLYS(set, number)), &matrix,
                    shape_of(step, fragments), (Corner){side, depth});
    }
    build_end(b);
  }
}

// ---- Multiplying ----

static void split_fragment(const Tile *tile, const Fragments *fragments, const Poly *set,
                           const Poly *number) {
  Builder *b = tile->b;
  if (fragments->pieces)
    fragment_split(b, value_element(b, fragments->pieces, POLYS(number)),
                   value_element(b, fragments->registers, POLYS(set, number)),
                   !fragments->is_k_major, fragments->is_tall);
}

// Adds the products of one fragment of rows to `sums`, which may hold those of all the rows.
static void multiply_row(const Mma *mma, const Poly *set, const Poly *row, Memory *sums) {
  const Tile *tile = mma->pipeline.tile;
  Builder *b = tile->b;
  const Fragments *tall = &mma->sides[0], *wide = &mma->sides[1];
  fragments_multiply(b, tile->plan->format,
                     value_element(b, sums, sums == mma->totals ? POLYS(row) : NO_POLYS),
                     build_int(b, 0),
                     tall->pieces ? value_element(b, tall->pieces, POLYS(row))
                                  : value_element(b, tall->registers, POLYS(set, row)),
                     wide->pieces ? value_element(b, wide->pieces, NO_POLYS)
                                  : value_element(b, wide->registers, POLYS(set)));
}

static void multiply(const Engine *engine, const Tile *step, const Poly *slice, const Poly *set) {
  (void)slice;
  const Mma *mma = (const Mma *)engine;
  const Poly *row = build_slot(step->b, "row", mma->totals->dims[0]);
  build_for_slot(step->b, row);
  multiply_row(mma, set, row, mma->totals);
  build_end(step->b);
}

static void multiply_and_promote(const Engine *engine, const Tile *step, const Poly *slice,
                                 const Poly *set) {
  const Mma *mma = (const Mma *)engine;
  Builder *b = step->b;
  const Promotion *promotion = &mma->promotion;
  build_if(b, value_less(b, slice, build_int(b, 1)));
  promotion_begin_step(promotion, step->step);
  build_end(b);
  const Poly *number = build_slot(b, "fragment", mma->sides[1].count);
  build_for_slot(b, number);
  split_fragment(step, &mma->sides[1], set, number);
  build_end(b);
  Memory *latest = promotion_open(promotion, value_int(b, TYPE_F32, 0));
  split_fragment(step, &mma->sides[0], set, promotion->band);
  multiply_row(mma, set, promotion->band, latest);
  promotion_close(promotion, step, latest);
}

// With the whole step in registers, a band takes all its slices before it is promoted.
static void multiply_quarters_and_promote(const Engine *engine, const Tile *step,
                                          const Poly *buffer) {
  const Mma *mma = (const Mma *)engine;
  Builder *b = step->b;
  const Promotion *promotion = &mma->promotion;
  int slices = tile_role_points(step, ROLE_REDUCED) / step->plan->slice;
  const Poly *slice = build_slot(b, "slice", build_int(b, slices)), *set = build_int(b, 0);
  promotion_begin_step(promotion, step->step);
  load_quarters(engine, step, buffer);
  Memory *latest = promotion_open(promotion, value_int(b, TYPE_F32, 0));
  build_for_slot(b, slice);
  load(engine, step, buffer, slice, set);
  multiply_row(mma, set, promotion->band, latest);
  build_end(b);
  promotion_close(promotion, step, latest);
}

// ---- The kernel ----

static Corner place_lane(const Tile *tile, const Fragments *fragments) {
  const Poly *lane = poly_mod_int(tile->thread, WARP_SIZE);
  if (contract_takes_quarters(tile->plan))
    return (Corner){poly_div_int(lane, QUAD), poly_mod_int(lane, QUAD)};
  Matrix matrix = matrix_of(tile, fragments, NULL);
  return fragment_lane(&matrix, shape_of(tile, fragments), lane);
}

static Fragments declare_fragments(const Pipeline *pipeline, int number) {
  const Tile *tile = pipeline->tile;
  const ContractPlan *plan = tile->plan;
  Builder *b = tile->b;
  Arena *arena = builder_arena(b);
  const Operand *operand = &plan->operands.items[number];
  Fragments fragments = {.stage = &pipeline->stages[number],
                         .is_tall = operand->side == contract_tall_side(plan),
                         .is_k_major = operand_is_k_major(plan, operand)};
  bool is_rows = operand->side == ROLE_ROW;
  int points = contract_warp_points(plan, operand->side);
  int across = tile_role_points(tile, ROLE_COLUMN) / plan->warp_columns;
  const Poly *warp = poly_div_int(tile->thread, WARP_SIZE);
  warp = is_rows ? poly_div_int(warp, across) : poly_mod_int(warp, across);
  Corner lane = place_lane(tile, &fragments);
  fragments.side = build_index(b, is_rows ? "lane_row" : "lane_column",
                               poly_add(poly_mul_int(warp, points), lane.side));
  fragments.depth = build_index(b, operand_name(arena, operand, "depth"), lane.depth);
  fragments.count = build_int(b, points / FRAGMENT);
  PolyList dims = POLYS(build_int(b, pipeline->sets), fragments.count,
                        build_int(b, (int64_t)FRAGMENT_REGISTERS * elements_per_register(plan)));
  fragments.registers = build_registers(b, operand_name(arena, operand, "part"),
                                        is_packed(plan) ? TYPE_U32 : operand->type, dims, NULL);
  if (operands_are_emulated(&plan->operands))
    fragments.pieces = build_registers(
        b, operand_name(arena, operand, "pieces"), TYPE_U32,
        POLYS(fragments.count, build_int(b, operand->pieces), build_int(b, FRAGMENT_REGISTERS)),
        NULL);
  if (contract_takes_quarters(plan))
    fragments.quarters = stage_in_registers(tile, operand, points / HALF_FRAGMENT, fragments.side,
                                            HALF_FRAGMENT, fragments.depth, QUAD);
  return fragments;
}

static void store_results(const Mma *mma) {
  enum { PATCH_POINTS = 32 };
  const Tile *tile = mma->pipeline.tile;
  build_blank_line(tile->b);
  Results results = results_open(tile, PATCH_POINTS, false);
  results_store(tile, &results,
                registers_at(tile->b, mma->totals, results_number(tile, &results, -1)));
}

static const char *describe(const Lowering *lowering) {
  Arena *arena = lowering->plan->arena;
  const Tiling *tiling = &lowering->group->tiling;
  const ContractPlan *plan = lowering->group->contract;
  const TiledAxis *step = &tiling->items[plan->step_axis];
  return text_format(arena,
                     "A block of %d warps computes a tile of %s, and each warp %d x %d of it with "
                     "mma.sync. It walks %s in steps of %d, with %d in shared memory at once.",
                     plan->threads / WARP_SIZE, tiling_describe(arena, tiling, false),
                     plan->warp_rows, plan->warp_columns, step->symbol->name, step->block,
                     plan->stages);
}

void mma_lower(const Lowering *lowering) {
  Tile tile = tile_begin_placed(lowering, describe(lowering));
  const ContractPlan *plan = tile.plan;
  Builder *b = tile.b;
  int slices = tile.tiling->items[plan->step_axis].block / plan->slice;
  Mma mma = {.engine = {"slice", build_int(b, slices), load,
                        plan->step_scale ? multiply_and_promote : multiply, NULL},
             .pipeline = pipeline_create(&tile, slices, true)};
  if (contract_takes_quarters(plan)) {
    mma.engine.begin_step = load_quarters;
    mma.pipeline.sets = 1;
  }
  if (contract_takes_quarters(plan) && plan->step_scale)
    mma.engine = (Engine){.begin_step = multiply_quarters_and_promote};
  int tall = contract_tall_side(plan) == ROLE_COLUMN;
  for (int i = 0; i < 2; i++) mma.sides[i ^ tall] = declare_fragments(&mma.pipeline, i);
  Type type = tensor_cores_total_type(plan);
  PolyList dims = POLYS(mma.sides[0].count, poly_mul_int(mma.sides[1].count, 2), build_int(b, 4));
  mma.totals = build_registers(b, "total", type, dims, value_int(b, type, 0));
  if (plan->step_scale) mma.promotion = promotion_create(&tile, &mma.pipeline.steps, mma.totals);
  pipeline_run(&mma.pipeline, &mma.engine);
  promotion_recompute(&tile, &mma.pipeline.steps, mma.totals);
  if (plan->exchange.columns)
    results_exchange(&tile, mma.totals);
  else
    store_results(&mma);
  tile_end_placed(lowering, &tile);
}
