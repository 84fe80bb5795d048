// hier_bench(): times the kernel, or every combination of its schedule's alternatives, and ranks
// them. Each is checked too, since a fast wrong answer is worth nothing.
#include <math.h>

#include "api/explain.h"
#include "api/trial/sweep.h"

// The interpreter gives up on its sample after about two seconds.
enum { MOST_SAMPLE_STEPS = 2 * STEPS_PER_SECOND };
static const double SECONDS_ALONE = 0.2;
static const double SECONDS_IN_SWEEP = 0.04;

static int count_timed(const CandidateList *candidates) {
  int count = 0;
  while (count < candidates->count && candidates->items[count]->timing.batches) count++;
  return count;
}

static void print_method(const Trial *trial, Text *out) {
  if (trial->set_count > 1)
    text_printf(out, "runs rotate through %lld copies of the arrays, to defeat the L2 cache\n",
                (long long)trial->set_count);
  else
    text_add(out, "the arrays are too large to stay in the L2 cache\n");
}

static void print_one(const Trial *trial, const Candidate *candidate, Text *out) {
  const Timing *timing = &candidate->timing;
  Figures figures = findings_figures(trial, candidate);
  text_printf(out, "\n  time        %s +- %.1f%%, the median of %d batches of %d\n              ",
              findings_duration(out->arena, timing->seconds), 100 * timing->spread, timing->batches,
              timing->runs_per_batch);
  print_method(trial, out);
  text_printf(out, "  memory      %.1f GB/s\n", figures.bytes_per_second / 1e9);
  text_printf(out, "  arithmetic  %.1f GFLOP/s\n", figures.flops_per_second / 1e9);
  text_printf(out, "  roofline    %.0f%% of the bound that peak %s sets\n", 100 * figures.roofline,
              figures.is_bound_by_memory ? "bandwidth" : "arithmetic");
  text_printf(out, "  occupancy   %.0f%%, with %d registers a thread", 100 * figures.occupancy,
              figures.registers);
  if (figures.spill_bytes) text_printf(out, " and %d bytes spilled", figures.spill_bytes);
  text_printf(out, "\n  result      %s\n", findings_verdict(candidate->verdict));
  if (candidate->verdict >= VERDICT_INCONCLUSIVE) findings_print_mistakes(trial, candidate, out);
}

static void print_row(const Trial *trial, const Candidate *candidate, int rank, Text *out) {
  static const char *const CHECKED[] = {[VERDICT_NONE] = "no",
                                        [VERDICT_RIGHT] = "yes",
                                        [VERDICT_RIGHT_IN_SAMPLE] = "sample",
                                        [VERDICT_INCONCLUSIVE] = "unclear",
                                        [VERDICT_WRONG] = "WRONG"};
  Figures figures = findings_figures(trial, candidate);
  text_printf(out, "%4d %10s %5.1f%% %6.0f %8.0f %7.0f%% %8.0f%% %4d%c %-7s  %s\n", rank,
              findings_duration(out->arena, candidate->timing.seconds),
              100 * candidate->timing.spread, figures.bytes_per_second / 1e9,
              figures.flops_per_second / 1e9, 100 * figures.roofline, 100 * figures.occupancy,
              figures.registers, figures.spill_bytes ? '*' : ' ', CHECKED[candidate->verdict],
              candidate->label);
}

static void print_table(const Trial *trial, const CandidateList *candidates, Text *out) {
  int timed = count_timed(candidates);
  bool any_spills = false;
  text_printf(out, ": %d of %d schedules ran\n\n", timed, candidates->count);
  text_add(out,
           "rank       time     +-   GB/s  GFLOP/s roofline occupancy regs  checked  schedule\n");
  for (int i = 0; i < timed; i++) {
    print_row(trial, candidates->items[i], i + 1, out);
    if (candidates->items[i]->verdict == VERDICT_WRONG)
      findings_print_mistakes(trial, candidates->items[i], out);
    any_spills |= findings_figures(trial, candidates->items[i]).spill_bytes > 0;
  }
  text_add(out, any_spills ? "\n* spills registers to memory\n" : "\n");
  sweep_print_skipped(candidates, "", out);
  text_add(out, "Times are medians; ");
  print_method(trial, out);
  if (candidates->items[0]->verdict != VERDICT_WRONG)
    text_printf(out, "\nThe fastest, in full:\n%s", candidates->items[0]->schedule);
}

static void write_json(const Trial *trial, const CandidateList *candidates, Text *out) {
  Json json = {.out = out};
  json_open_object(&json, NULL);
  findings_write_call(trial, &json);
  json_integer(&json, "array_copies", trial->set_count);
  json_open_array(&json, "candidates");
  for (int i = 0; i < count_timed(candidates); i++)
    findings_write_candidate(trial, candidates->items[i], NULL, &json);
  json_close(&json);
  sweep_write_skipped(candidates, &json);
  json_close(&json);
}

static void write_page(Trial *trial, const CandidateList *candidates, Text *out) {
  Report page = {0};
  const Candidate *fastest = candidates->items[0];
  explain_add(&trial->arena, &page, &fastest->lowered, &trial->on_device, &fastest->binary, NULL);
  for (int i = 0; i < count_timed(candidates); i++) {
    const Candidate *candidate = candidates->items[i];
    SweepEntry entry = {candidate->label ? candidate->label : trial->unit->program->name,
                        candidate->timing.seconds, findings_figures(trial, candidate).occupancy,
                        findings_verdict(candidate->verdict), candidate->verdict == VERDICT_WRONG};
    LIST_PUSH(&trial->arena, &page.sweep, entry);
  }
  report_print_page(&page, out);
}

static void write_report(Trial *trial, const CandidateList *candidates) {
  hier_report *report = trial->report;
  const Candidate *fastest = candidates->items[0];
  report->seconds = fastest->timing.seconds;
  text_add(&report->schedule, fastest->schedule);
  switch (trial->options.format) {
  case HIER_REPORT_HTML: write_page(trial, candidates, &report->text); break;
  case HIER_REPORT_TEXT:
    findings_print_call(trial, &report->text);
    if (candidates->count > 1)
      print_table(trial, candidates, &report->text);
    else
      print_one(trial, fastest, &report->text);
    break;
  case HIER_REPORT_JSON: write_json(trial, candidates, &report->text); break;
  }
}

static hier_status bench(Trial *trial) {
  CandidateList candidates = {0};
  TRY(buffers_upload(trial, true));
  TRY(sweep_plan(trial, &candidates));
  TRY(candidates_build(trial, &candidates, INFINITY, true));
  if (!trial->is_stopped) TRY(trial_interpret(trial, SAMPLE_STEPS, MOST_SAMPLE_STEPS));
  for (int i = 0; i < candidates.count; i++) {
    Candidate *candidate = candidates.items[i];
    if (!trial_progress(trial, "timing", (double)i / candidates.count)) return FAIL_STOPPED();
    if (candidate->refusal) continue;
    TRY(candidate_check(trial, candidate));
    TRY(candidate_time(trial, candidate, candidates.count > 1 ? SECONDS_IN_SWEEP : SECONDS_ALONE,
                       INFINITY, &candidate->timing));
  }
  candidates_rank(&candidates);
  write_report(trial, &candidates);
  return HIER_OK;
}

hier_status hier_bench(hier_kernel *kernel, const hier_arg *args, size_t count,
                       const hier_trial_options *options, hier_report **report) {
  REQUIRE(report);
  return trial_conduct(kernel, args, count, options, bench, report);
}
