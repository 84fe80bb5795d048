// From the loop's statements to steps. A statement's long reductions each become a fold, which
// leaves one part for each warp in shared memory, and the statement then combines the parts.
#include "base/integer.h"
#include "plan/rewrite/loops/loops.h"
#include "plan/skeleton/resident/draft.h"

typedef struct {
  Draft *draft;
  Exchanges exchanges;
  const Task *task;     // being listed
  ResidentSteps *steps; // that it goes in
} Lister;

static void add_step(Draft *draft, ResidentSteps *steps, ResidentStep *step) {
  for (int i = 0; i < step->axes.count; i++) {
    StepAxis *axis = &step->axes.items[i];
    axis->span = draft_bound(draft, axis->reach);
  }
  if (step->axes.count > MOST_STEP_AXES)
    draft_refuse(draft, "a step would have more than %d indices", MOST_STEP_AXES);
  LIST_PUSH(draft->plan->arena, steps, step);
}

// ---- Reads ----

static bool needs_exchange(const Draft *draft, const Task *task, const Term *read) {
  const Home *home = draft_home(draft, read->read.tensor);
  return home->copy && home->is_remote &&
         is_remote(draft, task, read, draft->resident->cuts.count - 1);
}

static void post(Lister *lister, Exchange *exchange) {
  if (exchange->is_fresh) return;
  add_step(lister->draft, lister->steps, post_share(lister->draft, exchange));
  exchange->is_fresh = true;
}

static const Term *redirect_read(Lister *lister, const Term *read) {
  Draft *draft = lister->draft;
  const Home *home = draft_home(draft, read->read.tensor);
  if (!home->copy) return read;
  if (!needs_exchange(draft, lister->task, read))
    return chip_read(draft, home, read->read.subscripts);
  Exchange *exchange = find_exchange(draft, &lister->exchanges, read);
  post(lister, exchange);
  return exchange_read(draft, exchange, read);
}

static const Term *redirect(const Term *term, void *lister) {
  if (term->kind == TERM_READ) return redirect_read(lister, term);
  if (term->kind != TERM_STORE) return term;
  const Term *place = redirect_read(lister, term->store.place), *value = term->operands.items[0];
  return term->store.is_atomic ? term_atomic(term->store.monoid, place, value)
                               : term_store(place, value);
}

static void spoil_exchanges(const Lister *lister, const Task *task) {
  const Draft *draft = lister->draft;
  for (int i = 0; i < lister->exchanges.count; i++) {
    Exchange *exchange = lister->exchanges.items[i];
    if (exchange->home->tensor != task_target(task)) continue;
    PolyBounds stored = poly_host_bounds(task_owner(draft, task, draft->resident->cuts.count - 1));
    const Poly *slice = exchange->slice;
    exchange->is_fresh &= slice && ((stored.low && poly_proves_less(slice, stored.low, NULL)) ||
                                    (stored.high && poly_proves_less(stored.high, slice, NULL)));
  }
}

// ---- Statements ----

static ResidentStep *over_points(Draft *draft, const Task *task) {
  Plan *plan = draft->plan;
  ResidentStep *step = step_create(draft, task_label(plan->arena, task));
  for (int i = 0; i < task->axes.count; i++)
    step_add_axis(draft, step, task->axes.items[i].symbol, poly_int(plan->algebra, 0),
                  task->axes.items[i].extent);
  const Home *home = draft_home(draft, task_target(task));
  for (int cut = 0; cut < draft->resident->cuts.count; cut++) {
    const Poly *owner = task_owner(draft, task, cut);
    if (owner || !home->copy) step_cut(draft, step, home, cut, owner);
  }
  return step;
}

// Threads can share ranges whose ends come from arithmetic.
static bool can_fold(const Task *task, const Term *reduction) {
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX ||
        term_uses_any(range.start, &reduction->bound) ||
        !poly_host_bounds(poly_sub(range.end->index, range.start->index)).high)
      return false;
  }
  return task->axes.count + reduction->bound.count <= MOST_STEP_AXES;
}

