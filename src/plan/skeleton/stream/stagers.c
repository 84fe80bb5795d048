// Describes a stream's operands as a contraction's, so that both are staged by the same code. On
// wgmma each has a window. Otherwise the rows' operands make one contraction of a single step, and
// the keys' another, which walks the keys.
#include "plan/analysis/rows.h"
#include "plan/skeleton/contract/contraction.h"
#include "plan/skeleton/stream/steps.h"

enum { LINE_AXIS };

Operand stream_plan_copy(Plan *plan, const Term *term, const Term *guard, Axis along) {
  Operand copy = {term,
                  .type = term->type,
                  .staging = STAGING_REGISTERS,
                  .run = 1,
                  .packing = 1,
                  .pad = STREAM_PAD_BYTES / type_bytes(term->type),
                  .is_zero_filled = true};
  Operand async = copy;
  operand_find_read(&async);
  if (guard) {
    copy.term = term_select(guard, term, term_int(term->terms, term->type, 0));
    async.guard = async.guard ? term_binary(OP_AND, async.guard, guard) : guard;
  }
  async.staging = STAGING_ASYNC;
  async.run = async.guard && async.guard->has_check ? 0 : operand_async_run(plan, &async, &along);
  return async.run ? async : copy;
}

// ---- By threads ----

static int add_axis(Arena *arena, Stager *stager, const Symbol *name, Axis axis, int block,
                    Role role) {
  Dimension dimension = {role, .parts = {0}};
  LIST_PUSH(arena, &dimension.parts, axis);
  LIST_PUSH(arena, &stager->contract.dimensions, dimension);
  LIST_PUSH(arena, &stager->tiling,
            (TiledAxis){name, axis.extent, role == ROLE_REDUCED, .block = block});
  return stager->tiling.count - 1;
}

// Each operand has axes of its own, since two may pad one index to different widths.
static int add_own_axis(Arena *arena, Stager *stager, Axis axis, int block, int operand) {
  const char *name = text_format(arena, "%s_%d", axis.symbol->name, operand);
  return add_axis(arena, stager, axis_create(name, axis.extent).symbol, axis, block, ROLE_COLUMN);
}

static void add_operand(Arena *arena, StreamPlan *stream, Stager *stager, int number) {
  StreamOperand *own = &stream->operands.items[number];
  int across = add_own_axis(arena, stager, own->across, own->width, number);
  int down = LINE_AXIS;
  if (own->depth.symbol)
    down = add_own_axis(arena, stager, own->depth, stream_tile_points(stream, own), number);
  Operand operand = own->copy;
  LIST_PUSH(arena, &operand.across, own->is_transposed ? down : across);
  LIST_PUSH(arena, &operand.down, own->is_transposed ? across : down);
  LIST_PUSH(arena, &operand.copy_order, operand.across.items[0]);
  LIST_PUSH(arena, &operand.copy_order, operand.down.items[0]);
  LIST_PUSH(arena, &stager->contract.operands, operand);
}

static void add_stagers(Streamer *streamer) {
  Arena *arena = streamer->plan->arena;
  StreamPlan *stream = streamer->stream;
  Stager *rows = &stream->row_stager, *keys = &stream->key_stager;
  rows->contract = (ContractPlan){stream->unit, .step_axis = LINE_AXIS, .split = 1,
                                  .threads = stream_warps(stream) * WARP_SIZE, .stages = 1};
  keys->contract = rows->contract;
  keys->contract.stages = stream->stages;
  add_axis(arena, rows, stream->row.symbol, stream->row, stream->rows, ROLE_REDUCED);
  add_axis(arena, keys, stream->key.symbol, stream->key, stream->keys_per_step, ROLE_REDUCED);
  for (int i = 0; i < stream->operands.count; i++) {
    StreamOperand *operand = &stream->operands.items[i];
    add_operand(arena, stream, operand->is_walked ? keys : rows, i);
  }
}

// ---- By the tensor memory accelerator ----

static Tiling tiling_over(Arena *arena, Axis across, Axis line) {
  Tiling tiling = {0};
  LIST_PUSH(arena, &tiling, (TiledAxis){.symbol = across.symbol, .extent = across.extent});
  LIST_PUSH(arena, &tiling, (TiledAxis){.symbol = line.symbol, .extent = line.extent});
  return tiling;
}

static void add_window(Plan *plan, const StreamPlan *stream, StreamOperand *operand) {
  Tiling tiling = tiling_over(plan->arena, operand->across, stream_line_axis(stream, operand));
  bool turns = operand->is_transposed;
  int box[] = {STREAM_PANEL, turns ? operand->width : stream_tile_points(stream, operand)};
  operand->copy.staging = STAGING_TMA;
  operand->copy.window = window_create(plan, &tiling, operand->copy.read,
                                       &LIST_OF(AxisNumbers, int, turns, !turns), box, true);
}

// Its points past an edge are computed too, so it must read nothing from memory.
static void add_result_window(Plan *plan, const StreamPlan *stream, StreamResult *result) {
  if (!result->column.symbol || term_reads_memory(result->effect->operands.items[0])) return;
  Tiling tiling = tiling_over(plan->arena, result->column, stream->row);
  result->window =
      window_for_results(plan, &tiling, result->effect, &LIST_OF(AxisNumbers, int, 0, 1),
                         (int[]){STREAM_PANEL, RESULT_BOX_ROWS});
}

void stream_add_stagers(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  if (stream->unit != UNIT_WGMMA) {
    add_stagers(streamer);
    return;
  }
  for (int i = 0; i < stream->operands.count; i++)
    add_window(streamer->plan, stream, &stream->operands.items[i]);
  for (int i = 0; i < stream->results.count && stream->has_boxes; i++)
    add_result_window(streamer->plan, stream, &stream->results.items[i]);
}
