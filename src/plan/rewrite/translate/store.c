// From a store to a task.
//
// Its indices become the axes of a box. A range that depends on other indices is widened to a box
// and masked, and one that depends on data is walked by a single thread. In a combining store, the
// indices that the target does not use become the reduction that `sum` would have been, over their
// own ranges. Atomics serve only for points that can still collide after that.
#include "plan/rewrite/translate/translator.h"

// The range start..end, as the axis that counts from `first` and a mask.
typedef struct {
  const Poly *start, *end, *first;
  const Term *mask;
} Widening;

typedef struct {
  AxisList axes;
  TermList masks;  // conditions on the axes that make the box the true domain
  RangeList walks; // ranges within it that depend on data
  Table widened;   // a Widening for each axis that has a mask, by its symbol
  // The store's own condition: the last so many masks, and then what must be tested within the
  // walks, or null.
  int condition_count;
  const Term *within;
} Domain;

// ---- The domain ----

static bool uses_walk(const Term *term, const Domain *domain) {
  for (int i = 0; i < domain->walks.count; i++)
    if (term_uses(term, domain->walks.items[i].symbol)) return true;
  return false;
}

static const Poly *add_axis(Translator *translator, const Var *index, const Poly *origin,
                            const Poly *extent, Domain *domain) {
  Plan *plan = translator->plan;
  translate_count(translator, index, extent);
  Axis axis = axis_create(index->name, extent);
  LIST_PUSH(plan->arena, &domain->axes, axis);
  translate_enter(translator, axis.symbol, extent);
  translator->origins[index->id] = origin;
  const Poly *value = poly_add(origin, axis.symbol->poly);
  translator->values[index->id] = term_index(plan->terms, value);
  return value;
}

static bool add_boxed_index(Translator *translator, const Var *index, const Poly *start,
                            const Poly *end, Domain *domain) {
  const Poly *extent = translate_extent(translator, index, start, end);
  if (!extent) return false;
  if (poly_is_host(extent)) {
    add_axis(translator, index, start, extent, domain);
    return true;
  }
  const Poly *first = poly_host_bounds(start).low;
  const Poly *last = poly_host_bounds(end).high;
  if (!first || !last || poly_length_may_overflow(first, last)) return false;
  Terms *terms = translator->plan->terms;
  const Poly *value = add_axis(translator, index, first, poly_sub(last, first), domain);
  const Term *mask = term_binary(OP_AND, term_less(terms, start, poly_add_int(value, 1)),
                                 term_less(terms, value, end));
  translate_assume(translator, mask, true);
  LIST_PUSH(translator->plan->arena, &domain->masks, mask);
  Widening widening = {start, end, first, mask};
  table_put_pointer(&domain->widened, domain->axes.items[domain->axes.count - 1].symbol,
                    arena_copy(translator->plan->arena, &widening, 1, sizeof widening));
  return true;
}

static void add_index(Translator *translator, const Var *index, Domain *domain) {
  const Term *start = translate_bound(translator, index->start);
  const Term *end = translate_bound(translator, index->end);
  if (start->kind == TERM_INDEX && end->kind == TERM_INDEX && !uses_walk(start, domain) &&
      !uses_walk(end, domain) &&
      add_boxed_index(translator, index, start->index, end->index, domain))
    return;
  Range walk = range_create(index->name, start, end);
  LIST_PUSH(translator->plan->arena, &domain->walks, walk);
  translate_enter(translator, walk.symbol, NULL);
  translator->values[index->id] = term_index(translator->plan->terms, walk.symbol->poly);
}

static const Term *conjunction(Terms *terms, const TermList *conditions) {
  const Term *all = term_int(terms, TYPE_BOOL, true);
  for (int i = 0; i < conditions->count; i++) all = term_binary(OP_AND, all, conditions->items[i]);
  return all;
}

static void add_condition(const Term *condition, Domain *domain) {
  if (term_applies(condition, OP_AND)) {
    add_condition(condition->operands.items[0], domain);
    add_condition(condition->operands.items[1], domain);
  } else if (domain->within || uses_walk(condition, domain)) {
    domain->within = domain->within ? term_binary(OP_AND, domain->within, condition) : condition;
  } else if (!term_is_constant(condition, true)) {
    LIST_PUSH(term_arena(condition), &domain->masks, condition);
    domain->condition_count++;
  }
}

static const Term *take_conditions(Terms *terms, Domain *domain) {
  domain->masks.count -= domain->condition_count;
  return conjunction(
      terms, &(TermList){domain->masks.items + domain->masks.count, domain->condition_count, 0});
}

// ---- Combining stores ----

