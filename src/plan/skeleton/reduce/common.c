// Folds that neighbouring rows have in common. In `Y[o] = sum[i]((X[i] - mean[k](X[k])) * W[i, o])`
// every row has the same mean, so a thread with several rows need find only one.
#include "plan/skeleton/reduce/reduce.h"

enum { LONGEST_RUN = 16 }; // of rows in a thread

typedef struct {
  const RowProgram *program;
  const Poly *row; // as `run * group + member`, or null for a run of all the rows
  const Symbol *member;
  int run;
} Run;

static bool varies(const Run *run, const Poly *poly) {
  const Symbol *row = run->program->space.row.symbol;
  if (!poly_uses(poly, row)) return false;
  return !run->row || poly_coefficient(poly, row) ||
         poly_uses(poly_split_divisions(poly_replace(poly, row, run->row)), run->member);
}

static bool handle_varies(const Run *run, const Term *handle) {
  for (int i = 0; i < run->program->folds.count; i++) {
    const Fold *fold = run->program->folds.items[i];
    if (fold->handle == handle) return !fold_is_common(fold, run->run);
  }
  return true;
}

static bool is_common(const Run *run, const TermList *parts) {
  for (int i = 0; i < parts->count; i++) {
    const Term *part = parts->items[i];
    if (part->kind == TERM_INDEX && varies(run, part->index)) return false;
    if (part->kind == TERM_READ &&
        (term_is_handle(part) ? handle_varies(run, part) : varies(run, access_offset(part))))
      return false;
  }
  return true;
}

static int longest_common_run(const RowProgram *program, const Fold *fold) {
  const Poly *rows = program->space.row.extent;
  TermList parts = term_subterms(fold->body);
  if (is_common(&(Run){program, .run = ALL_ROWS}, &parts)) return ALL_ROWS;
  int length = 1;
  for (; length < LONGEST_RUN; length *= 2) {
    Axis group = axis_create("group", rows);
    Axis member = axis_create("member", poly_int(rows->algebra, (int64_t)2 * length));
    const Poly *row = poly_add(poly_mul(group.symbol->poly, member.extent), member.symbol->poly);
    if (!is_common(&(Run){program, row, member.symbol, 2 * length}, &parts)) break;
  }
  return length;
}

void row_program_find_common_folds(RowProgram *program) {
  if (!program->space.row.symbol || !range_extent(program->space.column) || program->levels < 2)
    return;
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = program->folds.items[i];
    if (!fold_has_second_part(fold)) fold->common_rows = longest_common_run(program, fold);
  }
}

bool fold_is_common(const Fold *fold, int rows) {
  return fold->common_rows == ALL_ROWS || (fold->common_rows && fold->common_rows % rows == 0);
}
