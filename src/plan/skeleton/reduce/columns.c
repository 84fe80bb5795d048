// Column folds: reductions across the rows, in the pass that reduces along them.
//
//     T[i] = sum[j](A[i, j] * X[j])     for each of the team's rows i:
//     Y[j] = sum[i](A[i, j] * T[i])       t = sum[j](A[i, j] * X[j]);  y[j] += A[i, j] * t
//                                       Y_parts[team, j] = y[j]
//
// A team is the threads that share a row. Each thread has the same columns in every row, so `y` is
// in its registers. A further launch then computes Y[j] = sum[team](Y_parts[team, j]). Which rows a
// team takes is fixed, so every run gives the same bits.
#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/choose/price.h"
#include "plan/skeleton/reduce/reduce.h"

// ---- The blocks ----

bool column_fold_rounds(const ColumnFold *fold) {
  return fold->monoid == MONOID_SUM && fold->body->type == TYPE_F32;
}

static int registers_for(Type type) { return (int)int_ceil_div(type_bytes(type), 4); }

int columns_registers(Arena *arena, const RowProgram *program, RowShape shape) {
  int for_column = 0;
  for (int i = 0; i < program->column_folds.count; i++)
    for_column += registers_for(program->column_folds.items[i].body->type);
  TermList reads = row_space_reads(&program->space, row_program_point_terms(arena, program));
  for (int i = 0; i < reads.count; i++)
    for_column += registers_for(reads.items[i]->type) *
                  (row_space_streams(&program->space, reads.items[i]) ? shape.row.each : 1);
  return MEASURED.registers.beside_columns + for_column * shape.column.each;
}

static int pinned_row_split(const Group *group) {
  return knobs_get(&group->pinned, KNOB_SPLIT, tiling_row(&group->tiling)->symbol->name, 0);
}

int columns_resident(const Plan *plan, const RowProgram *program, RowShape shape,
                     bool compensates) {
  int threads = shape.row.threads * shape.column.threads;
  int registers = columns_registers(plan->arena, program, shape);
  for (int i = 0; compensates && i < program->column_folds.count; i++)
    registers += column_fold_rounds(&program->column_folds.items[i]) * shape.column.each;
  if (registers > plan->target.registers_per_thread) return 0;
  return (int)int_min(target_occupancy(&plan->target, threads, registers, 0).blocks,
                      MEASURED.limits.column_threads / threads);
}

static bool may_drift(Plan *plan, const ReducePlan *reduce, RowShape shape) {
  const RowProgram *program = &reduce->program;
  int64_t teams = (int64_t)reduce->row_split * shape.row.threads;
  for (int i = 0; i < program->column_folds.count; i++)
    if (column_fold_rounds(&program->column_folds.items[i]))
      return sum_may_drift(plan, poly_ceil_div_int(program->space.row.extent, teams), TYPE_F32);
  return false;
}

const char *columns_split_rows(Plan *plan, Group *group, ReducePlan *reduce,
                               RowCandidate candidate) {
  if (reduce->split > 1 || reduce->residence == RESIDENCE_SHARED)
    return "folds columns only where a block has whole rows, and stages none";
  int multiprocessors = plan->target.multiprocessors, pinned = pinned_row_split(group);
  reduce->row_split = pinned ? pinned : (int)int_max(candidate.row_split, 1);
  reduce->compensates_columns = may_drift(plan, reduce, candidate.shape);
  // Compensation takes registers, which may leave room for fewer blocks.
  int room = columns_resident(plan, &reduce->program, candidate.shape, reduce->compensates_columns);
  if (!pinned) reduce->row_split = (int)int_clamp(room * multiprocessors, 1, reduce->row_split);
  reduce->resident = (int)int_clamp(room, 1, int_ceil_div(reduce->row_split, multiprocessors));
  bool is_held = reduce->residence == RESIDENCE_REGISTERS && room;
  return is_held || pinned ? NULL : "has too few registers for a row and its column folds";
}

// ---- The further launch ----

static void add_partials(Plan *plan, Group *group, const ReducePlan *reduce, Range teams,
                         ColumnFold *fold, const TaskList *finishing) {
  const RowSpace *space = &reduce->program.space;
  AxisList axes = {0};
  LIST_PUSH(plan->arena, &axes, (Axis){teams.symbol, range_extent(teams)});
  for (int i = 0; i < space->column_parts.count; i++)
    LIST_PUSH(plan->arena, &axes, space->column_parts.items[i]);
  const char *name = text_format(plan->arena, "%s_parts", fold->name);
  const Term *partial = group_add_buffer(plan, group, name, fold->body->type, &axes);
  const Term *total = term_reduce(fold->monoid, LIST_OF(RangeList, Range, teams), partial);
  for (int i = 0; i < finishing->count; i++)
    finishing->items[i]->effect = term_replace(finishing->items[i]->effect, fold->handle, total);
  fold->partial = term_substitute(partial, &space->merged);
  if (!reduce->compensates_columns || !column_fold_rounds(fold) ||
      reduce->residence == RESIDENCE_REGISTERS)
    return;
  name = text_format(plan->arena, "%s_pending", fold->name);
  fold->pending =
      term_substitute(group_add_buffer(plan, group, name, TYPE_F32, &axes), &space->merged);
}

