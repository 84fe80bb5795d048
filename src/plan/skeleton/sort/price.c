// What each method of the sort skeleton demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/sort/sort.h"

// A group's work in numbers.
typedef struct {
  Pricer *pricer;
  const SortPlan *sort;
  double rows, length, points; // the last two are a typical row's
  double longest;              // the row that ends last
  double key;                  // instructions to compute and encode one
  double read, written;        // bytes for the keys, and for the results
  int words;                   // of 32 bits, in a record
} Job;

static double for_words(const double pair[2], int words) { return pair[0] + pair[1] * (words - 1); }

// Unlike gauge_extent(), it tells 1,280 from 2,048 while planning.
static double gauge_finely(Gauge *gauge, const Poly *steady) {
  int64_t value;
  if (gauge->arguments || poly_is_known(steady, &value)) return gauge_extent(gauge, steady);
  return (double)class_estimate(gauge->class, steady);
}

static void measure_lengths(Job *job) {
  enum { GUESSED_LENGTH = 1024 };
  const SortRows *rows = &job->sort->rows;
  Gauge *gauge = job->pricer->gauge;
  job->length = job->longest =
      fmax(rows->longest ? gauge_finely(gauge, rows->longest) : GUESSED_LENGTH, 1);
  gauge->guessed_ranges |= !rows->longest || rows->is_packed;
  if (!rows->is_packed) return;
  job->length = fmax(job->longest / fmax(job->rows, 1), 1);
  job->longest = sqrt(job->longest * job->length);
}

// An access moves a whole sector of the L2 cache for so few of its elements.
static double bytes_in_sectors(double elements, double in_each, double weight) {
  return elements / in_each * SECTOR_BYTES * weight;
}

static void measure_sectors(Job *job, int effects) {
  const SortPlan *sort = job->sort;
  const MeasuredSort *measured = &MEASURED.sort;
  if (sort->rows.is_crosswise)
    job->read = fmax(
        job->read, bytes_in_sectors(job->rows * job->length, sort->teams, measured->fetch_weight));
  double each = job->points / sort->rows.readers.count;
  double together =
      rows_run_abreast(&sort->rows)
          ? (sort->rows.is_stored_crosswise ? sort->teams
                                            : fmax(1, (double)WARP_SIZE / sort->teams))
          : fmax(fmin(sort->threads, each), SECTOR_BYTES / 4.0 / fmax(each, 1));
  job->written = fmax(
      job->written, bytes_in_sectors(job->rows * each * effects, together, measured->store_weight));
}

static Job measure(Pricer *pricer, const SortPlan *sort) {
  const SortRows *rows = &sort->rows;
  Job job = {pricer,
             sort,
             gauge_extent(pricer->gauge, rows->rows),
             .read = pricer->read,
             .written = pricer->written,
             .words = record_bytes(sort->record) / 4};
  measure_lengths(&job);
  job.key = MEASURED.sort.load + (double)term_cost(rows->key);
  int effects = 0;
  for (int i = 0; i < rows->readers.count; i++) {
    effects += rows->readers.items[i].effects.count;
    const SortReader *reader = &rows->readers.items[i];
    job.points +=
        gauge_extent(pricer->gauge, reader->point.extent) * (reader->walk.symbol ? job.length : 1);
  }
  measure_sectors(&job, effects);
  return job;
}

// A launch, or a part of one.
typedef struct {
  double blocks;
  double instructions; // for each thread
  double waiting;      // seconds, in a block
  double bytes;
  double slowest; // seconds that the block with the longest row waits
} Stage;

static void add(const Job *job, Stage stage) {
  const Target *target = job->pricer->target;
  int threads = job->sort->threads * job->sort->teams;
  double instructions = stage.instructions + MEASURED.sort.thread;
  Demand demand = {stage.blocks,
                   (double)threads / WARP_SIZE,
                   (int)int_max(sort_resident_blocks(target, job->sort), 1),
                   MEASURED.busy_warps,
                   cost_of_instructions(target, instructions * threads),
                   stage.waiting + instructions * MEASURED.sort.instruction_seconds,
                   pricer_memory_seconds(job->pricer, stage.bytes),
                   .arrival = ARRIVAL_STAGGERED};
  double waves = fmax(stage.blocks / target->multiprocessors / demand.resident, 1);
  demand.chain_seconds += fmax(stage.slowest - stage.waiting, 0) / waves;
  pricer_add(job->pricer, demand);
}

