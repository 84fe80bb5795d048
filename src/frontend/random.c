// `random(seed, a, b, i)` and `normal(seed, a, b, i)`, spelt out over `philox`. docs/language.md
// gives the counter's layout, which must never change. Four neighbours along `i` share a block, so
// a thread that holds them computes it once.
#include <math.h>

#include "frontend/checker.h"

enum { MOST_INDICES = 3 };

// The top two bits of the counter's low half. An f64 takes its lower 32 bits from the next stream.
enum { STREAM_UNIFORM = 0, STREAM_NORMAL = 2 };

typedef struct {
  Checker *checker;
  Span span;
  Type type;
  Typed key, high, last; // u64, u64 and i64
} Draw;

static Typed with_int(const Draw *draw, Op op, Typed x, int64_t y) {
  Typed operands[] = {x, typed_int(draw->checker, draw->span, y)};
  return typed_apply(draw->checker, draw->span, op, operands);
}

static Typed with(const Draw *draw, Op op, Typed x, Typed y) {
  return apply_binary(draw->checker, draw->span, op, x, y);
}

static Typed wide_bits(const Draw *draw, uint64_t bits) {
  return typed_constant(draw->checker, draw->span, (Scalar){TYPE_U64, .u = bits});
}

static Typed word_of(const Draw *draw, uint64_t stream, Typed word) {
  Checker *checker = draw->checker;
  Typed low = typed_cast(checker, with_int(draw, OP_SHIFT_RIGHT, draw->last, 2), TYPE_U64);
  if (stream) low = with(draw, OP_ADD, low, wide_bits(draw, stream << 62));
  return typed_apply(checker, draw->span, OP_PHILOX, (Typed[]){draw->key, low, draw->high, word});
}

// As many bits as the float type has.
static Typed bits_of(const Draw *draw, uint64_t stream, Typed word) {
  Typed upper = word_of(draw, stream, word);
  if (draw->type == TYPE_F32) return upper;
  upper = with_int(draw, OP_SHIFT_LEFT, typed_cast(draw->checker, upper, TYPE_U64), 32);
  return with(draw, OP_BIT_OR, upper, word_of(draw, stream + 1, word));
}

static Typed scaled(const Draw *draw, Typed value, double factor) {
  return with(draw, OP_MUL, typed_cast(draw->checker, value, draw->type),
              typed_float(draw->checker, draw->span, factor));
}

// The leading bits, as many as the float holds exactly.
static Typed uniform(const Draw *draw) {
  int digits = type_significant_bits(draw->type), width = 8 * type_bytes(draw->type);
  Typed bits = bits_of(draw, STREAM_UNIFORM, with_int(draw, OP_BIT_AND, draw->last, 3));
  return scaled(draw, with_int(draw, OP_SHIFT_RIGHT, bits, width - digits), ldexp(1, -digits));
}

// Box and Muller's: two neighbours share a radius and an angle, and take the cosine and the sine.
static Typed gaussian(const Draw *draw) {
  Checker *checker = draw->checker;
  Span span = draw->span;
  int width = 8 * type_bytes(draw->type);
  Typed pair = with_int(draw, OP_SHIFT_RIGHT, with_int(draw, OP_BIT_AND, draw->last, 3), 1);
  Typed first = with_int(draw, OP_MUL, pair, 2), second = with_int(draw, OP_ADD, first, 1);
  Typed odd_bits = with(draw, OP_BIT_OR, bits_of(draw, STREAM_NORMAL, first),
                        typed_constant(checker, span, (Scalar){TYPE_U32, .u = 1}));
  Typed logarithm = apply_unary(checker, span, OP_LOG, scaled(draw, odd_bits, ldexp(1, -width)));
  Typed radius = apply_unary(checker, span, OP_SQRT, scaled(draw, logarithm, -2));
  Typed turn = typed_cast(checker, bits_of(draw, STREAM_NORMAL, second),
                          draw->type == TYPE_F32 ? TYPE_I32 : TYPE_I64);
  Let angle = let_open(checker, (Name){"angle", span}, scaled(draw, turn, ldexp(PI, 1 - width)));
  Typed is_even = with_int(draw, OP_EQUAL, with_int(draw, OP_BIT_AND, draw->last, 1), 0);
  Typed side = apply_select(checker, span, is_even, apply_unary(checker, span, OP_COS, angle.name),
                            apply_unary(checker, span, OP_SIN, angle.name));
  return with(draw, OP_MUL, radius, let_close(checker, &angle, span, side));
}

static Typed draw_from(Draw draw, const Typed *indices, int count, bool is_normal) {
  Checker *checker = draw.checker;
  Typed high = count > 1 ? typed_cast(checker, indices[count - 2], TYPE_U64) : wide_bits(&draw, 0);
  if (count > 2) {
    Typed first = typed_cast(checker, indices[0], TYPE_U64);
    high = with(&draw, OP_ADD, with_int(&draw, OP_SHIFT_LEFT, first, 32), high);
  }
  Typed last =
      count ? typed_cast(checker, indices[count - 1], TYPE_I64) : typed_int(checker, draw.span, 0);
  Let lets[] = {let_open_subscript(checker, (Name){"key", draw.span}, draw.key),
                let_open_subscript(checker, (Name){"row", draw.span}, high),
                let_open_subscript(checker, (Name){"place", draw.span}, last)};
  draw.key = lets[0].name;
  draw.high = lets[1].name;
  draw.last = lets[2].name;
  Typed result = is_normal ? gaussian(&draw) : uniform(&draw);
  for (int i = COUNT_OF(lets) - 1; i >= 0; i--)
    result = let_close(checker, &lets[i], draw.span, result);
  return result;
}

static bool require_seed_and_indices(Checker *checker, const Node *call) {
  if (call->count >= 1 && call->count <= 1 + MOST_INDICES) return true;
  const char *name = call->name.text;
  diagnostics_error(checker->diagnostics, call->span,
                    "'%s' takes a seed and up to %d integers, but is given %d arguments", name,
                    MOST_INDICES, call->count);
  diagnostics_help(checker->diagnostics,
                   call->count
                       ? "merge two of them, as in '%s(seed, b, h, i * N + j)'"
                       : "it is a pure function of what tells the points apart: '%s(seed, i)'",
                   name);
  return false;
}

Typed check_random(Checker *checker, const Node *call) {
  bool is_raw = text_equal(call->name.text, "philox");
  if (is_raw ? !require_count(checker, call, op_info(OP_PHILOX)->arity, false)
             : !require_seed_and_indices(checker, call))
    return (Typed){0};
  Typed arguments[1 + MOST_INDICES] = {0};
  for (int i = 0; i < call->count; i++)
    arguments[i] = check_integer(checker, call->children[i], i ? "a counter" : "a seed");
  if (!typed_are_valid(arguments, call->count)) return (Typed){0};
  Draw draw = {checker, call->span, checker_float_type(checker),
               .key = typed_cast(checker, arguments[0], TYPE_U64)};
  if (!is_raw)
    return draw_from(draw, arguments + 1, call->count - 1, text_equal(call->name.text, "normal"));
  Typed operands[] = {draw.key, typed_cast(checker, arguments[1], TYPE_U64),
                      typed_cast(checker, arguments[2], TYPE_U64),
                      with_int(&draw, OP_BIT_AND, typed_cast(checker, arguments[3], TYPE_I64), 3)};
  return typed_apply(checker, call->span, OP_PHILOX, operands);
}