// Whether there is provably a point of `summed` for each point of the rest. If there may not be,
// the store would touch elements that the program does not.
static bool is_never_empty(const Domain *summed) {
  for (int i = 0; i < summed->axes.count; i++) {
    const Poly *extent = summed->axes.items[i].extent;
    if (!poly_proves_less(poly_int(extent->algebra, 0), extent, NULL)) return false;
  }
  return !summed->masks.count && !summed->walks.count;
}

// Moves the part of the domain that `destination` does not depend on into the result.
static Domain split_summed(Domain *domain, const Term *destination) {
  Arena *arena = term_arena(destination);
  Domain kept = {0};
  Domain summed = {.widened = domain->widened};
  bool keeps_walks = uses_walk(destination, domain);
  *(keeps_walks ? &kept.walks : &summed.walks) = domain->walks;
  const Term *anchor = term_each(kept.walks, destination);
  for (int i = 0; i < domain->axes.count; i++) {
    Axis axis = domain->axes.items[i];
    AxisList *side = term_uses(anchor, axis.symbol) ? &kept.axes : &summed.axes;
    LIST_PUSH(arena, side, axis);
  }
  SymbolList summed_symbols = axes_symbols(arena, &summed.axes);
  for (int i = 0; i < domain->masks.count; i++) {
    const Term *mask = domain->masks.items[i];
    // A mask that reads or checks may rely on those before it.
    bool follows = summed.masks.count && (mask->has_read || mask->has_check);
    TermList *side = follows || term_uses_any(mask, &summed_symbols) ? &summed.masks : &kept.masks;
    LIST_PUSH(arena, side, mask);
  }
  if (!is_never_empty(&summed) && !term_is_safe(anchor)) return (Domain){0};
  *domain = kept;
  return summed;
}

// The range of a summed axis. One that was widened gets its own ends back, and sheds its mask.
static Range summed_range(Plan *plan, Domain *summed, Axis axis, Table *replacements) {
  Terms *terms = plan->terms;
  const Widening *widening = table_get_pointer(&summed->widened, axis.symbol);
  if (!widening || !LIST_HAS(&summed->masks, widening->mask) || !plan_may(plan, LIBERTY_REWORKING))
    return (Range){axis.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, axis.extent)};
  plan->taken |= LIBERTY_REWORKING;
  for (int i = 0; i < summed->masks.count; i++)
    if (summed->masks.items[i] == widening->mask)
      summed->masks.items[i] = term_int(terms, TYPE_BOOL, true);
  Range range = range_create(axis.symbol->name,
                             term_index(terms, poly_substitute(widening->start, replacements)),
                             term_index(terms, poly_substitute(widening->end, replacements)));
  table_put_pointer(replacements, axis.symbol, poly_sub(range.symbol->poly, widening->first));
  return range;
}

static const Term *reduce_over(Plan *plan, Domain *summed, Monoid monoid, const Term *value) {
  RangeList ranges = {0};
  Table replacements = {.arena = plan->arena};
  for (int i = 0; i < summed->axes.count; i++)
    LIST_PUSH(plan->arena, &ranges,
              summed_range(plan, summed, summed->axes.items[i], &replacements));
  const Term *identity = term_identity(monoid, value);
  value = term_reduce(monoid, summed->walks, value);
  value = term_select(conjunction(plan->terms, &summed->masks), value, identity);
  if (replacements.count) value = term_substitute(value, &replacements);
  return term_reduce(monoid, ranges, value);
}

static bool points_collide(const Domain *domain, const Term *place) {
  SymbolList points = axes_symbols(term_arena(place), &domain->axes);
  for (int i = 0; i < domain->walks.count; i++)
    LIST_PUSH(term_arena(place), &points, domain->walks.items[i].symbol);
  return !place_is_injective(place, &points);
}

// An atomic on the element itself gives what combining in the value's type would. A part of an f32
// product may overflow where the whole does not.
static bool combines_in_place(Type element, Type value, Monoid monoid) {
  return element == type_widened(element) && !(monoid == MONOID_PROD && element == TYPE_F32) &&
         (element == value ||
          (monoid == MONOID_SUM && type_is_integer(element) && type_is_integer(value)));
}

// ---- The task ----

static const Term *at_location(const Store *store, const Location *location, const Term *effect) {
  return location_bind(location, location_guard(location, store->skips_outside, effect));
}

static bool is_always_inside(const Location *location) {
  return !location->bindings.count && term_is_safe(location->place) &&
         term_is_constant(location_is_inside(location), true);
}

