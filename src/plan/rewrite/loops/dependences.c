// Whether a loop's iterations depend on one another.
//
// Once the loop is an index, each statement runs all of its iterations before the next begins, and
// reads before it writes. An access of an earlier iteration may therefore meet one of a later
// iteration only if it still comes first: `X[t] = X[t + 1]` passes, and `X[t] = X[t - 1]` does not.
// Two accesses never meet if, in some dimension, all that one touches lies below the other.
#include "plan/rewrite/loops/loops.h"

// Accesses to one array are compared in pairs, unless they all keep to one slice.
enum { MOST_COMPARED = 128 };

typedef struct {
  const Task *task;
  const Term *place;
  int position;   // in the body, of its task or of the loop that holds it
  bool is_nested; // in such a loop
  bool is_store;
  Update update;            // of a store
  const PolyBounds *bounds; // of each subscript, over one iteration
} Touch;
typedef LIST(Touch) Touches;

typedef struct {
  Vectoriser *vectoriser;
  const Poly *later; // any iteration after the counter's
  Table touches;     // by tensor
  TensorList written;
} Dependences;

// ---- Listing the accesses ----

static const PolyBounds *iteration_bounds(const Term *place, const SymbolList *inner_counters) {
  PolyBounds *bounds = NEW_ARRAY(term_arena(place), PolyBounds, place->read.tensor->rank);
  for (int d = 0; d < place->read.tensor->rank; d++) {
    PolyBounds ends = poly_host_bounds(place->read.subscripts[d]);
    if (ends.low) bounds[d].low = poly_bounds(ends.low, inner_counters).low;
    if (ends.high) bounds[d].high = poly_bounds(ends.high, inner_counters).high;
  }
  return bounds;
}

static void add_touch(Dependences *dependences, Touch touch, const SymbolList *inner_counters) {
  Touches *touches = table_get_pointer(&dependences->touches, touch.place->read.tensor);
  if (!touches) return;
  touch.bounds = iteration_bounds(touch.place, inner_counters);
  LIST_PUSH(dependences->touches.arena, touches, touch);
}

// An update's read of its own element counts as part of the store.
static void add_touches(Dependences *dependences, const Task *task, int position,
                        SymbolList inner_counters) {
  if (!task->effect) {
    LIST_DETACH(&inner_counters);
    LIST_PUSH(dependences->touches.arena, &inner_counters, task->counter);
    for (int i = 0; i < task->body.count; i++)
      add_touches(dependences, task->body.items[i], position, inner_counters);
    return;
  }
  const Term *store = task_store(task);
  Touch touch = {task,
                 store->store.place,
                 position,
                 inner_counters.count > 0,
                 .is_store = true,
                 .update = task_as_update(task)};
  add_touch(dependences, touch, &inner_counters);
  const Term *effect = task->effect;
  if (touch.update.amount)
    effect = term_replace(
        effect, store, term_store(touch.place, term_cast(touch.update.amount, touch.place->type)));
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    add_touch(dependences, (Touch){task, reads.items[i], position, .is_nested = touch.is_nested},
              &inner_counters);
}

static void find_written(Dependences *dependences, const TaskList *tasks) {
  Arena *arena = dependences->touches.arena;
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    find_written(dependences, &task->body);
    Tensor *target = task->effect ? task_target(task) : NULL;
    if (!target || loop_declares(dependences->vectoriser->loop, target) ||
        table_get_pointer(&dependences->touches, target))
      continue;
    table_put_pointer(&dependences->touches, target, NEW(arena, Touches));
    LIST_PUSH(arena, &dependences->written, target);
  }
}

// ---- Comparing them ----

static bool lie_apart(const Dependences *dependences, PolyBounds earlier, PolyBounds later) {
  const Symbol *counter = dependences->vectoriser->loop->counter;
  const PolyList *facts = &dependences->vectoriser->plan->class.facts;
  return (earlier.high && later.low &&
          poly_proves_less(earlier.high, poly_replace(later.low, counter, dependences->later),
                           facts)) ||
         (earlier.low && later.high &&
          poly_proves_less(poly_replace(later.high, counter, dependences->later), earlier.low,
                           facts));
}

