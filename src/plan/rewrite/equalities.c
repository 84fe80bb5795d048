// A reduction whose terms vanish unless an index equals a key need not try every value of it.
//
//   X[t] = sum[v](Token[t] == v ? Table[v] : 0)     a gather:   X[t] = Table[Token[t]] ?? 0
//   H[b] = sum[i](Key[i] == b ? W[i] : 0)           a scatter:  H[Key[i]]? += W[i]
//
// Why the results are the same:
//
// - The terms that are left out are the monoid's identity, or have a factor that the equality makes
//   zero, which the language lets the compiler drop. The term that is kept is evaluated only where
//   the key is in range, so no NaN or infinity comes in that the program avoids.
// - Faults. The terms that are left out have no checks. A key that may fault is gathered by only if
//   the program evaluates it for every term, and not if there are none. A scatter must be safe.
// - The same bits on every run. A gather has one term, and only integers are scattered.
#include "plan/analysis/factors.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"

// ---- Finding the equality ----

// The reduction's body where the comparison's two sides are equal, or where they are not.
static const Term *body_where(const Term *reduction, const Term *comparison, bool are_equal) {
  const Term *outcome =
      term_int(comparison->terms, TYPE_BOOL, are_equal == (comparison->op == OP_EQUAL));
  return term_replace(reduction->operands.items[0], comparison, outcome);
}

bool equality_selects_terms(const Term *reduction, const Term *comparison) {
  enum { LARGEST_PRODUCT = 1024 };
  const Term *body = reduction->operands.items[0];
  for (int i = 0; i < comparison->symbols.count; i++)
    if (!term_uses(body, comparison->symbols.items[i])) return false;
  const Term *rest = body_where(reduction, comparison, false);
  return rest == term_identity(reduction->monoid, reduction) ||
         (reduction->monoid == MONOID_SUM && !rest->has_check && rest->size <= LARGEST_PRODUCT &&
          term_is_zero_product(rest));
}

// The comparisons of indices within a large reduction that leave no term where their sides differ.
static TermList find_equalities(const Term *reduction) {
  enum { MOST_TRIED = 8 };
  TermList found = {0};
  if (reduction->kind != TERM_REDUCE || !term_has_large_reduction(reduction) ||
      monoid_finds_index(reduction->monoid))
    return found;
  TermList parts = term_find(reduction->operands.items[0], TERM_APPLY);
  for (int i = 0, tried = 0; i < parts.count && tried < MOST_TRIED; i++) {
    const Term *part = parts.items[i];
    if ((part->op != OP_EQUAL && part->op != OP_NOT_EQUAL) ||
        part->operands.items[0]->type != TYPE_I64)
      continue;
    tried++;
    if (equality_selects_terms(reduction, part)) LIST_PUSH(term_arena(part), &found, part);
  }
  return found;
}

// ---- Solving it ----

typedef struct {
  const Term *key;      // the side that is data, or null
  const Symbol *bound;  // to that
  const Poly *position; // of the index; null if there is no solution
} Solution;

static Solution solve(const Term *comparison, const Symbol *index) {
  const Term *const *sides = comparison->operands.items;
  int own = sides[0]->kind == TERM_INDEX ? 0 : 1;
  const Term *other = sides[1 - own];
  Solution solution = {0};
  if (sides[own]->kind != TERM_INDEX || (other->kind != TERM_INDEX && term_uses(other, index)))
    return solution;
  if (other->kind != TERM_INDEX) solution = (Solution){other, .bound = term_create_symbol(other)};
  const Poly *difference =
      poly_sub(sides[own]->index, solution.key ? solution.bound->poly : other->index);
  const Poly *step = poly_coefficient(difference, index);
  if (!step || !(poly_equals_int(step, 1) || poly_equals_int(step, -1))) return (Solution){0};
  solution.position = poly_sub(index->poly, poly_mul(step, difference));
  bool may_overflow = !poly_as_symbol(solution.position) &&
                      (!poly_is_tame(solution.position) || term_may_be_huge(other));
  return may_overflow ? (Solution){0} : solution;
}

