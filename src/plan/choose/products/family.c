// Finds a product's family, and moves its values.
#include "plan/choose/products/family.h"

#include "plan/choose/price.h"
#include "plan/passes.h"

static bool defines_temporary(const Family *family, const Task *task) {
  return task->effect && task_defines_target(task) && !task_target(task)->array &&
         task_target(task)->loop == family->loop && !task->effect->has_check;
}

static bool has_points_of(const Family *family, const Task *task, const Node *root) {
  Algebra *algebra = family->plan->algebra;
  return defines_temporary(family, task) &&
         axes_points(algebra, &task->axes) == axes_points(algebra, &root->task->axes);
}

static bool is_map_of(const Family *family, const Task *task, const Node *producer) {
  if (!has_points_of(family, task, producer)) return false;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (reads.items[i]->read.tensor == task_target(producer->task) &&
        !term_uses_only(reads.items[i], &task->axes))
      return false;
  return true;
}

static void add_in_order(Arena *arena, NodeList *nodes, const Node *node) {
  if (LIST_HAS(nodes, node)) return;
  LIST_PUSH(arena, nodes, node);
  for (int i = nodes->count - 1; i > 0 && nodes->items[i - 1]->number > node->number; i--) {
    nodes->items[i] = nodes->items[i - 1];
    nodes->items[i - 1] = node;
  }
}

static void add_definition(Family *family, const Node *node, bool is_map) {
  enum { MOST_DEFINITIONS = 16 };
  Arena *arena = family->plan->arena;
  if (LIST_HAS(&family->definitions, node)) return;
  add_in_order(arena, &family->definitions, node);
  for (int i = 0; i < node->consumers.count; i++) {
    const Node *consumer = node->consumers.items[i];
    if (family->definitions.count < MOST_DEFINITIONS && is_map_of(family, consumer->task, node))
      add_definition(family, consumer, true);
    else if (!LIST_HAS(&family->definitions, consumer))
      add_in_order(arena, &family->readers, consumer);
  }
  for (int i = 0; i < node->producers.count && is_map; i++) {
    const Node *producer = node->producers.items[i];
    if (has_points_of(family, producer->task, node) && producer->task->effect->has_reduction &&
        is_map_of(family, node->task, producer) && !LIST_HAS(&family->readers, producer))
      add_definition(family, producer, false);
  }
}

bool family_find(Family *family, const Node *root) {
  family->definitions = family->readers = (NodeList){0};
  if (!defines_temporary(family, root->task) || root->task->recomputes_products ||
      !root->task->effect->has_reduction || !contract_wants(family->plan, root->task))
    return false;
  add_definition(family, root, false);
  return family->readers.count > 0;
}

// Whether a definition has the same value as late as the last reader, and nothing else stores to
// it.
static bool can_move(const Family *family, const Node *definition) {
  int last = family->readers.items[family->readers.count - 1]->number;
  for (int at = 0; at < family->nodes.count; at++) {
    const Node *node = family->nodes.items[at];
    for (int i = 0; i < node->writes.count && node != definition; i++)
      if (node->writes.items[i] == task_target(definition->task) ||
          (at > definition->number && at <= last &&
           LIST_HAS(&definition->reads, node->writes.items[i])))
        return false;
  }
  return !LIST_HAS(&family->readers, definition) &&
         !LIST_HAS(&definition->reads, task_target(definition->task));
}

const char *family_find_obstacle(const Family *family) {
  Arena *arena = family->plan->arena;
  for (int i = 0; i < family->readers.count; i++)
    if (!family->readers.items[i]->task->effect) return "a loop reads its results";
  for (int i = 0; i < family->definitions.count; i++) {
    const Node *definition = family->definitions.items[i];
    if (!can_move(family, definition))
      return text_format(arena, "%s, or an array that it reads, changes before it is used",
                         definition->task->name);
  }
  return NULL;
}

const Task *family_find_pinned(const Family *family, int first, int end) {
  for (int i = first; i < end; i++)
    if (pins_find(family->pins, family->definitions.items[i]->task))
      return family->definitions.items[i]->task;
  return NULL;
}

static const Term *expand_read(const Term *term, void *context) {
  const Task *definition = context;
  if (term->kind != TERM_READ || term->read.tensor != task_target(definition)) return term;
  return task_value_at(definition, definition->effect->operands.items[0], term);
}

const Term *family_expand(const Family *family, const Term *term) {
  for (int i = family->definitions.count - 1; i >= 0; i--)
    term = term_rewrite(term, expand_read, family->definitions.items[i]->task);
  return term;
}

