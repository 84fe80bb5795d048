// hier_tune(): a best-first search. It times the automatic schedule and the kernel's own, and then,
// round by round, the untried neighbours of the fastest so far, one for each core to compile.
//
// The best of many noisy times is flattered, so the leaders are timed again at the end, in turn
// with the automatic schedule, which wins unless it is clearly beaten.
//
// Neither a compilation nor a timing can be cut short. So the search measures what each kind of
// work costs on the automatic schedule, and starts none that would overrun the budget.
#include <math.h>

#include "api/trial/sweep.h"
#include "base/integer.h"
#include "base/parallel.h"
#include "base/table.h"

enum { DEFAULT_SECONDS = 10, FINALISTS = 3, FINAL_ROUNDS = 3 };
static const double SECONDS_EACH = 0.012;
static const double SECONDS_EACH_IN_FINAL = 0.025;
// The most of the budget that the final may take, and that the interpreter may.
static const double FINAL_SHARE = 0.3;
static const double INTERPRETER_SHARE = 0.5;
// A candidate this much slower than the best is not worth timing well, nor climbing from.
static const double HOPELESS = 2;
// A single run is timed with the latency of a launch, which a batch hides.
static const double LAUNCH_SECONDS = 20e-6;
static const double CLEAR_WIN = 1.01;
// Where runs are too long for a final, a win must exceed the drift of a GPU at its power limit.
static const double CLEAR_WIN_WITHOUT_FINAL = 1.1;

// The neighbours of one candidate that have not been tried.
typedef struct {
  ScheduleList schedules;
  int next;
} Frontier;

typedef struct {
  Trial *trial;
  Candidate *automatic;
  CandidateList sweep; // the combinations of the kernel's own schedule
  int swept;           // how many of those have been taken
  CandidateList pool;  // fastest first
  Table seen;          // by the complete schedule
  Table frontiers;     // by candidate
  double start, budget;
  double deadline;       // of the search, before the final and the check
  double timing_seconds; // that timing the automatic schedule took
  double round_seconds;  // that the longest round took to plan and compile
  int challengers;       // that the final has time for
} Search;

// Whether the search is wanted, and has `seconds` left.
static bool goes_on(Search *search, double seconds) {
  Trial *trial = search->trial;
  const char *best = findings_duration(&trial->arena, search->pool.items[0]->timing.seconds);
  const char *activity =
      text_format(&trial->arena, "tuning: %d tried, best %s", search->pool.count, best);
  double now = trial_now();
  return trial_progress(trial, activity, fmin((now - search->start) / search->budget, 1)) &&
         now + seconds < search->deadline;
}

static bool is_new(Search *search, const Candidate *candidate) {
  if (candidate->refusal || table_get_name(&search->seen, candidate->schedule)) return false;
  table_put_name(&search->seen, candidate->schedule, candidate);
  return true;
}

static hier_status time_candidate(Search *search, Candidate *candidate) {
  double hopeless = HOPELESS * search->pool.items[0]->timing.seconds + LAUNCH_SECONDS;
  TRY(candidate_time(search->trial, candidate, SECONDS_EACH, hopeless, &candidate->timing));
  LIST_PUSH(&search->trial->arena, &search->pool, candidate);
  candidates_rank(&search->pool);
  return HIER_OK;
}

