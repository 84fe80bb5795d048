// Running a kernel. A call is resolved first: its arguments are bound, its GPU and variant chosen,
// and its subscripts tested. hier_run() then hands it to the executor or the interpreter at once,
// and hier_prepare() keeps it. An update resolves a second call beside the first, which replaces it
// only once nothing more can fail.
#include <stdalign.h>
#include <stdlib.h>

#include "api/binding.h"
#include "api/variants.h"
#include "ir/view.h"

// Enough for a call with a dozen arrays and a few launches, so that it needs no malloc().
enum { FIRST_BLOCK_BYTES = 6 << 10 };

typedef struct {
  Arena arena;
  hier_kernel *kernel;
  Binding binding;
  Arguments on_gpu;       // the binding's, but the views of host arrays are those of their copies
  const Variant *variant; // null if the interpreter runs it
  Invocation invocation;
  void *fitted_stream; // the last one that was found to hold the variant's clusters
  alignas(max_align_t) char first_block[FIRST_BLOCK_BYTES];
} Call;

struct hier_call {
  Call *current, *spare, room[2];
  Prepared *prepared;              // in the arena of the current call
  const Variant *prepared_variant; // which is replaced if a stream needs smaller clusters
};

// `call` is all zeros, or was begun before.
static void begin_call(Call *call, hier_kernel *kernel) {
  Arena *arena = &call->arena;
  if (arena->next)
    memset(call->first_block, 0, FIRST_BLOCK_BYTES - (arena->blocks ? 0 : arena->room));
  arena_free(arena);
  memset(call, 0, offsetof(Call, first_block));
  *arena = (Arena){.next = call->first_block, .room = FIRST_BLOCK_BYTES};
  call->kernel = kernel;
}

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

static hier_status report_after_run(const Call *call, const Access *fault) {
  bool has_waited = call->invocation.staging.has_host_arrays;
  return report_fault(
      (FaultReport){.kernel = call->kernel, .access = fault, .is_of_earlier_run = !has_waited});
}

// ---- The interpreter ----

typedef struct {
  Arena arena;
  const Call *call;
} Interpretation;

static bool pass_progress_on(void *context, double fraction) {
  const hier_kernel *kernel = context;
  return kernel->progress(kernel->progress_context, "interpreting", fraction);
}

static hier_status interpret_guarded(void *context) {
  Interpretation *interpretation = context;
  const Call *call = interpretation->call;
  Diagnostics diagnostics = {.arena = &interpretation->arena};
  Progress progress = {call->kernel->progress ? pass_progress_on : NULL, call->kernel};
  InterpStatus status =
      interp_run(call->binding.program, &call->binding.arguments, progress, &diagnostics);
  return handle_fail_interpreting(call->kernel, status, &diagnostics);
}

