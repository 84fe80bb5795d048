// How long work tells its caller how far it is, and learns whether to go on.
#ifndef BASE_PROGRESS_H
#define BASE_PROGRESS_H

#include <stdbool.h>

typedef struct {
  bool (*report)(void *context, double fraction); // or null; it returns false to stop the work
  void *context;
} Progress;

#endif
