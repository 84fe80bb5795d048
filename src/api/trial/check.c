// hier_check(): one run, compared with the interpreter's values or with the caller's own. The
// tolerances come from the interpreter either way. The interpreter would share a wrong derivative,
// so gradients are also compared with finite differences.
#include <math.h>
#include <string.h>

#include "api/trial/trial.h"
#include "ir/view.h"

typedef struct {
  const Array *array;
  View view;
} NamedView;
typedef LIST(NamedView) NamedViewList;

// `role` says what the array is to the caller.
static hier_status bind_one(Trial *trial, const hier_arg *arg, const char *role, NamedView *named) {
  const Array *array = arg->name ? binding_find_array(trial->unit->program, arg->name) : NULL;
  if (!array || array->role == ARRAY_INPUT || arg->kind != HIER_HOST_ARRAY)
    return FAIL(HIER_ERROR_USAGE, "the %s '%s' must be a host array that is named like an output",
                role, arg->name ? arg->name : "");
  *named = (NamedView){array, trial->binding.arguments.views[array->id]};
  View *view = &named->view;
  size_t bytes = (size_t)array->rank * sizeof(int64_t);
  if (arg->type != handle_public_type(array->type) || arg->rank != array->rank ||
      (bytes && !arg->shape))
    return FAIL(HIER_ERROR_ARGUMENTS, "the %s '%s' must have type %s and rank %d", role,
                array->name, type_name(array->type), array->rank);
  if (bytes && memcmp(arg->shape, view->shape, bytes) != 0)
    return FAIL(HIER_ERROR_ARGUMENTS, "the %s '%s' has shape [%s], but the kernel gives [%s]", role,
                array->name, text_of_integers(&trial->arena, arg->shape, array->rank),
                text_of_integers(&trial->arena, view->shape, array->rank));
  view->data = arg->data;
  view_make_contiguous(view, array->rank);
  if (bytes && arg->strides) memcpy(view->strides, arg->strides, bytes);
  if (view_count(view, array->rank) > 0 && (!view->data || !view_is_addressable(view, array)))
    return FAIL(HIER_ERROR_ARGUMENTS, "the %s '%s' has no data, or impossible strides", role,
                array->name);
  return HIER_OK;
}

static hier_status bind_all(Trial *trial, const hier_arg *args, size_t count, const char *role,
                            NamedViewList *views) {
  if (count && !args) return FAIL(HIER_ERROR_USAGE, "the list of %s arrays is null", role);
  for (size_t i = 0; i < count; i++) {
    hier_arg arg;
    NamedView named;
    TRY(handle_read_struct(&arg, sizeof arg, (const char *)args + i * args->struct_size,
                           "hier_arg"));
    TRY(bind_one(trial, &arg, role, &named));
    LIST_PUSH(&trial->arena, views, named);
  }
  return HIER_OK;
}

static hier_status run_on_gpu(Trial *trial) {
  Candidate *candidate = NULL;
  TRY(buffers_upload(trial, false));
  TRY(candidate_plan(trial, trial->unit->schedule, &candidate));
  if (candidate->refusal) return candidate_fail(trial, candidate);
  TRY(candidates_build(trial, &trial->candidates, INFINITY, true));
  return trial->is_stopped ? FAIL_STOPPED() : candidate_run(trial, candidate);
}

static bool report_running(void *trial, double fraction) {
  return trial_progress(trial, "running in the interpreter", fraction);
}

static hier_status run_in_interpreter(Trial *trial) {
  const Program *program = trial->unit->program;
  Arguments arguments = {.vars = trial->binding.arguments.vars,
                         .views = NEW_ARRAY(&trial->arena, View, program->signature_array_count)};
  for (int i = 0; i < program->signature_array_count; i++) {
    const Buffer *buffer = &trial->buffers[i];
    arguments.views[i] =
        buffer->result ? buffers_result(trial, buffer->array) : trial->binding.arguments.views[i];
    if (buffer->result && buffer->given) memcpy(buffer->result, buffer->given, buffer->bytes);
  }
  return trial_fail_interpreting(
      trial,
      interp_run(program, &arguments, (Progress){report_running, trial}, &trial->diagnostics));
}

static hier_status run(Trial *trial) {
  hier_device device = trial->kernel->device;
  if (device == HIER_DEVICE_CPU && !trial->options.expected_count)
    return FAIL(HIER_ERROR_USAGE, "a check compares the GPU with the interpreter, but the kernel "
                                  "was compiled for the interpreter");
  bool lacks_gpu = device == HIER_DEVICE_CPU ||
                   (device == HIER_DEVICE_AUTO && hier_gpu_ready() == HIER_ERROR_NO_GPU);
  return lacks_gpu && trial->options.expected_count ? run_in_interpreter(trial) : run_on_gpu(trial);
}