static hier_status interpret(const Call *call) {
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

// ANY_GPU unless the array has elements in the memory of one.
static hier_status find_gpu_of_array(const Binding *binding, const Array *array, int *ordinal) {
  const View *view = &binding->arguments.views[array->id];
  *ordinal = ANY_GPU;
  if (binding->kinds[array->id] != HIER_DEVICE_ARRAY || view_count(view, array->rank) == 0)
    return HIER_OK;
  return gpu_find_owner(view->data, array->name, ordinal);
}

static hier_status find_gpu_of_arrays(const Binding *binding, int *ordinal) {
  const Array *witness = NULL;
  for (int i = 0; i < binding->program->signature_array_count; i++) {
    const Array *array = binding->program->arrays.items[i];
    int owner = ANY_GPU;
    TRY(find_gpu_of_array(binding, array, &owner));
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
static hier_status choose_variant(Call *call, const Target *device) {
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
static hier_status fit_clusters(Call *call, const Gpu *gpu, void *stream) {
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

static void stage_host_arrays(Call *call) {
  const Binding *binding = &call->binding;
  Staging *staging = &call->invocation.staging;
  int count = binding->program->signature_array_count;
  call->on_gpu = binding->arguments;
  call->invocation.arguments = &call->on_gpu;
  for (int i = 0; i < count; i++) {
    if (binding->kinds[i] != HIER_HOST_ARRAY) continue;
    if (!staging->has_host_arrays)
      call->on_gpu.views =
          arena_copy(&call->arena, call->on_gpu.views, (size_t)count, sizeof(View));
    staging_add(staging, &call->arena, binding->program->arrays.items[i], &call->on_gpu.views[i]);
  }
}

static hier_status resolve_on_gpu(Call *call, void *stream) {
  Invocation *invocation = &call->invocation;
  int ordinal = ANY_GPU;
  const Target *device = NULL;
  TRY(find_gpu_of_arrays(&call->binding, &ordinal));
  TRY(gpu_choose(stream, ordinal, &invocation->gpu));
  TRY(gpu_target(invocation->gpu.ordinal, &device));
  stage_host_arrays(call);
  TRY(choose_variant(call, device));
  return fit_clusters(call, &invocation->gpu, stream);
}

static bool is_interpreted(const hier_kernel *kernel) {
  return kernel->device == HIER_DEVICE_CPU ||
         (kernel->device == HIER_DEVICE_AUTO && hier_gpu_ready() == HIER_ERROR_NO_GPU);
}

typedef struct {
  Call *call;
  const hier_arg *args;
  size_t count;
  void *stream;
  hier_call *owner; // of a prepared call
} Request;

static hier_status resolve(const Request *request) {
  Call *call = request->call;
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
  Call *call = request->call;
  TRY(resolve(request));
  if (!call->variant) return interpret(call);
  const Access *fault = NULL;
  TRY(executor_run(&call->kernel->executor, &call->arena, &call->invocation, request->stream,
                   &fault));
  return report_after_run(call, fault);
}

hier_status hier_run(hier_kernel *kernel, const hier_arg *args, size_t count, void *stream) {
  Call call = {0};
  begin_call(&call, kernel);
  hier_status status =
      failure_guard(&call.arena, run, &(Request){&call, args, count, stream, NULL});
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

static hier_status equip(hier_call *owner, Call *call) {
  if (owner->prepared)
    TRY(prepared_replace(&owner->prepared, &call->arena, &call->invocation));
  else
    TRY(executor_prepare(&call->kernel->executor, &call->arena, &call->invocation,
                         &owner->prepared));
  owner->prepared_variant = call->variant;
  return HIER_OK;
}

static hier_status prepare(void *context) {
  const Request *request = context;
  TRY(resolve(request));
  return request->call->variant ? equip(request->owner, request->call) : HIER_OK;
}

hier_status hier_prepare(hier_kernel *kernel, const hier_arg *args, size_t count,
                         hier_call **call) {
  REQUIRE(call);
  hier_call *made = *call = calloc(1, sizeof *made);
  if (!made) return FAIL_OUT_OF_MEMORY();
  made->current = &made->room[0];
  made->spare = &made->room[1];
  begin_call(made->current, kernel);
  hier_status status = failure_guard(&made->current->arena, prepare,
                                     &(Request){made->current, args, count, NULL, made});
  if (status == HIER_OK) return HIER_OK;
  hier_call_free(made);
  *call = NULL;
  return status;
}

// Arrays often only trade places.
static bool has_array_at(const Binding *binding, const void *data) {
  for (int i = 0; i < binding->program->signature_array_count; i++) {
    const View *view = &binding->arguments.views[i];
    if (view->data == data && binding->kinds[i] == HIER_DEVICE_ARRAY &&
        view_count(view, binding->program->arrays.items[i]->rank))
      return true;
  }
  return false;
}

static hier_status check_same_gpu(const Call *call, const Call *old) {
  const Program *program = call->binding.program;
  int ordinal = old->invocation.gpu.ordinal;
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    if (has_array_at(&old->binding, call->binding.arguments.views[i].data)) continue;
    int owner = ANY_GPU;
    TRY(find_gpu_of_array(&call->binding, array, &owner));
    if (owner != ANY_GPU && owner != ordinal)
      return FAIL(HIER_ERROR_ARGUMENTS, "the call was prepared on GPU %d, but '%s' is on GPU %d",
                  ordinal, array->name, owner);
  }
  return HIER_OK;
}

static hier_status resolve_like(Call *call, const Call *old, Changes changes) {
  TRY(check_same_gpu(call, old));
  call->invocation.gpu = old->invocation.gpu;
  call->fitted_stream = old->fitted_stream;
  call->variant = old->variant;
  call->invocation.list = old->invocation.list;
  call->invocation.binary = old->invocation.binary;
  stage_host_arrays(call);
  if (!changes.in_sizes && !changes.in_layout) return HIER_OK;
  TRY(choose_variant(call, old->variant->device));
  return call->variant == old->variant ? HIER_OK : fit_clusters(call, &call->invocation.gpu, NULL);
}

static hier_status update(void *context) {
  const Request *request = context;
  hier_call *owner = request->owner;
  Call *call = request->call, *old = owner->current;
  Changes changes;
  TRY(binding_amend(&call->arena, &old->binding, request->args, request->count, &call->binding,
                    &changes));
  if (!changes.in_sizes && !changes.in_layout && !changes.in_addresses) return HIER_OK;
  TRY(binding_check_call(&call->binding));
  if (old->variant) {
    TRY(resolve_like(call, old, changes));
    TRY(equip(owner, call));
  }
  owner->current = call;
  owner->spare = old;
  return HIER_OK;
}

hier_status hier_call_update(hier_call *call, const hier_arg *args, size_t count) {
  REQUIRE(call);
  begin_call(call->spare, call->current->kernel);
  return failure_guard(&call->spare->arena, update,
                       &(Request){call->spare, args, count, NULL, call});
}

static bool suits_stream(const hier_call *owner, void *stream) {
  const Call *call = owner->current;
  return call->variant == owner->prepared_variant &&
         (call->variant->largest_cluster == 1 || stream == call->fitted_stream ||
          gpu_stream_is_default(stream));
}

static hier_status move_to_stream(void *context) {
  const Request *request = context;
  Call *call = request->call;
  Gpu gpu;
  TRY(gpu_choose(request->stream, call->invocation.gpu.ordinal, &gpu));
  TRY(fit_clusters(call, &gpu, request->stream));
  return call->variant == request->owner->prepared_variant ? HIER_OK : equip(request->owner, call);
}

hier_status hier_call_run(hier_call *call, void *stream) {
  REQUIRE(call);
  Call *current = call->current;
  if (!current->variant) return interpret(current);
  if (!suits_stream(call, stream))
    TRY(failure_guard(&current->arena, move_to_stream,
                      &(Request){.call = current, .stream = stream, .owner = call}));
  const Access *fault = NULL;
  TRY(prepared_run(call->prepared, stream, &fault));
  return report_after_run(current, fault);
}

hier_status hier_call_wait(hier_call *call, void *stream) {
  REQUIRE(call);
  if (!call->prepared) return HIER_OK;
  const Access *fault = NULL;
  TRY(prepared_wait(call->prepared, stream, &fault));
  return report_after_wait(call->current->kernel, fault);
}

void hier_call_free(hier_call *call) {
  if (!call) return;
  if (call->prepared) prepared_free(call->prepared);
  arena_free(&call->current->arena);
  arena_free(&call->spare->arena);
  free(call);
}
