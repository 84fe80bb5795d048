// The phases of a stride. In a transposed convolution, which taps reach an element depends on its
// subscript modulo the stride:
//
//   Y[x] = sum[c, r]((x + 1 - r) % 2 == 0 ? X[c, (x + 1 - r) // 2] * F[c, r] : 0)
//
// The index is split into a position and a phase, and the sum walks only that phase's taps:
//
//   Y[2 * x + p] = sum[c, r](X[c, x + (p + 1) // 2 - r] * F[c, 2 * r + (p + 1) % 2])
//
// For a contraction the taps are then renumbered, so that only the filter depends on the phase:
//
//   Y[2 * x + p] = sum[c, r](X[c, x + r] * F[c, p + 1 - 2 * r])
//
// The phases are then more channels of the filter. One tile of X serves them all, and its results
// are neighbours in Y. At each step, masks leave out the taps that the program does not have.
#include "plan/rewrite/phases.h"

#include <stdlib.h>

#include "base/integer.h"
#include "plan/analysis/factors.h"
#include "plan/analysis/tma.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// A condition `lead % stride == 0` on a sum's terms, where `lead` is `step * tap + rest`.
typedef struct {
  const Term *condition;
  int tap; // the number of its range
  int64_t stride, step;
  const Poly *rest;
} Congruence;

typedef LIST(Split) SplitList;

// ---- Sums ----

static bool is_masked_sum(const Term *term) {
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM) return false;
  const Term *body = term->operands.items[0];
  return term_applies(body, OP_SELECT) && term_is_constant(body->operands.items[2], 0);
}

static bool has_condition(const Term *mask, const Term *condition) {
  return mask == condition ||
         (term_applies(mask, OP_AND) && (has_condition(mask->operands.items[0], condition) ||
                                         has_condition(mask->operands.items[1], condition)));
}

// The new one comes first, since the mask may read what it keeps inside.
static const Term *with_condition(const Term *mask, const Term *condition) {
  if (term_applies(condition, OP_AND))
    return with_condition(with_condition(mask, condition->operands.items[1]),
                          condition->operands.items[0]);
  return has_condition(mask, condition) ? mask : term_binary(OP_AND, condition, mask);
}

static const Term *with_edges_of(const Term *mask, const Term *read) {
  for (int d = 0; d < read->read.tensor->rank; d++)
    if (!poly_as_symbol(read->read.subscripts[d]))
      mask = with_condition(
          mask, term_is_within(read->terms, read->read.subscripts[d], read->read.tensor->dims[d]));
  return mask;
}

static const Term *guard_all_edges(const Term *term, void *context) {
  (void)context;
  const Term *const *parts = term->operands.items;
  if (!term_applies(term, OP_SELECT) || parts[0]->has_read) return term;
  const Term *read = parts[1]->kind == TERM_CAST ? parts[1]->operands.items[0] : parts[1];
  if (read->kind != TERM_READ) return term;
  return term_select(with_edges_of(parts[0], read), parts[1], parts[2]);
}

// An index that both sides of a comparison have would tie it to both operands.
static const Term *cancel_indices(const Term *term, void *context) {
  (void)context;
  const Term *const *sides = term->operands.items;
  if (!term_applies(term, OP_LESS) || sides[0]->kind != TERM_INDEX || sides[1]->kind != TERM_INDEX)
    return term;
  const Poly *gap = poly_sub(sides[1]->index, sides[0]->index);
  return gap->symbols.count < term->symbols.count
             ? term_less(term->terms, poly_int(gap->algebra, 0), gap)
             : term;
}

// The same sum, with masks that say in so many words that its reads are inside their arrays. They
// can then be read ahead, also for the points that a split adds past the end.
static const Term *with_edges(const Term *sum, void *context) {
  if (sum->kind != TERM_REDUCE) return sum;
  if (!is_masked_sum(sum)) return term_rewrite(sum, guard_all_edges, context);
  const Term *const *body = sum->operands.items[0]->operands.items;
  const Term *mask = term_rewrite(body[0], cancel_indices, context);
  const Term *value = term_rewrite(body[1], guard_all_edges, context);
  TermList parts = term_certain_subterms(value);
  for (int i = 0; i < parts.count && !value->has_check; i++)
    if (parts.items[i]->kind == TERM_READ && !term_varies_more(parts.items[i], value))
      mask = with_edges_of(mask, parts.items[i]);
  return term_named(term_reduce(MONOID_SUM, term_ranges(sum), term_select(mask, value, body[2])),
                    sum->name);
}

