// Polys as plain polynomials over opaque atoms: their order, their interning and their ring
// arithmetic. Nothing here looks at a symbol's range.
#include <assert.h>
#include <string.h>

#include "ir/poly/internal.h"

// Far beyond any address, and small enough that a product of two Polys is quick.
enum { MAX_DEGREE = 48, MAX_TERMS = 1024 };
// Atoms share their operands, so a Poly can be exponentially longer to write or evaluate than to
// make.
enum { MAX_LENGTH = 1 << 16 };

typedef struct {
  Atom atom;
  const Symbol *youngest; // null if it mentions none
  int depth;
  const Poly *poly;
} AtomNode;

typedef struct {
  Poly poly;
  int depth; // of its deepest atom
  PolyCache cache;
} PolyNode;

static const AtomNode *atom_node(const Atom *atom) { return (const AtomNode *)atom; }
static int poly_depth(const Poly *poly) { return ((const PolyNode *)poly)->depth; }

PolyCache *poly_cache(const Poly *poly) {
  PolyCache *cache = &((PolyNode *)poly)->cache;
  if (cache->epoch != poly->algebra->epoch) *cache = (PolyCache){.epoch = poly->algebra->epoch};
  return cache;
}

// ---- Order ----

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int age_of(const Symbol *symbol) { return symbol ? symbol->id : -1; }

static int compare_atoms(const Atom *a, const Atom *b) {
  if (a == b) return 0;
  int order = compare_numbers(age_of(atom_youngest(a)), age_of(atom_youngest(b)));
  if (!order) order = compare_numbers(atom_node(a)->depth, atom_node(b)->depth);
  if (!order) order = compare_numbers(a->kind, b->kind);
  if (!order) order = poly_compare(a->left, b->left);
  return order ? order : poly_compare(a->right, b->right);
}

static int compare_products(const Monomial *a, const Monomial *b) {
  if (a->atoms == b->atoms) return 0;
  for (int i = 0; i < a->degree && i < b->degree; i++)
    if (a->atoms[i] != b->atoms[i]) return compare_atoms(a->atoms[i], b->atoms[i]);
  return compare_numbers(a->degree, b->degree);
}

int poly_compare(const Poly *a, const Poly *b) {
  if (a == b) return 0;
  for (int i = 0; i < a->count && i < b->count; i++) {
    const Monomial *x = &a->monomials[i], *y = &b->monomials[i];
    int order = compare_products(x, y);
    if (!order) order = compare_numbers(x->coefficient, y->coefficient);
    if (order) return order;
  }
  if (a->count != b->count) return compare_numbers(a->count, b->count);
  return compare_numbers(a->constant, b->constant);
}

// ---- Interning ----

static void insert_symbol(Arena *arena, SymbolList *list, const Symbol *symbol) {
  int at = 0;
  while (at < list->count && list->items[at]->id < symbol->id) at++;
  if (at < list->count && list->items[at] == symbol) return;
  LIST_PUSH(arena, list, symbol);
  for (int i = list->count - 1; i > at; i--) list->items[i] = list->items[i - 1];
  list->items[at] = symbol;
}

static void insert_symbols(Arena *arena, SymbolList *list, const Poly *from) {
  for (int i = 0; i < from->symbols.count; i++) insert_symbol(arena, list, from->symbols.items[i]);
}

static void note_atom(PolyNode *node, const Atom *atom) {
  Arena *arena = node->poly.algebra->arena;
  node->depth = (int)int_max(node->depth, atom_node(atom)->depth);
  int64_t length = 1 + (atom->symbol ? 0 : (int64_t)atom->left->length + atom->right->length);
  node->poly.length = (int)int_min(node->poly.length + length, MAX_LENGTH);
  if (atom->kind == ATOM_SYMBOL) {
    insert_symbol(arena, &node->poly.symbols, atom->symbol);
  } else {
    insert_symbols(arena, &node->poly.symbols, atom->left);
    insert_symbols(arena, &node->poly.symbols, atom->right);
  }
}

