// A stream's unit, tiles and split. The numbers were measured on an H100.

#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

enum {
  WIDEST_LINE = 256,             // a thread holds half as many sums, in registers
  MOST_REGISTER_BYTES = 4 * 208, // for a thread's scores, weights and sums together
  LEAST_STEPS_IN_PART = 8,
  MOST_PARTS = 64,
  TALL_ROWS = 2048,  // enough that a ragged tile of 192 wastes little
  PAIRED_ROUNDS = 8, // enough that a last round with idle multiprocessors does
};

static StreamOperand *operand_at(StreamPlan *stream, int number) {
  return (StreamOperand *[]){&stream->queries, &stream->keys, &stream->values}[number];
}

// ---- Operands ----

// A tile holds each line whole, so its length is built into the code.
static const char *fix_widths(Streamer *streamer) {
  for (int i = 0; i < 3; i++) {
    StreamOperand *operand = operand_at(streamer->stream, i);
    int64_t width;
    if (!class_require_constant(&streamer->plan->class, operand->across.extent, WIDEST_LINE,
                                &width) ||
        width < 1)
      return text_format(streamer->plan->arena,
                         "%s is not known to have 1 to %d points, so a tile cannot hold it",
                         operand->across.symbol->name, WIDEST_LINE);
    operand->across.extent = poly_int(streamer->plan->algebra, width);
    TermList reads = term_find(operand->term, TERM_READ);
    operand->name = reads.count ? reads.items[0]->read.tensor->name : "operand";
  }
  return NULL;
}

// Tensor cores take the operands if all three are widened from one 16-bit type.
static const char *narrow_operands(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  Type type = narrow_type(stream->queries.term);
  for (int i = 0; i < 3; i++) {
    const StreamOperand *operand = operand_at(stream, i);
    if (operand->term->type != TYPE_F32 || narrow_type(operand->term) != type ||
        (type != TYPE_F16 && type != TYPE_BF16))
      return text_format(
          streamer->plan->arena,
          "tensor cores need all three operands cast to f16, or all to bf16, and %s is %s",
          operand->name, type_name(narrow_type(operand->term)));
  }
  for (int i = 0; i < 3; i++)
    operand_at(stream, i)->term = operand_at(stream, i)->term->operands.items[0];
  return NULL;
}

static bool has_aligned_lines(Plan *plan, const StreamOperand *operand) {
  enum { CHUNK_BYTES = 16 };
  const Term *read = operand->term;
  if (read->kind != TERM_READ) return false;
  const Tensor *tensor = read->read.tensor;
  int chunk = CHUNK_BYTES / type_bytes(tensor->type);
  if (class_align_rows(&plan->class, tensor, CHUNK_BYTES) < CHUNK_BYTES) return false;
  const Poly *start = poly_sub(tensor_offset(plan->algebra, tensor, read->read.subscripts),
                               operand->across.symbol->poly);
  return !poly_uses(start, operand->across.symbol) && poly_alignment(start, chunk) == chunk &&
         poly_alignment(operand->across.extent, chunk) == chunk;
}

static void pad_widths(StreamPlan *stream) {
  for (int i = 0; i < 3; i++) {
    StreamOperand *operand = operand_at(stream, i);
    int64_t width = poly_interval(operand->across.extent).high;
    operand->width = (int)int_round_up(width, stream->unit == UNIT_WGMMA ? STREAM_PANEL : FRAGMENT);
  }
  // wgmma has these widths of result alone.
  if (stream->unit == UNIT_WGMMA)
    stream->values.width = (int)int_ceil_power_of_two(stream->values.width);
}

// ---- Rows ----

// One long index fills a tile by itself. Short ones are merged, so that all the queries of a group
// share one pass over its keys.
static void choose_row_axis(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  const AxisList *rows = &streamer->rows;
  int longest = -1;
  for (int i = 0; i < rows->count; i++)
    if (!class_at_most(&plan->class, rows->items[i].extent, GROUP_ROWS / 2) &&
        (longest < 0 || class_estimate(&plan->class, rows->items[i].extent) >=
                            class_estimate(&plan->class, rows->items[longest].extent)))
      longest = i;
  if (longest >= 0) {
    stream->row = rows->items[longest];
    for (int i = 0; i < rows->count; i++)
      if (i != longest) LIST_PUSH(plan->arena, &stream->batch, rows->items[i]);
    return;
  }
  Table parts = {.arena = plan->arena};
  stream->row = rows->count
                    ? axes_merge(rows, &parts)
                    : axis_create(text_format(plan->arena, "%s_row", stream->key.symbol->name),
                                  poly_int(plan->algebra, 1));
  stream_substitute(stream, &parts);
}

