// A schedule's pins filter the proposals: a group must do all that its tasks' lines ask.
#include "plan/choose/regions.h"

Pin *grouping_launch_pin(const Grouping *grouping, const Task *task) {
  Pin *pin = task->effect && grouping->heeds_pins ? pins_find(grouping->pins, task) : NULL;
  return pin && knobs_shape_launch(&pin->knobs) ? pin : NULL;
}

bool offer_is_pinned(const Offer *offer, const Task *task) {
  return grouping_launch_pin(offer->grouping, task);
}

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
  for (int i = 0; grouping->heeds_pins && i < group->tasks.count; i++) {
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

const char *group_find_ignored_pin(Plan *plan, const Group *group) {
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
