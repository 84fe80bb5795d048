// Running a kernel. A call is resolved first: its arguments are bound, its GPU and variant chosen,
// and its subscripts tested. hier_run() then hands it to the executor or the interpreter at once,
// and hier_prepare() keeps it.
#include <stdalign.h>
#include <stdlib.h>

#include "api/call.h"
#include "ir/view.h"

// Enough for a call with a dozen arrays and a few launches, so that hier_run() needs no malloc().
enum { STACK_ARENA_BYTES = 6 << 10 };

// ---- Faults ----

typedef struct {
  Arena arena;
  const hier_kernel *kernel;
  const Access *access;
  const Overrun *overrun;
  bool is_of_earlier_run;
} FaultReport;

static hier_status word_fault(void *context) {
  FaultReport *report = context;
  Diagnostics diagnostics = {.arena = &report->arena};
  access_report(report->access, report->overrun, &diagnostics);
  if (report->is_of_earlier_run)
    diagnostics_help(&diagnostics, "this happened in an earlier run, which was not waited for");
  return handle_fail(report->kernel, HIER_ERROR_BOUNDS, &diagnostics);
}

// Succeeds if there is no access.
static hier_status report_fault(FaultReport report) {
  if (!report.access) return HIER_OK;
  hier_status status = failure_guard(&report.arena, word_fault, &report);
  arena_free(&report.arena);
  return status;
}

static hier_status report_after_wait(const hier_kernel *kernel, const Access *fault) {
  return report_fault((FaultReport){.kernel = kernel, .access = fault});
}

static hier_status report_after_run(const hier_call *call, const Access *fault) {
  bool has_waited = call->invocation.staging.has_host_arrays;
  return report_fault(
      (FaultReport){.kernel = call->kernel, .access = fault, .is_of_earlier_run = !has_waited});
}

// ---- The interpreter ----

typedef struct {
  Arena arena;
  const hier_call *call;
} Interpretation;

static bool pass_progress_on(void *context, double fraction) {
  const hier_kernel *kernel = context;
  return kernel->progress(kernel->progress_context, "interpreting", fraction);
}

static hier_status interpret_guarded(void *context) {
  Interpretation *interpretation = context;
  const hier_call *call = interpretation->call;
  Diagnostics diagnostics = {.arena = &interpretation->arena};
  InterpProgress progress = {call->kernel->progress ? pass_progress_on : NULL, call->kernel};
  InterpStatus status =
      interp_run(call->binding.program, &call->binding.arguments, progress, &diagnostics);
  return handle_fail_interpreting(call->kernel, status, &diagnostics);
}

static hier_status interpret(const hier_call *call) {
  Interpretation interpretation = {.call = call};
  hier_status status = failure_guard(&interpretation.arena, interpret_guarded, &interpretation);
  arena_free(&interpretation.arena);
  return status;
}

// ---- Resolving ----

static const char *name_a_device_array(const Binding *binding) {
  for (int i = 0; i < binding->program->signature_array_count; i++)
    if (binding->kinds[i] == HIER_DEVICE_ARRAY) return binding->program->arrays.items[i]->name;
  return NULL;
}

static hier_status find_gpu_of_arrays(const Binding *binding, int *ordinal) {
  const Array *witness = NULL;
  for (int i = 0; i < binding->program->signature_array_count; i++) {
    const Array *array = binding->program->arrays.items[i];
    const View *view = &binding->arguments.views[i];
    if (binding->kinds[i] != HIER_DEVICE_ARRAY || view_count(view, array->rank) == 0) continue;
    int owner = ANY_GPU;
    TRY(gpu_find_owner(view->data, array->name, &owner));
    if (owner == ANY_GPU) continue;
    if (witness && owner != *ordinal)
      return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is on GPU %d, but '%s' is on GPU %d", witness->name,
                  *ordinal, array->name, owner);
    witness = array;
    *ordinal = owner;
  }
  return HIER_OK;
}

// On failure the call keeps the variant that it had.
static hier_status choose_variant(hier_call *call, const Target *device) {
  Invocation *invocation = &call->invocation;
  const Variant *variant = NULL;
  const Binary *binary = NULL;
  Overrun overrun;
  TRY(variants_get(call->kernel, device, invocation->arguments, &variant));
  const BoundsTest *test = launch_list_find_overrun(variant->list, invocation->arguments, &overrun);
  if (test)
    return report_fault(
        (FaultReport){.kernel = call->kernel, .access = &test->access, .overrun = &overrun});
  TRY(variants_get_binary(call->kernel, variant, &binary));
  call->variant = variant;
  invocation->list = variant->list;
  invocation->binary = binary;
  return HIER_OK;
}

// A stream may have only a part of its GPU, as in a green context. Plans with ever smaller clusters
// are tried until one fits in `gpu`, which is the stream's context.
static hier_status fit_clusters(hier_call *call, const Gpu *gpu, void *stream) {
  while (call->variant->largest_cluster > 1) {
    Invocation there = call->invocation;
    there.gpu = *gpu;
    bool fits = false;
    TRY(executor_fits_clusters(&call->kernel->executor, &there, stream, &fits));
    if (fits) break;
    TRY(choose_variant(call,
                       gpu_target_below_cluster(gpu->ordinal, call->variant->largest_cluster)));
  }
  call->fitted_stream = stream;
  return HIER_OK;
}

