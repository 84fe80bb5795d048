#include "plan/analysis/footprint.h"

#include "base/integer.h"
#include "plan/analysis/tma.h"

// A symbol may step over this many elements and still be part of a box, as a strided read does.
enum { WIDEST_GAP = 2 };

static int64_t symbol_extent(const Symbol *symbol) { return poly_interval(symbol->high).high + 1; }

int64_t footprint_extent(const Footprint *footprint, int dimension) {
  return footprint->dims[dimension].high - footprint->dims[dimension].low + 1;
}

int64_t footprint_elements(const Footprint *footprint) {
  int64_t elements = 1;
  for (int d = 0; d < footprint->rank; d++)
    elements = int_min(elements * int_min(footprint_extent(footprint, d), INT32_MAX), INT32_MAX);
  for (int i = 0; i < footprint->outer.count; i++)
    elements = int_min(elements * symbol_extent(footprint->outer.items[i]), INT32_MAX);
  return elements;
}

SymbolList unrolled_indices(const Term *term) {
  SymbolList indices = {0};
  TermList reductions = term->has_reduction ? term_find(term, TERM_REDUCE) : (TermList){0};
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    if (term_is_large_reduction(reduction) || !term_constant_points(reduction)) continue;
    for (int n = 0; n < reduction->bound.count; n++)
      if (range_extent(term_range(reduction, n)))
        LIST_PUSH(term_arena(term), &indices, reduction->bound.items[n]);
  }
  return indices;
}

// ---- The dimensions of one read ----

static bool has_division(const Poly *poly) {
  for (int i = 0; i < poly->count; i++)
    for (int n = 0; n < poly->monomials[i].degree; n++) {
      const Atom *atom = poly->monomials[i].atoms[n];
      if (atom->kind != ATOM_SYMBOL && !poly_is_host(atom->left)) return true;
    }
  return false;
}

// Joins dimension `last` with those before it until the parts of a merged axis cancel. Returns the
// first of them, which is `last` itself if they never do.
static int join_dimensions(const Term *read, int last, FootprintDimension *joined) {
  const Tensor *tensor = read->read.tensor;
  *joined = (FootprintDimension){tensor->dims[last], tensor->strides[last],
                                 .origin = read->read.subscripts[last]};
  joined->edge = edge_remove(&joined->origin, joined->size);
  if (!has_division(joined->origin)) return last;
  for (int first = last - 1; first >= 0; first--) {
    if (tensor->strides[first] != poly_mul(tensor->strides[first + 1], tensor->dims[first + 1]))
      break;
    const Poly *subscript = read->read.subscripts[first];
    const Poly *size = tensor->dims[first];
    for (int d = first + 1; d <= last; d++) {
      subscript = poly_add(poly_mul(subscript, tensor->dims[d]), read->read.subscripts[d]);
      size = poly_mul(size, tensor->dims[d]);
    }
    if (has_division(subscript)) continue;
    *joined = (FootprintDimension){size, tensor->strides[last], .origin = subscript};
    return first;
  }
  return last;
}

// Rows of a few elements, such as a pixel's colours, are read as one long row when the symbols that
// vary take in all of each.
static bool joins_short_rows(const Footprint *view, const SymbolList *varying) {
  enum { SHORT_ROW = 7 };
  if (view->rank < 2 || view->dims[view->rank - 1].edge || view->dims[view->rank - 2].edge)
    return false;
  const FootprintDimension *last = &view->dims[view->rank - 1];
  const Symbol *symbol = poly_as_symbol(last->origin);
  int64_t size;
  return poly_is_int(last->size, &size) && size <= SHORT_ROW && LIST_HAS(varying, symbol) &&
         symbol_extent(symbol) == size && last[-1].stride == poly_mul_int(last->stride, size);
}

