// Making terms. Each constructor folds what it can and then interns the rest.
#include "plan/ir/term.h"

#include <assert.h>
#include <string.h>

#include "base/integer.h"
#include "ir/scalar.h"

enum { SIZE_CEILING = 1 << 30 };

// Index arithmetic becomes a Poly, which is exact, only while it is too tame to wrap.
enum { TAME_DEGREE = 4, TAME_MONOMIALS = 32, TAME_LENGTH = 96 };

struct Terms {
  Algebra *algebra;
  const PolyList *facts;
  Table interned;
  LIST(uint64_t) key;
  uint64_t visits;
};

Terms *terms_create(Algebra *algebra, const PolyList *facts) {
  Arena *arena = algebra_arena(algebra);
  Terms *terms = NEW(arena, Terms);
  *terms = (Terms){.algebra = algebra, .facts = facts, .interned = {.arena = arena}};
  return terms;
}

Algebra *terms_algebra(const Terms *terms) { return terms->algebra; }
const PolyList *terms_facts(const Terms *terms) { return terms->facts; }
uint64_t terms_next_visit(Terms *terms) { return ++terms->visits; }
Arena *term_arena(const Term *term) { return term->terms->interned.arena; }

// ---- Interning ----

static void add_to_key(Terms *terms, uint64_t word) {
  LIST_PUSH(terms->interned.arena, &terms->key, word);
}

static uint64_t payload(const Term *term) {
  switch (term->kind) {
  case TERM_CONSTANT: return term->constant.u;
  case TERM_INDEX: return (uint64_t)term->index->id;
  case TERM_SCALAR: return (uint64_t)term->scalar->id;
  case TERM_READ: return (uintptr_t)term->read.tensor;
  case TERM_TABLE: return (uint64_t)term->table->id;
  case TERM_APPLY: return term->op;
  case TERM_CHECK: return (uint64_t)term->site;
  case TERM_SORT:
  case TERM_REDUCE: return term->monoid;
  case TERM_STORE:
    return (uint64_t)term->store.place->id << 8 | term->store.monoid << 1 | term->store.is_atomic;
  case TERM_CAST:
  case TERM_TICKET:
  case TERM_BIND:
  case TERM_EACH:
  case TERM_SKIP: break;
  }
  return 0;
}

static void make_key(Terms *terms, const Term *term) {
  terms->key.count = 0;
  add_to_key(terms, (uint64_t)term->method << 16 | (uint64_t)term->kind << 8 | term->type);
  add_to_key(terms, payload(term));
  for (int i = 0; i < term->operands.count; i++)
    add_to_key(terms, (uint64_t)term->operands.items[i]->id);
  for (int i = 0; i < term->bound.count; i++) add_to_key(terms, (uint64_t)term->bound.items[i]->id);
  for (int d = 0; term->kind == TERM_READ && d < term->read.tensor->rank; d++)
    add_to_key(terms, (uint64_t)term->read.subscripts[d]->id);
}

static void add_free_symbols(Term *term, const SymbolList *symbols) {
  SymbolList *own = &term->symbols;
  for (int i = 0; i < symbols->count; i++) {
    const Symbol *symbol = symbols->items[i];
    if (LIST_HAS(own, symbol) || LIST_HAS(&term->bound, symbol)) continue;
    LIST_PUSH(term_arena(term), own, symbol);
    int at = own->count - 1;
    for (; at > 0 && own->items[at - 1]->id > symbol->id; at--) own->items[at] = own->items[at - 1];
    own->items[at] = symbol;
  }
}

