#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void make_room(Text *text, size_t extra) {
  if (text->length + extra < text->capacity) return;
  size_t capacity = 2 * text->capacity + extra + 1;
  char *bytes = arena_alloc(text->arena, capacity, 1);
  if (text->length) memcpy(bytes, text->bytes, text->length);
  text->bytes = bytes;
  text->capacity = capacity;
}

void text_add_bytes(Text *text, const char *bytes, size_t length) {
  make_room(text, length);
  if (length) memcpy(text->bytes + text->length, bytes, length);
  text->length += length;
  text->bytes[text->length] = '\0';
}

void text_add(Text *text, const char *string) { text_add_bytes(text, string, strlen(string)); }

void text_vprintf(Text *text, const char *format, va_list arguments) {
  va_list trial;
  va_copy(trial, arguments);
  int length = vsnprintf(NULL, 0, format, trial);
  va_end(trial);
  if (length <= 0) return;
  make_room(text, (size_t)length);
  (void)vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
  text->length += (size_t)length;
}

void text_printf(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(text, format, arguments);
  va_end(arguments);
}

const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

const char *text_vformat(Arena *arena, const char *format, va_list arguments) {
  Text text = {.arena = arena};
  text_vprintf(&text, format, arguments);
  return text_string(&text);
}

const char *text_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(arena, format, arguments);
  va_end(arguments);
  return text;
}

const char *text_of_integers(Arena *arena, const int64_t *values, int count) {
  Text text = {.arena = arena};
  for (int i = 0; i < count; i++) text_printf(&text, "%s%lld", i ? ", " : "", (long long)values[i]);
  return text_string(&text);
}

const char *text_copy(Arena *arena, const char *bytes, size_t length) {
  Text text = {.arena = arena};
  text_add_bytes(&text, bytes, length);
  return text_string(&text);
}

const char *text_as_identifier(Arena *arena, const char *string) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  char *name = arena_copy(arena, string, strlen(string) + 1, 1);
  for (char *at = name; *(at += strspn(at, letters));) *at = '_';
  return name;
}

const char *text_folder_of(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? text_copy(arena, path, (size_t)(slash + 1 - path)) : "./";
}

bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
