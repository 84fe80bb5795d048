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
  Checker checker = checker_create(arena, &unheard, (DeclarationList){0});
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
  if (!given || given->is_number != is_number) return NULL;
  given->is_used = true;
  return given;
}

void definitions_apply_to_type(Checker *checker, Name name, Type *type) {
  Given *given = take(checker, name.text, false);
  if (given && !type_from_name(given->definition->value, type))
    refuse(checker, given, "it is a type, such as f32, bf16 or i32");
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

void definitions_apply_to_var(Checker *checker, Var *var) {
  Given *given = take(checker, var->name, true);
  const char *kernel = given ? given->definition->kernel : NULL;
  if (!given || (kernel && !text_equal(kernel, checker->program->name))) return;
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

// ---- Definitions that nothing took ----

typedef struct {
  NameList names;
  Table kinds; // by name: what its value must be
} Definable;

static void add_definable(Arena *arena, Definable *definable, const char *name, const char *kind) {
  LIST_PUSH(arena, &definable->names, name);
  table_put_name(&definable->kinds, name, kind);
}

static Definable find_definable(Checker *checker, const CheckedFile *file) {
  Arena *arena = checker->arena;
  Definable definable = {.kinds.arena = arena};
  for (int i = 0; i < checker->declarations.count; i++) {
    const Declaration *declaration = checker->declarations.items[i];
    if (declaration->kind == DECLARATION_CONST)
      add_definable(arena, &definable, declaration->name.text, "it is a number, or true or false");
    if (declaration->kind == DECLARATION_TYPE)
      add_definable(arena, &definable, declaration->name.text,
                    "it is a type, such as f32, bf16 or i32");
  }
  for (int k = 0; k < file->kernels.count; k++) {
    const VarList *vars = &file->kernels.items[k].program->vars;
    for (int i = 0; i < vars->count; i++) {
      const Var *var = vars->items[i];
      if (var->kind == VAR_SIZE || var->kind == VAR_SCALAR)
        add_definable(arena, &definable, var->name, describe_range(arena, var));
    }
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
    Definable definable = find_definable(checker, file);
    const char *kind = table_get_name(&definable.kinds, definitions[i].name);
    if (kind)
      refuse(checker, given, kind);
    else
      report_unknown(checker, definitions[i].name, &definable.names);
  }
}
