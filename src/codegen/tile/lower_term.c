// From terms to the Kernel IR.
//
// A term becomes one nested expression, as a person would write it. A subterm gets a name only if
// it is used twice, and a select becomes an `if` only if a side needs statements of its own.
#include <assert.h>

#include "codegen/tile/collective.h"
#include "codegen/tile/idiom.h"
#include "codegen/tile/lower.h"
#include "codegen/tile/sort_code.h"
#include "plan/analysis/edge.h"

// Naming a value at this interval keeps the expressions of a long chain short.
enum { NAMING_DEPTH = 12 };

typedef struct Frame {
  Scope *scope;
  Builder *b;
  const Table *shared; // the subterms that have more than one parent
  Table named;         // values of the terms that were evaluated in this block
  const struct Frame *outer;
} Frame;

static const Value *lower(Frame *frame, const Term *term);
static void run(Frame *frame, const Term *effect);

static Frame enter(const Frame *outer) {
  return (Frame){
      scope_child(outer->scope), outer->b, outer->shared, {.arena = outer->named.arena}, outer};
}

static const Value *find(const Frame *frame, const Term *term) {
  const Value *value = table_get_pointer(&frame->named, term);
  for (const Frame *at = frame->outer; at && !value; at = at->outer)
    value = table_get_pointer(&at->named, term);
  return value ? value : scope_value(frame->scope, term);
}

static bool deserves_name(const Frame *frame, const Term *term) {
  if (term->kind == TERM_CONSTANT || term->kind == TERM_INDEX || term->kind == TERM_SCALAR)
    return false;
  return table_get_pointer(frame->shared, term) || (term->depth && term->depth % NAMING_DEPTH == 0);
}

static const char *name_for(const Term *term) {
  if (term->name) return term->name;
  if (term->kind == TERM_READ) return tensor_register_name(term_arena(term), term->read.tensor);
  if (term->kind == TERM_TABLE) return "entry";
  if (term->kind == TERM_CAST) return name_for(term->operands.items[0]);
  if (term->kind == TERM_REDUCE)
    return term->monoid == MONOID_SUM ? "sum" : term->monoid == MONOID_PROD ? "product" : "best";
  return term->type == TYPE_BOOL ? "holds" : "value";
}

// ---- Conditions ----

// Whether lowering it builds statements that may run only if it is really needed.
static bool needs_block(const Frame *frame, const Term *term) {
  if ((!term->has_read && !term->has_reduction && !term->has_check) || find(frame, term))
    return false;
  if (term->kind == TERM_BIND || term->kind == TERM_CHECK || term->kind == TERM_REDUCE ||
      term->kind == TERM_SORT || deserves_name(frame, term))
    return true;
  for (int i = 0; i < term->operands.count; i++)
    if (needs_block(frame, term->operands.items[i])) return true;
  return false;
}

static void assign_in_block(const Frame *frame, const Value *variable, const Term *term) {
  Frame inner = enter(frame);
  build_store(frame->b, variable, lower(&inner, term));
}

static const Value *lower_select(Frame *frame, const Term *term, const Term *yes, const Term *no) {
  Builder *b = frame->b;
  const Value *condition = lower(frame, term->operands.items[0]);
  if (value_is_true(condition)) return lower(frame, yes);
  if (value_is_false(condition)) return lower(frame, no);
  if (!needs_block(frame, yes) && !needs_block(frame, no)) {
    const Value *if_yes = lower(frame, yes);
    const Value *if_no = lower(frame, no);
    if (term->op == OP_SELECT) return value_select(b, condition, if_yes, if_no);
    return value_binary(b, term->op, condition, term->op == OP_AND ? if_yes : if_no);
  }
  const Value *result = build_variable(b, name_for(term), term->type, NULL);
  build_if(b, condition);
  assign_in_block(frame, result, yes);
  build_else(b);
  assign_in_block(frame, result, no);
  build_end(b);
  table_put_pointer(&frame->named, term, result);
  return result;
}

