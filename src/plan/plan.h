// The Plan: plain data that holds every decision, with its reason. The planner never emits, and
// lowering never decides.
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "plan/ir/layout.h"
#include "plan/ir/task.h"
#include "plan/planner.h"
#include "plan/schedule/knobs.h"
#include "plan/sizes/size_class.h"

typedef LIST(const char *) Remarks; // whole sentences, for --explain

// A warning that the program could be much faster, and the change that would make it so.
typedef struct {
  Span span;
  const char *warning, *help;
} Advice;

typedef struct Group Group;
typedef LIST(Group *) GroupList;

// Each skeleton keeps what only it needs in a header of its own.
typedef struct MapPlan MapPlan;
typedef struct ReducePlan ReducePlan;
typedef struct ScanPlan ScanPlan;
typedef struct ContractPlan ContractPlan;
typedef struct StreamPlan StreamPlan;
typedef struct SortPlan SortPlan;
typedef struct StencilPlan StencilPlan;
typedef struct ResidentPlan ResidentPlan;

// The part of an array that has the first `fixed` subscripts of a read.
typedef struct {
  const Term *read;
  int fixed;
} Slab;
typedef LIST(Slab) SlabList;

// Tasks that one skeleton runs together, usually in one launch. Or a loop on the host.
struct Group {
  const Task *loop; // if it is one, and then it has no tasks
  GroupList body;
  const Term *progress;  // of a `while`: the i64 in which the GPU keeps its counter, or LOOP_ENDED
  const Term *trips_run; // and the i64 that counts its iterations, if it swaps buffers

  // Launches that only serve this group, such as one that packs an operand. No schedule names them.
  GroupList before, after;
  bool may_part;   // the tasks after the first save only their reads, so a launch apart is weighed
  int replaced;    // groups just before it, whose work it does too
  bool is_standby; // its blocks end at once, unless the data is unusual

  Skeleton skeleton;
  TaskList tasks;     // in order, over shared symbols
  TaskList riders;    // on scalars, which the first thread of its first launch runs first
  TensorList cleared; // counters in its scratch that must start at 0
  Knobs pinned, chosen;
  LIST(Knobs) neighbours; // other choices worth timing, best first; each may be partial
  Tiling tiling;
  Layout layout;           // of the main launch's results over `tiling`
  bool has_axis_grid;      // its grid and block have a dimension for each axis, and are not flat
  TensorList scratch;      // buffers that only this group's launches use
  TensorList locals;       // tensors that it never puts in memory
  LIST(bool) is_dependent; // for each of its launches, or for none: it starts before the last ends
  SlabList prefetched;     // by the first, meanwhile
  Remarks remarks;         // why these choices, and why fusion stopped
  const char *refusals[SKELETON_COUNT]; // why each skeleton tried earlier would not take it
  Advice advice;                        // if it has a warning
  double peak_flops;                    // of the units it computes on; 0 for the ordinary ones
  union {
    const MapPlan *map;
    const ReducePlan *reduce;
    const ScanPlan *scan;
    const ContractPlan *contract;
    const StreamPlan *stream;
    const SortPlan *sort;
    const StencilPlan *stencil;
    const ResidentPlan *resident;
  };
};

static inline bool group_launch_is_dependent(const Group *group, int number) {
  return number < group->is_dependent.count && group->is_dependent.items[number];
}

// What became of a statement that stores to a temporary.
typedef struct {
  const char *name;
  int ordinal;
  bool is_inlined;
  const char *reason;
  bool has_line; // in the schedule, which is enough to keep it from being inlined
  int strips;    // that it is computed in, or 0
} Placement;

// Rewrites that change a statement's indices, its skeleton or its place. Each kind is given up if a
// schedule fits only the statements as they were written.
typedef enum {
  LIBERTY_NONE = 0,
  LIBERTY_REGROUPING = 1 << 0,  // into launches other than runs of neighbours that fit together
  LIBERTY_PARTING = 1 << 1,     // of a reduction over several indices, to uncover a contraction
  LIBERTY_REWORKING = 1 << 2,   // of a statement, into a form with less work or less scratch
  LIBERTY_NORMALISING = 1 << 3, // of one spelling into another, such as a loop into an index
  LIBERTY_REPEATING =
      1 << 4, // of a temporary's work, by inlining it where it is read several times
  LAST_LIBERTY = LIBERTY_REPEATING,
} Liberty;

