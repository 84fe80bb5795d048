// Tries, for each product's family, the ways not to store it.
#include "plan/choose/price.h"
#include "plan/choose/products/family.h"
#include "plan/passes.h"
#include "plan/skeleton/contract/contract.h"

static bool replace_all(const Family *family, const Strips *strips) {
  return strips->readers.count == family->readers.count;
}

// The block with picks and strips. A draft only leaves out what the strips replace.
static TaskList rewrite_block(const Family *family, const Strips *strips, bool commits,
                              bool *has_picks) {
  TaskList tasks = {0};
  for (int at = 0; at < family->nodes.count; at++) {
    const Node *node = family->nodes.items[at];
    if (LIST_HAS(&strips->readers, node)) {
      if (commits && node == strips->readers.items[strips->readers.count - 1])
        add_strips(family, strips, &tasks);
    } else if (LIST_HAS(&family->readers, node)) {
      *has_picks |= add_with_picks(family, node->task, commits, &tasks);
    } else if (!LIST_HAS(&family->definitions, node) ||
               (node == family->definitions.items[0] && !replace_all(family, strips))) {
      LIST_PUSH(family->plan->arena, &tasks, node->task);
    }
  }
  return tasks;
}

// Whether the readers that the strips leave would then fold the product's tiles.
static bool would_fold(const Family *family, const Strips *strips) {
  Plan *plan = family->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  bool has_picks = false;
  TaskList tasks = rewrite_block(family, strips, false, &has_picks);
  bool folds = (has_picks || strips->count) && family_would_fold(family, &tasks);
  plan_roll_back(plan, checkpoint);
  return folds;
}

// Whether the schedule lets the first product be folded, and has no line for what would go.
static bool may_fold(const Family *family, const Strips *strips) {
  const Pin *pin = pins_find(family->pins, family->definitions.items[0]->task);
  return !(pin && knobs_has(&pin->knobs, KNOB_MATERIALIZE)) &&
         !family_find_pinned(family, !replace_all(family, strips), family->definitions.count - 1);
}

static bool fold_family(Family *family) {
  if (family_find_obstacle(family)) return false;
  Strips strips = family_find_strips(family);
  if ((!strips.count && family->definitions.count > 1) || !may_fold(family, &strips) ||
      (!replace_all(family, &strips) && !would_fold(family, &strips)))
    return false;
  for (int i = !replace_all(family, &strips); i < family->definitions.count; i++)
    plan_note_removal(family->plan, family->definitions.items[i]->task,
                      "it is computed a strip at a time");
  *family->block = rewrite_block(family, &strips, true, &(bool){false});
  return true;
}

static bool has_fold(const Family *family) {
  for (int i = 0; i < family->nodes.count; i++) {
    const Node *node = family->nodes.items[i];
    if (node == family->definitions.items[0] || !node->task->effect ||
        !node->task->effect->has_reduction)
      continue;
    if ((LIST_HAS(&family->readers, node) || LIST_HAS(&family->definitions, node)) &&
        !contract_wants(family->plan, node->task))
      return true;
  }
  return false;
}

// Marks a product whose tiles could take all its readers as whole rows, if that is cheaper.
static void weigh_whole_rows(const Family *family) {
  Plan *plan = family->plan;
  const Node *product = family->definitions.items[0];
  if (!has_fold(family)) return;
  Pool pool = pool_create(&family->agenda, product->number);
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  product->task->holds_rows = true;
  Proposal proposal = propose_region(family->grouping, &pool);
  product->task->holds_rows = false;
  const Group *group = proposal.group;
  bool holds = group->skeleton == SKELETON_CONTRACT && group->contract->row_folds.count;
  double seconds = holds ? price_group(&(Gauge){plan, .class = &plan->class}, group) : 0;
  plan_roll_back(plan, checkpoint);
  product->task->holds_rows =
      holds && seconds < (1 - MEASURED.least_saving) *
                             price_nodes(family->grouping, &family->agenda, proposal.members);
}

// A product too short to be a task of its own is within its reader already.
static void heed_stream_pin(const Family *family, Task *task) {
  const Pin *pin = pins_find(family->pins, task);
  if (!pin || knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) != SKELETON_STREAM) return;
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++)
    task->recomputes_products |= reductions.items[i]->monoid == MONOID_SUM &&
                                 reductions.items[i]->operands.items[0]->has_reduction;
}

static void survey_block(Family *family) {
  Arena *arena = family->plan->arena;
  family->nodes = graph_create(arena, family->block);
  family->agenda = agenda_create(arena, &family->nodes);
  family->grouping = NULL;
}

// A rewrite changes nothing before the family's first task, so the walk goes on from there.
static void weigh_families(Family family) {
  Arena *arena = family.plan->arena;
  Table weighed = {.arena = arena};
  survey_block(&family);
  for (int at = 0; at < family.nodes.count; at++) {
    const Node *root = family.nodes.items[at];
    if (table_get_pointer(&weighed, root->task) || !family_find(&family, root)) continue;
    for (int i = 0; i < family.definitions.count; i++)
      table_put_pointer(&weighed, family.definitions.items[i]->task, root);
    if (!family.grouping) {
      family.grouping = NEW(arena, Grouping);
      *family.grouping = grouping_create(family.plan, family.pins, family.program);
    }
    if (family_is_one_stream(&family)) continue;
    if (!family_stream(&family) && !family_cut_rows(&family) && !fold_family(&family) &&
        !family_peel(&family)) {
      weigh_whole_rows(&family);
      continue;
    }
    survey_block(&family);
    at = family.definitions.items[0]->number - 1;
  }
}

static void choose_in_block(Family family) {
  weigh_families(family);
  for (int i = 0; i < family.block->count; i++) {
    Task *task = family.block->items[i];
    if (task->effect)
      heed_stream_pin(&family, task);
    else
      choose_in_block(
          (Family){family.plan, family.pins, family.program, &task->body, .loop = task->counter});
  }
}

void recompute_products(Plan *plan, Pins *pins, TaskList *tasks) {
  for (int i = 0; i < pins->list.count; i++)
    if (knobs_has(&pins->list.items[i]->knobs, KNOB_STRIPS))
      pins->list.items[i]->refusal =
          "it must be a product whose readers all go row by row, or the last map of one "
          "that only other products read, and have at least 256 rows or columns for each strip";
  if (plan_may(plan, LIBERTY_REWORKING) &&
      !(plan->switched_off & (SWITCH_OFF_FUSION | SWITCH_OFF_INLINING)))
    choose_in_block((Family){plan, pins, tasks, .block = tasks});
}
