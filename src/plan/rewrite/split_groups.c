// Splitting an index that a subscript divides, so that the points of one group can be seen to share
// what they read.
#include "plan/skeleton/skeleton.h"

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

const Task *task_split_groups(Plan *plan, const Task *task, Table *replacements) {
  AxisList axes = {0};
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    const Poly *size = group_size(task->effect, axis.symbol);
    if (size && class_require_within(&plan->class, size, 2, INT64_MAX) &&
        class_require_within(&plan->class, poly_mod(axis.extent, size), 0, 0)) {
      const char *name = axis.symbol->name;
      Axis group =
          axis_create(text_format(plan->arena, "%s_%s", name, name), poly_div(axis.extent, size));
      Axis member = axis_create(name, size);
      table_put_pointer(replacements, axis.symbol,
                        poly_add(poly_mul(group.symbol->poly, size), member.symbol->poly));
      LIST_PUSH(plan->arena, &axes, group);
      axis = member;
    }
    LIST_PUSH(plan->arena, &axes, axis);
  }
  if (axes.count == task->axes.count) return NULL;
  Task *split = arena_copy(plan->arena, task, 1, sizeof *task);
  split->axes = axes;
  split->effect = term_substitute(task->effect, replacements);
  return split;
}
