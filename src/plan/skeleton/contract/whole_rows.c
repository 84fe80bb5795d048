// A product whose rows are short enough for one tile, and whose readers reduce them and go on:
//
//   Z[t, n] = sum[e](X[t, e] * W[n, e])
//   Y[t, n] = Z[t, n] * rsqrt(mean[c](Z[t, c] ** 2))
//
// The tile folds each row in its registers, one reduction after another, and then runs the
// statements as its epilogue. So a norm or a softmax costs no trip to memory.
#include "plan/analysis/rows.h"
#include "plan/choose/fuser.h"
#include "plan/skeleton/contract/contraction.h"

enum { MOST_FOLDS = 4, MOST_READERS = 8 };

typedef struct {
  Fuser fuser;
  WholeRows rows;
  bool has_misfit; // a reduction that a tile cannot take
} RowFolder;

// The product's axis that the reduction runs along, or null.
static const Axis *find_column(const Fuser *fuser, const Term *reduction) {
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    int d = access_dimension(read, reduction->bound.items[0]);
    for (int n = 0; d >= 0 && n < fuser->members.count; n++) {
      const Term *place = member_place(&fuser->members.items[n]);
      if (place->read.tensor == read->read.tensor)
        return axes_find(&fuser->axes, poly_as_symbol(place->read.subscripts[d]));
    }
  }
  return NULL;
}

static const Term *add_fold(RowFolder *folder, const Term *fold) {
  Plan *plan = folder->fuser.plan;
  WholeRows *rows = &folder->rows;
  for (int i = 0; i < rows->folds.count; i++)
    if (rows->folds.items[i] == fold) return rows->handles.items[i];
  AxisList others =
      axes_without(plan->arena, &folder->fuser.axes, &(AxisList){&rows->column, 1, 0});
  fuser_evaluate(&folder->fuser, fold, TIMING_REPEATED);
  LIST_PUSH(plan->arena, &rows->folds, fold);
  LIST_PUSH(plan->arena, &rows->handles, row_handle(plan, "folded", fold->type, &others));
  return rows->handles.items[rows->handles.count - 1];
}

static const Term *take_fold(const Term *term, void *context) {
  RowFolder *folder = context;
  if (term->kind != TERM_REDUCE) return term;
  const Axis *column = term->bound.count == 1 ? find_column(&folder->fuser, term) : NULL;
  if (column && !folder->rows.column.symbol) folder->rows.column = *column;
  if (!column || column->symbol != folder->rows.column.symbol ||
      range_extent(term_range(term, 0)) != column->extent || term_uses(term, column->symbol) ||
      !term_uses_only(term, &folder->fuser.axes) || !reduction_can_be_split(term) ||
      !term_is_safe(term)) {
    folder->has_misfit = true;
    return term;
  }
  const Term *fold = term_replace_symbol(term, term->bound.items[0], column->symbol->poly);
  return add_fold(folder, fuser_forward(&folder->fuser, fold));
}

static const char *admit(Fuser *fuser, const Task *task) {
  RowFolder *folder = (RowFolder *)fuser;
  if (!fuser->count) return fuser_admit_unstored_product(fuser, task);
  Task *own =
      task->effect && task_stores_plainly(task) ? fuser_fit(fuser, task, &fuser->axes) : NULL;
  if (!own) return "runs over other points";
  const Term *effect = fuser_forward(fuser, term_rewrite(own->effect, take_fold, folder));
  AxisList lacking = axes_without(fuser->plan->arena, &fuser->axes, &own->axes);
  if (folder->has_misfit || folder->rows.folds.count > MOST_FOLDS)
    return "has a reduction that a tile cannot take";
  if (lacking.count > 1 || (lacking.count && lacking.items[0].symbol != folder->rows.column.symbol))
    return "has neither the product's points nor its rows";
  return fuser_add(fuser, (Member){own, effect, effect->operands.items[0], .timing = TIMING_ANY});
}

// A row's result is stored by the thread that has its first column.
static void list_effects(const Fuser *fuser, WholeRows *rows) {
  Plan *plan = fuser->plan;
  const Term *is_first =
      term_less(plan->terms, rows->column.symbol->poly, poly_int(plan->algebra, 1));
  for (int i = 0; i < fuser->members.count; i++) {
    const Member *member = &fuser->members.items[i];
    bool is_row = member->task->axes.count < fuser->axes.count;
    if (member->is_overwritten) continue;
    if (fuser_is_local(fuser, member))
      LIST_PUSH(plan->arena, &rows->locals, task_target(member->task));
    else
      LIST_PUSH(plan->arena, &rows->effects,
                is_row ? term_when(is_first, member->effect) : member->effect);
  }
}

bool fuser_take_folds(Fuser *fuser, WholeRows *rows) {
  if (fuser_take_next(fuser)) return false;
  fuser_take_all(fuser);
  rows->tasks = fuser_tasks(fuser);
  return rows->folds.count && fuser_is_local(fuser, &fuser->members.items[0]);
}

bool contraction_find_whole_rows(Offer *offer, WholeRows *found) {
  static const Holder HOLDER = {sizeof(RowFolder), 1 + MOST_READERS, .admit = admit};
  if (!offer->tasks[0]->holds_rows) return false;
  Offer trial = offer_copy(offer);
  RowFolder folder = {.fuser = fuser_create(&HOLDER, &trial)};
  if (!fuser_take_folds(&folder.fuser, &folder.rows)) return false;
  list_effects(&folder.fuser, &folder.rows);
  offer_assign(offer, &trial);
  *found = folder.rows;
  return found->effects.count > 0;
}

bool contraction_cover_columns(Contraction *c, Axis column) {
  enum { LEAST_BLOCK = 16, MOST_BLOCK = 256 };
  SizeClass *class = &c->plan->class;
  int64_t covering = class_covering_power(class, column.extent, MOST_BLOCK);
  int block = knobs_get(c->pinned, KNOB_BLOCK, column.symbol->name,
                        covering < LEAST_BLOCK ? LEAST_BLOCK : (int)covering);
  Knobs *pinned = NEW(c->plan->arena, Knobs);
  *pinned = knobs_copy(c->plan->arena, c->pinned);
  knobs_set(c->plan->arena, pinned, KNOB_BLOCK, column.symbol->name, block);
  c->pinned = pinned;
  return class_require_within(class, column.extent, 1, block);
}

void contraction_adopt_rows(Contraction *c, const WholeRows *rows) {
  Arena *arena = c->plan->arena;
  const Term *place = rows->tasks.items[0]->effect->store.place;
  const Term *value = c->task->effect->operands.items[0];
  c->folds = (TermList){0};
  for (int i = 0; i < rows->folds.count; i++)
    LIST_PUSH(arena, &c->folds, term_replace(rows->folds.items[i], place, value));
  c->fold_handles = rows->handles;
  c->pooled = rows->pooled;
  c->task =
      task_with(arena, c->task, c->task->axes, term_replace(rows->effects.items[0], place, value));
  for (int i = 1; i < rows->effects.count; i++)
    LIST_PUSH(arena, &c->further_effects, term_replace(rows->effects.items[i], place, value));
  for (int i = 0; i < rows->locals.count; i++)
    group_keep_local(c->plan, c->group, rows->locals.items[i]);
}
