// Grouping: the tasks of each block are offered to the skeletons in turn, and the first to accept
// takes as many as it can run together. A loop that none takes runs on the host.
#include <assert.h>

#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

struct Grouping {
  Plan *plan;
  Pins *pins;
  int *touches;   // by Tensor.id: how many tasks read or write it
  int counted;    // tensors that `touches` covers
  Table tensors;  // by task: the TensorList that it touches
  int taken;      // by the skeleton now being asked; 0 if it has not got that far
  bool is_helper; // the task is one that a skeleton made up
};

static const char *(*const PLANNERS[SKELETON_COUNT])(const Offer *, Group *) = {
    [SKELETON_STREAM] = stream_plan, [SKELETON_CONTRACT] = contract_plan,
    [SKELETON_SCAN] = scan_plan,     [SKELETON_REDUCE] = reduce_plan,
    [SKELETON_MAP] = map_plan,
};

// ---- Which tensors must be stored ----

static const TensorList *touched_by(Grouping *grouping, const Task *task) {
  TensorList *tensors = table_get_pointer(&grouping->tensors, task);
  if (tensors) return tensors;
  tensors = NEW(grouping->plan->arena, TensorList);
  *tensors = task_tensors(grouping->plan->arena, task);
  table_put_pointer(&grouping->tensors, task, tensors);
  return tensors;
}

static void count_all_touches(Grouping *grouping, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    count_all_touches(grouping, &task->body);
    if (!task->effect) continue;
    const TensorList *tensors = touched_by(grouping, task);
    for (int n = 0; n < tensors->count; n++) grouping->touches[tensors->items[n]->id]++;
    // Asking for it counts as a use that no group holds.
    const Pin *pin = pins_find(grouping->pins, task);
    if (pin && knobs_has(&pin->knobs, KNOB_MATERIALIZE)) grouping->touches[task_target(task)->id]++;
  }
}

static int count_touches(Grouping *grouping, Task *const *tasks, int count, const Tensor *tensor) {
  int touches = 0;
  for (int i = 0; i < count; i++)
    touches += tasks[i]->effect
                   ? LIST_HAS(touched_by(grouping, tasks[i]), tensor)
                   : count_touches(grouping, tasks[i]->body.items, tasks[i]->body.count, tensor);
  return touches;
}

bool offer_needs_stored(const Offer *offer, int count, const Tensor *tensor) {
  Grouping *grouping = offer->grouping;
  return tensor->array || grouping->is_helper || tensor->id >= grouping->counted ||
         count_touches(grouping, offer->tasks, count, tensor) < grouping->touches[tensor->id];
}

// ---- Pins ----

static bool is_list(Knob knob) {
  return knob_info(knob)->form == KNOB_FORM_INDEX_LIST ||
         knob_info(knob)->form == KNOB_FORM_ARRAY_LIST;
}

// Whether `chosen` does all that `pinned` asks of one knob. An order may go on past the pinned one.
static bool agrees(const Knobs *chosen, const Knobs *pinned, Knob knob) {
  const KnobSetting *asked = &pinned->settings[knob];
  const KnobSetting *made = &chosen->settings[knob];
  if (knob_info(knob)->form == KNOB_FORM_ARRAY_LIST && made->entries.count != asked->entries.count)
    return false;
  for (int i = 0; i < asked->entries.count; i++) {
    KnobEntry entry = asked->entries.items[i];
    if (knobs_get(chosen, knob, entry.name, knob == KNOB_SPLIT ? 1 : -1) != entry.value)
      return false;
    if (knob == KNOB_ORDER && !text_equal(made->entries.items[i].name, entry.name)) return false;
  }
  return true;
}

static const char *add_pin(Plan *plan, const Task *task, const Pin *pin, Knob knob, Knobs *pinned) {
  const KnobSetting *setting = &pin->knobs.settings[knob];
  Knobs own = {0};
  knobs_set_empty(&own, knob);
  for (int i = 0; i < setting->entries.count; i++) {
    KnobEntry entry = setting->entries.items[i];
    knobs_set(plan->arena, &own, knob,
              knob_takes_indices(knob) ? task_symbol_name(task, entry.name) : entry.name,
              entry.value);
  }
  bool conflicts = is_list(knob) && knobs_has(pinned, knob) && !agrees(pinned, &own, knob);
  for (int i = 0; i < own.settings[knob].entries.count && !conflicts; i++) {
    KnobEntry entry = own.settings[knob].entries.items[i];
    conflicts = knobs_get(pinned, knob, entry.name, entry.value) != entry.value;
    if (!conflicts) knobs_set(plan->arena, pinned, knob, entry.name, entry.value);
  }
  if (conflicts)
    return text_format(plan->arena,
                       "%s shares a launch with a statement that has %s, and asks for %s",
                       task_label(plan->arena, task), knob_text(plan->arena, pinned, knob),
                       knob_text(plan->arena, &own, knob));
  pinned->settings[knob].is_set = true;
  pinned->settings[knob].span = setting->span;
  return NULL;
}

