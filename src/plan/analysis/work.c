// Counting the least work that a call needs: each of the signature's arrays is read or written
// once, and each float operation is done once for each point of the indices that it depends on.
#include "plan/plan.h"

typedef struct {
  const Plan *plan;
  const Arguments *arguments;
  double *read, *written; // elements, by Array.id
  double flops;
  double peak_flops;
} Counter;

// A range that moves with a loop or another index counts as the mean of its least and greatest
// lengths. One that is read from an array counts as a single point.
static double length(const Counter *counter, const Poly *extent) {
  PolyBounds bounds = poly_steady_bounds(extent);
  if (!bounds.low || !bounds.high) return 1;
  double least = (double)poly_evaluate(bounds.low, counter->arguments);
  double most = (double)poly_evaluate(bounds.high, counter->arguments);
  if (least < most && most >= INT32_MAX) return 1;
  return ((least > 0 ? least : 0) + (most > 0 ? most : 0)) / 2;
}

static double symbol_length(const Counter *counter, const Symbol *symbol) {
  if (!symbol->low || !symbol->high) return 1;
  return length(counter, poly_add_int(poly_sub(symbol->high, symbol->low), 1));
}

// A term that ignores what moves a symbol's range meets every value of it, as a scan's read does.
static double reach(const Counter *counter, const Symbol *symbol, const Term *term) {
  PolyBounds bounds = poly_steady_bounds(symbol->poly);
  if (!bounds.low || !bounds.high) return symbol_length(counter, symbol);
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *other = term->symbols.items[i];
    if (!symbol_is_host(other) && symbol->low && symbol->high &&
        (poly_uses(symbol->low, other) || poly_uses(symbol->high, other)))
      return symbol_length(counter, symbol);
  }
  double whole = length(counter, poly_add_int(poly_sub(bounds.high, bounds.low), 1));
  return whole < INT32_MAX ? whole : symbol_length(counter, symbol);
}

// The points of the indices and loops that a term depends on. A symbol that is bound to data counts
// as the points of that data.
static double points(const Counter *counter, const Term *term, const TermList *binds) {
  double count = 1;
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    const Term *data = NULL;
    for (int n = 0; n < binds->count; n++)
      if (LIST_HAS(&binds->items[n]->bound, symbol)) data = binds->items[n]->operands.items[1];
    if (data)
      count *= points(counter, data, binds);
    else if (!symbol_is_host(symbol))
      count *= reach(counter, symbol, term);
  }
  return count;
}

static void count_access(double *elements, const Term *access, double count) {
  if (access->read.tensor->array) elements[access->read.tensor->array->id] += count;
}

static void count_task(Counter *counter, const Task *task, double trips) {
  TermList binds = term_find(task->effect, TERM_BIND);
  TermList parts = term_subterms(task->effect);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    double count = trips * points(counter, part, &binds);
    if (part->kind == TERM_READ) count_access(counter->read, part, count);
    if (part->kind == TERM_STORE)
      count_access(counter->written, part->store.place,
                   trips * points(counter, part->store.place, &binds));
    if (part->kind == TERM_APPLY && type_is_float(part->type) && op_info(part->op)->cost)
      counter->flops += count;
    if (part->kind != TERM_REDUCE || !type_is_float(part->operands.items[0]->type)) continue;
    for (int n = 0; !term_scan_index(part) && n < part->bound.count; n++)
      count *= symbol_length(counter, part->bound.items[n]);
    counter->flops += count;
  }
}

static void count_groups(Counter *counter, const GroupList *groups, double trips) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    if (group->loop)
      count_groups(counter, &group->body, trips * symbol_length(counter, group->loop->counter));
    for (int n = 0; n < group->tasks.count; n++) {
      const Task *task = group->tasks.items[n];
      double own = 1;
      for (int k = 0; k < task->loops.count; k++)
        own *= symbol_length(counter, task->loops.items[k]);
      count_task(counter, task, trips * own);
    }
    if (group->peak_flops > counter->peak_flops) counter->peak_flops = group->peak_flops;
  }
}

Work plan_work(const Plan *plan, const Arguments *arguments) {
  const Program *program = plan->program;
  int arrays = program->signature_array_count;
  Counter counter = {plan, arguments, NEW_ARRAY(plan->arena, double, arrays),
                     .written = NEW_ARRAY(plan->arena, double, arrays)};
  count_groups(&counter, &plan->groups, 1);
  Work work = {.flops = counter.flops, .peak_flops = counter.peak_flops};
  if (work.peak_flops == 0)
    work.peak_flops =
        program->float_type == TYPE_F64 ? plan->target.f64_flops : plan->target.f32_flops;
  for (int i = 0; i < arrays; i++) {
    const Array *array = program->arrays.items[i];
    double whole = 1;
    for (int d = 0; d < array->rank; d++) whole *= (double)arguments->views[i].shape[d];
    double read = array->role == ARRAY_OUTPUT ? 0 : counter.read[i];
    work.bytes +=
        type_bytes(array->type) *
        ((read < whole ? read : whole) + (counter.written[i] < whole ? counter.written[i] : whole));
  }
  return work;
}
