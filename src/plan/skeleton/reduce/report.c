// What a planned reduction tells others: its remarks for --explain, the knobs that it chose, and
// the schedules that --tune tries next.
#include "plan/skeleton/reduce/reduce.h"

static void remark_on_followers(Plan *plan, Group *group, const RowProgram *program) {
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    if (fold->leader)
      group_remark(plan, group, "%s is summed in the same sweep as %s, and rescaled as that moves.",
                   fold->name, fold->leader->name);
  }
}

void reduce_remark(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape) {
  int sweeps = row_program_sweep_count(&reduce->program);
  const char *column = reduce->program.space.column.symbol->name;
  if (shape.column.threads == 1)
    group_remark(plan, group, "One thread of a block runs along %s for each result.", column);
  else
    group_remark(plan, group, "%d threads of a block share %s, %d elements each at a time.",
                 shape.column.threads, column, shape.column.each);
  if (reduce->split > 1)
    group_remark(plan, group, "%d blocks share %s, and combine their results %s.", reduce->split,
                 column, reduce->is_cluster ? "within a cluster" : "in a further launch");
  if (reduce->residence == RESIDENCE_SHARED && !reduce->is_bounded)
    group_remark(plan, group, "The first %d steps of each row are kept in shared memory.",
                 reduce->steps);
  else if (sweeps > 1 && reduce->is_bounded)
    group_remark(plan, group, "Each row is read once, and held in %s for its %d sweeps.",
                 reduce->residence == RESIDENCE_SHARED ? "shared memory" : "registers", sweeps);
  else if (sweeps > 1)
    group_remark(plan, group, "Each row is read %d times, as it is not known to fit on chip.",
                 sweeps);
  if (reduce->peel)
    group_remark(plan, group, "Rows may be misaligned, so their ends are read element by element.");
  remark_on_followers(plan, group, &reduce->program);
}

static void add_runner_up(Plan *plan, Group *group, const ReducePlan *reduce,
                          RowCandidate candidate) {
  const RowSpace *space = &reduce->program.space;
  Knobs knobs = row_shape_knobs(plan->arena, group, space, candidate.shape);
  knobs_set(plan->arena, &knobs, KNOB_SPLIT, space->column.symbol->name, candidate.split);
  if (candidate.row_split)
    knobs_set(plan->arena, &knobs, KNOB_SPLIT, space->row.symbol->name, candidate.row_split);
  knobs_set(plan->arena, &knobs, KNOB_CLUSTER, NULL, candidate.is_cluster ? candidate.split : 1);
  knobs_set_empty(&knobs, KNOB_SHARED);
  TermList streams = row_program_streams(plan->arena, &reduce->program);
  for (int i = 0; candidate.is_staged && i < streams.count; i++)
    knobs_set(plan->arena, &knobs, KNOB_SHARED, streams.items[i]->read.tensor->name, 1);
  LIST_PUSH(plan->arena, &group->neighbours, knobs);
}

void reduce_add_neighbours(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape,
                           const Ranking *ranking) {
  const RowSpace *space = &reduce->program.space;
  for (int i = 1; i < ranking->count; i++)
    add_runner_up(plan, group, reduce, row_ranked(ranking, i));
  row_shape_add_neighbours(plan, group, space, shape);
  int split = reduce->row_split ? reduce->row_split : reduce->split;
  const Symbol *shared = reduce->row_split ? space->row.symbol : space->column.symbol;
  const int splits[] = {split * 2, split / 2};
  for (int i = 0; i < COUNT_OF(splits) && splits[i]; i++) {
    Knobs knobs = knobs_copy(plan->arena, &group->chosen);
    knobs_set(plan->arena, &knobs, KNOB_SPLIT, shared->name, splits[i]);
    if (!reduce->row_split)
      knobs_set(plan->arena, &knobs, KNOB_CLUSTER, NULL,
                splits[i] <= reduce_cluster_limit(plan) ? splits[i] : 1);
    LIST_PUSH(plan->arena, &group->neighbours, knobs);
  }
}

void reduce_record_choices(Plan *plan, Group *group, const ReducePlan *reduce) {
  row_shape_choose(plan, group, reduce->vector);
  if (reduce->row_split)
    knobs_set(plan->arena, &group->chosen, KNOB_SPLIT, reduce->program.space.row.symbol->name,
              reduce->row_split);
  if (reduce->split > 1 || knobs_has(&group->pinned, KNOB_CLUSTER))
    knobs_set(plan->arena, &group->chosen, KNOB_CLUSTER, NULL,
              reduce->is_cluster ? reduce->split : 1);
}
