// The contraction planner's entrance. It finds a contraction in a task, lets the fastest unit that
// can take it choose the tiles, and adds the launches around it (helpers.c).
#include "plan/skeleton/contract/contraction.h"

#include <limits.h>
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/footprint.h"
#include "plan/choose/cost.h"
#include "plan/choose/price.h"
#include "plan/schedule/pins.h"

// ---- Finding ----

TermList contraction_find_reductions(const Task *task, Arena *arena) {
  TermList found = {0}, all = term_find(task->effect, TERM_REDUCE);
  // A fallback's blocks end at once unless its flag is raised, so its sum may check subscripts.
  bool is_flagged = task->is_fallback && term_applies(task->effect, OP_SELECT) &&
                    term_uses_only(task->effect->operands.items[0], &(AxisList){0});
  term_outer_reductions(is_flagged ? task->effect->operands.items[1] : task->effect, &found);
  for (int i = all.count - 1; i >= 0 && !task->effect->has_check; i--) {
    const Term *reduction = all.items[i];
    bool is_outer = !term_has_large_reduction(task->effect) &&
                    (term_constant_points(reduction) == 0 || term_is_safe(reduction));
    for (int j = 0; j < reduction->symbols.count && is_outer; j++) {
      const Symbol *symbol = reduction->symbols.items[j];
      is_outer = symbol_is_host(symbol) || axes_find(&task->axes, symbol);
    }
    if (is_outer) LIST_PUSH(arena, &found, reduction);
  }
  return found;
}

static const char *find_contraction(Contraction *found);

// A tile is folded along its only index of columns. Any others, such as an image's lines and its
// number, become a batch. That may leave tiles nearly empty, so it must have been priced.
static bool keep_one_column(Contraction *c, const Symbol *index, bool is_priced) {
  Arena *arena = c->plan->arena;
  const Axis *kept = axes_find(&c->axes[ROLE_COLUMN], index);
  if (!kept || (c->axes[ROLE_COLUMN].count > 1 && !is_priced)) return false;
  AxisList column = {(Axis *)kept, 1, 0};
  AxisList others = axes_without(arena, &c->axes[ROLE_COLUMN], &column);
  LIST_DETACH(&c->axes[ROLE_BATCH]);
  for (int i = 0; i < others.count; i++) LIST_PUSH(arena, &c->axes[ROLE_BATCH], others.items[i]);
  c->axes[ROLE_COLUMN] = column;
  return true;
}

static bool find_folded(Contraction *found, const Term *outer) {
  Contraction c = *found;
  LIST_PUSH(c.plan->arena, &c.wholes, (Task *)found->task);
  LIST_PUSH(c.plan->arena, &c.folds, outer);
  c.task = task_unfold(found, outer);
  if (!c.task || contraction_find_reductions(c.task, c.plan->arena).count != 1 ||
      find_contraction(&c))
    return false;
  if (!keep_one_column(&c, outer->bound.items[0], found->task->folds_lines) ||
      contraction_needs_provisos(&c))
    return false;
  *found = c;
  return true;
}

// A fold that is short enough to unroll still needs a tile if the reduction within it is long.
static bool find_short_fold(Contraction *found) {
  const Task *task = found->task;
  TermList all = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < all.count && !task->effect->has_check; i++)
    if (!term_is_large_reduction(all.items[i]) && term_uses_only(all.items[i], &task->axes) &&
        term_has_large_reduction(all.items[i]) && find_folded(found, all.items[i]))
      return true;
  return false;
}

static const char *find_contraction(Contraction *found) {
  TermList reductions = contraction_find_reductions(found->task, found->plan->arena);
  const char *first_refusal = NULL;
  for (int i = 0; i < reductions.count; i++) {
    Contraction c = *found;
    const Term *reduction = reductions.items[i];
    const char *refusal =
        monoid_needs_exponent(reduction->monoid, reduction->type) && !knobs_shape_launch(c.pinned)
            ? "tiles would multiply its factors in order, which could overflow"
            : contraction_match(&c, reduction);
    if (!refusal) *found = c;
    if (!refusal || (!found->folds.count && find_folded(found, reductions.items[i]))) return NULL;
    if (!first_refusal) first_refusal = refusal;
  }
  if (!found->folds.count && find_short_fold(found)) return NULL;
  return first_refusal ? first_refusal : "it has no reduction to tile";
}