static void summarise(Term *term) {
  term->size = 1;
  term->has_check = term->kind == TERM_CHECK;
  term->has_sort = term->kind == TERM_SORT;
  term->has_reduction = term->kind == TERM_REDUCE || term->has_sort;
  if (term->kind == TERM_INDEX) add_free_symbols(term, &term->index->symbols);
  if (term->kind == TERM_STORE) add_free_symbols(term, &term->store.place->symbols);
  if (term->kind == TERM_READ) {
    term->read_mask = UINT64_C(1) << (term->read.tensor->id & 63);
    for (int d = 0; d < term->read.tensor->rank; d++)
      add_free_symbols(term, &term->read.subscripts[d]->symbols);
  }
  for (int i = 0; i < term->operands.count; i++) {
    const Term *operand = term->operands.items[i];
    add_free_symbols(term, &operand->symbols);
    term->is_effect |= operand->is_effect;
    term->has_check |= operand->has_check;
    term->has_reduction |= operand->has_reduction;
    term->has_sort |= operand->has_sort;
    term->read_mask |= operand->read_mask;
    term->depth = (int)int_max(term->depth, operand->depth + 1);
    term->size = (int)int_min((int64_t)term->size + operand->size, SIZE_CEILING);
  }
  term->has_read = term->read_mask != 0;
}

static const Term *intern(Terms *terms, Term draft) {
  Arena *arena = terms->interned.arena;
  make_key(terms, &draft);
  size_t length = (size_t)terms->key.count * sizeof(uint64_t);
  Term *term = table_get(&terms->interned, terms->key.items, length);
  if (term) return term;
  term = arena_copy(arena, &draft, 1, sizeof draft);
  term->terms = terms;
  term->id = (int)terms->interned.count;
  term->operands.items =
      arena_copy(arena, draft.operands.items, (size_t)draft.operands.count, sizeof(Term *));
  term->bound.items =
      arena_copy(arena, draft.bound.items, (size_t)draft.bound.count, sizeof(Symbol *));
  if (term->kind == TERM_READ)
    term->read.subscripts =
        arena_copy(arena, draft.read.subscripts, (size_t)draft.read.tensor->rank, sizeof(Poly *));
  summarise(term);
  table_put(&terms->interned, terms->key.items, length, term);
  return term;
}

#define OPERANDS(...) LIST_OF(TermList, const Term *, __VA_ARGS__)

const Term *term_named(const Term *term, const char *name) {
  if (!term->name) ((Term *)term)->name = name;
  return term;
}

// ---- Leaves ----

const Term *term_constant(Terms *terms, Scalar constant) {
  if (constant.type == TYPE_I64 && constant.i >= INT32_MIN && constant.i <= INT32_MAX)
    return term_index(terms, poly_int(terms->algebra, constant.i));
  return intern(terms, (Term){TERM_CONSTANT, constant.type, .constant = constant});
}

const Term *term_int(Terms *terms, Type type, int64_t value) {
  return term_constant(terms, scalar_from_int(type, value));
}

const Term *term_identity(Monoid monoid, const Term *like) {
  return term_constant(like->terms, monoid_identity(monoid, like->type));
}

const Term *term_index(Terms *terms, const Poly *index) {
  return intern(terms, (Term){TERM_INDEX, TYPE_I64, .index = index});
}

const Term *term_scalar(Terms *terms, const Var *scalar) {
  return intern(terms, (Term){TERM_SCALAR, type_widened(scalar->type), .scalar = scalar});
}

const Term *term_read(Terms *terms, Tensor *tensor, const Poly *const *subscripts) {
  return intern(terms,
                (Term){TERM_READ, tensor->type, .read = {tensor, (const Poly **)subscripts}});
}

const Term *term_table(const Array *table, Type type, const Term *place) {
  int64_t at;
  assert(place->kind == TERM_INDEX);
  if (!poly_is_int(place->index, &at))
    return intern(place->terms,
                  (Term){TERM_TABLE, type, .operands = OPERANDS(place), .table = table});
  Scalar element = table->elements[int_clamp(at, 0, table_element_count(table) - 1)];
  return term_constant(place->terms, scalar_cast(element, type));
}

bool term_as_scalar(const Term *term, Scalar *value) {
  *value = (Scalar){.type = TYPE_I64};
  if (term->kind == TERM_INDEX) return poly_is_int(term->index, &value->i);
  if (term->kind == TERM_CONSTANT) *value = term->constant;
  return term->kind == TERM_CONSTANT;
}

bool term_is_constant(const Term *term, int64_t value) {
  Scalar constant;
  if (!term_as_scalar(term, &constant)) return false;
  return type_is_float(constant.type) ? constant.f == (double)value : constant.i == value;
}

// ---- Arithmetic on indices ----

