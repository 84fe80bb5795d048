// A family that would take gigabytes, and whose readers are too wide for a stream, is computed a
// strip at a time. The gradients of a linear layer with cross entropy,
//
//   dZ[t, v] = bf16(exp(Z[t, v] - Lse[t]) - (v == Label[t]))
//   dX[t, e] = sum[v](dZ[t, v] * W[v, e])
//   dW[v, e] = sum[t](dZ[t, v] * X[t, e])
//
// become, for each strip of v,
//
//   dZ_strip[t, v] = that value, with Z computed again
//   dX_total[t, e] += sum[v](dZ_strip[t, v] * W[start + v, e])
//   dW[start + v, e] = sum[t](dZ_strip[t, v] * X[t, e])
#include <math.h>

#include "plan/analysis/work.h"
#include "plan/choose/products/family.h"

static const double LEAST_BYTES = 0x1p32, STRIP_BYTES = 0x1p29;
// Each strip has launches of its own, and all but the last are whole tiles.
enum { MOST_STRIPS = 16, ALIGNMENT = 256 };

// ---- Readers ----

// The task's one read of the family, if that is of the map; or null.
static const Term *find_lone_read(const Family *family, const Task *map, const Task *reader) {
  const Term *found = NULL;
  TermList reads = term_find(reader->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int n = 0; n < family->definitions.count; n++) {
      if (reads.items[i]->read.tensor != task_target(family->definitions.items[n]->task)) continue;
      if (found) return NULL;
      found = reads.items[i];
    }
  return found && found->read.tensor == task_target(map) ? found : NULL;
}

// The sum of floats over just this index, which can be taken in parts; or null.
static const Term *find_sum_over(const Task *reader, const Symbol *index) {
  const Term *found = NULL;
  TermList sums = term_find(reader->effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++) {
    if (!LIST_HAS(&sums.items[i]->bound, index)) continue;
    if (found) return NULL;
    found = sums.items[i];
  }
  return found && found->monoid == MONOID_SUM && found->bound.count == 1 &&
                 type_is_float(found->type) && term_uses_only(found, &reader->axes) &&
                 term_is_safe(found)
             ? found
             : NULL;
}

// The bytes that a reader keeps from strip to strip, or infinity if it cannot take them.
static double carried_bytes(const Family *family, const Task *reader, const Term *read,
                            int dimension) {
  const Symbol *index = poly_as_symbol(read->read.subscripts[dimension]);
  const Poly *extent = read->read.tensor->dims[dimension];
  const Axis *axis = index ? axes_find(&reader->axes, index) : NULL;
  if (axis) return axis->extent == extent ? 0 : INFINITY;
  const Term *sum = index ? find_sum_over(reader, index) : NULL;
  if (!sum || range_extent(term_range(sum, 0)) != extent) return INFINITY;
  Plan *plan = family->plan;
  return type_bytes(sum->type) *
         (double)class_magnitude(&plan->class, axes_points(plan->algebra, &reader->axes));
}

// They all move to the last one's place, so nothing up to there may wait for one.
static bool can_gather(const Family *family, const NodeList *readers) {
  for (int at = readers->items[0]->number; at <= readers->items[readers->count - 1]->number; at++) {
    const Node *node = family->nodes.items[at];
    for (int i = 0; i < node->predecessors.count; i++)
      if (LIST_HAS(readers, node->predecessors.items[i])) return false;
  }
  return true;
}

// The readers that are no folds of the first product. Returns whether all can take strips.
static bool find_readers(const Family *family, Strips *strips) {
  for (int i = 0; i < family->readers.count; i++) {
    const Node *reader = family->readers.items[i];
    bool reads_others = false;
    for (int n = 1; n < family->definitions.count; n++)
      reads_others |= LIST_HAS(&reader->reads, task_target(family->definitions.items[n]->task));
    bool is_product = contract_wants(family->plan, reader->task);
    if (!reads_others && !is_product) continue;
    if (!is_product || !task_defines_target(reader->task) || reader->task->effect->has_check ||
        !find_lone_read(family, strips->map, reader->task))
      return false;
    LIST_PUSH(family->plan->arena, &strips->readers, reader);
  }
  return strips->readers.count && can_gather(family, &strips->readers);
}

// ---- Choosing ----

