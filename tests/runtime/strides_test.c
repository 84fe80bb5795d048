// Every skeleton on device arrays that are offset, padded, permuted, reversed and spread out,
// beside the interpreter on the same layouts. All the memory is compared, so a store between an
// output's elements is caught too.
//
// usage: strides_test [FIRST_SEED SEEDS]
#include "support.h"

#include <math.h>

enum { MOST_ARRAYS = 4 };

typedef struct {
  const char *source;
  int64_t m, n, k;
  float tolerance; // the inputs are small whole numbers, so most results are exact
} Case;

static const Case CASES[] = {
    {"kernel transpose(A: f32[M, N, K]) -> (B: f32[K, N, M]) { B[k, j, i] = A[i, j, k] }", 40, 2,
     72, 0},
    {"kernel stencil(A: f32[M, N], W: f32[K]) -> (B: f32[M, N]) {"
     "  B[i, j] = (A[i - 1, j] ?? 0) + (A[i, j + 1] ?? 0) + A[i, j] * W[0] }",
     24, 136, 1, 0},
    {"kernel scatter(P: i32[M, N]) -> (H: f32[K, N]) { H[P[i, j], j] += 1 }", 50, 16, 4, 0},
    {"kernel rows(A: f32[M, N], W: f32[N, K]) -> (B: f32[M, N]) {"
     "  top[i] = max[j](A[i, j])  B[i, j] = A[i, j] - top[i] + W[j, 0] }",
     6, 1200, 1, 0},
    {"kernel columns(A: f32[M, N, K]) -> (S: f32[N, K]) { S[j, k] = sum[i](A[i, j, k]) }", 600, 3,
     8, 0},
    {"kernel scan(A: f32[M, N], inout S: f32[M, N, K]) { S[i, j, 0] = cumsum[j](A[i, j]) }", 2,
     9000, 1, 0},
    {"kernel matmul(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {"
     "  C[i, j] = sum[k](A[i, k] * B[k, j]) }",
     136, 72, 40, 0},
    {"kernel matmul_bf16(A: bf16[M, K], B: bf16[K, N]) -> (C: f32[M, N]) {"
     "  C[i, j] = sum[k](A[i, k] * B[k, j]) }",
     136, 72, 128, 0},
    {"kernel attention(Q: bf16[M, K], Keys: bf16[N, K], V: bf16[N, K]) -> (O: f32[M, K]) {"
     "  S[i, j] = sum[d](Q[i, d] * Keys[j, d]) / 64  top[i] = max[j](S[i, j])"
     "  E[i, j] = exp(S[i, j] - top[i])  O[i, d] = sum[j](E[i, j] * V[j, d]) / sum[j](E[i, j]) }",
     72, 136, 64, 0.02F},
};

static int first_seed = 0, seed_count = 2;

static int pick(uint64_t *random, int choices) {
  *random = *random * 6364136223846793005U + 1442695040888963407U;
  return (int)((*random >> 33) % (uint64_t)choices);
}

typedef struct {
  hier_parameter parameter;
  int64_t shape[HIER_MAX_RANK], strides[HIER_MAX_RANK];
  int64_t first, room; // in elements
  char *host;
  void *device;
} Memory;

// Even seeds keep to multiples of 8 elements, which the fast paths accept.
static void choose_layout(Memory *memory, uint64_t *random, bool is_aligned) {
  int rank = memory->parameter.rank, fastest = pick(random, rank + 1);
  int64_t unit = is_aligned ? 8 : 1, stride = is_aligned ? 1 : 1 + pick(random, 4) / 3;
  memory->first = unit * pick(random, 3);
  for (int i = 0; i < rank; i++) {
    int axis = (fastest + rank - 1 - i) % rank;
    bool is_reversed = pick(random, 4) == 0 && (i || !is_aligned);
    bool is_broadcast = memory->parameter.role == HIER_INPUT && pick(random, 12) == 0;
    memory->strides[axis] = is_broadcast ? 0 : is_reversed ? -stride : stride;
    if (is_reversed) memory->first += stride * (memory->shape[axis] - 1);
    stride = stride * memory->shape[axis] + unit * pick(random, 2);
  }
  memory->room = stride + 2 * unit;
}

static size_t bytes_of(const Memory *memory, int64_t elements) {
  return (size_t)elements * hier_type_bytes(memory->parameter.type);
}