typedef struct {
  const Poly *(*change)(const Poly *poly, const void *context);
  const void *context;
} PolyChange;

static const Term *change_polys(const Term *term, void *context) {
  const PolyChange *how = context;
  if (term->kind == TERM_INDEX)
    return term_index(term->terms, how->change(term->index, how->context));
  if (term->kind != TERM_READ) return term;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < term->read.tensor->rank; d++)
    subscripts[d] = how->change(term->read.subscripts[d], how->context);
  return term_read(term->terms, term->read.tensor, subscripts);
}

// The sum with its range number `tap` walked by a new index. `value` gives the old from the new,
// where `is_tap` holds.
static const Term *with_tap(const Term *sum, int tap, Axis axis, const Poly *value,
                            const Term *is_tap) {
  Terms *terms = sum->terms;
  RangeList ranges = term_ranges(sum);
  Range old = ranges.items[tap];
  ranges.items[tap] = (Range){axis.symbol, old.start, term_index(terms, axis.extent)};
  const Term *mask = term_binary(OP_AND, is_tap, term_is_within(terms, value, range_extent(old)));
  const Term *body = term_replace_symbol(sum->operands.items[0], old.symbol, value);
  if (term_applies(body, OP_SELECT) && term_is_constant(body->operands.items[2], 0)) {
    mask = with_condition(body->operands.items[0], mask);
    body = body->operands.items[1];
  }
  body = term_select(mask, body, term_int(terms, body->type, 0));
  return term_named(term_reduce(MONOID_SUM, ranges, body), sum->name);
}

// ---- Walking the filter ----

// A sum's index `step * index + rest` as a subscript of a short dimension.
typedef struct {
  int range;
  int64_t step;
  const Poly *subscript;
  Axis tap;
} Filter;

static bool subscripts_filter(Plan *plan, const Term *sum, const Term *read, int d,
                              Filter *filter) {
  enum { MOST_TAPS = 256 };
  const Poly *subscript = read->read.subscripts[d], *size = read->read.tensor->dims[d];
  for (int i = 0; i < sum->bound.count; i++) {
    const Poly *extent = range_extent(term_range(sum, i));
    const Poly *step = poly_coefficient(subscript, sum->bound.items[i]);
    if (!extent || !step || !poly_is_int(step, &filter->step) || !filter->step) continue;
    const Poly *rest = poly_sub(subscript, poly_mul(step, sum->bound.items[i]->poly));
    int64_t taps;
    if (poly_is_host(rest) || poly_uses_any(rest, &sum->bound) ||
        llabs(filter->step) > MOST_PHASES || class_at_most(&plan->class, extent, SMALL_REDUCTION) ||
        class_at_most(&plan->class, poly_sub(extent, poly_mul_int(size, 2)), 0) ||
        !class_require_constant(&plan->class, size, MOST_TAPS, &taps) || taps < 1)
      return false;
    *filter = (Filter){i, filter->step, subscript,
                       axis_create(sum->bound.items[i]->name, poly_int(plan->algebra, taps))};
    return true;
  }
  return false;
}

// A read with no check lies inside its array, so the guard around it fails wherever it would not.
static bool find_filter(Plan *plan, const Term *sum, Filter *filter) {
  if (sum->kind != TERM_REDUCE || sum->monoid != MONOID_SUM || !term_is_safe(sum)) return false;
  FactorList factors = term_factors(sum->operands.items[0], (Factoring){0});
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factors.items[i].term;
    if (!term_applies(factor, OP_SELECT) || !term_is_constant(factor->operands.items[2], 0))
      continue;
    TermList parts = term_certain_subterms(factor->operands.items[1]);
    for (int n = 0; n < parts.count; n++)
      for (int d = 0; parts.items[n]->kind == TERM_READ && d < parts.items[n]->read.tensor->rank;
           d++)
        if (!term_varies_more(parts.items[n], factor) &&
            subscripts_filter(plan, sum, parts.items[n], d, filter))
          return true;
  }
  return false;
}

