// Checks `(a = x; b = y; body)`. A local name is evaluated once, where it stands, and is as loose
// as its value.
#include "frontend/checker.h"

Typed check_locals(Checker *checker, const Node *node, Type type) {
  int mark = checker->locals.count;
  int count = node->count - 1;
  Let *lets = NEW_ARRAY(checker->arena, Let, count);
  bool is_valid = true;
  for (int i = 0; i < count; i++) {
    const Node *local = node->children[i];
    const Node *value = local->children[0];
    Binding *named = value->kind == NODE_NAME ? scope_find(checker, value->name.text) : NULL;
    if (named && (named->kind == BINDING_INDEX || named->use)) {
      scope_define_alias(checker, local->name, "a local name", named);
      continue;
    }
    lets[i] = let_open_subscript(checker, local->name, check_expression(checker, value));
    is_valid &= typed_is_valid(lets[i].value);
    scope_define(checker, BINDING_VALUE, local->name, "a local name")->value = lets[i].name;
  }
  Typed result = check_expression_for(checker, node->children[count], type);
  scope_release(checker, mark);
  for (int i = count - 1; i >= 0; i--) result = let_close(checker, &lets[i], node->span, result);
  return is_valid ? result : (Typed){0};
}
