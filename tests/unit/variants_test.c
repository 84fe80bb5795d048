// No recompile storms. These plan for every size in a range, as runs on an H100 would, and count
// the distinct builds without running NVRTC.
#include "expect.h"

#include "api/binding.h"
#include "api/variants.h"

typedef struct {
  hier_kernel *kernel;
  Target target;
  CacheKey builds[256];
  int count;
} Census;

static void begin(Census *census, const char *source, const char *definition) {
  hier_options options = hier_default_options();
  options.definitions = STRINGS(definition);
  options.flags = HIER_NO_DISK_CACHE;
  *census = (Census){0};
  assert_true(target_for_sm(90, &census->target));
  EXPECT_OK(hier_compile(source, &options, &census->kernel));
}

static CacheKey key_of(const Variant *variant) {
  CacheKey key = {0};
  for (int i = 0; i < variant->binary.count; i++)
    key = cache_key_add(key, &variant->binary.items[i]->key, sizeof key);
  return key;
}

static const Variant *visit(Census *census, const hier_arg *args, size_t count) {
  Arena arena = {0};
  Binding binding;
  const Variant *variant = NULL;
  EXPECT_OK(binding_create(&arena, census->kernel->units.items[0].program, args, count, &binding));
  EXPECT_OK(variants_get(census->kernel, &census->target, &binding.arguments, &variant));
  arena_free(&arena);
  CacheKey key = key_of(variant);
  for (int i = 0; i < census->count; i++)
    if (!memcmp(&census->builds[i], &key, sizeof key)) return variant;
  assert_in_range(census->count, 0, COUNT_OF(census->builds) - 1);
  census->builds[census->count++] = key;
  return variant;
}

static void end(Census *census, const char *what, int most) {
  print_message("%s: %d builds, %d plans\n", what, census->count, (int)census->kernel->plans);
  hier_free(census->kernel);
  assert_in_range(census->count, 1, most);
}

static hier_arg matrix(const char *name, hier_type type, const int64_t *shape) {
  return hier_device_array(name, (void *)4096, type, 2, shape);
}

static const struct {
  const char *definition;
  hier_type type;
} TYPES[] = {{"T=f32", HIER_F32}, {"T=bf16", HIER_BF16}};

static const char *const MATMUL = "type T = f32\n"
                                  "kernel matmul(A: T[M, K], B: T[K, N]) -> (C: T[M, N]) {\n"
                                  "  C[i, j] = sum[k](A[i, k] * B[k, j])\n"
                                  "}";

static const Variant *visit_matmul(Census *census, hier_type type, int64_t m, int64_t n) {
  return visit(census, ARGS(matrix("A", type, DIMS(m, n)), matrix("B", type, DIMS(n, n)),
                            matrix("C", type, DIMS(m, n))));
}

static void matmul_at_every_m_to_1000(void **state) {
  (void)state;
  const int64_t widths[] = {64, 255, 1024, 4096};
  for (int t = 0; t < COUNT_OF(TYPES); t++) {
    for (int w = 0; w < COUNT_OF(widths); w++) {
      Census census;
      begin(&census, MATMUL, TYPES[t].definition);
      for (int64_t m = 1; m <= 1000; m++) visit_matmul(&census, TYPES[t].type, m, widths[w]);
      print_message("N=K=%d ", (int)widths[w]);
      end(&census, TYPES[t].definition, 10);
    }
  }
}

static void softmax_at_every_row_length_to_100000(void **state) {
  (void)state;
  const char *source = "type T = f32\n"
                       "kernel softmax(X: T[R, C]) -> (Y: T[R, C]) {\n"
                       "  top[r] = max[c](X[r, c])\n"
                       "  E[r, c] = exp(X[r, c] - top[r])\n"
                       "  total[r] = sum[c](E[r, c])\n"
                       "  Y[r, c] = E[r, c] / total[r]\n"
                       "}";
  const int64_t heights[] = {4, 4096, 20000};
  for (int t = 0; t < COUNT_OF(TYPES); t++) {
    for (int h = 0; h < COUNT_OF(heights); h++) {
      Census census;
      begin(&census, source, TYPES[t].definition);
      for (int64_t c = 1; c <= 100000; c++)
        visit(&census, ARGS(matrix("X", TYPES[t].type, DIMS(heights[h], c)),
                            matrix("Y", TYPES[t].type, DIMS(heights[h], c))));
      print_message("R=%d ", (int)heights[h]);
      end(&census, TYPES[t].definition, 40);
    }
  }
}

