// A sum over groups, each of which owns a range of rows, need not try every group at every row:
//
//   Y[t, n] = sum[g](Start[g] <= t && t < Start[g + 1] ? product : 0)
//
//   Y_first[t] = the first group whose range has t
//   Y_end[t]   = one past the last
//   Y[t, n]    = sum[g in Y_first[t]..Y_end[t]](it is the only one, or has t ? product : 0)
//
// Where ranges do not overlap, a row has at most one group, and sort_rows() can take that as a key.
#include "plan/analysis/intervals.h"
#include "plan/passes.h"

typedef struct {
  Insertion *at;
  const Task *task;
  Range groups;
  Axis rows;
  const Term *mask;
} Owners;

static bool owns_rows(Owners *owners, const Term *sum) {
  const Term *body = sum->operands.items[0];
  if (sum->monoid != MONOID_SUM || sum->bound.count != 1 || !term_applies(body, OP_SELECT) ||
      !term_is_constant(body->operands.items[2], 0) || !body->operands.items[1]->has_reduction)
    return false;
  owners->groups = term_range(sum, 0);
  owners->mask = body->operands.items[0];
  Axis groups = {owners->groups.symbol, range_extent(owners->groups)};
  for (int i = 0; i < owners->task->axes.count && groups.extent; i++) {
    Axis both[] = {groups, owners->rows = owners->task->axes.items[i]};
    Range range;
    if (term_uses_only(owners->mask, &(AxisList){both, 2, 0}) &&
        mask_as_range(owners->mask, owners->rows.symbol, &range) && range.start && range.end &&
        term_uses(range.start, groups.symbol) && term_uses(range.end, groups.symbol))
      return true;
  }
  return false;
}

static bool holds_product(const Owners *owners, const Term *sum) {
  Plan *plan = owners->at->plan;
  AxisList around = owners->task->axes;
  LIST_DETACH(&around);
  LIST_PUSH(plan->arena, &around, (Axis){owners->groups.symbol, range_extent(owners->groups)});
  TermList products = possible_products(sum->operands.items[0]->operands.items[1]);
  if (!products.count || !reduction_is_contraction(plan, products.items[0], &around)) return false;
  // The mask's check must not be made for a statement that has no points.
  for (int i = 0; i < around.count; i++)
    if (!class_require_within(&plan->class, around.items[i].extent, 1, INT32_MAX)) return false;
  return true;
}

// A table of the least or greatest `value` among each row's groups, and the read of it.
static const Term *tabulate(const Owners *owners, const char *suffix, Monoid monoid,
                            const Poly *value, const Poly *otherwise) {
  Plan *plan = owners->at->plan;
  const char *name = text_format(plan->arena, "%s_%s", owners->task->name, suffix);
  Tensor *table = plan_add_tensor(plan, name, TYPE_I32, &owners->rows.extent, 1);
  table->loop = owners->at->loop;
  const Term *place = term_read(plan->terms, table, &owners->rows.symbol->poly);
  const Term *each = term_select(owners->mask, term_cast(term_index(plan->terms, value), TYPE_I32),
                                 term_cast(term_index(plan->terms, otherwise), TYPE_I32));
  AxisList axes = {0};
  LIST_PUSH(plan->arena, &axes, owners->rows);
  Range groups = owners->groups;
  table->is_table = true;
  insert_task(owners->at, table->name, owners->task->span, axes,
              term_store(place, term_reduce(monoid, (RangeList){&groups, 1, 0}, each)));
  return term_cast(place, TYPE_I64);
}

static const Term *walk_owners(const Owners *owners, const Term *sum) {
  Plan *plan = owners->at->plan;
  const Poly *group = owners->groups.symbol->poly, *count = range_extent(owners->groups);
  const Term *first = tabulate(owners, "first", MONOID_MIN, group, count);
  const Term *end =
      tabulate(owners, "end", MONOID_MAX, poly_add_int(group, 1), poly_int(plan->algebra, 0));
  Range range = range_create(owners->groups.symbol->name, first, end);
  const Term *const *body = sum->operands.items[0]->operands.items;
  const Term *mask = body[0]->kind == TERM_CHECK ? body[0]->operands.items[1] : body[0];
  const Term *term = term_select(term_binary(OP_OR, range_has_one(range), mask), body[1], body[2]);
  term = term_replace_symbol(term, owners->groups.symbol, poly_clamp(range.symbol->poly, count));
  plan_note_rewrite(plan, LIBERTY_REWORKING, "Each %s of %s finds the groups whose ranges have it.",
                    owners->rows.symbol->name, owners->task->name);
  return term_named(term_reduce(MONOID_SUM, (RangeList){&range, 1, 0}, term), sum->name);
}

static void find_in_task(Insertion *at, Task *task) {
  if (!task->effect->has_reduction) return;
  TermList parts = term_certain_subterms(task->effect);
  for (int i = 0; i < parts.count; i++) {
    Owners owners = {at, .task = task};
    const Term *sum = parts.items[i];
    if (sum->kind == TERM_REDUCE && owns_rows(&owners, sum) && holds_product(&owners, sum))
      task->effect = term_replace(task->effect, sum, walk_owners(&owners, sum));
  }
}

void find_owners(Plan *plan, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) plan_insert_tasks(plan, tasks, find_in_task, NULL);
}
