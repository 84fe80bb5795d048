// Keeps the derivatives of a matrix product matrix products, which tensor cores can take. Its seed
// is stored, with the mask and the rounding that one would write by hand:
//
//   S[i, j] = j <= i ? sum[d](Q[i, d] * K[j, d]) * scale : -inf
//
//   S_seed[i, j] = j <= i ? bf16(grad.S[i, j] * scale) : 0
//   grad.Q[i, d] = sum[j](S_seed[i, j] * K[j, d])
#include "frontend/grad/grad.h"

static void collect_parts(const Grad *g, const Expr *expr, Op op, ExprList *parts) {
  if (expr_applies(expr, op)) {
    collect_parts(g, expr->apply.operands[0], op, parts);
    collect_parts(g, expr->apply.operands[1], op, parts);
  } else {
    LIST_PUSH(g->arena, parts, expr);
  }
}

// Whether `a` uses one of the indices that `b` does not.
static bool has_own_index(VarList indices, const Expr *a, const Expr *b) {
  for (int i = 0; i < indices.count; i++)
    if (expr_uses(a, indices.items[i]) && !expr_uses(b, indices.items[i])) return true;
  return false;
}

typedef struct {
  VarList indices; // around the sum
  const Expr *left, *right;
} Contraction;

static bool find_contraction(const Grad *g, const Path *path, const Expr *sum, Contraction *found) {
  enum { MOST_FACTORS = 8 };
  ExprList factors = {0};
  collect_parts(g, sum->reduce.body, OP_MUL, &factors);
  VarList indices = path_index_list(g, path);
  for (int i = 0; i < factors.count && factors.count <= MOST_FACTORS; i++)
    for (int n = 0; n < i; n++) {
      *found = (Contraction){indices, factors.items[n], factors.items[i]};
      if (has_own_index(indices, found->left, found->right) &&
          has_own_index(indices, found->right, found->left))
        return true;
    }
  return false;
}

bool is_contraction(const Grad *g, VarList around, const Expr *sum) {
  return find_contraction(g, path_indices(g, NULL, around), sum, &(Contraction){0});
}

// ---- Rounding ----

bool is_cast_to_bf16(const Expr *expr) {
  while (expr->kind == EXPR_CAST && expr->type != TYPE_BF16) expr = expr->cast;
  return expr->kind == EXPR_CAST;
}

static bool is_rounded(Grad *g, const Expr *factor) {
  const Expr *read = expr_without_casts(factor);
  return is_cast_to_bf16(factor) ||
         (read->kind == EXPR_READ && array_cell(g, read->read.array)->holds_bf16);
}

static bool is_stored_as_bf16(const Expr *factor) {
  const Expr *read = expr_without_casts(factor);
  return read->kind == EXPR_READ && read->read.array->type == TYPE_BF16;
}

static bool needs_no_wide_gradient(Grad *g, const Expr *factor) {
  return is_stored_as_bf16(factor) &&
         (!is_varied(g, factor) ||
          array_cell(g, expr_without_casts(factor)->read.array)->is_narrowed);
}

// Only a program that rounds the product, a factor or the factors' gradients has chosen that
// precision.
static bool is_mixed_precision(const Walk *w, const Contraction *c) {
  return is_rounded(w->g, c->left) || is_rounded(w->g, c->right) ||
         (w->is_rounded && (is_stored_as_bf16(c->left) || is_stored_as_bf16(c->right))) ||
         (needs_no_wide_gradient(w->g, c->left) && needs_no_wide_gradient(w->g, c->right));
}

const Expr *new_rounded(const Grad *g, const Expr *value) {
  return new_cast(g, new_cast(g, value, TYPE_BF16), value->type);
}

static void note_factor(Grad *g, const Expr *factor) {
  if (!is_stored_as_bf16(factor)) return;
  const Array *array = expr_without_casts(factor)->read.array;
  array_cell(g, array)->is_bf16_factor |= array->role == ARRAY_TEMPORARY;
}

