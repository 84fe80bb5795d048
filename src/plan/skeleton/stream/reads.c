// What a stream's weights read from memory, by row alone or by key alone.
#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/skeleton/stream/steps.h"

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

TermList stream_terms_along(const Streamer *streamer, Axis axis) {
  enum { MOST_TERMS = 6 };
  TermList mapped = stream_mapped_terms(streamer->stream, streamer->plan->arena), found = {0};
  Table seen = {.arena = streamer->plan->arena};
  for (int i = 0; i < mapped.count; i++)
    find_terms_along(streamer->stream, mapped.items[i], axis, &seen, &found);
  found.count = (int)int_min(found.count, MOST_TERMS);
  return found;
}
