// Lists a stream's tiles, stages and splits, and takes the cheapest.
#include "base/integer.h"
#include "plan/skeleton/stream/steps.h"

static const int ROWS[] = {16, 32, 64, 128, 192};
static const int KEYS[] = {16, 32, 64, 128};
static const int STAGES[] = {2, 3, 4, 1};
static const int SPLITS[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};

enum { KEPT_CANDIDATES = 8 }; // the best, and the runners-up that --tune tries

typedef struct {
  StreamPlan stream;
  double seconds;
} Candidate;

typedef struct {
  const Streamer *streamer;
  StreamWork work;
  Candidate best[KEPT_CANDIDATES];
  int count;
  const char *refusal; // of the first that did not fit
} Search;

// ---- Listing ----

typedef LIST(int) Values;

// The pinned value, or else each of the list from `least` on. The last is cut to `most`.
static Values values_of(const Streamer *streamer, Knob knob, const Axis *axis, const int *list,
                        int count, int least, int most) {
  Values values = {0};
  int pinned = knobs_get(&streamer->group->pinned, knob, axis ? axis->symbol->name : NULL, 0);
  if (pinned) LIST_PUSH(streamer->plan->arena, &values, pinned);
  for (int i = 0; i < count && !pinned && (!i || list[i - 1] < most || !values.count); i++)
    if (list[i] >= least) LIST_PUSH(streamer->plan->arena, &values, (int)int_min(list[i], most));
  return values;
}

// Few keys take one step of just their length, as the weights of those past the end cost as much as
// any. With few rows the step stays, so that decoding compiles no more often as its context grows.
static int most_keys(const Streamer *streamer) {
  const StreamPlan *stream = streamer->stream;
  int keys = KEYS[COUNT_OF(KEYS) - 1];
  while (!stream_decodes(streamer) && keys > FRAGMENT &&
         class_at_most(&streamer->plan->class, stream->key.extent, keys - FRAGMENT))
    keys -= FRAGMENT;
  return keys;
}

static void keep(Search *search, const StreamPlan *stream) {
  Candidate candidate = {*stream,
                         stream_weigh(&search->streamer->plan->target, stream, &search->work)};
  int at = search->count;
  if (search->count < KEPT_CANDIDATES) search->count++;
  for (; at > 0 && candidate.seconds < search->best[at - 1].seconds; at--)
    if (at < KEPT_CANDIDATES) search->best[at] = search->best[at - 1];
  if (at < KEPT_CANDIDATES) search->best[at] = candidate;
}

// Masked tiles differ in length. Blocks that stay resident take them in pairs of a long and a short
// one; otherwise the hardware shares them out.
static void try_blocks(Search *search, StreamPlan stream) {
  const Target *target = &search->streamer->plan->target;
  for (int stays = 0; stays <= (stream.unit == UNIT_WGMMA); stays++) {
    StreamPlan trial = stream;
    if (stream.unit == UNIT_WGMMA && !stays && !search->work.is_masked) continue;
    trial.resident_blocks = stays * target->multiprocessors;
    trial.is_paired = stays && search->work.is_masked;
    if (stream.unit == UNIT_WGMMA) stream_fill_room(target, &trial);
    keep(search, &trial);
  }
}

// A split takes scratch for every row, so only rows that leave the GPU part idle are offered one.
static void try_tiles(Search *search, StreamPlan stream, Values stages, Values splits) {
  for (int i = 0; i < stages.count; i++) {
    stream.stages = stages.items[i];
    const char *refusal = stream_check_tiles(search->streamer->plan, &stream);
    if (!search->refusal) search->refusal = refusal;
    if (refusal) continue;
    bool is_full = stream_fills_gpu(&search->streamer->plan->target, &stream, &search->work);
    for (int n = 0; n < (is_full ? 1 : splits.count); n++) {
      stream.split = stream.row_products.count ? 1 : splits.items[n];
      if (n && stream.split * stream.keys_per_step > search->work.keys) break;
      try_blocks(search, stream);
    }
  }
}

