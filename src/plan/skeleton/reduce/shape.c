// The reduce skeleton's automatic choice of threads, blocks and residence. Lengths are rounded up
// to powers of two, so that all the lengths of a row need few binaries between them.
#include "base/integer.h"
#include "plan/skeleton/reduce/reduce.h"

// Measured on an H100.
enum {
  STEP_BYTES = 64,         // that a thread loads before it uses any
  HELD_ELEMENTS = 32,      // for each thread; more would cost occupancy
  STAGED_BYTES = 64 << 10, // in each block, unless the row needs more
  THREADS_TO_FILL = 1024,  // on each multiprocessor
  SINGLES_IN_ROW = 8,      // that a thread takes, of a short row that is read element by element
  MOST_LOADS = 64,         // of single elements in a step, over all its reads
  WAVES = 32,
  LEAST_STEPS = 2, // for each of those many blocks
  SMALL_BYTES = 16 << 20,
  LEAST_PART_BYTES = 32 << 10,
  // Below this, a second launch costs more than a lone block loses.
  LEAST_SPLIT_BYTES = 256 << 10,
};

typedef struct {
  Plan *plan;
  const RowSpace *space;
  int vector;
  int64_t capacity;   // the row's length, rounded up
  int streams;        // the folds' reads from memory at each point
  int stream_bytes;   // that those take
  bool wants_holding; // it has several sweeps, and a length that a class can bound
  bool reads_again;   // it has several even with followers
  bool slides;        // its one sweep is over windows that overlap
  bool gathers_rows;  // which a thread can load as vectors only if it has just one
  bool divides;       // to find each element, which takes too many registers for large blocks
} Chooser;

int64_t reduce_threads_to_fill(const Plan *plan) {
  return (int64_t)plan->target.multiprocessors * THREADS_TO_FILL;
}

int reduce_cluster_limit(const Plan *plan) {
  return plan->target.is_portable ? 1 : plan->target.cluster_limit;
}

// It leaves room for the collectives. Every GPU has 64 KiB for a block.
int reduce_staging_limit(const Plan *plan) {
  int bytes = plan->target.is_portable ? 64 << 10 : plan->target.shared_per_block;
  return (int)int_floor_power_of_two(bytes - 1);
}

static int power_within(int64_t wanted, int64_t least, int64_t most) {
  return (int)int_clamp(int_ceil_power_of_two(wanted), least, most);
}

// The elements that a thread loads at once. Single ones take a register each, however narrow.
static int step_elements(const Chooser *c) {
  int64_t bytes = c->vector > 1 ? c->space->element_bytes : int_max(c->space->element_bytes, 4);
  int64_t most =
      c->vector > 1 ? HELD_ELEMENTS : int_floor_power_of_two(MOST_LOADS / int_max(c->streams, 1));
  return (int)int_min(STEP_BYTES / bytes, most);
}

static int held_elements(const Chooser *c) {
  return (int)int_max(c->stream_bytes > 4 ? HELD_ELEMENTS / 2 : HELD_ELEMENTS, c->vector);
}

// Its time is mostly that of its launches.
static bool is_small(const Chooser *c) {
  return (double)c->space->rows * (double)c->space->length * c->space->element_bytes <= SMALL_BYTES;
}

// The threads that cover all the rows, if a power of two would leave some idle; or else 0. A warp
// then reads whole lines, where the rows are all of an array's last axis.
static int threads_for_all_rows(const Chooser *c) {
  enum { FEWEST = 5 }; // fewer would leave too many results to combine without shuffles
  int64_t runs = int_ceil_div(c->space->rows, c->vector);
  if (runs > WARP_SIZE || is_small(c)) return 0;
  // The estimate is not close enough: one idle thread in each row costs a fifth on an H100.
  while (runs > FEWEST &&
         class_at_most(&c->plan->class, c->space->row.extent, (runs - 1) * c->vector))
    runs--;
  return runs >= FEWEST && !int_is_power_of_two(runs) ? (int)runs : 0;
}