static void deliver(const Trial *trial, const NamedView *to) {
  View from = buffers_result(trial, to->array);
  int rank = to->array->rank;
  int bytes = type_bytes(to->array->type);
  int64_t at[MAX_RANK] = {0};
  for (int64_t left = view_count(&from, rank); left > 0; left--) {
    memcpy(view_element(&to->view, to->array, at), view_element(&from, to->array, at),
           (size_t)bytes);
    for (int axis = rank - 1; axis >= 0 && ++at[axis] == from.shape[axis]; axis--) at[axis] = 0;
  }
}

static void write_report(const Trial *trial, const NamedViewList *compared,
                         const Comparison *comparisons, const SlopeList *slopes) {
  Text *out = &trial->report->text;
  if (trial->options.format == HIER_REPORT_TEXT) {
    findings_print_call(trial, out);
    text_printf(out, ": %s\n",
                trial->report->has_failed        ? "FAILED"
                : trial->report->is_inconclusive ? "inconclusive"
                                                 : "passed");
    const char *whose = trial->options.expected_count ? "the expected array" : "the interpreter";
    for (int i = 0; i < compared->count; i++)
      findings_print_comparison(trial, compared->items[i].array, &comparisons[i], whose, out);
    for (int i = 0; i < slopes->count; i++) findings_print_slope(&slopes->items[i], out);
    return;
  }
  Json json = {.out = out};
  json_open_object(&json, NULL);
  findings_write_call(trial, &json);
  json_bool(&json, "inconclusive", trial->report->is_inconclusive);
  json_open_array(&json, "arrays");
  for (int i = 0; i < compared->count; i++)
    findings_write_comparison(trial, compared->items[i].array, &comparisons[i], &json);
  json_close(&json);
  json_open_array(&json, "gradients");
  for (int i = 0; i < slopes->count; i++) findings_write_slope(&slopes->items[i], &json);
  json_close(&json);
  json_close(&json);
}

static hier_status check_gradients(Trial *trial, SlopeList *slopes) {
  if (trial->options.expected_count) return HIER_OK;
  TRY(differences_compare(
      trial, reference_is_sample(trial->reference) ? HIER_DEVICE_GPU : HIER_DEVICE_CPU, slopes));
  for (int i = 0; i < slopes->count; i++) {
    trial->report->has_failed |= slopes->items[i].verdict == VERDICT_WRONG;
    trial->report->is_inconclusive |= slopes->items[i].verdict == VERDICT_INCONCLUSIVE;
  }
  return HIER_OK;
}

static hier_status check(Trial *trial) {
  const hier_trial_options *options = &trial->options;
  const Program *program = trial->unit->program;
  if (options->format == HIER_REPORT_HTML)
    return FAIL(HIER_ERROR_USAGE, "a check has no HTML report");
  NamedViewList compared = {0};
  NamedViewList results = {0};
  TRY(bind_all(trial, options->expected, options->expected_count, "expected", &compared));
  TRY(bind_all(trial, options->results, options->result_count, "result", &results));
  for (int i = 0; i < program->signature_array_count && !options->expected_count; i++)
    if (trial->buffers[i].result)
      LIST_PUSH(&trial->arena, &compared, (NamedView){.array = program->arrays.items[i]});

  TRY(run(trial));
  TRY(trial_interpret(trial, 0, 0));
  if (!trial->reference) return trial_fail_interpreting(trial, INTERP_TOO_LARGE);
  Comparison *comparisons = NEW_ARRAY(&trial->arena, Comparison, compared.count);
  for (int i = 0; i < compared.count; i++) {
    const NamedView *named = &compared.items[i];
    View got = buffers_result(trial, named->array);
    const View *expected = options->expected_count ? &named->view : NULL;
    TRY(trial_fail_interpreting(
        trial, reference_compare(trial->reference, named->array, &got, expected, &comparisons[i])));
    trial->report->has_failed |= comparisons[i].wrong > 0;
    trial->report->is_inconclusive |= comparisons[i].is_inconclusive;
  }
  SlopeList slopes = {0};
  TRY(check_gradients(trial, &slopes));
  if (trial->report->has_failed) trial->report->is_inconclusive = false;
  write_report(trial, &compared, comparisons, &slopes);
  for (int i = 0; i < results.count; i++) deliver(trial, &results.items[i]);
  return HIER_OK;
}

hier_status hier_check(hier_kernel *kernel, const hier_arg *args, size_t count,
                       const hier_trial_options *options, hier_report **report) {
  REQUIRE(report);
  return trial_conduct(kernel, args, count, options, check, report);
}
