// What the parts of the contraction planner share. match.c finds a Contraction in a task, axes.c
// lays its indices out as a tiling, and each engine's file turns that into a Candidate.
#ifndef PLAN_CONTRACT_CONTRACTION_H
#define PLAN_CONTRACT_CONTRACTION_H

#include "plan/choose/fuser.h"
#include "plan/skeleton/contract/contract.h"
#include "plan/skeleton/skeleton.h"

// That a value's magnitude is below `most` at all its points.
typedef struct {
  const Term *value;
  double most;
  const Task *copy; // a preparation over whose axes the value is written, or null
} Proviso;

// How f32 operands reach tensor cores.
typedef struct {
  Unit unit;           // UNIT_SIMT if they do not
  Role held;           // the side whose operand wgmma takes from registers
  const char *refusal; // for any other unit
} Emulation;

// An index along which results are pooled.
typedef struct {
  const Symbol *index;
  int window;
  int block; // that its tiles must have, or 0
} PooledAxis;
typedef LIST(PooledAxis) PooledAxisList;

typedef struct Contraction {
  Plan *plan;
  Group *group;
  const Task *task;
  // If the contraction is folded: the statements, and their reductions that `task` and
  // `further_effects` give the terms of.
  TaskList wholes;
  TermList folds;
  TermList fold_handles; // if the effects instead read the folds of whole rows, by these
  PooledAxisList pooled; // if those folds are of windows
  TermList further_effects;
  const Knobs *pinned;
  const Term *reduction, *body;
  const Poly *start, *end; // as in ContractPlan
  Range visited;           // as in Visits
  OperandList operands;
  FragmentPointList fragment_points;
  // With no rows it is a sum over all pairs: the columns meet only values that no column changes.
  AxisList axes[ROLE_COUNT];
  // The body as a product of factors that are zero where a term is left out, if it can be written
  // so, and the factors that such zeros then meet.
  const Term *zeroed_product;
  TermList must_be_finite;
  // If factors were moved out of the sum: its product with them, and the sum as it was written.
  const Term *moved, *unmoved;
  const struct Contraction *as_written; // if that is a contraction too, and moving needs provisos
  bool keeps_factors; // it is that one. A schedule that names tensor cores would get the other.
  LIST(Proviso) provisos;
  TaskList preparations; // copies that must be made before it runs
  Emulation emulation;
  // On tensor cores, as in ContractPlan. A scale from the program holds for steps along
  // `scaled_step` that divide `longest_step`.
  Type format;
  const Term *step_scale;
  const Axis *scaled_step;
  int longest_step;
} Contraction;

// One way to run a contraction.
typedef struct {
  ContractPlan contract;
  Tiling tiling;
  Layout layout;
  int64_t shared_bytes;
  double seconds; // predicted
} Candidate;
typedef LIST(Candidate) CandidateList;

// What is computed from each result.
static inline const Term *contraction_epilogue(const Contraction *c) {
  return c->pooled.count ? c->folds.items[0]->operands.items[0] : c->task->effect;
}

// ---- Reductions and units (contract.c) ----

// The reductions that could be computed apart from the rest of the effect, long ones first.
TermList contraction_find_reductions(const Task *task, Arena *arena);
const char *contraction_list_candidates(Contraction *contraction, Unit unit, CandidateList *list);

// ---- The launches before and after it (helpers.c) ----

// Whether a buffer can have an element for each result.
bool contraction_can_buffer(const Contraction *contraction);
// The element of a new buffer over `part` and then `axes`, and the combination of its parts.
const Term *contraction_add_parts(const Contraction *contraction, const char *suffix, Type type,
                                  Axis part, const AxisList *axes);
