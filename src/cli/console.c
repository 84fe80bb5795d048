// Messages may quote file names and the contents of files, so anything that a terminal would act on
// is shown as an escape instead.
#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"

enum { LONGEST_MESSAGE = 8192, BAR_WIDTH = 24 };

static const char RED[] = "\033[1;31m";
static const char CYAN[] = "\033[1;36m";
static const char GREEN[] = "\033[1;32m";

static bool is_terminal(void) {
  const char *terminal = getenv("TERM");
  return isatty(STDERR_FILENO) && !(terminal && text_equal(terminal, "dumb"));
}

bool console_has_colour(void) {
  const char *refusal = getenv("NO_COLOR");
  return is_terminal() && !(refusal && *refusal);
}

static void say(const char *prefix, const char *colour, const char *label, const char *message) {
  console_end_progress();
  if (console_has_colour())
    (void)fprintf(stderr, "%s%s%s:\033[0m ", prefix, colour, label);
  else
    (void)fprintf(stderr, "%s%s: ", prefix, label);
  for (size_t left = strlen(message); left > 0;) {
    Utf8Character character = utf8_decode(message, left);
    if (utf8_is_printable(character) || character.code == '\n')
      (void)fwrite(message, 1, (size_t)character.length, stderr);
    else
      (void)fprintf(stderr, "\\x%02x", (unsigned)character.code);
    message += character.length;
    left -= (size_t)character.length;
  }
  (void)fputc('\n', stderr);
}

void console_show(const char *messages) {
  if (!*messages) return;
  console_end_progress();
  (void)fprintf(stderr, "%s%s", messages, messages[strlen(messages) - 1] == '\n' ? "" : "\n");
}

void console_note(const char *format, ...) {
  char message[LONGEST_MESSAGE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  say("hierc: ", CYAN, "note", message);
}

void console_fail(ExitStatus status, const char *format, ...) {
  char message[LONGEST_MESSAGE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  char *advice = strchr(format, '\n') ? strrchr(message, '\n') : NULL;
  if (advice) *advice++ = '\0';
  say("hierc: ", RED, "error", message);
  if (advice) say("  ", GREEN, "help", advice);
  exit((int)status);
}

void console_require(hier_status status, const char *advice) {
  if (status == HIER_OK) return;
  const char *message = hier_error_message();
  if (strstr(message, "error: ") && strchr(message, '\n'))
    console_show(message);
  else
    say("hierc: ", RED, "error", message);
  if (advice) say("  ", GREEN, "help", advice);
  exit(status == HIER_ERROR_USAGE ? EXIT_USAGE : EXIT_FAULT);
}

void console_progress(const char *activity, double fraction) {
  if (!is_terminal()) return;
  char bar[BAR_WIDTH + 1] = {0};
  for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i + 1 <= fraction * BAR_WIDTH ? '#' : '.';
  (void)fprintf(stderr, "\r[%s] %3.0f%% %.46s\033[K", bar, 100 * fraction, activity);
}

void console_end_progress(void) {
  if (is_terminal()) (void)fputs("\r\033[K", stderr);
}
