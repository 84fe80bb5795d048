// The parts that a map's kernel is put together from.
#ifndef CODEGEN_MAP_PARTS_H
#define CODEGEN_MAP_PARTS_H

#include "codegen/skeleton/reduce/long_rows.h"
#include "codegen/tile/patch.h"
#include "plan/skeleton/map/map.h"

// shared.c: the whole block fetches the tiles at `origins`, and the tasks' reads are bound to them.
void map_stage_tiles(Scope *scope, const Group *group, const PolyList *origins);

// bins.c: clears a block's bins and sends the scatter there; later adds them into the target.
Memory *map_open_bins(Scope *scope, const PrivateBins *bins, int slice_axes, int threads);
void map_merge_bins(Scope *scope, const PrivateBins *bins, Memory *shared, const Poly *slice,
                    int threads);

// sliding.c: reduces the map's sliding window at the patch's points, and binds it to the results.
void map_slide(Patch *points, const MapPlan *map);

// ragged.c: runs the first task's ragged sums once for all the points, and binds their results.
void map_share_ranges(Patch *points, const TaskList *tasks);

// Before that: lists the points' rows if they are long. Returns whether they are not.
const Value *map_leave_long_rows(Patch *points, const LongRows *rows);

// carries.c: the elements that an innermost loop's store wrote in the last few iterations.
typedef struct {
  const Term *store;
  TermList terms;   // the reads of them, bare or with `fill` as their fallback
  Table lags;       // for each of those, how many iterations back it reaches
  int depth;        // the most of that
  const Term *fill; // what stands for an element outside the tensor, or null
  Memory *earlier;  // the latest first
} CarriedStore;
typedef LIST(CarriedStore) Carries;

// Before the loop.
Carries carries_declare(Scope *scope, const Task *loop);
bool carries_serve(const Carries *carries, const Term *read);
// At the start and at the end of each iteration.
void carries_bind(Scope *iteration, const Carries *carries);
void carries_advance(Scope *iteration, const Carries *carries);

// loops.c: runs tasks and the loops around them at one point, with their state in registers.
void map_run_loops(Scope *scope, const MapPlan *map);

#endif
