// A chain of products that is spelt with temporaries is ordered as one that is nested would be:
//
//   T[i, k] = sum[j](A[i, j] * B[j, k])
//   y[i] = sum[k](T[i, k] * x[k])       ->  y[i] = sum[j](A[i, j] * sum[k](B[j, k] * x[k]))
//
// A temporary's sum takes the place of its read if nothing else reads it, it can raise no fault,
// and no statement after it writes what it reads. The result is kept only if ordering then changes
// it.
#include "plan/analysis/factors.h"
#include "plan/passes.h"

// A longer chain is ordered in pieces.
enum { MOST_SPLICED = 32 };

// Of a tensor within a block, its loops included.
typedef struct {
  int reads;
  int last_write; // as a place in the block, plus 1
  bool was_tried;
} Usage;

typedef struct {
  Plan *plan;
  const TaskList *tasks;
  const Symbol *loop;
  Table usages; // by tensor
} Splicer;

static Usage *usage_of(Splicer *splicer, const Tensor *tensor) {
  if (!table_get_pointer(&splicer->usages, tensor))
    table_put_pointer(&splicer->usages, tensor, NEW(splicer->plan->arena, Usage));
  return table_get_pointer(&splicer->usages, tensor);
}

static void count_usages(Splicer *splicer, const Task *task, int place) {
  for (int i = 0; i < task->body.count; i++) count_usages(splicer, task->body.items[i], place);
  if (!task->effect) return;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) usage_of(splicer, reads.items[i]->read.tensor)->reads++;
  usage_of(splicer, task_target(task))->last_write = place + 1;
}

static bool is_sum(const Term *term) {
  return term->kind == TERM_REDUCE && term->monoid == MONOID_SUM;
}

// The sum that a factor of task number `reader` stands for, if that can take its place; or null.
static const Term *sum_behind(Splicer *splicer, const Term *factor, int reader) {
  if (factor->kind != TERM_READ) return NULL;
  const Tensor *tensor = factor->read.tensor;
  Usage *usage = usage_of(splicer, tensor);
  if (tensor->array || tensor->loop != splicer->loop || usage->reads != 1 || usage->was_tried ||
      !usage->last_write || usage->last_write > reader)
    return NULL;
  const Task *definition = splicer->tasks->items[usage->last_write - 1];
  if (!task_defines_target(definition)) return NULL;
  const Term *value = definition->effect->operands.items[0];
  if (!is_sum(value) || term_scan_index(value) || !term_is_safe(value)) return NULL;
  TermList inputs = term_find(value, TERM_READ);
  for (int i = 0; i < inputs.count; i++)
    if (usage_of(splicer, inputs.items[i]->read.tensor)->last_write >= usage->last_write)
      return NULL;
  usage->was_tried = true;
  Table subscripts = task_axes_at(definition, factor);
  value = term_substitute(value, &subscripts);
  return term_is_safe(value) ? value : NULL;
}

// The sum with one of its factors spliced in, and one of that one's, and so on.
static const Term *splice(Splicer *splicer, const Term *sum, int reader, int depth) {
  const Term *body = sum->operands.items[0];
  if (depth == MOST_SPLICED || body->has_reduction) return sum;
  bool is_negative = false;
  FactorList factors =
      term_factors(term_without_sign(body, &is_negative), (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factors.items[i].term;
    const Term *inner = factors.items[i].divides ? NULL : sum_behind(splicer, factor, reader);
    if (inner) return term_replace(sum, factor, splice(splicer, inner, reader, depth + 1));
  }
  return sum;
}

static void splice_into(Splicer *splicer, int reader) {
  Task *task = splicer->tasks->items[reader];
  TermList sums = {0};
  term_outer_reductions(task->effect, &sums);
  for (int i = 0; i < sums.count; i++) {
    const Term *spliced = is_sum(sums.items[i]) ? splice(splicer, sums.items[i], reader, 0) : NULL;
    if (!spliced || spliced == sums.items[i]) continue;
    const Term *ordered = term_order_chains(splicer->plan, spliced);
    if (ordered == spliced) continue;
    task->effect = term_replace(task->effect, sums.items[i], ordered);
    splicer->plan->taken |= LIBERTY_REWORKING;
  }
}

static void splice_block(Plan *plan, const TaskList *tasks, const Symbol *loop) {
  Splicer splicer = {plan, tasks, loop, {.arena = plan->arena}};
  for (int i = 0; i < tasks->count; i++) count_usages(&splicer, tasks->items[i], i);
  for (int i = tasks->count - 1; i >= 0; i--)
    if (tasks->items[i]->effect)
      splice_into(&splicer, i);
    else
      splice_block(plan, &tasks->items[i]->body, tasks->items[i]->counter);
}

void splice_chains(Plan *plan, const TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) splice_block(plan, tasks, NULL);
}
