// Row fusion: turns as many of the offered tasks as it can into one row program (reduce.h).
//
// The first reduction gives the frame. Each task that fits the frame has what earlier ones store
// written into it, and its reductions along the row taken out as folds. What is left is a store.
// Stores run last, and latest first, so that each reads memory as it was. A task is turned away if
// that would change its result, or if one thread could write what another reads.
//
// A task over the columns can join too, if its reductions run across the rows. Those become column
// folds, and the rest of it runs after the launch.
#include "plan/analysis/ragged.h"
#include "plan/analysis/separate.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/reduce/row_fuser.h"

enum { MOST_FOLDS = 32 };

// ---- Rewriting a task ----

static bool is_normalised(const RowFuser *rows, const Fold *fold) {
  if (rows->fuser.plan->switched_off & SWITCH_OFF_REWRITES || fold->monoid != MONOID_SUM ||
      !term_applies(fold->body, OP_EXP) || fold->body->type != TYPE_F32)
    return false;
  for (int i = 0; i < rows->program.folds.count; i++) {
    const Fold *top = rows->program.folds.items[i];
    if (top->monoid == MONOID_MAX && running_is_exponentials(fold->body, top->body, top->handle))
      return true;
  }
  return false;
}

static const Term *add_fold(RowFuser *rows, const char *name, const Term *reduction,
                            const Term *body) {
  RowProgram *program = &rows->program;
  for (int i = 0; i < program->folds.count; i++)
    if (program->folds.items[i]->body == body &&
        program->folds.items[i]->monoid == reduction->monoid)
      return program->folds.items[i]->handle;
  Fold *fold = NEW(rows->fuser.plan->arena, Fold);
  *fold = (Fold){.name = name,
                 .monoid = reduction->monoid,
                 .body = body,
                 .handle = row_handle(rows->fuser.plan, name, reduction->type, &rows->frame.rows),
                 .level = row_program_level(program, body) + 1};
  fold->is_normalised = is_normalised(rows, fold);
  LIST_PUSH(rows->fuser.plan->arena, &program->folds, fold);
  return fold->handle;
}

static const char *name_fold(const Task *task, const Term *reduction) {
  const Tensor *target = task_target(task);
  if (reduction->name) return reduction->name;
  if (task_store(task)->operands.items[0] == reduction && !target->array) return target->name;
  return text_format(term_arena(reduction), "%s_%s", target->name, monoid_name(reduction->monoid));
}

// Replaces each reduction along the row by a fold's handle, and each read of what the group stores
// by its value. Reductions are matched first, while their indices are still their own.
static const Term *take_folds(RowFuser *rows, Task *task, const Term *term) {
  Arena *arena = rows->fuser.plan->arena;
  Table uses = {.arena = arena};
  TermList reductions = separate_reductions(&term, &rows->frame.rows, &uses);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    Table pairs = {.arena = arena};
    const Term *body = frame_fit_reduction(&rows->frame, reduction, &pairs);
    if (!body) continue;
    const Term *use = table_get_pointer(&uses, reduction);
    rows->is_used = term_binary(OP_OR, rows->is_used,
                                use ? use : term_int(rows->fuser.plan->terms, TYPE_BOOL, true));
    task->aliases = task_rename(task, &pairs)->aliases;
    const char *name = name_fold(task, reduction);
    body = take_folds(rows, task, body);
    const Term *handle = add_fold(rows, name, reduction, body);
    term = term_replace(term, reduction, handle);
    // A variance holds the mean that stands beside it.
    for (int k = i + 1; k < reductions.count; k++) {
      const Term *later = reductions.items[k];
      reductions.items[k] = term_replace(later, reduction, handle);
      table_put_pointer(&uses, reductions.items[k], table_get_pointer(&uses, later));
    }
  }
  return fuser_forward(&rows->fuser, term);
}

