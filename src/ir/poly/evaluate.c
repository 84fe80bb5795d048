// A Poly's value at given values of its symbols.
#include <assert.h>

#include "ir/poly/internal.h"

typedef struct {
  int64_t (*value_of)(const Symbol *, void *context);
  void *context;
} Valuation;

static int64_t evaluate(const Poly *poly, const Valuation *valuation);

static int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? INT64_MIN : INT64_MAX;
}

static int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

int64_t atom_value(AtomKind kind, int64_t left, int64_t right) {
  switch (kind) {
  case ATOM_DIV: return right == -1 ? saturating_mul(left, right) : int_floor_div(left, right);
  case ATOM_MOD: return int_floor_mod(left, right);
  case ATOM_MIN: return int_min(left, right);
  case ATOM_MAX: return int_max(left, right);
  case ATOM_XOR:
  case ATOM_SYMBOL: break;
  }
  return left ^ right;
}

static int64_t evaluate_atom(const Atom *atom, const Valuation *valuation) {
  const Symbol *symbol = atom->symbol;
  if (!symbol)
    return atom_value(atom->kind, evaluate(atom->left, valuation),
                      evaluate(atom->right, valuation));
  return symbol->definition ? evaluate(symbol->definition, valuation)
                            : valuation->value_of(symbol, valuation->context);
}

static int64_t evaluate(const Poly *poly, const Valuation *valuation) {
  if (poly_overflowed(poly)) return INT64_MAX;
  int64_t sum = poly->constant;
  for (int i = 0; i < poly->count; i++) {
    const Monomial *term = &poly->monomials[i];
    int64_t product = term->coefficient;
    for (int k = 0; k < term->degree; k++)
      product = saturating_mul(product, evaluate_atom(term->atoms[k], valuation));
    sum = saturating_add(sum, product);
  }
  return sum;
}

int64_t poly_evaluate_with(const Poly *poly, int64_t (*value_of)(const Symbol *, void *context),
                           void *context) {
  return evaluate(poly, &(Valuation){value_of, context});
}

static int64_t host_value(const Symbol *symbol, void *context) {
  const Arguments *arguments = context;
  switch (symbol->kind) {
  case SYMBOL_VAR: return arguments->vars[symbol->var->id].i;
  case SYMBOL_DERIVED: return expr_evaluate(symbol->expr, arguments->vars).i;
  case SYMBOL_STRIDE: return arguments->views[symbol->array->id].strides[symbol->axis];
  case SYMBOL_ADDRESS: return (int64_t)(uintptr_t)arguments->views[symbol->array->id].data;
  case SYMBOL_CONSTANT:
  case SYMBOL_INDEX:
  case SYMBOL_LOCAL: break;
  }
  assert(false && "the host was asked for a symbol that it does not know");
  return 0;
}

int64_t poly_evaluate(const Poly *poly, const Arguments *arguments) {
  return poly_evaluate_with(poly, host_value, (void *)arguments);
}
