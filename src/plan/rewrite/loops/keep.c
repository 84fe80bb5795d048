// A gradient's reversed loop computes each iteration's values again. Those that take longer to
// compute than to store are kept from the forward loop instead:
//
//   for n { Y = X @ W[n] ... }                    for n { Y_kept[n] = X @ W[n];  Y = Y_kept[n] ...
//   } for m { Y_again = X_again @ W[N-1-m] ... }    for m { Y_again = Y_kept[N-1-m] ... }
//
// Each slice is a tensor of its own, so that it is planned as Y would be. Inlining removes the
// copies.
#include <math.h>

#include "plan/analysis/replays.h"
#include "plan/analysis/work.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// Of the GPU's memory, for all that a plan keeps.
static const double KEPT_SHARE = 0.25;

typedef struct {
  Plan *plan;
  const Pins *pins;
  double *room; // in bytes
  const Symbol *outer;
  Task *forward, *reversed;
  Table originals; // by a Task of the forward loop: its Node
  Table fleeting;  // those Nodes whose values should never be in memory
  Table keepers;   // by a Task of the forward loop: the one that keeps its value
} Keeping;

// ---- What is worth keeping ----

// Whether the term has more values than anything that it reads, as a product or a table of
// differences has.
static bool outgrows_reads(const Term *term, const AxisList *axes) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    int used = 0;
    for (int n = 0; n < axes->count; n++)
      used += term_uses(reads.items[i], axes->items[n].symbol) ||
              poly_equals_int(axes->items[n].extent, 1);
    if (used == axes->count) return false;
  }
  return reads.count > 0;
}

// Products over few terms, as attention's scores are, are computed faster than they are written.
static bool has_quick_products(Plan *plan, const Task *task) {
  Gauge gauge = {plan, .class = &plan->class};
  TermList sums = term_find(task->effect, TERM_REDUCE);
  double terms = 0;
  for (int i = 0; i < sums.count; i++) {
    if (!outgrows_reads(sums.items[i], &task->axes)) return false;
    double own = 1;
    for (int n = 0; n < sums.items[i]->bound.count; n++)
      own *= gauge_trips(&gauge, sums.items[i]->bound.items[n]);
    terms += own;
  }
  return sums.count && 2 * terms / fmax(plan->target.tensor_16_flops, plan->target.f32_flops) <
                           cost_of_bytes(&plan->target, type_bytes(task_target(task)->type));
}

static bool is_fleeting(const Keeping *keeping, const Node *node) {
  if (!node->task->effect) return false;
  bool reads_fleeting = false;
  for (int i = 0; i < node->producers.count; i++)
    reads_fleeting |= table_get_pointer(&keeping->fleeting, node->producers.items[i]) != NULL;
  const Task *task = node->task;
  if (term_has_large_reduction(task->effect) && reads_fleeting) return false;
  return has_quick_products(keeping->plan, task) ||
         (!term_has_large_reduction(task->effect) &&
          (reads_fleeting || outgrows_reads(task->effect, &task->axes)));
}

// A product's operand goes through memory anyway, so keeping it takes no time.
static bool is_worth_keeping(const Keeping *keeping, const Node *original) {
  if (table_get_pointer(&keeping->fleeting, original)) return false;
  for (int i = 0; i < original->consumers.count; i++) {
    const Task *reader = original->consumers.items[i]->task;
    if (reader->effect && contract_wants(keeping->plan, reader)) return true;
  }
  return term_has_large_reduction(original->task->effect);
}

// ---- Keeping it ----

// Whether nothing sees the node's values but as they are once rounded to the type.
static bool is_only_read_as(const Node *node, Type type) {
  const Tensor *tensor = task_target(node->task);
  for (int i = 0; i < node->consumers.count; i++) {
    const Term *effect = node->consumers.items[i]->task->effect;
    if (!effect || !term_only_reads_as(effect, tensor, type)) return false;
  }
  return true;
}

static Type type_to_keep(const Keeping *keeping, const Node *original, const Node *replay) {
  const Term *value = task_value(original->task);
  static const Type NARROW[] = {TYPE_BF16, TYPE_F16};
  bool is_private = task_target(original->task)->loop == keeping->forward->counter &&
                    task_target(replay->task)->loop == keeping->reversed->counter;
  for (int i = 0; i < COUNT_OF(NARROW) && value->type == TYPE_F32; i++)
    if ((value->kind == TERM_CAST && value->operands.items[0]->type == NARROW[i]) ||
        (is_private && is_only_read_as(original, NARROW[i]) && is_only_read_as(replay, NARROW[i])))
      return NARROW[i];
  return value->type;
}

// Null if there is no room. An emitted launcher's open sizes are only guesses, which may hide any
// amount of memory.
static Tensor *add_buffer(const Keeping *keeping, const Tensor *target, Type type) {
  Plan *plan = keeping->plan;
  const Poly *dims[] = {keeping->forward->trips, plan_slice_elements(plan, target)};
  const Poly *elements = poly_mul(dims[0], dims[1]);
  if (!poly_is_steady(elements) ||
      ((plan->class.is_broad || plan->class.is_general) && !poly_is_int(elements, NULL)))
    return NULL;
  double bytes = (double)class_estimate(&plan->class, elements) * type_bytes(type);
  if (bytes > *keeping->room) return NULL;
  *keeping->room -= bytes;
  const char *name = text_format(plan->arena, "%s_kept", target->name);
  Tensor *buffer = plan_add_tensor(plan, name, type, dims, COUNT_OF(dims));
  buffer->loop = keeping->outer;
  return buffer;
}

