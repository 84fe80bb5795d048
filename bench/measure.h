// What the benchmarks of libhierrt share: a clock, a median, and arrays on the device.
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "hierrt.h"

enum { MOST_ARGS = 32 };

static inline void check(hier_status status) {
  if (status == HIER_OK) return;
  fprintf(stderr, "%s\n", hier_error_message());
  exit(1);
}

static inline double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts the values.
static inline double median(double *values, int count) {
  qsort(values, (size_t)count, sizeof *values, by_value);
  return values[count / 2];
}

// A call's sizes, followed by its arrays.
typedef struct {
  hier_arg args[MOST_ARGS];
  size_t count;
  int64_t shapes[MOST_ARGS][HIER_MAX_RANK];
} Arrays;

// Floats get random signs and mantissas, and magnitudes just under 1; integers are under 256.
static inline uint64_t random_element(hier_type type, uint64_t *seed) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  uint64_t bits = *seed >> 32;
  switch (type) {
  case HIER_F16: return (bits & 0x83ff) | 0x3800;
  case HIER_BF16: return (bits & 0x807f) | 0x3f00;
  case HIER_F32: return (bits & 0x807fffff) | 0x3f000000;
  case HIER_F64: return (*seed & 0x800fffffffffffff) | 0x3fe0000000000000;
  default: return bits & (type == HIER_BOOL ? 1 : 0xff);
  }
}

static inline void *random_device_array(hier_type type, size_t count) {
  enum { PATTERN_BYTES = 8 << 20 };
  static char pattern[PATTERN_BYTES];
  size_t element = hier_type_bytes(type), bytes = count * element;
  uint64_t seed = count;
  for (size_t at = 0; at < PATTERN_BYTES && at < bytes; at += element)
    memcpy(pattern + at, &(uint64_t){random_element(type, &seed)}, element);
  void *array = NULL;
  check(hier_device_alloc(bytes, &array));
  for (size_t at = 0; at < bytes; at += PATTERN_BYTES)
    check(hier_copy_to_device((char *)array + at, pattern,
                              bytes - at < PATTERN_BYTES ? bytes - at : PATTERN_BYTES, NULL));
  return array;
}

// Adds every array of the kernel, in the shape that the sizes already in `arrays` give it.
static inline void add_arrays(const hier_kernel *kernel, Arrays *arrays) {
  for (size_t i = 0; i < hier_parameter_count(kernel) && arrays->count < MOST_ARGS; i++) {
    hier_parameter parameter = {.struct_size = sizeof parameter};
    check(hier_get_parameter(kernel, i, &parameter));
    if (parameter.role == HIER_SCALAR || parameter.role == HIER_SIZE) continue;
    int64_t *shape = arrays->shapes[arrays->count];
    check(hier_shape(kernel, arrays->args, arrays->count, parameter.name, NULL, shape));
    size_t count = 1;
    for (int axis = 0; axis < parameter.rank; axis++) count *= (size_t)shape[axis];
    arrays->args[arrays->count++] =
        hier_device_array(parameter.name, random_device_array(parameter.type, count),
                          parameter.type, parameter.rank, shape);
  }
}

#endif
