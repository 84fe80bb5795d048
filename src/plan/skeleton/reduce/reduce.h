// The reduce skeleton's plan: a program that runs over each row, and how the rows are read.
//
// Fused tasks become folds along the row, values computed from those, and stores. Each of these
// terms reads memory as it was before the launch, because all stores come last. What an earlier
// task would have stored is written out in its place or, if it is one value for the whole row,
// stood in for by a handle (rows.h).
#ifndef PLAN_REDUCE_H
#define PLAN_REDUCE_H

#include "plan/analysis/running.h"
#include "plan/skeleton/rows/candidates.h"
#include "plan/skeleton/skeleton.h"

typedef struct Fold Fold;
typedef struct LongRows LongRows;

// A reduction along the row. It needs only the folds and values of lower levels.
struct Fold {
  const char *name;
  Monoid monoid;
  const Term *body, *handle;
  int level;
  int common_rows;    // each aligned run of so many rows has the same terms; 0 if that is not known
  bool is_normalised; // it sums the f32 exp(x - top), where `top` is the greatest x

  // A follower needs no sweep of its own: it is accumulated beside its leader, about a running
  // centre that `body` reads through the handle `centre`. See running.h.
  Running running;
  const Fold *leader, *count; // the second only for RUNNING_SQUARES
  const Term *centre, *final_centre;

  const Tensor *partials[2]; // [part, row]: values and positions, if launches pass them on
};

// One value for each row, known once the folds of its level are.
typedef struct {
  const char *name;
  const Term *value, *handle;
  int level;
} RowValue;

// A reduction across the rows, with a result for each column; see columns.c.
typedef struct {
  const char *name;
  Monoid monoid;
  const Term *body, *handle;
  const Term *partial; // the element where a team leaves its share of the result
  const Term
      *pending; // and what a compensated sum has rounded away, if the row is not held; or null
} ColumnFold;

typedef struct {
  RowSpace space;
  LIST(Fold *) folds;
  LIST(RowValue) values;
  LIST(ColumnFold) column_folds;
  TermList row_effects, point_effects; // each in the order to run them
  TermList early_effects;              // at the points too, but in the folds' last sweep
  int levels;
  bool has_own_rows; // no element is read by two rows, as it is by windows and products
  bool slides;       // rows are windows that overlap
  bool gathers_rows; // data picks a row that some fold runs along
} RowProgram;

// A subterm that a held row computes once, in the sweep of `level`, and keeps in registers.
typedef struct {
  const Term *term;
  int level;
} Kept;

// Where a row stays between its sweeps.
typedef enum {
  RESIDENCE_MEMORY,
  RESIDENCE_SHARED,
  RESIDENCE_REGISTERS, // one step covers it
} Residence;

struct ReducePlan {
  RowProgram program;
  int vector;
  int split;                  // blocks that share a row
  bool is_cluster;            // they form a cluster; otherwise each sweep ends a launch
  bool combines_blocks_first; // before the cluster; else each warp's result goes to every block
  // With no cluster, a launch that does nothing but combine their results has this shape, and
  // `merges` says that they are too many for every block of a later sweep to combine for itself.
  Tiling merge_tiling;
  Layout merge_layout;
  bool merges;
  // Counts the blocks that have ended the last sweep, if the last of them is that launch; or null.
  const Tensor *arrivals;
  // If rows are not aligned, the steps start at a multiple of this many elements, and the fringe at
  // each row's two ends is read by single elements. Otherwise it is 0.
  int peel;
  Prefetch prefetch;
  bool is_compensated; // a thread may take so many terms that a plain f32 sum would drift
  // A step's points past the row's end repeat its last, and count for nothing. With a guard for
  // each, their loads would wait for one another.
  bool repeats_last_point;
  bool parts_whole_steps; // from the last, so that they need no guards

  Residence residence;
  TermList held;   // what is read once, into that place
  LIST(Kept) kept; // RESIDENCE_REGISTERS
  int steps;       // that the place has room for
  bool is_bounded; // the row is known to fit; otherwise its further steps are read from memory

  const LongRows *long_rows; // that are left to further launches; or null

  // With column folds, a fixed number of blocks take the tiles of rows in turn. Otherwise it is 0.
  int row_split;
  bool compensates_columns; // as `is_compensated` is for the folds along a row
  int resident;             // of those blocks, on each multiprocessor
  const Symbol *team;       // numbers the teams of all the blocks, in the folds' partial results
};

// ---- reduce/fuse.c ----

typedef struct {
  RowProgram program;
  TaskList tasks;           // a prefix of those offered
  TensorList locals;        // that nothing stores
  const char *why_not_more; // a whole sentence, or null
  // Those of `tasks` that run over the columns, and the same with handles for their column folds.
  TaskList column_tasks, finishing;
} Fusion;

// Returns why the first task offered cannot start a row program, or null.
const char *reduce_fuse(Offer *offer, Fusion *fusion);
// Whether the offer may hold reductions along both the rows and the columns of one array.
bool reduce_may_fold_columns(Offer *offer);
// As reduce_fuse(), but it takes those too, and refuses if it finds only one kind.
const char *reduce_fuse_with_columns(Offer *offer, Fusion *fusion);

