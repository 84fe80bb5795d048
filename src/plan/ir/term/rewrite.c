// Rebuilding terms. Every walk here visits a shared subterm once.
#include "plan/ir/term.h"

static const Term **copy_operands(const Term *term) {
  return arena_copy(term_arena(term), term->operands.items, (size_t)term->operands.count,
                    sizeof(Term *));
}

// ---- Rewriting from the leaves up ----

typedef struct {
  const Term *(*rewrite)(const Term *, void *context);
  void *context;
  Table done;
} Rewriter;

static const Term *rewrite_once(Rewriter *rewriter, const Term *term) {
  const Term *result = table_get_pointer(&rewriter->done, term);
  if (result) return result;
  const Term **operands = copy_operands(term);
  for (int i = 0; i < term->operands.count; i++) operands[i] = rewrite_once(rewriter, operands[i]);
  result = term_named(term_with_operands(term, operands), term->name);
  result = term_named(rewriter->rewrite(result, rewriter->context), term->name);
  table_put_pointer(&rewriter->done, term, result);
  return result;
}

static const Term *rewrite_all(Rewriter *rewriter, const Term *term) {
  const Term *result = rewrite_once(rewriter, term);
  table_release(&rewriter->done);
  return result;
}

const Term *term_rewrite(const Term *term, const Term *(*rewrite)(const Term *, void *context),
                         void *context) {
  Rewriter rewriter = {rewrite, context, table_scratch(term_arena(term))};
  return rewrite_all(&rewriter, term);
}

static const Term *keep(const Term *term, void *context) {
  (void)context;
  return term;
}

const Term *term_replace(const Term *term, const Term *old, const Term *new) {
  Rewriter rewriter = {keep, NULL, table_scratch(term_arena(term))};
  table_put_pointer(&rewriter.done, old, new);
  return rewrite_all(&rewriter, term);
}

// ---- Substituting symbols ----

typedef struct {
  const Table *given;
  Table used; // the given replacements met so far, and the symbols renewed for them
  Table done;
} Substitution;

static Substitution substitution_create(Arena *arena, const Table *given) {
  return (Substitution){given, table_scratch(arena), table_scratch(arena)};
}

static void substitution_release(Substitution *substitution) {
  table_release(&substitution->used);
  table_release(&substitution->done);
}

static const Poly *substitute_poly(Substitution *substitution, const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    const Poly *value = table_get_pointer(substitution->given, symbol);
    if (value && !table_get_pointer(&substitution->used, symbol))
      table_put_pointer(&substitution->used, symbol, value);
  }
  return poly_substitute(poly, &substitution->used);
}

static const Term *substitute(Substitution *substitution, const Term *term);

// A symbol knows its ends, so one whose ends change is replaced by a new one. A bound symbol that
// the caller replaces by another symbol is renamed.
static const Term *substitute_ranges(Substitution *substitution, const Term *term) {
  Substitution inner = substitution_create(term_arena(term), substitution->given);
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    table_put_pointer(&inner.used, symbol, substitute_poly(substitution, symbol->poly));
  }
  RangeList ranges = term_ranges(term);
  for (int i = 0; i < ranges.count; i++) {
    Range old = ranges.items[i];
    Range new = {old.symbol, substitute(&inner, old.start), substitute(&inner, old.end)};
    const Poly *given = table_get_pointer(inner.given, old.symbol);
    if (given && poly_as_symbol(given))
      new.symbol = poly_as_symbol(given);
    else if (new.start != old.start || new.end != old.end)
      new = range_create(old.symbol->name, new.start, new.end);
    table_put_pointer(&inner.used, old.symbol, new.symbol->poly);
    ranges.items[i] = new;
  }
  const Term *body = substitute(&inner, term->operands.items[0]);
  substitution_release(&inner);
  if (term->kind == TERM_EACH) return term_each(ranges, body);
  if (term->kind == TERM_SORT)
    return term_sort(term->monoid, ranges.items[0], body,
                     substitute(substitution, sort_rank(term)));
  return term_with_method(term_reduce(term->monoid, ranges, body), term->method);
}

static const Term *substitute_read(Substitution *substitution, const Term *read) {
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < read->read.tensor->rank; d++)
    subscripts[d] = substitute_poly(substitution, read->read.subscripts[d]);
  return term_read(read->terms, read->read.tensor, subscripts);
}

static const Term *substitute_store(Substitution *substitution, const Term *store) {
  const Term *place = substitute_read(substitution, store->store.place);
  const Term *value = substitute(substitution, store->operands.items[0]);
  return store->store.is_atomic ? term_atomic(store->store.monoid, place, value)
                                : term_store(place, value);
}

// A bound value that changes gets a symbol of its own, so that a symbol always has one meaning.
static const Term *substitute_bind(Substitution *substitution, const Term *bind) {
  const Symbol *symbol = bind->bound.items[0];
  const Term *value = substitute(substitution, bind->operands.items[1]);
  const Term *body = bind->operands.items[0];
  if (value != bind->operands.items[1]) {
    const Symbol *old = symbol;
    symbol = symbol_create(terms_algebra(bind->terms), *old);
    table_put_pointer(&substitution->used, old, symbol->poly);
  }
  return term_bind(symbol, value, substitute(substitution, body));
}

static const Term *substitute_parts(Substitution *substitution, const Term *term) {
  if (term->kind == TERM_INDEX)
    return term_index(term->terms, substitute_poly(substitution, term->index));
  if (term->kind == TERM_READ) return substitute_read(substitution, term);
  if (term->kind == TERM_STORE) return substitute_store(substitution, term);
  if (term->kind == TERM_BIND && term->bound.count) return substitute_bind(substitution, term);
  if (term->bound.count) return substitute_ranges(substitution, term);
  const Term **operands = copy_operands(term);
  for (int i = 0; i < term->operands.count; i++)
    operands[i] = substitute(substitution, operands[i]);
  return term_with_operands(term, operands);
}

static const Term *substitute(Substitution *substitution, const Term *term) {
  const Term *result = table_get_pointer(&substitution->done, term);
  if (result) return result;
  result = term_named(substitute_parts(substitution, term), term->name);
  table_put_pointer(&substitution->done, term, result);
  return result;
}

const Term *term_substitute(const Term *term, const Table *replacements) {
  Substitution substitution = substitution_create(term_arena(term), replacements);
  const Term *result = substitute(&substitution, term);
  substitution_release(&substitution);
  return result;
}

const Term *term_replace_symbol(const Term *term, const Symbol *symbol, const Poly *value) {
  Table replacements = {.arena = term_arena(term)};
  table_put_pointer(&replacements, symbol, value);
  return term_substitute(term, &replacements);
}
