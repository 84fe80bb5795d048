#include "plan/schedule/names.h"

#include <string.h>

#include "plan/analysis/box.h"

void names_suggest(Diagnostics *diagnostics, const char *name, const Names *names,
                   const char *plural) {
  enum { MOST_LISTED = 20 };
  const char *closest = spelling_closest(name, names->items, names->count);
  if (closest) {
    diagnostics_help(diagnostics, "did you mean '%s'?", closest);
    return;
  }
  Text list = {.arena = diagnostics->arena};
  Table listed = {.arena = diagnostics->arena};
  for (int i = 0; i < names->count && listed.count < MOST_LISTED; i++) {
    if (table_get_name(&listed, names->items[i])) continue;
    text_printf(&list, "%s%s", listed.count ? ", " : "", names->items[i]);
    table_put_name(&listed, names->items[i], names->items[i]);
  }
  if (listed.count) diagnostics_help(diagnostics, "the %s are %s", plural, text_string(&list));
}

// Whether `name` is one of `names`, or several joined by underscores as a merged axis is. With
// `allows_suffix`, one of them followed by anything will do, as a skeleton's own buffer is named.
static bool is_made_of(const char *name, const Names *names, bool allows_suffix, int parts) {
  // Attention with no index for its queries is given one, `j_row`, and so may be a lone vector.
  if (parts > 1 && text_equal(name, "row")) return true;
  for (int i = 0; parts <= 2 * MAX_RANK && i < names->count; i++) {
    size_t length = strlen(names->items[i]);
    if (strncmp(name, names->items[i], length) != 0) continue;
    if (!name[length]) return true;
    if (name[length] == '_' &&
        (allows_suffix || is_made_of(name + length + 1, names, false, parts + 1)))
      return true;
  }
  return false;
}

static bool has_name(const Names *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (text_equal(names->items[i], name)) return true;
  return false;
}

static void add_name(Arena *arena, Names *names, const char *name) {
  if (!has_name(names, name)) LIST_PUSH(arena, names, name);
}

static Names array_names(Arena *arena, const Program *program) {
  Names names = {0};
  for (int i = 0; i < program->arrays.count; i++)
    LIST_PUSH(arena, &names, program->arrays.items[i]->name);
  return names;
}

// Beside the user's `Y` and `Y_total`, `Y_totl` is a slip, though the compiler could have made it.
static Author author_of_array(const Names *arrays, const char *name) {
  if (has_name(arrays, name)) return AUTHOR_USER;
  if (!is_made_of(name, arrays, true, 1)) return AUTHOR_NOBODY;
  const char *meant = spelling_closest(name, arrays->items, arrays->count);
  size_t stem = (size_t)(strrchr(name, '_') + 1 - name);
  return meant && strncmp(meant, name, stem) == 0 ? AUTHOR_NOBODY : AUTHOR_COMPILER;
}

// ---- What a plan has ----

static void add_index_names(Arena *arena, Names *names, const Task *task) {
  for (int i = 0; i < task->aliases.count; i++) add_name(arena, names, task->aliases.items[i].name);
}

// A line that names its skeleton describes a whole launch, whose axes may be named after any of the
// statements in it. Which those are is not known until grouping, and that refuses a wrong one.
static Names find_index_names(const Plan *plan, const Pin *pin, const Task *task) {
  Names names = {0};
  add_index_names(plan->arena, &names, task);
  for (int i = 0; knobs_has(&pin->knobs, KNOB_SKELETON) && i < plan->statements.count; i++)
    add_index_names(plan->arena, &names, plan->statements.items[i]);
  // At other sizes, other loops become indices.
  for (int i = 0; knobs_has(&pin->knobs, KNOB_SKELETON) && i < plan->program->vars.count; i++)
    if (plan->program->vars.items[i]->kind == VAR_LOOP)
      add_name(plan->arena, &names, plan->program->vars.items[i]->name);
  // At other sizes, other statements are inlined and have their indices numbered.
  for (int i = knobs_has(&pin->knobs, KNOB_SKELETON) ? names.count : 0; i > 0; i--)
    add_name(plan->arena, &names, text_format(plan->arena, "%s2", names.items[i - 1]));
  return names;
}

