// One use of hierc, and the actions that run its kernel.
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/call.h"
#include "cli/files.h"

typedef struct {
  Arena *arena;
  Options options;
  hier_kernel *kernel;
  Text text;            // for -o or standard output
  FileWriteList arrays; // for --out
  bool has_failed;      // a comparison did not pass, so the text is written but the arrays are not
  bool is_wrong;        // and it was not merely inconclusive
} Session;

// Fails unless a GPU can be used, and selects the one that --device names.
void session_require_gpu(const Session *session);

void session_run(Session *session);
void session_check(Session *session);
// --bench and --tune.
void session_time(Session *session);

// Writes everything that the action produced.
void session_finish(Session *session);

// A hier_progress that shows on the terminal, and stops a search at an interrupt.
int session_show_progress(void *context, const char *activity, double fraction);

#endif
