// A reduction that could fault is evaluated only where the conditions around it hold. To free it
// from them, they are repeated within it: `c ? sum[k](x) : y` has the same value with the sum
// written as `sum[k](c ? x : 0)`, and that sum can be evaluated anywhere.
#include "plan/separate.h"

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

// An unbounded range is emptied where the guards fail, and not just skipped through.
static void guard_ends(const Term *reduction, const Guard *guard, const Term **operands) {
  bool is_conditional = false;
  for (const Guard *each = guard; each; each = each->outer)
    is_conditional |= each->term->kind != TERM_BIND;
  for (int i = 0; is_conditional && i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (range_is_unbounded(range))
      operands[2 + 2 * i] = repeat_guards(range.end, range.start, guard);
  }
}

static const Term *free_reductions(const Term *term, const Guard *guard, TermList *found) {
  if (LIST_HAS(found, term) || term->kind == TERM_EACH || !term_has_large_reduction(term))
    return term;
  Arena *arena = term_arena(term);
  const Term **operands =
      arena_copy(arena, term->operands.items, term->operands.count, sizeof(Term *));
  if (term->kind == TERM_REDUCE) {
    if (!term_is_large_reduction(term) || !has_safe_ends(term)) return term;
    Scalar identity = monoid_identity(term->monoid, operands[0]->type);
    operands[0] = repeat_guards(operands[0], term_constant(term->terms, identity), guard);
    guard_ends(term, guard, operands);
    term = term_with_operands(term, operands);
    if (term_is_large_reduction(term)) LIST_PUSH(arena, found, term);
    return term;
  }
  for (int i = 0; i < term->operands.count; i++) {
    Guard inner = {term, i, guard};
    bool is_guarded = term->kind == TERM_BIND ? i == 0 : term_operand_is_lazy(term, i);
    operands[i] = free_reductions(operands[i], is_guarded ? &inner : guard, found);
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

TermList separate_reductions(const Term **term, const AxisList *axes) {
  Arena *arena = term_arena(*term);
  TermList all = {0}, found = {0};
  if (!term_outer_reductions(*term, &all) && (*term)->size <= LARGEST_GUARDED)
    *term = free_reductions(*term, NULL, &all);
  TermList certain = (*term)->has_reduction ? term_certain_subterms(*term) : (TermList){0};
  find_small(*term, &certain, &all, &(Table){.arena = arena});
  for (int i = 0; i < all.count; i++)
    if (term_uses_only(all.items[i], axes)) LIST_PUSH(arena, &found, all.items[i]);
  return found;
}
