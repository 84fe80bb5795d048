// hier_tune(): a best-first search. It times the automatic schedule and the kernel's own, and then,
// round by round, the untried neighbours of the fastest so far, one for each core to compile.
//
// The best of many noisy times is flattered, so the leaders are timed again at the end, in turn
// with the automatic schedule, which wins unless it is clearly beaten.
#include <math.h>

#include "api/trial/sweep.h"
#include "base/integer.h"
#include "base/table.h"

enum { DEFAULT_SECONDS = 10, FINALISTS = 3, FINAL_ROUNDS = 3, SAMPLE_STEPS = 15 * 1000 * 1000 };
static const double SECONDS_EACH = 0.012;
static const double SECONDS_EACH_IN_FINAL = 0.025;
// The search leaves this share of the budget, up to a second, for the final and the check.
static const double RESERVED_SHARE = 0.15;
// A candidate this much slower than the best is not worth timing well, nor climbing from.
static const double HOPELESS = 2;
// A single run is timed with the latency of a launch, which a batch hides.
static const double LAUNCH_SECONDS = 20e-6;
static const double CLEAR_WIN = 1.01;

// The neighbours of one candidate that have not been tried.
typedef struct {
  ScheduleList schedules;
  int next;
} Frontier;

typedef struct {
  Trial *trial;
  Candidate *automatic;
  CandidateList pool; // ranked after each round
  Table seen;         // by the complete schedule
  Table frontiers;    // by candidate
  double start, deadline;
  int timed;
} Search;

static bool goes_on(Search *search) {
  Trial *trial = search->trial;
  const Candidate *best = search->pool.count ? search->pool.items[0] : NULL;
  const char *activity =
      best && best->timing.batches
          ? text_format(&trial->arena, "tuning: %d tried, best %s", search->timed,
                        findings_duration(&trial->arena, best->timing.seconds))
          : "tuning";
  double now = trial_now();
  return trial_progress(trial, activity,
                        fmin((now - search->start) / (search->deadline - search->start), 1)) &&
         now < search->deadline;
}

static bool is_new(Search *search, const Candidate *candidate) {
  if (candidate->refusal || table_get_name(&search->seen, candidate->schedule)) return false;
  table_put_name(&search->seen, candidate->schedule, candidate);
  return true;
}

static hier_status time_candidate(Search *search, Candidate *candidate) {
  double hopeless = search->pool.count
                        ? HOPELESS * search->pool.items[0]->timing.seconds + LAUNCH_SECONDS
                        : INFINITY;
  TRY(candidate_time(search->trial, candidate, SECONDS_EACH, hopeless, &candidate->timing));
  search->timed++;
  LIST_PUSH(&search->trial->arena, &search->pool, candidate);
  candidates_rank(&search->pool);
  return HIER_OK;
}

static hier_status try_round(Search *search, const CandidateList *round) {
  TRY(candidates_build(search->trial, round, search->deadline, false));
  for (int i = 0; i < round->count && goes_on(search); i++)
    if (round->items[i]->is_built) TRY(time_candidate(search, round->items[i]));
  return HIER_OK;
}

static Frontier *frontier_of(Search *search, const Candidate *candidate) {
  Frontier *frontier = table_get_pointer(&search->frontiers, candidate);
  if (frontier) return frontier;
  frontier = NEW(&search->trial->arena, Frontier);
  frontier->schedules = plan_neighbours(candidate->lowered.plan);
  table_put_pointer(&search->frontiers, candidate, frontier);
  return frontier;
}

// Leaves the round empty when there is nowhere left to climb.
static hier_status gather_neighbours(Search *search, CandidateList *round) {
  Trial *trial = search->trial;
  int wanted = (int)int_max(candidates_parallelism(), 2);
  double best = search->pool.items[0]->timing.seconds;
  for (int i = 0;
       i < search->pool.count && search->pool.items[i]->timing.seconds <= HOPELESS * best; i++) {
    Frontier *frontier = frontier_of(search, search->pool.items[i]);
    while (frontier->next < frontier->schedules.count) {
      if (round->count == wanted || trial_now() > search->deadline) return HIER_OK;
      Candidate *candidate = NULL;
      TRY(candidate_plan(trial, frontier->schedules.items[frontier->next++], &candidate));
      if (is_new(search, candidate))
        LIST_PUSH(&trial->arena, round, candidate);
      else
        arena_free(&candidate->arena);
    }
  }
  return HIER_OK;
}

static hier_status climb(Search *search, const CandidateList *sweep) {
  Arena *arena = &search->trial->arena;
  double last_round = 0;
  for (int next = 0; goes_on(search);) {
    double start = trial_now();
    CandidateList round = {0};
    for (; next < sweep->count && round.count < candidates_parallelism(); next++)
      if (is_new(search, sweep->items[next])) LIST_PUSH(arena, &round, sweep->items[next]);
    // A round that cannot finish would be compiled for nothing.
    if (!round.count && start + last_round < search->deadline)
      TRY(gather_neighbours(search, &round));
    if (!round.count) break;
    TRY(try_round(search, &round));
    last_round = trial_now() - start;
  }
  return HIER_OK;
}

static Timing median_of_three(const Timing *timings) {
  double a = timings[0].seconds;
  double b = timings[1].seconds;
  double c = timings[2].seconds;
  if ((a > b) != (a > c)) return timings[0];
  return (b >= a) != (b > c) ? timings[1] : timings[2];
}

