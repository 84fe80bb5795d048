#include "plan/analysis/work.h"

#include <math.h>

#include "plan/choose/cost.h"

// ---- Sizes ----

enum { LONGEST_SHORT = 64, VERY_LONG = 1 << 24 };

static double gauge_value(Gauge *gauge, const Poly *steady);

// `H * W` is the product of what H and W count as, so that a merged axis has its array's elements.
static double long_value(Gauge *gauge, const Poly *steady) {
  double greatest = 0;
  for (int i = 0; i < steady->count; i++) {
    const Monomial *monomial = &steady->monomials[i];
    double product = monomial->degree > 1 ? (double)monomial->coefficient : VERY_LONG;
    for (int n = 0; monomial->degree > 1 && n < monomial->degree; n++) {
      const Atom *atom = monomial->atoms[n];
      product *= atom->kind == ATOM_SYMBOL ? gauge_value(gauge, atom->symbol->poly) : VERY_LONG;
    }
    greatest = fmax(greatest, product);
  }
  return fmax(greatest, VERY_LONG);
}

static double gauge_value(Gauge *gauge, const Poly *steady) {
  int64_t value;
  if (poly_is_int(steady, &value)) return fmax((double)value, 0);
  if (gauge->arguments) return fmax((double)poly_evaluate(steady, gauge->arguments), 0);
  if ((gauge->is_coarse || gauge->is_fine) && poly_is_known(steady, &value))
    return fmax((double)value, 0);
  if (gauge->is_coarse && !class_at_most(gauge->class, steady, LONGEST_SHORT))
    return long_value(gauge, steady);
  return (double)(gauge->is_fine ? class_estimate : class_magnitude)(gauge->class, steady);
}

// Returns -1 if only data limits it.
static double mean_extent(Gauge *gauge, const Poly *extent) {
  PolyBounds bounds = poly_steady_bounds(extent);
  if (!bounds.low || !bounds.high) return -1;
  double least = gauge_value(gauge, bounds.low), most = gauge_value(gauge, bounds.high);
  return least < most && most >= INT32_MAX ? -1 : (least + most) / 2;
}

double gauge_extent(Gauge *gauge, const Poly *extent) { return fabs(mean_extent(gauge, extent)); }

double gauge_tiles(Gauge *gauge, const Poly *extent, int tile) {
  return ceil(gauge_extent(gauge, extent) / tile);
}

double gauge_trips(Gauge *gauge, const Symbol *symbol) {
  if (!symbol->low || !symbol->high) return 1;
  double trips = gauge_extent(gauge, poly_add_int(poly_sub(symbol->high, symbol->low), 1));
  return symbol->var && symbol->var->condition ? fmin(trips, ASSUMED_WHILE_TRIPS) : trips;
}

double gauge_iterations(Gauge *gauge, const Task *task) {
  double iterations = !(task->is_fallback && task->loops.count);
  for (int i = 0; i < task->loops.count; i++)
    iterations *= gauge_trips(gauge, task->loops.items[i]);
  return iterations;
}

static double gauge_elements(Gauge *gauge, const Tensor *tensor) {
  double elements = 1;
  for (int d = 0; d < tensor->rank; d++) elements *= gauge_extent(gauge, tensor->dims[d]);
  return elements;
}

double gauge_bytes(Gauge *gauge, const Tensor *tensor) {
  return gauge_elements(gauge, tensor) * type_bytes(tensor->type);
}

// ---- The points of a term ----

// A symbol that data gives its value, or the ends of its range.
typedef struct {
  const Symbol *symbol;
  const Term *start, *end; // both are the value, if it has only one
  double trips;
} Lookup;

struct Counter {
  Gauge *gauge;
  Arena *arena;
  LIST(Lookup) lookups;
};

static const Lookup *find_lookup(const Counter *counter, const Symbol *symbol) {
  for (int i = 0; i < counter->lookups.count; i++)
    if (counter->lookups.items[i].symbol == symbol) return &counter->lookups.items[i];
  return NULL;
}

