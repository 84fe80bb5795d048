// The sort skeleton's plan: rows of keys, a method that orders them, and the effects that read
// their ranks.
#ifndef PLAN_SORT_H
#define PLAN_SORT_H

#include "plan/analysis/sorts.h"
#include "plan/choose/price.h"
#include "plan/skeleton/skeleton.h"

enum { DIGIT_BITS = 8, DIGIT_COUNT = 1 << DIGIT_BITS };
enum { ROWS_SEARCHED = 32 }; // by a block of rounds, for those that a merge has left

// In the order of the words of the knob `method`.
typedef enum {
  SORT_MERGE,     // a team of threads holds the row, and merges runs in shared memory
  SORT_FILTER,    // the row streams past the least keys so far, and only those are sorted
  SORT_HISTOGRAM, // counts of one digit after another close in on the key of each rank
  SORT_RADIX,     // a launch for each digit moves the whole row, the lowest digit first
} SortMethod;

// What one task does with a sorted row; or several, which read the same rank at the same points.
typedef struct {
  Axis point; // its other axes, merged; the symbol is null if it has none
  Range walk; // a range from data within those; the symbol is null if it has none
  TermList effects;
  TermList sorts; // of the first
  // At each point, the one rank that all its sorts read, or -1 for none. Null if they read several.
  const Term *rank;
  // The point that reads rank `SortRows.place`, if each rank has at most one; otherwise null.
  const Poly *point_of_place;
} SortReader;

// The work, whatever the method.
typedef struct {
  Axis row; // the axes that tell the rows apart, merged; the symbol is null if there is one row
  const Poly *rows;      // 0 if nothing reads them
  const Poly *most_rows; // a steady bound on those, for scratch; or null
  const Symbol *column;  // a position in a row
  const Symbol *place;   // a position in a sorted row
  const Term *key;
  const Term *length;       // not negative, and 0 for a row that nothing reads
  const Poly *longest;      // a steady bound on that, or null
  bool is_packed;           // the rows share out `longest` between them, as a sparse matrix's do
  bool is_crosswise;        // neighbouring rows, not columns, are neighbours in memory
  bool is_stored_crosswise; // so are their results
  KeyFormat format;
  bool gives_keys, gives_positions;
  Type count_type; // holds a row's length, and twice that without its sign
  LIST(SortReader) readers;
} SortRows;

// A key's tag is its position, which makes the sort stable. If it `marks_zeros`, the tag is twice
// that, plus 1 for a -0, whose code is then that of 0. A record is a code and then its tag.
typedef struct {
  int tag_bits; // 0 if there are no tags
  bool marks_zeros;
  Type word; // u32 or u64
  int words; // 2 if the tag has one to itself
} RecordFormat;

struct SortPlan {
  SortRows rows;
  SortMethod method;
  RecordFormat record;
  int threads, items; // that share a row or a tile of it, and the keys that each takes at once
  int vector;         // of those, neighbours
  int teams;          // rows in a block
  int split;          // blocks that share a row; for SORT_RADIX, while digits are counted
  int min_blocks;     // for each multiprocessor, which caps the registers

  // SORT_FILTER
  int wanted, room; // ranks that are kept, and candidates that fit in shared memory
  bool is_reversed; // they are the last ranks, and records are complemented
  bool has_rounds;  // any rank may be read, so it goes on to the next ranks until the row is done
  const Tensor *finalists; // with a split: [row, part, rank, word]

  // Cleared counts. SORT_HISTOGRAM with a split: [row, point, rank, pass, digit].
  // SORT_RADIX: for each pass, a ticket, then [row, digit], then the chain, [row, tile, digit].
  const Tensor *counts;

  // SORT_RADIX: [row, column, word]. Pass p writes number p % 2.
  const Tensor *records[2];
  bool stores_records; // counting leaves them for the first pass, which computes no key again
  bool reads_at_once;  // the last pass runs the readers, which otherwise take a launch of their own

  // Where the rows' length could be anything, a merge that runs first and takes the short ones.
  const SortPlan *if_short;
  bool skips_long_rows; // it is that merge
};

static inline int digits_in(int bits) { return (bits + DIGIT_BITS - 1) / DIGIT_BITS; }
static inline int reader_ranks(const SortReader *reader) {
  return reader->rank ? 1 : reader->sorts.count;
}
// Whether neighbouring threads, or blocks, had better take neighbouring rows.
static inline bool rows_run_abreast(const SortRows *rows) {
  return rows->is_crosswise || rows->is_stored_crosswise;
}
static inline int sort_tile(const SortPlan *sort) { return sort->threads * sort->items; }
static inline int record_bytes(RecordFormat record) {
  return record.words * type_bytes(record.word);
}

// ---- rows.c ----

// Describes tasks that sort the same rows. They share the `axes` that tell those apart.
SortRows sort_rows_create(Plan *plan, const TaskList *tasks, const AxisList *axes);
// The points of all the readers, for one row. A walk counts as one.
const Poly *sort_points(const SortRows *rows);
// The most ranks that a reader reads at one point.
int sort_most_ranks(const SortRows *rows);

// ---- staging.c ----

// Whether storing the keys first is possible, and could pay.
bool sort_can_stage(const SortRows *rows, const AxisList *axes);
// Adds the helper that does it, and makes the group's tasks sort what that stores.
void sort_stage_keys(Offer *offer, Group *group, const AxisList *rows);

// ---- choose.c ----

// Sets group->sort to the cheapest method and shape that the schedule allows, and the knobs that
// describe it. Returns why there is none, or null.
const char *sort_choose(Plan *plan, Group *group, const SortRows *rows);

// ---- resources.c ----

// Of its main kernel. No block is resident if one would have to spill.
int sort_shared_bytes(const SortPlan *sort);
int sort_resident_blocks(const Target *target, const SortPlan *sort);
// The counts that one pass of a radix sort has.
const Poly *radix_counts_in_pass(const SortPlan *sort);
void sort_add_scratch(Plan *plan, Group *group, SortPlan *sort);

// ---- price.c ----

void sort_price_plan(Pricer *pricer, const SortPlan *sort);
// What each thread of a merge sort issues, with records of so many 32-bit words.
double merge_instructions(double threads, int items, int words);

static inline int sort_key_digits(const SortPlan *sort) {
  return digits_in(sort->rows.format.bits);
}

#endif
