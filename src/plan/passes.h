// The planner's passes, in the order that they run. Each says what it needs and what it leaves.
#ifndef PLAN_PASSES_H
#define PLAN_PASSES_H

#include "plan/schedule/pins.h"

// Leaves a task for each store, and one that clears each output and temporary. Every access is
// proved in bounds, covered by a bounds test, or checked. A task may still read what it writes.
// Reports a statement with more points than an index can count, and then the tasks are of no use.
TaskList translate_program(Plan *plan, Diagnostics *diagnostics);
bool task_has_countable_points(const Task *task);

// Leaves a loop only around statements whose iterations depend on one another, and says why in it.
void vectorise_loops(Plan *plan, TaskList *tasks);
// Needs that done. Leaves a long linear recurrence as chunks that run side by side, where that
// pays.
void chunk_linear_recurrences(Plan *plan, const Pins *pins, TaskList *tasks);
// Needs both done. Warns of the loops that are left, if they are long and have little parallel
// work.
void warn_of_serial_loops(Plan *plan, const Pins *pins, const TaskList *tasks,
                          Diagnostics *diagnostics);

// Needs the loops that are left to stay loops. Where a loop goes back through an earlier one's
// iterations and computes their values again, leaves the dear ones kept from the first time, as far
// as there is room.
void keep_for_reversed_loops(Plan *plan, const Pins *pins, TaskList *tasks);

// Needs the loops made indices, so that a scatter has all its points. Leaves none that adds so many
// into one f32 that it could drift.
void widen_crowded_sums(Plan *plan, TaskList *tasks);

// Leaves a temporary that is a padded copy of an array with one definition, as by `??`.
void merge_padding(Plan *plan, const TaskList *tasks);

// Leaves a gather or a scatter in place of a large reduction whose terms an equality selects.
void solve_equalities(Plan *plan, TaskList *tasks);
// Whether a reduction has no term where the two sides of a comparison in it differ.
bool equality_selects_terms(const Term *reduction, const Term *comparison);
// The term with those gathers.
const Term *term_as_gather(Plan *plan, const Term *term);

// Leaves a sum of products over groups that own ranges of rows walking only the groups of its row.
void find_owners(Plan *plan, TaskList *tasks);
// Needs the hazards resolved. Leaves a product whose rows each pick a matrix as one over tiles of
// rows that pick the same, where that pays.
void sort_rows(Plan *plan, const Pins *pins, TaskList *tasks);

// Leaves a large sum of floats that is spelt several times computed once.
void share_common_sums(Plan *plan, TaskList *tasks);

// Leaves a reduction over a prefix or a suffix of an axis in the form that term_scan_index() knows.
void recognise_prefixes(Plan *plan, const TaskList *tasks);
void task_recognise_prefixes(Plan *plan, Task *task);
// Moves a mask such as `j <= i` into the range of j. No range may depend on another of its own.
const Term *reduction_without_masks(const Term *reduction);
// Whether a scan would be found in a task of this reduction alone. The extent may be null.
bool reduction_can_scan(Plan *plan, const Term *reduction, const Axis *axis);

// Leaves a sum over a product of several arrays nested, where that is much cheaper.
// Returns whether there was one.
bool order_chains(Plan *plan, const TaskList *tasks);
const Term *term_order_chains(Plan *plan, const Term *term);
// The same for a chain that is spelt with temporaries, which it leaves dead.
void splice_chains(Plan *plan, const TaskList *tasks);
// Leaves no minus sign on the terms of a large sum, or on their factors.
void extract_signs(Plan *plan, const TaskList *tasks);

// Leaves a reduction over several indices nested, where that lets hoisting find a faster task in
// it. Returns whether there was one.
bool part_nests(Plan *plan, const TaskList *tasks);
// Lists those indices around the reduction that it uses, and returns whether they are a box. An
// extent in `around` is null where the range is not one.
bool reduction_result_axes(const Term *reduction, const AxisList *around, AxisList *axes);
// Whether it is large, or is short enough to unroll but still fills a step of the tensor cores.
bool reduction_fills_step(const Term *term);
// Its separable large reductions; if it has none at all, the short ones that fill a step.
TermList possible_products(const Term *term);
// Whether a task of its own over its result axes would be tiled as a contraction.
bool reduction_is_contraction(Plan *plan, const Term *reduction, const AxisList *around);
// Whether its points alone are far too few to keep a GPU busy.
bool task_has_few_points(Plan *plan, const Task *task);

// Leaves a network of comparisons in place of each sort of a few keys, where that is cheaper.
void expand_short_sorts(Plan *plan, const Pins *pins, const TaskList *tasks);

