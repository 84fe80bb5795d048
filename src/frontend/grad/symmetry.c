// Finds the statistics of a row whose adjoints need no pass over the row. It follows a small change
// d of each forwards, for as long as that only shifts or scales what it reaches:
//
//   top[i]   = max[j](S[i, j])             suppose that top[i] grows by d
//   E[i, j]  = exp(S[i, j] - top[i])       scales by -d
//   total[i] = sum[j](E[i, j])             scales by -d
//   P[i, j]  = E[i, j] / total[i]          stays, so the adjoint of `top` is 0
//
// A divisor is followed to the sums of its quotients, which are smaller than the quotients are:
//
//   O[i, e] = sum[j](P[i, j] * V[j, e])    grad.total[i] = -sum[e](grad.O[i, e] * O[i, e]) /
//   total[i]
#include <math.h>

#include "frontend/grad/grad.h"

typedef enum {
  CHANGE_NONE,
  CHANGE_SHIFT, // by rate * d
  CHANGE_SCALE, // by rate * d * itself
  CHANGE_OTHER,
} ChangeKind;

typedef struct {
  ChangeKind kind;
  double rate;
  const Expr *unit; // or null: a size expression that multiplies the rate
  bool is_per_unit; // it divides instead
  // The element of the statistic that d belongs to: indices for an expression, axes for an array.
  const Var *const *row;
  const int *axes;
} Change;

typedef struct {
  Grad *g;
  int rank;      // of the statistic
  Table changes; // by Array, and by local name
} Trace;

static const Change OTHER = {.kind = CHANGE_OTHER};

static Change with_rate(Change change, double rate) {
  change.rate = rate;
  return rate == 0 && change.kind != CHANGE_OTHER ? (Change){0} : change;
}

static bool are_alike(const Trace *t, Change a, Change b) {
  if (a.kind != b.kind || a.kind == CHANGE_OTHER) return false;
  for (int i = 0; a.kind != CHANGE_NONE && i < t->rank; i++)
    if (a.row[i] != b.row[i]) return false;
  return exprs_match(a.unit, b.unit) && a.is_per_unit == b.is_per_unit;
}

// ---- Operations ----

// Of a sum, for shifts, and of a product, for scales.
static Change add_rates(const Trace *t, ChangeKind kind, Change a, Change b, double sign) {
  if (a.kind == CHANGE_NONE) return b.kind == kind ? with_rate(b, sign * b.rate) : OTHER;
  if (a.kind != kind || (b.kind != CHANGE_NONE && !are_alike(t, a, b))) return OTHER;
  return with_rate(a, a.rate + sign * b.rate);
}

// No shift moves an infinity, and no scale moves 0.
static bool is_unmoved(const Expr *expr, ChangeKind kind) {
  if (kind == CHANGE_SCALE) return is_number(expr, 0);
  return kind == CHANGE_SHIFT && expr->kind == EXPR_CONSTANT && isinf(expr->constant.f);
}

static Change either(const Trace *t, const Expr *const *sides, Change a, Change b) {
  if (is_unmoved(sides[1], a.kind)) return a;
  if (is_unmoved(sides[0], b.kind)) return b;
  return are_alike(t, a, b) && a.rate == b.rate ? a : OTHER;
}

static Change shift_times(Change shift, const Expr *factor, bool divides) {
  if (shift.unit || !is_size_expr(factor)) return OTHER;
  shift.unit = factor;
  shift.is_per_unit = divides;
  return shift;
}

static Change of_product(const Trace *t, const Expr *product, Change a, Change b) {
  bool divides = product->apply.op == OP_DIV;
  if (a.kind == CHANGE_SHIFT && b.kind == CHANGE_NONE)
    return shift_times(a, product->apply.operands[1], divides);
  if (b.kind == CHANGE_SHIFT && a.kind == CHANGE_NONE && !divides)
    return shift_times(b, product->apply.operands[0], false);
  return add_rates(t, CHANGE_SCALE, a, b, divides ? -1 : 1);
}

static Change turned(Change change, ChangeKind from, ChangeKind to, double rate) {
  change.kind = change.kind == from ? to : CHANGE_OTHER;
  return with_rate(change, rate);
}

// `isnan(x) ? a : x`, which changes as x does wherever that has a meaning.
static bool replaces_nan(const Expr *select) {
  const Expr *test = select->apply.operands[0];
  return expr_applies(test, OP_IS_NAN) &&
         exprs_match(test->apply.operands[0], select->apply.operands[2]);
}

static Change change_of(Trace *t, const Expr *expr);