// The element that keeps what the task stores, in the iteration with this counter.
static const Term *kept_place(const Keeping *keeping, Tensor *buffer, const Task *task,
                              const Poly *counter) {
  const Term *place = task->effect->store.place;
  Tensor *slice = plan_add_slice(keeping->plan, place->read.tensor, buffer,
                                 poly_sub(counter, keeping->forward->start));
  slice->name = buffer->name;
  slice->loop = buffer->loop;
  return term_read(place->terms, slice, place->read.subscripts);
}

static void copy_from(Task *task, const Term *kept) {
  const Term *place = task->effect->store.place;
  task->effect = term_store(place, term_cast(kept, place->type));
}

static Task *create_keeper(const Keeping *keeping, const Task *original, Tensor *buffer) {
  Task *keeper = plan_add_task(keeping->plan, buffer->name, original->span);
  keeper->axes = original->axes;
  keeper->effect =
      term_store(kept_place(keeping, buffer, original, keeping->forward->counter->poly),
                 term_cast(task_value(original), buffer->type));
  return keeper;
}

// Whether its line is about computing it. A printed schedule says `inline` of the copies.
static bool is_pinned(const Keeping *keeping, const Task *task) {
  const Pin *pin = pins_find(keeping->pins, task);
  return pin && !knobs_has(&pin->knobs, KNOB_INLINE);
}

// Returns whether the replay is now a copy.
static bool keep(Keeping *keeping, const Node *replay, const Task *source) {
  Plan *plan = keeping->plan;
  const Node *original = table_get_pointer(&keeping->originals, source);
  if (is_pinned(keeping, replay->task) || is_pinned(keeping, source) ||
      table_get_pointer(&keeping->keepers, source) || !is_worth_keeping(keeping, original))
    return false;
  Tensor *buffer =
      add_buffer(keeping, task_target(source), type_to_keep(keeping, original, replay));
  if (!buffer) return false;
  table_put_pointer(&keeping->keepers, source, create_keeper(keeping, source, buffer));
  copy_from(replay->task, kept_place(keeping, buffer, replay->task,
                                     replayed_counter(keeping->forward, keeping->reversed)));
  keeping->forward->moves_slices = keeping->reversed->moves_slices = true;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "%s is not computed: each iteration keeps it, in %s.",
                    task_label(plan->arena, replay->task), buffer->name);
  return true;
}

// ---- The two loops ----

static void survey_forward(Keeping *keeping) {
  NodeList body = graph_create(keeping->plan->arena, &keeping->forward->body);
  for (int i = 0; i < body.count; i++) {
    const Node *node = body.items[i];
    table_put_pointer(&keeping->originals, node->task, node);
    if (is_fleeting(keeping, node)) table_put_pointer(&keeping->fleeting, node, node);
  }
}

// From the last task to the first, since what a kept value was computed from is not needed for it.
static void keep_what_is_needed(Keeping *keeping, const Table *replays) {
  NodeList body = graph_create(keeping->plan->arena, &keeping->reversed->body);
  bool *is_read = NEW_ARRAY(keeping->plan->arena, bool, body.count);
  for (int i = body.count - 1; i >= 0; i--) {
    const Node *node = body.items[i];
    const Task *source = table_get_pointer(replays, node->task);
    if (task_defines_target(node->task) && !is_read[i] &&
        task_target(node->task)->loop == keeping->reversed->counter)
      continue;
    if (source && keep(keeping, node, source)) continue;
    for (int n = 0; n < node->producers.count; n++)
      is_read[node->producers.items[n]->number] = true;
  }
}

static void insert_keepers(const Keeping *keeping) {
  TaskList body = {0};
  for (int i = 0; i < keeping->forward->body.count; i++) {
    Task *task = keeping->forward->body.items[i];
    Task *keeper = table_get_pointer(&keeping->keepers, task);
    if (keeper) {
      LIST_PUSH(keeping->plan->arena, &body, keeper);
      copy_from(task, keeper->effect->store.place);
    }
    LIST_PUSH(keeping->plan->arena, &body, task);
  }
  keeping->forward->body = body;
}

static void keep_between(Keeping keeping, const NodeList *span) {
  keeping.forward = span->items[0]->task;
  keeping.reversed = span->items[span->count - 1]->task;
  if (keeping.forward->trips != keeping.reversed->trips) return;
  Table replays = find_replays(keeping.plan, span);
  if (!replays.count) return;
  survey_forward(&keeping);
  keep_what_is_needed(&keeping, &replays);
  insert_keepers(&keeping);
}

static bool is_counted_loop(const Task *task) { return !task->effect && !task->goes_on; }

static void keep_in_block(Keeping keeping, const TaskList *tasks) {
  int loops = 0;
  for (int i = 0; i < tasks->count; i++) loops += is_counted_loop(tasks->items[i]);
  NodeList nodes = loops > 1 ? graph_create(keeping.plan->arena, tasks) : (NodeList){0};
  for (int last = 0; last < nodes.count; last++)
    for (int n = 0; n < nodes.items[last]->producers.count; n++) {
      const Node *first = nodes.items[last]->producers.items[n];
      if (is_counted_loop(first->task) && is_counted_loop(nodes.items[last]->task))
        keep_between(keeping,
                     &(NodeList){nodes.items + first->number, last + 1 - first->number, 0});
    }
  for (int i = 0; i < tasks->count; i++) {
    keeping.outer = tasks->items[i]->counter;
    keep_in_block(keeping, &tasks->items[i]->body);
  }
}

void keep_for_reversed_loops(Plan *plan, const Pins *pins, TaskList *tasks) {
  Table empty = {.arena = plan->arena};
  double room = KEPT_SHARE * (double)plan->target.memory_bytes;
  if (plan_may(plan, LIBERTY_REWORKING))
    keep_in_block(
        (Keeping){plan, pins, &room, .originals = empty, .fleeting = empty, .keepers = empty},
        tasks);
}
