// Gives every statement of a loop an axis in place of the counter, and every temporary that the
// loop declares a first dimension along it.
//
// An axis whose length follows the counter is widened to the longest and masked, as translation
// does for a triangle: `for i in 0..N { L[i, j in 0..i] = ... }` runs over N x (N - 1) where j < i.
#include "plan/passes.h"
#include "plan/rewrite/loops/loops.h"
#include "plan/skeleton/skeleton.h"

// ---- What follows the counter ----

// A size such as `1 << t` is a symbol that only the host can compute. It names the innermost loop
// that it follows, and may follow any loop around that one too.
static bool needs_host(const Task *loop, const SymbolList *symbols) {
  for (int i = 0; i < symbols->count; i++) {
    const Symbol *symbol = symbols->items[i];
    if (symbol->kind == SYMBOL_DERIVED && symbol->var && symbol->var->id >= loop->counter->var->id)
      return true;
  }
  return false;
}

// A bound on a length in any iteration, or null. A tile's `min(N, 8 * t + 8) - 8 * t` is taken
// apart first, which finds 8 and not N.
static const Poly *longest(const Poly *length, const Symbol *counter, int splits_left) {
  for (int i = 0; splits_left && i < length->count; i++) {
    const Monomial *monomial = &length->monomials[i];
    const Atom *atom = monomial->atoms[0];
    const Poly *part = poly_term(length, i);
    if (monomial->degree != 1 || !poly_uses(part, counter) ||
        atom->kind != (monomial->coefficient > 0 ? ATOM_MIN : ATOM_MAX))
      continue;
    const Poly *sides[2] = {atom->left, atom->right};
    for (int n = 0; n < 2; n++)
      sides[n] =
          longest(poly_add(poly_sub(length, part), poly_mul_int(sides[n], monomial->coefficient)),
                  counter, splits_left - 1);
    return sides[0] && sides[1] ? poly_min(sides[0], sides[1]) : sides[!sides[0]];
  }
  return poly_bounds(length, &(SymbolList){&counter, 1, 0}).high;
}

static const Poly *widen(const Task *loop, const Poly *length) {
  enum { MOST_SPLITS = 3 };
  if (needs_host(loop, &length->symbols)) return NULL;
  return poly_uses(length, loop->counter) ? longest(length, loop->counter, MOST_SPLITS) : length;
}

// ---- Temporaries ----

static bool expand_temporary(Vectoriser *vectoriser, const Tensor *tensor) {
  const Task *loop = vectoriser->loop;
  if (!loop_declares(loop, tensor) || table_get_pointer(&vectoriser->expanded, tensor)) return true;
  if (tensor->rank == MAX_RANK) return false;
  const Poly *dims[MAX_RANK] = {loop->trips};
  for (int d = 0; d < tensor->rank; d++) {
    dims[d + 1] = widen(loop, tensor->dims[d]);
    if (!dims[d + 1]) return false;
  }
  Tensor *expanded =
      plan_add_tensor(vectoriser->plan, tensor->name, tensor->type, dims, tensor->rank + 1);
  expanded->name = tensor->name;
  expanded->ends_loop = tensor->ends_loop;
  expanded->loop = tensor->loop == loop->counter ? vectoriser->outer : tensor->loop;
  table_put_pointer(&vectoriser->expanded, tensor, expanded);
  return true;
}

static const Term *in_own_slice(const Term *term, void *context) {
  const Vectoriser *vectoriser = context;
  if (term->kind == TERM_STORE) {
    const Term *place = in_own_slice(term->store.place, context);
    const Term *value = term->operands.items[0];
    return term->store.is_atomic ? term_atomic(term->store.monoid, place, value)
                                 : term_store(place, value);
  }
  Tensor *expanded =
      term->kind == TERM_READ ? table_get_pointer(&vectoriser->expanded, term->read.tensor) : NULL;
  if (!expanded) return term;
  const Task *loop = vectoriser->loop;
  const Poly *subscripts[MAX_RANK] = {poly_sub(loop->counter->poly, loop->start)};
  for (int d = 1; d < expanded->rank; d++) subscripts[d] = term->read.subscripts[d - 1];
  return term_read(term->terms, expanded, subscripts);
}

// ---- Axes ----