// Whether a point that fails the condition may store what its element holds, so that the store
// takes in the zeros or the values before it, and can be inlined. That would only add traffic for
// an array that comes from the caller, or from an earlier iteration.
static bool may_store_back(const Domain *domain, const Location *location, const Symbol *loop) {
  const Tensor *target = location->place->read.tensor;
  return !domain->walks.count && target->loop == loop &&
         !(target->array && target->array->role == ARRAY_INOUT) && is_always_inside(location) &&
         !points_collide(domain, location->place);
}

// The value of a combining store, under a condition that is tested within its walks. A point that
// fails it gives the identity if its element is surely there. If not, it is a walk of no steps.
static const Term *combine_where(const Store *store, const Location *location, const Term *value,
                                 Domain *domain) {
  const Term *condition = domain->within;
  domain->within = NULL;
  if (is_always_inside(location))
    return term_select(condition, value, term_identity(store->monoid, value));
  LIST_PUSH(
      term_arena(value), &domain->walks,
      range_create("holds", term_int(value->terms, TYPE_I64, 0), term_cast(condition, TYPE_I64)));
  return value;
}

void translate_store(Translator *translator, const Statement *statement, TaskList *tasks) {
  Plan *plan = translator->plan;
  const Store *store = &statement->store;
  Surroundings outside = translator->around;
  Domain domain = {.widened = {.arena = plan->arena}};
  translate_limit_points(translator, NULL);
  for (int i = 0; i < store->indices.count; i++)
    add_index(translator, store->indices.items[i], &domain);
  if (store->condition) {
    const Term *condition = translate_expr(translator, store->condition);
    translate_assume(translator, condition, true);
    add_condition(condition, &domain);
  }
  Location location =
      translate_location(translator, store->target, store->subscripts, true, store->skips_outside);
  if (store->skips_outside) translate_assume(translator, location_is_inside(&location), true);
  const Term *value = translate_expr(translator, store->value);
  translator->around = outside;

  if (domain.within && store->combines) value = combine_where(store, &location, value, &domain);
  Scatter scatter = {&domain.axes, &domain.masks, &location, value, store->skips_outside};
  bool is_sum = store->combines && store->monoid == MONOID_SUM;
  if (is_sum && !domain.walks.count && !value->has_check) value = scatter_as_gather(plan, scatter);
  if ((is_sum || !store->combines) && domain.walks.count == 1 && !domain.within &&
      !domain.condition_count &&
      (scatter.value = walk_as_axis(plan, scatter, domain.walks.items[0]))) {
    value = scatter.value;
    domain.walks.count = 0;
  }
  scatter.value = value;
  const Task *checks =
      is_sum && !domain.walks.count && !domain.within ? key_as_axis(plan, scatter) : NULL;
  const Term *place = location.place;
  const Term *effect = NULL;
  if (store->combines) {
    const Term *probe = term_store(place, term_int(plan->terms, place->type, 0));
    Domain summed = split_summed(&domain, at_location(store, &location, probe));
    value = reduce_over(plan, &summed, store->monoid, value);
  }
  if (!store->combines && domain.condition_count &&
      may_store_back(&domain, &location, outside.loop))
    value = term_select(take_conditions(plan->terms, &domain), value, place);
  if (!store->combines) {
    effect = term_store(place, value);
  } else if (!points_collide(&domain, place)) {
    value = term_binary(monoid_op(store->monoid), term_cast(place, value->type), value);
    effect = term_store(place, term_cast(value, place->type));
  } else if (combines_in_place(place->type, value->type, store->monoid)) {
    effect = term_atomic(store->monoid, place, term_cast(value, place->type));
  }

  Task *task = plan_add_task(plan, store->target->name, statement->span), *after = NULL;
  const Term *mask = conjunction(plan->terms, &domain.masks);
  task->axes = domain.axes;
  if (effect) {
    effect = at_location(store, &location, effect);
    if (domain.within) effect = term_when(domain.within, effect);
    task->effect = term_when(mask, term_each(domain.walks, effect));
  } else {
    Collisions collisions = {statement->span,      outside.loop,  &domain.axes,
                             domain.walks,         mask,          &location,
                             store->skips_outside, store->monoid, .value = value};
    after = combine_widely(plan, collisions, task, tasks);
  }
  translate_limit_points(translator, task);
  LIST_PUSH(plan->arena, tasks, task);
  if (after) LIST_PUSH(plan->arena, tasks, after);
  if (!checks) return;
  const char *name = text_format(plan->arena, "%s_keys", store->target->name);
  after = plan_add_task(plan, plan_unique_name(plan, name), statement->span);
  after->is_generated = true;
  after->axes = checks->axes;
  after->effect = checks->effect;
  LIST_PUSH(plan->arena, tasks, after);
}
