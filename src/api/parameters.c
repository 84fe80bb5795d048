// The functions that look at a kernel. Their answers are made when it is compiled, so that they
// need no memory and no lock.
#include "api/parameters.h"

#include <assert.h>

static_assert(HIER_MAX_RANK == MAX_RANK, "the header states the highest rank");
static_assert(HIER_BOOL == TYPE_BOOL + 1 && HIER_F64 == TYPE_F64 + 1 &&
                  (int)HIER_F8E5M2 == TYPE_COUNT,
              "hier_type follows Type");

void parameters_print_type(const Array *array, Text *out) {
  text_printf(out, "%s[", type_name(array->type));
  for (int axis = 0; axis < array->rank; axis++) {
    if (axis) text_add(out, ", ");
    expr_print(array->dims[axis], out);
  }
  text_add(out, "]");
}

static hier_parameter describe_array(Arena *arena, const Array *array) {
  static const hier_role roles[] = {
      [ARRAY_INPUT] = HIER_INPUT, [ARRAY_INOUT] = HIER_INOUT, [ARRAY_OUTPUT] = HIER_OUTPUT};
  Text declaration = {.arena = arena};
  parameters_print_type(array, &declaration);
  return (hier_parameter){.name = array->name,
                          .declaration = text_string(&declaration),
                          .role = roles[array->role],
                          .type = handle_public_type(array->type),
                          .rank = array->rank,
                          .type_name = array->type_name,
                          .gradient_of = array->gradient_of,
                          .is_saved = array->is_saved};
}

static hier_parameter describe_var(Arena *arena, const Var *var) {
  Text declaration = {.arena = arena};
  text_add(&declaration, type_name(var->type));
  if (var->is_fixed) {
    text_printf(&declaration, " = %lld", (long long)var->fixed);
  } else if (var->default_value) {
    text_add(&declaration, " = ");
    expr_print(var->default_value, &declaration);
  }
  return (hier_parameter){.name = var->name,
                          .declaration = text_string(&declaration),
                          .role = var->kind == VAR_SIZE ? HIER_SIZE : HIER_SCALAR,
                          .type = handle_public_type(var->type),
                          .has_value = var->is_fixed || var->default_value};
}

void parameters_describe(hier_kernel *kernel) {
  if (kernel->units.count > 1) return;
  Arena *arena = &kernel->arena;
  const Program *program = kernel->units.items[0].program;
  for (int i = 0; i < program->signature_array_count; i++)
    LIST_PUSH(arena, &kernel->parameters, describe_array(arena, program->arrays.items[i]));
  for (int i = 0; i < program->scalars.count; i++)
    LIST_PUSH(arena, &kernel->parameters, describe_var(arena, program->scalars.items[i]));
  for (int i = 0; i < program->sizes.count; i++)
    LIST_PUSH(arena, &kernel->parameters, describe_var(arena, program->sizes.items[i]));
}

size_t hier_parameter_count(const hier_kernel *kernel) {
  return kernel ? (size_t)kernel->parameters.count : 0;
}

hier_status hier_get_parameter(const hier_kernel *kernel, size_t index, hier_parameter *parameter) {
  const Unit *unit = NULL;
  REQUIRE(parameter);
  TRY(handle_unit(kernel, &unit));
  if (index >= hier_parameter_count(kernel))
    return FAIL(HIER_ERROR_USAGE, "'%s' has %d parameters, so none has the index %zu",
                unit->program->name, kernel->parameters.count, index);
  return handle_write_struct(parameter, &kernel->parameters.items[index], sizeof *parameter,
                             "hier_parameter");
}

const char *hier_name(const hier_kernel *kernel) {
  return kernel && kernel->units.count == 1 ? kernel->units.items[0].program->name : NULL;
}

const char *hier_source_kernel(const hier_kernel *kernel, size_t index) {
  return kernel && index < (size_t)kernel->names.count ? kernel->names.items[index] : NULL;
}

const char *hier_source_import(const hier_kernel *kernel, size_t index) {
  return kernel && index < (size_t)kernel->imports.count ? kernel->imports.items[index]->name
                                                         : NULL;
}

static bool is_type(hier_type type) { return type >= HIER_BOOL && type <= HIER_F8E5M2; }

const char *hier_type_name(hier_type type) {
  return is_type(type) ? type_name((Type)(type - 1)) : NULL;
}

size_t hier_type_bytes(hier_type type) {
  return is_type(type) ? (size_t)type_bytes((Type)(type - 1)) : 0;
}