static bool fits(const Poly *poly, Type type) {
  Interval interval = poly_interval(poly);
  if (type == TYPE_U64) return interval.low >= 0;
  return interval.low >= type_lowest(type).i && interval.high <= type_highest(type).i;
}

// The Poly that an integer term is equal to, or null.
static const Poly *as_poly(const Term *term) {
  if (term->kind == TERM_INDEX) return term->index;
  if (term->kind == TERM_CONSTANT && term->type == TYPE_I32)
    return poly_int(term->terms->algebra, term->constant.i);
  if (term->kind != TERM_CAST || !type_is_integer(term->type)) return NULL;
  const Term *operand = term->operands.items[0];
  return operand->kind == TERM_INDEX && fits(operand->index, term->type) ? operand->index : NULL;
}

// Sizes and indices count things in memory, so modest arithmetic on them stays far from 2^63. A
// parameter that the class says nothing of may be anything.
bool poly_is_tame(const Poly *poly) {
  if (poly_overflowed(poly) || poly->length > TAME_LENGTH || poly->count > TAME_MONOMIALS ||
      poly->constant < INT32_MIN || poly->constant > INT32_MAX)
    return false;
  for (int i = 0; i < poly->count; i++) {
    const Monomial *monomial = &poly->monomials[i];
    if (monomial->degree > TAME_DEGREE || monomial->coefficient < -(1 << 24) ||
        monomial->coefficient > 1 << 24)
      return false;
  }
  for (int i = 0; i < poly->symbols.count; i++)
    if (poly->symbols.items[i]->kind == SYMBOL_DERIVED && !poly_as_symbol(poly) &&
        !poly->symbols.items[i]->high)
      return false;
  return true;
}

static const Poly *apply_to_polys(Op op, const Poly *x, const Poly *y) {
  if (op == OP_ADD) return poly_add(x, y);
  if (op == OP_SUB) return poly_sub(x, y);
  if (op == OP_MUL) return poly_mul(x, y);
  if (op == OP_FLOOR_DIV) return poly_div(x, y);
  if (op == OP_MOD) return poly_mod(x, y);
  if (op == OP_MIN) return poly_min(x, y);
  if (op == OP_MAX) return poly_max(x, y);
  if (op == OP_NEGATE) return poly_mul_int(x, -1);
  if (op == OP_ABS) return poly_max(x, poly_mul_int(x, -1));
  int64_t count;
  if (!poly_is_int(y, &count) || count < 0 || count > INT32_MAX) return NULL;
  if (op == OP_POW_INT && count == 2) return poly_mul(x, x);
  if (op == OP_BIT_AND && int_is_power_of_two(count + 1)) return poly_mod_int(x, count + 1);
  if (op == OP_SHIFT_LEFT && count < 24) return poly_mul_int(x, INT64_C(1) << count);
  if (op == OP_SHIFT_RIGHT && count < 24) return poly_div_int(x, INT64_C(1) << count);
  return NULL;
}

// Index comparisons have one form, `x < y` or `x == y` and its negation, so facts are easy to read.
static const Term *compare_polys(Terms *terms, Op op, const Poly *x, const Poly *y) {
  if (op == OP_LESS) return term_less(terms, x, y);
  if (op == OP_GREATER) return term_less(terms, y, x);
  if (op == OP_LESS_EQUAL) return term_less(terms, x, poly_add_int(y, 1));
  if (op == OP_GREATER_EQUAL) return term_less(terms, y, poly_add_int(x, 1));
  if (x == y || poly_proves_less(x, y, terms->facts) || poly_proves_less(y, x, terms->facts))
    return term_int(terms, TYPE_BOOL, (x == y) == (op == OP_EQUAL));
  TermList operands = OPERANDS(term_index(terms, x), term_index(terms, y));
  return intern(terms, (Term){TERM_APPLY, TYPE_BOOL, .operands = operands, .op = op});
}

const Term *term_less(Terms *terms, const Poly *x, const Poly *y) {
  if (poly_proves_less(x, y, terms->facts)) return term_int(terms, TYPE_BOOL, true);
  if (poly_proves_at_most(y, x, terms->facts)) return term_int(terms, TYPE_BOOL, false);
  TermList operands = OPERANDS(term_index(terms, x), term_index(terms, y));
  return intern(terms, (Term){TERM_APPLY, TYPE_BOOL, .operands = operands, .op = OP_LESS});
}

