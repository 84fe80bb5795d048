// A product whose one reader pools it, in windows that do not overlap:
//
//   Y[o, y, x] = max[r in 0..2, s in 0..2](Z[o, 2 * y + r, 2 * x + s])
//
// Its tiles are shaped so that each window lies within a warp. That folds the window in registers,
// and the epilogue runs at the window's first point:
//
//   Y[o, y // 2, x // 2] = folded    where y % 2 == 0, x % 2 == 0
#include "plan/analysis/rows.h"
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"

// ---- Recognising ----

// Parts a subscript into `points * outer + inner`, where `inner` is one of the reduction's indices.
static bool part_subscript(const Term *reduction, const Poly *subscript, PoolSide *side) {
  *side = (PoolSide){.points = 1};
  for (int i = 0; i < reduction->bound.count && !side->inner; i++) {
    Range range = term_range(reduction, i);
    if (!poly_uses(subscript, range.symbol)) continue;
    if (!term_is_constant(range.start, 0) || !range_extent(range) ||
        !poly_is_int(range_extent(range), &side->points) || !int_is_power_of_two(side->points))
      return false;
    side->inner = range.symbol;
  }
  const Poly *start = side->inner ? poly_sub(subscript, side->inner->poly) : subscript;
  side->outer = poly_as_symbol(poly_div_int(start, side->points));
  return side->outer && !symbol_is_host(side->outer) && !LIST_HAS(&reduction->bound, side->outer) &&
         poly_mul_int(side->outer->poly, side->points) == start;
}

bool reduction_as_pooling(const Term *reduction, const Tensor *product, Pooling *pooling) {
  const Term *body = reduction->operands.items[0], *read = term_lone_read(body, product);
  if (!read || body->has_reduction || term_is_large_reduction(reduction) ||
      !reduction_can_be_split(reduction) || !term_is_safe(reduction))
    return false;
  SymbolList used = {0};
  for (int d = 0; d < product->rank; d++) {
    PoolSide *side = &pooling->sides[d];
    if (!part_subscript(reduction, read->read.subscripts[d], side) ||
        LIST_HAS(&used, side->outer) || LIST_HAS(&used, side->inner))
      return false;
    LIST_PUSH(term_arena(read), &used, side->outer);
    if (side->inner) LIST_PUSH(term_arena(read), &used, side->inner);
  }
  for (int i = 0; i < body->symbols.count; i++)
    if (!symbol_is_host(body->symbols.items[i]) && !LIST_HAS(&used, body->symbols.items[i]))
      return false;
  return used.count == product->rank + reduction->bound.count;
}

const Term *task_find_pooling(const Task *task, const Tensor *product, Pooling *pooling) {
  if (!task->effect || !task_stores_plainly(task) || task->axes.count != product->rank) return NULL;
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  if (reductions.count != 1 || !term_lone_read(task->effect, product) ||
      !reduction_as_pooling(reductions.items[0], product, pooling))
    return NULL;
  for (int d = 0; d < product->rank; d++)
    if (!axes_find(&task->axes, pooling->sides[d].outer)) return NULL;
  return reductions.items[0];
}

// ---- Fusing ----

typedef struct {
  Fuser fuser;
  WholeRows rows;
} Pooler;

// Writes the reader's indices in terms of the product's. Returns the condition that a point is the
// first of a window that the reader has.
static const Term *place_windows(Pooler *pooler, const Task *reader, const Pooling *pooling,
                                 Table *own) {
  Plan *plan = pooler->fuser.plan;
  const Term *place = member_place(&pooler->fuser.members.items[0]);
  const Term *is_first = term_int(plan->terms, TYPE_BOOL, true);
  for (int d = 0; d < place->read.tensor->rank; d++) {
    PoolSide side = pooling->sides[d];
    const Poly *index = place->read.subscripts[d];
    const Poly *outer = poly_div_int(index, side.points), *inner = poly_mod_int(index, side.points);
    const Poly *end = axes_find(&reader->axes, side.outer)->extent;
    table_put_pointer(own, side.outer, outer);
    is_first = term_binary(OP_AND, is_first, term_less(plan->terms, outer, end));
    if (!side.inner) continue;
    table_put_pointer(own, side.inner, inner);
    is_first =
        term_binary(OP_AND, is_first, term_less(plan->terms, inner, poly_int(plan->algebra, 1)));
    LIST_PUSH(plan->arena, &pooler->rows.pooled,
              (PooledAxis){poly_as_symbol(index), .window = (int)side.points});
  }
  return is_first;
}