const Term *contraction_combine_parts(Monoid monoid, const Term *place, Axis part);
// Any other long reduction would be a serial loop in the epilogue, so it gets a launch of its own.
void contraction_compute_others_first(Contraction *contraction);
// If the target interleaves the batch's matrices, each result would take a sector. They go to a
// buffer instead, and the task that is returned carries them over.
Task *contraction_store_by_matrix(Contraction *contraction);
// Each part stores its own results, and the epilogue waits for a launch that combines them in
// order.
Task *contraction_split_reduction(const Contraction *contraction, Candidate *candidate);
Group *contraction_plan_helper(const Offer *offer, const Contraction *contraction, Task *task);
// A copy shares its launch with the tests of what it copies, which have the same axes.
void contraction_plan_preparations(const Offer *offer, const Contraction *contraction);

// ---- Whether to tile it (worth.c) ----

// Why its schedule is meant for another skeleton, or null.
const char *contraction_check_pins(const Contraction *contraction);
// The same, or why another skeleton is estimated to be faster.
const char *contraction_check_worth(const Contraction *contraction);

// ---- Folding (fold.c) ----

// A task that would store each term of `outer`, or null if there can be none.
const Task *task_unfold(const Contraction *contraction, const Term *outer);
int64_t candidate_fold_bytes(const Contraction *contraction, const Candidate *candidate);
// Whether the state of `fold` holds the result of `reduction`: an argmin's holds the minimum too.
bool fold_gives(const Term *fold, const Term *reduction);
// The parts of `sum[j](weight * exp(score - centre))`, where the centre does not depend on j.
typedef struct {
  const Term *weight, *score, *centre;
  const Term *maximum; // of the score over j
} Exponentials;
bool reduction_as_exponentials(const Term *reduction, Exponentials *parts);
// What a tile folds at each point for one of `folds`.
const Term *fold_term(const TermList *folds, const Term *fold);
// Makes the candidate fold its tiles, and returns the tasks that finish the statements.
TaskList contraction_fold(const Contraction *contraction, Candidate *candidate);

// ---- Folding for several statements (fold_readers.c) ----

typedef struct {
  TaskList tasks; // the one that defines a temporary, and then all that read it, over its symbols
  TermList folds; // the reductions of it whose states give all that they need
} FoldedReaders;

// The product is never stored, so its place can stand for its value.
const char *fuser_admit_unstored_product(Fuser *fuser, const Task *product);
// Whether all the readers of the seed are offered, and only reduce it along one index.
bool contraction_find_folded_readers(Offer *offer, FoldedReaders *found);
// Gives a contraction that folds the temporary's value their reductions instead.
void contraction_fold_readers(Contraction *contraction, const FoldedReaders *readers);

// ---- Folds of whole rows, within the epilogue (whole_rows.c) ----

typedef struct {
  TaskList tasks; // the product and its readers
  Axis column;
  PooledAxisList pooled;   // or else these, if it is a pool
  TermList folds, handles; // each fold may read the handles of those before it
  TermList effects;
  TensorList locals;
} WholeRows;

// Takes all that its holder admits into `rows`. Returns whether that folds the product, and leaves
// no need to store it.
bool fuser_take_folds(Fuser *fuser, WholeRows *rows);
// Whether all the readers of the seed are offered, and are maps or reductions of its rows.
bool contraction_find_whole_rows(Offer *offer, WholeRows *found);
// Gives them to a contraction that folds the seed's value.
void contraction_adopt_rows(Contraction *contraction, const WholeRows *rows);
// Pins the block to the whole of the columns. Returns whether a tile can hold them.
bool contraction_cover_columns(Contraction *contraction, Axis column);

// ---- Folds of windows, likewise (pools.c) ----

// Whether the seed's one reader is offered, and pools it.
bool contraction_find_pool(Offer *offer, WholeRows *found);
// Gives the tiles `line` points of the last pooled index, and one window of any other.
void contraction_shape_pool(Contraction *contraction, int line);
// The block that the schedule or a pool gives an index, or 0.
int contraction_given_block(const Contraction *contraction, const Symbol *index);
// Drops the candidates that cannot fold the windows, and says why if none is left.
const char *candidates_keep_pooling(const Contraction *contraction, CandidateList *list);

