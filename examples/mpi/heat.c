// Heat flow over several ranks, with one GPU for each. A rank owns a band of the grid's rows, and
// before each step it swaps its edge rows with its neighbours. They travel through host memory, so
// any MPI will do. The result is the same, bit for bit, for any number of ranks.
//
//   make examples && mpirun -n 4 build/examples/heat 1024 1024 100 grid.f32

#include "../buffers.h"

#include <errno.h>
#include <mpi.h>

// A band has one more row above and below. Beyond the grid's edges the temperature is zero.
static const char source[] =
    "kernel start(first: i64) -> (Band: f32[H + 2, W]) {\n"
    "  Band[y in 1..H + 1, x] = ((first + y) // 8 + x // 8) % 2\n"
    "}\n"
    "kernel step(Band: f32[H + 2, W]) -> (Next: f32[H, W]) {\n"
    "  Next[y, x] = 0.25 * (Band[y, x] + Band[y + 2, x]\n"
    "                       + (Band[y + 1, x - 1] ?? 0) + (Band[y + 1, x + 1] ?? 0))\n"
    "}\n";

typedef struct Band {
  hier_device device;
  int rank, ranks, first, rows, width;
  float *now, *next, *edge;
} Band;

static int first_row(int height, int rank, int ranks) {
  return (int)((int64_t)height * rank / ranks);
}

static float *row_of(const Band *band, float *grid, int row) {
  return grid + (size_t)row * (size_t)band->width;
}

static size_t bytes_of(const Band *band, int rows) {
  return (size_t)rows * (size_t)band->width * sizeof(float);
}

// The ranks on one machine take its GPUs in turn.
static void select_gpu(void) {
  MPI_Comm machine;
  int place = 0, gpus = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &place);
  MPI_Comm_free(&machine);
  if (hier_gpu_count(&gpus) == HIER_OK) check(hier_select_gpu(place % gpus));
}

static hier_kernel *compile(const Band *band, const char *name) {
  hier_options options = hier_default_options();
  options.kernel = name;
  options.device = band->device;
  hier_kernel *kernel = NULL;
  check(hier_compile(source, &options, &kernel));
  return kernel;
}

static float *new_grid(const Band *band, hier_kernel *start) {
  float *grid = buffer_new(band->device, bytes_of(band, band->rows + 2));
  hier_arg args[] = {
      hier_int("first", band->first),
      buffer_arg(band->device, "Band", grid, SHAPE(HIER_F32, band->rows + 2, band->width))};
  check(hier_run(start, args, COUNT(args), NULL));
  return grid;
}

// Sends one row to the rank at `direction`, and receives another from the rank opposite.
static void pass_row(const Band *band, int direction, int sent, int received) {
  int to = band->rank + direction, from = band->rank - direction;
  if (to < 0 || to == band->ranks) to = MPI_PROC_NULL;
  if (from < 0 || from == band->ranks) from = MPI_PROC_NULL;
  buffer_read(band->device, band->edge, row_of(band, band->now, sent), bytes_of(band, 1));
  MPI_Sendrecv_replace(band->edge, band->width, MPI_FLOAT, to, 0, from, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  if (from != MPI_PROC_NULL)
    buffer_write(band->device, row_of(band, band->now, received), band->edge, bytes_of(band, 1));
}

static void advance(Band *band, hier_kernel *step) {
  pass_row(band, -1, 1, band->rows + 1);
  pass_row(band, 1, band->rows, 0);
  float *old = band->now, *inside = row_of(band, band->next, 1);
  hier_arg args[] = {
      buffer_arg(band->device, "Band", old, SHAPE(HIER_F32, band->rows + 2, band->width)),
      buffer_arg(band->device, "Next", inside, SHAPE(HIER_F32, band->rows, band->width))};
  check(hier_run(step, args, COUNT(args), NULL));
  band->now = band->next;
  band->next = old;
}

// The ranks append their rows in turn, as raw floats.
static void save(const Band *band, const char *path) {
  size_t bytes = bytes_of(band, band->rows);
  float *rows = buffer_new(HIER_DEVICE_CPU, bytes);
  buffer_read(band->device, rows, row_of(band, band->now, 1), bytes);
  for (int turn = 0; turn < band->ranks; turn++) {
    if (turn == band->rank) {
      FILE *file = fopen(path, turn ? "ab" : "wb");
      if (!file || fwrite(rows, bytes, 1, file) != 1 || fclose(file))
        FAIL("%s: %s", path, strerror(errno));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  free(rows);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 5) FAIL("usage: mpirun -n RANKS heat HEIGHT WIDTH STEPS FILE");
  Band band = {0};
  MPI_Comm_rank(MPI_COMM_WORLD, &band.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &band.ranks);
  int height = (int)parse_count("HEIGHT", argv[1], band.ranks, 1 << 30);
  band.width = (int)parse_count("WIDTH", argv[2], 1, 1 << 30);
  int64_t steps = parse_count("STEPS", argv[3], 0, 1 << 30);
  band.first = first_row(height, band.rank, band.ranks);
  band.rows = first_row(height, band.rank + 1, band.ranks) - band.first;

  select_gpu();
  band.device = choose_device();
  hier_kernel *start = compile(&band, "start"), *step = compile(&band, "step");
  band.now = new_grid(&band, start);
  band.next = new_grid(&band, start);
  band.edge = buffer_new(HIER_DEVICE_CPU, bytes_of(&band, 1));
  for (int64_t i = 0; i < steps; i++) advance(&band, step);
  check(hier_wait(step, NULL));
  save(&band, argv[4]);

  hier_free(start);
  hier_free(step);
  buffer_free(band.device, band.now);
  buffer_free(band.device, band.next);
  free(band.edge);
  MPI_Finalize();
  return 0;
}
