// `X[i] ?? edge`, `?? wrap` and `?? mirror`, as arithmetic on each subscript, in the forms that
// plan/analysis/edge.c knows. An empty dimension has no element to give, so its read is an error.
#include "frontend/checker.h"

EdgeRule edge_rule_named(const char *name) {
  if (text_equal(name, "edge")) return EDGE_RULE_EDGE;
  if (text_equal(name, "wrap")) return EDGE_RULE_WRAP;
  return text_equal(name, "mirror") ? EDGE_RULE_MIRROR : EDGE_RULE_NONE;
}

static Typed clamped(Checker *checker, Span span, Typed subscript, Typed last) {
  Typed raised = apply_binary(checker, span, OP_MAX, subscript, typed_int(checker, span, 0));
  return apply_binary(checker, span, OP_MIN, raised, last);
}

// With four elements, the phases 0 1 2 3 4 5 read 0 1 2 3 2 1. With one, `% 0` gives 0.
static Typed mirrored(Checker *checker, Span span, Typed subscript, Typed last) {
  Typed period = apply_binary(checker, span, OP_MUL, typed_int(checker, span, 2), last);
  Let phase = let_open_subscript(checker, (Name){"phase", span},
                                 apply_binary(checker, span, OP_MOD, subscript, period));
  Typed back = apply_binary(checker, span, OP_SUB, period, phase.name);
  return let_close(checker, &phase, span, apply_binary(checker, span, OP_MIN, phase.name, back));
}

Typed edge_rule_apply(Checker *checker, EdgeRule rule, Typed subscript, Typed dimension) {
  if (!typed_is_valid(subscript)) return subscript;
  Span span = subscript.expr->span;
  dimension.holds |= HOLDS_VARIABLE; // This arithmetic is not the user's, so it may wrap.
  if (rule == EDGE_RULE_WRAP) return apply_binary(checker, span, OP_MOD, subscript, dimension);
  Typed last = apply_binary(checker, span, OP_SUB, dimension, typed_int(checker, span, 1));
  if (rule == EDGE_RULE_MIRROR) subscript = mirrored(checker, span, subscript, last);
  return clamped(checker, span, subscript, last);
}
