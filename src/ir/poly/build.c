// The constructors that the rest of the compiler calls, substitution, and the simple questions.
#include "ir/poly/internal.h"

Algebra *algebra_create(Arena *arena) {
  Algebra *algebra = NEW(arena, Algebra);
  const Table empty = {.arena = arena};
  *algebra = (Algebra){.arena = arena,
                       .atoms = empty,
                       .products = empty,
                       .results = empty,
                       .fact_sets = empty,
                       .verdicts = empty};
  algebra->zero = poly_int(algebra, 0);
  algebra->one = poly_int(algebra, 1);
  algebra->overflow =
      symbol_create(algebra, (Symbol){.kind = SYMBOL_DERIVED, .name = "overflow"})->poly;
  return algebra;
}

Arena *algebra_arena(const Algebra *algebra) { return algebra->arena; }

// ---- Symbols ----

// An end in younger symbols could lead back to this one, so it is not recorded.
static const Poly *tighter_end(const Symbol *symbol, AtomKind pick, const Poly *old,
                               const Poly *end) {
  if (!end || poly_overflowed(end)) return old;
  if (end->symbols.count && end->symbols.items[end->symbols.count - 1]->id >= symbol->id)
    return old;
  return old ? poly_apply(pick, old, end) : end;
}

void symbol_narrow(const Symbol *symbol, const Poly *low, const Poly *high, int64_t multiple_of) {
  int64_t old = int_max(symbol->multiple_of, 1), multiple = old;
  if (multiple_of > 1 &&
      __builtin_mul_overflow(old, multiple_of / int_gcd(old, multiple_of), &multiple))
    multiple = old;
  low = tighter_end(symbol, ATOM_MAX, symbol->low, low);
  high = tighter_end(symbol, ATOM_MIN, symbol->high, high);
  if (low == symbol->low && high == symbol->high && multiple == old) return;
  Symbol *narrowed = (Symbol *)symbol;
  narrowed->low = low;
  narrowed->high = high;
  narrowed->multiple_of = multiple;
  symbol->poly->algebra->epoch++;
}

void symbol_restore(const Symbol *earlier) {
  *(Symbol *)poly_as_symbol(earlier->poly) = *earlier;
  earlier->poly->algebra->epoch++;
}

bool symbol_is_host(const Symbol *symbol) {
  return symbol->kind != SYMBOL_INDEX && symbol->kind != SYMBOL_LOCAL;
}

// ---- Constructors ----

static const Poly *simplify_extreme(AtomKind kind, const Poly *a, const Poly *b) {
  if (poly_proves_at_most(a, b, NULL)) return kind == ATOM_MIN ? a : b;
  if (poly_proves_at_most(b, a, NULL)) return kind == ATOM_MIN ? b : a;
  return poly_compound(kind, a, b);
}

static const Poly *simplify_xor(const Poly *a, const Poly *b) {
  Interval x = poly_interval(a), y = poly_interval(b);
  if (a == b) return a->algebra->zero;
  if (x.low == x.high && y.low == y.high) return poly_int(a->algebra, x.low ^ y.low);
  if (!x.low && !x.high) return b;
  if (!y.low && !y.high) return a;
  return poly_compound(ATOM_XOR, a, b);
}

static const Poly *simplify(AtomKind kind, const Poly *a, const Poly *b) {
  if (kind == ATOM_DIV) return simplify_div(a, b);
  if (kind == ATOM_MOD) return simplify_mod(a, b);
  // The others commute. A number goes last, as people write it.
  bool a_is_int = poly_is_int(a, NULL), b_is_int = poly_is_int(b, NULL);
  if (a_is_int != b_is_int ? a_is_int : poly_compare(a, b) < 0) return simplify(kind, b, a);
  return kind == ATOM_XOR ? simplify_xor(a, b) : simplify_extreme(kind, a, b);
}

const Poly *poly_apply(AtomKind kind, const Poly *a, const Poly *b) {
  Algebra *algebra = a->algebra;
  if (poly_overflowed(a) || poly_overflowed(b)) return algebra->overflow;
  const int key[] = {(int)kind, a->id, b->id, algebra->epoch};
  const Poly *result = table_get(&algebra->results, key, sizeof key);
  if (result) return result;
  result = simplify(kind, a, b);
  table_put(&algebra->results, key, sizeof key, result);
  return result;
}

const Poly *poly_add(const Poly *a, const Poly *b) { return poly_recombine(terms_add(a, 1, b)); }
const Poly *poly_sub(const Poly *a, const Poly *b) { return poly_recombine(terms_add(a, -1, b)); }
const Poly *poly_mul(const Poly *a, const Poly *b) { return terms_mul(a, b); }
const Poly *poly_div(const Poly *a, const Poly *b) { return poly_apply(ATOM_DIV, a, b); }
const Poly *poly_mod(const Poly *a, const Poly *b) { return poly_apply(ATOM_MOD, a, b); }
const Poly *poly_min(const Poly *a, const Poly *b) { return poly_apply(ATOM_MIN, a, b); }
const Poly *poly_max(const Poly *a, const Poly *b) { return poly_apply(ATOM_MAX, a, b); }
const Poly *poly_xor(const Poly *a, const Poly *b) { return poly_apply(ATOM_XOR, a, b); }

const Poly *poly_ceil_div(const Poly *a, const Poly *b) {
  return poly_div(poly_add(a, poly_add_int(b, -1)), b);
}