// Replaces each reduction across the rows by a column fold's handle, if its state is one value.
static const Term *take_column_folds(RowFuser *rows, Task *task) {
  Arena *arena = rows->fuser.plan->arena;
  Frame across = frame_transposed(&rows->frame);
  const Term *effect = task->effect;
  TermList reductions = separate_reductions(&effect, &across.rows, &(Table){.arena = arena});
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    const Term *body = frame_fit_reduction(&across, reduction, &(Table){.arena = arena});
    if (!body || term_has_large_reduction(body) || monoid_finds_index(reduction->monoid) ||
        monoid_needs_exponent(reduction->monoid, body->type))
      continue;
    fuser_learn(&rows->fuser, term_find(body, TERM_READ));
    const char *name = name_fold(task, reduction);
    ColumnFold fold = {name, reduction->monoid, fuser_forward(&rows->fuser, body),
                       .handle = row_handle(rows->fuser.plan, name, reduction->type, &across.rows)};
    LIST_PUSH(arena, &rows->program.column_folds, fold);
    effect = term_replace(effect, reduction, fold.handle);
  }
  return effect;
}

// Gives a row's value a handle, so that it is computed once for the row and not at each point.
static void name_value(RowFuser *rows, Member *member, Fit fit) {
  const Term *value = member->effect->operands.items[0];
  member->value = value;
  if (fit == FIT_POINTS || term_is_handle(value) || value->kind == TERM_CONSTANT) return;
  const char *name = task_target(member->task)->name;
  member->value = row_handle(rows->fuser.plan, name, value->type, &rows->frame.rows);
  RowValue named = {name, value, member->value, row_program_level(&rows->program, value)};
  LIST_PUSH(rows->fuser.plan->arena, &rows->program.values, named);
}

// ---- Taking tasks ----

static bool has_serial_work(const RowFuser *rows, int first_fold, const Term *effect) {
  for (int i = first_fold; i < rows->program.folds.count; i++)
    if (term_has_large_reduction(rows->program.folds.items[i]->body)) return true;
  return term_has_large_reduction(effect);
}

// Whether a row can tell, before it starts, that no fold is used. A lone task stores only after
// that.
static bool knows_use_at_start(const RowFuser *rows) {
  const Fuser *fuser = &rows->fuser;
  for (int i = 0; fuser->members.count > 1 && i < fuser->members.count; i++)
    if (term_reads(rows->is_used, task_target(fuser->members.items[i].task))) return false;
  return term_uses_only(rows->is_used, &rows->frame.rows) &&
         !term_has_large_reduction(rows->is_used);
}

// Each of a row's threads computes the values that it uses.
static void evaluate_values(RowFuser *rows, const Term *user) {
  for (int i = 0; i < rows->program.values.count; i++) {
    const RowValue *value = &rows->program.values.items[i];
    if (term_reads(user, value->handle->read.tensor))
      fuser_evaluate(&rows->fuser, value->value, TIMING_REPEATED);
  }
}

static void evaluate(RowFuser *rows, const Term *term, Timing timing) {
  fuser_evaluate(&rows->fuser, term, timing);
  evaluate_values(rows, term);
}

// Tells the fuser when the kernel evaluates what the program has gained since `before`.
static void evaluate_additions(RowFuser *rows, const RowProgram *before) {
  const RowProgram *program = &rows->program;
  for (int i = before->folds.count; i < program->folds.count; i++)
    evaluate(rows, program->folds.items[i]->body, TIMING_FIRST);
  for (int i = before->column_folds.count; i < program->column_folds.count; i++)
    evaluate(rows, program->column_folds.items[i].body, TIMING_POINT_FIRST);
  if (rows->fuser.members.count != 1) return;
  evaluate(rows, rows->frame.columns.items[0].start, TIMING_REPEATED);
  evaluate(rows, rows->frame.columns.items[0].end, TIMING_REPEATED);
}