// Reports the failures of a check and of those directly within it, which test the other subscripts
// of one access. Returns whether all hold. Apart from the access like this, they need no branches.
static const Value *report_failures(Frame *frame, const Term *check, const Term **body) {
  Builder *b = frame->b;
  const Value *holds = lower(frame, check->operands.items[0]), *all = holds;
  *body = check->operands.items[1];
  if ((*body)->kind == TERM_CHECK && !(*body)->operands.items[0]->has_read && !find(frame, *body))
    all = value_and(b, holds, report_failures(frame, *body, body));
  // The outermost is reported last, so it prevails.
  build_if(b, value_unary(b, OP_NOT, holds));
  build_fault(b, check->site);
  build_end(b);
  return all;
}

// Returns null for an effect.
static const Value *lower_check(Frame *frame, const Term *check) {
  Builder *b = frame->b;
  const Term *body;
  const Value *holds = report_failures(frame, check, &body);
  const Value *result = check->is_effect ? NULL
                                         : build_variable(b, name_for(body), check->type,
                                                          value_int(b, check->type, 0));
  build_if(b, holds);
  if (result) {
    assign_in_block(frame, result, body);
    table_put_pointer(&frame->named, check, result);
  } else {
    Frame inner = enter(frame);
    run(&inner, body);
  }
  build_end(b);
  return result;
}

// ---- Additions with a method ----

// `other` plus or minus the term, which is fused into that if it `fuses` and is still a product.
static const Value *add_term(Frame *frame, const Value *other, Op op, const Term *term,
                             bool fuses) {
  Builder *b = frame->b;
  const Term *factors[2];
  if (!fuses || !term_as_product(term, factors))
    return value_unfused(b, op, other, lower(frame, term));
  const Value *x = lower(frame, factors[0]);
  if (factors[0] == factors[1]) x = build_let(b, name_for(factors[0]), x);
  const Value *y = factors[0] == factors[1] ? x : lower(frame, factors[1]);
  return value_fused(b, op == OP_SUB ? value_unary(b, OP_NEGATE, x) : x, y, other);
}

static const Value *lower_addition(Frame *frame, const Term *term) {
  const Term *x = term->operands.items[0], *y = term->operands.items[1];
  if (term->method != METHOD_FUSE_FIRST)
    return add_term(frame, lower(frame, x), term->op, y, term->method == METHOD_FUSE_SECOND);
  const Value *other = lower(frame, y);
  if (term->op == OP_SUB) other = value_unary(frame->b, OP_NEGATE, other);
  return add_term(frame, other, OP_ADD, x, true);
}

// ---- Binders ----

static void look_up(Frame *frame, const Symbol *symbol, const Term *term) {
  if (scope_binds(frame->scope, symbol)) return;
  const Value *value = lower(frame, term);
  scope_bind_index(frame->scope, symbol,
                   build_index_from(frame->b, name_for(term), value, symbol->low, symbol->high));
}

static void lower_binding(Frame *frame, const Term *bind) {
  const Term *term = bind->operands.items[1];
  if (bind->bound.count)
    look_up(frame, bind->bound.items[0], term);
  else if (!find(frame, term))
    table_put_pointer(&frame->named, term, build_let(frame->b, name_for(term), lower(frame, term)));
}

static const Poly *lower_end(Frame *frame, const Term *end, const char *name) {
  if (end->kind == TERM_INDEX) return scope_poly(frame->scope, end->index);
  return build_index_from(frame->b, name, lower(frame, end), NULL, NULL);
}

// Opens the loop over one range, and binds its symbol in the frame.
static const Poly *open_range(Frame *frame, Range range, int unroll) {
  const Poly *start = lower_end(frame, range.start, "start");
  const Poly *end = lower_end(frame, range.end, "end");
  const Poly *counter =
      build_for(frame->b, range.symbol->name, start, end, build_int(frame->b, 1), unroll);
  scope_bind_index(frame->scope, range.symbol, counter);
  return counter;
}

// A range's ends may be negative, so -1 cannot stand for "nothing yet" while an argmax runs. It
// counts from the start of its range instead.
static const Value *lower_extreme(Frame *frame, const Term *term, int unroll) {
  Builder *b = frame->b;
  Range range = term_range(term, 0);
  const Term *body = term->operands.items[0];
  Partial best = partial_declare(b, name_for(term), term->monoid, body->type);
  const Poly *start = lower_end(frame, range.start, "start");
  Frame inner = enter(frame);
  range.start = term_index(term->terms, start);
  const Poly *counter = open_range(&inner, range, unroll);
  Partial next = {lower(&inner, body), value_index(b, poly_sub(counter, start))};
  partial_combine(b, term->monoid, best, next, true);
  build_end(b);
  if (poly_equals_int(start, 0)) return best.where;
  return value_select(b, value_binary(b, OP_LESS, best.where, value_int(b, TYPE_I64, 0)),
                      best.where, value_binary(b, OP_ADD, best.where, value_index(b, start)));
}

