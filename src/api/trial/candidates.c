// Plans, builds, runs and times candidates. Only NVRTC is slow enough to be worth threads, and no
// thread is left working while anything is timed.
#include <math.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "api/trial/trial.h"
#include "base/integer.h"

enum {
  BATCHES = 7,
  FEWEST_BATCHES = 3,
  MOST_RUNS_PER_BATCH = 2000,
  // Enough for the commands of a few launches, so that a timed run needs no malloc().
  STACK_ARENA_BYTES = 4 << 10,
};

// ---- Planning ----

static hier_status fail_outside(Trial *trial, const Access *access, const Overrun *overrun) {
  access_report(access, overrun, &trial->diagnostics);
  return handle_fail(trial->kernel, HIER_ERROR_BOUNDS, &trial->diagnostics);
}

// The first error, without the opening words that a list of refusals would repeat.
static const char *find_refusal(const Diagnostics *diagnostics) {
  static const char OPENING[] = "this schedule cannot be honoured: ";
  for (int i = 0; i < diagnostics->list.count; i++) {
    const char *message = diagnostics->list.items[i].message;
    if (diagnostics->list.items[i].severity != SEVERITY_ERROR) continue;
    return strncmp(message, OPENING, strlen(OPENING)) == 0 ? message + strlen(OPENING) : message;
  }
  return NULL;
}

static void lower(const Trial *trial, Candidate *candidate) {
  const Plan *plan = candidate->lowered.plan;
  const Module *module = candidate->lowered.module = codegen_lower(plan, &candidate->diagnostics);
  if (!module) return;
  Text schedule = {.arena = &candidate->arena};
  schedule_print_block(plan_schedule(plan), trial->unit->program->name, &schedule);
  candidate->schedule = text_string(&schedule);
  if (module->needs_arch_features && trial->target.sm != trial->device->sm)
    diagnostics_error(&candidate->diagnostics, (Span){0},
                      "code planned for sm_%d uses instructions that sm_%d lacks", trial->target.sm,
                      trial->device->sm);
}

static hier_status plan_once(Trial *trial, const Schedule *schedule, Candidate **candidate) {
  Candidate *made = *candidate = NEW(&trial->arena, Candidate);
  LIST_PUSH(&trial->arena, &trial->candidates, made);
  made->arena.out_of_memory = trial->arena.out_of_memory;
  made->diagnostics.arena = &made->arena;
  PlanRequest request = pipeline_request(trial->kernel, trial->unit);
  request.schedule = schedule;
  request.target = trial->target;
  request.arguments = &trial->on_device;
  buffers_select(trial, 0);
  made->lowered.plan = planner_run(&made->arena, &request, &made->diagnostics);
  if (made->lowered.plan) lower(trial, made);
  made->refusal = find_refusal(&made->diagnostics);
  if (made->refusal) return HIER_OK;
  TRY(warnings_add(trial->kernel, &made->diagnostics));
  TRY(pipeline_print(trial->kernel, &made->arena, &trial->cubins, made->lowered.module,
                     trial->device->sm, &made->binary));
  Overrun overrun;
  const BoundsTest *test =
      launch_list_find_overrun(&made->lowered.module->launches, &trial->on_device, &overrun);
  return test ? fail_outside(trial, &test->access, &overrun) : HIER_OK;
}

// Only the driver can say, and only of machine code. So the first candidate with clusters of a new
// size is built at once.
static hier_status ask_about_clusters(Trial *trial, Candidate *candidate, bool *fits) {
  int driver_version = 0;
  TRY(gpu_driver_version(&driver_version, NULL));
  TRY(pipeline_build(trial->kernel, &candidate->binary, driver_version));
  Invocation invocation = {trial->gpu, &candidate->lowered.module->launches,
                           .binary = &candidate->binary};
  return executor_fits_clusters(&trial->executor, &invocation, NULL, fits);
}