static hier_status time_round(Search *search, const CandidateList *round) {
  for (int i = 0; i < round->count && goes_on(search, search->timing_seconds); i++)
    if (!round->items[i]->refusal && binary_is_built(&round->items[i]->binary) &&
        round->items[i] != search->automatic)
      TRY(time_candidate(search, round->items[i]));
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
static hier_status gather_round(Search *search, CandidateList *round) {
  Trial *trial = search->trial;
  int wanted = (int)int_max(parallel_width(), 2);
  for (; search->swept < search->sweep.count && round->count < wanted; search->swept++)
    if (is_new(search, search->sweep.items[search->swept]))
      LIST_PUSH(&trial->arena, round, search->sweep.items[search->swept]);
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

static hier_status build_round(Search *search, CandidateList *round, double deadline) {
  double start = trial_now();
  TRY(gather_round(search, round));
  TRY(candidates_build(search->trial, round, deadline, false));
  search->round_seconds = fmax(search->round_seconds, trial_now() - start);
  return HIER_OK;
}

// Checks and times the automatic schedule, and sets aside as long for the winner's check and for
// each timing of the final.
static hier_status measure_automatic(Search *search) {
  Trial *trial = search->trial;
  Candidate *automatic = search->automatic;
  double seconds = fmin(fmax(search->budget * INTERPRETER_SHARE, 2), 60);
  TRY(trial_interpret(trial, SAMPLE_STEPS, (int64_t)(seconds * STEPS_PER_SECOND)));
  double start = trial_now();
  TRY(candidate_check(trial, automatic));
  double checked = trial_now();
  TRY(candidate_time(trial, automatic, SECONDS_EACH, INFINITY, &automatic->timing));
  search->timing_seconds = trial_now() - checked;

  double finalist = FINAL_ROUNDS * (search->timing_seconds + SECONDS_EACH_IN_FINAL);
  search->challengers = (int)fmax(fmin(search->budget * FINAL_SHARE / finalist - 1, FINALISTS), 0);
  search->deadline -= checked - start;
  if (search->challengers) search->deadline -= (1 + search->challengers) * finalist;
  return HIER_OK;
}

// The automatic schedule is compiled beside the first round, and is timed whatever the budget.
static hier_status begin(Search *search) {
  Trial *trial = search->trial;
  trial_progress(trial, "compiling", 0);
  TRY(buffers_upload(trial, true));
  TRY(candidate_plan(trial, NULL, &search->automatic));
  Candidate *automatic = search->automatic;
  if (!is_new(search, automatic)) return candidate_fail(trial, automatic);
  TRY(sweep_plan(trial, &search->sweep));
  CandidateList round = {0};
  LIST_PUSH(&trial->arena, &round, automatic);
  LIST_PUSH(&trial->arena, &search->pool, automatic);
  TRY(build_round(search, &round, INFINITY));
  TRY(measure_automatic(search));
  return time_round(search, &round);
}

static hier_status climb(Search *search) {
  while (goes_on(search, search->round_seconds + search->timing_seconds)) {
    CandidateList round = {0};
    TRY(build_round(search, &round, search->deadline));
    if (!round.count) break;
    TRY(time_round(search, &round));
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
  int most = search->challengers ? search->challengers : FINALISTS;
  for (int i = 0; i < most && search->pool.items[i] != search->automatic; i++)
    LIST_PUSH(&trial->arena, finalists, search->pool.items[i]);
  LIST_PUSH(&trial->arena, finalists, search->automatic);
  if (!search->challengers || finalists->count == 1) return HIER_OK;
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
  double margin = search->challengers ? CLEAR_WIN : CLEAR_WIN_WITHOUT_FINAL;
  for (int i = 0; i < finalists->count; i++) {
    *winner = finalists->items[i];
    if ((*winner)->timing.seconds * margin > search->automatic->timing.seconds) break;
    TRY(candidate_check(search->trial, *winner));
    if ((*winner)->verdict != VERDICT_WRONG) return HIER_OK;
  }
  *winner = search->automatic;
  return HIER_OK;
}

static void print_outcome(const Search *search, const Candidate *winner, Text *out) {
  const Trial *trial = search->trial;
  double automatic = search->automatic->timing.seconds;
  text_add(out, "# ");
  findings_print_call(trial, out);
  text_printf(out, "\n# %d schedule%s timed in %.1f s%s.\n", search->pool.count,
              search->pool.count == 1 ? "" : "s", trial_now() - search->start,
              trial->is_stopped ? ", until the search was stopped" : "");
  sweep_print_skipped(&search->sweep, "# ", out);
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

static void write_outcome(const Search *search, const Candidate *winner, Text *out) {
  Json json = {.out = out};
  json_open_object(&json, NULL);
  findings_write_call(search->trial, &json);
  json_integer(&json, "timed", search->pool.count);
  json_number(&json, "search_seconds", trial_now() - search->start);
  json_bool(&json, "stopped", search->trial->is_stopped);
  findings_write_candidate(search->trial, winner, "best", &json);
  findings_write_candidate(search->trial, search->automatic, "automatic", &json);
  sweep_write_skipped(&search->sweep, &json);
  json_close(&json);
}

static hier_status tune(Trial *trial) {
  double budget = trial->options.seconds == 0 ? DEFAULT_SECONDS : trial->options.seconds;
  if (!(budget > 0)) return FAIL(HIER_ERROR_USAGE, "the seconds to search for must be positive");
  if (trial->options.format == HIER_REPORT_HTML)
    return FAIL(HIER_ERROR_USAGE, "a search has no HTML report");
  Search search = {trial, .seen.arena = &trial->arena, .frontiers.arena = &trial->arena,
                   .start = trial_now(), .budget = budget};
  search.deadline = search.start + budget;
  trial->checks_when_stopped = true;
  CandidateList finalists = {0};
  Candidate *winner = NULL;
  TRY(begin(&search));
  TRY(climb(&search));
  TRY(hold_final(&search, &finalists));
  TRY(choose_winner(&search, &finalists, &winner));
  trial->report->seconds = winner->timing.seconds;
  text_add(&trial->report->schedule, winner->schedule);
  if (trial->options.format == HIER_REPORT_JSON)
    write_outcome(&search, winner, &trial->report->text);
  else
    print_outcome(&search, winner, &trial->report->text);
  return HIER_OK;
}

hier_status hier_tune(hier_kernel *kernel, const hier_arg *args, size_t count,
                      const hier_trial_options *options, hier_report **report) {
  REQUIRE(report);
  return trial_conduct(kernel, args, count, options, tune, report);
}
