// Questions about the sorts in a task, and about their keys.
#ifndef PLAN_SORTS_H
#define PLAN_SORTS_H

#include "plan/ir/task.h"

// ---- sorts.c ----

// The sorts that stand within no other.
TermList term_outer_sorts(const Term *term);
// Why the sort skeleton could not run the task as it stands, or null. It needs sorts of one row for
// each point of some axes, whose ranks can be found before any of them is read.
const char *task_sort_obstacle(const Task *task);
// The task's axes that tell the sort's rows apart.
AxisList task_row_axes(const Task *task, const Term *sort);
// Whether a sort has the rows of another, over those `axes`. `pairs` learns the symbols that
// differ.
bool task_sorts_rows_of(const Task *task, const Term *sort, const Term *other, const AxisList *axes,
                        Table *pairs);
// An i64: the highest rank of these sorts that evaluating `term` reads, or -1 if it reads none.
const Term *term_highest_rank(const Term *term, const TermList *sorts);

// ---- sort_keys.c ----

// How keys become codes: unsigned integers of so many bits, in the same order.
typedef struct {
  Type type; // the narrowest float that holds every key, or the key's own integer type
  int bits;
  int64_t lowest; // the integer whose code is 0
} KeyFormat;

KeyFormat key_format(const Term *key);
static inline Type key_code_type(KeyFormat format) {
  return format.bits > 32 ? TYPE_U64 : TYPE_U32;
}
// Numbers that enclose an integer term. It looks further than term_interval().
Interval term_tight_interval(const Term *term);

#endif
