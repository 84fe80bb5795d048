// A product that several reductions read along one index, and nothing else reads:
//
//   P[i, j] = sum[d]((A[i, d] - B[j, d]) ** 2)
//   Best[i] = argmin[j](P[i, j])
//   Least[i] = min[j](P[i, j])
//
// Inlining would compute it for each of them. Instead each tile is folded for them all, and P is
// never stored. The statements then finish in their order, after the product; only the bodies of
// their reductions run early, so those must be safe, and read nothing that the statements write.
#include "plan/skeleton/contract/contraction.h"

// Each takes registers for every row that a thread has.
enum { MOST_FOLDS = 4, MOST_READERS = 8 };

static bool is_foldable(const FoldedReaders *found, const Term *reduction, const Task *reader) {
  const Term *body = reduction->operands.items[0];
  const Term *first = found->folds.count ? found->folds.items[0] : reduction;
  const AxisList *axes = &found->tasks.items[0]->axes;
  if (reduction->bound.count != 1 || reduction->bound.items[0] != first->bound.items[0] ||
      !axes_find(axes, reduction->bound.items[0]) ||
      axes_find(&reader->axes, first->bound.items[0]) || body->has_reduction ||
      !term_uses_only(body, axes) || !term_is_safe(reduction))
    return false;
  for (int i = 1; i < found->tasks.count; i++)
    if (term_reads(body, task_target(found->tasks.items[i]))) return false;
  const Term *place = task_store(found->tasks.items[0])->store.place;
  TermList reads = term_find(body, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (reads.items[i]->read.tensor == place->read.tensor && reads.items[i] != place) return false;
  return true;
}

// An argmin's state holds the minimum too, so it takes the place of a min of the same terms.
static void add_fold(FoldedReaders *found, const Term *reduction) {
  for (int i = 0; i < found->folds.count; i++) {
    if (fold_gives(reduction, found->folds.items[i])) found->folds.items[i] = reduction;
    if (fold_gives(found->folds.items[i], reduction)) return;
  }
  LIST_PUSH(term_arena(reduction), &found->folds, reduction);
}

// A sum of exponentials about what is known only afterwards is taken about a running maximum.
static bool add_exponentials(FoldedReaders *found, const Term *sum, const Task *reader) {
  Exponentials parts;
  if (!reduction_as_exponentials(sum, &parts) ||
      term_reads(parts.centre, task_target(found->tasks.items[0])) ||
      !is_foldable(found, parts.maximum, reader) ||
      !is_foldable(found, term_reduce(MONOID_SUM, term_ranges(sum), parts.weight), reader))
    return false;
  add_fold(found, parts.maximum);
  add_fold(found, sum);
  return true;
}

// Adds `next`, over the product's symbols, if it has one point for each row and reads the product
// only within such reductions.
static bool add_reader(Plan *plan, FoldedReaders *found, const Task *next) {
  const Task *product = found->tasks.items[0];
  const Term *place = product->effect->store.place;
  Arena *arena = plan->arena;
  if (next->axes.count != product->axes.count - 1 || task_target(next) == place->read.tensor)
    return false;
  Table pairs = {.arena = arena};
  task_match_indices(next, &LIST_OF(TermList, const Term *, place), &product->axes, &pairs);
  Task *reader = task_rename(next, &pairs);
  for (int i = 0; i < reader->axes.count; i++)
    if (!axes_find(&product->axes, reader->axes.items[i].symbol)) return false;
  TermList reductions = {0};
  term_outer_reductions(reader->effect, &reductions);
  const Term *rest = reader->effect;
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    if (!term_reads(reduction, place->read.tensor)) continue;
    if (is_foldable(found, reduction, reader))
      add_fold(found, reduction);
    else if (!add_exponentials(found, reduction, reader))
      return false;
    rest =
        term_replace(rest, reduction, plan_imaginary_place(plan, &reader->axes, reduction->type));
  }
  LIST_PUSH(arena, &found->tasks, reader);
  return !term_reads(rest, place->read.tensor) && found->folds.count <= MOST_FOLDS;
}

bool contraction_find_folded_readers(Offer *offer, FoldedReaders *found) {
  enum { LEAST_RESULTS = 1 << 20 }; // so that the reduction need not be split
  Plan *plan = offer->plan;
  Task *product = offer->tasks[0];
  if (!plan_may(plan, LIBERTY_REWORKING) || !task_defines_target(product) ||
      task_target(product)->array || term_reads(product->effect, task_target(product)))
    return false;
  LIST_PUSH(plan->arena, &found->tasks, product);
  while (offer_needs_stored(offer, found->tasks.count, task_target(product))) {
    if (found->tasks.count == offer->count || found->tasks.count > MOST_READERS) return false;
    const Task *next = offer->tasks[found->tasks.count];
    if (!next->effect || !term_reads(next->effect, task_target(product)))
      offer_pass_over(offer, found->tasks.count);
    else if (!add_reader(plan, found, next))
      return false;
  }
  return found->folds.count &&
         !class_at_most(&plan->class, axes_points(plan->algebra, &product->axes),
                        LEAST_RESULTS - 1);
}

void contraction_fold_readers(Contraction *c, const FoldedReaders *readers) {
  Arena *arena = c->plan->arena;
  const Term *place = readers->tasks.items[0]->effect->store.place;
  const Term *value = c->task->effect->operands.items[0];
  c->wholes = (TaskList){readers->tasks.items + 1, readers->tasks.count - 1, 0};
  c->folds = readers->folds;
  for (int i = 0; i < c->folds.count; i++) {
    const Term *body = term_replace(fold_term(&c->folds, c->folds.items[i]), place, value);
    const Term *effect =
        term_store(plan_imaginary_place(c->plan, &c->task->axes, body->type), body);
    if (i)
      LIST_PUSH(arena, &c->further_effects, effect);
    else
      c->task = task_with(arena, c->task, c->task->axes, effect);
  }
  group_keep_local(c->plan, c->group, place->read.tensor);
}
