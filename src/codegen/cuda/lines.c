// Writes lines: indents them, breaks long ones where a person would, and keeps whatever text is put
// in a comment from ending it or running on into the next line.
#include <string.h>

#include "base/utf8.h"
#include "codegen/cuda/printer.h"

// Deeper blocks are indented no further, which leaves room for their code.
enum { INDENT = 2, CONTINUATION = 4, MAX_INDENT = 48, SHORTEST_PART = 16, MAX_HANG = 32 };

static int indentation(const Printer *printer) {
  return printer->depth * INDENT < MAX_INDENT ? printer->depth * INDENT : MAX_INDENT;
}

static void write_line(Text *out, int indent, const char *prefix, const char *text, size_t length) {
  for (int i = 0; i < indent; i++) text_add(out, " ");
  text_add(out, prefix);
  text_add_bytes(out, text, length);
  text_add(out, "\n");
}

static void write_code(Printer *printer, int indent, const char *text, size_t length) {
  if (printer->origin) text_add(printer->out, printer->origin);
  write_line(printer->out, indent, "", text, length);
}

static int nesting_of(char c) {
  return (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
}

// How much a break at the space after `token` hurts, at one level of nesting. Negative forbids it.
static int break_cost(const char *line, size_t space) {
  const int comparison_cost = 24;
  if (space >= 3 && line[space - 1] == '=' && line[space - 3] == ' ' &&
      strchr("=!<>", line[space - 2]))
    return comparison_cost;
  static const char *const tokens[] = {";",  ",",  " ||", " &&", " :", " ?", " =", "=",
                                       " +", " -", " <",  " >",  " *", " /", ")"};
  for (int i = 0; i < COUNT_OF(tokens); i++) {
    size_t length = strlen(tokens[i]);
    bool is_pointer = text_equal(tokens[i], " *") && line[space + 1] == '_';
    if (space >= length && !strncmp(line + space - length, tokens[i], length) && !is_pointer)
      return i;
  }
  return -1;
}

// The space to break at: loosely nested and late in the line, or else the first past its end.
static size_t find_break(const char *line, size_t room) {
  const int nesting_cost = 20, columns_per_cost = 3;
  size_t best = 0;
  int depth = 0, least = 0;
  for (size_t at = 0; line[at] && (at <= room || !best); at++) {
    depth += nesting_of(line[at]);
    int cost = line[at] == ' ' ? break_cost(line, at) : -1;
    if (cost < 0 || text_equal(line + at, " {")) continue;
    if (at < SHORTEST_PART) continue;
    cost += depth * nesting_cost - (int)at / columns_per_cost;
    if (best && cost > least) continue;
    best = at;
    least = cost;
  }
  return best;
}

// Arguments line up under the first, unless that would leave them too little room.
static int continuation(const char *line, size_t length) {
  size_t open = strcspn(line, "([");
  int depth = 0;
  for (size_t at = open; at < length && (depth || at == open); at++) depth += nesting_of(line[at]);
  return depth == 1 && line[length - 1] == ',' && open < MAX_HANG ? (int)open + 1 : CONTINUATION;
}

void print_line(Printer *printer, const char *format, ...) {
  Text text = {.arena = printer->arena};
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&text, format, arguments);
  va_end(arguments);
  const char *line = text_string(&text), *end = line + text.length;
  int indent = indentation(printer);
  while (end - line > LINE_WIDTH - indent) {
    size_t length = find_break(line, (size_t)(LINE_WIDTH - indent));
    if (!length) break;
    write_code(printer, indent, line, length);
    if (line == text.bytes) indent += continuation(line, length);
    line += length + 1;
  }
  write_code(printer, indent, line, (size_t)(end - line));
}

// A backslash, or the trigraph for one, would join the next line to the comment.
static const char *harmless(Arena *arena, const char *text, size_t length) {
  Text safe = {.arena = arena};
  for (size_t at = 0; at < length;) {
    Utf8Character character = utf8_decode(text + at, length - at);
    bool is_trigraph = text[at] == '/' && at >= 2 && text[at - 1] == '?' && text[at - 2] == '?';
    if (is_trigraph) text_add(&safe, " ");
    if (text[at] == '\\')
      text_add(&safe, "_");
    else if (utf8_is_printable(character))
      text_add_bytes(&safe, text + at, (size_t)character.length);
    else
      text_add(&safe, " ");
    at += (size_t)character.length;
  }
  return text_string(&safe);
}

// Lines after the first hang a little further in, if the first is indented.
static void print_comment_line(Printer *printer, const char *line) {
  const char *hanging = *line == ' ' ? "//       " : "// ";
  for (const char *prefix = *line ? "// " : "//";; prefix = hanging) {
    size_t room = (size_t)(LINE_WIDTH - indentation(printer)) - strlen(prefix);
    size_t length = strnlen(line, room + 1), margin = strspn(line, " ");
    if (length > room) {
      for (length = room; length > margin && line[length] != ' ';) length--;
      if (length <= margin) length = margin + strcspn(line + margin, " ");
    }
    write_line(printer->out, indentation(printer), prefix, line, length);
    line += length + strspn(line + length, " ");
    if (!*line) return;
  }
}

void print_comment(Printer *printer, const char *text) {
  while (*text && !printer->is_anonymous) {
    size_t length = strcspn(text, "\n");
    print_comment_line(printer, harmless(printer->arena, text, length));
    text += length + (text[length] == '\n');
  }
}

void lines_add_gap(Text *out) {
  if (out->length >= 2 && out->bytes[out->length - 2] != '\n' && out->bytes[out->length - 2] != '{')
    text_add(out, "\n");
}

void print_gap(Printer *printer) { lines_add_gap(printer->out); }

void print_close(Printer *printer) {
  printer->depth--;
  print_line(printer, "}");
}
