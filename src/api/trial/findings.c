// The wording that the reports of checks, benchmarks and searches share, as text and as JSON.
#include <math.h>

#include "api/trial/trial.h"
#include "codegen/kernel/kernel.h"
#include "ir/scalar.h"

static const char *const VERDICTS[] = {[VERDICT_NONE] = "unchecked",
                                       [VERDICT_RIGHT] = "right",
                                       [VERDICT_RIGHT_IN_SAMPLE] = "sampled",
                                       [VERDICT_INCONCLUSIVE] = "unchecked",
                                       [VERDICT_WRONG] = "wrong"};

void findings_print_call(const Trial *trial, Text *out) {
  const Program *program = trial->unit->program;
  text_add(out, program->name);
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    text_printf(out, "%s %s=%lld", i ? "," : " with", size->name,
                (long long)trial->binding.arguments.vars[size->id].i);
  }
  text_printf(out, ", on the %s", trial->device ? trial->device->model : "interpreter");
}

void findings_write_call(const Trial *trial, Json *json) {
  const Program *program = trial->unit->program;
  json_string(json, "kernel", program->name);
  json_open_object(json, "sizes");
  for (int i = 0; i < program->sizes.count; i++)
    json_integer(json, program->sizes.items[i]->name,
                 trial->binding.arguments.vars[program->sizes.items[i]->id].i);
  json_close(json);
  json_string(json, "device", trial->device ? trial->device->model : "interpreter");
  json_bool(json, "passed", hier_report_passed(trial->report));
}

static void print_worst(const Array *array, const Comparison *comparison, const char *whose,
                        Text *out) {
  text_printf(out, "    the worst is %s[%s", array->name,
              text_of_integers(out->arena, comparison->worst.at, array->rank));
  if (comparison->worst.is_poisoned)
    text_add(out, "], which was never written");
  else
    text_printf(out, "] = %s", scalar_text(out->arena, comparison->worst.got));
  text_printf(out, "; %s has %s", whose, scalar_text(out->arena, comparison->worst.wanted));
  if (comparison->worst.tolerance > 0)
    text_printf(out, ", give or take %.2g", comparison->worst.tolerance);
  text_add(out, "\n");
}

static const char *advice_on(const Trial *trial, const Array *array, const Comparison *comparison,
                             Arena *arena) {
  Text advice = {.arena = arena};
  reference_advise(trial->reference, array, comparison, &advice);
  return text_string(&advice);
}

void findings_print_comparison(const Trial *trial, const Array *array, const Comparison *comparison,
                               const char *whose, Text *out) {
  long long compared = comparison->compared;
  bool is_sample = compared < comparison->elements;
  text_printf(out, "  %s: ", array->name);
  if (comparison->elements == 0)
    text_add(out, "empty");
  else if (comparison->wrong)
    text_printf(out, "%lld wrong among %lld", (long long)comparison->wrong, compared);
  else if (comparison->is_inconclusive)
    text_printf(out, "inconclusive, as %lld of %lld could be told from a wrong value",
                (long long)comparison->telling, compared);
  else if (compared == 1)
    text_add(out, "agrees");
  else
    text_printf(out, "%s%lld elements agree", is_sample ? "" : "all ", compared);
  if (is_sample)
    text_printf(out, " (a sample of the %lld, edges included)", (long long)comparison->elements);
  if (!comparison->wrong && !comparison->is_inconclusive && comparison->worst.share > 0)
    text_printf(out, ", using at most %.0f%% of the tolerance",
                ceil(100 * comparison->worst.share));
  text_add(out, "\n");
  if (comparison->wrong) print_worst(array, comparison, whose, out);
  if (comparison->nans) text_printf(out, "    %lld should be NaN\n", (long long)comparison->nans);
  if (comparison->undetermined)
    text_printf(out, "    %lld could be far off, because rounding decides them\n",
                (long long)comparison->undetermined);
  if (comparison->is_inconclusive)
    text_printf(out, "    %s\n", advice_on(trial, array, comparison, out->arena));
}

void findings_print_mistakes(const Trial *trial, const Candidate *candidate, Text *out) {
  const Program *program = trial->unit->program;
  for (int i = 0; i < program->signature_array_count; i++)
    if (candidate->comparisons[i].wrong || candidate->comparisons[i].is_inconclusive)
      findings_print_comparison(trial, program->arrays.items[i], &candidate->comparisons[i],
                                "the interpreter", out);
}

void findings_write_comparison(const Trial *trial, const Array *array, const Comparison *comparison,
                               Json *json) {
  json_open_object(json, NULL);
  json_string(json, "name", array->name);
  json_integer(json, "elements", comparison->elements);
  json_integer(json, "compared", comparison->compared);
  json_integer(json, "wrong", comparison->wrong);
  json_integer(json, "undetermined", comparison->undetermined);
  json_integer(json, "nans", comparison->nans);
  json_bool(json, "inconclusive", comparison->is_inconclusive);
  if (comparison->is_inconclusive)
    json_string(json, "advice", advice_on(trial, array, comparison, json->out->arena));
  if (comparison->compared) {
    json_open_object(json, "worst");
    json_open_array(json, "at");
    for (int axis = 0; axis < array->rank; axis++)
      json_integer(json, NULL, comparison->worst.at[axis]);
    json_close(json);
    // As strings, because a JSON number can hold neither NaN nor every 64-bit integer.
    json_string(json, "got", scalar_text(json->out->arena, comparison->worst.got));
    json_string(json, "wanted", scalar_text(json->out->arena, comparison->worst.wanted));
    json_number(json, "tolerance", comparison->worst.tolerance);
    json_number(json, "share_of_tolerance", comparison->worst.share);
    json_bool(json, "unwritten", comparison->worst.is_poisoned);
    json_close(json);
  }
  json_close(json);
}

