// A row's statistics, and the maps of them, move into the one reduction that reads them, if that is
// cheaper. Each of its results then finds them again, which for a few rows costs less than a
// launch.
//
//   scale = rsqrt(mean[k](X[k] ** 2))
//   Y[i] = X[i] * scale
//   Z[o] = sum[i](Y[i] * W[o, i])
//     ->
//   Z[o] = sum[i](X[i] * rsqrt(mean[k](X[k] ** 2)) * W[o, i])
#include "plan/choose/price.h"
#include "plan/passes.h"
#include "plan/sizes/rounded.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  Plan *plan;
  const Pins *pins;
  Table touches; // by tensor: how many tasks read or write it
} Mover;

typedef struct {
  const Term *reduction; // the reader's own
  Task reader;           // with what has moved so far
  TaskList moved;        // the latest first
  bool has_statistic;
} Move;

static void count_touches(Task *task, void *context) {
  Mover *mover = context;
  TensorList tensors = task_tensors(mover->plan->arena, task);
  for (int i = 0; i < tensors.count; i++) {
    int *count = table_get_pointer(&mover->touches, tensors.items[i]);
    if (!count)
      table_put_pointer(&mover->touches, tensors.items[i], count = NEW(mover->plan->arena, int));
    ++*count;
  }
}

// Whether nothing but the reader, and what has moved into it, needs the definition's result.
static bool serves_only(const Mover *mover, const Task *definition, const Task *reader,
                        const TaskList *moved) {
  const Tensor *target = task_target(definition);
  int touches = 1 + task_touches(reader, target);
  for (int i = 0; i < moved->count; i++) touches += task_touches(moved->items[i], target);
  return touches == *(const int *)table_get_pointer(&mover->touches, target);
}

static bool can_move(const Mover *mover, const TaskList *block, int from, int to,
                     const Move *move) {
  const Task *definition = block->items[from];
  if (!definition->effect || !term_reads(move->reader.effect, task_target(definition)))
    return false;
  const Tensor *target = task_target(definition);
  if (target->array || target->is_table || target->ends_loop || target->gives_tickets ||
      definition->is_fallback || definition->effect->has_sort || !task_defines_target(definition) ||
      pins_find(mover->pins, definition) || !term_is_safe(definition->effect->operands.items[0]) ||
      !serves_only(mover, definition, block->items[to], &move->moved))
    return false;
  for (int at = from; at <= to; at++)
    if (task_writes_input(block->items[at], definition->effect->operands.items[0])) return false;
  return true;
}

// Whether each reduction in the value runs along a row like the reader's, and is the same for all
// the points of that row.
static bool has_only_statistics(const Term *value, const Move *move) {
  const Poly *length = range_extent(term_range(move->reduction, 0));
  TermList reductions = term_find(value, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    if (reduction->bound.count != 1 || range_extent(term_range(reduction, 0)) != length ||
        !term_uses_only(reduction, &move->reader.axes) ||
        !term_varies_more(task_store(&move->reader)->store.place, reduction))
      return false;
  }
  return true;
}

static void move_definition(Move *move, Task *definition) {
  const Term *effect = move->reader.effect;
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    if (read->read.tensor != task_target(definition)) continue;
    const Term *value = task_value_at(definition, definition->effect->operands.items[0], read);
    if (!has_only_statistics(value, move)) return;
    effect = term_replace(effect, read, term_cast(value, read->type));
  }
  move->reader.effect = effect;
  move->has_statistic |= definition->effect->has_reduction;
  LIST_PUSH(term_arena(effect), &move->moved, definition);
}

static bool find_move(const Mover *mover, const TaskList *block, int place, Move *move) {
  const Task *reader = block->items[place];
  TermList reductions = {0};
  if (!reader->effect || reader->effect->has_sort || reader->is_fallback ||
      !term_outer_reductions(reader->effect, &reductions) || reductions.count != 1)
    return false;
  *move = (Move){reductions.items[0], .reader = *reader};
  if (move->reduction->bound.count != 1 || !range_extent(term_range(move->reduction, 0)))
    return false;
  for (int at = place - 1; at >= 0 && at >= place - NEIGHBOURHOOD; at--)
    if (can_move(mover, block, at, place, move)) move_definition(move, block->items[at]);
  return move->has_statistic && !contract_wants(mover->plan, reader);
}

static bool reads_result(const TaskList *tasks, const Task *earlier) {
  for (int i = 0; i < tasks->count; i++)
    if (term_reads(tasks->items[i]->effect, task_target(earlier))) return true;
  return false;
}

// The statistics might instead share a launch with what they are taken of, so that is priced too.
static double price_with_sources(Plan *plan, const TaskList *block, int place, const Move *move,
                                 bool is_moved) {
  TaskList tasks = {0};
  for (int at = place < NEIGHBOURHOOD ? 0 : place - NEIGHBOURHOOD; at < place; at++) {
    Task *task = block->items[at];
    if (LIST_HAS(&move->moved, task) ? !is_moved : task->effect && reads_result(&move->moved, task))
      LIST_PUSH(plan->arena, &tasks, task);
  }
  LIST_PUSH(plan->arena, &tasks, is_moved ? (Task *)&move->reader : block->items[place]);
  return price_tasks(plan, &tasks, NULL);
}

static bool is_cheaper(Plan *plan, const TaskList *block, int place, const Move *move) {
  const Poly *length = range_extent(term_range(move->reduction, 0));
  Unrounded before = class_round_sizes(plan->arena, &plan->class, length);
  double moved = price_with_sources(plan, block, place, move, true);
  double apart = price_with_sources(plan, block, place, move, false);
  class_unround(&plan->class, before);
  return moved < (1 - MEASURED.least_saving) * apart;
}

static void move_in_block(Mover *mover, TaskList *block) {
  Plan *plan = mover->plan;
  for (int place = 0; place < block->count; place++) {
    Task *reader = block->items[place];
    Move move;
    move_in_block(mover, &reader->body);
    if (!find_move(mover, block, place, &move) || !is_cheaper(plan, block, place, &move)) continue;
    reader->effect = move.reader.effect;
    int kept = 0;
    for (int at = 0; at < block->count; at++)
      if (!LIST_HAS(&move.moved, block->items[at])) block->items[kept++] = block->items[at];
    block->count = kept;
    place -= move.moved.count;
    for (int i = move.moved.count - 1; i >= 0; i--)
      plan_note_removal(
          plan, move.moved.items[i],
          text_format(plan->arena, "each result of %s computes it again", reader->name));
  }
}

void repeat_statistics(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_REWORKING) ||
      plan->switched_off & (SWITCH_OFF_FUSION | SWITCH_OFF_INLINING))
    return;
  Mover mover = {plan, pins, .touches = {.arena = plan->arena}};
  tasks_visit(tasks, count_touches, &mover);
  move_in_block(&mover, tasks);
}