// Interning is the algebra's inner loop, so it has a table of its own that copies no keys.
static const Poly **find_poly(const Algebra *algebra, const Monomial *terms, int count,
                              int64_t constant) {
  const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
  uint64_t hash = (uint64_t)constant * golden_ratio;
  for (int i = 0; i < count; i++)
    hash = ((hash ^ hash >> 32) + (uintptr_t)terms[i].atoms * 31 + (uint64_t)terms[i].coefficient) *
           golden_ratio;
  for (size_t at = hash >> 32;; at++) {
    const Poly **slot = &algebra->polys[at & (algebra->poly_capacity - 1)], *poly = *slot;
    if (!poly) return slot;
    if (poly->count != count || poly->constant != constant) continue;
    int same = 0;
    while (same < count && poly->monomials[same].atoms == terms[same].atoms &&
           poly->monomials[same].coefficient == terms[same].coefficient)
      same++;
    if (same == count) return slot;
  }
}

static void grow_polys(Algebra *algebra) {
  const Poly **old = algebra->polys;
  size_t old_capacity = algebra->poly_capacity, capacity = old_capacity ? 4 * old_capacity : 256;
  algebra->polys = NEW_ARRAY(algebra->arena, const Poly *, capacity);
  algebra->poly_capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++)
    if (old[i]) *find_poly(algebra, old[i]->monomials, old[i]->count, old[i]->constant) = old[i];
}

static const Poly *intern(Algebra *algebra, const Monomial *terms, int count, int64_t constant) {
  if (count > MAX_TERMS) return algebra->overflow;
  if (2 * (size_t)algebra->poly_count >= algebra->poly_capacity) grow_polys(algebra);
  const Poly **slot = find_poly(algebra, terms, count, constant);
  if (*slot) return *slot;
  Arena *arena = algebra->arena;
  PolyNode *node = NEW(arena, PolyNode);
  node->poly = (Poly){.algebra = algebra,
                      .id = algebra->poly_count++,
                      .count = count,
                      .monomials = arena_copy(arena, terms, (size_t)count, sizeof *terms),
                      .constant = constant};
  for (int i = count - 1; i >= 0; i--)
    for (int k = 0; k < terms[i].degree; k++) note_atom(node, terms[i].atoms[k]);
  return *slot = &node->poly;
}

static const Atom **intern_product(Algebra *algebra, const Atom **atoms, int degree) {
  size_t bytes = (size_t)degree * sizeof(const Atom *);
  const Atom **product = (const Atom **)table_get(&algebra->products, (const void *)atoms, bytes);
  if (product) return product;
  product = (const Atom **)arena_copy(algebra->arena, (const void *)atoms, bytes, 1);
  table_put(&algebra->products, (const void *)atoms, bytes, (const void *)product);
  return product;
}

const Poly *poly_of_atom(Algebra *algebra, const Atom *atom) {
  if (atom_node(atom)->poly) return atom_node(atom)->poly;
  Monomial term = {1, 1, intern_product(algebra, &atom, 1)};
  return ((AtomNode *)atom)->poly = intern(algebra, &term, 1, 0);
}

static const Symbol *youngest_in(const Poly *poly) {
  return poly->symbols.count ? poly->symbols.items[poly->symbols.count - 1] : NULL;
}

const Poly *poly_compound(AtomKind kind, const Poly *left, const Poly *right) {
  Algebra *algebra = left->algebra;
  if (left->length + right->length >= MAX_LENGTH) return algebra->overflow;
  const int key[] = {(int)kind, left->id, right->id};
  AtomNode *node = table_get(&algebra->atoms, key, sizeof key);
  if (!node) {
    const Symbol *a = youngest_in(left), *b = youngest_in(right);
    node = NEW(algebra->arena, AtomNode);
    node->atom = (Atom){.kind = kind, .id = algebra->atom_count++, .left = left, .right = right};
    node->youngest = age_of(a) > age_of(b) ? a : b;
    node->depth = 1 + (int)int_max(poly_depth(left), poly_depth(right));
    table_put(&algebra->atoms, key, sizeof key, node);
  }
  return poly_of_atom(algebra, &node->atom);
}