// ---- Units ----

static Axis line_axis(const StreamPlan *stream, int number) {
  return number ? stream->key : stream->row;
}

static bool wgmma_takes_tile(int rows, int keys) {
  return rows % GROUP_ROWS == 0 && rows <= 3 * GROUP_ROWS && keys % FRAGMENT == 0 &&
         keys <= 2 * STREAM_PANEL;
}

static bool wgmma_takes_pinned_tile(const Streamer *streamer) {
  const Knobs *pinned = &streamer->group->pinned;
  const StreamPlan *stream = streamer->stream;
  return wgmma_takes_tile(knobs_get(pinned, KNOB_BLOCK, stream->row.symbol->name, GROUP_ROWS),
                          knobs_get(pinned, KNOB_BLOCK, stream->key.symbol->name, 64));
}

static const char *wgmma_obstacle(Streamer *streamer) {
  Plan *plan = streamer->plan;
  if (plan->target.sm != 90 || plan->target.is_portable) return "wgmma needs sm_90";
  for (int i = 0; i < 3; i++) {
    const StreamOperand *operand = operand_at(streamer->stream, i);
    Axis tiled[] = {operand->across, line_axis(streamer->stream, i)};
    if (!has_aligned_lines(plan, operand) || !window_can_clip(operand->term, tiled[0].symbol) ||
        !window_can_clip(operand->term, tiled[1].symbol))
      return text_format(plan->arena, "%s is not a plain read of lines aligned to 16 bytes",
                         operand->name);
    const char *obstacle = window_check(plan, operand->term, &(AxisList){tiled, 2, 0});
    if (obstacle) return obstacle;
  }
  return NULL;
}

static const char *choose_unit(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  int pinned = knobs_get(&streamer->group->pinned, KNOB_UNIT, NULL, -1);
  stream->unit = UNIT_SIMT;
  const char *obstacle = pinned == UNIT_SIMT ? NULL : narrow_operands(streamer);
  if (!obstacle && pinned != UNIT_SIMT) {
    stream->unit = UNIT_MMA;
    bool is_short = class_at_most(&plan->class, stream->row.extent, GROUP_ROWS / 2);
    if (pinned == UNIT_WGMMA || (pinned < 0 && !is_short && wgmma_takes_pinned_tile(streamer))) {
      obstacle = wgmma_obstacle(streamer);
      if (!obstacle) stream->unit = UNIT_WGMMA;
    }
  }
  if (obstacle && pinned > (int)stream->unit) return obstacle;
  if (obstacle)
    group_remark(plan, streamer->group, "It runs on %s: %s.",
                 knob_info(KNOB_UNIT)->words[stream->unit], obstacle);
  for (int i = 0; i < 3; i++)
    operand_at(stream, i)->is_async = has_aligned_lines(plan, operand_at(stream, i));
  pad_widths(stream);
  return NULL;
}

// ---- Tiles ----

int stream_scored_keys(const StreamPlan *stream) {
  return (int)int_round_up(stream->keys_per_step, stream->unit == UNIT_WGMMA ? STREAM_PANEL : 1);
}

static int64_t tile_bytes(const StreamPlan *stream, int lines, int width, Type type) {
  return (int64_t)lines *
         (width * type_bytes(type) + (stream->unit == UNIT_WGMMA ? 0 : STREAM_PAD_BYTES));
}

static int64_t shared_bytes(const StreamPlan *stream) {
  enum { BARRIER_BYTES = 256 };
  Type type = stream->queries.term->type;
  int64_t step =
      tile_bytes(stream, stream_scored_keys(stream), stream->keys.width, type) +
      tile_bytes(stream, stream->keys_per_step, stream->values.width, stream->values.term->type);
  int64_t bytes =
      tile_bytes(stream, stream->rows, stream->queries.width, type) + stream->stages * step;
  if (stream->unit == UNIT_SIMT)
    bytes += tile_bytes(stream, stream->rows, stream->keys_per_step, stream->sum->type);
  return bytes + (stream->unit == UNIT_WGMMA ? BARRIER_BYTES + stream->stages * 32 : 0);
}