void findings_print_slope(const Slope *slope, Text *out) {
  text_printf(out, "  the gradient of %s, at %s: ", slope->argument,
              span_place(out->arena, slope->span));
  switch (slope->verdict) {
  case VERDICT_NONE: text_add(out, "never taken\n"); break;
  case VERDICT_RIGHT:
  case VERDICT_RIGHT_IN_SAMPLE: text_add(out, "agrees with finite differences\n"); break;
  case VERDICT_INCONCLUSIVE: text_printf(out, "inconclusive\n    %s\n", slope->reason); break;
  case VERDICT_WRONG:
    text_printf(out,
                "wrong\n    along one direction it is %.7g; a finite difference is %.7g, give or "
                "take %.2g\n",
                slope->derived, slope->difference, slope->tolerance);
    break;
  }
}

void findings_write_slope(const Slope *slope, Json *json) {
  json_open_object(json, NULL);
  json_string(json, "name", slope->argument);
  json_integer(json, "line", span_line(slope->span));
  json_string(json, "result", VERDICTS[slope->verdict]);
  if (slope->reason) json_string(json, "advice", slope->reason);
  json_number(json, "derived", slope->derived);
  json_number(json, "difference", slope->difference);
  json_number(json, "tolerance", slope->tolerance);
  json_close(json);
}

static void survey_launches(const Trial *trial, const Candidate *candidate, const StepList *steps,
                            Figures *figures) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) survey_launches(trial, candidate, &step->loop.body, figures);
    if (step->kind != STEP_LAUNCH) continue;
    const Launch *launch = &step->launch;
    CubinUsage usage = {0};
    cubin_find_usage(candidate->binary.items[launch->number], &usage);
    int threads = launch->block[0] * launch->block[1] * launch->block[2];
    int shared_bytes = candidate->lowered.module->kernels.items[launch->number]->shared_bytes;
    Occupancy occupancy = target_occupancy(trial->device, threads, usage.registers, shared_bytes);
    figures->spill_bytes += usage.spill_store_bytes;
    if (occupancy.fraction > figures->occupancy) continue;
    figures->occupancy = occupancy.fraction;
    figures->registers = usage.registers;
  }
}

Figures findings_figures(const Trial *trial, const Candidate *candidate) {
  Work work = plan_work(candidate->lowered.plan, &trial->on_device);
  double seconds = candidate->timing.seconds;
  double moving = work.bytes / trial->device->bytes_per_second;
  double computing = work.flops > 0 ? work.flops / work.peak_flops : 0;
  Figures figures = {work.bytes / seconds, work.flops / seconds, fmax(moving, computing) / seconds,
                     moving >= computing, .occupancy = 1};
  survey_launches(trial, candidate, &candidate->lowered.module->launches.steps, &figures);
  return figures;
}

void findings_write_candidate(const Trial *trial, const Candidate *candidate, const char *key,
                              Json *json) {
  Figures figures = findings_figures(trial, candidate);
  json_open_object(json, key);
  if (candidate->label) json_string(json, "label", candidate->label);
  json_number(json, "seconds", candidate->timing.seconds);
  json_number(json, "spread", candidate->timing.spread);
  json_number(json, "bytes_per_second", figures.bytes_per_second);
  json_number(json, "flops_per_second", figures.flops_per_second);
  json_number(json, "roofline", figures.roofline);
  json_string(json, "bound", figures.is_bound_by_memory ? "memory" : "arithmetic");
  json_number(json, "occupancy", figures.occupancy);
  json_integer(json, "registers", figures.registers);
  json_integer(json, "spill_bytes", figures.spill_bytes);
  json_string(json, "result", VERDICTS[candidate->verdict]);
  json_string(json, "schedule", candidate->schedule);
  json_close(json);
}

const char *findings_duration(Arena *arena, double seconds) {
  double scale = seconds >= 1 ? 1 : seconds >= 1e-3 ? 1e3 : 1e6;
  double number = seconds * scale;
  return text_format(arena, "%.*f %s",
                     number >= 100                  ? 1
                     : number >= 10 || scale == 1e6 ? 2
                                                    : 3,
                     number,
                     scale == 1     ? "s"
                     : scale == 1e3 ? "ms"
                                    : "us");
}

const char *findings_verdict(Verdict verdict) {
  static const char *const WORDS[] = {
      [VERDICT_NONE] = "not checked, as the interpreter would take too long at these sizes",
      [VERDICT_RIGHT] = "agrees with the interpreter",
      [VERDICT_RIGHT_IN_SAMPLE] = "agrees with the interpreter on a sample",
      [VERDICT_INCONCLUSIVE] = "inconclusive, as too little could be compared on these inputs",
      [VERDICT_WRONG] = "WRONG",
  };
  return WORDS[verdict];
}
