// Which steps a tile of rows takes, where no comparison of indices says so.
//
// A condition such as `First[i] <= j` gives each row a range of keys, and a tile walks from the
// least start to the greatest end. Any other, such as `Document[i] == Document[j]`, is a pattern:
// a launch first finds whether it leaves none, some or all of each step. A step tests its points
// only where one of these cuts through it.
#include "plan/analysis/intervals.h"
#include "plan/analysis/survey.h"
#include "plan/skeleton/stream/steps.h"

static const Term *combine(Op op, const Term *total, const Term *next) {
  return total && next ? term_binary(op, total, next) : total ? total : next;
}

// ---- Sorting the conditions ----

// Whether so many further launches cost less than they could save, as a mask may leave next to
// nothing.
static bool pays_to_tabulate(const Streamer *streamer, const Term *condition, int launches) {
  const StreamPlan *stream = streamer->stream;
  const Poly *rows =
      poly_mul(axes_points(streamer->plan->algebra, &stream->batch), stream->row.extent);
  if (!poly_is_steady(rows) || !poly_is_steady(stream->key.extent) || stream_decodes(streamer))
    return false;
  StreamWork tested = stream_typical_work(streamer), skipping = tested;
  tested.map += (double)term_cost(condition);
  skipping.is_masked = true;
  skipping.band = 1;
  return stream_least_seconds(streamer, &skipping) + launches * MEASURED.launch_seconds <
         stream_least_seconds(streamer, &tested);
}

// A pattern is tested once for all the scores that share it, and those must be several.
static bool is_shared(const Streamer *streamer, const Term *condition) {
  const StreamPlan *stream = streamer->stream;
  AxisList all = axes_with_column(streamer->plan->arena, &stream->batch, stream->row), others = {0};
  for (int i = 0; i < all.count; i++)
    if (!term_uses(condition, all.items[i].symbol))
      LIST_PUSH(streamer->plan->arena, &others, all.items[i]);
  Survey survey = {condition, .places = {0}};
  return !survey_add_axis(&survey, stream->key, FRAGMENT, stream->key.symbol) ||
         !class_at_most(&streamer->plan->class, axes_points(streamer->plan->algebra, &others),
                        MEASURED.stream.least_sharing - 1);
}

static bool is_bounded_by_tile(const StreamPlan *stream, const Term *end) {
  AxisList rows = {(Axis *)&stream->row, 1, 0};
  return !end || term_at_extreme(end, &rows, true);
}

static bool take_range(Streamer *streamer, const Term *condition) {
  StreamPlan *stream = streamer->stream;
  Range range;
  if (!mask_as_range(condition, stream->key.symbol, &range) ||
      !((is_bounded_by_tile(stream, range.start) && is_bounded_by_tile(stream, range.end)) ||
        pays_to_tabulate(streamer, condition, 1)))
    return false;
  streamer->range.start = combine(OP_MAX, streamer->range.start, range.start);
  streamer->range.end = combine(OP_MIN, streamer->range.end, range.end);
  return true;
}

static bool take_pattern(Streamer *streamer, const Term *condition) {
  if (!term_uses(condition, streamer->stream->key.symbol) || !is_shared(streamer, condition) ||
      !pays_to_tabulate(streamer, condition, streamer->pattern ? 0 : 2))
    return false;
  streamer->pattern = combine(OP_AND, streamer->pattern, condition);
  return true;
}

static bool take_condition(Streamer *streamer, const Term *condition) {
  if (condition->has_check || !term_is_safe(condition) ||
      !(take_range(streamer, condition) || take_pattern(streamer, condition)))
    return false;
  streamer->stream->visits.mask = combine(OP_AND, streamer->stream->visits.mask, condition);
  return true;
}

static bool take_test(void *context, const Term *test, bool holds) {
  Streamer *streamer = context;
  const StreamPlan *stream = streamer->stream;
  Arena *arena = streamer->plan->arena;
  AxisList rows = axes_with_column(arena, &stream->batch, stream->row);
  AxisList all = axes_with_column(arena, &rows, stream->key);
  return !stream_reads_products(stream, test) && term_uses_only(test, &all) &&
         take_condition(streamer, holds ? test : term_unary(OP_NOT, test));
}

void stream_sort_conditions(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  if (!stream->softmax) stream_unmask_weights(stream, take_test, streamer);
  for (int i = 0; i < stream->conditions.count; i++) {
    const Term *condition = stream->conditions.items[i];
    if (take_condition(streamer, condition)) continue;
    const Term **score = &stream->softmax->score;
    *score = term_select(condition, *score,
                         term_constant(condition->terms, type_lowest((*score)->type)));
  }
}

// ---- Tables ----

// Begins a survey of the term over each tile of rows.
static Survey survey_rows(const Streamer *streamer, const Term *term) {
  const StreamPlan *stream = streamer->stream;
  Survey survey = {term, .places = {0}};
  for (int i = 0; i < stream->batch.count; i++) {
    Axis axis = stream->batch.items[i];
    if (term_uses(term, axis.symbol)) survey_add_axis(&survey, axis, 1, axis.symbol);
  }
  if (term_uses(term, stream->row.symbol))
    survey_add_axis(&survey, stream->row, stream->rows, stream->row.symbol);
  return survey;
}

