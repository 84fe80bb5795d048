// Which sizes and integer scalars are made constants of the code. Loops then unroll and divisions
// become multiplications, but each value costs a compilation. The rule is:
//
//   One that sets a reduction's length, a stride or a window's padding is built in up to 48, or
//   only up to 8 if, outside loops, it is the length of rows that are each reduced by themselves.
//
// Filters, tables and states seldom change between calls. Rows, such as a softmax's, often do.
#ifndef PLAN_BUILT_IN_H
#define PLAN_BUILT_IN_H

#include "ir/program.h"

// Left open, an 11 x 11 filter takes four times as long on an H100, and a table of 31 twice.
enum { LARGEST_BUILT_IN = 48, LARGEST_BUILT_IN_ROW = 8 };

typedef struct {
  bool is_in_index;     // within a subscript, a range or a dimension
  int largest_built_in; // or -1
} VarUse;

// One for each of the program's variables, by its id.
const VarUse *program_var_uses(Arena *arena, const Program *program);

#endif
