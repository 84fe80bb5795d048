// Questions about terms: what they hold, when they are evaluated, whether they are safe, and what
// they cost.
#include <math.h>

#include "base/integer.h"
#include "plan/ir/term.h"

bool term_applies(const Term *term, Op op) { return term->kind == TERM_APPLY && term->op == op; }

bool reduction_can_be_split(const Term *reduction) {
  return !monoid_finds_index(reduction->monoid) &&
         !monoid_needs_exponent(reduction->monoid, reduction->type);
}

bool term_applies_any(const Term *term, const Op *ops, int count) {
  for (int i = 0; i < count; i++)
    if (term_applies(term, ops[i])) return true;
  return false;
}

bool term_as_product(const Term *term, const Term **factors) {
  bool is_square = term_applies(term, OP_POW_INT) && term_is_constant(term->operands.items[1], 2);
  if (!is_square && !term_applies(term, OP_MUL)) return false;
  for (int i = 0; factors && i < 2; i++) factors[i] = term->operands.items[is_square ? 0 : i];
  return true;
}

bool term_is_power_of_two(const Term *term) {
  int exponent;
  return term->kind == TERM_CONSTANT && type_is_float(term->type) &&
         fabs(frexp(term->constant.f, &exponent)) == 0.5;
}

bool term_uses(const Term *term, const Symbol *symbol) { return LIST_HAS(&term->symbols, symbol); }

bool term_uses_any(const Term *term, const SymbolList *symbols) {
  for (int i = 0; i < symbols->count; i++)
    if (term_uses(term, symbols->items[i])) return true;
  return false;
}

bool term_varies_more(const Term *x, const Term *y) {
  for (int i = 0; i < x->symbols.count; i++)
    if (!symbol_is_host(x->symbols.items[i]) && !term_uses(y, x->symbols.items[i])) return true;
  return false;
}

// ---- Subterms ----

typedef bool OperandFilter(const Term *term, int operand);

typedef struct {
  uint64_t visit;
  OperandFilter *skips; // or null
  const TermKind *kind; // the one to keep, or null for all
  TermList found;
} Search;

// Marking the terms themselves costs far less than a table of those seen. A filter may start an
// unfiltered search of its own, so the two kinds leave separate marks.
static bool is_first_visit(const Term *term, uint64_t visit, bool is_filtered) {
  if (term->last_visits[is_filtered] == visit) return false;
  ((Term *)term)->last_visits[is_filtered] = visit;
  return true;
}

static void collect(const Term *term, Search *search) {
  if (!is_first_visit(term, search->visit, search->skips != NULL)) return;
  for (int i = 0; i < term->operands.count; i++)
    if (!search->skips || !search->skips(term, i)) collect(term->operands.items[i], search);
  if (!search->kind || term->kind == *search->kind)
    LIST_PUSH(term_arena(term), &search->found, term);
}

static TermList search_subterms(const Term *term, OperandFilter *skips, const TermKind *kind) {
  Search search = {terms_next_visit(term->terms), skips, kind, {0}};
  collect(term, &search);
  return search.found;
}

bool term_operand_is_lazy(const Term *term, int operand) {
  if (term->kind == TERM_REDUCE || term->kind == TERM_EACH) return operand != 1 && operand != 2;
  if (term->kind == TERM_SORT) return operand == 0;
  bool has_condition = term->kind == TERM_CHECK || term_applies(term, OP_SELECT) ||
                       term_applies(term, OP_AND) || term_applies(term, OP_OR);
  return has_condition && operand > 0;
}

TermList term_subterms(const Term *term) { return search_subterms(term, NULL, NULL); }

TermList term_certain_subterms(const Term *term) {
  return search_subterms(term, term_operand_is_lazy, NULL);
}

TermList term_find(const Term *term, TermKind kind) { return search_subterms(term, NULL, &kind); }

bool term_contains(const Term *term, const Term *part) {
  TermList parts = term_find(term, part->kind);
  return LIST_HAS(&parts, part);
}

