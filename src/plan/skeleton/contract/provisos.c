// Rewrites that are right only while the data keeps within some range.
//
// Moving `s` out of `sum[k](A[i, k] * s * B[k, j])` lets tensor cores take it, but the sum may
// then overflow where the program's does not. Such a rewrite states a proviso. Launches before the
// product look for a value that breaks one, and if they find it, a last launch computes the
// statement as it was written. Otherwise that launch returns at once.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "ir/scalar.h"

static const Term *is_below(const Term *x, double limit) {
  return term_binary(OP_LESS, term_unary(OP_ABS, x),
                     term_constant(x->terms, scalar_from_double(x->type, limit)));
}

static const Term *breaks(Proviso proviso, const Term *x) {
  return term_unary(OP_NOT, is_below(x, proviso.most));
}

void contraction_add_proviso(Contraction *c, Proviso proviso) {
  if (term_is_constant(breaks(proviso, proviso.value), false)) return;
  LIST_DETACH(&c->provisos);
  LIST_PUSH(c->plan->arena, &c->provisos, proviso);
}

void contraction_test_in_copy(Contraction *c, const Term *value, const Term *copied,
                              const Task *copy) {
  Proviso *provisos =
      arena_copy(c->plan->arena, c->provisos.items, (size_t)c->provisos.count, sizeof *provisos);
  for (int i = 0; i < c->provisos.count; i++)
    if (provisos[i].value == value && !provisos[i].copy)
      provisos[i] = (Proviso){term_cast(copied, value->type), provisos[i].most, copy};
  c->provisos.items = provisos;
  LIST_DETACH(&c->provisos);
}

bool contraction_takes_provisos(const Contraction *c) {
  return !c->task->is_fallback && !c->folds.count && c->axes[ROLE_ROW].count;
}

bool effect_waits_for_provisos(const Contraction *c, const Term *effect) {
  const Term *store = effect_store(effect);
  return c->provisos.count &&
         (store->store.is_atomic || term_reads(effect, store->store.place->read.tensor));
}

// ---- Looking ----

// A plain read stands for its whole array, so that a convolution's elements are not each seen for
// every tap.
static const Term *each_value(const Contraction *c, const Term *value, AxisList *axes) {
  const Term *read = term_main_read(value);
  Operand operand = {.term = value, .type = read ? read->type : value->type};
  operand_find_read(&operand);
  if (operand.lookups.count) operand.read = NULL;
  *axes = operand.read ? (AxisList){0} : contraction_used_axes(c, value);
  if (!operand.read) return value;
  Tensor *tensor = operand.read->read.tensor;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < tensor->rank; d++) {
    const char *name = text_format(c->plan->arena, "d%d", d);
    LIST_PUSH(c->plan->arena, axes, axis_create(name, tensor->dims[d]));
    subscripts[d] = axes->items[d].symbol->poly;
  }
  return term_cast(term_read(c->plan->terms, tensor, subscripts), value->type);
}

double contraction_proviso_seconds(const Contraction *c) {
  enum { OTHER_LAUNCHES = 2 }; // one lowers the flag, and one is the fallback
  double launches = c->provisos.count ? OTHER_LAUNCHES : 0, bytes = 0;
  for (int i = 0; i < c->provisos.count; i++) {
    const Term *read = term_main_read(c->provisos.items[i].value);
    if (!read) continue;
    AxisList axes;
    each_value(c, c->provisos.items[i].value, &axes);
    launches++;
    bytes += (double)class_magnitude(&c->plan->class, axes_points(c->plan->algebra, &axes)) *
             type_bytes(read->type);
  }
  return launches * MEASURED.stream_launch_seconds + cost_of_bytes(&c->plan->target, bytes);
}

static Task *flag_task(const Contraction *c, const Term *flag, AxisList axes, const Term *effect) {
  Task *task = task_with(c->plan->arena, c->task, axes, effect);
  task->name = flag->read.tensor->name;
  return task;
}

// Puts a task among the preparations, after `earlier` or else first.
static void insert_preparation(Contraction *c, const Task *earlier, Task *task) {
  TaskList tasks = {0};
  if (!earlier) LIST_PUSH(c->plan->arena, &tasks, task);
  for (int i = 0; i < c->preparations.count; i++) {
    LIST_PUSH(c->plan->arena, &tasks, c->preparations.items[i]);
    if (c->preparations.items[i] == earlier) LIST_PUSH(c->plan->arena, &tasks, task);
  }
  c->preparations = tasks;
}

// Makes the flag that a broken proviso raises, and lowers it before anything else runs.
static const Term *add_flag(Contraction *c) {
  Plan *plan = c->plan;
  const char *name = text_format(plan->arena, "%s_unfit", c->task->name);
  const Term *flag = group_add_buffer(plan, c->group, name, TYPE_BOOL, &(AxisList){0});
  const Term *lowering = term_store(flag, term_int(plan->terms, TYPE_BOOL, false));
  insert_preparation(c, NULL, flag_task(c, flag, (AxisList){0}, lowering));
  return flag;
}

// Whether some proviso is broken. One on a scalar is tested on the spot.
static const Term *look_for_breaches(Contraction *c) {
  Terms *terms = c->plan->terms;
  const Term *is_broken = term_int(terms, TYPE_BOOL, false), *flag = NULL;
  for (int i = 0; i < c->provisos.count; i++) {
    Proviso proviso = c->provisos.items[i];
    AxisList axes = proviso.copy ? proviso.copy->axes : (AxisList){0};
    const Term *breach =
        breaks(proviso, proviso.copy ? proviso.value : each_value(c, proviso.value, &axes));
    if (!axes.count && !breach->has_read) {
      is_broken = term_binary(OP_OR, is_broken, breach);
      continue;
    }
    if (!flag) flag = add_flag(c);
    const Term *raising = term_when(breach, term_store(flag, term_int(terms, TYPE_BOOL, true)));
    const Task *earlier = proviso.copy ? proviso.copy : c->preparations.items[0];
    insert_preparation(c, earlier, flag_task(c, flag, axes, raising));
  }
  return flag ? term_binary(OP_OR, is_broken, flag) : is_broken;
}

// ---- Falling back ----

// The fallback can simply store over the first results, unless it needs what was there before.
static const Term *add_fallback(const Contraction *c, const Term *effect, const Term *is_broken,
                                TaskList *fallbacks) {
  const Term *written = c->moved ? term_replace(effect, c->moved, c->unmoved) : effect;
  Task *task = task_with(c->plan->arena, c->task, c->task->axes, term_when(is_broken, written));
  task->is_literal = task->is_fallback = true;
  LIST_PUSH(c->plan->arena, fallbacks, task);
  return effect_waits_for_provisos(c, effect) ? term_when(term_unary(OP_NOT, is_broken), effect)
                                              : effect;
}

TaskList contraction_guard_provisos(Contraction *c, ContractPlan *contract) {
  TaskList fallbacks = {0};
  if (!c->provisos.count) return fallbacks;
  const Term *is_broken = look_for_breaches(c);
  contract->effect = add_fallback(c, c->task->effect, is_broken, &fallbacks);
  contract->further_effects = (TermList){0};
  for (int i = 0; i < c->further_effects.count; i++)
    LIST_PUSH(c->plan->arena, &contract->further_effects,
              add_fallback(c, c->further_effects.items[i], is_broken, &fallbacks));
  c->task = task_with(c->plan->arena, c->task, c->task->axes, contract->effect);
  return fallbacks;
}
