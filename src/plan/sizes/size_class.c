#include "plan/sizes/size_class.h"

#include <math.h>

#include "base/integer.h"
#include "plan/ir/term.h"

// What a quantity with no bound is taken to be, such as a range that is read from an array.
enum { UNKNOWN_ESTIMATE = 256 };

static bool symbol_is_steady(const Symbol *symbol) {
  return symbol_is_host(symbol) && !(symbol->var && symbol->var->kind == VAR_LOOP);
}

bool poly_is_steady(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++)
    if (!symbol_is_steady(poly->symbols.items[i])) return false;
  return true;
}

static void add_unsteady(Arena *arena, const Poly *poly, SymbolList *symbols) {
  for (int i = 0; poly && i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol_is_steady(symbol) || LIST_HAS(symbols, symbol)) continue;
    LIST_PUSH(arena, symbols, symbol);
    add_unsteady(arena, symbol->low, symbols);
    add_unsteady(arena, symbol->high, symbols);
  }
}

PolyBounds poly_steady_bounds(const Poly *poly) {
  if (poly_is_steady(poly)) return (PolyBounds){poly, poly, true};
  SymbolList varying = {0};
  add_unsteady(algebra_arena(poly->algebra), poly, &varying);
  return poly_bounds(poly, &varying);
}

static int find_condition(const SizeClass *class, const Condition *condition) {
  for (int i = 0; i < class->conditions.count; i++) {
    const Condition *known = &class->conditions.items[i];
    if (known->kind == condition->kind && known->value == condition->value &&
        known->low == condition->low && known->high == condition->high &&
        known->divisor == condition->divisor)
      return i;
  }
  return class->conditions.count;
}

static bool record(SizeClass *class, Condition condition) {
  if (poly_is_int(condition.value, NULL)) return condition.holds;
  Arena *arena = algebra_arena(class->algebra);
  int place = find_condition(class, &condition);
  bool is_new = place == class->conditions.count;
  if (is_new) LIST_PUSH(arena, &class->conditions, condition);
  Condition *known = &class->conditions.items[place];
  if (condition.is_required && (is_new || !known->is_required))
    LIST_PUSH(arena, &class->required, place);
  known->is_required |= condition.is_required;
  return known->holds;
}

static bool ask_within(SizeClass *class, const Poly *value, int64_t low, int64_t high,
                       bool is_requirement) {
  int64_t actual = poly_evaluate(value, class->arguments);
  bool holds = low <= actual && actual <= high;
  return record(class, (Condition){CONDITION_WITHIN, value, low, high, .holds = holds,
                                   .is_required = holds && is_requirement});
}

// ---- Rolling back ----

static void narrow(SizeClass *class, const Symbol *symbol, const Poly *low, const Poly *high,
                   int64_t multiple_of) {
  LIST_PUSH(algebra_arena(class->algebra), &class->unnarrowed, *symbol);
  symbol_narrow(symbol, low, high, multiple_of);
}

ClassCheckpoint class_checkpoint(const SizeClass *class) {
  return (ClassCheckpoint){class->facts.count, class->unnarrowed.count, class->required.count};
}

void class_roll_back(SizeClass *class, ClassCheckpoint checkpoint) {
  class->facts.count = checkpoint.facts;
  while (class->unnarrowed.count > checkpoint.unnarrowed)
    symbol_restore(&class->unnarrowed.items[--class->unnarrowed.count]);
  while (class->required.count > checkpoint.required)
    class->conditions.items[class->required.items[--class->required.count]].is_required = false;
}

// ---- Questions about speed ----

static const Poly *greatest(const SizeClass *class, const Poly *value) {
  value = poly_steady_bounds(value).high;
  return value && class->rounded ? poly_substitute(value, class->rounded) : value;
}

static int64_t round_up(SizeClass *class, const Poly *value, int steps_in_doubling) {
  value = greatest(class, value);
  if (!value) return UNKNOWN_ESTIMATE;
  int64_t actual = int_clamp(poly_evaluate(value, class->arguments), 0, INT64_MAX / 2);
  int64_t step = int_max(int_ceil_power_of_two(actual) / 2 / steps_in_doubling, 1);
  int64_t estimate = int_round_up(actual, step);
  ask_within(class, value, estimate ? estimate - step + 1 : INT64_MIN,
             estimate > INT64_MAX / 2 ? INT64_MAX : estimate, false);
  return estimate;
}

int64_t class_estimate(SizeClass *class, const Poly *value) { return round_up(class, value, 4); }
int64_t class_magnitude(SizeClass *class, const Poly *value) { return round_up(class, value, 1); }

bool class_at_most(SizeClass *class, const Poly *value, int64_t limit) {
  value = greatest(class, value);
  return value ? ask_within(class, value, INT64_MIN, limit, false) : UNKNOWN_ESTIMATE <= limit;
}

