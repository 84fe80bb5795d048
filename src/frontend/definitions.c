// The caller's definitions, `-D name=value`. A value is a type's name, or an expression of literals
// in the language's own syntax, so `1 << 20` and `-inf` work.
#include <math.h>
#include <string.h>

#include "frontend/checker.h"
#include "ir/scalar.h"

typedef struct {
  const Definition *definition;
  bool is_used;
  bool is_number;
  Scalar number;
} Given;

static void refuse(Checker *checker, Given *given, const char *reason) {
  if (!checker->has_bad_definition)
    diagnostics_error(checker->diagnostics, (Span){0}, "'%s' cannot be defined as '%s': %s",
                      given->definition->name, given->definition->value, reason);
  checker->has_bad_definition = true;
}

// A checker of its own sees none of the file's names, and keeps its messages to itself.
static bool evaluate(Arena *arena, const char *text, Scalar *number) {
  Source source = {"", text, .length = strlen(text)};
  Diagnostics unheard = {.arena = arena};
  DeclarationList parsed = {0};
  if (!syntax_parse(arena, &source, PARSE_EXPRESSION, &unheard, &parsed)) return false;
  Checker checker = checker_create(arena, &unheard, (Files){.root = file_create(arena, &source)});
  checker.floats = FLOATS_OF_SIZE;
  Typed value = check_expression(&checker, parsed.items[0]->value);
  if (!typed_is_constant(value)) return false;
  *number = value.expr->constant;
  return true;
}

void definitions_load(Checker *checker, const Definition *definitions, int count) {
  for (int i = 0; i < count; i++) {
    Given *given = NEW(checker->arena, Given);
    given->definition = &definitions[i];
    given->is_number = evaluate(checker->arena, definitions[i].value, &given->number);
    table_put_name(&checker->definitions, definitions[i].name, given);
  }
}

// Types and values have separate names, so the value says which of the two is meant.
static Given *take(Checker *checker, const char *name, bool is_number) {
  Given *given = table_get_name(&checker->definitions, name);
  if (!given || given->is_number != is_number || checker->scope.file != checker->files.root)
    return NULL;
  given->is_used = true;
  return given;
}

bool definitions_apply_to_type(Checker *checker, Name name, Type *type) {
  Given *given = take(checker, name.text, false);
  if (given && !type_from_name(given->definition->value, type))
    refuse(checker, given, "it is a type, such as f32, bf16 or i32");
  return given != NULL;
}

// A constant keeps its type, so that the arithmetic around it stays the same. Only an integer gives
// way: to a number that it cannot hold, or to one that was cast, as `i64(5)` is.
static Typed overridden(Checker *checker, Span span, Typed declared, Scalar number) {
  Type type = typed_is_valid(declared) ? typed_type(declared) : number.type;
  bool was_cast =
      type_is_integer(number.type) && number.type != TYPE_I32 && scalar_fits(number, TYPE_I32);
  bool gives_way = type_is_integer(type) && (was_cast || !scalar_fits(number, type));
  Typed value = typed_constant(checker, span, gives_way ? number : scalar_cast(number, type));
  value.is_loose =
      typed_is_valid(value) && typed_type(value) == TYPE_F64 && (gives_way || declared.is_loose);
  return value;
}

void definitions_apply_to_const(Checker *checker, Binding *constant) {
  Given *given = take(checker, constant->name.text, true);
  if (!given) return;
  Typed *values = constant->constant.values;
  if (typed_is_valid(values[0]) && typed_type(values[0]) == TYPE_BOOL &&
      !scalar_fits(given->number, TYPE_BOOL)) {
    refuse(checker, given, "it is true or false");
    return;
  }
  constant->constant.to_expand = NULL;
  for (int mode = 0; mode < FLOAT_MODE_COUNT; mode++)
    values[mode] = overridden(checker, constant->name.span, values[mode], given->number);
}

static const char *describe_range(Arena *arena, const Var *var) {
  if (var->kind == VAR_SIZE) return "a size is a whole number, 0 or more";
  if (var->type == TYPE_BOOL) return "it is true or false";
  if (type_is_float(var->type)) return "it is a number";
  return text_format(arena, "it is %s, a whole number from %s to %s", type_name(var->type),
                     scalar_text(arena, type_lowest(var->type)),
                     scalar_text(arena, type_highest(var->type)));
}