static void search_shapes(Search *search) {
  const Streamer *streamer = search->streamer;
  StreamPlan stream = *streamer->stream;
  int least = stream.unit == UNIT_WGMMA ? GROUP_ROWS : FRAGMENT;
  int most_rows = stream.unit == UNIT_WGMMA ? 3 * GROUP_ROWS : 2 * GROUP_ROWS;
  Values rows =
      values_of(streamer, KNOB_BLOCK, &stream.row, ROWS, COUNT_OF(ROWS), least, most_rows);
  Values keys = values_of(streamer, KNOB_BLOCK, &stream.key, KEYS, COUNT_OF(KEYS), least,
                          most_keys(streamer));
  Values stages = values_of(streamer, KNOB_STAGES, NULL, STAGES, COUNT_OF(STAGES), 1, INT32_MAX);
  Values splits = values_of(streamer, KNOB_SPLIT, &stream.key, SPLITS, COUNT_OF(SPLITS), 1,
                            stream.row_products.count ? 1 : INT32_MAX);
  stream.row_stages = 1;
  for (int i = 0; i < rows.count && (!i || rows.items[i - 1] < search->work.rows); i++)
    for (int n = 0; n < keys.count; n++) {
      stream.rows = rows.items[i];
      stream.keys_per_step = keys.items[n];
      try_tiles(search, stream, stages, splits);
    }
}

double stream_least_seconds(const Streamer *streamer, const StreamWork *work) {
  Search search = {streamer, .work = *work};
  search_shapes(&search);
  return search.count ? search.best[0].seconds : 0;
}

// ---- Recording ----

static void record_knobs(Arena *arena, const StreamPlan *stream, Knobs *knobs) {
  knobs_set(arena, knobs, KNOB_BLOCK, stream->key.symbol->name, stream->keys_per_step);
  knobs_set(arena, knobs, KNOB_BLOCK, stream->row.symbol->name, stream->rows);
  knobs_set(arena, knobs, KNOB_SPLIT, stream->key.symbol->name, stream->split);
  knobs_set(arena, knobs, KNOB_STAGES, NULL, stream->stages);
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

// Whether the mask gives each row a first key, or else a last one.
static bool limits_keys(const StreamPlan *stream, bool from_below) {
  for (int i = 0; i < stream->limits.count; i++) {
    const Poly *slope = poly_coefficient(stream->limits.items[i], stream->key.symbol);
    if (slope && (from_below ? poly_interval(slope).low > 0 : poly_interval(slope).high < 0))
      return true;
  }
  return false;
}

static void require_few_keys(Streamer *streamer) {
  SizeClass *class = &streamer->plan->class;
  const StreamPlan *stream = streamer->stream;
  const Poly *keys = stream->key.extent;
  if (stream_decodes(streamer) || !class_at_most(class, keys, stream->keys_per_step)) return;
  class_require_one_tile(class, keys, stream->keys_per_step);
  class_require_at_least(class, keys, stream->keys_per_step - FRAGMENT + 1);
}

const char *stream_choose_shape(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  stream_sort_conditions(streamer);
  stream_fold_exponentials(streamer);
  stream->row_terms = stream_terms_along(streamer, stream->row);
  if (stream->unit == UNIT_WGMMA) stream->key_terms = stream_terms_along(streamer, stream->key);
  stream->ascends = limits_keys(stream, true) && !limits_keys(stream, false);
  const char *refusal = streamer->lap ? stream_take_lap(streamer) : NULL;
  if (refusal) return refusal;
  Search search = {streamer, .work = stream_typical_work(streamer)};
  search_shapes(&search);
  if (!search.count) return search.refusal;
  *stream = search.best[0].stream;
  stream->seconds = search.best[0].seconds;
  require_few_keys(streamer);
  for (int i = 0; i < stream->results.count; i++) {
    const Tensor *target = stream->results.items[i].effect->store.place->read.tensor;
    if (stream->results.items[i].column.symbol)
      class_align_rows(&plan->class, target, 2 * type_bytes(target->type));
  }
  record_choices(streamer);
  for (int i = 1; i < search.count; i++) {
    Knobs knobs = knobs_copy(plan->arena, &streamer->group->chosen);
    record_knobs(plan->arena, &search.best[i].stream, &knobs);
    LIST_PUSH(plan->arena, &streamer->group->neighbours, knobs);
  }
  return NULL;
}
