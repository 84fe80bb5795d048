// A sort of a few keys becomes a network of comparisons, where that is cheaper than a launch that
// sorts. It is then an expression like any other, which fuses and shares its loads, and only the
// comparisons that lead to the rank are kept:
//
//   sort[j in 0..3](X[i + j])[1]   fmin(max(X[i], fmin(X[i + 1], X[i + 2])), max(X[i + 1], X[i +
//   2]))
//
// `fmin` drops a NaN and `max` keeps it, so NaN sorts last. An argsort counts the keys that precede
// each one instead.
#include <math.h>

#include "base/integer.h"
#include "plan/choose/price.h"
#include "plan/passes.h"
#include "plan/skeleton/sort/sort.h"

enum { MOST_KEYS = 128, MOST_COUNTED_KEYS = 32 };

// An argsort that is left to the skeleton.
typedef struct {
  const Term *sort;
  AxisList axes;
} Kept;

typedef struct {
  Plan *plan;
  const Pins *pins;
  Monoid monoid; // of the sorts that are expanded in this round
  LIST(Kept) kept;
  const Task *task;
  int skeleton; // that the schedule names for its sorts, or -1
} Expander;

// ---- Networks ----

static void order(const Term **low, const Term **high) {
  const Term *a = *low, *b = *high;
  *low = term_binary(type_is_float(a->type) ? OP_FMIN : OP_MIN, a, b);
  *high = term_binary(OP_MAX, a, b);
}

// Every `step`th of some terms.
typedef struct {
  const Term **first;
  int count, step;
} Run;

static Run alternate(Run run, int start) {
  return (Run){run.first + (ptrdiff_t)start * run.step, (run.count + 1 - start) / 2, 2 * run.step};
}

// Batcher's odd-even merge, for sorted runs of any lengths.
static void merge_runs(Arena *arena, Run a, Run b, const Term **merged) {
  int count = a.count + b.count;
  if (!a.count || !b.count || count == 2) {
    for (int i = 0; i < count; i++)
      merged[i] =
          i < a.count ? a.first[(ptrdiff_t)i * a.step] : b.first[(ptrdiff_t)(i - a.count) * b.step];
    if (a.count && b.count) order(&merged[0], &merged[1]);
    return;
  }
  const Term **evens = NEW_ARRAY(arena, const Term *, count),
             **odds = evens + alternate(a, 0).count + alternate(b, 0).count;
  merge_runs(arena, alternate(a, 0), alternate(b, 0), evens);
  merge_runs(arena, alternate(a, 1), alternate(b, 1), odds);
  int odd_count = a.count / 2 + b.count / 2;
  for (int i = 0; i < count; i++)
    merged[i] = i % 2 && i / 2 < odd_count ? odds[i / 2] : evens[(i + 1) / 2];
  for (int i = 1; i + 1 < count && i / 2 < odd_count; i += 2) order(&merged[i], &merged[i + 1]);
}

// Each line of a window is sorted by itself first, since the next point's window has it too.
static void sort_terms(const Term **keys, int count, int line) {
  if (count < 2) return;
  Arena *arena = term_arena(keys[0]);
  int half = count > line ? count / line / 2 * line : count / 2;
  sort_terms(keys, half, line);
  sort_terms(keys + half, count - half, line);
  const Term **runs = arena_copy(arena, keys, (size_t)count, sizeof(Term *));
  merge_runs(arena, (Run){runs, half, 1}, (Run){runs + half, count - half, 1}, keys);
}

// The length of a line, where the index counts through a window as `j // 3` and `j % 3`; or 0.
static int64_t line_in(const Poly *poly, const Symbol *index) {
  int64_t line = 0;
  for (int i = 0; i < poly->count && !line; i++) {
    const Atom *atom = poly->monomials[i].atoms[0];
    if (atom->kind == ATOM_SYMBOL) continue;
    if (atom->kind == ATOM_MOD && atom->left == index->poly && poly_is_int(atom->right, &line))
      break;
    line = int_max(line_in(atom->left, index), line_in(atom->right, index));
  }
  return line;
}

static int find_line(const Term *sort, int count) {
  TermList reads = term_find(sort_key(sort), TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    int64_t line = line_in(access_offset(reads.items[i]), sort->bound.items[0]);
    if (line > 0 && count % line == 0) return (int)line;
  }
  return count;
}

// The keys are all evaluated before the choice, whose sides would otherwise each repeat the
// network.
static const Term *key_of_rank(const Term *sort, const Term **keys, int count) {
  const Term *rank = sort_rank(sort);
  sort_terms(keys, count, find_line(sort, count));
  Interval reach = term_tight_interval(rank);
  int first = (int)int_clamp(reach.low, 0, count - 1),
      last = (int)int_clamp(reach.high, first, count - 1);
  const Term *result = keys[last];
  for (int i = last - 1; i >= first; i--)
    result = term_select(term_binary(OP_EQUAL, rank, term_int(rank->terms, TYPE_I64, i)), keys[i],
                         result);
  for (int i = last; first < last && i >= first; i--) result = term_bind(NULL, keys[i], result);
  return result;
}

// 1 if `later` sorts before `earlier`, and otherwise 0.
static const Term *overtakes(const Term *later, const Term *earlier) {
  const Term *holds = term_binary(OP_LESS, later, earlier);
  if (type_is_float(later->type))
    holds = term_binary(OP_BIT_AND, term_unary(OP_NOT, term_binary(OP_LESS_EQUAL, earlier, later)),
                        term_unary(OP_NOT, term_unary(OP_IS_NAN, later)));
  return term_cast(holds, TYPE_I32);
}

