#include "fiber.hpp"

#include "report.hpp"

#include <sys/mman.h>
#include <vector>

// Pushes the registers that the System V ABI preserves, and pops those of the other stack.
extern "C" void switch_stacks(void **save, void *restore);
asm(R"(
  .pushsection .text
  .local switch_stacks
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

// Room for a device thread's local memory, and for a sanitizer to print its report.
constexpr size_t STACK_BYTES = 1 << 20;
constexpr int SAVED_REGISTERS = 6;

auto &free_stacks = *new std::vector<char *>;
size_t stacks_made;
void *scheduler;
Fiber *starting;
void (*starting_body)();
bool has_finished;

// Returns the top of a stack. Tops are staggered, or they would all share one cache set.
char *take_stack() {
  if (!free_stacks.empty()) {
    char *top = free_stacks.back();
    free_stacks.pop_back();
    return top;
  }
  void *memory = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) fault("no memory for a thread's stack");
  madvise(memory, STACK_BYTES, MADV_NOHUGEPAGE);
  return static_cast<char *>(memory) + STACK_BYTES - stacks_made++ % 251 * 192;
}

} // namespace

void Fiber::start() {
  Fiber *self = starting;
  starting_body();
  has_finished = true;
  self->suspend();
  __builtin_unreachable();
}

bool Fiber::resume(void (*body)()) {
  if (!stack) {
    stack = take_stack();
    void **top = reinterpret_cast<void **>(stack);
    top[-1] = nullptr; // start()'s return address, which ends a backtrace
    top[-2] = reinterpret_cast<void *>(start);
    stack_pointer = top - 2 - SAVED_REGISTERS;
    starting = this;
    starting_body = body;
  }
  has_finished = false;
  switch_stacks(&scheduler, stack_pointer);
  if (has_finished) free_stacks.push_back(stack);
  return has_finished;
}

void Fiber::suspend() { switch_stacks(&stack_pointer, scheduler); }
