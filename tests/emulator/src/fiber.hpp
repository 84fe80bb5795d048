// Coroutines with their own stacks. A switch saves six registers and makes no system call.
#ifndef EMULATOR_FIBER_HPP
#define EMULATOR_FIBER_HPP

class Fiber {
public:
  // Runs the fiber, from `body` the first time, until it suspends. Returns true once `body` has
  // returned. A stack is held only in between, so threads that never wait all share one.
  bool resume(void (*body)());
  // Called on the fiber: goes back to where it was resumed.
  void suspend();

private:
  [[noreturn]] static void start();

  char *stack = nullptr;
  void *stack_pointer = nullptr;
};

#endif
