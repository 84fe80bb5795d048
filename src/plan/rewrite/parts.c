// Stores to parts of one array, which between them reach all of it, become one task if that is
// cheaper. It is one launch, writes whole sectors, and can fuse with the array's readers.
//
//   Y[r, p] = A[r, p]
//   Y[r, P + q] = B[r, q]       ->  Y[r, q] = q >= P ? B[r, q - P] : A[r, q]
//
// It stands where the last part did. A later part wins where two meet, and the first gets what the
// others leave, so each value is computed only at points of its own box. None can raise a fault.
#include "plan/analysis/box.h"
#include "plan/choose/price.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// These keep the pass linear.
enum { MOST_PARTS = 32, FURTHEST_PART = 128 };

// Tasks that store to one array, with nothing between them that touches it or changes their inputs.
typedef struct {
  const Tensor *target;
  TaskList parts;
  int first, last; // places in the block
} Run;

// ---- Finding them ----

static bool is_part(const Task *task, const Tensor *target) {
  return task_stores_box(task, (BoxSide[MAX_RANK]){0}) && task_target(task) == target &&
         !term_reads(task->effect, target) && !task->effect->has_check && !task->is_fallback &&
         !task->effect->has_sort && !term_has_large_reduction(task->effect) &&
         !term_find(task->effect, TERM_TICKET).count;
}

static bool changes_inputs(const Task *task, const Run *run) {
  for (int i = 0; i < run->parts.count; i++)
    if (task_writes_input(task, run->parts.items[i]->effect)) return true;
  return false;
}

// The block has a null in place of each task that was merged.
static Run find_run(Arena *arena, const TaskList *block, int first, int end) {
  Run run = {task_target(block->items[first]), .first = first};
  for (int at = first; at < end && at < first + FURTHEST_PART; at++) {
    Task *task = block->items[at];
    if (!task) continue;
    if (is_part(task, run.target) && run.parts.count < MOST_PARTS) {
      LIST_PUSH(arena, &run.parts, task);
      run.last = at;
    } else if (task_touches(task, run.target) || changes_inputs(task, &run)) {
      break;
    }
  }
  return run;
}

// ---- Merging them ----

static bool is_known(const Term *condition, const PolyList *facts) {
  const Term *const *sides = condition->operands.items;
  return term_applies(condition, OP_LESS) &&
         poly_proves_less(sides[0]->index, sides[1]->index, facts);
}

// The value of the first `count` parts at an element that the facts leave to them.
static const Term *value_at(const Run *run, int count, const Term *element, PolyList facts) {
  BoxElement last = task_box_element(run->parts.items[count - 1], element);
  if (count == 1) return last.value;
  const Term *is_inside = term_int(element->terms, TYPE_BOOL, true);
  for (int i = 0; i < last.conditions.count; i++)
    if (!is_known(last.conditions.items[i], &facts))
      is_inside = term_binary(OP_AND, is_inside, last.conditions.items[i]);
  LIST_DETACH(&facts);
  term_add_facts(is_inside, false, &facts);
  const Term *rest = value_at(run, count - 1, element, facts);
  return rest == last.value ? rest : term_select(is_inside, last.value, rest);
}

static Task *merge(Plan *plan, const Run *run) {
  const Task *last = run->parts.items[run->parts.count - 1];
  Task *merged = task_with(plan->arena, last, last->axes, last->effect);
  const Term *element = task_widen_box(merged);
  merged->effect =
      term_store(element, value_at(run, run->parts.count, element, *terms_facts(plan->terms)));
  return merged;
}

// ---- Weighing them ----

// Whether it gives a part its input or uses their array, so that they might share a launch.
static bool is_neighbour(Plan *plan, const Task *task, const Run *run, int at) {
  return task && (at > run->last ? task_touches(task, run->target) : changes_inputs(task, run)) &&
         (task->effect || map_takes_loop(plan, task));
}