// `inside` where the solution lies on the axis, and otherwise `outside`, which is null for effects.
static const Term *at_solution(Solution solution, Axis axis, const Term *inside,
                               const Term *outside) {
  const Term *is_within = term_is_within(inside->terms, solution.position, axis.extent);
  inside = term_replace_symbol(inside, axis.symbol, solution.position);
  const Term *body =
      outside ? term_select(is_within, inside, outside) : term_when(is_within, inside);
  return solution.key ? term_bind(solution.bound, solution.key, body) : body;
}

// ---- Gathers ----

static bool can_evaluate_key(const Term *reduction, const Term *comparison) {
  TermList certain = term_certain_subterms(reduction->operands.items[0]);
  return LIST_HAS(&certain, comparison) || term_is_safe(comparison);
}

// The reduction without its index of this number, or null.
static const Term *gather_along(const Term *reduction, const Term *comparison, int number) {
  Range solved = term_range(reduction, number);
  Axis axis = {solved.symbol, range_extent(solved)};
  if (!axis.extent || !term_uses(comparison, axis.symbol)) return NULL;
  RangeList others = {0};
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (term_uses(range.start, axis.symbol) || term_uses(range.end, axis.symbol) ||
        range.start->has_read || range.end->has_read)
      return NULL;
    if (i != number) LIST_PUSH(term_arena(reduction), &others, range);
  }
  Solution solution = solve(comparison, axis.symbol);
  if (!solution.position) return NULL;
  const Term *identity = term_identity(reduction->monoid, reduction);
  const Term *term = at_solution(solution, axis, body_where(reduction, comparison, true), identity);
  const Term *has_terms = term_binary(OP_LESS, solved.start, solved.end);
  return term_reduce(reduction->monoid, others, term_select(has_terms, term, identity));
}

// Of several indices that could be solved for, the longest is, as that leaves the fewest terms.
static const Term *gather_longest(Plan *plan, const Term *reduction, const Term *comparison) {
  const Term *best = NULL;
  const Poly *longest = NULL;
  for (int i = 0; i < reduction->bound.count; i++) {
    const Term *gathered = gather_along(reduction, comparison, i);
    const Poly *extent = range_extent(term_range(reduction, i));
    if (!gathered || (best && class_at_most(&plan->class, poly_sub(extent, longest), 0))) continue;
    best = gathered;
    longest = extent;
  }
  return best;
}

static const Term *gather(const Term *term, void *plan) {
  TermList equalities = find_equalities(term);
  for (int i = 0; i < equalities.count; i++) {
    const Term *gathered = can_evaluate_key(term, equalities.items[i])
                               ? gather_longest(plan, term, equalities.items[i])
                               : NULL;
    if (gathered) return gather(gathered, plan);
  }
  return term;
}

const Term *term_as_gather(Plan *plan, const Term *term) {
  bool may = term->has_reduction && plan_may(plan, LIBERTY_NORMALISING);
  return may ? term_rewrite(term, gather, plan) : term;
}

// ---- Scatters ----

// With few bins or few terms, trying every bin costs less than atomics and two more launches.
static bool is_worth_scattering(Plan *plan, const Term *reduction, const AxisList *points) {
  Gauge gauge = {plan, .class = &plan->class};
  return estimate_with_launches(estimate_scatter(&gauge, reduction->operands.items[0], points)) <
         estimate_with_launches(estimate_reductions(&gauge, reduction));
}

// The task's axes that the reduction uses, but for the bins, and then its own indices.
static bool find_points(const Task *task, const Term *reduction, Axis bins, AxisList *points) {
  Arena *arena = term_arena(reduction);
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    if (axis.symbol != bins.symbol && term_uses(reduction, axis.symbol))
      LIST_PUSH(arena, points, axis);
  }
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (!range_extent(range)) return false;
    LIST_PUSH(arena, points, (Axis){range.symbol, range_extent(range)});
  }
  return true;
}