const Term *term_is_within(Terms *terms, const Poly *index, const Poly *end) {
  return term_binary(OP_AND, term_less(terms, poly_int(index->algebra, -1), index),
                     term_less(terms, index, end));
}

static const Term *fold_indices(Op op, const Term *left, const Term *right) {
  const Poly *x = as_poly(left);
  const Poly *y = as_poly(right);
  if (!x || !y || !poly_is_tame(x) || !poly_is_tame(y)) return NULL;
  if (op_info(op)->class == OP_CLASS_COMPARE) return compare_polys(left->terms, op, x, y);
  const Poly *result = apply_to_polys(op, x, y);
  if (!result || !poly_is_tame(result) || !fits(result, left->type)) return NULL;
  return term_cast(term_index(left->terms, result), left->type);
}

// ---- Operations ----

static const Term *fold_constants(Op op, TermList operands) {
  Scalar values[MAX_ARITY];
  for (int i = 0; i < operands.count; i++)
    if (!term_as_scalar(operands.items[i], &values[i])) return NULL;
  return term_constant(operands.items[0]->terms, scalar_apply(op, values));
}

static const Term *fold_identities(Op op, const Term *x, const Term *y) {
  bool is_and = op == OP_AND;
  if (is_and || op == OP_OR) {
    if (x->kind == TERM_CONSTANT) return term_is_constant(x, is_and) ? y : x;
    if (term_is_constant(y, is_and)) return x;
    if (y->kind == TERM_CONSTANT && !x->has_check) return y;
  }
  if (op == OP_ADD && term_is_constant(x, 0)) return y;
  if (op == OP_ADD && term_is_constant(y, 0)) return x;
  if (op == OP_MUL && term_is_constant(x, 1)) return y;
  if ((op == OP_MUL || op == OP_DIV || op == OP_POW_INT) && term_is_constant(y, 1)) return x;
  return NULL;
}

const Term *term_apply(Op op, const Term *const *operands) {
  TermList list = {(const Term **)operands, op_info(op)->arity, 0};
  assert(list.count >= 1 && (op != OP_SELECT || list.count == 3));
  for (int i = 0; i < list.count; i++) assert(operands[i]);
  if (op == OP_SELECT) return term_select(operands[0], operands[1], operands[2]);
  const Term *x = operands[0];
  const Term *y = operands[list.count - 1];
  const Term *folded = fold_constants(op, list);
  if (!folded) folded = fold_identities(op, x, y);
  if (!folded) folded = fold_indices(op, x, y);
  if (folded) return folded;
  return intern(x->terms,
                (Term){TERM_APPLY, op_result_type(op, x->type), .operands = list, .op = op});
}

const Term *term_unary(Op op, const Term *x) {
  return term_apply(op, (const Term *[MAX_ARITY]){x});
}

const Term *term_binary(Op op, const Term *x, const Term *y) {
  return term_apply(op, (const Term *[MAX_ARITY]){x, y});
}

const Term *term_times(const Term *x, const Term *y) {
  return x && y ? term_binary(OP_MUL, x, y) : x ? x : y;
}

const Term *term_select(const Term *condition, const Term *yes, const Term *no) {
  if (condition->kind == TERM_CONSTANT) return condition->constant.i ? yes : no;
  if (yes == no && !condition->has_check) return yes;
  return intern(yes->terms, (Term){TERM_APPLY, yes->type, .operands = OPERANDS(condition, yes, no),
                                   .op = OP_SELECT});
}

// ---- Conversions ----

static bool converts_exactly(Type from, Type to) {
  if (from == TYPE_BOOL) return true;
  if (to == TYPE_BOOL || type_bytes(from) >= type_bytes(to)) return false;
  if (type_is_float(from)) return type_is_float(to);
  return type_is_integer(to) && (type_is_signed(to) || !type_is_signed(from));
}

