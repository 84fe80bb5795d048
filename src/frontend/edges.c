// `X[i] ?? edge`, `?? wrap` and `?? mirror`, as arithmetic on each subscript, in the forms that
// plan/analysis/edge.c knows. An empty dimension has no element to give, so its read is an error.
#include "frontend/checker.h"

EdgeRule edge_rule_named(const char *name) {
  if (text_equal(name, "edge")) return EDGE_RULE_EDGE;
  if (text_equal(name, "wrap")) return EDGE_RULE_WRAP;
  return text_equal(name, "mirror") ? EDGE_RULE_MIRROR : EDGE_RULE_NONE;
}

static Typed clamped(Checker *checker, Span span, Typed subscript, Typed last) {
  subscript = signs_saturated(checker, subscript, TYPE_I64);
  Typed raised = apply_binary(checker, span, OP_MAX, subscript, typed_int(checker, span, 0));
  return apply_binary(checker, span, OP_MIN, raised, last);
}

// A u64, such as a hash, may be beyond any i64.
static Typed wrapped(Checker *checker, Span span, Typed subscript, Typed period) {
  Type type = typed_type(subscript) == TYPE_U64 ? TYPE_U64 : TYPE_I64;
  Typed rest = apply_binary(checker, span, OP_MOD, typed_cast(checker, subscript, type),
                            typed_cast(checker, period, type));
  return typed_cast(checker, rest, TYPE_I64);
}

// With four elements, the phases 0 1 2 3 4 5 read 0 1 2 3 2 1. With one, `% 0` gives 0.
static Typed mirrored(Checker *checker, Span span, Typed subscript, Typed last) {
  Typed period = apply_binary(checker, span, OP_MUL, typed_int(checker, span, 2), last);
  Let phase =
      let_open_subscript(checker, (Name){"phase", span}, wrapped(checker, span, subscript, period));
  Typed back = apply_binary(checker, span, OP_SUB, period, phase.name);
  return let_close(checker, &phase, span, apply_binary(checker, span, OP_MIN, phase.name, back));
}

Typed edge_rule_apply(Checker *checker, EdgeRule rule, Typed subscript, Typed dimension) {
  if (!typed_is_valid(subscript)) return subscript;
  Span span = subscript.expr->span;
  dimension.holds |= HOLDS_VARIABLE; // This arithmetic is not the user's, so it may wrap.
  if (rule == EDGE_RULE_WRAP) return wrapped(checker, span, subscript, dimension);
  Typed last = apply_binary(checker, span, OP_SUB, dimension, typed_int(checker, span, 1));
  if (rule == EDGE_RULE_MIRROR) subscript = mirrored(checker, span, subscript, last);
  return clamped(checker, span, subscript, last);
}