const Poly *poly_add_int(const Poly *a, int64_t b) { return terms_add(a, b, a->algebra->one); }
const Poly *poly_mul_int(const Poly *a, int64_t b) { return poly_mul(a, poly_int(a->algebra, b)); }
const Poly *poly_div_int(const Poly *a, int64_t b) { return poly_div(a, poly_int(a->algebra, b)); }
const Poly *poly_mod_int(const Poly *a, int64_t b) { return poly_mod(a, poly_int(a->algebra, b)); }
const Poly *poly_ceil_div_int(const Poly *a, int64_t b) {
  return poly_ceil_div(a, poly_int(a->algebra, b));
}

// ---- Substitution ----

typedef const Poly *AtomMap(const Poly *atom, void *context);

static const Poly *map_atoms(const Poly *poly, AtomMap *map, void *context) {
  Algebra *algebra = poly->algebra;
  const Poly *sum = poly_int(algebra, poly->constant);
  for (int i = 0; i < poly->count; i++) {
    const Monomial *term = &poly->monomials[i];
    const Poly *product = algebra->one;
    for (int k = 0; k < term->degree; k++)
      product = terms_mul(product, map(poly_of_atom(algebra, term->atoms[k]), context));
    sum = terms_add(sum, term->coefficient, product);
  }
  return poly_recombine(sum);
}

typedef struct {
  const Table *replacements;
  Table done; // compound atoms, which may be shared many times over
} Substitution;

static const Poly *substitute(const Poly *poly, void *context) {
  Substitution *substitution = context;
  bool is_affected = false;
  for (int i = 0; i < poly->symbols.count && !is_affected; i++)
    is_affected = table_get_pointer(substitution->replacements, poly->symbols.items[i]) != NULL;
  if (!is_affected) return poly;
  const Atom *atom = poly_as_atom(poly);
  if (!atom) return map_atoms(poly, substitute, context);
  if (atom->kind == ATOM_SYMBOL) return table_get_pointer(substitution->replacements, atom->symbol);
  const Poly *result = table_get_pointer(&substitution->done, atom);
  if (result) return result;
  const Poly *left = substitute(atom->left, context);
  result = poly_apply(atom->kind, left, substitute(atom->right, context));
  table_put_pointer(&substitution->done, atom, result);
  return result;
}

const Poly *poly_substitute(const Poly *poly, const Table *replacements) {
  return substitute(poly, &(Substitution){replacements, {.arena = poly->algebra->arena}});
}

const Poly *poly_replace(const Poly *poly, const Symbol *symbol, const Poly *value) {
  if (!poly_uses(poly, symbol)) return poly;
  Table replacements = {.arena = poly->algebra->arena};
  table_put_pointer(&replacements, symbol, value);
  return poly_substitute(poly, &replacements);
}

// Opens the definitions of the named constants or, if `context` points to true, of every symbol.
static const Poly *open_definitions(const Poly *poly, void *context) {
  bool opens_all = *(const bool *)context, is_affected = false;
  for (int i = 0; i < poly->symbols.count && !is_affected; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    is_affected = symbol->definition && (opens_all || symbol->kind == SYMBOL_CONSTANT);
  }
  if (!is_affected) return poly;
  const Poly **opened = opens_all ? &poly_cache(poly)->expanded : &poly_cache(poly)->plain;
  if (*opened) return *opened;
  const Atom *atom = poly_as_atom(poly);
  if (!atom) return *opened = map_atoms(poly, open_definitions, context);
  if (atom->kind == ATOM_SYMBOL)
    return *opened = open_definitions(atom->symbol->definition, context);
  const Poly *left = open_definitions(atom->left, context);
  return *opened = poly_apply(atom->kind, left, open_definitions(atom->right, context));
}

const Poly *poly_expand(const Poly *poly) { return open_definitions(poly, &(bool){true}); }
const Poly *poly_plain(const Poly *poly) { return open_definitions(poly, &(bool){false}); }

// ---- Asking ----

bool poly_is_int(const Poly *poly, int64_t *value) {
  const Poly *plain = poly_plain(poly);
  if (plain->count) return false;
  if (value) *value = plain->constant;
  return true;
}

bool poly_equals_int(const Poly *poly, int64_t value) {
  int64_t actual = 0;
  return poly_is_int(poly, &actual) && actual == value;
}

bool poly_overflowed(const Poly *poly) { return poly == poly->algebra->overflow; }

const Symbol *poly_as_symbol(const Poly *poly) {
  const Atom *atom = poly_as_atom(poly);
  return atom ? atom->symbol : NULL;
}

bool poly_uses(const Poly *poly, const Symbol *symbol) {
  for (int i = 0; i < poly->symbols.count; i++)
    if (poly->symbols.items[i] == symbol) return true;
  return false;
}

bool poly_uses_any(const Poly *poly, const SymbolList *symbols) {
  for (int i = 0; i < symbols->count; i++)
    if (poly_uses(poly, symbols->items[i])) return true;
  return false;
}

bool poly_is_host(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++)
    if (!symbol_is_host(poly->symbols.items[i])) return false;
  return true;
}

const Poly *poly_coefficient(const Poly *poly, const Symbol *symbol) {
  if (poly_overflowed(poly)) return NULL;
  if (!poly_uses(poly, symbol)) return poly->algebra->zero;
  Factored parts = terms_factor(poly, poly_as_atom(symbol->poly));
  return poly_uses(parts.factor, symbol) || poly_uses(parts.rest, symbol) ? NULL : parts.factor;
}
