// Compiles a matrix product from a string and runs it: on the GPU if there is one, and otherwise
// in the interpreter.
//
//     cc jit.c $(pkg-config --cflags --libs hierrt) && ./a.out
#include <stdio.h>

#include <hierrt.h>

static const char *const source = "kernel matmul(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {\n"
                                  "  C[i, j] = sum[k](A[i, k] * B[k, j])\n"
                                  "}\n";

int main(void) {
  const float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float b[3][2] = {{7, 8}, {9, 10}, {11, 12}};
  float c[2][2];
  const int64_t a_shape[] = {2, 3}, b_shape[] = {3, 2}, c_shape[] = {2, 2};
  const hier_arg args[] = {hier_host_array("A", a, HIER_F32, 2, a_shape),
                           hier_host_array("B", b, HIER_F32, 2, b_shape),
                           hier_host_array("C", c, HIER_F32, 2, c_shape)};

  hier_options options = hier_default_options();
  options.device = HIER_DEVICE_AUTO;

  hier_kernel *kernel;
  if (hier_compile(source, &options, &kernel) || hier_run(kernel, args, 3, NULL)) {
    fprintf(stderr, "%s\n", hier_error_message());
    hier_free(kernel);
    return 1;
  }
  hier_free(kernel);

  printf("Computed %s:\n", hier_gpu_ready() == HIER_OK ? "on the GPU" : "in the interpreter");
  for (int i = 0; i < 2; i++) printf("%6g %6g\n", c[i][0], c[i][1]);
  return 0;
}
