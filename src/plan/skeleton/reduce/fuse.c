// Row fusion: turns as many of the offered tasks as it can into one row program (reduce.h).
//
// The first reduction gives the frame. Each task that fits the frame has what earlier ones store
// written into it, and its reductions along the row taken out as folds. What is left is a store.
// Stores run last, and latest first, so that each reads memory as it was. A task is turned away if
// that would change its result, or if one thread could write what another reads.
//
// A task over the columns can join too, if its reductions run across the rows. Those become column
// folds, and the rest of it runs after the launch.
#include "plan/analysis/overlap.h"
#include "plan/analysis/separate.h"
#include "plan/skeleton/reduce/fuser.h"

enum {
  MOST_TASKS = 24, // bounds the planner's work, which is quadratic in them, and the kernel's size
  MOST_FOLDS = 32,
};

// ---- Rewriting a task ----

// A schedule may be meant for a launch for each part of an array.
static bool may_store_to(const Fuser *fuser, const Member *member, const Term *access) {
  if (!plan_may(fuser->plan, LIBERTY_REGROUPING))
    return member_place(member)->read.tensor == access->read.tensor;
  return accesses_overlap((LoopedAccess){.place = access},
                          (LoopedAccess){.place = member_place(member)},
                          &member->task->axes) != OVERLAP_NONE;
}

// The last member that may store to an element of the access, or null.
static Member *find_writer(const Fuser *fuser, const Term *access) {
  for (int i = fuser->members.count - 1; i >= 0; i--)
    if (may_store_to(fuser, &fuser->members.items[i], access)) return &fuser->members.items[i];
  return NULL;
}

typedef struct {
  Fuser *fuser;
  const Tensor *unknown; // one that is read where no member is known to have stored
} Forwarding;

static const Term *forward_read(const Term *term, void *context) {
  Forwarding *forwarding = context;
  if (term->kind != TERM_READ) return term;
  if (!fuser_count_writers(forwarding->fuser, term->read.tensor)) return term;
  const Member *writer = find_writer(forwarding->fuser, term);
  if (writer && writer->value && term == member_place(writer)) return writer->value;
  forwarding->unknown = term->read.tensor;
  return term;
}

static bool is_normalised(const Fuser *fuser, const Fold *fold) {
  if (fuser->plan->switched_off & SWITCH_OFF_REWRITES || fold->monoid != MONOID_SUM ||
      !term_applies(fold->body, OP_EXP) || fold->body->type != TYPE_F32)
    return false;
  for (int i = 0; i < fuser->program.folds.count; i++) {
    const Fold *top = fuser->program.folds.items[i];
    if (top->monoid == MONOID_MAX && running_is_exponentials(fold->body, top->body, top->handle))
      return true;
  }
  return false;
}

static const Term *add_fold(Fuser *fuser, const char *name, const Term *reduction,
                            const Term *body) {
  RowProgram *program = &fuser->program;
  for (int i = 0; i < program->folds.count; i++)
    if (program->folds.items[i]->body == body &&
        program->folds.items[i]->monoid == reduction->monoid)
      return program->folds.items[i]->handle;
  Fold *fold = NEW(fuser->plan->arena, Fold);
  *fold = (Fold){.name = name,
                 .monoid = reduction->monoid,
                 .body = body,
                 .handle = row_handle(fuser->plan, name, reduction->type, &fuser->frame.rows),
                 .level = row_program_level(program, body) + 1};
  fold->is_normalised = is_normalised(fuser, fold);
  LIST_PUSH(fuser->plan->arena, &program->folds, fold);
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
static const Term *take_folds(Fuser *fuser, Task *task, const Term *term, Forwarding *forwarding) {
  Arena *arena = fuser->plan->arena;
  Table uses = {.arena = arena};
  TermList reductions = separate_reductions(&term, &fuser->frame.rows, &uses);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    Table pairs = {.arena = arena};
    const Term *body = frame_fit_reduction(&fuser->frame, reduction, &pairs);
    if (!body) continue;
    const Term *use = table_get_pointer(&uses, reduction);
    fuser->is_used = term_binary(OP_OR, fuser->is_used,
                                 use ? use : term_int(fuser->plan->terms, TYPE_BOOL, true));
    task->aliases = task_rename(task, &pairs)->aliases;
    const char *name = name_fold(task, reduction);
    body = take_folds(fuser, task, body, forwarding);
    term = term_replace(term, reduction, add_fold(fuser, name, reduction, body));
  }
  return term_rewrite(term, forward_read, forwarding);
}