static double family_bytes(const Family *family, int first) {
  Gauge gauge = {family->plan, .class = &family->plan->class};
  double bytes = 0;
  for (int i = first; i < family->definitions.count; i++)
    bytes += gauge_bytes(&gauge, task_target(family->definitions.items[i]->task));
  return bytes;
}

// An emitted launcher's open sizes are only guesses, which are no reason for so many kernels.
static bool is_huge(const Family *family) {
  Plan *plan = family->plan;
  const Poly *bytes = poly_int(plan->algebra, 0);
  for (int i = 0; i < family->definitions.count; i++) {
    const Tensor *tensor = task_target(family->definitions.items[i]->task);
    bytes = poly_add(
        bytes, poly_mul_int(tensor_elements(plan->algebra, tensor), type_bytes(tensor->type)));
  }
  if ((plan->class.is_broad || plan->class.is_general) && !poly_is_int(bytes, NULL)) return false;
  return poly_is_steady(bytes) && !class_at_most(&plan->class, bytes, (int64_t)LEAST_BYTES);
}

// The dimension along which the readers carry least, if that saves most of the memory; or -1.
static int choose_dimension(const Family *family, const Strips *strips, bool is_pinned) {
  const Tensor *map = task_target(strips->map);
  double least = is_pinned ? INFINITY : family_bytes(family, 0) / 4;
  int best = -1;
  for (int d = 0; d < map->rank; d++) {
    double bytes = 0;
    for (int i = 0; i < strips->readers.count; i++) {
      const Task *reader = strips->readers.items[i]->task;
      bytes += carried_bytes(family, reader, find_lone_read(family, strips->map, reader), d);
    }
    if (bytes >= least ||
        class_at_most(&family->plan->class, map->dims[d], ALIGNMENT * strips->count - 1))
      continue;
    least = bytes;
    best = d;
  }
  return best;
}

Strips family_find_strips(const Family *family) {
  int last = family->definitions.count - 1;
  Strips strips = {.map = family->definitions.items[last]->task};
  const Pin *pin = pins_find(family->pins, strips.map);
  strips.count = pin ? knobs_get(&pin->knobs, KNOB_STRIPS, NULL, 0) : 2;
  if (!strips.count || !find_readers(family, &strips) || (!pin && !is_huge(family)))
    return (Strips){0};
  for (int i = 0; i < strips.readers.count; i++)
    if (pins_find(family->pins, strips.readers.items[i]->task)) return (Strips){0};
  while (!pin && strips.count < MOST_STRIPS &&
         strips.count * STRIP_BYTES < family_bytes(family, last))
    strips.count *= 2;
  strips.dimension = choose_dimension(family, &strips, pin != NULL);
  return strips.dimension < 0 ? (Strips){0} : strips;
}

// ---- Rewriting ----

typedef struct {
  const Family *family;
  TaskList *tasks;
  int dimension;
  const Poly *start, *length;
  bool is_first, is_last;
  Tensor *tensor;
} Strip;

static void add_task(const Strip *strip, const Task *model, const char *name, AxisList axes,
                     const Term *effect) {
  Task *task = plan_add_task(strip->family->plan, name, model->span);
  task->axes = axes;
  task->effect = effect;
  task->precision = model->precision;
  LIST_PUSH(strip->family->plan->arena, strip->tasks, task);
}

// Adds the task with one of its axes cut to the strip. Its name is the compiler's, so that a
// schedule's line for it is only stale at sizes that cut another axis.
static void add_cut_task(const Strip *strip, const Task *task, const Symbol *index,
                         const Term *effect) {
  const char *name = text_format(term_arena(effect), "%s_strip", task->name);
  Axis cut = axis_create(index->name, strip->length);
  AxisList axes = {0};
  for (int i = 0; i < task->axes.count; i++)
    LIST_PUSH(term_arena(effect), &axes,
              task->axes.items[i].symbol == index ? cut : task->axes.items[i]);
  add_task(strip, task, name, axes,
           term_replace_symbol(effect, index, poly_add(cut.symbol->poly, strip->start)));
}

// The strip's element in place of the map's.
static const Term *within_strip(const Strip *strip, const Term *access) {
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < strip->tensor->rank; d++) subscripts[d] = access->read.subscripts[d];
  subscripts[strip->dimension] = poly_sub(subscripts[strip->dimension], strip->start);
  return term_read(access->terms, strip->tensor, subscripts);
}

