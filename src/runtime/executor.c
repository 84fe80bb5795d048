// A call goes through three stages: it is equipped with a module, a workspace and a fault word; its
// commands are filled in; and they are issued. executor_run() does all three with borrowed
// equipment, and a prepared call does the first two once. The lock is held while equipping, never
// while launching or waiting for results. Arena memory is taken before anything else, so that
// running out of it never unwinds past a lock or a pushed context.
#include "runtime/executor.h"

#ifdef HIER_HAVE_CUDA
#include <stdlib.h>

#include "base/integer.h"
#include "runtime/commands.h"
#include "runtime/faults.h"
#include "runtime/workspace.h"

// More than any GPU holds, and small enough that sums and roundings of it cannot overflow.
#define MOST_WORKSPACE_BYTES (INT64_C(1) << 56)

// What an executor keeps in one context.
struct Residence {
  Residence *next;
  Gpu gpu;
  Modules modules;
  WorkspacePool workspaces;
  FaultTable faults;
  // A run came here on a default stream because of its arrays, while the thread's context was
  // another or none. So waiting for a default stream must come here too.
  _Atomic bool has_visitors;
};

struct Prepared {
  Executor *executor;
  Residence *residence;
  Invocation invocation;
  size_t scratch_bytes;
  Workspace own_workspace;
  CommandList commands;
  CommandInputs inputs;
};

// ---- Residences ----

static Residence *find_residence(Executor *executor, const Gpu *gpu) {
  Residence *residence = executor->residences;
  while (residence && residence->gpu.id != gpu->id) residence = residence->next;
  return residence;
}

static hier_status settle(Prepared *call) {
  Executor *executor = call->executor;
  call->residence = find_residence(executor, &call->invocation.gpu);
  if (call->residence) return HIER_OK;
  call->residence = calloc(1, sizeof(Residence));
  if (!call->residence) return FAIL_OUT_OF_MEMORY();
  call->residence->gpu = call->invocation.gpu;
  call->residence->next = executor->residences;
  executor->residences = call->residence;
  return HIER_OK;
}

void executor_free(Executor *executor) {
  while (executor->residences) {
    Residence *residence = executor->residences;
    executor->residences = residence->next;
    Cleaning cleaning = gpu_begin_cleaning(&residence->gpu);
    workspace_pool_free(&residence->workspaces, cleaning.context_lives);
    modules_free(&residence->modules, cleaning.context_lives);
    faults_free(&residence->faults, cleaning.context_lives);
    gpu_end_cleaning(cleaning);
    free(residence);
  }
}

// ---- Equipping ----

static hier_status begin(Prepared *call, Executor *executor, Arena *arena,
                         const Invocation *invocation) {
  const LaunchList *list = invocation->list;
  int64_t scratch = int_max(poly_evaluate(list->scratch_bytes, invocation->arguments), 0);
  if (scratch > MOST_WORKSPACE_BYTES || invocation->staging.bytes > MOST_WORKSPACE_BYTES)
    return FAIL(HIER_ERROR_MEMORY, "these sizes need more memory than any GPU has");
  *call = (Prepared){
      .executor = executor,
      .invocation = *invocation,
      .scratch_bytes = (size_t)int_round_up(scratch, SCRATCH_ALIGNMENT),
      .commands = commands_create(arena, &list->steps),
      .inputs = {.arguments = invocation->arguments},
  };
  return HIER_OK;
}

static size_t workspace_bytes(const Prepared *call) {
  return call->scratch_bytes + call->invocation.staging.bytes;
}

static hier_status equip(Prepared *call, Workspace *workspace, const void *reader) {
  const Invocation *invocation = &call->invocation;
  const LaunchList *list = invocation->list;
  Modules *modules = list->sets_constants ? &workspace->modules : &call->residence->modules;
  if (invocation->binary) TRY(modules_get(modules, invocation->binary, list, &call->inputs.module));
  if (list->fault_sites.count)
    TRY(faults_get_word(&call->residence->faults, reader, list, &call->inputs.fault));
  call->inputs.scratch = workspace->memory;
  staging_place(&invocation->staging, driver_pointer(workspace->memory + call->scratch_bytes));
  return HIER_OK;
}

static CUstreamCaptureMode lock(Executor *executor) {
  pthread_mutex_lock(&executor->lock);
  return driver_relax_capture();
}

static void unlock(Executor *executor, CUstreamCaptureMode mode) {
  driver_restore_capture(mode);
  pthread_mutex_unlock(&executor->lock);
}

