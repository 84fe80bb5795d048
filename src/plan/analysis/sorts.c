#include "plan/analysis/sorts.h"

// term_highest_rank() follows every path that leads to a sort.
enum { LARGEST_UNFOLDED = 1 << 14 };

// ---- Finding them ----

typedef struct {
  Table seen;
  TermList sorts;
  bool has_large_reduction; // outside their keys
  bool has_governing_sort;  // in a rank, or in what decides whether or where another is read
} Census;

static bool governs(const Term *term, int operand) {
  bool leads_to_sort = false;
  for (int i = 0; i < term->operands.count; i++)
    leads_to_sort |= i != operand && term->operands.items[i]->has_sort &&
                     (term->kind == TERM_BIND || term_operand_is_lazy(term, i));
  return leads_to_sort && !term_operand_is_lazy(term, operand);
}

static void take_census(Census *census, const Term *term) {
  if (!term->has_reduction || table_get_pointer(&census->seen, term)) return;
  table_put_pointer(&census->seen, term, term);
  if (term->kind == TERM_SORT) {
    LIST_PUSH(term_arena(term), &census->sorts, term);
    census->has_governing_sort |= sort_rank(term)->has_sort;
    census->has_large_reduction |= term_has_large_reduction(sort_rank(term));
    return;
  }
  census->has_large_reduction |= term_is_large_reduction(term);
  for (int i = 0; i < term->operands.count; i++) {
    census->has_governing_sort |= term->operands.items[i]->has_sort && governs(term, i);
    take_census(census, term->operands.items[i]);
  }
}

static Census census_of(const Term *term) {
  Census census = {.seen.arena = term_arena(term)};
  if (term->has_sort) take_census(&census, term);
  return census;
}

TermList term_outer_sorts(const Term *term) { return census_of(term).sorts; }

// ---- Comparing rows ----

typedef struct {
  Table symbols; // what each of the first term's is in the second
  Table matched;
} Matcher;

static bool same_head(const Matcher *matcher, const Term *a, const Term *b) {
  switch (a->kind) {
  case TERM_INDEX: return poly_substitute(a->index, &matcher->symbols) == b->index;
  case TERM_READ:
    for (int d = 0; a->read.tensor == b->read.tensor && d < a->read.tensor->rank; d++)
      if (poly_substitute(a->read.subscripts[d], &matcher->symbols) != b->read.subscripts[d])
        return false;
    return a->read.tensor == b->read.tensor;
  case TERM_TABLE: return a->table == b->table;
  case TERM_APPLY: return a->op == b->op;
  case TERM_REDUCE:
  case TERM_SORT: return a->monoid == b->monoid;
  case TERM_CAST:
  case TERM_BIND:
  case TERM_CHECK: return true;
  case TERM_CONSTANT:
  case TERM_SCALAR:
  case TERM_TICKET:
  case TERM_STORE:
  case TERM_EACH:
  case TERM_SKIP: break;
  }
  return a == b;
}

// Whether they differ only in the symbols that they bind, and the sites of their checks.
static bool match(Matcher *matcher, const Term *a, const Term *b) {
  if (table_get_pointer(&matcher->matched, a) == b) return true;
  if (a->kind != b->kind || a->type != b->type || a->method != b->method ||
      a->operands.count != b->operands.count || a->bound.count != b->bound.count ||
      !same_head(matcher, a, b))
    return false;
  for (int i = 0; i < a->bound.count; i++)
    table_put_pointer(&matcher->symbols, a->bound.items[i], b->bound.items[i]->poly);
  for (int i = 0; i < a->operands.count; i++)
    if (!match(matcher, a->operands.items[i], b->operands.items[i])) return false;
  table_put_pointer(&matcher->matched, a, b);
  return true;
}

// `replacements` gives the first the second's axes, and may be null.
static bool sorts_share_row(const Term *sort, const Term *other, const Table *replacements) {
  Matcher matcher = {{.arena = term_arena(sort)}, {.arena = term_arena(sort)}};
  for (int i = 0; replacements && i < sort->symbols.count; i++) {
    const Poly *value = table_get_pointer(replacements, sort->symbols.items[i]);
    if (value) table_put_pointer(&matcher.symbols, sort->symbols.items[i], value);
  }
  table_put_pointer(&matcher.symbols, sort->bound.items[0], other->bound.items[0]->poly);
  return match(&matcher, sort_length(sort), sort_length(other)) &&
         match(&matcher, sort_key(sort), sort_key(other));
}

