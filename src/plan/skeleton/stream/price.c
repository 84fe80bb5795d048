// What a `stream` demands of the GPU. A multiprocessor's tensor cores, its schedulers and its path
// to the L2 cache work side by side, and each warp must besides take its own step in order.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

// ---- The work, whatever the tiles ----

// Two limits that face each other, as `j <= i` and `i - j < 1024` do, leave a row only their band.
static double find_band(Gauge *gauge, const StreamPlan *stream) {
  const PolyList *limits = &stream->limits;
  double keys = INFINITY;
  for (int i = 0; i < limits->count; i++)
    for (int n = 0; n < i; n++) {
      const Poly *band = poly_add(limits->items[i], limits->items[n]);
      if (poly_is_host(band) && poly_uses(limits->items[i], stream->key.symbol))
        keys = fmin(keys, gauge_extent(gauge, poly_add_int(band, 1)));
    }
  return keys;
}

// What goes by row or by key alone costs next to nothing at each point.
static double count_map(const StreamPlan *stream, Arena *arena) {
  TermList mapped = stream_mapped_terms(stream, arena), counted = {0};
  double cost = 0;
  for (int i = 0; i < mapped.count; i++) {
    TermList parts = term_subterms(mapped.items[i]);
    for (int n = 0; n < parts.count; n++) {
      const Term *part = parts.items[n];
      bool is_at_points =
          stream_reads_products(stream, part) ||
          (term_uses(part, stream->row.symbol) && term_uses(part, stream->key.symbol));
      if (!is_at_points || term_is_handle(part) || LIST_HAS(&counted, part)) continue;
      LIST_PUSH(arena, &counted, part);
      cost +=
          (double)term_own_cost(part) * (part->method == METHOD_ROUGH ? MEASURED.stream.rough : 1);
    }
  }
  return cost;
}

static double count_bytes(Gauge *gauge, const StreamPlan *stream, const Term *term, Axis across) {
  Arena *arena = gauge->plan->arena;
  AxisList rows = axes_with_column(arena, &stream->batch, stream->row);
  AxisList axes = axes_with_column(arena, &rows, stream->key);
  axes = axes_with_column(arena, &axes, stream->lap);
  double bytes = type_bytes(narrow_type(term));
  for (int i = 0; i < axes.count; i++)
    if (term_uses(term, axes.items[i].symbol)) bytes *= gauge_extent(gauge, axes.items[i].extent);
  return bytes * gauge_extent(gauge, across.extent);
}

static StreamWork find_work(Gauge *gauge, const StreamPlan *stream) {
  StreamWork work = {1,
                     gauge_extent(gauge, stream->row.extent),
                     gauge_extent(gauge, stream->key.extent),
                     stream->lap.symbol ? gauge_extent(gauge, stream->lap.extent) : 1,
                     find_band(gauge, stream),
                     stream_is_masked(stream),
                     .map = count_map(stream, gauge->plan->arena)};
  for (int i = 0; i < stream->batch.count; i++)
    work.batch *= gauge_extent(gauge, stream->batch.items[i].extent);
  for (int i = 0; i < stream->operands.count; i++) {
    const StreamOperand *operand = &stream->operands.items[i];
    work.bytes += count_bytes(gauge, stream, operand->term, operand->across);
  }
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].values >= 0) {
      const StreamOperand *values = &stream->operands.items[stream->sums.items[i].values];
      work.bytes += work.batch * work.rows * gauge_extent(gauge, values->across.extent) *
                    type_bytes(values->term->type);
    }
  return work;
}

bool stream_decodes(const Streamer *streamer) {
  return class_at_most(&streamer->plan->class, streamer->stream->row.extent,
                       MEASURED.stream.decoding_rows);
}

StreamWork stream_typical_work(const Streamer *streamer) {
  Gauge gauge = {streamer->plan, .class = &streamer->plan->class,
                 .is_fine = !stream_decodes(streamer)};
  return find_work(&gauge, streamer->stream);
}

// ---- A step ----

static const MeasuredStreamUnit *measured_unit(const StreamPlan *stream) {
  const MeasuredStream *measured = &MEASURED.stream;
  return stream->is_emulated ? &measured->emulated : &measured->units[stream->unit];
}

static double flops_of(const Target *target, Unit unit, bool is_emulated) {
  double tensor_flops = target->tensor_16_flops;
  if (unit != UNIT_WGMMA) tensor_flops *= cost_of_mma_share(target, false);
  if (is_emulated)
    return MEASURED.stream.emulated.share * tensor_flops /
           piece_pairs(MOST_PIECES, MOST_PIECES).count;
  return MEASURED.stream.units[unit].share * (unit == UNIT_SIMT ? target->f32_flops : tensor_flops);
}

