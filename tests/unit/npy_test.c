// The .npy reader and writer on bytes made by hand. tests/cli compares them with NumPy itself.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "cli/npy.h"

static NpyResult parse(Arena *arena, const char *header, const void *data, size_t bytes,
                       Type type) {
  Text file = {.arena = arena};
  text_add_bytes(&file, "\x93NUMPY\1\0", 8);
  text_add_bytes(&file, (char[]){(char)strlen(header), 0}, 2);
  text_add(&file, header);
  text_add_bytes(&file, data, bytes);
  return npy_parse(arena, file.bytes, file.length, type);
}

static void headers_may_be_written_loosely(void **state) {
  (void)state;
  Arena arena = {0};
  const char *header = " {\"shape\":(2L,3L),'descr' : '>i2',\n'fortran_order':True}";
  NpyResult result = parse(&arena, header, "\0\1\0\4\0\2\0\5\0\3\1\0", 12, TYPE_I32);
  assert_null(result.error);
  assert_string_equal(result.converted_from, "int16");
  assert_memory_equal(result.array.data, ((int32_t[]){1, 2, 3, 4, 5, 256}), 24);
  arena_free(&arena);
}

static void bad_headers_are_refused_with_the_cause(void **state) {
  (void)state;
  static const char *const CASES[][3] = {
      {"'<f4'", "(2,)", "cut short"},
      {"'<f4'", "(0,)", "more than one array"},
      {"'<f4'", "(4611686018427387904, 4)", "cut short"},
      {"'<f4'", "(99999999999999999999,)", "damaged"},
      {"'<f4'", "(-1,)", "damaged"},
      {"'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", "more than 16"},
      {"'|O'", "(1,)", "Python objects"},
      {"''", "(1,)", "no type for"},
      {"[('x', '<f4')]", "(1,)", "records"},
      {"'|V2'", "(2,)", "bf16"},
  };
  Arena arena = {0};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const char *header = text_format(&arena, "{'descr': %s, 'fortran_order': False, 'shape': %s}",
                                     CASES[i][0], CASES[i][1]);
    const char *error = parse(&arena, header, "abcd", 4, TYPE_F32).error;
    assert_non_null(error);
    assert_non_null(strstr(error, CASES[i][2]));
  }
  arena_free(&arena);
}

static bool converts(const char *code, const void *element, Type type) {
  Arena arena = {0};
  const char *header =
      text_format(&arena, "{'descr': '%s', 'fortran_order': False, 'shape': ()}", code);
  bool is_read = !parse(&arena, header, element, 8, type).error;
  arena_free(&arena);
  return is_read;
}

static void integers_must_be_held_exactly(void **state) {
  (void)state;
  assert_true(converts("<f8", &(double){-0x1p63}, TYPE_I64));
  assert_false(converts("<f8", &(double){0x1p63}, TYPE_I64));
  assert_true(converts("<f8", &(double){0x1p63}, TYPE_U64));
  assert_false(converts("<f8", &(double){0x1p64}, TYPE_U64));
  assert_false(converts("<f8", &(double){__builtin_nan("")}, TYPE_I32));
  assert_false(converts("<u8", &(uint64_t){UINT64_MAX}, TYPE_I8));
  assert_false(converts("<i8", &(int64_t){-1}, TYPE_U64));
  assert_false(converts("<i8", &(int64_t){2}, TYPE_BOOL));
  assert_true(converts("<i8", &(int64_t){-128}, TYPE_I8));
}

static void a_file_reads_back_and_no_part_of_it_does(void **state) {
  (void)state;
  Arena arena = {0};
  HostArray array = {TYPE_BF16, 3, {2, 1, 5}, NULL};
  array_allocate(&arena, &array);
  array_randomise(&arena, &array, -9, 9, 1);
  NpyFile parts = npy_format(&arena, &array);
  assert_int_equal(parts.header_length % 64, 0);
  Text file = {.arena = &arena};
  text_add_bytes(&file, parts.header, parts.header_length);
  text_add_bytes(&file, parts.data, parts.data_length);
  NpyResult result = npy_parse(&arena, file.bytes, file.length, TYPE_BF16);
  assert_null(result.error);
  assert_memory_equal(result.array.shape, array.shape, sizeof array.shape);
  assert_memory_equal(result.array.data, array.data, 20);
  for (size_t length = 0; length < file.length; length++)
    assert_non_null(npy_parse(&arena, file.bytes, length, TYPE_BF16).error);
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(headers_may_be_written_loosely),
      cmocka_unit_test(bad_headers_are_refused_with_the_cause),
      cmocka_unit_test(integers_must_be_held_exactly),
      cmocka_unit_test(a_file_reads_back_and_no_part_of_it_does),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
