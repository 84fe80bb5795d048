// The part of device.c that only the rest of the runtime uses; gpu.h declares the remainder.
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/driver.h"

// The context that the CUDA runtime uses for a GPU. It is retained until the process ends, since
// starting one takes a good part of a second.
hier_status device_primary_context(int ordinal, CUcontext *context);

#endif
