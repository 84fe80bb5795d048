// Machine code for one CUDA text and architecture, from the disk cache or else from NVRTC.
#ifndef RUNTIME_BINARY_H
#define RUNTIME_BINARY_H

#include "runtime/cache.h"
#include "runtime/nvrtc.h"

typedef struct {
  NvrtcOutput output; // all zeros until it is built
  bool is_from_cache;
} Binary;

// `driver_version` is that of the driver that will run it, or 0.
hier_status binary_build(Binary *binary, const NvrtcRequest *request, const Cache *cache,
                         int driver_version);

// Stands for a request, whichever NVRTC answers it.
CacheKey binary_key(const NvrtcRequest *request);
// Takes the binary from the disk cache alone, and returns whether it was there.
bool binary_load(Binary *binary, CacheKey key, const Cache *cache, int driver_version);

void binary_free(Binary *binary);

// What ptxas reported about one kernel.
typedef struct {
  int registers;
  int spill_store_bytes;
} BinaryUsage;

// False if the log says nothing about `kernel`.
bool binary_find_usage(const Binary *binary, const char *kernel, BinaryUsage *usage);

#endif
