// The steps of planning a map, in order. One that returns text refuses, and says why.
#ifndef PLAN_MAP_STEPS_H
#define PLAN_MAP_STEPS_H

#include "plan/choose/cost.h"
#include "plan/skeleton/map/map.h"
#include "plan/skeleton/skeleton.h"

enum { MOST_STAGED_BYTES = 48 << 10 }; // in a block, unless a schedule asks for more

typedef struct {
  Offer *offer;
  Plan *plan;
  Group *group;
  MapPlan *map;
  int count; // of the offered tasks that it takes
  AxisList axes;
  TermList reads, places;  // the distinct ones in all of its tasks
  LIST(Tiling) runners_up; // to the chosen tiling, the cheapest first
} Mapper;

// fuse.c: takes the tasks that can share threads, and keeps in registers what only they need.
const char *map_fuse(Mapper *mapper);
void map_keep_in_registers(Mapper *mapper);
// Finds `reads` and `places` again after the tasks have changed.
void map_list_accesses(Mapper *mapper);

// unroll.c: a copy of the loop whose statements all have as few axes as any does, or null.
const Task *map_unroll_state(Plan *plan, const Task *loop);

// accesses.c: questions that several steps ask.
// The axis along which a read is contiguous, if the threads of a warp would stride across it.
const Axis *map_transposed_axis(const Mapper *mapper, const Term *read);
bool map_wants_shared_tile(Mapper *mapper, const Term *read);
// Whether neighbouring points along the axis read some of the same elements.
bool map_has_overlap(const Mapper *mapper, const Symbol *axis);
// Before the other axes have points for each thread: whether the points along a short inner axis
// all read the same row, which the outer one picks. A thread then gains more by sharing that than
// by storing vectors.
bool map_shares_row(const Mapper *mapper, Axis outer, Axis inner);
// Whether the access touches memory, and other elements at every point.
bool map_streams(const Mapper *mapper, const Term *access);
// For the tiling so far: the registers that a thread's reads would take once widened, if none
// shared any with another, and about the instructions that its points unroll to.
int64_t map_window_registers(const Mapper *mapper);
int64_t map_unrolled_cost(const Mapper *mapper);
// A thread that loops or reduces alone has work enough in one point.
bool map_is_serial(const Mapper *mapper);
// The bytes that a thread holds for each store to the place. An f32 is widened only as it leaves.
int map_stored_bytes(const Mapper *mapper, const Term *place);

// axes.c: puts the axes in the order that memory has them, and merges those that it allows.
void map_arrange_axes(Mapper *mapper);

// sliding.c: finds the window to take in steps, or null; and then chooses those.
const Term *map_choose_sliding(const Mapper *mapper);
const char *map_choose_steps(Mapper *mapper);
// Whether some window of more than a few points slides along the axis.
bool map_has_long_window(const Mapper *mapper, Axis axis);
// Whether the window has one index, and slides along the fastest axis.
bool map_slides_in_line(const Mapper *mapper, const Term *reduction);

// bins.c: chooses which scatters have private bins.
const char *map_choose_bins(Mapper *mapper);

// vector.c and tile.c: the second takes the first's width, and with candidates.c chooses the tiling
// and the layout.
int map_choose_vector(Mapper *mapper);
const char *map_choose_tiling(Mapper *mapper);

// refine.c: for the chosen tiling, asks for the sizes that make its code simpler, and gives ptxas
// a budget of registers.
void map_refine(const Mapper *mapper, TensorList staged);
void map_budget_registers(const Mapper *mapper);

// memory.c: chooses what goes into shared and constant memory.
const char *map_choose_staging(Mapper *mapper);
// Before the tiling is chosen: those that will have shared tiles, if there is room.
TensorList map_staged_tensors(Mapper *mapper);

// loops.c
void map_plan_loops(Mapper *mapper);
// A thread leaves a `while` when its own point's condition fails, so the statements need no mask.
void map_unmask_whiles(const TaskList *tasks);

#endif
