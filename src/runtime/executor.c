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
#include "runtime/residence.h"

// More than any GPU holds, and small enough that sums and roundings of it cannot overflow.
#define MOST_WORKSPACE_BYTES (INT64_C(1) << 56)

struct Prepared {
  Executor *executor;
  Residence *residence;
  Invocation invocation;
  size_t scratch_bytes;
  Workspace *workspace; // a prepared call's own, which is also its faults' reader; or borrowed
  FaultWord fault;
  CommandList commands;
  CommandInputs inputs;
  Replay replay;
  bool has_run;
  bool has_older_faults; // the words of other lists that it ran before it was replaced
};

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

static bool needs_workspace(const Prepared *call) {
  return workspace_bytes(call) || call->invocation.list->sets_constants;
}

static void place_in_workspace(Prepared *call) {
  call->inputs.scratch = call->workspace ? call->workspace->memory : 0;
  staging_place(&call->invocation.staging,
                driver_pointer(call->inputs.scratch + call->scratch_bytes));
}

static hier_status equip(Prepared *call, const void *reader) {
  const Invocation *invocation = &call->invocation;
  const LaunchList *list = invocation->list;
  Modules *modules = list->sets_constants ? &call->workspace->modules : &call->residence->modules;
  if (invocation->binary) TRY(modules_get(modules, invocation->binary, list, &call->inputs.module));
  if (list->fault_sites.count)
    TRY(faults_get_word(&call->residence->faults, reader, list, &call->fault));
  if (list->repeats_on_gpu)
    call->inputs.loop_tester = loop_tester_get(&call->residence->loop_tester);
  call->inputs.fault = call->fault.on_device;
  place_in_workspace(call);
  return HIER_OK;
}

static void keep_for_graph(const Prepared *call, Capture capture) {
  graphs_add(&call->residence->graphs, capture);
  if (call->workspace) graphs_add(&call->workspace->graphs, capture);
}

static CUstreamCaptureMode lock(Executor *executor) {
  pthread_mutex_lock(&executor->lock);
  return driver_relax_capture();
}

static void unlock(Executor *executor, CUstreamCaptureMode mode) {
  driver_restore_capture(mode);
  pthread_mutex_unlock(&executor->lock);
}

hier_status executor_fits_clusters(Executor *executor, const Invocation *invocation, void *stream,
                                   bool *fits) {
  Residence *residence = NULL;
  bool was_pushed = false;
  TRY(gpu_enter(&invocation->gpu, &was_pushed));
  CUstreamCaptureMode mode = lock(executor);
  hier_status status = residence_get(executor, &invocation->gpu, &residence);
  if (status == HIER_OK)
    status = modules_fit_clusters(&residence->modules, invocation->binary, invocation->list, stream,
                                  fits);
  unlock(executor, mode);
  gpu_leave(was_pushed);
  return status;
}

// ---- Issuing ----

static hier_status find_capture(const Prepared *call, CUstream stream, Capture *capture) {
  TRY(graphs_find_capture(stream, capture));
  if (!capture->id || !call->invocation.staging.has_host_arrays) return HIER_OK;
  return FAIL(HIER_ERROR_USAGE, "a run on host arrays waits for its results, so it cannot be "
                                "captured into a graph; pass device arrays");
}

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

// A run's faults are read by whoever uses its stream next.
static const void *reader_of(CUstream stream) {
  static _Thread_local char this_thread;
  if (stream == CU_STREAM_PER_THREAD) return &this_thread;
  return stream ? stream : CU_STREAM_LEGACY;
}

// A run on host arrays waits for itself, and must not take the faults of others on its stream.
static const void *reader_of_run(const Prepared *call, CUstream stream) {
  return call->invocation.staging.has_host_arrays ? call : reader_of(stream);
}

// A failure would end a capture, so a captured run is not told of earlier faults.
static const Access *peek_at_earlier_fault(const Prepared *call, CUstream stream, Capture capture) {
  const Residence *residence = call->residence;
  if (capture.id || call->invocation.staging.has_host_arrays) return NULL;
  const Access *fault = faults_peek(&residence->faults, reader_of(stream));
  return fault ? fault : faults_peek(&residence->faults, residence);
}

