#include "plan/analysis/pattern.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "plan/analysis/footprint.h"

typedef struct {
  Gauge *gauge;
  Arena *arena;
  const PatternSource *source;
  Pattern pattern;
  Table seen; // terms
  // Of the term being described:
  const Counter *counter;
  SymbolList unrolled;
  TermList padded; // reads
} Describer;

// ---- Indices ----

static int find_axis(const Describer *d, const Symbol *symbol) {
  for (int i = 0; i < d->pattern.axes; i++)
    if (d->source->axes.items[i].symbol == symbol) return i;
  return -1;
}

// How many values of an index that is no axis are unrolled.
static double unrolled_values(const Describer *d, const Symbol *index) {
  const Term *sliding = d->source->sliding;
  for (int i = 0; sliding && i < sliding->bound.count; i++)
    if (sliding->bound.items[i] == index) return d->source->steps[i];
  return LIST_HAS(&d->unrolled, index) ? fmax(counter_trips(d->counter, index), 1) : 1;
}

static bool *axes_among(const Describer *d, const SymbolList *indices) {
  bool *uses = NEW_ARRAY(d->arena, bool, d->pattern.axes + 1);
  for (int i = 0; i < d->pattern.axes; i++)
    uses[i] = LIST_HAS(indices, d->source->axes.items[i].symbol);
  return uses;
}

// ---- Subscripts ----

static Motion motion_along(Gauge *gauge, const Poly *poly, const Symbol *index);

static Motion atom_motion(Gauge *gauge, const Atom *atom, const Symbol *index) {
  if (atom->kind == ATOM_SYMBOL) return (Motion){atom->symbol == index, INFINITY};
  Motion motion = motion_along(gauge, atom->left, index);
  if (motion.step == 0) return motion_along(gauge, atom->right, index);
  if (atom->kind == ATOM_DIV) motion.step /= fmax(gauge_extent(gauge, atom->right), 1);
  if (atom->kind == ATOM_MOD)
    motion.period = fmax(gauge_extent(gauge, atom->right), 1) / fmin(motion.step, 1);
  return motion;
}

// That of the term which moves fastest.
static Motion motion_along(Gauge *gauge, const Poly *poly, const Symbol *index) {
  Motion fastest = {0, INFINITY};
  for (int i = 0; poly_uses(poly, index) && i < poly->count; i++) {
    const Monomial *monomial = &poly->monomials[i];
    for (int n = 0; n < monomial->degree; n++) {
      Motion own = atom_motion(gauge, monomial->atoms[n], index);
      own.step *= fabs((double)monomial->coefficient) * (monomial->degree > 1 ? WARP_SIZE : 1);
      if (own.step > fastest.step) fastest = own;
    }
  }
  return fastest;
}

// `x + s` for `s in 0..3` is `x` with a halo, just as `x`, `x + 1` and `x + 2` are.
static void widen_by_index(const Describer *d, Stride *stride, const Symbol *index, double step) {
  double unrolled = unrolled_values(d, index), trips = counter_trips(d->counter, index);
  const Poly *factor = poly_coefficient(stride->base, index);
  int64_t known;
  if (factor && poly_is_int(factor, &known) && known < 0)
    stride->low -= floor(step * (unrolled - 1));
  else
    stride->high += floor(step * (unrolled - 1));
  stride->walk += step * fmax(trips - unrolled, 0);
  if (factor && trips > 1) stride->base = poly_sub(stride->base, poly_mul(factor, index->poly));
}

