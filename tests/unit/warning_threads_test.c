// Threads add to one kernel's warnings, as they do when they plan, and read them meanwhile.
#include "api/handle.h"
#include "expect.h"

enum { THREADS = 8, ROUNDS = 20 };

typedef struct {
  hier_kernel *kernel;
  pthread_barrier_t *start;
  int number;
  bool has_failed;
} Worker;

// Every thread has the first warning, and only one has the second.
static bool add_round(const Worker *worker, int round) {
  Arena arena = {0};
  Diagnostics diagnostics = {.arena = &arena};
  diagnostics_warning(&diagnostics, (Span){0}, "round %d of all.", round);
  diagnostics_warning(&diagnostics, (Span){0}, "round %d of %d.", round, worker->number);
  const char *before = hier_warnings(worker->kernel);
  hier_status status = warnings_add(worker->kernel, &diagnostics);
  arena_free(&arena);
  return status == HIER_OK && !strncmp(hier_warnings(worker->kernel), before, strlen(before));
}

static void *work(void *context) {
  Worker *worker = context;
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(worker->start);
    worker->has_failed |= !add_round(worker, round);
  }
  return NULL;
}

static void expect_once(const char *text, const char *words) {
  const char *found = strstr(text, words);
  assert_non_null(found);
  assert_null(strstr(found + 1, words));
}

static void no_warning_is_lost_or_repeated(void **state) {
  (void)state;
  hier_kernel *kernel = NULL;
  Worker workers[THREADS];
  pthread_t threads[THREADS];
  pthread_barrier_t start;
  EXPECT_OK(hier_compile("kernel k() -> (Y: f32) { Y = 1 }", NULL, &kernel));
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){.kernel = kernel, .start = &start, .number = i};
    assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&start);

  Arena arena = {0};
  for (int i = 0; i < THREADS; i++) assert_false(workers[i].has_failed);
  for (int round = 0; round < ROUNDS; round++) {
    expect_once(hier_warnings(kernel), text_format(&arena, "round %d of all.", round));
    for (int i = 0; i < THREADS; i++)
      expect_once(hier_warnings(kernel), text_format(&arena, "round %d of %d.", round, i));
  }
  arena_free(&arena);
  hier_free(kernel);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(no_warning_is_lost_or_repeated)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
