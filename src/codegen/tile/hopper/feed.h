// A Feed is an operand of wgmma: its shared tiles, which the tensor memory accelerator fills, and
// the descriptors by which wgmma reads them.
//
// A tile is a row of panels, each of some lines of up to 128 bytes. A product may reduce along the
// lines or across them, so one tile serves K[j, d] in sums over d and over j alike:
//
//   memory[slot][panel * lines + line][column]
#ifndef CODEGEN_HOPPER_FEED_H
#define CODEGEN_HOPPER_FEED_H

#include "codegen/tile/hopper/calls.h"

typedef struct {
  int panels, lines, columns;
} FeedShape;

typedef struct {
  Builder *b;
  FeedShape shape;
  const Window *window; // whose box is one panel
  const char *name;
  Memory *memory;
  const Value *map;
} Feed;

Feed feed_declare(const Plan *plan, Builder *b, const char *name, Type type, const Window *window,
                  const Poly *slots, FeedShape shape);
// What the copies of one tile deliver.
int feed_bytes(const Feed *feed);
// Starts copying a panel from the scope's coordinates. It is counted against `barrier`.
void feed_load(const Feed *feed, Scope *scope, const Poly *slot, const Poly *panel,
               const Value *barrier);

// For a thread to read. `along` runs on from one panel into the next.
const Value *feed_element(const Feed *feed, const Poly *slot, const Poly *line, const Poly *along);

// How a product reads a tile, from some panel and line on.
typedef struct {
  const Feed *feed;
  bool crosses; // its reduction runs across the lines
  const Value *descriptor;
} FeedReader;

FeedReader feed_read(const Feed *feed, bool crosses, const Poly *slot, const Poly *panel,
                     const Poly *line);
// What one instruction reads of a tile.
typedef FeedReader FeedSlice;
// The slice, so many panels, lines and slices of the reduction further on.
FeedSlice feed_slice(const FeedReader *reader, const Poly *panel, const Poly *line,
                     const Poly *slice);

// Starts one wgmma, which has two columns for each of the `sums` of a thread. Unless it `adds`, it
// overwrites them.
void feed_multiply(const Value *sums, FeedSlice rows, FeedSlice columns, const Value *adds);
// The same for rows that are in registers.
void feed_multiply_held(const Value *sums, const Value *rows, FeedSlice columns, const Value *adds);

#endif
