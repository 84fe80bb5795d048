// A long linear recurrence, `y = a(t) * y + b(t)`, is cut into chunks that run side by side:
//
//   head      the first few steps, as written, which settle any `?? 0`
//   compose   a thread for each chunk finds the factor and the offset of all its steps, in f64
//   combine   a thread for each series takes the state from chunk to chunk
//   rerun     a thread for each chunk runs the statements, from its true starting state
//   tail      the steps that fill no chunk, as written; there is one at least
//
// Factors that grow cannot be trusted: `y = 2 * y - 1` stays at 1, but its factor and offset cancel
// and then overflow. A series that grows so, or is not finite, finds its starts step by step.
#include <math.h>

#include "base/integer.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/rewrite/loops/recurrence.h"

enum { HEAD_STEPS = 32, SHORTEST_CHUNK = 32 };

typedef struct {
  Plan *plan;
  const Recurrence *recurrence;
  TaskList *tasks;
  const Poly *first, *length; // the first step of the first chunk, and the steps in each
  Axis chunk;
  AxisList axes;                      // the chunk, and then the series
  const Term *factor, *offset, *gain; // of a chunk; the gain is the most that a stretch of it has
  const Term *start;                  // a chunk's state
} Chunker;

// ---- Making tasks ----

// An element of a new tensor over the axes.
static const Term *add_place(const Chunker *chunker, const char *role, Type type,
                             const AxisList *axes) {
  Plan *plan = chunker->plan;
  const Poly *dims[MAX_RANK], *subscripts[MAX_RANK];
  for (int d = 0; d < axes->count; d++) {
    dims[d] = axes->items[d].extent;
    subscripts[d] = axes->items[d].symbol->poly;
  }
  const char *name =
      text_format(plan->arena, "%s_%s", chunker->recurrence->state->read.tensor->name, role);
  return term_read(plan->terms, plan_add_tensor(plan, name, type, dims, axes->count), subscripts);
}

// A store to one of the program's arrays takes a `role` into its name, so that no schedule takes it
// for the statement as written.
static void add_store(const Chunker *chunker, TaskList *tasks, const char *role,
                      const AxisList *axes, const Term *place, const Term *value) {
  Plan *plan = chunker->plan;
  const char *name = place->read.tensor->name;
  if (role) name = plan_unique_name(plan, text_format(plan->arena, "%s_%s", name, role));
  Task *task = plan_add_task(plan, name, loop_last_statement(chunker->recurrence->loop)->span);
  Table own = {.arena = plan->arena};
  for (int i = 0; i < axes->count; i++) {
    Axis axis = axis_create(axes->items[i].symbol->name, axes->items[i].extent);
    LIST_PUSH(plan->arena, &task->axes, axis);
    table_put_pointer(&own, axes->items[i].symbol, axis.symbol->poly);
  }
  task->effect = term_substitute(term_store(place, value), &own);
  LIST_PUSH(plan->arena, tasks, task);
}

// All share the written loop's variable, so those that nest must run within a kernel.
static Task *add_loop(const Chunker *chunker, TaskList *tasks, const Poly *start, const Poly *end) {
  Plan *plan = chunker->plan;
  const Task *written = chunker->recurrence->loop;
  Symbol counter = {SYMBOL_VAR, written->counter->name, .low = start, .high = poly_add_int(end, -1),
                    .var = written->counter->var};
  Task *loop = NEW(plan->arena, Task);
  *loop = (Task){written->name,
                 .span = written->span,
                 .counter = symbol_create(plan->algebra, counter),
                 .start = start,
                 .end = end,
                 .trips = poly_sub(end, start)};
  LIST_PUSH(plan->arena, tasks, loop);
  return loop;
}

static Task *add_counted_loop(const Chunker *chunker, TaskList *tasks, const Poly *trips) {
  return add_loop(chunker, tasks, poly_int(trips->algebra, 0), trips);
}

static const Term *at_step(const Chunker *chunker, const Term *term, const Poly *step) {
  return term_replace_symbol(term, chunker->recurrence->loop->counter, step);
}

