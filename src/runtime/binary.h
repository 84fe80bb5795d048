// The machine code of a launch list. Each kernel is a cubin of its own, so that kernels are built
// side by side, identical layers share one, and an edit rebuilds only those that it changes.
#ifndef RUNTIME_BINARY_H
#define RUNTIME_BINARY_H

#include "base/list.h"
#include "base/progress.h"
#include "runtime/cubin.h"

typedef LIST(Cubin *) Binary; // by Launch.number

// How many cubins came from where.
typedef struct {
  _Atomic int compiled, loaded;
} BinaryCost;

// Builds the cubins that are not yet built, on every core. Any number of threads may ask for the
// same ones. `driver_version` is that of the driver that will run them, or 0.
hier_status binary_build(const Binary *binary, const Cache *cache, int driver_version,
                         Progress progress, BinaryCost *cost);

// Takes the cubins that have no text from the disk cache, and returns whether they were all there.
bool binary_recall(const Binary *binary, const Cache *cache, int driver_version, BinaryCost *cost);

bool binary_is_built(const Binary *binary);

#endif