static void add_indices(const Counter *counter, const SymbolList *symbols, SymbolList *indices) {
  for (int i = 0; i < symbols->count; i++) {
    const Symbol *symbol = symbols->items[i];
    if (symbol_is_host(symbol) || LIST_HAS(indices, symbol)) continue;
    LIST_PUSH(counter->arena, indices, symbol);
    const Lookup *lookup = find_lookup(counter, symbol);
    if (!lookup) continue;
    add_indices(counter, &lookup->start->symbols, indices);
    add_indices(counter, &lookup->end->symbols, indices);
  }
}

SymbolList counter_indices(const Counter *counter, const SymbolList *symbols) {
  SymbolList indices = {0};
  add_indices(counter, symbols, &indices);
  return indices;
}

bool counter_reads_value(const Counter *counter, const Symbol *symbol) {
  const Lookup *lookup = find_lookup(counter, symbol);
  if (!lookup) return false;
  if (lookup->start->has_read || lookup->end->has_read) return true;
  for (int i = 0; i < lookup->start->symbols.count; i++)
    if (counter_reads_value(counter, lookup->start->symbols.items[i])) return true;
  return false;
}

double counter_trips(const Counter *counter, const Symbol *symbol) {
  const Lookup *lookup = find_lookup(counter, symbol);
  return lookup ? lookup->trips : gauge_trips(counter->gauge, symbol);
}

// Without the indices that move its range, a symbol takes every value, as in a scan's read.
static double count_values(const Counter *counter, const Symbol *symbol,
                           const SymbolList *indices) {
  if (find_lookup(counter, symbol) || !symbol->low || !symbol->high)
    return counter_trips(counter, symbol);
  for (int i = 0; i < indices->count; i++)
    if (poly_uses(symbol->low, indices->items[i]) || poly_uses(symbol->high, indices->items[i]))
      return counter_trips(counter, symbol);
  PolyBounds bounds = poly_host_bounds(symbol->poly);
  if (!bounds.low || !bounds.high) return counter_trips(counter, symbol);
  return gauge_extent(counter->gauge, poly_add_int(poly_sub(bounds.high, bounds.low), 1));
}

static double count_indices(const Counter *counter, const SymbolList *indices) {
  double count = 1;
  for (int i = 0; i < indices->count; i++)
    count *= count_values(counter, indices->items[i], indices);
  return count;
}

static double count_points(const Counter *counter, const Term *term) {
  SymbolList indices = counter_indices(counter, &term->symbols);
  return count_indices(counter, &indices);
}

// ---- Ranges that are read from arrays ----

// The shortest dimension that the symbol subscripts, or else what its own ends allow.
static double count_reachable(const Counter *counter, const Term *walk, const Symbol *symbol) {
  double shortest = INFINITY;
  TermList reads = term_find(walk, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int d = 0; d < reads.items[i]->read.tensor->rank; d++)
      if (poly_uses(reads.items[i]->read.subscripts[d], symbol))
        shortest =
            fmin(shortest, gauge_extent(counter->gauge, reads.items[i]->read.tensor->dims[d]));
  return isinf(shortest) ? gauge_trips(counter->gauge, symbol) : shortest;
}

// The reads that a term's value comes from, directly or through a symbol.
static TermList find_sources(const Counter *counter, const Term *term) {
  TermList sources = term_find(term, TERM_READ);
  LIST_DETACH(&sources);
  for (int i = 0; i < term->symbols.count; i++) {
    const Lookup *lookup = find_lookup(counter, term->symbols.items[i]);
    if (!lookup || lookup->start != lookup->end) continue;
    TermList further = find_sources(counter, lookup->start);
    for (int n = 0; n < further.count; n++)
      if (!LIST_HAS(&sources, further.items[n]))
        LIST_PUSH(counter->arena, &sources, further.items[n]);
  }
  return sources;
}

// The table in an end such as `Start[i + 1] - Start[i]`, which is a length; or null.
static const Tensor *find_offsets(const TermList *sources) {
  for (int i = 0; i < sources->count; i++)
    for (int n = 0; n < i; n++)
      if (sources->items[i]->read.tensor == sources->items[n]->read.tensor)
        return sources->items[i]->read.tensor;
  return NULL;
}

// The most points that a range such as `0..min(Length[i], 32)` has.
static double count_most(Range range) {
  double most = INFINITY;
  for (int i = 0; i < 2 && term_is_constant(range.start, 0) && term_applies(range.end, OP_MIN); i++)
    most = fmin(most, (double)term_interval(range.end->operands.items[i]).high);
  return most;
}

