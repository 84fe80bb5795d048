// What the frontend makes of a source where running it would not show: the exact Program, how many
// messages a mistake causes, definitions, schedules, and the limits. tests/language has the rest.
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "frontend/frontend.h"
#include "frontend/limits.h"
#include "program_rules.h"

typedef struct {
  Arena *arena;
  Source source;
  Definition definition; // if it has a name
  Diagnostics diagnostics;
  CheckedFile file;
  FrontendStatus status;
  const char *text; // the first kernel printed, or the messages
} Outcome;

static void *run_frontend(void *context) {
  Outcome *outcome = context;
  outcome->status =
      frontend_check(outcome->arena, &outcome->source, &outcome->definition,
                     outcome->definition.name != NULL, &outcome->diagnostics, &outcome->file);
  return NULL;
}

// Everything is checked on a small stack. The sanitizers' frames are several times the usual size.
static void run_on_small_stack(Outcome *outcome) {
#ifdef __SANITIZE_ADDRESS__
  const size_t bytes = 4 << 20;
#else
  const size_t bytes = 512 << 10;
#endif
  pthread_attr_t attributes;
  pthread_t thread;
  assert_int_equal(pthread_attr_init(&attributes), 0);
  assert_int_equal(pthread_attr_setstacksize(&attributes, bytes), 0);
  assert_int_equal(pthread_create(&thread, &attributes, run_frontend, outcome), 0);
  assert_int_equal(pthread_join(thread, NULL), 0);
  pthread_attr_destroy(&attributes);
}

static const Outcome *check_defining(Arena *arena, const char *text, const char *name,
                                     const char *value) {
  Outcome *outcome = NEW(arena, Outcome);
  *outcome = (Outcome){arena,
                       {"a.hd", text, .length = strlen(text)},
                       {name, value, NULL},
                       .diagnostics.arena = arena};
  run_on_small_stack(outcome);
  Text out = {.arena = arena};
  diagnostics_render(&outcome->diagnostics, &out, false);
  if (outcome->status == FRONTEND_OK) {
    for (int i = 0; i < outcome->file.kernels.count; i++)
      assert_null(program_broken_rule(arena, outcome->file.kernels.items[i].program));
    program_print(outcome->file.kernels.items[0].program, &out);
  }
  outcome->text = text_string(&out);
  return outcome;
}

static const Outcome *check(Arena *arena, const char *text) {
  return check_defining(arena, text, NULL, NULL);
}

static const Outcome *check_body(Arena *arena, const char *before, const char *body) {
  return check(arena, text_format(arena,
                                  "%s kernel k(X: f32[N], H: bf16[N], B: u8[N], s: f32) "
                                  "-> (Y: f32[N], Z: i32[N]) {\n%s\n}",
                                  before, body));
}

static void assert_says(const Outcome *outcome, const char *words) {
  if (!strstr(outcome->text, words)) fail_msg("no \"%s\" in:\n%.2000s", words, outcome->text);
}

static const char *repeated(Arena *arena, const char *piece, int count) {
  Text text = {.arena = arena};
  for (int i = 0; i < count; i++) text_add(&text, piece);
  return text_string(&text);
}

// `format` is given each number from 1 to `count`, and then twice the number before it.
static const char *chained(Arena *arena, const char *first, const char *format, int count) {
  Text text = {.arena = arena};
  text_add(&text, first);
  for (int i = 1; i <= count; i++) text_printf(&text, format, i, i - 1, i - 1);
  return text_string(&text);
}

// ---- The Program ----