const Symbol *symbol_create(Algebra *algebra, Symbol description) {
  Symbol *symbol = NEW(algebra->arena, Symbol);
  *symbol = description;
  symbol->id = algebra->symbol_count++;
  AtomNode *node = NEW(algebra->arena, AtomNode);
  node->atom = (Atom){.kind = ATOM_SYMBOL, .id = algebra->atom_count++, .symbol = symbol};
  node->youngest = symbol;
  symbol->poly = poly_of_atom(algebra, &node->atom);
  return symbol;
}

const Poly *poly_int(Algebra *algebra, int64_t value) { return intern(algebra, NULL, 0, value); }

// ---- Taking apart ----

const Symbol *atom_youngest(const Atom *atom) { return atom_node(atom)->youngest; }

bool atom_uses(const Atom *atom, const Symbol *symbol) {
  if (atom->kind == ATOM_SYMBOL) return atom->symbol == symbol;
  return poly_uses(atom->left, symbol) || poly_uses(atom->right, symbol);
}

const Atom *poly_as_atom(const Poly *poly) {
  if (poly->count != 1 || poly->constant) return NULL;
  const Monomial *term = poly->monomials;
  return term->coefficient == 1 && term->degree == 1 ? term->atoms[0] : NULL;
}

const Poly *poly_term(const Poly *poly, int index) {
  assert(index >= 0 && index < poly->count);
  return intern(poly->algebra, &poly->monomials[index], 1, 0);
}

static bool term_has_atom(const Monomial *term, const Atom *atom) {
  for (int k = 0; k < term->degree; k++)
    if (term->atoms[k] == atom) return true;
  return false;
}

bool terms_have_atom(const Poly *poly, const Atom *atom) {
  for (int i = 0; i < poly->count; i++)
    if (term_has_atom(&poly->monomials[i], atom)) return true;
  return false;
}

bool terms_contain(const Poly *whole, const Poly *part) {
  int found = 0;
  for (int i = 0; i < whole->count && found < part->count; i++) {
    const Monomial *a = &whole->monomials[i], *b = &part->monomials[found];
    found += a->atoms == b->atoms && a->coefficient == b->coefficient;
  }
  return found == part->count;
}

// ---- Arithmetic ----
// Multiplying or dividing monomials by one product keeps their order, so nothing is ever sorted.

static void push_term(Algebra *algebra, Monomial term) {
  if (term.coefficient) LIST_PUSH(algebra->arena, &algebra->sum, term);
}

static const Poly *finish_sum(Algebra *algebra, int64_t constant, bool overflowed) {
  int count = algebra->sum.count;
  algebra->sum.count = 0;
  return overflowed ? algebra->overflow : intern(algebra, algebra->sum.items, count, constant);
}

// INT64_MIN counts as overflow too, so that every coefficient can be negated.
static bool add_product(int64_t *sum, int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(*sum, product, sum) ||
         *sum == INT64_MIN;
}

const Poly *terms_add(const Poly *a, int64_t factor, const Poly *b) {
  Algebra *algebra = a->algebra;
  if (b == algebra->zero) return a;
  if (a == algebra->overflow || b == algebra->overflow) return algebra->overflow;
  int64_t constant = a->constant;
  bool overflowed = add_product(&constant, factor, b->constant);
  for (int i = 0, j = 0; i < a->count || j < b->count;) {
    int order = i == a->count   ? -1
                : j == b->count ? 1
                                : compare_products(&a->monomials[i], &b->monomials[j]);
    Monomial term = order >= 0 ? a->monomials[i++] : b->monomials[j];
    if (order < 0) term.coefficient = 0;
    if (order <= 0)
      overflowed |= add_product(&term.coefficient, factor, b->monomials[j++].coefficient);
    push_term(algebra, term);
  }
  return finish_sum(algebra, constant, overflowed);
}