static Stride describe_dimension(Describer *d, const FootprintDimension *dimension,
                                 PatternAccess *access) {
  Stride stride = {NEW_ARRAY(d->arena, Motion, d->pattern.axes + 1),
                   dimension->size,
                   .size = fmax(gauge_extent(d->gauge, dimension->size), 1),
                   .pitch = access->bytes * gauge_extent(d->gauge, dimension->stride),
                   .base = dimension->origin,
                   .low = (double)dimension->low,
                   .high = (double)dimension->high};
  SymbolList indices = counter_indices(d->counter, &stride.base->symbols);
  bool is_read = false;
  for (int i = 0; i < indices.count; i++)
    is_read |= counter_reads_value(d->counter, indices.items[i]);
  for (int i = 0; i < indices.count; i++) {
    const Symbol *index = indices.items[i];
    // A subscript that is read from an array may go anywhere. One that is computed, as a resize's
    // `i32(x * scale)` is, is taken to move with its indices.
    bool is_affine = poly_uses(dimension->origin, index), is_looked_up = !is_affine && is_read;
    Motion motion = is_affine ? motion_along(d->gauge, dimension->origin, index)
                              : (Motion){is_looked_up ? stride.size : 1, INFINITY};
    int axis = find_axis(d, index);
    d->pattern.has_lookups |= is_looked_up;
    access->is_looked_up |= is_looked_up;
    access->divides |= !poly_coefficient(dimension->origin, index);
    if (axis >= 0 && !is_affine && !is_read) access->computes[axis] = true;
    if (axis >= 0)
      stride.motions[axis] = motion;
    else if (is_affine)
      widen_by_index(d, &stride, index, motion.step);
  }
  return stride;
}

// ---- Accesses ----

static void describe_dimensions(Describer *d, const Term *term, PatternAccess *access) {
  Footprint only;
  FootprintList footprints = {&only, 0, 1};
  footprints_add(&footprints, term, &(Table){.arena = d->arena}, &(SymbolList){0});
  const Footprint *footprint = &footprints.items[0];
  access->rank = footprint->rank;
  access->strides = NEW_ARRAY(d->arena, Stride, access->rank + 1);
  int64_t alignment = int_min(tensor_alignment(access->tensor), WIDEST_ACCESS);
  access->strides[access->rank].alignment = (int)alignment;
  for (int i = 0; i < access->rank; i++) {
    const FootprintDimension *dimension = &footprint->dims[i];
    Stride *stride = &access->strides[access->rank - 1 - i];
    *stride = describe_dimension(d, dimension, access);
    access->is_padded |= dimension->edge != EDGE_NONE;
    alignment = poly_alignment(poly_mul_int(dimension->stride, access->bytes), alignment);
    stride->alignment = (int)alignment;
  }
}

static bool differ_by_constants(const PatternAccess *a, const PatternAccess *b) {
  if (a->tensor != b->tensor || a->route != b->route || a->route > ROUTE_STAGED ||
      a->rank != b->rank)
    return false;
  for (int i = 0; i < a->rank; i++)
    if (a->strides[i].base != b->strides[i].base) return false;
  return true;
}

static void join_accesses(PatternAccess *into, const PatternAccess *next) {
  into->elements += next->elements;
  into->is_padded |= next->is_padded;
  for (int i = 0; i < into->rank; i++) {
    into->strides[i].low = fmin(into->strides[i].low, next->strides[i].low);
    into->strides[i].high = fmax(into->strides[i].high, next->strides[i].high);
  }
}

// Whether the index moves the access only through a subscript from an array, as j does `X[At[i,
// j]]`.
static bool is_looked_up_by(const Describer *d, const Term *access, const Symbol *index) {
  bool is_read = false;
  for (int i = 0; i < access->symbols.count; i++)
    is_read |= counter_reads_value(d->counter, access->symbols.items[i]);
  return is_read && !term_uses(access, index);
}

static void add_access(Describer *d, const Term *term, Route route, const Term *made_by) {
  SymbolList indices = counter_indices(d->counter, &made_by->symbols);
  PatternAccess access = {term->read.tensor,
                          route,
                          type_bytes(term->type),
                          .uses = axes_among(d, &indices),
                          .elements = 1,
                          .places = 1,
                          .steps = 1};
  if (access.tensor->is_local) return;
  access.computes = axes_among(d, &(SymbolList){0});
  access.is_padded = LIST_HAS(&d->padded, term);
  describe_dimensions(d, term, &access);
  for (int i = 0; i < indices.count; i++) {
    if (find_axis(d, indices.items[i]) >= 0) continue;
    double unrolled = unrolled_values(d, indices.items[i]);
    *(is_looked_up_by(d, term, indices.items[i]) ? &access.places : &access.elements) *= unrolled;
    access.steps *= fmax(ceil(counter_trips(d->counter, indices.items[i]) / unrolled), 1);
  }
  for (int i = 0; i < d->pattern.accesses.count; i++) {
    if (!differ_by_constants(&d->pattern.accesses.items[i], &access)) continue;
    join_accesses(&d->pattern.accesses.items[i], &access);
    return;
  }
  LIST_PUSH(d->arena, &d->pattern.accesses, access);
}

