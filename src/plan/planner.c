// The planner's whole pipeline.
#include "base/integer.h"
#include "plan/passes.h"
#include "plan/schedule/stale.h"
#include "plan/sizes/built_in.h"

// A schedule's alternatives are tried in order, each with a fresh plan.
enum { MOST_COMBINATIONS_TRIED = 4096 };

static Plan *plan_create(Arena *arena, const PlanRequest *request) {
  Plan *plan = NEW(arena, Plan);
  Algebra *algebra = algebra_create(arena);
  *plan = (Plan){
      .arena = arena,
      .algebra = algebra,
      .program = request->program,
      .target = request->target,
      .fp32 = request->fp32,
      .switched_off = request->switched_off,
      .largest_built_in = -1,
      .builds_in_little = request->builds_in_little,
      .fixes_sizes = request->fixes_sizes,
      .class = {algebra, request->arguments,
                .is_general =
                    request->is_general || request->switched_off & SWITCH_OFF_REQUIREMENTS,
                .is_broad = request->is_broad},
      .tensor_names = {.arena = arena},
      .ordinals = {.arena = arena},
  };
  plan->terms = terms_create(algebra, &plan->class.facts);
  return plan;
}

typedef struct {
  bool names_only;                      // the result says only whether the schedule's names exist
  unsigned withheld, taken;             // sets of Liberty
  bool builds_in_nothing, has_built_in; // of sizes and scalars
  bool has_names;                       // the schedule's names exist
} Attempt;

static TaskList rewrite_tasks(Plan *plan, Pins *pins, TaskList tasks) {
  vectorise_loops(plan, &tasks);
  chunk_linear_recurrences(plan, pins, &tasks);
  keep_for_reversed_loops(plan, pins, &tasks);
  widen_crowded_sums(plan, &tasks);
  merge_padding(plan, &tasks);
  solve_equalities(plan, &tasks);
  find_owners(plan, &tasks);
  if (!(plan->switched_off & SWITCH_OFF_REWRITES)) {
    share_common_sums(plan, &tasks);
    recognise_prefixes(plan, &tasks);
    order_chains(plan, &tasks);
    splice_chains(plan, &tasks);
    if (plan_may(plan, LIBERTY_PARTING) && part_nests(plan, &tasks)) plan->taken |= LIBERTY_PARTING;
  }
  expand_short_sorts(plan, pins, &tasks);
  hoist_reductions(plan, &tasks);
  remove_dead_tasks(plan, &tasks);
  if (plan_may(plan, LIBERTY_NORMALISING)) name_shared_factors(plan, &tasks);
  inline_definitions(plan, pins, &tasks);
  solve_equalities(plan, &tasks);
  if (plan_may(plan, LIBERTY_REWORKING) && order_chains(plan, &tasks))
    hoist_reductions(plan, &tasks);
  extract_signs(plan, &tasks);
  remove_dead_tasks(plan, &tasks);
  store_converted(plan, &tasks);
  store_stacked(plan, pins, &tasks);
  if (copy_rounded_operands(plan, &tasks)) remove_dead_tasks(plan, &tasks);
  if (!(plan->switched_off & SWITCH_OFF_REWRITES)) trim_clearing(plan, &tasks);
  resolve_hazards(plan, &tasks);
  if (!(plan->switched_off & SWITCH_OFF_REWRITES)) split_phases(plan, &tasks);
  convolve_blocks(plan, pins, &tasks);
  sort_rows(plan, pins, &tasks);
  merge_parts(plan, &tasks);
  reduce_by_rows(plan, &tasks);
  repeat_statistics(plan, pins, &tasks);
  cheapen_floats(plan, &tasks);
  recompute_products(plan, pins, &tasks);
  align_rows(plan, &tasks);
  fix_roundings(plan, &tasks);
  mark_long_sums(plan, &tasks);
  if (!(plan->switched_off & SWITCH_OFF_REWRITES)) narrow_sums(&tasks);
  for (int i = 0; i < plan->statements.count; i++) task_add_aliases(plan->statements.items[i]);
  return tasks;
}

static void give_advice(const GroupList *groups, Diagnostics *diagnostics) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    give_advice(&group->body, diagnostics);
    if (!group->advice.warning) continue;
    diagnostics_warning(diagnostics, group->advice.span, "%s", group->advice.warning);
    diagnostics_help(diagnostics, "%s", group->advice.help);
  }
}

static const Plan *attempt_plan(Arena *arena, const PlanRequest *request, const Schedule *schedule,
                                Attempt *attempt, Diagnostics *diagnostics) {
  Pins pins = {.by_target = {.arena = arena}, .diagnostics = diagnostics};
  if (!pins_read(arena, schedule, &pins)) return NULL;
  Plan *plan = plan_create(arena, request);
  plan->builds_in_nothing = attempt->builds_in_nothing;
  plan->withheld = attempt->withheld;
  int errors = diagnostics->error_count;
  TaskList tasks = translate_program(plan, diagnostics);
  if (diagnostics->error_count > errors) return NULL;
  attempt->has_built_in = plan->largest_built_in >= 0;
  tasks = rewrite_tasks(plan, &pins, tasks);
  attempt->taken |= plan->taken;
  attempt->has_names = pins_check_names(plan, &pins, attempt->names_only);
  if (!attempt->has_names) return NULL;
  if (attempt->names_only) return plan;
  bool is_grouped = group_tasks(plan, &pins, &tasks);
  attempt->taken |= plan->taken;
  if (!is_grouped) return NULL;
  place_tensors(plan);
  overlap_launches(plan);
  shape_grids(plan);
  give_advice(&plan->groups, diagnostics);
  plan->class.arguments = NULL;
  return plan;
}

