// Whether `reduce` is a reduction's default: the estimate for teams that share its rows, against
// that for `map`, which gives each row to one thread.
#include <math.h>

#include "plan/analysis/ragged.h"
#include "plan/choose/estimate.h"
#include "plan/choose/usage.h"
#include "plan/skeleton/reduce/reduce.h"

static double count_terms(const RowSpace *space) {
  int64_t length = space->length;
  poly_is_int(range_extent(space->column), &length);
  return (double)length;
}

// Teams are as large as it takes to keep the GPU busy.
static double estimate_teams(const Plan *plan, const RowSpace *space) {
  const MeasuredDefaults *measured = &MEASURED.defaults;
  double length = count_terms(space);
  double all = (double)space->rows * (length * measured->term + measured->meeting);
  double each = fmin(length, measured->team_share) * measured->term + measured->meeting;
  return estimate_threads(plan, all / each, each);
}

static bool is_own_stretch(const RowProgram *program) {
  const RowSpace *space = &program->space;
  return program->has_own_rows &&
         (!space->is_lengthwise || space->stretch == range_extent(space->column));
}

static double estimate_lone_pass(const Plan *plan, const RowProgram *program) {
  const MeasuredDefaults *measured = &MEASURED.defaults;
  double rows = (double)program->space.rows;
  double instructions = count_terms(&program->space) * measured->term;
  if (program->slides) return estimate_threads(plan, rows * measured->sliding_window, instructions);
  if (!program->has_own_rows)
    return estimate_threads(plan, rows, instructions * measured->shared_row);
  return estimate_threads(plan, rows,
                          instructions *
                              (is_own_stretch(program) ? measured->own_row : measured->own_window));
}

// What teams do in one launch may take a map several, with each row's value stored between them.
static double estimate_lone_threads(const Plan *plan, const Fusion *fusion) {
  const RowProgram *program = &fusion->program;
  int passes = is_own_stretch(program) ? fusion->tasks.count : row_program_sweep_count(program);
  double between = MEASURED.launch_seconds +
                   cost_of_bytes(&plan->target, 2.0 * WORD_BYTES * (double)program->space.rows);
  return passes * estimate_lone_pass(plan, program) + (passes - 1) * between;
}

// The lengths of ranges from data are unknown, so only their number can decide.
static bool has_shared_ranges(Plan *plan, const Task *seed, const RowSpace *space) {
  return space->rows >= (int64_t)plan->target.multiprocessors * MEASURED.limits.threads_to_fill &&
         ragged_row_axis(plan, seed);
}

// A map's `block` along a reduced index is the step of a sliding window.
static bool is_asked_for(const Knobs *pinned, const RowProgram *program) {
  const char *column = program->space.column.symbol->name;
  return knobs_has(pinned, KNOB_SKELETON) || knobs_get(pinned, KNOB_THREAD, column, 0) ||
         knobs_get(pinned, KNOB_SPLIT, column, 1) > 1 ||
         (knobs_get(pinned, KNOB_BLOCK, column, 0) && !program->slides);
}

const char *reduce_check_worth(Plan *plan, const Task *seed, const Group *group,
                               const Fusion *fusion) {
  const RowProgram *program = &fusion->program;
  if (is_asked_for(&group->pinned, program)) return NULL;
  if (has_shared_ranges(plan, seed, &program->space))
    return "leaves a range that a whole row shares to threads that can load vectors of it";
  // A thread takes a row of its own quickly only if it can unroll it.
  const Poly *extent = range_extent(program->space.column);
  if (!extent || (is_own_stretch(program) && !poly_is_int(extent, NULL)) ||
      estimate_teams(plan, &program->space) <= estimate_lone_threads(plan, fusion))
    return NULL;
  return "a thread for each result is estimated to be faster";
}
