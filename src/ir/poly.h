// The index algebra. Every size, subscript, stride and loop bound on the GPU path is a Poly: a
// polynomial with integer coefficients over symbols, floor divisions, moduli, minima and maxima.
//
// Polys are canonical and interned, so two are equal as expressions exactly when they are the same
// pointer. The constructors simplify by what symbols' ranges prove: `(8 * t + e) // 8` is `t` when
// e is in 0..7. Arithmetic is exact, not wrapping; whoever makes a Poly keeps it within 64 bits.
//
// A Poly stands for a value only where each symbol that it mentions lies within its ends. So `i` in
// 0..N-1 brings N >= 1 into every proof about a Poly that mentions `i`, and into no other.
#ifndef IR_POLY_H
#define IR_POLY_H

#include "base/table.h"
#include "ir/arguments.h"

typedef struct Algebra Algebra;
typedef struct Poly Poly;
typedef LIST(const Poly *) PolyList;

typedef enum {
  // The host knows these before it launches a kernel.
  SYMBOL_VAR,     // a size, an integer scalar parameter, or the variable of a loop on the host
  SYMBOL_DERIVED, // a size expression that is no polynomial, such as i64(N * 0.29)
  SYMBOL_STRIDE,  // of a signature array, in elements
  SYMBOL_ADDRESS, // of a signature array, in bytes; only its alignment is ever asked about
  // A number with a name, such as a tile size: proofs see `definition`, and code shows the name.
  SYMBOL_CONSTANT,
  // These vary within a kernel.
  SYMBOL_INDEX, // an index of the Plan; lowering replaces it by coordinates
  SYMBOL_LOCAL, // a kernel's own integer: a loop counter, threadIdx.x, a named subexpression
} SymbolKind;

typedef struct {
  SymbolKind kind;
  const char *name;
  // Inclusive ends, in older symbols; null where unknown. The planner tightens those of host
  // symbols, and raises `multiple_of`, through symbol_narrow() as it learns the class of sizes.
  const Poly *low, *high;
  int64_t multiple_of; // 0 or 1 if nothing is known
  // A number that it never exceeds, or 0. Where `high` is a product of sizes, finding one from it
  // takes a long proof, which may give up.
  int64_t ceiling;
  // What the symbol stands for, if that is a Poly. Proofs use the ends where they are given, and
  // look through to the definition too.
  const Poly *definition;
  const Var *var;     // SYMBOL_VAR
  const Expr *expr;   // SYMBOL_DERIVED
  const Array *array; // SYMBOL_STRIDE, SYMBOL_ADDRESS
  int axis;           // SYMBOL_STRIDE
  // Set by symbol_create().
  int id;           // rises with age
  const Poly *poly; // the symbol alone
} Symbol;
typedef LIST(const Symbol *) SymbolList;

// Division and modulus are the language's `//` and `%`. ATOM_XOR, of two values that are not
// negative, is for swizzles.
typedef enum { ATOM_SYMBOL, ATOM_DIV, ATOM_MOD, ATOM_MIN, ATOM_MAX, ATOM_XOR } AtomKind;

typedef struct {
  AtomKind kind;
  int id;
  const Symbol *symbol;
  const Poly *left, *right;
} Atom;

typedef struct {
  int64_t coefficient; // never 0
  int degree;          // at least 1
  const Atom **atoms;
} Monomial;

struct Poly {
  Algebra *algebra;
  int id;
  int count;
  const Monomial *monomials;
  int64_t constant;
  int length;         // how many atoms it takes to write out, nested ones included
  SymbolList symbols; // those it mentions, inside atoms too, oldest first; definitions stay shut
};

// ---- Making ----

Algebra *algebra_create(Arena *arena);
Arena *algebra_arena(const Algebra *algebra);

const Symbol *symbol_create(Algebra *algebra, Symbol description);
// Records more about a host symbol. Null, null and 1 each add nothing.
void symbol_narrow(const Symbol *symbol, const Poly *low, const Poly *high, int64_t multiple_of);
// Takes that back: the symbol is again as it was when `earlier` was copied from it.
void symbol_restore(const Symbol *earlier);
bool symbol_is_host(const Symbol *symbol); // constants included

const Poly *poly_int(Algebra *algebra, int64_t value);
const Poly *poly_add(const Poly *a, const Poly *b);
const Poly *poly_sub(const Poly *a, const Poly *b);
const Poly *poly_mul(const Poly *a, const Poly *b);
const Poly *poly_div(const Poly *a, const Poly *b);
const Poly *poly_mod(const Poly *a, const Poly *b);
const Poly *poly_ceil_div(const Poly *a, const Poly *b); // b > 0
const Poly *poly_min(const Poly *a, const Poly *b);
const Poly *poly_max(const Poly *a, const Poly *b);
const Poly *poly_xor(const Poly *a, const Poly *b);

