// The list of long rows (plan/skeleton/reduce/long_rows.h): how the first launch fills it, and how
// the warps of a further one take its parts.
#ifndef CODEGEN_LONG_ROWS_H
#define CODEGEN_LONG_ROWS_H

#include "codegen/tile/lower.h"
#include "plan/skeleton/reduce/long_rows.h"

typedef struct {
  const Value *points;  // a u64
  const Value *is_long; // or overruns its dimension
} RowLength;

const Value *range_lies_within(Builder *b, const Poly *start, const Poly *end,
                               const Poly *dimension);
RowLength long_rows_measure(Scope *scope, const LongRows *rows, const Poly *start, const Poly *end);

// Lists the parts of a long row, if it is the first of its bundle.
void long_rows_list(Scope *scope, const LongRows *rows, const Poly *row, const Value *length);

// One part of a bundle, as a lane sees it.
typedef struct {
  Scope *scope;
  const LongRows *rows;
  const Value *has_overflowed; // the list, which is then not used
  const Poly *even_parts;      // that every long row then has
  const Poly *part, *first;    // the second is the place in the list of part 0
  const Poly *lane;            // within the bundle
  // A lane past the bundle's last row repeats that row's work, and must store nothing.
  const Poly *row;
  const Value *owns_row;
} LongPart;

KernelShape long_rows_kernel_shape(const Plan *plan, const LongRows *rows);
// Opens the loop over a warp's parts, which build_end() closes.
LongPart long_part_open(Scope *scope, const LongRows *rows);
const Poly *long_part_count(const LongPart *part, const Value *length); // of its row
// After the warp has published its results: whether all of the row's `parts` now have.
const Value *long_part_is_last(const LongPart *part, const Poly *parts);

// long_launch.c: appends the further launches.
void reduce_lower_long_rows(const Lowering *lowering, const LongRows *rows);

#endif