// Leaves no large reduction that is recomputed for an index that it does not use, unless moving it
// could raise a fault that the program does not. On the same terms, leaves each sort in a task that
// the sort skeleton takes.
void hoist_reductions(Plan *plan, TaskList *tasks);
// Outside loops, names each computed factor that hundreds of a reduction's results share.
void name_shared_factors(Plan *plan, TaskList *tasks);
// Whether the task has a reduction that would run much faster as a task of its own.
bool task_misplaces_reduction(Plan *plan, const Task *task);
enum { MOST_SPARE_RESULTS = 1 << 29 };  // in a whole plan
enum { MOST_RAGGED_RESULTS = 1 << 24 }; // of one reduction whose ranges vary
// Whether there is room for its results, over those indices around it that it uses. Hoisting for
// speed alone must not turn a slow program into one that runs out of memory.
bool reduction_can_be_stored(Plan *plan, const Term *reduction, const AxisList *around);

// Leaves no task whose stores are never read.
void remove_dead_tasks(Plan *plan, TaskList *tasks);

// Needs dead tasks gone, so that their reads do not count. Leaves cheap definitions computed where
// they are read. Notes in `pins` an `inline` that cannot be honoured.
void inline_definitions(Plan *plan, Pins *pins, TaskList *tasks);
// Whether its subscripts are too long to inline: a chain of them would grow exponentially.
bool term_has_long_index(const Term *term);

// Needs dead tasks gone. Outside loops, leaves a reduction's results stored in the narrow type that
// their one reader converts them to.
void store_converted(Plan *plan, const TaskList *tasks);

// Needs inlining done. Leaves reductions whose results are only stacked stored in their places.
void store_stacked(Plan *plan, const Pins *pins, TaskList *tasks);

// Needs inlining done. Leaves an array that products round stored rounded too, beside each store
// to it. Returns whether there was one, and then some of the stores may be dead.
bool copy_rounded_operands(Plan *plan, TaskList *tasks);

// Needs inlining done. Leaves a sum whose taps depend on a free index modulo a stride with an axis
// for that phase, and only the taps that it has.
void split_phases(Plan *plan, const TaskList *tasks);
enum { MOST_PHASES = 16 };
// Leaves a convolution with few channels as one over blocks of its image, where that is cheaper.
void convolve_blocks(Plan *plan, const Pins *pins, TaskList *tasks);

// Leaves an array cleared only where the stores that follow do not reach.
void trim_clearing(Plan *plan, TaskList *tasks);
// Whether plain stores to one array reach all of its elements between them.
bool stores_cover_target(Plan *plan, const TaskList *stores);

// Leaves no task in which a point reads what another point writes.
void resolve_hazards(Plan *plan, TaskList *tasks);
// Whether a buffer for these points is so much smaller than a copy of their target that it may be
// made instead.
bool points_touch_little(Plan *plan, const AxisList *axes, const Tensor *target);

// Needs hazards resolved. Leaves one task for the stores to the parts of an array, where that is
// cheaper.
void merge_parts(Plan *plan, TaskList *tasks);
// Needs hazards resolved. Leaves a reduction over rows and columns taken row by row first, where it
// then shares a pass over the rows that is cheaper.
void reduce_by_rows(Plan *plan, TaskList *tasks);

// Needs hazards resolved. Leaves a row's statistics, such as a norm's, computed within the one
// reduction along that row that reads them, where that is cheaper.
void repeat_statistics(Plan *plan, const Pins *pins, TaskList *tasks);

// Leaves each task's precision set, rough functions where that allows, and repeated divisions by
// one value using its reciprocal.
void cheapen_floats(Plan *plan, TaskList *tasks);

// Needs the precisions. Leaves a product that only further products and sums read computed within
// each of them, where `stream` then runs them faster.
void recompute_products(Plan *plan, Pins *pins, TaskList *tasks);

// Needs every temporary made. Leaves those that products touch with their long rows aligned.
void align_rows(Plan *plan, const TaskList *tasks);

// Needs every copy of a value made. Leaves a Method on each addition whose fusing with a
// multiplication could give a value two roundings.
void fix_roundings(Plan *plan, const TaskList *tasks);

// Leaves METHOD_COMPENSATED on each f32 sum that would drift if one thread took all its terms.
void mark_long_sums(Plan *plan, const TaskList *tasks);

// Leaves short integer sums in 32 bits, where their terms are too small to overflow that.
void narrow_sums(const TaskList *tasks);

// Leaves plan->groups. Returns false after reporting why the schedule cannot be honoured.
bool group_tasks(Plan *plan, Pins *pins, const TaskList *tasks);

// Needs the groups. Leaves every tensor that needs one with a place in scratch, and `is_small` set.
void place_tensors(Plan *plan);

// Needs the groups. Leaves the short launches dependent, with what they prefetch while they wait.
void overlap_launches(Plan *plan);

// Needs what they prefetch. Leaves Group.has_axis_grid.
void shape_grids(Plan *plan);

#endif
