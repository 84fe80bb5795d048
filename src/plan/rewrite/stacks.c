// Reductions whose results are read only to be stacked are stored in their places at once. So it is
// with the gradients of queries, keys and values that one product made:
//
//   A[h, i] = sum[j](...)
//   B[i, h] = sum[j](...)                              S[i, 0, h] = bf16(sum[j](...))
//   S[i, w, h] = bf16(w == 0 ? A[h, i] : B[i, h])  ->  S[i, 1, h] = bf16(sum[j](...))
#include "plan/analysis/graph.h"
#include "plan/passes.h"

typedef struct {
  Plan *plan;
  const Pins *pins;
  const Symbol *loop;
  NodeList nodes;
} Block;

// The layer's store over the axes of `definition`, with its value; or null if they do not pair off.
static Task *store_layer(const Task *stack, const Term *layer, const Task *definition) {
  Arena *arena = term_arena(layer);
  const Term *read = term_find(layer, TERM_READ).items[0], *place = definition->effect->store.place;
  Table own = {.arena = arena};
  AxisList axes = {0};
  for (int i = 0; i < stack->axes.count; i++)
    for (int d = 0; d < read->read.tensor->rank; d++) {
      Axis axis = stack->axes.items[i];
      const Axis *paired = axes_find(&definition->axes, poly_as_symbol(place->read.subscripts[d]));
      if (read->read.subscripts[d] != axis.symbol->poly || !paired) continue;
      if (paired->extent != axis.extent || table_get_pointer(&own, axis.symbol)) return NULL;
      table_put_pointer(&own, axis.symbol, paired->symbol->poly);
      LIST_PUSH(arena, &axes, *paired);
    }
  layer = term_substitute(layer, &own);
  if (axes.count != definition->axes.count || !term_uses_only(layer, &axes)) return NULL;
  return task_with(arena, definition, axes,
                   term_replace(layer, place, definition->effect->operands.items[0]));
}

// Whether nothing but the stack sees its results, and it may store to the stack's array instead.
static bool only_feeds(const Block *block, const Node *producer, const Node *stack) {
  const Task *task = producer->task;
  if (!task_defines_target(task) || !term_has_large_reduction(task->effect) ||
      task->effect->has_check || task_target(task)->array || task_target(task)->whole ||
      task_target(task)->loop != block->loop || producer->consumers.count != 1 ||
      pins_find(block->pins, task))
    return false;
  for (int i = 0; i < block->nodes.count; i++) {
    const Node *other = block->nodes.items[i];
    bool is_between = i >= producer->number && i < stack->number;
    if ((is_between && task_touches(other->task, task_target(stack->task))) ||
        (other != producer && LIST_HAS(&other->writes, task_target(task))))
      return false;
  }
  return true;
}

// The place among the stack's producers of the one that the layer reads, once and alone; or -1.
static int find_producer(const Node *stack, const Term *layer) {
  TermList reads = term_find(layer, TERM_READ);
  for (int i = 0; reads.count == 1 && i < stack->producers.count; i++)
    if (LIST_HAS(&stack->producers.items[i]->writes, reads.items[0]->read.tensor)) return i;
  return -1;
}

// Returns whether the producers now do the stack's work.
static bool unstack(const Block *block, const Node *stack, Axis axis) {
  Plan *plan = block->plan;
  int count = stack->producers.count;
  Task **stores = NEW_ARRAY(plan->arena, Task *, count);
  for (int n = 0; n < count; n++) {
    const Term *layer =
        term_replace_symbol(stack->task->effect, axis.symbol, poly_int(plan->algebra, n));
    int at = find_producer(stack, layer);
    if (at < 0 || stores[at] || !only_feeds(block, stack->producers.items[at], stack)) return false;
    stores[at] = store_layer(stack->task, layer, stack->producers.items[at]->task);
    if (!stores[at]) return false;
  }
  for (int i = 0; i < count; i++) {
    const char *name = text_format(plan->arena, "%s_layer", stack->task->name);
    Task *layer = plan_add_task(plan, name, stores[i]->span);
    layer->axes = stores[i]->axes;
    layer->effect = stores[i]->effect;
    ((Node *)stack->producers.items[i])->task = layer;
  }
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "The reductions that %s stacks store to it themselves.",
                    task_label(plan->arena, stack->task));
  return true;
}

static bool is_unstacked(const Block *block, const Node *node) {
  const Task *task = node->task;
  if (node->producers.count < 2 || !task_defines_target(task) || task->effect->has_reduction ||
      task->effect->has_check || pins_find(block->pins, task))
    return false;
  for (int i = 0; i < task->axes.count; i++)
    if (poly_equals_int(task->axes.items[i].extent, node->producers.count) &&
        unstack(block, node, task->axes.items[i]))
      return true;
  return false;
}

static void store_in_block(Plan *plan, const Pins *pins, TaskList *tasks, const Symbol *loop) {
  Block block = {plan, pins, loop, graph_create(plan->arena, tasks)};
  bool *is_gone = NEW_ARRAY(plan->arena, bool, block.nodes.count);
  for (int i = 0; i < block.nodes.count; i++) {
    Task *task = block.nodes.items[i]->task;
    if (!task->effect) store_in_block(plan, pins, &task->body, task->counter);
    is_gone[i] = task->effect && is_unstacked(&block, block.nodes.items[i]);
  }
  *tasks = (TaskList){0};
  for (int i = 0; i < block.nodes.count; i++)
    if (!is_gone[i]) LIST_PUSH(plan->arena, tasks, block.nodes.items[i]->task);
}

void store_stacked(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) store_in_block(plan, pins, tasks, NULL);
}