// ---- reduce/columns.c ----

// Whether the fold is a sum that may drift.
bool column_fold_rounds(const ColumnFold *fold);
// The registers that a thread needs to walk rows in this shape.
int columns_registers(Arena *arena, const RowProgram *program, RowShape shape);
// The blocks that a multiprocessor should hold, or 0 if their registers are too many.
int columns_resident(const Plan *plan, const RowProgram *program, RowShape shape, bool compensates);
// Lets the candidate's blocks take the rows in turn. Returns why they cannot, or null.
const char *columns_split_rows(Plan *plan, Group *group, ReducePlan *reduce,
                               RowCandidate candidate);
// Adds the partial results, and the launches that combine them.
void columns_finish(const Offer *offer, Group *group, ReducePlan *reduce, const Fusion *fusion);
// Whether the schedule leaves the column tasks to another statement's launch.
bool columns_may_join(const Offer *offer, const Fusion *fusion);
// Whether the group is asked for, or is cheaper than its two kinds of task are apart.
bool columns_are_worthwhile(const Offer *offer, const Group *group, const Fusion *fusion);

// ---- reduce/program.c ----

// The level after which every handle in the term has its value; -1 if there are none.
int row_program_level(const RowProgram *program, const Term *term);
// Whether some fold of the level needs a walk along the row.
bool row_program_sweeps(const RowProgram *program, int level);
// The walks along the row, including the one that stores to its points.
int row_program_sweep_count(const RowProgram *program);
// The folds' bodies, all the effects at the points, and the column folds' bodies.
TermList row_program_point_terms(Arena *arena, const RowProgram *program);

// Whether each sweep ends a launch, and whether a launch that merges its results comes next.
bool reduce_passes_partials(const ReducePlan *reduce);
bool reduce_merges_after(const ReducePlan *reduce, int level);

// What the folds read from memory, and not from a cache.
TermList row_program_streams(Arena *arena, const RowProgram *program);
// Whether they read one array, and find its elements through a division by an open size. Under a
// guard, the CUDA compiler fetches that divisor anew for each.
bool row_program_divides_to_read(Arena *arena, const RowProgram *program);

// Moves the stores at the points into the folds' sweep, if they need no fold and the row would
// otherwise be hard to hold.
void row_program_store_early(RowProgram *program);
// The same into the last of several sweeps, for a plan whose launches pass partial results. It
// saves the launch that stores from reading the row again. Returns whether it could.
bool row_program_store_in_last_sweep(const Plan *plan, RowProgram *program);
int row_program_last_sweep(const RowProgram *program); // its level
// Makes row values of the costly parts of the stores that are the same all along the row.
void row_program_hoist_values(Plan *plan, RowProgram *program);
// A copy in which each fold that can be a follower is one.
RowProgram row_program_with_followers(Plan *plan, const RowProgram *program);
// Chooses what a held row reads at once, and which subterms it keeps.
void reduce_plan_holding(Plan *plan, ReducePlan *reduce);

// ---- reduce/worth.c ----

// Why the rows are better left to a thread each, or null. `seed` is over its own indices.
const char *reduce_check_worth(Plan *plan, const Task *seed, const Group *group,
                               const Fusion *fusion);

// ---- reduce/common.c ----

enum { ALL_ROWS = INT32_MAX };
void row_program_find_common_folds(RowProgram *program);
// Whether it has one value throughout each aligned run of so many rows.
bool fold_is_common(const Fold *fold, int rows);

// ---- reduce/reduce.c ----

enum { MOST_HELD = 128 }; // elements in each thread

// Whether its state has a position or an exponent beside its value.
bool fold_has_second_part(const Fold *fold);
// Gives each fold its partial results, with these two dimensions.
void reduce_add_partials(Plan *plan, Group *group, const RowProgram *program,
                         const Poly *const *dims);
// If a group's last launch only combines the results for one row, leaves that to the last block of
// the launch before. Returns the counter that must then start at 0, or null.
Tensor *reduce_finish_in_last_block(Plan *plan, Group *group);
// An upper bound on the shared memory through which a row's `parts` of a block meet.
int64_t reduce_exchange_bytes(const RowProgram *program, RowCandidate candidate, int parts);
// Of a launch that only combines partial results, and whether they are so many as to need one
// between sweeps.
RowShape reduce_merging_shape(const RowSpace *space, int split);
bool reduce_needs_merging(RowShape shape, int split);

// ---- reduce/candidates.c ----

// Ranks the ways to run the program that the group's pins allow. `running` is it with its
// followers.
Ranking reduce_search(Plan *plan, const Group *group, const RowProgram *program,
                      const RowProgram *running, int vector, bool is_peeled);
int reduce_cluster_limit(const Plan *plan);
// The most bytes of its rows that a block keeps in shared memory.
int reduce_staging_limit(const Plan *plan);

// ---- reduce/report.c ----

void reduce_remark(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape);
void reduce_add_neighbours(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape,
                           const Ranking *ranking);
void reduce_record_choices(Plan *plan, Group *group, const ReducePlan *reduce);

#endif