static Change of_operation(Trace *t, const Expr *expr) {
  Op op = expr->apply.op;
  const Expr *const *operands = expr->apply.operands + (op == OP_SELECT);
  if (op_rounds(op)) return (Change){0};
  Change a = change_of(t, operands[0]);
  Change b = op_info(op)->arity > 1 ? change_of(t, operands[1]) : (Change){0};
  if (a.kind == CHANGE_NONE && b.kind == CHANGE_NONE) return a;
  if (op == OP_SELECT && a.kind == CHANGE_NONE && replaces_nan(expr)) return b;
  if (op == OP_SELECT || op == OP_MAX || op == OP_MIN) return either(t, operands, a, b);
  if ((op == OP_ADD || op == OP_SUB) && a.kind == CHANGE_SCALE) return either(t, operands, a, b);
  if (op == OP_ADD || op == OP_SUB) return add_rates(t, CHANGE_SHIFT, a, b, op == OP_SUB ? -1 : 1);
  if (op == OP_MUL || op == OP_DIV) return of_product(t, expr, a, b);
  if (op == OP_NEGATE) return a.kind == CHANGE_SHIFT ? with_rate(a, -a.rate) : a;
  if (op == OP_EXP) return turned(a, CHANGE_SHIFT, CHANGE_SCALE, a.rate);
  if (op == OP_EXP2) return turned(a, CHANGE_SHIFT, CHANGE_SCALE, a.rate * log(2));
  if (op == OP_LOG) return turned(a, CHANGE_SCALE, CHANGE_SHIFT, a.rate);
  return op == OP_LOG2 ? turned(a, CHANGE_SCALE, CHANGE_SHIFT, a.rate / log(2)) : OTHER;
}

// ---- Expressions ----

static Change of_read(Trace *t, const Expr *read) {
  const Change *known = table_get_pointer(&t->changes, read->read.array);
  if (read->read.fallback && (known || change_of(t, read->read.fallback).kind)) return OTHER;
  if (!known) return (Change){0};
  const Var **row = NEW_ARRAY(t->g->arena, const Var *, t->rank);
  for (int i = 0; i < t->rank; i++) {
    const Expr *subscript = read->read.subscripts[known->axes[i]];
    if (subscript->kind != EXPR_VAR || subscript->var->kind != VAR_INDEX) return OTHER;
    row[i] = subscript->var;
  }
  Change change = *known;
  change.row = row;
  return change;
}

static Change of_fold(Trace *t, const Expr *fold) {
  Change change = change_of(t, fold->reduce.body);
  if (change.kind == CHANGE_NONE || change.kind == CHANGE_OTHER) return change;
  for (int i = 0; i < t->rank; i++)
    if (LIST_HAS(&fold->reduce.indices, change.row[i])) return OTHER;
  Monoid monoid = fold->reduce.monoid;
  return monoid == MONOID_PROD || (monoid == MONOID_SUM && change.kind == CHANGE_SHIFT) ? OTHER
                                                                                        : change;
}

// An 8-bit result is too coarse to stand for what was rounded to it.
static Change of_cast(Trace *t, const Expr *cast) {
  Change change = change_of(t, cast->cast);
  return change.kind != CHANGE_NONE && type_bytes(cast->type) == 1 ? OTHER : change;
}

static void note_change(Trace *t, const void *owner, Change change) {
  table_put_pointer(&t->changes, owner, arena_copy(t->g->arena, &change, 1, sizeof change));
}

static Change change_of(Trace *t, const Expr *expr) {
  checker_charge(t->g->checker, t->g->gradient->span, 1);
  if (!type_is_float(expr->type) || is_stop(expr)) return (Change){0};
  const Change *local = NULL;
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: local = table_get_pointer(&t->changes, expr->var); break;
  case EXPR_READ: return of_read(t, expr);
  case EXPR_APPLY: return of_operation(t, expr);
  case EXPR_CAST: return of_cast(t, expr);
  case EXPR_LET:
    note_change(t, expr->let.var, change_of(t, expr->let.value));
    return change_of(t, expr->let.body);
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT: return of_fold(t, expr);
  }
  return local ? *local : (Change){0};
}

// ---- Statements ----

// What a block does with an array.
typedef struct {
  bool is_declared;
  int store_count, last_read;
} Usage;

typedef struct {
  Grad *g;
  const StatementList *block;
  Table usage; // by Array
  int position;
} Survey;

static Usage *usage_of(Survey *survey, const Array *array) {
  Usage *usage = table_get_pointer(&survey->usage, array);
  if (!usage) table_put_pointer(&survey->usage, array, usage = NEW(survey->g->arena, Usage));
  return usage;
}

static bool note_read(const Expr *expr, void *context) {
  Survey *survey = context;
  if (expr->kind == EXPR_READ) usage_of(survey, expr->read.array)->last_read = survey->position;
  return false;
}

static void survey_statement(Survey *survey, const Statement *statement) {
  if (statement->kind == STATEMENT_DECLARE)
    usage_of(survey, statement->declare)->is_declared = true;
  statement_find(statement, note_read, survey);
  StatementList stores = {0};
  collect_stores(survey->g, statement, &stores);
  for (int i = 0; i < stores.count; i++)
    usage_of(survey, stores.items[i]->store.target)->store_count++;
}