// ---- Issuing ----

static hier_status issue_between_copies(const Prepared *call, CUstream stream) {
  const Staging *staging = &call->invocation.staging;
  for (int i = 0; i < staging->transfers.count; i++) {
    const Transfer *transfer = &staging->transfers.items[i];
    if (transfer->array->role == ARRAY_OUTPUT) continue;
    transfer_pack(transfer);
    TRY(DRIVER(MemcpyHtoDAsync, driver_address(transfer->device->data), transfer->packed,
               transfer->bytes, stream));
  }
  TRY(commands_issue(call->commands, &call->inputs, stream));
  for (int i = 0; i < staging->transfers.count; i++) {
    const Transfer *transfer = &staging->transfers.items[i];
    if (transfer->array->role == ARRAY_INPUT) continue;
    TRY(DRIVER(MemcpyDtoHAsync, transfer->packed, driver_address(transfer->device->data),
               transfer->bytes, stream));
  }
  return DRIVER(StreamSynchronize, stream);
}

static hier_status issue_with_host_arrays(const Prepared *call, CUstream stream) {
  uint64_t capture = 0;
  TRY(driver_find_capture(stream, &capture));
  if (capture)
    return FAIL(HIER_ERROR_USAGE, "a run on host arrays waits for its results, so it cannot be "
                                  "captured into a graph; pass device arrays");
  CUstreamCaptureMode mode = driver_relax_capture();
  hier_status status = issue_between_copies(call, stream);
  // Even after a failure, no copy may touch the caller's memory once the call has returned.
  if (status != HIER_OK) driver()->StreamSynchronize(stream);
  driver_restore_capture(mode);
  const Staging *staging = &call->invocation.staging;
  for (int i = 0; i < staging->transfers.count && status == HIER_OK; i++)
    if (staging->transfers.items[i].array->role != ARRAY_INPUT)
      transfer_unpack(&staging->transfers.items[i]);
  return status;
}

static const Access *take_fault(Executor *executor, Residence *residence, const void *reader) {
  pthread_mutex_lock(&executor->lock);
  const Access *fault = faults_take(&residence->faults, reader);
  pthread_mutex_unlock(&executor->lock);
  return fault;
}

static hier_status issue(const Prepared *call, CUstream stream, const void *reader,
                         const Access **fault) {
  if (!call->invocation.staging.has_host_arrays)
    return commands_issue(call->commands, &call->inputs, stream);
  TRY(issue_with_host_arrays(call, stream));
  *fault = take_fault(call->executor, call->residence, reader);
  return HIER_OK;
}

// ---- Runs with borrowed equipment ----

// A run's faults are read by whoever waits for its stream. A graph's stream is not known, so its
// faults are read by anyone who waits, and stand under the executor's own address.
static const void *reader_of(CUstream stream) {
  static _Thread_local char this_thread;
  if (stream == CU_STREAM_PER_THREAD) return &this_thread;
  return stream ? stream : CU_STREAM_LEGACY;
}

// A run on host arrays waits for itself, and must not take the faults of others on its stream.
static const void *reader_of_run(const Prepared *call, CUstream stream) {
  return call->invocation.staging.has_host_arrays ? call : reader_of(stream);
}

static hier_status borrow(Prepared *call, CUstream stream, uint64_t capture, Workspace **borrowed) {
  TRY(settle(call));
  if (!call->invocation.gpu.is_current && gpu_stream_is_default(stream))
    call->residence->has_visitors = true;
  if (workspace_bytes(call) || call->invocation.list->sets_constants)
    TRY(workspace_take(&call->residence->workspaces, workspace_bytes(call), stream, capture,
                       borrowed));
  return equip(call, *borrowed ? *borrowed : &call->own_workspace,
               capture ? call->executor : reader_of_run(call, stream));
}

static hier_status run_in_context(Prepared *call, CUstream stream, const Access **fault) {
  const LaunchList *list = call->invocation.list;
  uint64_t capture = 0;
  if (workspace_bytes(call) || list->sets_constants || list->fault_sites.count)
    TRY(driver_find_capture(stream, &capture));

  Workspace *borrowed = NULL;
  CUstreamCaptureMode mode = lock(call->executor);
  hier_status status = borrow(call, stream, capture, &borrowed);
  unlock(call->executor, mode);
  if (status == HIER_OK) status = commands_fill(call->commands, &call->inputs);
  if (status == HIER_OK) status = issue(call, stream, reader_of_run(call, stream), fault);
  bool has_waited = call->invocation.staging.has_host_arrays;
  if (borrowed || (has_waited && call->residence)) {
    mode = lock(call->executor);
    if (borrowed) workspace_return(borrowed, status == HIER_OK && has_waited);
    if (has_waited) faults_forget(&call->residence->faults, call);
    unlock(call->executor, mode);
  }
  return status;
}

