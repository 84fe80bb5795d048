// Polys in CUDA. An index is computed in int wherever no part of it can overflow, and otherwise
// widened as late as possible. Addresses come out in Horner's form, `(b * M + i) * K + k`.
//
// Host code tests the very conditions that symbols' ranges assume, so it may not rely on them: it
// computes in 64 bits, and knows only that sizes are not negative.
#include "codegen/cuda/printer.h"
#include "codegen/kernel/width.h"

// The compiler sees for itself that values made only of such small counters are not negative.
enum { SMALL_COUNTER = 1 << 16 };

typedef struct {
  bool is_narrow; // nothing in it overflows an int
  bool is_signed;
} Mode;

static bool is_wide(Code code) { return type_bytes(code.type) == 8; }

static Code as_signed(Printer *printer, Code code) {
  return code.type == TYPE_U32 ? code_as(printer->arena, code, TYPE_I32) : code;
}

static Code with_range(const Printer *printer, Code code, const Poly *poly) {
  if (!printer->kernel) return code;
  Interval range = poly_interval(poly);
  return code_within(code, (double)range.low, (double)range.high);
}

// Unsigned arithmetic is right only while nothing is negative.
static Code combine(Printer *printer, Code a, const char *symbol, Code b, bool is_narrow) {
  if (*symbol == '-' || a.low < 0 || b.low < 0) {
    a = as_signed(printer, a);
    b = as_signed(printer, b);
  }
  if (!is_narrow && !is_wide(a) && !is_wide(b)) {
    if (b.is_literal)
      b = code_as(printer->arena, b, TYPE_I64);
    else
      a = code_as(printer->arena, a, TYPE_I64);
  }
  bool stays_positive = *symbol != '-' && a.low >= 0 && b.low >= 0;
  Code code = code_binary(printer->arena, a, symbol, b);
  if (code.type == TYPE_U32) code.high = code.high < INT32_MAX ? code.high : INT32_MAX;
  return stays_positive ? code_within(code, 0, code.high) : code;
}

static bool is_narrow(const Printer *printer, const Poly *poly, bool is_small) {
  if (!printer->kernel) return poly_is_int(poly, NULL) && index_computes_in_int(poly, NULL, false);
  return poly_as_symbol(poly) || index_computes_in_int(poly, printer->facts, is_small);
}

// ---- Atoms ----

static bool is_visibly_not_negative(const Poly *poly) {
  const SymbolList *symbols = &poly_expand(poly)->symbols;
  bool is_counters = poly_interval(poly_expand(poly)).low >= 0;
  for (int i = 0; i < symbols->count; i++)
    is_counters &= poly_interval(symbols->items[i]->poly).high < SMALL_COUNTER;
  return is_counters || poly_is_host(poly);
}

static const Parameter *find_divisor(const Printer *printer, const Atom *atom) {
  const Poly *divisor = printer->kernel ? index_host_divisor(atom, printer->facts) : NULL;
  for (int i = 0; divisor && i < printer->kernel->parameters.count; i++) {
    const Parameter *parameter = &printer->kernel->parameters.items[i];
    if (parameter->argument.kind == ARGUMENT_DIVISOR && parameter->argument.divisor == divisor)
      return parameter;
  }
  return NULL;
}

// Signed division must allow for a negative numerator, unless the compiler can see there is none.
static Code plain_division(Printer *printer, const Atom *atom, Code a, Code d) {
  Arena *arena = printer->arena;
  const char *symbol = atom->kind == ATOM_DIV ? "/" : "%";
  bool fits = (!is_wide(a) || index_fits_int(atom->left, printer->facts)) &&
              (!is_wide(d) || index_fits_int(atom->right, printer->facts));
  if (!fits) {
    a.low = -1; // A shift is quicker, if the divisor allows one.
    Code shifted = code_apply(arena, atom->kind == ATOM_DIV ? OP_FLOOR_DIV : OP_MOD, TYPE_I64,
                              (Code[]){as_signed(printer, a), as_signed(printer, d)}, false);
    a.low = 0;
    return shifted.binding == BINDS_PRIMARY ? code_binary(arena, a, symbol, d) : shifted;
  }
  if (is_wide(a)) a = code_as(arena, a, TYPE_U32);
  if (is_wide(d)) d = code_as(arena, d, TYPE_U32);
  if (a.type != TYPE_U32 && d.type != TYPE_U32 && !is_visibly_not_negative(atom->left)) {
    if (d.is_literal)
      d = code_as(arena, d, TYPE_U32);
    else
      a = code_as(arena, a, TYPE_U32);
  }
  return code_within(code_binary(arena, a, symbol, d), 0, INT32_MAX);
}

