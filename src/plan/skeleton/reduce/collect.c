// Collects the tasks that fusion took into a row program, over one row index and one column index.
#include "base/integer.h"
#include "plan/skeleton/map/map.h"
#include "plan/skeleton/reduce/fuser.h"

// A row known to be shorter than this is better unrolled in one thread, unless others fuse to it.
enum { SHORTEST_ALONE = 8 };

static void collect_effects(Fuser *fuser, const Offer *offer, Fusion *fusion) {
  Arena *arena = fuser->plan->arena;
  RowProgram *program = &fusion->program;
  for (int i = fuser->members.count - 1; i >= 0; i--) {
    const Member *member = &fuser->members.items[i];
    Tensor *target = task_target(member->task);
    if (member->is_overwritten || member->fit == FIT_COLUMNS) continue;
    if (member->value && fuser_count_writers(fuser, target) == 1 &&
        !offer_needs_stored(offer, fuser->members.count, target)) {
      LIST_PUSH(arena, &fusion->locals, target);
      continue;
    }
    TermList *effects = member->fit == FIT_ROWS ? &program->row_effects : &program->point_effects;
    LIST_PUSH(arena, effects, member->effect);
  }
}

// A value that only its own store uses is left to the one thread that stores it.
static void collect_values(const Fuser *fuser, RowProgram *program) {
  program->values.items = NULL;
  program->values.count = program->values.capacity = 0;
  for (int i = 0; i < fuser->program.values.count; i++)
    if (fuser_uses_value(fuser, &fuser->program.values.items[i]))
      LIST_PUSH(fuser->plan->arena, &program->values, fuser->program.values.items[i]);
}

// Masking the terms of an unbounded row would not end its loop, so the row is made empty.
static void skip_unused_rows(Fuser *fuser, const RowProgram *program) {
  Range *column = &fuser->frame.columns.items[0];
  if (range_is_unbounded(*column) && !program->point_effects.count)
    column->end = term_select(fuser->is_used, column->end, column->start);
}

static void merge_all(TermList *terms, const Table *merged) {
  for (int i = 0; i < terms->count; i++) terms->items[i] = term_substitute(terms->items[i], merged);
}

// Rewrites the program over one row index and one column index.
static void merge_indices(const Fuser *fuser, RowProgram *program) {
  Plan *plan = fuser->plan;
  TermList bodies = row_program_point_terms(plan->arena, program);
  bool may_reuse = !program->has_own_rows && !program->slides && !program->point_effects.count &&
                   plan_may(plan, LIBERTY_REWORKING);
  program->space =
      row_space_create(plan, fuser->frame.rows, fuser->frame.columns, bodies, may_reuse);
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

static bool is_short_and_alone(const Fuser *fuser) {
  int64_t points = 1;
  for (int i = 0; i < fuser->frame.columns.count; i++) {
    const Poly *extent = range_extent(fuser->frame.columns.items[i]);
    int64_t length;
    if (!extent || !poly_is_int(extent, &length) || length >= SHORTEST_ALONE) return false;
    points = int_min(points * length, SHORTEST_ALONE);
  }
  return points < SHORTEST_ALONE && fuser->members.count == 1;
}

// A column task has no names for a schedule: a line for it asks for a launch of its own.
static void collect_tasks(const Fuser *fuser, Fusion *fusion) {
  Arena *arena = fuser->plan->arena;
  for (int i = 0; i < fuser->members.count; i++) {
    const Member *member = &fuser->members.items[i];
    LIST_PUSH(arena, &fusion->tasks, member->task);
    if (member->fit != FIT_COLUMNS) continue;
    member->task->aliases.count = 0;
    Task *finishing = task_with(arena, member->task, member->task->axes, member->effect);
    LIST_PUSH(arena, &fusion->column_tasks, member->task);
    LIST_PUSH(arena, &fusion->finishing, finishing);
  }
}

void fuser_make_program(Fuser *fuser, const Offer *offer, Fusion *fusion) {
  fusion->is_short = is_short_and_alone(fuser);
  fusion->program = fuser->program;
  fusion->program.has_own_rows = frame_has_own_rows(&fuser->frame);
  const Task *first = fuser->members.items[0].task;
  fusion->program.slides =
      !fusion->program.has_own_rows && map_find_sliding(first->effect, &first->axes);
  fusion->program.gathers_rows = frame_gathers_rows(&fuser->frame);
  collect_tasks(fuser, fusion);
  collect_effects(fuser, offer, fusion);
  collect_values(fuser, &fusion->program);
  skip_unused_rows(fuser, &fusion->program);
  merge_indices(fuser, &fusion->program);
  row_program_store_early(&fusion->program);
  row_program_hoist_values(offer->plan, &fusion->program);
}