// Whether the store alone gives its target a value, which only this block can use.
static bool defines(Survey *survey, const Store *store) {
  const Usage *usage = usage_of(survey, store->target);
  bool is_own =
      usage->is_declared || (store->target->role == ARRAY_OUTPUT && survey->g->depth == 0);
  return is_own && usage->store_count == 1 && !store->combines &&
         store->target != survey->g->gradient->value;
}

// The place of each of the row's indices among these, or null if one is not there.
static const int *find_places(const Trace *t, Change change, const Expr *const *among, int count) {
  int *places = NEW_ARRAY(t->g->arena, int, t->rank + 1);
  for (int i = 0; i < t->rank; i++) {
    while (places[i] < count &&
           (among[places[i]]->kind != EXPR_VAR || among[places[i]]->var != change.row[i]))
      places[i]++;
    if (places[i] == count) return NULL;
  }
  return places;
}

static bool is_reduction(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_REDUCE;
}

static bool reads_changed(const Expr *expr, void *changes) {
  return expr->kind == EXPR_READ && table_get_pointer(changes, expr->read.array);
}

// A backward kernel's `sum(Y * dY)` is never computed, so nothing else would make it compute Y.
static bool is_only_weighed(Survey *survey, const Array *array) {
  const Statement *reader = survey->block->items[usage_of(survey, array)->last_read];
  if (array->role != ARRAY_TEMPORARY || reader->kind != STATEMENT_STORE) return false;
  const Array *total = reader->store.target;
  return total->rank == 0 && total->role == ARRAY_TEMPORARY &&
         !is_nonlinear(survey->g, reader->store.value);
}

typedef LIST(Quotient) Quotients;

// Returns false if the change becomes something that cannot be followed.
static bool follow_store(Survey *survey, Trace *t, const Statement *statement, const Array *divisor,
                         Quotients *quotients) {
  const Store *store = &statement->store;
  Change change = change_of(t, store->value);
  if (change.kind == CHANGE_NONE || change.kind == CHANGE_OTHER) return change.kind == CHANGE_NONE;
  if (divisor && expr_find(store->value, is_reduction, NULL)) {
    const int *row =
        find_places(t, change, subscripts_from(t->g, store->indices), store->indices.count);
    LIST_PUSH(t->g->arena, quotients, (Quotient){statement, divisor, change.rate, row});
    return change.kind == CHANGE_SCALE && change.rate < 0 && !change.unit && !store->combines &&
           !is_only_weighed(survey, store->target) &&
           !table_get_pointer(&t->g->shadows, store->target) &&
           !table_get_pointer(&t->g->quotients, statement);
  }
  change.axes = find_places(t, change, store->subscripts, store->target->rank);
  note_change(t, store->target, change);
  return change.axes && defines(survey, store) &&
         (change.kind == CHANGE_SCALE || store_covers_target(t->g, store));
}

// Whether a change of the statement's target reaches the value only through `quotients`.
static bool follow(Survey *survey, int position, ChangeKind kind, Quotients *quotients) {
  static const int AXES[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Grad *g = survey->g;
  const Array *statistic = survey->block->items[position]->store.target;
  Trace t = {g, statistic->rank, {.arena = g->arena}};
  note_change(&t, statistic, (Change){kind, 1, .axes = AXES});
  for (int last = usage_of(survey, statistic)->last_read;
       ++position <= last && !grad_has_failed(g);) {
    const Statement *statement = survey->block->items[position];
    if (!statement_is_active(g, statement) || !statement_find(statement, reads_changed, &t.changes))
      continue;
    if (statement->kind != STATEMENT_STORE ||
        !follow_store(survey, &t, statement, kind == CHANGE_SCALE ? statistic : NULL, quotients))
      return false;
    const Array *target = statement->store.target;
    int reach = table_get_pointer(&t.changes, target) ? usage_of(survey, target)->last_read : 0;
    if (reach > last) last = reach;
  }
  return true;
}

static bool is_extreme(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_REDUCE &&
         (expr->reduce.monoid == MONOID_MAX || expr->reduce.monoid == MONOID_MIN);
}

void find_symmetries(Grad *g, const StatementList *block) {
  Survey survey = {g, block, .usage.arena = g->arena};
  for (; survey.position < block->count; survey.position++)
    survey_statement(&survey, block->items[survey.position]);
  for (int i = 0; i < block->count; i++) {
    const Store *store = &block->items[i]->store;
    if (block->items[i]->kind != STATEMENT_STORE || !is_active(g, store->target) ||
        !defines(&survey, store))
      continue;
    array_cell(g, store->target)->is_defined_once = true;
    if (!expr_find(store->value, is_reduction, NULL)) continue;
    Quotients quotients = {0};
    bool is_shift = expr_find(store->value, is_extreme, NULL);
    if (!follow(&survey, i, is_shift ? CHANGE_SHIFT : CHANGE_SCALE, &quotients)) continue;
    array_cell(g, store->target)->is_bypassed = true;
    for (int n = 0; n < quotients.count; n++)
      table_put_pointer(&g->quotients, quotients.items[n].statement, &quotients.items[n]);
  }
}
