// The `stencil` skeleton: a chain of statements, or several steps of a loop of them, for one trip
// to memory.
//
// A block computes every stage over one tile, in registers. Each stage spoils a little more of the
// tile's rim, so tiles overlap by a halo and store only their cores. Up to three axes have halos:
//
//   lanes   the last; a thread has a run of columns, and gets its neighbours' by shuffles
//   rows    a warp has a few, and gets its neighbours' through shared memory
//   planes  the block walks along it; each stage keeps its latest planes, and lags its sources
//
// For `B[y] = A[y - 1] + A[y + 1]; C[y] = B[y - 1] + B[y + 1]`, turn y of the walk loads A[y], and
// computes B[y - 1] and C[y - 2]. A plane's age is the number of turns since it was computed.
#ifndef PLAN_STENCIL_H
#define PLAN_STENCIL_H

#include "plan/choose/price.h"
#include "plan/skeleton/stencil/chain.h"

typedef enum { ROLE_PLANES, ROLE_ROWS, ROLE_LANES, ROLE_COUNT } Role;
enum { NO_AXIS = -1, NO_STAGE = -1, NEVER = 1 << 20 };

// The choices. A block has one position of each axis that has no role.
typedef struct {
  int axes[ROLE_COUNT];    // of the grid, or NO_AXIS
  int points[ROLE_COUNT];  // that a thread has; the planes that it stores
  int threads[ROLE_COUNT]; // 1, the block's warps, and a warp's lanes
  int steps;               // of the loop, in one launch
  int prefetch;            // planes that are loaded ahead; the walk is unrolled as often
} StencilShape;

// One field's value at one moment: as it is loaded, or after an update.
typedef struct {
  int field;
  const Update *update; // null for a load
  int step;
  int *sources; // the stage that each tap reads
  int earlier;  // whose value stands where the update does not apply, or NO_STAGE
  bool is_stored;

  int lag;                  // turn i computes plane i - lag
  int warm_up;              // turns before its planes are right
  Offsets rim[ROLE_COUNT];  // how far in from each side of the tile it is wrong
  int youngest, oldest;     // ages at which it is read
  int oldest_halo;          // and the last at which its halo is
  Offsets halo[ROLE_COUNT]; // that a thread reads around its own points
  // The ages at which a plane gets the halo's rows, its columns and its corners; or NEVER.
  int rows_age, columns_age, corners_age;
  bool clamps[ROLE_COUNT];
} Stage;

// How a field moves between memory and registers.
typedef struct {
  const Tensor *twin; // that a carried field is in after the first launch of two
  int vector;
} Transfer;

struct StencilPlan {
  const Chain *chain;
  StencilShape shape;
  LIST(Stage) stages;
  Offsets halo[ROLE_COUNT]; // of the tile; for planes, the turns before and after those stored
  int registers;
  Transfer *transfers; // by field
  // Of a loop. Its launches come in pairs, and the first steps of the first pair do nothing if
  // there are too many.
  const Poly *first_step; // the counter's value in the launch's first step
  bool is_second;
};

static inline int offsets_width(Offsets offsets) { return offsets.high - offsets.low; }

// What a tile stores along the axis, without its halo.
static inline int stencil_core(const StencilPlan *stencil, Role role) {
  int whole = stencil->shape.points[role] * stencil->shape.threads[role];
  return role == ROLE_PLANES ? whole : whole - offsets_width(stencil->halo[role]);
}

static inline int stencil_core_along(const StencilPlan *stencil, int axis) {
  for (Role role = 0; role < ROLE_COUNT; role++)
    if (stencil->shape.axes[role] == axis) return stencil_core(stencil, role);
  return 1;
}

// ---- stages.c ----

// Needs the chain, the transfers and the shape. Fills in the stages and the halo. Returns false if
// the chain has a halo along an axis with no role.
bool stencil_unroll(Arena *arena, StencilPlan *stencil);
// Whether this launch stores the stage.
bool stencil_stores(const StencilPlan *stencil, const Stage *stage);

// ---- price.c ----

int stencil_registers(const StencilPlan *stencil);
int64_t stencil_shared_bytes(const StencilPlan *stencil);
double stencil_turn_instructions(const StencilPlan *stencil); // of a thread
// The points that are computed for each that is stored.
double stencil_repetition(const StencilPlan *stencil);
// Of all its launches.
double stencil_seconds(Gauge *gauge, const StencilPlan *stencil);

// ---- shapes.c ----

typedef struct {
  StencilPlan best;
  double seconds;
  LIST(StencilShape) runners_up;
} StencilChoice;

// Finds the cheapest shape that the pins allow. Returns why there is none, or null.
const char *stencil_choose(Plan *plan, const Chain *chain, const Knobs *pinned,
                           StencilChoice *choice);
void stencil_shape_knobs(Arena *arena, const Chain *chain, const StencilShape *shape, Knobs *knobs);

#endif
