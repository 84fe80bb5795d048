// Machine code for one CUDA text and architecture, from the disk cache or else from NVRTC.
#ifndef RUNTIME_CUBIN_H
#define RUNTIME_CUBIN_H

#include <pthread.h>

#include "runtime/cache.h"
#include "runtime/nvrtc.h"

typedef struct Cubin Cubin;
struct Cubin {
  Cubin *next;
  CacheKey key;         // stands for the request, whichever NVRTC answers it
  NvrtcRequest request; // has no text if only its key was recalled from the disk cache
  pthread_mutex_t lock; // held while it is built
  _Atomic bool is_built;
  NvrtcOutput output;
};

// Owns one Cubin for each key. All zeros is an empty pool, and its owner provides the locking.
typedef struct {
  Cubin *first;
} CubinPool;

// Each finds or adds a cubin, which need not be built yet. The request is copied.
hier_status cubin_with_key(CubinPool *pool, CacheKey key, Cubin **cubin);
hier_status cubin_for_request(CubinPool *pool, const NvrtcRequest *request, Cubin **cubin);
void cubin_pool_free(CubinPool *pool);

// Each builds an unbuilt cubin, whose lock the caller holds: from the cache, or for the cache.
bool cubin_load(Cubin *cubin, const Nvrtc *nvrtc, const Cache *cache);
hier_status cubin_compile(Cubin *cubin, Nvrtc *nvrtc, const Cache *cache);

// What ptxas reported about its kernel.
typedef struct {
  int registers;
  int spill_store_bytes;
} CubinUsage;

// False if the log says nothing.
bool cubin_find_usage(const Cubin *cubin, CubinUsage *usage);

#endif
