// The C rows of interfaces.py: what a run of `Y = X + 1` costs through each of the library's calls
// and through an emitted launcher, beside a bare cuLaunchKernel() of the same code.
//
//   latency LAUNCHER.so SIZE...
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "hierrt.h"

// A batch is shorter than the driver's queue, so no launch waits for the GPU.
enum { MOST_CALLS = 500, ELEMENTS_IN_BATCH = 1 << 28, BATCHES = 21, MOST_SIZES = 4, THREADS = 256 };

#define SOURCE "kernel add(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] + 1 }"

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

// ---- The ways ----

// Each thread adds 1 to four elements.
static const char *const BARE_PTX =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry bare(.param .u64 x, .param .u64 y) {\n"
    "  .reg .b32 t, b; .reg .b64 at, from, to; .reg .f32 v<4>;\n"
    "  mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 t, b, 256, t; mul.wide.u32 at, t, 16;\n"
    "  ld.param.u64 from, [x]; ld.param.u64 to, [y]; add.u64 from, from, at; add.u64 to, to, at;\n"
    "  ld.global.v4.f32 {v0, v1, v2, v3}, [from];\n"
    "  add.f32 v0, v0, 1.0; add.f32 v1, v1, 1.0; add.f32 v2, v2, 1.0; add.f32 v3, v3, 1.0;\n"
    "  st.global.v4.f32 [to], {v0, v1, v2, v3}; ret;\n"
    "}\n";

typedef struct {
  int64_t size;
  hier_kernel *kernel;
  hier_call *call;
  hier_arg on_device[2], on_host[2];
  __typeof__(cuLaunchKernel) *launch;
  CUfunction bare;
  int (*launcher)(const void *x, void *y, int64_t size, void *scratch, int *fault, void *stream);
} Setting;

static void require(int is_good, const char *complaint) {
  if (is_good) return;
  fprintf(stderr, "%s\n", complaint);
  exit(1);
}

static void load_peers(Setting *setting, const char *launcher) {
  const char *path = NULL;
  check(hier_driver_version(NULL, &path));
  void *driver = dlopen(path, RTLD_NOW), *emitted = dlopen(launcher, RTLD_NOW);
#define FIND(name) ((__typeof__(&(name)))dlsym(driver, #name))
  CUmodule module = NULL;
  setting->launch = FIND(cuLaunchKernel);
  require(!FIND(cuModuleLoadData)(&module, BARE_PTX) &&
              !FIND(cuModuleGetFunction)(&setting->bare, module, "bare"),
          "the driver could not load the bare kernel");
  setting->launcher = emitted ? dlsym(emitted, "hd_add") : NULL;
  require(setting->launcher != NULL, "the launcher could not be loaded");
}

static void launch_bare(Setting *setting) {
  void *parameters[] = {&setting->on_device[0].data, &setting->on_device[1].data};
  unsigned blocks = (unsigned)(setting->size / 4 / THREADS);
  require(!setting->launch(setting->bare, blocks, 1, 1, THREADS, 1, 1, 0, NULL, parameters, NULL),
          "the bare launch failed");
}

static void run_launcher(Setting *setting) {
  require(!setting->launcher(setting->on_device[0].data, setting->on_device[1].data, setting->size,
                             NULL, NULL, NULL),
          "the launcher failed");
}

static void run_prepared(Setting *setting) { check(hier_call_run(setting->call, NULL)); }

// X and Y trade places each time.
static void run_updated(Setting *setting) {
  void *x = setting->on_device[0].data;
  setting->on_device[0].data = setting->on_device[1].data;
  setting->on_device[1].data = x;
  check(hier_call_update(setting->call, setting->on_device, 2));
  run_prepared(setting);
}

static void run_on_device(Setting *setting) {
  check(hier_run(setting->kernel, setting->on_device, 2, NULL));
}

static void run_on_host(Setting *setting) {
  check(hier_run(setting->kernel, setting->on_host, 2, NULL));
}

static const struct {
  const char *name;
  void (*run)(Setting *);
} WAYS[] = {{"a bare `cuLaunchKernel`", launch_bare},
            {"An emitted launcher", run_launcher},
            {"`hier_call_run`", run_prepared},
            {"The same after `hier_call_update`", run_updated},
            {"`hier_run` on device arrays", run_on_device},
            {"`hier_run` on host arrays", run_on_host}};
enum { WAY_COUNT = sizeof WAYS / sizeof *WAYS };

// ---- Timing ----

static double time_batch(Setting *setting, int way) {
  int64_t count = ELEMENTS_IN_BATCH / setting->size / (WAYS[way].run == run_on_host ? 4 : 1);
  count = count < 1 ? 1 : count > MOST_CALLS ? MOST_CALLS : count;
  double start = seconds_now();
  for (int i = 0; i < count; i++) WAYS[way].run(setting);
  check(hier_wait(setting->kernel, NULL));
  return (seconds_now() - start) / (double)count;
}

// The ways take turns, so that a drifting clock speed favours none.
static void time_ways(Setting *setting, double microseconds[WAY_COUNT]) {
  size_t bytes = (size_t)setting->size * sizeof(float);
  for (int i = 0; i < 2; i++) {
    setting->on_host[i] =
        hier_host_array(i ? "Y" : "X", calloc(1, bytes), HIER_F32, 1, &setting->size);
    setting->on_device[i] = hier_device_array(i ? "Y" : "X", NULL, HIER_F32, 1, &setting->size);
    check(hier_device_alloc(bytes, &setting->on_device[i].data));
  }
  check(hier_prepare(setting->kernel, setting->on_device, 2, &setting->call));
  double times[WAY_COUNT][BATCHES];
  for (int batch = 0; batch < BATCHES; batch++)
    for (int way = 0; way < WAY_COUNT; way++) times[way][batch] = time_batch(setting, way);
  for (int way = 0; way < WAY_COUNT; way++) microseconds[way] = 1e6 * median(times[way], BATCHES);
  hier_call_free(setting->call);
  for (int i = 0; i < 2; i++) {
    free(setting->on_host[i].data);
    hier_device_free(setting->on_device[i].data);
  }
}

int main(int count, char **words) {
  int sizes = count - 2;
  require(sizes > 0 && sizes <= MOST_SIZES, "usage: latency LAUNCHER.so SIZE...");
  Setting setting = {0};
  check(hier_select_gpu(0));
  check(hier_compile(SOURCE, NULL, &setting.kernel));
  load_peers(&setting, words[1]);
  double microseconds[MOST_SIZES][WAY_COUNT];
  for (int i = 0; i < sizes; i++) {
    setting.size = strtoll(words[2 + i], NULL, 10);
    require(setting.size > 0 && setting.size / 4 % THREADS == 0, "a size must fill whole blocks");
    time_ways(&setting, microseconds[i]);
  }
  for (int way = 0; way < WAY_COUNT; way++) {
    printf("%s", WAYS[way].name);
    for (int i = 0; i < sizes; i++) printf("\t%.3f", microseconds[i][way]);
    printf("\n");
  }
  return 0;
}
