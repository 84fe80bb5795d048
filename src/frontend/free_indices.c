// The free indices of a store or a call: finds them, and checks the ranges and conditions written.
#include "frontend/checker.h"

Index *index_named_by(const Checker *checker, const Node *node) {
  if (node->kind != NODE_NAME && node->kind != NODE_BINDER) return NULL;
  const Binding *binding = scope_find(checker, node->name.text);
  return binding && binding->kind == BINDING_INDEX ? binding->index : NULL;
}

bool free_indices_open(Checker *checker, const Clause *clause, IndexGroup *group) {
  FreeNames names = {.seen.arena = checker->arena};
  for (int i = 0; i < clause->targets.count; i++)
    if (clause->targets.items[i]->kind == NODE_SUBSCRIPTED)
      scope_collect_free_names(checker, clause->targets.items[i], &names);
  scope_collect_free_names(checker, clause->value, &names);
  for (int i = 0; i < clause->where.count; i++)
    scope_collect_free_names(checker, clause->where.items[i], &names);
  checker->indices = group;
  for (int i = 0; i < names.list.count; i++) {
    const FreeName *name = names.list.items[i];
    if (free_name_is_index(name) && !indices_add(checker, group, name->name)) return false;
  }
  return true;
}

void free_indices_close(Checker *checker, int mark) {
  checker->indices = NULL;
  checker->is_conditional = checker->is_dead = false;
  checker->index_count = 0;
  scope_release(checker, mark);
}

static bool check_binder(Checker *checker, const Node *binder) {
  Index *index = index_named_by(checker, binder);
  if (!index) {
    // The name is taken by something else, which defining it reports.
    scope_define(checker, BINDING_INDEX, binder->name, NULL)->kind = BINDING_BROKEN;
    return false;
  }
  if (index->binder) {
    diagnostics_error(checker->diagnostics, binder->span, "'%s' is given a range twice",
                      binder->name.text);
    diagnostics_note(checker->diagnostics, index->binder->span, "the first is here");
    return false;
  }
  indices_set_range(checker, index, binder);
  return true;
}

static bool check_binders(Checker *checker, const Node *const *nodes, int count) {
  bool is_valid = true;
  for (int i = 0; i < count; i++)
    if (nodes[i]->kind == NODE_BINDER) is_valid &= check_binder(checker, nodes[i]);
  return is_valid;
}

// Joins them as by `&&`. All that is checked after one is conditional.
static bool check_conditions(Checker *checker, const NodeList *where, Typed *condition) {
  bool is_valid = true;
  for (int i = 0; i < where->count; i++) {
    const Node *node = where->items[i];
    if (node->kind == NODE_BINDER) continue;
    Typed both[] = {*condition, check_condition(checker, node)};
    *condition = checker->is_conditional ? typed_apply(checker, node->span, OP_AND, both) : both[1];
    is_valid &= typed_is_valid(*condition);
    checker->is_conditional = true;
    checker->is_dead |= typed_is_constant(both[1]) && !both[1].expr->constant.i;
  }
  return is_valid;
}

bool free_indices_limit(Checker *checker, const Clause *clause, Typed *condition) {
  bool is_valid = true;
  for (int i = 0; i < clause->targets.count; i++)
    is_valid &=
        check_binders(checker, clause->targets.items[i]->children, clause->targets.items[i]->count);
  is_valid &= check_binders(checker, clause->where.items, clause->where.count);
  return check_conditions(checker, &clause->where, condition) && is_valid;
}