static Code division_code(Printer *printer, const Atom *atom) {
  Arena *arena = printer->arena;
  bool is_quotient = atom->kind == ATOM_DIV;
  Code a = cuda_index(printer, atom->left, INDEX_NATURAL);
  const Parameter *divisor = find_divisor(printer, atom);
  if (divisor) {
    Code code = code_binary(arena, a, is_quotient ? "/" : "%", printer_code(printer, divisor));
    code.type = TYPE_I32;
    return code_within(code, 0, INT32_MAX);
  }
  Code d = cuda_index(printer, atom->right, INDEX_NATURAL);
  if (printer->kernel && index_wraps_once(atom, printer->facts))
    return code_within(code_call(arena, TYPE_I32, "hd_wrap", (Code[]){a, d}, 2), 0, INT32_MAX);
  if (printer->kernel && poly_proves_not_negative(atom->left, printer->facts) &&
      poly_proves_beside(poly_add_int(atom->right, -1), atom->left, printer->facts))
    return plain_division(printer, atom, a, d);
  return code_apply(arena, is_quotient ? OP_FLOOR_DIV : OP_MOD, TYPE_I64,
                    (Code[]){as_signed(printer, a), as_signed(printer, d)}, !printer->kernel);
}

static Code atom_code(Printer *printer, const Atom *atom) {
  switch (atom->kind) {
  case ATOM_SYMBOL:
    if (!printer->kernel) return cuda_host_symbol(printer, atom->symbol);
    return with_range(printer, printer_code(printer, atom->symbol), atom->symbol->poly);
  case ATOM_DIV:
  case ATOM_MOD: return division_code(printer, atom);
  case ATOM_XOR: {
    Code a = cuda_index(printer, atom->left, INDEX_NATURAL);
    Code b = cuda_index(printer, atom->right, INDEX_NATURAL);
    return code_within(code_binary(printer->arena, a, "^", b), 0,
                       is_wide(a) || is_wide(b) ? (double)INT64_MAX : INT32_MAX);
  }
  case ATOM_MIN:
  case ATOM_MAX: break;
  }
  Code operands[] = {cuda_index(printer, atom->left, INDEX_SIGNED),
                     cuda_index(printer, atom->right, INDEX_SIGNED)};
  return code_apply(printer->arena, atom->kind == ATOM_MIN ? OP_MIN : OP_MAX, TYPE_I64, operands,
                    !printer->kernel);
}

// ---- Sums of products ----

// The term without its sign.
static Code term_code(Printer *printer, const Monomial *term, Mode mode) {
  Code product = {0};
  int64_t size = term->coefficient < 0 ? -term->coefficient : term->coefficient;
  for (int k = 0; k < term->degree + (size != 1); k++) {
    Code factor =
        k < term->degree ? atom_code(printer, term->atoms[k]) : code_integer(printer->arena, size);
    if (mode.is_signed) factor = as_signed(printer, factor);
    bool fits = mode.is_narrow || (k && code_fits(-1, product.high * factor.high, TYPE_I32) &&
                                   product.low >= 0 && factor.low >= 0);
    product = k ? combine(printer, product, "*", factor, fits) : factor;
  }
  return product;
}

static Code add_part(Printer *printer, Code sum, bool is_negative, Code part, Mode mode) {
  if (sum.text) return combine(printer, sum, is_negative ? "-" : "+", part, mode.is_narrow);
  if (!is_negative) return part;
  return code_unary(printer->arena, "-",
                    mode.is_narrow ? as_signed(printer, part)
                                   : code_as(printer->arena, part, TYPE_I64));
}

static Code sum_code(Printer *printer, const Poly *poly, Mode mode) {
  Code sum = {0};
  Horner nested = printer->kernel ? poly_horner(poly) : (Horner){.rest = poly};
  if (nested.factor) {
    Mode inner_mode = {mode.is_narrow || is_narrow(printer, nested.inner, false), mode.is_signed};
    Mode factor_mode = {mode.is_narrow || is_narrow(printer, nested.factor, false), true};
    Code inner = with_range(printer, sum_code(printer, nested.inner, inner_mode), nested.inner);
    Code factor = with_range(printer, sum_code(printer, nested.factor, factor_mode), nested.factor);
    sum = combine(printer, inner, "*", factor, mode.is_narrow);
    poly = nested.rest;
  }
  const Monomial *terms = poly_reading_order(poly);
  int64_t constant = poly->constant;
  if (!sum.text && (!poly->count || (terms->coefficient < 0 && constant > 0))) {
    sum = code_integer(printer->arena, constant);
    constant = 0;
  }
  for (int i = 0; i < poly->count; i++)
    sum =
        add_part(printer, sum, terms[i].coefficient < 0, term_code(printer, &terms[i], mode), mode);
  if (!constant) return sum;
  bool is_taken = constant < 0 && constant != INT64_MIN;
  return add_part(printer, sum, is_taken,
                  code_integer(printer->arena, is_taken ? -constant : constant), mode);
}

Code cuda_index(Printer *printer, const Poly *index, IndexUse use) {
  if (!index->count || poly_overflowed(index))
    return code_integer(printer->arena, index->count ? INT64_MAX : index->constant);
  Mode mode = {is_narrow(printer, index, use == INDEX_SMALL), use != INDEX_NATURAL};
  return with_range(printer, sum_code(printer, index, mode), index);
}
