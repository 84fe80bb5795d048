// A loop that the GPU repeats by itself until it has ended, as a graph's conditional node.
#ifndef RUNTIME_REPEAT_H
#define RUNTIME_REPEAT_H

#include <stdbool.h>

#include "runtime/queue.h"

// The kernel that tells such a node whether to go on, in one context. All zeros is one that has not
// been loaded. Its owner provides the locking.
typedef struct {
  bool was_tried;
  CUmodule module;
  CUfunction function;
} LoopTester;

// Loads it the first time. Returns null where there are no such nodes, as before CUDA 12.4.
CUfunction loop_tester_get(LoopTester *tester);
void loop_tester_free(LoopTester *tester, bool context_lives);

typedef struct {
  CUfunction tester;
  CUdeviceptr progress; // the loop runs while this i64 is not LOOP_ENDED
  hier_status (*add_body)(Queue *body, const void *context);
  const void *context;
} Repetition;

// A stream that is not being captured gets a graph of its own. That is left in `*kept`, to serve
// the next time too, and the caller destroys it, which it may do while it runs.
hier_status repeat_on(Queue *queue, const Repetition *repetition, CUgraphExec *kept);

#endif