int64_t class_covering_power(SizeClass *class, const Poly *value, int64_t most) {
  int64_t power = int_floor_power_of_two(most);
  while (power > 1 && class_at_most(class, value, power / 2)) power /= 2;
  return power;
}

bool class_equals(SizeClass *class, const Poly *a, const Poly *b) {
  return ask_within(class, poly_sub(a, b), 0, 0, false);
}

void class_tell_apart(SizeClass *class, const Poly *value, int64_t limit) {
  int64_t actual = poly_evaluate(value, class->arguments);
  if (ask_within(class, value, 0, limit, false)) ask_within(class, value, actual, actual, false);
}

// ---- Requirements ----

// From `(H + 1) // 4 - 1 >= 1` it follows that H >= 7. Unlike a fact, that simplifies Polys.
static void learn_least(SizeClass *class, const Poly *value, int64_t low) {
  enum { MODEST = 1 << 30 };
  const Atom *atom = poly_as_atom(poly_add_int(value, -value->constant));
  int64_t divisor;
  if (!atom || fabs((double)low - (double)value->constant) > MODEST) return;
  low -= value->constant;
  if (atom->kind == ATOM_SYMBOL)
    narrow(class, atom->symbol, poly_int(class->algebra, low), NULL, 1);
  else if (atom->kind == ATOM_DIV && poly_is_int(atom->right, &divisor) && divisor > 0 &&
           divisor <= MODEST)
    learn_least(class, atom->left, low * divisor);
}

static void learn_within(SizeClass *class, const Poly *value, int64_t low, int64_t high) {
  Algebra *algebra = class->algebra;
  const Symbol *symbol = poly_as_symbol(poly_add_int(value, -value->constant));
  if (symbol) {
    narrow(class, symbol, low > INT64_MIN ? poly_int(algebra, low - value->constant) : NULL,
           high < INT64_MAX ? poly_int(algebra, high - value->constant) : NULL, 1);
    return;
  }
  learn_least(class, value, low);
  Arena *arena = algebra_arena(algebra);
  if (low > INT64_MIN) LIST_PUSH(arena, &class->facts, poly_add_int(value, -low));
  if (high < INT64_MAX) LIST_PUSH(arena, &class->facts, poly_sub(poly_int(algebra, high), value));
}

void class_know_not_negative(SizeClass *class, const Poly *value) {
  if (!poly_is_int(value, NULL) && !poly_proves_not_negative(value, NULL))
    learn_within(class, value, 0, INT64_MAX);
}

// Asks only for the ends that are not known already.
static bool require_steady_within(SizeClass *class, const Poly *value, int64_t low, int64_t high) {
  Algebra *algebra = class->algebra;
  if (low > INT64_MIN && poly_proves_at_most(poly_int(algebra, low), value, &class->facts))
    low = INT64_MIN;
  if (high < INT64_MAX && poly_proves_at_most(value, poly_int(algebra, high), &class->facts))
    high = INT64_MAX;
  if (low == INT64_MIN && high == INT64_MAX) return true;
  if (class->is_general || !ask_within(class, value, low, high, true)) return false;
  learn_within(class, value, low, high);
  return true;
}

bool class_require_within(SizeClass *class, const Poly *value, int64_t low, int64_t high) {
  if (poly_is_steady(value)) return require_steady_within(class, value, low, high);
  PolyBounds bounds = poly_steady_bounds(value);
  return (low == INT64_MIN ||
          (bounds.low && require_steady_within(class, bounds.low, low, INT64_MAX))) &&
         (high == INT64_MAX ||
          (bounds.high && require_steady_within(class, bounds.high, INT64_MIN, high)));
}

bool class_require_constant(SizeClass *class, const Poly *value, int64_t limit, int64_t *constant) {
  if (poly_is_int(value, constant)) return *constant <= limit;
  if (class->is_general || !poly_is_steady(value) || !ask_within(class, value, 0, limit, false))
    return false;
  *constant = poly_evaluate(value, class->arguments);
  return require_steady_within(class, value, *constant, *constant);
}

static bool require_symbol_multiple(SizeClass *class, const Symbol *symbol, int64_t divisor) {
  if (symbol->multiple_of >= divisor) return true;
  if (class->is_general || !symbol_is_steady(symbol) || symbol->kind == SYMBOL_CONSTANT ||
      (class->rounded && table_get_pointer(class->rounded, symbol)))
    return false;
  bool holds = poly_evaluate(symbol->poly, class->arguments) % divisor == 0;
  record(class, (Condition){CONDITION_MULTIPLE, symbol->poly, .divisor = divisor, .holds = holds,
                            .is_required = holds});
  if (holds) narrow(class, symbol, NULL, NULL, divisor);
  return holds;
}

