// A kernel's plans and binaries, made as calls need them. Any number of threads may ask at once.
#ifndef API_VARIANTS_H
#define API_VARIANTS_H

#include "api/pipeline.h"

// The plan for one class of calls on one GPU. It lasts as long as its kernel.
struct Variant {
  Variant *next;
  Arena arena; // that it was planned in; empty once `kept` has the little that runs need
  Arena kept;
  const Target *device;
  const LaunchList *list;
  int largest_cluster;
  Binary binary; // its cubins are the kernel's
  pthread_mutex_t building;
  _Atomic bool is_built;
};

// The variant whose class the call is in. `device` is from gpu_target().
hier_status variants_get(hier_kernel *kernel, const Target *device, const Arguments *arguments,
                         const Variant **variant);

// Its machine code, or null if it needs none.
hier_status variants_get_binary(hier_kernel *kernel, const Variant *variant, const Binary **binary);

void variants_free(hier_kernel *kernel);

#endif
