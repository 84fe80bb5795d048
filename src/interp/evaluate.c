// Evaluates an expression by walking its tree. Where rounding leaves a condition or a subscript in
// doubt, the value is the reference's own, and its error admits what the alternatives would give.
#include "interp/machine.h"

// A read that may be any of more elements than this may as well be anything.
enum { MOST_DOUBTFUL_READS = 64 };

void evaluate_site(Machine *machine, const Contents *contents, const Expr *const *subscripts,
                   Site *site) {
  site->outside = -1;
  site->is_in_doubt = false;
  for (int axis = 0; axis < contents->array->rank; axis++) {
    const Expr *expr = subscripts[axis];
    Value subscript =
        expr->kind == EXPR_VAR ? machine->scope.vars[expr->var->id] : evaluate(machine, expr);
    site->at[axis] = subscript.scalar.i;
    site->errors[axis] = subscript.error;
    site->is_in_doubt |= subscript.error > 0;
    if (subscript.scalar.u >= (uint64_t)contents->view.shape[axis] && site->outside < 0)
      site->outside = axis;
  }
}

void site_fault(Machine *machine, const Contents *contents, const Expr *const *subscripts,
                const Site *site, bool is_store) {
  int axis = site->outside;
  Access access = {contents->array, axis, is_store, subscripts[axis]->span};
  access_report(&access, &(Overrun){site->at[axis], contents->view.shape[axis]},
                machine->diagnostics);
  machine_stop(machine, INTERP_OUT_OF_BOUNDS);
}

bool site_visit(const Site *site, const Contents *contents, int64_t limit,
                void (*visit)(const int64_t *at, void *context), void *context) {
  int rank = contents->array->rank;
  int64_t low[MAX_RANK];
  int64_t extents[MAX_RANK];
  double count = 1;
  for (int axis = 0; axis < rank; axis++) {
    double first = fmax((double)site->at[axis] - site->errors[axis], 0);
    double last =
        fmin((double)site->at[axis] + site->errors[axis], (double)contents->view.shape[axis] - 1);
    if (first > last) return true;
    low[axis] = (int64_t)ceil(first);
    extents[axis] = (int64_t)last - low[axis] + 1;
    count *= (double)extents[axis];
  }
  if (count > (double)limit) return false;
  for (int64_t number = 0; number < (int64_t)count; number++) {
    int64_t at[MAX_RANK];
    int64_t rest = number;
    for (int axis = 0; axis < rank; rest /= extents[axis++])
      at[axis] = low[axis] + rest % extents[axis];
    visit(at, context);
  }
  return true;
}

static Value speculate(Machine *machine, const Expr *expr) {
  machine->speculation++;
  Value value = evaluate(machine, expr);
  machine->speculation--;
  return value;
}

typedef struct {
  Machine *machine;
  const Contents *contents;
  Value value;
} DoubtfulRead;

static void admit_element(const int64_t *at, void *context) {
  DoubtfulRead *read = context;
  Value element = contents_get(read->machine, read->contents, at);
  read->value = value_either(read->value, value_converted(element, read->value.scalar.type));
}

static Value read_site(Machine *machine, const Expr *expr, const Contents *contents,
                       const Site *site) {
  if (site->outside < 0) {
    Value element = contents_get(machine, contents, site->at);
    return element.scalar.type == expr->type ? element : value_converted(element, expr->type);
  }
  if (expr->read.fallback) return evaluate(machine, expr->read.fallback);
  if (!machine->speculation && !site->is_in_doubt)
    site_fault(machine, contents, expr->read.subscripts, site, false);
  return value_within((Scalar){expr->type, .u = 0}, INFINITY);
}

static Value evaluate_read(Machine *machine, const Expr *expr) {
  const Contents *contents = machine->scope.arrays[expr->read.array->id];
  Site site;
  evaluate_site(machine, contents, expr->read.subscripts, &site);
  Value value = read_site(machine, expr, contents, &site);
  if (!site.is_in_doubt) return value;
  DoubtfulRead read = {machine, contents, value};
  if (!site_visit(&site, contents, MOST_DOUBTFUL_READS, admit_element, &read))
    read.value = value_within(value.scalar, INFINITY);
  return expr->read.fallback ? value_either(read.value, speculate(machine, expr->read.fallback))
                             : read.value;
}

// `?:`, `&&` and `||`. A side that is null has the value of the condition that selects it.
static Value evaluate_choice(Machine *machine, const Expr *test, const Expr *if_true,
                             const Expr *if_false) {
  Value condition = evaluate(machine, test);
  const Expr *taken = condition.scalar.i ? if_true : if_false;
  if (condition.error == 0) return taken ? evaluate(machine, taken) : condition;
  const Expr *other = condition.scalar.i ? if_false : if_true;
  Value opposite = value_exact((Scalar){TYPE_BOOL, .i = !condition.scalar.i});
  Value chosen = taken ? speculate(machine, taken) : value_exact(condition.scalar);
  return value_either(chosen, other ? speculate(machine, other) : opposite);
}

static Value evaluate_apply(Machine *machine, const Expr *expr, bool is_decisive);

// An operand that goes straight to a rounding function, an integer cast or an equality can be
// neither fused nor found by a reciprocal, so arithmetic on exact values gives it exactly.
static Value evaluate_operand(Machine *machine, const Expr *expr, bool is_decisive) {
  if (!is_decisive || expr->kind != EXPR_APPLY || expr->apply.op > OP_DIV)
    return evaluate(machine, expr);
  machine->steps++;
  return evaluate_apply(machine, expr, true);
}