static const Poly *by_tap(const Poly *poly, const void *context) {
  const Filter *filter = context;
  const Poly *gap = poly_sub(poly, filter->subscript);
  return poly_is_host(gap) ? poly_add(gap, filter->tap.symbol->poly) : poly;
}

// `sum[w](X[w] * (F[x - 2 * w] ?? 0))` has a term only for each element of F.
static const Term *walk_filter(const Term *sum, void *context) {
  Plan *plan = context;
  Filter filter;
  if (!plan_may(plan, LIBERTY_REWORKING) || !find_filter(plan, sum, &filter)) return sum;
  plan->taken |= LIBERTY_REWORKING;
  Terms *terms = sum->terms;
  const Poly *walked = poly_mul_int(sum->bound.items[filter.range]->poly, filter.step);
  const Poly *lead = poly_sub(filter.tap.symbol->poly, poly_sub(filter.subscript, walked));
  if (filter.step < 0) lead = poly_mul_int(lead, -1);
  const Term *is_tap =
      term_binary(OP_EQUAL, term_index(terms, poly_mod_int(lead, llabs(filter.step))),
                  term_int(terms, TYPE_I64, 0));
  sum = term_rewrite(sum, change_polys, &(PolyChange){by_tap, &filter});
  sum = with_tap(sum, filter.range, filter.tap, poly_div_int(lead, llabs(filter.step)), is_tap);
  return walk_filter(sum, context);
}

// ---- Skipping taps ----

static const Atom *as_small_remainder(const Poly *poly, int64_t *stride) {
  const Atom *atom = poly_as_atom(poly);
  return atom && atom->kind == ATOM_MOD && poly_is_int(atom->right, stride) && *stride > 1 &&
                 *stride <= MOST_PHASES
             ? atom
             : NULL;
}

static bool match_congruence(const Term *sum, const Term *condition, Congruence *found) {
  if (!term_applies(condition, OP_EQUAL) && !term_applies(condition, OP_NOT_EQUAL)) return false;
  const Term *const *sides = condition->operands.items;
  const Term *left = sides[term_is_constant(sides[0], 0)];
  if (left->kind != TERM_INDEX || !term_is_constant(sides[left == sides[0]], 0)) return false;
  const Atom *remainder = as_small_remainder(left->index, &found->stride);
  for (int i = 0; remainder && i < sum->bound.count; i++) {
    const Symbol *tap = sum->bound.items[i];
    const Poly *step = poly_coefficient(remainder->left, tap);
    if (!step || !poly_is_int(step, &found->step) || found->step % found->stride == 0 ||
        !range_extent(term_range(sum, i)))
      continue;
    found->condition = condition;
    found->tap = i;
    found->rest = poly_sub(remainder->left, poly_mul(step, tap->poly));
    return !poly_uses_any(found->rest, &sum->bound);
  }
  return false;
}

static bool sum_has_congruence(const Term *sum, Congruence *found) {
  if (sum->kind != TERM_REDUCE || sum->monoid != MONOID_SUM) return false;
  TermList parts = term_find(sum->operands.items[0], TERM_APPLY);
  for (int i = 0; i < parts.count; i++)
    if (match_congruence(sum, parts.items[i], found) && equality_selects_terms(sum, parts.items[i]))
      return true;
  return false;
}

