// The lines that the planner refuses are given up until it succeeds, and then each is tried again,
// since a refusal may blame the wrong one. The plan that results shows whether any was stale.
#include "plan/schedule/stale.h"

#include "plan/analysis/factors.h"
#include "plan/analysis/pieces.h"
#include "plan/schedule/names.h"

// Each round plans afresh. A schedule that needs more is refused.
enum { MOST_ROUNDS = 64 };

// A line first loses its directives, but still keeps its statement from being inlined. Otherwise
// `T: block(b_r=4096)` would look stale for having no `b_r`, when its only fault is the number.
typedef enum { LINE_KEPT, LINE_EMPTIED, LINE_REMOVED } Fate;

typedef struct {
  const ScheduleLine *written;
  Fate fate;
  const char *refusal; // the first
} Line;

typedef struct {
  Planner *planner;
  Arena *arena;
  const PlanRequest *request;
  bool names_only;
  const Vocabulary *vocabulary;
  Line *lines;
  int count;
} Salvage;

static const Plan *plan_the_rest(const Salvage *salvage, Diagnostics *diagnostics) {
  Schedule rest = {0};
  for (int i = 0; i < salvage->count; i++) {
    ScheduleLine line = *salvage->lines[i].written;
    if (salvage->lines[i].fate == LINE_EMPTIED) line.directives.count = 0;
    if (salvage->lines[i].fate != LINE_REMOVED) LIST_PUSH(salvage->arena, &rest.lines, line);
  }
  *diagnostics = (Diagnostics){.arena = salvage->arena};
  return salvage->planner(salvage->arena, salvage->request, &rest, salvage->names_only,
                          diagnostics);
}

// ---- Giving lines up ----

static bool line_holds(const ScheduleLine *line, Span span) {
  int count = line->directives.count;
  Span last = count ? line->directives.items[count - 1].span : line->span;
  return span.source == line->span.source && span.start >= line->span.start &&
         span.start < last.end;
}

static const char *find_error(const Diagnostics *diagnostics, const ScheduleLine *line) {
  for (int i = 0; i < diagnostics->list.count; i++) {
    const Diagnostic *diagnostic = &diagnostics->list.items[i];
    if (diagnostic->severity == SEVERITY_ERROR && line_holds(line, diagnostic->span))
      return diagnostic->message;
  }
  return NULL;
}

// Returns false if the errors blame no line, or one that must stand.
static bool give_up_refused_lines(Salvage *salvage, const Diagnostics *errors) {
  bool has_any = false;
  for (int i = 0; i < salvage->count; i++) {
    Line *line = &salvage->lines[i];
    const char *error = find_error(errors, line->written);
    if (!error) continue;
    if (line->written->is_strict || vocabulary_finds_mistake(salvage->vocabulary, line->written))
      return false;
    if (!line->refusal) line->refusal = error;
    line->fate = line->fate == LINE_KEPT ? LINE_EMPTIED : LINE_REMOVED;
    has_any = true;
  }
  return has_any;
}

static const Plan *take_back_lines(Salvage *salvage, const Plan *plan) {
  for (int i = 0, rounds = 0; i < salvage->count && rounds < MOST_ROUNDS; i++) {
    Line *line = &salvage->lines[i];
    Fate fate = line->fate;
    if (fate == LINE_KEPT) continue;
    rounds++;
    line->fate = LINE_KEPT;
    const Plan *fuller = plan_the_rest(salvage, &(Diagnostics){0});
    if (fuller)
      plan = fuller;
    else
      line->fate = fate;
  }
  return plan;
}

// ---- What is stale ----

// The group that computes the line's statement, or null.
static const Group *find_group(const GroupList *groups, const ScheduleLine *line,
                               const Task **task) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    for (int n = 0; n < group->tasks.count; n++) {
      *task = group->tasks.items[n];
      if ((*task)->ordinal == line->ordinal && text_equal((*task)->name, line->target))
        return group;
    }
    const Group *inner = find_group(&group->body, line, task);
    if (inner) return inner;
  }
  return NULL;
}

static bool is_made(const Plan *plan, const Line *line, Mention mention) {
  const Task *task = NULL;
  const Group *group = find_group(&plan->groups, line->written, &task);
  switch (mention.kind) {
  case MENTION_STATEMENT: return line->fate != LINE_REMOVED; // or even an empty line is refused
  case MENTION_INDEX:
    return group && knobs_name_index(&group->chosen, task_symbol_name(task, mention.name));
  case MENTION_ARRAY: return table_get_name(&plan->tensor_names, mention.name);
  }
  return false;
}

// The first of the compiler's names in the line that the plan lacks, as "index 'i_j'", or null.
static const char *find_unmade(const Salvage *salvage, const Plan *plan, const Line *line) {
  static const char *const KINDS[] = {
      [MENTION_STATEMENT] = "statement", [MENTION_INDEX] = "index", [MENTION_ARRAY] = "array"};
  if (line->fate == LINE_KEPT) return NULL;
  MentionList mentions = vocabulary_mentions(salvage->vocabulary, line->written);
  for (int i = 0; i < mentions.count; i++) {
    Mention mention = mentions.items[i];
    if (mention.author == AUTHOR_COMPILER && !is_made(plan, line, mention))
      return text_format(salvage->arena, "%s '%s'", KINDS[mention.kind], mention.name);
  }
  return NULL;
}

static bool names_knob(const ScheduleLine *line, Knob knob) {
  for (int i = 0; i < line->directives.count; i++)
    if (knob_named(line->directives.items[i].name) == knob) return true;
  return false;
}

