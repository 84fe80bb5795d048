// Gives any bytes to the .npy reader. They must be refused with a reason, or yield an array that is
// read back the same after being written.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "cli/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_round_trip(Arena *arena, const HostArray *array) {
  NpyFile file = npy_format(arena, array);
  Text saved = {.arena = arena};
  text_add_bytes(&saved, file.header, file.header_length);
  text_add_bytes(&saved, file.data, file.data_length);
  NpyResult again = npy_parse(arena, saved.bytes, saved.length, array->type);
  assert(!again.error && again.array.rank == array->rank);
  assert(memcmp(again.array.shape, array->shape, (size_t)array->rank * sizeof *array->shape) == 0);
  Text before = {.arena = arena};
  Text after = {.arena = arena};
  array_print(array, &before);
  array_print(&again.array, &after);
  assert(text_equal(text_string(&before), text_string(&after)));
}

static void read_as(Type type, const void *data, size_t size) {
  // The bytes are allocated alone, so that reading past them is caught.
  char *bytes = malloc(size + !size);
  if (!bytes) return;
  memcpy(bytes, data, size);
  Arena arena = {0};
  NpyResult result = npy_parse(&arena, bytes, size, type);
  if (!result.error) require_round_trip(&arena, &result.array);
  arena_free(&arena);
  free(bytes);
}

// Mutations seldom keep a header's length right. So each input is also tried as the three values of
// a sound header, which newlines separate, and then its data.
static void read_with_sound_header(Type type, const char *text, size_t size) {
  static const char *const KEYS[] = {"{'descr': '", "', 'fortran_order': ", ", 'shape': ("};
  Arena arena = {0};
  Text header = {.arena = &arena};
  for (int i = 0; i < COUNT_OF(KEYS); i++) {
    const char *end = memchr(text, '\n', size);
    size_t length = end ? (size_t)(end - text) : size;
    text_add(&header, KEYS[i]);
    text_add_bytes(&header, text, length);
    text += length + (end != NULL);
    size -= length + (end != NULL);
  }
  text_add(&header, "), }\n");
  Text file = {.arena = &arena};
  text_printf(&file, "\x93NUMPY\1%c%c%c", 0, (int)(header.length % 256),
              (int)(header.length / 256));
  text_add_bytes(&file, header.bytes, header.length);
  text_add_bytes(&file, text, size);
  read_as(type, file.bytes, file.length);
  arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  Type type = (Type)(data[0] % TYPE_COUNT);
  read_as(type, data + 1, size - 1);
  read_with_sound_header(type, (const char *)data + 1, size - 1);
  return 0;
}
