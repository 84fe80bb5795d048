// Sliding windows that are too long to unroll, such as a 15 x 15 filter or one of 500 taps. Sharing
// each among threads would load every element once for each use. Instead a thread keeps the totals
// of several neighbouring points, and takes the window a box at a time, as a small stencil.
// A correlation is taken alike: there two axes slide past each other, and the reduced indices stay.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/steps.h"

// Every point of a step is unrolled.
enum { MOST_POINTS_IN_STEP = 256 };

// Whether some subscript moves with both the index and one of the axes.
static bool slides(const Term *reduction, const Symbol *index, const AxisList *axes) {
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = read_without_edges(reads.items[i]);
    for (int d = 0; d < read->read.tensor->rank; d++) {
      const Poly *subscript = read->read.subscripts[d];
      for (int n = 0; poly_uses(subscript, index) && n < axes->count; n++) {
        const Poly *step = poly_coefficient(subscript, axes->items[n].symbol);
        int64_t stride;
        if (step && poly_is_int(step, &stride) && stride && -4 <= stride && stride <= 4)
          return true;
      }
    }
  }
  return false;
}

static bool has_window(const Term *reduction, const AxisList *axes) {
  for (int i = 0; i < reduction->bound.count; i++)
    if (slides(reduction, reduction->bound.items[i], axes)) return true;
  return false;
}

static bool steps_by_one(const Poly *subscript, const Symbol *index) {
  const Poly *step = poly_coefficient(subscript, index);
  return step && (poly_equals_int(step, 1) || poly_equals_int(step, -1));
}

bool map_correlates(const Term *reduction, const AxisList *axes, const Symbol *axis) {
  TermList reads = has_window(reduction, axes) ? (TermList){0} : term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = read_without_edges(reads.items[i]);
    for (int d = 0; term_uses_any(read, &reduction->bound) && d < read->read.tensor->rank; d++)
      for (int n = 0; steps_by_one(read->read.subscripts[d], axis) && n < axes->count; n++)
        if (axes->items[n].symbol != axis &&
            steps_by_one(read->read.subscripts[d], axes->items[n].symbol))
          return true;
  }
  return false;
}

static bool is_correlation(const Term *reduction, const AxisList *axes) {
  for (int i = 0; i < axes->count; i++)
    if (map_correlates(reduction, axes, axes->items[i].symbol)) return true;
  return false;
}

static bool is_sliding(const Term *reduction, const AxisList *axes) {
  if (monoid_finds_index(reduction->monoid) ||
      monoid_needs_exponent(reduction->monoid, reduction->type) ||
      term_has_large_reduction(reduction->operands.items[0]))
    return false;
  for (int i = 0; i < reduction->bound.count; i++)
    if (!range_extent(term_range(reduction, i))) return false;
  return has_window(reduction, axes) || is_correlation(reduction, axes);
}

const Term *map_find_sliding(const Term *effect, const AxisList *axes) {
  TermList outer = {0};
  if (!term_outer_reductions(effect, &outer) || outer.count != 1) return NULL;
  return is_sliding(outer.items[0], axes) ? outer.items[0] : NULL;
}

bool map_has_long_window(const Mapper *mapper, Axis axis) {
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    TermList reductions = term_find(mapper->group->tasks.items[i]->effect, TERM_REDUCE);
    for (int n = 0; n < reductions.count; n++) {
      const Term *reduction = reductions.items[n];
      bool is_long = term_is_large_reduction(reduction) ||
                     term_constant_points(reduction) > MEASURED.sliding.short_window;
      if (is_long && has_window(reduction, &(AxisList){&axis, 1, 0})) return true;
    }
  }
  return false;
}

static bool lies_across_channels(const Mapper *mapper) {
  return !map_has_overlap(mapper, mapper->axes.items[0].symbol);
}

bool map_slides_in_line(const Mapper *mapper, const Term *reduction) {
  return reduction->bound.count == 1 && !lies_across_channels(mapper);
}

// A thread's run of channels multiplies a window, and a long line needs a longer run.
static int64_t most_unrolled(const Mapper *mapper, const Term *reduction) {
  bool is_line = reduction->bound.count == 1;
  if (lies_across_channels(mapper))
    return is_line ? MEASURED.sliding.unrolled_line_across : MEASURED.sliding.unrolled_box_across;
  return is_line ? MEASURED.sliding.unrolled_line : INT64_MAX;
}

// A window that could be unrolled whole is taken in steps too if a schedule gives it some, or if it
// is fairly long.
const Term *map_choose_sliding(const Mapper *mapper) {
  if (mapper->map->has_loop || !mapper->axes.count) return NULL;
  const Task *task = mapper->group->tasks.items[0];
  if (term_has_large_reduction(task->effect)) return map_find_sliding(task->effect, &mapper->axes);
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  if (reductions.count != 1 || task->effect->kind != TERM_STORE) return NULL;
  const Term *reduction = reductions.items[0];
  TermList certain = term_certain_subterms(task->effect);
  if (!LIST_HAS(&certain, reduction) || term_find(task->effect, TERM_BIND).count ||
      !is_sliding(reduction, &mapper->axes))
    return NULL;
  for (int i = 0; i < reduction->bound.count; i++)
    if (knobs_get(&mapper->group->pinned, KNOB_BLOCK, reduction->bound.items[i]->name, 0))
      return reduction;
  return term_constant_points(reduction) > most_unrolled(mapper, reduction) ? reduction : NULL;
}