// ---- Choosing ----

static const char *ask_engine(Contraction *c, Unit unit, CandidateList *list) {
  switch (unit) {
  case UNIT_SIMT: return simt_candidates(c, list);
  case UNIT_MMA: return mma_candidates(c, list);
  case UNIT_WGMMA: break;
  }
  return wgmma_candidates(c, list);
}

const char *contraction_list_candidates(Contraction *c, Unit unit, CandidateList *list) {
  const char *refusal = ask_engine(c, unit, list);
  return refusal || !c->pooled.count ? refusal : candidates_keep_pooling(c, list);
}

// Tries the units from the fastest down. One that refuses leaves no copies behind. A fallback
// has the ordinary unit, which needs no copies made at every run.
static const char *choose_unit(Contraction *c, CandidateList *list) {
  int pinned = knobs_get(c->pinned, KNOB_UNIT, NULL, -1);
  const char *refusal = NULL, *remarked = NULL;
  contraction_choose_emulation(c);
  contraction_advise_cast(c);
  for (int unit = UNIT_WGMMA; unit >= UNIT_SIMT; unit--) {
    if (pinned >= 0 ? unit != pinned : c->task->is_fallback && unit != UNIT_SIMT) continue;
    Contraction trial = *c;
    int buffers = c->group->scratch.count;
    refusal = contraction_list_candidates(&trial, (Unit)unit, list);
    if (!refusal) {
      *c = trial;
      return NULL;
    }
    c->group->scratch.count = buffers;
    if (unit == UNIT_WGMMA && wgmma_target_obstacle(&c->plan->target)) continue;
    if (!remarked || !text_equal(remarked, refusal))
      group_remark(c->plan, c->group, "It does not use %s: %s.", knob_info(KNOB_UNIT)->words[unit],
                   refusal);
    remarked = refusal;
  }
  return refusal;
}

// Whether its main loop tests a fallback, or reads something at every product.
static bool has_crowded_loop(const ContractPlan *contract) {
  const Term *rest = contract->body;
  for (int i = 0; i < contract->operands.count; i++) {
    const Term *operand = contract->operands.items[i].term;
    if (!contract->operands.items[i].is_fixed && padded_read(operand)) return true;
    rest = term_replace(rest, operand, term_int(operand->terms, operand->type, 1));
  }
  return rest->has_read;
}

// The work at a tile's edges shows in many tiles of a short reduction, and in a crowded loop.
static bool has_costly_edges(const Contraction *c, const Candidate *best) {
  if (has_crowded_loop(&best->contract)) return true;
  return contraction_points(c, ROLE_REDUCED) <= MEASURED.contract.short_reduction &&
         candidate_tiles(c, best) >=
             (int64_t)MEASURED.contract.many_tiles * c->plan->target.multiprocessors;
}

// TMA clips at the edges for nothing. A lone count of rows is what varies most between calls, so it
// is left in few classes.
static void require_whole_tiles(const Contraction *c, const Candidate *best) {
  SizeClass *class = &c->plan->class;
  if (best->contract.unit == UNIT_WGMMA || !has_costly_edges(c, best)) return;
  bool is_batched = c->axes[ROLE_BATCH].count > 0;
  for (int i = 0; i < best->tiling.count; i++) {
    const TiledAxis *axis = &best->tiling.items[i];
    const Dimension *dimension = &best->contract.dimensions.items[i];
    if (dimension->role == ROLE_ROW && dimension->parts.count == 1 && !is_batched) continue;
    if (is_batched || axis->is_reduced) class_require_one_tile(class, axis->extent, axis->block);
    class_require_whole_tiles(class, axis->extent, axis->block);
  }
}

