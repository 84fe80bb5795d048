#include "plan/choose/products/cuts.h"

#include "plan/analysis/work.h"

static const double LEAST_BYTES = 0x1p32;

// ---- What can be cut ----

// The sum of floats over this index, if the task always takes it; or null.
static const Term *find_sum_over(const Task *task, const Symbol *index) {
  const Term *found = NULL;
  TermList sums = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < sums.count; i++) {
    if (!LIST_HAS(&sums.items[i]->bound, index)) continue;
    if (found) return NULL;
    found = sums.items[i];
  }
  TermList certain = term_certain_subterms(task->effect);
  return found && found->monoid == MONOID_SUM && type_is_float(found->type) &&
                 term_uses_only(found, &task->axes) &&
                 (term_is_safe(found) || LIST_HAS(&certain, found))
             ? found
             : NULL;
}

bool task_can_be_cut(const Task *task, const Symbol *index, const Poly *extent) {
  const Axis *axis = index ? axes_find(&task->axes, index) : NULL;
  if (axis) return axis->extent == extent;
  const Term *sum = index ? find_sum_over(task, index) : NULL;
  for (int i = 0; sum && i < sum->bound.count; i++) {
    const Poly *own = range_extent(term_range(sum, i));
    if (!own || (sum->bound.items[i] == index && own != extent)) return false;
  }
  return sum != NULL;
}

double cut_carried_bytes(Plan *plan, Cut cut) {
  if (axes_find(&cut.task->axes, cut.index)) return 0;
  return type_bytes(find_sum_over(cut.task, cut.index)->type) *
         (double)class_magnitude(&plan->class, axes_points(plan->algebra, &cut.task->axes));
}

double family_bytes(const Family *family, int first) {
  Gauge gauge = {family->plan, .class = &family->plan->class};
  double bytes = 0;
  for (int i = first; i < family->definitions.count; i++)
    bytes += gauge_bytes(&gauge, task_target(family->definitions.items[i]->task));
  return bytes;
}

// An emitted launcher's open sizes are only guesses, which are no reason for so many kernels.
bool family_is_huge(const Family *family) {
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

// ---- Buffers ----

// What stands for a cut's target: a strip of it, or its sum so far.
typedef struct {
  Tensor *tensor;
  int dimension; // that is cut, or -1
} Buffer;

typedef struct {
  const Family *family;
  const Cuts *cuts;
  TaskList *tasks;
  Table buffers; // by target
  int number;
  const Poly *start, *length;
} Strip;

static const Poly *strip_start(const Cuts *cuts, int number) {
  if (number == cuts->count) return cuts->extent;
  const Poly *granules = poly_mul_int(poly_div_int(cuts->extent, cuts->granule), number);
  return poly_mul_int(poly_div_int(granules, cuts->count), cuts->granule);
}

static const Poly *rounded_up(const Poly *extent, int multiple) {
  return poly_mul_int(poly_ceil_div_int(extent, multiple), multiple);
}

// All the strips share it. The last of them is the longest, and each row starts on a cache line.
static Buffer *create_buffer(const Strip *strip, Cut cut) {
  Plan *plan = strip->family->plan;
  const Cuts *cuts = strip->cuts;
  const Term *place = cut.task->effect->store.place;
  const Tensor *target = place->read.tensor;
  Buffer *buffer = NEW(plan->arena, Buffer);
  buffer->dimension = -1;
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < target->rank; d++) {
    dims[d] = target->dims[d];
    if (place->read.subscripts[d] != cut.index->poly) continue;
    buffer->dimension = d;
    dims[d] = poly_sub(cuts->extent, strip_start(cuts, cuts->count - 1));
  }
  bool is_total = buffer->dimension < 0;
  Type type = is_total ? find_sum_over(cut.task, cut.index)->type : target->type;
  if (!is_total)
    dims[target->rank - 1] =
        rounded_up(dims[target->rank - 1], CACHE_LINE_BYTES / type_bytes(type));
  const char *name =
      text_format(plan->arena, "%s_%s", cut.task->name, is_total ? "total" : "strip");
  buffer->tensor = plan_add_tensor(plan, name, type, dims, target->rank);
  buffer->tensor->loop = strip->family->loop;
  return buffer;
}

static const Term *access_strip(const Strip *strip, const Term *access) {
  const Buffer *buffer = table_get_pointer(&strip->buffers, access->read.tensor);
  if (!buffer || buffer->dimension < 0) return access;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < buffer->tensor->rank; d++) subscripts[d] = access->read.subscripts[d];
  subscripts[buffer->dimension] = poly_sub(subscripts[buffer->dimension], strip->start);
  return term_read(access->terms, buffer->tensor, subscripts);
}

