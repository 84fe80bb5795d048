// Finds how a task's rows lie in memory, and what neighbouring ones share.
#include "plan/analysis/rows.h"

#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/sizes/built_in.h"
#include "plan/skeleton/skeleton.h"

enum {
  FINELY_ROUNDED = 32768,
  // Beyond so many points, 64-bit indices make classes of their own, in place of the finer ones.
  FINELY_ROUNDED_POINTS = 1 << 30,
};

// ---- The main read ----

// Higher for an index whose steps stay closer in memory, and -1 for one that the read ignores.
static int closeness(const Term *read, const Symbol *symbol) {
  if (!read) return -1;
  if (access_is_contiguous(read, symbol)) return MAX_RANK;
  int position = read->read.tensor->rank - 1;
  while (position >= 0 && !poly_uses(read->read.subscripts[position], symbol)) position--;
  return position;
}

// The points of those axes that the read uses; 0 if it uses none.
static double points_used(Plan *plan, const Term *read, const AxisList *axes) {
  double points = 0;
  for (int i = 0; i < axes->count; i++) {
    const Axis *axis = &axes->items[i];
    if (!term_uses(read, axis->symbol)) continue;
    int64_t extent = axis->extent ? class_magnitude(&plan->class, axis->extent) : WARP_SIZE;
    points = (points ? points : 1) * (double)int_max(extent, 1);
  }
  return points;
}

static double bytes_read(Plan *plan, const Term *read, const AxisList *rows,
                         const AxisList *columns) {
  double across = points_used(plan, read, rows);
  return points_used(plan, read, columns) * (across ? across : 1) * type_bytes(read->type);
}

static const Term *find_main_read(Plan *plan, TermList bodies, const AxisList *rows,
                                  const AxisList *columns) {
  const Term *best = NULL;
  double most = 0;
  for (int i = 0; i < bodies.count; i++) {
    TermList reads = term_find(bodies.items[i], TERM_READ);
    for (int j = 0; j < reads.count; j++) {
      const Term *read = reads.items[j];
      double bytes = bytes_read(plan, read, rows, columns);
      if (bytes <= most) continue;
      best = read;
      most = bytes;
    }
  }
  return best;
}

// A copy in the order of the read's memory, slowest first.
static AxisList sort_axes(Arena *arena, const AxisList *axes, const Term *read) {
  AxisList sorted = {0};
  for (int rank = -1; rank <= MAX_RANK; rank++)
    for (int i = 0; i < axes->count; i++)
      if (closeness(read, axes->items[i].symbol) == rank) LIST_PUSH(arena, &sorted, axes->items[i]);
  return sorted;
}

// ---- What neighbouring rows share ----

