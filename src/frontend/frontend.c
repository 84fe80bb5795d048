// Checks the declarations of a source and its imports in order, and lists the kernels that can be
// run, each with its schedule.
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

// The schedules among some declarations, by their kernels' names.
static Table index_schedules(Diagnostics *diagnostics, const Declaration *const *declarations,
                             int count) {
  Table table = {.arena = diagnostics->arena};
  for (int i = 0; i < count; i++) {
    const Declaration *declaration = declarations[i];
    if (declaration->kind != DECLARATION_SCHEDULE) continue;
    const Declaration *first = table_get_name(&table, declaration->name.text);
    if (first)
      report_duplicate(diagnostics, declaration, first);
    else
      table_put_name(&table, declaration->name.text, declaration);
  }
  return table;
}

// ---- Names ----

static Table *table_for(File *file, const Declaration *declaration) {
  return declaration->kind == DECLARATION_KERNEL ? &file->kernels : &file->callables;
}

static void define_callable(Checker *checker, const Callable *callable) {
  const Declaration *declaration = callable->declaration;
  Table *table = table_for(checker->scope.file, declaration);
  const Callable *first = table_get_name(table, declaration->name.text);
  if (first)
    report_duplicate(checker->diagnostics, declaration, first->declaration);
  else
    table_put_name(table, declaration->name.text, callable);
}

static void report_clash(Checker *checker, const Declaration *import, const Declaration *second,
                         const Declaration *first) {
  diagnostics_error(checker->diagnostics, import->name.span,
                    "this brings in '%s', which is defined already", second->name.text);
  diagnostics_note(checker->diagnostics, first->name.span, "the first is here");
  diagnostics_note(checker->diagnostics, second->name.span, "the second is here");
  diagnostics_help(checker->diagnostics, "rename one of them");
}

// Only what the file itself defines, and not what it imports in turn.
static void check_import(Checker *checker, const Declaration *import) {
  File *imported = table_get_pointer(&checker->scope.file->imports, import);
  checker_charge(checker, import->name.span, imported->end - imported->first);
  for (int i = imported->first; i < imported->end && !checker_has_stopped(checker); i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    if (declaration->kind != DECLARATION_FUNCTION && declaration->kind != DECLARATION_KERNEL)
      continue;
    const char *name = declaration->name.text;
    const Callable *theirs = table_get_name(table_for(imported, declaration), name);
    Table *table = table_for(checker->scope.file, declaration);
    const Callable *first = table_get_name(table, name);
    if (theirs->declaration != declaration) continue; // Its own file has reported that.
    if (first && first->declaration != declaration)
      report_clash(checker, import, declaration, first->declaration);
    if (first) continue;
    Callable *ours = arena_copy(checker->arena, theirs, 1, sizeof *theirs);
    ours->since = checker->scope.horizon;
    table_put_name(table, name, ours);
  }
}

// ---- Declarations ----

static void check_file_table(Checker *checker, const Declaration *declaration) {
  Scope outer = scope_enter_frame(checker, checker->scope.horizon);
  ConstantTable *table = check_table(checker, declaration->name, declaration->value);
  scope_leave_frame(checker, outer);
  table_bind(scope_define_in_file(checker, declaration->name), table);
}