double stream_f32_flops(const Target *target, bool is_emulated) {
  return flops_of(target, UNIT_SIMT, is_emulated);
}

// The columns of a warp's sums.
static double count_columns(const StreamPlan *stream) {
  double columns = 0;
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].values >= 0)
      columns += stream_team_columns(stream, &stream->sums.items[i]);
  return columns;
}

static double product_seconds(const Target *target, const StreamPlan *stream) {
  double terms = count_columns(stream) * stream->keys_per_step;
  for (int i = 0; i < stream->firsts.count; i++)
    terms += stream_depth(stream, stream->firsts.items[i].rows) * stream_scored_keys(stream);
  return 2 * terms * stream_warps(stream) * STREAM_WARP_ROWS * target->multiprocessors /
         flops_of(target, stream->unit, stream->is_emulated);
}

// Of the operands by key, for each key; or of those by row, for each row.
static double line_bytes(const StreamPlan *stream, bool are_walked) {
  double bytes = 0;
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].is_walked == are_walked)
      bytes += stream->operands.items[i].width * type_bytes(stream->operands.items[i].term->type);
  return bytes;
}

static double issue_seconds(const Target *target, const StreamPlan *stream,
                            const StreamWork *work) {
  const MeasuredStream *measured = &MEASURED.stream;
  const MeasuredStreamUnit *unit = measured_unit(stream);
  double point =
      work->map * measured->map + (stream->softmax ? measured->softmax : measured->point);
  double each = stream->keys_per_step * point / 2 + unit->step +
                (stream->key_terms.count ? measured->key_step : 0);
  if (stream->softmax) each += count_columns(stream) * measured->rescale / 2;
  each += stream_spilled_registers(stream) * measured->spill;
  double copying = stream->keys_per_step * line_bytes(stream, true) / WIDEST_ACCESS * unit->copy;
  return cost_of_instructions(target, each * stream_warps(stream) * WARP_SIZE + copying);
}

static double fetch_seconds(const Target *target, double bytes) {
  return cost_of_bytes(target, bytes) / MEASURED.stream.fetch_speedup * target->multiprocessors;
}

static double side_by_side(double seconds, double others) {
  double power = MEASURED.stream.overlap_power;
  return pow(pow(seconds, power) + pow(others, power), 1 / power);
}

// The slots that are being filled, while others are read.
static double count_spare_slots(const StreamPlan *stream) {
  return fmax(stream->stages - 1 - (stream->overlaps && stream_shares_operand(stream)), 0);
}

// For so many blocks that share a multiprocessor to take a step each.
static double step_seconds(const Target *target, const StreamPlan *stream, const StreamWork *work,
                           double blocks) {
  enum { SCHEDULERS = 4 };
  const MeasuredStreamUnit *unit = measured_unit(stream);
  double products = product_seconds(target, stream), issuing = issue_seconds(target, stream, work);
  double fetching = fetch_seconds(target, stream->keys_per_step * line_bytes(stream, true));
  double busy = side_by_side(side_by_side(products, issuing), fetching);
  double own = stream->overlaps ? side_by_side(products, issuing) : products + issuing;
  own = own * unit->lone * SCHEDULERS / stream_warps(stream) + unit->latency_seconds;
  double spare = count_spare_slots(stream), trip = MEASURED.stream.trip_seconds;
  own = spare > 0 ? side_by_side(own, trip / spare) : own + trip;
  return side_by_side(blocks * busy, own);
}

// ---- A launch ----

// A mask is taken to leave half of the keys, as a causal one does, or fewer if arrays give it.
static double count_steps(const StreamPlan *stream, const StreamWork *work, bool is_longest) {
  double keys = stream->keys_per_step, steps = ceil(work->keys / keys);
  double edge = fmin(stream->rows, work->rows);
  double left = work->keys * (stream->visits.mask ? MEASURED.stream.left_share : 0.5);
  if (work->is_masked && !is_longest)
    steps = fmin(steps, (left + MEASURED.stream.edge_weight * fmax(edge, keys) / 2) / keys);
  steps = fmin(steps, ceil((work->band + edge - 1) / keys));
  return fmax(stream->split > 1 ? ceil(steps / stream->split) : steps, 1);
}

