// Compares a kernel's gradients with central differences in f64. A probe moves one argument along a
// random direction, so its work does not grow with the number of elements to differentiate by.
#include <math.h>

#include "api/parameters.h"
#include "api/trial/trial.h"
#include "frontend/frontend.h"
#include "ir/scalar.h"

// A step may cross a kink, or be lost in rounding. So a gradient is wrong only if it is at each.
static const double STEPS[] = {1e-6, 1e-7, 1e-5};
// After so long, the arguments that are left move together.
static const double SECONDS_FOR_SINGLE_ARGUMENTS = 5;

enum { MOVED, DERIVED }; // in Trial.probes

typedef struct {
  Trial *trial;
  Probe probe;
  double scalars[PROBE_SCALAR_COUNT];
  const double *derived[COUNT_OF(STEPS)]; // by seed, once it has been run
} Probing;

// ---- Running a probe ----

static hier_status fill_in(void *kernel) {
  parameters_describe(kernel);
  return HIER_OK;
}

static hier_status make_kernel(Trial *trial, const Program *program, hier_device device,
                               hier_kernel **made) {
  hier_free(*made);
  TRY(handle_create_from(trial->kernel, made));
  hier_kernel *kernel = *made;
  Unit *unit = NEW(&trial->arena, Unit);
  unit->program = program;
  kernel->units.items = unit;
  kernel->units.count = 1;
  kernel->device = device;
  kernel->cache = (Cache){0};
  kernel->progress = trial->options.progress;
  kernel->progress_context = trial->options.progress_context;
  kernel->warnings = "";
  return failure_guard(&kernel->arena, fill_in, kernel);
}

typedef LIST(hier_arg) ArgList;

static void pass_values(const Trial *trial, const VarList *vars, Arena *arena, ArgList *args) {
  for (int i = 0; i < vars->count; i++) {
    const char *name = vars->items[i]->name;
    Scalar value = trial->binding.arguments.vars[vars->items[i]->id];
    LIST_PUSH(arena, args,
              type_is_float(value.type) ? hier_float(name, value.f)
              : value.type == TYPE_U64  ? hier_uint(name, value.u)
                                        : hier_int(name, value.i));
  }
}

static hier_status run_probe(Probing *p, int which, const double **results) {
  Trial *trial = p->trial;
  Arena *arena = &trial->arena;
  const Program *kernel = trial->unit->program;
  const Program *probe = which == MOVED ? p->probe.moved : p->probe.derived;
  ArgList args = {0};
  int last = probe->signature_array_count - 1;
  for (int i = 0; i < last; i++) {
    const Array *array = binding_find_array(kernel, probe->arrays.items[i]->name);
    const View *view = &trial->binding.arguments.views[array->id];
    hier_arg arg = hier_host_array(array->name, view->data, handle_public_type(array->type),
                                   array->rank, view->shape);
    arg.strides = view->strides;
    LIST_PUSH(arena, &args, arg);
  }
  int64_t count = PROBE_SLOPES + p->probe.arguments.count;
  *results = NEW_ARRAY(arena, double, count);
  LIST_PUSH(arena, &args,
            hier_host_array(probe->arrays.items[last]->name, *results, HIER_F64, 1, &count));
  pass_values(trial, &kernel->scalars, arena, &args);
  pass_values(trial, &kernel->sizes, arena, &args);
  for (int i = 0; i < PROBE_SCALAR_COUNT; i++)
    LIST_PUSH(arena, &args,
              hier_float(probe->scalars.items[kernel->scalars.count + i]->name, p->scalars[i]));
  return hier_run(trial->probes[which], args.items, (size_t)args.count, NULL);
}

// ---- Judging ----

// The bend between the two sides shows what curvature, kinks and rounding do to the difference.
static void judge(Slope *slope, double here, double ahead, double behind, double step) {
  double bend = fabs(ahead + behind - 2 * here) / step, noise = 1e-14 * fabs(here) / step;
  slope->difference = (ahead - behind) / (2 * step);
  slope->tolerance = 1e-4 * fabs(slope->difference) + 2 * bend + noise;
  slope->verdict = VERDICT_INCONCLUSIVE;
  if (!isfinite(slope->tolerance))
    slope->reason = "its value is NaN or infinite on these inputs; give others";
  else if (!(fabs(slope->derived - slope->difference) <= slope->tolerance) &&
           isfinite(slope->derived))
    slope->verdict = VERDICT_WRONG;
  else if (!isfinite(slope->derived))
    slope->reason = "it is NaN or infinite on these inputs; give others";
  else if (slope->tolerance > 0.02 * fabs(slope->difference) + 10 * noise)
    slope->reason = "its value is too rough for a finite difference; give other inputs or sizes";
  else
    slope->verdict = VERDICT_RIGHT;
}

