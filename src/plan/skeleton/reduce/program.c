// Questions about a row program, and the rewrites that save it work: values computed once for the
// row, followers for a row that is read again in each sweep, and kept subterms for one that is held
// in registers.
#include <ctype.h>

#include "plan/choose/cost.h"
#include "plan/skeleton/reduce/reduce.h"

static bool uses_handle(const Term *term, const Term *handle) {
  return term_reads(term, handle->read.tensor);
}

int row_program_level(const RowProgram *program, const Term *term) {
  int level = -1;
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    if (fold->level > level && uses_handle(term, fold->handle)) level = fold->level;
  }
  for (int i = 0; i < program->values.count; i++) {
    const RowValue *value = &program->values.items[i];
    if (value->level > level && uses_handle(term, value->handle)) level = value->level;
  }
  return level;
}

bool row_program_sweeps(const RowProgram *program, int level) {
  for (int i = 0; i < program->folds.count; i++)
    if (program->folds.items[i]->level == level && !program->folds.items[i]->leader) return true;
  return false;
}

int row_program_sweep_count(const RowProgram *program) {
  int count = (program->point_effects.count > 0) + (program->column_folds.count > 0);
  for (int level = 0; level < program->levels; level++) count += row_program_sweeps(program, level);
  return count;
}

bool reduce_passes_partials(const ReducePlan *reduce) {
  return reduce->split > 1 && !reduce->is_cluster;
}

int row_program_last_sweep(const RowProgram *program) {
  int level = program->levels - 1;
  while (!row_program_sweeps(program, level)) level--;
  return level;
}

// A last launch that only gathers has the merging shape itself.
bool reduce_merges_after(const ReducePlan *reduce, int level) {
  return reduce->merges &&
         (reduce->program.point_effects.count || level < row_program_last_sweep(&reduce->program));
}

TermList row_program_point_terms(Arena *arena, const RowProgram *program) {
  TermList terms = {0};
  for (int i = 0; i < program->folds.count; i++)
    LIST_PUSH(arena, &terms, program->folds.items[i]->body);
  for (int i = 0; i < program->point_effects.count; i++)
    LIST_PUSH(arena, &terms, program->point_effects.items[i]);
  for (int i = 0; i < program->early_effects.count; i++)
    LIST_PUSH(arena, &terms, program->early_effects.items[i]);
  for (int i = 0; i < program->column_folds.count; i++)
    LIST_PUSH(arena, &terms, program->column_folds.items[i].body);
  return terms;
}

TermList row_program_streams(Arena *arena, const RowProgram *program) {
  TermList bodies = row_program_point_terms(arena, program), streams = {0};
  bodies.count = program->folds.count;
  TermList reads = row_space_reads(&program->space, bodies);
  for (int i = 0; i < reads.count; i++)
    if (row_space_streams(&program->space, reads.items[i]))
      LIST_PUSH(arena, &streams, reads.items[i]);
  return streams;
}

bool row_program_divides_to_read(Arena *arena, const RowProgram *program) {
  const RowSpace *space = &program->space;
  return space->is_lengthwise && space->column_parts.count > 1 && space->main_read &&
         !poly_is_known(space->stretch, NULL) && !row_space_offset(space, space->main_read) &&
         row_program_streams(arena, program).count == 1;
}

static const Term *new_handle(Plan *plan, const RowProgram *program, const char *name, Type type) {
  Axis row = program->space.row;
  return row_handle(plan, name, type, &(AxisList){&row, row.symbol != NULL, 0});
}

// A second level would read memory again, after those stores.
void row_program_store_early(RowProgram *program) {
  if (program->space.is_lengthwise || program->levels > 1 || program->column_folds.count) return;
  for (int i = 0; i < program->point_effects.count; i++)
    if (row_program_level(program, program->point_effects.items[i]) >= 0) return;
  program->early_effects = program->point_effects;
  program->point_effects = (TermList){0};
}

// Whether the term reads an element that is stored at the points, other than a point's own.
static bool reads_stored(const RowProgram *program, const Term *term, bool may_read_own) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < program->point_effects.count; i++) {
    const Term *effect = program->point_effects.items[i],
               *place = effect_store(effect)->store.place;
    bool is_own = may_read_own && effect->kind == TERM_STORE && !effect->store.is_atomic;
    for (int n = 0; n < reads.count; n++)
      if (reads.items[n]->read.tensor == place->read.tensor && !(is_own && reads.items[n] == place))
        return true;
  }
  return false;
}