static const Term *use_strips(const Term *term, void *strip) {
  if (term->kind == TERM_READ) return access_strip(strip, term);
  if (term->kind != TERM_STORE) return term;
  return term_store(access_strip(strip, term->store.place), term->operands.items[0]);
}

// ---- One strip ----

// The term, with `own` running over the strip in place of the index.
static const Term *within_strip(Strip *strip, const Term *term, const Symbol *index,
                                const Symbol *own) {
  return term_rewrite(term_replace_symbol(term, index, poly_add(own->poly, strip->start)),
                      use_strips, strip);
}

static void add_task(const Strip *strip, const Task *model, const char *name, AxisList axes,
                     const Term *effect) {
  Task *task = plan_add_task(strip->family->plan, name, model->span);
  task->axes = axes;
  task->effect = effect;
  task->precision = model->precision;
  LIST_PUSH(strip->family->plan->arena, strip->tasks, task);
}

// Its name is the compiler's, so that a schedule's line for it is only stale at sizes that cut
// another axis.
static void add_part(Strip *strip, Cut cut) {
  Arena *arena = strip->family->plan->arena;
  const Task *task = cut.task;
  Axis own = axis_create(cut.index->name, strip->length);
  AxisList axes = {0};
  for (int i = 0; i < task->axes.count; i++)
    LIST_PUSH(arena, &axes, task->axes.items[i].symbol == cut.index ? own : task->axes.items[i]);
  add_task(strip, task, text_format(arena, "%s_strip", task->name), axes,
           within_strip(strip, task->effect, cut.index, own.symbol));
}

static const Term *sum_within_strip(Strip *strip, const Term *sum, const Symbol *index) {
  Terms *terms = sum->terms;
  Range own =
      range_create(index->name, term_int(terms, TYPE_I64, 0), term_index(terms, strip->length));
  RangeList ranges = term_ranges(sum);
  for (int i = 0; i < ranges.count; i++)
    if (ranges.items[i].symbol == index) ranges.items[i] = own;
  return term_reduce(MONOID_SUM, ranges,
                     within_strip(strip, sum->operands.items[0], index, own.symbol));
}

static void add_sum(Strip *strip, Cut cut) {
  const Task *task = cut.task;
  const Term *sum = find_sum_over(task, cut.index);
  const Buffer *buffer = table_get_pointer(&strip->buffers, task_target(task));
  const Term *total =
      term_read(sum->terms, buffer->tensor, task->effect->store.place->read.subscripts);
  const Term *value = sum_within_strip(strip, sum, cut.index);
  if (strip->number > 0) value = term_binary(OP_ADD, total, value);
  bool is_last = strip->number == strip->cuts->count - 1;
  add_task(strip, task, buffer->tensor->name, task->axes,
           is_last ? term_replace(task->effect, sum, value) : term_store(total, value));
}

// ---- All of them ----

static void note_strips(const Family *family, const Task *named, int count) {
  Plan *plan = family->plan;
  Pin *pin = pins_find(family->pins, named);
  if (pin) pin->refusal = NULL;
  if (pin) pin->is_honoured = true;
  LIST_PUSH(plan->arena, &plan->placements,
            (Placement){named->name, named->ordinal,
                        .reason = text_format(plan->arena, "it has %d strips", count),
                        .strips = count});
}

void add_cuts(const Family *family, const Cuts *cuts, const Task *named, TaskList *tasks) {
  note_strips(family, named, cuts->count);
  Strip strip = {family, cuts, tasks, .buffers.arena = family->plan->arena};
  for (int i = 0; i < cuts->list.count; i++) {
    Cut cut = cuts->list.items[i];
    if (cut.is_passed || !axes_find(&cut.task->axes, cut.index))
      table_put_pointer(&strip.buffers, task_target(cut.task), create_buffer(&strip, cut));
  }
  for (; strip.number < cuts->count; strip.number++) {
    strip.start = strip_start(cuts, strip.number);
    strip.length = poly_sub(strip_start(cuts, strip.number + 1), strip.start);
    for (int i = 0; i < cuts->list.count; i++) {
      Cut cut = cuts->list.items[i];
      (axes_find(&cut.task->axes, cut.index) ? add_part : add_sum)(&strip, cut);
    }
  }
}
