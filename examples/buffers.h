// What the larger examples share: memory that is on the GPU if there is one, and on the host for
// the interpreter if there is not. These are applications, so any failure ends them.
#ifndef EXAMPLES_BUFFERS_H
#define EXAMPLES_BUFFERS_H

#include <hierrt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FAIL(...) ((void)fprintf(stderr, __VA_ARGS__), (void)fputc('\n', stderr), exit(1))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// The last three arguments of buffer_arg().
#define SHAPE(type, ...) type, (int)COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

static inline void check(hier_status status) {
  if (status != HIER_OK) FAIL("%s", hier_error_message());
}

static inline hier_device choose_device(void) {
  if (hier_gpu_ready() == HIER_OK) return HIER_DEVICE_GPU;
  (void)fprintf(stderr, "note: using the interpreter, which is slow: %s\n", hier_error_message());
  return HIER_DEVICE_CPU;
}

static inline void *buffer_new(hier_device device, size_t bytes) {
  void *buffer = device == HIER_DEVICE_CPU ? malloc(bytes ? bytes : 1) : NULL;
  if (device == HIER_DEVICE_GPU) check(hier_device_alloc(bytes, &buffer));
  if (!buffer && bytes) FAIL("out of memory");
  return buffer;
}

static inline void buffer_free(hier_device device, void *buffer) {
  (device == HIER_DEVICE_GPU ? hier_device_free : free)(buffer);
}

static inline void buffer_write(hier_device device, void *buffer, const void *host, size_t bytes) {
  if (device == HIER_DEVICE_GPU)
    check(hier_copy_to_device(buffer, host, bytes, NULL));
  else
    memcpy(buffer, host, bytes);
}

static inline void *buffer_of_zeros(hier_device device, size_t bytes) {
  void *buffer = buffer_new(device, bytes), *zeros = calloc(bytes ? bytes : 1, 1);
  if (!zeros) FAIL("out of memory");
  buffer_write(device, buffer, zeros, bytes);
  free(zeros);
  return buffer;
}

static inline void buffer_read(hier_device device, void *host, const void *buffer, size_t bytes) {
  if (device == HIER_DEVICE_GPU)
    check(hier_copy_to_host(host, buffer, bytes, NULL));
  else
    memcpy(host, buffer, bytes);
}

static inline hier_arg buffer_arg(hier_device device, const char *name, const void *buffer,
                                  hier_type type, int rank, const int64_t *shape) {
  return device == HIER_DEVICE_GPU ? hier_device_array(name, buffer, type, rank, shape)
                                   : hier_host_array(name, buffer, type, rank, shape);
}

static inline double seconds_now(void) {
  struct timespec now;
  (void)clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int64_t parse_count(const char *what, const char *text, int64_t low, int64_t high) {
  char *end = NULL;
  long long value = strtoll(text, &end, 10);
  if (end == text || *end || value < low || value > high)
    FAIL("%s must be from %lld to %lld, not '%s'", what, (long long)low, (long long)high, text);
  return value;
}

#endif
