// The editors' lists of words must be the compiler's own. Each list is one line of its file.
#include <ctype.h>
#include <stdio.h>

#include "expect.h"
#include "frontend/syntax.h"
#include "plan/schedule/knobs.h"

static Arena arena;

static const char *read_file(const char *path) {
  enum { MOST_BYTES = 1 << 16 };
  char *text = arena_alloc(&arena, MOST_BYTES + 1, 1);
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  assert_in_range(fread(text, 1, MOST_BYTES, file), 1, MOST_BYTES - 1);
  fclose(file);
  return text;
}

static bool has(const NameList *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (text_equal(names->items[i], name)) return true;
  return false;
}

// The words from `opening`, which comes after `marker`, up to one of the characters of `ends`.
static NameList words_after(const char *path, const char *marker, const char *opening,
                            const char *ends) {
  const char *at = strstr(read_file(path), marker);
  assert_non_null(at);
  at = strstr(at + strlen(marker), opening) + strlen(opening);
  NameList words = {0};
  for (const char *end = at + strcspn(at, ends); at < end; at++) {
    const char *start = at;
    while (isalnum((unsigned char)*at) || *at == '_') at++;
    if (at > start) LIST_PUSH(&arena, &words, text_copy(&arena, start, (size_t)(at - start)));
  }
  return words;
}

static void expect_words(const NameList *wanted, const char *vim_group, const char *scope) {
  const NameList found[] = {words_after("editors/vim/syntax/hd.vim", vim_group, "\\v<(", ")"),
                            words_after("editors/vscode/hd.tmLanguage.json", scope, "\\\\b(", ")")};
  for (int i = 0; i < COUNT_OF(found); i++) {
    const char *list = i ? scope : vim_group;
    for (int j = 0; j < wanted->count; j++)
      if (!has(&found[i], wanted->items[j])) fail_msg("%s lacks '%s'", list, wanted->items[j]);
    for (int j = 0; j < found[i].count; j++)
      if (!has(wanted, found[i].items[j])) fail_msg("%s has '%s'", list, found[i].items[j]);
  }
}

static void keywords_are_the_lexers(void **state) {
  (void)state;
  // The parser gives these two their meaning, so that they stay free as names.
  NameList words = {0};
  LIST_PUSH(&arena, &words, "by");
  LIST_PUSH(&arena, &words, "while");
  for (const char *at = read_file("grammar/lexer.re"); (at = strstr(at, "\n      \"")); at++) {
    const char *word = strchr(at, '"') + 1;
    if (isalpha((unsigned char)*word))
      LIST_PUSH(&arena, &words, text_copy(&arena, word, strcspn(word, "\"")));
  }
  expect_words(&words, "hdKeyword", "keyword.control.hd");
}

static void functions_and_types_are_the_checkers(void **state) {
  (void)state;
  NameList all = {0}, functions = {0}, types = {0}, reductions = {0};
  builtin_names(&arena, &all);
  LIST_PUSH(&arena, &all, "grad");
  for (int i = 0; i < all.count; i++) {
    Type type = TYPE_BOOL;
    NameList *kind = type_from_name(all.items[i], &type) ? &types : &functions;
    LIST_PUSH(&arena, kind, all.items[i]);
  }
  reduction_names(&arena, &reductions);
  expect_words(&functions, "hdFunction", "support.function.hd");
  expect_words(&types, "hdType", "storage.type.hd");
  expect_words(&reductions, "hdReduction", "support.function.reduction.hd");
}

static void directives_are_the_schedules(void **state) {
  (void)state;
  NameList words = {0};
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    LIST_PUSH(&arena, &words, knob_info((Knob)knob)->name);
  expect_words(&words, "hdDirective", "support.function.directive.hd");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(keywords_are_the_lexers),
                                     cmocka_unit_test(functions_and_types_are_the_checkers),
                                     cmocka_unit_test(directives_are_the_schedules)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  arena_free(&arena);
  return failures;
}
