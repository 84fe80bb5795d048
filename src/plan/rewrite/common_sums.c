// Computes a large sum of floats once, if it is spelt several times. Each copy could be added up in
// another order, and they would then differ in their last bits:
//
//   top  = max[j](sum[k](A[j, k] * x[k]))        top_sum[j] = sum[k](A[j, k] * x[k])
//   Y[i] = sum[k](A[i, k] * x[k]) == top    ->   top        = max[j](top_sum[j])
//                                                Y[i]       = top_sum[i] == top
//
// It must be safe at every point, and nothing may write its inputs between the copies.
#include "plan/analysis/graph.h"
#include "plan/analysis/shapes.h"
#include "plan/passes.h"

// The copies of one sum.
typedef struct {
  int count;
  Tensor *results; // once they are stored
} Copies;

typedef struct {
  Task *task;
  const Term *sum;
  AxisList axes; // its free indices, in the order that its reads use them
  Copies *copies;
} Copy;
typedef LIST(Copy) CopyList;

typedef struct {
  Shapes *shapes;
  Table alike;            // Copies by shape, which is quicker to compare
  Table standard_indices; // by place and extent
  Table copies;           // by standard form and the latest write to an input
  Table writers;          // by tensor: the latest Node
} Finder;

// ---- Finding them ----

// Returns false if the index does not run from 0 to a size.
static bool add_axis(Arena *arena, AxisList *axes, const Symbol *index) {
  if (symbol_is_host(index) || axes_find(axes, index)) return true;
  if (!index->low || !poly_equals_int(index->low, 0) || !index->high || !poly_is_host(index->high))
    return false;
  LIST_PUSH(arena, axes, (Axis){index, poly_add_int(index->high, 1)});
  return true;
}

static bool add_free_axes(const Term *sum, const SymbolList *symbols, AxisList *axes) {
  for (int i = 0; i < symbols->count; i++)
    if (term_uses(sum, symbols->items[i]) && !add_axis(term_arena(sum), axes, symbols->items[i]))
      return false;
  return true;
}

static bool find_axes(const Term *sum, AxisList *axes) {
  TermList reads = term_find(sum, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int d = 0; d < reads.items[i]->read.tensor->rank; d++)
      if (!add_free_axes(sum, &reads.items[i]->read.subscripts[d]->symbols, axes)) return false;
  return add_free_axes(sum, &sum->symbols, axes) && axes->count <= MAX_RANK;
}

// The sum over indices that every copy shares, or null if its ranges are no box.
static const Term *standard_form(Finder *finder, const Term *sum, AxisList axes) {
  Arena *arena = term_arena(sum);
  LIST_DETACH(&axes);
  for (int i = 0; i < sum->bound.count; i++)
    if (!range_extent(term_range(sum, i)) || !add_axis(arena, &axes, sum->bound.items[i]))
      return NULL;
  Table replacements = {.arena = arena};
  for (int i = 0; i < axes.count; i++) {
    int key[] = {i, axes.items[i].extent->id};
    const Poly *index = table_get(&finder->standard_indices, key, sizeof key);
    if (!index) {
      index = axis_create("standard", axes.items[i].extent).symbol->poly;
      table_put(&finder->standard_indices, key, sizeof key, index);
    }
    table_put_pointer(&replacements, axes.items[i].symbol, index);
  }
  return term_substitute(sum, &replacements);
}

static int latest_write(const Finder *finder, const Term *sum) {
  int latest = -1;
  TermList reads = term_find(sum, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Node *writer = table_get_pointer(&finder->writers, reads.items[i]->read.tensor);
    if (writer && writer->number > latest) latest = writer->number;
  }
  return latest;
}

static TermList find_sums(const Task *task) {
  TermList all = task->effect ? term_find(task->effect, TERM_REDUCE) : (TermList){0}, sums = {0};
  for (int i = 0; i < all.count; i++) {
    const Term *sum = all.items[i];
    if (sum->monoid == MONOID_SUM && type_is_float(sum->type) && term_is_large_reduction(sum) &&
        !sum->operands.items[0]->has_reduction)
      LIST_PUSH(term_arena(sum), &sums, sum);
  }
  return sums;
}

static Copies *copies_at(Table *table, const void *key, size_t length) {
  Copies *copies = table_get(table, key, length);
  if (!copies) table_put(table, key, length, copies = NEW(table->arena, Copies));
  return copies;
}

static Copies *alike_sums(Finder *finder, const Term *sum) {
  int shape = shape_number(finder->shapes, sum);
  return copies_at(&finder->alike, &shape, sizeof shape);
}

