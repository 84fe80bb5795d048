// A stream's tiles and split. The numbers were measured on an H100.

#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

enum {
  MOST_REGISTER_BYTES = 4 * 208, // for a thread's scores, weights and sums together
  LEAST_STEPS_IN_PART = 8,
  MOST_PARTS = 64,
  TALL_ROWS = 2048,  // enough that a ragged tile of 192 wastes little
  PAIRED_ROUNDS = 8, // enough that a last round with idle multiprocessors does
};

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

int stream_count_second_products(const StreamPlan *stream) {
  int count = 0;
  for (int i = 0; i < stream->sums.count; i++) count += stream->sums.items[i].values >= 0;
  return count;
}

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

static int64_t shared_bytes(const StreamPlan *stream) {
  enum { BARRIER_BYTES = 256, SLOT_BARRIER_BYTES = 16 };
  int64_t bytes = 0;
  for (int i = 0; i < stream->operands.count; i++)
    bytes += operand_bytes(stream, &stream->operands.items[i]);
  for (int i = 0; i < stream->key_terms.count; i++)
    bytes += (int64_t)stream->stages * stream->keys_per_step *
             type_bytes(stream->key_terms.items[i]->type);
  if (stream->unit == UNIT_SIMT)
    bytes += stream_count_second_products(stream) *
             tile_bytes(stream, stream->rows, stream->keys_per_step, stream_type(stream));
  if (stream->unit != UNIT_WGMMA) return bytes;
  return bytes + BARRIER_BYTES +
         (int64_t)stream->stages * SLOT_BARRIER_BYTES *
             (stream->operands.count - !stream->key_terms.count);
}

// For a thread's products, weights and sums. Weights that are packed as they are made take the
// place of the products.
static int64_t register_bytes(const StreamPlan *stream, bool overlaps) {
  int keys = stream->keys_per_step, seconds = stream_count_second_products(stream);
  int64_t count = int_max(stream->firsts.count, seconds) * keys / 2;
  int64_t sums = 0;
  if (overlaps || stream->softmax) count += seconds * keys / 4;
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].values >= 0)
      sums += stream_team_columns(stream, &stream->sums.items[i]) / 2;
  int64_t at_end = 0;
  for (int i = 0; i < stream->row_products.count; i++)
    at_end += stream->operands.items[stream->row_products.items[i].matrix].width / 2;
  return (sums + int_max(count, at_end)) * type_bytes(stream_type(stream));
}

static int threads_of(const StreamPlan *stream) {
  return stream_warps(stream) * WARP_SIZE + (stream->unit == UNIT_WGMMA ? WARPGROUP_THREADS : 0);
}

static bool is_wide(const StreamPlan *stream) {
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].width > 128) return true;
  return false;
}

static bool maps_nothing(const Streamer *streamer) {
  TermList mapped = stream_mapped_terms(streamer->stream, streamer->plan->arena);
  for (int i = 0; i < mapped.count; i++)
    if (!term_is_handle(mapped.items[i])) return false;
  return streamer->stream->firsts.count == 1 && streamer->stream->sums.count == 1;
}

static const Poly *count_tiles(const Streamer *streamer) {
  const StreamPlan *stream = streamer->stream;
  return poly_mul(axes_points(streamer->plan->algebra, &stream->batch),
                  poly_ceil_div_int(stream->row.extent, stream->rows));
}

static void wish_tiles(Streamer *streamer) {
  SizeClass *class = &streamer->plan->class;
  StreamPlan *stream = streamer->stream;
  int least = stream->unit == UNIT_WGMMA ? GROUP_ROWS : STREAM_WARP_ROWS;
  stream->rows = stream->unit == UNIT_SIMT || (stream->unit == UNIT_MMA && is_wide(stream)) ||
                         stream->teams > 1
                     ? 64
                     : 128;
  while (stream->rows > least && class_at_most(class, stream->row.extent, stream->rows / 2))
    stream->rows /= 2;
  // A third warpgroup gains 9% on plain scores. Under a mask its taller tiles waste that.
  bool is_plain = !stream_is_masked(stream) && maps_nothing(streamer);
  if (stream->unit == UNIT_WGMMA && is_plain && !is_wide(stream) &&
      !class_at_most(class, stream->row.extent, TALL_ROWS - 1) &&
      !class_at_most(class, count_tiles(streamer),
                     2 * (int64_t)streamer->plan->target.multiprocessors))
    stream->rows = 3 * GROUP_ROWS;
  stream->stages = 2;
  stream->row_stages = 1;
  if (stream->unit == UNIT_WGMMA)
    stream->keys_per_step = is_wide(stream) ? 64 : 128;
  else
    stream->keys_per_step =
        stream->unit == UNIT_SIMT || is_wide(stream) || stream->rows < 64 ? 32 : 64;
}

