// What the two halves of choosing a map's tiling share.
#ifndef PLAN_MAP_TILER_H
#define PLAN_MAP_TILER_H

#include "plan/skeleton/map/steps.h"

// A way to tile a map, before it is fitted to the extents and to the schedule.
typedef struct {
  const int *points; // for a thread, by axis
  int threads;       // in a block, if there is work for so many
  // Threads fill the fastest axis first. If `across` is some other axis, those before it get only
  // `row_threads` until it has had its turn.
  int across, row_threads;
} TileCandidate;

typedef struct {
  Mapper *mapper;
  SizeClass *class;
  const Knobs *pinned;
  bool *has_halo; // by axis
  bool fills_gpu; // it has a point for each thread that the GPU holds
  bool is_pinned; // the schedule gives some of the tiling, or names shared tiles
  TensorList staged;
  int64_t first_offset; // of the stores along the fastest axis
} Tiler;

bool tiler_fills_gpu(const Tiler *tiler, int points_per_thread);
// How much of an axis to cover, up to `most`: all of a short one, or else a power of two.
int tiler_cover(const Tiler *tiler, const Poly *extent, int64_t most);
// tile.c: gives each axis of the tiling its block, warp, thread, run and shift. Returns why the
// result cannot run, or null.
const char *tiler_fit(const Tiler *tiler, const TileCandidate *candidate, Tiling *tiling);
// candidates.c: the one that is predicted to be fastest. It lists the mapper's `runners_up`.
TileCandidate tiler_choose(const Tiler *tiler);

#endif