static hier_status attempt(Probing *p, int seed, int first, int end, Slope *slope) {
  const double *ahead = NULL, *behind = NULL;
  p->scalars[PROBE_SEED] = (seed + 1) * sqrt(2);
  p->scalars[PROBE_FIRST] = first;
  p->scalars[PROBE_END] = end;
  if (!p->derived[seed]) TRY(run_probe(p, DERIVED, &p->derived[seed]));
  p->scalars[PROBE_STEP] = STEPS[seed];
  TRY(run_probe(p, MOVED, &ahead));
  p->scalars[PROBE_STEP] = -STEPS[seed];
  TRY(run_probe(p, MOVED, &behind));
  for (int i = PROBE_SLOPES + first; i < PROBE_SLOPES + end; i++)
    slope->derived += p->derived[seed][i] - ahead[i];
  if (ahead[PROBE_IS_REACHED] != 0)
    judge(slope, ahead[PROBE_HERE], ahead[PROBE_THERE], behind[PROBE_THERE], STEPS[seed]);
  return HIER_OK;
}

static hier_status compare_arguments(Probing *p, int first, int end, Slope *found) {
  for (int seed = 0; seed < COUNT_OF(STEPS); seed++) {
    if (!trial_progress(p->trial, "taking finite differences",
                        (double)first / p->probe.arguments.count))
      return FAIL_STOPPED();
    Slope slope = {0};
    TRY(attempt(p, seed, first, end, &slope));
    if (seed == 0 || slope.verdict != VERDICT_WRONG) *found = slope;
    if (slope.verdict < VERDICT_INCONCLUSIVE) break;
  }
  return HIER_OK;
}

// A probe that cannot run, as for lack of memory, leaves the gradient unchecked.
static hier_status excuse(Trial *trial, hier_status status, Slope *slope) {
  if (status == HIER_OK || status == HIER_ERROR_STOPPED || status == HIER_ERROR_DEVICE)
    return status;
  *slope = (Slope){
      .verdict = VERDICT_INCONCLUSIVE,
      .reason = text_format(&trial->arena, "it could not be run in f64: %s", failure_message())};
  return HIER_OK;
}

static hier_status compare_gradient(Trial *trial, const Gradient *gradient, hier_device device,
                                    double deadline, SlopeList *slopes) {
  Diagnostics diagnostics = {.arena = &trial->arena};
  Probing p = {
      trial, .probe = frontend_probe(&trial->arena, trial->unit->program, gradient, &diagnostics)};
  hier_status status =
      p.probe.moved ? HIER_OK : handle_fail(trial->kernel, HIER_ERROR_PROGRAM, &diagnostics);
  if (status == HIER_OK) TRY(make_kernel(trial, p.probe.moved, device, &trial->probes[MOVED]));
  if (status == HIER_OK) TRY(make_kernel(trial, p.probe.derived, device, &trial->probes[DERIVED]));
  for (int first = 0, count = p.probe.arguments.count; first < count;) {
    int end = trial_now() < deadline ? first + 1 : count;
    Slope slope = {0};
    if (status == HIER_OK) status = compare_arguments(&p, first, end, &slope);
    TRY(excuse(trial, status, &slope));
    slope.span = p.probe.span;
    while (first < end) {
      slope.argument = p.probe.arguments.items[first++];
      LIST_PUSH(&trial->arena, slopes, slope);
    }
  }
  return HIER_OK;
}

hier_status differences_compare(Trial *trial, hier_device device, SlopeList *slopes) {
  const GradientList *gradients = &trial->unit->program->gradients;
  double deadline = trial_now() + SECONDS_FOR_SINGLE_ARGUMENTS;
  for (int i = 0; i < gradients->count; i++)
    TRY(compare_gradient(trial, gradients->items[i], device, deadline, slopes));
  return HIER_OK;
}
