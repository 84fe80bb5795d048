// A loop inside a kernel: how many iterations fetch their inputs together, and into how many
// registers.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/steps.h"

// Asks for the alignment of arrays whose rows an innermost loop runs along, or takes whole. Returns
// the bytes of registers that one iteration needs for those that differ from thread to thread.
static int align_along_loops(Mapper *mapper) {
  enum { REGISTER_BYTES = 4 };
  TensorList found = {0};
  int bytes = 0;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Task *task = mapper->group->tasks.items[i];
    TermList accesses = task->loops.count ? task_accesses(task) : (TermList){0};
    for (int n = 0; n < accesses.count; n++) {
      const Term *access = accesses.items[n];
      const Symbol *counter = task->loops.items[task->loops.count - 1];
      bool is_own = mapper->axes.count && term_uses(access, mapper->axes.items[0].symbol);
      bool has_short_rows =
          !is_own && term_uses(access, counter) &&
          poly_is_int(access->read.subscripts[access->read.tensor->rank - 1], NULL);
      if (LIST_HAS(&found, access->read.tensor) ||
          !(has_short_rows || access_is_contiguous(access, counter)))
        continue;
      LIST_PUSH(mapper->plan->arena, &found, access->read.tensor);
      if (is_own) bytes += (int)int_max(type_bytes(access->type), REGISTER_BYTES);
      if (!(mapper->plan->switched_off & SWITCH_OFF_VECTORS))
        class_align_rows(&mapper->plan->class, access->read.tensor, WIDEST_ACCESS);
    }
  }
  return bytes;
}

static bool has_cheap_iterations(const Mapper *mapper) {
  int64_t cost = 0;
  for (int i = 0; i < mapper->group->tasks.count; i++)
    cost += term_cost(mapper->group->tasks.items[i]->effect);
  return cost <= MEASURED.loops.cheap_iteration;
}

// Coefficients and earlier results take no more registers in a longer stretch. They count only as a
// sign of long code, which is slow to compile.
static int count_reads(const Mapper *mapper) {
  if (!has_cheap_iterations(mapper)) return mapper->reads.count;
  int count = 0;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    bool moves = false;
    for (int n = 0; n < mapper->group->tasks.count && !moves; n++)
      moves = term_uses_any(read, &mapper->group->tasks.items[n]->loops);
    count += moves && !LIST_HAS(&mapper->map->written, read->read.tensor);
  }
  return count;
}

// Whether the threads are too few to keep the memory busy.
static bool has_few_threads(const Mapper *mapper) {
  Plan *plan = mapper->plan;
  return class_at_most(&plan->class, axes_points(plan->algebra, &mapper->axes),
                       (int64_t)MEASURED.loops.few_threads * plan->target.multiprocessors);
}

// A thread that runs along rows of its own takes longer stretches, to read whole lines. So do few
// threads, to wait less often. They also look ahead, or the memory would be idle while they
// compute.
static int choose_steps(Mapper *mapper) {
  int bytes = align_along_loops(mapper), reads = count_reads(mapper);
  if (reads > MEASURED.loops.many_reads) return MEASURED.loops.usual_steps / 4;
  mapper->map->looks_ahead = !bytes && has_few_threads(mapper);
  if (reads > MEASURED.loops.few_reads) return MEASURED.loops.usual_steps;
  if (bytes)
    return (int)int_floor_power_of_two(int_clamp(
        MEASURED.loops.held_bytes / bytes, MEASURED.loops.usual_steps, MEASURED.loops.most_steps));
  bool has_room = has_cheap_iterations(mapper) &&
                  map_window_registers(mapper) <= MEASURED.loops.held_registers / WARP_SIZE;
  return mapper->map->looks_ahead && has_room ? WARP_SIZE : MEASURED.loops.usual_steps;
}

// Unless it is given a budget, ptxas saves registers by issuing the loads one after another. On an
// H100, a state-space model then takes up to three times as long.
static int choose_min_blocks(const Mapper *mapper) {
  Plan *plan = mapper->plan;
  const Target *target = &plan->target;
  int threads = layout_threads(&mapper->group->layout);
  int64_t blocks = (int64_t)target->multiprocessors *
                   target_occupancy(target, threads, target->registers_per_thread, 0).blocks;
  if (class_at_most(&plan->class, axes_points(plan->algebra, &mapper->axes), blocks * threads))
    return 1;
  return mapper->reads.count > MEASURED.loops.many_reads
             ? target_occupancy(target, threads, MEASURED.registers.loop_budget, 0).blocks
             : 0;
}

bool map_streams_input(const MapPlan *map, const Term *effect, const Symbol *counter) {
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (term_uses(reads.items[i], counter) && !LIST_HAS(&map->written, reads.items[i]->read.tensor))
      return true;
  return false;
}

void map_plan_loops(Mapper *mapper) {
  int steps = mapper->map->prefetched_steps = choose_steps(mapper);
  mapper->map->min_blocks = choose_min_blocks(mapper);
  // Iterations that come in whole stretches need no second, guarded copy of the loop's body.
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const SymbolList *loops = &mapper->group->tasks.items[i]->loops;
    const Symbol *counter = loops->count ? loops->items[loops->count - 1] : NULL;
    if (counter && counter->low && counter->high)
      class_require_whole_tiles(&mapper->plan->class,
                                poly_add_int(poly_sub(counter->high, counter->low), 1), steps);
  }
}

static const Term *as_going_on(const Term *term, void *goes_on) {
  bool is_mask = term->kind == TERM_READ && term->read.tensor == goes_on;
  return is_mask ? term_int(term->terms, TYPE_BOOL, true) : term;
}

static void drop_mask(Task *task, void *goes_on) {
  task->effect = term_rewrite(task->effect, as_going_on, goes_on);
}

void map_unmask_whiles(const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    if (task->goes_on) tasks_visit(&task->body, drop_mask, task->goes_on);
    map_unmask_whiles(&task->body);
  }
}
