// A reduction whose results are read only to be converted to a narrower type is stored converted:
//
//   H[n, h] = sum[k](X[n, k] * A[k, h])
//   Y[n, j] = sum[h](f16(max(H[n, h] + B[h], 0)) * W[h, j])
//
// becomes
//
//   H[n, h] = f16(max(sum[k](X[n, k] * A[k, h]) + B[h], 0))
//   Y[n, j] = sum[h](H[n, h] * W[h, j])
//
// That moves fewer bytes, and leaves its reader a plain operand for the tensor cores. A conversion
// of several results, as in a gated layer, moves to the last of them.
#include "plan/analysis/graph.h"
#include "plan/passes.h"

// The task's one read of the tensor, or null if it has several.
static const Term *find_lone_read(const Task *task, const Tensor *tensor) {
  const Term *found = NULL;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i]->read.tensor != tensor) continue;
    if (found) return NULL;
    found = reads.items[i];
  }
  return found;
}

// Whether what else the term reads has its final value before the read's tensor gets its own.
static bool reads_only_earlier(const Term *term, const Term *read, const Table *last_writers) {
  const Node *definition = table_get_pointer(last_writers, read->read.tensor);
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Node *writer = table_get_pointer(last_writers, reads.items[i]->read.tensor);
    if (reads.items[i] != read && writer && writer->number >= definition->number) return false;
  }
  return true;
}

// The conversion over the definition's axes, or null if it needs more than they tell.
static const Term *over_definition(const Term *conversion, const Term *read,
                                   const Task *definition) {
  const Term *place = definition->effect->store.place;
  Table axes = {.arena = term_arena(read)};
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Symbol *index = poly_as_symbol(read->read.subscripts[d]);
    if (!index || symbol_is_host(index) || table_get_pointer(&axes, index)) return NULL;
    table_put_pointer(&axes, index, place->read.subscripts[d]);
  }
  for (int i = 0; i < conversion->symbols.count; i++) {
    const Symbol *symbol = conversion->symbols.items[i];
    if (!symbol_is_host(symbol) && !table_get_pointer(&axes, symbol)) return NULL;
  }
  const Term *moved = term_substitute(conversion, &axes);
  return term_is_safe(moved) ? moved : NULL;
}

static const Term *find_conversion(const Task *reader, const Term *read) {
  TermList casts = term_find(reader->effect, TERM_CAST);
  for (int i = 0; i < casts.count; i++) {
    const Term *cast = casts.items[i];
    if (type_bytes(cast->type) < type_bytes(read->type) && type_is_float(cast->type) &&
        !cast->has_reduction && term_reads(cast, read->read.tensor))
      return cast;
  }
  return NULL;
}

static void convert_early(Plan *plan, const Node *node, Table *last_writers) {
  Task *definition = node->task, *reader = node->consumers.items[0]->task;
  Tensor *wide = task_target(definition);
  const Term *read = find_lone_read(reader, wide);
  const Term *conversion = read ? find_conversion(reader, read) : NULL;
  if (!conversion || !reads_only_earlier(conversion, read, last_writers)) return;
  const Term *moved = over_definition(conversion, read, definition);
  if (!moved || term_reads(term_replace(reader->effect, conversion,
                                        term_int(plan->terms, conversion->type, 1)),
                           wide))
    return;
  const Term *place = definition->effect->store.place;
  Tensor *narrow = plan_add_retyped_tensor(plan, wide, conversion->type);
  table_put_pointer(last_writers, narrow, node);
  reader->effect = term_replace(reader->effect, conversion,
                                term_read(plan->terms, narrow, read->read.subscripts));
  definition->effect =
      term_store(term_read(plan->terms, narrow, place->read.subscripts),
                 term_replace(moved, place, definition->effect->operands.items[0]));
  plan_note_rewrite(plan, LIBERTY_REWORKING, "%s is stored as the %s that %s makes of it.",
                    wide->name, type_name(narrow->type), task_label(plan->arena, reader));
}

static void count_touches(const TensorList *tensors, int *touches) {
  for (int i = 0; i < tensors->count; i++) touches[tensors->items[i]->id]++;
}

// A check could be skipped where the conversion selects another value.
static bool can_be_converted(const Node *node, const int *touches) {
  const Task *task = node->task;
  return task_defines_target(task) && !task_target(task)->array && task->effect->has_reduction &&
         !task->effect->has_check && node->consumers.count == 1 &&
         node->consumers.items[0]->task->effect && touches[task_target(task)->id] == 2;
}

void store_converted(Plan *plan, const TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_REWORKING)) return;
  NodeList nodes = graph_create(plan->arena, tasks);
  int *touches = NEW_ARRAY(plan->arena, int, plan->tensors.count);
  Table last_writers = {.arena = plan->arena};
  for (int i = 0; i < nodes.count; i++) {
    for (int n = 0; n < nodes.items[i]->writes.count; n++)
      table_put_pointer(&last_writers, nodes.items[i]->writes.items[n], nodes.items[i]);
    count_touches(&nodes.items[i]->reads, touches);
    count_touches(&nodes.items[i]->writes, touches);
  }
  for (int i = 0; i < nodes.count; i++)
    if (can_be_converted(nodes.items[i], touches))
      convert_early(plan, nodes.items[i], &last_writers);
}
