// Integer sums accumulate in 64 bits, which takes a GPU two instructions for each of its own. A
// short sum of small values, such as a window of pixels, cannot leave 32.
#include <math.h>

#include "ir/scalar.h"
#include "plan/passes.h"

// The bound walks a term as a tree.
enum { LARGEST_BOUNDED = 64 };
static const double UNBOUNDED = 0x1p64;

// The most that an integer term can be, either side of zero.
static double magnitude(const Term *term) {
  const Term *const *operands = term->operands.items;
  if (type_is_float(term->type) || term->size > LARGEST_BOUNDED) return UNBOUNDED;
  double most = UNBOUNDED;
  if (term->kind == TERM_CAST || term_applies(term, OP_ABS))
    most = magnitude(operands[0]);
  else if (term_applies(term, OP_ADD) || term_applies(term, OP_SUB))
    most = magnitude(operands[0]) + magnitude(operands[1]);
  else if (term_applies(term, OP_MUL))
    most = magnitude(operands[0]) * magnitude(operands[1]);
  else if (term_applies(term, OP_SELECT))
    most = fmax(magnitude(operands[1]), magnitude(operands[2]));
  else if (term->kind == TERM_CONSTANT && term->type != TYPE_U64)
    most = fabs((double)term->constant.i);
  // Only a signed type that holds the result is sure not to wrap it.
  if (type_is_signed(term->type) && most <= (double)type_highest(term->type).i) return most;
  Interval range = term_interval(term);
  return term->type == TYPE_U64 ? UNBOUNDED : fmax(-(double)range.low, (double)range.high);
}

static const Term *narrow_sum(const Term *term, void *context) {
  (void)context;
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM || term->type != TYPE_I64 ||
      term_is_large_reduction(term) ||
      magnitude(term->operands.items[0]) * SMALL_REDUCTION > INT32_MAX)
    return term;
  return term_named(term_cast(term_cast(term, TYPE_I32), TYPE_I64), term->name);
}

void narrow_sums(const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    narrow_sums(&task->body);
    if (task->effect && task->effect->has_reduction)
      task->effect = term_rewrite(task->effect, narrow_sum, NULL);
  }
}