// A name that plan_unique_name() gave, and the count of numbered forms before it did.
typedef struct {
  const char *name;
  int *numbered, numbered_before;
} GivenName;

struct Plan {
  Arena *arena;
  Algebra *algebra;
  Terms *terms;
  const Program *program;
  Target target;
  Fp32Mode fp32;
  unsigned switched_off;
  int64_t largest_built_in;           // of the sizes and scalars that were made constants, or -1
  bool builds_in_nothing;             // none may be
  bool builds_in_little, fixes_sizes; // as in the PlanRequest
  unsigned withheld, taken;           // sets of Liberty

  SizeClass class;
  TensorList tensors;
  Table tensor_names;
  LIST(GivenName) given_names;
  TaskList statements; // every task made before grouping, even if it was then removed
  Table ordinals;      // the last task of each name
  BoundsTestList bounds_tests;
  AccessList fault_sites;
  LIST(Placement) placements;
  Remarks rewrites;
  const Poly *spare_results; // elements stored only for speed so far, or null
  GroupList groups;
  const Poly *scratch_bytes;
};

// Whether such rewrites are neither withheld nor switched off.
bool plan_may(const Plan *plan, Liberty liberty);
// Records that one was made, with a sentence for --explain.
void plan_note_rewrite(Plan *plan, Liberty liberty, const char *format, ...) PRINTF_LIKE(3);
// The same for one that did away with a temporary's definition.
void plan_note_removal(Plan *plan, const Task *definition, const char *instead);

typedef struct {
  ClassCheckpoint class;
  int tensors, rewrites, given_names;
} PlanCheckpoint;

PlanCheckpoint plan_checkpoint(const Plan *plan);
// Takes back the requirements, tensors, names and rewrites of what was tried since the checkpoint.
void plan_roll_back(Plan *plan, PlanCheckpoint checkpoint);

// A new dense tensor in scratch. Its name is made unique.
Tensor *plan_add_tensor(Plan *plan, const char *name, Type type, const Poly *const *dims, int rank);
// One that takes the place and the name of a temporary, in another type.
Tensor *plan_add_retyped_tensor(Plan *plan, const Tensor *old, Type type);
// The room that a tensor takes as a slice of a buffer of two dimensions, so that each is aligned.
const Poly *plan_slice_elements(Plan *plan, const Tensor *tensor);
// A tensor with the shape and name of `like`, which is that slice of such a buffer.
Tensor *plan_add_slice(Plan *plan, const Tensor *like, Tensor *whole, const Poly *number);
// The narrower of i32 and i64 that holds the count.
Type plan_type_to_count(Plan *plan, const Poly *count);
// `preferred`, or a numbered form of it, that no array or tensor has taken.
const char *plan_unique_name(Plan *plan, const char *preferred);
// A new task with no axes or effect yet, which takes the next ordinal of its name.
Task *plan_add_task(Plan *plan, const char *name, Span span);

// Where a pass stands: the innermost loop's counter or null, and the tasks before the present one.
typedef struct {
  Plan *plan;
  const Symbol *loop;
  TaskList before;
  Task *after; // one to follow the present one, or null
  const void *context;
} Insertion;
// Appends a new task to those before the present one.
Task *insert_task(Insertion *at, const char *name, Span span, AxisList axes, const Term *effect);
// Visits each task that has an effect, in loops too.
void plan_insert_tasks(Plan *plan, TaskList *tasks, void (*visit)(Insertion *, Task *),
                       const void *context);

// A task over the whole of `target` whose effect is still to be set, and the place it stores to.
Task *plan_add_whole_task(Plan *plan, const char *name, Span span, Tensor *target,
                          const Term **place);

#endif
