#include "plan/analysis/edge.h"

#include <stdlib.h>

#include "plan/ir/task.h"

// The operand of max(x, 0) or min(x, size - 1), or null.
static const Poly *unclamped(const Poly *subscript, const Poly *size) {
  const Atom *atom = poly_as_atom(subscript);
  if (!atom || (atom->kind != ATOM_MIN && atom->kind != ATOM_MAX)) return NULL;
  const Poly *end = atom->kind == ATOM_MIN ? poly_add_int(size, -1) : poly_int(size->algebra, 0);
  return atom->right == end ? atom->left : atom->left == end ? atom->right : NULL;
}

// People write `(i + N - 1) % N`, and the algebra makes that of `(i - 1) % N` if N is a number.
static const Poly *unwrapped(const Poly *subscript, const Poly *size) {
  const Atom *atom = poly_as_atom(subscript);
  if (!atom || atom->kind != ATOM_MOD || atom->right != size) return NULL;
  const Poly *lower = poly_sub(atom->left, size);
  if (lower->count != atom->left->count)
    return lower->count < atom->left->count ? lower : atom->left;
  return llabs(lower->constant) < llabs(atom->left->constant) ? lower : atom->left;
}

static const Poly *without_clamps(const Poly *subscript, const Poly *size) {
  for (const Poly *inner; (inner = unclamped(subscript, size));) subscript = inner;
  return subscript;
}

// ---- Mirrors ----

static const Poly *mirror_period(const Poly *size) {
  return poly_add_int(poly_mul_int(size, 2), -2);
}

static bool is_atom(const Poly *poly, AtomKind kind) {
  return poly_as_atom(poly) && poly_as_atom(poly)->kind == kind;
}

// Of `i - 1` and `1 - i`, the first.
static bool rises(const Poly *poly) {
  for (int i = 0; i < poly->count; i++)
    if (!poly_is_host(poly_term(poly, i))) return poly->monomials[i].coefficient > 0;
  return false;
}

// The x of min(x, period - x), or null.
static const Poly *unfolded(const Poly *subscript, const Poly *size) {
  const Atom *atom = poly_as_atom(subscript);
  if (!is_atom(subscript, ATOM_MIN) || poly_add(atom->left, atom->right) != mirror_period(size))
    return NULL;
  return rises(atom->left) ? atom->left : atom->right;
}

// The x of min(abs(x), period - abs(x)), or null. The algebra drops what it finds needless.
static const Poly *unmirrored(const Poly *subscript, const Poly *size) {
  const Poly *distance = unfolded(subscript, size), *magnitude = distance ? distance : subscript;
  const Atom *atom = poly_as_atom(magnitude);
  if (!is_atom(magnitude, ATOM_MAX) || !poly_equals_int(poly_add(atom->left, atom->right), 0))
    return distance && poly_proves_not_negative(distance, NULL) ? distance : NULL;
  if (!distance && !poly_proves_less(magnitude, size, NULL)) return NULL;
  return rises(atom->left) ? atom->left : atom->right;
}

const Poly *far_mirror_operand(const Poly *subscript, const Poly *size) {
  const Poly *phase = unfolded(without_clamps(subscript, size), size);
  return phase ? unwrapped(phase, mirror_period(size)) : NULL;
}

// The clamp keeps in bounds the points that are too far, and shows the algebra that all are.
static const Poly *mirrored(const Poly *subscript, const Poly *size) {
  const Poly *distance = poly_max(subscript, poly_mul_int(subscript, -1));
  return edge_apply(EDGE_CLAMP, poly_min(distance, poly_sub(mirror_period(size), distance)), size);
}

// ---- Any rule ----

static bool is_affine(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++)
    if (!symbol_is_host(poly->symbols.items[i]) && !poly_coefficient(poly, poly->symbols.items[i]))
      return false;
  return true;
}

static bool stays_near(const Poly *subscript, const Poly *size) {
  PolyBounds bounds = poly_host_bounds(subscript);
  return bounds.low && bounds.high &&
         poly_proves_at_most(poly_sub(bounds.high, bounds.low), poly_add_int(size, WIDEST_HALO),
                             NULL);
}

const Poly *wrap_halo(const Poly *subscript, const Poly *size) {
  const Poly *inner = unwrapped(subscript, size);
  if (!inner || !is_affine(inner) || poly_proves_not_negative(inner, NULL)) return NULL;
  PolyBounds bounds = poly_host_bounds(inner);
  return bounds.low && bounds.high ? poly_sub(poly_sub(bounds.high, bounds.low), size) : NULL;
}

static Edge find_edge(const Poly **subscript, const Poly *size) {
  const Poly *inner = unwrapped(*subscript, size);
  if (inner) {
    *subscript = inner;
    // A remainder of a merged index is no boundary, however short the index is.
    return !poly_as_symbol(inner) && is_affine(inner) && stays_near(inner, size) ? EDGE_WRAP
                                                                                 : EDGE_NONE;
  }
  inner = without_clamps(*subscript, size);
  const Poly *reflected = unmirrored(inner, size);
  Edge edge = reflected ? EDGE_MIRROR : inner != *subscript ? EDGE_CLAMP : EDGE_NONE;
  *subscript = reflected ? reflected : inner;
  return is_affine(*subscript) ? edge : EDGE_NONE;
}

Edge edge_remove(const Poly **subscript, const Poly *size) {
  const Poly *inner = *subscript;
  Edge edge = find_edge(&inner, size);
  if (edge) *subscript = inner;
  return edge;
}

const Poly *edge_apply(Edge edge, const Poly *subscript, const Poly *size) {
  switch (edge) {
  case EDGE_WRAP: return poly_mod(subscript, size);
  case EDGE_CLAMP:
    return poly_min(poly_max(subscript, poly_int(size->algebra, 0)), poly_add_int(size, -1));
  case EDGE_MIRROR: return mirrored(subscript, size);
  case EDGE_NONE: break;
  }
  return subscript;
}

const Term *read_without_edges(const Term *read) {
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < read->read.tensor->rank; d++) {
    subscripts[d] = read->read.subscripts[d];
    edge_remove(&subscripts[d], read->read.tensor->dims[d]);
  }
  return term_read(read->terms, read->read.tensor, subscripts);
}
