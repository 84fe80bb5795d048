// What the runtime's tests share. They run on whichever driver the library loads: the emulated
// device in `make test`, and a real one in `make test-gpu`.
#ifndef TESTS_RUNTIME_SUPPORT_H
#define TESTS_RUNTIME_SUPPORT_H

#include <cuda.h>

#include "../unit/expect.h"

// A function of the driver, called as an application beside the library would call it.
#define SPELLING(name) #name
#define CU(name) ((__typeof__(&(name)))find_in_driver(SPELLING(name)))
#define EXPECT_CU(name, ...) assert_int_equal(CU(name)(__VA_ARGS__), CUDA_SUCCESS)
void *find_in_driver(const char *name); // null if it has none

// The emulated device's own functions; see tests/emulator/include/emulator.h.
#define EMULATOR(name) CU(emulator_##name)
#include "../emulator/include/emulator.h"
bool is_emulated(void);

// A kernel that needs everything a call can have: two launches, scratch memory and a fault word.
// Its gather is on line 3.
extern const char *const GATHER;
hier_kernel *compile_gather(void);

// The arrays of one call of it, on the device or the host. These return statuses and assert
// nothing, so that any thread or process may use them.
enum { MOST_ELEMENTS = 4096 };
typedef struct {
  int64_t n;
  int32_t x[MOST_ELEMENTS], picks[MOST_ELEMENTS], y[MOST_ELEMENTS];
  hier_arg args[3];
} Problem;

void problem_create_on_host(Problem *problem, int64_t n);
hier_status problem_create(Problem *problem, int64_t n);
void problem_free(Problem *problem);
// Gives it inputs that depend on `seed`; a negative seed makes one subscript fall outside.
hier_status problem_fill(Problem *problem, int seed, void *stream);
bool problem_is_solved(Problem *problem, void *stream);

// Runs `work` in a child process, and returns what it returned, or 128 + the signal that killed it.
int in_child(int (*work)(void *context), void *context);

// The linker sends the library's allocations through here.
long heap_live_blocks(void);
long heap_allocations(void);
// Like emulator_fail_call(), for malloc(), calloc() and strdup().
long heap_fail_allocation(long nth);

#endif
