// The dependence graph of a block's tasks. Any order that keeps its edges gives the same results,
// and reports the same fault. A loop is one node, and its body has a graph of its own.
#ifndef PLAN_GRAPH_H
#define PLAN_GRAPH_H

#include "plan/plan.h"

typedef struct Node Node;
typedef LIST(const Node *) NodeList;

struct Node {
  Task *task;
  int number; // in the order written
  TensorList reads, writes;
  // What must run first: it last wrote what this touches, or since then read what this writes.
  NodeList predecessors;
  // Those that last wrote what it reads, and those that read what it wrote.
  NodeList producers, consumers;
};

// The nodes, in the order written.
NodeList graph_create(Arena *arena, const TaskList *tasks);

// Those of `nodes` that are among the others, or those that are not.
NodeList nodes_select(Arena *arena, const NodeList *nodes, const NodeList *others, bool are_among);
bool nodes_share_tensor(const Node *a, const Node *b);
bool node_feeds_reduction(const Node *node);

#endif