// Blocks to share each row, so that the GPU is full and each has enough to do. Memory is fastest
// when what is being read at one time lies together. Along rows, many short-lived blocks do that.
// Across rows their partial results would cost too much, so just one wave is launched.
static int choose_split(const Chooser *c, RowShape shape) {
  const RowSpace *space = c->space;
  int block = shape.row.threads * shape.column.threads;
  int64_t to_fill = (int64_t)c->plan->target.multiprocessors * (THREADS_TO_FILL / block * block);
  int64_t tile_rows = int_min(shape.row.threads * shape.row.each, space->rows);
  int64_t tiles = int_min(int_ceil_div(space->rows, tile_rows), INT32_MAX);
  if (!space->is_lengthwise && shape.row.threads == threads_for_all_rows(c)) tiles = 1;
  int64_t threads = tiles * shape.row.threads * shape.column.threads;
  int64_t tile_bytes = int_min(space->length, INT32_MAX) * tile_rows * space->element_bytes;
  int64_t steps = space->length / (shape.column.threads * shape.column.each);
  int64_t most = int_max(int_min(tile_bytes / LEAST_PART_BYTES, steps), 1);
  if (tile_bytes < LEAST_SPLIT_BYTES) most = int_min(most, reduce_cluster_limit(c->plan));
  int64_t one_wave = int_clamp(to_fill / threads, 1, most);
  if (!space->is_lengthwise && !is_small(c)) return (int)one_wave;
  if (is_small(c) || !space->is_lengthwise) return (int)int_floor_power_of_two(one_wave);
  int64_t many = int_min(WAVES * to_fill / threads, int_min(most, steps / LEAST_STEPS));
  return (int)int_floor_power_of_two(int_max(threads < 2 * to_fill ? many : 1, one_wave));
}

// The cluster whose shared memory holds a tile of `rows` rows, or 0 if there is none.
static int staging_split(const Chooser *c, int rows) {
  if (!c->reads_again || !c->stream_bytes || c->capacity > INT32_MAX) return 0;
  int64_t bytes = row_space_capacity(c->space) * rows * c->stream_bytes;
  int64_t split =
      int_clamp(int_floor_power_of_two(bytes / STAGED_BYTES), 1, reduce_cluster_limit(c->plan));
  // What is left over stays in the L2 cache, as so few rows are then under way.
  bool fills_gpu =
      int_min(c->space->rows / rows, INT32_MAX) * split * 2 >= c->plan->target.multiprocessors;
  int64_t room = reduce_staging_limit(c->plan) * (fills_gpu && split > 1 ? 2 : 1);
  return bytes / split <= room ? (int)split : 0;
}

// ---- Neighbouring threads along a row ----

// The threads for a short row that is read element by element, or 0 for any other. Each takes at
// least eight, or combining them would cost more than they do. A row that is stored again needs
// enough threads for whole sectors.
static int threads_for_singles(const Chooser *c) {
  enum { FEWEST_READING = 4, MOST_READING = 8, FEWEST_STORING = 16 };
  int64_t threads = c->capacity / SINGLES_IN_ROW;
  if (c->vector > 1 || !range_extent(c->space->column) || threads > WARP_SIZE ||
      threads < (c->wants_holding ? FEWEST_STORING : FEWEST_READING))
    return 0;
  return (int)(c->wants_holding ? threads : int_min(threads, MOST_READING));
}

// The threads for a row of which each takes `each` elements. A short row gets more, so that they
// read whole lines, and so does one of few, so that the GPU is full.
static int64_t threads_along(const Chooser *c, int each) {
  // Rows of varying length tend to gather, and more threads hide that latency better.
  int least = range_extent(c->space->column) ? 4 : 2;
  int64_t most = int_max(c->capacity / int_max(c->vector, least), 1);
  int64_t for_lines = int_min(CACHE_LINE_BYTES / (c->vector * c->space->element_bytes), WARP_SIZE);
  if (threads_for_singles(c)) for_lines = int_min(for_lines, threads_for_singles(c));
  int64_t for_filling =
      power_within(reduce_threads_to_fill(c->plan) / c->space->rows, 1, USUAL_BLOCK);
  return int_max(c->capacity / each, int_min(int_max(for_lines, for_filling), most));
}

// A thread takes several short rows, to have enough loads in flight.
static Share share_rows(const Chooser *c, Share column) {
  const RowSpace *space = c->space;
  Share rows = {space->row.symbol ? (int)int_max(SMALL_BLOCK / column.threads, 1) : 1, 1};
  if (!range_extent(space->column) || space->length > SHORTEST_PEELED || c->gathers_rows)
    return rows;
  int most = c->wants_holding && threads_for_singles(c) ? SINGLES_IN_ROW : step_elements(c);
  while (rows.each * column.each * 2 <= most &&
         space->rows / rows.each >= 4 * reduce_threads_to_fill(c->plan) / column.threads)
    rows.each *= 2;
  return rows;
}