static TaskList tasks_after(const TaskList *tasks, const Group *group) {
  return (TaskList){tasks->items + group->tasks.count, tasks->count - group->tasks.count, 0};
}

static GroupList plan_helpers(const Offer *offer, TaskList tasks) {
  GroupList groups = {0};
  while (tasks.count) {
    Group *group = offer_plan_helper(offer, tasks);
    LIST_PUSH(offer->plan->arena, &groups, group);
    tasks = tasks_after(&tasks, group);
  }
  return groups;
}

void columns_finish(const Offer *offer, Group *group, ReducePlan *reduce, const Fusion *fusion) {
  Plan *plan = offer->plan;
  RowProgram *program = &reduce->program;
  const TiledAxis *row = tiling_row(&group->tiling);
  int64_t count = (int64_t)reduce->row_split * (row->block / row->thread);
  Range teams = range_create("team", term_int(plan->terms, TYPE_I64, 0),
                             term_int(plan->terms, TYPE_I64, count));
  reduce->team = teams.symbol;
  for (int i = 0; i < program->column_folds.count; i++)
    add_partials(plan, group, reduce, teams, &program->column_folds.items[i], &fusion->finishing);
  group->after = plan_helpers(offer, fusion->finishing);
  group_remark(plan, group,
               "%d blocks take %s in turn and reduce across it too; a further launch combines "
               "their results.",
               reduce->row_split, row->symbol->name);
}

// ---- Whether to ----

bool columns_may_join(const Offer *offer, const Fusion *fusion) {
  Group alone = {.skeleton = SKELETON_REDUCE, .tasks = fusion->column_tasks};
  bool may_join = !offer_take(offer, alone.tasks.count, &alone);
  for (int knob = 0; knob < KNOB_COUNT; knob++) may_join &= !knobs_has(&alone.pinned, knob);
  return may_join;
}

static double price_helpers(const Offer *offer, Gauge *gauge, TaskList tasks) {
  GroupList groups = plan_helpers(offer, tasks);
  return price_groups(gauge, &groups);
}

static bool columns_read(const Fusion *fusion, const Tensor *tensor) {
  for (int i = 0; i < fusion->column_tasks.count; i++)
    if (term_reads(fusion->column_tasks.items[i]->effect, tensor)) return true;
  return false;
}

static bool can_columns_go_first(const Fusion *fusion) {
  for (int i = 0; i < fusion->tasks.count; i++)
    if (!LIST_HAS(&fusion->column_tasks, fusion->tasks.items[i]) &&
        columns_read(fusion, task_target(fusion->tasks.items[i])))
      return false;
  return true;
}

// The time with no column folds, if the consumers may share the launch of the rows.
static double price_apart(const Offer *offer, Gauge *gauge, const Fusion *fusion,
                          TaskList consumers) {
  Plan *plan = offer->plan;
  TaskList rows = {0};
  for (int i = 0; i < fusion->tasks.count; i++)
    if (!LIST_HAS(&fusion->column_tasks, fusion->tasks.items[i]))
      LIST_PUSH(plan->arena, &rows, fusion->tasks.items[i]);
  for (int i = 0; i < consumers.count; i++) LIST_PUSH(plan->arena, &rows, consumers.items[i]);
  Group *group = offer_plan_helper(offer, rows);
  // A helper would store everything.
  for (int i = 0; i < fusion->locals.count; i++)
    if (!columns_read(fusion, fusion->locals.items[i]))
      group_keep_local(plan, group, fusion->locals.items[i]);
  return price_helpers(offer, gauge, fusion->column_tasks) + price_group(gauge, group) +
         price_helpers(offer, gauge, tasks_after(&rows, group));
}

// One pass leaves the readers of a column's result to a later launch. Two passes may not, so those
// count too.
bool columns_are_worthwhile(const Offer *offer, const Group *group, const Fusion *fusion) {
  if (pinned_row_split(group)) return true;
  Plan *plan = offer->plan;
  Gauge gauge = {plan, .class = &plan->class};
  TaskList consumers = {0};
  if (can_columns_go_first(fusion))
    consumers = offer_find_plain_consumers(offer, fusion->tasks.count);
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  double together = price_group(&gauge, group) + price_helpers(offer, &gauge, consumers);
  double apart = price_apart(offer, &gauge, fusion, consumers);
  plan_roll_back(plan, checkpoint);
  return together < apart;
}
