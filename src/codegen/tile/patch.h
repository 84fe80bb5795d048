// A Patch is the set of points that one thread handles together, walked by unrolled loops. Its
// reads are fetched into registers first and its stores written last, in accesses as wide as the
// algebra proves aligned, so every skeleton gets vector loads and stencil windows from here.
#ifndef CODEGEN_PATCH_H
#define CODEGEN_PATCH_H

#include "codegen/tile/lower.h"

// A point exists where its coordinate is less than the end.
typedef struct {
  const Poly *coordinate, *end;
} Limit;

typedef struct {
  Scope *scope;   // its own, in which the plan's indices are bound to Polys of the slots
  PolyList slots; // from build_slot(), outermost first
  LIST(Limit) limits;
  int vector;           // the most elements in one access, beside the limit of 16 bytes
  TensorList unsettled; // tensors that change while it runs, and so cannot be fetched ahead
  PolyList starts;      // coordinates that are negative at some points, which do not exist either
  bool overruns; // guards between its points cost more than computing those that do not exist
  bool ascends;  // no limit's coordinate falls along a slot, so a guard that fails ends its loop
} Patch;

Patch patch_create(Scope *parent, int vector);
const Poly *patch_add_slot(Patch *patch, const char *name, const Poly *extent);
// Binds an index. `end` is null if the coordinate is always in range.
void patch_bind(Patch *patch, const Symbol *index, const Poly *coordinate, const Poly *end);

// Fetches what the terms read into registers, and binds those places in the patch's scope. It never
// reads outside a tensor, even for points that do not exist. It leaves alone what the scope already
// has, and reads that depend on data or on a large reduction's index.
void patch_load(Patch *patch, TermList terms);

// Whether the term can be evaluated now, and has one value at all the points.
bool patch_shares(Patch *patch, const Term *term);
// Whether all the term's symbols have values.
bool patch_knows(Patch *patch, const Term *term);
// Gives values to the subscripts from data that are certain to be needed, and that it shares.
void patch_bind_shared(Patch *patch, const Term *term);

// After patch_load(): whether the term should be computed even at points that do not exist. It is
// harmless if the term reads only registers and elements that surely exist, and ends soon whatever
// they hold.
bool patch_can_overrun(const Patch *patch, const Term *term);

// Whether its first point is within the limits. If that is not, no point exists.
const Value *patch_exists(const Patch *patch);
// Whether its last point is, and so all of them. It must have no `starts`.
const Value *patch_is_whole(const Patch *patch);

// Opens the loops over the slots, and the guards that skip points that do not exist. Returns the
// scope to lower in, which lasts until patch_close().
Scope *patch_open(Patch *patch);
void patch_close(Patch *patch);

// Runs the effects in order at every point: loads, computes, and stores.
void patch_run(Patch *patch, TermList effects);
// The same, with a copy of the code that has no guards, for when every point exists.
void patch_run_parted(Patch *patch, TermList effects);

#define TERMS(...) LIST_OF(TermList, const Term *, __VA_ARGS__)

// ---- Tiles (tile.c) ----

// Names an index, and promises that it lies in 0..end.
const Poly *tiling_index(Builder *b, const char *name, const Poly *value, const Poly *end);

typedef struct {
  const Poly *row, *column;
} GridPlace;
// Where tile `number` lies if a grid of them is walked column by column.
GridPlace tiling_follow_columns(const Poly *number, GridPlace size);
// The same within each band of rows. Blocks that run together then share what they read in L2.
GridPlace tiling_follow_bands(Builder *b, const Poly *number, GridPlace size, int band_rows);

// Promises that every free axis has a tile, as holds wherever there is a tile to compute.
void tiling_assume_tiles(Builder *b, const Tiling *tiling);
// Where tile number `block` starts along each axis of the tiling, the first axis varying fastest.
// Unless `band_rows` is 0, the first two are the columns and rows of tiling_follow_bands(). A
// reduced axis gets null. Names BLOCK_I and the like as it goes.
PolyList tiling_origins(Builder *b, const Tiling *tiling, const Poly *block, int band_rows);
// For a group that has_axis_grid: reshapes a flat launch, and finds the block's origins in that.
void tiling_shape_by_axes(Arena *arena, const Group *group, KernelShape *shape);
PolyList tiling_origins_by_axes(Builder *b, const Tiling *tiling, bool are_named);
// The constant `PREFIX_I` for an index i.
const Poly *tiling_constant(Builder *b, const char *prefix, const Symbol *index, int value);
// The patch that `thread` holds of the tile at `origins`, over the axes whose origin is not null.
// Its slots are the layout's slot digits, slowest first.
Patch patch_from_layout(Scope *parent, const Tiling *tiling, const Layout *layout,
                        const PolyList *origins, const Poly *thread, int vector);

#endif
