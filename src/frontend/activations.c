// The activations of neural networks, spelt out. Each form keeps its relative accuracy in the
// negative tail, where `1 + erf(x)` and `1 + tanh(x)` cancel, and has the right derivative at 0.
#include <math.h>

#include "frontend/checker.h"

static Typed times(Checker *checker, Span span, double factor, Typed x) {
  return apply_binary(checker, span, OP_MUL, typed_float(checker, span, factor), x);
}

static Typed plus(Checker *checker, Span span, Typed x, double addend) {
  return apply_binary(checker, span, OP_ADD, x, typed_float(checker, span, addend));
}

// x > limit ? x : below
static Typed linear_above(Checker *checker, Span span, Typed x, double limit, Typed below) {
  Typed is_large = apply_binary(checker, span, OP_GREATER, x, typed_float(checker, span, limit));
  return apply_select(checker, span, is_large, x, below);
}

static Typed relu(Checker *checker, Span span, Typed x) {
  return apply_binary(checker, span, OP_MAX, x,
                      typed_constant(checker, span, (Scalar){TYPE_I32, .i = 0}));
}

// 0.5 * x * erfc(-x / sqrt(2))
static Typed gelu(Checker *checker, Span span, Typed x) {
  Typed tail = apply_unary(checker, span, OP_ERFC, times(checker, span, -sqrt(0.5), x));
  return apply_binary(checker, span, OP_MUL, times(checker, span, 0.5, x), tail);
}

// x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x ** 3))
static Typed gelu_tanh(Checker *checker, Span span, Typed x) {
  double scale = 2 * sqrt(2 / PI);
  Typed square = apply_binary(checker, span, OP_MUL, x, x);
  Typed slope = plus(checker, span, times(checker, span, scale * 0.044715, square), scale);
  Typed gate =
      apply_unary(checker, span, OP_SIGMOID, apply_binary(checker, span, OP_MUL, x, slope));
  return apply_binary(checker, span, OP_MUL, x, gate);
}

static Typed silu(Checker *checker, Span span, Typed x) {
  return apply_binary(checker, span, OP_MUL, x, apply_unary(checker, span, OP_SIGMOID, x));
}

// Past 40 it is x to the last bit of an f64, and until then exp(x) fits an f32.
static Typed softplus(Checker *checker, Span span, Typed x) {
  Typed power = apply_unary(checker, span, OP_EXP, x);
  return linear_above(checker, span, x, 40, apply_unary(checker, span, OP_LOG1P, power));
}

// tanh(softplus(x)) is n / (n + 2), where n = exp(x) * (exp(x) + 2).
static Typed mish(Checker *checker, Span span, Typed x) {
  Let power = let_open(checker, (Name){"power", span}, apply_unary(checker, span, OP_EXP, x));
  Let n =
      let_open(checker, (Name){"n", span},
               apply_binary(checker, span, OP_MUL, power.name, plus(checker, span, power.name, 2)));
  Typed gate = apply_binary(checker, span, OP_DIV, n.name, plus(checker, span, n.name, 2));
  gate = let_close(checker, &power, span, let_close(checker, &n, span, gate));
  return linear_above(checker, span, x, 20, apply_binary(checker, span, OP_MUL, x, gate));
}

static const Activation ACTIVATIONS[] = {
    {"relu", relu}, {"gelu", gelu},         {"gelu_tanh", gelu_tanh},
    {"silu", silu}, {"softplus", softplus}, {"mish", mish},
};

const Activation *activation_named(const char *name) {
  for (int i = 0; i < COUNT_OF(ACTIVATIONS); i++)
    if (text_equal(name, ACTIVATIONS[i].name)) return &ACTIVATIONS[i];
  return NULL;
}

void activation_names(Arena *arena, NameList *names) {
  for (int i = 0; i < COUNT_OF(ACTIVATIONS); i++) LIST_PUSH(arena, names, ACTIVATIONS[i].name);
}

// Only relu takes integers as they are. The others' comparisons must not keep a loose float in f64,
// so one that is no literal is given its type first.
Typed apply_activation(Checker *checker, Span span, const Activation *activation, Typed x) {
  if (!typed_is_valid(x) || activation->expand == relu) return relu(checker, span, x);
  typed_unify(checker, &x, 1, true);
  if (!typed_is_constant(x)) x = typed_settled(checker, x);
  Let argument = let_open(checker, (Name){"x", span}, x);
  return let_close(checker, &argument, span, activation->expand(checker, span, argument.name));
}
