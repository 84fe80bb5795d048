// Reading a schedule by the table of knobs.
#include "plan/schedule/pins.h"

#include "plan/schedule/names.h"

bool knobs_shape_launch(const Knobs *knobs) {
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    if (knobs_has(knobs, (Knob)knob) && knob_shapes_launch((Knob)knob)) return true;
  return false;
}

bool knob_shapes_launch(Knob knob) {
  return knob != KNOB_INLINE && knob != KNOB_MATERIALIZE && knob != KNOB_STRIPS;
}

// ---- From directives to knobs ----

static const char *example(Arena *arena, const KnobInfo *info) {
  switch (info->form) {
  case KNOB_FORM_FLAG: break;
  case KNOB_FORM_NUMBER: return text_format(arena, "%s(2)", info->name);
  case KNOB_FORM_WORD: return text_format(arena, "%s(%s)", info->name, info->words[0]);
  case KNOB_FORM_PER_INDEX: return text_format(arena, "%s(i=4, j=8)", info->name);
  case KNOB_FORM_PER_ARRAY: return text_format(arena, "%s(A=1)", info->name);
  case KNOB_FORM_INDEX_LIST: return text_format(arena, "%s(j, i)", info->name);
  case KNOB_FORM_ARRAY_LIST: return text_format(arena, "%s(A, B)", info->name);
  }
  return info->name;
}

static bool has_form(const ScheduleDirective *directive, KnobForm form) {
  bool is_keyed = form == KNOB_FORM_PER_INDEX || form == KNOB_FORM_PER_ARRAY;
  bool is_lone = form == KNOB_FORM_NUMBER || form == KNOB_FORM_WORD;
  bool is_numeric = is_keyed || form == KNOB_FORM_NUMBER;
  if (form == KNOB_FORM_FLAG) return !directive->settings.count;
  for (int i = 0; i < directive->settings.count; i++) {
    const ScheduleSetting *setting = &directive->settings.items[i];
    if ((setting->key != NULL) != is_keyed ||
        (setting->alternatives.items[0].name == NULL) != is_numeric)
      return false;
  }
  return !is_lone || directive->settings.count == 1;
}

static bool read_word(const KnobInfo *info, ScheduleValue value, Diagnostics *diagnostics,
                      int *number) {
  Names words = {0};
  for (*number = 0; info->words[*number]; ++*number) {
    if (text_equal(info->words[*number], value.name)) return true;
    LIST_PUSH(diagnostics->arena, &words, info->words[*number]);
  }
  diagnostics_error(diagnostics, value.span, "there is no %s '%s'", info->name, value.name);
  names_suggest(diagnostics, value.name, &words, "choices");
  return false;
}

static void read_setting(Pin *pin, Knob knob, const ScheduleSetting *setting,
                         Diagnostics *diagnostics) {
  Arena *arena = pin->name_spans.arena;
  const KnobInfo *info = knob_info(knob);
  ScheduleValue value = setting->alternatives.items[0];
  KnobEntry entry = {setting->key, 1};
  if (info->form == KNOB_FORM_WORD) {
    if (!read_word(info, value, diagnostics, &entry.value)) return;
  } else if (value.name) {
    entry.name = value.name;
  } else if (value.number < info->least || value.number > info->most) {
    diagnostics_error(diagnostics, value.span, "'%s' takes %d to %d, not %lld", info->name,
                      info->least, info->most, (long long)value.number);
    return;
  } else {
    entry.value = (int)value.number;
  }
  if (knobs_get(&pin->knobs, knob, entry.name, -1) >= 0) {
    diagnostics_error(diagnostics, setting->span, "'%s' is given twice%s%s", info->name,
                      entry.name ? " for " : "", entry.name ? entry.name : "");
    return;
  }
  if (entry.name) table_put_name(&pin->name_spans, entry.name, &setting->span);
  knobs_set(arena, &pin->knobs, knob, entry.name, entry.value);
}

static void read_directive(Pin *pin, const ScheduleDirective *directive, Diagnostics *diagnostics) {
  Names names = {0};
  Knob knob = knob_named(directive->name);
  if (knob == KNOB_COUNT) {
    for (int i = 0; i < KNOB_COUNT; i++) LIST_PUSH(diagnostics->arena, &names, knob_info(i)->name);
    diagnostics_error(diagnostics, directive->span, "there is no directive '%s'", directive->name);
    names_suggest(diagnostics, directive->name, &names, "directives");
  } else if (!has_form(directive, knob_info(knob)->form)) {
    diagnostics_error(diagnostics, directive->span, "'%s' is written like %s", directive->name,
                      example(diagnostics->arena, knob_info(knob)));
  } else {
    pin->knobs.settings[knob].is_set = true;
    pin->knobs.settings[knob].span = directive->span;
    for (int i = 0; i < directive->settings.count; i++)
      read_setting(pin, knob, &directive->settings.items[i], diagnostics);
  }
}