// ---- Fusing (fuse.c) ----

// The first task offered, and after it all the tasks that read its result, if they can share its
// epilogue.
Epilogue contraction_find_epilogue(const Contraction *contraction, Offer *offer);
// Makes those the epilogue, in place of the store to the temporary.
void contraction_adopt_epilogue(Contraction *contraction, const Epilogue *epilogue);

// ---- All pairs (pairs.c) ----

// Writes out the short reductions in a term, so that each of their reads can be an operand.
const Term *term_unroll_short_reductions(const Term *term);
// Whether each thread should hold every point of an axis, to share the work that they have in
// common.
bool axis_is_component(const Axis *axis);
// Takes as columns the axes that no read combines with a reduced index, if the rest are too short
// to be rows.
bool contraction_find_pairs(Contraction *contraction);
// Moves each operand that is one point of another to `fragment_points`, so that it is not staged.
void contraction_find_fragment_points(Contraction *contraction);

// ---- Products with one vector (vectors.c) ----

// Whether a product would gain from tensor cores even if it had only one row.
bool contraction_unpacks_weights(const Contraction *contraction);
// The task with a second row, if that would take it to the tensor cores with gain; else null.
const Task *task_add_row(Plan *plan, const Task *task);

// ---- Rewriting (rewrite.c) ----

// Moves the factors that a sum's indices do not change out of it, and into the epilogue. Returns
// whether there were any. It adds provisos unless the sum is then sure to stay in range.
bool contraction_move_factors(Contraction *contraction, const Term **reduction);
// Turns whether any two conditions both hold into a count of them, which is a plain product.
void contraction_count_matches(Contraction *contraction, const Term **reduction);
// Fuses the multiplication of two f32 into a sum in f64, by converting each of them instead.
void contraction_widen_factors(Contraction *contraction, const Term **reduction);
// Sums integers in 32 bits if the statement keeps no more of the result than that.
void contraction_narrow_sum(Contraction *contraction, const Term **reduction);

// ---- Recognising (match.c) ----

// Fills in `contraction`, whose plan and task are given, or says why `reduction` is not one.
const char *contraction_match(Contraction *contraction, const Term *reduction);
// Sets the operands from the body.
void contraction_find_operands(Contraction *contraction);
// The read of the array with the most dimensions, and of those the least shared that gives no
// subscript; or null.
const Term *term_main_read(const Term *term);
// Its reads, and the terms that look a subscript up, which vary with whatever that subscript does.
TermList term_accesses(const Term *term);
// Whether one of its reads has the index and one of the others in a single subscript.
bool indices_share_subscript(const Term *term, const Symbol *index, const AxisList *others);
// How far apart `read` finds the points of an index: 0 if side by side, and more for each
// dimension further out.
enum { UNUSED_INDEX = MAX_RANK + 2 };
int read_distance(const Term *read, const Symbol *index);

// ---- Provisos (provisos.c) ----

// Whether it can have any. Only one that is large pays for testing them.
bool contraction_takes_provisos(const Contraction *contraction);
void contraction_add_proviso(Contraction *contraction, Proviso proviso);
// Has those on `value` tested by the launch that copies it, as `copied`, and so saves a pass.
void contraction_test_in_copy(Contraction *contraction, const Term *value, const Term *copied,
                              const Task *copy);
// The time that it takes to test them, if no copy does.
double contraction_proviso_seconds(const Contraction *contraction);
// Whether an effect must not run where one is broken.
bool effect_waits_for_provisos(const Contraction *contraction, const Term *effect);
// Adds the preparations that test them, and returns the tasks that run if one is broken.
TaskList contraction_guard_provisos(Contraction *contraction, ContractPlan *contract);

// ---- Masks (masks.c) ----

