// From a plan back to schedules: the one that it amounts to, and its neighbours for the tuner.
#include "plan/schedule/pins.h"

static const char *alias_of(const Task *task, const char *name) {
  for (int i = 0; i < task->aliases.count; i++)
    if (text_equal(task->aliases.items[i].symbol->name, name)) return task->aliases.items[i].name;
  return name;
}

// Whether the task would call one of the tiling's indices by a name that it has for another.
static bool confuses_indices(const Task *task, const Tiling *tiling) {
  for (int i = 0; i < tiling->count; i++) {
    const char *name = tiling->items[i].symbol->name;
    if (!text_equal(task_symbol_name(task, alias_of(task, name)), name)) return true;
  }
  return false;
}

// A group's line goes on the statement that can name the most of its indices.
static const Task *leader(const Group *group) {
  const Task *best = group->tasks.items[0];
  for (int i = 1; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    if (group->replaced && !task->loops.count) continue;
    if (task->aliases.count >= best->aliases.count && (best->is_generated || !task->is_generated) &&
        !confuses_indices(task, &group->tiling))
      best = task;
  }
  return best;
}

static ScheduleLine *line_for(Arena *arena, Schedule *schedule, const char *name, int ordinal) {
  for (int i = schedule->lines.count - 1; i >= 0; i--) {
    ScheduleLine *line = &schedule->lines.items[i];
    if (line->ordinal == ordinal && text_equal(line->target, name)) return line;
  }
  LIST_PUSH(arena, &schedule->lines,
            (ScheduleLine){.target = name, .ordinal = ordinal, .is_strict = true});
  return &schedule->lines.items[schedule->lines.count - 1];
}

static void add_flag(Arena *arena, Schedule *schedule, const char *name, int ordinal, Knob knob) {
  ScheduleLine *line = line_for(arena, schedule, name, ordinal);
  // An unrolled statement is several tasks.
  if (line->directives.count && line->directives.items[0].name == knob_info(knob)->name) return;
  LIST_PUSH(arena, &line->directives, (ScheduleDirective){.name = knob_info(knob)->name});
}

static void add_strips_line(Arena *arena, Schedule *schedule, Placement placement) {
  Knobs knobs = {0};
  knobs_set(arena, &knobs, KNOB_STRIPS, NULL, placement.strips);
  ScheduleLine *line = line_for(arena, schedule, placement.name, placement.ordinal);
  LIST_PUSH(arena, &line->directives, knob_directive(arena, &knobs, KNOB_STRIPS));
}

static void add_line(Arena *arena, Schedule *schedule, const Task *task, const Knobs *knobs) {
  ScheduleLine *line = line_for(arena, schedule, task->name, task->ordinal);
  Knobs named = knobs_copy(arena, knobs);
  for (int knob = 0; knob < KNOB_COUNT; knob++) {
    KnobSetting *setting = &named.settings[knob];
    KnobForm form = knob_info(knob)->form;
    if (!setting->is_set || (!setting->entries.count && form != KNOB_FORM_ARRAY_LIST)) continue;
    for (int i = 0; i < setting->entries.count; i++)
      if (form == KNOB_FORM_PER_INDEX || form == KNOB_FORM_INDEX_LIST)
        setting->entries.items[i].name = alias_of(task, setting->entries.items[i].name);
    LIST_PUSH(arena, &line->directives, knob_directive(arena, &named, knob));
  }
}

static bool names_every_index(const Task *task, const Tiling *tiling) {
  int named = 0;
  for (int i = 0; i < tiling->count; i++)
    for (int n = 0; n < task->aliases.count; n++)
      named += task->aliases.items[n].symbol == tiling->items[i].symbol;
  return named == tiling->count;
}

// A stencil pipeline is as long as its lines say, so each of its statements has one.
static void add_launch_line(Arena *arena, Schedule *schedule, const Group *group,
                            const Knobs *knobs) {
  bool is_pipeline = group->skeleton == SKELETON_STENCIL && !knobs_has(&group->chosen, KNOB_STEPS);
  const Task *chosen = leader(group);
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    if (task == chosen ||
        (is_pipeline && !task->is_generated && names_every_index(task, &group->tiling)))
      add_line(arena, schedule, task, knobs);
  }
}

// `varied` takes the knobs `instead` in place of its own.
static void add_groups(Arena *arena, Schedule *schedule, const GroupList *groups,
                       const Group *varied, const Knobs *instead) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    add_groups(arena, schedule, &group->body, varied, instead);
    if (group->loop || !group->tasks.count) continue;
    for (int n = 0; n < group->tasks.count; n++) {
      const Task *task = group->tasks.items[n];
      const Tensor *target = task_target(task);
      if (!target->array && !target->is_local && !task->is_generated)
        add_flag(arena, schedule, task->name, task->ordinal, KNOB_MATERIALIZE);
    }
    if (group->tiling.count || group->skeleton == SKELETON_RESIDENT)
      add_launch_line(arena, schedule, group, group == varied ? instead : &group->chosen);
  }
}

static const Schedule *make_schedule(const Plan *plan, const Group *varied, const Knobs *instead) {
  Schedule *schedule = NEW(plan->arena, Schedule);
  for (int i = 0; i < plan->placements.count; i++) {
    Placement placement = plan->placements.items[i];
    if (placement.is_inlined)
      add_flag(plan->arena, schedule, placement.name, placement.ordinal, KNOB_INLINE);
    if (placement.strips) add_strips_line(plan->arena, schedule, placement);
  }
  add_groups(plan->arena, schedule, &plan->groups, varied, instead);
  for (int i = 0; i < plan->placements.count; i++) {
    Placement placement = plan->placements.items[i];
    if (placement.has_line) line_for(plan->arena, schedule, placement.name, placement.ordinal);
  }
  return schedule;
}

const Schedule *plan_schedule(const Plan *plan) { return make_schedule(plan, NULL, NULL); }

// Adds each group's neighbour of this rank, and returns whether any had one.
static bool add_neighbours(const Plan *plan, const GroupList *groups, int rank,
                           ScheduleList *list) {
  bool has_any = false;
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    has_any |= add_neighbours(plan, &group->body, rank, list);
    if (rank >= group->neighbours.count) continue;
    has_any = true;
    LIST_PUSH(plan->arena, list, make_schedule(plan, group, &group->neighbours.items[rank]));
  }
  return has_any;
}

ScheduleList plan_neighbours(const Plan *plan) {
  ScheduleList list = {0};
  for (int rank = 0; add_neighbours(plan, &plan->groups, rank, &list); rank++) continue;
  return list;
}

const Schedule *plan_neighbour_lines(const Plan *plan, const Group *group, int rank) {
  Schedule *schedule = NEW(plan->arena, Schedule);
  add_launch_line(plan->arena, schedule, group, &group->neighbours.items[rank]);
  return schedule;
}
