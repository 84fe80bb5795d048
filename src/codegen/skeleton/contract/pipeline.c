// The main loop over a ring of shared buffers.
//
// While a block multiplies one step, it copies the step STAGES - 1 ahead into the buffer that it
// finished with last. So one barrier a step is enough: it both publishes the next buffer and frees
// this one. The last slice is multiplied after that barrier, to hide the next step's first loads.
// A carried operand is loaded earlier still: as soon as the step before it has left the registers.
#include "codegen/skeleton/contract/pipeline.h"
#include "plan/choose/cost.h"

#include "base/integer.h"

static bool has_staging(const Pipeline *pipeline, Staging staging) {
  const OperandList *operands = &pipeline->tile->plan->operands;
  for (int i = 0; i < operands->count; i++)
    if (operands->items[i].staging == staging && !operands->items[i].is_fixed) return true;
  return false;
}

static bool stages_anything(const Pipeline *pipeline) {
  return has_staging(pipeline, STAGING_REGISTERS) || has_staging(pipeline, STAGING_ASYNC);
}

Pipeline pipeline_create(const Tile *tile, int slices, bool is_padded) {
  const ContractPlan *plan = tile->plan;
  Pipeline pipeline = {.tile = tile,
                       .stages = NEW_ARRAY(builder_arena(tile->b), Stage, plan->operands.count)};
  for (int i = 0; i < plan->operands.count; i++)
    if (plan->operands.items[i].staging != STAGING_NONE)
      pipeline.stages[i] = stage_create(tile, &plan->operands.items[i]);
  pipeline.steps = tile_steps(tile, is_padded);
  bool overlaps = plan->stages > 1 && plan->is_unrolled && slices % 2 == 0 &&
                  !has_staging(&pipeline, STAGING_NONE);
  pipeline.sets = overlaps ? 2 : 1;
  pipeline.awaits_copies = has_staging(&pipeline, STAGING_ASYNC);
  return pipeline;
}

// ---- Copies ----

// One step's operands, on their way to a buffer.
typedef struct {
  Tile step;
  const Poly *buffer;
  const Value *is_needed;
  Scope **loaded;    // by operand
  const Poly *later; // the step to carry once this one is stored, or null
} Transfer;

// Starts the loads into registers. With `has_carried`, those of carried operands began already.
static Transfer transfer_begin(const Pipeline *pipeline, const Tile *step, const Poly *buffer,
                               const Value *is_needed, bool has_carried) {
  const OperandList *operands = &step->plan->operands;
  Transfer transfer = {*step, buffer, is_needed,
                       NEW_ARRAY(builder_arena(step->b), Scope *, operands->count), NULL};
  for (int i = 0; i < operands->count; i++)
    if (has_carried && operands->items[i].is_carried)
      transfer.loaded[i] = stage_carried(step, &pipeline->stages[i]);
    else if (operands->items[i].staging == STAGING_REGISTERS)
      transfer.loaded[i] = stage_load(step, &pipeline->stages[i]);
  return transfer;
}

// Past the end it fetches the last step again, or zeros. A branch around the loads would split the
// loop for the instruction scheduler.
static Tile step_to_fetch(const Pipeline *pipeline, const Poly *number, const char *prefix) {
  const Steps *steps = &pipeline->steps;
  if (!value_is_true(value_less(pipeline->tile->b, number, steps->end)))
    number = poly_min(number, poly_add_int(steps->end, -1));
  return tile_at_step(pipeline->tile, steps, number, prefix);
}

static Transfer transfer_step(const Pipeline *pipeline, const Poly *number, const Poly *buffer,
                              bool is_in_loop) {
  Tile step = step_to_fetch(pipeline, number, is_in_loop ? "next_" : "first_");
  const Value *is_needed = value_less(step.b, number, pipeline->steps.end);
  Transfer transfer = transfer_begin(pipeline, &step, buffer, is_needed, is_in_loop);
  if (is_in_loop) transfer.later = poly_add_int(number, 1);
  return transfer;
}

static void carry(const Pipeline *pipeline, const Poly *number, const char *prefix) {
  Tile step = step_to_fetch(pipeline, number, prefix);
  for (int i = 0; i < step.plan->operands.count; i++)
    if (step.plan->operands.items[i].is_carried) stage_carry(&step, &pipeline->stages[i]);
}

static void transfer_share(const Pipeline *pipeline, const Transfer *transfer, const Poly *turn,
                           const Poly *turns) {
  const OperandList *operands = &pipeline->tile->plan->operands;
  for (int i = 0; i < operands->count; i++)
    if (operands->items[i].staging == STAGING_ASYNC)
      stage_copy_async(&transfer->step, &pipeline->stages[i], transfer->buffer, transfer->is_needed,
                       turn, turns);
}

static void commit(const Pipeline *pipeline) {
  if (pipeline->awaits_copies)
    build_call(pipeline->tile->b, "hd_commit_copies", NO_POLYS, NO_VALUES);
}