// What a tile takes beside its steps. A block that starts anew also waits for its first loads.
static double tile_seconds(const Target *target, const StreamPlan *stream, double blocks) {
  const MeasuredStream *measured = &MEASURED.stream;
  bool is_early = stream->resident_blocks && (stream->holds_rows || stream->row_stages > 1);
  bool lacks_boxes = stream->unit == UNIT_WGMMA && stream->split == 1 && !stream->has_boxes;
  double results = count_columns(stream) * stream_warps(stream) * STREAM_WARP_ROWS;
  double seconds =
      blocks * cost_of_instructions(
                   target, results * (lacks_boxes ? measured->unboxed : measured->result)) +
      measured->tile_seconds;
  if (!is_early)
    seconds +=
        measured->rows_seconds + fetch_seconds(target, stream->rows * line_bytes(stream, false));
  return seconds + (stream->resident_blocks ? 0 : measured->block_seconds);
}

static int count_resident(const Target *target, const StreamPlan *stream) {
  if (stream->unit == UNIT_WGMMA) return 1;
  double registers = stream_registers(stream) + measured_unit(stream)->registers;
  return cost_resident(target, stream_threads(stream), registers,
                       (double)stream_shared_bytes(stream));
}

bool stream_fills_gpu(const Target *target, const StreamPlan *stream, const StreamWork *work) {
  return work->batch * ceil(work->rows / stream->rows) >=
         (double)count_resident(target, stream) * target->multiprocessors;
}

static double wave_seconds(const Target *target, const StreamPlan *stream, const StreamWork *work,
                           double blocks, bool is_longest) {
  return work->laps * count_steps(stream, work, is_longest) *
             step_seconds(target, stream, work, blocks) +
         tile_seconds(target, stream, blocks);
}

// Of the busiest multiprocessor. Where the hardware shares out uneven tiles, the longest start
// first and the short ones fill the gaps.
static double busiest_seconds(const Target *target, const StreamPlan *stream,
                              const StreamWork *work) {
  double tiles = ceil(work->rows / stream->rows), together = stream->is_paired && tiles > 1 ? 2 : 1;
  double pieces = work->batch * stream->split * ceil(tiles / together);
  double each = pieces / target->multiprocessors, resident = count_resident(target, stream);
  double blocks = fmin(resident, ceil(each));
  double wave = wave_seconds(target, stream, work, blocks, false);
  if (stream->resident_blocks)
    return fmax(ceil(each) * tiles / ceil(tiles / together), together) * wave;
  if (work->is_masked)
    return fmax((each / blocks + MEASURED.stream.last_wave_loss) * wave,
                wave_seconds(target, stream, work, blocks, true));
  double last = fmod(ceil(each), blocks);
  return floor(ceil(each) / blocks) * wave +
         (last > 0 ? wave_seconds(target, stream, work, last, false) : 0);
}

// Memory is only as fast as there are bytes on their way.
static double memory_seconds(const Target *target, const StreamPlan *stream,
                             const StreamWork *work) {
  double blocks = work->batch * stream->split * ceil(work->rows / stream->rows);
  double ahead = fmin(blocks / target->multiprocessors, count_resident(target, stream)) *
                 fmax(count_spare_slots(stream), 1) * stream->keys_per_step *
                 line_bytes(stream, true);
  double seconds = cost_of_bytes(target, work->bytes);
  if (cost_fits_cache(target, work->bytes)) return seconds / MEASURED.cache_speedup;
  return seconds * fmax(1, MEASURED.stream.bytes_in_flight / ahead);
}

static Demand demand_of(const Target *target, const StreamPlan *stream, const StreamWork *work) {
  return (Demand){work->batch * work->rows > 0, 1, 1,
                  .block_seconds = busiest_seconds(target, stream, work),
                  .memory_seconds = memory_seconds(target, stream, work)};
}

// A split's parts are stored and read again, by a launch for each state of a softmax and one more.
static double merge_seconds(const Target *target, const StreamPlan *stream,
                            const StreamWork *work) {
  if (stream->split == 1) return 0;
  double sums = work->batch * work->rows * stream->split * count_columns(stream) * stream->teams;
  return (stream->softmax ? 3 : 1) * MEASURED.launch_seconds +
         stream->split * MEASURED.stream.part_seconds +
         2 * cost_of_bytes(target, sums * type_bytes(stream_type(stream)));
}

double stream_weigh(const Target *target, const StreamPlan *stream, const StreamWork *work) {
  Demand demand = demand_of(target, stream, work);
  double seconds = cost_of_launch(target, &demand).seconds + merge_seconds(target, stream, work);
  if (stream->split > 1) seconds += MEASURED.stream.split_seconds;
  double ring = stream->stages * stream->keys_per_step * line_bytes(stream, true);
  return seconds * (1 + MEASURED.stream.room_margin * ring / target->shared_per_sm);
}

void stream_price(Pricer *pricer) {
  StreamWork work = find_work(pricer->gauge, pricer->group->stream);
  work.bytes = pricer->read + pricer->written;
  pricer_add(pricer, demand_of(pricer->target, pricer->group->stream, &work));
}
