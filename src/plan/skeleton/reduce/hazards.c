// What the members of a row program store, and whether another could see that too early.
#include "plan/analysis/overlap.h"
#include "plan/skeleton/reduce/fuser.h"

int fuser_count_writers(const Fuser *fuser, const Tensor *tensor) {
  int count = 0;
  for (int i = 0; i < fuser->members.count; i++)
    count += !fuser->members.items[i].is_overwritten &&
             member_place(&fuser->members.items[i])->read.tensor == tensor;
  return count;
}

bool fuser_uses_value(const Fuser *fuser, const RowValue *value) {
  const RowProgram *program = &fuser->program;
  const Tensor *handle = value->handle->read.tensor;
  for (int i = 0; i < program->folds.count; i++)
    if (term_reads(program->folds.items[i]->body, handle)) return true;
  for (int i = 0; i < program->column_folds.count; i++)
    if (term_reads(program->column_folds.items[i].body, handle)) return true;
  for (int i = 0; i < fuser->members.count; i++)
    if (term_reads(fuser->members.items[i].effect, handle)) return true;
  return false;
}

bool fuser_sees_store(const Fuser *fuser, int number) {
  const RowProgram *program = &fuser->program;
  const Member *writer = &fuser->members.items[number];
  const Task *task = writer->task;
  Range column = fuser->frame.columns.items[0];
  if (writer->fit == FIT_COLUMNS) return false;
  if (fuser->members.count > 1 &&
      (reads_overlap(column.start, task) || reads_overlap(column.end, task)))
    return true;
  for (int i = 0; i < program->folds.count; i++) {
    bool is_own = writer->first_fold <= i && i < writer->end_fold;
    Overlap allowed = writer->value ? OVERLAP_SAME_ELEMENT : OVERLAP_NONE;
    if (!is_own && reads_overlap(program->folds.items[i]->body, task) > allowed) return true;
  }
  // No barrier parts a column fold from the stores, so only its own thread may overwrite its reads.
  for (int i = 0; i < program->column_folds.count; i++)
    if (reads_overlap(program->column_folds.items[i].body, task) >
        (writer->value && writer->fit == FIT_POINTS ? OVERLAP_SAME_ELEMENT : OVERLAP_NONE))
      return true;
  for (int i = 0; i < program->values.count; i++)
    if (reads_overlap(program->values.items[i].value, task) &&
        fuser_uses_value(fuser, &program->values.items[i]))
      return true;
  for (int i = 0; i < fuser->members.count; i++) {
    const Member *reader = &fuser->members.items[i];
    if (i == number || reader->is_overwritten) continue;
    if (reader->fit == FIT_COLUMNS && term_reads(reader->effect, task_target(task))) return true;
    Overlap allowed =
        i > number && reader->fit == writer->fit ? OVERLAP_SAME_ELEMENT : OVERLAP_NONE;
    if (reads_overlap(reader->effect, task) > allowed) return true;
  }
  return false;
}