// The program reads X and writes Y, of one shape. Each 0 in it stands for 1, 2 and so on to `last`.
static void sweep(const char *source, int rank, const int64_t *pattern, int64_t last, int most) {
  Census census;
  begin(&census, source, NULL);
  for (int64_t size = 1; size <= last; size++) {
    int64_t shape[MAX_RANK];
    for (int d = 0; d < rank; d++) shape[d] = pattern[d] ? pattern[d] : size;
    visit(&census, ARGS(hier_device_array("X", (void *)4096, HIER_F32, rank, shape),
                        hier_device_array("Y", (void *)4096, HIER_F32, rank, shape)));
  }
  end(&census, hier_name(census.kernel), most);
}

static void a_star_on_planes_of_every_shape(void **state) {
  (void)state;
  Census census;
  begin(&census,
        "kernel star(X: f32[D, H, W]) -> (Y: f32[D, H, W]) {\n"
        "  Y[z, y, x] = sum[s in -4..5](\n"
        "      X[z + s, y, x] ?? 0 + X[z, y + s, x] ?? 0 + X[z, y, x + s] ?? 0)\n}",
        NULL);
  for (int64_t h = 128; h <= 1024; h += 32)
    for (int64_t w = 128; w <= 1024; w += 32)
      visit(&census, ARGS(hier_device_array("X", (void *)4096, HIER_F32, 3, DIMS(128, h, w)),
                          hier_device_array("Y", (void *)4096, HIER_F32, 3, DIMS(128, h, w))));
  end(&census, "star", 20);
}

static void other_programs_at_every_size(void **state) {
  (void)state;
  sweep("kernel blur(X: f32[H, W]) -> (Y: f32[H, W]) {\n"
        "  Y[y, x] = sum[r in 0..5, s in 0..5](X[y + r - 2, x + s - 2] ?? 0)\n}",
        2, DIMS(0, 0), 4096, 35);
  sweep("kernel box(X: f32[D, H, W]) -> (Y: f32[D, H, W]) {\n"
        "  Y[z, y, x] = sum[a in 0..3, b in 0..3](X[z + a - 1, y + b - 1, x] ?? 0)\n}",
        3, DIMS(0, 0, 0), 512, 45);
  sweep("kernel cube(X: f32[D, H, W]) -> (Y: f32[D, H, W]) {\n"
        "  Y[z, y, x] = sum[a in 0..3, b in 0..3, c in 0..3](\n"
        "      X[z + a - 1, y + b - 1, x + c - 1] ?? 0)\n}",
        3, DIMS(0, 0, 0), 512, 40);
  sweep("kernel pool(X: f32[N, H, W, C]) -> (Y: f32[N, H, W, C]) {\n"
        "  Y[n, y, x, c] = max[r in 0..3, s in 0..3](X[n, y + r - 1, x + s - 1, c] ?? 0)\n}",
        4, DIMS(8, 56, 56, 0), 2048, 45);
  sweep("kernel turn(X: f32[B, N, N]) -> (Y: f32[B, N, N]) { Y[b, j, i] = X[b, i, j] }", 3,
        DIMS(10000, 0, 0), 256, 30);
  sweep("kernel square(X: f32[B, N, N]) -> (Y: f32[B, N, N]) {\n"
        "  Y[b, i, j] = sum[k](X[b, i, k] * X[b, k, j])\n}",
        3, DIMS(100, 0, 0), 512, 95);
  sweep("kernel centre(X: f32[R, C]) -> (Y: f32[R, C]) {\n"
        "  m[c] = mean[r](X[r, c])\n  Y[r, c] = X[r, c] - m[c]\n}",
        2, DIMS(0, 1024), 10000, 30);
  sweep("kernel smooth(X: f32[T, D]) -> (Y: f32[T, D]) {\n"
        "  for t in 0..T { Y[t, d] = 0.5 * (Y[t - 1, d] ?? 0) + X[t, d] }\n}",
        2, DIMS(0, 0), 4096, 10);
}

