// What the files that plan a `resident` kernel share. A draft is one candidate, which
// complete_draft() takes through them.
#ifndef PLAN_RESIDENT_DRAFT_H
#define PLAN_RESIDENT_DRAFT_H

#include "plan/choose/price.h"
#include "plan/skeleton/resident/resident.h"
#include "plan/skeleton/skeleton.h"

enum { MOST_CUTS = 4, WHOLE = -1 };

typedef struct {
  int spread, spread_dim; // the dimension is of the largest state
  int batch;              // independent problems in a block
  bool keeps_most;        // on the chip: all that fits, and not just what is small
  bool pads;              // rows on the chip, by one element
  int warps;
} Choice;

// What a block owns of a tensor: `each` places along `dim`, or else a whole copy.
typedef struct {
  int dim;
  int64_t each;
} Share;

// Where a tensor lives while the loop runs.
typedef struct {
  Tensor *tensor;
  bool is_read, is_written;
  bool is_streamed;          // a counter moves through it
  bool is_loaded, is_stored; // it has values before the loop, and they are needed after it
  Share shares[MOST_CUTS];
  bool is_remote;         // some block reads another's share
  const Task *definition; // that gives it its first values, if the kernel does that too
  bool is_implied;        // it has a copy whatever a schedule says
  Tensor *copy;           // of this block's share, on the chip; or null
} Home;
typedef LIST(Home) Homes;

// A fold, and the step that combines its parts.
typedef struct {
  ResidentStep *fold, *reader;
  const Term *read;
} Parts;

typedef struct {
  Plan *plan;
  Group *group;
  Gauge gauge;
  const Task *loop;
  TaskLists earlier; // as in the Offer
  int replaced;      // of those
  Homes homes;
  Choice choice;
  ResidentPlan *resident;
  TensorList outboxes;
  LIST(Parts) parts;
  const char *refusal; // the first
} Draft;

// ---- obstacles.c ----

// Why no draft could run the loop, which has these statements; or null.
const char *find_obstacle(Plan *plan, const Task *loop, const TaskList *tasks);
// Needs the cuts. Refuses a draft whose blocks might compute different copies of one tensor.
void check_replicas(Draft *draft);

// ---- draft.c ----

// Needs the group's tasks. It has no cuts or steps yet.
Draft draft_create(const Offer *offer, Group *group);
Draft draft_with(const Draft *blank, Choice choice);
void draft_refuse(Draft *draft, const char *format, ...) PRINTF_LIKE(2);
Home *draft_home(const Draft *draft, const Tensor *tensor); // null for one that the draft made
// About the most that an extent can be, and the same as a requirement. Both are at least 1.
int64_t draft_estimate(Draft *draft, const Poly *extent);
int64_t draft_bound(Draft *draft, const Poly *extent);
// The largest of the tensors that the loop writes.
Home *draft_state(Draft *draft);

// ---- cuts.c ----

void find_cuts(Draft *draft);
// The subscript that says which block of the cut runs a point of the task, or null if all do.
const Poly *task_owner(const Draft *draft, const Task *task, int cut);
// Whether the access may be to another block's share.
bool is_remote(const Draft *draft, const Task *task, const Term *access, int cut);
const Poly *share_start(const Draft *draft, const Home *home, int cut);
bool home_is_replicated(const Draft *draft, const Home *home, int cut);

// ---- homes.c ----

void place_on_chip(Draft *draft);
// Takes over the maps before the loop that only fill what it keeps on the chip.
void adopt_definitions(Draft *draft);
Tensor *add_chip_tensor(Draft *draft, const char *name, Type type, const int64_t *dims, int rank);
int count_shared_bytes(const Draft *draft);

// ---- steps.c ----

void list_steps(Draft *draft);
// Needs the shapes. Gives each fold's buffer its parts.
void join_parts(Draft *draft);

// ---- exchange.c ----

// What the blocks of a spread post of one tensor, for the others to read.
typedef struct {
  const Home *home;
  const Poly *slice; // the one place along the cut that is read; or null for all
  Tensor *outbox;
  const Symbol *turn;
  bool is_fresh; // where the steps have got to
} Exchange;
typedef LIST(Exchange *) Exchanges;

Exchange *find_exchange(Draft *draft, Exchanges *exchanges, const Term *read);
const Term *exchange_read(const Draft *draft, const Exchange *exchange, const Term *read);
const Term *chip_read(const Draft *draft, const Home *home, const Poly *const *subscripts);
ResidentStep *copy_in(Draft *draft, const Home *home);
ResidentStep *copy_out(Draft *draft, const Home *home);
ResidentStep *post_share(Draft *draft, const Exchange *exchange);
ResidentStep *step_create(const Draft *draft, const char *name);
// Shares the axis out, so that `owner` lies in the block's share of the home.
void step_cut(Draft *draft, ResidentStep *step, const Home *home, int cut, const Poly *owner);
void step_add_axis(Draft *draft, ResidentStep *step, const Symbol *symbol, const Poly *start,
                   const Poly *end);

// ---- barriers.c ----

void place_barriers(Draft *draft);

// ---- work.c ----

typedef struct {
  const Term *place;
  AxisSet axes;
  double repeats; // for each point, in the loops of a thread
  int64_t strides[MOST_STEP_AXES];
  bool is_on_chip, is_operand;
  Fetch earliest;
} StepAccess;

typedef struct {
  AxisSet axes;
  double instructions;
} StepOperations;

// A step in numbers, apart from any shape.
typedef struct {
  ResidentStep *step;
  double runs;                  // in one block
  double means[MOST_STEP_AXES]; // of each reach
  LIST(StepAccess) accesses;
  LIST(StepOperations) operations;
  SharedValues values; // that could be
  double load_seconds; // that a thread waits for what is not an operand
} StepWork;
typedef LIST(StepWork) StepWorks;

// Also orders each step's axes. The steps that do the most come first.
StepWorks describe_steps(Draft *draft);

// ---- shapes.c ----

// Gives each step its threads, slots, operands and times.
void shape_steps(Draft *draft, const StepWorks *works, int warps);

// ---- price.c ----

typedef struct {
  int threads[MOST_STEP_AXES], slots[MOST_STEP_AXES];
  bool fetches_early;
} StepShape;

typedef struct {
  double waiting_seconds, busy_seconds, bytes;
  int registers, lasting_registers; // within the step, and throughout the loop
} StepPrice;

Fetch access_fetch(const StepWork *work, const StepAccess *access, const StepShape *shape);
StepPrice price_step(const Draft *draft, const StepWork *work, const StepShape *shape);
double resident_blocks(Gauge *gauge, const ResidentPlan *resident);
Demand resident_demand(const Pricer *pricer, const ResidentPlan *resident);

// ---- remarks.c ----

void remark_on_draft(const Draft *draft);

#endif
