#include "plan/analysis/edge.h"

#include <stdlib.h>

#include "plan/ir/task.h"

// A subscript that runs further than this past the ends mostly lies there, as a broadcast's does.
enum { WIDEST_HALO = 256 };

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

static const Poly *mirror_period(const Poly *size) {
  return poly_add_int(poly_mul_int(size, 2), -2);
}

static const Poly *mirrored(const Poly *subscript, const Poly *size) {
  const Poly *period = mirror_period(size), *phase = poly_mod(subscript, period);
  return poly_min(phase, poly_sub(period, phase));
}

// The x of min(x % period, period - x % period), or null. The algebra may have dropped the `%`.
static const Poly *unmirrored(const Poly *subscript, const Poly *size) {
  const Atom *atom = poly_as_atom(subscript);
  if (!atom || atom->kind != ATOM_MIN) return NULL;
  const Poly *period = mirror_period(size);
  if (poly_add(atom->left, atom->right) != period) return NULL;
  const Poly *phase = atom->left->constant < atom->right->constant ? atom->left : atom->right;
  const Poly *inner = unwrapped(atom->left, period);
  if (!inner) inner = unwrapped(atom->right, period);
  return inner ? inner : mirrored(phase, size) == subscript ? phase : NULL;
}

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

Edge edge_remove(const Poly **subscript, const Poly *size) {
  const Poly *inner = unwrapped(*subscript, size);
  Edge edge = inner ? EDGE_WRAP : EDGE_CLAMP;
  // A remainder of a merged index is no boundary, however short the index is.
  if (inner && poly_as_symbol(inner)) return EDGE_NONE;
  for (const Poly *next = *subscript; edge == EDGE_CLAMP && (next = unclamped(next, size));)
    inner = next;
  const Poly *reflected = edge == EDGE_CLAMP ? unmirrored(inner ? inner : *subscript, size) : NULL;
  if (reflected) {
    inner = reflected;
    edge = EDGE_MIRROR;
  }
  if (!inner || !is_affine(inner) || (edge != EDGE_CLAMP && !stays_near(inner, size)))
    return EDGE_NONE;
  *subscript = inner;
  return edge;
}

const Poly *edge_apply(Edge edge, const Poly *subscript, const Poly *size) {
  switch (edge) {
  case EDGE_WRAP: return poly_mod(subscript, size);
  case EDGE_CLAMP:
    return poly_min(poly_max(subscript, poly_int(size->algebra, 0)), poly_add_int(size, -1));
  // The clamp changes nothing, but lets the algebra see that the result is in bounds.
  case EDGE_MIRROR: return edge_apply(EDGE_CLAMP, mirrored(subscript, size), size);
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