// Translation moves an index's range to start at 0. Where only its start follows the counter, as in
// `U[i, j in i..N]`, it must be moved back, or it would run along a diagonal.
static bool has_moving_start(const Task *loop, const Term *access, Axis axis) {
  for (int d = 0; poly_uses(axis.extent, loop->counter) && d < access->read.tensor->rank; d++) {
    const Poly *start = poly_sub(access->read.subscripts[d], axis.symbol->poly);
    if (poly_is_host(start) && !poly_uses(poly_add(start, axis.extent), loop->counter)) return true;
  }
  return false;
}

// The same for a reduction, which can then be a scan of a suffix, or a triangular product.
static const Term *restore_start(const Term *term, void *context) {
  const Task *loop = context;
  if (term->kind != TERM_REDUCE || term->bound.count != 1 || monoid_finds_index(term->monoid))
    return term;
  Axis old = {term->bound.items[0], range_extent(term_range(term, 0))};
  const Poly *end = old.extent ? widen(loop, old.extent) : NULL;
  TermList reads = end && end != old.extent ? term_find(term, TERM_READ) : (TermList){0};
  for (int i = 0; i < reads.count; i++) {
    if (!has_moving_start(loop, reads.items[i], old)) continue;
    const Poly *start = poly_sub(end, old.extent);
    Range range = range_create(old.symbol->name, term_index(term->terms, start),
                               term_index(term->terms, end));
    const Term *body = term_replace_symbol(term->operands.items[0], old.symbol,
                                           poly_sub(range.symbol->poly, start));
    return term_reduce(term->monoid, (RangeList){&range, 1, 0}, body);
  }
  return term;
}

// The box of a statement, as it is built.
typedef struct {
  AxisList axes;
  Table replacements; // of the counter and the old axes
  const Term *mask;
} Box;

static bool add_axis(const Task *loop, const Term *place, Axis old, Box *box) {
  const Poly *extent = widen(loop, old.extent);
  if (!extent) return false;
  Axis axis = axis_create(old.symbol->name, extent);
  LIST_PUSH(term_arena(place), &box->axes, axis);
  const Poly *length = poly_substitute(old.extent, &box->replacements);
  const Poly *position = axis.symbol->poly;
  const Term *is_inside = term_less(place->terms, position, length);
  if (has_moving_start(loop, place, old)) {
    position = poly_sub(position, poly_sub(extent, length));
    is_inside = term_less(place->terms, poly_int(extent->algebra, -1), position);
  }
  table_put_pointer(&box->replacements, old.symbol, position);
  box->mask = term_binary(OP_AND, box->mask, is_inside);
  return true;
}

static int first_dimension(const Term *place, const Symbol *index) {
  int d = 0;
  while (d < place->read.tensor->rank && !poly_uses(place->read.subscripts[d], index)) d++;
  return d;
}

// The loop's axis comes first in the list, and moves to its place among the target's subscripts.
static void order_axes(AxisList *axes, const Term *place) {
  Axis moved = axes->items[0];
  int dimension = first_dimension(place, moved.symbol);
  int at = 0;
  for (; at + 1 < axes->count && first_dimension(place, axes->items[at + 1].symbol) < dimension;
       at++)
    axes->items[at] = axes->items[at + 1];
  axes->items[at] = moved;
}

// ---- Statements ----

// A temporary may be filled beyond the mask, where nothing reads it. It can then be inlined.
static bool can_fill_box(const Task *loop, const Task *original, const Term *effect) {
  return loop_declares(loop, task_target(original)) && task_defines_target(original) &&
         !task_target(original)->ends_loop && !effect->has_reduction && term_is_safe(effect);
}

static bool find_box(Vectoriser *vectoriser, const Task *task, Box *box) {
  const Task *loop = vectoriser->loop;
  Plan *plan = vectoriser->plan;
  Axis axis = axis_create(loop->name, loop->trips);
  *box = (Box){.replacements = {.arena = plan->arena}, term_int(plan->terms, TYPE_BOOL, true)};
  LIST_PUSH(plan->arena, &box->axes, axis);
  table_put_pointer(&box->replacements, loop->counter, poly_add(loop->start, axis.symbol->poly));
  bool is_found = !needs_host(loop, &task->effect->symbols);
  for (int i = 0; is_found && i < task->axes.count; i++)
    is_found = add_axis(loop, task_store(task)->store.place, task->axes.items[i], box);
  TensorList touched = task_tensors(plan->arena, task);
  for (int i = 0; is_found && i < touched.count; i++)
    is_found = expand_temporary(vectoriser, touched.items[i]);
  return is_found;
}

