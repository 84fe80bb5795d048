#include "plan/analysis/graph.h"

// The nodes that a later touch of one tensor may have to follow.
typedef struct {
  LIST(Node *) writers; // the latest, or several that store reductions to different parts
  NodeList before;      // what they had to follow
  NodeList readers;     // since then
} History;

typedef struct {
  Arena *arena;
  Table histories; // by tensor
  // A failed check overwrites the call's one fault word, so tasks with checks keep their order.
  const Node *last_checked;
  int *latest_successor; // by Node.number, so that no edge is added twice
} Builder;

static void add_tensor(Arena *arena, TensorList *tensors, Tensor *tensor) {
  if (!LIST_HAS(tensors, tensor)) LIST_PUSH(arena, tensors, tensor);
}

// Returns whether it checks a subscript.
static bool add_accesses(Arena *arena, Node *node, const Task *task) {
  bool has_check = false;
  for (int i = 0; i < task->body.count; i++)
    has_check |= add_accesses(arena, node, task->body.items[i]);
  if (!task->effect) return has_check;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    add_tensor(arena, &node->reads, reads.items[i]->read.tensor);
  if (task_store(task)->store.is_atomic) add_tensor(arena, &node->reads, task_target(task));
  add_tensor(arena, &node->writes, task_target(task));
  return task->effect->has_check;
}

// Two loops may reach one buffer by different slices.
static void add_wholes(Arena *arena, TensorList *tensors) {
  for (int i = 0; i < tensors->count; i++)
    if (tensors->items[i]->whole) add_tensor(arena, tensors, tensors->items[i]->whole);
}

static History *history_of(Builder *builder, const Tensor *tensor) {
  History *history = table_get_pointer(&builder->histories, tensor);
  if (!history)
    table_put_pointer(&builder->histories, tensor, history = NEW(builder->arena, History));
  return history;
}

// Returns whether the edge is new.
static bool add_edge(Builder *builder, const Node *from, Node *to) {
  if (!from || from == to || builder->latest_successor[from->number] == to->number) return false;
  builder->latest_successor[from->number] = to->number;
  LIST_PUSH(builder->arena, &to->predecessors, from);
  return true;
}

static void add_read(Builder *builder, Node *node, History *history) {
  LIST_PUSH(builder->arena, &history->readers, node);
  for (int i = 0; i < history->writers.count; i++) {
    Node *writer = history->writers.items[i];
    if (!add_edge(builder, writer, node)) continue;
    LIST_PUSH(builder->arena, &node->producers, writer);
    LIST_PUSH(builder->arena, &writer->consumers, node);
  }
}

static bool stores_reduction(const Task *task) {
  return task->effect && task->effect->kind == TERM_STORE && term_has_large_reduction(task->effect);
}

// Such stores keep no order, so each may share a launch with any other.
static bool joins_writers(const Node *node, const History *history) {
  enum { MOST_WRITERS = 8 };
  bool joins = history->writers.count > 0 && history->writers.count < MOST_WRITERS &&
               !history->readers.count && stores_reduction(node->task);
  for (int i = 0; joins && i < history->writers.count; i++) {
    const Task *other = history->writers.items[i]->task;
    joins = stores_reduction(other) &&
            places_are_disjoint(other->effect->store.place, node->task->effect->store.place);
  }
  return joins;
}

static void add_write(Builder *builder, Node *node, History *history) {
  if (!joins_writers(node, history)) {
    NodeList before = {0};
    for (int i = 0; i < history->writers.count; i++)
      LIST_PUSH(builder->arena, &before, history->writers.items[i]);
    for (int i = 0; i < history->readers.count; i++)
      LIST_PUSH(builder->arena, &before, history->readers.items[i]);
    *history = (History){.before = before};
  }
  for (int i = 0; i < history->before.count; i++) add_edge(builder, history->before.items[i], node);
  LIST_PUSH(builder->arena, &history->writers, node);
}

static const Node *add_node(Builder *builder, Task *task, int number) {
  Node *node = NEW(builder->arena, Node);
  *node = (Node){task, .number = number};
  bool has_check = add_accesses(builder->arena, node, task);
  if (!task->effect) add_wholes(builder->arena, &node->reads);
  if (!task->effect) add_wholes(builder->arena, &node->writes);
  for (int i = 0; i < node->reads.count; i++)
    add_read(builder, node, history_of(builder, node->reads.items[i]));
  for (int i = 0; i < node->writes.count; i++)
    add_write(builder, node, history_of(builder, node->writes.items[i]));
  if (!has_check) return node;
  add_edge(builder, builder->last_checked, node);
  builder->last_checked = node;
  return node;
}

NodeList graph_create(Arena *arena, const TaskList *tasks) {
  Builder builder = {arena, {.arena = arena}, NULL, NEW_ARRAY(arena, int, tasks->count)};
  NodeList nodes = {0};
  for (int i = 0; i < tasks->count; i++)
    LIST_PUSH(arena, &nodes, add_node(&builder, tasks->items[i], i));
  return nodes;
}

NodeList nodes_select(Arena *arena, const NodeList *nodes, const NodeList *others, bool are_among) {
  NodeList selected = {0};
  for (int i = 0; i < nodes->count; i++)
    if (LIST_HAS(others, nodes->items[i]) == are_among)
      LIST_PUSH(arena, &selected, nodes->items[i]);
  return selected;
}

static bool node_touches(const Node *node, const Tensor *tensor) {
  return LIST_HAS(&node->reads, tensor) || LIST_HAS(&node->writes, tensor);
}

static bool touches_any(const Node *node, const TensorList *tensors) {
  for (int i = 0; i < tensors->count; i++)
    if (node_touches(node, tensors->items[i])) return true;
  return false;
}

bool nodes_share_tensor(const Node *a, const Node *b) {
  return touches_any(a, &b->reads) || touches_any(a, &b->writes);
}

bool node_feeds_reduction(const Node *node) {
  for (int i = 0; i < node->consumers.count; i++) {
    const Term *effect = node->consumers.items[i]->task->effect;
    if (effect && effect->has_reduction) return true;
  }
  return false;
}
