// What depends on how a process starts: missing libraries, the disk cache, and a failure at each
// allocation and each driver call from the very first. Every case runs in a fresh child, so this
// process never starts the driver.
#include "support.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static Problem problem;

static hier_status solve_on_host(hier_options options, hier_statistics *statistics) {
  hier_kernel *kernel = NULL;
  options.struct_size = sizeof options;
  problem_create_on_host(&problem, 1001);
  EXPECT_OK(problem_fill(&problem, 1, NULL));
  EXPECT_OK(hier_compile(GATHER, &options, &kernel));
  hier_status status = hier_run(kernel, problem.args, 3, NULL);
  if (status == HIER_OK) assert_true(problem_is_solved(&problem, NULL));
  if (statistics) EXPECT_OK(hier_get_statistics(kernel, statistics));
  hier_free(kernel);
  return status;
}

// ---- Missing parts ----

typedef struct {
  const char *variable, *value, *message;
} Lack;

static int run_with_lack(void *context) {
  const Lack *lack = context;
  setenv(lack->variable, lack->value, 1);
  EXPECT_ERROR(hier_gpu_ready(), HIER_ERROR_NO_GPU, lack->message);
  EXPECT_ERROR(solve_on_host((hier_options){0}, NULL), HIER_ERROR_NO_GPU, lack->message);
  assert_null(strchr(hier_error_message(), '\n'));
  EXPECT_OK(solve_on_host((hier_options){.device = HIER_DEVICE_AUTO}, NULL));
  return 0;
}

static void without_a_gpu_only_those_who_allow_it_are_interpreted(void **state) {
  (void)state;
  Lack lacks[] = {
      {"HIER_CUDA_DRIVER", "/nowhere/libcuda.so.1", "/nowhere/libcuda.so.1"},
      {"HIER_CUDA_DRIVER", "libm.so.6", "lacks cuInit"},
      {"HIER_NVRTC", "/nowhere/libnvrtc.so", "HIER_NVRTC"},
      {is_emulated() ? "HIER_EMULATOR_DEVICES" : "CUDA_VISIBLE_DEVICES", is_emulated() ? "0" : "",
       "sees no GPU"},
      {"HIER_EMULATOR_ARCH", "sm_61", "sm_75"},
  };
  for (int i = 0; i < COUNT_OF(lacks) - !is_emulated(); i++)
    assert_int_equal(in_child(run_with_lack, &lacks[i]), 0);
}

// ---- Contexts that come and go ----

static void solve_on_device(hier_kernel *kernel) {
  EXPECT_OK(problem_create(&problem, 1001));
  EXPECT_OK(problem_fill(&problem, 1, NULL));
  EXPECT_OK(hier_run(kernel, problem.args, 3, NULL));
  EXPECT_OK(hier_wait(kernel, NULL));
  assert_true(problem_is_solved(&problem, NULL));
  problem_free(&problem);
}

static int outlive_contexts(void *context) {
  (void)context;
  hier_kernel *kernel = compile_gather();
  solve_on_device(kernel);
  EXPECT_CU(cuDevicePrimaryCtxReset, 0);
  solve_on_device(kernel);

  CUcontext own = NULL, current = NULL;
  CUresult (*create)(CUcontext *, unsigned, CUdevice) = find_in_driver("cuCtxCreate_v2");
  assert_int_equal(create(&own, 0, 0), CUDA_SUCCESS);
  solve_on_device(kernel);
  EXPECT_CU(cuCtxGetCurrent, &current);
  assert_ptr_equal(current, own);
  hier_free(kernel);
  EXPECT_CU(cuCtxDestroy, own);
  return 0;
}

static void a_kernel_survives_a_reset_and_runs_in_the_callers_own_context(void **state) {
  (void)state;
  if (is_emulated()) SKIP_BECAUSE("there is no real GPU to reset");
  assert_int_equal(in_child(outlive_contexts, NULL), 0);
}

// ---- The disk cache ----

static bool is_nvrtc_loaded(void) {
  char line[4096];
  bool is_loaded = false;
  FILE *maps = fopen("/proc/self/maps", "r");
  assert_non_null(maps);
  while (fgets(line, sizeof line, maps)) is_loaded |= strstr(line, "libnvrtc") != NULL;
  fclose(maps);
  return is_loaded;
}

enum { COMPILED = 10, PLANNED, RECALLED };

static int run_with_cache(void *options) {
  hier_statistics statistics = {.struct_size = sizeof statistics};
  EXPECT_OK(solve_on_host(*(hier_options *)options, &statistics));
  assert_int_equal(statistics.compilations + statistics.cache_hits, 1);
  if (!statistics.cache_hits) return COMPILED;
  assert_false(is_nvrtc_loaded());
  return statistics.plans ? PLANNED : RECALLED;
}