// How many times more of a dividend's alignment a quotient in the Poly may need: 128 for K // 128.
static int64_t quotient_allowance(const Poly *poly) {
  enum { LEAST = 8, MOST = 1024 };
  int64_t allowance = 1;
  for (int i = 0; i < poly->count; i++) {
    for (int n = 0; n < poly->monomials[i].degree; n++) {
      const Atom *atom = poly->monomials[i].atoms[n];
      if (atom->kind == ATOM_DIV)
        allowance = int_max(allowance, int_max(poly_alignment(atom->right, MOST), LEAST));
    }
  }
  return allowance;
}

static bool is_rounded(const SizeClass *class, const Poly *value) {
  return class->rounded && poly_is_int(poly_substitute(value, class->rounded), NULL);
}

static bool is_multiple(const Poly *value, int64_t divisor) {
  return poly_alignment(value, divisor) >= divisor;
}

bool class_require_multiple(SizeClass *class, const Poly *value, int64_t divisor) {
  if (is_multiple(value, divisor)) return true;
  if (class->is_general || is_rounded(class, value)) return false;
  // Nothing is required of the symbols unless that can succeed.
  if (poly_is_steady(value)) {
    bool holds = poly_evaluate(value, class->arguments) % divisor == 0;
    if (!record(class, (Condition){CONDITION_MULTIPLE, value, .divisor = divisor, .holds = holds}))
      return false;
  }
  // The youngest size is the innermost dimension, the one most likely to be round. A product may
  // need a share from several sizes, and a quotient needs more of its dividend.
  int64_t missing = divisor / poly_alignment(poly_add_int(value, -value->constant), divisor);
  int64_t most = quotient_allowance(value) * divisor;
  for (int64_t share = missing; share > 1; share /= 2) {
    for (int i = value->symbols.count - 1; i >= 0; i--) {
      const Symbol *symbol = value->symbols.items[i];
      int64_t wanted = int_min(share * int_max(symbol->multiple_of, 1), divisor);
      for (; wanted <= most && require_symbol_multiple(class, symbol, wanted); wanted *= 2)
        if (is_multiple(value, divisor)) return true;
    }
  }
  return false;
}

int64_t class_require_alignment(SizeClass *class, const Poly *value, int64_t limit) {
  while (limit > 1 && !class_require_multiple(class, value, limit)) limit /= 2;
  return int_max(limit, 1);
}

int class_align_tensor(SizeClass *class, const Tensor *tensor, int bytes) {
  while (tensor_alignment(tensor) < bytes &&
         !(tensor->address && require_symbol_multiple(class, tensor->address, bytes)))
    bytes /= 2;
  return bytes;
}

int class_align_rows(SizeClass *class, const Tensor *tensor, int bytes) {
  int element = type_bytes(tensor->type);
  int64_t elements = int_max(bytes / element, 1);
  for (int d = tensor->rank - 1; d >= 0; d--)
    if (!poly_equals_int(tensor->strides[d], 1) && !poly_equals_int(tensor->dims[d], 1))
      elements = class_require_alignment(class, tensor->strides[d], elements);
  return class_align_tensor(class, tensor, (int)int_min(elements * element, bytes));
}

// ---- Refinements ----

static bool can_refine(const SizeClass *class, const Poly *value) {
  return !class->is_broad && !class->is_general && poly_is_steady(value);
}

bool class_require_whole_tiles(SizeClass *class, const Poly *extent, int tile) {
  return can_refine(class, extent) && int_is_power_of_two(tile) &&
         class_require_multiple(class, extent, tile);
}

bool class_require_one_tile(SizeClass *class, const Poly *extent, int tile) {
  return can_refine(class, extent) && tile > 1 && require_steady_within(class, extent, 1, tile);
}

bool class_require_at_least(SizeClass *class, const Poly *value, int64_t least) {
  return can_refine(class, value) && require_steady_within(class, value, least, INT64_MAX);
}

bool class_require_round(SizeClass *class, const Poly *value, int64_t least, int64_t most) {
  if (!can_refine(class, value) || !ask_within(class, value, least, most, false)) return false;
  int64_t round = class_estimate(class, value);
  return require_steady_within(class, value, round, round);
}

void class_require_magnitudes(SizeClass *class, const Poly *value) {
  for (int i = 0; i < value->symbols.count && can_refine(class, value); i++) {
    const Poly *size = value->symbols.items[i]->poly;
    require_steady_within(class, size, INT64_MIN, class_magnitude(class, size));
  }
}

// The terms of a bound could cancel once they have overflowed, and so seem to pass the test.
static bool evaluates_exactly(const Poly *bound) {
  double most = 0;
  for (int i = 0; bound && i < bound->count; i++) {
    Interval term = poly_interval(poly_term(bound, i));
    most += fmax(-(double)term.low, (double)term.high);
  }
  return bound && most < 0x1p62;
}

bool class_require_narrow(SizeClass *class, const Poly *value) {
  PolyBounds bounds = poly_steady_bounds(value);
  return !class->is_broad && evaluates_exactly(bounds.low) && evaluates_exactly(bounds.high) &&
         class_require_within(class, value, -INT32_MAX, INT32_MAX);
}