// Replaces each reduction across the rows by a column fold's handle, if its state is one value.
static const Term *take_column_folds(Fuser *fuser, Task *task, Forwarding *forwarding) {
  Arena *arena = fuser->plan->arena;
  Frame across = frame_transposed(&fuser->frame);
  const Term *effect = task->effect;
  TermList reductions = separate_reductions(&effect, &across.rows, &(Table){.arena = arena});
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    const Term *body = frame_fit_reduction(&across, reduction, &(Table){.arena = arena});
    if (!body || term_has_large_reduction(body) || monoid_finds_index(reduction->monoid) ||
        monoid_needs_exponent(reduction->monoid, body->type))
      continue;
    TermList reads = term_find(body, TERM_READ);
    for (int n = 0; n < reads.count; n++) LIST_PUSH(arena, &fuser->frame.accesses, reads.items[n]);
    const char *name = name_fold(task, reduction);
    ColumnFold fold = {name, reduction->monoid, term_rewrite(body, forward_read, forwarding),
                       .handle = row_handle(fuser->plan, name, reduction->type, &across.rows)};
    LIST_PUSH(arena, &fuser->program.column_folds, fold);
    effect = term_replace(effect, reduction, fold.handle);
  }
  return effect;
}

static bool is_plain(const Task *task) {
  SymbolList symbols = axes_symbols(term_arena(task->effect), &task->axes);
  return task->effect->kind == TERM_STORE && !task->effect->store.is_atomic &&
         place_is_injective(task->effect->store.place, &symbols);
}

// Gives a row's value a handle, so that it is computed once for the row and not at each point.
static void name_value(Fuser *fuser, Member *member) {
  const Term *value = member->effect->operands.items[0];
  member->value = value;
  if (member->fit == FIT_POINTS || term_is_handle(value) || value->kind == TERM_CONSTANT) return;
  const char *name = task_target(member->task)->name;
  member->value = row_handle(fuser->plan, name, value->type, &fuser->frame.rows);
  RowValue named = {name, value, member->value, row_program_level(&fuser->program, value)};
  LIST_PUSH(fuser->plan->arena, &fuser->program.values, named);
}

// ---- Taking tasks ----

static bool has_serial_work(const Fuser *fuser, const Member *member) {
  for (int i = member->first_fold; i < member->end_fold; i++)
    if (term_has_large_reduction(fuser->program.folds.items[i]->body)) return true;
  return term_has_large_reduction(member->effect);
}

// Whether a row can tell, before it starts, that no fold is used. A lone task stores only after
// that.
static bool knows_use_at_start(const Fuser *fuser) {
  const Term *is_used = fuser->is_used;
  for (int i = 0; fuser->members.count > 1 && i < fuser->members.count; i++)
    if (term_reads(is_used, task_target(fuser->members.items[i].task))) return false;
  return term_uses_only(is_used, &fuser->frame.rows) && !term_has_large_reduction(is_used);
}

