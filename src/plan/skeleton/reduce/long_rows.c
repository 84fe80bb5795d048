#include "plan/skeleton/reduce/long_rows.h"

#include <math.h>

#include "base/integer.h"
#include "plan/analysis/accuracy.h"

enum {
  // Parts and short rows grow with the work, so that it comes to at most this many of either.
  MOST_SHARES = 1 << 17,
  LEAST_CAPACITY = 1 << 13,
  LONGEST_SHARE = 1 << 30,
};

// ---- What the plan can know of the lengths ----

static bool is_ragged(const RowSpace *space) {
  const Term *start = space->column.start, *end = space->column.end;
  const Symbol *row = space->row.symbol;
  return row &&
         ((start->has_read && term_uses(start, row)) || (end->has_read && term_uses(end, row)));
}

// The dimensions that the column runs along.
typedef struct {
  int64_t longest;   // an estimate; 0 if there is none
  const Poly *plain; // the first whose subscript is just the column, or null
} Dimensions;

static Dimensions find_dimensions(Plan *plan, const RowProgram *program) {
  const Symbol *column = program->space.column.symbol;
  Dimensions found = {0};
  TermList terms = row_program_point_terms(plan->arena, program);
  for (int i = 0; i < terms.count; i++) {
    const Term *term = terms.items[i];
    TermList reads = term_find(term, TERM_READ);
    if (term->is_effect) LIST_PUSH(plan->arena, &reads, effect_store(term)->store.place);
    for (int n = 0; n < reads.count; n++) {
      const Tensor *tensor = reads.items[n]->read.tensor;
      for (int d = 0; d < tensor->rank; d++) {
        const Poly *subscript = reads.items[n]->read.subscripts[d];
        if (!poly_uses(subscript, column)) continue;
        found.longest = int_max(found.longest, class_magnitude(&plan->class, tensor->dims[d]));
        if (!found.plain && subscript == column->poly &&
            poly_proves_not_negative(tensor->dims[d], &plan->class.facts))
          found.plain = tensor->dims[d];
      }
    }
  }
  return found;
}

// It sees through clamps, as in `a..min(b, a + 64)`.
static double longest_span(const Term *start, const Term *end) {
  const Term *const *ends = end->operands.items, *const *starts = start->operands.items;
  if (term_applies(end, OP_MIN))
    return fmin(longest_span(start, ends[0]), longest_span(start, ends[1]));
  if (term_applies(start, OP_MAX))
    return fmin(longest_span(starts[0], end), longest_span(starts[1], end));
  if (term_applies(end, OP_ADD) && ends[0] == start) return (double)term_interval(ends[1]).high;
  return (double)term_interval(end).high - (double)term_interval(start).low;
}

static double longest_possible(Range column, int64_t dimension) {
  double span = longest_span(column.start, column.end);
  return dimension ? fmin(span, (double)dimension) : span;
}

static int share_of(double points) {
  return (int)int_ceil_power_of_two((int64_t)fmin(points, LONGEST_SHARE));
}

// ---- The further launch ----

// A body that loops, or is long, has loads enough in flight by itself.
static int points_at_once(TermList terms) {
  int64_t cost = 0;
  for (int i = 0; i < terms.count; i++) {
    if (term_has_large_reduction(terms.items[i]) || terms.items[i]->kind == TERM_EACH) return 1;
    cost += term_cost(terms.items[i]);
  }
  const MeasuredLongRows *measured = &MEASURED.long_rows;
  return (int)int_floor_power_of_two(
      int_clamp(measured->step_instructions / int_max(cost, 1), 1, measured->points_at_once));
}

static void shape_warp(Plan *plan, LongRows *rows, const RowProgram *program) {
  const RowSpace *space = &program->space;
  int along = WARP_SIZE / rows->width,
      each = points_at_once(row_program_point_terms(plan->arena, program));
  LIST_PUSH(plan->arena, &rows->tiling,
            (TiledAxis){space->row.symbol, space->row.extent, .block = rows->width, .thread = 1,
                        .run = 1});
  LIST_PUSH(plan->arena, &rows->tiling,
            (TiledAxis){space->column.symbol, NULL, true, .block = along * each, .thread = each,
                        .run = 1});
  rows->layout = row_tiling_layout(plan->arena, &rows->tiling);
  rows->reduce = (ReducePlan){row_program_with_followers(plan, program),
                              .vector = 1,
                              .split = 1,
                              .repeats_last_point = program->folds.count && each > 1,
                              .is_compensated = sum_may_drift(plan, NULL, TYPE_F32),
                              .steps = 1};
  const MeasuredLongRows *measured = &MEASURED.long_rows;
  rows->part_length = (int)int_max(along * each * measured->part_steps, measured->shortest_part);
  rows->most_parts = (int)int_min(measured->most_parts, along * measured->most_gathered);
}

static const Tensor *add_table(Plan *plan, Group *group, const char *suffix, Type type,
                               int length) {
  const char *name = text_format(plan->arena, "%s_%s", group->tasks.items[0]->name, suffix);
  return group_add_scratch(plan, group, name, type,
                           (const Poly *[]){poly_int(plan->algebra, length)}, 1);
}