// Later launches compute the row's values again, and so must find what those read unchanged.
bool row_program_store_in_last_sweep(const Plan *plan, RowProgram *program) {
  int last = row_program_last_sweep(program);
  bool can = program->point_effects.count && !program->column_folds.count;
  for (int i = 0; i < program->point_effects.count; i++) {
    const Term *effect = program->point_effects.items[i];
    can &= row_program_level(program, effect) < last && !effect->has_check;
  }
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    can &= fold->level < last || !reads_stored(program, fold->body, true);
    can &= !fold->leader || !reads_stored(program, fold->final_centre, false);
  }
  for (int i = 0; i < program->values.count; i++)
    can &= !reads_stored(program, program->values.items[i].value, false);
  for (int i = 0; i < program->row_effects.count; i++)
    can &= !reads_stored(program, program->row_effects.items[i], false);
  if (!can || plan->switched_off & SWITCH_OFF_REWRITES) return false;
  program->early_effects = program->point_effects;
  program->point_effects = (TermList){0};
  return true;
}

// ---- Values ----

static bool is_row_value(const RowSpace *space, const Term *term) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i]) && term->symbols.items[i] != space->row.symbol)
      return false;
  return !term->is_effect && term->kind != TERM_INDEX && term_is_safe(term);
}

// A block that walks many rows would wait for memory twice in each, if it read what only the last
// sweeps need after its barrier.
static bool is_read_early(const RowProgram *program, const Term *term) {
  return program->column_folds.count && term->kind == TERM_READ && !term_is_handle(term);
}

static void find_values(const RowProgram *program, const Term *term, TermList *found, Table *seen) {
  if (table_get_pointer(seen, term)) return;
  table_put_pointer(seen, term, term);
  if (is_row_value(&program->space, term) &&
      (is_read_early(program, term) ||
       (term->operands.count && term_cost(term) >= MEASURED.registers.kept_instructions)))
    LIST_PUSH(seen->arena, found, term);
  else
    for (int i = 0; i < term->operands.count; i++)
      find_values(program, term->operands.items[i], found, seen);
}

// The terms that are evaluated once every fold is known.
static TermList last_terms(Arena *arena, const RowProgram *program) {
  TermList terms = row_program_point_terms(arena, program);
  return (TermList){terms.items + program->folds.count, terms.count - program->folds.count, 0};
}

// After what it is made from, as in `total_inverse` and `var_rsqrt`.
static const char *name_for(Arena *arena, const Term *term) {
  if (term->name) return term->name;
  TermList reads = term_find(term, TERM_READ);
  const char *how = term->kind == TERM_APPLY ? op_info(term->op)->name : "";
  if (!isalpha((unsigned char)*how)) how = term_applies(term, OP_DIV) ? "inverse" : "term";
  return text_format(arena, "%s_%s", reads.count ? reads.items[0]->read.tensor->name : "row", how);
}

void row_program_hoist_values(Plan *plan, RowProgram *program) {
  TermList *effects = &program->point_effects, last = last_terms(plan->arena, program), found = {0};
  Table seen = {.arena = plan->arena};
  for (int i = 0; !program->early_effects.count && i < last.count; i++)
    find_values(program, last.items[i], &found, &seen);
  for (int n = 0; n < found.count; n++) {
    const Term *term = found.items[n];
    const char *name = name_for(plan->arena, term);
    RowValue value = {name, term, new_handle(plan, program, name, term->type), program->levels - 1};
    if (program->column_folds.count) value.level = row_program_level(program, term);
    LIST_PUSH(plan->arena, &program->values, value);
    for (int i = 0; i < effects->count; i++)
      effects->items[i] = term_replace(effects->items[i], term, value.handle);
    for (int i = 0; i < program->column_folds.count; i++) {
      ColumnFold *fold = &program->column_folds.items[i];
      fold->body = term_replace(fold->body, term, value.handle);
    }
  }
}

// ---- Followers ----

static const Fold *add_count(Plan *plan, RowProgram *program, const Fold *leader) {
  Type type = TYPE_I64;
  Fold *count = NEW(plan->arena, Fold);
  *count = (Fold){.name = "count",
                  .monoid = MONOID_SUM,
                  .body = term_int(plan->terms, type, 1),
                  .handle = new_handle(plan, program, "count", type),
                  .level = leader->level};
  LIST_PUSH(plan->arena, &program->folds, count);
  return count;
}

// The centre about which `fold` could follow `leader`, or null.
static const Term *find_centre(const RowProgram *program, const Fold *fold, const Fold *leader) {
  if (leader->leader || leader->level != fold->level - 1) return NULL;
  if (leader->monoid == MONOID_MAX)
    return running_is_exponentials(fold->body, leader->body, leader->handle) ? leader->handle
                                                                             : NULL;
  if (leader->monoid != MONOID_SUM) return NULL;
  const Term *centre = running_squares_centre(fold->body, leader->body);
  return centre && !term_uses(centre, program->space.column.symbol) ? centre : NULL;
}

