// A sum of whole rows through computed subscripts becomes a gather: a counting sort puts the points
// in buckets by their row, and each row then adds up its own bucket. That reads the values once and
// needs no atomics on floats. A crowded bucket is summed in chunks, so that it neither drifts nor
// waits for one thread. With chunks of 64:
//
//   Y[Row[n], d] += X[n, d]
//
//   Y_count[Row[n] + 2] += 1
//   Y_start[r]    = cumsum[r](Y_count[r])
//   Y_order[Y_start[Row[n] + 1]++] = n        after which bucket r starts at Y_start[r]
//   Y_chunk[c, d] = the sum of a bucket's second or later 64 points, if they start in 64c..64c + 64
//   Y[r, d]      += the sum of X[Y_order[j], d] over the bucket's first 64 points, and its chunks
//
// Counting keeps the statement's checks on its subscripts. Only the last task writes the array, so
// every read still comes before every write.
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/choose/cost.h"
#include "plan/rewrite/translate/keys.h"

typedef struct {
  Keys keys;
  int chunk_points;
  Tensor *start, *order, *chunks;
} Buckets;

// ---- Whether it pays ----

// Each point's atomic is on f64, in a copy of the target that is then narrowed.
static double estimate_atomics(const Plan *plan, double points, double elements) {
  double updates = MEASURED.rewrites.wide_atomic_weight * points;
  return cost_of_bytes(&plan->target, type_bytes(TYPE_F64) * (updates + 2 * elements));
}

// Each key takes a sector to be counted, to draw its place, to be stored there, and to be gathered.
// The points of a row that is too short for vectors take one each.
static double estimate_sorting(const Plan *plan, double keys, double buckets, double lone_points) {
  enum { SECTORS = 4, MORE_LAUNCHES = 2, BUCKET_PASSES = 4 };
  return MORE_LAUNCHES * MEASURED.stream_launch_seconds +
         cost_of_lone_sectors(&plan->target, SECTORS * keys + lone_points) +
         cost_of_bytes(&plan->target, BUCKET_PASSES * buckets * type_bytes(TYPE_I32));
}

static bool is_worth_sorting(const Keys *keys) {
  Plan *plan = keys->plan;
  SizeClass *class = &plan->class;
  const Poly *points = axes_points(plan->algebra, keys->store->axes);
  const Poly *elements = tensor_elements(plan->algebra, keys->target);
  if (!keys->axes.count || !poly_is_steady(points) || !poly_is_steady(elements)) return false;
  for (int i = 0; i < keys->axes.count; i++)
    if (!poly_proves_not_negative(keys->axes.items[i].extent, &class->facts)) return false;
  // Atomics on a target that fits private bins stay in shared memory.
  if (!poly_proves_not_negative(keys->offsets, &class->facts) ||
      class_at_most(class, elements, MEASURED.bins.bytes / type_bytes(TYPE_F32)))
    return false;
  double count = (double)class_magnitude(class, keys->key.extent);
  double buckets = (double)class_magnitude(class, keys->offsets);
  const Poly *length = axes_points(plan->algebra, &keys->rest);
  double row = (double)class_magnitude(class, length);
  bool is_short = class_at_most(class, length, MEASURED.limits.shortest_shared_row - 1);
  // Where few rows are touched, the atomics' copy has only those.
  return estimate_sorting(plan, count, buckets, is_short ? count * row : 0) <
         estimate_atomics(plan, count * row, fmin(buckets, count) * row);
}

// One thread runs through a chunk's points, and another through a bucket's chunks, so a chunk grows
// as the square root of the fullest bucket that there could be.
static int choose_chunk_points(const Keys *keys) {
  enum { FEWEST = 32, MOST = 512 };
  int64_t fullest =
      class_magnitude(&keys->plan->class, keys->key.extent) / MEASURED.rewrites.fullest_bucket;
  int points = FEWEST;
  while (points < MOST && 4 * (int64_t)points * points <= fullest) points *= 2;
  return points;
}

// ---- Terms ----

static const Term *element(const Buckets *buckets, Tensor *tensor, const Poly *at) {
  return term_read(buckets->keys.plan->terms, tensor, &at);
}

static const Term *index_at(const Buckets *buckets, Tensor *tensor, const Poly *at) {
  return term_cast(element(buckets, tensor, at), TYPE_I64);
}

static const Term *number(const Buckets *buckets, int64_t value) {
  return term_int(buckets->keys.plan->terms, TYPE_I64, value);
}

// For a place in the sorted order, or the one after the last.
static const Symbol *create_position(const Buckets *buckets, const char *name) {
  return axis_create(name, poly_add_int(buckets->keys.key.extent, 1)).symbol;
}

