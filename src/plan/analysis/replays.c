// Value numbering. Each distinct content of an array gets a stand-in tensor, and a statement's
// value is rewritten over stand-ins and standard indices, so that equal values are one term.
#include "plan/analysis/replays.h"

typedef struct {
  Tensor *stand_in;   // without the dimensions of 1
  const Task *source; // that computed it in the forward loop, or null
} Value;

// An array that the forward loop fills a slice at a time, and that nothing else stores to.
typedef struct {
  const Value *value;   // when it is full
  int dimension;        // of the slices
  const Poly *unfilled; // the first slice that is still to be stored, or null
} Tape;

typedef struct {
  Plan *plan;
  Table tapes;    // by Tensor
  Table contents; // by Tensor: its present Value, or null if it never changes
  Table values;   // by standard term and shape
  Table indices;  // by place and ends
  Table renaming; // for the statement at hand
} Numbering;

// ---- Standard terms ----

static const Poly *standard_index(Numbering *numbering, int place, const Term *start,
                                  const Term *end) {
  int key[] = {place, start->id, end->id};
  const Poly *index = table_get(&numbering->indices, key, sizeof key);
  if (!index) {
    index = range_create("standard", start, end).symbol->poly;
    table_put(&numbering->indices, key, sizeof key, index);
  }
  return index;
}

static const Poly *standard_axis(Numbering *numbering, int place, const Poly *extent) {
  Terms *terms = numbering->plan->terms;
  return standard_index(numbering, place, term_int(terms, TYPE_I64, 0), term_index(terms, extent));
}

// Gives the axes standard indices, in the order of the place's subscripts. Returns their extents.
static PolyList rename_axes(Numbering *numbering, const Task *task) {
  const Term *place = task->effect->store.place;
  PolyList extents = {0};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Axis *axis = axes_find(&task->axes, poly_as_symbol(place->read.subscripts[d]));
    if (!axis) continue;
    bool is_unit = poly_equals_int(axis->extent, 1);
    table_put_pointer(&numbering->renaming, axis->symbol,
                      is_unit ? poly_int(numbering->plan->algebra, 0)
                              : standard_axis(numbering, extents.count, axis->extent));
    if (!is_unit) LIST_PUSH(numbering->plan->arena, &extents, axis->extent);
  }
  return extents;
}

// The outer ones go first, as the ends of the inner may use them.
static void rename_reduced(Numbering *numbering, const Term *term) {
  TermList reductions = term_find(term, TERM_REDUCE);
  for (int i = reductions.count - 1, place = MAX_RANK; i >= 0; i--)
    for (int n = 0; n < reductions.items[i]->bound.count; n++) {
      Range range = term_range(reductions.items[i], n);
      table_put_pointer(&numbering->renaming, range.symbol,
                        standard_index(numbering, place++,
                                       term_substitute(range.start, &numbering->renaming),
                                       term_substitute(range.end, &numbering->renaming)));
    }
}

static const Value *value_read(const Numbering *numbering, const Term *read) {
  const Tape *tape = table_get_pointer(&numbering->tapes, read->read.tensor);
  if (tape && (!tape->unfilled ||
               poly_proves_less(read->read.subscripts[tape->dimension], tape->unfilled, NULL)))
    return tape->value;
  return table_get_pointer(&numbering->contents, read->read.tensor);
}

static const Term *read_stand_in(const Term *term, void *numbering) {
  const Value *value = term->kind == TERM_READ ? value_read(numbering, term) : NULL;
  if (!value) return term;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0, rank = 0; d < term->read.tensor->rank; d++)
    if (!poly_equals_int(term->read.tensor->dims[d], 1))
      subscripts[rank++] = term->read.subscripts[d];
  return term_read(term->terms, value->stand_in, subscripts);
}

static const Term *standard_term(Numbering *numbering, const Term *term) {
  term = term_rewrite(term, read_stand_in, numbering);
  rename_reduced(numbering, term);
  return term_substitute(term, &numbering->renaming);
}

// ---- Values ----

typedef struct {
  int term, extents[MAX_RANK];
} Key;

static Key key_of(const Term *standard, const PolyList *extents) {
  Key key = {.term = standard->id};
  for (int d = 0; d < extents->count; d++) key.extents[d] = extents->items[d]->id + 1;
  return key;
}

static void define(Numbering *numbering, Key key, const Value *value) {
  table_put(&numbering->values, &key, sizeof key, value);
}

// A value unlike any other. A copy of it is the same value.
static Value *new_value(Numbering *numbering, const Tensor *like, const PolyList *extents) {
  Plan *plan = numbering->plan;
  Tensor *stand_in = NEW(plan->arena, Tensor);
  *stand_in = (Tensor){like->id, like->name, like->type, .rank = extents->count};
  tensor_set_shape(plan->algebra, stand_in, extents->items);
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < extents->count; d++)
    subscripts[d] = standard_axis(numbering, d, extents->items[d]);
  Value *value = NEW(plan->arena, Value);
  value->stand_in = stand_in;
  define(numbering, key_of(term_read(plan->terms, stand_in, subscripts), extents), value);
  return value;
}

static const Value *unknown_contents(Numbering *numbering, const Tensor *tensor) {
  PolyList extents = {0};
  for (int d = 0; d < tensor->rank; d++)
    if (!poly_equals_int(tensor->dims[d], 1))
      LIST_PUSH(numbering->plan->arena, &extents, tensor->dims[d]);
  return new_value(numbering, tensor, &extents);
}