// Makes `b * a` the `a * b` that it equals.
static const Term *order_factors(const Term *term, void *shapes) {
  if (!term_applies(term, OP_MUL)) return term;
  const Term *x = term->operands.items[0], *y = term->operands.items[1];
  return shape_number(shapes, x) > shape_number(shapes, y) ? term_binary(OP_MUL, y, x) : term;
}

static void add_copy(Finder *finder, Task *task, const Term *sum, CopyList *found) {
  if (alike_sums(finder, sum)->count < 2 || !term_is_safe(sum)) return;
  Copy copy = {task, .sum = sum};
  const Term *ordered = term_rewrite(sum, order_factors, finder->shapes);
  const Term *standard =
      find_axes(ordered, &copy.axes) ? standard_form(finder, ordered, copy.axes) : NULL;
  if (!standard) return;
  int key[] = {standard->id, latest_write(finder, sum)};
  copy.copies = copies_at(&finder->copies, key, sizeof key);
  copy.copies->count++;
  LIST_PUSH(term_arena(sum), found, copy);
}

static CopyList find_copies(Plan *plan, const TaskList *tasks) {
  Table empty = {.arena = plan->arena};
  Finder finder = {shapes_by_spelling(plan->arena), empty, empty, empty, empty};
  for (int n = 0; n < tasks->count; n++) {
    TermList sums = find_sums(tasks->items[n]);
    for (int i = 0; i < sums.count; i++) alike_sums(&finder, sums.items[i])->count++;
  }
  CopyList found = {0};
  NodeList nodes = graph_create(plan->arena, tasks);
  for (int n = 0; n < nodes.count; n++) {
    const Node *node = nodes.items[n];
    TermList sums = find_sums(node->task);
    for (int i = 0; i < sums.count; i++) add_copy(&finder, node->task, sums.items[i], &found);
    for (int i = 0; i < node->writes.count; i++)
      table_put_pointer(&finder.writers, node->writes.items[i], node);
  }
  return found;
}

// ---- Storing them ----

// With more results, a program may spell a product twice so that it is never stored.
static bool has_few_results(Plan *plan, const Copy *copy) {
  enum { MOST_RESULTS = 1 << 24 };
  return class_at_most(&plan->class, axes_points(plan->algebra, &copy->axes), MOST_RESULTS) &&
         reduction_can_be_stored(plan, copy->sum, &copy->axes);
}

static const Term *read_results(const Copy *copy) {
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < copy->axes.count; d++) subscripts[d] = copy->axes.items[d].symbol->poly;
  return term_read(copy->sum->terms, copy->copies->results, subscripts);
}

static Task *store_results(Plan *plan, const Copy *copy, const Symbol *loop) {
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < copy->axes.count; d++) dims[d] = copy->axes.items[d].extent;
  const char *name = text_format(plan->arena, "%s_sum", copy->task->name);
  Tensor *results = plan_add_tensor(plan, name, copy->sum->type, dims, copy->axes.count);
  results->loop = loop;
  copy->copies->results = results;
  Task *task = plan_add_task(plan, results->name, copy->task->span);
  Table renaming = {.arena = plan->arena};
  for (int d = 0; d < copy->axes.count; d++) {
    const Symbol *old = copy->axes.items[d].symbol;
    LIST_PUSH(plan->arena, &task->axes, axis_create(old->name, dims[d]));
    table_put_pointer(&renaming, old, task->axes.items[d].symbol->poly);
  }
  task->effect = term_substitute(term_store(read_results(copy), copy->sum), &renaming);
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "A sum that is spelt %d times is computed once, as %s.", copy->copies->count,
                    results->name);
  return task;
}

static void share_in_block(Plan *plan, TaskList *tasks, const Symbol *loop) {
  CopyList found = find_copies(plan, tasks);
  TaskList result = {0};
  for (int i = 0, n = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    share_in_block(plan, &task->body, task->counter);
    for (; n < found.count && found.items[n].task == task; n++) {
      const Copy *copy = &found.items[n];
      if (copy->copies->count < 2 || !has_few_results(plan, copy)) continue;
      if (!copy->copies->results) LIST_PUSH(plan->arena, &result, store_results(plan, copy, loop));
      task->effect = term_replace(task->effect, copy->sum, read_results(copy));
    }
    LIST_PUSH(plan->arena, &result, task);
  }
  *tasks = result;
}

void share_common_sums(Plan *plan, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) share_in_block(plan, tasks, NULL);
}
