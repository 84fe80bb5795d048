// Dependent launch. A short kernel starts while the one before it runs, and fetches its operands as
// it waits: inputs into its registers, and other arrays into the L2 cache, which is coherent and so
// safe whoever is still writing them.
//
//     norm     ==run==
//     product  fetch W, wait ==run==
//     product                fetch V, wait ==run==
//
// Blocks that start early go wherever there is room, not evenly over the GPU. A long kernel can
// lose far more by that than it gains.
#include <string.h>

#include "plan/choose/price.h"
#include "plan/passes.h"

enum { FIRST_DEPENDENT_SM = 90 };

typedef struct {
  Plan *plan;
  bool follows_launch;       // so the next one may start early
  SymbolList while_counters; // which are in memory, so a kernel knows them only after its wait
  Table is_cached;           // by tensor: an earlier launch has read it, or written all of it
} Overlap;

// The task's indices that run through all of a range, as one that is looked up does not.
static SymbolList swept_symbols(Arena *arena, const Task *task) {
  SymbolList swept = axes_symbols(arena, &task->axes);
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    RangeList ranges = term_ranges(reductions.items[i]);
    for (int k = 0; k < ranges.count; k++)
      if (range_extent(ranges.items[k])) LIST_PUSH(arena, &swept, ranges.items[k].symbol);
  }
  return swept;
}

static bool sweeps_dimension(const Plan *plan, const Poly *subscript, const Poly *dim,
                             const SymbolList *swept) {
  for (int i = 0; i < subscript->symbols.count; i++) {
    const Symbol *symbol = subscript->symbols.items[i];
    if (!symbol_is_host(symbol) && !LIST_HAS(swept, symbol)) return false;
  }
  PolyBounds bounds = poly_host_bounds(subscript);
  return bounds.low && bounds.high &&
         poly_proves_not_negative(poly_mul_int(bounds.low, -1), &plan->class.facts) &&
         poly_proves_at_most(dim, poly_add_int(bounds.high, 1), &plan->class.facts);
}

// The counter of a loop that runs within the kernel has no value before it.
static bool is_known_at_start(const Overlap *overlap, const Task *task, const Poly *subscript) {
  if (task->loops.count) return poly_is_steady(subscript);
  return poly_is_host(subscript) && !poly_uses_any(subscript, &overlap->while_counters);
}

// As in `W[layer, i, o]`: the host knows the first subscripts, and the others sweep their
// dimensions.
static bool reads_slab(const Overlap *overlap, const Task *task, const Term *read,
                       const SymbolList *swept, Slab *slab) {
  const Tensor *tensor = read->read.tensor;
  const Poly **subscripts = read->read.subscripts;
  *slab = (Slab){read, 0};
  while (slab->fixed < tensor->rank && is_known_at_start(overlap, task, subscripts[slab->fixed]))
    slab->fixed++;
  for (int axis = slab->fixed; axis < tensor->rank; axis++)
    if (!sweeps_dimension(overlap->plan, subscripts[axis], tensor->dims[axis], swept)) return false;
  return slab->fixed < tensor->rank;
}

static bool has_slab_of(const Group *group, Slab slab) {
  for (int i = 0; i < group->prefetched.count; i++) {
    Slab other = group->prefetched.items[i];
    if (other.read->read.tensor == slab.read->read.tensor && other.fixed == slab.fixed &&
        !memcmp((const void *)other.read->read.subscripts, (const void *)slab.read->read.subscripts,
                (size_t)slab.fixed * sizeof(Poly *)))
      return true;
  }
  return false;
}

static void add_slabs(Overlap *overlap, Group *group, const Task *task) {
  Arena *arena = overlap->plan->arena;
  SymbolList swept = swept_symbols(arena, task);
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Tensor *tensor = reads.items[i]->read.tensor;
    Slab slab;
    if (tensor->array && tensor->array->role != ARRAY_OUTPUT &&
        !table_get_pointer(&overlap->is_cached, tensor) &&
        reads_slab(overlap, task, reads.items[i], &swept, &slab) && !has_slab_of(group, slab))
      LIST_PUSH(arena, &group->prefetched, slab);
  }
}

static void note_cached(Overlap *overlap, const Group *group) {
  for (int i = 0; i < group->prefetched.count; i++) {
    Slab slab = group->prefetched.items[i];
    if (!slab.fixed) table_put_pointer(&overlap->is_cached, slab.read->read.tensor, group);
  }
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    if (task->effect && task_defines_target(task))
      table_put_pointer(&overlap->is_cached, task_target(task), group);
  }
}

static void overlap_group(Overlap *overlap, Group *group) {
  Plan *plan = overlap->plan;
  Gauge gauge = {plan, .class = &plan->class};
  PriceList prices = price_launches(&gauge, group);
  for (int i = 0; i < prices.count; i++)
    LIST_PUSH(plan->arena, &group->is_dependent,
              !group->is_standby && prices.items[i].seconds <= MEASURED.longest_dependent_seconds);
  bool waits = overlap->follows_launch && group_launch_is_dependent(group, 0);
  overlap->follows_launch = true;
  for (int i = 0; i < group->tasks.count && waits; i++)
    if (group->tasks.items[i]->effect) add_slabs(overlap, group, group->tasks.items[i]);
  note_cached(overlap, group);
}

static void overlap_groups(Overlap *overlap, const GroupList *groups);

static void overlap_loop(Overlap *overlap, const Group *group) {
  overlap->follows_launch = true;
  if (group->progress)
    LIST_PUSH(overlap->plan->arena, &overlap->while_counters, group->loop->counter);
  overlap_groups(overlap, &group->body);
}

static void overlap_groups(Overlap *overlap, const GroupList *groups) {
  for (int i = 0; i < groups->count; i++) {
    Group *group = groups->items[i];
    overlap_groups(overlap, &group->before);
    if (group->loop)
      overlap_loop(overlap, group);
    else
      overlap_group(overlap, group);
    overlap_groups(overlap, &group->after);
  }
}

static bool is_one_launch(Plan *plan) {
  const Group *group = plan->groups.count == 1 ? plan->groups.items[0] : NULL;
  return group && !group->loop && !group->before.count && !group->after.count &&
         price_launches(&(Gauge){plan, .class = &plan->class}, group).count == 1;
}

void overlap_launches(Plan *plan) {
  if (plan->target.sm >= FIRST_DEPENDENT_SM && !plan->target.is_portable &&
      !(plan->switched_off & SWITCH_OFF_OVERLAP) && !is_one_launch(plan))
    overlap_groups(&(Overlap){plan, .is_cached = {.arena = plan->arena}}, &plan->groups);
}
