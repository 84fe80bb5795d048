// A temporary that is made before a loop still belongs to one iteration, if each overwrites it
// whole before reading it, and nothing reads it outside the loop:
//
//   s = 0.0
//   for r in 0..R { s = 0; for c in 0..C { s += X[r, c] }; Y[r] = s }
//
// The stores to it outside the loop are then dead.
#include "plan/rewrite/loops/loops.h"

// Counts the reads of each tensor, by its id, upwards or downwards.
static void count_reads(const TaskList *tasks, int step, int *counts) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    count_reads(&task->body, step, counts);
    TermList reads = task->effect ? term_find(task->effect, TERM_READ) : (TermList){0};
    for (int n = 0; n < reads.count; n++) counts[reads.items[n]->read.tensor->id] += step;
  }
}

static void claim_temporaries(Plan *plan, const Task *loop, const int *reads_outside) {
  Table touched = {.arena = plan->arena};
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    Tensor *target = task_defines_target(task) ? task_target(task) : NULL;
    if (target && !target->array && !target->ends_loop && !loop_declares(loop, target) &&
        !reads_outside[target->id] && !table_get_pointer(&touched, target) &&
        !term_reads(task->effect, target)) {
      target->loop = loop->counter;
      plan_note_rewrite(plan, LIBERTY_NORMALISING,
                        "Each iteration of the loop over %s has %s to itself.", loop->name,
                        target->name);
    }
    TensorList tensors = task_tensors(plan->arena, task);
    for (int n = 0; n < tensors.count; n++) table_put_pointer(&touched, tensors.items[n], task);
  }
}

static void claim_in_block(Plan *plan, const TaskList *tasks, int *reads) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *loop = tasks->items[i];
    if (loop->effect) continue;
    count_reads(&loop->body, -1, reads);
    claim_temporaries(plan, loop, reads);
    count_reads(&loop->body, 1, reads);
    claim_in_block(plan, &loop->body, reads);
  }
}

// A task outside the loop that declares its target stores what nothing reads.
static void drop_strays(Arena *arena, TaskList *tasks, SymbolList loops) {
  TaskList kept = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (!task->effect) {
      SymbolList inner = loops;
      LIST_DETACH(&inner);
      LIST_PUSH(arena, &inner, task->counter);
      drop_strays(arena, &task->body, inner);
    }
    const Symbol *home = task->effect ? task_target(task)->loop : NULL;
    bool is_empty_loop = !task->effect && !task->body.count;
    if (!is_empty_loop && (!home || LIST_HAS(&loops, home))) LIST_PUSH(arena, &kept, task);
  }
  *tasks = kept;
}

void privatise_temporaries(Plan *plan, TaskList *tasks) {
  int *reads = NEW_ARRAY(plan->arena, int, plan->tensors.count);
  count_reads(tasks, 1, reads);
  claim_in_block(plan, tasks, reads);
  drop_strays(plan->arena, tasks, (SymbolList){0});
}