static hier_status borrow(Prepared *call, CUstream stream, Capture capture) {
  Residence *residence = NULL;
  TRY(residence_get(call->executor, &call->invocation.gpu, &residence));
  call->residence = residence;
  if (!call->invocation.gpu.is_current && gpu_stream_is_default(stream))
    residence->has_visitors = true;
  if (capture.id) residence_sweep(residence, true);
  if (needs_workspace(call))
    TRY(workspace_take(&residence->workspaces, workspace_bytes(call), stream, capture.id,
                       &call->workspace));
  keep_for_graph(call, capture);
  return equip(call, capture.id ? residence : reader_of_run(call, stream));
}

static hier_status run_in_context(Prepared *call, CUstream stream, const Access **fault) {
  Capture capture;
  TRY(find_capture(call, stream, &capture));
  CUstreamCaptureMode mode = lock(call->executor);
  hier_status status = borrow(call, stream, capture);
  if (status == HIER_OK) *fault = peek_at_earlier_fault(call, stream, capture);
  unlock(call->executor, mode);
  if (status == HIER_OK) status = commands_fill(call->commands, &call->inputs);
  if (status == HIER_OK) status = issue(call, stream, reader_of_run(call, stream), fault);
  commands_release(call->commands);
  bool has_waited = call->invocation.staging.has_host_arrays;
  if (call->workspace || (has_waited && call->residence)) {
    mode = lock(call->executor);
    if (call->workspace) workspace_return(call->workspace, status == HIER_OK && has_waited);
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

// ---- Waiting ----

static hier_status wait_unless_capturing(CUstream stream) {
  Capture capture;
  TRY(graphs_find_capture(stream, &capture));
  if (!capture.id) return driver_wait(stream);
  return FAIL(HIER_ERROR_USAGE, "the stream is being captured, so it cannot be waited for");
}

static hier_status wait_in(const Gpu *gpu, CUstream stream) {
  bool was_pushed = false;
  TRY(gpu_enter(gpu, &was_pushed));
  hier_status status = wait_unless_capturing(stream);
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
    const Access *own = take_fault(executor, at, reader_of(stream));
    const Access *unclaimed = take_fault(executor, at, at);
    if (!*fault) *fault = own ? own : unclaimed;
  }
  return HIER_OK;
}

hier_status executor_finish(Executor *executor, const Access **fault) {
  TRY(driver_load());
  for (Residence *at = executor->residences; at; at = at->next) {
    if (!gpu_lives(&at->gpu)) continue;
    gpu_drain(&at->gpu);
    const Access *taken = take_fault(executor, at, NULL);
    if (!*fault) *fault = taken;
  }
  return HIER_OK;
}

bool executor_can_fault(const Executor *executor) {
  for (const Residence *at = executor->residences; at; at = at->next)
    if (at->faults.first && gpu_lives(&at->gpu)) return true;
  return false;
}

// ---- Prepared calls ----

static hier_status equip_for_good(Prepared *call) {
  TRY(residence_get(call->executor, &call->invocation.gpu, &call->residence));
  call->workspace = calloc(1, sizeof *call->workspace);
  if (!call->workspace) return FAIL_OUT_OF_MEMORY();
  TRY(workspace_reserve(call->workspace, workspace_bytes(call)));
  return equip(call, call->workspace);
}

hier_status executor_prepare(Executor *executor, Arena *arena, const Invocation *invocation,
                             Prepared **prepared) {
  Prepared *call = NEW(arena, Prepared);
  bool was_pushed = false;
  TRY(begin(call, executor, arena, invocation));
  TRY(gpu_enter(&invocation->gpu, &was_pushed));
  CUstreamCaptureMode mode = lock(executor);
  hier_status status = equip_for_good(call);
  unlock(executor, mode);
  if (status == HIER_OK) status = commands_fill(call->commands, &call->inputs);
  gpu_leave(was_pushed);
  if (status == HIER_OK)
    *prepared = call;
  else
    prepared_free(call);
  return status;
}

static void release_graphs(Prepared *call) {
  commands_release(call->commands);
  replay_release(&call->replay);
}

static hier_status take_over(Prepared *call, const Prepared *old) {
  bool is_same_list = call->invocation.list == old->invocation.list;
  call->residence = old->residence;
  call->workspace = old->workspace;
  call->has_run = old->has_run;
  call->has_older_faults = old->has_older_faults || (!is_same_list && old->fault.on_host);
  TRY(workspace_reserve(call->workspace, workspace_bytes(call)));
  if (is_same_list) {
    call->fault = old->fault;
    call->inputs = old->inputs;
    call->inputs.arguments = call->invocation.arguments;
    place_in_workspace(call);
    return HIER_OK;
  }
  CUstreamCaptureMode mode = lock(call->executor);
  hier_status status = equip(call, call->workspace);
  unlock(call->executor, mode);
  return status;
}

hier_status prepared_replace(Prepared **prepared, Arena *arena, const Invocation *invocation) {
  Prepared *old = *prepared, *call = NEW(arena, Prepared);
  bool was_pushed = false;
  TRY(begin(call, old->executor, arena, invocation));
  TRY(gpu_enter(&invocation->gpu, &was_pushed));
  hier_status status = take_over(call, old);
  if (status == HIER_OK) status = commands_fill(call->commands, &call->inputs);
  if (status == HIER_OK) {
    release_graphs(old);
    workspace_free_outgrown(call->workspace);
    *prepared = call;
  }
  gpu_leave(was_pushed);
  return status;
}

static const Access *peek_at_own_fault(const Prepared *call) {
  if (!call->has_older_faults)
    return call->fault.on_host ? faults_read(call->fault, call->invocation.list) : NULL;
  pthread_mutex_lock(&call->executor->lock);
  const Access *fault = faults_peek(&call->residence->faults, call->workspace);
  pthread_mutex_unlock(&call->executor->lock);
  return fault;
}

static hier_status run_prepared_in_context(Prepared *call, CUstream stream, const Access **fault) {
  Capture capture;
  TRY(find_capture(call, stream, &capture));
  if (capture.id) {
    CUstreamCaptureMode mode = lock(call->executor);
    keep_for_graph(call, capture);
    unlock(call->executor, mode);
  } else {
    call->has_run = true;
    *fault = peek_at_own_fault(call);
  }
  if (capture.id || call->invocation.staging.has_host_arrays)
    return issue(call, stream, call->workspace, fault);
  return commands_replay(call->commands, &call->inputs, &call->replay, stream);
}

hier_status prepared_run(Prepared *prepared, void *stream, const Access **fault) {
  bool was_pushed = false;
  TRY(gpu_enter(&prepared->invocation.gpu, &was_pushed));
  hier_status status = run_prepared_in_context(prepared, stream, fault);
  gpu_leave(was_pushed);
  return status;
}

hier_status prepared_wait(Prepared *prepared, void *stream, const Access **fault) {
  TRY(wait_in(&prepared->invocation.gpu, stream));
  if (prepared->fault.on_host || prepared->has_older_faults)
    *fault = take_fault(prepared->executor, prepared->residence, prepared->workspace);
  return HIER_OK;
}

void prepared_free(Prepared *prepared) {
  const Gpu *gpu = &prepared->invocation.gpu;
  if (!prepared->workspace) return;
  // In a forked child the lock may be held by a thread that no longer exists.
  if (driver_is_forked()) {
    workspace_free(prepared->workspace, false);
    return;
  }
  if (prepared->has_run) gpu_drain(gpu);
  Cleaning cleaning = gpu_begin_cleaning(gpu);
  if (cleaning.context_lives) release_graphs(prepared);
  pthread_mutex_lock(&prepared->executor->lock);
  workspace_pool_adopt(&prepared->residence->workspaces, prepared->workspace);
  residence_sweep(prepared->residence, cleaning.context_lives);
  pthread_mutex_unlock(&prepared->executor->lock);
  gpu_end_cleaning(cleaning);
}

#endif