static void check_entries(const Plan *plan, const Pin *pin, const Task *task,
                          Diagnostics *diagnostics) {
  Names indices = find_index_names(plan, pin, task);
  Names arrays = {0};
  for (int i = 0; i < plan->tensors.count; i++)
    LIST_PUSH(plan->arena, &arrays, plan->tensors.items[i]->name);
  Table reported = {.arena = plan->arena};
  for (int knob = 0; knob < KNOB_COUNT; knob++) {
    bool is_array = knob_takes_arrays(knob);
    for (int i = 0; i < pin->knobs.settings[knob].entries.count; i++) {
      const char *name = pin->knobs.settings[knob].entries.items[i].name;
      if (!name || is_made_of(name, is_array ? &arrays : &indices, is_array, 1) ||
          table_get_name(&reported, name))
        continue;
      table_put_name(&reported, name, name);
      Span span = *(const Span *)table_get_name(&pin->name_spans, name);
      if (is_array)
        diagnostics_error(diagnostics, span, "the kernel has no array '%s'", name);
      else
        diagnostics_error(diagnostics, span, "the statement '%s' has no index '%s'",
                          task_label(plan->arena, task), name);
      names_suggest(diagnostics, name, is_array ? &arrays : &indices,
                    is_array ? "arrays" : "indices");
    }
  }
}

static void report_unknown_statement(const Plan *plan, const Pin *pin, Diagnostics *diagnostics) {
  const Task *last = table_get_name(&plan->ordinals, pin->target);
  if (last) {
    diagnostics_error(diagnostics, pin->span,
                      "there is no '%s@%d': the kernel stores to '%s' %d time%s", pin->target,
                      pin->ordinal, pin->target, last->ordinal, last->ordinal > 1 ? "s" : "");
    return;
  }
  Names names = {0};
  for (int i = 0; i < plan->statements.count; i++)
    if (!plan->statements.items[i]->is_generated)
      LIST_PUSH(plan->arena, &names, plan->statements.items[i]->name);
  diagnostics_error(diagnostics, pin->span, "no statement stores to '%s'", pin->target);
  names_suggest(diagnostics, pin->target, &names, "statements");
}

// Whether the line is for a statement that the compiler may make at other sizes, as `Y_before` is.
static bool may_be_made(const Plan *plan, const Pin *pin) {
  Names arrays = array_names(plan->arena, plan->program);
  return knobs_has(&pin->knobs, KNOB_SKELETON) && !table_get_name(&plan->ordinals, pin->target) &&
         author_of_array(&arrays, pin->target) == AUTHOR_COMPILER;
}

bool pins_check_names(const Plan *plan, const Pins *pins, bool sizes_are_made_up) {
  int errors = pins->diagnostics->error_count;
  Table first_tasks = {.arena = plan->arena};
  for (int i = plan->statements.count - 1; i >= 0; i--) {
    const Task *task = plan->statements.items[i];
    const Pin *pin = pins_find(pins, task);
    if (pin) table_put_pointer(&first_tasks, pin, task);
  }
  for (int i = 0; i < pins->list.count; i++) {
    const Pin *pin = pins->list.items[i];
    const Task *task = table_get_pointer(&first_tasks, pin);
    if (task)
      check_entries(plan, pin, task, pins->diagnostics);
    else if (!sizes_are_made_up || !may_be_made(plan, pin))
      report_unknown_statement(plan, pin, pins->diagnostics);
  }
  return pins->diagnostics->error_count == errors;
}

// ---- Who made a name ----

struct Vocabulary {
  Arena *arena;
  Table stores; // by an array's name: the last Store to it
  Names arrays, indices;
  Names parts; // of the compiler's indices: the user's, loops' counters, `k2` for each `k`, `dim0`
};