// Returns why the task cannot join, as the rest of a sentence about it, or null.
static const char *add_member(Fuser *fuser, Task *task, Fit fit, bool is_anchor) {
  Arena *arena = fuser->plan->arena;
  Forwarding forwarding = {.fuser = fuser};
  Member member = {.task = task, .fit = fit, .first_fold = fuser->program.folds.count};
  int column_folds = fuser->program.column_folds.count;
  member.effect = fit == FIT_COLUMNS ? take_column_folds(fuser, task, &forwarding)
                                     : take_folds(fuser, task, task->effect, &forwarding);
  if (fit == FIT_COLUMNS && fuser->program.column_folds.count == column_folds)
    return "reduces nothing across these rows";
  member.end_fold = fuser->program.folds.count;
  if (forwarding.unknown)
    return text_format(arena, "reads elements of %s that other threads compute",
                       forwarding.unknown->name);
  if (!is_anchor && has_serial_work(fuser, &member)) return "reduces over something else";
  if (fuser->members.count && member.end_fold > MOST_FOLDS) return "would make too many reductions";
  if (fit != FIT_COLUMNS && is_plain(task) && member.effect->kind == TERM_STORE)
    name_value(fuser, &member);

  Member *earlier = find_writer(fuser, member_place(&member));
  if (earlier &&
      (!earlier->value || !member.value || member_place(earlier) != member_place(&member)))
    return text_format(arena, "stores to other elements of %s", task_target(task)->name);
  if (earlier) earlier->is_overwritten = true;
  LIST_PUSH(arena, &fuser->members, member);
  if (range_is_unbounded(fuser->frame.columns.items[0]) && !knows_use_at_start(fuser))
    return "would learn too late which rows to skip";
  for (int i = 0; i < fuser->members.count; i++)
    if (!fuser->members.items[i].is_overwritten && fuser_sees_store(fuser, i))
      return text_format(arena, "would have %s overwritten while it is still being read",
                         task_target(fuser->members.items[i].task)->name);
  return NULL;
}

// The same, but a task that is turned away leaves no trace.
static const char *try_member(Fuser *fuser, Task *task, Fit fit, bool is_anchor) {
  Fuser trial = *fuser;
  trial.members.items =
      arena_copy(fuser->plan->arena, fuser->members.items, fuser->members.count, sizeof(Member));
  trial.members.capacity = trial.members.count;
  const char *reason = add_member(&trial, task, fit, is_anchor);
  if (!reason) *fuser = trial;
  return reason;
}

// The first task with a reduction, after any that have none. Returns -1 if there is none.
static int find_anchor(const Offer *offer, Frame *frame) {
  for (int i = 0; i < offer->count && i < MOST_TASKS && offer->tasks[i]->effect; i++) {
    const Task *task = offer->tasks[i];
    if (!task->effect->has_reduction) continue;
    const Term *effect = task->effect;
    TermList reductions =
        separate_reductions(&effect, &task->axes, &(Table){.arena = offer->plan->arena});
    if (!reductions.count) return -1;
    *frame = frame_create(&offer->plan->class, task, reductions.items[0]);
    bool is_large = term_is_large_reduction(reductions.items[0]);
    return (i == 0 && is_large) || frame_has_own_rows(frame) ? i : -1;
  }
  return -1;
}

static Fit fit_task(Fuser *fuser, const Task *task, Task **renamed) {
  Fit fit = frame_fit_task(&fuser->frame, task, renamed);
  if (fit != FIT_NONE || !fuser->folds_columns) return fit;
  Frame across = frame_transposed(&fuser->frame);
  return frame_fit_task(&across, task, renamed) == FIT_ROWS ? FIT_COLUMNS : FIT_NONE;
}

// Leading tasks are matched backwards, from the anchor's accesses.
static bool take_through_anchor(Fuser *fuser, const Offer *offer, int anchor, Fit fit) {
  Task *tasks[MOST_TASKS];
  Fit fits[MOST_TASKS];
  for (int i = anchor - 1; i >= 0; i--) {
    fits[i] = frame_fit_task(&fuser->frame, offer->tasks[i], &tasks[i]);
    if (fits[i] == FIT_NONE) return false;
  }
  for (int i = 0; i < anchor; i++)
    if (try_member(fuser, tasks[i], fits[i], false)) return false;
  Task *task = arena_copy(fuser->plan->arena, offer->tasks[anchor], 1, sizeof(Task));
  return !try_member(fuser, task, fit, fit == FIT_ROWS) &&
         (fit == FIT_COLUMNS || fuser->program.folds.count);
}

// Whether a long row lies in slivers that share their sectors with other rows, as a group of a few
// channels does when channels come last. Writing parts of sectors is so slow that a launch of its
// own, which reads everything again, is up to twice as fast on an H100.
static bool stores_slivers(const Frame *frame, const Task *task) {
  enum { LONG_ROW = 1024 };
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
  return is_shared && class_at_most(frame->class, sliver, CACHE_LINE_BYTES / bytes) &&
         !class_at_most(frame->class, points, LONG_ROW) &&
         !class_equals(frame->class, poly_mod_int(sliver, SECTOR_BYTES / bytes),
                       poly_int(frame->class->algebra, 0));
}

