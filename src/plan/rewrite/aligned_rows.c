// A temporary that a product reads or stores gets rows that start on cache lines, if they would
// otherwise be misaligned, as those of 50,257 logits are. A product would first copy it to align
// it.
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// Padding adds at most an eighth to rows this long.
enum { LEAST_ROW_BYTES = 8 * CACHE_LINE_BYTES };

static bool wants_padding(Plan *plan, const Tensor *tensor) {
  int bytes = type_bytes(tensor->type);
  int64_t length;
  return !tensor->array && !tensor->whole && tensor->is_dense && tensor->rank > 1 &&
         poly_is_int(tensor->dims[tensor->rank - 1], &length) &&
         length >= LEAST_ROW_BYTES / bytes && length % (WIDEST_ACCESS / bytes) != 0 &&
         poly_is_steady(tensor_elements(plan->algebra, tensor));
}

static void pad_rows(Plan *plan, Tensor *tensor) {
  Tensor padded = *tensor;
  int line = CACHE_LINE_BYTES / type_bytes(tensor->type), last = tensor->rank - 1;
  padded.dims[last] = poly_mul_int(poly_ceil_div_int(tensor->dims[last], line), line);
  tensor_set_shape(plan->algebra, &padded, padded.dims);
  for (int d = 0; d < tensor->rank; d++) tensor->strides[d] = padded.strides[d];
  tensor->is_dense = false;
}

static void align_for_task(Task *task, void *plan) {
  if (!task->effect->has_reduction) return;
  TensorList tensors = task_tensors(term_arena(task->effect), task);
  for (int i = 0; i < tensors.count; i++)
    if (wants_padding(plan, tensors.items[i]) && contract_wants(plan, task))
      pad_rows(plan, tensors.items[i]);
}

void align_rows(Plan *plan, const TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) tasks_visit(tasks, align_for_task, plan);
}
