// Times a kernel with its sizes left open and with the same sizes fixed at compile time.
//
//     open_sizes examples/matmul.hd M=4096 N=4096 K=4096
#include "measure.h"

enum { ROUNDS = 7, RUNS = 5, LONGEST_SOURCE = 1 << 16 };

static double time_runs(hier_call *call) {
  double start = seconds_now();
  for (int i = 0; i < RUNS; i++) check(hier_call_run(call, NULL));
  check(hier_call_wait(call, NULL));
  return (seconds_now() - start) / RUNS;
}

int main(int argc, char **argv) {
  static char source[LONGEST_SOURCE];
  static Arrays arrays;
  FILE *file = argc > 1 && argc < MOST_ARGS ? fopen(argv[1], "r") : NULL;
  if (!file || !fread(source, 1, sizeof source - 1, file)) {
    fprintf(stderr, "usage: open_sizes FILE SIZE=VALUE...\n");
    return 2;
  }
  fclose(file);

  hier_kernel *open = NULL, *fixed = NULL;
  hier_options options = hier_default_options();
  options.source_name = argv[1];
  check(hier_compile(source, &options, &open));
  options.definitions = (const char *const *)argv + 2;
  check(hier_compile(source, &options, &fixed));
  for (int i = 2; i < argc; i++) {
    char *sign = strchr(argv[i], '=');
    *sign = '\0';
    arrays.args[arrays.count++] = hier_int(argv[i], strtoll(sign + 1, NULL, 10));
  }
  add_arrays(open, &arrays);

  hier_call *calls[2];
  double times[2][ROUNDS];
  check(hier_prepare(open, arrays.args, arrays.count, &calls[0]));
  check(hier_prepare(fixed, arrays.args, arrays.count, &calls[1]));
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < 2; i++) times[i][round] = time_runs(calls[i]);
  double with_open = median(times[0], ROUNDS), with_fixed = median(times[1], ROUNDS);
  printf("%-24s open %9.1f us  fixed %9.1f us  %.3f\n", hier_name(open), 1e6 * with_open,
         1e6 * with_fixed, with_open / with_fixed);
  return 0;
}
