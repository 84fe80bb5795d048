// Describes a stream's operands as a contraction's, so that on `mma` and `simt` it shares that
// skeleton's staging and pipeline. The rows' operands make one contraction of a single step, and
// the keys' another, which walks the keys.
#include "plan/skeleton/stream/steps.h"

enum { LINE_AXIS };

static int add_axis(Arena *arena, Stager *stager, const Symbol *name, Axis axis, int block,
                    Role role) {
  Dimension dimension = {role, .parts = {0}};
  LIST_PUSH(arena, &dimension.parts, axis);
  LIST_PUSH(arena, &stager->contract.dimensions, dimension);
  LIST_PUSH(arena, &stager->tiling,
            (TiledAxis){name, axis.extent, role == ROLE_REDUCED, .block = block});
  return stager->tiling.count - 1;
}

static void add_conditions(Operand *operand, const StreamOperand *own) {
  if (own->paged) {
    operand->read = own->paged->read;
    operand->guard = own->paged->guard;
    operand->lookups = own->paged->lookups;
  }
  if (!own->guard) return;
  operand->guard = operand->guard ? term_binary(OP_AND, operand->guard, own->guard) : own->guard;
  operand->term = term_select(own->guard, own->term, term_int(own->term->terms, operand->type, 0));
}

// Each operand has axes of its own, since two may pad one index to different widths.
static int add_own_axis(Arena *arena, Stager *stager, Axis axis, int block, int operand) {
  const char *name = text_format(arena, "%s_%d", axis.symbol->name, operand);
  return add_axis(arena, stager, axis_create(name, axis.extent).symbol, axis, block, ROLE_COLUMN);
}

static void add_operand(Arena *arena, StreamPlan *stream, Stager *stager, int number) {
  StreamOperand *own = &stream->operands.items[number];
  int across = add_own_axis(arena, stager, own->across, own->width, number);
  int down = LINE_AXIS, bytes = type_bytes(own->term->type);
  if (own->depth.symbol)
    down = add_own_axis(arena, stager, own->depth, stream_tile_points(stream, own), number);
  Operand operand = {own->term,
                     own->name,
                     .type = own->term->type,
                     .staging = own->is_async ? STAGING_ASYNC : STAGING_REGISTERS,
                     .pad = STREAM_PAD_BYTES / bytes,
                     .run = own->is_async ? WIDEST_ACCESS / bytes : 1,
                     .packing = 1,
                     .read = own->is_async ? own->term : NULL,
                     .is_zero_filled = true};
  add_conditions(&operand, own);
  LIST_PUSH(arena, &operand.across, own->is_transposed ? down : across);
  LIST_PUSH(arena, &operand.down, own->is_transposed ? across : down);
  LIST_PUSH(arena, &operand.copy_order, operand.across.items[0]);
  LIST_PUSH(arena, &operand.copy_order, operand.down.items[0]);
  LIST_PUSH(arena, &stager->contract.operands, operand);
}

void stream_add_stagers(Streamer *streamer) {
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
