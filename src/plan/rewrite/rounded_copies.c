// An array that products round is stored rounded too: once, and where possible by the launch that
// computes it. Each of the products would otherwise make that copy in a launch of its own.
//
//   G[t, e] += ...                               G[t, e] += ...
//   A[i, e] = sum[t](bf16(G[t, e]) * X[t, i])    G_bf16[t, e] = bf16(G[t, e])
//   B[t, i] = sum[e](bf16(G[t, e]) * W[i, e])    A[i, e] = sum[t](G_bf16[t, e] * X[t, i]) ...
//
// The copy follows every store, and removing dead tasks leaves those that a product sees.
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  Type type;
  TaskList products; // that round it
  SymbolList loops;  // the counters of those around them
  int packings;      // copies that they would make, of an argument
  bool is_refused, is_read_exactly;
  Tensor *copy;
} Rounding;

typedef struct {
  Plan *plan;
  Table roundings;      // by Tensor
  TensorList arguments; // those of the signature that have one
  SymbolList loops;     // around the task at hand
  const Task *task;
  bool has_copies;
} Survey;

// The read that the term rounds to a narrower float, or null.
static const Term *rounded_read(const Term *term) {
  const Term *read = term->kind == TERM_CAST ? term->operands.items[0] : term;
  bool narrows = type_is_float(term->type) && type_is_float(read->type) &&
                 type_bytes(term->type) < type_bytes(read->type);
  return read->kind == TERM_READ && narrows && !read->read.tensor->whole ? read : NULL;
}

static void walk(Survey *survey, const TaskList *tasks, void (*visit)(Survey *, Task *)) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (task->effect) {
      visit(survey, task);
      continue;
    }
    LIST_PUSH(survey->plan->arena, &survey->loops, task->counter);
    walk(survey, &task->body, visit);
    survey->loops.count--;
  }
}

// ---- Which arrays ----

// Over all the iterations of the loops around it.
static bool spans_array(const Term *read) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    PolyBounds bounds = poly_steady_bounds(read->read.subscripts[d]);
    if (!bounds.low || !poly_equals_int(bounds.low, 0) ||
        bounds.high != poly_add_int(read->read.tensor->dims[d], -1))
      return false;
  }
  return term_is_safe(read);
}

// How often the product would copy it: never, once, or 2 for in each iteration of a loop.
static int count_packings(const Survey *survey, const Task *product, const Term *read) {
  Plan *plan = survey->plan;
  const Poly *uses = poly_int(plan->algebra, 1);
  for (int i = 0; i < product->axes.count; i++)
    if (!term_uses(read, product->axes.items[i].symbol))
      uses = poly_mul(uses, product->axes.items[i].extent);
  if (class_at_most(&plan->class, uses, MEASURED.rewrites.tile_reuse)) return 0;
  return survey->loops.count && !term_uses_any(read, &survey->loops) ? 2 : 1;
}

static Rounding *add_rounding(Survey *survey, Tensor *tensor) {
  Rounding *rounding = NEW(survey->plan->arena, Rounding);
  table_put_pointer(&survey->roundings, tensor, rounding);
  if (tensor->array) LIST_PUSH(survey->plan->arena, &survey->arguments, tensor);
  return rounding;
}

// An epilogue's read has only the task's indices, and an operand's has one of the sum's too.
static void note_operands(Survey *survey, Task *task) {
  Plan *plan = survey->plan;
  TermList casts = task->effect->has_reduction ? term_find(task->effect, TERM_CAST) : (TermList){0};
  for (int i = 0; i < casts.count; i++) {
    const Term *read = rounded_read(casts.items[i]);
    if (!read || term_uses_only(read, &task->axes) || !spans_array(read) ||
        !contract_wants(plan, task))
      continue;
    Rounding *rounding = table_get_pointer(&survey->roundings, read->read.tensor);
    if (!rounding) rounding = add_rounding(survey, read->read.tensor);
    rounding->type = casts.items[i]->type;
    if (read->read.tensor->array) rounding->packings += count_packings(survey, task, read);
    LIST_PUSH(plan->arena, &rounding->products, task);
    for (int n = 0; n < survey->loops.count; n++)
      LIST_PUSH(plan->arena, &rounding->loops, survey->loops.items[n]);
  }
}