// ---- Merging ----

static double search_steps(double threads, int items) {
  double rounds = ceil(log2(threads));
  return rounds * (log2(items) + (rounds + 1) / 2);
}

double merge_instructions(double threads, int items, int words) {
  const MeasuredSort *measured = &MEASURED.sort;
  double depth = log2(items), comparisons = items * (depth * (depth - 1) / 4 + 1) - 1;
  return comparisons * for_words(measured->compare, words) +
         (ceil(log2(threads)) + 0.25) * items * for_words(measured->merge, words) +
         search_steps(threads, items) * measured->search;
}

static double merge_seconds(double threads, int items) {
  return (search_steps(threads, items) + ceil(log2(threads)) * (items + 2)) *
         MEASURED.sort.step_seconds;
}

static double result_instructions(const Job *job) {
  return ceil(job->points / job->sort->threads) * MEASURED.sort.result;
}

static void price_merge(const Job *job) {
  const SortPlan *sort = job->sort;
  // The fewer threads share a row, the more lines each of a warp's loads touches.
  double lines =
      rows_run_abreast(&sort->rows) ? 1 : fmin((double)WARP_SIZE / sort->threads, job->length);
  double loading = sort->items * (job->key + fmax(lines - 1, 0) * MEASURED.sort.line);
  add(job, (Stage){ceil(job->rows / sort->teams),
                   loading + merge_instructions(sort->threads, sort->items, job->words) +
                       result_instructions(job),
                   2 * MEASURED.map.round_seconds + merge_seconds(sort->threads, sort->items),
                   job->read + job->written, 0});
}

// ---- Filtering ----

// A block's walk along so many keys. Each sort of the candidates makes them rarer by the share of
// them that it keeps.
static Stage filter_stage(const Job *job, double length, double key) {
  const SortPlan *sort = job->sort;
  int each = sort->room / sort->threads;
  double tiles = ceil(length / sort_tile(sort)), ample = (double)sort->room / sort->wanted;
  double sorts = length > sort->room ? 1.5 + log(length / sort->room) / log(ample) : 1;
  double members = fmin(fmax(ceil(length / each), 1), sort->threads);
  double busy = ceil(members / WARP_SIZE) * WARP_SIZE / sort->threads;
  return (Stage){

      .instructions = tiles * (sort->items * (key + for_words(MEASURED.sort.filter, job->words)) +
                               MEASURED.sort.thread) +
                      sorts * busy * merge_instructions(members, each, job->words),
      .waiting = tiles * MEASURED.map.round_seconds + sorts * merge_seconds(members, each)};
}

static double count_rounds(const SortPlan *sort, double length) {
  return sort->has_rounds && length > sort->room ? ceil(1.5 * length / sort->room) : 1;
}

static void price_filter(const Job *job) {
  const SortPlan *sort = job->sort;
  double rounds = count_rounds(sort, job->length);
  Stage stage = filter_stage(job, job->length / sort->split, job->key);
  stage.blocks = job->rows * sort->split;
  stage.instructions *= rounds;
  stage.waiting *= rounds;
  stage.bytes = job->read;
  stage.slowest = count_rounds(sort, job->longest) *
                  filter_stage(job, job->longest / sort->split, job->key).waiting;
  if (sort->if_short) {
    add(job, (Stage){ceil(job->rows / ROWS_SEARCHED), ROWS_SEARCHED * MEASURED.sort.load,
                     ROWS_SEARCHED * 2 * MEASURED.sort.step_seconds, .slowest = stage.slowest});
    return;
  }
  if (sort->split > 1) {
    add(job, stage);
    stage = filter_stage(job, (double)sort->split * sort->wanted, MEASURED.sort.load);
    stage.blocks = job->rows;
  }
  stage.instructions += rounds * result_instructions(job);
  stage.bytes += job->written;
  add(job, stage);
}

