// Weak placeholders that let the library link until the stages they stand for are in the tree.
#include "codegen/codegen.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define PENDING __attribute__((weak))

PENDING const Plan *planner_run(Arena *arena, const PlanRequest *request,
                                Diagnostics *diagnostics) {
  diagnostics_error(diagnostics, (Span){0}, "this build has no planner");
  return NULL;
}
PENDING bool planner_check_schedule(Arena *arena, const PlanRequest *request,
                                    Diagnostics *diagnostics) {
  return true;
}
PENDING const Arguments *planner_typical_arguments(Arena *arena, const Program *program,
                                                   const Assumption *assumptions, int count) {
  return NULL;
}
PENDING const Schedule *plan_schedule(const Plan *plan) { return NULL; }
PENDING void plan_print(const Plan *plan, Text *out) {}
PENDING const Module *codegen_lower(const Plan *plan) { return NULL; }
PENDING Work plan_work(const Plan *plan, const Arguments *arguments) { return (Work){0}; }
PENDING ScheduleList plan_neighbours(const Plan *plan) { return (ScheduleList){0}; }