static void add_fold(const Offer *offer, const Contraction *c, Candidate *best) {
  TaskList finishing = contraction_fold(c, best);
  const char *piece = best->contract.fold->spans ? "span" : "tile";
  for (int i = 0; i < c->folds.count; i++)
    group_remark(c->plan, c->group,
                 "Each block takes the %s of its own %s, and a further launch that of the %ss.",
                 monoid_name(c->folds.items[i]->monoid), piece, piece);
  for (int i = 0; i < finishing.count; i++)
    LIST_PUSH(c->plan->arena, &c->group->after,
              contraction_plan_helper(offer, c, finishing.items[i]));
}

static void add_row_folds(const Contraction *c, ContractPlan *contract) {
  contract->row_folds = c->folds;
  contract->row_handles = c->fold_handles;
  group_remark(c->plan, c->group, "A tile holds whole %s, and reduces them before its epilogue.",
               c->pooled.count ? "windows" : "rows");
}

// Zeros add nothing to a sum of products. Their guards would slow a loop that is laid out with
// care, but one with a single buffer and a single result a thread waits for its loads anyway.
static bool pads_steps(SizeClass *class, const Candidate *best) {
  const ContractPlan *contract = &best->contract;
  const Term *body = contract->body;
  if (contract->unit != UNIT_SIMT || contract->stages > 1 || layout_slots(&best->layout) > 1 ||
      contract->end || contract->fold || contract->row_folds.count ||
      contract->reduction->monoid != MONOID_SUM || !term_applies(body, OP_MUL) ||
      contract->operands.count != 2)
    return false;
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand->staging == STAGING_NONE || operand->is_fixed ||
        !LIST_HAS(&body->operands, operand->term) ||
        !dimension_is_used(&contract->dimensions.items[contract->step_axis], operand->term))
      return false;
  }
  const TiledAxis *step = &best->tiling.items[contract->step_axis];
  return poly_equals_int(poly_mod_int(step->extent, step->block), 0) ||
         !class_at_most(class, step->extent, (int64_t)MEASURED.padded_steps * step->block);
}

static void adopt(const Offer *offer, Contraction *c, Candidate *best) {
  Plan *plan = c->plan;
  Group *group = c->group;
  ContractPlan *contract = &best->contract;
  candidate_record(c, best);
  require_whole_tiles(c, best);
  if (c->task->is_fallback && contract->unit == UNIT_SIMT && !c->folds.count) {
    contract->resident_blocks = contract->demand.resident * plan->target.multiprocessors;
    contract->demand.blocks = fmin(contract->demand.blocks, contract->resident_blocks);
  }
  if (contract->resident_blocks) plan_require_few_tiles(plan, &best->tiling, contract->split);
  candidate_plan_visits(c, best);
  TaskList fallbacks = contraction_guard_provisos(c, contract);
  contraction_plan_preparations(offer, c);
  if (contract->split > 1) {
    group_remark(plan, group,
                 "%d blocks share each tile's reduction, and a further launch combines "
                 "their results in order.",
                 contract->split);
    LIST_PUSH(plan->arena, &group->after,
              contraction_plan_helper(offer, c, contraction_split_reduction(c, best)));
  }
  if (contract->exchange.columns)
    group_remark(plan, group, "Its results change hands in shared memory before they are stored.");
  if (c->fold_handles.count)
    add_row_folds(c, contract);
  else if (c->folds.count)
    add_fold(offer, c, best);
  if (fallbacks.count)
    group_remark(plan, group,
                 "This form is right only for operands that are not too large or small. If one is, "
                 "a last launch computes the statement as it was written.");
  for (int i = 0; i < fallbacks.count; i++)
    LIST_PUSH(plan->arena, &group->after, contraction_plan_helper(offer, c, fallbacks.items[i]));
  if (contract->unit != UNIT_SIMT) group->peak_flops = tensor_cores_flops(&plan->target, contract);
  if (operands_are_emulated(&contract->operands))
    group_remark(plan, group, "It emulates f32 by %d products of bf16 pieces.",
                 operands_piece_pairs(&contract->operands).count);
  contract->pads_steps = pads_steps(&plan->class, best);
  group->tiling = best->tiling;
  group->layout = best->layout;
  group->contract = arena_copy(plan->arena, contract, 1, sizeof *contract);
}

