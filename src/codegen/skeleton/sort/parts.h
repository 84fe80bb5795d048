// What the kernels of the sort skeleton's methods (plan/skeleton/sort/sort.h) share. They compute
// the keys and run the readers. Between the two, only codes and tags move, by device/sort.cuh.
#ifndef CODEGEN_SORT_PARTS_H
#define CODEGEN_SORT_PARTS_H

#include "codegen/tile/sort_code.h"
#include "plan/skeleton/sort/sort.h"

// One kernel.
typedef struct {
  const SortPlan *plan;
  const SortRows *rows;
  Builder *b;
  Scope *scope;
  const Poly *member; // this thread, among those that share its row
  const Poly *row, *length;
} Sorting;

// A key as it is sorted. The tag is null if the plan has none.
typedef struct {
  const Value *code, *tag;
} Keyed;

// A thread's keys in registers. Those past the row's end are padding.
typedef struct {
  Memory *codes, *tags;
  PolyList slots;
  const Poly *item, *column; // in the slots: a key's number in the thread, and in the row
} Keys;

void merge_lower(const Lowering *lowering, const SortPlan *plan);
void filter_lower(const Lowering *lowering);
void histogram_lower(const Lowering *lowering);
void radix_lower(const Lowering *lowering);

// ---- keys.c ----

// `shape.block` defaults to the plan's.
Sorting sorting_begin(const Lowering *lowering, const SortPlan *plan, KernelShape shape);
void sorting_enter_row(Sorting *s, const Poly *row);
// The same for block number `block`, of `parts` for each row. Returns which of them it is.
const Poly *sorting_enter_part(Sorting *s, const Poly *block, const Poly *parts);
const Poly *sorting_tiles(const Sorting *s); // that cover the row
Type sorting_tag_type(const Sorting *s);

// Computes the keys of a thread whose first is at `first`, and whose vectors lie `step` apart.
Keys keys_compute(const Sorting *s, const Poly *first, int step);
// The same for a tile that all the threads share evenly.
Keys keys_of_tile(const Sorting *s, const Poly *origin);
Keyed keys_item(const Sorting *s, Keys keys);
// The key's own code, which for -0 differs from the one that it is sorted by.
const Value *key_untagged(const Sorting *s, Keyed keyed);
const Value *code_digit(Builder *b, const Value *code, const Poly *shift);

// An array of records, in registers or in shared memory, has their words as its last dimension.
Memory *records_declare(const Sorting *s, const char *name, int count, const Value *first);
Memory *records_share(const Sorting *s, const char *name, PolyList dims);
void record_pack(const Sorting *s, Memory *records, const Poly *number, Keyed keyed);
Memory *records_pack(const Sorting *s, Keys keys);
Keyed record_unpack(const Sorting *s, Memory *records, PolyList indices);

// As an argument of a helper.
static inline const Value *whole_array(Builder *b, Memory *memory) {
  return value_element(b, memory, NO_POLYS);
}

// ---- counting.c ----

// Shared counts for so many histograms, as [histogram, digit].
Memory *counts_declare(const Sorting *s, int histograms);
void counts_clear(const Sorting *s, Memory *counts);
void counts_add_one(const Sorting *s, Memory *counts, int histogram, const Value *digit);
// Adds a histogram to the one in `total` that starts at `offset`.
void counts_flush(const Sorting *s, Memory *counts, int histogram, Memory *total,
                  const Poly *offset);
// Calls `visit` for each key in every `split`th tile, from `part` on.
void keys_visit(const Sorting *s, const Poly *part,
                void (*visit)(const Sorting *s, Keyed key, const Poly *column, const void *context),
                const void *context);

// ---- readers.c ----

typedef struct Results Results;
struct Results {
  const Sorting *s;
  // The key at a place in the sorted row. The place may lie anywhere, and is an i64.
  Keyed (*at)(const Results *results, const Term *sort, const Value *place);
  const void *context;
  const Poly *first, *end; // only points with ranks among these are run; or null for all
};

// The index that is nearest to `place` among 0..count.
const Poly *place_within(const Sorting *s, const Value *place, const Poly *count);
// Runs one reader's effect, in a scope that has its point.
void reader_run(Scope *outer, const SortReader *reader, const Results *results);
// Runs every reader at the points from `first` on, `step` apart.
void readers_run(const Results *results, const Poly *first, const Poly *step);

#endif