static Value evaluate_cast(Machine *machine, const Expr *expr) {
  Value value = value_converted(evaluate_operand(machine, expr->cast, type_is_integer(expr->type)),
                                expr->type);
  // A size expression has one value everywhere, because the host computes it.
  bool is_size = value.error > 0 && type_is_integer(expr->type) &&
                 facts_uses(machine, expr)->count == 0 && facts_is_plain(expr);
  return is_size ? value_exact(value.scalar) : value;
}

static bool is_finite(Scalar scalar) { return !type_is_float(scalar.type) || isfinite(scalar.f); }

static void note_loss(Machine *machine, const Expr *expr, const Value *operands, Scalar result) {
  for (int i = 0; i < 2; i++)
    if (scalar_is_nan(operands[i].scalar) || isinf(operands[i].error)) return;
  bool were_finite = is_finite(operands[0].scalar) && is_finite(operands[1].scalar);
  Loss loss = were_finite ? LOSS_OF_RANGE : LOSS_NONE;
  if (scalar_is_nan(result)) loss = were_finite ? LOSS_OF_DOMAIN : LOSS_OF_INFINITIES;
  if (loss <= machine->loss) return;
  machine->loss = loss;
  machine->loser = expr;
}

static Value apply(Machine *machine, const Expr *expr, const Value *values, bool is_decisive) {
  Op op = expr->apply.op;
  if (!machine->tracks_errors || (is_decisive && values[0].error == 0 && values[1].error == 0 &&
                                  scalar_to_double(values[1].scalar) != 0))
    return value_exact(scalar_apply(op, (Scalar[]){values[0].scalar, values[1].scalar}));
  Value result = value_applied(op, values[0], values[1], machine->coarsest);
  if (!type_is_float(expr->type) || isfinite(result.scalar.f + result.error)) return result;
  note_loss(machine, expr, values, result.scalar);
  // A sum may drop a term whose weight is zero, even if the other factor is NaN.
  bool is_masked = op == OP_MUL && isnan(result.scalar.f) &&
                   (values[0].scalar.f == 0 || values[1].scalar.f == 0);
  return is_masked && machine->sums ? value_within(result.scalar, INFINITY) : result;
}

Value evaluate_factors(Machine *machine, const Expr *expr, Factors *factors) {
  if (expr->kind != EXPR_APPLY || (expr->apply.op != OP_MUL && expr->apply.op != OP_DIV)) {
    Value factor = evaluate(machine, expr);
    if (!facts_is_link(machine, expr)) factors_add(factors, factor.scalar.f);
    return factor;
  }
  machine->steps++;
  const Expr *const *operands = expr->apply.operands;
  Value values[2];
  values[0] = evaluate_factors(machine, operands[0], factors);
  if (expr->apply.op == OP_MUL) {
    values[1] = evaluate_factors(machine, operands[1], factors);
  } else {
    values[1] = evaluate(machine, operands[1]);
    factors_add(factors, 1 / values[1].scalar.f);
  }
  return apply(machine, expr, values, false);
}

static Value evaluate_philox(Machine *machine, const Expr *expr) {
  Scalar operands[MAX_ARITY];
  bool is_in_doubt = false;
  for (int i = 0; i < op_info(OP_PHILOX)->arity; i++) {
    Value operand = evaluate(machine, expr->apply.operands[i]);
    operands[i] = operand.scalar;
    is_in_doubt |= operand.error > 0;
  }
  return value_within(scalar_apply(OP_PHILOX, operands), is_in_doubt ? INFINITY : 0);
}

static Value evaluate_bitcast(Machine *machine, const Expr *expr) {
  Value result =
      value_bitcast(evaluate_operand(machine, expr->apply.operands[1], true), expr->type);
  return machine->tracks_errors ? result : value_exact(result.scalar);
}

static Value evaluate_apply(Machine *machine, const Expr *expr, bool is_decisive) {
  Op op = expr->apply.op;
  const Expr *const *operands = expr->apply.operands;
  if (op == OP_SELECT) return evaluate_choice(machine, operands[0], operands[1], operands[2]);
  if (op == OP_AND) return evaluate_choice(machine, operands[0], operands[1], NULL);
  if (op == OP_OR) return evaluate_choice(machine, operands[0], NULL, operands[1]);
  if (op == OP_PHILOX) return evaluate_philox(machine, expr);
  if (op == OP_BITCAST) return evaluate_bitcast(machine, expr);
  Value values[2];
  bool decides = op == OP_EQUAL || op == OP_NOT_EQUAL || (op >= OP_FLOOR && op <= OP_TRUNC);
  values[0] = evaluate_operand(machine, operands[0], decides);
  values[1] = op_info(op)->arity > 1 ? evaluate_operand(machine, operands[1], decides) : values[0];
  return apply(machine, expr, values, is_decisive);
}

Value evaluate(Machine *machine, const Expr *expr) {
  machine->steps++;
  switch (expr->kind) {
  case EXPR_CONSTANT: return value_exact(expr->constant);
  case EXPR_VAR: return machine->scope.vars[expr->var->id];
  case EXPR_READ: return evaluate_read(machine, expr);
  case EXPR_APPLY: return evaluate_apply(machine, expr, false);
  case EXPR_CAST: return evaluate_cast(machine, expr);
  case EXPR_LET:
    machine->scope.vars[expr->let.var->id] = evaluate(machine, expr->let.value);
    return evaluate(machine, expr->let.body);
  case EXPR_REDUCE: return evaluate_reduction(machine, expr);
  case EXPR_SORT: return evaluate_sort(machine, expr);
  case EXPR_SCAN: break;
  }
  return evaluate_scan(machine, expr);
}
