// Rows: how the reduce and scan skeletons see their work. The free indices are merged into one that
// counts rows, and those that are combined into one that counts columns, whichever way they lie in
// memory. So a sum down a matrix has "rows" that are the matrix's columns.
#ifndef PLAN_ROWS_H
#define PLAN_ROWS_H

#include "plan/plan.h"

typedef struct {
  Axis row;     // its symbol is null if there are no free indices, and its extent is then 1
  Range column; // its ends may depend on the row, and on data
  Table merged; // each original index as a Poly of those two, for term_substitute()
  AxisList row_parts, column_parts; // the original indices, slowest first

  // The read that moves the most bytes, over the original indices; null if nothing is read.
  const Term *main_read;
  int element_bytes;
  // Neighbours in that read's memory are in one row. Otherwise they are in neighbouring rows.
  bool is_lengthwise;
  // How many of them are consecutive, or null if that varies; and the offset where they start.
  const Poly *stretch, *stretch_offset;
  int64_t rows, length; // estimates
  const Poly *sharers;  // rows that are neighbours in memory, and share a range that varies

  // What a thread gains from having neighbouring rows, if they are lengthwise. In
  // `sum[l](X[b, i, l] * X[b, j, l])`, rows that differ only in a short i and j share their reads:
  // those are the last of the row's parts. In `sum[j](A[i, j] * B[j, i])`, B runs across the rows.
  AxisList reused;
  const Term *crossing_read; // or null
} RowSpace;

// The columns are one range of any kind, or several that all have a range_extent().
// With `may_reuse`, it looks for parts of the row to be `reused`.
RowSpace row_space_create(Plan *plan, AxisList rows, RangeList ranges, TermList bodies,
                          bool may_reuse);

// Each takes a register of its thread for every fold.
enum { MOST_REUSED_ROWS = 64 };
// The neighbouring rows that a thread had best take together.
int row_space_run(const RowSpace *space);
// A read of the terms that is contiguous along `across`, and moves with `along` too; or null.
const Term *find_crossing_read(TermList terms, const Symbol *along, const Symbol *across);

// So few points take the time of a launch, whatever their shape, and are not worth many plans.
enum { ROUGHLY_SIZED = 1 << 20 };

// The length, rounded up to a power of two or, if it is long, to three quarters of one.
int64_t row_space_capacity(const RowSpace *space);
// The elements in the widest access to the main read's type.
int row_space_widest(const RowSpace *space);
// Requires the alignment that accesses of `vector` elements need, for all that the terms read or
// store. Returns whether the main read has it, with no elements left over.
bool row_space_align(Plan *plan, const RowSpace *space, TermList terms, int vector);
// Whether the main read's rows have aligned middles, even if their ends are not.
bool row_space_can_peel(const RowSpace *space, int vector);
// The offset at which a read has column 0, if its columns are consecutive; otherwise null.
const Poly *row_space_offset(const RowSpace *space, const Term *read);
// Whether a term has one value at each point, which can be computed whatever stands around it.
bool row_space_can_compute(const RowSpace *space, const Term *term);
// The distinct reads of that kind in the terms.
TermList row_space_reads(const RowSpace *space, TermList terms);
// Whether no other row shares the read's elements, so that they come from memory and not a cache.
bool row_space_streams(const RowSpace *space, const Term *read);

// A block that waits at a barrier has no loads in flight. It keeps memory busy by asking the L2
// cache for what a later block will read.
typedef struct {
  TermList reads;
  int ahead; // in pieces of work: rows, or the tiles of a chain
} Prefetch;

enum { LEAST_PREFETCH_BYTES = 1024 }; // in a piece

bool plan_can_prefetch(const Plan *plan);

// Chooses it for pieces of `columns`, and records the choice. Returns why a pin cannot be honoured.
const char *row_space_prefetch(Plan *plan, Group *group, const RowSpace *space, TermList terms,
                               int64_t columns, int wanted_kib, Prefetch *prefetch);

// A handle stands in a term for something that a kernel computes, with a value at each point of
// `axes`. It is a read of a local tensor that the plan does not list; lowering binds it.
const Term *row_handle(Plan *plan, const char *name, Type type, const AxisList *axes);
bool term_is_handle(const Term *term);
bool term_reads_memory(const Term *term); // beside handles, or checks a subscript

// ---- Shapes (row_shape.c) ----

// How a block's threads share one of the two indices.
typedef struct {
  int threads, each;
} Share;

typedef struct {
  Share row, column;
  int vector;
} RowShape;

// Moves the pins of a merged index's fastest part to the whole, if the other parts ask for nothing.
void row_space_adopt_pins(Plan *plan, const RowSpace *space, Group *group);
// Overrides a shape with the group's pins, and fills in group->tiling with runs of one element.
// Returns why the pins cannot be honoured, or null.
const char *row_shape_tile(Plan *plan, Group *group, const RowSpace *space, RowShape *shape);
// The axis of the tiling that is reduced, or the one that is not; null if there is none.
TiledAxis *tiling_column(const Tiling *tiling);
TiledAxis *tiling_row(const Tiling *tiling);
RowShape row_tiling_shape(const Tiling *tiling, int vector);
// Whether `split` such blocks have a thread for each element of a row's fringe.
bool row_shape_can_peel(RowShape shape, int split);
// The layout of a step's points, not of its results.
Layout row_tiling_layout(Arena *arena, const Tiling *tiling);
// Gives each reused part of the row a slot of its own, so that subscripts are linear in the slots.
void row_space_part_slots(Arena *arena, const RowSpace *space, const Tiling *tiling,
                          Layout *layout);
// Records the tiling and the vector width among the group's choices.
void row_shape_choose(Plan *plan, Group *group, int vector);

// Dividing a merged index is quick only if it is known to fit 32 bits, and its parts' extents to be
// positive. That follows for lone sizes, but is not seen of differences such as N - 1, or of a
// size that several parts share.
void require_quick_merging(Plan *plan, const AxisList *parts);

#endif