const Poly *poly_add_int(const Poly *a, int64_t b);
const Poly *poly_mul_int(const Poly *a, int64_t b);
const Poly *poly_div_int(const Poly *a, int64_t b);
const Poly *poly_mod_int(const Poly *a, int64_t b);
const Poly *poly_ceil_div_int(const Poly *a, int64_t b);

// Replaces symbols all at once. `replacements` maps a Symbol, by pointer, to a Poly.
const Poly *poly_substitute(const Poly *poly, const Table *replacements);
const Poly *poly_replace(const Poly *poly, const Symbol *symbol, const Poly *value);
// Replaces every symbol that has a definition, until none is left.
const Poly *poly_expand(const Poly *poly);
// Replaces only the named constants, so that equal values written with different names compare
// equal.
const Poly *poly_plain(const Poly *poly);
// Splits `(i + di) // 4` into `i // 4 + di // 4` where i is a multiple of 4, and likewise for `%`.
const Poly *poly_split_divisions(const Poly *index);
// One of the Poly's terms, without its constant.
const Poly *poly_term(const Poly *poly, int index);

// ---- Asking ----

// True for a number, named constants included. `value` may be null.
bool poly_is_int(const Poly *poly, int64_t *value);
bool poly_equals_int(const Poly *poly, int64_t value);
// True if a coefficient outgrew 64 bits, or the terms grew too many, on the way to this Poly.
// Nothing is proved of it, and it evaluates to INT64_MAX.
bool poly_overflowed(const Poly *poly);
const Symbol *poly_as_symbol(const Poly *poly); // null unless it is one symbol alone
const Atom *poly_as_atom(const Poly *poly);     // null unless it is one atom alone
bool poly_uses(const Poly *poly, const Symbol *symbol);
bool poly_uses_any(const Poly *poly, const SymbolList *symbols);
bool poly_is_host(const Poly *poly); // the host can evaluate it

// If poly = coefficient * symbol + rest, with the symbol in neither, returns the coefficient (which
// may be 0). Returns null if the symbol is squared or stands inside an atom.
const Poly *poly_coefficient(const Poly *poly, const Symbol *symbol);

// ---- Proving ----
// `facts` are Polys known not to be negative, or null. False means "not proved".

bool poly_proves_not_negative(const Poly *poly, const PolyList *facts);
bool poly_proves_less(const Poly *a, const Poly *b, const PolyList *facts);
bool poly_proves_at_most(const Poly *a, const Poly *b, const PolyList *facts);
// Proves that `goal` is not negative wherever `witness`, which may be null, has a value too.
bool poly_proves_beside(const Poly *goal, const Poly *witness, const PolyList *facts);

// The test x < y, and one that always has the same answer, in fewer terms if possible.
typedef struct {
  const Poly *x, *y;
} PolyLess;
PolyLess poly_simplify_less(PolyLess less);

// The largest power of two, up to `limit`, that provably divides it.
int64_t poly_alignment(const Poly *poly, int64_t limit);

// Bounds on a Poly as the given symbols run through their ranges, in terms of the other symbols.
// An end is null where none was found. `is_exact` says that both ends are reached, provided that
// no range is empty.
typedef struct {
  const Poly *low, *high;
  bool is_exact;
} PolyBounds;
PolyBounds poly_bounds(const Poly *poly, const SymbolList *varying);

// Numbers that enclose it, saturating at the ends of int64_t.
typedef struct {
  int64_t low, high;
} Interval;
Interval interval_hull(Interval a, Interval b); // the least that holds both
Interval poly_interval(const Poly *poly);
// Whether those leave it one value, as they do a size that the class fixes. `value` may be null.
bool poly_is_known(const Poly *poly, int64_t *value);

// ---- Evaluating ----
// These allocate nothing and change no Poly, so many threads may use one Algebra for them.

// Saturates where it would overflow. `value_of` is asked for each symbol with no definition.
int64_t poly_evaluate_with(const Poly *poly, int64_t (*value_of)(const Symbol *, void *context),
                           void *context);
// What a compound atom gives for these operands.
int64_t atom_value(AtomKind kind, int64_t left, int64_t right);
// For a Poly that the host can evaluate.
int64_t poly_evaluate(const Poly *poly, const Arguments *arguments);

// ---- Writing ----

// poly = inner * factor + rest, where the factor is the size, or sum of sizes, that its terms most
// usefully share. If there is none, `inner` and `factor` are null.
typedef struct {
  const Poly *inner, *factor, *rest;
  bool only_groups; // no term of the product cancels against one of the rest
} Horner;
Horner poly_horner(const Poly *poly);

// The Poly's monomials, and the atoms of each, in the order that people would write them.
const Monomial *poly_reading_order(const Poly *poly);

// In the language's syntax, for messages and dumps.
const char *poly_text(const Poly *poly);

#endif