static LongSum declare_total(Builder *b, const Term *reduction) {
  Partial total = partial_declare(b, name_for(reduction), reduction->monoid, reduction->type);
  return long_sum_begin(b, total.value, NO_POLYS, reduction->method == METHOD_COMPENSATED);
}

// Combines the reduction's body, at the frame's coordinates, into its total.
static void accumulate(Frame *frame, const Term *reduction, LongSum sum) {
  const Term *body = reduction->operands.items[0];
  Method method = reduction->method;
  if (method == METHOD_ANY || method == METHOD_COMPENSATED)
    partial_combine(frame->b, reduction->monoid, (Partial){sum.pending, NULL},
                    (Partial){lower(frame, body), NULL}, true);
  else
    build_store(frame->b, sum.total,
                add_term(frame, sum.total, OP_ADD, body, method == METHOD_FUSE_FIRST));
  long_sum_carry(frame->b, sum, NO_POLYS);
}

static const Value *lower_product(Frame *frame, const Term *term, int unroll) {
  Builder *b = frame->b;
  Partial total = {build_variable(b, name_for(term), term->type, value_int(b, term->type, 1)),
                   build_variable(b, "exponent", TYPE_I32, value_int(b, TYPE_I32, 0))};
  Frame inner = enter(frame);
  for (int i = 0; i < term->bound.count; i++) open_range(&inner, term_range(term, i), unroll);
  partial_combine(b, term->monoid, total,
                  partial_of_factor(b, lower(&inner, term->operands.items[0])), true);
  for (int i = 0; i < term->bound.count; i++) build_end(b);
  return partial_result(b, term->monoid, total);
}

static const Value *lower_reduction(Frame *frame, const Term *term) {
  int unroll = term_is_large_reduction(term) ? UNROLL_AUTO : UNROLL_FULLY;
  if (monoid_finds_index(term->monoid)) return lower_extreme(frame, term, unroll);
  if (monoid_needs_exponent(term->monoid, term->type)) return lower_product(frame, term, unroll);
  LongSum sum = declare_total(frame->b, term);
  Frame inner = enter(frame);
  for (int i = 0; i < term->bound.count; i++) open_range(&inner, term_range(term, i), unroll);
  accumulate(&inner, term, sum);
  for (int i = 0; i < term->bound.count; i++) build_end(frame->b);
  table_put_pointer(&frame->named, term, sum.total);
  return sum.total;
}

// ---- Values ----

static const Value *lower_idiom(Frame *frame, const Term *term, const Idiom *idiom) {
  ValueList arguments = {0};
  for (int i = 0; i < idiom->arguments.count; i++)
    LIST_PUSH(term_arena(term), &arguments, lower(frame, idiom->arguments.items[i]));
  return value_call(frame->b, term->type, idiom->helper, idiom->template_arguments, arguments);
}

// A thread's points share a Philox block only if the CUDA compiler sees that their counters agree.
static void split_counters(Frame *frame, const Term *philox) {
  for (int i = 1; i < philox->operands.count; i++) {
    const Term *counter = philox->operands.items[i];
    while (counter->kind == TERM_CAST || term_applies(counter, OP_ADD))
      counter = counter->operands.items[0];
    if (counter->kind != TERM_INDEX) continue;
    const Poly *index = poly_split_divisions(scope_poly(frame->scope, counter->index));
    table_put_pointer(&frame->named, counter, value_index(frame->b, index));
  }
}

static const Value *lower_application(Frame *frame, const Term *term) {
  const Term *const *operands = term->operands.items;
  if (term->op == OP_SELECT) return lower_select(frame, term, operands[1], operands[2]);
  if (term->op == OP_AND)
    return lower_select(frame, term, operands[1], term_int(term->terms, TYPE_BOOL, false));
  if (term->op == OP_OR)
    return lower_select(frame, term, term_int(term->terms, TYPE_BOOL, true), operands[1]);
  if (term->method) return lower_addition(frame, term);
  if (term->op == OP_PHILOX) split_counters(frame, term);
  const Value *values[MAX_ARITY] = {NULL};
  for (int i = 0; i < term->operands.count; i++) values[i] = lower(frame, operands[i]);
  return value_apply(frame->b, term->op, values);
}

