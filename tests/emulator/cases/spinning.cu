// Each block spins until the one before it has published a running count.
// -DWAITS_FOR_ITSELF: deadlock in chain
#include "check.cuh"

#ifndef WAITS_FOR_ITSELF
#define WAITS_FOR_ITSELF 0
#endif

__global__ void chain(int *tickets, volatile int *counts) {
  const int place = atomicAdd(tickets, 1);
  int before = 0;
  while (place > 0 && !(before = counts[place - 1 + WAITS_FOR_ITSELF])) {}
  counts[place] = before + 1;
}

int main() {
  int *tickets = upload<int>(1, [](int) { return 0; });
  int *counts = upload<int>(40, [](int) { return 0; });
  chain<<<40, 1>>>(tickets, counts);
  expect(counts, 40, [](int i) { return i + 1; });
}
