// Each combination is labelled with just the directives that vary, so that a table of them shows
// what differs.
#include "api/trial/sweep.h"

// Each keeps its plan and its binary until the end, and this many take about ten minutes.
enum { MOST_COMBINATIONS = 4096 };

static bool varies(const ScheduleDirective *directive) {
  for (int i = 0; i < directive->settings.count; i++)
    if (directive->settings.items[i].alternatives.count > 1) return true;
  return false;
}

static const char *label_of(Arena *arena, const Schedule *sweep, const Schedule *combination) {
  Schedule varying = {0};
  for (int i = 0; i < sweep->lines.count; i++) {
    const ScheduleLine *whole = &combination->lines.items[i];
    ScheduleLine line = {whole->span, whole->target, .ordinal = whole->ordinal};
    for (int j = 0; j < whole->directives.count; j++)
      if (varies(&sweep->lines.items[i].directives.items[j]))
        LIST_PUSH(arena, &line.directives, whole->directives.items[j]);
    if (line.directives.count) LIST_PUSH(arena, &varying.lines, line);
  }
  Text text = {.arena = arena};
  schedule_print(&varying, " ", "", &text);
  return text.length ? text_string(&text) + 1 : NULL;
}

hier_status sweep_plan(Trial *trial, CandidateList *candidates) {
  const Schedule *sweep = trial->unit->schedule;
  int64_t count = sweep ? schedule_combination_count(sweep) : 1;
  if (count > MOST_COMBINATIONS)
    return FAIL(
        HIER_ERROR_PROGRAM,
        "the schedule has %lld combinations, and a sweep may have %d; list fewer alternatives",
        (long long)count, MOST_COMBINATIONS);
  int first = candidates->count;
  bool is_any_honoured = false;
  for (int64_t number = 0; number < count; number++) {
    const Schedule *combination =
        count > 1 ? schedule_candidate(&trial->arena, sweep, number) : sweep;
    Candidate *candidate = NULL;
    TRY(candidate_plan(trial, combination, &candidate));
    if (count > 1) candidate->label = label_of(&trial->arena, sweep, combination);
    is_any_honoured |= !candidate->refusal;
    LIST_PUSH(&trial->arena, candidates, candidate);
  }
  return is_any_honoured ? HIER_OK : candidate_fail(trial, candidates->items[first]);
}

void sweep_print_skipped(const CandidateList *candidates, const char *prefix, Text *out) {
  for (int i = 0; i < candidates->count; i++) {
    const Candidate *candidate = candidates->items[i];
    if (candidate->refusal && candidate->label)
      text_printf(out, "%sskipped %s: %s\n", prefix, candidate->label, candidate->refusal);
  }
}

void sweep_write_skipped(const CandidateList *candidates, Json *json) {
  json_open_array(json, "skipped");
  for (int i = 0; i < candidates->count; i++) {
    const Candidate *candidate = candidates->items[i];
    if (!candidate->refusal || !candidate->label) continue;
    json_open_object(json, NULL);
    json_string(json, "label", candidate->label);
    json_string(json, "reason", candidate->refusal);
    json_close(json);
  }
  json_close(json);
}
