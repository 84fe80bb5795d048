// Collects the tasks that fusion took into a row program, over one row index and one column index.
#include "base/integer.h"
#include "plan/skeleton/map/map.h"
#include "plan/skeleton/reduce/row_fuser.h"

static void collect_effects(const RowFuser *rows, Fusion *fusion) {
  const Fuser *fuser = &rows->fuser;
  Arena *arena = fuser->plan->arena;
  RowProgram *program = &fusion->program;
  for (int i = fuser->members.count - 1; i >= 0; i--) {
    const Member *member = &fuser->members.items[i];
    if (member->is_overwritten || member->timing == TIMING_AFTER) continue;
    bool has_points = frame_fit_of(&rows->frame, member->task) == FIT_POINTS;
    TermList *effects = has_points ? &program->point_effects : &program->row_effects;
    if (fuser_is_local(fuser, member))
      LIST_PUSH(arena, &fusion->locals, task_target(member->task));
    else
      LIST_PUSH(arena, effects, member->effect);
  }
}

static bool is_read(const Fuser *fuser, const Term *handle) {
  for (int i = 0; i < fuser->reads.count; i++)
    if (fuser->reads.items[i].place->read.tensor == handle->read.tensor) return true;
  return false;
}

// A value that only its own store uses is left to the one thread that stores it.
static void collect_values(const RowFuser *rows, RowProgram *program) {
  program->values.items = NULL;
  program->values.count = program->values.capacity = 0;
  for (int i = 0; i < rows->program.values.count; i++)
    if (is_read(&rows->fuser, rows->program.values.items[i].handle))
      LIST_PUSH(rows->fuser.plan->arena, &program->values, rows->program.values.items[i]);
}

// Masking the terms of an unbounded row would not end its loop, so the row is made empty.
static void skip_unused_rows(RowFuser *rows, const RowProgram *program) {
  Range *column = &rows->frame.columns.items[0];
  if (range_is_unbounded(*column) && !program->point_effects.count)
    column->end = term_select(rows->is_used, column->end, column->start);
}

static void merge_all(TermList *terms, const Table *merged) {
  for (int i = 0; i < terms->count; i++) terms->items[i] = term_substitute(terms->items[i], merged);
}

// Rewrites the program over one row index and one column index.
static void merge_indices(const RowFuser *rows, RowProgram *program) {
  Plan *plan = rows->fuser.plan;
  TermList bodies = row_program_point_terms(plan->arena, program);
  bool may_reuse = !program->has_own_rows && !program->slides && !program->point_effects.count &&
                   plan_may(plan, LIBERTY_REWORKING);
  program->space = row_space_create(plan, rows->frame.rows, rows->frame.columns, bodies, may_reuse);
  if (program->space.reused.count) plan->taken |= LIBERTY_REWORKING;
  const Table *merged = &program->space.merged;
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = program->folds.items[i];
    fold->body = term_substitute(fold->body, merged);
    fold->handle = term_substitute(fold->handle, merged);
    program->levels = (int)int_max(program->levels, fold->level + 1);
  }
  for (int i = 0; i < program->values.count; i++) {
    RowValue *value = &program->values.items[i];
    value->value = term_substitute(value->value, merged);
    value->handle = term_substitute(value->handle, merged);
  }
  for (int i = 0; i < program->column_folds.count; i++) {
    ColumnFold *fold = &program->column_folds.items[i];
    fold->body = term_substitute(fold->body, merged);
  }
  merge_all(&program->row_effects, merged);
  merge_all(&program->point_effects, merged);
}

// A column task has no names for a schedule: a line for it asks for a launch of its own.
static void collect_tasks(const RowFuser *rows, Fusion *fusion) {
  Arena *arena = rows->fuser.plan->arena;
  for (int i = 0; i < rows->fuser.members.count; i++) {
    const Member *member = &rows->fuser.members.items[i];
    LIST_PUSH(arena, &fusion->tasks, member->task);
    if (member->timing != TIMING_AFTER) continue;
    member->task->aliases.count = 0;
    Task *finishing = task_with(arena, member->task, member->task->axes, member->effect);
    LIST_PUSH(arena, &fusion->column_tasks, member->task);
    LIST_PUSH(arena, &fusion->finishing, finishing);
  }
}

void row_fuser_collect(RowFuser *rows, Fusion *fusion) {
  *fusion = (Fusion){.why_not_more = rows->fuser.remark};
  fusion->program = rows->program;
  fusion->program.has_own_rows = frame_has_own_rows(&rows->frame);
  const Task *first = rows->fuser.members.items[0].task;
  fusion->program.slides =
      !fusion->program.has_own_rows && map_find_sliding(first->effect, &first->axes);
  fusion->program.gathers_rows = frame_gathers_rows(&rows->frame);
  collect_tasks(rows, fusion);
  collect_effects(rows, fusion);
  collect_values(rows, &fusion->program);
  skip_unused_rows(rows, &fusion->program);
  merge_indices(rows, &fusion->program);
  row_program_find_common_folds(&fusion->program);
  row_program_store_early(&fusion->program);
  row_program_hoist_values(rows->fuser.plan, &fusion->program);
}
