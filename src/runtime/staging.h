// Host arrays' visits to the GPU. Each gets a contiguous place in device memory, whatever its
// strides on the host, so host arrays of one shape always share one plan.
#ifndef RUNTIME_STAGING_H
#define RUNTIME_STAGING_H

#include "ir/launch.h"

typedef struct {
  const Array *array;
  View host;
  View *device;
  size_t offset, bytes;
  void *packed; // contiguous host memory: the caller's own, or a buffer if that is strided
} Transfer;

typedef struct {
  LIST(Transfer) transfers; // of the arrays that are not empty
  size_t bytes;             // of device memory, for them all
  bool has_host_arrays;
} Staging;

// Makes `view` contiguous and gives it a stand-in address, as aligned as its real one will be.
void staging_add(Staging *staging, Arena *arena, const Array *array, View *view);

// Gives the views their real addresses, in device memory that starts at `base`.
void staging_place(const Staging *staging, void *base);

// Copy between the caller's array and `packed`, if those differ.
void transfer_pack(const Transfer *transfer);
void transfer_unpack(const Transfer *transfer);

#endif
