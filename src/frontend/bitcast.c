// Checks `bitcast(T, x)`.
#include "frontend/checker.h"

static bool check_target(Checker *checker, const Node *node, Type *type) {
  bool is_name = node->kind == NODE_NAME;
  const Binding *value = is_name ? scope_find(checker, node->name.text) : NULL;
  bool is_type = is_name && (type_from_name(node->name.text, type) ||
                             scope_find_callable(checker, node->name.text));
  if (is_type || (is_name && !value)) return check_type_name(checker, node->name, type);
  diagnostics_error(checker->diagnostics, node->span, "'bitcast' takes a type first");
  diagnostics_help(checker->diagnostics, "write it as in 'bitcast(u32, x)'");
  return false;
}

static bool require_same_width(Checker *checker, const Node *call, Type from, Type to) {
  if (from == TYPE_BOOL || to == TYPE_BOOL) {
    diagnostics_error(checker->diagnostics, call->span, "a bool has no bits for 'bitcast'");
    diagnostics_help(checker->diagnostics, "convert it with a cast: '%s(%s)'", type_name(to),
                     node_quote(checker, call->children[1]));
    return false;
  }
  if (type_bytes(from) == type_bytes(to)) return true;
  diagnostics_error(checker->diagnostics, call->children[1]->span,
                    "%s has %d bits, but this is %s, which has %d", type_name(to),
                    8 * type_bytes(to), type_name(from), 8 * type_bytes(from));
  if (type_is_float(from))
    diagnostics_help(checker->diagnostics, "its bits are 'bitcast(%s, %s)'%s",
                     type_name(type_unsigned(from)), node_quote(checker, call->children[1]),
                     type_bytes(to) < 4 ? "; arithmetic widens a float, and a cast narrows it"
                                        : "");
  else
    diagnostics_help(checker->diagnostics, "cast it first: '%s(%s)'", type_name(type_unsigned(to)),
                     node_quote(checker, call->children[1]));
  return false;
}

Typed check_bitcast(Checker *checker, const Node *call) {
  Type to = TYPE_BOOL;
  if (!require_count(checker, call, 2, false) || !check_target(checker, call->children[0], &to))
    return (Typed){0};
  // A size expression's floats are f64, but this one's width decides what it means.
  FloatMode floats = checker->floats;
  if (floats == FLOATS_OF_SIZE)
    checker->floats = checker->program->float_type == TYPE_F64 ? FLOATS_F64 : FLOATS_F32;
  Typed value = check_expression(checker, call->children[1]);
  if (value.is_loose) value = typed_cast(checker, value, type_bytes(to) == 8 ? TYPE_F64 : TYPE_F32);
  checker->floats = floats;
  if (!typed_is_valid(value) || !require_same_width(checker, call, typed_type(value), to))
    return (Typed){0};
  if (type_is_integer(to) && type_is_integer(typed_type(value)))
    return typed_cast(checker, value, to);
  Typed operands[] = {typed_constant(checker, call->span, (Scalar){to, .u = 0}), value};
  return typed_apply(checker, call->span, OP_BITCAST, operands);
}
