// The calling thread's last failure, as hier_error_message() gives it. Whoever finds a failure
// words it here once, and every function above passes on only the status.
#ifndef RUNTIME_FAILURE_H
#define RUNTIME_FAILURE_H

#include "base/text.h"
#include "hierrt.h"

// Records the message and gives `status`. The arguments may include the previous message.
#define FAIL(status, ...) (failure_record(__VA_ARGS__), (status))
#define FAIL_OUT_OF_MEMORY() (failure_record_out_of_memory(), HIER_ERROR_MEMORY)
#define FAIL_STOPPED() FAIL(HIER_ERROR_STOPPED, "the work was stopped")

// Returns from the calling function if `call` fails.
#define TRY(call)                                                                                  \
  do {                                                                                             \
    hier_status tried = (call);                                                                    \
    if (tried != HIER_OK) return tried;                                                            \
  } while (0)

void failure_record(const char *format, ...) PRINTF_LIKE(1);
void failure_record_out_of_memory(void);
const char *failure_message(void);

// Runs `work`, which allocates from `arena`, and makes a failure of running out of memory.
hier_status failure_guard(Arena *arena, hier_status (*work)(void *context), void *context);

#endif
