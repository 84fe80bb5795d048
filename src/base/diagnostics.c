// Collects messages, and renders each with an excerpt of its source line. A source may hold
// anything, so the excerpt is cut to a window around the place, tabs become spaces, and whatever a
// terminal would act on or hide is spelt out.
#include "base/diagnostics.h"

#include "base/utf8.h"

enum {
  MOST_RENDERED = 25, // errors and warnings; past a few screens, more only hide the first
  WINDOW_BYTES = 120, // of a source line
  LEAD_IN_BYTES = 60, // of those, how many may come before the caret in a line that is cut
  TAB_WIDTH = 4,
};

static const struct {
  const char *label, *colour;
} SEVERITIES[] = {
    [SEVERITY_ERROR] = {"error", "\033[1;31m"},
    [SEVERITY_WARNING] = {"warning", "\033[1;35m"},
    [SEVERITY_NOTE] = {"note", "\033[1;36m"},
    [SEVERITY_HELP] = {"help", "\033[1;32m"},
};
static const char BOLD[] = "\033[1m", PLAIN[] = "\033[0m";

// ---- Collecting ----

static void add(Diagnostics *diagnostics, Severity severity, Span span, const char *format,
                va_list arguments) {
  const char *message = text_vformat(diagnostics->arena, format, arguments);
  LIST_PUSH(diagnostics->arena, &diagnostics->list, (Diagnostic){severity, span, message});
  diagnostics->error_count += severity == SEVERITY_ERROR;
}

void diagnostics_error(Diagnostics *diagnostics, Span span, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(diagnostics, SEVERITY_ERROR, span, format, arguments);
  va_end(arguments);
}

void diagnostics_warning(Diagnostics *diagnostics, Span span, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(diagnostics, SEVERITY_WARNING, span, format, arguments);
  va_end(arguments);
}

void diagnostics_note(Diagnostics *diagnostics, Span span, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(diagnostics, SEVERITY_NOTE, span, format, arguments);
  va_end(arguments);
}

void diagnostics_help(Diagnostics *diagnostics, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(diagnostics, SEVERITY_HELP, (Span){0}, format, arguments);
  va_end(arguments);
}

// ---- Places ----

static bool is_line_end(char c) { return c == '\n' || c == '\r'; }

static Utf8Character character_at(const Source *source, int at) {
  return utf8_decode(source->text + at, source->length - (size_t)at);
}

void diagnostics_append(Diagnostics *diagnostics, const Diagnostics *more) {
  for (int i = 0; i < more->list.count; i++)
    LIST_PUSH(diagnostics->arena, &diagnostics->list, more->list.items[i]);
  diagnostics->error_count += more->error_count;
}

// A line ends with LF, CRLF or a lone CR.
int span_line(Span span) {
  if (!span.source) return 0;
  const char *text = span.source->text;
  int line = 1;
  for (int at = 0; at < span.start; at++)
    line += text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n');
  return line;
}

// The line that a span starts in, without its end or a byte-order mark.
static Span line_around(Span span) {
  const Source *source = span.source;
  Span line = {source, span.start, span.start};
  while (line.start > 0 && !is_line_end(source->text[line.start - 1])) line.start--;
  while ((size_t)line.end < source->length && !is_line_end(source->text[line.end])) line.end++;
  if (line.start == 0 && span.start > 0 && character_at(source, 0).code == UTF8_BYTE_ORDER_MARK)
    line.start = character_at(source, 0).length;
  return line;
}

int span_column(Span span) {
  if (!span.source) return 0;
  int column = 1;
  for (int at = line_around(span).start; at < span.start; column++)
    at += character_at(span.source, at).length;
  return column;
}

const char *span_place(Arena *arena, Span span) {
  if (!span.source || !span.source->is_imported)
    return text_format(arena, "line %d", span_line(span));
  return text_format(arena, "line %d of %s", span_line(span), span.source->name);
}

// ---- Rendering ----

// Appends a character in a form that is safe to show, and returns the columns that it took.
static int add_character(Text *out, const char *bytes, Utf8Character character) {
  size_t before = out->length;
  if (utf8_is_printable(character)) {
    text_add_bytes(out, bytes, (size_t)character.length);
    return utf8_width(character);
  }
  if (character.code == '\t')
    text_printf(out, "%*s", TAB_WIDTH, "");
  else
    text_printf(out, character.is_valid ? "<U+%04X>" : "<%02X>", (unsigned)character.code);
  return (int)(out->length - before);
}

