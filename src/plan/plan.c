// Adding rewrites, tensors and tasks to a plan, and taking them back.
#include "plan/plan.h"

bool plan_may(const Plan *plan, Liberty liberty) {
  return !(plan->withheld & liberty) && !(plan->switched_off & SWITCH_OFF_REWRITES);
}

void plan_note_rewrite(Plan *plan, Liberty liberty, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(plan->arena, format, arguments);
  va_end(arguments);
  LIST_PUSH(plan->arena, &plan->rewrites, text);
  plan->taken |= liberty;
}

void plan_note_removal(Plan *plan, const Task *definition, const char *instead) {
  int kept = 0;
  for (int i = 0; i < plan->placements.count; i++) {
    Placement placement = plan->placements.items[i];
    if (placement.ordinal != definition->ordinal || !text_equal(placement.name, definition->name))
      plan->placements.items[kept++] = placement;
  }
  plan->placements.count = kept;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "%s is not stored whole: %s.", definition->name,
                    instead);
}

PlanCheckpoint plan_checkpoint(const Plan *plan) {
  return (PlanCheckpoint){class_checkpoint(&plan->class), plan->tensors.count, plan->rewrites.count,
                          plan->given_names.count};
}

void plan_roll_back(Plan *plan, PlanCheckpoint checkpoint) {
  class_roll_back(&plan->class, checkpoint.class);
  plan->tensors.count = checkpoint.tensors;
  plan->rewrites.count = checkpoint.rewrites;
  while (plan->given_names.count > checkpoint.given_names) {
    GivenName given = plan->given_names.items[--plan->given_names.count];
    table_put_name(&plan->tensor_names, given.name, NULL);
    if (given.numbered) *given.numbered = given.numbered_before;
  }
}

const char *plan_unique_name(Plan *plan, const char *preferred) {
  int *numbered = table_get_name(&plan->tensor_names, preferred);
  GivenName given = {preferred, numbered, numbered ? *numbered : 0};
  while (numbered && table_get_name(&plan->tensor_names, given.name))
    given.name = text_format(plan->arena, "%s%d", preferred, ++*numbered + 1);
  table_put_name(&plan->tensor_names, given.name, NEW(plan->arena, int));
  LIST_PUSH(plan->arena, &plan->given_names, given);
  return given.name;
}

Tensor *plan_add_tensor(Plan *plan, const char *name, Type type, const Poly *const *dims,
                        int rank) {
  Tensor *tensor = NEW(plan->arena, Tensor);
  *tensor =
      (Tensor){plan->tensors.count, plan_unique_name(plan, name), type, rank, .is_dense = true};
  tensor_set_shape(plan->algebra, tensor, dims);
  LIST_PUSH(plan->arena, &plan->tensors, tensor);
  return tensor;
}

Tensor *plan_add_retyped_tensor(Plan *plan, const Tensor *old, Type type) {
  Tensor *tensor = plan_add_tensor(plan, old->name, type, old->dims, old->rank);
  tensor->name = old->name;
  tensor->loop = old->loop;
  return tensor;
}

const Poly *plan_slice_elements(Plan *plan, const Tensor *tensor) {
  const Poly *units = poly_ceil_div_int(tensor_elements(plan->algebra, tensor), SCRATCH_ALIGNMENT);
  return poly_mul_int(units, SCRATCH_ALIGNMENT);
}

Tensor *plan_add_slice(Plan *plan, const Tensor *like, Tensor *whole, const Poly *number) {
  Tensor *slice = plan_add_retyped_tensor(plan, like, whole->type);
  slice->whole = whole;
  slice->slice_offset = poly_mul(number, poly_mul_int(whole->dims[1], type_bytes(whole->type)));
  return slice;
}

Type plan_type_to_count(Plan *plan, const Poly *count) {
  return class_require_within(&plan->class, count, INT64_MIN, INT32_MAX) ? TYPE_I32 : TYPE_I64;
}

Task *plan_add_task(Plan *plan, const char *name, Span span) {
  const Task *last = table_get_name(&plan->ordinals, name);
  Task *task = NEW(plan->arena, Task);
  *task = (Task){name, last ? last->ordinal + 1 : 1, .span = span};
  table_put_name(&plan->ordinals, name, task);
  LIST_PUSH(plan->arena, &plan->statements, task);
  return task;
}

Task *plan_add_whole_task(Plan *plan, const char *name, Span span, Tensor *target,
                          const Term **place) {
  static const char *const AXIS_NAMES[MAX_RANK] = {"i", "j", "k", "l", "m", "n", "o", "p",
                                                   "q", "r", "s", "t", "u", "v", "w", "x"};
  Task *task = plan_add_task(plan, name, span);
  task->is_generated = true;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < target->rank; d++) {
    Axis axis = axis_create(AXIS_NAMES[d], target->dims[d]);
    LIST_PUSH(plan->arena, &task->axes, axis);
    subscripts[d] = axis.symbol->poly;
  }
  *place = term_read(plan->terms, target, subscripts);
  return task;
}

Task *insert_task(Insertion *at, const char *name, Span span, AxisList axes, const Term *effect) {
  Task *task = plan_add_task(at->plan, name, span);
  task->axes = axes;
  task->effect = effect;
  LIST_PUSH(at->plan->arena, &at->before, task);
  return task;
}

static void insert_in_block(Insertion at, TaskList *tasks, void (*visit)(Insertion *, Task *)) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (task->effect)
      visit(&at, task);
    else
      insert_in_block((Insertion){at.plan, task->counter, .context = at.context}, &task->body,
                      visit);
    LIST_PUSH(at.plan->arena, &at.before, task);
    if (at.after) LIST_PUSH(at.plan->arena, &at.before, at.after);
    at.after = NULL;
  }
  *tasks = at.before;
}

void plan_insert_tasks(Plan *plan, TaskList *tasks, void (*visit)(Insertion *, Task *),
                       const void *context) {
  insert_in_block((Insertion){plan, .context = context}, tasks, visit);
}
