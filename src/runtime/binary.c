#include "runtime/binary.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/parallel.h"

typedef struct {
  const Binary *binary;
  const Cache *cache;
  Nvrtc *nvrtc;
  BinaryCost *cost;
  // A failure's message belongs to its thread, so the first is copied for the caller's.
  _Atomic hier_status status;
  char *message;
} Building;

static hier_status load_or_compile(const Building *building, Cubin *cubin) {
  if (cubin->is_built) return HIER_OK;
  bool was_loaded = cubin_load(cubin, building->nvrtc, building->cache);
  if (!was_loaded) TRY(cubin_compile(cubin, building->nvrtc, building->cache));
  ++*(was_loaded ? &building->cost->loaded : &building->cost->compiled);
  return HIER_OK;
}

// A cubin that is listed again is left to the thread that has its first place, not waited for.
static bool is_repeated(const Binary *binary, int number) {
  for (int i = 0; i < number; i++)
    if (binary->items[i] == binary->items[number]) return true;
  return false;
}

static bool build_one(void *context, int number) {
  Building *building = context;
  Cubin *cubin = building->binary->items[number];
  if (is_repeated(building->binary, number)) return true;
  pthread_mutex_lock(&cubin->lock);
  hier_status status = load_or_compile(building, cubin), none = HIER_OK;
  pthread_mutex_unlock(&cubin->lock);
  if (status != HIER_OK && atomic_compare_exchange_strong(&building->status, &none, status))
    building->message = strdup(failure_message());
  return status == HIER_OK;
}

hier_status binary_build(const Binary *binary, const Cache *cache, int driver_version,
                         Progress progress, BinaryCost *cost) {
  if (binary_is_built(binary)) return HIER_OK;
  Building building = {binary, cache, .cost = cost};
  TRY(nvrtc_find(driver_version, &building.nvrtc));
  bool is_finished = parallel_for(binary->count, build_one, &building, progress);
  if (cost->compiled) cache_trim(cache);
  if (is_finished) return HIER_OK;
  if (building.status == HIER_OK) return FAIL_STOPPED();
  if (!building.message) return FAIL_OUT_OF_MEMORY();
  failure_record("%s", building.message);
  free(building.message);
  return building.status;
}

bool binary_recall(const Binary *binary, const Cache *cache, int driver_version, BinaryCost *cost) {
  Nvrtc *nvrtc = NULL;
  if (nvrtc_find(driver_version, &nvrtc) != HIER_OK) return false;
  for (int i = 0; i < binary->count; i++) {
    Cubin *cubin = binary->items[i];
    if (cubin->is_built || cubin->request.text) continue;
    if (!cubin_load(cubin, nvrtc, cache)) return false;
    cost->loaded++;
  }
  return true;
}

bool binary_is_built(const Binary *binary) {
  for (int i = 0; i < binary->count; i++)
    if (!binary->items[i]->is_built) return false;
  return true;
}
