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
    lets[i] = let_open(checker, local->name, check_expression(checker, local->children[0]));
    is_valid &= typed_is_valid(lets[i].value);
    scope_define(checker, BINDING_VALUE, local->name, "a local name")->value = lets[i].name;
  }
  Typed result = check_expression_for(checker, node->children[count], type);
  scope_release(checker, mark);
  for (int i = count - 1; i >= 0; i--) result = let_close(checker, &lets[i], node->span, result);
  return is_valid ? result : (Typed){0};
}