// A reduction that reads the slivers would fuse with their task, and store them just the same.
static const char *try_next(Fuser *fuser, const Offer *offer) {
  int number = fuser->members.count;
  if (!offer->tasks[number]->effect) return "is a loop";
  if (number == MOST_TASKS) return "would make too many statements for one launch";
  Task *task;
  Fit fit = fit_task(fuser, offer->tasks[number], &task);
  if (fit == FIT_NONE) return "runs over neither these rows nor their points";
  if (fit != FIT_ROWS && plan_may(fuser->plan, LIBERTY_REGROUPING) &&
      contract_wants(fuser->plan, offer->tasks[number]))
    return "is a contraction";
  if (fit == FIT_POINTS && !offer_feeds_reduction(offer, number) &&
      stores_slivers(&fuser->frame, task))
    return "would write parts of sectors";
  return try_member(fuser, task, fit, false);
}

// Returns why the first task that it passed over could not join, or null.
static const char *take_others(Fuser *fuser, Offer *offer) {
  const char *first_reason = NULL;
  while (fuser->members.count < offer->count) {
    Frame frame = fuser->frame;
    PlanCheckpoint checkpoint = plan_checkpoint(fuser->plan);
    const char *reason = try_next(fuser, offer);
    if (!reason) continue;
    fuser->frame = frame;
    plan_roll_back(fuser->plan, checkpoint);
    if (!first_reason)
      first_reason = text_format(fuser->plan->arena, "Fusion left out %s, which %s.",
                                 offer->tasks[fuser->members.count]->name, reason);
    if (fuser->members.count == MOST_TASKS) break;
    offer_pass_over(offer, fuser->members.count);
  }
  return first_reason;
}

// ---- The whole ----

static Fuser fuser_create(Plan *plan) {
  return (Fuser){.plan = plan, .is_used = term_int(plan->terms, TYPE_BOOL, false)};
}

const char *reduce_fuse(Offer *offer, Fusion *fusion) {
  Fuser fuser = fuser_create(offer->plan);
  int anchor = find_anchor(offer, &fuser.frame);
  if (anchor < 0 || !take_through_anchor(&fuser, offer, anchor, FIT_ROWS))
    return "finds no reduction for threads to share";
  *fusion = (Fusion){.why_not_more = take_others(&fuser, offer)};
  fuser_make_program(&fuser, offer, fusion);
  return NULL;
}

// ---- With column folds ----

bool reduce_may_fold_columns(const Offer *offer) {
  Frame frame;
  bool may = offer->count > 1 && plan_may(offer->plan, LIBERTY_REGROUPING);
  int anchor = may ? find_anchor(offer, &frame) : -1;
  if (anchor < 0 || !frame_can_transpose(&frame) || !frame_has_own_rows(&frame)) return false;
  for (int i = anchor + 1; i < offer->count && i < 2 * MOST_TASKS; i++) {
    const Task *task = offer->tasks[i];
    if (!task->effect || !term_has_large_reduction(task->effect)) continue;
    Frame across = frame_transposed(&frame);
    if (frame_fit_task(&across, task, &(Task *){NULL}) == FIT_ROWS) return true;
  }
  return false;
}

// A block holds whole rows, so they run along memory, whichever kind of reduction comes first.
const char *reduce_fuse_with_columns(Offer *offer, Fusion *fusion) {
  Fuser fuser = fuser_create(offer->plan);
  Frame *frame = &fuser.frame;
  fuser.folds_columns = true;
  int anchor = find_anchor(offer, frame);
  TermList reads = {frame->accesses.items, frame->accesses.count - 1, 0};
  Fit fit = row_space_create(offer->plan, frame->rows, frame->columns, reads, false).is_lengthwise
                ? FIT_ROWS
                : FIT_COLUMNS;
  if (fit == FIT_COLUMNS) *frame = frame_transposed(frame);
  if (!take_through_anchor(&fuser, offer, anchor, fit)) return "cannot start from these tasks";
  *fusion = (Fusion){.why_not_more = take_others(&fuser, offer)};
  if (!fuser.program.folds.count || !fuser.program.column_folds.count)
    return "finds reductions in only one direction";
  fuser_make_program(&fuser, offer, fusion);
  return NULL;
}