// Ranges with both ends from data share out the dimension that they run along, as the rows of a
// sparse matrix do. With one such end, a range reaches half way.
static void add_range(Counter *counter, const Term *walk, Range range) {
  TermList starts = find_sources(counter, range.start), ends = find_sources(counter, range.end);
  if (!starts.count && !ends.count) return;
  counter->gauge->guessed_ranges = true;
  const Tensor *offsets = find_offsets(&ends);
  double shares = starts.count && ends.count ? count_points(counter, range.start)
                  : offsets                  ? gauge_elements(counter->gauge, offsets)
                                             : 2;
  double share = count_reachable(counter, walk, range.symbol) / fmax(shares, 1);
  double trips = fmax(fmin(share, count_most(range)), 1);
  LIST_PUSH(counter->arena, &counter->lookups,
            (Lookup){range.symbol, range.start, range.end, trips});
}

// Outer terms come last among the parts.
const Counter *counter_create(Gauge *gauge, const TermList *parts) {
  Counter *counter = NEW(gauge->plan->arena, Counter);
  *counter = (Counter){gauge, gauge->plan->arena, {0}};
  for (int i = parts->count - 1; i >= 0; i--) {
    const Term *part = parts->items[i];
    for (int n = 0; n < part->bound.count; n++) {
      const Term *value = part->operands.items[1];
      if (part->kind == TERM_BIND)
        LIST_PUSH(counter->arena, &counter->lookups,
                  (Lookup){part->bound.items[n], value, value, 1});
      else
        add_range(counter, part, term_range(part, n));
    }
  }
  return counter;
}

// ---- Tallies ----

Tally tally_create(Gauge *gauge) { return (Tally){gauge, .by_tensor = {gauge->plan->arena}}; }

static TensorWork *find_tensor(Tally *tally, const Tensor *tensor) {
  TensorWork *work = table_get_pointer(&tally->by_tensor, tensor);
  if (work) return work;
  work = NEW(tally->by_tensor.arena, TensorWork);
  work->tensor = tensor;
  table_put_pointer(&tally->by_tensor, tensor, work);
  LIST_PUSH(tally->by_tensor.arena, &tally->tensors, work);
  return work;
}

// A short row stays in the L1 cache.
static bool is_scattered(const Counter *counter, const Term *access) {
  int rank = access->read.tensor->rank;
  const SymbolList *last = rank ? &access->read.subscripts[rank - 1]->symbols : &(SymbolList){0};
  bool is_looked_up = false;
  for (int i = 0; i < last->count; i++) {
    const Lookup *lookup = find_lookup(counter, last->items[i]);
    if (lookup && lookup->start == lookup->end && counter_reads_value(counter, last->items[i]))
      is_looked_up = true;
    else if (!symbol_is_host(last->items[i]))
      return false;
  }
  return is_looked_up && type_bytes(access->type) *
                                 gauge_extent(counter->gauge, access->read.tensor->dims[rank - 1]) >
                             MEASURED.access.cached_row_bytes;
}

static void tally_store(Tally *tally, const Counter *counter, const Term *store, double trips) {
  const Term *place = store->store.place;
  double count = trips * count_points(counter, store->store.is_atomic ? store : place);
  TensorWork *work = find_tensor(tally, place->read.tensor);
  work->is_written_first |= !work->read && !store->store.is_atomic;
  work->written += count;
  tally->instructions += count;
  if (store->store.is_atomic) tally->atomics += count;
  if (!is_scattered(counter, place)) return;
  tally->scattered += count;
  work->scattered += 2 * count; // its sector is fetched, and later written back
}

// Returns the steps that it takes for one point.
static double count_steps(const Counter *counter, const Term *walk) {
  double steps = 1;
  for (int n = 0; !term_scan_index(walk) && n < walk->bound.count; n++)
    steps *= counter_trips(counter, walk->bound.items[n]);
  return steps;
}

// Whether it is an addition that a multiplication makes for nothing.
static bool is_fused_addition(const Term *term) {
  bool adds = term->kind == TERM_REDUCE ? term->monoid == MONOID_SUM
                                        : term_applies(term, OP_ADD) || term_applies(term, OP_SUB);
  for (int i = 0; adds && i < term->operands.count; i++)
    if (term_applies(term->operands.items[i], OP_MUL)) return true;
  return false;
}