static Pin *find_pin(const Pins *pins, const char *target, int ordinal) {
  const Table *by_ordinal = table_get_name(&pins->by_target, target);
  return by_ordinal ? table_get(by_ordinal, &ordinal, sizeof ordinal) : NULL;
}

static Pin *add_pin(Arena *arena, Pins *pins, const ScheduleLine *line) {
  Pin *pin = NEW(arena, Pin);
  *pin = (Pin){line->target, line->ordinal, line->span, .name_spans = {.arena = arena}};
  LIST_PUSH(arena, &pins->list, pin);
  Table *by_ordinal = table_get_name(&pins->by_target, pin->target);
  if (!by_ordinal) {
    by_ordinal = NEW(arena, Table);
    by_ordinal->arena = arena;
    table_put_name(&pins->by_target, pin->target, by_ordinal);
  }
  table_put(by_ordinal, &pin->ordinal, sizeof pin->ordinal, pin);
  return pin;
}

Pin *pins_find(const Pins *pins, const Task *task) {
  return find_pin(pins, task->name, task->ordinal);
}

static void check_inline_alone(const Pin *pin, Diagnostics *diagnostics) {
  for (int knob = 0; knobs_has(&pin->knobs, KNOB_INLINE) && knob < KNOB_COUNT; knob++)
    if (knob != KNOB_INLINE && knobs_has(&pin->knobs, knob))
      diagnostics_error(diagnostics, pin->knobs.settings[knob].span,
                        "'%s' is inlined, so '%s' cannot apply to it", pin->target,
                        knob_info(knob)->name);
}

bool pins_read(Arena *arena, const Schedule *schedule, Pins *pins) {
  int errors = pins->diagnostics->error_count;
  for (int i = 0; i < schedule->lines.count; i++) {
    const ScheduleLine *line = &schedule->lines.items[i];
    Pin *pin = find_pin(pins, line->target, line->ordinal);
    if (!pin) pin = add_pin(arena, pins, line);
    for (int n = 0; n < line->directives.count; n++)
      read_directive(pin, &line->directives.items[n], pins->diagnostics);
  }
  for (int i = 0; i < pins->list.count; i++)
    check_inline_alone(pins->list.items[i], pins->diagnostics);
  return pins->diagnostics->error_count == errors;
}

// ---- From knobs to directives ----

ScheduleDirective knob_directive(Arena *arena, const Knobs *knobs, Knob knob) {
  const KnobInfo *info = knob_info(knob);
  ScheduleDirective directive = {.name = info->name};
  for (int i = 0; i < knobs->settings[knob].entries.count; i++) {
    KnobEntry entry = knobs->settings[knob].entries.items[i];
    ScheduleSetting setting = {0};
    ScheduleValue value = {.number = entry.value};
    if (info->form == KNOB_FORM_WORD)
      value.name = info->words[entry.value];
    else if (info->form == KNOB_FORM_INDEX_LIST || info->form == KNOB_FORM_ARRAY_LIST)
      value.name = entry.name;
    else
      setting.key = entry.name;
    LIST_PUSH(arena, &setting.alternatives, value);
    LIST_PUSH(arena, &directive.settings, setting);
  }
  return directive;
}

const char *knob_text(Arena *arena, const Knobs *knobs, Knob knob) {
  ScheduleDirective directive = knob_directive(arena, knobs, knob);
  Text text = {.arena = arena};
  text_printf(&text, "%s(", directive.name);
  for (int i = 0; i < directive.settings.count; i++) {
    ScheduleSetting setting = directive.settings.items[i];
    ScheduleValue value = setting.alternatives.items[0];
    text_printf(&text, "%s%s%s", i ? ", " : "", setting.key ? setting.key : "",
                setting.key ? "=" : "");
    text_add(&text, value.name ? value.name : text_format(arena, "%d", (int)value.number));
  }
  text_add(&text, ")");
  return text_string(&text);
}

// ---- Nothing is ignored ----

void pins_settle_inlining(Pins *pins, const Task *task, const char *reason) {
  Pin *pin = pins_find(pins, task);
  if (!pin || !knobs_has(&pin->knobs, KNOB_INLINE)) return;
  pin->is_honoured = !reason;
  pin->refusal = reason;
}

bool pins_check_honoured(Arena *arena, const Pins *pins) {
  int errors = pins->diagnostics->error_count;
  for (int i = 0; i < pins->list.count; i++) {
    const Pin *pin = pins->list.items[i];
    const char *label = task_label(arena, &(Task){.name = pin->target, .ordinal = pin->ordinal});
    if (pin->refusal)
      diagnostics_error(pins->diagnostics, pin->span, "'%s' cannot be %s: %s", label,
                        knobs_has(&pin->knobs, KNOB_STRIPS) ? "computed in strips" : "inlined",
                        pin->refusal);
    else if (!pin->is_honoured)
      diagnostics_error(
          pins->diagnostics, pin->span,
          "'%s' cannot be scheduled: no output depends on it, so it is never computed", label);
  }
  return pins->diagnostics->error_count == errors;
}