// A softmax's weights are the usual factor that is not rounded yet.
static const Expr *round_factors(Grad *g, const Contraction *c, const Expr *body) {
  if (body == c->left || body == c->right)
    return is_rounded(g, body) || is_stored_as_bf16(body) ? body : new_rounded(g, body);
  if (body->kind != EXPR_APPLY || body->apply.op != OP_MUL) return body;
  const Expr *first = round_factors(g, c, body->apply.operands[0]);
  return new_apply(g, OP_MUL, first, round_factors(g, c, body->apply.operands[1]));
}

// ---- Masks ----

typedef struct {
  const Grad *g;
  const Contraction *contraction;
  const Expr *mask;
} Masking;

static bool needs_mask(const Expr *expr, void *context) {
  const Masking *m = context;
  VarList indices = m->contraction->indices;
  for (int axis = 0; expr->kind == EXPR_READ && axis < expr->read.array->rank; axis++) {
    const Expr *subscript = expr->read.subscripts[axis];
    if (covers_dimension(m->g, subscript, expr->read.array->dims[axis])) continue;
    for (int i = 0; i < indices.count; i++)
      if (expr_uses(subscript, indices.items[i]) && expr_uses(m->mask, indices.items[i]))
        return true;
  }
  return expr->kind == EXPR_VAR && expr->var->kind == VAR_LET;
}

// A comparison of a row with a column hides no element of a factor, so the seed alone can hold it.
static bool only_pairs(const Grad *g, const Contraction *c, const Expr *sum, const Expr *mask) {
  return is_index_expr(mask) && has_own_index(c->indices, mask, c->left) &&
         has_own_index(c->indices, mask, c->right) &&
         !expr_find(sum, needs_mask, &(Masking){g, c, mask});
}

// Only the guards within every local name go, as those may have kept its value from a fault.
static const Path *without_pairings(const Grad *g, const Path *path, const Contraction *c,
                                    const Expr *sum) {
  if (!path || path->kind != STEP_GUARD) return path;
  const Path *outer = without_pairings(g, path->outer, c, sum);
  ExprList masks = {0};
  collect_parts(g, path->expr, OP_AND, &masks);

  for (int i = 0; i < masks.count; i++)
    if (!only_pairs(g, c, sum, masks.items[i])) outer = path_guard(g, outer, masks.items[i]);
  return outer;
}

// ---- The seed ----

const Expr *seed_of_sum(Walk *w, const Path **path, Expr *sum, const Expr *seed) {
  Grad *g = w->g;
  Contraction c = {0};
  if (is_size_expr(seed)) return seed;
  if (!find_contraction(g, *path, sum, &c))
    return seed->kind == EXPR_APPLY ? path_hold(g, path, "seed", seed) : seed;

  bool is_roots = *path == w->path && expr_without_casts(w->root)->kind == EXPR_REDUCE;
  const Expr *exact = is_mixed_precision(w, &c) ? seed : NULL;
  if (exact) {
    note_factor(g, c.left);
    note_factor(g, c.right);
    seed = new_rounded(g, seed);
    sum->reduce.body = round_factors(g, &c, sum->reduce.body);
  }
  const Expr *masked = path_close(g, *path, NULL, LOCALS | GUARDS, seed);
  const Expr *read = path_store(g, path_indices(g, NULL, c.indices),
                                text_format(g->arena, "%s_seed", g->target), masked);
  if (!read) return seed;
  if (is_roots) w->seed = read;
  if (exact) w->product_seed = (ProductSeed){*path, exact, read};
  if (cannot_fault(g, path_close(g, *path, NULL, LOCALS | GUARDS, new_int(g, 0))))
    *path = without_pairings(g, *path, &c, sum);
  return read;
}

void share_product_seed(Walk *w) {
  ProductSeed seed = w->product_seed;
  for (int i = 0; seed.exact && i < w->found.count; i++) {
    Contribution *each = &w->found.items[i];
    if (each->path == seed.path && exprs_match(each->value, seed.exact) &&
        has_own_index(path_index_list(w->g, seed.path), seed.stored, each->source))
      each->value = seed.stored;
  }
}