// Whether it has a factor that its indices do not change, and the others have at most 16 bits.
static bool scales_narrow_factors(const Term *sum) {
  FactorList factors = term_factors(sum->operands.items[0], (Factoring){.opens_quotients = true});
  bool has_scale = false;
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factors.items[i].term;
    bool is_scale = !term_uses_any(factor, &sum->bound);
    if (!is_scale && term_pieces(factor) == MOST_PIECES) return false;
    has_scale |= is_scale;
  }
  return has_scale;
}

// Whether keeping its promised accuracy leaves a reduction fewer units and splits than its
// operands' types would: a sum widened to f64, a product of floats, or a sum whose scale may have
// to stay within it.
static bool is_restricted(const Plan *plan, const Term *reduction) {
  const Term *body = reduction->operands.items[0];
  return monoid_needs_exponent(reduction->monoid, reduction->type) ||
         (reduction->type == TYPE_F64 && body->kind == TERM_CAST) ||
         (plan->fp32 == FP32_IEEE && scales_narrow_factors(reduction));
}

// Schedules of format 1 were tuned where a literal widened its operands in a kernel with f64.
static bool may_have_been_wider(const Plan *plan, const Term *reduction) {
  for (int i = 0; i < plan->tensors.count; i++)
    if (plan->tensors.items[i]->type == TYPE_F64) return reduction->type == TYPE_F32;
  return false;
}

static bool has_stale_unit(const Plan *plan, const Line *line) {
  const Task *task = NULL;
  if (line->fate == LINE_KEPT || !names_knob(line->written, KNOB_UNIT) ||
      !find_group(&plan->groups, line->written, &task))
    return false;
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++)
    if (is_restricted(plan, reductions.items[i]) || may_have_been_wider(plan, reductions.items[i]))
      return true;
  return false;
}

static bool has_stale_line(const Salvage *salvage, const Plan *plan) {
  for (int i = 0; i < salvage->count; i++)
    if (find_unmade(salvage, plan, &salvage->lines[i]) || has_stale_unit(plan, &salvage->lines[i]))
      return true;
  return false;
}

// A printed line has all of a launch's choices, or none.
static bool may_be_printed(const ScheduleLine *line) {
  for (int i = 0; i < line->directives.count; i++)
    if (knob_shapes_launch(knob_named(line->directives.items[i].name)))
      return names_knob(line, KNOB_SKELETON);
  return true;
}

// Names are checked at sizes that are made up. A printed line may well fit those of a real call,
// which warns of it if it does not.
static void warn(const Salvage *salvage, const Plan *plan, const Line *line,
                 Diagnostics *diagnostics) {
  if (salvage->names_only && may_be_printed(line->written)) return;
  const char *unmade = find_unmade(salvage, plan, line);
  if (unmade)
    diagnostics_warning(diagnostics, line->written->span,
                        "this line is ignored: at these sizes the compiler makes no %s", unmade);
  else
    diagnostics_warning(diagnostics, line->written->span,
                        "this line is ignored: its schedule was made for another plan");
  if (line->fate == LINE_EMPTIED) diagnostics_help(diagnostics, "%s", line->refusal);
}

// ---- The whole ----

static bool may_be_stale(const Vocabulary *vocabulary, const Schedule *schedule) {
  for (int i = 0; i < schedule->lines.count; i++) {
    if (names_knob(&schedule->lines.items[i], KNOB_UNIT)) return true;
    MentionList mentions = vocabulary_mentions(vocabulary, &schedule->lines.items[i]);
    for (int n = 0; n < mentions.count; n++)
      if (mentions.items[n].author == AUTHOR_COMPILER) return true;
  }
  return false;
}

// Leaves in `errors` those of the last attempt.
static const Plan *give_up_until_planned(Salvage *salvage, Diagnostics *errors) {
  for (int round = 0; round < MOST_ROUNDS && give_up_refused_lines(salvage, errors); round++) {
    const Plan *plan = plan_the_rest(salvage, errors);
    if (plan) return take_back_lines(salvage, plan);
  }
  return NULL;
}

const Plan *plan_despite_stale_lines(Planner *planner, Arena *arena, const PlanRequest *request,
                                     const Schedule *schedule, bool names_only,
                                     Diagnostics *diagnostics) {
  if (!pins_read(arena, schedule, &(Pins){.by_target.arena = arena, .diagnostics = diagnostics}))
    return NULL;
  Diagnostics first = {.arena = arena};
  const Plan *plan = planner(arena, request, schedule, names_only, &first);
  const Vocabulary *vocabulary = plan ? NULL : vocabulary_create(arena, request->program);
  if (plan || !may_be_stale(vocabulary, schedule)) {
    diagnostics_append(diagnostics, &first);
    return plan;
  }

  int count = schedule->lines.count;
  Salvage salvage = {planner, arena, request, names_only, vocabulary, NEW_ARRAY(arena, Line, count),
                     count};
  for (int i = 0; i < count; i++) salvage.lines[i].written = &schedule->lines.items[i];
  Diagnostics last = first;
  plan = give_up_until_planned(&salvage, &last);
  if (!plan || !has_stale_line(&salvage, plan)) {
    diagnostics_append(diagnostics, plan ? &first : &last);
    return NULL;
  }
  for (int i = 0; i < count; i++)
    if (salvage.lines[i].fate != LINE_KEPT) warn(&salvage, plan, &salvage.lines[i], diagnostics);
  return plan;
}
