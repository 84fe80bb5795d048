// Sums over two indices, as `dK[j, d] = sum[g, i](...)` is where heads share their keys. The stream
// is derived as if g were of its batch. A block then walks the keys once for each g, and lets its
// sums run on.
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

static bool any_uses(const TermList *terms, const Symbol *symbol) {
  for (int i = 0; i < terms->count; i++)
    if (term_uses(terms->items[i], symbol)) return true;
  return false;
}

// The handles of the sums have the lap among their subscripts, but those are never evaluated.
static bool effect_uses(const Term *effect, const Symbol *lap) {
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (!term_is_handle(reads.items[i]) && term_uses(reads.items[i], lap)) return true;
  return term_uses(effect->store.place, lap);
}

// Whether something that a block finds once for each tile would differ between laps.
static bool tile_uses(const StreamPlan *stream, const Symbol *lap) {
  bool uses = any_uses(&stream->row_terms, lap);
  for (int i = 0; i < stream->operands.count; i++)
    uses |= !stream->operands.items[i].is_walked && term_uses(stream->operands.items[i].term, lap);
  for (int i = 0; i < stream->limits.count; i++) uses |= poly_uses(stream->limits.items[i], lap);
  for (int i = 0; i < stream->results.count; i++)
    uses |= effect_uses(stream->results.items[i].effect, lap);
  return uses;
}

const char *stream_take_lap(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  AxisList batch = {0};
  for (int i = 0; i < stream->batch.count; i++)
    if (stream->batch.items[i].symbol == streamer->lap)
      stream->lap = stream->batch.items[i];
    else
      LIST_PUSH(streamer->plan->arena, &batch, stream->batch.items[i]);
  stream->batch = batch;
  if (!stream->lap.symbol || stream->unit != UNIT_WGMMA || stream->softmax ||
      stream->row_products.count || stream->visits.mask || tile_uses(stream, streamer->lap) ||
      !class_require_within(&streamer->plan->class, stream->lap.extent, 1, INT32_MAX))
    return "a block cannot walk both indices of its sums";
  group_remark(streamer->plan, streamer->group, "A block walks all of %s for each %s in turn.",
               stream->key.symbol->name, streamer->lap->name);
  return NULL;
}