// A schedule may be meant for the statements as they were written. If it does not fit them as they
// are rewritten, `liberty` and the ones below it are withheld in turn, the lowest first.
static const Plan *plan_with_liberties(Arena *arena, const PlanRequest *request,
                                       const Schedule *schedule, unsigned liberty, Attempt *attempt,
                                       Diagnostics *diagnostics) {
  if (!liberty) return attempt_plan(arena, request, schedule, attempt, diagnostics);
  Diagnostics of_plain = *diagnostics;
  LIST_DETACH(&of_plain.list);
  Attempt plain = *attempt;
  plain.withheld |= liberty;
  const Plan *plan =
      plan_with_liberties(arena, request, schedule, liberty / 2, attempt, diagnostics);
  if (plan || !(attempt->taken & liberty)) return plan;
  plan = plan_with_liberties(arena, request, schedule, liberty / 2, &plain, &of_plain);
  if (plan || (plain.has_names && !attempt->has_names)) *diagnostics = of_plain;
  attempt->has_names |= plain.has_names;
  attempt->taken |= plain.taken;
  return plan;
}

// `schedule` has no alternatives. It may be meant for larger sizes, and name a loop that building a
// small one in unrolls.
static const Plan *plan_once(Arena *arena, const PlanRequest *request, const Schedule *schedule,
                             bool names_only, Diagnostics *diagnostics) {
  Diagnostics of_open = *diagnostics;
  LIST_DETACH(&of_open.list);
  Attempt attempt = {.names_only = names_only};
  const Plan *plan =
      plan_with_liberties(arena, request, schedule, LAST_LIBERTY, &attempt, diagnostics);
  if (plan || !attempt.has_built_in) return plan;
  Attempt open = {.names_only = names_only, .builds_in_nothing = true};
  plan = plan_with_liberties(arena, request, schedule, LAST_LIBERTY, &open, &of_open);
  if (plan) *diagnostics = of_open;
  return plan;
}

const Plan *planner_run(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics) {
  const Schedule *schedule = request->schedule ? request->schedule : &(Schedule){0};
  int64_t count = int_min(schedule_combination_count(schedule), MOST_COMBINATIONS_TRIED);
  for (int64_t n = 0; count > 1 && n < count; n++) {
    Diagnostics own = {.arena = arena};
    const Schedule *candidate = schedule_candidate(arena, schedule, n);
    const Plan *plan = plan_despite_stale_lines(plan_once, arena, request, candidate, false, &own);
    if (!plan) continue;
    diagnostics_append(diagnostics, &own);
    return plan;
  }
  const Schedule *first = schedule_combination(arena, schedule, 0);
  const Plan *plan = plan_despite_stale_lines(plan_once, arena, request, first, false, diagnostics);
  if (!plan && count > 1)
    diagnostics_help(diagnostics, "nor can any of its %d other combinations", (int)count - 1);
  return plan;
}

bool plan_builds_in_much(const Plan *plan) { return plan->largest_built_in > LARGEST_BUILT_IN_ROW; }

// Alternative n of every setting at once, so that a few schedules show every value.
static const Schedule *nth_alternatives(Arena *arena, const Schedule *schedule, int n,
                                        bool *has_more) {
  Schedule *result = (Schedule *)schedule_combination(arena, schedule, 0);
  for (int l = 0; l < schedule->lines.count; l++) {
    const ScheduleLine *line = &schedule->lines.items[l];
    for (int d = 0; d < line->directives.count; d++) {
      for (int s = 0; s < line->directives.items[d].settings.count; s++) {
        const ScheduleSetting *setting = &line->directives.items[d].settings.items[s];
        *has_more |= n + 1 < setting->alternatives.count;
        if (n < setting->alternatives.count)
          result->lines.items[l].directives.items[d].settings.items[s].alternatives.items =
              &setting->alternatives.items[n];
      }
    }
  }
  return result;
}

bool planner_check_schedule(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics) {
  bool has_more = request->schedule && request->schedule->lines.count;
  for (int n = 0; has_more; n++) {
    has_more = false;
    const Schedule *schedule = nth_alternatives(arena, request->schedule, n, &has_more);
    Diagnostics own = {.arena = arena};
    bool is_sound = plan_despite_stale_lines(plan_once, arena, request, schedule, true, &own);
    // The other alternatives would repeat the first's warnings.
    if (!is_sound || n == 0) diagnostics_append(diagnostics, &own);
    if (!is_sound) return false;
  }
  return true;
}

void planner_warn(Arena *arena, const PlanRequest *request, Diagnostics *diagnostics) {
  bool has_loop = false;
  for (int i = 0; i < request->program->vars.count; i++)
    has_loop |= request->program->vars.items[i]->kind == VAR_LOOP;
  if (!has_loop) return;
  Diagnostics ignored = {.arena = arena};
  Pins pins = {.by_target = {.arena = arena}, .diagnostics = &ignored};
  if (request->schedule) pins_read(arena, schedule_combination(arena, request->schedule, 0), &pins);
  Plan *plan = plan_create(arena, request);
  TaskList tasks = translate_program(plan, &ignored);
  if (ignored.error_count) return;
  vectorise_loops(plan, &tasks);
  chunk_linear_recurrences(plan, &pins, &tasks);
  remove_dead_tasks(plan, &tasks);
  warn_of_serial_loops(plan, &pins, &tasks, diagnostics);
}
