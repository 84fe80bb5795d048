// What a call changes on the GPU besides its outputs, and so cannot share with a call that may run
// at the same time: scratch memory, and modules whose constants it sets.
#ifndef RUNTIME_WORKSPACE_H
#define RUNTIME_WORKSPACE_H

#include "runtime/graphs.h"
#include "runtime/modules.h"

typedef struct Workspace Workspace;
struct Workspace {
  CUdeviceptr memory;
  size_t bytes;
  Modules modules;
  GraphCount graphs;
  Workspace *outgrown; // holds only the memory that this had before, which may still be in use
  // The rest is for those in a pool.
  Workspace *next;
  bool is_taken;   // by a thread that is queueing work
  CUstream stream; // the last to use it
  unsigned long long stream_id;
  CUevent done;     // follows that use
  uint64_t capture; // the graph capture that it belongs to, or 0
};

// A prepared call has a workspace of its own, which starts as a calloc()'s zeros.
void workspace_free(Workspace *workspace, bool context_lives);
// Gives it at least `bytes`. Its old memory stays good until workspace_free_outgrown(), and after
// that for as long as a graph may need it.
hier_status workspace_reserve(Workspace *workspace, size_t bytes);
void workspace_free_outgrown(Workspace *workspace);

// Other runs borrow from a pool. All zeros is an empty one. Its owner provides the locking, and
// makes the context current.
typedef struct {
  Workspace *first;
} WorkspacePool;

// Finds or makes a workspace of at least `bytes` that work queued next on `stream` may use.
hier_status workspace_take(WorkspacePool *pool, size_t bytes, CUstream stream, uint64_t capture,
                           Workspace **workspace);

// Call it once that work is queued. `is_finished` says that the stream has been waited for too.
void workspace_return(Workspace *workspace, bool is_finished);

// Takes over the workspace of a freed call, whose own runs have finished. It is never lent.
void workspace_pool_adopt(WorkspacePool *pool, Workspace *workspace);

// Hands back a workspace that was kept for graphs and is now in none, or null.
Workspace *workspace_pool_remove_unused(WorkspacePool *pool);
bool workspace_pool_is_in_a_graph(const WorkspacePool *pool);

void workspace_pool_free(WorkspacePool *pool, bool context_lives);

#endif