static const Atom **merge_products(Algebra *algebra, const Monomial *a, const Monomial *b) {
  const Atom *atoms[MAX_DEGREE];
  int degree = 0;
  for (int i = 0, j = 0; i < a->degree || j < b->degree;) {
    bool a_first = j == b->degree || (i < a->degree && compare_atoms(a->atoms[i], b->atoms[j]) > 0);
    atoms[degree++] = a_first ? a->atoms[i++] : b->atoms[j++];
  }
  return intern_product(algebra, atoms, degree);
}

static const Poly *times_term(const Poly *poly, const Monomial *by) {
  Algebra *algebra = poly->algebra;
  bool overflowed = false;
  for (int i = 0; i <= poly->count && !overflowed; i++) {
    Monomial from = i < poly->count ? poly->monomials[i] : (Monomial){poly->constant, 0, NULL};
    Monomial term = {0, from.degree + by->degree, by->atoms};
    overflowed = add_product(&term.coefficient, from.coefficient, by->coefficient) ||
                 term.degree > MAX_DEGREE;
    if (from.degree && !overflowed) term.atoms = merge_products(algebra, &from, by);
    push_term(algebra, term);
  }
  return finish_sum(algebra, 0, overflowed);
}

const Poly *terms_mul(const Poly *a, const Poly *b) {
  Algebra *algebra = a->algebra;
  if (a == algebra->zero || b == algebra->one) return a;
  if (b == algebra->zero || a == algebra->one) return b;
  if (a == algebra->overflow || b == algebra->overflow) return algebra->overflow;
  if (a->count < b->count) return terms_mul(b, a);
  const Poly *product = b->constant ? terms_add(algebra->zero, b->constant, a) : algebra->zero;
  for (int j = 0; j < b->count && product != algebra->overflow; j++) {
    const Poly *part = times_term(a, &b->monomials[j]);
    product = product == algebra->zero ? part : terms_add(product, 1, part);
  }
  return product;
}

// Adds term / by to the sum being built, or to its constant. Returns false if it does not divide.
static bool push_quotient(Algebra *algebra, const Monomial *term, const Monomial *by,
                          int64_t *constant) {
  if (int_floor_mod(term->coefficient, by->coefficient)) return false;
  const Atom *atoms[MAX_DEGREE];
  int degree = 0, matched = 0;
  for (int k = 0; k < term->degree; k++) {
    if (matched < by->degree && term->atoms[k] == by->atoms[matched])
      matched++;
    else
      atoms[degree++] = term->atoms[k];
  }
  if (matched < by->degree) return false;
  int64_t coefficient = int_floor_div(term->coefficient, by->coefficient);
  if (!degree)
    *constant = coefficient;
  else
    push_term(algebra, (Monomial){coefficient, degree, intern_product(algebra, atoms, degree)});
  return true;
}

const Poly *terms_divide(const Poly *a, const Poly *b) {
  Algebra *algebra = a->algebra;
  if (b->count + (b->constant != 0) != 1 || a->constant == INT64_MIN) return NULL;
  if (a == algebra->overflow || b == algebra->overflow) return NULL;
  Monomial by = b->count ? b->monomials[0] : (Monomial){b->constant, 0, NULL};
  int64_t constant = 0;
  bool divides =
      !a->constant || push_quotient(algebra, &(Monomial){a->constant, 0, NULL}, &by, &constant);
  for (int i = 0; i < a->count && divides; i++)
    divides = push_quotient(algebra, &a->monomials[i], &by, &constant);
  const Poly *quotient = finish_sum(algebra, constant, !divides);
  return divides ? quotient : NULL;
}

Factored terms_factor(const Poly *poly, const Atom *atom) {
  Algebra *algebra = poly->algebra;
  const Monomial by = {1, 1, &atom};
  int64_t constant = 0;
  for (int i = 0; i < poly->count; i++)
    if (term_has_atom(&poly->monomials[i], atom))
      push_quotient(algebra, &poly->monomials[i], &by, &constant);
  const Poly *factor = finish_sum(algebra, constant, false);
  for (int i = 0; i < poly->count; i++)
    if (!term_has_atom(&poly->monomials[i], atom)) push_term(algebra, poly->monomials[i]);
  return (Factored){factor, finish_sum(algebra, poly->constant, false)};
}