static int threads_of(const StreamPlan *stream) {
  int consumers = stream->rows / STREAM_WARP_ROWS * WARP_SIZE;
  return consumers + (stream->unit == UNIT_WGMMA ? GROUP_ROWS / STREAM_WARP_ROWS * WARP_SIZE : 0);
}

static const Poly *count_tiles(const Streamer *streamer) {
  const StreamPlan *stream = streamer->stream;
  return poly_mul(axes_points(streamer->plan->algebra, &stream->batch),
                  poly_ceil_div_int(stream->row.extent, stream->rows));
}

static void wish_tiles(Streamer *streamer) {
  SizeClass *class = &streamer->plan->class;
  StreamPlan *stream = streamer->stream;
  bool is_wide = stream->values.width > 128 || stream->keys.width > 128;
  int least = stream->unit == UNIT_WGMMA ? GROUP_ROWS : STREAM_WARP_ROWS;
  stream->rows = stream->unit == UNIT_SIMT || (stream->unit == UNIT_MMA && is_wide) ? 64 : 128;
  while (stream->rows > least && class_at_most(class, stream->row.extent, stream->rows / 2))
    stream->rows /= 2;
  // A third warpgroup gains 9% on plain scores. Under a mask its taller tiles waste that.
  bool is_plain = !stream->limits.count && stream->score == stream->product && !stream->weighting;
  if (stream->unit == UNIT_WGMMA && is_plain && !is_wide &&
      !class_at_most(class, stream->row.extent, TALL_ROWS - 1) &&
      !class_at_most(class, count_tiles(streamer),
                     2 * (int64_t)streamer->plan->target.multiprocessors))
    stream->rows = 3 * GROUP_ROWS;
  stream->stages = 2;
  if (stream->unit == UNIT_WGMMA)
    stream->keys_per_step = is_wide ? 64 : 128;
  else
    stream->keys_per_step = stream->unit == UNIT_SIMT || is_wide || stream->rows < 64 ? 32 : 64;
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
  while (shared_bytes(stream) > streamer->plan->target.shared_per_block) {
    if (!keys && stream->keys_per_step > least)
      stream->keys_per_step /= 2;
    else if (!rows && stream->rows > least)
      stream->rows /= 2;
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
  if (stream->unit == UNIT_WGMMA && !wgmma_takes_tile(stream->rows, keys))
    return text_format(
        plan->arena,
        "wgmma streams 64, 128 or 192 of %s and a multiple of 16 up to 128 of %s, not %d and %d",
        row, key, stream->rows, keys);
  if (stream->rows % STREAM_WARP_ROWS || keys % FRAGMENT)
    return text_format(plan->arena,
                       "a stream's block covers multiples of 16 of %s and %s, not %d and %d", row,
                       key, stream->rows, keys);
  if (stream->stages < 2) return "a stream needs at least 2 stages";
  int64_t bytes =
      (int64_t)(keys * 3 / 4 + stream->values.width / 2) * type_bytes(stream->sum->type);
  if (bytes > MOST_REGISTER_BYTES)
    return text_format(plan->arena, "needs %lld registers for its scores and sums; the most is %d",
                       (long long)bytes / 4, MOST_REGISTER_BYTES / 4);
  return plan_check_block(plan, threads_of(stream), shared_bytes(stream));
}

static const Window *window_over(Plan *plan, const Term *access, Axis across, Axis line,
                                 int lines) {
  TiledAxis axes[] = {{.symbol = across.symbol, .extent = across.extent},
                      {.symbol = line.symbol, .extent = line.extent}};
  return window_create(plan, &(Tiling){axes, 2, 0}, access, &LIST_OF(AxisNumbers, int, 0, 1),
                       (int[]){STREAM_PANEL, lines}, true);
}

static void create_windows(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  for (int i = 0; i < 3; i++) {
    StreamOperand *operand = operand_at(stream, i);
    int lines = (int[]){stream->rows, stream_scored_keys(stream), stream->keys_per_step}[i];
    operand->window =
        window_over(streamer->plan, operand->term, operand->across, line_axis(stream, i), lines);
  }
}

// A result that is just rounded to 16 bits leaves through the tensor memory accelerator, in whole
// lines, if there is room for its boxes.
static void choose_result_window(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  const Term *place = stream->effect->store.place;
  const Term *value = stream->effect->operands.items[0];
  int64_t boxes = (int64_t)stream->rows * STREAM_RESULT_BOXES * STREAM_PANEL * 2;
  if (!type_is_float(place->type) || type_bytes(place->type) != 2 || value->kind != TERM_CAST ||
      value->operands.items[0]->type != TYPE_F32 ||
      shared_bytes(stream) + boxes > plan->target.shared_per_block)
    return;
  // Its points past an edge are computed too, so it must read nothing from memory.
  if (term_reads_memory(value)) return;
  Axis tiled[] = {stream->values.across, stream->row};
  if (!window_can_clip(place, tiled[0].symbol) || !window_can_clip(place, tiled[1].symbol) ||
      !has_aligned_lines(plan, &(StreamOperand){place, .across = tiled[0]}) ||
      window_check(plan, place, &(AxisList){tiled, 2, 0}))
    return;
  const Window *window = window_over(plan, place, tiled[0], tiled[1], STREAM_WARP_ROWS);
  if (window && window_can_store(plan, window)) stream->result_window = window;
}

// ---- Filling the GPU ----

// Whether the mask gives each row a first key, which leaves it too few to share out.
static bool is_windowed(const StreamPlan *stream) {
  for (int i = 0; i < stream->limits.count; i++) {
    const Poly *slope = poly_coefficient(stream->limits.items[i], stream->key.symbol);
    if (slope && poly_interval(slope).low > 0) return true;
  }
  return false;
}

// Too few tiles of rows leave multiprocessors idle, so the keys are shared out as well.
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
  while (split < MOST_PARTS && !is_windowed(stream) &&
         class_at_most(&plan->class, tiles, slots / split / 2) &&
         !class_at_most(&plan->class, stream->key.extent,
                        (int64_t)2 * split * LEAST_STEPS_IN_PART * stream->keys_per_step - 1))
    split *= 2;
  // Rounding down to a power of two could leave nearly half of the GPU idle.
  if (split > 1 && split < MOST_PARTS &&
      class_at_most(&plan->class, tiles, slots / (split * 3 / 2)))
    split = split * 3 / 2;
  stream->split = knobs_get(&streamer->group->pinned, KNOB_SPLIT, stream->key.symbol->name, split);
  // Masked tiles differ in length. With enough of them, pairs of a long and a short one even out;
  // otherwise the hardware shares them out better than a fixed stride.
  int resident_blocks = plan->target.multiprocessors;
  stream->is_paired =
      stream->unit == UNIT_WGMMA && stream->limits.count &&
      !class_at_most(&plan->class, tiles, 2 * (int64_t)PAIRED_ROUNDS * resident_blocks);
  if (stream->unit == UNIT_WGMMA && (stream->is_paired || !stream->limits.count))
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
  knobs_set(arena, &group->chosen, KNOB_UNIT, NULL, (int)stream->unit);
  knobs_set(arena, &group->chosen, KNOB_STAGES, NULL, stream->stages);
  if (stream->unit != UNIT_SIMT) group->peak_flops = plan->target.tensor_16_flops;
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
  const char *refusal = fix_widths(streamer);
  if (refusal) return refusal;
  choose_row_axis(streamer);
  refusal = choose_unit(streamer);
  if (refusal) return refusal;
  wish_tiles(streamer);
  fit_tiles(streamer);
  fit_few_keys(streamer);
  refusal = check_tiles(streamer);
  if (refusal) return refusal;
  if (stream->unit == UNIT_WGMMA) create_windows(streamer);
  choose_split(streamer);
  if (stream->unit == UNIT_WGMMA && stream->split == 1) choose_result_window(streamer);
  const Tensor *result = effect_store(stream->effect)->store.place->read.tensor;
  class_align_rows(&streamer->plan->class, result, 2 * type_bytes(result->type));
  record_choices(streamer);
  add_neighbours(streamer);
  return NULL;
}