// A copy would be wasted on a store to a part, or on one that a loop repeats with no product.
static void note_accesses(Survey *survey, Task *task) {
  TensorList tensors = task_tensors(survey->plan->arena, task);
  const SymbolList *loops = &survey->loops;
  for (int i = 0; i < tensors.count; i++) {
    Rounding *rounding = table_get_pointer(&survey->roundings, tensors.items[i]);
    if (!rounding) continue;
    rounding->is_read_exactly |=
        !term_only_reads_as(task->effect, tensors.items[i], rounding->type);
    if (task_target(task) != tensors.items[i]) continue;
    rounding->is_refused |=
        !task_defines_target(task) ||
        (loops->count && !LIST_HAS(&rounding->loops, loops->items[loops->count - 1]));
  }
}

// Null if it gets no copy. An argument's takes a launch, which one product would spend anyway.
static Rounding *rounding_of(const Survey *survey, const Tensor *tensor) {
  Rounding *rounding = table_get_pointer(&survey->roundings, tensor);
  bool pays = rounding && !rounding->is_refused && (!tensor->array || rounding->packings > 1);
  return pays ? rounding : NULL;
}

// ---- Copying them ----

static Tensor *copy_of(Survey *survey, const Tensor *tensor) {
  Plan *plan = survey->plan;
  Rounding *rounding = rounding_of(survey, tensor);
  if (rounding->copy) return rounding->copy;
  const char *name = text_format(plan->arena, "%s_%s", tensor->name, type_name(rounding->type));
  rounding->copy = plan_add_tensor(plan, name, rounding->type, tensor->dims, tensor->rank);
  rounding->copy->loop = tensor->loop;
  survey->has_copies = true;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "Products read %s rounded, from %s.", tensor->name,
                    rounding->copy->name);
  return rounding->copy;
}

static Task *create_copier(Survey *survey, Tensor *tensor, Span span) {
  Tensor *copy = copy_of(survey, tensor);
  const Term *place = NULL;
  Task *task = plan_add_whole_task(survey->plan, copy->name, span, copy, &place);
  const Term *wide = term_read(place->terms, tensor, place->read.subscripts);
  task->effect = term_store(place, term_cast(wide, copy->type));
  return task;
}

// If the array must be stored anyway, other readers may share a pass over that.
static const Term *read_copy(const Term *term, void *context) {
  Survey *survey = context;
  const Term *read = rounded_read(term);
  const Rounding *rounding = read ? rounding_of(survey, read->read.tensor) : NULL;
  if (!rounding || rounding->type != term->type ||
      ((rounding->is_read_exactly || read->read.tensor->array) &&
       !LIST_HAS(&rounding->products, survey->task)))
    return term;
  return term_read(term->terms, copy_of(survey, read->read.tensor), read->read.subscripts);
}

static void use_copies(Insertion *at, Task *task) {
  Survey *survey = (Survey *)at->context;
  survey->task = task;
  task->effect = term_rewrite(task->effect, read_copy, survey);
  if (rounding_of(survey, task_target(task)))
    at->after = create_copier(survey, task_target(task), task->span);
}

static bool holds_task(const Task *outer, const Task *task) {
  for (int i = 0; i < outer->body.count; i++)
    if (holds_task(outer->body.items[i], task)) return true;
  return outer == task;
}

// What an argument holds on entry is copied before its first product, or the loop around that.
static void copy_arguments(Survey *survey, TaskList *tasks) {
  Plan *plan = survey->plan;
  TaskList all = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    for (int n = 0; n < survey->arguments.count; n++) {
      Tensor *argument = survey->arguments.items[n];
      const Rounding *rounding = rounding_of(survey, argument);
      if (rounding && holds_task(task, rounding->products.items[0]))
        LIST_PUSH(plan->arena, &all, create_copier(survey, argument, task->span));
    }
    LIST_PUSH(plan->arena, &all, task);
  }
  *tasks = all;
}

bool copy_rounded_operands(Plan *plan, TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_REWORKING)) return false;
  Survey survey = {plan, .roundings.arena = plan->arena};
  walk(&survey, tasks, note_operands);
  if (!survey.roundings.count) return false;
  walk(&survey, tasks, note_accesses);
  plan_insert_tasks(plan, tasks, use_copies, &survey);
  copy_arguments(&survey, tasks);
  return survey.has_copies;
}
