// What the files of the index algebra share: the Algebra itself, the caches behind each Poly, and
// arithmetic that simplifies nothing.
//
// Atoms are ordered by their youngest symbol and then by their structure, never by when they were
// made, so a Poly's form does not depend on what was asked before. A monomial lists its atoms, and
// a Poly its monomials, greatest first. So a Poly's first atom lies inside none of its others.
#ifndef IR_POLY_INTERNAL_H
#define IR_POLY_INTERNAL_H

#include "base/integer.h"
#include "ir/poly.h"

struct Algebra {
  Arena *arena;
  const Poly **polys; // interned: a hash table, at most half full, that is probed in order
  size_t poly_capacity;
  Table atoms, products;     // interned
  Table results;             // of simplifying constructors
  Table fact_sets, verdicts; // of the prover
  int symbol_count, atom_count, poly_count;
  int epoch; // rises when a symbol is narrowed or restored, which outdates every cached answer
  int proof_depth; // proofs make Polys, whose constructors start proofs
  const Poly *zero, *one, *overflow;
  LIST(Monomial) sum; // working space
};

// The points of samples.c at which a Poly is negative, and those at which it is not.
typedef uint16_t SampleMask;
typedef struct {
  SampleMask negative, not_negative;
} SampleSigns;
typedef struct Samples Samples;

// Answers about a Poly. Each is null, or zero, until it is first asked for.
typedef struct {
  int epoch;
  bool has_interval, has_divisor, has_signs, has_consequences, has_implied;
  SampleSigns signs;
  const Samples *samples; // of an atom
  const Horner *horner;
  Interval interval;
  int64_t divisor;
  const Poly *plain, *expanded, *recombined;
  PolyList consequences; // of its not being negative
  PolyList implied;      // by its symbols' having values
} PolyCache;

PolyCache *poly_cache(const Poly *poly);

// ---- terms.c ----

int poly_compare(const Poly *a, const Poly *b);
const Poly *poly_of_atom(Algebra *algebra, const Atom *atom);
const Poly *poly_compound(AtomKind kind, const Poly *left, const Poly *right);
const Symbol *atom_youngest(const Atom *atom);
bool atom_uses(const Atom *atom, const Symbol *symbol);

// a + factor * b, and a * b, as mere polynomials in their atoms.
const Poly *terms_add(const Poly *a, int64_t factor, const Poly *b);
const Poly *terms_mul(const Poly *a, const Poly *b);
// a / b, if b is one term that divides every term of a. Otherwise null.
const Poly *terms_divide(const Poly *a, const Poly *b);
// Whether every monomial of `part` is in `whole`, with the same coefficient.
bool terms_contain(const Poly *whole, const Poly *part);

// poly = factor * atom + rest. The atom is in no term of the rest, but stays in `factor` if
// squared.
typedef struct {
  const Poly *factor, *rest;
} Factored;
Factored terms_factor(const Poly *poly, const Atom *atom);
bool terms_have_atom(const Poly *poly, const Atom *atom);

// ---- divide.c ----

// a = quotient * divisor + remainder, taking out the terms that are plainly multiples.
typedef struct {
  const Poly *quotient, *remainder;
} Division;
Division poly_take_multiples(const Poly *a, const Poly *divisor);

// Rewrites x // d * d + x % d, wherever it is among the terms, as x.
const Poly *poly_recombine(const Poly *poly);

// ---- build.c ----

const Poly *poly_apply(AtomKind kind, const Poly *a, const Poly *b);
const Poly *simplify_div(const Poly *a, const Poly *d);
const Poly *simplify_mod(const Poly *a, const Poly *d);

// ---- range.c ----

// The greatest number known to divide it: 0 for the Poly 0. The second ignores its constant.
int64_t poly_divisor(const Poly *poly);
int64_t terms_divisor(const Poly *poly);

// ---- samples.c ----

SampleSigns poly_sample_signs(const Poly *poly);

// ---- facts.c and prove.c ----

// One bit of a word stands for each. Real kernels have a dozen at most.
enum { MAX_FACTS = 64 };

// Expanded Polys that are not negative.
typedef struct {
  const Poly *items[MAX_FACTS];
  int count;
} FactSet;

void facts_add_given(FactSet *facts, const Poly *fact);
void facts_add_implied(FactSet *facts, const Poly *mentioned);
// The simplest Poly that is not negative exactly when this one is not.
const Poly *fact_tighten(const Poly *poly);

#endif
