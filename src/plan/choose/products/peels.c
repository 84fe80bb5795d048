// A tile is folded along one index, so a reduction over several of a product's does that one first:
//
//   loss = sum[i, j]((Z[i, j] - T[i, j]) ** 2)
//
// becomes
//
//   Z_over_j[i] = sum[j]((Z[i, j] - T[i, j]) ** 2)
//   loss = sum[i](Z_over_j[i])
//
// A pool that stands within a longer statement likewise gets one of its own, as `Z_pooled`.
#include "plan/choose/price.h"
#include "plan/choose/products/family.h"
#include "plan/skeleton/contract/contract.h"

enum { POOLED = -1, NOTHING = -2 }; // in place of a dimension

typedef struct {
  const Family *family;
  const Task *product;
  int dimension; // of its target
  bool commits;
  TaskList block;   // as rewritten
  TaskList changed; // the product, the new folds and the readers
  bool has_folds, has_lines;
} Peeler;

// The one read of the product in the reduction's terms, if it goes by distinct indices and those
// are all that the terms use; or null. `own` learns the product's index for each.
static const Term *find_read(const Peeler *peeler, const Term *reduction, Table *own) {
  const Term *body = reduction->operands.items[0];
  const Term *read = term_lone_read(body, task_target(peeler->product));
  return read && family_pair_indices(peeler->product, read, -1, own) && term_uses_paired(body, own)
             ? read
             : NULL;
}

static void note_fold(Peeler *peeler) {
  Task *task = peeler->block.items[peeler->block.count - 1];
  LIST_PUSH(peeler->family->plan->arena, &peeler->changed, task);
  peeler->has_folds = true;
  peeler->has_lines |= pins_find(peeler->family->pins, task) != NULL;
}

// Appends a task for the pool, if the reduction is one, and returns what stands for it.
static const Term *name_pool(Peeler *peeler, const Task *reader, const Term *reduction) {
  Plan *plan = peeler->family->plan;
  const Tensor *product = task_target(peeler->product);
  Pooling pooling;
  if (task_find_pooling(reader, product, &pooling) ||
      !reduction_as_pooling(reduction, product, &pooling))
    return reduction;
  const Poly *theirs[MAX_RANK];
  AxisList axes = {0};
  Table own = {.arena = plan->arena};
  for (int d = 0; d < product->rank; d++) {
    PoolSide side = pooling.sides[d];
    LIST_PUSH(plan->arena, &axes,
              axis_create(side.outer->name, poly_div_int(product->dims[d], side.points)));
    table_put_pointer(&own, side.outer, axes.items[d].symbol->poly);
    theirs[d] = side.outer->poly;
  }
  const Term *value = term_substitute(reduction, &own);
  if (!term_is_safe(value) || term_reads(value, task_target(reader))) return reduction;
  Tensor *target =
      family_add_task(peeler->family, "pooled", axes, value, peeler->commits, &peeler->block);
  note_fold(peeler);
  return term_read(plan->terms, target, theirs);
}

// Appends the fold, and returns what is left of the reduction. That is all of it if there is none.
static const Term *peel(Peeler *peeler, const Task *reader, const Term *reduction) {
  Plan *plan = peeler->family->plan;
  const Term *body = reduction->operands.items[0];
  Table own = {.arena = plan->arena};
  if (peeler->dimension == POOLED) return name_pool(peeler, reader, reduction);
  if (reduction->bound.count < 2 || monoid_finds_index(reduction->monoid) ||
      monoid_needs_exponent(reduction->monoid, reduction->type) || body->has_reduction ||
      term_reads(body, task_target(reader)))
    return reduction;
  const Term *read = find_read(peeler, reduction, &own);
  if (!read) return reduction;
  RangeList others = {0};
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (!term_is_constant(range.start, 0) || !range_extent(range) ||
        !poly_is_steady(range_extent(range)))
      return reduction;
    if (range.symbol->poly != read->read.subscripts[peeler->dimension] ||
        range_extent(range) != read->read.tensor->dims[peeler->dimension])
      LIST_PUSH(plan->arena, &others, range);
  }
  body = term_substitute(body, &own);
  if (others.count == reduction->bound.count || !term_is_safe(body)) return reduction;
  const Poly *index = task_store(peeler->product)->store.place->read.subscripts[peeler->dimension];
  RowFold fold = {text_format(plan->arena, "over_%s", poly_as_symbol(index)->name),
                  reduction->monoid, body, peeler->dimension};
  const Term *rows = family_add_fold(peeler->family, fold, read, peeler->commits, &peeler->block);
  note_fold(peeler);
  return term_reduce(reduction->monoid, others, rows);
}

static Peeler rewrite_block(const Family *family, int dimension, bool commits) {
  Arena *arena = family->plan->arena;
  Peeler peeler = {family, family->definitions.items[0]->task, dimension, .commits = commits};
  for (int at = 0; at < family->nodes.count; at++) {
    const Node *node = family->nodes.items[at];
    Task *task = node->task;
    bool is_reader = LIST_HAS(&family->readers, node);
    TermList reductions = is_reader ? term_find(task->effect, TERM_REDUCE) : (TermList){0};
    if (is_reader && !commits) task = task_with(arena, task, task->axes, task->effect);
    for (int i = 0; i < reductions.count; i++)
      task->effect =
          term_replace(task->effect, reductions.items[i], peel(&peeler, task, reductions.items[i]));
    LIST_PUSH(arena, &peeler.block, task);
    if (is_reader || task == peeler.product) LIST_PUSH(arena, &peeler.changed, task);
  }
  return peeler;
}

// The lines of a schedule may name the indices as they are merged without a fold.
static bool has_pins(const Family *family) {
  for (int i = 0; i < family->readers.count; i++)
    if (pins_find(family->pins, family->readers.items[i]->task)) return true;
  return family_find_pinned(family, 0, 1);
}

// The time with that dimension folded first, or 0 if the product would still be stored.
static double price_peeled(const Family *family, int dimension) {
  Plan *plan = family->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Peeler draft = rewrite_block(family, dimension, false);
  double seconds = 0;
  if (draft.has_folds && (draft.has_lines || !has_pins(family)) &&
      family_would_fold(family, &draft.block))
    seconds = family_price_draft(family, &draft.block, &draft.changed);
  plan_roll_back(plan, checkpoint);
  return seconds;
}

// Tells the skeleton what has been priced.
static void mark_product(Task *product, int dimension) {
  product->folds_lines = dimension >= 0;
  product->holds_rows = dimension == POOLED;
}

bool family_peel(Family *family) {
  if (family->definitions.count > 1 || family_find_obstacle(family)) return false;
  Task *task = family->definitions.items[0]->task;
  const Tensor *product = task_target(task);
  int best = NOTHING;
  double least = 0;
  for (int d = product->rank - 1; d >= POOLED; d--) {
    mark_product(task, d);
    double seconds = price_peeled(family, d);
    if (!seconds ||
        (best != NOTHING && seconds >= (1 - MEASURED.rewrites.inner_fold_margin) * least))
      continue;
    best = d;
    least = seconds;
  }
  mark_product(task, NOTHING);
  if (best == NOTHING || (!has_pins(family) && family_fits(family) &&
                          least >= (1 - MEASURED.least_saving) * family_price_stored(family)))
    return false;
  mark_product(task, best);
  *family->block = rewrite_block(family, best, true).block;
  plan_note_rewrite(
      family->plan, LIBERTY_REWORKING,
      best == POOLED
          ? "The pool of %s is computed first, within its tiles."
          : "A reduction over several indices of %s folds its tiles along one of them first.",
      product->name);
  return true;
}