const char *offer_take(const Offer *offer, int count, Group *group) {
  Grouping *grouping = offer->grouping;
  group->pinned = (Knobs){0};
  grouping->taken = count;
  for (int i = 0; !grouping->is_helper && i < group->tasks.count; i++) {
    const Pin *pin = pins_find(grouping->pins, group->tasks.items[i]);
    for (int knob = 0; pin && knob < KNOB_COUNT; knob++) {
      if (!knob_shapes_launch(knob) || !knobs_has(&pin->knobs, knob)) continue;
      const char *conflict = add_pin(offer->plan, group->tasks.items[i], pin, knob, &group->pinned);
      if (conflict) return conflict;
    }
  }
  if (knobs_get(&group->pinned, KNOB_SKELETON, NULL, group->skeleton) == (int)group->skeleton)
    return NULL;
  return offer_decline(offer, "the schedule names another skeleton");
}

const char *offer_decline(const Offer *offer, const char *reason) {
  if (reason) offer->grouping->taken = 0;
  return reason;
}

// An array that a pinned list names and the chosen one lacks, or null.
static const char *find_left_out(const Group *group, Knob knob) {
  if (knob_info(knob)->form != KNOB_FORM_ARRAY_LIST) return NULL;
  const KnobSetting *asked = &group->pinned.settings[knob];
  for (int i = 0; i < asked->entries.count; i++)
    if (!knobs_get(&group->chosen, knob, asked->entries.items[i].name, 0))
      return asked->entries.items[i].name;
  return NULL;
}

static const char *find_ignored_pin(Plan *plan, const Group *group) {
  const char *skeleton = knob_info(KNOB_SKELETON)->words[group->skeleton];
  for (int knob = 0; knob < KNOB_COUNT; knob++) {
    if (!knobs_has(&group->pinned, knob) || agrees(&group->chosen, &group->pinned, knob)) continue;
    const char *asked = knob_text(plan->arena, &group->pinned, knob);
    if (!knobs_has(&group->chosen, knob))
      return text_format(plan->arena, "%s has no meaning for this launch, a %s", asked, skeleton);
    const char *array = find_left_out(group, knob);
    if (array)
      return text_format(plan->arena, "%s does not apply to this launch, a %s: it cannot take %s",
                         asked, skeleton, array);
    return text_format(plan->arena, "%s does not apply to this launch, a %s with %s", asked,
                       skeleton, knob_text(plan->arena, &group->chosen, knob));
  }
  return NULL;
}

// ---- Offering ----

// Of several refusals, the one to report comes from the first skeleton that wanted the tasks, or
// from the one that the schedule names.
typedef struct {
  const char *reason;
  Span span;
} Refusal;

static Span first_pinned_span(const Grouping *grouping, const Group *group, const Task *first) {
  for (int i = 0; i < group->tasks.count; i++) {
    const Pin *pin = pins_find(grouping->pins, group->tasks.items[i]);
    if (pin && !knobs_has(&pin->knobs, KNOB_MATERIALIZE)) return pin->span;
  }
  const Pin *pin = pins_find(grouping->pins, first);
  return pin ? pin->span : first->span;
}

static void accept(Grouping *grouping, Group *group) {
  for (int i = 0; i < group->locals.count; i++) group->locals.items[i]->is_local = true;
  for (int i = 0; i < group->tasks.count; i++) {
    Pin *pin = pins_find(grouping->pins, group->tasks.items[i]);
    if (pin && !grouping->is_helper) pin->is_honoured = true;
  }
}

static const char *ask(const Offer *offer, Skeleton skeleton, Group *group) {
  *group = (Group){.skeleton = skeleton};
  knobs_set(offer->plan->arena, &group->chosen, KNOB_SKELETON, NULL, skeleton);
  offer->grouping->taken = 0;
  const char *reason = PLANNERS[skeleton](offer, group);
  return reason ? reason : find_ignored_pin(offer->plan, group);
}

static Pin *launch_pin(const Grouping *grouping, const Task *task) {
  Pin *pin = task->effect && !grouping->is_helper ? pins_find(grouping->pins, task) : NULL;
  for (int knob = 0; pin && knob < KNOB_COUNT; knob++)
    if (knob_shapes_launch(knob) && knobs_has(&pin->knobs, knob)) return pin;
  return NULL;
}