// A name of a kernel that is not run is let pass, so that one list of definitions can serve
// several. Not so that of a callee, as it would seem to have an effect on the call.
static void apply_to_var(Checker *checker, const CheckedKernel *kernel, Var *var) {
  Given *given = table_get_name(&checker->definitions, var->name);
  if (!given || !given->is_number) return;
  bool is_run = kernel_is_run(kernel, given->definition->kernel);
  given->is_used |= is_run || !(kernel->is_called || kernel->is_imported);
  if (!is_run) return;
  Scalar value = scalar_cast(given->number, var->type);
  bool is_negative_size = var->kind == VAR_SIZE && value.i < 0;
  if (!type_is_float(var->type) && (is_negative_size || !scalar_fits(given->number, var->type))) {
    refuse(checker, given, describe_range(checker->arena, var));
  } else if (var->kind == VAR_SIZE) {
    var->is_fixed = true;
    var->fixed = value.i;
  } else {
    if (type_is_float(var->type) && isinf(value.f) && !isinf(scalar_to_double(given->number)))
      diagnostics_warning(checker->diagnostics, var->span,
                          "'%s' is defined as %s, which overflows %s to infinity", var->name,
                          given->definition->value, type_name(var->type));
    var->default_value = typed_constant(checker, var->span, value).expr;
  }
}

static bool is_parameter(const Var *var) {
  return var->kind == VAR_SIZE || var->kind == VAR_SCALAR;
}

void definitions_apply_to_kernels(Checker *checker, const CheckedFile *file) {
  for (int k = 0; k < file->kernels.count; k++) {
    const VarList *vars = &file->kernels.items[k].program->vars;
    for (int i = 0; i < vars->count; i++)
      if (is_parameter(vars->items[i]))
        apply_to_var(checker, &file->kernels.items[k], (Var *)vars->items[i]);
  }
}

// ---- Definitions that nothing took ----

typedef struct {
  NameList names;
  Table kinds; // by name: what its value must be
} Definable;

static void add_definable(Arena *arena, Definable *definable, const char *name, const char *kind) {
  LIST_PUSH(arena, &definable->names, name);
  table_put_name(&definable->kinds, name, kind);
}

static void add_declarations(Checker *checker, Definable *definable) {
  Arena *arena = checker->arena;
  for (int i = 0; i < checker->files.declarations.count; i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    const Source *source = declaration->name.span.source;
    const char *name = declaration->name.text;
    bool is_type = declaration->kind == DECLARATION_TYPE;
    if (!is_type && declaration->kind != DECLARATION_CONST) continue;
    if (source->is_imported)
      table_put_name(&definable->kinds, name,
                     text_format(arena,
                                 "it belongs to %s, and an imported file's constants and "
                                 "types stay its own",
                                 source->name));
    else if (!is_type && declaration->value->kind == NODE_TABLE)
      table_put_name(&definable->kinds, name, "it is a table, which only the file can set");
    else
      add_definable(arena, definable, name,
                    is_type ? "it is a type, such as f32, bf16 or i32"
                            : "it is a number, or true or false");
  }
}

static void add_parameters(Arena *arena, const CheckedKernel *kernel, bool is_run,
                           Definable *definable) {
  const VarList *vars = &kernel->program->vars;
  for (int i = 0; i < vars->count; i++) {
    const Var *var = vars->items[i];
    if (!is_parameter(var)) continue;
    if (is_run || !(kernel->is_called || kernel->is_imported))
      add_definable(arena, definable, var->name, describe_range(arena, var));
    else if (!table_get_name(&definable->kinds, var->name))
      table_put_name(&definable->kinds, var->name,
                     text_format(arena, "it belongs to '%s', which takes it from each call",
                                 kernel->program->name));
  }
}

static Definable find_definable(Checker *checker, const CheckedFile *file,
                                const Definition *definition) {
  Definable definable = {.kinds.arena = checker->arena};
  add_declarations(checker, &definable);
  for (int i = 0; i < file->kernels.count; i++) {
    const CheckedKernel *kernel = &file->kernels.items[i];
    add_parameters(checker->arena, kernel, kernel_is_run(kernel, definition->kernel), &definable);
  }
  return definable;
}

static void report_unknown(Checker *checker, const char *name, const NameList *names) {
  enum { MOST_LISTED = 12 };
  checker->has_bad_definition = true;
  diagnostics_error(checker->diagnostics, (Span){0},
                    "'%s' cannot be defined: it is not a size, a scalar parameter, or a const or "
                    "type at the top of the file",
                    name);
  if (suggest_among(checker->diagnostics, name, names) || names->count == 0) return;
  Text list = {.arena = checker->arena};
  for (int i = 0; i < names->count && i < MOST_LISTED; i++)
    text_printf(&list, "%s%s", i > 0 ? ", " : "", names->items[i]);
  diagnostics_help(checker->diagnostics, "these can be: %s%s", text_string(&list),
                   names->count > MOST_LISTED ? ", ..." : "");
}

void definitions_report_unused(Checker *checker, const Definition *definitions, int count,
                               const CheckedFile *file) {
  for (int i = 0; i < count && !checker_has_stopped(checker); i++) {
    Given *given = table_get_name(&checker->definitions, definitions[i].name);
    if (given->is_used) continue;
    given->is_used = true;
    Definable definable = find_definable(checker, file, &definitions[i]);
    const char *kind = table_get_name(&definable.kinds, definitions[i].name);
    if (kind)
      refuse(checker, given, kind);
    else
      report_unknown(checker, definitions[i].name, &definable.names);
  }
}
