// Finding the tasks of a stream. Each task's reads of the ones before it are replaced by their
// definitions, so it makes no difference which steps the user gave names to.
#include "plan/analysis/overlap.h"
#include "plan/skeleton/stream/steps.h"

enum { MOST_TASKS = 16, LARGEST_EXPANSION = 1 << 11 };

typedef struct {
  Plan *plan;
  TaskList expanded; // by place in the offer
  TermList *reads;   // what each expansion read of the tasks before it, in its own symbols
} Expander;

typedef struct {
  const Expander *expander;
  TermList *reads;
} Expansion;

static const Term *expand_read(const Term *term, void *context) {
  const Expansion *expansion = context;
  const Expander *expander = expansion->expander;
  for (int i = expander->expanded.count - 1; term->kind == TERM_READ && i >= 0; i--) {
    const Task *definition = expander->expanded.items[i];
    if (task_target(definition) != term->read.tensor) continue;
    Table subscripts = task_axes_at(definition, term);
    LIST_PUSH(subscripts.arena, expansion->reads, term);
    for (int n = 0; n < expander->reads[i].count; n++)
      LIST_PUSH(subscripts.arena, expansion->reads,
                term_substitute(expander->reads[i].items[n], &subscripts));
    return term_substitute(definition->effect->operands.items[0], &subscripts);
  }
  return term;
}

static Task *expand_task(Expander *expander, const Task *task) {
  Expansion expansion = {expander, &expander->reads[expander->expanded.count]};
  Task *copy = arena_copy(expander->plan->arena, task, 1, sizeof *task);
  copy->effect = term_rewrite(task->effect, expand_read, &expansion);
  LIST_PUSH(expander->plan->arena, &expander->expanded, copy);
  return copy;
}

static bool holds_running_maximum(const Term *term) {
  TermList reductions = term_find(term, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++)
    if (reductions.items[i]->monoid == MONOID_MAX &&
        reductions.items[i]->operands.items[0]->has_reduction)
      return true;
  return false;
}

// The second product is a sum that holds the maximum, and has an axis that the maximum lacks.
static bool has_second_product(const Task *task) {
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *maximum = reductions.items[i];
    if (maximum->monoid != MONOID_MAX) continue;
    for (int n = i + 1; n < reductions.count; n++) {
      const Term *sum = reductions.items[n];
      for (int k = 0; k < task->axes.count && holds_running_maximum(sum); k++)
        if (term_uses(sum, task->axes.items[k].symbol) &&
            !term_uses(maximum, task->axes.items[k].symbol))
          return true;
    }
  }
  return false;
}

// The effect of a task with one result for each row, over the axes of the last task; or null.
static const Term *as_row_effect(const Expander *expander, int place, int last,
                                 const Task *original) {
  Arena *arena = expander->plan->arena;
  const Task *task = expander->expanded.items[place];
  const AxisList *axes = &expander->expanded.items[last]->axes;
  TermList accesses = expander->reads[last];
  Table matched = {.arena = arena};
  task_match_indices(original, &accesses, axes, &matched);
  Table replacements = {.arena = arena};
  for (int i = 0; i < task->axes.count; i++) {
    const Poly *other = table_get_pointer(&matched, task->axes.items[i].symbol);
    if (!other) return NULL;
    table_put_pointer(&replacements, task->axes.items[i].symbol, other);
  }
  return task->axes.count == axes->count - 1 ? term_substitute(task->effect, &replacements) : NULL;
}

static bool is_plain(const Task *task) { return task->effect && task_defines_target(task); }

static bool is_row_result(Expander *expander, int last, const Task *task) {
  if (!is_plain(task) || term_reads(task->effect, task_target(expander->expanded.items[last])))
    return false;
  int place = expander->expanded.count;
  if (holds_running_maximum(expand_task(expander, task)->effect) &&
      as_row_effect(expander, place, last, task))
    return true;
  expander->expanded.count = place;
  expander->reads[place] = (TermList){0};
  return false;
}

// Row results that follow the second product, such as a log-sum-exp, join the launch too.
static int count_with_followers(const Streamer *streamer, Expander *expander, int last) {
  Offer *offer = streamer->offer;
  for (int count; (count = expander->expanded.count) < offer->count && count < MOST_TASKS;)
    if (!is_row_result(expander, last, offer->tasks[count])) offer_pass_over(offer, count);
  return expander->expanded.count;
}

static const char *place_results(Streamer *streamer, const Expander *expander, int last) {
  const Offer *offer = streamer->offer;
  Plan *plan = streamer->plan;
  for (int i = 0; i < streamer->count; i++) {
    Tensor *target = task_target(offer->tasks[i]);
    if (i != last && !offer_needs_stored(offer, streamer->count, target)) {
      group_keep_local(plan, streamer->group, target);
      continue;
    }
    for (int n = 0; n < streamer->count; n++)
      if (reads_overlap(expander->expanded.items[n]->effect, offer->tasks[i]) ||
          (n > i && task_target(offer->tasks[n]) == target))
        return text_format(plan->arena, "%s is overwritten while it is still needed", target->name);
    if (i == last) continue;
    const Term *effect = as_row_effect(expander, i, last, offer->tasks[i]);
    if (!effect)
      return text_format(plan->arena,
                         "%s must be stored, and has more than one element for each row",
                         target->name);
    LIST_PUSH(plan->arena, &streamer->stream->row_effects, effect);
  }
  return NULL;
}

// Most programs are told apart by this, before anything is expanded.
static bool takes_maximum(const Offer *offer) {
  for (int i = 0; i < offer->count && i < MOST_TASKS && is_plain(offer->tasks[i]); i++) {
    const Term *effect = offer->tasks[i]->effect;
    TermList reductions = effect->has_reduction ? term_find(effect, TERM_REDUCE) : (TermList){0};
    for (int n = 0; n < reductions.count; n++)
      if (reductions.items[n]->monoid == MONOID_MAX) return true;
  }
  return false;
}

const char *stream_expand(Streamer *streamer) {
  const Offer *offer = streamer->offer;
  Plan *plan = streamer->plan;
  if (!offer->tasks[0]->effect || !offer->tasks[0]->effect->has_reduction)
    return "it does not start with a product";
  if (!takes_maximum(offer)) return "no maximum is taken over its results";
  Expander expander = {plan, .reads = NEW_ARRAY(plan->arena, TermList, MOST_TASKS)};
  for (int last = 0; last < offer->count && last < MOST_TASKS && is_plain(offer->tasks[last]);
       last++) {
    const Task *task = expand_task(&expander, offer->tasks[last]);
    if (task->effect->size > LARGEST_EXPANSION) break;
    if (!has_second_product(task)) continue;
    streamer->count = count_with_followers(streamer, &expander, last);
    const char *refusal = place_results(streamer, &expander, last);
    if (refusal) return refusal;

    Table groups = {.arena = plan->arena};
    const Task *split = task_split_groups(plan, task, &groups);
    streamer->axes = (split ? split : task)->axes;
    streamer->stream->effect = task->effect;
    stream_substitute(streamer->stream, &groups);
    return NULL;
  }
  return "no second product follows a maximum over its results";
}
