// A product that several reductions read along one index, and nothing else reads:
//
//   P[i, j] = sum[d]((A[i, d] - B[j, d]) ** 2)
//   Best[i] = argmin[j](P[i, j])
//   Least[i] = min[j](P[i, j])
//
// Inlining would compute it for each of them. Instead each tile is folded for them all, and P is
// never stored. The statements then finish in their order, after the product; only the bodies of
// their reductions run early, so those must be safe, and read nothing that the statements write.
#include "plan/choose/cost.h"
#include "plan/choose/fuser.h"
#include "plan/skeleton/contract/contraction.h"

// Each takes registers for every row that a thread has.
enum { MOST_FOLDS = 4, MOST_READERS = 8 };

typedef struct {
  Fuser fuser;
  TermList folds;
} Folder;

static const Term *product_place(const Fuser *fuser) {
  return fuser->offer->tasks[0]->effect->store.place;
}

// An argmin's state holds the minimum too, so it takes the place of a min of the same terms.
static void add_fold(Folder *folder, const Term *reduction) {
  TermList folds = {0};
  bool is_given = false;
  for (int i = 0; i < folder->folds.count; i++) {
    const Term *fold = fold_gives(reduction, folder->folds.items[i]) && !is_given
                           ? reduction
                           : folder->folds.items[i];
    is_given |= fold_gives(fold, reduction);
    LIST_PUSH(term_arena(reduction), &folds, fold);
  }
  if (!is_given) LIST_PUSH(term_arena(reduction), &folds, reduction);
  folder->folds = folds;
}

// The reader's reductions of the product.
static TermList find_folds(const Fuser *fuser, const Task *reader) {
  TermList reductions = {0}, folds = {0};
  term_outer_reductions(reader->effect, &reductions);
  for (int i = 0; i < reductions.count; i++)
    if (term_reads(reductions.items[i], product_place(fuser)->read.tensor))
      LIST_PUSH(fuser->plan->arena, &folds, reductions.items[i]);
  return folds;
}

// The reader over all of the product's axes but one, which its folds run along; or null.
static Task *fit_reader(Fuser *fuser, const Task *task) {
  Arena *arena = fuser->plan->arena;
  Task *reader = fuser_fit(fuser, task, &fuser->axes);
  if (!reader || reader->axes.count != fuser->axes.count - 1) return NULL;
  AxisList folded = axes_without(arena, &fuser->axes, &reader->axes);
  TermList folds = find_folds(fuser, reader);
  Table indices = {.arena = arena};
  for (int i = 0; i < folds.count; i++) {
    Table own = {.arena = arena};
    Pairing pairing = pairing_create(&fuser->plan->class, &folded, &fuser->accesses, &own);
    RangeList ranges = term_ranges(folds.items[i]);
    if (!pair_ranges(&pairing, &ranges, folds.items[i]->operands.items[0])) return NULL;
    table_put_pointer(&indices, ranges.items[0].symbol, folded.items[0].symbol->poly);
  }
  return task_rename(reader, &indices);
}

static bool reads_readers(const Fuser *fuser, const Term *term) {
  for (int i = 1; i < fuser->members.count; i++)
    if (term_reads(term, task_target(fuser->members.items[i].task))) return true;
  return false;
}

static bool is_foldable(const Folder *folder, const Term *reduction) {
  const Term *body = reduction->operands.items[0];
  const Term *first = folder->folds.count ? folder->folds.items[0] : reduction;
  return reduction->bound.items[0] == first->bound.items[0] && !body->has_reduction &&
         term_uses_only(body, &folder->fuser.axes) && term_is_safe(reduction);
}

// A sum of exponentials about what is known only afterwards is taken about a running maximum.
static bool add_exponentials(Folder *folder, const Term *sum) {
  Fuser *fuser = &folder->fuser;
  Exponentials parts;
  if (!reduction_as_exponentials(sum, &parts) ||
      term_reads(parts.centre, product_place(fuser)->read.tensor) ||
      !is_foldable(folder, parts.maximum) ||
      !is_foldable(folder,
                   fuser_forward(fuser, term_reduce(MONOID_SUM, term_ranges(sum), parts.weight))))
    return false;
  add_fold(folder, fuser_forward(fuser, parts.maximum));
  add_fold(folder, sum);
  return true;
}

const char *fuser_admit_unstored_product(Fuser *fuser, const Task *product) {
  fuser->axes = product->axes;
  fuser_learn(fuser, LIST_OF(TermList, const Term *, product_place(fuser)));
  return fuser_add(fuser, (Member){(Task *)product, product->effect, product_place(fuser),
                                   .timing = TIMING_AFTER});
}

static const char *admit(Fuser *fuser, const Task *task) {
  if (!fuser->count) return fuser_admit_unstored_product(fuser, task);
  Folder *folder = (Folder *)fuser;
  const Tensor *product = product_place(fuser)->read.tensor;
  if (!task->effect || !term_reads(task->effect, product) || task_target(task) == product)
    return "is no reader";
  Task *reader = fit_reader(fuser, task);
  if (!reader) return "has not one point for each row";
  TermList folds = find_folds(fuser, reader);
  const Term *rest = reader->effect;
  for (int i = 0; i < folds.count; i++) {
    const Term *fold = folds.items[i];
    if (is_foldable(folder, fold) && !reads_readers(fuser, fold))
      add_fold(folder, fuser_forward(fuser, fold));
    else if (!add_exponentials(folder, fold))
      return "has a reduction that a tile cannot take";
    rest = term_replace(rest, fold, plan_imaginary_place(fuser->plan, &reader->axes, fold->type));
  }
  if (term_reads(rest, product)) return "reads the product outside such a reduction";
  if (folder->folds.count > MOST_FOLDS) return "would make too many reductions";
  return fuser_add(fuser, (Member){reader, rest, .timing = TIMING_AFTER});
}

static bool has_all_readers(const Fuser *fuser) {
  return !offer_needs_stored(fuser->offer, fuser->count, product_place(fuser)->read.tensor);
}

bool contraction_find_folded_readers(Offer *offer, FoldedReaders *found) {
  static const Holder HOLDER = {sizeof(Folder), 1 + MOST_READERS, admit, has_all_readers};
  Plan *plan = offer->plan;
  Task *product = offer->tasks[0];
  if (!plan_may(plan, LIBERTY_REWORKING) || !task_defines_target(product) ||
      task_target(product)->array || term_reads(product->effect, task_target(product)))
    return false;
  // Readers that it passes over may yet join the epilogue.
  Offer trial = offer_copy(offer);
  Folder folder = {.fuser = fuser_create(&HOLDER, &trial)};
  if (fuser_take_next(&folder.fuser)) return false;
  fuser_take_all(&folder.fuser);
  if (!has_all_readers(&folder.fuser) || !folder.folds.count ||
      class_at_most(&plan->class, axes_points(plan->algebra, &product->axes),
                    MEASURED.rewrites.unsplit_results - 1))
    return false;
  offer_assign(offer, &trial);
  *found = (FoldedReaders){fuser_tasks(&folder.fuser), folder.folds};
  return true;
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
