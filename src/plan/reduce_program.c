// Questions about a row program, and the two rewrites that save it work: followers for a row that
// is read again in each sweep, and kept subterms for one that is held in registers.
#include "plan/reduce.h"

// A subterm is worth a register for each element if it costs this many instructions.
enum { WORTH_KEEPING = 8 };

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
  int count = program->point_effects.count > 0;
  for (int level = 0; level < program->levels; level++) count += row_program_sweeps(program, level);
  return count;
}

TermList row_program_point_terms(Arena *arena, const RowProgram *program) {
  TermList terms = {0};
  for (int i = 0; i < program->folds.count; i++)
    LIST_PUSH(arena, &terms, program->folds.items[i]->body);
  for (int i = 0; i < program->point_effects.count; i++)
    LIST_PUSH(arena, &terms, program->point_effects.items[i]);
  return terms;
}

// ---- Followers ----

static const Term *new_handle(Plan *plan, const RowProgram *program, const char *name, Type type) {
  Axis row = program->space.row;
  return row_handle(plan, name, type, &(AxisList){&row, row.symbol != NULL, 0});
}

static const Fold *add_count(Plan *plan, RowProgram *program, const Fold *leader) {
  Type type = leader->body->type;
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
    return running_is_exponentials(fold->body, leader->body, leader->handle) ? leader->handle : NULL;
  if (leader->monoid != MONOID_SUM) return NULL;
  const Term *centre = running_squares_centre(fold->body, leader->body);
  return centre && !term_uses(centre, program->space.column.symbol) ? centre : NULL;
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
  return true;
}

void row_program_add_followers(Plan *plan, RowProgram *program) {
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = program->folds.items[i];
    if (fold->monoid != MONOID_SUM) continue;
    for (int j = 0; j < i; j++)
      if (follow(plan, program, fold, program->folds.items[j])) break;
  }
}

// ---- Holding ----

// Whether the term has one value at each point, which can be computed whatever stands around it.
static bool is_point_value(const RowSpace *space, const Term *term) {
  if (term->is_effect || !term_uses(term, space->column.symbol)) return false;
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    if (!symbol_is_host(symbol) && symbol != space->row.symbol && symbol != space->column.symbol)
      return false;
  }
  return term_is_safe(term);
}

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
  if (table_get_pointer(later, term) && is_point_value(&reduce->program.space, term)) {
    if (term_cost(term) >= WORTH_KEEPING) LIST_PUSH(plan->arena, &reduce->kept, (Kept){term, level});
    return;
  }
  for (int i = 0; i < term->operands.count; i++)
    keep_shared(plan, reduce, term->operands.items[i], level, later, seen);
}

// What only the stores need is read with the rest if it comes from memory and not from a cache, so
// that the block waits for memory once.
static void hold_streams(Plan *plan, ReducePlan *reduce, const Term *effect) {
  const RowSpace *space = &reduce->program.space;
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    if (is_point_value(space, read) && (!space->row.symbol || term_uses(read, space->row.symbol)))
      LIST_PUSH(plan->arena, &reduce->held, read);
  }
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
  for (int i = 0; i < program->point_effects.count; i++)
    hold_streams(plan, reduce, program->point_effects.items[i]);
}
