// A reduction over both the rows and the columns that another task reduces along is taken row by
// row first, if that is cheaper. It can then share that task's pass over the rows.
//
//   top[t] = max[v](X[t, v])                   top[t] = max[v](X[t, v])
//   loss = sum[t, v](X[t, v] - top[t])    ->   loss_sum[t] = sum[v](X[t, v] - top[t])
//                                              loss = sum[t](loss_sum[t])
#include "plan/analysis/pairing.h"
#include "plan/choose/price.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// The reduction's indices, divided.
typedef struct {
  AxisList rows; // with the task's axes that it uses
  RangeList along, across;
} Division;

static bool reduces_rows(Plan *plan, const Task *task) {
  return task->effect && term_has_large_reduction(task->effect) && !task->effect->has_sort &&
         !task->is_fallback && !contract_wants(plan, task);
}

// Whether the guide's axes are the reduction's own results and some, but not all, of its ranges.
static bool divide_like(Plan *plan, const Task *guide, const Task *task, const Term *reduction,
                        Division *division) {
  AxisList indices = {0};
  if (!reduction_result_axes(reduction, &task->axes, &indices)) return false;
  RangeList ranges = term_ranges(reduction);
  for (int i = 0; i < ranges.count; i++) {
    if (!range_extent(ranges.items[i])) return false;
    LIST_PUSH(plan->arena, &indices, (Axis){ranges.items[i].symbol, range_extent(ranges.items[i])});
  }
  TermList reads = term_find(reduction, TERM_READ), accesses = task_accesses(guide);
  Pairing pairing = pairing_create(&plan->class, &indices, &reads, &(Table){.arena = plan->arena});
  if (!pair_by_accesses(&pairing, &guide->axes, &accesses)) return false;
  *division = (Division){.rows = axes_without(plan->arena, &indices, &pairing.free)};
  for (int i = 0; i < ranges.count; i++) {
    bool is_column = axes_find(&pairing.free, ranges.items[i].symbol);
    RangeList *side = is_column ? &division->along : &division->across;
    LIST_PUSH(plan->arena, side, ranges.items[i]);
  }
  return division->across.count && division->along.count &&
         division->along.count == pairing.free.count && division->rows.count <= MAX_RANK;
}

// Makes `task` combine the results of the task that is returned.
static Task *take_by_rows(Plan *plan, Task *task, const Term *reduction, const Division *division,
                          const Symbol *loop) {
  AxisList axes = {0};
  const Poly *dims[MAX_RANK], *own[MAX_RANK], *subscripts[MAX_RANK];
  Table renamed = {.arena = plan->arena};
  for (int d = 0; d < division->rows.count; d++) {
    Axis row = division->rows.items[d], axis = axis_create(row.symbol->name, row.extent);
    LIST_PUSH(plan->arena, &axes, axis);
    dims[d] = row.extent;
    subscripts[d] = row.symbol->poly;
    table_put_pointer(&renamed, row.symbol, own[d] = axis.symbol->poly);
  }
  const char *name = text_format(plan->arena, "%s_%s", task->name, monoid_name(reduction->monoid));
  Tensor *results = plan_add_tensor(plan, name, reduction->type, dims, axes.count);
  results->loop = loop;
  const Term *row = term_reduce(reduction->monoid, division->along, reduction->operands.items[0]);
  Task *rows =
      task_with(plan->arena, task, axes,
                term_store(term_read(plan->terms, results, own), term_substitute(row, &renamed)));
  const Term *total =
      term_reduce(reduction->monoid, division->across, term_read(plan->terms, results, subscripts));
  task->effect = term_replace(task->effect, reduction, total);
  return rows;
}

static bool shares_tensor(const Task *task, const Term *reduction) {
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; task->effect && i < reads.count; i++)
    if (task_touches(task, reads.items[i]->read.tensor)) return true;
  return false;
}

// The time of the task at a place, as `instead`, with the neighbours that share what it reduces.
static double price_around(Plan *plan, const TaskList *block, int place, const Term *reduction,
                           TaskList instead) {
  TaskList tasks = {0};
  for (int at = place - NEIGHBOURHOOD; at <= place + NEIGHBOURHOOD; at++) {
    for (int i = 0; at == place && i < instead.count; i++)
      LIST_PUSH(plan->arena, &tasks, instead.items[i]);
    if (at != place && at >= 0 && at < block->count && shares_tensor(block->items[at], reduction))
      LIST_PUSH(plan->arena, &tasks, block->items[at]);
  }
  return price_tasks(plan, &tasks, NULL);
}

static bool find_division(Plan *plan, const TaskList *block, int place, const Term *reduction,
                          Division *division) {
  const Task *task = block->items[place];
  if (reduction->bound.count < 2 || monoid_finds_index(reduction->monoid) ||
      monoid_needs_exponent(reduction->monoid, reduction->type) || !term_is_safe(reduction))
    return false;
  for (int at = place - NEIGHBOURHOOD; at <= place + NEIGHBOURHOOD; at++) {
    const Task *guide = at != place && at >= 0 && at < block->count ? block->items[at] : NULL;
    if (guide && shares_tensor(guide, reduction) &&
        divide_like(plan, guide, task, reduction, division) && reduces_rows(plan, guide))
      return reduces_rows(plan, task);
  }
  return false;
}

// Returns the task for the rows, or null if the reduction stays whole.
static Task *try_by_rows(Plan *plan, const TaskList *block, int place, const Term *reduction,
                         const Symbol *loop) {
  Task *task = block->items[place], rest = *task;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Division division;
  Task *rows = find_division(plan, block, place, reduction, &division)
                   ? take_by_rows(plan, &rest, reduction, &division, loop)
                   : NULL;
  if (!rows || price_around(plan, block, place, reduction, LIST_OF(TaskList, Task *, rows, &rest)) >
                   (1 - MEASURED.least_saving) * price_around(plan, block, place, reduction,
                                                              LIST_OF(TaskList, Task *, task))) {
    plan_roll_back(plan, checkpoint);
    return NULL;
  }
  task->effect = rest.effect;
  Task *added = plan_add_task(plan, task_target(rows)->name, task->span);
  added->axes = rows->axes;
  added->effect = rows->effect;
  plan_note_rewrite(plan, LIBERTY_REGROUPING, "A %s within %s is taken row by row first, as %s.",
                    monoid_name(reduction->monoid), task->name, added->name);
  return added;
}

static void reduce_block(Plan *plan, TaskList *tasks, const Symbol *loop) {
  TaskList result = {0};
  for (int at = 0; at < tasks->count; at++) {
    Task *task = tasks->items[at];
    reduce_block(plan, &task->body, task->counter);
    TermList reductions = {0};
    if (task->effect) term_outer_reductions(task->effect, &reductions);
    for (int i = 0; i < reductions.count; i++) {
      Task *rows = try_by_rows(plan, tasks, at, reductions.items[i], loop);
      if (rows) LIST_PUSH(plan->arena, &result, rows);
    }
    LIST_PUSH(plan->arena, &result, task);
  }
  *tasks = result;
}

void reduce_by_rows(Plan *plan, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REGROUPING) && !(plan->switched_off & SWITCH_OFF_FUSION))
    reduce_block(plan, tasks, NULL);
}
