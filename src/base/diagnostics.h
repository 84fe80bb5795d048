// Messages for the user. They are collected with their places in the source, never printed here.
#ifndef BASE_DIAGNOSTICS_H
#define BASE_DIAGNOSTICS_H

#include "base/list.h"
#include "base/text.h"

typedef struct Source Source;

// The bytes start..end of a source. All zeros means that the message concerns no place.
typedef struct {
  const Source *source;
  int start, end;
} Span;

// A text. Each call of a kernel has its own Source for the callee's, so a span also tells by which
// calls it was reached.
struct Source {
  const char *name; // as messages show it
  const char *text; // terminated, though it may hold other zero bytes
  size_t length;
  const char *folder; // that its imports are relative to; null if it may read no file
  int number;         // among those of one compilation
  bool is_imported;
  const char *callee; // or null
  Span call;
};
typedef LIST(const Source *) SourceList;

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITY_HELP } Severity;

typedef struct {
  Severity severity; // a note or a help belongs to the error or warning before it
  Span span;
  const char *message;
} Diagnostic;

// Start one as `Diagnostics diagnostics = {.arena = arena}`.
typedef struct {
  Arena *arena;
  LIST(Diagnostic) list;
  int error_count;
} Diagnostics;

void diagnostics_error(Diagnostics *diagnostics, Span span, const char *format, ...) PRINTF_LIKE(3);
void diagnostics_warning(Diagnostics *diagnostics, Span span, const char *format, ...)
    PRINTF_LIKE(3);
// Points at a second place that explains the last error or warning.
void diagnostics_note(Diagnostics *diagnostics, Span span, const char *format, ...) PRINTF_LIKE(3);
// Says how to fix the last error or warning.
void diagnostics_help(Diagnostics *diagnostics, const char *format, ...) PRINTF_LIKE(2);

void diagnostics_append(Diagnostics *diagnostics, const Diagnostics *more);

// Appends every message as `file:line:column: error: message`, its source line and a caret. An
// error or a warning within a callee is followed by a note at each call.
void diagnostics_render(const Diagnostics *diagnostics, Text *out, bool in_colour);

// These count from 1, columns in characters; 0 for a span that is no place.
int span_line(Span span);
int span_column(Span span);
// As "line 3", or "line 3 of layers.hd" in an imported file.
const char *span_place(Arena *arena, Span span);

// The candidate that `name` is most likely a misspelling of, or null if none is close.
const char *spelling_closest(const char *name, const char *const *candidates, int count);

#endif