// Returns the read of the first part, which stands for all until join_parts().
static const Term *add_fold(Lister *lister, const Term *reduction, ResidentStep *reader) {
  Draft *draft = lister->draft;
  Plan *plan = draft->plan;
  ResidentStep *fold = over_points(draft, lister->task);
  int rank = 1 + fold->axes.count;
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    step_add_axis(draft, fold, range.symbol, range.start->index, range.end->index);
    fold->axes.items[fold->axes.count - 1].is_reduced = true;
  }
  add_step(draft, lister->steps, fold);
  int64_t dims[MAX_RANK] = {1};
  const Poly *subscripts[MAX_RANK] = {poly_int(plan->algebra, 0)};
  for (int d = 1; d < rank; d++) {
    const StepAxis *axis = &fold->axes.items[d - 1];
    dims[d] = axis->span;
    subscripts[d] = poly_sub(axis->symbol->poly, axis->origin);
  }
  fold->name = text_format(plan->arena, "Fold for %s", reader->name);
  const char *name = text_format(plan->arena, "%s_parts", lister->task->name);
  const Term *read =
      term_read(plan->terms, add_chip_tensor(draft, name, reduction->type, dims, rank), subscripts);
  fold->reduction = reduction;
  fold->effect = term_store(read, reduction);
  LIST_PUSH(plan->arena, &draft->parts, (Parts){fold, reader, read});
  return read;
}

static void add_statement(Lister *lister, const Task *task) {
  lister->task = task;
  ResidentStep *step = over_points(lister->draft, task);
  step->effect = term_rewrite(task->effect, redirect, lister);
  TermList reductions = {0};
  term_outer_reductions(step->effect, &reductions);
  for (int i = reductions.count - 1; i >= 0; i--) {
    const Term *reduction = reductions.items[i];
    if (can_fold(task, reduction))
      step->effect = term_replace(step->effect, reduction, add_fold(lister, reduction, step));
  }
  add_step(lister->draft, lister->steps, step);
  spoil_exchanges(lister, task);
}

// ---- Loops ----

static void spoil_all(const Lister *lister) {
  for (int i = 0; i < lister->exchanges.count; i++) lister->exchanges.items[i]->is_fresh = false;
}

// Follows the exchanges through one iteration, without listing anything.
static void rehearse(Lister *lister, const Task *loop) {
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    if (!task->effect) {
      spoil_all(lister);
      continue;
    }
    TermList reads = term_find(task->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (needs_exchange(lister->draft, task, reads.items[n]))
        find_exchange(lister->draft, &lister->exchanges, reads.items[n])->is_fresh = true;
    spoil_exchanges(lister, task);
  }
}

// What one iteration leaves fresh serves the next, so it is posted before the first.
static void post_before(Lister *lister, const Task *loop) {
  spoil_all(lister);
  rehearse(lister, loop);
  for (int i = 0; i < lister->exchanges.count; i++) {
    Exchange *exchange = lister->exchanges.items[i];
    bool lasts = exchange->is_fresh && !loop_declares(loop, exchange->home->tensor) &&
                 !(exchange->slice && poly_uses(exchange->slice, loop->counter));
    exchange->is_fresh = false;
    if (lasts) post(lister, exchange);
  }
}

// A `while` within a loop that became an index has a condition for each value of that index. A
// block must have just one of them.
static const Term *read_condition(Draft *draft, const Task *loop) {
  const Home *home = draft_home(draft, loop->goes_on);
  const Poly *first[MAX_RANK];
  for (int d = 0; d < home->copy->rank; d++) first[d] = poly_int(draft->plan->algebra, 0);
  bool is_spread =
      draft->choice.spread > 1 && !home_is_replicated(draft, home, draft->resident->cuts.count - 1);
  if (is_spread || !poly_equals_int(tensor_elements(draft->plan->algebra, home->copy), 1))
    draft_refuse(draft, "a block would have several conditions for the loop over %s", loop->name);
  const Term *goes_on = term_read(draft->plan->terms, home->copy, first);
  for (int cut = 0; cut < MOST_CUTS; cut++) {
    int dim = home->shares[cut].dim;
    if (dim == WHOLE) continue;
    const Term *exists =
        term_less(draft->plan->terms, share_start(draft, home, cut), home->tensor->dims[dim]);
    goes_on = term_binary(OP_AND, exists, goes_on);
  }
  return goes_on;
}

