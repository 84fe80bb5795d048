// A Feed is an operand of wgmma: a shared tile for each slot of a ring, which the tensor memory
// accelerator fills a panel at a time. A panel's lines have up to 128 bytes.
#ifndef CODEGEN_HOPPER_FEED_H
#define CODEGEN_HOPPER_FEED_H

#include "codegen/tile/hopper/calls.h"
#include "codegen/tile/shared_tile.h"

// The tile has so many lines of `width` elements, for each of the `pieces`.
typedef struct {
  int lines, width, pieces;
} FeedShape;

typedef struct {
  Builder *b;
  SharedTile tile;      // in no slot
  const Window *window; // whose box is one panel
  const Value *map;
  int panels, pieces; // the panels of each piece follow those of the one before
  // The slots that count through those, and the panel's first column.
  const Poly *panel, *piece, *column;
} Feed;

Feed feed_declare(const Plan *plan, Builder *b, const char *name, Type type, const Window *window,
                  const Poly *slots, FeedShape shape);
SharedTile feed_tile(const Feed *feed, const Poly *slot);
// What the copies of one tile deliver.
int feed_bytes(const Feed *feed);
// Starts copying each panel from the scope's coordinates, which use the feed's `column` and
// `piece`. They are counted against `barrier`.
void feed_load(const Feed *feed, Scope *scope, const Poly *slot, const Value *barrier);

#endif