// Sets `zeroed_product`, if the body leaves terms out by conditions that each keep to one factor.
void contraction_mask_factors(Contraction *contraction);
// Whether tensor cores would take that product, which they cannot within another reduction.
bool contraction_needs_provisos(const Contraction *contraction);
// Makes that product the body, if it has one and takes provisos.
bool contraction_zero_masked_terms(Contraction *contraction);

// ---- Visits (visits.c) ----

// Makes a reduction over a range from arrays, or under a mask that says one, run over a box with
// masked terms, and sets `visited`.
void contraction_look_range_up(Contraction *contraction, const Term **reduction);
bool contraction_visits_by_batch(const Contraction *contraction); // and so alike for a whole tile
// Sets the candidate's visits, and adds the preparation that they may need.
void candidate_plan_visits(Contraction *contraction, Candidate *candidate);

// ---- Axes (axes.c) ----

// The points of a role, rounded up so that few sizes are told apart.
int64_t contraction_points(const Contraction *contraction, Role role);
int64_t contraction_extent(const Contraction *contraction, const Poly *extent, Role role);

// Whether it has rows, but so few that it mostly waits for memory.
bool contraction_is_thin(const Contraction *contraction);

// Whether the target interleaves the axis with another, as `Y[2 * x + p]` does p with x.
bool axis_is_phase(const Contraction *contraction, Axis axis);

// The index among `axes` that a read is contiguous along, or null.
const Symbol *read_contiguous_index(const Term *read, const AxisList *axes);

// Starts a candidate with an axis for each group of indices that is tiled as one, and blocks of 1.
// `step` is a reduced index to keep apart for the steps to run along, or null to merge them all.
Candidate candidate_create(const Contraction *contraction, Unit unit, const Symbol *step);
// The index for steps of `depth` points to run along, if one is long enough to waste little.
const Symbol *contraction_step_index(const Contraction *contraction, int depth);
// A copy whose tiling and operands can be changed.
Candidate candidate_copy(const Contraction *contraction, const Candidate *candidate);
AxisNumbers candidate_axes(const Contraction *contraction, const Candidate *candidate, Role role);
// The axes of a role that a term uses and that a block covers several points of.
AxisNumbers candidate_tiled_axes(const Contraction *contraction, const Candidate *candidate,
                                 Role role, const Term *term);
int candidate_block(const Candidate *candidate, Role role);
int64_t candidate_tiles(const Contraction *contraction, const Candidate *candidate);

// Gives a role's axes their pinned block sizes, and the others what is left of `points`.
void candidate_share_block(const Contraction *contraction, Candidate *candidate, Role role,
                           int points);
// Why the reduced axes cannot be walked in the steps that are pinned, or null.
const char *candidate_set_depth(const Contraction *contraction, Candidate *candidate, int depth);

// ---- Memory (operands.c) ----

// Whether a term is safe, once the plan requires the bounds that the host tests anyway. With an
// open K, that shows `W[n, k // 2]` to lie within `W[N, K // 2]`.
bool term_require_safe(Plan *plan, const Term *term);

// Sets the order in which threads copy an operand, and its runs of up to `vector` elements.
void operand_plan_copy(const Contraction *contraction, const Candidate *candidate, Operand *operand,
                       int vector);
// The same for an operand of which each thread takes runs of this many points along the step.
void operand_plan_runs(const Contraction *contraction, const Candidate *candidate, Operand *operand,
                       int run);
// How many neighbouring points of an index read one element of the operand's main array.
int operand_packing(const Operand *operand, const Symbol *index);
// The share of its points that are distinct, where lookups may repeat some.
double operand_share(const Contraction *contraction, const Operand *operand);
// What each point of an operand takes in global memory.
double operand_stored_bytes(const Operand *operand);
double operand_staged_bytes(const Operand *operand); // the same in its tiles
// Requires what lets the reads and stores of `term` take up to `run` points of an axis at once.
// Returns how many points then lie all inside the axis or all outside.
int dimension_align(const Contraction *contraction, const Dimension *dimension, const Term *term,
                    int run);