// A step of at most `most` that leaves little of the last one unused.
static int even_step(SizeClass *class, const Poly *extent, int64_t most) {
  int64_t known;
  if (poly_is_int(extent, &known) && known > 0) {
    bool has_lower_divisor = most > 2 && known % most && known % (most - 1) == 0;
    return (int)(has_lower_divisor ? most - 1 : int_ceil_div(known, int_ceil_div(known, most)));
  }
  return (int)class_covering_power(class, extent, most);
}

// Steps along the last index are multiples of four, for vector loads, unless one takes all of it.
static int last_step(const Mapper *mapper, const Term *reduction) {
  SizeClass *class = &mapper->plan->class;
  const Poly *extent = range_extent(term_range(reduction, reduction->bound.count - 1));
  bool is_across = lies_across_channels(mapper), is_line = reduction->bound.count == 1;
  int64_t known, whole = !is_line    ? MEASURED.sliding.whole_row
                         : is_across ? MEASURED.sliding.whole_line_across
                                     : MEASURED.sliding.whole_line;
  if (poly_is_int(extent, &known) && known <= whole) return (int)int_max(known, 1);
  if (!is_line) return is_across ? MEASURED.sliding.line_step : MEASURED.sliding.row_step;
  if (!class_at_most(class, extent, MEASURED.sliding.step)) return 2 * MEASURED.sliding.line_step;
  // A ragged step loads as much as a whole one, and is a large part of a short window.
  bool is_short = class_at_most(class, extent, 4 * (int64_t)MEASURED.sliding.short_step);
  return is_short && !class_require_whole_tiles(class, extent, MEASURED.sliding.line_step)
             ? MEASURED.sliding.short_step
             : MEASURED.sliding.line_step;
}

// Whether each channel has taps of its own along the index. A long run then loads those only once.
static bool has_own_taps(const Mapper *mapper, const Term *reduction, const Symbol *index) {
  const Axis *axes = mapper->axes.items;
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    if (term_uses(read, index) && term_uses(read, axes[0].symbol) &&
        !term_uses(read, axes[1].symbol))
      return true;
  }
  return false;
}

// Once the last index has its step: whether the window is a depthwise filter with long rows along
// the second axis. Its points share more within one row than between several.
static bool slides_long_rows(const Mapper *mapper) {
  const Term *reduction = mapper->map->sliding;
  if (!reduction || reduction->bound.count < 2 || mapper->axes.count < 2) return false;
  int last = reduction->bound.count - 1;
  const Symbol *index = reduction->bound.items[last];
  return mapper->map->steps[last] >= MEASURED.sliding.long_row && lies_across_channels(mapper) &&
         slides(reduction, index, &(AxisList){mapper->axes.items + 1, 1, 0}) &&
         has_own_taps(mapper, reduction, index) &&
         !class_at_most(&mapper->plan->class, mapper->axes.items[0].extent,
                        MEASURED.sliding.many_channels - 1);
}

const char *map_choose_steps(Mapper *mapper) {
  Plan *plan = mapper->plan;
  Group *group = mapper->group;
  const Term *reduction = mapper->map->sliding;
  int *steps = mapper->map->steps = NEW_ARRAY(plan->arena, int, reduction->bound.count);
  int64_t points = 1;
  for (int i = reduction->bound.count - 1; i >= 0; i--) {
    Range range = term_range(reduction, i);
    int default_step = 1;
    if (i == reduction->bound.count - 1)
      default_step = has_window(reduction, &mapper->axes) ? last_step(mapper, reduction)
                                                          : MEASURED.sliding.correlation_step;
    else if (slides(reduction, range.symbol, &mapper->axes) && !slides_long_rows(mapper))
      default_step =
          even_step(&plan->class, range_extent(range),
                    int_clamp(MEASURED.sliding.step / points, 1, MEASURED.sliding.outer_step));
    steps[i] = knobs_get(&group->pinned, KNOB_BLOCK, range.symbol->name, default_step);
    class_require_whole_tiles(&plan->class, range_extent(range), steps[i]);
    points = int_min(points * steps[i], INT32_MAX);
  }
  if (points > MOST_POINTS_IN_STEP)
    return text_format(plan->arena, "takes %lld points of a window in one step; the most is %d",
                       (long long)points, MOST_POINTS_IN_STEP);
  for (int i = 0; i < reduction->bound.count; i++)
    knobs_set(plan->arena, &group->chosen, KNOB_BLOCK, reduction->bound.items[i]->name, steps[i]);
  group_remark(plan, group, "A thread's points share their window, %d elements of it at a time.",
               (int)points);
  return NULL;
}
