// A reduction that could fault is evaluated only where the conditions around it hold. To free it
// from them, they are repeated within it: `c ? sum[k](x) : y` has the same value with the sum
// written as `sum[k](c ? x : 0)`, and that sum can be evaluated anywhere.
#include "plan/analysis/separate.h"

// The rewrite follows every path through a term, so it is not tried on one that unfolds to more.
enum { LARGEST_GUARDED = 4096 };

// A select, a check or a bind, and which of its operands the walk went into.
typedef struct Guard {
  const Term *term;
  int operand;
  const struct Guard *outer;
} Guard;

static const Term *repeat_guards(const Term *body, const Term *identity, const Guard *guard) {
  for (; guard; guard = guard->outer) {
    const Term *const *operands = guard->term->operands.items;
    if (guard->term->kind == TERM_BIND) {
      if (guard->term->bound.count)
        body = term_bind(guard->term->bound.items[0], operands[1], body);
    } else if (guard->operand == 2 || term_applies(guard->term, OP_OR)) {
      body = term_select(operands[0], identity, body);
    } else {
      body = term_select(operands[0], body, identity);
    }
  }
  return body;
}

static bool has_safe_ends(const Term *reduction) {
  for (int i = 1; i < reduction->operands.count; i++)
    if (!term_is_safe(reduction->operands.items[i])) return false;
  return true;
}

static void record_use(const Term *reduction, const Guard *guard, TermList *found, Table *uses) {
  Terms *terms = reduction->terms;
  const Term *use =
      repeat_guards(term_int(terms, TYPE_BOOL, true), term_int(terms, TYPE_BOOL, false), guard);
  // One that has turned out like another is taken to be always used.
  table_put_pointer(uses, reduction,
                    LIST_HAS(found, reduction) ? term_int(terms, TYPE_BOOL, true) : use);
  LIST_PUSH(uses->arena, found, reduction);
}

static const Term *free_reductions(const Term *term, const Guard *guard, TermList *found,
                                   Table *uses) {
  if (LIST_HAS(found, term)) {
    table_put_pointer(uses, term, term_int(term->terms, TYPE_BOOL, true));
    return term;
  }
  if (term->kind == TERM_EACH || !term_has_large_reduction(term)) return term;
  Arena *arena = term_arena(term);
  const Term **operands =
      arena_copy(arena, term->operands.items, term->operands.count, sizeof(Term *));
  if (term->kind == TERM_REDUCE) {
    if (!term_is_large_reduction(term) || !has_safe_ends(term)) return term;
    Scalar identity = monoid_identity(term->monoid, operands[0]->type);
    operands[0] = repeat_guards(operands[0], term_constant(term->terms, identity), guard);
    // An unbounded range must be emptied, not masked. The first may yet be shared with other
    // reductions, so it is left to the caller.
    for (int i = 1; i < term->bound.count; i++) {
      Range range = term_range(term, i);
      if (range_is_unbounded(range))
        operands[2 + 2 * i] = repeat_guards(range.end, range.start, guard);
    }
    term = term_with_operands(term, operands);
    if (term_is_large_reduction(term)) record_use(term, guard, found, uses);
    return term;
  }
  for (int i = 0; i < term->operands.count; i++) {
    Guard inner = {term, i, guard};
    bool is_guarded = term->kind == TERM_BIND ? i == 0 : term_operand_is_lazy(term, i);
    operands[i] = free_reductions(operands[i], is_guarded ? &inner : guard, found, uses);
  }
  return term_with_operands(term, operands);
}

static void find_small(const Term *term, const TermList *certain, TermList *found, Table *seen) {
  if (table_get_pointer(seen, term) || !term->has_reduction || term_is_large_reduction(term))
    return;
  table_put_pointer(seen, term, term);
  if (term->kind == TERM_REDUCE) {
    if (LIST_HAS(certain, term) || term_is_safe(term)) LIST_PUSH(seen->arena, found, term);
    return;
  }
  for (int i = 0; i < term->operands.count; i++)
    find_small(term->operands.items[i], certain, found, seen);
}

TermList separate_reductions(const Term **term, const AxisList *axes, Table *uses) {
  Arena *arena = term_arena(*term);
  TermList all = {0}, found = {0};
  if (!term_outer_reductions(*term, &all) && (*term)->size <= LARGEST_GUARDED)
    *term = free_reductions(*term, NULL, &all, uses);
  TermList certain = (*term)->has_reduction ? term_certain_subterms(*term) : (TermList){0};
  find_small(*term, &certain, &all, &(Table){.arena = arena});
  for (int i = 0; i < all.count; i++)
    if (term_uses_only(all.items[i], axes)) LIST_PUSH(arena, &found, all.items[i]);
  return found;
}