static void add_store(Describer *d, const Term *store) {
  const Term *place = store->store.place;
  Route route = store->store.is_atomic ? ROUTE_ATOMIC : ROUTE_STORE;
  if (LIST_HAS(&d->source->binned, place->read.tensor)) route = ROUTE_BINNED;
  add_access(d, place, route, store->store.is_atomic ? store : place);
  // Later tasks find its value in a register.
  table_put_pointer(&d->seen, place, place);
}

// ---- Arithmetic ----

static void add_arithmetic(Describer *d, const Term *part) {
  double instructions = counter_instructions(d->counter, part);
  if (instructions == 0) return;
  SymbolList indices = counter_indices(d->counter, &part->symbols);
  for (int i = 0; i < indices.count; i++)
    if (find_axis(d, indices.items[i]) < 0)
      instructions *= counter_trips(d->counter, indices.items[i]);
  bool *uses = axes_among(d, &indices);
  for (int i = 0; i < d->pattern.arithmetic.count; i++) {
    Arithmetic *known = &d->pattern.arithmetic.items[i];
    if (memcmp(known->uses, uses, (size_t)d->pattern.axes) != 0) continue;
    known->instructions += instructions;
    return;
  }
  LIST_PUSH(d->arena, &d->pattern.arithmetic, (Arithmetic){uses, instructions});
}

static void add_term(Describer *d, const Term *term) {
  TermList parts = term_subterms(term);
  d->counter = counter_create(d->gauge, &parts);
  d->unrolled = unrolled_indices(term);
  d->pattern.has_checks |= term->has_check;
  for (int i = 0; i < parts.count; i++)
    if (padded_read(parts.items[i])) LIST_PUSH(d->arena, &d->padded, padded_read(parts.items[i]));
  if (d->padded.count) parts = term_subterms(term_without_fallbacks(term));
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (table_get_pointer(&d->seen, part)) continue;
    table_put_pointer(&d->seen, part, part);
    if (part->kind == TERM_READ)
      add_access(d, part,
                 LIST_HAS(&d->source->staged, part->read.tensor) ? ROUTE_STAGED : ROUTE_LOAD, part);
    else if (part->kind == TERM_STORE)
      add_store(d, part);
    else
      add_arithmetic(d, part);
  }
}

// ---- Reuse ----

static void note_reuse(Pattern *pattern, const PatternAccess *access, int axis) {
  bool uses_any = false;
  for (int i = 0; i < pattern->axes; i++) uses_any |= access->uses[i];
  pattern->has_reuse[axis] |= uses_any && !access->uses[axis];
  for (int i = 0; i < access->rank; i++) {
    const Stride *stride = &access->strides[i];
    double step = stride->motions[axis].step;
    if (step == 0) continue;
    pattern->has_halo[axis] |= step <= stride->high - stride->low;
    pattern->has_reuse[axis] |=
        pattern->has_halo[axis] || step < 1 || step * stride->pitch < CACHE_LINE_BYTES;
  }
}

// Arithmetic that other axes move, and this one does not, is done once for a thread's points on it.
static void note_shared_arithmetic(Pattern *pattern, const Arithmetic *arithmetic) {
  bool uses_any = false;
  for (int i = 0; i < pattern->axes; i++) uses_any |= arithmetic->uses[i];
  for (int i = 0; i < pattern->axes; i++) pattern->has_reuse[i] |= uses_any && !arithmetic->uses[i];
}

static double count_inherited(Describer *d, const Term *term, const Symbol *axis) {
  Table next = {.arena = d->arena}, known = {.arena = d->arena};
  table_put_pointer(&next, axis, poly_add_int(axis->poly, 1));
  TermList parts = term_subterms(term);
  for (int i = 0; i < parts.count; i++) table_put_pointer(&known, parts.items[i], term);
  parts = term_subterms(term_substitute(term, &next));
  double instructions = 0;
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part->kind == TERM_APPLY && term_uses(part, axis) && table_get_pointer(&known, part))
      instructions += counter_instructions(d->counter, part);
  }
  return instructions;
}