// Whether a read that is nearly as large as the main one does not use the index.
static bool is_reused(Plan *plan, const RowSpace *space, TermList bodies, const Symbol *index) {
  const AxisList *rows = &space->row_parts, *columns = &space->column_parts;
  double least = bytes_read(plan, space->main_read, rows, columns) / MEASURED.limits.reused_share;
  for (int i = 0; i < bodies.count; i++) {
    TermList reads = term_find(bodies.items[i], TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (!term_uses(reads.items[n], index) &&
          bytes_read(plan, reads.items[n], rows, columns) >= least)
        return true;
  }
  return false;
}

// Moves such parts of the row to its end, in the order of `written`, which is the results'.
static void find_reused(Plan *plan, RowSpace *space, const AxisList *written, TermList bodies) {
  int64_t room = MOST_REUSED_ROWS / bodies.count, extent;
  for (int i = 0; i < written->count; i++) {
    Axis part = written->items[i];
    if (!poly_is_int(part.extent, &extent) || extent < 2 || extent > room ||
        !is_reused(plan, space, bodies, part.symbol))
      continue;
    LIST_PUSH(plan->arena, &space->reused, part);
    room /= extent;
  }
  AxisList parts = {0};
  for (int i = 0; i < written->count; i++)
    if (!axes_find(&space->reused, space->row_parts.items[i].symbol))
      LIST_PUSH(plan->arena, &parts, space->row_parts.items[i]);
  for (int i = 0; i < space->reused.count; i++)
    LIST_PUSH(plan->arena, &parts, space->reused.items[i]);
  space->row_parts = parts;
}

const Term *find_crossing_read(TermList terms, const Symbol *along, const Symbol *across) {
  for (int i = 0; i < terms.count; i++) {
    TermList reads = term_find(terms.items[i], TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (access_steps_by(reads.items[n], across, 1) && term_uses(reads.items[n], along) &&
          !access_is_contiguous(reads.items[n], along))
        return reads.items[n];
  }
  return NULL;
}

int row_space_run(const RowSpace *space) {
  if (space->reused.count)
    return (int)poly_plain(axes_points(space->row.extent->algebra, &space->reused))->constant;
  return space->crossing_read ? WIDEST_ACCESS / type_bytes(space->crossing_read->type) : 1;
}

// ---- The space ----

// Where the ends come from data, as in a sparse matrix, the rows are taken to share the main read.
static void estimate_sizes(Plan *plan, RowSpace *space,
                           int64_t (*estimate)(SizeClass *, const Poly *)) {
  const Term *start = space->column.start, *end = space->column.end, *read = space->main_read;
  space->rows = int_max(estimate(&plan->class, space->row.extent), 1);
  int64_t length = WARP_SIZE;
  if (start->kind == TERM_INDEX && end->kind == TERM_INDEX)
    length = estimate(&plan->class, poly_sub(end->index, start->index));
  else if (read)
    length =
        estimate(&plan->class, tensor_elements(plan->algebra, read->read.tensor)) / space->rows;
  space->length = int_max(length, 1);
}

static Range merge_columns(Plan *plan, const AxisList *columns, Table *merged) {
  Axis axis = axes_merge(columns, merged);
  return (Range){axis.symbol, term_int(plan->terms, TYPE_I64, 0),
                 term_index(plan->terms, axis.extent)};
}

// Joins the last of the axes with those before it, for as long as they carry on in memory.
static void find_stretch(RowSpace *space, const AxisList *axes) {
  int i = axes->count - 1;
  space->stretch = axes->items[i].extent;
  if (!space->main_read || !space->stretch) return;
  const Poly *offset = access_offset(space->main_read), *zero = poly_int(offset->algebra, 0);
  offset = poly_replace(offset, axes->items[i].symbol, zero);
  while (i-- > 0 && poly_coefficient(offset, axes->items[i].symbol) == space->stretch) {
    space->stretch = poly_mul(space->stretch, axes->items[i].extent);
    offset = poly_replace(offset, axes->items[i].symbol, zero);
  }
  space->stretch_offset = offset;
}

// In `X[Column[p], d]` the main read is `Column[p]`, yet the rows along d are neighbours.
static bool has_neighbouring_rows(const RowSpace *space, TermList bodies) {
  if (!space->is_lengthwise || !space->row_parts.count) return !space->is_lengthwise;
  const Symbol *last = space->row_parts.items[space->row_parts.count - 1].symbol;
  if (space->main_read && term_uses(space->main_read, last)) return false;
  for (int i = 0; i < bodies.count; i++) {
    TermList reads = term_find(bodies.items[i], TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (access_is_contiguous(reads.items[n], last)) return true;
  }
  return false;
}

static const Poly *count_sharers(Plan *plan, const RowSpace *space, TermList bodies) {
  const Poly *sharers = poly_int(plan->algebra, 1);
  if (range_extent(space->column) || !has_neighbouring_rows(space, bodies)) return sharers;
  for (int i = space->row_parts.count - 1; i >= 0; i--) {
    Axis part = space->row_parts.items[i];
    if (range_uses(space->column, part.symbol)) break;
    sharers = poly_mul(sharers, part.extent);
  }
  return sharers;
}

// A divisor such as `KV * 4`, for a few groups of heads, is then a number.
static void require_short_factors(Plan *plan, const Poly *divisor) {
  if (poly_as_symbol(divisor) || divisor->count != 1 || divisor->constant) return;
  for (int i = 0; i < divisor->symbols.count; i++)
    class_require_round(&plan->class, divisor->symbols.items[i]->poly, 1, LARGEST_BUILT_IN_ROW);
}

void require_quick_merging(Plan *plan, const AxisList *parts) {
  enum { QUICK_BITS = 30 };
  bool is_hard_to_bound = false;
  for (int i = 0; parts->count > 1 && i < parts->count; i++) {
    const Poly *extent = parts->items[i].extent;
    if (!extent->symbols.count) continue;
    // The prover takes no roots, so a size that several parts share is given a bound of its own.
    int sharers = 0;
    for (int n = 0; n < parts->count; n++)
      sharers += poly_uses(parts->items[n].extent, extent->symbols.items[0]);
    is_hard_to_bound |= sharers > 1 || !poly_as_symbol(extent);
    if (extent->constant >= 0) continue;
    class_require_within(&plan->class, extent, 1,
                         sharers > 1 ? INT64_C(1) << QUICK_BITS / sharers : INT64_MAX);
  }
  if (!is_hard_to_bound) return;
  class_require_magnitudes(&plan->class, axes_points(plan->algebra, parts));
  for (int i = 1; i < parts->count; i++) require_short_factors(plan, parts->items[i].extent);
}

RowSpace row_space_create(Plan *plan, AxisList rows, RangeList ranges, TermList bodies,
                          bool may_reuse) {
  AxisList columns = {0};
  for (int i = 0; i < ranges.count; i++)
    LIST_PUSH(plan->arena, &columns, (Axis){ranges.items[i].symbol, range_extent(ranges.items[i])});
  const Term *read = find_main_read(plan, bodies, &rows, &columns);
  const AxisList written = rows;
  rows = sort_axes(plan->arena, &rows, read);
  columns = sort_axes(plan->arena, &columns, read);

  require_quick_merging(plan, &rows);
  require_quick_merging(plan, &columns);

  RowSpace space = {.merged = {.arena = plan->arena}, .main_read = read};
  space.row_parts = rows;
  space.column_parts = columns;
  space.element_bytes = type_bytes(read ? read->type : TYPE_F32);
  space.is_lengthwise = !rows.count || closeness(read, rows.items[rows.count - 1].symbol) <=
                                           closeness(read, columns.items[columns.count - 1].symbol);
  find_stretch(&space, space.is_lengthwise ? &columns : &rows);
  const Axis *along = &columns.items[columns.count - 1];
  if (rows.count && along->extent && read && access_steps_by(read, along->symbol, 1)) {
    if (may_reuse) find_reused(plan, &space, &written, bodies);
    if (!space.reused.count && term_uses(read, rows.items[rows.count - 1].symbol))
      space.crossing_read =
          find_crossing_read(bodies, along->symbol, rows.items[rows.count - 1].symbol);
  }

  space.row = (Axis){NULL, poly_int(plan->algebra, 1)};
  if (rows.count) space.row = axes_merge(&space.row_parts, &space.merged);
  space.column = ranges.count > 1 ? merge_columns(plan, &columns, &space.merged) : ranges.items[0];
  space.sharers = count_sharers(plan, &space, bodies);
  estimate_sizes(plan, &space, class_magnitude);
  if (space.length > ROUGHLY_SIZED / space.rows) estimate_sizes(plan, &space, class_estimate);
  space.column.start = term_substitute(space.column.start, &space.merged);
  space.column.end = term_substitute(space.column.end, &space.merged);
  return space;
}

int64_t row_space_capacity(const RowSpace *space) {
  int64_t power = int_ceil_power_of_two(space->length);
  bool is_fine = power > FINELY_ROUNDED && power <= FINELY_ROUNDED_POINTS / space->rows;
  return is_fine && power / 4 * 3 >= space->length ? power / 4 * 3 : power;
}

// ---- Alignment ----

int row_space_widest(const RowSpace *space) { return WIDEST_ACCESS / space->element_bytes; }

static void align_access(Plan *plan, const Term *access, int vector, bool by_rows) {
  const Tensor *tensor = access->read.tensor;
  if (tensor->is_local || !tensor->rank) return;
  int bytes = (int)int_min(vector * type_bytes(tensor->type), WIDEST_ACCESS);
  // Settling for half a vector would make another class, for little gain.
  for (int d = tensor->rank - 1; by_rows && d >= 0; d--)
    by_rows =
        poly_equals_int(tensor->strides[d], 1) || poly_equals_int(tensor->dims[d], 1) ||
        class_require_multiple(&plan->class, tensor->strides[d], bytes / type_bytes(tensor->type));
  class_align_tensor(&plan->class, tensor, bytes);
}

bool row_space_align(Plan *plan, const RowSpace *space, TermList terms, int vector) {
  bool is_whole = space->stretch && class_require_multiple(&plan->class, space->stretch, vector);
  const Symbol *along = space->is_lengthwise ? space->column.symbol : space->row.symbol;
  for (int i = 0; i < terms.count; i++) {
    TermList subterms = term_subterms(terms.items[i]);
    for (int j = 0; j < subterms.count; j++) {
      const Term *access = subterms.items[j];
      if (access->kind == TERM_STORE) access = access->store.place;
      if (access->kind == TERM_READ && term_uses(access, along))
        align_access(plan, access, vector, is_whole);
    }
  }

  const Term *read = space->main_read;
  if (!is_whole || !read) return is_whole;
  return poly_alignment(space->stretch_offset, vector) == vector &&
         tensor_alignment(read->read.tensor) >= vector * space->element_bytes;
}

const Poly *row_space_offset(const RowSpace *space, const Term *read) {
  const Symbol *column = space->column.symbol;
  const Poly *offset = poly_substitute(access_offset(read), &space->merged);
  const Poly *step = poly_coefficient(offset, column);
  if (!step || !poly_equals_int(step, 1)) return NULL;
  offset = poly_sub(offset, column->poly);
  for (int i = 0; i < offset->symbols.count; i++) {
    const Symbol *symbol = offset->symbols.items[i];
    if (!symbol_is_host(symbol) && symbol != space->row.symbol) return NULL;
  }
  return offset;
}

bool row_space_can_peel(const RowSpace *space, int vector) {
  const Term *read = space->main_read;
  return space->is_lengthwise && read && row_space_offset(space, read) &&
         tensor_alignment(read->read.tensor) >= vector * space->element_bytes;
}

// ---- Reads ----

bool row_space_can_compute(const RowSpace *space, const Term *term) {
  if (term->is_effect || !term_uses(term, space->column.symbol)) return false;
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    if (!symbol_is_host(symbol) && symbol != space->row.symbol && symbol != space->column.symbol)
      return false;
  }
  return term_is_safe(term);
}

TermList row_space_reads(const RowSpace *space, TermList terms) {
  TermList found = {0};
  for (int i = 0; i < terms.count; i++) {
    TermList reads = term_find(terms.items[i], TERM_READ);
    for (int j = 0; j < reads.count; j++) {
      const Term *read = reads.items[j];
      if (!term_is_handle(read) && !LIST_HAS(&found, read) && row_space_can_compute(space, read))
        LIST_PUSH(term_arena(read), &found, read);
    }
  }
  return found;
}

bool row_space_streams(const RowSpace *space, const Term *read) {
  if (!space->row.symbol) return true;
  // A read that has lost only part of a merged row index is still shared by many rows.
  const Term *main = space->main_read;
  return term_uses(read, space->row.symbol) &&
         (!main || read->read.tensor->rank >= main->read.tensor->rank);
}

bool plan_can_prefetch(const Plan *plan) {
  return plan->target.sm >= 90 || plan->target.is_portable;
}

const char *row_space_prefetch(Plan *plan, Group *group, const RowSpace *space, TermList terms,
                               int64_t columns, int wanted_kib, Prefetch *prefetch) {
  TermList reads = row_space_reads(space, terms);
  int64_t bytes = 0;
  for (int i = 0; i < reads.count; i++) {
    if (!row_space_streams(space, reads.items[i]) || !row_space_offset(space, reads.items[i]))
      continue;
    LIST_PUSH(plan->arena, &prefetch->reads, reads.items[i]);
    bytes += columns * type_bytes(reads.items[i]->type);
  }
  bool can_prefetch = plan_can_prefetch(plan);
  if (!can_prefetch || bytes < LEAST_PREFETCH_BYTES) wanted_kib = 0;
  int kib = knobs_get(&group->pinned, KNOB_PREFETCH, NULL, wanted_kib);
  if (kib && !can_prefetch)
    return text_format(plan->arena, "needs sm_90 to prefetch, not sm_%d", plan->target.sm);
  if (kib && !bytes) return "prefetches only rows of one length whose elements are consecutive";
  if (kib || knobs_has(&group->pinned, KNOB_PREFETCH))
    knobs_set(plan->arena, &group->chosen, KNOB_PREFETCH, NULL, kib);
  prefetch->ahead = kib ? (int)int_ceil_div((int64_t)kib << 10, bytes) : 0;
  return NULL;
}

// ---- Handles ----

const Term *row_handle(Plan *plan, const char *name, Type type, const AxisList *axes) {
  Tensor *tensor = NEW(plan->arena, Tensor);
  *tensor = (Tensor){.id = -1, .name = name, .type = type, .rank = axes->count, .is_local = true};
  const Poly *subscripts[MAX_RANK];
  for (int i = 0; i < axes->count; i++) {
    tensor->dims[i] = axes->items[i].extent;
    tensor->strides[i] = poly_int(plan->algebra, 0);
    subscripts[i] = axes->items[i].symbol->poly;
  }
  return term_read(plan->terms, tensor, subscripts);
}

bool term_reads_memory(const Term *term) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (!term_is_handle(reads.items[i])) return true;
  return term->has_check;
}

bool term_is_handle(const Term *term) {
  return term->kind == TERM_READ && term->read.tensor->id < 0;
}
