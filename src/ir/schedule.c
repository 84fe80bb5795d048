// Enumerates a schedule's combinations, and prints it.
#include "ir/schedule.h"

#include <inttypes.h>

int64_t schedule_combination_count(const Schedule *schedule) {
  int64_t count = 1;
  for (int l = 0; l < schedule->lines.count; l++) {
    const ScheduleLine *line = &schedule->lines.items[l];
    for (int d = 0; d < line->directives.count; d++) {
      const ScheduleDirective *directive = &line->directives.items[d];
      for (int s = 0; s < directive->settings.count; s++) {
        int64_t choices = directive->settings.items[s].alternatives.count;
        if (__builtin_mul_overflow(count, choices, &count)) return INT64_MAX;
      }
    }
  }
  return count;
}

// Gives a list its own copy of its items.
#define UNSHARE(arena, list)                                                                       \
  ((list)->items = arena_copy(arena, (list)->items, (size_t)(list)->count, sizeof *(list)->items), \
   (list)->capacity = (list)->count)

// Each setting takes one digit of `number`, the last setting the lowest.
static void choose_settings(Arena *arena, ScheduleDirective *directive, int64_t *number) {
  UNSHARE(arena, &directive->settings);
  for (int s = directive->settings.count - 1; s >= 0; s--) {
    ScheduleSetting *setting = &directive->settings.items[s];
    setting->alternatives.items += *number % setting->alternatives.count;
    *number /= setting->alternatives.count;
    setting->alternatives.count = setting->alternatives.capacity = 1;
  }
}

const Schedule *schedule_combination(Arena *arena, const Schedule *schedule, int64_t number) {
  Schedule *chosen = arena_copy(arena, schedule, 1, sizeof *schedule);
  UNSHARE(arena, &chosen->lines);
  for (int l = chosen->lines.count - 1; l >= 0; l--) {
    ScheduleLine *line = &chosen->lines.items[l];
    UNSHARE(arena, &line->directives);
    for (int d = line->directives.count - 1; d >= 0; d--)
      choose_settings(arena, &line->directives.items[d], &number);
  }
  return chosen;
}

const Schedule *schedule_candidate(Arena *arena, const Schedule *schedule, int64_t number) {
  const Schedule *chosen = schedule_combination(arena, schedule, number);
  for (int l = 0; l < chosen->lines.count; l++) {
    Schedule alone = {.lines = {&schedule->lines.items[l], .count = 1}};
    chosen->lines.items[l].is_strict |= schedule_combination_count(&alone) > 1;
  }
  return chosen;
}

static void print_setting(const ScheduleSetting *setting, Text *out) {
  if (setting->key) text_printf(out, "%s=", setting->key);
  for (int i = 0; i < setting->alternatives.count; i++) {
    const ScheduleValue *value = &setting->alternatives.items[i];
    if (i > 0) text_add(out, "|");
    if (value->name)
      text_add(out, value->name);
    else
      text_printf(out, "%" PRId64, value->number);
  }
}

// `shared` and `shared()` mean the same. Only the two directives that never take a setting are
// written bare.
static void print_directive(const ScheduleDirective *directive, Text *out) {
  text_printf(out, " %s", directive->name);
  bool is_bare =
      text_equal(directive->name, "inline") || text_equal(directive->name, "materialize");
  if (is_bare && directive->settings.count == 0) return;
  text_add(out, "(");
  for (int i = 0; i < directive->settings.count; i++) {
    if (i > 0) text_add(out, ", ");
    print_setting(&directive->settings.items[i], out);
  }
  text_add(out, ")");
}

void schedule_print(const Schedule *schedule, const char *indent, const char *line_end, Text *out) {
  for (int l = 0; l < schedule->lines.count; l++) {
    const ScheduleLine *line = &schedule->lines.items[l];
    text_printf(out, "%s%s", indent, line->target);
    if (line->ordinal != 1) text_printf(out, "@%d", line->ordinal);
    text_add(out, ":");
    for (int d = 0; d < line->directives.count; d++)
      print_directive(&line->directives.items[d], out);
    text_add(out, line_end);
  }
}

void schedule_print_block(const Schedule *schedule, const char *kernel, Text *out) {
  text_printf(out, "schedule %s {\n", kernel);
  schedule_print(schedule, "  ", "\n", out);
  text_add(out, "}\n");
}
