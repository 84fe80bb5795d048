// The parts that a stream's kernel is put together from.
//
// Every unit keeps scores and sums as tensor cores lay them out: a warp has 16 rows, and a thread
// has two of them, 8 apart, and two neighbouring columns in each 8. So the running reduction
// between the products is the same for all.
#ifndef CODEGEN_STREAM_PARTS_H
#define CODEGEN_STREAM_PARTS_H

#include "codegen/tile/patch.h"
#include "plan/skeleton/stream/stream.h"

// ---- Where a block stands (tile.c) ----

typedef struct {
  const Group *group;
  const StreamPlan *plan;
  Builder *b;
  Scope *scope; // knows the batch and the part
  const Poly *warp, *lane;
  const Poly *rows, *keys; // the named sizes of a tile and of a step
  const Poly *first_row;
  const Poly *first_step, *end_step; // there is always at least one
} RowTile;

// Starts the kernel. The tile has no place yet.
RowTile row_tile_begin(const Lowering *lowering, int threads, int min_blocks);
// Opens and closes the loops over the tiles that this block takes.
RowTile row_tile_open(const RowTile *block);
void row_tile_close(const RowTile *tile);
// Whether the mask leaves all of a step's keys to all of the warp's rows.
const Value *row_tile_sees_all(const RowTile *tile, const Poly *first_key);

// ---- The running reduction (weights.c) ----

typedef struct {
  Memory *scores, *sums;                    // [register], or [8 columns][4]
  Memory *top, *about, *total, *correction; // for each of the thread's two rows
  Memory *packed;                           // the weights in 16 bits: [16 keys][4]
  const Value *gain, *exact_gain, *headroom;
} Weights;

// Register `number` of scores or sums.
const Value *fragment_at(Builder *b, Memory *registers, const Poly *number);

Weights weights_declare(const RowTile *tile);
// Turns a step's products into weights, in place.
void weights_update(const RowTile *tile, const Weights *weights, const Poly *first_key);
// Moves the sums to the new maximum and, on tensor cores, packs the weights.
void weights_prepare(const RowTile *tile, const Weights *weights);
// Runs the effects. `boxes`, [warp][box][row][column], serves a plan with a result window.
void weights_finish(const RowTile *tile, const Weights *weights, Memory *boxes);

// ---- The units ----

void stream_lower_staged(const Lowering *lowering); // staged.c: simt and mma
void stream_lower_wgmma(const Lowering *lowering);

// products.c: the two products of a warp, from shared tiles indexed [stage][line][column].
typedef struct {
  Memory *queries, *keys, *values;
  Memory *weights; // simt: where a row's weights reach all of its threads
} StagedTiles;
void staged_multiply_keys(const RowTile *tile, const StagedTiles *tiles, const Poly *stage,
                          const Weights *weights);
void staged_multiply_values(const RowTile *tile, const StagedTiles *tiles, const Poly *stage,
                            const Weights *weights);

#endif
