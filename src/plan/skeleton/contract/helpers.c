// The launches around a contraction: copies of its operands and other reductions before it, and the
// combining of a split reduction after it.
#include "plan/skeleton/contract/contraction.h"

// ---- Their tasks and buffers ----

static Task *task_like(const Contraction *c, const char *name, AxisList axes, const Term *effect) {
  Task *task = task_with(c->plan->arena, c->task, axes, effect);
  task->name = name;
  return task;
}

// The element of a new buffer that has one for each point of `axes`.
static const Term *add_buffer(const Contraction *c, const char *suffix, Type type,
                              const AxisList *axes) {
  const char *name = text_format(c->plan->arena, "%s_%s", c->task->name, suffix);
  return group_add_buffer(c->plan, c->group, name, type, axes);
}

bool contraction_can_buffer(const Contraction *c) {
  const AxisList *axes = &c->task->axes;
  for (int i = 0; i < axes->count; i++)
    if (!poly_steady_bounds(axes->items[i].extent).high) return false;
  return axes->count < MAX_RANK;
}

// The store under those conditions on an effect that come first, and can be tested twice.
static const Term *under_conditions_of(const Term *effect, const Term *store) {
  if (!term_applies(effect, OP_SELECT)) return store;
  const Term *condition = effect->operands.items[0];
  if (condition->has_reduction || condition->has_check) return store;
  return term_when(condition, under_conditions_of(effect->operands.items[1], store));
}

void contraction_compute_others_first(Contraction *c) {
  TermList reductions = contraction_find_reductions(c->task, c->plan->arena);
  for (int i = 0; i < reductions.count && contraction_can_buffer(c); i++) {
    const Term *other = reductions.items[i];
    if (other == c->reduction || !term_is_large_reduction(other)) continue;
    const Term *place = add_buffer(c, monoid_name(other->monoid), other->type, &c->task->axes);
    const Term *store = under_conditions_of(c->task->effect, term_store(place, other));
    Task *task = task_like(c, place->read.tensor->name, c->task->axes, store);
    LIST_PUSH(c->plan->arena, &c->preparations, task);
    c->task =
        task_like(c, c->task->name, c->task->axes, term_replace(c->task->effect, other, place));
  }
}

Task *contraction_store_by_matrix(Contraction *c) {
  const Task *task = c->task;
  const Term *place = task_store(task)->store.place;
  const Symbol *inner = read_contiguous_index(place, &c->axes[ROLE_BATCH]);
  if (!inner || c->folds.count || c->further_effects.count || task->is_fallback ||
      task->effect->kind != TERM_STORE || !contraction_can_buffer(c) || !contraction_is_large(c) ||
      class_at_most(&c->plan->class, axes_find(&task->axes, inner)->extent, 3))
    return NULL;
  AxisList axes = contraction_used_axes(c, c->reduction);
  if (axes.count != task->axes.count) return NULL;
  const Term *buffer = add_buffer(c, "matrices", c->reduction->type, &axes);
  c->task = task_like(c, task->name, axes, term_store(buffer, c->reduction));
  return task_with(c->plan->arena, task, task->axes,
                   term_replace(task->effect, c->reduction, buffer));
}

const Term *contraction_add_parts(const Contraction *c, const char *suffix, Type type, Axis part,
                                  const AxisList *axes) {
  AxisList all = {0};
  LIST_PUSH(c->plan->arena, &all, part);
  for (int i = 0; i < axes->count; i++) LIST_PUSH(c->plan->arena, &all, axes->items[i]);
  return add_buffer(c, suffix, type, &all);
}

const Term *contraction_combine_parts(Monoid monoid, const Term *place, Axis part) {
  Terms *terms = place->terms;
  RangeList ranges = {0};
  LIST_PUSH(term_arena(place), &ranges,
            range_create(part.symbol->name, term_int(terms, TYPE_I64, 0),
                         term_index(terms, part.extent)));
  return term_reduce(monoid, ranges,
                     term_replace_symbol(place, part.symbol, ranges.items[0].symbol->poly));
}