static bool finds_read(const Term *term, const Tensor *tensor, uint64_t visit) {
  if (!(term->read_mask >> (tensor->id & 63) & 1) || !is_first_visit(term, visit, false))
    return false;
  for (int i = 0; i < term->operands.count; i++)
    if (finds_read(term->operands.items[i], tensor, visit)) return true;
  return term->kind == TERM_READ && term->read.tensor == tensor;
}

const Term *term_lone_read(const Term *term, const Tensor *tensor) {
  const Term *found = NULL;
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i]->read.tensor != tensor) continue;
    if (found) return NULL;
    found = reads.items[i];
  }
  return found;
}

bool term_reads(const Term *term, const Tensor *tensor) {
  return finds_read(term, tensor, terms_next_visit(term->terms));
}

// ---- Reductions ----

static int64_t constant_extent(Range range) {
  int64_t start;
  int64_t end;
  bool is_known = range.start->kind == TERM_INDEX && poly_is_int(range.start->index, &start) &&
                  range.end->kind == TERM_INDEX && poly_is_int(range.end->index, &end);
  return is_known ? int_max(end - start, 0) : -1;
}

int64_t term_constant_points(const Term *reduction) {
  int64_t points = 1;
  for (int i = 0; i < reduction->bound.count; i++) {
    int64_t extent = constant_extent(term_range(reduction, i));
    if (extent < 0) return -1;
    if (__builtin_mul_overflow(points, extent, &points)) points = INT64_MAX;
  }
  return points;
}

// Small reductions within one another multiply, and together they may be too much to unroll.
static int64_t unrolled_points(const Term *reduction) {
  enum { NESTED_ALLOWANCE = 4 };
  int64_t points = term_constant_points(reduction);
  if (points < 0 || points > SMALL_REDUCTION) return -1;
  const Term *body = reduction->operands.items[0];
  if (!body->has_reduction) return points;
  int64_t most = 1;
  TermList inner = term_find(body, TERM_REDUCE);
  for (int i = 0; i < inner.count; i++) {
    int64_t each = term_constant_points(inner.items[i]);
    if (each <= SMALL_REDUCTION) most = int_max(most, each);
  }
  return points * most <= NESTED_ALLOWANCE * SMALL_REDUCTION ? points : -1;
}

bool term_is_large_reduction(const Term *term) {
  return term->kind == TERM_REDUCE && unrolled_points(term) < 0;
}

static bool is_within_large_reduction(const Term *term, int operand) {
  return !term->operands.items[operand]->has_reduction || term_is_large_reduction(term);
}

bool term_has_large_reduction(const Term *term) {
  if (!term->has_reduction) return false;
  TermList outer = search_subterms(term, is_within_large_reduction, &(TermKind){TERM_REDUCE});
  for (int i = 0; i < outer.count; i++)
    if (term_is_large_reduction(outer.items[i])) return true;
  return false;
}

static bool needs_inner_symbols(const Term *part, const Term *whole) {
  for (int i = 0; i < part->symbols.count; i++)
    if (!term_uses(whole, part->symbols.items[i])) return true;
  return false;
}

bool term_outer_reductions(const Term *term, TermList *separable) {
  if (!term->has_reduction) return true;
  TermList outer = search_subterms(term, is_within_large_reduction, &(TermKind){TERM_REDUCE});
  TermList certain = term_certain_subterms(term);
  bool are_all = true;
  for (int i = 0; i < outer.count; i++) {
    const Term *reduction = outer.items[i];
    if (!term_is_large_reduction(reduction)) continue;
    if (!needs_inner_symbols(reduction, term) &&
        (LIST_HAS(&certain, reduction) || term_is_safe(reduction)))
      LIST_PUSH(term_arena(term), separable, reduction);
    else
      are_all = false;
  }
  return are_all;
}