// Long windows that overlap, too few to leave to a map: a thread takes several, which share their
// loads. They keep within one line of a filter, if that is short.
static RowShape share_windows(const Chooser *c) {
  enum { USUAL_ROWS = 8, LONGEST_LINE = 9 };
  const AxisList *parts = &c->space->row_parts;
  int64_t rows;
  if (!poly_is_int(parts->items[parts->count - 1].extent, &rows) || rows < 1 || rows > LONGEST_LINE)
    rows = power_within(c->space->rows, 1, USUAL_ROWS);
  int each = (int)int_max(step_elements(c) / (c->vector > 1 ? 2 : 4), c->vector);
  return (RowShape){{1, (int)rows}, {USUAL_BLOCK, each}, c->vector};
}

// A thread takes all the rows that share their reads. Each of them must then be combined across the
// threads, so those are few unless the GPU needs more.
static RowShape share_reused(const Chooser *c) {
  enum { FEWEST_THREADS = 8, FEWEST_STEPS = 4 };
  int rows = row_space_run(c->space);
  int each = (int)int_clamp(2 * MOST_REUSED_ROWS / rows, c->vector, step_elements(c));
  each = (int)int_min(int_floor_power_of_two(each), c->capacity);
  int64_t steps = c->capacity / each, teams = int_max(c->space->rows / rows, 1);
  int64_t threads = int_max(power_within(steps / FEWEST_STEPS, FEWEST_THREADS, WARP_SIZE),
                            power_within(reduce_threads_to_fill(c->plan) / teams, 1, SMALL_BLOCK));
  threads = int_min(threads, steps);
  return (RowShape){{(int)int_min(SMALL_BLOCK / threads, int_ceil_power_of_two(teams)), rows},
                    {(int)threads, each},
                    c->vector};
}

// Square tiles, so that a read across the rows gets whole sectors too.
static RowShape share_crossing(const Chooser *c) {
  enum { SIDE = 16 };
  int rows = row_space_run(c->space);
  return (RowShape){{SIDE, rows}, {SIDE, (int)int_max(HELD_ELEMENTS / rows, c->vector)}, c->vector};
}

static bool wants_square_tiles(const Chooser *c) {
  return c->space->crossing_read && !c->wants_holding && !c->slides &&
         c->space->rows >= SHORTEST_CROSSED && c->space->length >= SHORTEST_CROSSED;
}

// A power of two within a warp, or else any number of warps.
static int threads_to_hold(int64_t length, int each) {
  int64_t threads = int_ceil_div(length, each);
  return (int)int_min(int_ceil_power_of_two(threads), int_round_up(threads, WARP_SIZE));
}

static ReduceChoice choose_lengthwise(const Chooser *c) {
  if (c->space->reused.count) return (ReduceChoice){share_reused(c), .split = 0};
  if (wants_square_tiles(c)) return (ReduceChoice){share_crossing(c), .split = 0};
  int64_t threads = threads_along(c, c->wants_holding ? held_elements(c) : step_elements(c));
  ReduceChoice choice = {.shape.vector = c->vector, .split = 1};
  Share *column = &choice.shape.column;
  if (threads <= (c->wants_holding ? LARGE_BLOCK : USUAL_BLOCK)) {
    *column = (Share){(int)threads, (int)int_max(c->capacity / threads, c->vector)};
    // A thread that holds so few bytes cannot spare registers for rounding up a known length.
    int64_t length;
    if (c->wants_holding && threads > WARP_SIZE && column->each * c->stream_bytes <= STEP_BYTES &&
        poly_is_int(range_extent(c->space->column), &length))
      column->threads = threads_to_hold(length, column->each);
  } else if (staging_split(c, 1)) {
    choice.split = staging_split(c, 1);
    bool is_partial = row_space_capacity(c->space) * c->stream_bytes / choice.split >
                      reduce_staging_limit(c->plan);
    *column =
        (Share){LARGE_BLOCK, (int)int_max(step_elements(c) / (is_partial ? 1 : 2), c->vector)};
    choice.is_staged = true;
  } else {
    // Large blocks keep few rows under way, which suits both the memory and the cache.
    *column =
        (Share){threads > LARGE_BLOCK && !c->divides ? LARGE_BLOCK : USUAL_BLOCK, step_elements(c)};
    choice.split = 0;
  }
  choice.shape.row = share_rows(c, *column);
  if (c->slides && !choice.split) choice.shape = share_windows(c);
  return choice;
}

