// What one kernel keeps in one context. It outlives the kernel while any graph has captured a run.
#ifndef RUNTIME_RESIDENCE_H
#define RUNTIME_RESIDENCE_H

#include "runtime/executor.h"
#include "runtime/faults.h"
#include "runtime/repeat.h"
#include "runtime/workspace.h"

// Its executor's lock guards it. Faults that no stream or call can claim, which are those of graphs
// and of freed calls, have the residence's own address as their reader.
struct Residence {
  Residence *next;
  Gpu gpu;
  Modules modules;
  WorkspacePool workspaces;
  FaultTable faults;
  GraphCount graphs;
  LoopTester loop_tester;
  // A run came here on a default stream because of its arrays, while the thread's context was
  // another or none. So waiting for a default stream must come here too.
  _Atomic bool has_visitors;
};

// Finds or adds the executor's residence in a context.
hier_status residence_get(Executor *executor, const Gpu *gpu, Residence **residence);

// Frees the workspaces that were kept only for graphs which have gone since.
void residence_sweep(Residence *residence, bool context_lives);

#endif