static const char *add_member(RowFuser *rows, Task *task, Fit fit) {
  Fuser *fuser = &rows->fuser;
  const RowProgram *program = &rows->program, before = *program;
  bool is_across = fit == FIT_COLUMNS;
  Member member = {task,
                   is_across ? take_column_folds(rows, task) : take_folds(rows, task, task->effect),
                   .timing = is_across ? TIMING_AFTER : TIMING_LATEST_FIRST};
  if (is_across && program->column_folds.count == before.column_folds.count)
    return "reduces nothing across these rows";
  if ((fuser->count != rows->anchor || is_across) &&
      has_serial_work(rows, before.folds.count, member.effect))
    return "reduces over something else";
  if (fuser->count && program->folds.count > MOST_FOLDS) return "would make too many reductions";
  evaluate_additions(rows, &before);
  evaluate_values(rows, member.effect);
  if (!is_across && task_stores_plainly(task) && member.effect->kind == TERM_STORE)
    name_value(rows, &member, fit);
  const char *reason = fuser_add(fuser, member);
  if (!reason && range_is_unbounded(rows->frame.columns.items[0]) && !knows_use_at_start(rows))
    return "would learn too late which rows to skip";
  return reason;
}

// The task over the frame's axes, if it runs once for each row or for each point; or null.
static Task *fit_frame(Fuser *fuser, const Frame *frame, const Task *task, bool may_have_points) {
  int known = fuser->accesses.count;
  AxisList axes = frame_axes(frame);
  Task *own = fuser_fit(fuser, task, &axes);
  Fit fit = own ? frame_fit_of(frame, own) : FIT_NONE;
  if (fit == FIT_ROWS || (fit == FIT_POINTS && may_have_points)) return own;
  fuser->accesses.count = known;
  return NULL;
}

static Task *fit_across(RowFuser *rows, const Task *task) {
  Frame across = frame_transposed(&rows->frame);
  return fit_frame(&rows->fuser, &across, task, false);
}

// Of a task that has been fitted, to the frame or across it.
static Fit fit_of(const RowFuser *rows, const Task *task) {
  Fit fit = frame_fit_of(&rows->frame, task);
  return fit == FIT_NONE ? FIT_COLUMNS : fit;
}

// Whether a long row lies in slivers that share their sectors with other rows, as a group of a few
// channels does when channels come last, and so short that a launch of its own, which reads each
// again, costs less than writing parts of sectors.
static bool stores_slivers(const Frame *frame, const Task *task) {
  if (frame->columns.count == 1) return false;
  const Term *place = task_store(task)->store.place;
  const Poly *points = poly_int(frame->class->algebra, 1), *sliver = NULL;
  for (int i = 0; i < frame->columns.count; i++) {
    const Poly *extent = range_extent(frame->columns.items[i]);
    points = poly_mul(points, extent);
    if (access_steps_by(place, frame->columns.items[i].symbol, 1)) sliver = extent;
  }
  bool is_shared = false;
  for (int i = 0; sliver && i < frame->rows.count; i++)
    is_shared |= access_step(place, frame->rows.items[i].symbol) == sliver;
  int bytes = type_bytes(place->type);
  return is_shared &&
         class_at_most(frame->class, sliver, (int64_t)MEASURED.part_sector_bytes / bytes) &&
         !class_at_most(frame->class, points, MEASURED.rewrites.close_columns) &&
         !class_equals(frame->class, poly_mod_int(sliver, SECTOR_BYTES / bytes),
                       poly_int(frame->class->algebra, 0));
}

// A reduction that reads the slivers would fuse with their task, and store them just the same.
static const char *admit(Fuser *fuser, const Task *task) {
  RowFuser *rows = (RowFuser *)fuser;
  if (fuser->count <= rows->anchor)
    return add_member(rows, rows->leading[fuser->count], fit_of(rows, rows->leading[fuser->count]));
  if (!task->effect) return "cannot run within a row";
  if (task_is_ragged_walk(task) && plan_may(fuser->plan, LIBERTY_REGROUPING))
    return "walks a range from data";
  Task *own = fit_frame(fuser, &rows->frame, task, true);
  if (!own && rows->folds_columns) own = fit_across(rows, task);
  if (!own) return "runs over neither these rows nor their points";
  Fit fit = fit_of(rows, own);
  if (fit != FIT_ROWS && plan_may(fuser->plan, LIBERTY_REGROUPING) &&
      contract_wants(fuser->plan, task))
    return "is a contraction";
  if (fit == FIT_POINTS && !offer_feeds_reduction(fuser->offer, fuser->count) &&
      stores_slivers(&rows->frame, own))
    return "would write parts of sectors";
  return add_member(rows, own, fit);
}

