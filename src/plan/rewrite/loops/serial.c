// The warning for a long loop that stays serial and leaves the GPU idle. A recurrence over many
// series is as it should be, and so is one that the schedule speaks of.
#include "plan/passes.h"
#include "plan/rewrite/loops/loops.h"

enum { MANY_STEPS = 4096, FEW_POINTS = 31 };

// How many statements the task runs one after another, at the least. It is 0 if one of them has
// enough parallel work, or a line in the schedule.
static double count_idle_steps(Plan *plan, const Pins *pins, const Task *task) {
  if (task->effect)
    return !pins_find(pins, task) && !term_has_large_reduction(task->effect) &&
           class_at_most(&plan->class, axes_points(plan->algebra, &task->axes), FEW_POINTS);
  double most = 0;
  for (int i = 0; i < task->body.count; i++) {
    double steps = count_idle_steps(plan, pins, task->body.items[i]);
    if (steps == 0) return 0;
    if (steps > most) most = steps;
  }
  return most * (double)class_estimate(&plan->class, task->trips);
}

void warn_of_serial_loops(Plan *plan, const Pins *pins, const TaskList *tasks,
                          Diagnostics *diagnostics) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *loop = tasks->items[i];
    if (!loop->why_serial) continue;
    if (count_idle_steps(plan, pins, loop) < MANY_STEPS) {
      warn_of_serial_loops(plan, pins, &loop->body, diagnostics);
      continue;
    }
    diagnostics_warning(diagnostics, loop->counter->var->span,
                        "the loop over '%s' runs in order on few threads, because %s", loop->name,
                        loop->why_serial);
    diagnostics_help(diagnostics,
                     "give it many series to work on at once; if it is meant, schedule it: "
                     "'%s: skeleton(map)'",
                     task_label(plan->arena, loop_last_statement(loop)));
  }
}