// Integer sums accumulate in 64 bits, but the low 32 bits of a sum or product depend only on the
// low 32 bits of its parts.
static const Term *narrow_integer_sum(const Term *value, Type to) {
  enum { SHALLOW = 32 };
  if (!value->has_reduction || !type_is_integer(value->type) || type_bytes(value->type) != 8 ||
      (to != TYPE_I32 && to != TYPE_U32))
    return NULL;
  const Term *const *operands = value->operands.items;
  if (value->kind == TERM_REDUCE && (value->monoid == MONOID_SUM || value->monoid == MONOID_PROD))
    return term_reduce(value->monoid, term_ranges(value), term_cast(operands[0], to));
  if (value->size <= SHALLOW && (term_applies(value, OP_ADD) || term_applies(value, OP_MUL)))
    return term_binary(value->op, term_cast(operands[0], to), term_cast(operands[1], to));
  return NULL;
}

const Term *term_cast(const Term *value, Type to) {
  if (value->type == to) return value;
  Scalar constant;
  if (term_as_scalar(value, &constant))
    return term_constant(value->terms, scalar_cast(constant, to));
  if (value->kind == TERM_TABLE && value->type == value->table->type && to == type_widened(to))
    return term_table(value->table, to, value->operands.items[0]);
  if (value->kind == TERM_CAST) {
    const Term *inner = value->operands.items[0];
    if (converts_exactly(inner->type, value->type) || as_poly(value)) return term_cast(inner, to);
  }
  const Term *narrowed = narrow_integer_sum(value, to);
  if (narrowed) return narrowed;
  return intern(value->terms, (Term){TERM_CAST, to, .operands = OPERANDS(value)});
}

// ---- Binders and effects ----

const Term *term_bind(const Symbol *symbol, const Term *value, const Term *body) {
  if (symbol && !term_uses(body, symbol)) symbol = NULL;
  if (symbol && value->kind == TERM_INDEX && poly_is_int(value->index, NULL) && !body->is_effect)
    return term_replace_symbol(body, symbol, value->index);
  if (!symbol && !value->has_read && !value->has_check) return body;
  return intern(body->terms, (Term){TERM_BIND, body->type, .operands = OPERANDS(body, value),
                                    .bound = {&symbol, symbol != NULL, 0}});
}

const Term *term_check(int site, const Term *condition, const Term *body) {
  if (term_is_constant(condition, true)) return body;
  return intern(body->terms, (Term){TERM_CHECK, body->type, .operands = OPERANDS(condition, body),
                                    .site = site});
}

const Term *term_ticket(const Term *counter, const Term *holder) {
  return intern(counter->terms,
                (Term){TERM_TICKET, counter->type, .operands = OPERANDS(counter, holder)});
}

static Term draft_over_ranges(TermKind kind, RangeList ranges, const Term *body) {
  Arena *arena = term_arena(body);
  Term draft = {.kind = kind, .type = body->type};
  LIST_PUSH(arena, &draft.operands, body);
  for (int i = 0; i < ranges.count; i++) {
    LIST_PUSH(arena, &draft.bound, ranges.items[i].symbol);
    LIST_PUSH(arena, &draft.operands, ranges.items[i].start);
    LIST_PUSH(arena, &draft.operands, ranges.items[i].end);
  }
  return draft;
}

const Term *term_reduce(Monoid monoid, RangeList ranges, const Term *body) {
  if (!ranges.count) return body;
  Term draft = draft_over_ranges(TERM_REDUCE, ranges, body);
  draft.monoid = monoid;
  if (monoid_finds_index(monoid)) draft.type = TYPE_I64;
  return intern(body->terms, draft);
}

const Term *term_sort(Monoid monoid, Range row, const Term *key, const Term *rank) {
  Term draft = draft_over_ranges(TERM_SORT, (RangeList){&row, 1, 0}, key);
  LIST_PUSH(term_arena(key), &draft.operands, rank);
  draft.monoid = monoid;
  if (monoid_finds_index(monoid)) draft.type = TYPE_I64;
  return intern(key->terms, draft);
}

const Term *sort_at_rank(const Term *sort, const Term *rank) {
  return term_sort(sort->monoid, term_range(sort, 0), sort_key(sort), rank);
}

const Term *term_each(RangeList ranges, const Term *effect) {
  return ranges.count ? intern(effect->terms, draft_over_ranges(TERM_EACH, ranges, effect))
                      : effect;
}