static Tensor *add_tensor(const Family *family, const char *name, const char *suffix, Type type,
                          const Poly *const *dims, int rank) {
  Plan *plan = family->plan;
  Tensor *tensor =
      plan_add_tensor(plan, text_format(plan->arena, "%s_%s", name, suffix), type, dims, rank);
  tensor->loop = family->loop;
  return tensor;
}

// All the strips share one buffer, with room for the last and longest in whole tiles.
static Tensor *add_buffer(const Family *family, const Strips *strips, const Poly *longest) {
  const Tensor *whole = task_target(strips->map);
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < whole->rank; d++) dims[d] = whole->dims[d];
  dims[strips->dimension] = poly_mul_int(poly_ceil_div_int(longest, ALIGNMENT), ALIGNMENT);
  return add_tensor(family, strips->map->name, "strip", whole->type, dims, whole->rank);
}

static void add_map(const Strip *strip, const Task *map) {
  const Term *place = map->effect->store.place;
  add_cut_task(strip, map, poly_as_symbol(place->read.subscripts[strip->dimension]),
               term_store(within_strip(strip, place),
                          family_expand(strip->family, map->effect->operands.items[0])));
}

// `total` is the place of the sum so far, once there is one.
static void add_sum(const Strip *strip, const Task *reader, const Term *read, const Term **total) {
  Terms *terms = read->terms;
  const Symbol *index = poly_as_symbol(read->read.subscripts[strip->dimension]);
  const Term *sum = find_sum_over(reader, index), *place = reader->effect->store.place;
  Range range =
      range_create(index->name, term_int(terms, TYPE_I64, 0), term_index(terms, strip->length));
  const Term *body = term_replace(sum->operands.items[0], read, within_strip(strip, read));
  const Term *value =
      term_reduce(MONOID_SUM, LIST_OF(RangeList, Range, range),
                  term_replace_symbol(body, index, poly_add(range.symbol->poly, strip->start)));
  const Tensor *target = place->read.tensor;
  if (strip->is_first)
    *total = term_read(
        terms,
        add_tensor(strip->family, reader->name, "total", sum->type, target->dims, target->rank),
        place->read.subscripts);
  else
    value = term_binary(OP_ADD, *total, value);
  add_task(strip, reader, (*total)->read.tensor->name, reader->axes,
           strip->is_last ? term_replace(reader->effect, sum, value) : term_store(*total, value));
}

static void add_reader(const Strip *strip, const Task *reader, const Term *read,
                       const Term **total) {
  const Symbol *index = poly_as_symbol(read->read.subscripts[strip->dimension]);
  if (axes_find(&reader->axes, index))
    add_cut_task(strip, reader, index,
                 term_replace(reader->effect, read, within_strip(strip, read)));
  else
    add_sum(strip, reader, read, total);
}

static void note_strips(const Family *family, const Strips *strips) {
  Plan *plan = family->plan;
  Pin *pin = pins_find(family->pins, strips->map);
  if (pin) pin->refusal = NULL;
  if (pin) pin->is_honoured = true;
  LIST_PUSH(plan->arena, &plan->placements,
            (Placement){strips->map->name, strips->map->ordinal,
                        .reason = text_format(plan->arena, "it has %d strips", strips->count),
                        .strips = strips->count});
}

void add_strips(const Family *family, const Strips *strips, TaskList *tasks) {
  note_strips(family, strips);
  const Poly *extent = task_target(strips->map)->dims[strips->dimension];
  const Poly *length =
      poly_mul_int(poly_div_int(extent, (int64_t)ALIGNMENT * strips->count), ALIGNMENT);
  const Term **totals = NEW_ARRAY(family->plan->arena, const Term *, strips->readers.count);
  const Poly *longest = poly_sub(extent, poly_mul_int(length, strips->count - 1));
  Tensor *buffer = add_buffer(family, strips, longest);
  for (int n = 0; n < strips->count; n++) {
    const Poly *start = poly_mul_int(length, n);
    bool is_last = n == strips->count - 1;
    Strip strip = {family,
                   tasks,
                   strips->dimension,
                   start,
                   is_last ? longest : length,
                   .is_first = n == 0,
                   .is_last = is_last,
                   .tensor = buffer};
    add_map(&strip, strips->map);
    for (int i = 0; i < strips->readers.count; i++) {
      const Task *reader = strips->readers.items[i]->task;
      add_reader(&strip, reader, find_lone_read(family, strips->map, reader), &totals[i]);
    }
  }
}