// Leaves each whole subscript in `origin`.
static Footprint view_of(const Term *read, const Table *coordinates, const SymbolList *varying) {
  FootprintDimension backwards[MAX_RANK];
  int rank = 0;
  for (int d = read->read.tensor->rank - 1; d >= 0; d--)
    d = join_dimensions(read, d, &backwards[rank++]);
  for (int d = 1; d < rank && !poly_equals_int(backwards[0].stride, 1); d++) {
    if (!poly_equals_int(backwards[d].stride, 1)) continue;
    FootprintDimension contiguous = backwards[d];
    backwards[d] = backwards[0];
    backwards[0] = contiguous;
  }
  Footprint view = {read->read.tensor, .rank = rank};
  for (int d = 0; d < rank; d++) {
    view.dims[d] = backwards[rank - 1 - d];
    view.dims[d].origin = poly_substitute(view.dims[d].origin, coordinates);
  }
  if (joins_short_rows(&view, varying)) {
    FootprintDimension row = view.dims[--view.rank];
    FootprintDimension *rows = &view.dims[view.rank - 1];
    *rows = (FootprintDimension){poly_mul(rows->size, row.size), row.stride,
                                 .origin = poly_add(poly_mul(rows->origin, row.size), row.origin)};
  }
  return view;
}

// ---- Its box ----

// The one dimension that the symbol moves, by a constant step; -1 if there is no such.
static int moved_dimension(const Footprint *view, const Symbol *symbol, int64_t *step) {
  int moved = -1;
  for (int d = 0; d < view->rank; d++) {
    if (!poly_uses(view->dims[d].origin, symbol)) continue;
    const Poly *coefficient = poly_coefficient(view->dims[d].origin, symbol);
    if (moved >= 0 || !coefficient || !poly_is_int(coefficient, step)) return -1;
    moved = d;
  }
  return moved;
}

// Moves one more symbol from the origin into the box, if any leaves no wide gap there.
static bool absorb_symbol(Footprint *view, FootprintRead *member, const SymbolList *varying) {
  for (int i = 0; i < varying->count; i++) {
    const Symbol *symbol = varying->items[i];
    int64_t step = 0;
    int d = moved_dimension(view, symbol, &step);
    if (d < 0) continue;
    FootprintDimension *dimension = &view->dims[d];
    if (int_max(step, -step) > int_max(footprint_extent(view, d), WIDEST_GAP)) continue;
    dimension->origin = poly_replace(dimension->origin, symbol, poly_int(symbol->poly->algebra, 0));
    member->offsets[d] = poly_add(member->offsets[d], poly_mul_int(symbol->poly, step));
    *(step > 0 ? &dimension->high : &dimension->low) += step * (symbol_extent(symbol) - 1);
    return true;
  }
  return false;
}

static Footprint footprint_of(const Term *read, const Table *coordinates,
                              const SymbolList *varying) {
  Arena *arena = term_arena(read);
  Footprint view = view_of(read, coordinates, varying);
  FootprintRead member = {.read = read};
  for (int d = 0; d < view.rank; d++) {
    FootprintDimension *dimension = &view.dims[d];
    dimension->low = dimension->high = dimension->origin->constant;
    dimension->origin = poly_add_int(dimension->origin, -dimension->low);
    member.offsets[d] = poly_int(dimension->origin->algebra, dimension->low);
  }
  while (absorb_symbol(&view, &member, varying)) continue;
  for (int i = 0; i < varying->count; i++)
    for (int d = 0; d < view.rank; d++)
      if (poly_uses(view.dims[d].origin, varying->items[i]) &&
          !LIST_HAS(&view.outer, varying->items[i]))
        LIST_PUSH(arena, &view.outer, varying->items[i]);
  LIST_PUSH(arena, &view.reads, member);
  return view;
}

// Two boxes join if that does not much more than double what they hold. The corners that a stencil
// never reads cost no loads, as the CUDA compiler drops them.
static bool try_join(Arena *arena, Footprint *into, const Footprint *next) {
  enum { SLACK = 16 };
  if (into->tensor != next->tensor || into->rank != next->rank) return false;
  Footprint joined = *into;
  for (int d = 0; d < into->rank; d++) {
    FootprintDimension *dimension = &joined.dims[d];
    if (dimension->origin != next->dims[d].origin || dimension->size != next->dims[d].size)
      return false;
    Edge edge = next->dims[d].edge;
    if (edge && (into->fill || (dimension->edge && dimension->edge != edge))) return false;
    if (edge) dimension->edge = edge;
    dimension->low = int_min(dimension->low, next->dims[d].low);
    dimension->high = int_max(dimension->high, next->dims[d].high);
  }
  int64_t apart = footprint_elements(into) + footprint_elements(next);
  int64_t together = footprint_elements(&joined);
  if (together > 2 * apart + SLACK || together > int_max(apart, LARGEST_WINDOW)) return false;
  *into = joined;
  LIST_PUSH(arena, &into->reads, next->reads.items[0]);
  return true;
}

