#include "codegen/tile/hopper/feed.h"

#include "codegen/tile/collective.h"

Feed feed_declare(const Plan *plan, Builder *b, const char *name, Type type, const Window *window,
                  const Poly *slots, FeedShape shape) {
  int columns = window->map.box[0], chunk = WIDEST_ACCESS / type_bytes(type);
  Feed feed = {b, .window = window, .map = window_map(plan, b, window),
               .panels = shape.width / columns, .pieces = shape.pieces};
  PolyList dims = POLYS(slots, build_int(b, (int64_t)feed.pieces * feed.panels * shape.lines),
                        build_int(b, columns));
  Memory *memory =
      build_shared(b, text_format(builder_arena(b), "%s_tile", name), type, dims, SWIZZLE_PERIOD);
  feed.tile =
      (SharedTile){name, memory, .panel_lines = shape.lines,
                   .swizzle = {chunk, PANEL_BYTES / type_bytes(type) / columns, columns / chunk}};
  feed.piece = build_slot(b, "piece", build_int(b, feed.pieces));
  feed.panel = build_slot(b, "panel", build_int(b, feed.panels));
  feed.column = poly_mul_int(feed.panel, columns);
  return feed;
}

SharedTile feed_tile(const Feed *feed, const Poly *slot) {
  SharedTile tile = feed->tile;
  tile.slot = slot;
  return tile;
}

int feed_bytes(const Feed *feed) {
  return feed->pieces * feed->panels * window_box_bytes(feed->window);
}

void feed_load(const Feed *feed, Scope *scope, const Poly *slot, const Value *barrier) {
  Builder *b = feed->b;
  SharedTile tile = feed_tile(feed, slot);
  const Poly *panel = poly_add(poly_mul_int(feed->piece, feed->panels), feed->panel);
  slots_open(b, POLYS(feed->piece, feed->panel));
  window_call(scope, "hd_load_box",
              VALUES(shared_tile_address(b, &tile, panel, build_int(b, 0)), barrier, feed->map),
              feed->window);
  slots_close(b, POLYS(feed->piece, feed->panel));
}