static const Value *lower_ticket(Frame *frame, const Term *ticket) {
  Builder *b = frame->b;
  const Term *read = ticket->operands.items[0];
  const Value *counter = scope_element(frame->scope, read->read.tensor, read->read.subscripts);
  return build_call_result(
      b, "ticket",
      value_call(b, ticket->type, "hd_count_up", NO_POLYS, VALUES(value_address(b, counter))));
}

static const Value *lower_table(Frame *frame, const Term *lookup) {
  Builder *b = frame->b;
  const Poly *place = scope_poly(frame->scope, lookup->operands.items[0]->index);
  Memory *table = build_table(b, lookup->table, lookup->type);
  return value_element(b, table, POLYS(edge_apply(EDGE_CLAMP, place, table->dims[0])));
}

static const Value *lower_sort(Frame *frame, const Term *sort) {
  const Value *rank = lower(frame, sort_rank(sort));
  SortedRow row = scope_sorted(frame->scope);
  if (row.read) return row.read(row.context, sort, rank);
  return search_for_rank(frame->scope, sort, lower_end(frame, sort_length(sort), "length"), rank);
}

static const Value *lower_fresh(Frame *frame, const Term *term) {
  Builder *b = frame->b;
  Idiom idiom = idiom_find(scope_plan(frame->scope), term);
  if (idiom.helper) return lower_idiom(frame, term, &idiom);
  switch (term->kind) {
  case TERM_CONSTANT: return value_constant(b, term->constant);
  case TERM_INDEX: return value_index(b, scope_poly(frame->scope, term->index));
  case TERM_SCALAR: return value_scalar(b, term->scalar);
  case TERM_READ: return scope_element(frame->scope, term->read.tensor, term->read.subscripts);
  case TERM_TABLE: return lower_table(frame, term);
  case TERM_APPLY: return lower_application(frame, term);
  case TERM_CAST: return value_cast(b, lower(frame, term->operands.items[0]), term->type);
  case TERM_BIND: lower_binding(frame, term); return lower(frame, term->operands.items[0]);
  case TERM_CHECK: return lower_check(frame, term);
  case TERM_REDUCE: return lower_reduction(frame, term);
  case TERM_SORT: return lower_sort(frame, term);
  case TERM_TICKET: return lower_ticket(frame, term);
  case TERM_STORE:
  case TERM_EACH:
  case TERM_SKIP: break;
  }
  assert(!"an effect has no value");
  return NULL;
}

static const Value *lower(Frame *frame, const Term *term) {
  const Value *value = find(frame, term);
  if (value) return value;
  value = lower_fresh(frame, term);
  if (!deserves_name(frame, term) || table_get_pointer(&frame->named, term)) return value;
  value = build_let(frame->b, name_for(term), value);
  table_put_pointer(&frame->named, term, value);
  return value;
}

// ---- Effects ----

static void run_store(Frame *frame, const Term *store, const Value *value) {
  const Term *place = store->store.place;
  const Value *element = scope_place(frame->scope, place);
  if (!element && place->read.tensor->is_local) return;
  if (!element) element = scope_element(frame->scope, place->read.tensor, place->read.subscripts);
  if (store->store.is_atomic)
    build_atomic(frame->b, store->store.monoid, element,
                 value_cast(frame->b, value, element->type));
  else
    build_store(frame->b, element, value);
}

// Whether a reduction is the running total of a walk through `range`.
static bool follows_walk(const Frame *frame, const Term *term, Range range) {
  if (term->kind != TERM_REDUCE || term->bound.count != 1 || monoid_finds_index(term->monoid) ||
      find(frame, term))
    return false;
  Range own = term_range(term, 0);
  const Term *through = term_index(term->terms, poly_add_int(range.symbol->poly, 1));
  return own.start == range.start && own.end == through &&
         !term_uses(term->operands.items[0], range.symbol);
}

// Whether the store may be passed over without a fault, as one with a `?` is.
static bool may_skip(const Term *effect) {
  while (effect->kind == TERM_BIND || effect->kind == TERM_CHECK)
    effect = effect->operands.items[effect->kind == TERM_CHECK];
  return effect->kind != TERM_STORE;
}

