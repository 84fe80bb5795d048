// The disk cache of compiled code. It only ever saves time: nothing that happens to its folder is
// an error, and an entry that is not exactly what was stored is a miss.
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
  const char *folder; // null if the cache is off
  int64_t most_bytes;
} Cache;

// The cache in `folder` or, if that is null, the one that the environment describes.
Cache cache_open(Arena *arena, const char *folder);

typedef struct {
  uint64_t low, high;
} CacheKey;

// Start from all zeros, and add everything that affects the entry.
CacheKey cache_key_add(CacheKey key, const void *bytes, size_t length);

// Returns the entry's bytes, which the caller frees, or null.
char *cache_load(const Cache *cache, CacheKey key, size_t *length);
void cache_store(const Cache *cache, CacheKey key, const void *bytes, size_t length);
// Brings the folder back under its size, after some entries have been stored.
void cache_trim(const Cache *cache);

#endif
