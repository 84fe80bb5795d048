// A read of one element in each row of a product would need all of it stored. A fold does not:
//
//   loss = sum[t](Lse[t] - Z[t, Label[t]])
//
// becomes
//
//   Z_picked[t] = max[v](v == Label[t] ? Z[t, v] : -inf)
//   loss = sum[t](Lse[t] - Z_picked[t])
//
// A maximum keeps every value as it is, NaN too. The reader still checks the subscript.
#include "plan/choose/products/family.h"

// The value of a subscript, as a term of indices that the reader runs through; or null.
static const Term *subscript_value(const Task *reader, const Poly *subscript) {
  TermList binds = term_find(reader->effect, TERM_BIND);
  for (int i = 0; i < binds.count; i++)
    if (binds.items[i]->bound.count && binds.items[i]->bound.items[0]->poly == subscript)
      return binds.items[i]->operands.items[1];
  return term_index(reader->effect->terms, subscript);
}

// The column that the read takes of each row, over the product's axes; or null.
static const Term *find_column(const Task *product, const Task *reader, const Term *read,
                               int dimension) {
  Table rows = {.arena = term_arena(read)};
  const Term *column = subscript_value(reader, read->read.subscripts[dimension]);
  if (!family_pair_indices(product, read, dimension, &rows) || !term_uses_paired(column, &rows) ||
      column->has_reduction || term_reads(column, task_target(reader)))
    return NULL;
  column = term_substitute(column, &rows);
  return term_is_safe(column) ? column : NULL;
}

// Appends the fold, and returns the read of its result that takes the place of `read`.
static const Term *add_pick(const Family *family, const Term *read, int dimension,
                            const Term *column, bool commits, TaskList *tasks) {
  Plan *plan = family->plan;
  const Task *product = family->definitions.items[0]->task;
  const Term *place = task_store(product)->store.place;
  const Term *is_picked =
      term_binary(OP_EQUAL, term_index(plan->terms, place->read.subscripts[dimension]), column);
  const Term *value = term_cast(place, type_widened(place->type));
  RowFold fold = {"picked", MONOID_MAX,
                  term_select(is_picked, value, term_identity(MONOID_MAX, value)), dimension};
  const Term *picked = family_add_fold(family, fold, read, commits, tasks);
  if (commits)
    plan_note_rewrite(plan, LIBERTY_REWORKING,
                      "The elements of %s that are picked from each row are folded, as %s.",
                      product->name, picked->read.tensor->name);
  return term_cast(picked, read->type);
}

bool add_with_picks(const Family *family, Task *task, bool commits, TaskList *tasks) {
  const Task *product = family->definitions.items[0]->task;
  const Term *written = task->effect;
  if (!commits) task = task_with(family->plan->arena, task, task->axes, written);
  TermList reads = term_find(written, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i], *column = NULL;
    if (read->read.tensor != task_target(product)) continue;
    int dimension = read->read.tensor->rank;
    while (!column && dimension) column = find_column(product, task, read, --dimension);
    if (column)
      task->effect = term_replace(task->effect, read,
                                  add_pick(family, read, dimension, column, commits, tasks));
  }
  LIST_PUSH(family->plan->arena, tasks, task);
  return task->effect != written;
}