static hier_status hold_final(Search *search, CandidateList *finalists) {
  Trial *trial = search->trial;
  LIST_PUSH(&trial->arena, finalists, search->automatic);
  for (int i = 0; i < FINALISTS && search->pool.items[i] != search->automatic; i++)
    LIST_PUSH(&trial->arena, finalists, search->pool.items[i]);
  Timing timings[FINALISTS + 1][FINAL_ROUNDS];
  for (int round = 0; round < FINAL_ROUNDS; round++) {
    trial_progress(trial, "timing the best again", (double)round / FINAL_ROUNDS);
    for (int i = 0; i < finalists->count; i++)
      TRY(candidate_time(trial, finalists->items[i], SECONDS_EACH_IN_FINAL, INFINITY,
                         &timings[i][round]));
  }
  for (int i = 0; i < finalists->count; i++)
    finalists->items[i]->timing = median_of_three(timings[i]);
  candidates_rank(finalists);
  return HIER_OK;
}

// The fastest finalist that clearly beats the automatic schedule and is not wrong, or else that
// one.
static hier_status choose_winner(Search *search, const CandidateList *finalists,
                                 Candidate **winner) {
  TRY(trial_interpret(search->trial, SAMPLE_STEPS, 0));
  for (int i = 0; i < finalists->count; i++) {
    *winner = finalists->items[i];
    if (*winner != search->automatic &&
        (*winner)->timing.seconds * CLEAR_WIN > search->automatic->timing.seconds)
      continue;
    TRY(candidate_check(search->trial, *winner));
    if (*winner == search->automatic || (*winner)->verdict != VERDICT_WRONG) break;
  }
  return HIER_OK;
}

static void print_outcome(const Search *search, const CandidateList *sweep, const Candidate *winner,
                          Text *out) {
  const Trial *trial = search->trial;
  double automatic = search->automatic->timing.seconds;
  text_add(out, "# ");
  findings_print_call(trial, out);
  text_printf(out, "\n# %d schedule%s timed in %.1f s%s.\n", search->timed,
              search->timed == 1 ? "" : "s", trial_now() - search->start,
              trial->is_stopped ? ", until the search was stopped" : "");
  sweep_print_skipped(sweep, "# ", out);
  for (int i = 0; i < search->pool.count; i++) {
    if (search->pool.items[i]->verdict != VERDICT_WRONG) continue;
    text_add(out, "# This schedule gives a WRONG result, which is a fault in hierc:\n#  ");
    schedule_print(plan_schedule(search->pool.items[i]->lowered.plan), " ", "", out);
    text_add(out, "\n");
  }
  if (winner == search->automatic)
    text_printf(out, "# None clearly beats the automatic one, below, which takes %s.\n",
                findings_duration(out->arena, automatic));
  else
    text_printf(out, "# This one takes %s, against %s for the automatic one: %.2f times as fast.\n",
                findings_duration(out->arena, winner->timing.seconds),
                findings_duration(out->arena, automatic), automatic / winner->timing.seconds);
  text_printf(out, "# Result: %s.\n%s", findings_verdict(winner->verdict), winner->schedule);
}

static void write_outcome(const Search *search, const CandidateList *sweep, const Candidate *winner,
                          Text *out) {
  Json json = {.out = out};
  json_open_object(&json, NULL);
  findings_write_call(search->trial, &json);
  json_integer(&json, "timed", search->timed);
  json_number(&json, "search_seconds", trial_now() - search->start);
  json_bool(&json, "stopped", search->trial->is_stopped);
  findings_write_candidate(search->trial, winner, "best", &json);
  findings_write_candidate(search->trial, search->automatic, "automatic", &json);
  sweep_write_skipped(sweep, &json);
  json_close(&json);
}

static hier_status begin(Search *search, CandidateList *sweep) {
  Trial *trial = search->trial;
  TRY(buffers_upload(trial, true));
  TRY(candidate_plan(trial, NULL, &search->automatic));
  if (!is_new(search, search->automatic)) return candidate_fail(trial, search->automatic);
  TRY(candidates_build(trial, &trial->candidates, INFINITY, false));
  TRY(sweep_plan(trial, sweep));
  // Data that faults is found now, and not after the search.
  TRY(candidate_run(trial, search->automatic));
  return time_candidate(search, search->automatic);
}

static hier_status tune(Trial *trial) {
  double budget = trial->options.seconds == 0 ? DEFAULT_SECONDS : trial->options.seconds;
  if (!(budget > 0)) return FAIL(HIER_ERROR_USAGE, "the seconds to search for must be positive");
  if (trial->options.format == HIER_REPORT_HTML)
    return FAIL(HIER_ERROR_USAGE, "a search has no HTML report");
  Search search = {trial, .seen.arena = &trial->arena, .frontiers.arena = &trial->arena,
                   .start = trial_now()};
  search.deadline = search.start + budget - fmin(budget * RESERVED_SHARE, 1);
  CandidateList sweep = {0};
  CandidateList finalists = {0};
  Candidate *winner = NULL;
  TRY(begin(&search, &sweep));
  TRY(climb(&search, &sweep));
  TRY(hold_final(&search, &finalists));
  TRY(choose_winner(&search, &finalists, &winner));
  trial->report->seconds = winner->timing.seconds;
  text_add(&trial->report->schedule, winner->schedule);
  if (trial->options.format == HIER_REPORT_JSON)
    write_outcome(&search, &sweep, winner, &trial->report->text);
  else
    print_outcome(&search, &sweep, winner, &trial->report->text);
  return HIER_OK;
}

hier_status hier_tune(hier_kernel *kernel, const hier_arg *args, size_t count,
                      const hier_trial_options *options, hier_report **report) {
  REQUIRE(report);
  return trial_conduct(kernel, args, count, options, tune, report);
}