static const Term *at_chunk(const Chunker *chunker, const Term *term, const Poly *chunk) {
  return term_replace_symbol(term, chunker->chunk.symbol, chunk);
}

static const Poly *chunk_start(const Chunker *chunker, const Poly *chunk) {
  return poly_add(chunker->first, poly_mul(chunk, chunker->length));
}

static const Term *multiply_add(const Term *factor, const Term *value, const Term *offset) {
  return term_binary(OP_ADD, term_binary(OP_MUL, factor, value), offset);
}

// ---- The passes ----

static void run_as_written(const Chunker *chunker, const char *role, const Poly *start,
                           const Poly *end) {
  const Recurrence *recurrence = chunker->recurrence;
  Task *loop = add_loop(chunker, chunker->tasks, start, end);
  for (int i = 0; i < recurrence->stores.count; i++) {
    const Term *store = at_step(chunker, recurrence->stores.items[i], loop->counter->poly);
    store->store.place->read.tensor->loop = NULL; // the head and the tail share it
    add_store(chunker, &loop->body, role, &recurrence->series, store->store.place,
              store->operands.items[0]);
  }
}

static void compose_chunks(Chunker *chunker) {
  const AxisList *axes = &chunker->axes;
  Terms *terms = chunker->plan->terms;
  const Term *one = term_int(terms, TYPE_F64, 1), *rough_one = term_int(terms, TYPE_F32, 1);
  const Term *factor = chunker->factor = add_place(chunker, "factor", TYPE_F64, axes);
  const Term *offset = chunker->offset = add_place(chunker, "offset", TYPE_F64, axes);
  const Term *gain = chunker->gain = add_place(chunker, "gain", TYPE_F32, axes);
  const Term *rise = add_place(chunker, "rise", TYPE_F32, axes);
  add_store(chunker, chunker->tasks, NULL, axes, factor, one);
  add_store(chunker, chunker->tasks, NULL, axes, offset, term_int(terms, TYPE_F64, 0));
  add_store(chunker, chunker->tasks, NULL, axes, rise, rough_one);
  add_store(chunker, chunker->tasks, NULL, axes, gain, rough_one);

  Task *loop = add_counted_loop(chunker, chunker->tasks, chunker->length);
  const Poly *step =
      poly_add(chunk_start(chunker, chunker->chunk.symbol->poly), loop->counter->poly);
  const Term *a = at_step(chunker, chunker->recurrence->step.factor, step);
  const Term *b = at_step(chunker, chunker->recurrence->step.offset, step);
  const Term *risen = term_binary(OP_MUL, rise, term_unary(OP_ABS, term_cast(a, TYPE_F32)));
  add_store(chunker, &loop->body, NULL, axes, factor, term_binary(OP_MUL, a, factor));
  add_store(chunker, &loop->body, NULL, axes, offset, multiply_add(a, offset, b));
  add_store(chunker, &loop->body, NULL, axes, rise, term_binary(OP_MAX, risen, rough_one));
  add_store(chunker, &loop->body, NULL, axes, gain, term_binary(OP_MAX, gain, rise));
}

static const Term *state_after_head(const Chunker *chunker) {
  return at_step(chunker, chunker->recurrence->state, poly_add_int(chunker->first, -1));
}