static void fill(Memory *memory, uint64_t *random) {
  static const uint16_t bf16_numbers[] = {0, 0x3f80, 0x4000, 0x4040};
  void *host = memory->host = malloc(bytes_of(memory, memory->room));
  assert_non_null(host);
  for (int64_t i = 0; i < memory->room; i++) {
    int number = pick(random, 4);
    if (memory->parameter.type == HIER_F32) ((float *)host)[i] = (float)number;
    if (memory->parameter.type == HIER_I32) ((int32_t *)host)[i] = number;
    if (memory->parameter.type == HIER_BF16) ((uint16_t *)host)[i] = bf16_numbers[number];
  }
  EXPECT_OK(hier_device_alloc(bytes_of(memory, memory->room), &memory->device));
  EXPECT_OK(hier_copy_to_device(memory->device, host, bytes_of(memory, memory->room), NULL));
}

static hier_arg arg_of(const Memory *memory, hier_arg_kind kind) {
  char *base = kind == HIER_HOST_ARRAY ? memory->host : memory->device;
  hier_arg arg = hier_host_array(memory->parameter.name, base + bytes_of(memory, memory->first),
                                 memory->parameter.type, memory->parameter.rank, memory->shape);
  arg.kind = kind;
  return with_strides(arg, memory->strides);
}

static int64_t count_differences(const Memory *memory, float tolerance) {
  if (memory->parameter.role == HIER_INPUT) return 0;
  const float *expected = (const void *)memory->host;
  float *got = malloc(bytes_of(memory, memory->room));
  int64_t count = 0;
  EXPECT_OK(hier_copy_to_host(got, memory->device, bytes_of(memory, memory->room), NULL));
  for (int64_t i = 0; i < memory->room; i++) count += !(fabsf(got[i] - expected[i]) <= tolerance);
  free(got);
  return count;
}

static void check(const Case *test, hier_kernel *on_gpu, hier_kernel *on_cpu, int seed) {
  hier_arg device_args[3 + MOST_ARRAYS] = {hier_int("M", test->m), hier_int("N", test->n),
                                           hier_int("K", test->k)};
  hier_arg host_args[COUNT_OF(device_args)] = {device_args[0], device_args[1], device_args[2]};
  Memory arrays[MOST_ARRAYS];
  size_t count = hier_parameter_count(on_gpu) - 3;
  uint64_t random = (uint64_t)seed * 1000 + (uint64_t)(test - CASES);
  for (size_t i = 0; i < count; i++) {
    Memory *memory = &arrays[i];
    memory->parameter.struct_size = sizeof memory->parameter;
    EXPECT_OK(hier_get_parameter(on_gpu, i, &memory->parameter));
    EXPECT_OK(hier_shape(on_gpu, device_args, 3, memory->parameter.name, NULL, memory->shape));
    choose_layout(memory, &random, seed % 2 == 0);
    fill(memory, &random);
    device_args[3 + i] = arg_of(memory, HIER_DEVICE_ARRAY);
    host_args[3 + i] = arg_of(memory, HIER_HOST_ARRAY);
  }
  EXPECT_OK(hier_run(on_gpu, device_args, 3 + count, NULL));
  EXPECT_OK(hier_wait(on_gpu, NULL));
  EXPECT_OK(hier_run(on_cpu, host_args, 3 + count, NULL));
  int64_t wrong = 0;
  for (size_t i = 0; i < count; i++) {
    wrong += count_differences(&arrays[i], test->tolerance);
    free(arrays[i].host);
    hier_device_free(arrays[i].device);
  }
  if (wrong) fail_msg("%s, seed %d: %d elements differ", hier_name(on_gpu), seed, (int)wrong);
}

static void any_layout_gives_the_interpreters_result(void **state) {
  const Case *test = *state;
  hier_kernel *on_gpu = NULL, *on_cpu = NULL;
  hier_options options = hier_default_options();
  EXPECT_OK(hier_compile(test->source, &options, &on_gpu));
  options.device = HIER_DEVICE_CPU;
  EXPECT_OK(hier_compile(test->source, &options, &on_cpu));
  for (int i = 0; i < seed_count; i++) check(test, on_gpu, on_cpu, first_seed + i);
  hier_free(on_gpu);
  hier_free(on_cpu);
}

int main(int argc, char **argv) {
  if (argc == 3) {
    first_seed = (int)strtol(argv[1], NULL, 10);
    seed_count = (int)strtol(argv[2], NULL, 10);
  }
  struct CMUnitTest tests[COUNT_OF(CASES)];
  for (int i = 0; i < COUNT_OF(CASES); i++)
    tests[i] = (struct CMUnitTest)cmocka_unit_test_prestate(
        any_layout_gives_the_interpreters_result, (void *)&CASES[i]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