const Symbol *term_scan_index(const Term *term) {
  if (term->kind != TERM_REDUCE || term->bound.count != 1) return NULL;
  Range range = term_range(term, 0);
  bool is_forward = term_is_constant(range.start, 0);
  if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX ||
      !(is_forward || monoid_finds_index(term->monoid)))
    return NULL;
  const Poly *last = poly_add_int(range.end->index, -1);
  const Symbol *index = poly_as_symbol(poly_sub(last, range.start->index));
  bool is_scan = index && index->kind == SYMBOL_INDEX &&
                 !term_uses(term->operands.items[0], index) && (is_forward || last == index->high);
  return is_scan ? index : NULL;
}

bool sort_row_uses(const Term *sort, const Symbol *symbol) {
  return symbol != sort->bound.items[0] &&
         (term_uses(sort_key(sort), symbol) || term_uses(sort_length(sort), symbol));
}

// ---- Addresses ----

const Poly *access_offset(const Term *access) {
  return tensor_offset(terms_algebra(access->terms), access->read.tensor, access->read.subscripts);
}

const Poly *access_step(const Term *access, const Symbol *index) {
  return poly_coefficient(access_offset(access), index);
}

bool access_steps_by(const Term *access, const Symbol *index, int64_t step) {
  const Poly *found = access_step(access, index);
  return found && poly_equals_int(found, step);
}

bool access_is_contiguous(const Term *access, const Symbol *index) {
  return term_uses(access, index) &&
         (access_steps_by(access, index, 1) || access_steps_by(access, index, -1));
}

// ---- Safety ----

// Where x and y differ, an order between them that allows equality becomes strict.
static void add_inequality(Arena *arena, const Poly *x, const Poly *y, PolyList *facts) {
  if (poly_proves_at_most(x, y, facts))
    LIST_PUSH(arena, facts, poly_add_int(poly_sub(y, x), -1));
  else if (poly_proves_at_most(y, x, facts))
    LIST_PUSH(arena, facts, poly_add_int(poly_sub(x, y), -1));
}

void term_add_facts(const Term *condition, bool holds, PolyList *facts) {
  enum { MOST_FACTS = 64 };
  if (condition->kind != TERM_APPLY || facts->count >= MOST_FACTS || condition->size > 1024) return;
  Arena *arena = term_arena(condition);
  const Term *const *operands = condition->operands.items;
  Op op = condition->op;
  if (op == OP_NOT) term_add_facts(operands[0], !holds, facts);
  for (int i = 0; i < 2 && op == (holds ? OP_AND : OP_OR); i++)
    term_add_facts(operands[i], holds, facts);
  if (op_info(op)->class != OP_CLASS_COMPARE || operands[0]->kind != TERM_INDEX ||
      operands[1]->kind != TERM_INDEX)
    return;
  const Poly *x = operands[0]->index;
  const Poly *y = operands[1]->index;
  if (op == OP_LESS) {
    LIST_PUSH(arena, facts, holds ? poly_add_int(poly_sub(y, x), -1) : poly_sub(x, y));
  } else if (op == (holds ? OP_EQUAL : OP_NOT_EQUAL)) {
    LIST_PUSH(arena, facts, poly_sub(x, y));
    LIST_PUSH(arena, facts, poly_sub(y, x));
  } else if (op == OP_EQUAL || op == OP_NOT_EQUAL) {
    add_inequality(arena, x, y, facts);
  }
}

// What is safe under some facts is safe under more, so a branch inherits its parents' findings.
typedef struct Findings {
  Table safe;
  const struct Findings *outer;
} Findings;

static bool read_is_inside(const Term *read, const PolyList *facts) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    if (!poly_proves_not_negative(subscript, facts) ||
        !poly_proves_less(subscript, read->read.tensor->dims[d], facts))
      return false;
  }
  return true;
}

// Whether data could take one end of a range far out. `clamp` is the operation that would stop it.
static bool can_run_away(const Term *end, Op clamp) {
  enum { FURTHEST = 1 << 24 };
  if (!end->has_read) return false;
  if (term_applies(end, clamp) &&
      (!end->operands.items[0]->has_read || !end->operands.items[1]->has_read))
    return false;
  Interval interval = term_interval(end);
  return clamp == OP_MIN ? interval.high > FURTHEST : interval.low < -FURTHEST;
}