static const char *admit(Fuser *fuser, const Task *task) {
  if (!fuser->count) return fuser_admit_unstored_product(fuser, task);
  Pooler *pooler = (Pooler *)fuser;
  Plan *plan = fuser->plan;
  const Term *place = member_place(&fuser->members.items[0]);
  Pooling pooling;
  const Term *pool = task_find_pooling(task, place->read.tensor, &pooling);
  if (!pool) return "does not pool it";
  Table own = {.arena = plan->arena};
  const Term *is_first = place_windows(pooler, task, &pooling, &own);
  const Term *handle = row_handle(plan, "pooled", pool->type, &fuser->axes);
  const Term *store = term_substitute(term_replace(task->effect, pool, handle), &own);
  const Term *body = fuser_forward(fuser, term_substitute(pool->operands.items[0], &own));
  if (term_reads(store, place->read.tensor) || !term_is_safe(body))
    return "reads more than whole windows";
  // Only the monoid and the body of such a fold count, so one pooled index stands for its windows.
  const Axis *along = axes_find(&fuser->axes, pooler->rows.pooled.items[0].index);
  Range range = {along->symbol, term_int(plan->terms, TYPE_I64, 0),
                 term_index(plan->terms, along->extent)};
  const Term *fold = term_reduce(pool->monoid, LIST_OF(RangeList, Range, range), body);
  fuser_evaluate(fuser, fold, TIMING_REPEATED);
  LIST_PUSH(plan->arena, &pooler->rows.folds, fold);
  LIST_PUSH(plan->arena, &pooler->rows.handles, handle);
  LIST_PUSH(plan->arena, &pooler->rows.effects, term_when(is_first, store));
  LIST_PUSH(plan->arena, &pooler->rows.locals, place->read.tensor);
  return fuser_add(fuser, (Member){(Task *)task, store, .timing = TIMING_ANY});
}

bool contraction_find_pool(Offer *offer, WholeRows *found) {
  static const Holder HOLDER = {sizeof(Pooler), 2, .admit = admit};
  if (!offer->tasks[0]->holds_rows) return false;
  Offer trial = offer_copy(offer);
  Pooler pooler = {.fuser = fuser_create(&HOLDER, &trial)};
  if (!fuser_take_folds(&pooler.fuser, &pooler.rows)) return false;
  offer_assign(offer, &trial);
  *found = pooler.rows;
  return true;
}

// ---- Tiles ----

static const PooledAxis *find_pooled(const Contraction *c, const Symbol *index) {
  for (int i = 0; i < c->pooled.count; i++)
    if (c->pooled.items[i].index == index) return &c->pooled.items[i];
  return NULL;
}

int contraction_given_block(const Contraction *c, const Symbol *index) {
  const PooledAxis *pooled = find_pooled(c, index);
  return knobs_get(c->pinned, KNOB_BLOCK, index->name, pooled ? pooled->block : 0);
}

void contraction_shape_pool(Contraction *c, int line) {
  PooledAxis *axes =
      arena_copy(c->plan->arena, c->pooled.items, (size_t)c->pooled.count, sizeof *axes);
  for (int i = 0; i < c->pooled.count; i++) {
    Role side = axes_find(&c->axes[ROLE_ROW], axes[i].index) ? ROLE_ROW : ROLE_COLUMN;
    int block = i == c->pooled.count - 1 ? (int)int_max(line, axes[i].window) : axes[i].window;
    axes[i].block = c->axes[side].count > 1 ? block : 0;
  }
  c->pooled.items = axes;
}

// Cuts each digit that runs across the edge of a window in two. Returns false if one cannot be.
static bool cut_digits(Arena *arena, const ContractPlan *contract, DigitList *digits) {
  DigitList cut = {0};
  for (int i = 0; i < digits->count; i++) {
    Digit digit = digits->items[i];
    int window = contract->dimensions.items[digit.axis].window;
    int within = digit.stride < window ? (int)int_min(window / digit.stride, digit.extent) : 1;
    if (digit.extent % within) return false;
    digits_add(arena, &cut, digit.axis, within, digit.stride);
    digits_add(arena, &cut, digit.axis, digit.extent / within, digit.stride * within);
  }
  *digits = cut;
  return true;
}

static bool holds_windows(const Contraction *c, Candidate *candidate) {
  Arena *arena = c->plan->arena;
  ContractPlan *contract = &candidate->contract;
  Layout *layout = &candidate->layout;
  int held = 0;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const PooledAxis *pooled = find_pooled(c, candidate->tiling.items[i].symbol);
    if (!pooled) continue;
    contract->dimensions.items[i].window = pooled->window;
    held += candidate->tiling.items[i].block % pooled->window == 0;
  }
  if (held < c->pooled.count || !cut_digits(arena, contract, &layout->thread) ||
      !cut_digits(arena, contract, &layout->slot))
    return false;
  for (int i = 0; i < layout->thread.count; i++) {
    Digit digit = layout->thread.items[i];
    if (digit.stride < contract->dimensions.items[digit.axis].window &&
        layout_digit_lanes(layout, i) < digit.extent)
      return false;
  }
  return true;
}

const char *candidates_keep_pooling(const Contraction *c, CandidateList *list) {
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    Candidate *candidate = &list->items[i];
    if (candidate->contract.unit != UNIT_SIMT && holds_windows(c, candidate) &&
        !candidate_outgrows_cache(c, candidate))
      list->items[kept++] = *candidate;
  }
  list->count = kept;
  return kept ? NULL : "none of its tiles keeps each window of the pool within a warp";
}