static const Term *make_store(const Term *place, const Term *value, bool is_atomic, Monoid monoid) {
  assert(place->kind == TERM_READ && place->type == value->type);
  return intern(place->terms, (Term){TERM_STORE, TYPE_BOOL, .operands = OPERANDS(value),
                                     .is_effect = true, .store = {place, is_atomic, monoid}});
}

const Term *term_store(const Term *place, const Term *value) {
  return make_store(place, value, false, MONOID_SUM);
}

const Term *term_atomic(Monoid monoid, const Term *place, const Term *value) {
  return make_store(place, value, true, monoid);
}

static const Term *term_skip(Terms *terms) {
  return intern(terms, (Term){TERM_SKIP, TYPE_BOOL, .is_effect = true});
}

// The store is kept even where it can never run, since every task has one.
const Term *term_when(const Term *condition, const Term *effect) {
  if (term_is_constant(condition, true)) return effect;
  TermList operands = OPERANDS(condition, effect, term_skip(effect->terms));
  return intern(effect->terms,
                (Term){TERM_APPLY, TYPE_BOOL, .operands = operands, .op = OP_SELECT});
}

// The term's own operation over these operands, with nothing folded.
static const Term *intern_like(const Term *term, Method method, TermList operands) {
  Term draft = {term->kind, term->type, method, .operands = operands, .bound = term->bound};
  if (term->kind == TERM_REDUCE)
    draft.monoid = term->monoid;
  else
    draft.op = term->op;
  return intern(term->terms, draft);
}

const Term *term_with_method(const Term *term, Method method) {
  if (term->method == method) return term;
  if (!term_applies(term, OP_DIV)) return intern_like(term, method, term->operands);
  const Term *x = term->operands.items[0], *y = term->operands.items[1];
  if (method == METHOD_ANY) return intern_like(term, method, OPERANDS(x, y));
  const Term *one = term_int(term->terms, term->type, 1);
  return intern_like(term, method,
                     OPERANDS(x, y, intern_like(term, METHOD_SCALED, OPERANDS(one, y))));
}

static const Term *remake(const Term *term, const Term *const *operands) {
  Term draft = *term;
  draft.operands.items = (const Term **)operands;
  switch (term->kind) {
  case TERM_APPLY:
    if (term->is_effect && operands[2]->kind == TERM_SKIP)
      return term_when(operands[0], operands[1]);
    return term_apply(term->op, operands);
  case TERM_TABLE: return term_table(term->table, term->type, operands[0]);
  case TERM_CAST: return term_cast(operands[0], term->type);
  case TERM_BIND:
    return term_bind(term->bound.count ? term->bound.items[0] : NULL, operands[1], operands[0]);
  case TERM_CHECK: return term_check(term->site, operands[0], operands[1]);
  case TERM_TICKET: return term_ticket(operands[0], operands[1]);
  case TERM_REDUCE: return term_reduce(term->monoid, term_ranges(&draft), operands[0]);
  case TERM_SORT: return term_sort(term->monoid, term_range(&draft, 0), operands[0], operands[3]);
  case TERM_EACH: return term_each(term_ranges(&draft), operands[0]);
  case TERM_STORE:
    return make_store(term->store.place, operands[0], term->store.is_atomic, term->store.monoid);
  case TERM_CONSTANT:
  case TERM_INDEX:
  case TERM_SCALAR:
  case TERM_READ:
  case TERM_SKIP: break;
  }
  return term;
}

const Term *term_with_operands(const Term *term, const Term *const *operands) {
  size_t bytes = (size_t)term->operands.count * sizeof(Term *);
  if (!bytes || !memcmp(operands, term->operands.items, bytes)) return term;
  if (!term->method) return remake(term, operands);
  TermList list = {(const Term **)operands, term->operands.count, 0};
  // A scaled reciprocal is not the quotient that folding would give.
  if (term_applies(term, OP_DIV)) return intern_like(term, term->method, list);
  const Term *remade = remake(term, operands);
  bool is_folded =
      remade->operands.count != list.count || memcmp(operands, remade->operands.items, bytes) != 0;
  return is_folded ? remade : intern_like(remade, term->method, list);
}
