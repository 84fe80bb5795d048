// A pool lends a stream the workspace that it had last time, since a stream's work runs in order.
// Failing that it lends one whose last user has finished, and only then makes another. So a pool
// holds as many workspaces as there have been runs in flight on different streams, and a loop of
// runs allocates nothing. A graph may be replayed at any time on any stream, so a capture gets
// workspaces that are lent to no other, and last as long as its graph.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/workspace.h"

#include <stdlib.h>

#include "base/integer.h"

// Copies of large host arrays are given back at once. Allocating costs about as much as copying a
// few megabytes, so above this size it is lost in the time of the copy.
enum { MOST_BYTES_KEPT_IDLE = 64 << 20 };

static void free_memory(Workspace *workspace) {
  driver_free(workspace->memory);
  workspace->memory = 0;
  workspace->bytes = 0;
}

void workspace_free(Workspace *workspace, bool context_lives) {
  if (workspace->outgrown) workspace_free(workspace->outgrown, context_lives);
  modules_free(&workspace->modules, context_lives);
  if (context_lives) free_memory(workspace);
  if (context_lives && workspace->done) driver()->EventDestroy(workspace->done);
  free(workspace);
}

// It takes up to an eighth more than it is asked, so that sizes which creep up seldom reallocate.
static hier_status allocate_generously(Workspace *workspace, size_t bytes) {
  CUdeviceptr memory = 0;
  int64_t granule = int_max(int_floor_power_of_two((int64_t)bytes) / 8, 4096);
  size_t generous = (size_t)int_round_up((int64_t)bytes, granule);
  if (driver()->MemAlloc(&memory, generous) == CUDA_SUCCESS)
    bytes = generous;
  else
    TRY(driver_allocate(bytes, &memory));
  workspace->memory = memory;
  workspace->bytes = bytes;
  return HIER_OK;
}

hier_status workspace_reserve(Workspace *workspace, size_t bytes) {
  if (bytes <= workspace->bytes) return HIER_OK;
  if (!workspace->memory) {
    TRY(driver_allocate(bytes, &workspace->memory));
    workspace->bytes = bytes;
    return HIER_OK;
  }
  Workspace *old = calloc(1, sizeof *old);
  if (!old) return FAIL_OUT_OF_MEMORY();
  old->memory = workspace->memory;
  old->outgrown = workspace->outgrown;
  CUstreamCaptureMode mode = driver_relax_capture();
  hier_status status = allocate_generously(workspace, bytes);
  driver_restore_capture(mode);
  if (status == HIER_OK)
    workspace->outgrown = old;
  else
    free(old);
  return status;
}

void workspace_free_outgrown(Workspace *workspace) {
  if (!workspace->outgrown || workspace->graphs.alive) return;
  workspace_free(workspace->outgrown, true);
  workspace->outgrown = NULL;
}

void workspace_pool_free(WorkspacePool *pool, bool context_lives) {
  while (pool->first) {
    Workspace *workspace = pool->first;
    pool->first = workspace->next;
    workspace_free(workspace, context_lives);
  }
}

static void add(WorkspacePool *pool, Workspace *workspace, uint64_t capture) {
  workspace->capture = capture;
  workspace->next = pool->first;
  pool->first = workspace;
}

// No capture has this id, so none borrows it.
void workspace_pool_adopt(WorkspacePool *pool, Workspace *workspace) {
  add(pool, workspace, UINT64_MAX);
}

Workspace *workspace_pool_remove_unused(WorkspacePool *pool) {
  for (Workspace **link = &pool->first; *link; link = &(*link)->next) {
    Workspace *workspace = *link;
    if (!workspace->capture || workspace->is_taken || workspace->graphs.alive) continue;
    *link = workspace->next;
    return workspace;
  }
  return NULL;
}

bool workspace_pool_is_in_a_graph(const WorkspacePool *pool) {
  const Workspace *at = pool->first;
  while (at && !at->graphs.alive) at = at->next;
  return at != NULL;
}

static Workspace *find(const WorkspacePool *pool, size_t bytes, CUstream stream, uint64_t capture) {
  for (Workspace *at = pool->first; at; at = at->next)
    if (!at->is_taken && at->stream == stream && at->capture == capture &&
        (!capture || at->bytes >= bytes))
      return at;
  for (Workspace *at = pool->first; at && !capture; at = at->next)
    if (!at->is_taken && !at->capture &&
        (!at->done || driver()->EventQuery(at->done) == CUDA_SUCCESS))
      return at;
  return NULL;
}

static hier_status grow(Workspace *workspace, size_t bytes) {
  if (workspace->done) TRY(DRIVER(EventSynchronize, workspace->done));
  free_memory(workspace);
  return allocate_generously(workspace, bytes);
}

// Equal handles need not be one stream: a destroyed stream's may be reused, and every thread has
// its own CU_STREAM_PER_THREAD. Equal ids are, and spare the host the call that waits.
static hier_status follow_last_use(Workspace *workspace, CUstream stream) {
  CUevent event = workspace->done;
  unsigned long long id = 0;
  TRY(DRIVER(StreamGetId, stream, &id));
  bool is_same = id == workspace->stream_id && stream != CU_STREAM_PER_THREAD;
  if (event && !is_same) TRY(DRIVER(StreamWaitEvent, stream, event, 0));
  if (!event) TRY(DRIVER(EventCreate, &event, CU_EVENT_DISABLE_TIMING));
  workspace->done = event;
  workspace->stream_id = id;
  return HIER_OK;
}

hier_status workspace_take(WorkspacePool *pool, size_t bytes, CUstream stream, uint64_t capture,
                           Workspace **workspace) {
  Workspace *found = find(pool, bytes, stream, capture);
  if (!found) {
    found = calloc(1, sizeof *found);
    if (!found) return FAIL_OUT_OF_MEMORY();
    add(pool, found, capture);
  }
  if (found->bytes < bytes) TRY(grow(found, bytes));
  if (!capture) TRY(follow_last_use(found, stream));
  found->stream = stream;
  found->is_taken = true;
  *workspace = found;
  return HIER_OK;
}

void workspace_return(Workspace *workspace, bool is_finished) {
  workspace->is_taken = false;
  if (workspace->capture) return;
  if (is_finished) {
    if (workspace->bytes > MOST_BYTES_KEPT_IDLE) free_memory(workspace);
  } else if (driver()->EventRecord(workspace->done, workspace->stream) != CUDA_SUCCESS) {
    driver()->StreamSynchronize(workspace->stream);
  }
}

#endif