static void forget(Numbering *numbering, const TensorList *tensors) {
  for (int i = 0; i < tensors->count; i++)
    table_put_pointer(&numbering->contents, tensors->items[i],
                      unknown_contents(numbering, tensors->items[i]));
}

// `source` is what to record of a value that is new.
static const Value *number_store(Numbering *numbering, const Task *task, const Task *source) {
  PolyList extents = rename_axes(numbering, task);
  Key key = key_of(standard_term(numbering, task->effect->operands.items[0]), &extents);
  Value *value = table_get(&numbering->values, &key, sizeof key);
  if (value) return value;
  value = new_value(numbering, task_target(task), &extents);
  value->source = source;
  define(numbering, key, value);
  return value;
}

// ---- The two loops ----

static int count_stores(const Task *task, const Tensor *tensor) {
  int count = task->effect && task_target(task) == tensor;
  for (int i = 0; i < task->body.count; i++) count += count_stores(task->body.items[i], tensor);
  return count;
}

// The dimension along which each iteration stores the next slice, if the task does so; or -1.
static int find_filled_dimension(const Task *loop, const Task *task) {
  if (!task->effect || !task_stores_plainly(task)) return -1;
  const Term *place = task->effect->store.place;
  int found = -1, axes = 0;
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Poly *subscript = place->read.subscripts[d];
    axes += axes_find(&task->axes, poly_as_symbol(subscript)) != NULL;
    if (poly_is_host(subscript) &&
        !poly_uses(poly_sub(subscript, loop->counter->poly), loop->counter))
      found = d;
  }
  return axes == task->axes.count ? found : -1;
}

static void note_tape(Numbering *numbering, const NodeList *span, const Task *task) {
  int dimension = find_filled_dimension(span->items[0]->task, task), stores = 0;
  for (int i = 0; dimension >= 0 && i < span->count; i++)
    stores += count_stores(span->items[i]->task, task_target(task));
  if (stores != 1) return;
  Tape *tape = NEW(numbering->plan->arena, Tape);
  *tape = (Tape){unknown_contents(numbering, task_target(task)), dimension,
                 task->effect->store.place->read.subscripts[dimension]};
  table_put_pointer(&numbering->tapes, task_target(task), tape);
}

// Reading the slice back gives the value that was stored.
static void fill_slice(Numbering *numbering, const Node *node, Tape *tape) {
  const Value *value = number_store(numbering, node->task, NULL);
  forget(numbering, &node->writes);
  tape->unfilled = poly_add_int(tape->unfilled, 1);
  PolyList extents = rename_axes(numbering, node->task);
  define(numbering, key_of(standard_term(numbering, node->task->effect->store.place), &extents),
         value);
}

// Returns the value that it defines its target as, or null.
static const Value *number_node(Numbering *numbering, const Node *node, const Task *source) {
  if (!task_defines_target(node->task)) {
    forget(numbering, &node->writes);
    return NULL;
  }
  const Value *value = number_store(numbering, node->task, source);
  table_put_pointer(&numbering->contents, task_target(node->task), value);
  return value;
}

// At the start of an iteration, nothing is known of what the span stores to.
static NodeList begin_iteration(Numbering *numbering, const NodeList *span, const Task *loop) {
  for (int i = 0; i < span->count; i++) forget(numbering, &span->items[i]->writes);
  return graph_create(numbering->plan->arena, &loop->body);
}

static Tape *tape_of(const Numbering *numbering, const Task *task) {
  return task->effect ? table_get_pointer(&numbering->tapes, task_target(task)) : NULL;
}

static void number_forward(Numbering *numbering, const NodeList *span) {
  NodeList body = begin_iteration(numbering, span, span->items[0]->task);
  for (int i = 0; i < body.count; i++) note_tape(numbering, span, body.items[i]->task);
  for (int i = 0; i < body.count; i++) {
    Tape *tape = tape_of(numbering, body.items[i]->task);
    if (tape)
      fill_slice(numbering, body.items[i], tape);
    else
      number_node(numbering, body.items[i], body.items[i]->task);
  }
  for (int i = 0; i < body.count; i++)
    if (tape_of(numbering, body.items[i]->task))
      tape_of(numbering, body.items[i]->task)->unfilled = NULL;
}

static bool is_replay(const Task *task, const Task *source) {
  const Tensor *own = task_target(task), *original = task_target(source);
  bool is_alike = own->rank == original->rank;
  for (int d = 0; is_alike && d < own->rank; d++) is_alike = own->dims[d] == original->dims[d];
  return is_alike && task->effect->operands.items[0]->kind != TERM_READ;
}

const Poly *replayed_counter(const Task *forward, const Task *reversed) {
  return poly_sub(poly_add_int(poly_add(forward->end, reversed->start), -1),
                  reversed->counter->poly);
}

Table find_replays(Plan *plan, const NodeList *span) {
  Task *forward = span->items[0]->task, *reversed = span->items[span->count - 1]->task;
  Table empty = {.arena = plan->arena}, replays = empty;
  Numbering numbering = {plan, empty, empty, empty, empty, empty};
  table_put_pointer(&numbering.renaming, forward->counter, replayed_counter(forward, reversed));
  number_forward(&numbering, span);
  NodeList body = begin_iteration(&numbering, span, reversed);
  for (int i = 0; i < body.count; i++) {
    const Task *task = body.items[i]->task;
    const Value *value = number_node(&numbering, body.items[i], NULL);
    if (value && value->source && is_replay(task, value->source))
      table_put_pointer(&replays, task, value->source);
  }
  return replays;
}