// Other conversions fold into their neighbours, or are counted with the loads and stores.
static double cast_instructions(const Term *cast) {
  Type to = cast->type, from = cast->operands.items[0]->type;
  if (type_is_float(to) == type_is_float(from)) return 0;
  return MEASURED.access.cast[to == TYPE_F64 || from == TYPE_F64];
}

double counter_instructions(const Counter *counter, const Term *part) {
  if (is_fused_addition(part)) return 0;
  if (part->kind == TERM_REDUCE) return count_steps(counter, part);
  if (part->kind == TERM_CAST) return cast_instructions(part);
  return (double)term_own_cost(part);
}

// The CUDA compiler simplifies plain arithmetic, but runs all of a library's function.
static void tally_function(Tally *tally, const Term *part, double count) {
  if (part->kind != TERM_APPLY || part->method || op_info(part->op)->class != OP_CLASS_FLOAT)
    return;
  double instructions = count * (double)term_own_cost(part);
  tally->functions += instructions;
  tally->function_surplus +=
      MEASURED.access.function_surplus[part->type == TYPE_F64] * instructions;
}

static bool is_looked_up(const Counter *counter, const Term *read) {
  for (int i = 0; i < read->symbols.count; i++) {
    const Lookup *lookup = find_lookup(counter, read->symbols.items[i]);
    if (lookup && lookup->start == lookup->end && !is_scattered(counter, read)) return true;
  }
  return false;
}

// Device memory is read two sectors at a time, so `X[i, 3]` and `X[4 * i]` bring their neighbours.
static double count_skipped(const Counter *counter, const Term *read) {
  const Tensor *tensor = read->read.tensor;
  if (!tensor->rank) return 0;
  const Poly *last = read->read.subscripts[tensor->rank - 1];
  double spacing = fmin(gauge_extent(counter->gauge, tensor->dims[tensor->rank - 1]),
                        2.0 * SECTOR_BYTES / type_bytes(read->type));
  for (int i = 0; i < last->symbols.count; i++) {
    const Poly *step = poly_coefficient(last, last->symbols.items[i]);
    int64_t known = 1;
    if (step) poly_is_int(step, &known);
    if (!symbol_is_host(last->symbols.items[i]) || last->symbols.items[i]->kind == SYMBOL_VAR)
      spacing = fmin(spacing, fabs((double)known));
  }
  return fmax(spacing - 1, 0);
}

static void tally_part(Tally *tally, const Counter *counter, const Term *part, double trips) {
  double count = trips * count_points(counter, part);
  tally->instructions += count * counter_instructions(counter, part);
  tally_function(tally, part, count);
  if (part->kind == TERM_REDUCE && type_is_float(part->operands.items[0]->type))
    tally->flops += count * count_steps(counter, part);
  if (part->kind == TERM_APPLY && type_is_float(part->type) && op_info(part->op)->cost)
    tally->flops += count;
  if (part->kind == TERM_STORE) tally_store(tally, counter, part, trips);
  if (part->kind != TERM_READ) return;
  TensorWork *work = find_tensor(tally, part->read.tensor);
  work->read += count;
  if (is_looked_up(counter, part)) work->looked_up += count;
  work->skipped += count * count_skipped(counter, part);
  if (!is_scattered(counter, part)) return;
  tally->scattered += count;
  work->scattered += count;
}

bool access_stays_in_register(const Task *task, const Term *access) {
  for (int i = 0; i < access->symbols.count; i++) {
    const Symbol *symbol = access->symbols.items[i];
    if (LIST_HAS(&task->loops, symbol) ||
        !(symbol_is_host(symbol) || axes_find(&task->axes, symbol)))
      return false;
  }
  return true;
}

static bool is_made_once(const Task *task, const Term *part) {
  if (part->kind == TERM_STORE)
    return !part->store.is_atomic && access_stays_in_register(task, part->store.place);
  return part->kind == TERM_READ && access_stays_in_register(task, part);
}