static void transfer_at_once(const Pipeline *pipeline, const Transfer *transfer) {
  Builder *b = pipeline->tile->b;
  transfer_share(pipeline, transfer, build_int(b, 0), build_int(b, 1));
  commit(pipeline);
}

static void transfer_end(const Pipeline *pipeline, const Transfer *transfer) {
  for (int i = 0; i < pipeline->tile->plan->operands.count; i++)
    if (transfer->loaded[i])
      stage_store(&transfer->step, &pipeline->stages[i], transfer->loaded[i], transfer->buffer);
  if (transfer->later) carry(pipeline, transfer->later, "later_");
}

// Makes every step but the `pending` latest visible to the whole block.
static void publish(const Pipeline *pipeline, int pending) {
  Builder *b = pipeline->tile->b;
  if (pipeline->awaits_copies)
    build_call(b, "hd_wait_copies", POLYS(build_int(b, pending)), NO_VALUES);
  build_barrier(b);
}

// With `awaits_readers`, the block may still be reading the buffer.
static void fill_only_buffer(const Pipeline *pipeline, const Tile *step, bool awaits_readers) {
  if (!stages_anything(pipeline)) return;
  Transfer transfer = transfer_begin(pipeline, step, build_int(step->b, 0),
                                     value_int(step->b, TYPE_BOOL, true), false);
  if (awaits_readers) build_barrier(step->b);
  transfer_at_once(pipeline, &transfer);
  transfer_end(pipeline, &transfer);
  publish(pipeline, 0);
}

void pipeline_stage_now(const Pipeline *pipeline, const Tile *step) {
  fill_only_buffer(pipeline, step, true);
}

void pipeline_stage_before(const Pipeline *pipeline, const Tile *step, Pipeline *next) {
  build_if(step->b, value_less(step->b, next->steps.first, next->steps.end));
  Transfer transfer = transfer_begin(pipeline, step, build_int(step->b, 0),
                                     value_int(step->b, TYPE_BOOL, true), false);
  transfer_at_once(pipeline, &transfer);
  transfer_end(pipeline, &transfer);
  build_end(step->b);
  next->awaits_copies |= pipeline->awaits_copies;
}

// ---- Loops ----

static const Poly *open_slices(const Tile *step, const Engine *engine) {
  Builder *b = step->b;
  return build_for(b, engine->slice_name, build_int(b, 0), engine->slices, build_int(b, 1),
                   step->plan->is_unrolled ? UNROLL_FULLY : UNROLL_NEVER);
}

static void multiply_step(const Tile *step, const Engine *engine, const Poly *buffer) {
  if (engine->begin_step) engine->begin_step(engine, step, buffer);
  if (!engine->slices) return;
  const Poly *slice = open_slices(step, engine), *set = build_int(step->b, 0);
  engine->load(engine, step, buffer, slice, set);
  engine->multiply(engine, step, slice, set);
  build_end(step->b);
}

// Of many steps nvcc unrolls only a few, and then spills what it has hoisted out of the loop.
static bool can_unroll_steps(const Pipeline *pipeline) {
  return poly_interval(poly_sub(pipeline->steps.end, pipeline->steps.first)).high <=
         MEASURED.unrolled_steps;
}

static const Poly *open_steps(const Pipeline *pipeline) {
  Builder *b = pipeline->tile->b;
  const ContractPlan *plan = pipeline->tile->plan;
  int unroll = stages_anything(pipeline) ? UNROLL_NEVER : UNROLL_AUTO;
  if (contract_gathers(plan) && plan->split == 1 && !plan->end && can_unroll_steps(pipeline))
    unroll = UNROLL_FULLY;
  return build_for(b, "step", pipeline->steps.first, pipeline->steps.end, build_int(b, 1), unroll);
}

// If no ragged step has used the buffer, this is the textbook's load, barrier, multiply, barrier.
static void run_unbuffered(const Pipeline *pipeline, const Engine *engine) {
  bool is_only_loop = pipeline->tile->plan->pads_steps;
  Tile step = tile_at_step(pipeline->tile, &pipeline->steps, open_steps(pipeline), "");
  fill_only_buffer(pipeline, &step, !is_only_loop);
  multiply_step(&step, engine, build_int(step.b, 0));
  if (is_only_loop) build_barrier(step.b);
  build_end(step.b);
}

static const Poly *buffer_of(const Pipeline *pipeline, const Poly *number) {
  const Tile *tile = pipeline->tile;
  return poly_mod(number, build_constant(tile->b, "STAGES", tile->plan->stages));
}

static void fill_ring(const Pipeline *pipeline, const Engine *engine) {
  const Tile *tile = pipeline->tile;
  Builder *b = tile->b;
  const Poly *zero = build_int(b, 0), *first = pipeline->steps.first;
  const Poly *ahead = build_for(b, "ahead", zero, build_int(b, tile->plan->stages - 1),
                                build_int(b, 1), UNROLL_NEVER);
  const Poly *number = poly_add(first, ahead);
  Transfer transfer = transfer_step(pipeline, number, buffer_of(pipeline, number), false);
  transfer_at_once(pipeline, &transfer);
  transfer_end(pipeline, &transfer);
  build_end(b);
  carry(pipeline, poly_add_int(first, tile->plan->stages - 1), "coming_");
  publish(pipeline, tile->plan->stages - 2);
  if (pipeline->sets == 2) engine->load(engine, tile, buffer_of(pipeline, first), zero, zero);
}

