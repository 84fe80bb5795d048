// Stores that only accumulate, however they are spelt: `s += x`, `s = x + s - y`, `m = max(m, x)`,
// `m = x > m ? x : m` and `n = x > 0 ? n + 1 : n`. The iterations of such a store may be combined
// in any order.
#include "ir/scalar.h"
#include "plan/rewrite/loops/loops.h"

// ---- Recognising one ----

// `found || x` is a maximum too, if nothing is lost by evaluating x when it is not needed.
static bool combines_by(const Term *value, Monoid monoid) {
  return term_applies(value, monoid_op(monoid)) ||
         (monoid != MONOID_SUM && term_applies(value, monoid == MONOID_MAX ? OP_OR : OP_AND) &&
          term_is_safe(value));
}

// `x > m ? x : m` is a maximum of the terms that are not NaN. `m > x ? m : x` would take a NaN and
// then lose it, so that is one only for integers.
static const Term *find_compared_amount(const Term *select, const Term *element, Monoid monoid) {
  const Term *test = select->operands.items[0];
  const Term *yes = select->operands.items[1], *no = select->operands.items[2];
  bool is_less = term_applies(test, OP_LESS) || term_applies(test, OP_LESS_EQUAL);
  if (monoid == MONOID_SUM ||
      !(is_less || term_applies(test, OP_GREATER) || term_applies(test, OP_GREATER_EQUAL)))
    return NULL;
  int winner = is_less == (monoid == MONOID_MAX);
  if (test->operands.items[winner] != yes || test->operands.items[1 - winner] != no) return NULL;
  if (!type_is_float(select->type)) return no == element ? yes : yes == element ? no : NULL;
  return no == element ? term_select(term_unary(OP_IS_NAN, yes), term_identity(monoid, yes), yes)
                       : NULL;
}

// The term that `value` combines with the element at `place`, or null. It may still read that too.
static const Term *find_amount(const Term *value, const Term *place, Monoid monoid) {
  const Term *identity = term_identity(monoid, value);
  const Term *element = term_cast(place, value->type);
  if (value == element) return identity;
  const Term *const *operands = value->operands.items;
  if (term_applies(value, OP_SELECT)) {
    const Term *yes = find_amount(operands[1], place, monoid);
    const Term *no = yes ? find_amount(operands[2], place, monoid) : NULL;
    return no ? term_select(operands[0], yes, no) : find_compared_amount(value, element, monoid);
  }
  bool subtracts = monoid == MONOID_SUM && term_applies(value, OP_SUB);
  if (!subtracts && !combines_by(value, monoid)) return NULL;
  int own = subtracts || term_contains(operands[0], place) ? 0 : 1;
  const Term *amount = find_amount(operands[own], place, monoid);
  if (amount != identity) return amount ? term_binary(value->op, amount, operands[1 - own]) : NULL;
  return subtracts ? term_unary(OP_NEGATE, operands[1]) : operands[1 - own];
}

// Of plain stores that collide only one counts, so they do not add up.
static bool every_point_counts(const Task *task) {
  const Term *store = task_store(task);
  SymbolList points = task_point_symbols(task);
  return store->store.is_atomic || place_is_injective(store->store.place, &points);
}

// Whatever its types and collisions.
static Update match_update(const Task *task) {
  static const Monoid MONOIDS[] = {MONOID_SUM, MONOID_MAX, MONOID_MIN};
  const Term *store = task_store(task);
  const Term *place = store->store.place;
  const Term *value = store->operands.items[0];
  if (store->store.is_atomic) return (Update){value, store->store.monoid};
  if (!term_reads(value, place->read.tensor)) return (Update){0};
  if (value->kind == TERM_CAST) value = value->operands.items[0];
  for (int i = 0; i < COUNT_OF(MONOIDS); i++) {
    const Term *amount = find_amount(value, place, MONOIDS[i]);
    if (amount) return (Update){amount, MONOIDS[i]};
  }
  return (Update){0};
}

static bool fits_type(const Term *value, Type type) {
  Interval interval = term_interval(value);
  return type != TYPE_U64 && interval.low >= type_lowest(type).i &&
         interval.high <= type_highest(type).i;
}

// Whether converting to the element's type once gives what converting after every step does.
// Wrapping commutes with a sum, and rounding with a minimum or maximum.
static bool converts_once(const Task *task, Update update) {
  const Term *place = task_store(task)->store.place;
  Type type = update.amount->type;
  if (type == place->type)
    return type == TYPE_BOOL ? update.monoid != MONOID_SUM : type == type_widened(type);
  if (type != type_widened(type) || type_bytes(type) < type_bytes(place->type)) return false;
  if (type_is_float(type)) return type_is_float(place->type) && update.monoid != MONOID_SUM;
  if (!type_is_integer(place->type)) return false;
  return update.monoid == MONOID_SUM ||
         (fits_type(update.amount, place->type) && fits_type(place, type));
}