// With column folds a block holds the whole row, and registers are too scarce to round its length
// up far.
static ReduceChoice choose_for_columns(const Chooser *c, const RowProgram *program) {
  enum { USUAL_EACH = 16, USUAL_REGISTERS = 128 };
  RowShape shape = {{1, 1}, {1, USUAL_EACH}, c->vector};
  Share *column = &shape.column;
  while (column->each > c->vector &&
         (columns_registers(c->plan->arena, program, shape) > USUAL_REGISTERS ||
          (int64_t)column->each * CACHE_LINE_BYTES / WIDEST_ACCESS > c->capacity))
    column->each /= 2;
  int64_t length = int_min(c->space->length, LARGE_BLOCK * HELD_ELEMENTS);
  int64_t runs = int_ceil_div(length, (int64_t)LARGE_BLOCK * c->vector);
  column->each = (int)int_max(column->each, runs * c->vector);
  column->threads = threads_to_hold(length, column->each);
  shape.row = share_rows(c, *column);
  return (ReduceChoice){shape, .split = 1};
}

// ---- Neighbouring threads across the rows ----

// The elements of a vector are in neighbouring rows too.
static ReduceChoice choose_crosswise(const Chooser *c) {
  int vector = c->vector;
  int64_t runs = int_ceil_div(c->space->rows, vector);
  int across = power_within(runs, 1, WARP_SIZE);
  int for_lines = (int)int_clamp(CACHE_LINE_BYTES / (vector * c->space->element_bytes), 1, across);
  int each = (int)int_clamp(held_elements(c) / vector, 1, c->capacity);
  int64_t along = c->capacity / each;
  if (c->wants_holding && along <= LARGE_BLOCK / for_lines) {
    across = (int)int_max(USUAL_BLOCK / along, for_lines);
    return (ReduceChoice){{{across, vector}, {(int)along, each}, vector}, .split = 1};
  }

  each = (int)int_clamp(step_elements(c) / vector, 1, c->capacity);
  int split = staging_split(c, for_lines * vector);
  if (split)
    return (ReduceChoice){
        {{for_lines, vector}, {LARGE_BLOCK / for_lines, (int)int_max(each / 2, 1)}, vector},
        split,
        .is_staged = true};
  int all = threads_for_all_rows(c);
  if (all)
    return (ReduceChoice){
        {{all, vector}, {(int)int_floor_power_of_two(LARGE_BLOCK / all), each}, vector},
        .split = 0};
  along = power_within(4 * reduce_threads_to_fill(c->plan) / runs, 1, LARGE_BLOCK / across);
  // One wave leaves half of the GPU's threads idle, so each has twice as much in flight.
  bool is_one_wave = runs * along < reduce_threads_to_fill(c->plan);
  if (is_one_wave) along = USUAL_BLOCK / across;
  if (is_one_wave && !c->wants_holding && !is_small(c)) each = (int)int_min(2 * each, c->capacity);
  along = int_min(along, c->capacity / each);
  across = (int)int_max(across, USUAL_BLOCK / along);
  return (ReduceChoice){{{across, vector}, {(int)along, each}, vector}, .split = 0};
}

ReduceChoice reduce_choose(Plan *plan, const RowProgram *program, const RowProgram *running,
                           int vector) {
  const RowSpace *space = &program->space;
  Chooser c = {plan, space, vector, .capacity = int_ceil_power_of_two(space->length)};
  TermList streams = row_program_streams(plan->arena, program);
  c.streams = streams.count;
  for (int i = 0; i < streams.count; i++) c.stream_bytes += type_bytes(streams.items[i]->type);
  c.wants_holding = row_program_sweep_count(program) > 1 && range_extent(space->column);
  c.gathers_rows = program->gathers_rows;
  c.divides = vector == 1 && row_program_divides_to_read(plan->arena, program);
  c.slides = program->slides && row_program_sweep_count(program) == 1;
  c.reads_again = row_program_sweep_count(running) > 1;
  if (program->column_folds.count) return choose_for_columns(&c, program);
  ReduceChoice choice = space->is_lengthwise ? choose_lengthwise(&c) : choose_crosswise(&c);
  // The blocks of a cluster must start together, which leaves some multiprocessors short of work.
  choice.wants_cluster = choice.split || is_small(&c);
  if (!choice.split) choice.split = choose_split(&c, choice.shape);
  return choice;
}
