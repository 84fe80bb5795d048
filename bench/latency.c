// What libhierrt costs the host: the time to queue a run, beside a bare cuLaunchKernel(), and the
// time from source text to first result, with and without the disk cache.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "hierrt.h"

// A batch is shorter than the driver's queue, so no launch waits for the GPU.
enum { BATCH = 500, BATCHES = 101, PROCESSES = 3, ELEMENTS = 1024 };

static const char *const ADD =
    "kernel add(A: f32[N], B: f32[N]) -> (C: f32[N]) { C[i] = A[i] + B[i] }";
static const char *const MATMUL = "kernel matmul(A: f32[N, N], B: f32[N, N]) -> (C: f32[N, N]) {"
                                  "  C[i, j] = sum[k](A[i, k] * B[k, j])"
                                  "}";

static void check(hier_status status) {
  if (status == HIER_OK) return;
  fprintf(stderr, "%s\n", hier_error_message());
  exit(1);
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts the values.
static double median(double *values, int count) {
  qsort(values, (size_t)count, sizeof *values, by_value);
  return values[count / 2];
}

// The kernels' three arrays, with every dimension ELEMENTS. Their contents do not matter.
static void allocate_arrays(int rank, hier_arg args[3]) {
  static const int64_t shape[] = {ELEMENTS, ELEMENTS};
  const char *names[] = {"A", "B", "C"};
  for (int i = 0; i < 3; i++) {
    args[i] = hier_device_array(names[i], NULL, HIER_F32, rank, shape);
    check(hier_device_alloc(sizeof(float) * ELEMENTS * ELEMENTS, &args[i].data));
  }
}

// ---- Source text to first result ----

// The context is up and the arrays are on the device. Loading NVRTC is part of the time.
static double time_first_result(const char *source, const char *cache) {
  hier_options options = hier_default_options();
  options.cache_dir = cache;
  hier_kernel *kernel = NULL;
  hier_arg args[3];
  check(hier_select_gpu(0));
  allocate_arrays(source == MATMUL ? 2 : 1, args);

  double start = seconds_now();
  check(hier_compile(source, &options, &kernel));
  check(hier_run(kernel, args, 3, NULL));
  check(hier_wait(kernel, NULL));
  return seconds_now() - start;
}

static double time_in_new_process(const char *source, const char *cache) {
  int ends[2];
  double seconds = 0;
  fflush(stdout);
  if (pipe(ends) != 0) exit(1);
  if (fork() == 0) {
    seconds = time_first_result(source, cache);
    _exit(write(ends[1], &seconds, sizeof seconds) != sizeof seconds);
  }
  close(ends[1]);
  if (read(ends[0], &seconds, sizeof seconds) != sizeof seconds) exit(1);
  close(ends[0]);
  wait(NULL);
  return seconds;
}

static void report_first_result(const char *name, const char *source) {
  double compiled[PROCESSES], cached[PROCESSES];
  for (int i = 0; i < PROCESSES; i++) {
    char cache[] = "/tmp/hierc-latency-XXXXXX";
    if (!mkdtemp(cache)) exit(1);
    compiled[i] = time_in_new_process(source, cache);
    cached[i] = time_in_new_process(source, cache);
    if (fork() == 0) _exit(execlp("rm", "rm", "-r", cache, NULL));
    wait(NULL);
  }
  printf("first result, %-12s %7.1f ms, or %.2f ms from the disk cache\n", name,
         1e3 * median(compiled, PROCESSES), 1e3 * median(cached, PROCESSES));
}

// ---- Queueing a run ----

// An empty kernel with the parameters that ADD's has.
static const char *const BARE_PTX = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                    ".visible .entry bare(.param .u64 a, .param .u64 b,\n"
                                    "                     .param .u64 c, .param .u32 n) { ret; }\n";

typedef struct {
  hier_kernel *kernel;
  hier_call *call;
  hier_arg args[3];
  CUstream stream;
  __typeof__(cuLaunchKernel) *launch;
  CUfunction bare;
} Setting;

static void load_bare_kernel(Setting *setting) {
  const char *path = NULL;
  check(hier_driver_version(NULL, &path));
  void *driver = dlopen(path, RTLD_NOW);
#define FIND(name) ((__typeof__(&(name)))dlsym(driver, #name))
  CUmodule module = NULL;
  setting->launch = FIND(cuLaunchKernel);
  if (FIND(cuModuleLoadData)(&module, BARE_PTX) ||
      FIND(cuModuleGetFunction)(&setting->bare, module, "bare") ||
      FIND(cuStreamCreate)(&setting->stream, CU_STREAM_NON_BLOCKING)) {
    fprintf(stderr, "the driver could not load the bare kernel\n");
    exit(1);
  }
}

static void launch_bare(Setting *setting) {
  hier_arg *args = setting->args;
  void *parameters[] = {&args[0].data, &args[1].data, &args[2].data, &(int){ELEMENTS}};
  if (setting->launch(setting->bare, 1, 1, 1, 256, 1, 1, 0, setting->stream, parameters, NULL))
    exit(1);
}

static void run_prepared(Setting *setting) { check(hier_call_run(setting->call, setting->stream)); }

// A and C trade places each time.
static void run_updated(Setting *setting) {
  void *a = setting->args[0].data;
  setting->args[0].data = setting->args[2].data;
  setting->args[2].data = a;
  check(hier_call_update(setting->call, setting->args, 3));
  run_prepared(setting);
}

static void run_by_name(Setting *setting) {
  check(hier_run(setting->kernel, setting->args, 3, setting->stream));
}

static double time_batch(Setting *setting, void (*run)(Setting *)) {
  double start = seconds_now();
  for (int i = 0; i < BATCH; i++) run(setting);
  double seconds = (seconds_now() - start) / BATCH;
  check(hier_wait(setting->kernel, setting->stream));
  return seconds;
}

static void report_queueing(void) {
  Setting setting = {0};
  check(hier_select_gpu(0));
  check(hier_compile(ADD, NULL, &setting.kernel));
  allocate_arrays(1, setting.args);
  check(hier_prepare(setting.kernel, setting.args, 3, &setting.call));
  load_bare_kernel(&setting);

  // They take turns, so that a drifting clock speed favours none.
  enum { WAYS = 4 };
  const char *names[] = {"cuLaunchKernel", "hier_call_run", "hier_call_update and run", "hier_run"};
  void (*ways[])(Setting *) = {launch_bare, run_prepared, run_updated, run_by_name};
  double times[WAYS][BATCHES];
  for (int batch = 0; batch < BATCHES; batch++)
    for (int way = 0; way < WAYS; way++) times[way][batch] = time_batch(&setting, ways[way]);
  for (int way = 0; way < WAYS; way++)
    printf("%-26s %7.2f us, %.2f times the bare launch\n", names[way],
           1e6 * median(times[way], BATCHES),
           median(times[way], BATCHES) / median(times[0], BATCHES));
}

// The processes are forked first, while this one has not yet started the driver.
int main(void) {
  report_first_result("elementwise", ADD);
  report_first_result("matmul", MATMUL);
  report_queueing();
  return 0;
}