// With `common` the greatest divisor of the step and the stride, no tap fits unless it divides the
// rest. Then every `period`-th does, from the first on.
static const Term *skip_taps(const Term *term, void *context) {
  Congruence found;
  if (!sum_has_congruence(term, &found)) return term;
  Terms *terms = term->terms;
  int64_t common = int_gcd(llabs(found.step), found.stride), period = found.stride / common;
  int64_t inverse = 1;
  while ((found.step / common % period * inverse + 1) % period) inverse++;
  const Poly *first = poly_mod_int(poly_mul_int(poly_div_int(found.rest, common), inverse), period);
  const Term *any_fits =
      term_binary(found.condition->op, term_index(terms, poly_mod_int(found.rest, common)),
                  term_int(terms, TYPE_I64, 0));
  Range range = term_range(term, found.tap);
  Axis tap = axis_create(range.symbol->name, poly_ceil_div_int(range_extent(range), period));
  const Term *sum = term_reduce(MONOID_SUM, term_ranges(term),
                                term_replace(term->operands.items[0], found.condition, any_fits));
  const Poly *value = poly_add(poly_mul_int(tap.symbol->poly, period), first);
  return skip_taps(with_tap(sum, found.tap, tap, value, term_int(terms, TYPE_BOOL, true)), context);
}

// ---- Splitting ----

// The stride by which `poly` takes a remainder of the index, or 0.
static int64_t stride_in(const Poly *poly, const Symbol *index) {
  for (int i = 0; i < poly->count; i++) {
    int64_t stride;
    const Poly *atom = poly_term(poly, i);
    const Atom *remainder =
        as_small_remainder(poly_div_int(atom, poly->monomials[i].coefficient), &stride);
    const Poly *step = remainder ? poly_coefficient(remainder->left, index) : NULL;
    if (step && poly_is_int(step, NULL) && !poly_equals_int(step, 0)) return stride;
  }
  return 0;
}

// The stride of an axis whose remainder picks a sum's taps, and one of those taps; or 0.
static int64_t find_stride(const Term *effect, const Symbol *index, const Symbol **tap) {
  TermList sums = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++) {
    const Term *sum = sums.items[i];
    TermList reads = term_find(sum, TERM_READ);
    for (int n = 0; n < reads.count && sum->monoid == MONOID_SUM; n++)
      for (int k = 0; k < sum->bound.count; k++) {
        int d = access_dimension(reads.items[n], *tap = sum->bound.items[k]);
        int64_t stride = d < 0 ? 0 : stride_in(reads.items[n]->read.subscripts[d], index);
        if (stride) return stride;
      }
  }
  return 0;
}

// Whether `other` sees only the index's remainder by the stride, and a like read only its quotient.
static bool has_quotient(const TermList *reads, const Symbol *index, int64_t stride,
                         const Term *other) {
  Algebra *algebra = index->poly->algebra;
  Axis position = axis_create(index->name, poly_int(algebra, INT32_MAX));
  Axis phase = axis_create(index->name, poly_int(algebra, stride));
  const Poly *value = poly_add(poly_mul_int(position.symbol->poly, stride), phase.symbol->poly);
  for (int i = 0; i < reads->count; i++) {
    const Term *read = term_replace_symbol(reads->items[i], index, value);
    if (read->type == other->type && term_uses(read, position.symbol) &&
        !term_uses(read, phase.symbol))
      return !term_uses(term_replace_symbol(other, index, value), position.symbol);
  }
  return false;
}

// The stride of an axis whose remainder picks a sum's filter, as after a pixel shuffle; or 0.
static int64_t find_bare_stride(const Term *effect, const Symbol *index) {
  TermList sums = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++) {
    TermList reads = term_find(sums.items[i], TERM_READ);
    for (int n = 0; n < reads.count && sums.items[i]->monoid == MONOID_SUM; n++)
      for (int d = 0; d < reads.items[n]->read.tensor->rank; d++) {
        int64_t stride = stride_in(reads.items[n]->read.subscripts[d], index);
        if (stride && has_quotient(&reads, index, stride, reads.items[n])) return stride;
      }
  }
  return 0;
}

