// The `resident` kernel: its blocks, its loops, and the barriers between their steps.
#include "codegen/skeleton/resident/parts.h"

typedef struct {
  const ResidentPlan *resident;
  const Value **halves;            // the variable for each of the plan's turns
  const Value *arrivals, *awaited; // of a grid's barrier
} Runner;

static void meet(Builder *b, const Runner *runner, Barrier barrier) {
  if (barrier == BARRIER_BLOCK) build_barrier(b);
  if (barrier != BARRIER_SPREAD) return;
  if (runner->resident->is_cluster)
    build_call(b, "hd_cluster_sync", NO_POLYS, NO_VALUES);
  else
    build_call(b, "hd_grid_sync", NO_POLYS, VALUES(runner->arrivals, runner->awaited));
}

static void run_step(Scope *outer, const Runner *runner, const StepTile *tile) {
  Builder *b = scope_builder(outer);
  Scope *scope = scope_child(outer);
  build_blank_line(b);
  build_comment(b, "%s.", tile->step->name);
  for (int i = 0; i < runner->resident->turns.count; i++) {
    const Symbol *turn = runner->resident->turns.items[i];
    const Value *half = runner->halves[i];
    if (turn == tile->step->turn)
      build_store(b, half, value_binary(b, OP_BIT_XOR, half, value_int(b, TYPE_I32, 1)));
    scope_bind_index(scope, turn, build_index_from(b, "half", half, turn->low, turn->high));
  }
  step_lower(scope, tile);
}

// ---- Loops ----

static void run_loop(Scope *outer, const Runner *runner, const ResidentStep *step);

static void run(Scope *scope, const Runner *runner, const StepTile *tile) {
  if (tile->step->loop)
    run_loop(scope, runner, tile->step);
  else
    run_step(scope, runner, tile);
}

// Prefetches stand beside the last step, where they are least likely to hold up the others.
static void run_body(Scope *scope, const Runner *runner, const StepTile *tiles, int count) {
  for (int i = 0; i < count; i++) {
    meet(scope_builder(scope), runner, tiles[i].step->barrier);
    for (int n = 0; n < count && i == count - 1; n++)
      operands_prefetch(scope, &tiles[n], runner->resident->threads);
    run(scope, runner, &tiles[i]);
  }
}

static void run_loop(Scope *outer, const Runner *runner, const ResidentStep *step) {
  Builder *b = scope_builder(outer);
  const Task *loop = step->loop;
  StepTile *tiles = NEW_ARRAY(builder_arena(b), StepTile, step->body.count);
  for (int i = 0; i < step->body.count; i++) {
    tiles[i] = tile_create(b, step->body.items[i], loop);
    operands_start(outer, &tiles[i]);
  }
  Scope *scope = scope_child(outer);
  scope_bind_index(scope, loop->counter,
                   build_for(b, loop->counter->name, scope_poly(outer, loop->start),
                             scope_poly(outer, loop->end), build_int(b, 1), UNROLL_NEVER));
  build_while(b, step->goes_on ? lower_term(scope, step->goes_on) : value_int(b, TYPE_BOOL, true));
  run_body(scope, runner, tiles, step->body.count);
  meet(b, runner, step->last_barrier);
  build_end(b);
  build_end(b);
}

// ---- The kernel ----

static void find_block(Scope *scope, const Cuts *cuts) {
  Builder *b = scope_builder(scope);
  const Poly *number = build_block_index(b, 0);
  for (int i = cuts->count - 1; i >= 0; i--) {
    Cut cut = cuts->items[i];
    const Poly *place = i ? poly_mod(number, cut.blocks) : number;
    scope_bind_index(scope, cut.block,
                     build_share(b, cut.block->name, place, cut.blocks, build_block_index(b, 0)));
    number = poly_div(number, cut.blocks);
  }
}

// Threads read what others have stored, so no such array may be `__restrict__`.
static void declare_memory(Scope *scope, const Group *group) {
  Builder *b = scope_builder(scope);
  for (int i = 0; i < group->resident->on_chip.count; i++) {
    const Tensor *tensor = group->resident->on_chip.items[i];
    scope_bind_memory(scope, tensor,
                      build_shared(b, tensor->name, tensor->type,
                                   POLYS(tensor_elements(builder_algebra(b), tensor)),
                                   WIDEST_ACCESS));
  }
  for (int i = 0; i < group->scratch.count; i++)
    scope_memory(scope, group->scratch.items[i])->may_alias = true;
  for (int i = 0; i < group->tasks.count; i++) {
    const Tensor *target = task_target(group->tasks.items[i]);
    if (!target->is_local) scope_memory(scope, target)->may_alias = true;
  }
}

static Runner runner_create(Scope *scope, const ResidentPlan *resident) {
  Builder *b = scope_builder(scope);
  Runner runner = {resident,
                   .halves = NEW_ARRAY(builder_arena(b), const Value *, resident->turns.count)};
  for (int i = 0; i < resident->turns.count; i++)
    runner.halves[i] = build_variable(b, "posted", TYPE_I32, value_int(b, TYPE_I32, 0));
  if (!resident->arrivals) return runner;
  runner.arrivals = value_address(b, scope_element(scope, resident->arrivals, NULL));
  runner.awaited = build_variable(b, "awaited", TYPE_U32, value_int(b, TYPE_U32, 0));
  return runner;
}

void resident_lower(const Lowering *lowering) {
  const ResidentPlan *resident = lowering->group->resident;
  const Poly *blocks = poly_int(lowering->plan->algebra, 1);
  for (int i = 0; i < resident->cuts.count; i++)
    blocks = poly_mul(blocks, resident->cuts.items[i].blocks);
  if (resident->arrivals) lowering_zero(lowering, resident->arrivals);
  Scope *scope = lowering_begin_kernel(
      lowering,
      (KernelShape){.comment = "The whole loop runs here, with barriers between its steps.",
                    .grid = {blocks},
                    .block = {resident->threads},
                    .min_blocks = 1,
                    .cluster = resident->is_cluster ? resident->spread : 1,
                    .is_cooperative = !resident->is_cluster});
  Builder *b = scope_builder(scope);
  find_block(scope, &resident->cuts);
  declare_memory(scope, lowering->group);
  Runner runner = runner_create(scope, resident);
  for (int i = 0; i < resident->steps.count; i++) {
    StepTile tile = tile_create(b, resident->steps.items[i], NULL);
    meet(b, &runner, tile.step->barrier);
    run(scope, &runner, &tile);
  }
  lowering_end_kernel(lowering, scope);
}