// A term of the statement's keys, for the point at this place in the sorted order.
static const Term *at_position(const Buckets *buckets, const Poly *position, const Term *term) {
  const Keys *keys = &buckets->keys;
  const Symbol *point = axis_create("point", keys->key.extent).symbol;
  term = term_replace_symbol(term_substitute(term, &keys->merged), keys->key.symbol, point->poly);
  return term_bind(point, index_at(buckets, buckets->order, position), term);
}

static const Term *sum_points(const Buckets *buckets, const Poly *first, const Term *count) {
  Range range = range_create("member", number(buckets, 0), count);
  return term_reduce(
      MONOID_SUM, (RangeList){&range, 1, 0},
      at_position(buckets, poly_add(first, range.symbol->poly), buckets->keys.store->value));
}

// Of the `count` points from `first` on, as many as a chunk holds.
static const Term *sum_chunk(const Buckets *buckets, const Poly *first, const Term *count) {
  return sum_points(buckets, first,
                    term_binary(OP_MIN, count, number(buckets, buckets->chunk_points)));
}

// An element of a tensor that has a row for each chunk.
static const Term *at_chunk(const Buckets *buckets, Tensor *tensor, const Poly *chunk) {
  const AxisList *rest = &buckets->keys.rest;
  const Poly *subscripts[MAX_RANK] = {chunk};
  for (int i = 0; i < rest->count; i++) subscripts[i + 1] = rest->items[i].symbol->poly;
  return term_read(buckets->keys.plan->terms, tensor, subscripts);
}

// Masks and failed checks may leave the last places of the order empty.
static const Term *is_filled(const Buckets *buckets, const Poly *place) {
  return term_binary(OP_LESS, term_index(buckets->keys.plan->terms, place),
                     index_at(buckets, buckets->start, buckets->keys.offsets));
}

static const Term *bucket_points(const Buckets *buckets, const Poly *row) {
  return term_binary(OP_SUB, index_at(buckets, buckets->start, poly_add_int(row, 1)),
                     index_at(buckets, buckets->start, row));
}

static const Term *sum_bucket(const Buckets *buckets, const Poly *row) {
  const Term *count = bucket_points(buckets, row);
  const Symbol *first = create_position(buckets, "first");
  const Term *later = term_binary(OP_FLOOR_DIV, term_binary(OP_SUB, count, number(buckets, 1)),
                                  number(buckets, buckets->chunk_points));
  Range range = range_create("later", number(buckets, 0), later);
  const Poly *second = poly_add_int(poly_div_int(first->poly, buckets->chunk_points), 1);
  const Term *chunks =
      term_reduce(MONOID_SUM, (RangeList){&range, 1, 0},
                  at_chunk(buckets, buckets->chunks, poly_add(second, range.symbol->poly)));
  return term_bind(first, index_at(buckets, buckets->start, row),
                   term_binary(OP_ADD, sum_chunk(buckets, first->poly, count), chunks));
}

// ---- Sorting ----

static Tensor *add_row_table(const Keys *keys, const char *suffix) {
  const Poly *length = poly_add_int(keys->offsets, 2);
  return keys_add_tensor(keys, suffix, plan_type_to_count(keys->plan, keys->key.extent), &length,
                         1);
}

static void add_key_task(const Keys *keys, const Term *guarded, TaskList *tasks) {
  const Term *effect =
      term_when(keys_store_from(keys), location_bind(keys->store->location, guarded));
  const char *name = effect_store(guarded)->store.place->read.tensor->name;
  LIST_PUSH(keys->plan->arena, tasks, keys_add_task(keys, name, (AxisList){0}, effect));
}

static Tensor *count_points(const Buckets *buckets, TaskList *tasks) {
  const Keys *keys = &buckets->keys;
  Tensor *count = add_row_table(keys, "count");
  translate_clear(keys->plan, count, keys->store->span, tasks);
  const Term *add = term_atomic(MONOID_SUM, element(buckets, count, poly_add_int(keys->offset, 2)),
                                term_int(keys->plan->terms, count->type, 1));
  add_key_task(keys, location_guard(keys->store->location, keys->store->skips_outside, add), tasks);
  return count;
}

static void find_starts(Buckets *buckets, Tensor *count, TaskList *tasks) {
  const Term *place;
  buckets->start = add_row_table(&buckets->keys, "start");
  buckets->start->gives_tickets = true;
  Task *task = plan_add_whole_task(buckets->keys.plan, buckets->start->name,
                                   buckets->keys.store->span, buckets->start, &place);
  LIST_PUSH(term_arena(place), tasks, task);
  Range earlier =
      range_create("earlier", number(buckets, 0),
                   term_index(place->terms, poly_add_int(place->read.subscripts[0], 1)));
  task->effect = term_store(place, term_reduce(MONOID_SUM, (RangeList){&earlier, 1, 0},
                                               element(buckets, count, earlier.symbol->poly)));
}