bool contract_wants(Plan *plan, const Task *task) {
  static const Knobs NO_PINS;
  Contraction c = {.plan = plan, .task = task, .pinned = &NO_PINS};
  return task->effect->has_reduction && !find_contraction(&c) && !contraction_check_worth(&c);
}

// The time on its best unit, with the copies of its operands; or infinity. It leaves nothing
// behind.
static double price_with_copies(Contraction c) {
  PlanCheckpoint checkpoint = plan_checkpoint(c.plan);
  Group group = *c.group;
  c.group = &group;
  CandidateList list = {0};
  double seconds = INFINITY;
  if (!choose_unit(&c, &list)) {
    seconds = candidate_whole_seconds(&c, &list.items[0]);
    for (int i = 0; i < c.preparations.count; i++)
      seconds += cost_of_copy(c.plan, task_target(c.preparations.items[i]));
  }
  plan_roll_back(c.plan, checkpoint);
  return seconds;
}

static double price_with_provisos(const Contraction *c) {
  return price_with_copies(*c) + contraction_proviso_seconds(c);
}

double contract_estimate(Plan *plan, const Task *task) {
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Group group = {0};
  Contraction c = {.plan = plan, .group = &group, .task = task, .pinned = &group.pinned};
  double seconds =
      find_contraction(&c) || contraction_check_worth(&c) ? INFINITY : price_with_copies(c);
  plan_roll_back(plan, checkpoint);
  return seconds;
}

bool contract_sheds_scale(Plan *plan, const Task *task, const Task *inlined) {
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Group group = {0};
  Contraction before = {.plan = plan, .group = &group, .task = task, .pinned = &group.pinned};
  Contraction after = before;
  after.task = inlined;
  bool gains = !find_contraction(&after) && after.moved && !find_contraction(&before) &&
               tensor_cores_products(&after) < tensor_cores_products(&before) &&
               contraction_is_large(&after) &&
               price_with_provisos(&after) < price_with_provisos(&before);
  plan_roll_back(plan, checkpoint);
  return gains;
}

// Scales stay in the sum if moving them would save less than testing their provisos takes.
static void weigh_moved_factors(Contraction *c) {
  if (!c->as_written) return;
  bool is_small = !contraction_is_large(c);
  if (!is_small && (tensor_cores_products(c->as_written) == INT_MAX ||
                    price_with_provisos(c) < price_with_provisos(c->as_written)))
    return;
  *c = *c->as_written;
  c->keeps_factors = is_small;
}

static const char *choose_and_adopt(const Offer *offer, Contraction *c) {
  CandidateList list = {0};
  const char *refusal = choose_unit(c, &list);
  if (refusal) return refusal;
  candidates_record_neighbours(c, &list);
  adopt(offer, c, &list.items[0]);
  return NULL;
}

// Finds the first task's contraction, with the index of `fold` as its columns.
static bool find_along(Contraction *c, const Task *product, const Term *fold) {
  Arena *arena = c->plan->arena;
  Axis column = {fold->bound.items[0], NULL};
  c->task =
      task_with(arena, product, axes_without(arena, &product->axes, &(AxisList){&column, 1, 0}),
                product->effect);
  return find_folded(
      c, term_reduce(MONOID_MAX, term_ranges(fold), product->effect->operands.items[0]));
}

// A reader's own schedule is for a launch of its own, unless it names this skeleton.
static bool take_readers(const Offer *offer, const Contraction *c, TaskList tasks) {
  Group *group = c->group;
  group->tasks = (TaskList){tasks.items + 1, tasks.count - 1, 0};
  if (offer_take(offer, tasks.count, group) ||
      (knobs_shape_launch(c->pinned) && !knobs_has(&group->pinned, KNOB_SKELETON)))
    return false;
  group->tasks = tasks;
  c->plan->taken |= LIBERTY_REWORKING;
  return !offer_take(offer, tasks.count, group) && !contraction_check_worth(c);
}

static bool take_folded_readers(Offer *offer, Contraction *c) {
  FoldedReaders readers = {0};
  if (!contraction_find_folded_readers(offer, &readers) ||
      !find_along(c, readers.tasks.items[0], readers.folds.items[0]))
    return false;
  contraction_fold_readers(c, &readers);
  return take_readers(offer, c, readers.tasks);
}

