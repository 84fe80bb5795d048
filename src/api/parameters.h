// A kernel's signature, as the caller sees it.
#ifndef API_PARAMETERS_H
#define API_PARAMETERS_H

#include "api/handle.h"

// Fills in `kernel->parameters`, if a kernel was chosen.
void parameters_describe(hier_kernel *kernel);

// Appends an array's type as the source declares it: `f32[M, K]`.
void parameters_print_type(const Array *array, Text *out);

#endif