// Whatever reads the starts from here on reads the order too, and so comes after.
static void place_points(Buckets *buckets, TaskList *tasks) {
  const Keys *keys = &buckets->keys;
  Type type = buckets->start->type;
  buckets->order = keys_add_tensor(keys, "order", type, &keys->key.extent, 1);
  const Symbol *position = axis_create("position", keys->key.extent).symbol;
  const Term *own = term_cast(term_index(keys->plan->terms, keys_number(keys)), type);
  const Term *ticket =
      term_ticket(element(buckets, buckets->start, poly_add_int(keys->offset, 1)), own);
  const Term *store = term_bind(position, term_cast(ticket, TYPE_I64),
                                term_store(element(buckets, buckets->order, position->poly), own));
  add_key_task(keys, term_when(location_is_inside(keys->store->location), store), tasks);
}

// ---- Summing ----

// The bucket that holds place 64c, the edge of chunk c, in the sorted order.
typedef struct {
  Axis chunk;
  const Poly *place;
  const Symbol *row, *start;
} Edge;

static Edge create_edge(const Buckets *buckets) {
  const Keys *keys = &buckets->keys;
  Axis chunk = axis_create("chunk", poly_ceil_div_int(keys->key.extent, buckets->chunk_points));
  return (Edge){chunk, poly_mul_int(chunk.symbol->poly, buckets->chunk_points),
                axis_create("row", keys->offsets).symbol, create_position(buckets, "start")};
}

// A later chunk that starts in 64c..64c + 64 follows a whole one, so its bucket holds that edge.
static void sum_later_chunks(Buckets *buckets, TaskList *tasks) {
  const Keys *keys = &buckets->keys;
  Plan *plan = keys->plan;
  Terms *terms = plan->terms;
  Edge edge = create_edge(buckets);
  AxisList axes = {0};
  const Poly *dims[MAX_RANK];
  for (int d = 0; d <= keys->rest.count; d++) {
    LIST_PUSH(plan->arena, &axes, d ? keys->rest.items[d - 1] : edge.chunk);
    dims[d] = axes.items[d].extent;
  }
  buckets->chunks = keys_add_tensor(keys, "chunk", TYPE_F32, dims, axes.count);

  const Poly *first = poly_add(edge.place, poly_mod_int(edge.start->poly, buckets->chunk_points));
  const Term *end = index_at(buckets, buckets->start, poly_add_int(edge.row->poly, 1));
  const Term *count = term_binary(OP_SUB, end, term_index(terms, first));
  const Term *is_chunk = term_binary(OP_AND, term_less(terms, edge.start->poly, edge.place),
                                     term_binary(OP_LESS, number(buckets, 0), count));
  const Term *store = term_store(at_chunk(buckets, buckets->chunks, edge.chunk.symbol->poly),
                                 sum_chunk(buckets, first, count));
  store = term_bind(edge.start, index_at(buckets, buckets->start, edge.row->poly),
                    term_when(is_chunk, store));
  const Term *row = location_bind(keys->store->location, term_index(terms, keys->offset));
  Task *task = plan_add_task(plan, buckets->chunks->name, keys->store->span);
  task->axes = axes;
  task->effect = term_when(is_filled(buckets, edge.place),
                           term_bind(edge.row, at_position(buckets, edge.place, row), store));
  LIST_PUSH(plan->arena, tasks, task);
}

static const Term *add_into(const Term *place, const Term *sum) {
  return term_store(place,
                    term_cast(term_binary(OP_ADD, term_cast(place, sum->type), sum), place->type));
}

// Every row adds up its bucket. Returns false if the rest of its subscripts may lie outside, as
// they may when there are no points.
static bool sum_for_each_row(const Buckets *buckets, Task *task) {
  const Keys *keys = &buckets->keys;
  Plan *plan = keys->plan;
  AxisList axes = {0};
  const Poly *subscripts[MAX_RANK], *row = poly_int(plan->algebra, 0);
  for (int d = 0; d < keys->target->rank; d++) {
    subscripts[d] = keys->store->location->place->read.subscripts[d];
    if (!keys->picks[d]) continue;
    Axis axis = axis_create(axes.count ? text_format(plan->arena, "row%d", axes.count + 1) : "row",
                            keys->target->dims[d]);
    LIST_PUSH(plan->arena, &axes, axis);
    subscripts[d] = axis.symbol->poly;
    row = poly_add(poly_mul(row, axis.extent), subscripts[d]);
  }
  const Term *place = term_read(plan->terms, keys->target, subscripts);
  if (!term_is_safe(place)) return false;
  for (int i = 0; i < keys->rest.count; i++) LIST_PUSH(plan->arena, &axes, keys->rest.items[i]);
  task->axes = axes;
  task->effect = add_into(place, sum_bucket(buckets, row));
  return true;
}