hier_status executor_run(Executor *executor, Arena *arena, const Invocation *invocation,
                         void *stream, const Access **fault) {
  Prepared call;
  bool was_pushed = false;
  TRY(begin(&call, executor, arena, invocation));
  TRY(gpu_enter(&invocation->gpu, &was_pushed));
  hier_status status = run_in_context(&call, stream, fault);
  gpu_leave(was_pushed);
  return status;
}

static hier_status wait_in(const Gpu *gpu, CUstream stream) {
  bool was_pushed = false;
  TRY(gpu_enter(gpu, &was_pushed));
  hier_status status = driver_wait(stream);
  gpu_leave(was_pushed);
  return status;
}

hier_status executor_wait(Executor *executor, void *stream, const Access **fault) {
  Gpu gpu = {0};
  CUcontext current = NULL;
  bool is_default = gpu_stream_is_default(stream);
  TRY(driver_load());
  TRY(DRIVER(CtxGetCurrent, &current));
  if (current || !is_default) {
    TRY(gpu_choose(stream, ANY_GPU, &gpu));
    TRY(wait_in(&gpu, stream));
  }
  for (Residence *at = executor->residences; at; at = at->next) {
    if (!gpu.context || at->gpu.id != gpu.id) {
      if (!is_default || !at->has_visitors || !gpu_lives(&at->gpu)) continue;
      TRY(wait_in(&at->gpu, stream));
    }
    if (!*fault) *fault = take_fault(executor, at, reader_of(stream));
    if (!*fault) *fault = take_fault(executor, at, executor);
  }
  return HIER_OK;
}

// ---- Prepared calls ----

static hier_status equip_for_good(Prepared *call) {
  // Freeing memory is what waits for the call's last run, after which its fault word can be reused.
  size_t bytes = workspace_bytes(call);
  if (!bytes && call->invocation.list->fault_sites.count) bytes = 1;
  CUstreamCaptureMode mode = lock(call->executor);
  hier_status status = settle(call);
  if (status == HIER_OK && bytes) status = driver_allocate(bytes, &call->own_workspace.memory);
  if (status == HIER_OK) status = equip(call, &call->own_workspace, call);
  unlock(call->executor, mode);
  return status == HIER_OK ? commands_fill(call->commands, &call->inputs) : status;
}

hier_status executor_prepare(Executor *executor, Arena *arena, const Invocation *invocation,
                             Prepared **prepared) {
  Prepared *call = NEW(arena, Prepared);
  bool was_pushed = false;
  TRY(begin(call, executor, arena, invocation));
  TRY(gpu_enter(&invocation->gpu, &was_pushed));
  hier_status status = equip_for_good(call);
  gpu_leave(was_pushed);
  if (status == HIER_OK)
    *prepared = call;
  else
    prepared_free(call);
  return status;
}

hier_status prepared_run(Prepared *prepared, void *stream, const Access **fault) {
  bool was_pushed = false;
  TRY(gpu_enter(&prepared->invocation.gpu, &was_pushed));
  hier_status status = issue(prepared, stream, prepared, fault);
  gpu_leave(was_pushed);
  return status;
}

hier_status prepared_wait(Prepared *prepared, void *stream, const Access **fault) {
  TRY(wait_in(&prepared->invocation.gpu, stream));
  if (prepared->inputs.fault)
    *fault = take_fault(prepared->executor, prepared->residence, prepared);
  return HIER_OK;
}

void prepared_free(Prepared *prepared) {
  Workspace *workspace = &prepared->own_workspace;
  if (!workspace->memory && !workspace->modules.first) return;
  Cleaning cleaning = gpu_begin_cleaning(&prepared->invocation.gpu);
  workspace_free(workspace, cleaning.context_lives);
  gpu_end_cleaning(cleaning);
  // In a forked child the lock may be held by a thread that no longer exists.
  if (driver_is_forked()) return;
  pthread_mutex_lock(&prepared->executor->lock);
  faults_forget(&prepared->residence->faults, prepared);
  pthread_mutex_unlock(&prepared->executor->lock);
}

#endif