static void add_loop(Lister *lister, const Task *loop) {
  Draft *draft = lister->draft;
  ResidentSteps *outside = lister->steps;
  ResidentStep *step = step_create(draft, loop->name);
  step->loop = loop;
  if (loop->goes_on) step->goes_on = read_condition(draft, loop);
  post_before(lister, loop);
  lister->steps = &step->body;
  for (int i = 0; i < loop->body.count; i++) {
    const Task *task = loop->body.items[i];
    (task->effect ? add_statement : add_loop)(lister, task);
  }
  lister->steps = outside;
  spoil_all(lister);
  add_step(draft, outside, step);
}

void list_steps(Draft *draft) {
  ResidentSteps *steps = &draft->resident->steps;
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    if (home->copy && home->is_loaded) add_step(draft, steps, copy_in(draft, home));
  }
  add_loop(&(Lister){draft, .steps = steps}, draft->loop);
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    if (home->copy && home->is_stored) add_step(draft, steps, copy_out(draft, home));
  }
}

// ---- Parts ----

int step_threads(const ResidentStep *step) {
  int threads = 1;
  for (int i = 0; i < step->axes.count; i++) threads *= step->axes.items[i].threads;
  return threads;
}

Layout step_fold_layout(Arena *arena, const ResidentStep *step) {
  Layout layout = {0};
  for (int i = 0; i < step->axes.count; i++)
    digits_add(arena, &layout.thread, !step->axes.items[i].is_reduced, step->axes.items[i].threads,
               1);
  digits_add(arena, &layout.thread, 1, (int)int_ceil_div(WARP_SIZE, step_threads(step)), 1);
  return layout;
}

static int count_parts(Arena *arena, const ResidentStep *fold) {
  int threads = 1;
  for (int i = 0; i < fold->axes.count; i++)
    if (fold->axes.items[i].is_reduced) threads *= fold->axes.items[i].threads;
  Layout layout = step_fold_layout(arena, fold);
  return threads / layout_lanes(&layout, 0);
}

// As a tree, so that few of the operations wait for each other.
static const Term *combine_parts(const ResidentStep *fold, int first, int count) {
  const Term *part = fold->effect->store.place;
  if (count == 1)
    return term_replace_symbol(part, fold->part, poly_int(terms_algebra(part->terms), first));
  return term_binary(monoid_op(fold->reduction->monoid), combine_parts(fold, first, count / 2),
                     combine_parts(fold, first + count / 2, count - count / 2));
}

static void join(Plan *plan, const Parts *parts) {
  ResidentStep *fold = parts->fold;
  int count = count_parts(plan->arena, fold);
  if (count == 1) return;
  Tensor *buffer = parts->read->read.tensor;
  Axis part = axis_create("part", poly_int(plan->algebra, count));
  const Poly *dims[MAX_RANK] = {part.extent}, *subscripts[MAX_RANK] = {part.symbol->poly};
  for (int d = 1; d < buffer->rank; d++) {
    dims[d] = buffer->dims[d];
    subscripts[d] = parts->read->read.subscripts[d];
  }
  tensor_set_shape(plan->algebra, buffer, dims);
  fold->part = part.symbol;
  fold->effect = term_store(term_read(plan->terms, buffer, subscripts), fold->reduction);
  parts->reader->effect =
      term_replace(parts->reader->effect, parts->read, combine_parts(fold, 0, count));
}

void join_parts(Draft *draft) {
  for (int i = 0; i < draft->parts.count; i++) join(draft->plan, &draft->parts.items[i]);
}
