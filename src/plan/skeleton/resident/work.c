// Describes each step in numbers: which axes each operation and access depends on, and how far an
// access moves along them.
#include <math.h>
#include <stdlib.h>

#include "plan/skeleton/resident/draft.h"

// A step that only data or an open size gives. It is odd, as such steps spread over the banks.
enum { UNKNOWN_STRIDE = 1025 };

typedef struct {
  Draft *draft;
  const Task *loop; // the innermost around the step, or null
  const Counter *counter;
  StepWork work;
} Describer;

static int find_axis(const ResidentStep *step, const Symbol *symbol) {
  for (int a = 0; a < step->axes.count; a++)
    if (step->axes.items[a].symbol == symbol) return a;
  return -1;
}

static bool axis_uses(const StepAxis *axis, const Symbol *symbol) {
  return poly_uses(axis->origin, symbol) || poly_uses(axis->start, symbol) ||
         poly_uses(axis->end, symbol);
}

// A reduced axis brings with it those that move its ends.
static AxisSet close_axes(const ResidentStep *step, AxisSet axes) {
  AxisSet closed = axes;
  for (int a = 0; a < step->axes.count; a++)
    for (int n = 0; axes >> a & 1 && n < step->axes.count; n++)
      closed |= (AxisSet)axis_uses(&step->axes.items[a], step->axes.items[n].symbol) << n;
  return closed == axes ? axes : close_axes(step, closed);
}

// Whether the index has one value for a whole block, throughout a step.
static bool is_uniform(const ResidentPlan *resident, const Symbol *symbol) {
  for (int i = 0; i < resident->cuts.count; i++)
    if (resident->cuts.items[i].block == symbol) return true;
  return symbol_is_host(symbol) || LIST_HAS(&resident->turns, symbol);
}

// Returns how often a thread's own loops evaluate the term, for each point of `axes`.
static double count_repeats(const Describer *describer, const Term *term, AxisSet *axes) {
  SymbolList indices = counter_indices(describer->counter, &term->symbols);
  double repeats = 1;
  *axes = 0;
  for (int i = 0; i < indices.count; i++) {
    int axis = find_axis(describer->work.step, indices.items[i]);
    if (axis >= 0)
      *axes |= 1U << axis;
    else if (!is_uniform(describer->draft->resident, indices.items[i]))
      repeats *= counter_trips(describer->counter, indices.items[i]);
  }
  *axes = close_axes(describer->work.step, *axes);
  return repeats;
}

static void add_operations(Describer *describer, const Term *part) {
  StepOperations added;
  added.instructions =
      count_repeats(describer, part, &added.axes) * counter_instructions(describer->counter, part);
  StepWork *work = &describer->work;
  for (int i = 0; i < work->operations.count; i++) {
    if (work->operations.items[i].axes != added.axes) continue;
    work->operations.items[i].instructions += added.instructions;
    return;
  }
  LIST_PUSH(describer->draft->plan->arena, &work->operations, added);
}

// ---- Accesses ----

// Whether the step's axes alone say which element or value it is.
static bool is_operand(const Describer *describer, const Term *read) {
  const Draft *draft = describer->draft;
  for (int i = 0; i < read->symbols.count; i++)
    if (find_axis(describer->work.step, read->symbols.items[i]) < 0 &&
        !is_uniform(draft->resident, read->symbols.items[i]))
      return false;
  for (int i = 0; i < draft->parts.count; i++)
    if (draft->parts.items[i].read == read) return false;
  return true;
}

static bool is_input(const Draft *draft, const Tensor *tensor) {
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    if (home->tensor == tensor || home->copy == tensor) return !home->is_written;
  }
  return false;
}

static Fetch find_earliest(const Describer *describer, const StepAccess *access) {
  if (!describer->loop || !access->is_operand ||
      !is_input(describer->draft, access->place->read.tensor))
    return FETCH_IN_STEP;
  const ResidentStep *step = describer->work.step;
  bool moves = term_uses(access->place, describer->loop->counter);
  for (int a = 0; a < step->axes.count; a++)
    moves |= access->axes >> a & 1 && axis_uses(&step->axes.items[a], describer->loop->counter);
  return !moves ? FETCH_ONCE : access->is_on_chip ? FETCH_IN_STEP : FETCH_AHEAD;
}

static int64_t find_stride(const Term *access, const Symbol *index) {
  const Poly *step = access_step(access, index);
  int64_t stride;
  return step && poly_is_known(step, &stride) && stride ? llabs(stride) : UNKNOWN_STRIDE;
}

static void add_access(Describer *describer, const Term *place, bool is_store) {
  const MeasuredResident *measured = &MEASURED.resident;
  const Draft *draft = describer->draft;
  StepWork *work = &describer->work;
  StepAccess access = {place, .is_on_chip = LIST_HAS(&draft->resident->on_chip, place->read.tensor),
                       .is_operand = !is_store && is_operand(describer, place)};
  access.repeats = count_repeats(describer, place, &access.axes);
  for (int a = 0; a < work->step->axes.count; a++)
    access.strides[a] = find_stride(place, work->step->axes.items[a].symbol);
  access.earliest = find_earliest(describer, &access);
  if (!is_store && !access.is_operand)
    work->load_seconds =
        fmax(work->load_seconds,
             (access.is_on_chip ? measured->shared_seconds : measured->cached_seconds) *
                 ceil(access.repeats / measured->looped_loads));
  LIST_PUSH(draft->plan->arena, &work->accesses, access);
}