// A message may quote a file's name or an option, and may run over several lines.
static void add_safely(Text *out, const char *string) {
  while (*string) {
    // The terminator is no continuation byte, so decoding stops at it.
    Utf8Character character = utf8_decode(string, sizeof character.code);
    if (*string == '\n')
      text_add(out, "\n");
    else
      add_character(out, string, character);
    string += character.length;
  }
}

static Span window_around(Span span, Span line) {
  Span window = line;
  if (line.end - line.start <= WINDOW_BYTES) return window;
  while (span.start - window.start > LEAD_IN_BYTES)
    window.start += character_at(span.source, window.start).length;
  if (window.end - window.start > WINDOW_BYTES) window.end = window.start + WINDOW_BYTES;
  return window;
}

static void add_colour(Text *out, const char *colour, bool in_colour) {
  if (in_colour) text_add(out, colour);
}

static void render_excerpt(const Diagnostic *diagnostic, Text *out, bool in_colour) {
  Span span = diagnostic->span;
  Span line = line_around(span);
  Span window = window_around(span, line);
  size_t margin_start = out->length;
  text_printf(out, "%5d", span_line(span));
  int margin = (int)(out->length - margin_start);
  text_add(out, window.start > line.start ? " | ..." : " | ");
  int before = window.start > line.start ? 3 : 0;
  int within = 0;
  int at = window.start;
  while (at < window.end) {
    Utf8Character character = character_at(span.source, at);
    int width = add_character(out, span.source->text + at, character);
    if (at < span.start) before += width;
    if (at >= span.start && at < span.end) within += width;
    at += character.length;
  }
  text_printf(out, "%s\n%*s | %*s", at < line.end ? "..." : "", margin, "", before, "");
  add_colour(out, SEVERITIES[diagnostic->severity].colour, in_colour);
  text_add(out, "^");
  for (int i = 1; i < within; i++) text_add(out, "~");
  add_colour(out, PLAIN, in_colour);
  text_add(out, "\n");
}

static bool starts_a_group(const Diagnostic *diagnostic) {
  return diagnostic->severity == SEVERITY_ERROR || diagnostic->severity == SEVERITY_WARNING;
}

static void render(const Diagnostic *diagnostic, Text *out, bool in_colour) {
  Span span = diagnostic->span;
  if (span.source) {
    add_colour(out, BOLD, in_colour);
    add_safely(out, span.source->name);
    text_printf(out, ":%d:%d: ", span_line(span), span_column(span));
  }
  if (diagnostic->severity == SEVERITY_HELP) text_add(out, "  ");
  add_colour(out, SEVERITIES[diagnostic->severity].colour, in_colour);
  text_printf(out, "%s: ", SEVERITIES[diagnostic->severity].label);
  add_colour(out, PLAIN, in_colour);
  add_colour(out, BOLD, in_colour && starts_a_group(diagnostic));
  add_safely(out, diagnostic->message);
  add_colour(out, PLAIN, in_colour && starts_a_group(diagnostic));
  text_add(out, "\n");
  if (span.source && span.source->length > 0) render_excerpt(diagnostic, out, in_colour);
}

static void render_calls(Span span, Text *out, bool in_colour) {
  for (; span.source && span.source->callee; span = span.source->call) {
    const char *message = text_format(out->arena, "in this call of '%s'", span.source->callee);
    render(&(Diagnostic){SEVERITY_NOTE, span.source->call, message}, out, in_colour);
  }
}

void diagnostics_render(const Diagnostics *diagnostics, Text *out, bool in_colour) {
  // Errors and warnings are counted apart, so that no number of warnings hides an error.
  int counts[SEVERITY_WARNING + 1] = {0};
  int left_out = 0;
  bool is_shown = true;
  for (int i = 0; i < diagnostics->list.count; i++) {
    const Diagnostic *diagnostic = &diagnostics->list.items[i];
    if (starts_a_group(diagnostic)) {
      is_shown = ++counts[diagnostic->severity] <= MOST_RENDERED;
      left_out += !is_shown;
    }
    if (is_shown) render(diagnostic, out, in_colour);
    if (is_shown && starts_a_group(diagnostic)) render_calls(diagnostic->span, out, in_colour);
  }
  if (left_out) text_printf(out, "note: %d more left out\n", left_out);
}