Pattern pattern_create(Gauge *gauge, const PatternSource *source) {
  Arena *arena = gauge->plan->arena;
  int axes = source->axes.count;
  Describer d = {gauge, arena, source, .seen = table_scratch(arena)};
  d.pattern = (Pattern){axes,
                        NEW_ARRAY(arena, double, axes + 1),
                        .has_halo = NEW_ARRAY(arena, bool, axes + 1),
                        .has_reuse = NEW_ARRAY(arena, bool, axes + 1),
                        .inherited = NEW_ARRAY(arena, double, axes + 1),
                        .window_steps = 1,
                        .room = NEW_ARRAY(arena, double, 4 * axes + 1)};
  for (int i = 0; i < axes; i++) {
    d.pattern.extents[i] = fmax(gauge_extent(gauge, source->axes.items[i].extent), 1);
    d.pattern.open_axes += !poly_is_known(source->axes.items[i].extent, NULL);
  }
  for (int i = 0; i < source->terms.count; i++) add_term(&d, source->terms.items[i]);
  table_release(&d.seen);
  for (int i = 0; i < d.pattern.accesses.count; i++) {
    d.pattern.window_steps = fmax(d.pattern.window_steps, d.pattern.accesses.items[i].steps);
    for (int n = 0; n < axes; n++) note_reuse(&d.pattern, &d.pattern.accesses.items[i], n);
  }
  for (int i = 0; i < d.pattern.arithmetic.count; i++)
    note_shared_arithmetic(&d.pattern, &d.pattern.arithmetic.items[i]);
  for (int i = 0; i < axes; i++)
    for (int n = 0; d.pattern.has_halo[i] && n < source->terms.count; n++)
      d.pattern.inherited[i] +=
          count_inherited(&d, source->terms.items[n], source->axes.items[i].symbol);
  return d.pattern;
}

// ---- What some points touch ----

typedef struct {
  double values, span; // of a subscript: how many there are, and how many they lie among
  double halo;
} Spread;

static Spread spread_of(const Pattern *pattern, const Stride *stride, Points points, Cover cover) {
  double values = 1, span = 1;
  for (int i = 0; i < pattern->axes; i++) {
    Motion motion = stride->motions[i];
    if (motion.step == 0 || points.counts[i] <= 1) continue;
    double spacing = points.spacings ? points.spacings[i] : 1;
    values *= fmin(points.counts[i], motion.period);
    span += floor(motion.step * fmin(spacing * (points.counts[i] - 1), motion.period - 1));
  }
  double halo = cover == COVER_ELEMENT ? 0 : stride->high - stride->low;
  if (cover == COVER_WALK) halo += stride->walk;
  span = fmin(span + halo, stride->size);
  return (Spread){fmin(values * (halo + 1), span), span, halo};
}

// The share of its box that a stencil reads. A star has only arms, so with 4 x 4 points and a halo
// of 2 it reads 16 + 8 + 8 elements of the 36. One with more elements has some of the corners too.
static double share_of_box(const PatternAccess *access, const Spread *spreads) {
  double point_box = 1, point_star = 1, body = 1, arms = 0;
  for (int i = 0; i < access->rank; i++) {
    double halo = access->strides[i].high - access->strides[i].low;
    double inner = fmax(spreads[i].values - halo, 1);
    point_box *= halo + 1;
    point_star += halo;
    body *= inner / spreads[i].values;
    arms += (spreads[i].values - inner) / inner;
  }
  if (access->elements >= point_box) return 1;
  if (access->elements < point_star) return fmin(body * fmin(1 + arms, access->elements), 1);
  double star = body * (1 + arms);
  return star + (1 - star) * (access->elements - point_star) / (point_box - point_star);
}

Runs access_runs(const Pattern *pattern, const PatternAccess *access, Points points, Cover cover,
                 int granule) {
  Spread spreads[MAX_RANK];
  Runs runs = {1, access->bytes, access->strides[0].alignment};
  for (int i = 0; i < access->rank; i++) {
    const Stride *stride = &access->strides[i];
    Spread spread = spreads[i] = spread_of(pattern, stride, points, cover);
    double length = (spread.span - 1) * stride->pitch;
    bool is_joined = runs.count == 1 && length < (runs.bytes + granule) * (spread.values - 1);
    if (is_joined)
      runs = (Runs){1, runs.bytes + length, stride[1].alignment};
    else
      runs.count *= spread.values;
  }
  if (cover != COVER_ELEMENT) runs.count *= share_of_box(access, spreads);
  return runs;
}