// The first of the group's tasks whose schedule names another skeleton, or else the first that has
// a schedule at all. Returns their count if none has.
static int find_pinned(const Offer *offer, const Group *group) {
  int first = group->tasks.count;
  for (int i = 0; i < group->tasks.count; i++) {
    const Pin *pin = launch_pin(offer->grouping, offer->tasks[i]);
    if (pin && i < first) first = i;
    if (pin && knobs_get(&pin->knobs, KNOB_SKELETON, NULL, group->skeleton) != (int)group->skeleton)
      return i;
  }
  return first;
}

// A schedule for a later statement must not leave the reductions before it to a thread each, so
// they are offered again without it.
static const char *ask_without_pinned(const Offer *offer, Group *group, const char *reason) {
  Offer before = *offer;
  before.count = find_pinned(offer, group);
  if (!before.count || before.count == group->tasks.count) return reason;
  Pin *pin = launch_pin(offer->grouping, offer->tasks[before.count]);
  if (offer->grouping->taken && !pin->fused_refusal) pin->fused_refusal = reason;
  if (ask(&before, group->skeleton, group)) return reason;
  group_remark(offer->plan, group, "Fusion stopped before %s, because of its schedule: %s.",
               pin->target, reason);
  return NULL;
}

// Attention that `stream` refuses comes apart, and its last statement is then offered alone. If
// that one names the skeleton, this is the reason to report.
static void note_stream_refusal(Grouping *grouping, const Group *group, const char *reason) {
  for (int i = 0; grouping->taken && i < group->tasks.count; i++) {
    Pin *pin = launch_pin(grouping, group->tasks.items[i]);
    if (pin && knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) == SKELETON_STREAM)
      pin->fused_refusal = reason;
  }
}

static Group *offer_around(const Offer *offer, Refusal *refusal) {
  Grouping *grouping = offer->grouping;
  Plan *plan = offer->plan;
  const Pin *pin = offer->tasks[0]->effect ? pins_find(grouping->pins, offer->tasks[0]) : NULL;
  int named = pin ? knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) : -1;
  const char *refusals[SKELETON_COUNT] = {NULL};
  for (int skeleton = 0; skeleton < SKELETON_COUNT; skeleton++) {
    Group *group = NEW(plan->arena, Group);
    const char *reason = ask(offer, skeleton, group);
    if (reason && skeleton == SKELETON_REDUCE) reason = ask_without_pinned(offer, group, reason);
    if (reason && skeleton == SKELETON_STREAM) note_stream_refusal(grouping, group, reason);
    if (!reason) {
      for (int i = 0; i < skeleton; i++) group->refusals[i] = refusals[i];
      accept(grouping, group);
      return group;
    }
    refusals[skeleton] = reason;
    if (!refusal->reason && (grouping->taken || skeleton == named || skeleton == SKELETON_MAP))
      *refusal = (Refusal){reason, first_pinned_span(grouping, group, offer->tasks[0])};
    // The later skeletons would sum every prefix afresh, which only naming one may ask for.
    if (skeleton == SKELETON_SCAN && grouping->taken && launch_pin(grouping, offer->tasks[0]))
      break;
  }
  if (pin && pin->fused_refusal) refusal->reason = pin->fused_refusal;
  return NULL;
}

Group *offer_plan_helper(const Offer *offer, Task *task) {
  Grouping grouping = *offer->grouping;
  grouping.is_helper = true;
  Refusal refusal = {0};
  Group *group = offer_around(&(Offer){offer->plan, &task, 1, &grouping}, &refusal);
  assert(group && "with no pins, map takes anything");
  return group;
}

static bool group_block(Grouping *grouping, const TaskList *tasks, GroupList *groups) {
  Plan *plan = grouping->plan;
  for (int at = 0; at < tasks->count;) {
    const Task *first = tasks->items[at];
    int count = plan->switched_off & SWITCH_OFF_FUSION ? 1 : tasks->count - at;
    Refusal refusal = {0};
    Group *group = offer_around(&(Offer){plan, tasks->items + at, count, grouping}, &refusal);
    at += group ? grouping->taken : 1;
    if (!group && first->effect) {
      diagnostics_error(grouping->pins->diagnostics, refusal.span,
                        "this schedule cannot be honoured: %s", refusal.reason);
      return false;
    }
    if (!group) {
      group = NEW(plan->arena, Group);
      group->loop = first;
      group_remark(plan, group, "The loop over %s runs on the host: %s.", first->name,
                   refusal.reason);
      if (!group_block(grouping, &first->body, &group->body)) return false;
    }
    LIST_PUSH(plan->arena, groups, group);
  }
  return true;
}

bool group_tasks(Plan *plan, Pins *pins, const TaskList *tasks) {
  Grouping grouping = {plan, pins, NEW_ARRAY(plan->arena, int, plan->tensors.count),
                       plan->tensors.count, .tensors = {.arena = plan->arena}};
  count_all_touches(&grouping, tasks);
  return group_block(&grouping, tasks, &plan->groups) && pins_check_honoured(plan->arena, pins);
}
