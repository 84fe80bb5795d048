// A trial from start to finish. Whatever it acquires is noted in the Trial as it goes, so one
// function frees it all, however the work ended.
#include "api/trial/trial.h"

#include <stdlib.h>
#include <time.h>

typedef struct {
  Trial trial;
  const hier_arg *args;
  size_t count;
  hier_status (*work)(Trial *);
} Request;

static hier_status bind_and_work(void *context) {
  Request *request = context;
  Trial *trial = &request->trial;
  trial->report->arena.out_of_memory = trial->arena.out_of_memory;
  TRY(handle_unit(trial->kernel, &trial->unit));
  TRY(binding_create(&trial->arena, trial->unit->program, request->args, request->count,
                     &trial->binding));
  TRY(binding_check_call(&trial->binding));
  TRY(buffers_gather(trial));
  return request->work(trial);
}

static void release(Trial *trial) {
  reference_free(trial->reference);
  for (int i = 0; i < COUNT_OF(trial->probes); i++) hier_free(trial->probes[i]);
  executor_free(&trial->executor);
  stopwatch_free(&trial->stopwatch);
  if (trial->memory) gpu_free(trial->memory);
  if (trial->has_entered) gpu_leave(trial->was_pushed);
  for (int i = 0; i < trial->candidates.count; i++) arena_free(&trial->candidates.items[i]->arena);
  cubin_pool_free(&trial->cubins);
  arena_free(&trial->arena);
}

hier_status trial_conduct(hier_kernel *kernel, const hier_arg *args, size_t count,
                          const hier_trial_options *options, hier_status (*work)(Trial *),
                          hier_report **report) {
  *report = NULL;
  Request request = {
      {.kernel = kernel, .executor.lock = PTHREAD_MUTEX_INITIALIZER}, args, count, work};
  Trial *trial = &request.trial;
  trial->diagnostics.arena = &trial->arena;
  if (options)
    TRY(handle_read_struct(&trial->options, sizeof trial->options, options, "hier_trial_options"));
  if ((unsigned)trial->options.format > HIER_REPORT_HTML)
    return FAIL(HIER_ERROR_USAGE, "%d is not a hier_report_format", (int)trial->options.format);
  hier_report *made = trial->report = calloc(1, sizeof *made);
  if (!made) return FAIL_OUT_OF_MEMORY();
  made->text.arena = made->schedule.arena = &made->arena;
  hier_status status = failure_guard(&trial->arena, bind_and_work, &request);
  release(trial);
  if (status == HIER_OK)
    *report = made;
  else
    hier_report_free(made);
  return status;
}

bool trial_progress(Trial *trial, const char *activity, double fraction) {
  const hier_trial_options *options = &trial->options;
  if (options->progress && !options->progress(options->progress_context, activity, fraction))
    trial->is_stopped = true;
  return !trial->is_stopped;
}

double trial_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool report_interpreting(void *context, double fraction) {
  Trial *trial = context;
  return trial_progress(trial, "interpreting", fraction) || trial->checks_when_stopped;
}

hier_status trial_fail_interpreting(const Trial *trial, InterpStatus status) {
  return handle_fail_interpreting(trial->kernel, status, &trial->diagnostics);
}

hier_status trial_interpret(Trial *trial, int64_t budget, int64_t limit) {
  ReferenceOptions options = {
      trial->kernel->fp32 == FP32_TF32, budget, limit, {report_interpreting, trial}};
  InterpStatus status = reference_create(trial->unit->program, &trial->binding.arguments, &options,
                                         &trial->diagnostics, &trial->reference);
  return status == INTERP_TOO_LARGE ? HIER_OK : trial_fail_interpreting(trial, status);
}

int hier_report_passed(const hier_report *report) {
  return report && !report->has_failed && !report->is_inconclusive;
}
int hier_report_inconclusive(const hier_report *report) {
  return report && report->is_inconclusive;
}
const char *hier_report_text(const hier_report *report) {
  return report ? text_string(&report->text) : "";
}
const char *hier_report_schedule(const hier_report *report) {
  return report ? text_string(&report->schedule) : "";
}
double hier_report_seconds(const hier_report *report) { return report ? report->seconds : 0; }

void hier_report_free(hier_report *report) {
  if (report) arena_free(&report->arena);
  free(report);
}
