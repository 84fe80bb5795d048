// Drops the new arrays that nothing needs, with their statements, and adds the rest to the Program.
#include "frontend/grad/grad.h"

typedef struct {
  Grad *g;
  Table stores; // by new Array, until it is found to be needed: its StatementList
  Table needed;
  ArrayList pending;
  Table names; // of the kernel's arrays: how many later ones were numbered after each
} Pruner;

static bool is_needed(const Pruner *p, const Array *array) {
  return !table_get_pointer(&p->g->made, array) || table_get_pointer(&p->needed, array);
}

static bool need_read(const Expr *expr, void *context) {
  Pruner *p = context;
  if (expr->kind != EXPR_READ || is_needed(p, expr->read.array)) return false;
  table_put_pointer(&p->needed, expr->read.array, expr->read.array);
  LIST_PUSH(p->g->arena, &p->pending, expr->read.array);
  return false;
}

static StatementList *stores_to(Pruner *p, const Array *array) {
  StatementList *stores = table_get_pointer(&p->stores, array);
  if (!stores) table_put_pointer(&p->stores, array, stores = NEW(p->g->arena, StatementList));
  return stores;
}

static void note_block(Pruner *p, const StatementList *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    if (statement->kind == STATEMENT_FOR) {
      const Expr *condition = statement->loop.var->condition;
      if (condition) expr_find(condition, need_read, p);
      note_block(p, &statement->loop.body);
    }
    if (statement->kind != STATEMENT_STORE) continue;
    StatementList *stores = stores_to(p, statement->store.target);
    LIST_PUSH(p->g->arena, stores, statement);
    if (is_needed(p, statement->store.target)) statement_find(statement, need_read, p);
  }
}

static void adopt(Pruner *p, const Array *made) {
  Array *array = table_get_pointer(&p->g->made, made);
  Program *program = p->g->checker->program;
  if (!array) return;
  array->id = program->arrays.count;
  array->name = unused_array_name(p->g->checker, &p->names, array->name);
  LIST_PUSH(p->g->arena, &program->arrays, array);
}

static void sweep(Pruner *p, StatementList *block) {
  int kept = 0;
  for (int i = 0; i < block->count; i++) {
    Statement *statement = (Statement *)block->items[i]; // The checker made it.
    bool stays = true;
    switch (statement->kind) {
    case STATEMENT_DECLARE:
      stays = is_needed(p, statement->declare);
      if (stays) adopt(p, statement->declare);
      break;
    case STATEMENT_STORE: stays = is_needed(p, statement->store.target); break;
    case STATEMENT_FOR:
      sweep(p, &statement->loop.body);
      stays = statement->loop.body.count > 0;
      break;
    }
    if (stays) block->items[kept++] = statement;
  }
  block->count = kept;
}

void prune_block(Grad *g, StatementList *block) {
  Table empty = {.arena = g->arena};
  Pruner p = {g, empty, empty, .names = array_names(g->checker)};
  note_block(&p, block);
  while (p.pending.count > 0) {
    const StatementList *stores = stores_to(&p, p.pending.items[--p.pending.count]);
    for (int i = 0; i < stores->count; i++) statement_find(stores->items[i], need_read, &p);
  }
  sweep(&p, block);
}