// Returns the place that `value` is stored to, for each of the survey's tiles.
static const Term *tabulate(Streamer *streamer, const char *suffix, const Survey *survey,
                            const Term *value, TaskList *tasks) {
  Plan *plan = streamer->plan;
  const char *name = task_target(streamer->offer->tasks[streamer->count - 1])->name;
  const Term *place =
      group_add_buffer(plan, streamer->group, text_format(plan->arena, "%s_%s", name, suffix),
                       value->type, &survey->tiles);
  Task *task = NEW(plan->arena, Task);
  *task = (Task){place->read.tensor->name, 1, .axes = survey->tiles,
                 .effect = term_store(place, value)};
  LIST_PUSH(plan->arena, tasks, task);
  return place;
}

static void add_launches(Streamer *streamer, TaskList tasks) {
  for (int at = 0; at < tasks.count;) {
    Group *group =
        offer_plan_helper(streamer->offer, (TaskList){tasks.items + at, tasks.count - at, 0});
    LIST_PUSH(streamer->plan->arena, &streamer->group->before, group);
    at += group->tasks.count;
  }
}

// The least and the greatest that an end is in a tile, within 0..keys.
static void bound_end(Streamer *streamer, const Term *end, const Term **least,
                      const Term **greatest, TaskList *tasks) {
  const StreamPlan *stream = streamer->stream;
  if (!end) return;
  end = range_cut((Range){NULL, end, end}, stream->key.extent).end;
  const Term **bounds[] = {least, greatest};
  Survey survey = survey_rows(streamer, end);
  Axis down = axis_create("down", poly_int(streamer->plan->algebra, stream->rows));
  const Poly *row = poly_min(poly_add(stream->row.symbol->poly, down.symbol->poly),
                             poly_add_int(stream->row.extent, -1));
  for (int i = 0; i < 2; i++) {
    if (is_bounded_by_tile(stream, end) &&
        (*bounds[i] = term_at_extreme(term_replace_symbol(end, stream->row.symbol, row),
                                      &(AxisList){&down, 1, 0}, i)))
      continue;
    const Term *value = term_reduce(i ? MONOID_MAX : MONOID_MIN, survey.places, survey.term);
    *bounds[i] = survey_look_up(
        &survey, tabulate(streamer, i ? "greatest" : "least", &survey, value, tasks));
  }
}

// The first key of the first step that has any, or the end of the last.
static const Term *bound_pattern(Streamer *streamer, Survey survey, const Term *shares, bool is_end,
                                 TaskList *tasks) {
  Terms *terms = shares->terms;
  const StreamPlan *stream = streamer->stream;
  Axis step = survey.tiles.items[--survey.tiles.count];
  Range steps = {step.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, step.extent)};
  const Poly *key = poly_mul_int(poly_add_int(step.symbol->poly, is_end), stream->keys_per_step);
  const Term *has_any = term_binary(OP_LESS, term_int(terms, TYPE_I32, SHARE_NONE), shares);
  const Term *each = term_select(has_any, term_index(terms, key),
                                 is_end ? steps.start : term_index(terms, stream->key.extent));
  const Term *value =
      term_reduce(is_end ? MONOID_MAX : MONOID_MIN, (RangeList){&steps, 1, 0}, each);
  return survey_look_up(&survey,
                        tabulate(streamer, is_end ? "end" : "start", &survey, value, tasks));
}

static void survey_pattern(Streamer *streamer, TaskList *tasks) {
  StreamPlan *stream = streamer->stream;
  StreamVisits *visits = &stream->visits;
  Survey survey = survey_rows(streamer, streamer->pattern);
  survey_add_axis(&survey, stream->key, stream->keys_per_step, stream->key.symbol);
  const Term *holds = term_cast(survey.term, TYPE_I32);
  const Term *share = term_binary(OP_ADD, term_reduce(MONOID_MAX, survey.places, holds),
                                  term_reduce(MONOID_MIN, survey.places, holds));
  const Term *shares = tabulate(streamer, "shares", &survey, share, tasks);
  add_launches(streamer, *tasks);
  *tasks = (TaskList){0};
  visits->share = survey_look_up(&survey, shares);
  visits->some.start =
      combine(OP_MAX, visits->some.start, bound_pattern(streamer, survey, shares, false, tasks));
  visits->some.end =
      combine(OP_MIN, visits->some.end, bound_pattern(streamer, survey, shares, true, tasks));
}

void stream_add_visits(Streamer *streamer) {
  StreamVisits *visits = &streamer->stream->visits;
  if (!visits->mask) return;
  TaskList tasks = {0};
  bound_end(streamer, streamer->range.start, &visits->some.start, &visits->all.start, &tasks);
  bound_end(streamer, streamer->range.end, &visits->all.end, &visits->some.end, &tasks);
  if (streamer->pattern) survey_pattern(streamer, &tasks);
  add_launches(streamer, tasks);
  group_remark(streamer->plan, streamer->group,
               "Each tile finds the steps that its mask leaves, and skips the others.");
}