static int race_for_cache(void *options) {
  for (int i = 0; i < 8; i++)
    if (fork() == 0) _exit(run_with_cache(options));
  for (int status = 0; wait(&status) > 0;)
    assert_in_range(WIFEXITED(status) ? WEXITSTATUS(status) : 0, COMPILED, RECALLED);
  return 0;
}

static int run_as_another_gpu(void *options) {
  setenv("HIER_EMULATOR_ARCH", "sm_120", 1);
  return run_with_cache(options);
}

static void remove_folder(const char *folder) {
  if (fork() == 0) _exit(execlp("rm", "rm", "-r", folder, NULL));
  wait(NULL);
}

static void later_processes_use_the_disk_cache(void **state) {
  (void)state;
  char folder[] = "/tmp/hierc-process-test-XXXXXX";
  hier_options cached = {.cache_dir = mkdtemp(folder)};
  assert_int_equal(in_child(race_for_cache, &cached), 0);
  assert_int_equal(in_child(run_with_cache, &cached), RECALLED);
  hier_options same_code = {.cache_dir = folder, .fp32 = HIER_FP32_TF32};
  assert_int_equal(in_child(run_with_cache, &same_code), PLANNED);
  hier_options other_code = {.cache_dir = folder, .definitions = STRINGS("N=1001")};
  assert_int_equal(in_child(run_with_cache, &other_code), COMPILED);
  if (is_emulated()) assert_int_equal(in_child(run_as_another_gpu, &cached), COMPILED);
  hier_options uncached = {.cache_dir = folder, .flags = HIER_NO_DISK_CACHE};
  assert_int_equal(in_child(run_with_cache, &uncached), COMPILED);
  hier_options unusable = {.cache_dir = "/dev/null/cache"};
  assert_int_equal(in_child(run_with_cache, &unusable), COMPILED);
  remove_folder(folder);
}

// Three shuffles that only their names tell apart, and then one that has `step` in it.
// A is inout, as the first would load an input before its wait, and so differ.
static uint64_t kernels_compiled_for(const char *folder, int step) {
  char source[256];
  (void)snprintf(source, sizeof source,
                 "kernel k(inout A: i32[5]) -> (B: i32[5], C: i32[5], D: i32[5], E: i32[5]) {\n"
                 "B[i] = A[2 * i %% 5]\n C[j] = B[2 * j %% 5]\n D[k] = C[2 * k %% 5]\n"
                 "E[i] = D[%d * i %% 5] }",
                 step);
  int32_t arrays[5][5] = {{0, 1, 2, 3, 4}};
  const char *const *names = STRINGS("A", "B", "C", "D", "E");
  hier_arg args[5];
  const int64_t shape[] = {5};
  for (int i = 0; i < 5; i++) args[i] = hier_host_array(names[i], arrays[i], HIER_I32, 1, shape);
  hier_kernel *kernel = NULL;
  hier_options options = {sizeof options, .cache_dir = folder};
  hier_statistics statistics = {.struct_size = sizeof statistics};
  EXPECT_OK(hier_compile(source, &options, &kernel));
  EXPECT_OK(hier_run(kernel, args, 5, NULL));
  EXPECT_OK(hier_get_statistics(kernel, &statistics));
  hier_free(kernel);
  for (int i = 0; i < 5; i++) assert_int_equal(arrays[4][i], 8 * step * i % 5);
  return statistics.kernels_compiled;
}

static int build_then_edit(void *folder) {
  assert_int_equal(kernels_compiled_for(folder, 3), 2);
  assert_int_equal(kernels_compiled_for(folder, 4), 1);
  assert_int_equal(kernels_compiled_for(folder, 3), 0);
  return 0;
}

static void each_distinct_kernel_is_compiled_once(void **state) {
  (void)state;
  char folder[] = "/tmp/hierc-process-test-XXXXXX";
  assert_int_equal(in_child(build_then_edit, mkdtemp(folder)), 0);
  remove_folder(folder);
}

// ---- Injected failures ----

typedef struct {
  hier_kernel *kernel, *interpreted;
  hier_call *call;
  char *text;
  Problem on_device, on_host;
} Tour;

static const char *tour_cache; // or null

