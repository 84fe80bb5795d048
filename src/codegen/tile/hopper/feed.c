// The addresses within a Feed's tiles.
#include "codegen/tile/hopper/feed.h"

enum { SLICE_BYTES = 32 }; // of the reduction, in one wgmma

static int line_bytes(const Feed *feed) {
  return feed->shape.columns * type_bytes(feed->memory->type);
}

static const Poly *line_in_tile(const Feed *feed, const Poly *panel, const Poly *line) {
  return poly_add(poly_mul_int(panel, feed->shape.lines), line);
}

static const Value *line_address(const Feed *feed, const Poly *slot, const Poly *panel,
                                 const Poly *line) {
  Builder *b = feed->b;
  PolyList place = POLYS(slot, line_in_tile(feed, panel, line), build_int(b, 0));
  return value_address(b, value_element(b, feed->memory, place));
}

Feed feed_declare(const Plan *plan, Builder *b, const char *name, Type type, const Window *window,
                  const Poly *slots, FeedShape shape) {
  Feed feed = {b, shape, window, name, .map = window_map(plan, b, window)};
  PolyList dims =
      POLYS(slots, build_int(b, (int64_t)shape.panels * shape.lines), build_int(b, shape.columns));
  feed.memory =
      build_shared(b, text_format(builder_arena(b), "%s_tile", name), type, dims, SWIZZLE_PERIOD);
  return feed;
}

int feed_bytes(const Feed *feed) { return feed->shape.panels * window_box_bytes(feed->window); }

void feed_load(const Feed *feed, Scope *scope, const Poly *slot, const Poly *panel,
               const Value *barrier) {
  window_call(scope, "hd_load_box",
              VALUES(line_address(feed, slot, panel, build_int(feed->b, 0)), barrier, feed->map),
              feed->window);
}

const Value *feed_element(const Feed *feed, const Poly *slot, const Poly *line, const Poly *along) {
  int chunk = WIDEST_ACCESS / type_bytes(feed->memory->type), columns = feed->shape.columns;
  Swizzle swizzle = {chunk, PANEL_BYTES / line_bytes(feed), columns / chunk};
  return value_element(feed->b, feed->memory,
                       POLYS(slot, line_in_tile(feed, poly_div_int(along, columns), line),
                             swizzle_column(swizzle, line, poly_mod_int(along, columns))));
}

FeedReader feed_read(const Feed *feed, bool crosses, const Poly *slot, const Poly *panel,
                     const Poly *line) {
  Builder *b = feed->b;
  int panel_bytes = crosses ? feed->shape.lines * line_bytes(feed) : 0;
  const Value *descriptor =
      value_call(b, TYPE_U64, "hd_describe_tile",
                 POLYS(build_int(b, line_bytes(feed)), build_int(b, panel_bytes)),
                 VALUES(line_address(feed, slot, panel, line)));
  const char *name = text_format(builder_arena(b), "%s_now", feed->name);
  return (FeedReader){feed, crosses, build_let(b, name, descriptor)};
}

FeedSlice feed_slice(const FeedReader *reader, const Poly *panel, const Poly *line,
                     const Poly *slice) {
  const Feed *feed = reader->feed;
  const Poly *within = build_int(feed->b, 0);
  int per_line = line_bytes(feed) / SLICE_BYTES;
  if (reader->crosses) {
    line = poly_add(line, poly_mul_int(slice, SLICE_BYTES / type_bytes(feed->memory->type)));
  } else {
    panel = poly_add(panel, poly_div_int(slice, per_line));
    within = poly_mul_int(poly_mod_int(slice, per_line), SLICE_BYTES);
  }
  const Poly *bytes =
      poly_add(poly_mul_int(line_in_tile(feed, panel, line), line_bytes(feed)), within);
  return (FeedSlice){feed, reader->crosses,
                     value_call(feed->b, TYPE_U64, "hd_tile_at", NO_POLYS,
                                VALUES(reader->descriptor, value_index(feed->b, bytes)))};
}

void feed_multiply(const Value *sums, FeedSlice rows, FeedSlice columns, const Value *adds) {
  Builder *b = rows.feed->b;
  const Memory *memory = sums->element.memory;
  const char *format = type_name(rows.feed->memory->type);
  if (columns.feed->memory->type != rows.feed->memory->type)
    format = text_format(builder_arena(b), "%s_%s", format, type_name(columns.feed->memory->type));
  const char *name = text_format(builder_arena(b), "hd_wgmma_%d<hd_format::%s, %d, %d>",
                                 2 * (int)poly_interval(memory->dims[memory->rank - 1]).high,
                                 format, rows.crosses, columns.crosses);
  build_call(b, name, NO_POLYS, VALUES(sums, rows.descriptor, columns.descriptor, adds));
}

void feed_multiply_held(const Value *sums, const Value *rows, FeedSlice columns,
                        const Value *adds) {
  Builder *b = columns.feed->b;
  const char *name = text_format(builder_arena(b), "hd_wgmma_chained<hd_format::%s, %d>",
                                 type_name(columns.feed->memory->type), columns.crosses);
  build_call(b, name, NO_POLYS, VALUES(sums, rows, columns.descriptor, adds));
}
