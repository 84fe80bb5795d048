// Writes a Poly in the language's syntax, and chooses the order in which people would write its
// parts: the coarsest first, what is subtracted last, and an index before its stride.
#include "base/text.h"

#include <inttypes.h>
#include <math.h>

#include "ir/poly/internal.h"

// Compound atoms lead, so that `t // 8 * 4` needs no parentheses.
static int factor_rank(Algebra *algebra, const Atom *atom) {
  const Poly *value = poly_of_atom(algebra, atom);
  int rank = !poly_is_host(value) ? 0 : poly_is_int(value, NULL) ? 4 : 2;
  return rank + (atom->kind == ATOM_SYMBOL);
}

static bool factor_precedes(Algebra *algebra, const Atom *a, const Atom *b) {
  return factor_rank(algebra, a) <= factor_rank(algebra, b);
}

static Monomial with_factors_in_order(Algebra *algebra, Monomial term) {
  const Atom **atoms = NEW_ARRAY(algebra->arena, const Atom *, term.degree);
  for (int k = 0; k < term.degree; k++) {
    int at = k;
    for (; at && factor_precedes(algebra, term.atoms[k], atoms[at - 1]); at--)
      atoms[at] = atoms[at - 1];
    atoms[at] = term.atoms[k];
  }
  term.atoms = atoms;
  return term;
}

// Terms are written in falling order of this: how far each can reach, with numbers last of all.
static double term_weight(Algebra *algebra, const Monomial *term) {
  const double unbounded = 1e12, tier = 1e100;
  double reach = fabs((double)term->coefficient);
  bool varies = false, is_number = true;
  for (int k = 0; k < term->degree; k++) {
    const Poly *value = poly_of_atom(algebra, term->atoms[k]);
    reach *= fmin(fmax((double)poly_interval(value).high, 1), unbounded);
    is_number &= poly_is_int(value, NULL);
    varies |= !poly_is_host(value);
  }
  if (!varies) reach = is_number ? 1 / unbounded : term->degree / sqrt(unbounded);
  return term->coefficient < 0 ? fmin(reach, tier) / tier / tier : reach;
}

const Monomial *poly_reading_order(const Poly *poly) {
  Algebra *algebra = poly->algebra;
  Monomial *terms = NEW_ARRAY(algebra->arena, Monomial, poly->count);
  double *weights = NEW_ARRAY(algebra->arena, double, poly->count);
  for (int i = 0; i < poly->count; i++) {
    double weight = term_weight(algebra, &poly->monomials[i]);
    int at = i;
    for (; at && weights[at - 1] <= weight; at--) {
      terms[at] = terms[at - 1];
      weights[at] = weights[at - 1];
    }
    terms[at] = with_factors_in_order(algebra, poly->monomials[i]);
    weights[at] = weight;
  }
  return terms;
}

static void add_poly(Text *out, const Poly *poly);

static void add_operand(Text *out, const Poly *poly, bool is_bare) {
  text_add(out, is_bare ? "" : "(");
  add_poly(out, poly);
  text_add(out, is_bare ? "" : ")");
}

static bool is_primary(const Poly *poly) {
  const Atom *atom = poly_as_atom(poly);
  if (atom) return atom->kind != ATOM_DIV && atom->kind != ATOM_MOD;
  return !poly->count && poly->constant >= 0;
}

static void add_atom(Text *out, const Atom *atom, bool is_first) {
  switch (atom->kind) {
  case ATOM_SYMBOL: text_add(out, atom->symbol->name ? atom->symbol->name : "?"); break;
  case ATOM_DIV:
  case ATOM_MOD:
    text_add(out, is_first ? "" : "(");
    add_operand(out, atom->left, atom->left->count + (atom->left->constant != 0) == 1);
    text_add(out, atom->kind == ATOM_DIV ? " // " : " % ");
    add_operand(out, atom->right, is_primary(atom->right));
    text_add(out, is_first ? "" : ")");
    break;
  case ATOM_MIN:
  case ATOM_MAX:
  case ATOM_XOR:
    text_add(out, atom->kind == ATOM_MIN ? "min(" : atom->kind == ATOM_MAX ? "max(" : "(");
    add_poly(out, atom->left);
    text_add(out, atom->kind == ATOM_XOR ? " ^ " : ", ");
    add_poly(out, atom->right);
    text_add(out, ")");
    break;
  }
}

static void add_poly(Text *out, const Poly *poly) {
  const Monomial *terms = poly_reading_order(poly);
  bool constant_leads = !poly->count || (terms->coefficient < 0 && poly->constant > 0);
  if (constant_leads) text_printf(out, "%" PRId64, poly->constant);
  for (int i = 0; i < poly->count; i++) {
    bool is_negative = terms[i].coefficient < 0, is_first = !i && !constant_leads;
    text_add(out, is_first ? (is_negative ? "-" : "") : is_negative ? " - " : " + ");
    for (int k = 0; k < terms[i].degree; k++) {
      text_add(out, k ? " * " : "");
      add_atom(out, terms[i].atoms[k], !k && !(is_first && is_negative));
    }
    int64_t size = is_negative ? -terms[i].coefficient : terms[i].coefficient;
    if (size != 1) text_printf(out, " * %" PRId64, size);
  }
  if (constant_leads || !poly->constant) return;
  uint64_t size = poly->constant < 0 ? 0 - (uint64_t)poly->constant : (uint64_t)poly->constant;
  text_printf(out, " %c %" PRIu64, poly->constant < 0 ? '-' : '+', size);
}

const char *poly_text(const Poly *poly) {
  Text out = {.arena = poly->algebra->arena};
  add_poly(&out, poly);
  return text_string(&out);
}