// Appends a task that fills a new tensor with the reduction's identity, and returns the element of
// it that stands for the reduction.
static const Term *add_results(Plan *plan, const Task *task, const Term *reduction,
                               const Symbol *loop, TaskList *tasks) {
  const Poly *dims[MAX_RANK], *subscripts[MAX_RANK];
  int rank = 0;
  for (int i = 0; i < task->axes.count; i++) {
    if (!term_uses(reduction, task->axes.items[i].symbol)) continue;
    dims[rank] = task->axes.items[i].extent;
    subscripts[rank++] = task->axes.items[i].symbol->poly;
  }
  const char *name = text_format(plan->arena, "%s_%s", task->name, monoid_name(reduction->monoid));
  Tensor *results = plan_add_tensor(plan, name, reduction->type, dims, rank);
  results->loop = loop;
  const Term *place;
  name = plan_unique_name(plan, text_format(plan->arena, "%s_zero", results->name));
  Task *fill = plan_add_whole_task(plan, name, task->span, results, &place);
  fill->effect = term_store(place, term_identity(reduction->monoid, reduction));
  LIST_PUSH(plan->arena, tasks, fill);
  return term_read(plan->terms, results, subscripts);
}

static bool can_scatter(const Task *task, const Term *reduction) {
  return type_is_integer(reduction->type) && reduction->monoid != MONOID_PROD &&
         reduction->type == type_widened(reduction->type) && task->axes.count <= MAX_RANK &&
         !task_store(task)->store.is_atomic && term_uses_only(reduction, &task->axes) &&
         !reduction->operands.items[0]->has_reduction && term_is_safe(reduction);
}

// Appends the tasks that scatter the reduction, if an equality picks one of the task's axes.
static void scatter(Plan *plan, Task *task, const Term *reduction, const Symbol *loop,
                    TaskList *tasks) {
  TermList equalities = find_equalities(reduction);
  if (!equalities.count || !can_scatter(task, reduction)) return;
  for (int i = 0; i < equalities.count * task->axes.count; i++) {
    const Term *comparison = equalities.items[i / task->axes.count];
    Axis bins = task->axes.items[i % task->axes.count];
    Solution solution = solve(comparison, bins.symbol);
    AxisList points = {0};
    if (!solution.position || !term_is_safe(comparison) ||
        !find_points(task, reduction, bins, &points) ||
        !is_worth_scattering(plan, reduction, &points))
      continue;
    const Term *result = add_results(plan, task, reduction, loop, tasks);
    const Term *store =
        term_atomic(reduction->monoid, result, body_where(reduction, comparison, true));
    Task *scattering = plan_add_task(plan, result->read.tensor->name, task->span);
    scattering->axes = points;
    scattering->effect = at_solution(solution, bins, store, NULL);
    LIST_PUSH(plan->arena, tasks, scattering);
    task->effect = term_replace(task->effect, reduction, result);
    plan_note_rewrite(plan, LIBERTY_NORMALISING,
                      "A %s under an equality in %s is scattered along %s, into %s.",
                      monoid_name(reduction->monoid), task_label(plan->arena, task),
                      bins.symbol->name, scattering->name);
    return;
  }
}

// ---- The pass ----

static void solve_task(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  const Term *gathered = term_as_gather(plan, task->effect);
  if (gathered != task->effect)
    plan_note_rewrite(plan, LIBERTY_NORMALISING,
                      "A reduction under an equality in %s reads only the terms that it keeps.",
                      task_label(plan->arena, task));
  task->effect = gathered;
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) scatter(plan, task, reductions.items[i], loop, tasks);
}

static void solve_block(Plan *plan, TaskList *tasks, const Symbol *loop) {
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    solve_block(plan, &task->body, task->counter);
    if (task->effect && task->effect->has_reduction) solve_task(plan, task, loop, &result);
    LIST_PUSH(plan->arena, &result, task);
  }
  *tasks = result;
}

void solve_equalities(Plan *plan, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_NORMALISING)) solve_block(plan, tasks, NULL);
}
