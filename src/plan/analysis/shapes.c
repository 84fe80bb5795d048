#include "plan/analysis/shapes.h"

#include "base/sets.h"

struct Shapes {
  Arena *arena;
  bool is_by_value, has_merged;
  Table by_key, by_term; // numbers
  LIST(int) parents;
};

int term_count_value_operands(const Term *term) {
  if (term->kind == TERM_APPLY) return op_info(term->op)->arity;
  return term->bound.count ? 1 : term->operands.count;
}

bool term_passes_on(const Term *term, int operand) {
  if (term->kind == TERM_BIND || term_applies(term, OP_NEGATE)) return operand == 0;
  return (term->kind == TERM_CHECK || term_applies(term, OP_SELECT)) && operand > 0;
}

// ---- Numbering ----

typedef struct {
  uint64_t kind, identity, operands[MAX_ARITY];
} Key;

static uint64_t identity_of(const Shapes *shapes, const Term *term) {
  if (term->kind == TERM_APPLY) return term->op;
  if (term->kind == TERM_REDUCE || term->kind == TERM_SORT) return term->monoid;
  if (term->kind == TERM_READ) return (uintptr_t)term->read.tensor;
  if (term->kind == TERM_TABLE) return (uintptr_t)term->table;
  if (term->kind == TERM_STORE) return (uintptr_t)term->store.place->read.tensor;
  if (term->kind == TERM_CONSTANT && shapes->is_by_value && type_is_float(term->type))
    return term->constant.u << 1; // less its sign
  return term->kind == TERM_CONSTANT || term->kind == TERM_SCALAR ? (uintptr_t)term : 0;
}

static Key key_of(Shapes *shapes, const Term *term) {
  Key key = {(uint64_t)term->kind << 8 | term->type, identity_of(shapes, term), {0}};
  const Term *factors[2];
  if (term_as_product(term, factors)) {
    uint64_t x = (uint64_t)shape_number(shapes, factors[0]);
    uint64_t y = (uint64_t)shape_number(shapes, factors[1]);
    return (Key){key.kind, OP_MUL, {x < y ? x : y, x < y ? y : x}};
  }
  for (int i = 0; i < term_count_value_operands(term); i++)
    key.operands[i] = (uint64_t)shape_number(shapes, term->operands.items[i]);
  return key;
}

// `fresh` is the number for a key that is new, or null for one that no term has.
static const int *look_up(Shapes *shapes, const Term *term, const int *fresh) {
  Key key = key_of(shapes, term);
  const int *number = table_get(&shapes->by_key, &key, sizeof key);
  if (number) return number;
  if (!fresh) {
    int next = shapes->parents.count;
    LIST_PUSH(shapes->arena, &shapes->parents, next);
    fresh = arena_copy(shapes->arena, &next, 1, sizeof next);
  }
  table_put(&shapes->by_key, &key, sizeof key, fresh);
  return fresh;
}

int shape_number(Shapes *shapes, const Term *term) {
  const int *number = table_get_pointer(&shapes->by_term, term);
  if (!number) table_put_pointer(&shapes->by_term, term, number = look_up(shapes, term, NULL));
  return set_root(shapes->parents.items, *number);
}

Shapes *shapes_by_spelling(Arena *arena) {
  Shapes *shapes = NEW(arena, Shapes);
  *shapes = (Shapes){arena, .by_key = {.arena = arena}, .by_term = {.arena = arena}};
  return shapes;
}

// ---- Following values ----

static void merge(Shapes *shapes, int a, int b) {
  a = set_root(shapes->parents.items, a);
  b = set_root(shapes->parents.items, b);
  shapes->has_merged |= a != b;
  shapes->parents.items[a < b ? b : a] = a < b ? a : b;
}

static bool is_extreme(Monoid monoid) { return monoid == MONOID_MAX || monoid == MONOID_MIN; }

static bool may_yield(const Term *term, int operand) {
  static const Op CHOOSING[] = {OP_MIN, OP_MAX, OP_ABS};
  return term_passes_on(term, operand) || term->kind == TERM_CAST ||
         term_applies_any(term, CHOOSING, COUNT_OF(CHOOSING)) ||
         (term->kind == TERM_REDUCE && is_extreme(term->monoid));
}

// The term that may have the operand's value, or null. Arrays of pointwise arithmetic stay apart,
// or an image's two gradients would be alike.
static const Term *receiver_of(const Term *term, int operand) {
  if (term->kind != TERM_STORE) return may_yield(term, operand) ? term : NULL;
  const Term *value = term->operands.items[0];
  bool is_arithmetic = value->kind == TERM_APPLY && !term_has_large_reduction(value) &&
                       !may_yield(value, value->operands.count - 1);
  bool accumulates = term->store.is_atomic && !is_extreme(term->store.monoid);
  return is_arithmetic || accumulates ? NULL : term->store.place;
}

// A constant is not followed, or every array that starts as zeros would be like every other.
static void follow_values(Task *task, void *context) {
  Shapes *shapes = context;
  TermList parts = term_subterms(task->effect);
  for (int n = 0; n < parts.count; n++) {
    const Term *part = parts.items[n];
    int own = shape_number(shapes, part);
    merge(shapes, own, *look_up(shapes, part, table_get_pointer(&shapes->by_term, part)));
    for (int i = 0; i < term_count_value_operands(part); i++) {
      const Term *operand = part->operands.items[i], *receiver = receiver_of(part, i);
      if (receiver && type_is_float(receiver->type) && type_is_float(operand->type) &&
          !operand->is_effect && operand->kind != TERM_CONSTANT)
        merge(shapes, shape_number(shapes, receiver), shape_number(shapes, operand));
    }
  }
}

// Merging two numbers makes the terms that use them alike, which the next round finds.
Shapes *shapes_by_value(Arena *arena, const TaskList *tasks) {
  enum { MOST_ROUNDS = 4 };
  Shapes *shapes = shapes_by_spelling(arena);
  shapes->is_by_value = shapes->has_merged = true;
  for (int round = 0; round < MOST_ROUNDS && shapes->has_merged; round++) {
    shapes->has_merged = false;
    tasks_visit(tasks, follow_values, shapes);
  }
  return shapes;
}
