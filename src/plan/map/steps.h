// The steps of planning a map, in order. One that returns text refuses, and says why.
#ifndef PLAN_MAP_STEPS_H
#define PLAN_MAP_STEPS_H

#include "plan/map.h"
#include "plan/skeleton.h"

typedef struct {
  const Offer *offer;
  Plan *plan;
  Group *group;
  MapPlan *map;
  int count; // of the offered tasks that it takes
  AxisList axes;
  TermList reads, places; // the distinct ones in all of its tasks
} Mapper;

// fuse.c: takes the tasks that can share threads, and keeps in registers what only they need.
const char *map_fuse(Mapper *mapper);
void map_keep_in_registers(Mapper *mapper);
// Finds `reads` and `places` again after the tasks have changed.
void map_list_accesses(Mapper *mapper);

// axes.c: puts the axes in the order that memory has them, and merges those that it allows.
void map_arrange_axes(Mapper *mapper);
// How far the access moves in memory for a step of the axis; null if not by a fixed amount.
const Poly *access_step(const Term *access, const Symbol *axis);
bool access_is_contiguous(const Term *access, const Symbol *axis);

// tile.c: chooses the vector width, the tiling and the layout.
const char *map_choose_tiling(Mapper *mapper);
// The axis along which a read is contiguous, if the threads of a warp would stride across it.
const Axis *map_transposed_axis(const Mapper *mapper, const Term *read);
bool map_wants_shared_tile(Mapper *mapper, const Term *read);

// memory.c: chooses what goes into shared and constant memory. Bins come before the tiling.
const char *map_choose_bins(Mapper *mapper);
const char *map_choose_staging(Mapper *mapper);

#endif
