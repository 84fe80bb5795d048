// Solving a call's sizes from the shapes of its arrays.
#ifndef API_SIZES_H
#define API_SIZES_H

#include "api/binding.h"

// Gives a value to every size and defaulted scalar that the arguments determine, and checks every
// dimension and precondition that can then be evaluated.
hier_status sizes_solve(Binding *binding);

// Fails if a size or a scalar is still without a value.
hier_status sizes_check_complete(const Binding *binding);

// Fail if what was passed does not determine the answer.
hier_status sizes_find_shape(const Binding *binding, const Array *array, int64_t *shape);
hier_status sizes_find_value(const Binding *binding, const Var *size, int64_t *value);

#endif