// A scan along the innermost range is carried from one point to the next, which keeps it linear.
static void run_each(Frame *frame, const Term *each) {
  Builder *b = frame->b;
  Frame inner = enter(frame);
  for (int i = 0; i < each->bound.count - 1; i++)
    open_range(&inner, term_range(each, i), UNROLL_AUTO);
  Range last = term_range(each, each->bound.count - 1);
  TermList parts = term_certain_subterms(effect_store(each));
  TermList scans = {0};
  LongSum *sums = NEW_ARRAY(inner.named.arena, LongSum, parts.count);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (!follows_walk(frame, part, last) || may_skip(each->operands.items[0])) continue;
    sums[scans.count] = declare_total(b, part);
    table_put_pointer(&inner.named, part, sums[scans.count].total);
    LIST_PUSH(inner.named.arena, &scans, part);
  }
  const Poly *counter = open_range(&inner, last, UNROLL_AUTO);
  for (int i = 0; i < scans.count; i++) {
    Frame step = enter(&inner);
    scope_bind_index(step.scope, scans.items[i]->bound.items[0], counter);
    accumulate(&step, scans.items[i], sums[i]);
  }
  run(&inner, each->operands.items[0]);
  for (int i = 0; i < each->bound.count; i++) build_end(b);
}

static void run(Frame *frame, const Term *effect) {
  const Term *const *operands = effect->operands.items;
  if (effect->kind == TERM_STORE) {
    run_store(frame, effect, lower(frame, operands[0]));
  } else if (effect->kind == TERM_BIND) {
    lower_binding(frame, effect);
    run(frame, operands[0]);
  } else if (effect->kind == TERM_CHECK) {
    lower_check(frame, effect);
  } else if (effect->kind == TERM_EACH) {
    run_each(frame, effect);
  } else if (effect->kind == TERM_APPLY) {
    Frame inner = enter(frame);
    build_if(frame->b, lower(frame, operands[0]));
    run(&inner, operands[1]);
    build_end(frame->b);
  }
}

// ---- Entrances ----

static void find_shared(const Scope *scope, const Term *term, Table *seen, Table *shared) {
  bool was_seen = table_get_pointer(seen, term);
  table_put_pointer(was_seen ? shared : seen, term, term);
  if (was_seen || scope_has(scope, term)) return;
  for (int i = 0; i < term->operands.count; i++)
    find_shared(scope, term->operands.items[i], seen, shared);
}

static Frame first_frame(Scope *scope, const Term *term) {
  Table seen = {.arena = term_arena(term)};
  Table *shared = arena_copy(seen.arena, &seen, 1, sizeof seen);
  find_shared(scope, term, &seen, shared);
  return (Frame){scope_child(scope), scope_builder(scope), shared, {.arena = seen.arena}, NULL};
}

const Value *lower_term(Scope *scope, const Term *term) {
  Frame frame = first_frame(scope, term);
  return lower(&frame, term);
}

void lower_lookup(Scope *scope, const Symbol *symbol, const Term *value) {
  Frame frame = first_frame(scope, value);
  look_up(&frame, symbol, value);
  scope_bind_index(scope, symbol, scope_poly(frame.scope, symbol->poly));
}

const Poly *lower_index(Scope *scope, const Term *term, const char *name) {
  Frame frame = first_frame(scope, term);
  return lower_end(&frame, term, name);
}

void lower_range(Scope *scope, Range range) {
  Frame frame = first_frame(scope, range.end);
  scope_bind_index(scope, range.symbol, open_range(&frame, range, UNROLL_AUTO));
}

void lower_effect(Scope *scope, const Term *effect) {
  Frame frame = first_frame(scope, effect);
  const Term *store = effect_store(effect);
  const Term *place = store->store.place;
  if (effect != store || store->store.is_atomic || scope_place(scope, place)) {
    run(&frame, effect);
    scope_note_store(scope, place, NULL);
    return;
  }
  const char *name = tensor_register_name(term_arena(effect), place->read.tensor);
  const Value *value = build_let(frame.b, name, lower(&frame, store->operands.items[0]));
  run_store(&frame, store, value);
  scope_note_store(scope, place, value);
}