Split task_split_axis(Plan *plan, Task *task, Axis axis, int64_t stride, const Symbol *tap) {
  const char *name = axis.symbol->name;
  if (int_is_power_of_two(stride)) class_require_multiple(&plan->class, axis.extent, stride);
  Split split = {axis_create(name, poly_ceil_div_int(axis.extent, stride)),
                 axis_create(text_format(plan->arena, "%s_%s", name, tap->name),
                             poly_int(plan->algebra, stride))};
  const Poly *value =
      poly_add(poly_mul_int(split.position.symbol->poly, stride), split.phase.symbol->poly);
  task->effect = term_when(term_less(plan->terms, value, axis.extent),
                           term_replace_symbol(task->effect, axis.symbol, value));
  AxisList axes = {0};
  for (int i = 0; i < task->axes.count; i++) {
    bool is_split = task->axes.items[i].symbol == axis.symbol;
    LIST_PUSH(plan->arena, &axes, is_split ? split.position : task->axes.items[i]);
    if (is_split) LIST_PUSH(plan->arena, &axes, split.phase);
  }
  task->axes = axes;
  return split;
}

static SplitList split_axes(Plan *plan, Task *task) {
  SplitList splits = {0};
  const AxisList axes = task->axes;
  for (int i = 0; i < axes.count; i++) {
    const Symbol *tap;
    int64_t stride = find_stride(task->effect, axes.items[i].symbol, &tap);
    if (!stride) stride = find_bare_stride(task->effect, tap = axes.items[i].symbol);
    if (stride)
      LIST_PUSH(plan->arena, &splits, task_split_axis(plan, task, axes.items[i], stride, tap));
  }
  if (splits.count) task->effect = term_rewrite(task->effect, with_edges, NULL);
  return splits;
}

// ---- Giving the phases to the filter ----

// Where a sum reads its image: at `position + offset`, and the offset moves by `step` with a tap.
typedef struct {
  const Term *sum;
  int tap;
  int64_t taps, step;
  const Poly *offset;
} Reach;

static const Term *find_image(const Term *sum, Split split) {
  TermList reads = term_find(sum, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (access_dimension(reads.items[i], split.position.symbol) >= 0) return reads.items[i];
  return NULL;
}

static bool find_reach(const Term *sum, Split split, Reach *reach) {
  enum { MOST_TAPS = 64 };
  const Term *image = find_image(sum, split);
  if (!image) return false;
  const Poly *subscript = image->read.subscripts[access_dimension(image, split.position.symbol)];
  *reach = (Reach){sum, .offset = poly_sub(subscript, split.position.symbol->poly)};
  for (; reach->tap < sum->bound.count; reach->tap++) {
    Range range = term_range(sum, reach->tap);
    const Poly *step = poly_coefficient(reach->offset, range.symbol);
    if (step && poly_is_int(step, &reach->step) && reach->step && range_extent(range))
      return poly_is_int(range_extent(range), &reach->taps) && reach->taps <= MOST_TAPS;
  }
  return false;
}

// The least and the greatest offset of any phase's taps, if they are numbers.
static bool find_offsets(Reach reach, Split split, Interval *offsets) {
  Algebra *algebra = reach.offset->algebra;
  *offsets = (Interval){INT32_MAX, INT32_MIN};
  for (int64_t phase = 0; phase <= poly_interval(split.phase.symbol->poly).high; phase++)
    for (int64_t tap = 0; tap < reach.taps; tap++) {
      Table point = {.arena = algebra_arena(algebra)};
      table_put_pointer(&point, split.phase.symbol, poly_int(algebra, phase));
      table_put_pointer(&point, reach.sum->bound.items[reach.tap], poly_int(algebra, tap));
      if (term_is_constant(term_substitute(reach.sum->operands.items[0], &point), 0)) continue;
      int64_t offset;
      if (!poly_is_int(poly_substitute(reach.offset, &point), &offset)) return false;
      *offsets = (Interval){int_min(offsets->low, offset), int_max(offsets->high, offset)};
    }
  return offsets->low <= offsets->high;
}

// Two subscripts of the image that are equal wherever there is a tap.
typedef struct {
  const Poly *old, *new;
  const Symbol *position;
} Moved;

static const Poly *moved_poly(const Poly *poly, const void *context) {
  const Moved *moved = context;
  return poly_uses(poly, moved->position) ? poly_add(poly_sub(poly, moved->old), moved->new) : poly;
}

// A phase that is contiguous in the target is worth further taps, since its results would
// otherwise leave in parts of sectors. Any other is worth none.
static const Term *share_taps(const Term *sum, Split split, bool is_contiguous) {
  Reach reach;
  Interval offsets;
  if (!find_reach(sum, split, &reach) || !find_offsets(reach, split, &offsets)) return sum;
  int64_t count = offsets.high - offsets.low + 1;
  if (count > (is_contiguous ? 2 * reach.taps + 1 : reach.taps)) return sum;
  const Symbol *old = sum->bound.items[reach.tap];
  Axis tap = axis_create(old->name, poly_int(reach.offset->algebra, count));
  const Poly *of_phase = poly_sub(reach.offset, poly_mul_int(old->poly, reach.step));
  const Poly *value = poly_sub(poly_add_int(tap.symbol->poly, offsets.low), of_phase);
  Terms *terms = sum->terms;
  const Term *is_tap =
      term_binary(OP_EQUAL, term_index(terms, poly_mod_int(value, llabs(reach.step))),
                  term_int(terms, TYPE_I64, 0));
  Moved moved = {poly_add(split.position.symbol->poly, reach.offset),
                 poly_add(split.position.symbol->poly, poly_add_int(tap.symbol->poly, offsets.low)),
                 split.position.symbol};
  sum = term_rewrite(sum, change_polys, &(PolyChange){moved_poly, &moved});
  return with_edges(with_tap(sum, reach.tap, tap, poly_div_int(value, reach.step), is_tap), NULL);
}

void task_merge_channels(Plan *plan, Task *task, const Term *image) {
  AxisList channels = {0}, axes = {0};
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    bool stays = term_uses(image, axis.symbol) ||
                 access_is_contiguous(task_store(task)->store.place, axis.symbol);
    AxisList *side = stays ? &axes : &channels;
    LIST_PUSH(plan->arena, side, axis);
  }
  if (channels.count < 2) return;
  Table replacements = {.arena = plan->arena};
  LIST_PUSH(plan->arena, &axes, axes_merge(&channels, &replacements));
  task->axes = axes;
  task->effect = term_substitute(task->effect, &replacements);
}