// Decoding calls attention once for each length of the context.
static void attention_at_every_context_length_to_4096(void **state) {
  (void)state;
  Census census;
  begin(&census,
        "kernel attend(Q: f32[T, H, D], K: f32[L, H, D], V: f32[L, H, D]) -> (Y: f32[T, H, D]) {\n"
        "  S[h, t, j] = sum[d](Q[t, h, d] * K[j, h, d])\n"
        "  top[h, t] = max[j](S[h, t, j])\n"
        "  P[h, t, j] = exp(S[h, t, j] - top[h, t])\n"
        "  Y[t, h, d] = sum[j](P[h, t, j] * V[j, h, d]) / sum[j](P[h, t, j])\n}",
        NULL);
  for (int64_t length = 1; length <= 4096; length++)
    visit(&census, ARGS(hier_device_array("Q", (void *)4096, HIER_F32, 3, DIMS(1, 12, 64)),
                        hier_device_array("K", (void *)4096, HIER_F32, 3, DIMS(length, 12, 64)),
                        hier_device_array("V", (void *)4096, HIER_F32, 3, DIMS(length, 12, 64)),
                        hier_device_array("Y", (void *)4096, HIER_F32, 3, DIMS(1, 12, 64))));
  assert_in_range(census.kernel->plans, 1, 300);
  size_t bytes = 0;
  for (const Variant *variant = census.kernel->variants; variant; variant = variant->next)
    bytes += variant->arena.total + variant->kept.total;
  assert_in_range(bytes / census.kernel->plans, 1, 256 << 10);
  end(&census, "attention", 20);
}

// Its results' sides are differences, whose classes are finer.
static void a_convolution_at_every_image_size_to_512(void **state) {
  (void)state;
  Census census;
  begin(
      &census,
      "kernel convolve(X: f32[N, C, H, W], K: f32[O, C, 3, 3]) -> (Y: f32[N, O, H - 2, W - 2]) {\n"
      "  Y[n, o, y, x] = sum[c, r, s](X[n, c, y + r, x + s] * K[o, c, r, s])\n}",
      NULL);
  for (int64_t side = 3; side <= 512; side++)
    visit(&census,
          ARGS(hier_device_array("X", (void *)4096, HIER_F32, 4, DIMS(8, 64, side, side)),
               hier_device_array("K", (void *)4096, HIER_F32, 4, DIMS(64, 64, 3, 3)),
               hier_device_array("Y", (void *)4096, HIER_F32, 4, DIMS(8, 64, side - 2, side - 2))));
  end(&census, "convolution", 45);
}

static void the_code_for_a_call_does_not_depend_on_earlier_calls(void **state) {
  (void)state;
  Census rising, falling;
  CacheKey keys[100];
  begin(&rising, MATMUL, "T=f32");
  begin(&falling, MATMUL, "T=f32");
  for (int i = 0; i < COUNT_OF(keys); i++)
    keys[i] = key_of(visit_matmul(&rising, HIER_F32, i * i / 3 + 1, 7 * i + 1));
  for (int i = COUNT_OF(keys) - 1; i >= 0; i--) {
    CacheKey key = key_of(visit_matmul(&falling, HIER_F32, i * i / 3 + 1, 7 * i + 1));
    assert_memory_equal(&key, &keys[i], sizeof key);
  }
  hier_free(rising.kernel);
  hier_free(falling.kernel);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(matmul_at_every_m_to_1000),
      cmocka_unit_test(softmax_at_every_row_length_to_100000),
      cmocka_unit_test(a_star_on_planes_of_every_shape),
      cmocka_unit_test(other_programs_at_every_size),
      cmocka_unit_test(attention_at_every_context_length_to_4096),
      cmocka_unit_test(a_convolution_at_every_image_size_to_512),
      cmocka_unit_test(the_code_for_a_call_does_not_depend_on_earlier_calls),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