// Such parts share a launch as they are, and their reads too.
static bool have_one_shape(const Run *run) {
  const AxisList *axes = &run->parts.items[0]->axes;
  for (int i = 1; i < run->parts.count; i++) {
    const AxisList *own = &run->parts.items[i]->axes;
    if (own->count != axes->count) return false;
    for (int n = 0; n < axes->count; n++)
      if (own->items[n].extent != axes->items[n].extent) return false;
  }
  return true;
}

// The time of the parts and their neighbours, with `merged` in place of the parts if it is given.
static double price_run(Plan *plan, const TaskList *block, const Run *run, Task *merged,
                        bool is_needed_later) {
  TaskList tasks = {0};
  for (int at = run->first - NEIGHBOURHOOD; at <= run->last + NEIGHBOURHOOD; at++) {
    Task *task = at < 0 || at >= block->count ? NULL : block->items[at];
    if (merged && at == run->last)
      LIST_PUSH(plan->arena, &tasks, merged);
    else if (LIST_HAS(&run->parts, task) ? !merged : is_neighbour(plan, task, run, at))
      LIST_PUSH(plan->arena, &tasks, task);
  }
  return price_tasks(plan, &tasks, is_needed_later ? NULL : run->target);
}

// `end` is the place after the last task that touches the array.
static void merge_run(Plan *plan, const TaskList *block, const Run *run, int end) {
  if (run->parts.count < 2 || run->parts.items[run->parts.count - 1]->is_generated) return;
  bool is_final = end == run->last + 1;
  if (is_final && have_one_shape(run)) return;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Task *merged = stores_cover_target(plan, &run->parts) ? merge(plan, run) : NULL;
  bool is_needed_later = is_final || end > run->last + 1 + NEIGHBOURHOOD;
  if (!merged ||
      price_run(plan, block, run, merged, is_needed_later) >
          (1 - MEASURED.least_saving) * price_run(plan, block, run, NULL, is_needed_later)) {
    plan_roll_back(plan, checkpoint);
    return;
  }
  for (int at = run->first; at < run->last; at++)
    if (LIST_HAS(&run->parts, block->items[at])) block->items[at] = NULL;
  *block->items[run->last] = *merged;
  plan_note_rewrite(plan, LIBERTY_REGROUPING, "%s stores all %d parts of %s at once.",
                    task_label(plan->arena, merged), run->parts.count, run->target->name);
}

// ---- The pass ----

// Of a tensor within a block.
typedef struct {
  int stores;
  int end;     // the place after the last task that touches it
  int untried; // the place after the last run that was weighed
} Usage;

static Table count_usages(Arena *arena, const TaskList *block) {
  Table usages = {.arena = arena};
  for (int at = 0; at < block->count; at++) {
    const Task *task = block->items[at];
    TensorList tensors = task_tensors(arena, task);
    for (int i = 0; i < tensors.count; i++) {
      Usage *usage = table_get_pointer(&usages, tensors.items[i]);
      if (!usage) table_put_pointer(&usages, tensors.items[i], usage = NEW(arena, Usage));
      usage->stores += task->effect && task_target(task) == tensors.items[i];
      usage->end = at + 1;
    }
  }
  return usages;
}

void merge_parts(Plan *plan, TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_REGROUPING) || plan->switched_off & SWITCH_OFF_FUSION) return;
  Table usages = count_usages(plan->arena, tasks);
  TaskList kept = {0};
  for (int at = 0; at < tasks->count; at++) {
    Task *task = tasks->items[at];
    if (task && !task->effect) merge_parts(plan, &task->body);
    Usage *usage = task && task->effect ? table_get_pointer(&usages, task_target(task)) : NULL;
    if (usage && usage->stores > 1 && at >= usage->untried) {
      Run run = find_run(plan->arena, tasks, at, usage->end);
      merge_run(plan, tasks, &run, usage->end);
      usage->untried = run.last + 1;
    }
    if (tasks->items[at]) LIST_PUSH(plan->arena, &kept, task);
  }
  *tasks = kept;
}
