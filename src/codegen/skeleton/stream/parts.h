// The parts that a stream's kernel is put together from.
//
// Every unit keeps products and sums as fragments (product.h), so the maps and folds between the
// products are the same for all.
#ifndef CODEGEN_STREAM_PARTS_H
#define CODEGEN_STREAM_PARTS_H

#include "codegen/skeleton/contract/pipeline.h"
#include "codegen/tile/hopper/roles.h"
#include "codegen/tile/product/fragments.h"
#include "plan/skeleton/stream/stream.h"

// ---- Where a block stands (tile.c) ----

typedef struct {
  const Group *group;
  const StreamPlan *plan;
  Builder *b;
  Scope *scope;                   // knows the batch and the part
  const Poly *warp, *team, *lane; // the warp is numbered within its team
  const Poly *rows, *keys;        // the named sizes of a tile and of a step
  const Poly *first_row;
  const Poly *first_step, *end_step; // there is always at least one
  const Poly *all_start, *all_end;   // as in StreamVisits, or null
} StreamTile;

// Starts the kernel. The tile has no place yet.
StreamTile stream_tile_begin(const Lowering *lowering, int threads, int min_blocks);
// Tells it the thread's warp, among all that compute.
void stream_tile_set_warp(StreamTile *block, const Poly *warp);
// Opens and closes the loops over the tiles that this block takes.
StreamTile stream_tile_open(const StreamTile *block);
void stream_tile_close(const StreamTile *tile);
// Whether the mask leaves all of a step's keys to all of the warp's rows.
const Value *stream_tile_sees_all(const StreamTile *tile, const Poly *first_key);

// Whether the pattern leaves at least this share of a step. It is true if there is none.
const Value *stream_tile_has_share(const StreamTile *tile, const Poly *first_key, int share);

// ---- Fragments (fragments.c) ----

enum { THREAD_ROWS = 2, THREAD_COLUMNS = 2, FRAGMENT_GROUP = 8 };

// A thread's share of a tile `width` wide: [register], or [8 columns][4]. `first` may be null.
Memory *fragment_declare(const StreamTile *tile, const char *name, int width, const Value *first);
// An element for each of the thread's rows.
Memory *rows_declare(const StreamTile *tile, const char *name, const Value *first);
const Value *of_row(Builder *b, Memory *registers, const Poly *half);
// Combines those among the four threads that share the rows.
void rows_combine(const StreamTile *tile, Memory *registers, Monoid monoid);

// The thread's points of such a tile, by row, then by group of 8, then by pair.
typedef struct {
  const Poly *half, *group, *pair;
  PolyList slots;           // those three
  const Poly *number;       // of the register
  const Poly *row, *column; // in the tile
} Points;

Points points_of(const StreamTile *tile, int width);
void multiply_in_place(Builder *b, const Value *element, const Value *factor);

// ---- Between the products (weights.c) ----

typedef struct {
  Memory *scores;
  Memory *top, *about, *total, *correction; // for each of the thread's two rows
  const Value *gain, *exact_gain, *headroom;
} RunningSoftmax;

// What a thread holds through a tile's steps.
typedef struct {
  Memory **products; // by first product
  // By sum. Sums of one weight share its registers, and the first weights take the products'.
  Memory **weights;
  Memory **packed; // in 16 bits, [16 keys][4]; null for a fold, and on simt
  Memory **sums;   // a fragment, or for a fold an element for each row
  Memory **row_terms;
  Memory **row_products;
  RunningSoftmax softmax;
} Registers;

// One step of the keys.
typedef struct {
  const Poly *first_key;
  Memory *const *key_terms; // [slot][key]
  const Poly *slot;
} KeyStep;

// Declares what lasts for a tile, and what lasts for one step.
Registers registers_declare(const StreamTile *tile);
void registers_declare_step(const StreamTile *tile, Registers *registers);
// Turns a step's products into weights.
void weights_update(const StreamTile *tile, const Registers *registers, const KeyStep *step);
// Readies the sums for them, adds them to the folds and, on tensor cores, packs them.
void weights_prepare(const StreamTile *tile, const Registers *registers);
// Sets each of `to` to its term, at all of a step's points.
void weights_map(const StreamTile *tile, const Registers *registers, const KeyStep *step,
                 Memory *const *to, TermList terms);
// Gives the points that the mask leaves out, or that lie past the last key, this value.
void weights_mask(const StreamTile *tile, const KeyStep *step, Memory *const *fragments, int count,
                  const Value *value);

// ---- The products (products.c) ----

// Where they find their factors.
typedef struct {
  SharedTile *operands;
  Memory **held;       // by operand, if its fragments stay in registers
  SharedTile *weights; // by sum, on simt: where a row's weights reach all of its threads
} Tiles;

Tiles tiles_create(const StreamTile *tile);
// Takes an operand by row into registers, for the rest of the tile.
void tiles_hold(const StreamTile *tile, const Tiles *tiles, int number);
ProductList first_products(const StreamTile *tile, const Tiles *tiles, const Registers *registers);
ProductList second_products(const StreamTile *tile, const Tiles *tiles, const Registers *registers);
// Declares and computes the row products, after the last step.
void multiply_rows(const StreamTile *tile, const Tiles *tiles, Registers *registers);

// ---- The running softmax (softmax.c) ----

RunningSoftmax softmax_declare(const StreamTile *tile);
// Leaves a step's exponentials in `scores`, and in `correction` what moves the sums to their
// centre.
void softmax_update(const StreamTile *tile, const Registers *registers, const KeyStep *step);
// What a weight is multiplied by for the headroom, if the exponential has not been; or null.
const Term *softmax_shrinking(const StreamPlan *plan);
// Leaves `top` and `total` as the effects mean them, and in `correction` what makes the sums so.
void softmax_settle(const StreamTile *tile, const RunningSoftmax *softmax);
void softmax_bind(const StreamTile *tile, const RunningSoftmax *softmax, Scope *scope,
                  const Poly *half);

// ---- Results (results.c) ----

// Runs the effects. `roles` serves the results that have a window.
void results_finish(const StreamTile *tile, const Registers *registers, const Roles *roles);

// ---- The units ----

void stream_lower_staged(const Lowering *lowering); // staged.c: simt and mma
void stream_lower_wgmma(const Lowering *lowering);

#endif
