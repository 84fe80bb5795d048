// Value numbering, which finds the terms that may compute one value.
//
// A term's shape leaves out subscripts and ranges, since `x[c]` and `x[k]` may be one element.
#ifndef PLAN_SHAPES_H
#define PLAN_SHAPES_H

#include "plan/ir/task.h"

typedef struct Shapes Shapes;

// Terms get one number if they are spelt alike.
Shapes *shapes_by_spelling(Arena *arena);
// Also if they differ only in signs, and in how a float reaches them: through a condition, a cast,
// an extreme or a store of these tasks. After `top = max[k](x[k])`, `top * s` is like `-x[c] * s`.
Shapes *shapes_by_value(Arena *arena, const TaskList *tasks);

int shape_number(Shapes *shapes, const Term *term);

// How many operands, from the first, make up its value. A range's ends and a subscript do not.
int term_count_value_operands(const Term *term);
// Whether the operand's value can be the term's, sign aside, with no instruction between them.
bool term_passes_on(const Term *term, int operand);

#endif
