// What a `stream` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

// The columns of all its products, each team's counted apart.
static double count_multiplied(const StreamPlan *stream) {
  double columns = 0;
  for (int i = 0; i < stream->firsts.count; i++)
    columns += stream->teams * stream->operands.items[stream->firsts.items[i].keys].width;
  for (int i = 0; i < stream->sums.count; i++)
    if (stream->sums.items[i].values >= 0)
      columns += stream->teams * stream_team_columns(stream, &stream->sums.items[i]);
  return columns;
}

// Every warp splits the keys and values for itself, which does not overlap with multiplying.
double stream_emulated_flops(const Target *target) {
  static const double SPLITTING_INSTRUCTIONS = 0.625; // for each multiply-add
  double tensor_flops = cost_of_mma_share(target, false) * target->tensor_16_flops;
  return MEASURED.issue_share / (piece_pairs(MOST_PIECES, MOST_PIECES).count / tensor_flops +
                                 SPLITTING_INSTRUCTIONS / target->f32_flops);
}

// A quarter of the map's instructions shows beside the products.
static double step_seconds(const Pricer *pricer, double blocks) {
  const StreamPlan *stream = pricer->group->stream;
  const Target *target = pricer->target;
  double peak = stream->unit == UNIT_SIMT ? target->f32_flops : target->tensor_16_flops;
  if (stream->unit == UNIT_MMA) peak *= cost_of_mma_share(target, false);
  double rate = MEASURED.attention_share[stream->unit] * peak / target->multiprocessors;
  if (stream->is_emulated) rate = stream_emulated_flops(target) / target->multiprocessors;
  double points = (double)stream->rows * stream->keys_per_step, cost = 0, bytes = 0;
  TermList mapped = stream_mapped_terms(stream, pricer->gauge->plan->arena);
  for (int i = 0; i < mapped.count; i++)
    if (!term_is_handle(mapped.items[i]) || !i) cost += (double)term_cost(mapped.items[i]);
  for (int i = 0; i < stream->operands.count; i++) {
    const StreamOperand *operand = &stream->operands.items[i];
    if (operand->is_walked)
      bytes += stream->keys_per_step * operand->width * type_bytes(operand->term->type);
  }
  return fmax(2 * points * count_multiplied(stream) / rate +
                  cost_of_instructions(target, points * stream->teams * cost) / 4,
              cost_of_bytes(target, bytes) / MEASURED.tile_speedup *
                  fmin(blocks, target->multiprocessors));
}

// Where limits skip steps, half are taken to be left, as under a causal mask. Two that face each
// other, as `j <= i` and `i - j < 1024` do, leave only their band.
static double count_steps(const Pricer *pricer) {
  const StreamPlan *stream = pricer->group->stream;
  const PolyList *limits = &stream->limits;
  double steps = gauge_tiles(pricer->gauge, stream->key.extent, stream->keys_per_step);
  if (stream_is_masked(stream)) steps /= 2;
  for (int i = 0; i < limits->count; i++)
    for (int n = 0; n < i; n++) {
      const Poly *band = poly_add(limits->items[i], limits->items[n]);
      if (poly_is_host(band) && poly_uses(limits->items[i], stream->key.symbol))
        steps = fmin(steps, gauge_tiles(pricer->gauge, poly_add_int(band, stream->rows),
                                        stream->keys_per_step));
    }
  return ceil(steps / stream->split);
}

void stream_price(Pricer *pricer) {
  const StreamPlan *stream = pricer->group->stream;
  double blocks = pricer_blocks(pricer);
  for (int i = 0; i < stream->batch.count; i++)
    blocks *= gauge_extent(pricer->gauge, stream->batch.items[i].extent);
  double steps = count_steps(pricer);
  double seconds =
      steps * step_seconds(pricer, blocks) + MEASURED.attention_tile_seconds / stream->row_stages;
  pricer_add(pricer, (Demand){blocks, 1, 1, .block_seconds = seconds,
                              .memory_seconds =
                                  pricer_memory_seconds(pricer, pricer->read + pricer->written)});
}
