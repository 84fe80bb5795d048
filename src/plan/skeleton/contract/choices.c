// Writes a contraction's choices down as knobs: the one that was made, so that its schedule gives
// the same plan again, and those near it, for the tuner.
#include "plan/skeleton/contract/contraction.h"

static void record_tiling(Arena *arena, const Candidate *candidate, Knobs *knobs) {
  const ContractPlan *contract = &candidate->contract;
  for (int i = candidate->tiling.count - 1; i >= 0; i--) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    if (axis->is_reduced) continue;
    knobs_set(arena, knobs, KNOB_BLOCK, axis->symbol->name, axis->block);
    if (axis->warp) knobs_set(arena, knobs, KNOB_WARP, axis->symbol->name, axis->warp);
    if (contract->unit == UNIT_SIMT)
      knobs_set(arena, knobs, KNOB_THREAD, axis->symbol->name, axis->thread);
  }
  for (int i = candidate->tiling.count - 1; i >= 0; i--) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    if (axis->is_reduced) knobs_set(arena, knobs, KNOB_BLOCK, axis->symbol->name, axis->block);
  }
  const TiledAxis *step = &candidate->tiling.items[contract->step_axis];
  knobs_set(arena, knobs, KNOB_SPLIT, step->symbol->name, contract->split);
  knobs_set(arena, knobs, KNOB_UNIT, NULL, (int)contract->unit);
  knobs_set(arena, knobs, KNOB_STAGES, NULL, contract->stages);
}

// A reduced index is written down only if threads share it, or the schedule named it.
static void record_threads(const Contraction *c, const Candidate *candidate, Knobs *knobs) {
  Arena *arena = c->plan->arena;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    const char *name = axis->symbol->name;
    bool is_shared = axis->is_reduced && knobs_get(c->pinned, KNOB_THREAD, name, 0);
    if (is_shared) knobs_set(arena, knobs, KNOB_THREAD, name, axis->thread);
    if (axis->is_reduced && axis->warp) knobs_set(arena, knobs, KNOB_WARP, name, axis->warp);
    if (!axis->is_reduced || is_shared || knobs_get(c->pinned, KNOB_ORDER, name, 0))
      knobs_set(arena, knobs, KNOB_ORDER, name, 1);
  }
}

static void record_staging(Arena *arena, const ContractPlan *contract, Knobs *knobs) {
  knobs_set_empty(knobs, KNOB_SHARED);
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand->staging == STAGING_NONE || !operand->name) continue;
    knobs_set(arena, knobs, KNOB_SHARED, operand->name, 1);
    knobs_set(arena, knobs, KNOB_PAD, operand->name, operand->pad);
    if (operand->swizzle.period || operand->staging == STAGING_TMA)
      knobs_set(arena, knobs, KNOB_SWIZZLE, operand->name, 1);
  }
  knobs_set(arena, knobs, KNOB_VECTOR, NULL, contract->vector);
}

void candidate_record(const Contraction *c, const Candidate *candidate) {
  record_tiling(c->plan->arena, candidate, &c->group->chosen);
  if (candidate->contract.unit == UNIT_SIMT) record_threads(c, candidate, &c->group->chosen);
  record_staging(c->plan->arena, &candidate->contract, &c->group->chosen);
}

static void add_neighbour(const Contraction *c, Candidate candidate) {
  Knobs knobs = {0};
  record_tiling(c->plan->arena, &candidate, &knobs);
  LIST_PUSH(c->plan->arena, &c->group->neighbours, knobs);
}

static void add_variant(const Contraction *c, const Candidate *best, int depth, int stages,
                        int split) {
  Candidate variant = candidate_copy(c, best);
  variant.tiling.items[variant.contract.step_axis].block = depth;
  variant.contract.stages = stages;
  variant.contract.split = split;
  if (depth >= 1 && stages >= 1 && split >= 1) add_neighbour(c, variant);
}

void candidates_record_neighbours(const Contraction *c, const CandidateList *list) {
  enum { CLOSE_RIVALS = 4 };
  const Candidate *best = &list->items[0];
  int depth = candidate_block(best, ROLE_REDUCED);
  int stages = best->contract.stages, split = best->contract.split;
  for (int i = 1; i < list->count && i <= CLOSE_RIVALS; i++) add_neighbour(c, list->items[i]);
  add_variant(c, best, depth / 2, stages, split);
  add_variant(c, best, depth * 2, stages, split);
  add_variant(c, best, depth, stages, split * 2);
  add_variant(c, best, depth, stages, split / 2);
  add_variant(c, best, depth, stages - 1, split);
  add_variant(c, best, depth, stages + 1, split);
  for (int i = CLOSE_RIVALS + 1; i < list->count; i++) add_neighbour(c, list->items[i]);
}