// ---- Folds of its rows ----

bool family_pair_indices(const Task *product, const Term *read, int skipped, Table *own) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Symbol *index = poly_as_symbol(read->read.subscripts[d]);
    if (d == skipped) continue;
    if (!index || symbol_is_host(index) || table_get_pointer(own, index)) return false;
    table_put_pointer(own, index, task_store(product)->store.place->read.subscripts[d]);
  }
  return true;
}

bool term_uses_paired(const Term *term, const Table *own) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i]) && !table_get_pointer(own, term->symbols.items[i]))
      return false;
  return true;
}

Tensor *family_add_task(const Family *family, const char *suffix, AxisList axes, const Term *value,
                        bool commits, TaskList *tasks) {
  Plan *plan = family->plan;
  const Task *product = family->definitions.items[0]->task;
  const Poly *dims[MAX_RANK], *own[MAX_RANK];
  for (int d = 0; d < axes.count; d++) {
    dims[d] = axes.items[d].extent;
    own[d] = axes.items[d].symbol->poly;
  }
  Tensor *target = plan_add_tensor(plan, text_format(plan->arena, "%s_%s", product->name, suffix),
                                   value->type, dims, axes.count);
  target->loop = family->loop;
  Task *task = commits ? plan_add_task(plan, target->name, product->span) : NEW(plan->arena, Task);
  *task = (Task){target->name, commits ? task->ordinal : 1, product->span, .axes = axes,
                 .effect = term_store(term_read(plan->terms, target, own), value)};
  LIST_PUSH(plan->arena, tasks, task);
  return target;
}

const Term *family_add_fold(const Family *family, RowFold fold, const Term *read, bool commits,
                            TaskList *tasks) {
  Plan *plan = family->plan;
  const Task *product = family->definitions.items[0]->task;
  const Term *place = task_store(product)->store.place;
  const Poly *theirs[MAX_RANK];
  AxisList rows = {0};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    if (d == fold.dimension) continue;
    theirs[rows.count] = read->read.subscripts[d];
    LIST_PUSH(plan->arena, &rows,
              *axes_find(&product->axes, poly_as_symbol(place->read.subscripts[d])));
  }
  const Axis *along =
      axes_find(&product->axes, poly_as_symbol(place->read.subscripts[fold.dimension]));
  Range range = {along->symbol, term_int(plan->terms, TYPE_I64, 0),
                 term_index(plan->terms, along->extent)};
  const Term *value = term_reduce(fold.monoid, LIST_OF(RangeList, Range, range), fold.term);
  return term_read(plan->terms, family_add_task(family, fold.suffix, rows, value, commits, tasks),
                   theirs);
}

// ---- Weighing ----

bool family_fits(const Family *family) {
  Plan *plan = family->plan;
  const Tensor *product = task_target(family->definitions.items[0]->task);
  return class_at_most(&plan->class, tensor_elements(plan->algebra, product), MOST_SPARE_RESULTS);
}

double family_price_stored(const Family *family) {
  NodeList members = {0};
  int last = family->readers.items[family->readers.count - 1]->number;
  for (int at = family->definitions.items[0]->number; at <= last; at++)
    if (LIST_HAS(&family->definitions, family->nodes.items[at]) ||
        LIST_HAS(&family->readers, family->nodes.items[at]))
      LIST_PUSH(family->plan->arena, &members, family->nodes.items[at]);
  return price_nodes(family->grouping, &family->agenda, members);
}

bool family_would_fold(const Family *family, const TaskList *draft) {
  Plan *plan = family->plan;
  const Node *product = family->definitions.items[0];
  NodeList nodes = graph_create(plan->arena, draft);
  Agenda agenda = agenda_create(plan->arena, &nodes);
  Grouping grouping = grouping_create(plan, family->pins, draft);
  Pool pool = pool_create(&agenda, product->number);
  return LIST_HAS(&propose_region(&grouping, &pool).group->locals, task_target(product->task));
}

double family_price_draft(const Family *family, const TaskList *draft, const TaskList *priced) {
  Plan *plan = family->plan;
  NodeList nodes = graph_create(plan->arena, draft), members = {0};
  for (int at = 0; at < nodes.count; at++)
    if (LIST_HAS(priced, nodes.items[at]->task)) LIST_PUSH(plan->arena, &members, nodes.items[at]);
  Agenda agenda = agenda_create(plan->arena, &nodes);
  Grouping grouping = grouping_create(plan, family->pins, draft);
  return price_nodes(&grouping, &agenda, members);
}
