// What the cases share: moving arrays, and comparing them with what is expected.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

template <class T> T *allocate(int count) {
  void *memory;
  require(cudaMalloc(&memory, count * sizeof(T)) == cudaSuccess, "no memory");
  return static_cast<T *>(memory);
}

template <class T, class Value> T *upload(int count, Value value) {
  T *host = new T[count], *device = allocate<T>(count);
  for (int i = 0; i < count; i++) host[i] = value(i);
  cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice);
  delete[] host;
  return device;
}

template <class T, class Value> void expect(const T *device, int count, Value value) {
  T *host = new T[count];
  require(cudaGetLastError() == cudaSuccess, "the launch was refused");
  require(!cudaMemcpy(host, device, count * sizeof(T), cudaMemcpyDeviceToHost), "the run failed");
  for (int i = 0; i < count; i++) {
    if (host[i] == T(value(i))) continue;
    fprintf(stderr, "wrong result at %d: %.17g, not %.17g\n", i, double(host[i]), double(value(i)));
    exit(1);
  }
  delete[] host;
}

__device__ inline unsigned shared_address(const void *p) { return __cvta_generic_to_shared(p); }

// Small integers, whose products and sums are exact in every type.
__host__ __device__ inline int small(int i) { return i * 37 % 101 % 7 - 3; }

inline unsigned short small_bf16(int i) {
  const float value = small(i);
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 16;
}