static void add_stores(Vocabulary *vocabulary, const StatementList *statements) {
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_FOR) add_stores(vocabulary, &statement->loop.body);
    if (statement->kind == STATEMENT_STORE)
      table_put_name(&vocabulary->stores, statement->store.target->name, &statement->store);
  }
}

const Vocabulary *vocabulary_create(Arena *arena, const Program *program) {
  enum { HIGHEST_NUMBER = 9 };
  Vocabulary *vocabulary = NEW(arena, Vocabulary);
  *vocabulary = (Vocabulary){arena, .stores = {.arena = arena}};
  add_stores(vocabulary, &program->body);
  vocabulary->arrays = array_names(arena, program);
  Names stems = {0};
  for (int i = 0; i < program->vars.count; i++) {
    const Var *var = program->vars.items[i];
    if (var->kind == VAR_INDEX) add_name(arena, &vocabulary->indices, var->name);
    if (var->kind == VAR_INDEX || var->kind == VAR_LOOP) add_name(arena, &stems, var->name);
  }
  for (int d = 0; d < MAX_RANK; d++) LIST_PUSH(arena, &vocabulary->parts, box_side_name(arena, d));
  LIST_PUSH(arena, &vocabulary->parts, "tile"); // of rows that share a matrix
  for (int i = 0; i < stems.count; i++) {
    LIST_PUSH(arena, &vocabulary->parts, stems.items[i]);
    for (int number = 2; number <= HIGHEST_NUMBER; number++)
      LIST_PUSH(arena, &vocabulary->parts, text_format(arena, "%s%d", stems.items[i], number));
  }
  return vocabulary;
}

static Author author_of_target(const Vocabulary *vocabulary, const ScheduleLine *line) {
  const Store *last = table_get_name(&vocabulary->stores, line->target);
  if (last) return line->ordinal <= last->ordinal ? AUTHOR_USER : AUTHOR_NOBODY;
  bool is_made = author_of_array(&vocabulary->arrays, line->target) == AUTHOR_COMPILER;
  return is_made ? AUTHOR_COMPILER : AUTHOR_NOBODY;
}

// The compiler's own statements may have indices of any name, so none of those is a mistake.
static Author author_of_index(const Vocabulary *vocabulary, const char *name, Author of_target) {
  if (has_name(&vocabulary->indices, name)) return AUTHOR_USER;
  if (is_made_of(name, &vocabulary->parts, false, 1)) return AUTHOR_COMPILER;
  if (of_target != AUTHOR_COMPILER) return AUTHOR_NOBODY;
  return strchr(name, '_') ? AUTHOR_COMPILER : AUTHOR_USER;
}

MentionList vocabulary_mentions(const Vocabulary *vocabulary, const ScheduleLine *line) {
  MentionList mentions = {0};
  Author of_target = author_of_target(vocabulary, line);
  LIST_PUSH(vocabulary->arena, &mentions, (Mention){MENTION_STATEMENT, line->target, of_target});
  for (int i = 0; i < line->directives.count; i++) {
    const ScheduleDirective *directive = &line->directives.items[i];
    Knob knob = knob_named(directive->name);
    for (int n = 0; n < directive->settings.count; n++) {
      const ScheduleSetting *setting = &directive->settings.items[n];
      const char *name = setting->key ? setting->key : setting->alternatives.items[0].name;
      if (knob_takes_indices(knob))
        LIST_PUSH(vocabulary->arena, &mentions,
                  (Mention){MENTION_INDEX, name, author_of_index(vocabulary, name, of_target)});
      else if (knob_takes_arrays(knob))
        LIST_PUSH(vocabulary->arena, &mentions,
                  (Mention){MENTION_ARRAY, name, author_of_array(&vocabulary->arrays, name)});
    }
  }
  return mentions;
}

bool vocabulary_finds_mistake(const Vocabulary *vocabulary, const ScheduleLine *line) {
  MentionList mentions = vocabulary_mentions(vocabulary, line);
  for (int i = 0; i < mentions.count; i++)
    if (mentions.items[i].author == AUTHOR_NOBODY) return true;
  return false;
}
