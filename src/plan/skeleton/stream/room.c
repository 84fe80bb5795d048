// What a stream's tiles take of a multiprocessor, and what they leave room for.
#include "base/integer.h"
#include "plan/skeleton/stream/steps.h"

// ---- Tiles ----

int stream_scored_keys(const StreamPlan *stream) {
  return (int)int_round_up(stream->keys_per_step, stream->unit == UNIT_WGMMA ? STREAM_PANEL : 1);
}

int stream_tile_points(const StreamPlan *stream, const StreamOperand *operand) {
  if (operand->depth.symbol)
    return (int)int_round_up(poly_interval(operand->depth.extent).high, FRAGMENT);
  if (!operand->is_walked) return stream->rows;
  return operand->in_first || operand->is_transposed ? stream_scored_keys(stream)
                                                     : stream->keys_per_step;
}

int stream_depth(const StreamPlan *stream, int operand) {
  return (int)int_round_up(poly_interval(stream->operands.items[operand].across.extent).high,
                           FRAGMENT);
}

int stream_warps(const StreamPlan *stream) {
  return stream->rows / STREAM_WARP_ROWS * stream->teams;
}

int stream_team_columns(const StreamPlan *stream, const StreamSum *sum) {
  return stream->operands.items[sum->values].width / stream->teams;
}

static int count_second_products(const StreamPlan *stream) {
  int count = 0;
  for (int i = 0; i < stream->sums.count; i++) count += stream->sums.items[i].values >= 0;
  return count;
}

int stream_threads(const StreamPlan *stream) {
  return stream_warps(stream) * WARP_SIZE + (stream->unit == UNIT_WGMMA ? WARPGROUP_THREADS : 0);
}

// ---- Shared memory and registers ----

static int64_t tile_bytes(const StreamPlan *stream, int lines, int width, Type type) {
  return (int64_t)lines *
         (width * type_bytes(type) + (stream->unit == UNIT_WGMMA ? 0 : STREAM_PAD_BYTES));
}

static int64_t operand_bytes(const StreamPlan *stream, const StreamOperand *operand) {
  int points = stream_tile_points(stream, operand);
  Type type = operand->term->type;
  return (operand->is_walked ? stream->stages : stream->row_stages) *
         (operand->is_transposed ? tile_bytes(stream, operand->width, points, type)
                                 : tile_bytes(stream, points, operand->width, type));
}

int64_t stream_shared_bytes(const StreamPlan *stream) {
  enum { BARRIER_BYTES = 256, SLOT_BARRIER_BYTES = 16 };
  int64_t bytes = 0;
  for (int i = 0; i < stream->operands.count; i++)
    bytes += operand_bytes(stream, &stream->operands.items[i]);
  for (int i = 0; i < stream->key_terms.count; i++)
    bytes += (int64_t)stream->stages * stream->keys_per_step *
             type_bytes(stream->key_terms.items[i]->type);
  if (stream->unit == UNIT_SIMT)
    bytes += count_second_products(stream) *
             tile_bytes(stream, stream->rows, stream->keys_per_step, stream_type(stream));
  if (stream->unit != UNIT_WGMMA) return bytes;
  if (stream->has_boxes) bytes += result_boxes_bytes(stream_warps(stream));
  return bytes + BARRIER_BYTES +
         (int64_t)stream->stages * SLOT_BARRIER_BYTES *
             (stream->operands.count - !stream->key_terms.count);
}

// Weights that are packed as they are made take the place of the products.
int stream_registers(const StreamPlan *stream) {
  int keys = stream->keys_per_step, seconds = count_second_products(stream);
  int in_step = (int)int_max(stream->firsts.count, seconds) * keys / 2, at_end = 0, lasting = 0;
  if (stream->overlaps) in_step += seconds * keys / 4;
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].values >= 0)
      lasting += stream_team_columns(stream, &stream->sums.items[i]) / 2;
  for (int i = 0; i < stream->operands.count; i++)
    if (stream_holds(stream, i)) lasting += stream_depth(stream, i) / 4;
  for (int i = 0; i < stream->row_products.count; i++)
    at_end += stream->operands.items[stream->row_products.items[i].matrix].width / 2;
  return (lasting + (int)int_max(in_step, at_end)) * type_bytes(stream_type(stream)) / 4;
}

int stream_spilled_registers(const StreamPlan *stream) {
  int extra =
      (stream->holds_rows + (stream->visits.mask != NULL)) * MEASURED.stream.extra_registers;
  int most = stream->consumer_registers
                 ? stream->consumer_registers - MEASURED.stream.other_registers
                 : MEASURED.stream.fragment_registers;
  return (int)int_max(stream_registers(stream) + extra - most, 0);
}

const char *stream_check_tiles(const Plan *plan, const StreamPlan *stream) {
  const char *row = stream->row.symbol->name;
  const char *key = stream->key.symbol->name;
  int keys = stream->keys_per_step;
  if (stream->unit == UNIT_WGMMA && !stream_wgmma_takes_tile(stream->rows * stream->teams, keys))
    return text_format(
        plan->arena,
        "wgmma streams 64, 128 or 192 of %s and a multiple of 16 up to 128 of %s, not %d and %d",
        row, key, stream->rows, keys);
  if (stream->rows % STREAM_WARP_ROWS || keys % FRAGMENT)
    return text_format(plan->arena,
                       "a stream's block covers multiples of 16 of %s and %s, not %d and %d", row,
                       key, stream->rows, keys);
  if (stream->stages < 2 && stream->unit != UNIT_WGMMA) return "a stream needs at least 2 stages";
  int registers = stream_registers(stream);
  if (registers > MEASURED.stream.fragment_registers)
    return text_format(plan->arena, "needs %d registers for its scores and sums; the most is %d",
                       registers, MEASURED.stream.fragment_registers);
  return plan_check_block(plan, stream_threads(stream), stream_shared_bytes(stream));
}

// ---- The pipeline of wgmma ----

bool stream_shares_operand(const StreamPlan *stream) {
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].in_first && stream->operands.items[i].in_second) return true;
  return false;
}

static bool fits(const Target *target, const StreamPlan *stream) {
  return stream_shared_bytes(stream) <= target->shared_per_block &&
         !stream_spilled_registers(stream);
}

// Each of these gains, if there is still room for it. A tile that both products read is held for
// two steps when they overlap, so it takes a third slot to fill. A block that takes tile after tile
// fetches the next one's rows early, once they are in registers or else into a second slot.
void stream_fill_room(const Target *target, StreamPlan *stream) {
  int groups = stream_warps(stream) * WARP_SIZE / WARPGROUP_THREADS;
  int kept = groups > 2 ? MEASURED.stream.lean_producer_registers : PRODUCER_REGISTERS;
  stream->consumer_registers = wgmma_consumer_registers(target, 1, groups, kept);
  stream->producer_registers = stream->consumer_registers ? kept : 0;
  stream->has_boxes = stream->split == 1;
  if (stream_shared_bytes(stream) > target->shared_per_block) stream->has_boxes = false;
  stream->overlaps =
      count_second_products(stream) && stream->stages > 1 + stream_shares_operand(stream);
  if (!fits(target, stream)) stream->overlaps = false;
  stream->holds_rows = true;
  if (!fits(target, stream)) stream->holds_rows = false;
  stream->row_stages = stream->resident_blocks && !stream->holds_rows ? 2 : 1;
  if (stream_shared_bytes(stream) > target->shared_per_block) stream->row_stages = 1;
}