static bool take_whole_rows(Offer *offer, Contraction *c) {
  WholeRows rows;
  if (!contraction_find_whole_rows(offer, &rows) ||
      !find_along(c, rows.tasks.items[0], rows.folds.items[0]) ||
      !take_readers(offer, c, rows.tasks))
    return false;
  contraction_adopt_rows(c, &rows);
  return contraction_cover_columns(c, rows.column);
}

// Longer lines store whole sectors, but a warp may have too few points for their windows.
static void choose_pool_shape(Contraction *c) {
  enum { LONGEST_LINE = 128 };
  Contraction trial = *c;
  double least = INFINITY;
  for (int line = LONGEST_LINE; line >= 2; line /= 2) {
    contraction_shape_pool(&trial, line);
    double seconds = price_with_copies(trial);
    if (seconds >= (1 - MEASURED.least_saving) * least) continue;
    least = seconds;
    c->pooled = trial.pooled;
  }
}

static bool take_pool(Offer *offer, Contraction *c) {
  WholeRows pool;
  if (!contraction_find_pool(offer, &pool)) return false;
  Task *product = pool.tasks.items[0];
  c->task = product = task_with(c->plan->arena, product, product->axes, product->effect);
  product->is_literal = true;
  c->folds = pool.folds;
  if (contraction_find_reductions(product, c->plan->arena).count != 1 || find_contraction(c) ||
      contraction_needs_provisos(c) || !take_readers(offer, c, pool.tasks))
    return false;
  contraction_adopt_rows(c, &pool);
  choose_pool_shape(c);
  return true;
}

// Takes the seed with the reductions that read it, or else leaves all as it was.
static bool plan_with_readers(Offer *offer, Group *group, bool (*take)(Offer *, Contraction *)) {
  PlanCheckpoint checkpoint = plan_checkpoint(offer->plan);
  Group untouched = *group;
  Contraction c = {.plan = offer->plan, .group = group, .pinned = &group->pinned};
  if (take(offer, &c) && !choose_and_adopt(offer, &c)) return true;
  *group = untouched;
  plan_roll_back(offer->plan, checkpoint);
  return false;
}

const char *contract_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Task *task = offer->tasks[0];
  if (!task->effect) return "it is a loop";
  Contraction c = {.plan = plan, .group = group, .task = task, .pinned = &group->pinned};
  if (!task->effect->has_reduction) return "it has no reduction";
  if (plan_with_readers(offer, group, take_whole_rows) ||
      plan_with_readers(offer, group, take_pool) ||
      plan_with_readers(offer, group, take_folded_readers))
    return NULL;
  const char *refusal = find_contraction(&c);
  if (refusal && (c.task = task_split_groups(plan, task, &(Table){.arena = plan->arena})) &&
      !find_contraction(&c))
    refusal = NULL;
  bool adds_row = refusal && (c.task = task_add_row(plan, task)) && !find_contraction(&c);
  if (refusal && !adds_row) return refusal;
  Epilogue epilogue = contraction_find_epilogue(&c, offer);
  group->tasks = epilogue.tasks;
  refusal = offer_take(offer, group->tasks.count, group);
  if (!refusal && adds_row && knobs_shape_launch(c.pinned) && !knobs_has(c.pinned, KNOB_SKELETON))
    return offer_decline(offer, "a product with one vector is tiled only with skeleton(contract)");
  if (!refusal)
    refusal = offer->is_bid && !adds_row ? contraction_check_pins(&c) : contraction_check_worth(&c);
  if (refusal) return refusal;

  weigh_moved_factors(&c);
  contraction_compute_others_first(&c);
  contraction_adopt_epilogue(&c, &epilogue);
  Task *carrier = contraction_store_by_matrix(&c);
  refusal = choose_and_adopt(offer, &c);
  if (refusal || !carrier) return refusal;
  group_remark(plan, group, "A further launch interleaves its matrices.");
  LIST_PUSH(plan->arena, &group->after, contraction_plan_helper(offer, &c, carrier));
  return NULL;
}