static const Term *position_of_rank(const Term **keys, int count, const Term *rank) {
  Terms *terms = rank->terms;
  const Term *position = term_int(terms, TYPE_I32, 0);
  for (int i = 1; i < count; i++) {
    const Term *own = term_int(terms, TYPE_I32, i);
    for (int other = 0; other < count; other++)
      if (other != i)
        own = other < i ? term_binary(OP_SUB, own, overtakes(keys[i], keys[other]))
                        : term_binary(OP_ADD, own, overtakes(keys[other], keys[i]));
    const Term *is_it = term_cast(term_binary(OP_EQUAL, own, term_cast(rank, TYPE_I32)), TYPE_I32);
    position =
        term_binary(OP_ADD, position, term_binary(OP_MUL, is_it, term_int(terms, TYPE_I32, i)));
  }
  return term_bind(NULL, keys[0], term_cast(position, TYPE_I64));
}

static const Term *network_of(const Term *sort, int count) {
  const Term *keys[MOST_KEYS], *rank = sort_rank(sort);
  for (int i = 0; i < count; i++)
    keys[i] = term_replace_symbol(sort_key(sort), sort->bound.items[0],
                                  poly_int(terms_algebra(sort->terms), i));
  const Term *result = !count                             ? term_int(sort->terms, sort->type, 0)
                       : monoid_finds_index(sort->monoid) ? position_of_rank(keys, count, rank)
                                                          : key_of_rank(sort, keys, count);
  return rank->has_check ? term_bind(NULL, rank, result) : result;
}

// ---- Whether it pays ----

// A network is evaluated at each point. The sort skeleton sorts each row once, but takes a launch,
// and its results a trip through memory.
static bool is_cheaper(const Expander *expander, const Term *sort, const Term *network, int count) {
  Plan *plan = expander->plan;
  Gauge gauge = {plan, .class = &plan->class};
  double points = 1, rows = 1, results = 1;
  for (int i = 0; i < expander->task->axes.count; i++)
    if (!term_uses(sort, expander->task->axes.items[i].symbol))
      points *= gauge_extent(&gauge, expander->task->axes.items[i].extent);
  for (int i = 0; i < sort->symbols.count; i++) {
    const Symbol *symbol = sort->symbols.items[i];
    double trips = symbol_is_host(symbol) ? 1 : gauge_trips(&gauge, symbol);
    results *= trips;
    if (sort_row_uses(sort, symbol)) rows *= trips;
  }
  int words = type_words(sort_key(sort)->type) + monoid_finds_index(sort->monoid);
  double each = merge_instructions(1, count, words) + MEASURED.sort.thread +
                count * (MEASURED.sort.load + (double)term_cost(sort_key(sort)));
  double comparing = MEASURED.sort.compare[0] / 2 * (double)term_cost(network);
  double more = points * results * comparing - rows * each - results * MEASURED.sort.result;
  double throughput = cost_of_instructions(&plan->target, more / plan->target.multiprocessors);
  double latency = (double)term_cost(network) * MEASURED.dependent_instruction_seconds;
  double apart =
      MEASURED.launch_seconds + cost_of_bytes(&plan->target, results * type_bytes(sort->type));
  return throughput <= apart && latency <= apart + fmax(-throughput, 0);
}

// The skeleton gives a sort for next to nothing beside an argsort of the same key.
static bool is_sorted_anyway(const Expander *expander, const Term *sort) {
  for (int i = 0; i < expander->kept.count; i++) {
    const Kept *kept = &expander->kept.items[i];
    if (task_sorts_rows_of(expander->task, sort, kept->sort, &kept->axes,
                           &(Table){.arena = term_arena(sort)}))
      return true;
  }
  return false;
}

// Returns null if the sort had better stay.
static const Term *choose_network(const Expander *expander, const Term *sort) {
  int64_t count = term_constant_points(sort);
  const Term *key = sort_key(sort);
  if (count < 0 || count > (monoid_finds_index(sort->monoid) ? MOST_COUNTED_KEYS : MOST_KEYS) ||
      key->has_sort || term_has_large_reduction(key) || expander->skeleton == SKELETON_SORT)
    return NULL;
  const Term *network = network_of(sort, (int)count);
  if (expander->skeleton >= 0 || count < 2) return network;
  return !is_sorted_anyway(expander, sort) && is_cheaper(expander, sort, network, (int)count)
             ? network
             : NULL;
}

static const Term *expand(const Term *term, void *context) {
  Expander *expander = context;
  if (term->kind != TERM_SORT || term->monoid != expander->monoid) return term;
  const Term *network = choose_network(expander, term);
  if (!network && monoid_finds_index(term->monoid))
    LIST_PUSH(term_arena(term), &expander->kept, (Kept){term, task_row_axes(expander->task, term)});
  return network ? network : term;
}

static void expand_task(Task *task, void *context) {
  Expander *expander = context;
  if (!task->effect->has_sort) return;
  const Pin *pin = task_sort_obstacle(task) ? NULL : pins_find(expander->pins, task);
  int implied = pin && knobs_has(&pin->knobs, KNOB_METHOD) ? SKELETON_SORT : -1;
  expander->skeleton = pin ? knobs_get(&pin->knobs, KNOB_SKELETON, NULL, implied) : -1;
  expander->task = task;
  task->effect = term_rewrite(task->effect, expand, expander);
}

void expand_short_sorts(Plan *plan, const Pins *pins, const TaskList *tasks) {
  Expander expander = {plan, pins, .monoid = MONOID_ARGMIN};
  tasks_visit(tasks, expand_task, &expander);
  expander.monoid = MONOID_MIN;
  tasks_visit(tasks, expand_task, &expander);
}
