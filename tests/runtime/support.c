// The shared problem, and the ways to reach behind the library: into its driver and its heap.
#include "support.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void *find_in_driver(const char *name) {
  const char *chosen = getenv("HIER_CUDA_DRIVER");
  void *library = dlopen(chosen ? chosen : "libcuda.so.1", RTLD_NOW);
  return library ? dlsym(library, name) : NULL;
}

bool is_emulated(void) { return find_in_driver("emulator_fail_call") != NULL; }

// ---- The problem ----

const char *const GATHER = "kernel gather(X: i32[N], Picks: i32[N]) -> (Y: i32[N]) {\n"
                           "  Twice[i] = 2 * X[i]\n"
                           "  Y[i] = Twice[Picks[i]] + 1\n"
                           "}\n"
                           "schedule gather { Twice: materialize }\n";

hier_kernel *compile_gather(void) {
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(GATHER, NULL, &kernel));
  return kernel;
}

static size_t bytes_of(const Problem *problem) { return (size_t)problem->n * sizeof(int32_t); }
static bool is_on_device(const Problem *problem) {
  return problem->args[0].kind == HIER_DEVICE_ARRAY;
}

void problem_create_on_host(Problem *problem, int64_t n) {
  problem->n = n;
  problem->args[0] = hier_host_array("X", problem->x, HIER_I32, 1, &problem->n);
  problem->args[1] = hier_host_array("Picks", problem->picks, HIER_I32, 1, &problem->n);
  problem->args[2] = hier_host_array("Y", problem->y, HIER_I32, 1, &problem->n);
}

hier_status problem_create(Problem *problem, int64_t n) {
  hier_status status = HIER_OK;
  problem_create_on_host(problem, n);
  for (int i = 0; i < COUNT_OF(problem->args); i++) {
    problem->args[i].kind = HIER_DEVICE_ARRAY;
    problem->args[i].data = NULL;
    if (status == HIER_OK) status = hier_device_alloc(bytes_of(problem), &problem->args[i].data);
  }
  return status;
}

void problem_free(Problem *problem) {
  for (int i = 0; i < COUNT_OF(problem->args) && is_on_device(problem); i++)
    hier_device_free(problem->args[i].data);
}

hier_status problem_fill(Problem *problem, int seed, void *stream) {
  for (int i = 0; i < problem->n; i++) {
    problem->x[i] = 10000 * seed + i;
    problem->picks[i] = (int32_t)((7 * i + abs(seed)) % problem->n);
    problem->y[i] = 0;
  }
  if (seed < 0) problem->picks[problem->n / 2] = (int32_t)problem->n;
  const int32_t *from[] = {problem->x, problem->picks, problem->y};
  hier_status status = HIER_OK;
  for (int i = 0; i < COUNT_OF(from) && is_on_device(problem) && status == HIER_OK; i++)
    status = hier_copy_to_device(problem->args[i].data, from[i], bytes_of(problem), stream);
  return status;
}

bool problem_is_solved(Problem *problem, void *stream) {
  if (is_on_device(problem) &&
      hier_copy_to_host(problem->y, problem->args[2].data, bytes_of(problem), stream) != HIER_OK)
    return false;
  for (int i = 0; i < problem->n; i++)
    if (problem->y[i] != 2 * problem->x[problem->picks[i]] + 1) return false;
  return true;
}

int in_child(int (*work)(void *context), void *context) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    // A failed assertion must end the child, not start it on the next test.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    int result = work(context);
    fflush(NULL);
    _exit(result);
  }
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// ---- The heap ----

static _Atomic long live_blocks, allocations, failing_allocation;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void __real_free(void *block);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
char *__wrap_strdup(const char *string);
void __wrap_free(void *block);

// Relaxed, so that counting hides no race from ThreadSanitizer.
static long add(_Atomic long *counter, long amount) {
  return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

static bool may_allocate(void) { return add(&allocations, 1) != add(&failing_allocation, 0); }

static void *counted(void *block) {
  add(&live_blocks, block != NULL);
  return block;
}

void *__wrap_malloc(size_t size) { return may_allocate() ? counted(__real_malloc(size)) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
  return may_allocate() ? counted(__real_calloc(count, size)) : NULL;
}

char *__wrap_strdup(const char *string) {
  char *copy = __wrap_malloc(strlen(string) + 1);
  return copy ? memcpy(copy, string, strlen(string) + 1) : NULL;
}

void __wrap_free(void *block) {
  add(&live_blocks, -(block != NULL));
  __real_free(block);
}

long heap_live_blocks(void) { return live_blocks; }
long heap_allocations(void) { return allocations; }

long heap_fail_allocation(long nth) {
  long still_to_go = failing_allocation > allocations ? failing_allocation - allocations : 0;
  failing_allocation = nth ? allocations + nth : 0;
  return still_to_go;
}
