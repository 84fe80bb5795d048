// Ends a new temporary's index early enough to keep its reads inside their arrays:
//
//   Across[x] = X[x] + X[x + 2]   ->   x in 0..N - 2
//   Half[x] = X[2 * x + 1]        ->   x in 0..N // 2
//
// The other rules come first, so this is only for an index that they give no range, or one that
// overruns at all large sizes.
#include "frontend/checker.h"

// Larger numbers could overflow below, and longer subscripts are not worth walking.
enum { LARGEST_COEFFICIENT = 1 << 30, LARGEST_SUBSCRIPT = 256 };

// scale * index + offset. The index is null for a constant.
typedef struct {
  const Var *index;
  int64_t scale, offset;
} Affine;

// ---- Finding the reads ----

static bool is_modest(int64_t number) {
  return number >= -LARGEST_COEFFICIENT && number <= LARGEST_COEFFICIENT;
}

static bool combine(Op op, Affine x, Affine y, Affine *result) {
  const Var *index = x.index ? x.index : y.index;
  int64_t sign = op == OP_SUB ? -1 : 1;
  if (op == OP_SHIFT_LEFT && !y.index && y.offset >= 0 && y.offset < 31)
    return combine(OP_MUL, x, (Affine){.offset = INT64_C(1) << y.offset}, result);
  if (op == OP_MUL && !(x.index && y.index))
    *result = (Affine){index, x.scale * y.offset + y.scale * x.offset, x.offset * y.offset};
  else if ((op == OP_ADD || op == OP_SUB) && (!y.index || y.index == index))
    *result = (Affine){index, x.scale + sign * y.scale, x.offset + sign * y.offset};
  else
    return false;
  return is_modest(result->scale) && is_modest(result->offset);
}

static bool as_affine(const Expr *expr, Affine *result) {
  if (expr->type != TYPE_I64) return false;
  if (expr->kind == EXPR_CONSTANT) {
    *result = (Affine){.offset = expr->constant.i};
    return is_modest(result->offset);
  }
  if (expr->kind == EXPR_VAR) {
    *result = (Affine){expr->var, 1, 0};
    return true;
  }
  Affine x, y;
  return expr->kind == EXPR_APPLY && op_info(expr->apply.op)->arity == 2 &&
         as_affine(expr->apply.operands[0], &x) && as_affine(expr->apply.operands[1], &y) &&
         combine(expr->apply.op, x, y, result);
}

void shrinking_note(Checker *checker, Typed subscript, Typed dimension) {
  const IndexGroup *free = checker->indices;
  while (free && free->outer) free = free->outer;
  Affine at;
  if (!free || !free->makes_temporary || !typed_is_valid(subscript) || !typed_is_valid(dimension) ||
      subscript.size > LARGEST_SUBSCRIPT || !as_affine(subscript.expr, &at) || at.scale <= 0 ||
      at.offset < 0)
    return;
  for (int i = 0; i < free->indices.count; i++)
    if (free->indices.items[i]->var == at.index)
      LIST_PUSH(checker->arena, &free->indices.items[i]->affine_uses,
                (AffineUse){dimension, at.scale, at.offset, checker->indices});
}

// ---- Deciding ----

static bool holds_when_large(Checker *checker, int64_t scale, Typed a, int64_t offset, Typed b) {
  return dimensions_reach(checker->dimensions, &checker->program->sizes, scale, a.expr, offset,
                          b.expr);
}

// Whether every point of the temporary makes the read. An empty range of its own leaves it none.
static bool is_certain(Checker *checker, const AffineUse *use) {
  for (const IndexGroup *group = use->within; group; group = group->outer) {
    for (int i = 0; i < group->indices.count; i++) {
      const Index *index = group->indices.items[i];
      if (!typed_is_uniform(index->start) || !typed_is_uniform(index->end)) return false;
      if (group->reduction && !holds_when_large(checker, 1, index->end, -1, index->start))
        return false;
    }
  }
  return true;
}

bool shrinking_is_needed(Checker *checker, const Index *index) {
  for (int i = 0; i < index->affine_uses.count; i++) {
    const AffineUse *use = &index->affine_uses.items[i];
    // A fixed array, such as 1,024 positions, limits the sizes that a kernel takes. It crops none.
    if (typed_is_constant(use->dimension) && !typed_is_constant(index->end)) continue;
    if (holds_when_large(checker, use->scale, index->end, use->offset - use->scale,
                         use->dimension) &&
        holds_when_large(checker, 1, index->end, -1, index->start) && is_certain(checker, use))
      return true;
  }
  return false;
}

// ---- Shrinking ----

// (dimension - offset + scale - 1) // scale
static Typed end_within(Checker *checker, Span span, const AffineUse *use) {
  int64_t excess = use->offset - use->scale + 1;
  Typed end = use->dimension;
  end.holds |= HOLDS_VARIABLE; // This arithmetic is not the user's, so it may wrap.
  if (excess)
    end = apply_binary(checker, span, excess > 0 ? OP_SUB : OP_ADD, end,
                       typed_int(checker, span, excess > 0 ? excess : -excess));
  if (use->scale == 1) return end;
  return apply_binary(checker, span, OP_FLOOR_DIV, end, typed_int(checker, span, use->scale));
}

// Whether the index is within `other` wherever it is within `use`.
static bool is_as_tight(Checker *checker, const AffineUse *use, const AffineUse *other) {
  return use->scale >= other->scale &&
         dimensions_reach(checker->dimensions, NULL, 1, other->dimension.expr,
                          use->offset - other->offset, use->dimension.expr);
}

// The reads that no other makes needless.
static AffineUseList tightest_uses(Checker *checker, const Index *index) {
  AffineUseList kept = {0};
  for (int i = 0; i < index->affine_uses.count && !checker_has_stopped(checker); i++) {
    const AffineUse *use = &index->affine_uses.items[i];
    checker_charge(checker, index->var->span, kept.count);
    bool is_needless = false;
    for (int n = 0; n < kept.count && !is_needless; n++)
      is_needless = is_as_tight(checker, &kept.items[n], use);
    if (is_needless) continue;
    int count = 0;
    for (int n = 0; n < kept.count; n++)
      if (!is_as_tight(checker, use, &kept.items[n])) kept.items[count++] = kept.items[n];
    kept.count = count;
    LIST_PUSH(checker->arena, &kept, *use);
  }
  return kept;
}

static Typed earlier_end(Checker *checker, Span span, Typed a, Typed b) {
  if (!typed_is_valid(a) || !typed_is_valid(b)) return (Typed){0};
  if (dimensions_reach(checker->dimensions, NULL, 1, b.expr, 0, a.expr)) return a;
  if (dimensions_reach(checker->dimensions, NULL, 1, a.expr, 0, b.expr)) return b;
  return apply_binary(checker, span, OP_MIN, a, b);
}

bool shrinking_apply(Checker *checker, Index *index) {
  AffineUseList uses = tightest_uses(checker, index);
  if (!uses.count) return false;
  Span span = index->var->span;
  index->start = typed_int(checker, span, 0);
  index->end = end_within(checker, span, &uses.items[0]);
  for (int i = 1; i < uses.count; i++)
    index->end = earlier_end(checker, span, index->end, end_within(checker, span, &uses.items[i]));
  return true;
}
