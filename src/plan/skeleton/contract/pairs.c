// Sums over all pairs, such as the forces on each body from every other.
//
// Such a sum has columns and no rows: what is staged depends only on the reduced index, and every
// thread uses all of it. A vector's few components stay in one thread, which finds a pair's
// distance once for all of them.
#include "plan/skeleton/contract/contraction.h"

enum { MOST_COMPONENTS = 4, MOST_UNROLLED_POINTS = 8 };

static bool is_short(const Term *term) {
  enum { LARGEST_BODY = 256 };
  if (term->kind != TERM_REDUCE || term->bound.count != 1 || monoid_finds_index(term->monoid) ||
      monoid_needs_exponent(term->monoid, term->type) || !range_extent(term_range(term, 0)) ||
      term->operands.items[0]->has_reduction)
    return false;
  int64_t points = term_constant_points(term);
  return points >= 1 && points <= MOST_UNROLLED_POINTS && term->size <= LARGEST_BODY;
}

// `total` may be null.
static const Term *unroll_onto(const Term *total, const Term *reduction) {
  for (int i = 0; i < term_constant_points(reduction); i++) {
    const Term *next = term_replace_symbol(reduction->operands.items[0], reduction->bound.items[0],
                                           poly_int(terms_algebra(reduction->terms), i));
    const Term *both = total ? term_binary(monoid_op(reduction->monoid), total, next) : next;
    Method method = reduction->method == METHOD_FUSE_FIRST ? METHOD_FUSE_SECOND : reduction->method;
    total = both != next && both != total ? term_with_method(both, method) : both;
  }
  return total;
}

// What is added to a sum goes first, where it fuses with a multiplication. A sum with a method must
// round as it does elsewhere.
static const Term *unroll_added(const Term *term, void *context) {
  (void)context;
  for (int i = 0; i < 2 && term_applies(term, OP_ADD); i++)
    if (is_short(term->operands.items[i]) && term->operands.items[i]->monoid == MONOID_SUM &&
        !term->operands.items[i]->method && !term->method)
      return unroll_onto(term->operands.items[1 - i], term->operands.items[i]);
  return term;
}

static const Term *unroll(const Term *term, void *context) {
  (void)context;
  return is_short(term) ? unroll_onto(NULL, term) : term;
}

const Term *term_unroll_short_reductions(const Term *term) {
  return term->has_reduction ? term_rewrite(term_rewrite(term, unroll_added, NULL), unroll, NULL)
                             : term;
}

bool axis_is_component(const Axis *axis) {
  int64_t extent;
  return poly_is_int(axis->extent, &extent) && extent > 1 && extent <= MOST_COMPONENTS;
}

static bool is_streamed_along(const Contraction *c, const TermList *reads, const Symbol *index) {
  SymbolList reduced = axes_symbols(c->plan->arena, &c->axes[ROLE_REDUCED]);
  for (int i = 0; i < reads->count; i++)
    if (term_uses(reads->items[i], index) && term_uses_any(reads->items[i], &reduced)) return true;
  return false;
}

bool contraction_find_pairs(Contraction *c) {
  TermList reads = term_accesses(c->body);
  AxisList columns = {0}, batch = {0};
  int components = 0;
  for (int i = 0; i < c->task->axes.count; i++) {
    Axis axis = c->task->axes.items[i];
    bool is_column = !axis_is_component(&axis) && !is_streamed_along(c, &reads, axis.symbol);
    LIST_PUSH(c->plan->arena, is_column ? &columns : &batch, axis);
    components += axis_is_component(&axis);
  }
  if (!columns.count || components > 1 || c->end || c->folds.count || c->body->has_reduction)
    return false;
  // An axis that streamed values vary along, and the columns' own values do not, makes good rows.
  SymbolList column_symbols = axes_symbols(c->plan->arena, &columns);
  for (int i = 0; i < batch.count; i++) {
    bool is_shared = axis_is_component(&batch.items[i]);
    for (int n = 0; n < reads.count; n++)
      is_shared |= term_uses(reads.items[n], batch.items[i].symbol) &&
                   term_uses_any(reads.items[n], &column_symbols);
    if (!is_shared) return false;
  }
  c->axes[ROLE_ROW] = (AxisList){0};
  c->axes[ROLE_COLUMN] = columns;
  c->axes[ROLE_BATCH] = batch;
  return true;
}

static bool find_source(const Contraction *c, const OperandList *sources, FragmentPoint *element) {
  for (int i = 0; i < c->axes[ROLE_BATCH].count; i++) {
    const Axis *axis = &c->axes[ROLE_BATCH].items[i];
    int64_t extent = 0;
    if (axis_is_component(axis)) poly_is_int(axis->extent, &extent);
    for (int n = 0; n < sources->count * extent; n++) {
      *element = (FragmentPoint){element->term, (int)(n / extent), axis->symbol, (int)(n % extent)};
      const Term *source = sources->items[element->operand].term;
      if (term_uses(source, axis->symbol) &&
          term_replace_symbol(source, axis->symbol, poly_int(c->plan->algebra, element->point)) ==
              element->term)
        return true;
    }
  }
  return false;
}

void contraction_find_fragment_points(Contraction *c) {
  OperandList kept = {0};
  TermList dropped = {0};
  for (int i = 0; i < c->operands.count; i++) {
    FragmentPoint element = {.term = c->operands.items[i].term};
    if (find_source(c, &c->operands, &element))
      LIST_PUSH(c->plan->arena, &dropped, element.term);
    else
      LIST_PUSH(c->plan->arena, &kept, c->operands.items[i]);
  }
  c->operands = kept;
  for (int i = 0; i < dropped.count; i++) {
    FragmentPoint element = {.term = dropped.items[i]};
    find_source(c, &kept, &element);
    LIST_PUSH(c->plan->arena, &c->fragment_points, element);
  }
}
