// How messages are rendered, whatever the source holds, and which spellings count as close.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/diagnostics.h"

// Renders an error at the first `word` in `text`.
static const char *render_at(Arena *arena, const char *text, const char *word, bool in_colour) {
  Source source = {"a.hd", text, .length = strlen(text)};
  int start = (int)(strstr(text, word) - text);
  Diagnostics diagnostics = {.arena = arena};
  diagnostics_error(&diagnostics, (Span){&source, start, start + (int)strlen(word)}, "no");
  Text out = {.arena = arena};
  diagnostics_render(&diagnostics, &out, in_colour);
  return text_string(&out);
}

static void every_line_end_counts_once(void **state) {
  static const char *const TEXTS[] = {"a\n\nx = bad\nz", "a\r\n\r\nx = bad\r\nz",
                                      "a\r\rx = bad\rz"};
  for (int i = 0; i < COUNT_OF(TEXTS); i++)
    assert_string_equal(render_at(*state, TEXTS[i], "bad", false), "a.hd:3:5: error: no\n"
                                                                   "    3 | x = bad\n"
                                                                   "      |     ^~~\n");
}

static void columns_count_characters_and_carets_count_widths(void **state) {
  assert_string_equal(render_at(*state, "\xEF\xBB\xBF\té行 bad", "bad", false),
                      "a.hd:1:5: error: no\n"
                      "    1 |     é行 bad\n"
                      "      |         ^~~\n");
}

static void control_characters_are_spelt_out(void **state) {
  assert_string_equal(render_at(*state, "\033[2J\xFF bad", "bad", false),
                      "a.hd:1:7: error: no\n"
                      "    1 | <U+001B>[2J<FF> bad\n"
                      "      |                 ^~~\n");
}

static void a_long_line_is_cut_around_the_place(void **state) {
  const char *out =
      render_at(*state, text_format(*state, "%5000s%5000s", "bad", "z"), "bad", false);
  assert_string_equal(
      out, text_format(*state, "a.hd:1:4998: error: no\n    1 | ...%63s%60s\n      | %66s\n", "bad",
                       "...", "^~~"));
}

static void colour_comes_only_when_asked_for(void **state) {
  assert_non_null(strstr(render_at(*state, "bad", "bad", true), "\033[1;31merror: "));
  assert_null(strchr(render_at(*state, "bad", "bad", false), '\033'));
}

static void warnings_never_crowd_out_an_error(void **state) {
  Diagnostics diagnostics = {.arena = *state};
  for (int i = 0; i < 100; i++) diagnostics_warning(&diagnostics, (Span){0}, "hm");
  diagnostics_error(&diagnostics, (Span){0}, "no");
  diagnostics_help(&diagnostics, "try");
  Text out = {.arena = *state};
  diagnostics_render(&diagnostics, &out, false);
  assert_non_null(
      strstr(out.bytes, "warning: hm\nerror: no\n  help: try\nnote: 75 more left out\n"));
}

static void only_near_misses_are_suggested(void **state) {
  (void)state;
  static const char *const NAMES[] = {"Weights", "Width", "X", "row"};
  assert_string_equal(spelling_closest("Wieghts", NAMES, 4), "Weights");
  assert_string_equal(spelling_closest("width", NAMES, 4), "Width");
  assert_string_equal(spelling_closest("x", NAMES, 4), "X");
  assert_string_equal(spelling_closest("rwo", NAMES, 4), "row");
  assert_null(spelling_closest("Y", NAMES, 4));
  assert_null(spelling_closest("Volume", NAMES, 4));
  assert_null(spelling_closest("row", NAMES, 4));
}

int main(void) {
  Arena arena = {0};
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(every_line_end_counts_once, &arena),
      cmocka_unit_test_prestate(columns_count_characters_and_carets_count_widths, &arena),
      cmocka_unit_test_prestate(control_characters_are_spelt_out, &arena),
      cmocka_unit_test_prestate(a_long_line_is_cut_around_the_place, &arena),
      cmocka_unit_test_prestate(colour_comes_only_when_asked_for, &arena),
      cmocka_unit_test_prestate(warnings_never_crowd_out_an_error, &arena),
      cmocka_unit_test(only_near_misses_are_suggested),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  arena_free(&arena);
  return failures;
}
