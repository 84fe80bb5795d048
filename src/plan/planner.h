// The planner's entrance: from a Program to a Plan (plan.h) that holds every decision.
#ifndef PLAN_PLANNER_H
#define PLAN_PLANNER_H

#include "ir/arguments.h"
#include "ir/schedule.h"
#include "ir/target.h"

typedef struct Plan Plan;

typedef enum { FP32_IEEE, FP32_TF32, FP32_EMULATED, FP32_AUTO } Fp32Mode;

// Each optimisation has an off switch, for tests. HIER_SWITCH_OFF sets them; see docs/testing.md.
typedef enum {
  SWITCH_OFF_INLINING = 1 << 0,
  SWITCH_OFF_FUSION = 1 << 1,
  SWITCH_OFF_REWRITES = 1 << 2,
  SWITCH_OFF_VECTORS = 1 << 3,
  SWITCH_OFF_NARROW_INDICES = 1 << 4,
  SWITCH_OFF_REQUIREMENTS = 1 << 5, // plans as for a launcher's general kernel, but for any strides
  SWITCH_OFF_OVERLAP = 1 << 6,
} Switch;

typedef struct {
  const Program *program;
  const Schedule *schedule; // or null; of its alternatives, the first that can be honoured is taken
  Target target;
  Fp32Mode fp32;
  // The call to plan for: a real one, or one made up by planner_typical_arguments(). The Plan keeps
  // no pointer to it, only the conditions that describe its class.
  const Arguments *arguments;
  // Rely on nothing about the call except that its arrays are contiguous and aligned to their
  // elements. Its sizes still guide the choices.
  bool is_general;
  // The plan must serve as many calls as it can, as a launcher's does, for no other can be made.
  bool is_broad;
  bool builds_in_little; // no larger size than a row would be; see sizes/built_in.h
  bool fixes_sizes;      // at those of the call, as -D would; such a plan is only to be priced
  unsigned switched_off;
} PlanRequest;

// Returns null after reporting why the schedule cannot be honoured. Without a schedule it succeeds.
// It warns of each line that it ignores; see schedule/stale.h.
const Plan *planner_run(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics);

// Whether the plan would differ if its request had `builds_in_little`.
bool plan_builds_in_much(const Plan *plan);

// Checks only what needs no device: that the schedule's names and directives exist.
bool planner_check_schedule(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics);

// Warns of what will be slow on any GPU, at the request's sizes: a long loop on few threads.
void planner_warn(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics);

// A size or integer scalar to plan for, as by --assume.
typedef struct {
  const Var *var;
  int64_t value;
} Assumption;

// A call to plan for when there is no real one: contiguous aligned arrays with no data, scalars at
// their defaults, and large round numbers for the sizes that are neither fixed nor assumed.
const Arguments *planner_typical_arguments(Arena *arena, const Program *program,
                                           const Assumption *assumptions, int count);

// The complete schedule that the plan amounts to. Given back to the planner, it makes the same
// plan.
const Schedule *plan_schedule(const Plan *plan);

// Appends the plan for people who work on the compiler.
void plan_print(const Plan *plan, Text *out);

// A `while` is priced as if it ran this often, unless its limit is lower.
enum { ASSUMED_WHILE_TRIPS = 100 };

// The least that any implementation must do for a call, for rates and rooflines.
typedef struct {
  double bytes, flops;
  double peak_flops;   // per second, of the units that the plan does its arithmetic on
  bool guessed_ranges; // some are read from arrays, and their lengths were assumed
} Work;
Work plan_work(const Plan *plan, const Arguments *arguments);

// Schedules worth trying instead of the plan's own, most promising first. Each is complete and
// differs in one launch; the planner may still refuse it.
typedef LIST(const Schedule *) ScheduleList;
ScheduleList plan_neighbours(const Plan *plan);
// Just the lines that ask for one of a group's neighbours.
struct Group;
const Schedule *plan_neighbour_lines(const Plan *plan, const struct Group *group, int rank);

#endif
