// Rewrites of a task that uncover a contraction, or leave less work in its inner loop.
#include "plan/contract/contraction.h"

Task *task_with(Arena *arena, const Task *task, AxisList axes, const Term *effect) {
  Task *copy = arena_copy(arena, task, 1, sizeof *task);
  copy->axes = axes;
  copy->effect = effect;
  return copy;
}

// ---- Common factors ----

typedef struct {
  const SymbolList *reduced;
  const Term *common;
} Factoring;

// Returns what is left of a product once its steady factors have joined the common one.
static const Term *take_factors(Factoring *factoring, const Term *term, int depth) {
  if (!term_uses_any(term, factoring->reduced) && term_is_safe(term)) {
    factoring->common = factoring->common ? term_binary(OP_MUL, factoring->common, term) : term;
    return NULL;
  }
  if (!term_applies(term, OP_MUL) || depth == 0) return term;
  const Term *x = take_factors(factoring, term->operands.items[0], depth - 1);
  const Term *y = take_factors(factoring, term->operands.items[1], depth - 1);
  return x && y ? term_binary(OP_MUL, x, y) : x ? x : y;
}

void contraction_move_factors(Contraction *c, const Term **reduction) {
  enum { DEEPEST_FACTOR = 6 };
  const Term *sum = *reduction;
  if (sum->monoid != MONOID_SUM || !type_is_float(sum->type) ||
      c->plan->switched_off & SWITCH_OFF_REWRITES)
    return;
  Factoring factoring = {&sum->bound, NULL};
  const Term *rest = take_factors(&factoring, sum->operands.items[0], DEEPEST_FACTOR);
  if (!factoring.common || !rest) return;
  *reduction = term_reduce(MONOID_SUM, term_ranges(sum), rest);
  const Term *scaled = term_binary(OP_MUL, *reduction, factoring.common);
  c->task =
      task_with(c->plan->arena, c->task, c->task->axes, term_replace(c->task->effect, sum, scaled));
}

// ---- Groups ----

// The size by which a subscript divides `index`, or null.
static const Poly *divisor_in(const Poly *subscript, const Symbol *index) {
  for (int i = 0; i < subscript->count; i++)
    for (int j = 0; j < subscript->monomials[i].degree; j++) {
      const Atom *atom = subscript->monomials[i].atoms[j];
      if (atom->kind == ATOM_DIV && atom->left == index->poly && poly_is_steady(atom->right))
        return atom->right;
    }
  return NULL;
}

static const Poly *group_size(const Term *effect, const Symbol *index) {
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int d = 0; d < reads.items[i]->read.tensor->rank; d++) {
      const Poly *size = divisor_in(reads.items[i]->read.subscripts[d], index);
      if (size) return size;
    }
  return NULL;
}

const Task *task_split_groups(Plan *plan, const Task *task) {
  AxisList axes = {0};
  Table replacements = {.arena = plan->arena};
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    const Poly *size = group_size(task->effect, axis.symbol);
    if (size && class_require_within(&plan->class, size, 2, INT64_MAX) &&
        class_require_within(&plan->class, poly_mod(axis.extent, size), 0, 0)) {
      const char *name = axis.symbol->name;
      Axis group =
          axis_create(text_format(plan->arena, "%s_%s", name, name), poly_div(axis.extent, size));
      Axis member = axis_create(name, size);
      table_put_pointer(&replacements, axis.symbol,
                        poly_add(poly_mul(group.symbol->poly, size), member.symbol->poly));
      LIST_PUSH(plan->arena, &axes, group);
      axis = member;
    }
    LIST_PUSH(plan->arena, &axes, axis);
  }
  if (axes.count == task->axes.count) return NULL;
  return task_with(plan->arena, task, axes, term_substitute(task->effect, &replacements));
}
