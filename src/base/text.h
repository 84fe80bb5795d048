// Strings in an arena: formatted at once, or built piece by piece.
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stdint.h>

#include "base/arena.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

// Start one as `Text text = {.arena = arena}`.
typedef struct {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

void text_add(Text *text, const char *string);
void text_add_bytes(Text *text, const char *bytes, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(Text *text, const char *format, va_list arguments);

// The text so far, terminated. It is valid until the next addition.
const char *text_string(const Text *text);

const char *text_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
const char *text_vformat(Arena *arena, const char *format, va_list arguments);
// As in "3, 0, 12": a shape, or an element's subscripts.
const char *text_of_integers(Arena *arena, const int64_t *values, int count);
const char *text_copy(Arena *arena, const char *bytes, size_t length);
// With `_` for each character that a name in C cannot have.
const char *text_as_identifier(Arena *arena, const char *string);
// The folder that a path lies in, with its final slash.
const char *text_folder_of(Arena *arena, const char *path);
bool text_equal(const char *a, const char *b);

#endif