// The buffers that a step multiplies and fills, and the one that the next step multiplies.
typedef struct {
  const Poly *now, *spare, *next;
} Buffers;

static const Poly *wrapped(Builder *b, const char *name, const Value *wraps, const Poly *if_so,
                           const Poly *otherwise, const Poly *last) {
  return build_index_from(b, name,
                          value_select(b, wraps, value_index(b, if_so), value_index(b, otherwise)),
                          build_int(b, 0), last);
}

// A remainder is slow unless it is by a power of two, so other rings keep a `cursor`.
static Buffers name_buffers(const Pipeline *pipeline, const Poly *step, const Value *cursor) {
  Builder *b = pipeline->tile->b;
  int stages = pipeline->tile->plan->stages;
  Buffers buffers;
  if (!cursor) {
    buffers.spare = build_index(b, "spare", buffer_of(pipeline, poly_add_int(step, stages - 1)));
    buffers.now = build_index(b, "buffer", buffer_of(pipeline, step));
    buffers.next = stages == 2 ? buffers.spare : buffer_of(pipeline, poly_add_int(step, 1));
    return buffers;
  }
  const Poly *zero = build_int(b, 0), *last = poly_add_int(build_constant(b, "STAGES", stages), -1);
  const Poly *now = buffers.now = build_index_from(b, "buffer", cursor, zero, last);
  buffers.spare =
      wrapped(b, "spare", value_less(b, now, build_int(b, 1)), last, poly_add_int(now, -1), last);
  buffers.next = wrapped(b, "next_buffer", value_less(b, poly_add_int(last, -1), now), zero,
                         poly_add_int(now, 1), last);
  build_store(b, cursor, value_cast(b, value_index(b, buffers.next), TYPE_I32));
  return buffers;
}

static void multiply_overlapped(const Pipeline *pipeline, const Engine *engine, const Tile *step,
                                Buffers buffers, const Transfer *transfer) {
  Builder *b = step->b;
  const Poly *slice = open_slices(step, engine), *next = poly_add_int(slice, 1);
  transfer_share(pipeline, transfer, slice, engine->slices);
  // The stores go one slice before the barrier, so that they have landed when it comes.
  build_if(b, value_binary(b, OP_EQUAL, value_index(b, slice),
                           value_index(b, poly_add_int(engine->slices, -2))));
  transfer_end(pipeline, transfer);
  build_end(b);
  build_if(b, value_less(b, next, engine->slices));
  engine->load(engine, step, buffers.now, next, poly_mod_int(next, 2));
  build_else(b);
  commit(pipeline);
  publish(pipeline, step->plan->stages - 2);
  engine->load(engine, step, buffers.next, build_int(b, 0), build_int(b, 0));
  build_end(b);
  engine->multiply(engine, step, slice, poly_mod_int(slice, 2));
  build_end(b);
}

static void run_buffered(const Pipeline *pipeline, const Engine *engine) {
  const Tile *tile = pipeline->tile;
  Builder *b = tile->b;
  build_if(b, value_less(b, pipeline->steps.first, pipeline->steps.end));
  fill_ring(pipeline, engine);
  build_blank_line(b);
  const Value *first =
      value_cast(b, value_index(b, buffer_of(pipeline, pipeline->steps.first)), TYPE_I32);
  const Value *cursor =
      int_is_power_of_two(tile->plan->stages) ? NULL : build_cursor(b, "cursor", first);
  build_comment(b, "Each step multiplies one buffer while it fills another.");
  const Poly *number = open_steps(pipeline);
  const Poly *ahead = poly_add_int(number, tile->plan->stages - 1);
  Buffers buffers = name_buffers(pipeline, number, cursor);
  Transfer transfer = transfer_step(pipeline, ahead, buffers.spare, true);
  Tile step = tile_at_step(tile, &pipeline->steps, number, "");
  if (pipeline->sets == 2) {
    multiply_overlapped(pipeline, engine, &step, buffers, &transfer);
  } else {
    transfer_at_once(pipeline, &transfer);
    multiply_step(&step, engine, buffers.now);
    transfer_end(pipeline, &transfer);
    publish(pipeline, tile->plan->stages - 2);
  }
  build_end(b);
  if (pipeline->awaits_copies) build_call(b, "hd_wait_copies", POLYS(build_int(b, 0)), NO_VALUES);
  build_end(b);
}

void pipeline_run(const Pipeline *pipeline, const Engine *engine) {
  build_blank_line(pipeline->tile->b);
  if (pipeline->tile->plan->stages == 1)
    run_unbuffered(pipeline, engine);
  else
    run_buffered(pipeline, engine);
}
