// A CUDA graph goes on using the code and memory of the runs that it captured, and says nothing
// when it is replayed. So whatever a captured run uses counts the graphs that are still alive.
#ifndef RUNTIME_GRAPHS_H
#define RUNTIME_GRAPHS_H

#include "runtime/driver.h"

// All zeros if the stream is not capturing.
typedef struct {
  uint64_t id;
  CUgraph graph; // null once the capture has been spoilt
} Capture;

hier_status graphs_find_capture(CUstream stream, Capture *capture);

// All zeros is none. The driver lowers `alive` from a thread of its own, once a graph and all its
// copies are destroyed and have finished running. Until it is 0, the count must not be freed.
typedef struct {
  _Atomic int alive;
  uint64_t latest_capture;
} GraphCount;

// Counts the graph, if there is one. The count's owner provides the locking.
void graphs_add(GraphCount *count, Capture capture);

#endif