// The context may have only a part of its GPU, which lowers the trial's limit on clusters.
hier_status candidate_plan(Trial *trial, const Schedule *schedule, Candidate **candidate) {
  TRY(plan_once(trial, schedule, candidate));
  if ((*candidate)->refusal) return HIER_OK;
  int cluster = launch_list_largest_cluster(&(*candidate)->lowered.module->launches);
  bool fits = cluster <= int_max(trial->fitting_cluster, 1);
  if (!fits) TRY(ask_about_clusters(trial, *candidate, &fits));
  if (fits) {
    if (cluster <= PORTABLE_CLUSTER)
      trial->fitting_cluster = (int)int_max(trial->fitting_cluster, cluster);
    return HIER_OK;
  }
  trial->device = gpu_target_below_cluster(trial->gpu.ordinal, cluster);
  TRY(pipeline_target(trial->kernel, trial->device, &trial->target));
  return candidate_plan(trial, schedule, candidate);
}

hier_status candidate_fail(const Trial *trial, const Candidate *candidate) {
  return handle_fail(trial->kernel, HIER_ERROR_PROGRAM, &candidate->diagnostics);
}

// ---- Building ----

typedef struct {
  Trial *trial;
  double deadline;
  bool shows_progress;
} Watch;

static bool goes_on_building(void *context, double fraction) {
  const Watch *watch = context;
  return trial_now() <= watch->deadline &&
         (!watch->shows_progress || trial_progress(watch->trial, "compiling", fraction));
}

hier_status candidates_build(Trial *trial, const CandidateList *candidates, double deadline,
                             bool shows_progress) {
  Watch watch = {trial, deadline, shows_progress};
  if (!goes_on_building(&watch, 0)) return HIER_OK;
  Binary all = {0};
  for (int i = 0; i < candidates->count; i++)
    for (int j = 0; j < candidates->items[i]->binary.count; j++)
      LIST_PUSH(&trial->arena, &all, candidates->items[i]->binary.items[j]);
  int driver_version = 0;
  BinaryCost cost = {0};
  TRY(gpu_driver_version(&driver_version, NULL));
  hier_status status = binary_build(&all, &trial->kernel->cache, driver_version,
                                    (Progress){goes_on_building, &watch}, &cost);
  pipeline_count(trial->kernel, &cost);
  return status == HIER_ERROR_STOPPED ? HIER_OK : status;
}

// ---- Running ----

typedef struct {
  Arena arena;
  Trial *trial;
  const Candidate *candidate;
} Run;

static hier_status issue(void *context) {
  Run *run = context;
  const LaunchList *list = &run->candidate->lowered.module->launches;
  Invocation invocation = {run->trial->gpu, list,
                           list->kernel_count ? &run->candidate->binary : NULL,
                           .arguments = &run->trial->on_device};
  const Access *fault = NULL;
  return executor_run(&run->trial->executor, &run->arena, &invocation, NULL, &fault);
}

static hier_status launch(Trial *trial, const Candidate *candidate, int64_t set) {
  alignas(max_align_t) char first_block[STACK_ARENA_BYTES] = {0};
  Run run = {{.next = first_block, .room = sizeof first_block}, trial, candidate};
  buffers_select(trial, set);
  hier_status status = failure_guard(&run.arena, issue, &run);
  arena_free(&run.arena);
  return status;
}

hier_status candidate_run(Trial *trial, const Candidate *candidate) {
  const Access *fault = NULL;
  TRY(buffers_reset(trial));
  TRY(launch(trial, candidate, 0));
  TRY(executor_wait(&trial->executor, NULL, &fault));
  return fault ? fail_outside(trial, fault, NULL) : buffers_download(trial);
}

static Verdict verdict_of(const Comparison *comparison) {
  if (comparison->wrong) return VERDICT_WRONG;
  if (comparison->is_inconclusive) return VERDICT_INCONCLUSIVE;
  return comparison->compared < comparison->elements ? VERDICT_RIGHT_IN_SAMPLE : VERDICT_RIGHT;
}