void tally_task(Tally *tally, const Task *task, double trips) {
  TermList parts = term_subterms(task->effect);
  const Counter *counter = counter_create(tally->gauge, &parts);
  double iterations = gauge_iterations(tally->gauge, task), longest = 1;
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    tally_part(tally, counter, part,
               trips * (is_made_once(task, part) ? fmin(iterations, 1) : iterations));
    if (part->kind == TERM_EACH || (part->kind == TERM_REDUCE && term_is_large_reduction(part)))
      longest = fmax(longest, count_steps(counter, part));
  }
  tally->longest_walk = fmax(tally->longest_walk, iterations * longest);
}

static double bytes_once(const Tally *tally, const Tensor *tensor, double elements) {
  return fmin(elements * type_bytes(tensor->type), gauge_bytes(tally->gauge, tensor));
}

double tally_bytes_read(const Tally *tally) {
  double bytes = 0;
  for (int i = 0; i < tally->tensors.count; i++) {
    const TensorWork *work = tally->tensors.items[i];
    if (!work->is_written_first) bytes += bytes_once(tally, work->tensor, work->read);
  }
  return bytes;
}

double tally_bytes_read_again(const Tally *tally, double cached_bytes) {
  double bytes = 0;
  for (int i = 0; i < tally->tensors.count; i++) {
    const TensorWork *work = tally->tensors.items[i];
    double size = gauge_bytes(tally->gauge, work->tensor);
    if (size > cached_bytes)
      bytes += fmax(work->looked_up * type_bytes(work->tensor->type) - size, 0) *
               (1 - cached_bytes / size);
  }
  return bytes;
}

double tally_bytes_wasted(const Tally *tally, double cached_bytes) {
  double bytes = 0;
  for (int i = 0; i < tally->tensors.count; i++) {
    const TensorWork *work = tally->tensors.items[i];
    double size = gauge_bytes(tally->gauge, work->tensor);
    if (size <= cached_bytes || work->is_written_first) continue;
    bytes += bytes_once(tally, work->tensor, work->read + work->skipped) -
             bytes_once(tally, work->tensor, work->read) +
             work->scattered * MEASURED.access.missed_bytes * (1 - cached_bytes / size);
  }
  return bytes;
}

double tally_bytes_written(const Tally *tally) {
  double bytes = 0;
  for (int i = 0; i < tally->tensors.count; i++)
    bytes += bytes_once(tally, tally->tensors.items[i]->tensor, tally->tensors.items[i]->written);
  return bytes;
}

void tally_forget(Tally *tally, const Tensor *tensor) {
  TensorWork *work = find_tensor(tally, tensor);
  work->read = work->written = work->looked_up = work->scattered = work->skipped = 0;
}

// ---- The least work of a call ----

static void tally_groups(Tally *tally, const GroupList *groups, double trips, Work *work) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    // The copies around a loop that swaps buffers are all that touch the array itself.
    if (group->loop) {
      tally_groups(tally, &group->before, trips, work);
      tally_groups(tally, &group->body, trips * gauge_trips(tally->gauge, group->loop->counter),
                   work);
      tally_groups(tally, &group->after, trips, work);
    }
    for (int n = 0; n < group->riders.count; n++) tally_task(tally, group->riders.items[n], trips);
    for (int n = 0; n < group->tasks.count; n++) tally_task(tally, group->tasks.items[n], trips);
    work->peak_flops = fmax(work->peak_flops, group->peak_flops);
  }
}

// Each of the signature's arrays is read and written at most once, and no temporary counts.
Work plan_work(const Plan *plan, const Arguments *arguments) {
  Gauge gauge = {plan, .arguments = arguments};
  Tally tally = tally_create(&gauge);
  Work work = {0};
  tally_groups(&tally, &plan->groups, 1, &work);
  for (int i = 0; i < tally.tensors.count; i++) {
    TensorWork *touched = tally.tensors.items[i];
    const Array *array = touched->tensor->array;
    touched->is_written_first = array && array->role == ARRAY_OUTPUT;
    if (!array) tally_forget(&tally, touched->tensor);
  }
  work.bytes = tally_bytes_read(&tally) + tally_bytes_written(&tally);
  work.flops = tally.flops;
  work.guessed_ranges = gauge.guessed_ranges;
  if (work.peak_flops == 0)
    work.peak_flops =
        plan->program->float_type == TYPE_F64 ? plan->target.f64_flops : plan->target.f32_flops;
  return work;
}