Task *contraction_split_reduction(const Contraction *c, Candidate *candidate) {
  ContractPlan *contract = &candidate->contract;
  Axis part = axis_create("part", poly_int(c->plan->algebra, contract->split));
  const Term *place = contraction_add_parts(c, "parts", c->reduction->type, part, &c->task->axes);
  contract->part = part.symbol;
  contract->effect = term_store(place, c->reduction);
  contract->result_windows = (WindowList){0};
  contract->trailers = (TrailerList){0};
  contract->exchange = (Exchange){0};
  const Term *total = contraction_combine_parts(c->reduction->monoid, place, part);
  return task_like(c, c->task->name, c->task->axes,
                   term_replace(c->task->effect, c->reduction, total));
}

// ---- Planning them ----

static void round_sizes_in(const Contraction *c, const AxisList *axes, Table *rounded) {
  const SymbolList *sizes = &axes_points(c->plan->algebra, axes)->symbols;
  for (int i = 0; i < sizes->count; i++) {
    const Poly *size = sizes->items[i]->poly;
    if (poly_is_steady(size) && !poly_is_known(size, NULL))
      table_put_pointer(rounded, sizes->items[i],
                        poly_int(c->plan->algebra, class_magnitude(&c->plan->class, size)));
  }
}

// Rounds the sizes that a launch before or after the product is planned for, so that it adds no
// size classes to the product's own. The copies that emulate f32 take little of the time, so they
// are rounded further: rows by factors of 8, as 16, 128 or 1024, and an image's sides by factors
// of 2.
static Table round_sizes_for_helper(const Contraction *c, const Task *task) {
  Table rounded = {.arena = c->plan->arena};
  const AxisList *rows = &c->axes[ROLE_ROW];
  bool is_minor = operands_are_emulated(&c->operands) && LIST_HAS(&c->preparations, (Task *)task);
  const Symbol *lone = rows->count == 1 ? poly_as_symbol(rows->items[0].extent) : NULL;
  if (lone && poly_is_steady(lone->poly)) {
    int64_t count = contraction_points(c, ROLE_ROW), coarse = MEASURED.contract.thin_rows;
    while (coarse < count) coarse *= 8;
    table_put_pointer(&rounded, lone, poly_int(c->plan->algebra, is_minor ? coarse : count));
  }
  for (int i = 0; is_minor && i < c->operands.count; i++) {
    const Operand *operand = &c->operands.items[i];
    if (term_has_window(operand->term)) round_sizes_in(c, &c->axes[operand->side], &rounded);
  }
  return rounded;
}

static Group *plan_helpers(const Offer *offer, const Contraction *c, TaskList tasks) {
  SizeClass *class = &c->plan->class;
  if (class->rounded) return offer_plan_helper(offer, tasks);
  Table rounded = round_sizes_for_helper(c, tasks.items[0]);
  if (rounded.count) class->rounded = &rounded;
  Group *group = offer_plan_helper(offer, tasks);
  class->rounded = NULL;
  return group;
}

Group *contraction_plan_helper(const Offer *offer, const Contraction *c, Task *task) {
  return plan_helpers(offer, c, (TaskList){&task, 1, 0});
}

void contraction_plan_preparations(const Offer *offer, const Contraction *c) {
  for (int at = 0; at < c->preparations.count;) {
    Task **next = &c->preparations.items[at];
    int count = 1;
    while (at + count < c->preparations.count && next[count]->axes.items == next[0]->axes.items &&
           task_target(next[count])->rank == 0)
      count++;
    Group *group = plan_helpers(offer, c, (TaskList){next, count, 0});
    group_remark(c->plan, c->group, "%s is computed first, by a launch of its own.", next[0]->name);
    LIST_PUSH(c->plan->arena, &c->group->before, group);
    at += group->tasks.count;
  }
}
