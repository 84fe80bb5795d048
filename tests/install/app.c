// A user's first program. install_test.py builds it, as C and as C++, against an installed library.

#include <hierrt.h>
#include <stdio.h>

int main(void) {
  const char *source = "kernel square(A: f32[N, N]) -> (C: f32[N, N]) {"
                       "  C[i, j] = sum[k](A[i, k] * A[k, j])"
                       "}";
  float a[4] = {1, 2, 3, 4}, c[4] = {0};
  int64_t shape[] = {2, 2};
  hier_arg args[] = {hier_host_array("A", a, HIER_F32, 2, shape),
                     hier_host_array("C", c, HIER_F32, 2, shape)};
  hier_options options = hier_default_options();
  options.device = HIER_DEVICE_CPU;

  hier_kernel *kernel = NULL;
  int failed = hier_compile(source, &options, &kernel) || hier_run(kernel, args, 2, NULL);
  if (failed) puts(hier_error_message());
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  hier_free(kernel);
  return failed;
}
