// A pair of events, made on first use and recorded again for each measurement.
#include "runtime/stopwatch.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/driver.h"

static hier_status record(void **slot) {
  CUevent event = *slot;
  if (!event) TRY(DRIVER(EventCreate, &event, CU_EVENT_DEFAULT));
  *slot = event;
  return DRIVER(EventRecord, event, NULL);
}

hier_status stopwatch_start(Stopwatch *stopwatch) { return record(&stopwatch->start); }

hier_status stopwatch_stop(Stopwatch *stopwatch, double *seconds) {
  float milliseconds = 0;
  TRY(record(&stopwatch->end));
  TRY(DRIVER(EventSynchronize, stopwatch->end));
  TRY(DRIVER(EventElapsedTime, &milliseconds, stopwatch->start, stopwatch->end));
  *seconds = milliseconds * 1e-3;
  return HIER_OK;
}

void stopwatch_free(Stopwatch *stopwatch) {
  if (stopwatch->start) driver()->EventDestroy(stopwatch->start);
  if (stopwatch->end) driver()->EventDestroy(stopwatch->end);
}

#endif