// Shrinks whatever the schedule leaves open until the tiles fit.
static void fit_tiles(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  const Knobs *pinned = &streamer->group->pinned;
  int rows = knobs_get(pinned, KNOB_BLOCK, stream->row.symbol->name, 0);
  int keys = knobs_get(pinned, KNOB_BLOCK, stream->key.symbol->name, 0);
  int least = stream->unit == UNIT_WGMMA ? GROUP_ROWS : FRAGMENT;
  if (rows) stream->rows = rows;
  if (keys) stream->keys_per_step = keys;
  stream->stages = knobs_get(pinned, KNOB_STAGES, NULL, stream->stages);
  while (!keys && stream->keys_per_step > least &&
         register_bytes(stream, false) > MOST_REGISTER_BYTES)
    stream->keys_per_step /= 2;
  while (shared_bytes(stream) > streamer->plan->target.shared_per_block) {
    if (!keys && stream->keys_per_step > least)
      stream->keys_per_step /= 2;
    else if (!rows && stream->rows > least)
      stream->rows /= 2;
    else if (stream->unit == UNIT_WGMMA && stream->stages > 1 && !knobs_has(pinned, KNOB_STAGES))
      stream->stages = 1;
    else
      break;
  }
}

// Few keys take one step of just their length, as the weights of those past the end cost as much as
// any. With few rows the step stays, so that decoding compiles no more often as its context grows.
static void fit_few_keys(Streamer *streamer) {
  SizeClass *class = &streamer->plan->class;
  StreamPlan *stream = streamer->stream;
  const Poly *keys = stream->key.extent;
  if (stream->rows < GROUP_ROWS || !class_at_most(class, keys, stream->keys_per_step)) return;
  bool is_pinned = knobs_get(&streamer->group->pinned, KNOB_BLOCK, stream->key.symbol->name, 0);
  while (!is_pinned && stream->keys_per_step > FRAGMENT &&
         class_at_most(class, keys, stream->keys_per_step - FRAGMENT))
    stream->keys_per_step -= FRAGMENT;
  class_require_one_tile(class, keys, stream->keys_per_step);
  class_require_at_least(class, keys, stream->keys_per_step - FRAGMENT + 1);
}

static const char *check_tiles(const Streamer *streamer) {
  const Plan *plan = streamer->plan;
  const StreamPlan *stream = streamer->stream;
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
  int64_t bytes = register_bytes(stream, false);
  if (bytes > MOST_REGISTER_BYTES)
    return text_format(plan->arena, "needs %lld registers for its scores and sums; the most is %d",
                       (long long)bytes / 4, MOST_REGISTER_BYTES / 4);
  return plan_check_block(plan, threads_of(stream), shared_bytes(stream));
}

// ---- What the weights read ----

// Lists the largest parts of the term that read memory, and go by `axis` and the batch alone.
static void find_terms_along(const StreamPlan *stream, const Term *term, Axis axis, Table *seen,
                             TermList *found) {
  if (!term_uses(term, axis.symbol) || !term_reads_memory(term) || table_get_pointer(seen, term))
    return;
  table_put_pointer(seen, term, term);
  AxisList axes = axes_with_column(seen->arena, &stream->batch, axis);
  bool is_mapped = stream_reads_products(stream, term) ||
                   (stream->softmax && term_contains(term, stream->softmax->exponential));
  if (!is_mapped && term_uses_only(term, &axes) && term_is_safe(term)) {
    LIST_PUSH(seen->arena, found, term);
    return;
  }
  for (int i = 0; i < term->operands.count; i++)
    find_terms_along(stream, term->operands.items[i], axis, seen, found);
}

static TermList terms_along(const Streamer *streamer, Axis axis) {
  enum { MOST_TERMS = 6 };
  TermList mapped = stream_mapped_terms(streamer->stream, streamer->plan->arena), found = {0};
  Table seen = {.arena = streamer->plan->arena};
  for (int i = 0; i < mapped.count; i++)
    find_terms_along(streamer->stream, mapped.items[i], axis, &seen, &found);
  found.count = (int)int_min(found.count, MOST_TERMS);
  return found;
}

// ---- The pipeline of wgmma ----

static bool shares_operand(const StreamPlan *stream) {
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].in_first && stream->operands.items[i].in_second) return true;
  return false;
}