static void conversions_and_ranges_are_explicit(void **state) {
  static const char *const CASES[][2] = {
      {"Y[i] = H[i] * B[i] + 2 * 3", "Y[i] = f32(H[i]) * f32(B[i]) + 6.0 where i in 0..N"},
      {"Y[i] -= X[i] ** 2", "Y[i] += -X[i] ** 2 where"},
      {"Y[i] = clamp(X[i], 0, 1)", "Y[i] = min(max(X[i], 0.0), 1.0) where"},
      {"Y[0] = mean[k](X[k])", "Y[0] = sum[k in 0..N](X[k]) / f32(N)\n"},
      {"Y[0] = mean[a in 0..N, b in a..N](s)", "(s) / f32(sum[a in 0..N, b in a..N](1))"},
      {"Z[0] = sum[k](B[k])", "Z[0] = i32(sum[k in 0..N](i64(B[k])))"},
      {"Z[B[k]] += 1", "Z[i64(B[k])] += 1 where k in 0..N"},
      {"Y[i] = f(X[i] + 1, s)", "Y[i] = (a = X[i] + 1.0; a * a - s) where"},
      {"Z[i] = i64(s * 0.1) + i64(s * i)", "i64(f64(s) * 0.1) + i64(s * f32(i))"},
      {"Z[i] = i32(B[i] / 3)", "Z[i] = i32(f64(B[i]) / 3.0) where"},
      {"T[i] = B[i] / 3  Y[i] = T[i] + X[i]",
       "T[i] = f32(B[i]) / 3.0 where i in 0..N\n  Y[i] = T[i] +"},
      {"T[i] = B[i] / 3  Y[i] = T[i] + floor(T[i])", "Y[i] = f32(T[i]) + f32(floor(T[i]))"},
      {"Y[i] = f(B[i] / 3, s)", "(a = f32(B[i]) / 3.0; a * a - s)"},
      {"Z[i] = i64(f(B[i] ** i, 1)) + i64(B[i] ** i)", "i64(pow(f64(B[i]), f64(i)))"},
      {"Z[i] = u64(B[i]) > i", "(i < 0) | (u64(B[i]) > u64(i))"},
      {"Y[0] = f64(sum[k](H[k]))", "Y[0] = f32(sum[k in 0..N](f64(H[k])))"},
      {"Y[j] += 1 where j in 0..i, i in 0..N", "where i in 0..N, j in 0..i"},
      {"T[i in 1..N - 1] = H[i]", "T: f32[N - 1]\n  T[i] = f32(H[i]) where i in 1..N - 1"},
      {"Y[i] = (X[i] - (s - 1)) * -(-s)", "(X[i] - (s - 1.0)) * -(-s)"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++)
    assert_says(check_body(*state, "fn f(a, b) = a * a - b", CASES[i][0]), CASES[i][1]);
}

static void any_editor_gives_the_same_program(void **state) {
  static const char *const TEXTS[] = {
      "\xEF\xBB\xBF# one\r\nkernel k(X: f32[N]) -> (Y: f32[N]) {\r\n\tY[i] = X[i] # two\r\n}\r\n",
      "# one\rkernel k(X: f32[N]) -> (Y: f32[N]) {\r  Y[i] = X[i] # two\r}",
      "# Latin-1: \xE9\xFF\nkernel k(X: f32[N]) -> (Y: f32[N]) {\f\n  Y[i] = X[i]  \n}\n\n#",
  };
  for (int i = 0; i < COUNT_OF(TEXTS); i++)
    assert_string_equal(check(*state, TEXTS[i])->text,
                        "kernel k(X: f32[N]) -> (Y: f32[N]) {\n  Y[i] = X[i] where i in 0..N\n}\n");
  assert_says(check(*state, "\xFF\xFEk"), "UTF-16");
}

static void dimensions_are_equal_once_terms_are_collected(void **state) {
  static const struct {
    const char *first, *second;
    bool are_equal;
  } CASES[] = {
      {"(N + s) ** 2", "N * N + s * (2 * N + s)", true},
      {"(N - 3) // 1 + 1", "N - 2", true},
      {"(N + 2) // 2", "1 + N // 2", true},
      {"min(N, s)", "min(s, N)", true},
      {"i64(N * 0.5) // s // s", "i64(N * 0.5) // s // s", true},
      {"i64(N * 0.5)", "i64(N * 0.25)", false},
      {"N // 2 * 2", "N", false},
      {"u8(N)", "N", false},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const char *text =
        text_format(*state, "kernel k(s: i32, X: f32[%s], Y: f32[%s]) { t = sum[i](X[i] * Y[i]) }",
                    CASES[i].first, CASES[i].second);
    assert_says(check(*state, text), CASES[i].are_equal ? "t[] = sum[i in" : "index 'i' runs over");
  }
}

static void one_mistake_gives_one_error(void **state) {
  static const char *const CASES[][2] = {
      {"", "T[i] = Nope[i] * Nope[i]\nU[i] = T[i] + 1\nT[i] += U[i]\nY[i] = U[i]"},
      {"", "Y[i] = flag ? sum[k](X[k]) : 0"},
      {"const C = 1 << 40  const D = C * 2", "Y[i] = C + D"},
      {"", "T[i] = X[i] * 2.0f\nY[i] max= T[i]"},
      {"fn f(x) = x + nope", "Y[i] = f(X[i]) + f(s)"},
      {"type T = float", "U: T[N]\nU[i] = T(s)\nY[i] = U[i]"},
      {"", "Y[i] = (X[i] +\n  s\nZ[i] = 1\nfor t in 0..2 {\nZ[i] += 1\n}"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++)
    assert_int_equal(check_body(*state, CASES[i][0], CASES[i][1])->diagnostics.error_count, 1);
}

// ---- Definitions and schedules ----

static void definitions_are_checked_against_their_names(void **state) {
  static const char TEXT[] = "const C = 2  type T = f32\n"
                             "kernel k(X: T[N], b: u8, on: bool) -> (Y: T[N]) { Y[i] = C * X[i] }";
  static const struct {
    const char *name, *value;
    FrontendStatus status;
    const char *words;
  } CASES[] = {
      {"C", "-0.5", FRONTEND_OK, "-0.5 * X[i]"},
      {"T", "bf16", FRONTEND_OK, "X: bf16[N]"},
      {"N", "1 << 20", FRONTEND_OK, "N is fixed at 1048576"},
      {"N", "1e3", FRONTEND_OK, "N is fixed at 1000"},
      {"on", "true", FRONTEND_OK, "on: bool = true"},
      {"N", "-1", FRONTEND_BAD_DEFINITION, "0 or more"},
      {"N", "2.5", FRONTEND_BAD_DEFINITION, "whole number"},
      {"N", "9223372036854775808", FRONTEND_BAD_DEFINITION, "whole number"},
      {"N", "", FRONTEND_BAD_DEFINITION, "whole number"},
      {"b", "256", FRONTEND_BAD_DEFINITION, "from 0 to 255"},
      {"T", "float", FRONTEND_BAD_DEFINITION, "it is a type"},
      {"T", "3", FRONTEND_BAD_DEFINITION, "it is a type"},
      {"C", "N", FRONTEND_BAD_DEFINITION, "it is a number"},
      {"n", "3", FRONTEND_BAD_DEFINITION, "did you mean 'N'?"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const Outcome *outcome = check_defining(*state, TEXT, CASES[i].name, CASES[i].value);
    assert_says(outcome, CASES[i].words);
    assert_int_equal(outcome->status, CASES[i].status);
  }
}

static const Schedule *parse_schedule(Arena *arena, const char *text) {
  Source *source = NEW(arena, Source);
  *source = (Source){"schedule", text, .length = strlen(text)};
  return frontend_parse_schedule(arena, source, "k", &(Diagnostics){.arena = arena});
}

static void assert_prints(Arena *arena, const Schedule *schedule, const char *expected) {
  Text text = {.arena = arena};
  schedule_print(schedule, "", ";", &text);
  assert_string_equal(text_string(&text), expected);
}

static void schedules_print_as_they_parse(void **state) {
  const char *text = "C: block(i=64|128, j=8) shared() unit(mma|simt|wgmma);T@2: inline;";
  const Schedule *schedule = parse_schedule(*state, text);
  assert_int_equal(schedule_combination_count(schedule), 6);
  assert_prints(*state, schedule_combination(*state, schedule, 4),
                "C: block(i=128, j=8) shared() unit(simt);T@2: inline;");
  assert_prints(*state, schedule, text);
  assert_prints(*state, parse_schedule(*state, "schedule j { A: inline } schedule k { B: }"),
                "B:;");
  assert_null(parse_schedule(*state, "schedule j { A: inline }"));
  assert_null(parse_schedule(*state, "block(i=4)"));
  assert_null(parse_schedule(*state, "C@0: inline"));
}

// ---- Limits ----

static const Outcome *check_nested(Arena *arena, const char *open, const char *close, int depth) {
  return check_body(arena, "fn f(x) = x + 1",
                    text_format(arena, "Y[i] = %ss%s", repeated(arena, open, depth),
                                repeated(arena, close, depth)));
}

static void nesting_is_bounded(void **state) {
  static const char *const PAIRS[][2] = {{"f(", ")"},          {"-", ""},
                                         {"s + (", ")"},       {"X[i] ?? ", ""},
                                         {"i > 0 ? s : ", ""}, {"s ** ", ""}};
  for (int i = 0; i < COUNT_OF(PAIRS); i++) {
    assert_int_equal(check_nested(*state, PAIRS[i][0], PAIRS[i][1], MAX_NESTING - 2)->status,
                     FRONTEND_OK);
    assert_says(check_nested(*state, PAIRS[i][0], PAIRS[i][1], MAX_NESTING + 1), "levels deep");
    assert_says(check_nested(*state, PAIRS[i][0], PAIRS[i][1], 20000), "levels deep");
  }
  assert_int_equal(check_nested(*state, "", " + s", MAX_DEPTH)->status, FRONTEND_OK);
  assert_says(check_nested(*state, "", " + s", 20000), "operations deep");
  const char *calls = chained(*state, "fn f0(x) = x\n", "fn f%d(x) = f%d(x)\n", 1000);
  assert_int_equal(check_body(*state, calls, "Y[i] = f250(s)")->status, FRONTEND_OK);
  assert_says(check_body(*state, calls, "Y[i] = f1000(s)"), "levels deep");
  const char *loops = chained(*state, "", "for t%d in 0..2 {", MAX_LOOP_NESTING + 1);
  assert_says(
      check_body(*state, "",
                 text_format(*state, "%s%s", loops, repeated(*state, "}", MAX_LOOP_NESTING + 1))),
      "loops are nested");
}

static void the_deepest_dimensions_can_be_compared(void **state) {
  const char *deep = repeated(*state, " + 1", MAX_DEPTH - 8);
  const char *text =
      text_format(*state, "kernel k(X: f32[N%s]) -> (Y: f32[N%s - 2]) { Y[i] = X[i] }", deep, deep);
  assert_int_equal(check(*state, text)->status, FRONTEND_OK);
}

static void expansion_is_bounded(void **state) {
  assert_says(
      check_body(*state, "", chained(*state, "const c0 = s\n", "const c%d = c%d * c%d\n", 60)),
      "more than 100000 operations");
  assert_says(check_body(*state,
                         chained(*state, "fn f0(x) = x * x\n", "fn f%d(x) = f%d(f%d(x))\n", 60),
                         "Y[i] = f60(s)"),
              "expanded");
  const char *folded = chained(*state, "const c0 = 1.0\n", "const c%d = (c%d + c%d) / 2\n", 2000);
  assert_says(check_body(*state, folded, "Y[i] = c2000"), "Y[i] = 1.0 where");
  const char *large = chained(*state, "const c0 = s\n", "const c%d = c%d * c%d\n", 15);
  assert_says(check_body(*state, "",
                         text_format(*state, "%s%s", large, repeated(*state, "Y[i] = c15\n", 100))),
              "the file's constants, functions and calls expand");
}

static void tables_and_rows_are_bounded(void **state) {
  const char *row = repeated(*state, "1,", MAX_TABLE_ELEMENTS);
  assert_says(check_body(*state, text_format(*state, "const T = [%s]\n", row), "Y[i] = T[i]"),
              "T[i]");
  assert_says(check_body(*state, text_format(*state, "const T = [%s 1]\n", row), ""),
              "more than 65536 elements");
  const char *deep = text_format(*state, "const T = %s1%s\n", repeated(*state, "[", MAX_RANK + 1),
                                 repeated(*state, "]", MAX_RANK + 1));
  assert_says(check_body(*state, deep, ""), "more than 16 dimensions");
  const char *nested = text_format(*state, "Y[i] = s > 0 ? %sX[i]%s : 0",
                                   repeated(*state, "softmax[i](", 60), repeated(*state, ")", 60));
  assert_says(check_body(*state, "", nested), "expanded");
  const char *scans = chained(*state, "a0 = X[i];", "a%d = cumsum[i](a%d) + cumsum[i](a%d);", 60);
  assert_says(check_body(*state, "", text_format(*state, "Y[i] = (%s a60)", scans)), "expanded");
  const char *names = chained(*state, "a0 = X[i];", "a%d = a%d * a%d;", 2 * MAX_DEPTH);
  assert_says(check_body(*state, "", text_format(*state, "Y[i] = (%s a0)", names)), "deep");
}

// Each kernel calls the one before, as `body` says.
static const Outcome *check_calls(Arena *arena, const char *first, const char *body, int count) {
  const char *format = text_format(arena, "kernel k%%d(inout X: T[N], A: f64[M]) { %s }\n", body);
  return check(
      arena, chained(arena,
                     text_format(arena, "type T = f32 kernel k0(inout X: T[N], A: f64[M]) { %s }\n",
                                 first),
                     format, count));
}

static void calls_are_bounded(void **state) {
  const char *deep = text_format(*state, "X[i] = X[i]%s", repeated(*state, " + 1", MAX_DEPTH - 2));
  assert_int_equal(check_calls(*state, deep, "k%d(X, A)", MAX_CALL_DEPTH)->status, FRONTEND_OK);
  assert_says(check_calls(*state, "X[i] = 1", "k%d(X, A)", MAX_CALL_DEPTH + 1),
              "calls are nested more than 32 deep");
  assert_says(check_calls(*state, "X[i] = 1", "k%d(X, A) k%d(X, A)", 30),
              "more than 65536 statements");
  assert_says(check_calls(*state, "X[i] = 1", "for t in 0..2 { for u in 0..2 { k%d(X, A) } }", 17),
              "loops are nested more than 32 deep");
  assert_says(check_calls(*state, "V[i] = X[i]", "B[b in 0..2, i] = X[i] k%d(B[b], A)", MAX_RANK),
              "more than 16 dimensions");
}

// The innermost is checked at the greatest depth, with a type that it has not had before.
static void instances_fit_the_stack(void **state) {
  const char *nested =
      text_format(*state, "V = T(1) X[i] = %sX[i]%s", repeated(*state, "abs(", MAX_NESTING - 2),
                  repeated(*state, ")", MAX_NESTING - 2));
  const char *source = text_format(
      *state, "%s kernel last(inout X: f64[N]) { k%d(X) }",
      chained(*state, text_format(*state, "type T = f32 kernel k0(inout X: T[N]) { %s }\n", nested),
              "kernel k%d(inout X: T[N]) { k%d(X) }\n", MAX_CALL_DEPTH - 1),
      MAX_CALL_DEPTH - 1);
  assert_int_equal(check(*state, source)->status, FRONTEND_OK);
}

static void sizes_are_bounded(void **state) {
  assert_says(check(*state, repeated(*state, "#234567\n", MAX_SOURCE_BYTES / 8 + 1)),
              "larger than");
  assert_says(check_body(*state, "",
                         text_format(*state, "%s = 1", repeated(*state, "a", MAX_NAME_BYTES + 1))),
              "256 characters");
  assert_says(check_body(*state, "",
                         text_format(*state, "T: f32[%s]", repeated(*state, "1,", MAX_RANK + 1))),
              "17 dimensions");
  assert_says(
      check_body(*state, "",
                 chained(*state, "Y[i] += 1 where i in 0..1", ", k%d in 0..1", MAX_INDICES)),
      "more than 64 indices");
  assert_int_equal(
      check_body(*state, "", repeated(*state, "Y[i] = no\n", 1000))->diagnostics.error_count,
      MAX_ERRORS);
}

// Work in proportion to the square of the length would show in the memory taken.
static void memory_grows_linearly(void **state) {
  (void)state;
  size_t totals[2];
  for (int i = 0; i < 2; i++) {
    Arena arena = {0};
    const char *body =
        chained(&arena, "T0[i] = X[i]\n", "T%d[i] = T%d[i] * T%d[N - 1 - i]\n", i ? 4000 : 1000);
    assert_int_equal(check_body(&arena, "", body)->status, FRONTEND_OK);
    totals[i] = arena.total;
    arena_free(&arena);
  }
  assert_in_range(totals[1], totals[0], 5 * totals[0]);
}

int main(void) {
  Arena arena = {0};
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(conversions_and_ranges_are_explicit, &arena),
      cmocka_unit_test_prestate(any_editor_gives_the_same_program, &arena),
      cmocka_unit_test_prestate(dimensions_are_equal_once_terms_are_collected, &arena),
      cmocka_unit_test_prestate(one_mistake_gives_one_error, &arena),
      cmocka_unit_test_prestate(definitions_are_checked_against_their_names, &arena),
      cmocka_unit_test_prestate(schedules_print_as_they_parse, &arena),
      cmocka_unit_test_prestate(nesting_is_bounded, &arena),
      cmocka_unit_test_prestate(the_deepest_dimensions_can_be_compared, &arena),
      cmocka_unit_test_prestate(expansion_is_bounded, &arena),
      cmocka_unit_test_prestate(tables_and_rows_are_bounded, &arena),
      cmocka_unit_test_prestate(calls_are_bounded, &arena),
      cmocka_unit_test_prestate(instances_fit_the_stack, &arena),
      cmocka_unit_test_prestate(sizes_are_bounded, &arena),
      cmocka_unit_test(memory_grows_linearly),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  arena_free(&arena);
  return failures;
}