static void add_scratch(Plan *plan, Group *group, LongRows *rows) {
  const char *name = text_format(plan->arena, "%s_listed", group->tasks.items[0]->name);
  Tensor *count = group_add_scratch(plan, group, name, TYPE_I64, NULL, 0);
  LIST_PUSH(plan->arena, &group->cleared, count);
  rows->count = count;
  rows->bundles = add_table(plan, group, "long_rows", TYPE_I64, rows->capacity);
  rows->parts = add_table(plan, group, "long_parts", TYPE_I32, rows->capacity);
  rows->arrivals = add_table(plan, group, "arrivals", TYPE_I32, rows->capacity);
  reduce_add_partials(plan, group, &rows->reduce.program,
                      (const Poly *[]){poly_int(plan->algebra, rows->capacity),
                                       poly_int(plan->algebra, rows->width)});
}

// `points` are those of all the bundles, if no ranges overlap.
static void size_list(const Plan *plan, LongRows *rows, double points) {
  rows->part_length = (int)int_max(rows->part_length, share_of(points / MOST_SHARES));
  int parts = share_of(points / (double)int_min(rows->longest, rows->part_length));
  rows->capacity = (int)int_clamp(2 * (int64_t)parts, LEAST_CAPACITY, 2 * MOST_SHARES);
  rows->resident = MEASURED.long_rows.resident;
  rows->blocks = (int)int_min(int_ceil_div(parts, LONG_ROW_WARPS),
                              (int64_t)plan->target.multiprocessors * rows->resident);
}

LongRows *long_rows_plan(Plan *plan, Group *group, const RowProgram *program, int64_t step) {
  const RowSpace *space = &program->space;
  const MeasuredLongRows *measured = &MEASURED.long_rows;
  if (!is_ragged(space)) return NULL;
  Dimensions dimensions = find_dimensions(plan, program);
  double sharers = (double)int_max(class_magnitude(&plan->class, space->sharers), 1);
  double total =
      fmax((double)space->rows * (double)space->length, (double)dimensions.longest * sharers);
  int width = (int)fmin(sharers, WARP_SIZE);
  double longest = fmax(fmax((double)step * measured->first_steps, measured->shortest_long),
                        fmax(2 * total / (double)space->rows, total / width / MOST_SHARES));
  bool pays = longest_possible(space->column, dimensions.longest) > measured->least_gain * longest;
  int limit = knobs_get(&group->pinned, KNOB_BALANCE, NULL, pays ? share_of(longest) : 0);
  if (limit || knobs_has(&group->pinned, KNOB_BALANCE))
    knobs_set(plan->arena, &group->chosen, KNOB_BALANCE, NULL, limit);
  if (!limit) return NULL;

  LongRows *rows = NEW(plan->arena, LongRows);
  *rows = (LongRows){limit, dimensions.plain, .width = width};
  shape_warp(plan, rows, program);
  size_list(plan, rows, total / width);
  add_scratch(plan, group, rows);
  group_remark(
      plan, group,
      "A range of %s with over %d points is left to a further launch, in which a warp takes "
      "about %d of them.",
      space->column.symbol->name, limit, rows->part_length);
  return rows;
}

// ---- For a map ----

static bool describe_sums(const Offer *offer, Task *task, RowProgram *program) {
  Offer alone = offer_copy(offer);
  alone.tasks = &task;
  alone.count = 1;
  Fusion fusion;
  if (reduce_fuse(&alone, &fusion)) return false;
  *program = fusion.program;
  return true;
}

static RowProgram describe_walk(Plan *plan, const Task *task) {
  RangeList ranges = term_ranges(task->effect), inner = {ranges.items + 1, ranges.count - 1, 0};
  const Term *effect = task->effect->operands.items[0];
  if (inner.count) effect = term_each(inner, effect);
  ranges.count = 1;
  TermList accesses = LIST_OF(TermList, const Term *, effect, task_store(task)->store.place);
  RowProgram program = {.space = row_space_create(plan, task->axes, ranges, accesses, false)};
  LIST_PUSH(plan->arena, &program.point_effects, term_substitute(effect, &program.space.merged));
  return program;
}

static Range unmerged_column(Plan *plan, const RowSpace *space) {
  const Poly *row = axes_number(plan->algebra, &space->row_parts);
  return (Range){space->column.symbol,
                 term_replace_symbol(space->column.start, space->row.symbol, row),
                 term_replace_symbol(space->column.end, space->row.symbol, row)};
}

// A thread leaves all its points to the further launch or none, so they must have one range.
const LongRows *long_rows_plan_task(const Offer *offer, Group *group, Task *task) {
  RowProgram program;
  if (task->effect->kind == TERM_EACH)
    program = describe_walk(offer->plan, task);
  else if (!describe_sums(offer, task, &program))
    return NULL;
  if (!is_ragged(&program.space)) return NULL;
  Range range = unmerged_column(offer->plan, &program.space);
  for (int i = 0; i < group->tiling.count; i++)
    if (group->tiling.items[i].thread > 1 && range_uses(range, group->tiling.items[i].symbol))
      return NULL;
  LongRows *rows = long_rows_plan(offer->plan, group, &program, MEASURED.long_rows.points_at_once);
  if (rows) rows->range = range;
  return rows;
}

void long_rows_price(Pricer *pricer, const LongRows *rows) {
  for (int i = 0; rows && i < row_program_sweep_count(&rows->reduce.program); i++)
    pricer_add(pricer, (Demand){rows->blocks, LONG_ROW_WARPS, rows->resident,
                                .chain_seconds = MEASURED.cache_trip_seconds});
}
