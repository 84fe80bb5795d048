// What the two halves of choosing a map's tiling share.
#ifndef PLAN_MAP_TILER_H
#define PLAN_MAP_TILER_H

#include "plan/skeleton/map/steps.h"

enum { TILER_THREADS = 256 }; // in a block, unless its shape wants otherwise

typedef struct {
  Mapper *mapper;
  SizeClass *class;
  const Knobs *pinned;
  Tiling *tiling;
  int *lanes;  // the most threads that each axis should get; 0 for no limit
  int threads; // in a block, if there is work for so many
} Tiler;

// How much of an axis to cover, up to `wish`: all of a short one, or else a power of two.
int tiler_fit(const Tiler *tiler, const Poly *extent, int64_t wish);
bool tiler_fills_gpu(const Tiler *tiler, int points_per_thread);
// Chooses each thread's points, and limits the lanes and the threads, as if there were no schedule.
void tiler_wish_points(Tiler *tiler);

#endif