static hier_status resolve_on_gpu(hier_call *call, void *stream) {
  const Binding *binding = &call->binding;
  Invocation *invocation = &call->invocation;
  int ordinal = ANY_GPU;
  const Target *device = NULL;
  TRY(find_gpu_of_arrays(binding, &ordinal));
  TRY(gpu_choose(stream, ordinal, &invocation->gpu));
  TRY(gpu_target(invocation->gpu.ordinal, &device));
  for (int i = 0; i < binding->program->signature_array_count; i++)
    if (binding->kinds[i] == HIER_HOST_ARRAY)
      staging_add(&invocation->staging, &call->arena, binding->program->arrays.items[i],
                  &binding->arguments.views[i]);

  invocation->arguments = &binding->arguments;
  TRY(choose_variant(call, device));
  return fit_clusters(call, &invocation->gpu, stream);
}

static bool is_interpreted(const hier_kernel *kernel) {
  return kernel->device == HIER_DEVICE_CPU ||
         (kernel->device == HIER_DEVICE_AUTO && hier_gpu_ready() == HIER_ERROR_NO_GPU);
}

typedef struct {
  hier_call *call;
  const hier_arg *args;
  size_t count;
  void *stream;
} Request;

static hier_status resolve(const Request *request) {
  hier_call *call = request->call;
  const Unit *unit = NULL;
  TRY(handle_unit(call->kernel, &unit));
  TRY(binding_create(&call->arena, unit->program, request->args, request->count, &call->binding));
  TRY(binding_check_call(&call->binding));
  const char *on_device = name_a_device_array(&call->binding);
  if (on_device && call->kernel->device == HIER_DEVICE_CPU)
    return FAIL(HIER_ERROR_USAGE, "'%s' is a device array, but the interpreter takes host arrays",
                on_device);
  return on_device || !is_interpreted(call->kernel) ? resolve_on_gpu(call, request->stream)
                                                    : HIER_OK;
}

// ---- Running at once ----

static hier_status run(void *context) {
  const Request *request = context;
  hier_call *call = request->call;
  TRY(resolve(request));
  if (!call->variant) return interpret(call);
  const Access *fault = NULL;
  TRY(executor_run(&call->kernel->executor, &call->arena, &call->invocation, request->stream,
                   &fault));
  return report_after_run(call, fault);
}

hier_status hier_run(hier_kernel *kernel, const hier_arg *args, size_t count, void *stream) {
  alignas(max_align_t) char first_block[STACK_ARENA_BYTES] = {0};
  hier_call call = {.arena = {.next = first_block, .room = sizeof first_block}, .kernel = kernel};
  hier_status status = failure_guard(&call.arena, run, &(Request){&call, args, count, stream});
  arena_free(&call.arena);
  return status;
}

hier_status hier_wait(hier_kernel *kernel, void *stream) {
  REQUIRE(kernel);
  if (!kernel->variants && is_interpreted(kernel)) return HIER_OK;
  const Access *fault = NULL;
  TRY(executor_wait(&kernel->executor, stream, &fault));
  return report_after_wait(kernel, fault);
}

hier_status hier_finish(hier_kernel *kernel) {
  REQUIRE(kernel);
  if (!kernel->executor.residences) return HIER_OK;
  const Access *fault = NULL;
  TRY(executor_finish(&kernel->executor, &fault));
  return report_after_wait(kernel, fault);
}

// ---- Prepared calls ----

static hier_status equip(hier_call *call) {
  if (call->prepared) prepared_free(call->prepared);
  call->prepared = NULL;
  call->prepared_variant = NULL;
  TRY(executor_prepare(&call->kernel->executor, &call->arena, &call->invocation, &call->prepared));
  call->prepared_variant = call->variant;
  return HIER_OK;
}

static hier_status prepare(void *context) {
  const Request *request = context;
  TRY(resolve(request));
  return request->call->variant ? equip(request->call) : HIER_OK;
}

static bool suits_stream(const hier_call *call, void *stream) {
  return call->variant == call->prepared_variant &&
         (call->variant->largest_cluster == 1 || stream == call->fitted_stream ||
          gpu_stream_is_default(stream));
}

static hier_status move_to_stream(void *context) {
  const Request *request = context;
  hier_call *call = request->call;
  Gpu gpu;
  TRY(gpu_choose(request->stream, call->invocation.gpu.ordinal, &gpu));
  TRY(fit_clusters(call, &gpu, request->stream));
  return call->variant == call->prepared_variant ? HIER_OK : equip(call);
}

hier_status hier_prepare(hier_kernel *kernel, const hier_arg *args, size_t count,
                         hier_call **call) {
  REQUIRE(call);
  hier_call *made = *call = calloc(1, sizeof *made);
  if (!made) return FAIL_OUT_OF_MEMORY();
  made->kernel = kernel;
  hier_status status = failure_guard(&made->arena, prepare, &(Request){made, args, count, NULL});
  if (status == HIER_OK) return HIER_OK;
  hier_call_free(made);
  *call = NULL;
  return status;
}

hier_status hier_call_run(hier_call *call, void *stream) {
  REQUIRE(call);
  if (!call->variant) return interpret(call);
  if (!suits_stream(call, stream))
    TRY(failure_guard(&call->arena, move_to_stream, &(Request){.call = call, .stream = stream}));
  const Access *fault = NULL;
  TRY(prepared_run(call->prepared, stream, &fault));
  return report_after_run(call, fault);
}

hier_status hier_call_wait(hier_call *call, void *stream) {
  REQUIRE(call);
  if (!call->prepared) return HIER_OK;
  const Access *fault = NULL;
  TRY(prepared_wait(call->prepared, stream, &fault));
  return report_after_wait(call->kernel, fault);
}

void hier_call_free(hier_call *call) {
  if (!call) return;
  if (call->prepared) prepared_free(call->prepared);
  arena_free(&call->arena);
  free(call);
}