static void check_file_constant(Checker *checker, const Declaration *declaration) {
  if (declaration->value->kind == NODE_TABLE) {
    check_file_table(checker, declaration);
    return;
  }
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

static Callable *create_callable(Checker *checker, const Declaration *declaration) {
  Callable *callable = NEW(checker->arena, Callable);
  int order = checker->scope.horizon;
  *callable = (Callable){.declaration = declaration, .order = order, .since = order};
  return callable;
}

static void check_callable(Checker *checker, const Declaration *declaration) {
  Callable *callable = create_callable(checker, declaration);
  if (declaration->kind == DECLARATION_FUNCTION) {
    check_function(checker, declaration, callable);
  } else {
    callable->is_broken = !check_type_name(checker, declaration->aliased, &callable->type);
    if (!definitions_apply_to_type(checker, declaration->name, &callable->type))
      callable->aliased = scope_find_alias(checker, declaration->aliased.text);
  }
  define_callable(checker, callable);
}

static void add_kernel(Checker *checker, const Declaration *declaration, const Table *schedules) {
  const Declaration *block = table_get_name(schedules, declaration->name.text);
  Callable *callable = create_callable(checker, declaration);
  Callee *kernel = callable->kernel = NEW(checker->arena, Callee);
  *kernel = (Callee){declaration, callable->order,
                     .schedule = block ? block->schedule : NEW(checker->arena, Schedule),
                     .instances.arena = checker->arena};
  kernel->program = check_kernel(checker, kernel);
  define_callable(checker, callable);
}

static void require_kernel(Checker *checker, Name name) {
  const File *file = checker->scope.file;
  const Callable *known = table_get_name(&file->kernels, name.text);
  if (known && known->order >= file->first) return;
  diagnostics_error(checker->diagnostics, name.span, "there is no kernel '%s' to schedule",
                    name.text);
  if (known) {
    diagnostics_help(checker->diagnostics,
                     "it is imported; the caller's schedule reaches into a call, as in '%s.P: ...'",
                     name.text);
    return;
  }
  NameList names = {0};
  for (int i = file->first; i < file->end; i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    if (declaration->kind == DECLARATION_KERNEL)
      LIST_PUSH(checker->arena, &names, declaration->name.text);
  }
  if (!suggest_among(checker->diagnostics, name.text, &names) && names.count == 1)
    diagnostics_help(checker->diagnostics, "the file's kernel is '%s'", names.items[0]);
}

static void check_file(Checker *checker, File *file) {
  const Declaration **all = checker->files.declarations.items;
  Table schedules =
      index_schedules(checker->diagnostics, all + file->first, file->end - file->first);
  checker->scope.file = file;
  for (int i = file->first; i < file->end && !checker_has_stopped(checker); i++) {
    checker->scope.horizon = i;
    switch (all[i]->kind) {
    case DECLARATION_CONST: check_file_constant(checker, all[i]); break;
    case DECLARATION_TYPE:
    case DECLARATION_FUNCTION: check_callable(checker, all[i]); break;
    case DECLARATION_KERNEL: add_kernel(checker, all[i], &schedules); break;
    case DECLARATION_IMPORT: check_import(checker, all[i]); break;
    case DECLARATION_SCHEDULE: break; // It may stand before its kernel.
    }
  }
  for (int i = file->first; i < file->end && !checker_has_stopped(checker); i++)
    if (all[i]->kind == DECLARATION_SCHEDULE) require_kernel(checker, all[i]->name);
}

// ---- The whole ----

static void list_kernels(const Checker *checker, int first, int end, CheckedFile *file) {
  const File *root = checker->files.root;
  for (int i = first; i < end; i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    const Callable *callable = table_get_name(&root->kernels, declaration->name.text);
    if (!callable || callable->declaration != declaration) continue;
    const Callee *kernel = callable->kernel;
    LIST_PUSH(checker->arena, &file->kernels,
              (CheckedKernel){kernel->program, kernel->schedule, i < root->first,
                              .is_called = kernel->is_called});
  }
}

static void mark_defaults(CheckedFile *file) {
  int uncalled = 0;
  for (int i = 0; i < file->kernels.count; i++) uncalled += !file->kernels.items[i].is_called;
  for (int i = 0; i < file->kernels.count; i++)
    file->kernels.items[i].is_default = uncalled > 1 || !file->kernels.items[i].is_called;
}

static void describe(const Checker *checker, CheckedFile *file) {
  const File *root = checker->files.root;
  list_kernels(checker, root->first, root->end, file);
  mark_defaults(file);
  list_kernels(checker, 0, root->first, file);
  if (file->kernels.count > 0) return;
  diagnostics_error(checker->diagnostics, (Span){root->source, 0, 0},
                    "there is no kernel in this file");
  diagnostics_help(checker->diagnostics,
                   "write one, as in 'kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }'");
}

FrontendStatus frontend_check(Arena *arena, const Source *source, const Definition *definitions,
                              int definition_count, Diagnostics *diagnostics, CheckedFile *file) {
  *file = (CheckedFile){0};
  int earlier_errors = diagnostics->error_count;
  Files files;
  if (!files_load(arena, source, diagnostics, &files)) return FRONTEND_BAD_SOURCE;
  file->imports = files.imports;
  Checker checker = checker_create(arena, diagnostics, files);
  checker.earlier_errors = earlier_errors;
  definitions_load(&checker, definitions, definition_count);
  for (int i = 0; i < files.owners.count; i = files.owners.items[i]->end)
    check_file(&checker, files.owners.items[i]);
  if (diagnostics->error_count == earlier_errors) describe(&checker, file);
  if (diagnostics->error_count == earlier_errors) definitions_apply_to_kernels(&checker, file);
  if (diagnostics->error_count == earlier_errors)
    definitions_report_unused(&checker, definitions, definition_count, file);
  if (checker.has_bad_definition) return FRONTEND_BAD_DEFINITION;
  return diagnostics->error_count > earlier_errors ? FRONTEND_BAD_SOURCE : FRONTEND_OK;
}

const Schedule *frontend_parse_schedule(Arena *arena, const Source *source, const char *kernel_name,
                                        Diagnostics *diagnostics) {
  DeclarationList blocks = {0};
  int earlier_errors = diagnostics->error_count;
  if (!syntax_parse(arena, source, PARSE_SCHEDULE, diagnostics, &blocks)) return NULL;
  assert(blocks.count > 0);
  const Declaration *first = blocks.items[0];
  if (!first->name.text) return first->schedule;
  Table schedules = index_schedules(diagnostics, blocks.items, blocks.count);
  const Declaration *block = table_get_name(&schedules, kernel_name);
  if (!block)
    diagnostics_error(diagnostics, first->name.span,
                      "this schedule is for '%s', and there is none for '%s'", first->name.text,
                      kernel_name);
  return block && diagnostics->error_count == earlier_errors ? block->schedule : NULL;
}
