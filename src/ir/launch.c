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

static int64_t largest_cluster(const StepList *steps) {
  int64_t largest = 1;
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) largest = int_max(largest, largest_cluster(&step->loop.body));
    if (step->kind == STEP_LAUNCH) largest = int_max(largest, step->launch.cluster);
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
