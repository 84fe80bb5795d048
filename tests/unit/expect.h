// cmocka, and assertions about calls to libhierrt.
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "base/list.h"
#include "hierrt.h"

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
// Stand for the two parameters that take a list and its length.
#define SHAPE(...) COUNT_OF(DIMS(__VA_ARGS__)), DIMS(__VA_ARGS__)
#define ARGS(...) ((hier_arg[]){__VA_ARGS__}), COUNT_OF(((hier_arg[]){__VA_ARGS__}))

// tests/run.py shows the reason.
#define SKIP_BECAUSE(reason) (print_message("SKIP: %s\n", reason), skip())

#define EXPECT_OK(call) expect_status(call, HIER_OK, NULL, __FILE__, __LINE__)
// The call must fail with `status`, and its message must hold each of the strings.
#define EXPECT_ERROR(call, status, ...)                                                            \
  expect_status(call, status, STRINGS(__VA_ARGS__), __FILE__, __LINE__)

static inline void expect_status(hier_status got, hier_status wanted, const char *const *words,
                                 const char *file, int line) {
  bool is_right = got == wanted;
  for (; words && *words; words++) is_right &= strstr(hier_error_message(), *words) != NULL;
  if (is_right) return;
  print_error("status %d, wanted %d: %s\n", got, wanted, got ? hier_error_message() : "");
  _fail(file, line);
  abort(); // never reached, which cmocka's header does not tell the linter
}

static inline hier_arg with_strides(hier_arg arg, const int64_t *strides) {
  arg.strides = strides;
  return arg;
}

#endif