hier_status candidate_check(Trial *trial, Candidate *candidate) {
  const Program *program = trial->unit->program;
  TRY(candidate_run(trial, candidate));
  if (!trial->reference) return HIER_OK;
  candidate->comparisons = NEW_ARRAY(&trial->arena, Comparison, program->signature_array_count);
  Verdict verdict = VERDICT_RIGHT;
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    Comparison *comparison = &candidate->comparisons[i];
    if (array->role == ARRAY_INPUT) continue;
    View got = buffers_result(trial, array);
    InterpStatus status = reference_compare(trial->reference, array, &got, NULL, comparison);
    if (status == INTERP_TOO_LARGE) return HIER_OK;
    TRY(trial_fail_interpreting(trial, status));
    if (verdict_of(comparison) > verdict) verdict = verdict_of(comparison);
  }
  candidate->verdict = verdict;
  trial->report->has_failed |= verdict == VERDICT_WRONG;
  return HIER_OK;
}

// ---- Timing ----

// The time of one run, among `runs` that follow one another with no gap.
static hier_status time_batch(Trial *trial, const Candidate *candidate, int runs, double *seconds) {
  TRY(stopwatch_start(&trial->stopwatch));
  for (int i = 0; i < runs; i++)
    TRY(launch(trial, candidate, trial->next_set++ % trial->set_count));
  TRY(stopwatch_stop(&trial->stopwatch, seconds));
  *seconds = fmax(*seconds / runs, 1e-9);
  return HIER_OK;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static hier_status time_batches(Trial *trial, const Candidate *candidate, double seconds,
                                Timing *timing) {
  double times[BATCHES];
  double share = seconds / (BATCHES + 1);
  int runs = (int)fmin(ceil(share / timing->seconds), MOST_RUNS_PER_BATCH);
  int batches = timing->seconds > seconds / 2 ? FEWEST_BATCHES : BATCHES;
  // A batch that is thrown away brings the clocks up to speed.
  if (runs > 1) TRY(time_batch(trial, candidate, runs, &times[0]));
  for (int i = 0; i < batches; i++) TRY(time_batch(trial, candidate, runs, &times[i]));
  qsort(times, (size_t)batches, sizeof *times, compare_doubles);
  double median = times[batches / 2];
  *timing = (Timing){median, (times[batches - 1] - times[0]) / 2 / median, batches, runs};
  return HIER_OK;
}

hier_status candidate_time(Trial *trial, const Candidate *candidate, double seconds,
                           double hopeless, Timing *timing) {
  *timing = (Timing){.batches = 1, .runs_per_batch = 1};
  // The first run loads the code and allocates scratch memory.
  TRY(launch(trial, candidate, 0));
  TRY(time_batch(trial, candidate, 1, &timing->seconds));
  if (timing->seconds <= hopeless) TRY(time_batches(trial, candidate, seconds, timing));
  // Inout arrays drift over many runs, so a fault here says nothing about the caller's data.
  const Access *ignored = NULL;
  return executor_wait(&trial->executor, NULL, &ignored);
}

static bool ranks_before(const Candidate *a, const Candidate *b) {
  if (!a->timing.batches || !b->timing.batches) return a->timing.batches > 0;
  if ((a->verdict == VERDICT_WRONG) != (b->verdict == VERDICT_WRONG))
    return b->verdict == VERDICT_WRONG;
  return a->timing.seconds < b->timing.seconds;
}

// An insertion sort, which keeps the order of those that tie.
void candidates_rank(CandidateList *candidates) {
  for (int i = 1; i < candidates->count; i++) {
    Candidate *moved = candidates->items[i];
    int place = i;
    for (; place > 0 && ranks_before(moved, candidates->items[place - 1]); place--)
      candidates->items[place] = candidates->items[place - 1];
    candidates->items[place] = moved;
  }
}