// A tile that both products read is held for two steps, so it takes a third slot to fill.
static bool can_overlap(const StreamPlan *stream) {
  return stream_count_second_products(stream) && stream->stages > 1 + shares_operand(stream) &&
         stream_warps(stream) * WARP_SIZE < 3 * WARPGROUP_THREADS &&
         register_bytes(stream, true) <= MOST_REGISTER_BYTES;
}

// Takes the longest step, and then the most stages, with which the products can overlap. That gains
// attention's backward pass a tenth.
static void fit_overlap(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  const Knobs *pinned = &streamer->group->pinned;
  int64_t room = streamer->plan->target.shared_per_block - result_boxes_bytes(stream_warps(stream));
  if (stream->unit != UNIT_WGMMA || can_overlap(stream)) return;
  StreamPlan trial = *stream;
  for (int keys = stream->keys_per_step; keys >= STREAM_PANEL; keys /= 2)
    for (int stages = shares_operand(stream) ? 4 : 2; stages >= 2; stages--) {
      trial.keys_per_step = knobs_get(pinned, KNOB_BLOCK, stream->key.symbol->name, keys);
      trial.stages = knobs_get(pinned, KNOB_STAGES, NULL, stages);
      if (!can_overlap(&trial) || shared_bytes(&trial) > room) continue;
      *stream = trial;
      return;
    }
}

static void share_registers(StreamPlan *stream) {
  int groups = stream_warps(stream) * WARP_SIZE / WARPGROUP_THREADS;
  if (groups == 1) return;
  stream->producer_registers = groups > 2 ? 32 : 40;
  stream->consumer_registers = groups > 2 ? 160 : 232;
}

// A block that takes tile after tile fetches the next one's rows early, if there is room.
static void shape_pipeline(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  stream->overlaps = can_overlap(stream);
  share_registers(stream);
  bool has_boxes = stream->has_boxes =
      stream->split == 1 && shared_bytes(stream) + result_boxes_bytes(stream_warps(stream)) <=
                                streamer->plan->target.shared_per_block;
  if (!stream->resident_blocks || stream->softmax) return;
  stream->row_stages = 2;
  if (shared_bytes(stream) + has_boxes * result_boxes_bytes(stream_warps(stream)) >
      streamer->plan->target.shared_per_block)
    stream->row_stages = 1;
}

// ---- Filling the GPU ----

// Whether the mask gives each row a first key, or else a last one.
static bool limits_keys(const StreamPlan *stream, bool from_below) {
  for (int i = 0; i < stream->limits.count; i++) {
    const Poly *slope = poly_coefficient(stream->limits.items[i], stream->key.symbol);
    if (slope && (from_below ? poly_interval(slope).low > 0 : poly_interval(slope).high < 0))
      return true;
  }
  return false;
}

// Whether pairs of tiles leave few multiprocessors idle in their last round. Attention's length
// changes from call to call, so only other streams ask about fewer rounds.
static bool pairs_fill_rounds(Streamer *streamer) {
  SizeClass *class = &streamer->plan->class;
  int64_t round = 2 * (int64_t)streamer->plan->target.multiprocessors;
  const Poly *tiles = count_tiles(streamer);
  if (!class_at_most(class, tiles, PAIRED_ROUNDS * round)) return true;
  if (streamer->stream->softmax) return false;
  int64_t count = class_estimate(class, tiles);
  return count && int_round_up(count, round) - count <= count / (2 * PAIRED_ROUNDS);
}

// Too few tiles of rows leave multiprocessors idle, so the keys are shared out as well. A
// window leaves too few for that.
static void choose_split(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  int resident = stream->unit == UNIT_WGMMA ? 1
                                            : target_occupancy(&plan->target, threads_of(stream),
                                                               168, (int)shared_bytes(stream))
                                                  .blocks;
  int64_t slots = (int64_t)plan->target.multiprocessors * int_max(resident, 1);
  const Poly *tiles = count_tiles(streamer);
  int split = 1;
  while (split < MOST_PARTS && !limits_keys(stream, true) &&
         class_at_most(&plan->class, tiles, slots / split / 2) &&
         !class_at_most(&plan->class, stream->key.extent,
                        (int64_t)2 * split * LEAST_STEPS_IN_PART * stream->keys_per_step - 1))
    split *= 2;
  // Rounding down to a power of two could leave nearly half of the GPU idle.
  if (split > 1 && split < MOST_PARTS &&
      class_at_most(&plan->class, tiles, slots / (split * 3 / 2)))
    split = split * 3 / 2;
  stream->split = knobs_get(&streamer->group->pinned, KNOB_SPLIT, stream->key.symbol->name, split);
  if (stream->row_products.count) stream->split = 1;
  // Masked tiles differ in length. With enough of them, pairs of a long and a short one even out;
  // otherwise the hardware shares them out better than a fixed stride.
  int resident_blocks = plan->target.multiprocessors;
  stream->ascends = limits_keys(stream, true) && !limits_keys(stream, false);
  stream->is_paired =
      stream->unit == UNIT_WGMMA && stream_is_masked(stream) && pairs_fill_rounds(streamer);
  if (stream->unit == UNIT_WGMMA && (stream->is_paired || !stream_is_masked(stream)))
    stream->resident_blocks = resident_blocks;
}