// The same for what the epilogue reads and stores.
void candidate_align_epilogue(const Contraction *contraction, const Candidate *candidate, int axis,
                              int run);
// The elements along `axis` that cp.async can take at once, or 0.
enum { LEAST_ASYNC_BYTES = 4 };
int operand_async_run(Plan *plan, const Operand *operand, const Axis *axis);
// Why the tensor memory accelerator cannot copy its tiles along `tiled`, or null.
const char *operand_window_obstacle(Plan *plan, const Operand *operand, const AxisList *tiled);
int64_t operand_tile_bytes(const Candidate *candidate, const Operand *operand);

// ---- Boxes (boxes.c) ----

// Needs the operands staged. Chooses the windows of the results, and the trailers.
void candidate_plan_boxes(const Contraction *c, Candidate *candidate);

// ---- Costs (cost.c) ----

// How fast an engine runs one block of a candidate.
typedef struct {
  double seconds_per_point; // of the reduction, with a multiprocessor to itself and kept busy
  double seconds_per_tile;  // for starting up and storing
  int resident;             // blocks on one multiprocessor
  int busy_warps;           // resident warps that keep it busy
  int waves;                // of blocks to split the reduction into; 0 to go by the predicted time
} Pace;

// Sets the split, unless that is pinned, and the predicted time.
void candidate_predict(const Contraction *contraction, Candidate *candidate, Pace pace);
// That time, or the time that the L2 cache needs to deliver its tiles if that is longer.
double candidate_whole_seconds(const Contraction *contraction, const Candidate *candidate);
// Adds a candidate after those that are no slower, unless it is there already.
void candidates_insert(Arena *arena, CandidateList *list, const Candidate *candidate);

// ---- What a thread of the ordinary units spends (simt_cost.c) ----

bool contract_stages_operands(const ContractPlan *contract); // any, in shared memory
// Its results, or with a term, those that the term varies over.
int64_t simt_thread_points(const Candidate *candidate, const Term *term);
// Instructions to combine one point of the reduction into all its results.
int64_t simt_slice_cost(const Contraction *contraction, const Candidate *candidate);
// Also sets `min_blocks`.
Pace simt_pace(const Contraction *contraction, Candidate *candidate);
// Decides what it keeps in registers through the main loop.
void simt_spend_registers(const Contraction *contraction, Candidate *candidate);

// ---- Number formats (formats.c) ----

// Sets the format, the step's scale, and the operands' types and pieces, or says why it cannot.
const char *contraction_choose_format(Contraction *contraction, Unit unit);
// Once the candidate has its blocks, lists the factors of its step's scale.
void candidate_list_scales(const Contraction *contraction, Candidate *candidate);
int contract_scale_registers(const ContractPlan *contract);
// Whether tensor cores could multiply its operands as they are.
bool tensor_cores_could_take(const Contraction *contraction);
// The products that they would take for each of its terms, or INT_MAX if they cannot take it.
int tensor_cores_products(const Contraction *contraction);

// ---- Emulating f32 (emulation.c) ----

void contraction_choose_emulation(Contraction *contraction);
// After that, gives the group a warning if one cast would at least double its speed.
void contraction_advise_cast(const Contraction *contraction);

// ---- Tensor cores (tensor_cores.c) ----

// Puts the rows' operand first and chooses the format, or says why they cannot take it.
const char *tensor_cores_accept(Contraction *contraction, Unit unit);
// Whether the body is one multiplication of two operands.
bool contraction_is_plain_product(const Contraction *contraction);
// The peak rate, in the program's own operations.
double tensor_cores_flops(const Target *target, const ContractPlan *contract);
// Whether an operand's lines can run along its side, for the given unit.
bool tensor_cores_transpose(Type type, Unit unit);
// Gives the candidate its blocks and warps, by the pins or else by these sizes.
typedef struct {
  int rows, columns, warp_rows, warp_columns;
} WarpShape;
const char *tensor_cores_shape(const Contraction *contraction, Candidate *candidate,
                               WarpShape shape, int depth);
