// What the host works out from a launch list before it runs one.
#include "ir/launch.h"

#include <assert.h>

#include "base/integer.h"

// Rounding the multiplier up adds less than 1 / value to a quotient, which never reaches the next
// integer. Emitted launchers have their own copy, hd_make_divisor() in codegen/device/host.cuh.
Divisor divisor_create(int64_t value) {
  if (value < 1 || value > INT32_MAX) return (Divisor){0};
  uint32_t shift = 31;
  while (value > INT64_C(1) << (shift - 31)) shift++;
  return (Divisor){(uint32_t)value, (uint32_t)int_ceil_div(INT64_C(1) << shift, value), shift};
}

static bool answer(const Condition *condition, const Arguments *arguments) {
  int64_t value = poly_evaluate(condition->value, arguments);
  switch (condition->kind) {
  case CONDITION_WITHIN: return condition->low <= value && value <= condition->high;
  case CONDITION_MULTIPLE: return value % condition->divisor == 0;
  }
  assert(!"a condition of no kind");
  return false;
}

bool launch_list_fits(const LaunchList *list, const Arguments *arguments) {
  for (int i = 0; i < list->conditions.count; i++) {
    const Condition *condition = &list->conditions.items[i];
    if (answer(condition, arguments) != condition->holds) return false;
  }
  return true;
}

// A recalled list's Polys can only be read and evaluated.
int launch_blocks_together(const Launch *launch) {
  return launch->is_cooperative ? (int)launch->grid[0]->constant : launch->cluster;
}

static int64_t largest_cluster(const StepList *steps) {
  int64_t largest = 1;
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) largest = int_max(largest, largest_cluster(&step->loop.body));
    if (step->kind == STEP_LAUNCH)
      largest = int_max(largest, launch_blocks_together(&step->launch));
  }
  return largest;
}

int launch_list_largest_cluster(const LaunchList *list) {
  return (int)largest_cluster(&list->steps);
}

static bool is_reached(const BoundsTest *test, const Arguments *arguments) {
  for (int i = 0; i < test->extents.count; i++)
    if (poly_evaluate(test->extents.items[i], arguments) <= 0) return false;
  return true;
}

const BoundsTest *launch_list_find_overrun(const LaunchList *list, const Arguments *arguments,
                                           Overrun *overrun) {
  for (int i = 0; i < list->bounds_tests.count; i++) {
    const BoundsTest *test = &list->bounds_tests.items[i];
    if (!is_reached(test, arguments)) continue;
    int64_t low = poly_evaluate(test->low, arguments);
    int64_t high = poly_evaluate(test->high, arguments);
    int64_t dimension = poly_evaluate(test->dimension, arguments);
    if (low >= 0 && high < dimension) continue;
    *overrun = (Overrun){.subscript = low < 0 ? low : high, .dimension = dimension};
    return test;
  }
  return NULL;
}

// ---- What follows a loop ----

static bool follows(const Poly *poly, const Var *var) {
  for (int i = 0; poly && i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol->kind == SYMBOL_VAR && symbol->var == var &&
        poly_replace(poly, symbol, poly_add_int(symbol->poly, LOOP_PERIOD)) == poly)
      continue;
    // A derived size names only the innermost loop that it follows.
    if (symbol->var == var ||
        (symbol->kind == SYMBOL_DERIVED && symbol->var && symbol->var->id > var->id))
      return true;
  }
  return false;
}

static bool argument_follows(const LaunchArgument *argument, const Var *var) {
  switch (argument->kind) {
  case ARGUMENT_POINTER: return follows(argument->pointer.offset, var);
  case ARGUMENT_INDEX: return follows(argument->index.value, var);
  case ARGUMENT_DIVISOR: return follows(argument->divisor, var);
  case ARGUMENT_SCALAR:
  case ARGUMENT_FAULT: return false;
  case ARGUMENT_TENSOR_MAP: break;
  }
  const TensorMap *map = argument->tensor_map;
  for (int axis = 0; axis < map->rank; axis++)
    if (follows(map->dims[axis], var) || follows(map->strides[axis], var)) return true;
  return follows(map->base.offset, var);
}

static bool step_follows(const Step *step, const Var *var) {
  switch (step->kind) {
  case STEP_ZERO: return follows(step->zero.at.offset, var) || follows(step->zero.bytes, var);
  case STEP_SET_CONSTANT: return follows(step->constant.from.offset, var);
  case STEP_LOOP:
    return follows(step->loop.start, var) || follows(step->loop.end, var) ||
           steps_follow_loop(&step->loop.body, var);
  case STEP_LAUNCH: break;
  }
  const Launch *launch = &step->launch;
  for (int i = 0; i < launch->arguments.count; i++)
    if (argument_follows(&launch->arguments.items[i], var)) return true;
  return follows(launch->grid[0], var) || follows(launch->grid[1], var) ||
         follows(launch->grid[2], var);
}

bool steps_follow_loop(const StepList *steps, const Var *var) {
  for (int i = 0; i < steps->count; i++)
    if (step_follows(steps->items[i], var)) return true;
  return false;
}
