// Times work on the current context's default stream, by the device's own clock.
#ifndef RUNTIME_STOPWATCH_H
#define RUNTIME_STOPWATCH_H

#include "runtime/failure.h"

// All zeros is a new one.
typedef struct {
  void *start, *end; // events
} Stopwatch;

hier_status stopwatch_start(Stopwatch *stopwatch);
// Waits for the work queued since the start.
hier_status stopwatch_stop(Stopwatch *stopwatch, double *seconds);
void stopwatch_free(Stopwatch *stopwatch);

#endif