// ---- The whole ----

// Finds the first task with a reduction, after any that have none, and takes its frame.
static bool find_anchor(RowFuser *rows, Offer *offer) {
  static const Holder HOLDER = {sizeof(RowFuser), MOST_ROW_TASKS, .admit = admit};
  Plan *plan = offer->plan;
  *rows =
      (RowFuser){fuser_create(&HOLDER, offer), .is_used = term_int(plan->terms, TYPE_BOOL, false)};
  for (int i = 0; i < offer->count && i < MOST_ROW_TASKS && offer->tasks[i]->effect; i++) {
    const Task *task = offer->tasks[i];
    if (!task->effect->has_reduction) continue;
    const Term *effect = task->effect;
    TermList reductions = separate_reductions(&effect, &task->axes, &(Table){.arena = plan->arena});
    if (!reductions.count) return false;
    rows->frame = frame_create(&plan->class, task, reductions.items[0], &rows->fuser.accesses);
    rows->anchor = i;
    rows->leading[i] = task_with(plan->arena, task, task->axes, task->effect);
    return (i == 0 && term_is_large_reduction(reductions.items[0])) ||
           frame_has_own_rows(&rows->frame);
  }
  return false;
}

// Leading tasks are fitted backwards, from the anchor's accesses.
static bool take_through_anchor(RowFuser *rows) {
  Fuser *fuser = &rows->fuser;
  fuser->axes = frame_axes(&rows->frame);
  for (int i = rows->anchor - 1; i >= 0; i--) {
    rows->leading[i] = fit_frame(fuser, &rows->frame, fuser->offer->tasks[i], true);
    if (!rows->leading[i]) return false;
  }
  while (fuser->count <= rows->anchor)
    if (fuser_take_next(fuser)) return false;
  return rows->program.folds.count || rows->program.column_folds.count;
}

const char *reduce_fuse(Offer *offer, Fusion *fusion) {
  RowFuser rows;
  if (!find_anchor(&rows, offer) || !take_through_anchor(&rows))
    return "finds no reduction for threads to share";
  fuser_take_all(&rows.fuser);
  row_fuser_collect(&rows, fusion);
  return NULL;
}

// ---- With column folds ----

bool reduce_may_fold_columns(Offer *offer) {
  RowFuser rows;
  if (offer->count == 1 || !plan_may(offer->plan, LIBERTY_REGROUPING) ||
      !find_anchor(&rows, offer) || !frame_can_transpose(&rows.frame) ||
      !frame_has_own_rows(&rows.frame))
    return false;
  for (int i = rows.anchor + 1; i < offer->count && i < 2 * MOST_ROW_TASKS; i++) {
    const Task *task = offer->tasks[i];
    if (task->effect && term_has_large_reduction(task->effect) && fit_across(&rows, task))
      return true;
  }
  return false;
}

// A block holds whole rows, so they run along memory, whichever kind of reduction comes first.
const char *reduce_fuse_with_columns(Offer *offer, Fusion *fusion) {
  RowFuser rows;
  Frame *frame = &rows.frame;
  if (!find_anchor(&rows, offer)) return "finds no reduction for threads to share";
  rows.folds_columns = true;
  TermList reads = {frame->accesses->items, frame->accesses->count - 1, 0};
  if (!row_space_create(offer->plan, frame->rows, frame->columns, reads, false).is_lengthwise)
    *frame = frame_transposed(frame);
  if (!take_through_anchor(&rows)) return "cannot start from these tasks";
  fuser_take_all(&rows.fuser);
  if (!rows.program.folds.count || !rows.program.column_folds.count)
    return "finds reductions in only one direction";
  row_fuser_collect(&rows, fusion);
  return NULL;
}
