// Finds what the user could ask for instead: plans the kernel again with one thing changed, and
// prices that.
#include "report/explanation.h"

// The trials stop once they have used this much memory between them. It stands for their time,
// and is the same on every machine.
enum { EFFORT_BYTES = 16 << 20, RUNNERS_UP = 2 };
// The share of its time that a change must save, to be worth more than the model's error.
static const double LEAST_GAIN = 0.05;

// From the change that keeps most of what was asked for. Each kind advises its best.
typedef enum {
  CHANGE_DIRECTIVE,
  CHANGE_LINE,
  CHANGE_SCHEDULE,
  CHANGE_SIZES,
  CHANGE_ACCURACY,
  CHANGE_COUNT
} ChangeKind;

typedef struct {
  const Explanation *explanation;
  const PlanRequest *request;
  const Group *dearest;
  size_t effort;
  Change best[CHANGE_COUNT];
} Search;

typedef struct {
  Arena arena;
  const PlanRequest *request;
  double seconds; // 0 if it is refused
} Replanning;

static void replan(void *context) {
  Replanning *trial = context;
  const Plan *plan =
      planner_run(&trial->arena, trial->request, &(Diagnostics){.arena = &trial->arena});
  if (plan)
    trial->seconds =
        price_groups(&(Gauge){plan, .arguments = trial->request->arguments}, &plan->groups);
}

// A trial that runs out of memory is only advice that is not given.
static void try_change(Search *search, ChangeKind kind, PlanRequest request, const char *text) {
  if (search->effort > EFFORT_BYTES) return;
  request.arguments = search->explanation->arguments;
  Replanning trial = {.request = &request};
  arena_try(&trial.arena, replan, &trial);
  search->effort += trial.arena.total;
  arena_free(&trial.arena);
  Change *best = &search->best[kind];
  if (trial.seconds > 0 && (!best->text || trial.seconds < best->seconds))
    *best = (Change){text, trial.seconds};
}

static void try_schedule(Search *search, ChangeKind kind, const Schedule *schedule,
                         const char *text) {
  PlanRequest request = *search->request;
  request.schedule = schedule;
  try_change(search, kind, request, text);
}

static const char *lines_text(Arena *arena, const Schedule *schedule) {
  Text text = {.arena = arena};
  schedule_print(schedule, "", "; ", &text);
  return text_copy(arena, text_string(&text), text.length ? text.length - 2 : 0);
}

// ---- Without a pin ----

static void try_without_line(Search *search, int number, const char *label) {
  Arena *arena = search->explanation->arena;
  const Schedule *given = search->request->schedule;
  Schedule rest = {0};
  for (int i = 0; i < given->lines.count; i++)
    if (i != number) LIST_PUSH(arena, &rest.lines, given->lines.items[i]);
  try_schedule(search, CHANGE_LINE, &rest, text_format(arena, "without the line for %s", label));
}

static void try_without_directive(Search *search, int number, int dropped, const char *label) {
  Arena *arena = search->explanation->arena;
  Schedule rest = *search->request->schedule;
  rest.lines.items =
      arena_copy(arena, rest.lines.items, (size_t)rest.lines.count, sizeof(ScheduleLine));
  ScheduleLine *line = &rest.lines.items[number], given = *line;
  *line = (ScheduleLine){given.span, given.target, given.ordinal, .is_strict = true};
  for (int i = 0; i < given.directives.count; i++)
    if (i != dropped) LIST_PUSH(arena, &line->directives, given.directives.items[i]);
  try_schedule(search, CHANGE_DIRECTIVE, &rest,
               text_format(arena, "without %s(...) in the line for %s",
                           given.directives.items[dropped].name, label));
}

static bool governs(const ScheduleLine *line, const Group *group) {
  for (int i = 0; i < group->tasks.count; i++)
    if (text_equal(group->tasks.items[i]->name, line->target) &&
        group->tasks.items[i]->ordinal == line->ordinal)
      return true;
  return false;
}

static void try_without_pins(Search *search, bool of_dearest) {
  const Schedule *given = search->request->schedule;
  for (int i = 0; i < given->lines.count && search->effort <= EFFORT_BYTES; i++) {
    const ScheduleLine *line = &given->lines.items[i];
    if (governs(line, search->dearest) != of_dearest) continue;
    const char *label = task_label(search->explanation->arena,
                                   &(Task){.name = line->target, .ordinal = line->ordinal});
    if (given->lines.count > 1) try_without_line(search, i, label);
    for (int n = 0; line->directives.count > 1 && n < line->directives.count; n++)
      try_without_directive(search, i, n, label);
  }
}

// ---- Other requests ----

// The planner chose for a class of sizes, so a runner-up may be better at these.
static void try_runners_up(Search *search) {
  Arena *arena = search->explanation->arena;
  for (int rank = 0; rank < RUNNERS_UP && rank < search->dearest->neighbours.count; rank++) {
    const Schedule *lines = plan_neighbour_lines(search->explanation->plan, search->dearest, rank);
    try_schedule(search, CHANGE_LINE, lines,
                 text_format(arena, "with --schedule '%s'", lines_text(arena, lines)));
  }
}

static void try_fixed_sizes(Search *search) {
  const Program *program = search->request->program;
  Text text = {.arena = search->explanation->arena};
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (!size->is_fixed)
      text_printf(&text, "%s -D %s=%lld", text.length ? "" : "with", size->name,
                  (long long)search->explanation->arguments->vars[size->id].i);
  }
  PlanRequest request = *search->request;
  request.fixes_sizes = true;
  if (text.length) try_change(search, CHANGE_SIZES, request, text_string(&text));
}

static void try_fp32_modes(Search *search) {
  bool has_product = false;
  for (int i = 0; i < search->explanation->by_time.count; i++) {
    Skeleton skeleton = search->explanation->by_time.items[i]->group->skeleton;
    has_product |= skeleton == SKELETON_CONTRACT || skeleton == SKELETON_STREAM;
  }
  PlanRequest request = *search->request;
  if (!has_product || request.fp32 == FP32_TF32) return;
  bool is_auto = request.fp32 == FP32_AUTO;
  request.fp32 = is_auto ? FP32_TF32 : FP32_AUTO;
  try_change(search, CHANGE_ACCURACY, request,
             is_auto ? "with --fp32 tf32, if operands may be rounded to 3 digits"
                     : "with --fp32 auto");
}

ChangeList find_changes(const Explanation *explanation, const PlanRequest *request) {
  Search search = {explanation, request, .dearest = explanation->by_time.items[0]->group};
  bool is_pinned = request->schedule && request->schedule->lines.count;
  if (is_pinned) {
    try_schedule(&search, CHANGE_SCHEDULE, NULL, "with no schedule");
    try_without_pins(&search, true);
    try_without_pins(&search, false);
  }
  try_fp32_modes(&search);
  try_fixed_sizes(&search);
  if (!is_pinned) try_runners_up(&search);
  ChangeList changes = {0};
  double to_beat = explanation->predicted_seconds;
  for (int kind = 0; kind < CHANGE_COUNT; kind++) {
    Change change = search.best[kind];
    if (!change.text || change.seconds > (1 - LEAST_GAIN) * to_beat) continue;
    LIST_PUSH(explanation->arena, &changes, change);
    to_beat = change.seconds;
  }
  return changes;
}
