// Checks a file's declarations in order, and pairs each kernel with its schedule.
#include "frontend/frontend.h"

#include <assert.h>

#include "frontend/checker.h"

static void report_duplicate(Diagnostics *diagnostics, const Declaration *second,
                             const Declaration *first) {
  const char *name = second->name.text;
  diagnostics_error(diagnostics, second->name.span,
                    second->kind == DECLARATION_SCHEDULE ? "'%s' has two schedules"
                                                         : "'%s' is defined twice",
                    name);
  diagnostics_note(diagnostics, first->name.span, "the first is here");
}

// The declarations of one kind, by name.
static Table index_declarations(Diagnostics *diagnostics, const DeclarationList *declarations,
                                DeclarationKind kind) {
  Table table = {.arena = diagnostics->arena};
  for (int i = 0; i < declarations->count; i++) {
    const Declaration *declaration = declarations->items[i];
    if (declaration->kind != kind) continue;
    const Declaration *first = table_get_name(&table, declaration->name.text);
    if (first)
      report_duplicate(diagnostics, declaration, first);
    else
      table_put_name(&table, declaration->name.text, declaration);
  }
  return table;
}

static void check_file_constant(Checker *checker, const Declaration *declaration) {
  Typed values[FLOAT_MODE_COUNT];
  Scope outer = scope_enter_frame(checker, checker->scope.horizon);
  check_constant(checker, declaration->value, values);
  scope_leave_frame(checker, outer);
  Binding *binding = scope_define_in_file(checker, declaration->name);
  for (int mode = 0; mode < FLOAT_MODE_COUNT; mode++) binding->constant.values[mode] = values[mode];
  if (typed_is_valid(values[0]) && !typed_is_constant(values[0]))
    binding->constant.to_expand = declaration->value;
  definitions_apply_to_const(checker, binding);
}

static void check_callable(Checker *checker, const Declaration *declaration) {
  Callable *callable = NEW(checker->arena, Callable);
  *callable = (Callable){.declaration = declaration, .order = checker->scope.horizon};
  if (declaration->kind == DECLARATION_FUNCTION) {
    check_function(checker, declaration, callable);
  } else {
    callable->is_broken = !check_type_name(checker, declaration->aliased, &callable->type);
    definitions_apply_to_type(checker, declaration->name, &callable->type);
  }
  const Callable *first = scope_find_callable(checker, declaration->name.text);
  if (first)
    report_duplicate(checker->diagnostics, declaration, first->declaration);
  else
    table_put_name(&checker->callables, declaration->name.text, callable);
}

static void require_kernel(Checker *checker, const Table *kernels, Name name) {
  if (table_get_name(kernels, name.text)) return;
  diagnostics_error(checker->diagnostics, name.span, "there is no kernel '%s' to schedule",
                    name.text);
  NameList names = {0};
  for (int i = 0; i < checker->declarations.count; i++)
    if (checker->declarations.items[i]->kind == DECLARATION_KERNEL)
      LIST_PUSH(checker->arena, &names, checker->declarations.items[i]->name.text);
  if (!suggest_among(checker->diagnostics, name.text, &names) && names.count == 1)
    diagnostics_help(checker->diagnostics, "the file's kernel is '%s'", names.items[0]);
}

static void add_kernel(Checker *checker, const Declaration *kernel, const Table *schedules,
                       CheckedFile *file) {
  const Declaration *block = table_get_name(schedules, kernel->name.text);
  CheckedKernel checked = {check_kernel(checker, kernel),
                           block ? block->schedule : NEW(checker->arena, Schedule)};
  LIST_PUSH(checker->arena, &file->kernels, checked);
}

static void check_declarations(Checker *checker, CheckedFile *file) {
  const DeclarationList *all = &checker->declarations;
  Table kernels = index_declarations(checker->diagnostics, all, DECLARATION_KERNEL);
  Table schedules = index_declarations(checker->diagnostics, all, DECLARATION_SCHEDULE);
  for (int i = 0; i < all->count && !checker_has_stopped(checker); i++) {
    const Declaration *declaration = all->items[i];
    checker->scope.horizon = i;
    switch (declaration->kind) {
    case DECLARATION_CONST: check_file_constant(checker, declaration); break;
    case DECLARATION_TYPE:
    case DECLARATION_FUNCTION: check_callable(checker, declaration); break;
    case DECLARATION_KERNEL: add_kernel(checker, declaration, &schedules, file); break;
    case DECLARATION_IMPORT:
      diagnostics_error(checker->diagnostics, declaration->name.span,
                        "files cannot be imported yet");
      break;
    case DECLARATION_SCHEDULE: require_kernel(checker, &kernels, declaration->name); break;
    }
  }
}

FrontendStatus frontend_check(Arena *arena, const Source *source, const Definition *definitions,
                              int definition_count, Diagnostics *diagnostics, CheckedFile *file) {
  *file = (CheckedFile){0};
  int earlier_errors = diagnostics->error_count;
  DeclarationList declarations = {0};
  if (!syntax_parse(arena, source, PARSE_FILE, diagnostics, &declarations))
    return FRONTEND_BAD_SOURCE;
  Checker checker = checker_create(arena, diagnostics, declarations);
  checker.earlier_errors = earlier_errors;
  LIST_PUSH(arena, checker.sources, source);
  definitions_load(&checker, definitions, definition_count);
  check_declarations(&checker, file);
  if (diagnostics->error_count == checker.earlier_errors && file->kernels.count == 0) {
    diagnostics_error(diagnostics, (Span){source, 0, 0}, "there is no kernel in this file");
    diagnostics_help(
        diagnostics,
        "write one, as in 'kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }'");
  }
  if (diagnostics->error_count == checker.earlier_errors)
    definitions_report_unused(&checker, definitions, definition_count, file);
  if (checker.has_bad_definition) return FRONTEND_BAD_DEFINITION;
  return diagnostics->error_count > checker.earlier_errors ? FRONTEND_BAD_SOURCE : FRONTEND_OK;
}

const Schedule *frontend_parse_schedule(Arena *arena, const Source *source, const char *kernel_name,
                                        Diagnostics *diagnostics) {
  DeclarationList blocks = {0};
  int earlier_errors = diagnostics->error_count;
  if (!syntax_parse(arena, source, PARSE_SCHEDULE, diagnostics, &blocks)) return NULL;
  assert(blocks.count > 0);
  const Declaration *first = blocks.items[0];
  if (!first->name.text) return first->schedule;
  Table schedules = index_declarations(diagnostics, &blocks, DECLARATION_SCHEDULE);
  const Declaration *block = table_get_name(&schedules, kernel_name);
  if (!block)
    diagnostics_error(diagnostics, first->name.span,
                      "this schedule is for '%s', and there is none for '%s'", first->name.text,
                      kernel_name);
  return block && diagnostics->error_count == earlier_errors ? block->schedule : NULL;
}