AxisList task_row_axes(const Task *task, const Term *sort) {
  AxisList axes = {0};
  for (int i = 0; i < task->axes.count; i++)
    if (sort_row_uses(sort, task->axes.items[i].symbol))
      LIST_PUSH(term_arena(sort), &axes, task->axes.items[i]);
  return axes;
}

bool task_sorts_rows_of(const Task *task, const Term *sort, const Term *other, const AxisList *axes,
                        Table *pairs) {
  AxisList own = task_row_axes(task, sort);
  if (own.count != axes->count) return false;
  for (int i = 0; i < own.count; i++) {
    if (own.items[i].extent != axes->items[i].extent) return false;
    table_put_pointer(pairs, own.items[i].symbol, axes->items[i].symbol->poly);
  }
  table_put_pointer(pairs, sort->bound.items[0], other->bound.items[0]->poly);
  return sorts_share_row(sort, other, pairs);
}

// ---- Whether the skeleton can run them ----

static const char *index_obstacle(const Task *task, const Term *sort) {
  SymbolList points = task_point_symbols(task);
  for (int i = 0; i < points.count; i++)
    if (!term_uses(sort, points.items[i])) return "many points read one rank of its sort";
  for (int i = 0; i < sort->symbols.count; i++) {
    const Symbol *symbol = sort->symbols.items[i];
    if (symbol_is_host(symbol) || axes_find(&task->axes, symbol)) continue;
    if (sort_row_uses(sort, symbol) || !LIST_HAS(&points, symbol))
      return "its sort depends on an index that is no axis";
  }
  return NULL;
}

const char *task_sort_obstacle(const Task *task) {
  Census census = census_of(task->effect);
  if (!census.sorts.count) return "finds no sort";
  if (census.has_large_reduction) return "it has a long reduction beside its sort";
  if (census.has_governing_sort) return "one sort decides where another is read";
  for (int i = 0; i < census.sorts.count; i++) {
    const Term *sort = census.sorts.items[i];
    const char *obstacle = index_obstacle(task, sort);
    if (obstacle) return obstacle;
    if (!sorts_share_row(sort, census.sorts.items[0], NULL)) return "it sorts by several keys";
    if (task->effect->size - sort->size > LARGEST_UNFOLDED) return "it is a very long expression";
  }
  return NULL;
}

// ---- Which ranks are read ----

static const Term *higher(const Term *a, const Term *b) {
  return !a || a == b ? b : !b ? a : term_binary(OP_MAX, a, b);
}

// Null for none.
static const Term *highest_rank(const Term *term, const TermList *sorts) {
  if (!term->has_sort) return NULL;
  if (term->kind == TERM_SORT) return LIST_HAS(sorts, term) ? sort_rank(term) : NULL;
  const Term *const *operands = term->operands.items;
  const Term *none = term_int(term->terms, TYPE_I64, -1), *highest = NULL;
  for (int i = 0; i < term->operands.count; i++) {
    const Term *rank = highest_rank(operands[i], sorts);
    if (!rank) continue;
    if (i == 0 && term->kind == TERM_BIND && term->bound.count)
      rank = term_bind(term->bound.items[0], operands[1], rank);
    else if (i == 0 && term_has_ranges(term))
      rank = higher(term_reduce(MONOID_MAX, term_ranges(term), rank), none);
    else if (term_operand_is_lazy(term, i))
      rank = i == 1 && !term_applies(term, OP_OR) ? term_select(operands[0], rank, none)
                                                  : term_select(operands[0], none, rank);
    highest = higher(highest, rank);
  }
  return highest;
}

const Term *term_highest_rank(const Term *term, const TermList *sorts) {
  const Term *rank = highest_rank(term, sorts);
  return rank ? rank : term_int(term->terms, TYPE_I64, -1);
}
