// What a skeleton's planner is offered, and the services that all of them share.
//
// The chooser offers each skeleton a seed, and the tasks that may join it, in an order that they
// can run in. One that accepts passes over those that it cannot fuse, and takes a prefix of the
// rest: it fills in the group and returns null. One that refuses returns the reason, a phrase with
// the numbers in it, such as "needs 256 KiB of shared memory; sm_90 has 227". Whatever it required
// is then rolled back. `map` takes anything, unless a schedule forbids it.
#ifndef PLAN_SKELETON_H
#define PLAN_SKELETON_H

#include "plan/plan.h"

typedef struct Grouping Grouping;
typedef struct Shortlist Shortlist;
typedef LIST(TaskList) TaskLists;

// What `resident` is told of a loop.
typedef struct {
  double host_seconds; // that its launches would take, or 0 if only a schedule may ask for it
  TaskLists earlier;   // of the unpinned maps that run just before it, the nearest first
  bool is_nested;      // in a loop on the host
} LoopOffer;

typedef struct {
  Plan *plan;
  Task *const *tasks; // some may be loops
  int count;          // at least 1; just 1 when fusion is switched off
  Grouping *grouping;
  Shortlist *shortlist;
  bool is_bid; // its price will decide, so the skeleton refuses only what it cannot run
  LoopOffer loop;
} Offer;

const char *sort_plan(Offer *offer, Group *group);
const char *stream_plan(Offer *offer, Group *group);
const char *contract_plan(Offer *offer, Group *group);
// Whether it would take a task that no schedule governs, so that others should not fuse with it.
bool contract_wants(Plan *plan, const Task *task);
// The seconds that it would take over such a task, with the copies of its operands; or infinity.
double contract_estimate(Plan *plan, const Task *task);
// Whether it would be faster with an operand inlined, since a scale then leaves the sum, and what
// is left has so few bits that tensor cores take fewer products.
bool contract_sheds_scale(Plan *plan, const Task *task, const Task *inlined);
// Those of a launch that fills a tensor from one as large.
double cost_of_copy(Plan *plan, const Tensor *tensor);
const char *scan_plan(Offer *offer, Group *group);
const char *reduce_plan(Offer *offer, Group *group);
// Its reason is empty if the tasks are nothing like a chain of stencils.
const char *stencil_plan(Offer *offer, Group *group);
const char *map_plan(Offer *offer, Group *group);
// Is offered a loop that the others have refused. Its reason is empty if it was not to try.
const char *resident_plan(Offer *offer, Group *group);
// Whether `map` would run all the iterations of a loop in one launch.
bool map_takes_loop(Plan *plan, const Task *loop);

// Withdraws a task other than the seed, and every later one that must then run after the group.
// The tasks before it keep their numbers.
void offer_pass_over(Offer *offer, int number);
// A copy to try a candidate on, which passes over tasks by itself; and making the original like it.
Offer offer_copy(const Offer *offer);
void offer_assign(Offer *offer, const Offer *copy);
// Whether the schedule has a line for the task's launch.
bool offer_is_pinned(const Offer *offer, const Task *task);
// Whether a task with a reduction reads what this one stores.
bool offer_feeds_reduction(const Offer *offer, int number);
// The tasks that wait for one of the first `count`, are not among those, and have no large
// reduction. They need not be on offer.
TaskList offer_find_plain_consumers(const Offer *offer, int count);

// A seed and its elementwise readers, as stores over the seed's axes.
typedef struct {
  TaskList tasks;
  const Term *result; // a handle for the seed's value
  TermList effects;   // none if the seed is alone
  TensorList locals;
} Epilogue;

Epilogue offer_seed_alone(const Offer *offer);
// With all the readers of the seed's temporary, if there are at most so many. Otherwise with none.
Epilogue offer_find_epilogue(Offer *offer, int most_readers);
// With some of the readers of a result that is stored as well.
Epilogue offer_find_further_stores(Offer *offer, int most_readers);
// Keeps its locals out of memory, and returns its effects with `value` as the seed's.
TermList group_adopt_epilogue(Plan *plan, Group *group, const Epilogue *epilogue,
                              const Term *value);

// Takes the first `count` tasks offered. group->tasks must already hold them, renamed as the
// skeleton likes, with a loop's body in place of the loop. Fills in group->pinned, by the names of
// the group's own symbols. Returns why the schedule's lines conflict, or null.
const char *offer_take(const Offer *offer, int count, Group *group);

// Returns `reason`. If there is one, the skeleton did not want the tasks that it took, so a refused
// schedule is explained by a later skeleton.
const char *offer_decline(const Offer *offer, const char *reason);

// Plans tasks that the skeleton made up, with no pins, for a group's `before` or `after`. The
// result has the first, and as many after it as can share its launch.
Group *offer_plan_helper(const Offer *offer, TaskList tasks);

// Whether the elements of `tensor` matter to anything outside the first `count` tasks. A skeleton
// that never puts such a tensor in memory calls group_keep_local(), and it then gets no scratch.
bool offer_needs_stored(const Offer *offer, int count, const Tensor *tensor);
void group_keep_local(Plan *plan, Group *group, Tensor *tensor);

// A dense buffer that lives as long as the group's launches.
Tensor *group_add_scratch(Plan *plan, Group *group, const char *name, Type type,
                          const Poly *const *dims, int rank);
// Such a buffer with an element for each point of `axes`, and the read of that element.
const Term *group_add_buffer(Plan *plan, Group *group, const char *name, Type type,
                             const AxisList *axes);

void group_remark(Plan *plan, Group *group, const char *format, ...) PRINTF_LIKE(3);

// Records group->tiling among the chosen knobs: block, warp, thread, split and order.
void group_choose_tiling(Plan *plan, Group *group);

// Where a subscript holds `k // size`, as a grouped convolution's does, k becomes two axes: the
// group `k_k`, and `k` within it. `replacements` learns k. Returns null if there is none.
const Task *task_split_groups(Plan *plan, const Task *task, Table *replacements);

// An element of an array that is never made, which is contiguous along the last of `axes`.
const Term *plan_imaginary_place(Plan *plan, const AxisList *axes, Type type);

// What cheapen_floats() does, for a term whose reductions have since become handles.
const Term *term_cheapen(const Term *term, Precision precision);

// Why a block with these needs cannot run on the target, or null if it can.
const char *plan_check_block(const Plan *plan, int64_t threads, int64_t shared_bytes);
// Why the tiling's sizes do not divide one another, or its block cannot run, or null.
const char *plan_check_tiling(const Plan *plan, const Tiling *tiling);
// For blocks that take tile after tile. They divide to find each, which is quick only in 32 bits.
void plan_require_few_tiles(Plan *plan, const Tiling *tiling, int split);

#endif