// ---- Shared values ----

// Whether it can be computed from the operands alone, even where there is no point.
static bool is_pure(const Describer *describer, const Term *term) {
  if (term->is_effect || term->has_check || term->has_reduction) return false;
  TermList parts = term_subterms(term);
  for (int i = 0; i < parts.count; i++)
    if (parts.items[i]->kind == TERM_BIND || !is_operand(describer, parts.items[i])) return false;
  return true;
}

static void add_values(Describer *describer, const Term *parent, TermList *seen) {
  Arena *arena = describer->draft->plan->arena;
  AxisSet around, axes;
  count_repeats(describer, parent, &around);
  for (int i = 0; i < parent->operands.count; i++) {
    const Term *value = parent->operands.items[i];
    count_repeats(describer, value, &axes);
    if (axes == around || LIST_HAS(seen, value) ||
        term_cost(value) < MEASURED.resident.dear_value || !is_pure(describer, value))
      continue;
    LIST_PUSH(arena, seen, value);
    LIST_PUSH(arena, &describer->work.values, (SharedValue){value, axes});
  }
}

// ---- Steps ----

// Neighbouring threads follow the access that has the most axes, or of several the one off the
// chip.
static void order_axes(const Draft *draft, ResidentStep *step) {
  TermList accesses = term_find(step->effect, TERM_READ);
  LIST_DETACH(&accesses);
  LIST_PUSH(draft->plan->arena, &accesses, effect_store(step->effect)->store.place);
  const Term *leader = NULL;
  for (int i = 0, most = -1; i < accesses.count; i++) {
    int weight = !LIST_HAS(&draft->resident->on_chip, accesses.items[i]->read.tensor);
    for (int a = 0; a < step->axes.count; a++)
      if (step->axes.items[a].span > 1)
        weight += 2 * term_uses(accesses.items[i], step->axes.items[a].symbol);
    if (weight >= most) leader = accesses.items[i], most = weight;
  }
  StepAxis *axes = step->axes.items;
  for (int i = 1; i < step->axes.count; i++) {
    StepAxis axis = axes[i];
    int n = i;
    for (; n && find_stride(leader, axis.symbol) <= find_stride(leader, axes[n - 1].symbol); n--)
      axes[n] = axes[n - 1];
    axes[n] = axis;
  }
}

// A sum of products of two reads, each along all of its ranges.
static bool adds_zeros(const Term *reduction) {
  const Term *factors[2];
  if (reduction->monoid != MONOID_SUM || !term_as_product(reduction->operands.items[0], factors))
    return false;
  for (int i = 0; i < 2; i++) {
    const Term *read = factors[i]->kind == TERM_CAST ? factors[i]->operands.items[0] : factors[i];
    for (int n = 0; n < reduction->bound.count; n++)
      if (read->kind != TERM_READ || !term_uses(read, reduction->bound.items[n])) return false;
  }
  return true;
}

static StepWork describe(Draft *draft, ResidentStep *step, const Task *loop, double runs) {
  order_axes(draft, step);
  TermList parts = term_subterms(step->effect);
  Describer describer = {
      draft, loop, counter_create(&draft->gauge, &parts), {step, runs, .load_seconds = 0}};
  for (int a = 0; a < step->axes.count; a++)
    describer.work.means[a] = fmax(gauge_extent(&draft->gauge, step->axes.items[a].reach), 1);
  TermList seen = {0};
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    add_values(&describer, part, &seen);
    if (part->kind == TERM_READ)
      add_access(&describer, part, false);
    else if (part->kind == TERM_STORE)
      add_access(&describer, part->store.place, true);
    else if (part != step->reduction)
      add_operations(&describer, part);
  }
  step->is_pure = step->reduction && is_pure(&describer, step->reduction->operands.items[0]);
  step->adds_zeros = step->is_pure && adds_zeros(step->reduction);
  return describer.work;
}

static void describe_block(Draft *draft, const ResidentSteps *steps, const Task *loop, double runs,
                           StepWorks *works) {
  for (int i = 0; i < steps->count; i++) {
    ResidentStep *step = steps->items[i];
    if (step->loop)
      describe_block(draft, &step->body, step->loop,
                     runs * gauge_trips(&draft->gauge, step->loop->counter), works);
    else
      LIST_PUSH(draft->plan->arena, works, describe(draft, step, loop, runs));
  }
}

static double count_points(const StepWork *work) {
  double points = work->runs;
  for (int a = 0; a < work->step->axes.count; a++) points *= work->means[a];
  return points;
}

StepWorks describe_steps(Draft *draft) {
  StepWorks works = {0};
  describe_block(draft, &draft->resident->steps, NULL, 1, &works);
  for (int i = 1; i < works.count; i++) {
    StepWork work = works.items[i];
    int n = i;
    for (; n && count_points(&work) > count_points(&works.items[n - 1]); n--)
      works.items[n] = works.items[n - 1];
    works.items[n] = work;
  }
  return works;
}