void footprints_add(FootprintList *footprints, const Term *read, const Table *coordinates,
                    const SymbolList *varying) {
  Footprint own = footprint_of(read, coordinates, varying);
  for (int i = 0; i < footprints->count; i++)
    if (try_join(term_arena(read), &footprints->items[i], &own)) return;
  LIST_PUSH(term_arena(read), footprints, own);
}

// ---- Fallbacks ----

const Term *padded_fill(const Term *padded, const Term *read) {
  return term_cast(padded->operands.items[2], read->type);
}

const Term *padded_read(const Term *term) {
  if (!term_applies(term, OP_SELECT) || term->operands.items[2]->kind != TERM_CONSTANT) return NULL;
  const Term *read = term->operands.items[1];
  if (read->kind == TERM_CAST) read = read->operands.items[0];
  bool is_padded = read->kind == TERM_READ && window_matches_guard(read, term->operands.items[0]) &&
                   term_cast(padded_fill(term, read), term->type) == term->operands.items[2];
  return is_padded && term_is_safe(term) ? read : NULL;
}

static const Term *without_fallback(const Term *term, void *context) {
  (void)context;
  return padded_read(term) ? term->operands.items[1] : term;
}

const Term *term_without_fallbacks(const Term *term) {
  return term_rewrite(term, without_fallback, NULL);
}

// Joined dimensions no longer say where each one ends, so the read must stay within those.
static bool knows_edges(const Footprint *footprint, const Term *read) {
  const Tensor *tensor = read->read.tensor;
  const PolyList *facts = terms_facts(read->terms);
  for (int d = 0; d < tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    bool is_kept = false;
    for (int n = 0; n < footprint->rank; n++)
      is_kept |= footprint->dims[n].size == tensor->dims[d] &&
                 footprint->dims[n].stride == tensor->strides[d];
    if (!is_kept && !(poly_proves_not_negative(subscript, facts) &&
                      poly_proves_less(subscript, tensor->dims[d], facts)))
      return false;
  }
  return true;
}

static bool has_edge(const Footprint *footprint) {
  for (int d = 0; d < footprint->rank; d++)
    if (footprint->dims[d].edge) return true;
  return false;
}

void footprints_pad(const FootprintList *footprints, const Term *padded) {
  const Term *read = padded_read(padded);
  const Term *fill = padded_fill(padded, read);
  for (int i = 0; i < footprints->count; i++) {
    Footprint *footprint = &footprints->items[i];
    if (has_edge(footprint) || (footprint->fill && footprint->fill != fill)) continue;
    for (int n = 0; n < footprint->reads.count; n++) {
      if (footprint->reads.items[n].read != read) continue;
      if (footprint->rank != read->read.tensor->rank && !knows_edges(footprint, read)) continue;
      footprint->reads.items[n].padded = padded;
      footprint->fill = fill;
    }
  }
}

// ---- Wide accesses ----

int footprint_align(Footprint *footprint, int most) {
  if (!footprint->rank) return 1;
  FootprintDimension *last = &footprint->dims[footprint->rank - 1];
  int bytes = type_bytes(footprint->tensor->type);
  if (!poly_equals_int(last->stride, 1)) return 1;
  int64_t width =
      int_min(most, int_min(WIDEST_ACCESS, tensor_alignment(footprint->tensor)) / bytes);
  width = int_min(width, int_floor_power_of_two(footprint_extent(footprint, footprint->rank - 1)));
  width = poly_alignment(last->origin, width);
  for (int d = 0; d < footprint->rank - 1; d++) {
    const FootprintDimension *dimension = &footprint->dims[d];
    const Poly *start =
        poly_mul(poly_add_int(dimension->origin, dimension->low), dimension->stride);
    // An edge rule may put any other row in place of this one.
    bool is_one_row = dimension->low == dimension->high && !dimension->edge;
    width = poly_alignment(is_one_row ? start : dimension->stride, width);
  }
  if (width * bytes < NARROWEST_ACCESS) return 1;
  last->low = int_floor_div(last->low, width) * width;
  last->high = int_floor_div(last->high, width) * width + width - 1;
  return (int)width;
}
