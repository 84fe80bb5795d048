// What a `stream` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/skeleton/stream/stream.h"

// Where limits skip steps, half are taken to be left, as under a causal mask.
void stream_price(Pricer *pricer) {
  const StreamPlan *stream = pricer->group->stream;
  const Target *target = pricer->target;
  double blocks = pricer_blocks(pricer);
  for (int i = 0; i < stream->batch.count; i++)
    blocks *= gauge_extent(pricer->gauge, stream->batch.items[i].extent);
  double steps = gauge_tiles(pricer->gauge, stream->key.extent, stream->keys_per_step);
  steps = ceil(steps / stream->split / (stream->limits.count ? 2 : 1));
  double flops = 2.0 * stream->rows * stream->keys_per_step * steps *
                 (stream->keys.width + stream->values.width);
  double peak = stream->unit == UNIT_SIMT ? target->f32_flops : target->tensor_16_flops;
  double rate = MEASURED.attention_share[stream->unit] * peak / target->multiprocessors;
  double scores = (double)stream->rows * stream->keys_per_step * steps;
  double seconds = flops / rate + MEASURED.attention_tile_seconds +
                   cost_of_instructions(target, scores * (double)term_cost(stream->score)) / 4;
  pricer_add(pricer, (Demand){blocks, 1, 1, .block_seconds = seconds,
                              .memory_seconds =
                                  pricer_memory_seconds(pricer, pricer->read + pricer->written)});
}