// A tour of the library, one call at a time, so that a call which fails can be tried again.
enum { TOUR_STEPS = 13 };
static hier_status take_step(Tour *tour, int step) {
  hier_options on_cpu = hier_default_options(), cached = hier_default_options();
  cached.cache_dir = tour_cache;
  on_cpu.device = HIER_DEVICE_CPU;
  hier_gpu_info info = {.struct_size = sizeof info};
  int64_t size = 0;
  switch (step) {
  case 0: return hier_compile(GATHER, &cached, &tour->kernel);
  case 1: return hier_compile(GATHER, &on_cpu, &tour->interpreted);
  case 2: return hier_run(tour->interpreted, tour->on_host.args, 3, NULL);
  case 3: return hier_size(tour->kernel, tour->on_host.args, 1, "N", &size);
  case 4: return hier_emit(tour->kernel, HIER_EMIT_CUDA, NULL, 0, &tour->text, NULL);
  case 5: return hier_get_gpu_info(0, &info);
  case 6: problem_free(&tour->on_device); return problem_create(&tour->on_device, 33);
  case 7: return problem_fill(&tour->on_device, 2, NULL);
  case 8: return hier_run(tour->kernel, tour->on_device.args, 3, NULL);
  case 9: return hier_wait(tour->kernel, NULL);
  case 10: return hier_run(tour->kernel, tour->on_host.args, 3, NULL);
  case 11: return hier_prepare(tour->kernel, tour->on_host.args, 3, &tour->call);
  default: return problem_fill(&tour->on_host, 3, NULL) | hier_call_run(tour->call, NULL);
  }
}

typedef struct {
  long (*arm)(long nth);
  long nth;
} Injection;

enum { RECOVERED = 10, GPU_LOST, NOT_REACHED };

static int tour_with_failure(void *context) {
  const Injection *injection = context;
  static Tour tour;
  problem_create_on_host(&tour.on_host, 33);
  EXPECT_OK(problem_fill(&tour.on_host, 1, NULL));
  injection->arm(injection->nth);
  for (int step = 0; step < TOUR_STEPS; step++) {
    hier_status status = take_step(&tour, step);
    if (status == HIER_OK) continue;
    // A driver that fails to start is not started again.
    if (status == HIER_ERROR_NO_GPU && strstr(hier_error_message(), "could not start"))
      return GPU_LOST;
    EXPECT_ERROR(status, HIER_ERROR_MEMORY, "out of", "memory");
    EXPECT_OK(take_step(&tour, step));
  }
  bool was_reached = injection->arm(0) == 0;
  assert_true(problem_is_solved(&tour.on_device, NULL) && problem_is_solved(&tour.on_host, NULL));
  hier_text_free(tour.text);
  hier_call_free(tour.call);
  hier_free(tour.kernel);
  hier_free(tour.interpreted);
  problem_free(&tour.on_device);
  CUcontext left_current = NULL;
  EXPECT_CU(cuCtxGetCurrent, &left_current);
  assert_null(left_current);
  assert_int_equal(heap_live_blocks(), 0);
  assert_int_equal(EMULATOR(live_objects)(), 0);
  return was_reached ? RECOVERED : NOT_REACHED;
}

static void inject_everywhere(long (*arm)(long nth), long fewest) {
  Injection injection = {arm, 1};
  for (int outcome; (outcome = in_child(tour_with_failure, &injection)) != NOT_REACHED;
       injection.nth++)
    if (outcome != RECOVERED && outcome != GPU_LOST) fail_msg("at failure %ld", injection.nth);
  print_message("%ld failures injected\n", injection.nth - 1);
  assert_true(injection.nth > fewest);
}

// A real driver takes too long to start hundreds of times.
static void every_allocation_may_fail(void **state) {
  (void)state;
  if (!is_emulated()) SKIP_BECAUSE("failures are injected on the emulated device");
  inject_everywhere(heap_fail_allocation, 20);

  // The first tour fills the cache, and the rest read it.
  char folder[] = "/tmp/hierc-process-test-XXXXXX";
  tour_cache = mkdtemp(folder);
  inject_everywhere(heap_fail_allocation, 20);
  remove_folder(folder);
  tour_cache = NULL;
}

static void every_driver_call_may_fail(void **state) {
  (void)state;
  if (!is_emulated()) SKIP_BECAUSE("failures are injected on the emulated device");
  inject_everywhere(EMULATOR(fail_call), 100);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(without_a_gpu_only_those_who_allow_it_are_interpreted),
      cmocka_unit_test(a_kernel_survives_a_reset_and_runs_in_the_callers_own_context),
      cmocka_unit_test(later_processes_use_the_disk_cache),
      cmocka_unit_test(each_distinct_kernel_is_compiled_once),
      cmocka_unit_test(every_allocation_may_fail),
      cmocka_unit_test(every_driver_call_may_fail),
  };
  setenv("HIER_CACHE_DIR", "off", 1);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