// Returns whether each series must find its starts again.
static const Term *combine_chunks(const Chunker *chunker) {
  // An error of f64 that is magnified so much is still small in the state's type.
  enum { MOST_GAIN_F32 = 1 << 24, MOST_GAIN_F64 = 1 << 8 };
  const AxisList *series = &chunker->recurrence->series;
  Terms *terms = chunker->plan->terms;
  Type type = chunker->start->type;
  const Term *carry = add_place(chunker, "carry", TYPE_F64, series);
  const Term *growth = add_place(chunker, "growth", TYPE_F32, series);
  const Term *peak = add_place(chunker, "peak", TYPE_F32, series);
  add_store(chunker, chunker->tasks, NULL, series, carry,
            term_cast(state_after_head(chunker), TYPE_F64));
  add_store(chunker, chunker->tasks, NULL, series, growth, term_int(terms, TYPE_F32, 1));
  add_store(chunker, chunker->tasks, NULL, series, peak, term_int(terms, TYPE_F32, 1));

  Task *loop = add_counted_loop(chunker, chunker->tasks, chunker->chunk.extent);
  const Poly *chunk = loop->counter->poly;
  const Term *factor = at_chunk(chunker, chunker->factor, chunk);
  const Term *gain = at_chunk(chunker, chunker->gain, chunk);
  const Term *grown = term_binary(OP_MUL, growth, term_unary(OP_ABS, term_cast(factor, TYPE_F32)));
  add_store(chunker, &loop->body, NULL, series, at_chunk(chunker, chunker->start, chunk),
            term_cast(carry, type));
  add_store(chunker, &loop->body, NULL, series, carry,
            multiply_add(factor, carry, at_chunk(chunker, chunker->offset, chunk)));
  add_store(chunker, &loop->body, NULL, series, peak,
            term_binary(OP_MAX, peak, term_binary(OP_MUL, growth, gain)));
  add_store(chunker, &loop->body, NULL, series, growth, term_binary(OP_MAX, grown, gain));

  const Term *most = term_int(terms, TYPE_F32, type == TYPE_F32 ? MOST_GAIN_F32 : MOST_GAIN_F64);
  const Term *is_wild = term_unary(OP_NOT, term_binary(OP_LESS_EQUAL, peak, most));
  return term_binary(
      OP_OR, is_wild,
      term_binary(OP_OR, term_unary(OP_IS_NAN, carry), term_unary(OP_IS_INF, carry)));
}

static void mark_as_fallback(Task *task, void *context) {
  (void)context;
  task->is_fallback = true;
}

// A `while` of one iteration at most, which costs nothing where it is not needed.
static void walk_chunks(const Chunker *chunker, const Term *is_needed) {
  const Recurrence *recurrence = chunker->recurrence;
  const AxisList *series = &recurrence->series;
  Plan *plan = chunker->plan;
  const Term *walks = add_place(chunker, "walks", TYPE_BOOL, series);
  const Term *state = add_place(chunker, "walked", chunker->start->type, series);
  walks->read.tensor->ends_loop = true;
  add_store(chunker, chunker->tasks, NULL, series, state, state_after_head(chunker));
  add_store(chunker, chunker->tasks, NULL, series, walks, is_needed);

  Task *once = add_counted_loop(chunker, chunker->tasks, poly_int(plan->algebra, 1));
  once->goes_on = walks->read.tensor;
  Task *chunks = add_counted_loop(chunker, &once->body, chunker->chunk.extent);
  const Poly *chunk = chunks->counter->poly;
  add_store(chunker, &chunks->body, NULL, series, at_chunk(chunker, chunker->start, chunk), state);
  Task *steps = add_counted_loop(chunker, &chunks->body, chunker->length);
  add_store(chunker, &steps->body, NULL, series, state,
            at_step(chunker, term_replace(recurrence->next, recurrence->previous, state),
                    poly_add(chunk_start(chunker, chunk), steps->counter->poly)));
  add_store(chunker, &once->body, NULL, series, walks, term_int(plan->terms, TYPE_BOOL, false));
  once->is_fallback = true;
  tasks_visit(&once->body, mark_as_fallback, NULL);
}

// Each statement's value goes to a temporary of the chunk. Returns the state that a chunk ends in.
static const Term *rerun_chunks(const Chunker *chunker) {
  const Recurrence *recurrence = chunker->recurrence;
  const AxisList *axes = &chunker->axes;
  const Term *state = add_place(chunker, "state", chunker->start->type, axes);
  add_store(chunker, chunker->tasks, NULL, axes, state, chunker->start);

  Task *loop = add_counted_loop(chunker, chunker->tasks, chunker->length);
  const Poly *step =
      poly_add(chunk_start(chunker, chunker->chunk.symbol->poly), loop->counter->poly);
  Table values = {.arena = chunker->plan->arena};
  table_put_pointer(&values, recurrence->previous, state);
  for (int i = 0; i < recurrence->stores.count; i++) {
    const Term *store = recurrence->stores.items[i], *place = store->store.place;
    const Term *value = add_place(chunker, "value", place->type, axes);
    value->read.tensor->loop = loop->counter;
    add_store(chunker, &loop->body, NULL, axes, value,
              at_step(chunker, term_with_values(store->operands.items[0], &values), step));
    table_put_pointer(&values, place, value);
    if (term_uses(place, recurrence->loop->counter))
      add_store(chunker, &loop->body, "chunks", axes, at_step(chunker, place, step), value);
  }
  add_store(chunker, &loop->body, NULL, axes, state, table_get_pointer(&values, recurrence->state));
  return state;
}

