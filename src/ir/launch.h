// The launch list: everything the host does for one call. It is all that the runtime sees, and what
// the emitted launcher is printed from. Every Poly in it is one that the host can evaluate.
// launch_image.c stores lists in the disk cache, and must know every member of these structs.
#ifndef IR_LAUNCH_H
#define IR_LAUNCH_H

#include "ir/poly.h"

// Scratch memory is aligned to this, and so is every buffer within it.
enum { SCRATCH_ALIGNMENT = 256, MAX_TENSOR_MAP_RANK = 5 };

// A place in device memory: `offset` bytes into a signature array or, with no array, into scratch.
typedef struct {
  const Array *array;
  const Poly *offset;
} Address;

// What cuTensorMapEncodeTiled needs, innermost dimension first. Reads outside give zeros.
typedef struct {
  Address base;
  Type type;
  int rank;
  const Poly *dims[MAX_TENSOR_MAP_RANK];
  const Poly *strides[MAX_TENSOR_MAP_RANK]; // in bytes; the first is unused
  int box[MAX_TENSOR_MAP_RANK];             // the elements that a copy spans
  int steps[MAX_TENSOR_MAP_RANK];           // it takes every so many of them
  int swizzle_bytes;                        // 0, 32, 64 or 128
  bool rounds_to_tf32;                      // the f32 that it loads, to nearest even
} TensorMap;

// The kernels' hd_divisor: x / value is x * multiplier >> shift, for any x below 2^31.
typedef struct {
  uint32_t value, multiplier, shift;
} Divisor;

// A value that is not positive, or is larger than any x, gives quotients of 0.
Divisor divisor_create(int64_t value);

typedef enum {
  ARGUMENT_POINTER,
  ARGUMENT_INDEX,
  ARGUMENT_DIVISOR, // passed as a Divisor
  ARGUMENT_SCALAR,  // passed as type_widened() of its type
  ARGUMENT_FAULT,   // int *: a kernel stores 1 + the number of a fault site there
  ARGUMENT_TENSOR_MAP,
} LaunchArgumentKind;

typedef struct {
  LaunchArgumentKind kind;
  union {
    Address pointer;
    struct {
      const Poly *value;
      Type type; // i32 or i64
    } index;
    const Poly *divisor;
    const Var *scalar;
    const TensorMap *tensor_map;
  };
} LaunchArgument;

// It is skipped if any dimension of its grid is 0 or less.
typedef struct {
  const char *name; // of the extern "C" kernel
  int number;       // counts the list's kernels from 0, in order
  const Poly *grid[3];
  int block[3];
  int shared_bytes;    // dynamic
  int cluster;         // blocks along x, as the kernel itself declares; 1 for none
  bool is_cooperative; // all its blocks, a constant number, must run at once
  // It waits for the kernel before it by itself, and so may start while that runs. It may read the
  // inputs before it waits, so the kernel before must be one of the same call.
  bool is_dependent;
  LIST(LaunchArgument) arguments;
} Launch;

// The blocks that wait for each other: those of a cluster, or of a cooperative grid.
int launch_blocks_together(const Launch *launch);

typedef struct Step Step;
typedef LIST(const Step *) StepList;

typedef enum { STEP_LAUNCH, STEP_ZERO, STEP_SET_CONSTANT, STEP_LOOP } StepKind;

struct Step {
  StepKind kind;
  union {
    Launch launch;
    struct {
      Address at;
      const Poly *bytes; // skipped if 0 or less
    } zero;
    // Copies device memory into a kernel's __constant__ array.
    struct {
      const char *name;
      Address from;
      int bytes;
      int reader; // the Launch.number of that kernel
    } constant;
    // Runs `body` with Arguments.vars[var->id] at each of start..end.
    struct {
      const Var *var;
      const Poly *start, *end;
      StepList body;
      // Of a `while` whose steps are the same in every LOOP_PERIOD, so that the GPU can repeat them
      // by itself: an i64 that they set to LOOP_ENDED after the last. Otherwise its offset is null.
      Address progress;
    } loop;
  };
};

// No iteration has this number, as a range leaves out its end.
#define LOOP_ENDED INT64_MAX
// The iterations after which buffers that a loop swaps are back in their places.
enum { LOOP_PERIOD = 2 };

// Whether any number that the host works out for these steps may depend on a loop's variable.
bool steps_follow_loop(const StepList *steps, const Var *var);

// One answer that the planner got about the sizes, strides or addresses. Calls that give the same
// answers form a class: they would get the same plan, so they share this one.
typedef enum { CONDITION_WITHIN, CONDITION_MULTIPLE } ConditionKind;
typedef struct {
  ConditionKind kind;
  const Poly *value;
  int64_t low, high; // CONDITION_WITHIN, inclusive
  int64_t divisor;   // CONDITION_MULTIPLE
  bool holds;        // the answer
  bool is_required;  // the code is wrong without it, not just slower; only if it holds
} Condition;
typedef LIST(Condition) ConditionList;

// An affine subscript, tested before anything is launched. If every one of `extents` is positive,
// the subscript reaches `low` and `high`, and they must lie in 0..dimension.
typedef struct {
  Access access;
  PolyList extents;
  const Poly *low, *high, *dimension;
} BoundsTest;
typedef LIST(BoundsTest) BoundsTestList;
typedef LIST(Access) AccessList;

typedef struct {
  ConditionList conditions;
  BoundsTestList bounds_tests;
  AccessList fault_sites;
  const Poly *scratch_bytes; // uses no loop variable
  int kernel_count;
  bool sets_constants; // so two streams must not share one loaded module
  bool repeats_on_gpu; // some loop has a `progress`
  StepList steps;      // outputs need no clearing beforehand, nor scratch
} LaunchList;

// Whether the call belongs to the list's class.
bool launch_list_fits(const LaunchList *list, const Arguments *arguments);

// The most blocks that any launch has together, so a cooperative grid counts as one large cluster.
int launch_list_largest_cluster(const LaunchList *list);

// The first bounds test that the call fails, or null.
const BoundsTest *launch_list_find_overrun(const LaunchList *list, const Arguments *arguments,
                                           Overrun *overrun);

#endif
