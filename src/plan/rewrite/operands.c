// A computed factor that many results of a reduction share gets a name, as if the program had given
// it one. Inlining then decides whether it is stored, whichever way it was spelt.
//
//   Y[e] = sum[i](silu(G[i]) * U[i] * W[e, i])      Y_factor[i] = silu(G[i]) * U[i]
//                                                   Y[e] = sum[i](Y_factor[i] * W[e, i])
//
// A contraction needs none, as it computes its operands once for each tile.
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

static const Term *without_widening(const Term *term) {
  while (term->kind == TERM_CAST &&
         type_bytes(term->operands.items[0]->type) < type_bytes(term->type))
    term = term->operands.items[0];
  return term;
}

// Parts the indices by whether the factor uses them. Returns false if they cannot cover it.
static bool part_indices(const Task *task, const Term *sum, const Term *factor, AxisList *used,
                         AxisList *others) {
  Arena *arena = term_arena(sum);
  for (int i = 0; i < task->axes.count; i++) {
    AxisList *side = term_uses(factor, task->axes.items[i].symbol) ? used : others;
    LIST_PUSH(arena, side, task->axes.items[i]);
  }
  for (int i = 0; i < sum->bound.count; i++) {
    Range range = term_range(sum, i);
    if (!term_uses(factor, range.symbol) || !range_extent(range)) return false;
    LIST_PUSH(arena, used, (Axis){range.symbol, range_extent(range)});
  }
  for (int i = 0; i < factor->symbols.count; i++)
    if (!symbol_is_host(factor->symbols.items[i]) && !axes_find(used, factor->symbols.items[i]))
      return false;
  return used->count <= MAX_RANK;
}

static const Term *define(Plan *plan, const Task *reader, const Term *factor, const AxisList *used,
                          TaskList *before) {
  Table replacements = {.arena = plan->arena};
  const Poly *dims[MAX_RANK], *subscripts[MAX_RANK], *own[MAX_RANK];
  AxisList axes = {0};
  for (int d = 0; d < used->count; d++) {
    LIST_PUSH(plan->arena, &axes, axis_create(used->items[d].symbol->name, used->items[d].extent));
    dims[d] = used->items[d].extent;
    subscripts[d] = used->items[d].symbol->poly;
    own[d] = axes.items[d].symbol->poly;
    table_put_pointer(&replacements, used->items[d].symbol, own[d]);
  }
  const char *name = text_format(plan->arena, "%s_factor", reader->name);
  Tensor *tensor = plan_add_tensor(plan, name, factor->type, dims, used->count);
  Task *task = plan_add_task(plan, tensor->name, reader->span);
  task->axes = axes;
  task->effect =
      term_store(term_read(plan->terms, tensor, own), term_substitute(factor, &replacements));
  LIST_PUSH(plan->arena, before, task);
  return term_read(plan->terms, tensor, subscripts);
}

static void name_factors(Plan *plan, Task *task, const Term *sum, TaskList *before) {
  const Term *body = sum->operands.items[0];
  if (!term_is_large_reduction(sum) || !term_applies(body, OP_MUL)) return;
  for (int i = 0; i < body->operands.count; i++) {
    const Term *factor = without_widening(body->operands.items[i]);
    AxisList used = {0}, others = {0};
    if (factor->has_reduction || !term_is_safe(factor) || term_find(factor, TERM_READ).count < 2 ||
        !part_indices(task, sum, factor, &used, &others) ||
        class_at_most(&plan->class, axes_points(plan->algebra, &others),
                      MEASURED.rewrites.tile_reuse) ||
        contract_wants(plan, task))
      continue;
    const Term *named = term_replace(sum, factor, define(plan, task, factor, &used, before));
    task->effect = term_replace(task->effect, sum, named);
    plan->taken |= LIBERTY_NORMALISING;
    return;
  }
}

void name_shared_factors(Plan *plan, TaskList *tasks) {
  TaskList all = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    TermList sums = task->effect ? term_find(task->effect, TERM_REDUCE) : (TermList){0};
    for (int n = 0; n < sums.count; n++)
      if (term_contains(task->effect, sums.items[n])) name_factors(plan, task, sums.items[n], &all);
    LIST_PUSH(plan->arena, &all, task);
  }
  *tasks = all;
}
