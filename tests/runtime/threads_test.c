// Eight threads share one cold kernel, spread over every GPU there is. Each has its own stream,
// sizes and faults, and must see only its own results.
#include "support.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 8, ROUNDS = 25 };

typedef struct {
  hier_kernel *kernel;
  pthread_barrier_t *start;
  int number, gpu;
  CUstream stream;
  Problem on_device, on_host;
  const char *failed_check;
} Worker;

// cmocka's assertions belong to the main thread.
#define CHECK(condition)                                                                           \
  if (!(condition)) return (worker->failed_check = #condition), false

static bool work_one_round(Worker *worker, hier_call *call, int round) {
  hier_kernel *kernel = worker->kernel;
  Problem *problem = round % 3 == 2 ? &worker->on_host : &worker->on_device;
  CUstream stream = worker->stream;
  bool is_faulty = (round + worker->number) % 7 == 0;
  CHECK(!problem_fill(problem, is_faulty ? -1 : 100 * worker->number + round, stream));
  hier_status status =
      round % 3 == 1 ? hier_call_run(call, stream) : hier_run(kernel, problem->args, 3, stream);
  if (status == HIER_OK)
    status = round % 3 == 1 ? hier_call_wait(call, stream) : hier_wait(kernel, stream);
  CHECK(status == (is_faulty ? HIER_ERROR_BOUNDS : HIER_OK));
  CHECK(is_faulty ? strstr(hier_error_message(), "'Twice'") != NULL
                  : problem_is_solved(problem, stream));
  return true;
}

static bool work(Worker *worker) {
  hier_call *call = NULL;
  CHECK(!hier_select_gpu(worker->gpu));
  CHECK(!CU(cuStreamCreate)(&worker->stream, CU_STREAM_NON_BLOCKING));
  CHECK(!problem_create(&worker->on_device, 1001 + 2 * worker->number));
  problem_create_on_host(&worker->on_host, 1024 * (1 + worker->number % 2));
  CHECK(!hier_prepare(worker->kernel, worker->on_device.args, 3, &call));
  for (int round = 0; round < ROUNDS; round++)
    if (!work_one_round(worker, call, round)) return false;
  hier_call_free(call);
  problem_free(&worker->on_device);
  CHECK(!CU(cuStreamDestroy)(worker->stream));
  return true;
}

static void *run_worker(void *context) {
  Worker *worker = context;
  pthread_barrier_wait(worker->start);
  if (!work(worker))
    fprintf(stderr, "thread %d: %s\n%s\n", worker->number, worker->failed_check,
            hier_error_message());
  return NULL;
}

static void eight_threads_share_a_kernel(void **state) {
  (void)state;
  static Worker workers[THREADS];
  pthread_t threads[THREADS];
  pthread_barrier_t start;
  int gpus = 0;
  EXPECT_OK(hier_gpu_count(&gpus));
  hier_kernel *kernel = compile_gather();
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){.kernel = kernel, .start = &start, .number = i, .gpu = i / 2 % gpus};
    assert_int_equal(pthread_create(&threads[i], NULL, run_worker, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&start);
  for (int i = 0; i < THREADS; i++) assert_null(workers[i].failed_check);

  // There are odd sizes and round ones, and however the threads race, each is built once.
  hier_statistics statistics = {.struct_size = sizeof statistics};
  EXPECT_OK(hier_get_statistics(kernel, &statistics));
  assert_in_range(statistics.compilations + statistics.cache_hits, 1, 3);
  hier_free(kernel);
  assert_int_equal(heap_live_blocks(), 0);
  if (is_emulated()) assert_int_equal(EMULATOR(live_objects)(), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(eight_threads_share_a_kernel)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