bool range_is_unbounded(Range range) {
  return can_run_away(range.start, OP_MAX) || can_run_away(range.end, OP_MIN);
}

static bool is_safe(const Term *term, PolyList *facts, Findings *findings);

static bool operand_is_safe(const Term *term, int operand, PolyList *facts, Findings *findings) {
  int known = facts->count;
  if (term->kind == TERM_APPLY && term_operand_is_lazy(term, operand))
    term_add_facts(term->operands.items[0], operand == 1 && term->op != OP_OR, facts);
  Findings branch = {{.arena = term_arena(term)}, findings};
  bool result =
      is_safe(term->operands.items[operand], facts, facts->count > known ? &branch : findings);
  facts->count = known;
  return result;
}

static bool is_safe(const Term *term, PolyList *facts, Findings *findings) {
  if (!term->has_read && !term->is_effect) return true;
  for (const Findings *known = findings; known; known = known->outer)
    if (table_get_pointer(&known->safe, term)) return true;
  if (term->kind == TERM_TICKET) return false;
  if (term->kind == TERM_READ && !read_is_inside(term, facts)) return false;
  if (term->kind == TERM_STORE && !read_is_inside(term->store.place, facts)) return false;
  for (int i = 0; (term->kind == TERM_REDUCE || term->kind == TERM_SORT) && i < term->bound.count;
       i++)
    if (range_is_unbounded(term_range(term, i))) return false;
  // A bind's value comes last among its operands, but is evaluated first.
  for (int i = 0; i < term->operands.count; i++)
    if (!operand_is_safe(term, term->kind == TERM_BIND ? 1 - i : i, facts, findings)) return false;
  table_put_pointer(&findings->safe, term, term);
  return true;
}

bool term_is_safe(const Term *term) {
  PolyList facts = *terms_facts(term->terms);
  LIST_DETACH(&facts);
  Findings findings = {{.arena = term_arena(term)}, NULL};
  return !term->has_check && is_safe(term, &facts, &findings);
}

// ---- Cost ----

int64_t term_own_cost(const Term *term) {
  enum { CORRECTED_QUOTIENT_COST = 5, ROUGH_QUOTIENT_COST = 2 };
  if (term->kind == TERM_READ) return LOAD_COST;
  if (term->kind == TERM_INDEX) return term->index->count;
  if (term->kind == TERM_REDUCE && !term_is_large_reduction(term))
    return term_constant_points(term);
  if (term->kind != TERM_APPLY) return 0;
  if (term->method == METHOD_RECIPROCAL) return CORRECTED_QUOTIENT_COST;
  if (term->method == METHOD_ROUGH_RECIPROCAL) return ROUGH_QUOTIENT_COST;
  // A division by a power of two is a multiplication.
  Op op = term->op == OP_DIV && term_is_power_of_two(term->operands.items[1]) ? OP_MUL : term->op;
  return (int64_t)op_info(op)->cost * (term->type == TYPE_F64 ? 2 : 1);
}

int64_t term_cost(const Term *term) {
  TermList parts = term_subterms(term);
  RangeList unrolled = {0};
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part->kind != TERM_REDUCE || term_is_large_reduction(part)) continue;
    for (int n = 0; n < part->bound.count; n++)
      LIST_PUSH(term_arena(term), &unrolled, term_range(part, n));
  }
  int64_t total = 0;
  for (int i = 0; i < parts.count; i++) {
    int64_t cost = term_own_cost(parts.items[i]);
    for (int n = 0; n < unrolled.count; n++)
      if (term_uses(parts.items[i], unrolled.items[n].symbol))
        cost = int_min(cost * constant_extent(unrolled.items[n]), INT32_MAX);
    total += cost;
  }
  return total;
}

bool term_only_reads_as(const Term *term, const Tensor *tensor, Type type) {
  TermList parts = term_subterms(term);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    for (int n = 0; n < part->operands.count && !(part->kind == TERM_CAST && part->type == type);
         n++)
      if (part->operands.items[n]->kind == TERM_READ &&
          part->operands.items[n]->read.tensor == tensor)
        return false;
  }
  return true;
}
