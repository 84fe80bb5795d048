// The plan as text, for people who work on the compiler.
#include "plan/schedule/pins.h"

static void print_condition(const Condition *condition, Text *out) {
  text_printf(out, "  %s %s", condition->is_required ? "require" : "observe",
              condition->holds ? "" : "not ");
  const char *value = poly_text(condition->value);
  if (condition->kind == CONDITION_MULTIPLE) {
    text_printf(out, "%s %% %lld == 0\n", value, (long long)condition->divisor);
    return;
  }
  if (condition->low > INT64_MIN) text_printf(out, "%lld <= ", (long long)condition->low);
  text_add(out, value);
  if (condition->high < INT64_MAX) text_printf(out, " <= %lld", (long long)condition->high);
  text_add(out, "\n");
}

static void print_tensor(const Tensor *tensor, Text *out) {
  text_printf(out, "  %s: %s[", tensor->name, type_name(tensor->type));
  for (int d = 0; d < tensor->rank; d++)
    text_printf(out, "%s%s", d ? ", " : "", poly_text(tensor->dims[d]));
  if (tensor->is_local)
    text_add(out, "] in registers\n");
  else
    text_printf(out, "] in scratch at %s\n", poly_text(tensor->scratch_offset));
}

static void print_groups(const GroupList *groups, int indent, Text *out) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    print_groups(&group->before, indent, out);
    text_printf(out, "%*s", indent, "");
    if (group->loop)
      text_printf(out, "for %s in %s..%s", group->loop->name, poly_text(group->loop->start),
                  poly_text(group->loop->end));
    for (int knob = 0; !group->loop && knob < KNOB_COUNT; knob++)
      if (knobs_has(&group->chosen, knob))
        text_printf(out, "%s%s", knob ? " " : "", knob_text(out->arena, &group->chosen, knob));
    text_add(out, "\n");
    for (int n = 0; n < group->remarks.count; n++)
      text_printf(out, "%*s# %s\n", indent + 2, "", group->remarks.items[n]);
    for (int n = 0; n < group->tasks.count; n++) task_print(group->tasks.items[n], indent + 2, out);
    print_groups(&group->body, indent + 2, out);
    print_groups(&group->after, indent, out);
  }
}

void plan_print(const Plan *plan, Text *out) {
  text_printf(out, "plan %s for sm_%d\n", plan->program->name, plan->target.sm);
  for (int i = 0; i < plan->class.conditions.count; i++)
    print_condition(&plan->class.conditions.items[i], out);
  for (int i = 0; i < plan->tensors.count; i++)
    if (plan->tensors.items[i]->is_local || plan->tensors.items[i]->scratch_offset)
      print_tensor(plan->tensors.items[i], out);
  for (int i = 0; i < plan->placements.count; i++) {
    Placement placement = plan->placements.items[i];
    text_printf(out, "  # %s@%d is %s: %s.\n", placement.name, placement.ordinal,
                placement.is_inlined ? "inlined" : "not inlined", placement.reason);
  }
  for (int i = 0; i < plan->rewrites.count; i++)
    text_printf(out, "  # %s\n", plan->rewrites.items[i]);
  print_groups(&plan->groups, 2, out);
}