static bool may_meet(const Dependences *dependences, const Touch *earlier, const Touch *later) {
  for (int d = 0; d < earlier->place->read.tensor->rank; d++)
    if (lie_apart(dependences, earlier->bounds[d], later->bounds[d])) return false;
  return true;
}

// Whether each iteration has a slice of the array to itself, as a row is.
static bool keep_to_own_slice(const Dependences *dependences, const Touches *touches) {
  const Touch *first = &touches->items[0];
  for (int d = 0; d < first->place->read.tensor->rank; d++) {
    PolyBounds slice = first->bounds[d];
    int alike = 0;
    while (alike < touches->count && touches->items[alike].bounds[d].low == slice.low &&
           touches->items[alike].bounds[d].high == slice.high)
      alike++;
    if (alike == touches->count && lie_apart(dependences, slice, slice)) return true;
  }
  return false;
}

static bool still_comes_first(const Touch *earlier, const Touch *later) {
  if (earlier->position != later->position) return earlier->position < later->position;
  return !earlier->is_nested && !earlier->is_store;
}

static bool commute(const Touch *a, const Touch *b) {
  if (!a->is_store && !b->is_store) return true;
  return a->update.amount && b->update.amount && a->update.monoid == b->update.monoid;
}

static const char *describe(const Touch *earlier, const Touch *later) {
  Arena *arena = term_arena(earlier->place);
  const Tensor *tensor = earlier->place->read.tensor;
  if (task_rounds_its_sum(earlier->task) && task_target(earlier->task) == tensor)
    return text_format(arena, "the sum in '%s' is rounded to %s in every iteration", tensor->name,
                       type_name(tensor->type));
  bool reads = !later->is_store || (earlier->is_store && term_reads(later->task->effect, tensor));
  return text_format(arena, "an iteration may %s an element of '%s' that an earlier one %s",
                     reads ? "read" : "overwrite", tensor->name,
                     earlier->is_store ? "wrote" : "read");
}

static const char *compare_touches(const Dependences *dependences, const Touches *touches) {
  if (keep_to_own_slice(dependences, touches)) return NULL;
  Vectoriser *vectoriser = dependences->vectoriser;
  if (touches->count > MOST_COMPARED)
    return text_format(vectoriser->plan->arena, "it uses '%s' in more than %d places",
                       touches->items[0].place->read.tensor->name, MOST_COMPARED);
  for (int i = 0; i < touches->count; i++) {
    const Touch *earlier = &touches->items[i];
    for (int n = 0; n < touches->count; n++) {
      const Touch *later = &touches->items[n];
      if (!commute(earlier, later) && !still_comes_first(earlier, later) &&
          may_meet(dependences, earlier, later))
        return describe(earlier, later);
    }
    if (earlier->update.amount && may_meet(dependences, earlier, earlier))
      table_put_pointer(&vectoriser->accumulating, earlier->task, earlier->task);
  }
  return NULL;
}

const char *find_carried_dependence(Vectoriser *vectoriser) {
  Plan *plan = vectoriser->plan;
  const Symbol *counter = vectoriser->loop->counter;
  const Poly *next = poly_add_int(counter->poly, 1);
  Axis gap = axis_create("gap", poly_sub(vectoriser->loop->end, next));
  Dependences dependences = {vectoriser, poly_add(next, gap.symbol->poly),
                             .touches = {.arena = plan->arena}};
  find_written(&dependences, &vectoriser->body);
  for (int i = 0; i < vectoriser->body.count; i++)
    add_touches(&dependences, vectoriser->body.items[i], i, (SymbolList){0});
  const char *obstacle = NULL;
  for (int i = 0; i < dependences.written.count && !obstacle; i++)
    obstacle = compare_touches(
        &dependences, table_get_pointer(&dependences.touches, dependences.written.items[i]));
  return obstacle;
}