// The head ends on a round step, so that chunks start on whole vectors.
static void cut_into_chunks(Plan *plan, const Recurrence *recurrence, int64_t length,
                            TaskList *tasks) {
  const Task *loop = recurrence->loop;
  Chunker chunker = {plan, recurrence, tasks, .length = poly_int(plan->algebra, length)};
  chunker.first = poly_mul_int(poly_add_int(poly_div_int(loop->start, HEAD_STEPS), 1), HEAD_STEPS);
  const Poly *count = poly_div_int(poly_add_int(poly_sub(loop->end, chunker.first), -1), length);
  chunker.chunk = axis_create(text_format(plan->arena, "%s_chunk", loop->name), count);
  LIST_PUSH(plan->arena, &chunker.axes, chunker.chunk);
  for (int i = 0; i < recurrence->series.count; i++)
    LIST_PUSH(plan->arena, &chunker.axes, recurrence->series.items[i]);
  chunker.start = add_place(&chunker, "start", recurrence->state->type, &chunker.axes);

  run_as_written(&chunker, "head", loop->start, chunker.first);
  compose_chunks(&chunker);
  walk_chunks(&chunker, combine_chunks(&chunker));
  const Term *last = at_chunk(&chunker, rerun_chunks(&chunker), poly_add_int(count, -1));
  if (!term_uses(recurrence->state, loop->counter))
    add_store(&chunker, tasks, "resumed", &recurrence->series, recurrence->state, last);
  run_as_written(&chunker, "tail", chunk_start(&chunker, count), loop->end);
  plan_note_rewrite(
      plan, LIBERTY_REWORKING,
      "The recurrence of %s is linear, so the loop over %s runs in chunks of %d steps.",
      recurrence->state->read.tensor->name, loop->name, (int)length);
}

// ---- Choosing ----

// The steps in a chunk, or 0 if the loop is faster whole. About the root of all the steps makes the
// fewest that wait for each other.
static int64_t choose_length(Plan *plan, const Recurrence *recurrence) {
  const Poly *trips = recurrence->loop->trips;
  if (class_at_most(&plan->class, trips, SHORTEST_CHUNK * SHORTEST_CHUNK)) return 0;
  double steps = (double)class_magnitude(&plan->class, trips);
  double series =
      (double)class_magnitude(&plan->class, axes_points(plan->algebra, &recurrence->series));
  int64_t length = int_floor_power_of_two((int64_t)sqrt(steps));
  double whole =
      estimate_with_launches(estimate_recurrence(plan, &recurrence->stores, series, steps, 0));
  double cut = estimate_with_launches(
      estimate_recurrence(plan, &recurrence->stores, series, steps, (double)length));
  bool pays = cut * MEASURED.rewrites.estimate_margin < whole;
  return pays && class_require_within(&plan->class, trips, HEAD_STEPS + length + 1, INT64_MAX)
             ? length
             : 0;
}

static bool has_line(const Pins *pins, const Task *loop) {
  for (int i = 0; i < loop->body.count; i++)
    if (pins_find(pins, loop->body.items[i])) return true;
  return false;
}

void chunk_linear_recurrences(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_REWORKING)) return;
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    Recurrence recurrence;
    bool is_linear = task->why_serial && !has_line(pins, task) &&
                     find_linear_recurrence(plan, task, &recurrence);
    int64_t length = is_linear ? choose_length(plan, &recurrence) : 0;
    if (length)
      cut_into_chunks(plan, &recurrence, length, &result);
    else
      LIST_PUSH(plan->arena, &result, task);
  }
  *tasks = result;
}
