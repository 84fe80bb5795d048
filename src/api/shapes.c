// hier_shape() and hier_size(): what some of a call's arguments say about the rest.
#include "api/sizes.h"

typedef struct {
  Arena arena;
  const hier_kernel *kernel;
  const hier_arg *args;
  size_t count;
  const char *name;
  int *rank;
  int64_t *answer;
} Question;

static hier_status bind_question(Question *question, Binding *binding) {
  const Unit *unit = NULL;
  TRY(handle_unit(question->kernel, &unit));
  TRY(binding_create(&question->arena, unit->program, question->args, question->count, binding));
  if (binding_find_array(unit->program, question->name) ||
      binding_find_var(unit->program, question->name))
    return HIER_OK;
  return binding_fail_unknown(binding, question->name);
}

static hier_status find_shape(void *context) {
  Question *question = context;
  Binding binding;
  TRY(bind_question(question, &binding));
  const Array *array = binding_find_array(binding.program, question->name);
  if (!array) return FAIL(HIER_ERROR_USAGE, "'%s' is not an array", question->name);
  if (question->rank) *question->rank = array->rank;
  return sizes_find_shape(&binding, array, question->answer);
}

static hier_status find_size(void *context) {
  Question *question = context;
  Binding binding;
  TRY(bind_question(question, &binding));
  const Var *var = binding_find_var(binding.program, question->name);
  if (!var || type_is_float(var->type))
    return FAIL(HIER_ERROR_USAGE, "'%s' is not a size", question->name);
  return sizes_find_value(&binding, var, question->answer);
}

static hier_status ask(hier_status (*find)(void *context), Question question) {
  hier_status status = failure_guard(&question.arena, find, &question);
  arena_free(&question.arena);
  return status;
}

hier_status hier_shape(const hier_kernel *kernel, const hier_arg *args, size_t count,
                       const char *name, int *rank, int64_t *shape) {
  REQUIRE(name);
  REQUIRE(shape);
  return ask(find_shape, (Question){{0}, kernel, args, count, name, rank, shape});
}

hier_status hier_size(const hier_kernel *kernel, const hier_arg *args, size_t count,
                      const char *name, int64_t *value) {
  REQUIRE(name);
  REQUIRE(value);
  return ask(find_size, (Question){{0}, kernel, args, count, name, NULL, value});
}