// About an early centre every term has its whole weight, so a weighted sum may overflow on the way
// to a finite result. It is therefore also taken scaled down, and that copy stands in if it does.
static void add_scaled_copy(Plan *plan, RowProgram *program, Fold *fold) {
  Type type = fold->body->type;
  const Term *scale = term_int(plan->terms, type, INT64_C(1) << 40), *result = fold->handle;
  Fold *copy = arena_copy(plan->arena, fold, 1, sizeof *fold);
  copy->name = text_format(plan->arena, "%s_scaled", fold->name);
  copy->handle = new_handle(plan, program, copy->name, type);
  copy->centre = new_handle(plan, program, "centre", type);
  copy->body = term_binary(OP_DIV, term_replace(fold->body, fold->centre, copy->centre), scale);
  LIST_PUSH(plan->arena, &program->folds, copy);

  fold->handle = new_handle(plan, program, fold->name, type);
  const Term *is_finite = term_binary(OP_LESS, term_unary(OP_ABS, fold->handle),
                                      term_constant(plan->terms, type_highest(type)));
  RowValue sum = {fold->name,
                  term_select(is_finite, fold->handle, term_binary(OP_MUL, copy->handle, scale)),
                  result, fold->level};
  RowProgram before = *program;
  program->values.count = program->values.capacity = 0;
  LIST_PUSH(plan->arena, &program->values, sum);
  for (int i = 0; i < before.values.count; i++)
    LIST_PUSH(plan->arena, &program->values, before.values.items[i]);
}

static bool follow(Plan *plan, RowProgram *program, Fold *fold, const Fold *leader) {
  const Term *final_centre = find_centre(program, fold, leader);
  if (!final_centre) return false;
  const Term *centre = new_handle(plan, program, "centre", final_centre->type);
  const Term *body = term_replace(fold->body, final_centre, centre);
  if (row_program_level(program, body) >= leader->level) return false;

  fold->body = body;
  fold->leader = leader;
  fold->centre = centre;
  fold->final_centre = final_centre;
  fold->running = leader->monoid == MONOID_MAX ? RUNNING_EXPONENTIALS : RUNNING_SQUARES;
  if (fold->running == RUNNING_SQUARES) fold->count = add_count(plan, program, leader);
  if (fold->running == RUNNING_EXPONENTIALS && !term_applies(body, OP_EXP))
    add_scaled_copy(plan, program, fold);
  return true;
}

RowProgram row_program_with_followers(Plan *plan, const RowProgram *program) {
  RowProgram copy = *program;
  copy.folds.count = copy.folds.capacity = 0;
  for (int i = 0; i < program->folds.count; i++)
    LIST_PUSH(plan->arena, &copy.folds,
              arena_copy(plan->arena, program->folds.items[i], 1, sizeof(Fold)));
  if (plan->switched_off & SWITCH_OFF_REWRITES) return copy;
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = copy.folds.items[i];
    for (int j = 0; j < i && fold->monoid == MONOID_SUM; j++)
      if (follow(plan, &copy, fold, copy.folds.items[j])) break;
  }
  return copy;
}

// ---- Holding ----

// Each subterm of the sweeps after `level`, mapped to itself.
static Table later_subterms(Arena *arena, const RowProgram *program, int level) {
  Table later = {.arena = arena};
  TermList terms = row_program_point_terms(arena, program);
  for (int i = 0; i < terms.count; i++) {
    if (i < program->folds.count && program->folds.items[i]->level <= level) continue;
    TermList subterms = term_subterms(terms.items[i]);
    for (int j = 0; j < subterms.count; j++)
      table_put_pointer(&later, subterms.items[j], subterms.items[j]);
  }
  return later;
}

// Keeps the largest subterms of `term` that a later sweep would compute again.
static void keep_shared(Plan *plan, ReducePlan *reduce, const Term *term, int level,
                        const Table *later, Table *seen) {
  if (table_get_pointer(seen, term)) return;
  table_put_pointer(seen, term, term);
  if (table_get_pointer(later, term) && row_space_can_compute(&reduce->program.space, term)) {
    if (term_cost(term) >= MEASURED.registers.kept_instructions)
      LIST_PUSH(plan->arena, &reduce->kept, (Kept){term, level});
    return;
  }
  for (int i = 0; i < term->operands.count; i++)
    keep_shared(plan, reduce, term->operands.items[i], level, later, seen);
}

void reduce_plan_holding(Plan *plan, ReducePlan *reduce) {
  const RowProgram *program = &reduce->program;
  Table seen = {.arena = plan->arena};
  for (int level = 0; level < program->levels; level++) {
    Table later = later_subterms(plan->arena, program, level);
    for (int i = 0; i < program->folds.count; i++) {
      const Fold *fold = program->folds.items[i];
      if (fold->level != level) continue;
      LIST_PUSH(plan->arena, &reduce->held, fold->body);
      keep_shared(plan, reduce, fold->body, level, &later, &seen);
    }
  }
  // What the stores need from memory is read with the rest, so that the block waits only once.
  TermList reads = row_space_reads(&program->space, last_terms(plan->arena, program));
  for (int i = 0; i < reads.count; i++)
    if (row_space_streams(&program->space, reads.items[i]))
      LIST_PUSH(plan->arena, &reduce->held, reads.items[i]);
}