Update task_as_update(const Task *task) {
  Update update = match_update(task);
  bool is_update = update.amount && converts_once(task, update) && every_point_counts(task);
  return is_update ? update : (Update){0};
}

bool task_rounds_its_sum(const Task *task) {
  Update update = match_update(task);
  Type element = task_target(task)->type;
  return update.amount && update.monoid == MONOID_SUM && type_is_float(element) &&
         type_bytes(element) < type_bytes(update.amount->type);
}

// ---- Combining its iterations ----

// The conditions on indices that stand around an effect, by whether they use one of them.
typedef struct {
  const Symbol *index;
  const Term *with, *without;
} Masks;

static void sort_conjuncts(Masks *masks, const Term *condition) {
  if (term_applies(condition, OP_AND)) {
    sort_conjuncts(masks, condition->operands.items[0]);
    sort_conjuncts(masks, condition->operands.items[1]);
    return;
  }
  const Term **side = term_uses(condition, masks->index) ? &masks->with : &masks->without;
  *side = term_binary(OP_AND, *side, condition);
}

static const Term *strip_masks(const Term *effect, Masks *masks) {
  masks->with = masks->without = term_int(effect->terms, TYPE_BOOL, true);
  for (; term_applies(effect, OP_SELECT) && !effect->operands.items[0]->has_read;
       effect = effect->operands.items[1])
    sort_conjuncts(masks, effect->operands.items[0]);
  return effect;
}

// Nested loops give one reduction over all of their indices, as `sum[i, j]` is.
static const Term *reduce_along(Axis axis, Monoid monoid, const Term *body) {
  Terms *terms = body->terms;
  RangeList ranges = {0};
  LIST_PUSH(term_arena(body), &ranges,
            (Range){axis.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, axis.extent)});
  bool merges = body->kind == TERM_REDUCE && body->monoid == monoid;
  for (int i = 0; merges && i < body->bound.count; i++) merges = range_extent(term_range(body, i));
  for (int i = 0; merges && i < body->bound.count; i++)
    LIST_PUSH(term_arena(body), &ranges, term_range(body, i));
  return term_reduce(monoid, ranges, merges ? body->operands.items[0] : body);
}

static const Term *store_combined(const Term *store, Monoid monoid, const Term *amount) {
  const Term *place = store->store.place;
  if (store->store.is_atomic) return term_atomic(monoid, place, amount);
  const Term *value = term_binary(monoid_op(monoid), term_cast(place, amount->type), amount);
  return term_store(place, term_cast(value, place->type));
}

// The effect with the axis reduced, or null if where it stores depends on that.
static const Term *as_reduction(const Term *effect, Update update, Axis axis) {
  Masks masks = {.index = axis.symbol};
  effect = strip_masks(effect, &masks);
  const Term *store = effect_store(effect);
  const Term *place = store->store.place;
  const Term *probe = term_store(place, term_int(place->terms, place->type, 0));
  const Term *destination = term_when(masks.without, term_replace(effect, store, probe));
  if (term_uses(destination, axis.symbol)) return NULL;
  if (!term_is_safe(destination)) {
    if (!term_is_constant(masks.with, true)) return NULL;
    const Term *runs = term_less(place->terms, poly_int(axis.extent->algebra, 0), axis.extent);
    masks.without = term_binary(OP_AND, runs, masks.without);
  }
  const Term *amount =
      term_select(masks.with, update.amount, term_identity(update.monoid, update.amount));
  const Term *combined =
      store_combined(store, update.monoid, reduce_along(axis, update.monoid, amount));
  return term_when(masks.without, term_replace(effect, store, combined));
}

static bool reduce_axis(Task *task, Update update, Axis axis) {
  Task reduced = *task;
  reduced.effect = as_reduction(task->effect, update, axis);
  reduced.axes = (AxisList){0};
  for (int i = 0; i < task->axes.count; i++)
    if (task->axes.items[i].symbol != axis.symbol)
      LIST_PUSH(term_arena(task->effect), &reduced.axes, task->axes.items[i]);
  if (!reduced.effect || !every_point_counts(&reduced)) return false;
  *task = reduced;
  return true;
}

const char *update_accumulate(Task *task, Axis axis) {
  Update update = match_update(task);
  if (!update.amount || !converts_once(task, update)) return "its iterations store to one element";
  if (reduce_axis(task, update, axis)) return NULL;
  const Term *store = task_store(task);
  const Term *place = store->store.place;
  Type type = place->type;
  if (!type_is_integer(type) || type != type_widened(type))
    return text_format(term_arena(place),
                       "iterations may update the same element of '%s', and a scatter of %s %s",
                       place->read.tensor->name, type_name(type),
                       type_is_float(type) ? "would not give the same bits on every run"
                                           : "has no atomic instruction");
  task->effect = term_replace(task->effect, store,
                              term_atomic(update.monoid, place, term_cast(update.amount, type)));
  return NULL;
}