static void give_phases_to_filter(Plan *plan, Task *task, SplitList splits) {
  Task shared = *task;
  const Term *image = NULL;
  TermList sums = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++) {
    const Term *sum = sums.items[i], *place = task_store(task)->store.place;
    for (int n = 0; n < splits.count && sum->monoid == MONOID_SUM; n++)
      sum = share_taps(sum, splits.items[n],
                       access_is_contiguous(place, splits.items[n].phase.symbol));
    for (int n = 0; n < splits.count && !image; n++) image = find_image(sum, splits.items[n]);
    shared.effect = term_replace(shared.effect, sums.items[i], sum);
  }
  bool is_shared = image && !term_uses(image, splits.items[0].phase.symbol);
  if (!image || (shared.effect == task->effect && !is_shared)) return;
  task_merge_channels(plan, &shared, image);
  if (!contract_wants(plan, &shared)) return;
  *task = shared;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "The phases of the stride in %s are computed as channels of its filter.",
                    task->name);
}

// ---- The whole ----

// Phases that the program spells itself are split only for a contraction.
static void split_task(Task *task, void *context) {
  Plan *plan = context;
  if (!task->effect->has_reduction) return;
  Task split = *task;
  split.effect = term_rewrite(term_rewrite(task->effect, walk_filter, plan), skip_taps, NULL);
  bool has_skipped = split.effect != task->effect;
  SplitList splits = split_axes(plan, &split);
  bool may_rework = splits.count && plan_may(plan, LIBERTY_REWORKING);
  bool is_contraction = may_rework && contract_wants(plan, &split);
  const Task *grouped = may_rework && !is_contraction
                            ? task_split_groups(plan, &split, &(Table){.arena = plan->arena})
                            : NULL;
  if (grouped && (is_contraction = contract_wants(plan, grouped))) split = *grouped;
  if (!has_skipped && !is_contraction) return;
  if (is_contraction) plan->taken |= LIBERTY_REWORKING;
  *task = split;
  if (is_contraction) give_phases_to_filter(plan, task, splits);
}

void split_phases(Plan *plan, const TaskList *tasks) { tasks_visit(tasks, split_task, plan); }