// ---- Counting digits ----

// A block's share of a row, with so many digits counted for each key.
static Stage counting_stage(const Job *job, double length, double digits) {
  const SortPlan *sort = job->sort;
  double tiles = ceil(length / sort->split / sort_tile(sort));
  return (Stage){.instructions = tiles * sort->items * (job->key + digits * MEASURED.sort.count) +
                                 2 * MEASURED.sort.thread,
                 .waiting = tiles * MEASURED.map.round_seconds + 8 * MEASURED.sort.step_seconds};
}

static void price_histogram(const Job *job) {
  const SortPlan *sort = job->sort;
  int passes = sort_key_digits(sort) + digits_in(sort->record.tag_bits);
  int ranks = sort_most_ranks(&sort->rows);
  Stage stage = counting_stage(job, job->length, ranks);
  stage.blocks = job->rows * job->points * sort->split;
  stage.bytes = job->read * fmax(job->points / MEASURED.cache_speedup, 1);
  stage.slowest = counting_stage(job, job->longest, ranks).waiting;
  if (sort->split == 1) {
    const Target *target = job->pricer->target;
    double running =
        fmin(stage.blocks, target->multiprocessors * sort_resident_blocks(target, sort));
    double again =
        cost_fits_cache(target, job->read / stage.blocks * running) ? 1 / MEASURED.tile_speedup : 1;
    add(job,
        (Stage){stage.blocks, passes * stage.instructions, passes * stage.waiting,
                stage.bytes * (1 + (passes - 1) * again) + job->written, passes * stage.slowest});
    return;
  }
  for (int pass = 0; pass < passes; pass++) {
    add(job, stage);
    stage.waiting += MEASURED.cache_trip_seconds;
  }
  add(job, (Stage){job->rows * job->points, .waiting = passes * MEASURED.cache_trip_seconds});
}

static void price_radix(const Job *job) {
  const SortPlan *sort = job->sort;
  const MeasuredSort *measured = &MEASURED.sort;
  int passes = sort_key_digits(sort);
  double tiles = fmax(job->rows, 1) * ceil(job->length / sort_tile(sort));
  double records = job->rows * job->length * record_bytes(sort->record);
  double blocks = job->rows * gauge_tiles(job->pricer->gauge, sort->rows.longest, sort_tile(sort));
  double idle = sort->rows.is_packed ? fmax(blocks - tiles, 0) : 0;
  double chain = (tiles + idle) * DIGIT_COUNT * type_bytes(sort->rows.count_type);
  Stage counting = counting_stage(job, job->length, passes);
  counting.blocks = fmin(job->rows * sort->split, tiles);
  counting.bytes = job->read + (sort->stores_records ? records : 0) + passes * chain;
  counting.waiting += MEASURED.launch_seconds;
  add(job, counting);
  // A tile's keys of one digit are stored together, and split a sector at each end.
  Stage pass = {tiles, sort->items * for_words(measured->radix, job->words) + 4 * measured->thread,
                .waiting = measured->look_back_seconds + idle / tiles * MEASURED.map.round_seconds};
  for (int number = 0; number < passes; number++) {
    bool reads = number == passes - 1 && sort->reads_at_once;
    pass.bytes = (number || sort->stores_records ? records : job->read) +
                 (reads ? job->written : records) + tiles * DIGIT_COUNT * measured->run_bytes;
    add(job, pass);
  }
  if (!sort->reads_at_once)
    add(job, (Stage){job->rows * ceil(job->points / sort->threads), measured->result,
                     MEASURED.map.round_seconds, 2 * job->written, 0});
}

void sort_price_plan(Pricer *pricer, const SortPlan *sort) {
  if (sort->if_short) sort_price_plan(pricer, sort->if_short);
  Job job = measure(pricer, sort);
  switch (job.sort->method) {
  case SORT_MERGE: price_merge(&job); break;
  case SORT_FILTER: price_filter(&job); break;
  case SORT_HISTOGRAM: price_histogram(&job); break;
  case SORT_RADIX: price_radix(&job); break;
  }
}

void sort_price(Pricer *pricer) { sort_price_plan(pricer, pricer->group->sort); }