// A launch for each iteration costs little beside a large product, and tiles gain a lot.
static bool loses_contraction(Plan *plan, const Task *original, const Task *task) {
  return contract_wants(plan, original) && !task_has_few_points(plan, original) &&
         !contract_wants(plan, task);
}

// A loop's condition is false where the mask is, so that no stale element keeps the loop going.
static const Term *masked(const Term *mask, const Term *effect) {
  const Term *place = effect_store(effect)->store.place;
  if (!place->read.tensor->ends_loop) return term_when(mask, effect);
  return term_store(place, term_binary(OP_AND, mask, effect->operands.items[0]));
}

// The effect, but not at points whose `while` has ended. It does no harm to fill the loop's own
// temporaries there, and they can then be inlined.
static const Term *while_running(const Task *original, const TaskList *whiles) {
  const Term *effect = original->effect;
  const Tensor *target = task_target(original);
  bool is_harmless = !target->ends_loop && task_defines_target(original) && term_is_safe(effect);
  for (int i = whiles->count - 1; i >= 0; i--)
    if (!is_harmless || !loop_declares(whiles->items[i], target))
      effect = masked(term_read(effect->terms, whiles->items[i]->goes_on, NULL), effect);
  return effect;
}

// `task` starts as a copy of `original`. `whiles` are those around it that had one condition so
// far.
static const char *vectorise_statement(Vectoriser *vectoriser, const Task *original,
                                       const TaskList *whiles, Task *task) {
  Plan *plan = vectoriser->plan;
  const char *label = task_label(plan->arena, task);
  if (term_find(original->effect, TERM_TICKET).count)
    return text_format(plan->arena, "'%s' sorts the points of each iteration", label);
  Box box;
  if (!find_box(vectoriser, original, &box))
    return text_format(plan->arena, "the host works out a subscript or a size of '%s' from it",
                       label);
  const Term *effect =
      term_rewrite(while_running(original, whiles), restore_start, (void *)vectoriser->loop);
  effect = term_substitute(term_rewrite(effect, in_own_slice, vectoriser), &box.replacements);
  task->effect =
      can_fill_box(vectoriser->loop, original, effect) ? effect : masked(box.mask, effect);
  task->axes = box.axes;
  if (!task_has_countable_points(task))
    return text_format(plan->arena, "'%s' would have more than 2^62 points", label);
  Axis axis = box.axes.items[0];
  const char *obstacle =
      table_get_pointer(&vectoriser->accumulating, original) ? update_accumulate(task, axis) : NULL;
  if (obstacle) return obstacle;
  if (axes_find(&task->axes, axis.symbol)) order_axes(&task->axes, task_store(task)->store.place);
  return loses_contraction(plan, original, task)
             ? text_format(plan->arena, "'%s' is a contraction only an iteration at a time", label)
             : NULL;
}

static const char *vectorise_tasks(Vectoriser *vectoriser, const TaskList *originals,
                                   TaskList whiles, TaskList *tasks);

static const char *vectorise_inner_loop(Vectoriser *vectoriser, Task *original, TaskList whiles,
                                        Task *task) {
  Arena *arena = vectoriser->plan->arena;
  const Task *loop = vectoriser->loop;
  if (widen(loop, task->start) != task->start || widen(loop, task->end) != task->end)
    return text_format(arena, "the range of the loop over %s depends on it", task->name);
  if (task->goes_on && !task->goes_on->rank) {
    LIST_DETACH(&whiles);
    LIST_PUSH(arena, &whiles, original);
  }
  if (task->goes_on) task->goes_on = table_get_pointer(&vectoriser->expanded, task->goes_on);
  return vectorise_tasks(vectoriser, &original->body, whiles, &task->body);
}

static const char *vectorise_tasks(Vectoriser *vectoriser, const TaskList *originals,
                                   TaskList whiles, TaskList *tasks) {
  Arena *arena = vectoriser->plan->arena;
  *tasks = (TaskList){0};
  const char *obstacle = NULL;
  for (int i = 0; i < originals->count && !obstacle; i++) {
    Task *original = originals->items[i];
    Task *task = arena_copy(arena, original, 1, sizeof *original);
    LIST_PUSH(arena, tasks, task);
    obstacle = task->effect ? vectorise_statement(vectoriser, original, &whiles, task)
                            : vectorise_inner_loop(vectoriser, original, whiles, task);
  }
  return obstacle;
}

const char *vectorise_body(Vectoriser *vectoriser, TaskList *tasks) {
  return vectorise_tasks(vectoriser, &vectoriser->body, (TaskList){0}, tasks);
}
