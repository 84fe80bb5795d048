// Runs an emitted launcher on arrays that are files: `program FILE ELEMENT_BYTES...`. It runs
// twice, as starting a process on a GPU is slow: with aligned arrays, which it then writes to
// FILE.0, and with each one element into its allocation, written to FILE.1. The exit status is 3 if
// the launcher refused both calls or a kernel reported a fault in both.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

// Generated for each test.
size_t scratch_bytes(void);
int launch(void **arrays, void *scratch, int *fault);

enum { MAX_ARRAYS = 256, FAULT_STATUS = 3 };

static void require(int succeeded, const char *what) {
  if (succeeded) return;
  fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(cudaGetLastError()));
  exit(EXIT_FAILURE);
}

static void *allocate(size_t bytes) {
  void *memory = NULL;
  require(cudaMalloc(&memory, bytes) == cudaSuccess, "allocating");
  return memory;
}

static void *upload(const char *path, size_t offset, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, path);
  *bytes = (size_t)ftell(file);
  rewind(file);
  char *host = malloc(*bytes + 1), *device = (char *)allocate(offset + *bytes) + offset;
  require(host && fread(host, 1, *bytes, file) == *bytes && fclose(file) == 0, path);
  require(cudaMemcpy(device, host, *bytes, cudaMemcpyHostToDevice) == cudaSuccess, "uploading");
  free(host);
  return device;
}

static void download(const char *source, size_t shift, const void *device, size_t bytes) {
  char path[FILENAME_MAX];
  require(snprintf(path, sizeof path, "%s.%zu", source, shift) < FILENAME_MAX, source);
  char *host = malloc(bytes + 1);
  require(host && cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost) == cudaSuccess,
          "copying");
  FILE *file = fopen(path, "wb");
  require(file && fwrite(host, 1, bytes, file) == bytes && fclose(file) == 0, path);
  free(host);
}

// Returns whether it faulted.
static int run(int count, char **words, size_t shift) {
  const int array_count = (count - 1) / 2;
  void *arrays[MAX_ARRAYS];
  size_t bytes[MAX_ARRAYS];
  require(array_count <= MAX_ARRAYS, "counting the arrays");
  for (int i = 0; i < array_count; i++)
    arrays[i] = upload(words[1 + 2 * i], shift * strtoul(words[2 + 2 * i], NULL, 10), &bytes[i]);

  void *scratch = allocate(scratch_bytes());
  int *fault = allocate(sizeof *fault), site = 0;
  require(cudaMemsetAsync(fault, 0, sizeof *fault, NULL) == cudaSuccess, "clearing");
  const int error = launch(arrays, scratch, fault);
  require(cudaMemcpy(&site, fault, sizeof site, cudaMemcpyDeviceToHost) == cudaSuccess, "running");
  for (int i = 0; i < array_count; i++) download(words[1 + 2 * i], shift, arrays[i], bytes[i]);
  cudaFree(scratch);
  cudaFree(fault);
  if (!error && !site) return 0;
  fprintf(stderr, "the launcher returned %d, and the fault word is %d\n", error, site);
  return 1;
}

int main(int count, char **words) {
  const int aligned = run(count, words, 0), shifted = run(count, words, 1);
  require(aligned == shifted, "faulting alike in both runs");
  return aligned ? FAULT_STATUS : 0;
}