// Adds a digit that moves through a role's points, numbered as the tile numbers them.
void tensor_cores_add_digit(const Contraction *contraction, Candidate *candidate, bool is_slot,
                            Role role, int extent, int stride);
// Sets the axes of an operand's tile.
void tensor_cores_orient(const Contraction *contraction, const Candidate *candidate,
                         Operand *operand, bool is_k_major);
Pace tensor_cores_pace(const Contraction *contraction, const Candidate *candidate,
                       double efficiency);

// ---- Results (exchange.c) ----

// Whether the epilogue, unrolled, would outgrow the instruction cache and run several times slower.
bool candidate_outgrows_cache(const Contraction *contraction, const Candidate *candidate);
// Decides whether the results of tensor cores change hands. It needs the layout and the windows.
void candidate_plan_exchange(const Contraction *contraction, Candidate *candidate);
// Drops it if the schedule pins the stages, which may need its room. Returns whether it did.
bool candidate_drop_exchange(const Contraction *contraction, Candidate *candidate);
int64_t candidate_exchange_bytes(const Candidate *candidate);
bool contraction_has_misaligned_rows(const Contraction *contraction); // in its target
// The traffic, for each result, that cutting such rows into tiles adds.
double candidate_cutting_bytes(const Contraction *contraction, const Candidate *candidate);

// ---- Packing (pack.c) ----

// Sets the operand's `read`, `guard` and `lookups`, if it is one.
void operand_find_read(Operand *operand);
bool operand_looks_up_along(const Operand *operand, const AxisList *axes);
AxisList contraction_used_axes(const Contraction *contraction, const Term *term);
// Whether further launches are lost in its time, or it is pinned to tensor cores.
bool contraction_is_large(const Contraction *contraction);
// Whether copying the operand first would cost less than staging it slowly.
bool operand_is_worth_packing(const Contraction *contraction, const Operand *operand);
// Whether it can be copied with no element repeated, so that `index` is contiguous.
bool operand_can_pack(const Contraction *contraction, const Operand *operand, const Symbol *index);
// Whether a copy would be far larger than anything that the operand reads.
bool operand_would_swell(const Contraction *contraction, const Operand *operand);
// Makes the operand a read of such a copy, with aligned rows. With `splits`, the copy holds its
// pieces.
void operand_pack(Contraction *contraction, Operand *operand, const Symbol *index, bool splits);
// Whether several points of its indices read one element, as a convolution's do.
bool term_has_window(const Term *term);
// The index of a role that an operand is contiguous along, or null.
const Symbol *operand_contiguous_index(const Contraction *contraction, const Operand *operand,
                                       Role role);
// The longest reduced index, with a preference for those that operands are contiguous along.
const Axis *contraction_best_step(const Contraction *contraction);

// ---- Staging for mma.sync (mma_staging.c) ----

void mma_pack_awkward_operands(Contraction *contraction);
// Decides which operands are widened in registers, and so which side is the tall one.
void mma_route_operands(const Contraction *contraction, Candidate *candidate);
// Decides how an operand reaches its fragments, or says why it cannot as the schedule asks.
const char *mma_stage_operand(const Contraction *contraction, Candidate *candidate, int number);

// ---- Knobs (choices.c) ----

void candidate_record(const Contraction *contraction, const Candidate *candidate);
// The first of the list is the one chosen.
void candidates_record_neighbours(const Contraction *contraction, const CandidateList *list);

// ---- Engines ----
// Each lists its candidates, fastest first, or says why it has none.

const char *simt_candidates(Contraction *contraction, CandidateList *list);
const char *mma_candidates(Contraction *contraction, CandidateList *list);
const char *wgmma_candidates(Contraction *contraction, CandidateList *list);

#endif
