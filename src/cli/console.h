// What hierc says on standard error: errors, notes and progress. Colour and progress appear only on
// a terminal.
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include "base/text.h"
#include "hierrt.h"

typedef enum {
  EXIT_FAULT = 1, // in the program, the data, the device or a check
  EXIT_USAGE = 2,
} ExitStatus;

bool console_has_colour(void);

// Shows the library's words on the source, which carry their own places, labels and colours.
void console_show(const char *messages);

void console_note(const char *format, ...) PRINTF_LIKE(1);

// Says what went wrong and exits. What follows a newline in `format` is shown as advice.
_Noreturn void console_fail(ExitStatus status, const char *format, ...) PRINTF_LIKE(2);

// If `status` is a failure, shows the library's message, then `advice` unless it is null, and
// exits.
void console_require(hier_status status, const char *advice);

// Redraws the line that shows how far some long work has come, or erases it.
void console_progress(const char *activity, double fraction);
void console_end_progress(void);

#endif