static const Term *leads_bucket(const Buckets *buckets) {
  const Keys *keys = &buckets->keys;
  const Symbol *first = create_position(buckets, "first");
  const Term *leader = term_bind(first, index_at(buckets, buckets->start, keys->offset),
                                 index_at(buckets, buckets->order, first->poly));
  return term_binary(OP_EQUAL, leader, term_index(leader->terms, keys_number(keys)));
}

// The first point of each bucket, its leader, adds it up, so rows with no points cost nothing.
static void sum_for_each_leader(const Buckets *buckets, Task *task) {
  const Keys *keys = &buckets->keys;
  const Location *location = keys->store->location;
  const Term *effect = term_when(leads_bucket(buckets),
                                 add_into(location->place, sum_bucket(buckets, keys->offset)));
  effect = location_bind(location, term_when(location_is_inside(location), effect));
  keys_fill_task(keys, keys->rest, term_when(keys->store->mask, effect), task);
}

// As short as it can be without so many landing on one element that it drifts. A constant spares a
// piece's own sum the compensation.
static const Poly *piece_length(const Keys *keys) {
  enum { SHORTEST_PIECE = 8 };
  Plan *plan = keys->plan;
  int64_t most = int_max(class_magnitude(&plan->class, keys->key.extent),
                         (int64_t)SHORTEST_PIECE * LONGEST_PLAIN_SUM);
  if (class_require_within(&plan->class, keys->key.extent, 0, most))
    return poly_int(plan->algebra, most / LONGEST_PLAIN_SUM);
  return poly_max(poly_ceil_div_int(keys->key.extent, LONGEST_PLAIN_SUM),
                  poly_int(plan->algebra, SHORTEST_PIECE));
}

// Each bucket is cut into pieces, whose sums are added atomically. The key counts through the
// sorted order, and a piece's first place does its work.
static void add_each_piece(const Buckets *buckets, Task *task) {
  const Keys *keys = &buckets->keys;
  Plan *plan = keys->plan;
  const Location *location = keys->store->location;
  const Poly *length = piece_length(keys);
  const Symbol *start = create_position(buckets, "start");
  const Symbol *place = axis_create("place", keys->key.extent).symbol;
  const Term *left =
      term_binary(OP_SUB, index_at(buckets, buckets->start, poly_add_int(keys->offset, 1)),
                  term_index(plan->terms, place->poly));
  const Term *sum =
      sum_points(buckets, place->poly, term_binary(OP_MIN, left, term_index(plan->terms, length)));
  const Term *is_first =
      term_less(plan->terms, poly_mod(poly_sub(place->poly, start->poly), length),
                poly_int(plan->algebra, 1));
  const Term *effect = term_when(is_first, term_atomic(MONOID_SUM, location->place, sum));
  effect = location_bind(location,
                         term_bind(start, index_at(buckets, buckets->start, keys->offset), effect));
  effect = term_when(is_filled(buckets, place->poly), at_position(buckets, place->poly, effect));
  keys_fill_task(keys, keys->rest, term_replace_symbol(effect, place, keys->key.symbol->poly),
                 task);
}

// ---- The whole ----

bool sum_by_buckets(Plan *plan, const Collisions *store, Task *task, TaskList *tasks) {
  // A value with a long reduction would lose its tiles within a gather.
  if (!plan_may(plan, LIBERTY_NORMALISING) || term_has_large_reduction(store->value)) return false;
  Buckets buckets = {.keys = keys_find(plan, store)};
  const Keys *keys = &buckets.keys;
  if (!is_worth_sorting(keys)) return false;
  buckets.chunk_points = choose_chunk_points(keys);
  find_starts(&buckets, count_points(&buckets, tasks), tasks);
  place_points(&buckets, tasks);
  // Visiting every row pays unless most are empty. The other ways keep the statement's own indices,
  // which a schedule may name.
  bool visits_rows = plan_may(plan, LIBERTY_REWORKING) &&
                     class_at_most(&plan->class, poly_sub(keys->offsets, keys->key.extent), 0);
  if (!visits_rows && keys->target->type == TYPE_F32) {
    add_each_piece(&buckets, task);
  } else {
    sum_later_chunks(&buckets, tasks);
    if (visits_rows && sum_for_each_row(&buckets, task))
      plan->taken |= LIBERTY_REWORKING;
    else
      sum_for_each_leader(&buckets, task);
  }
  plan_note_rewrite(plan, LIBERTY_NORMALISING,
                    "The points of %s are sorted by row into %s, and each row gathers its own.",
                    keys->target->name, buckets.order->name);
  return true;
}
