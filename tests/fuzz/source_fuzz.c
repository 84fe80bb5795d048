// Gives any text to the lexer, the parser and the checker, as a file, as a schedule and as the
// value of a definition. Each must be refused with a message or yield Programs that keep the IR's
// rules.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../unit/program_rules.h"
#include "base/utf8.h"
#include "frontend/frontend.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_safe_to_print(const Diagnostics *diagnostics) {
  Text text = {.arena = diagnostics->arena};
  diagnostics_render(diagnostics, &text, false);
  for (size_t at = 0; at < text.length;) {
    Utf8Character character = utf8_decode(text.bytes + at, text.length - at);
    assert(character.code == '\n' || utf8_is_printable(character));
    at += (size_t)character.length;
  }
}

static void check_file(Arena *arena, const Source *source, const Definition *definitions,
                       int count) {
  Diagnostics diagnostics = {.arena = arena};
  CheckedFile file;
  FrontendStatus status = frontend_check(arena, source, definitions, count, &diagnostics, &file);
  assert((status == FRONTEND_OK) == (diagnostics.error_count == 0));
  require_safe_to_print(&diagnostics);
  Text text = {.arena = arena};
  for (int i = 0; status == FRONTEND_OK && i < file.kernels.count; i++) {
    const char *rule = program_broken_rule(arena, file.kernels.items[i].program);
    if (rule && fprintf(stderr, "broken rule: %s\n", rule)) abort();
    program_print(file.kernels.items[i].program, &text);
    schedule_print(schedule_combination(arena, file.kernels.items[i].schedule, 0), "", "\n", &text);
  }
}

static void check_definitions(Arena *arena, const char *value) {
  static const char TEXT[] = "const C = 2  type T = f32\n"
                             "kernel k(X: T[N], s: i8) -> (Y: T[N + C]) { Y[i] = T(s * C) }";
  static const char *const NAMES[] = {"C", "T", "N", "s"};
  Definition definition = {NAMES[strlen(value) % (size_t)COUNT_OF(NAMES)], value, NULL};
  check_file(arena, &(Source){"fixed.hd", TEXT, .length = strlen(TEXT)}, &definition, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // The text is allocated alone, so that reading past its terminator is caught.
  char *text = calloc(size + 1, 1);
  if (!text) return 0;
  memcpy(text, data, size);
  Source source = {"fuzz.hd", text, .length = size};
  Arena arena = {0};
  check_file(&arena, &source, NULL, 0);
  Diagnostics diagnostics = {.arena = &arena};
  const Schedule *schedule = frontend_parse_schedule(&arena, &source, "k", &diagnostics);
  assert((schedule != NULL) == (diagnostics.error_count == 0));
  require_safe_to_print(&diagnostics);
  if (size < 64) check_definitions(&arena, text);
  arena_free(&arena);
  free(text);
  return 0;
}