static void record_choices(Streamer *streamer) {
  Plan *plan = streamer->plan;
  Group *group = streamer->group;
  const StreamPlan *stream = streamer->stream;
  Arena *arena = plan->arena;
  LIST_PUSH(arena, &group->tiling,
            (TiledAxis){stream->key.symbol, stream->key.extent, true, stream->keys_per_step,
                        .split = stream->split});
  LIST_PUSH(arena, &group->tiling,
            (TiledAxis){stream->row.symbol, stream->row.extent, false, stream->rows,
                        .warp = STREAM_WARP_ROWS});
  const Digit threads[] = {{STREAM_KEY_AXIS, 4, 2},
                           {STREAM_ROW_AXIS, 8, 1},
                           {STREAM_ROW_AXIS, stream->rows / STREAM_WARP_ROWS, STREAM_WARP_ROWS}};
  const Digit slots[] = {{STREAM_KEY_AXIS, 2, 1},
                         {STREAM_ROW_AXIS, 2, 8},
                         {STREAM_KEY_AXIS, stream->keys_per_step / 8, 8}};
  for (int i = 0; i < 3; i++) {
    if (threads[i].extent > 1) LIST_PUSH(arena, &group->layout.thread, threads[i]);
    LIST_PUSH(arena, &group->layout.slot, slots[i]);
  }
  group_choose_tiling(plan, group);
  knobs_set(arena, &group->chosen, KNOB_UNIT, NULL,
            stream->is_emulated ? UNIT_MMA : (int)stream->unit);
  knobs_set(arena, &group->chosen, KNOB_STAGES, NULL, stream->stages);
  if (stream->unit != UNIT_SIMT) group->peak_flops = plan->target.tensor_16_flops;
  if (stream->is_emulated)
    group->peak_flops = plan->target.tensor_16_flops / piece_pairs(MOST_PIECES, MOST_PIECES).count;
}

static void add_neighbour(Streamer *streamer, Knob knob, const char *name, int value) {
  Arena *arena = streamer->plan->arena;
  if (value < 1) return;
  Knobs knobs = knobs_copy(arena, &streamer->group->chosen);
  knobs_set(arena, &knobs, knob, name, value);
  LIST_PUSH(arena, &streamer->group->neighbours, knobs);
}

static void add_neighbours(Streamer *streamer) {
  const StreamPlan *stream = streamer->stream;
  const char *row = stream->row.symbol->name;
  const char *key = stream->key.symbol->name;
  add_neighbour(streamer, KNOB_BLOCK, row,
                stream->unit == UNIT_WGMMA ? stream->rows + GROUP_ROWS : stream->rows * 2);
  add_neighbour(streamer, KNOB_STAGES, NULL, stream->stages + 1);
  add_neighbour(streamer, KNOB_BLOCK, key, stream->keys_per_step * 2);
  add_neighbour(streamer, KNOB_BLOCK, key, stream->keys_per_step / 2);
  add_neighbour(streamer, KNOB_BLOCK, row, stream->rows / 2);
  add_neighbour(streamer, KNOB_SPLIT, key, stream->split * 2);
  add_neighbour(streamer, KNOB_SPLIT, key, stream->split / 2);
}

const char *stream_choose_shape(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  stream_sort_conditions(streamer);
  stream->row_terms = terms_along(streamer, stream->row);
  if (stream->unit == UNIT_WGMMA) stream->key_terms = terms_along(streamer, stream->key);
  wish_tiles(streamer);
  fit_tiles(streamer);
  fit_overlap(streamer);
  fit_few_keys(streamer);
  const char *refusal = check_tiles(streamer);
  if (refusal) return refusal;
  choose_split(streamer);
  if (stream->unit == UNIT_WGMMA) shape_pipeline(streamer);
  for (int i = 0; i < stream->results.count; i++) {
    const Tensor *target = stream->results.items[i].effect->store.place->read.tensor;
    if (stream->results.items[i].column.symbol)
      class_align_rows(&streamer->plan->class, target, 2 * type_bytes(target->type));
  }
  record_choices(streamer);
  add_neighbours(streamer);
  return NULL;
}
