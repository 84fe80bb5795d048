// What checking, timing and tuning share. A trial holds one call's arrays, on the host for the
// interpreter and on the GPU for any number of candidates: plans of the kernel under different
// schedules, each of which can be built, checked and timed.
#ifndef API_TRIAL_TRIAL_H
#define API_TRIAL_TRIAL_H

#include "api/binding.h"
#include "api/pipeline.h"
#include "base/json.h"
#include "runtime/stopwatch.h"

struct hier_report {
  Arena arena;
  Text text, schedule;
  bool has_failed;
  bool is_inconclusive; // a check found nothing wrong, but could compare too little
  double seconds;
};

// One of the signature's arrays. Its copies all have the same strides and alignment.
typedef struct {
  const Array *array;
  size_t bytes;  // from its lowest element to the end of its highest
  size_t origin; // of the element whose subscripts are all 0, within those bytes
  size_t offset; // of those bytes, within one set of the arrays on the GPU
  char *given;   // on the host: what the caller gave; null for an output
  char *result;  // on the host: what a run left; null for an input
} Buffer;

typedef struct {
  double seconds; // for one run: the median of the batches
  double spread;  // half the batches' range, as a share of the median
  int batches, runs_per_batch;
} Timing;

typedef enum {
  // Of its arrays' verdicts, a candidate has the one that comes last.
  VERDICT_NONE,
  VERDICT_RIGHT,
  VERDICT_RIGHT_IN_SAMPLE,
  VERDICT_INCONCLUSIVE,
  VERDICT_WRONG,
} Verdict;

typedef struct {
  Arena arena;
  const char *label;   // what sets it apart from the others, for people
  const char *refusal; // why it cannot run, or null
  Diagnostics diagnostics;
  Lowered lowered;
  const char *schedule; // complete, as a `schedule` block
  Binary binary;
  Timing timing; // all zeros until it is timed
  Verdict verdict;
  Comparison *comparisons; // by Array.id, with its verdict
} Candidate;
typedef LIST(Candidate *) CandidateList;

typedef struct {
  Arena arena;
  hier_kernel *kernel;
  const Unit *unit;
  hier_trial_options options;
  hier_report *report;
  Diagnostics diagnostics; // the interpreter's
  bool is_stopped;         // by the progress callback
  bool checks_when_stopped;

  Binding binding; // its views are of the buffers' `given`
  Buffer *buffers; // by Array.id
  Reference *reference;

  Gpu gpu;
  bool has_entered, was_pushed;
  const Target *device;
  Target target;       // that candidates are planned for
  int fitting_cluster; // the largest that the context is known to hold
  // Runs take turns through `set_count` sets of the arrays, so that none finds its data in cache.
  char *memory;
  size_t set_bytes;
  int64_t set_count, next_set;
  Arguments on_device;
  Executor executor;
  Stopwatch stopwatch;
  CandidateList candidates;
  hier_kernel *probes[2]; // see differences.c
  CubinPool cubins;       // so a kernel that two candidates have is built once
} Trial;

// ---- trial.c ----

// Binds the call, lets `work` fill in the report, and frees everything else.
hier_status trial_conduct(hier_kernel *kernel, const hier_arg *args, size_t count,
                          const hier_trial_options *options, hier_status (*work)(Trial *),
                          hier_report **report);

// Tells the caller, and returns whether to go on.
bool trial_progress(Trial *trial, const char *activity, double fraction);

// Seconds on a clock that only rises.
double trial_now(void);

// The interpreter's steps for the sample that checks a timed candidate, and about how many it takes
// in a second.
enum { SAMPLE_STEPS = 15 * 1000 * 1000, STEPS_PER_SECOND = 28 * 1000 * 1000 };

// Makes `reference`, unless that would take more than `limit` steps. See ReferenceOptions.
hier_status trial_interpret(Trial *trial, int64_t budget, int64_t limit);
hier_status trial_fail_interpreting(const Trial *trial, InterpStatus status);

// ---- buffers.c ----

// Takes the arrays to the host. The other functions here need the GPU as well.
hier_status buffers_gather(Trial *trial);
View buffers_result(const Trial *trial, const Array *array);

// Enters the GPU and puts the arrays on it: once, or often enough to overflow its L2 cache.
hier_status buffers_upload(Trial *trial, bool defeats_cache);
// Points `on_device` at one of the sets.
void buffers_select(Trial *trial, int64_t set);
// Restores the first set's inout arrays and poisons its outputs, or fetches both.
hier_status buffers_reset(Trial *trial);
hier_status buffers_download(Trial *trial);

// ---- candidates.c ----

// Plans the kernel under a schedule, or null for the automatic one. A refusal is no failure.
hier_status candidate_plan(Trial *trial, const Schedule *schedule, Candidate **candidate);
// Makes a candidate's refusal the thread's failure.
hier_status candidate_fail(const Trial *trial, const Candidate *candidate);

// Builds them on all the host's cores, starting none after `deadline` or a request to stop.
// `shows_progress` is false when this is part of longer work.
hier_status candidates_build(Trial *trial, const CandidateList *candidates, double deadline,
                             bool shows_progress);

// Runs it once on fresh arrays, and leaves its results in the buffers.
hier_status candidate_run(Trial *trial, const Candidate *candidate);
// Runs it and sets its verdict, if there is a reference.
hier_status candidate_check(Trial *trial, Candidate *candidate);
// Spends about `seconds`, or only two runs if the second takes longer than `hopeless`.
hier_status candidate_time(Trial *trial, const Candidate *candidate, double seconds,
                           double hopeless, Timing *timing);

// Fastest first; then those with wrong results, and last those that were not timed.
void candidates_rank(CandidateList *candidates);

// ---- differences.c ----

// How one argument's gradient compares with a finite difference, along a random direction.
typedef struct {
  const char *argument;
  Span span;
  Verdict verdict;    // none if its `grad` never runs
  const char *reason; // why it is inconclusive
  double derived, difference, tolerance;
} Slope;
typedef LIST(Slope) SlopeList;

// Compares each of the kernel's gradients, in f64: in the interpreter, or else on the GPU.
hier_status differences_compare(Trial *trial, hier_device device, SlopeList *slopes);

// ---- findings.c ----

// Append "matmul with M=64, N=64", or the members "kernel", "sizes" and "device".
void findings_print_call(const Trial *trial, Text *out);
void findings_write_call(const Trial *trial, Json *json);

// The comparison of one array with `whose` values.
void findings_print_comparison(const Trial *trial, const Array *array, const Comparison *comparison,
                               const char *whose, Text *out);
void findings_write_comparison(const Trial *trial, const Array *array, const Comparison *comparison,
                               Json *json);
void findings_print_slope(const Slope *slope, Text *out);
void findings_write_slope(const Slope *slope, Json *json);
// Each array of a candidate that is wrong or inconclusive.
void findings_print_mistakes(const Trial *trial, const Candidate *candidate, Text *out);

// What a candidate's time amounts to, and what its least occupied launch uses.
typedef struct {
  double bytes_per_second, flops_per_second;
  double roofline; // the least time that the device's peak rates allow, over the time taken
  bool is_bound_by_memory;
  double occupancy;
  int registers, spill_bytes;
} Figures;
Figures findings_figures(const Trial *trial, const Candidate *candidate);
void findings_write_candidate(const Trial *trial, const Candidate *candidate, const char *key,
                              Json *json);

// As in "12.3 us" or "4.56 ms".
const char *findings_duration(Arena *arena, double seconds);
const char *findings_verdict(Verdict verdict);

#endif
