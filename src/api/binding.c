// Matches arguments to parameters, and refuses any call that could make a kernel touch memory it
// was not given. It runs on every hier_run(), so messages are put together only on failure.
#include "api/binding.h"

#include <inttypes.h>

#include "api/parameters.h"
#include "api/sizes.h"
#include "ir/scalar.h"
#include "ir/view.h"

// ---- Names ----

const Array *binding_find_array(const Program *program, const char *name) {
  for (int i = 0; i < program->signature_array_count; i++)
    if (text_equal(program->arrays.items[i]->name, name)) return program->arrays.items[i];
  return NULL;
}

static const Var *find_in(const VarList *vars, const char *name) {
  for (int i = 0; i < vars->count; i++)
    if (text_equal(vars->items[i]->name, name)) return vars->items[i];
  return NULL;
}

const Var *binding_find_var(const Program *program, const char *name) {
  const Var *scalar = find_in(&program->scalars, name);
  return scalar ? scalar : find_in(&program->sizes, name);
}

hier_status binding_fail_unknown(const Binding *binding, const char *name) {
  const Program *program = binding->program;
  Arena *arena = binding->arena;
  LIST(const char *) names = {0};
  for (int i = 0; i < program->signature_array_count; i++)
    LIST_PUSH(arena, &names, program->arrays.items[i]->name);
  for (int i = 0; i < program->scalars.count; i++)
    LIST_PUSH(arena, &names, program->scalars.items[i]->name);
  for (int i = 0; i < program->sizes.count; i++)
    LIST_PUSH(arena, &names, program->sizes.items[i]->name);
  return handle_fail_unknown(arena, text_format(arena, "'%s' has no parameter", program->name),
                             name, names.items, names.count);
}

// ---- Arrays ----

static hier_status check_declaration(const Binding *binding, const Array *array,
                                     const hier_arg *arg) {
  if (arg->type == handle_public_type(array->type) && arg->rank == array->rank) return HIER_OK;
  Text declared = {.arena = binding->arena};
  parameters_print_type(array, &declared);
  if (arg->rank != array->rank)
    return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is declared %s, of rank %d, but the array has rank %d",
                array->name, text_string(&declared), array->rank, arg->rank);
  const char *given = hier_type_name(arg->type);
  return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is declared %s, but the array's type is %s", array->name,
              text_string(&declared), given ? given : "not set");
}

static hier_status take_layout(const Array *array, const hier_arg *arg, View *view) {
  if (array->rank && !arg->shape)
    return FAIL(HIER_ERROR_USAGE, "the shape of '%s' is null", array->name);
  for (int axis = 0; axis < array->rank; axis++) {
    view->shape[axis] = arg->shape[axis];
    if (arg->shape[axis] < 0)
      return FAIL(HIER_ERROR_ARGUMENTS, "'%s' has a negative dimension, %" PRId64, array->name,
                  arg->shape[axis]);
  }
  view->data = arg->data;
  view_make_contiguous(view, array->rank);
  if (arg->strides && view_count(view, array->rank) > 0)
    for (int axis = 0; axis < array->rank; axis++)
      if (view->shape[axis] > 1) view->strides[axis] = arg->strides[axis];
  if (view_is_addressable(view, array)) return HIER_OK;
  return FAIL(HIER_ERROR_ARGUMENTS, "the shape and strides of '%s' span more memory than exists",
              array->name);
}

static bool is_array_kind(hier_arg_kind kind) {
  return kind == HIER_HOST_ARRAY || kind == HIER_DEVICE_ARRAY;
}

static hier_status take_array(Binding *binding, const Array *array, const hier_arg *arg) {
  if (!is_array_kind(arg->kind))
    return FAIL(HIER_ERROR_USAGE, "'%s' is an array, but a number was passed for it", array->name);
  if (binding->kinds[array->id]) return FAIL(HIER_ERROR_USAGE, "'%s' is passed twice", array->name);
  binding->kinds[array->id] = arg->kind;
  TRY(check_declaration(binding, array, arg));
  return take_layout(array, arg, &binding->arguments.views[array->id]);
}

// ---- Sizes and scalars ----

static Scalar number_in(const hier_arg *arg) {
  if (arg->kind == HIER_FLOAT) return (Scalar){TYPE_F64, .f = arg->value.f};
  return (Scalar){arg->kind == HIER_INT ? TYPE_I64 : TYPE_U64, .i = arg->value.i};
}

static bool is_negative(Scalar integer) { return type_is_signed(integer.type) && integer.i < 0; }

static bool can_hold(const Var *var, Scalar given, Scalar converted) {
  if (type_is_float(var->type)) return true;
  if (type_is_float(given.type) || (var->kind == VAR_SIZE && is_negative(given))) return false;
  return converted.i == given.i && is_negative(converted) == is_negative(given);
}

static hier_status take_number(Binding *binding, const Var *var, const hier_arg *arg) {
  if (is_array_kind(arg->kind))
    return FAIL(HIER_ERROR_USAGE, "'%s' is a number, but an array was passed for it", var->name);
  Origin *origin = &binding->origins[var->id];
  if (origin->kind == ORIGIN_PASSED)
    return FAIL(HIER_ERROR_USAGE, "'%s' is passed twice", var->name);
  Scalar given = number_in(arg), value = scalar_cast(given, var->type);
  if (!can_hold(var, given, value))
    return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is %s%s, which cannot be %s", var->name,
                var->kind == VAR_SIZE ? "a size" : "declared ",
                var->kind == VAR_SIZE ? "" : type_name(var->type),
                scalar_text(binding->arena, given));
  if (var->is_fixed && value.i != var->fixed)
    return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is defined as %" PRId64 ", but %" PRId64 " was passed",
                var->name, var->fixed, value.i);
  origin->kind = ORIGIN_PASSED;
  binding->arguments.vars[var->id] = value;
  return HIER_OK;
}

// ---- Taking the arguments ----

// Most callers keep the signature's order, which spares a search for each array.
static const Array *find_array_near(const Program *program, const char *name, size_t index) {
  if (index < (size_t)program->signature_array_count &&
      text_equal(program->arrays.items[index]->name, name))
    return program->arrays.items[index];
  return binding_find_array(program, name);
}

static hier_status take(Binding *binding, const hier_arg *arg, size_t index) {
  if (!arg->name) return FAIL(HIER_ERROR_USAGE, "argument %zu has no name", index);
  if (arg->kind < HIER_HOST_ARRAY || arg->kind > HIER_FLOAT)
    return FAIL(HIER_ERROR_USAGE, "the kind of argument '%s' is not a hier_arg_kind", arg->name);
  const Array *array = find_array_near(binding->program, arg->name, index);
  if (array) return take_array(binding, array, arg);
  const Var *var = binding_find_var(binding->program, arg->name);
  return var ? take_number(binding, var, arg) : binding_fail_unknown(binding, arg->name);
}

static void take_fixed_sizes(Binding *binding) {
  for (int i = 0; i < binding->program->sizes.count; i++) {
    const Var *size = binding->program->sizes.items[i];
    if (!size->is_fixed) continue;
    binding->origins[size->id].kind = ORIGIN_FIXED;
    binding->arguments.vars[size->id] = (Scalar){TYPE_I64, .i = size->fixed};
  }
}

static hier_status take_all(Arena *arena, const Program *program, const hier_arg *args,
                            size_t count, Binding *binding) {
  if (count && !args) return FAIL(HIER_ERROR_USAGE, "the arguments are null");
  *binding = (Binding){
      .arena = arena,
      .program = program,
      .arguments = {.vars = NEW_ARRAY(arena, Scalar, program->vars.count),
                    .views = NEW_ARRAY(arena, View, program->signature_array_count)},
      .origins = NEW_ARRAY(arena, Origin, program->vars.count),
      .kinds = NEW_ARRAY(arena, hier_arg_kind, program->signature_array_count),
  };
  take_fixed_sizes(binding);
  for (size_t i = 0; i < count; i++) {
    // The caller's hier_arg may be longer than ours, so its size gives the step.
    hier_arg arg;
    TRY(handle_read_struct(&arg, sizeof arg, (const char *)args + i * args->struct_size,
                           "hier_arg"));
    TRY(take(binding, &arg, i));
  }
  return HIER_OK;
}

hier_status binding_create(Arena *arena, const Program *program, const hier_arg *args, size_t count,
                           Binding *binding) {
  TRY(take_all(arena, program, args, count, binding));
  return sizes_solve(binding);
}

// ---- Amending ----

static hier_status inherit_array(Binding *binding, const Binding *earlier, const Array *array,
                                 Changes *changes) {
  View *view = &binding->arguments.views[array->id];
  const View *old = &earlier->arguments.views[array->id];
  hier_arg_kind *kind = &binding->kinds[array->id], old_kind = earlier->kinds[array->id];
  if (*kind && *kind != old_kind)
    return FAIL(HIER_ERROR_USAGE,
                "the call was prepared with '%s' as a %s array, so it must stay one", array->name,
                old_kind == HIER_HOST_ARRAY ? "host" : "device");
  if (!*kind) *view = *old;
  *kind = old_kind;
  changes->in_addresses |= view->data != old->data;
  changes->in_layout |= ((uintptr_t)view->data - (uintptr_t)old->data) % SCRATCH_ALIGNMENT != 0;
  for (int axis = 0; axis < array->rank; axis++) {
    changes->in_sizes |= view->shape[axis] != old->shape[axis];
    changes->in_layout |= view->strides[axis] != old->strides[axis];
  }
  return HIER_OK;
}

static void inherit_numbers(Binding *binding, const Binding *earlier, const VarList *vars,
                            Changes *changes) {
  for (int i = 0; i < vars->count; i++) {
    int id = vars->items[i]->id;
    Scalar *value = &binding->arguments.vars[id], old = earlier->arguments.vars[id];
    bool was_passed = earlier->origins[id].kind == ORIGIN_PASSED;
    if (binding->origins[id].kind == ORIGIN_PASSED) {
      // Floats are compared by their bits.
      changes->in_sizes |= !was_passed || value->i != old.i;
    } else if (was_passed) {
      *value = old;
      binding->origins[id].kind = ORIGIN_PASSED;
    }
  }
}

hier_status binding_amend(Arena *arena, const Binding *earlier, const hier_arg *args, size_t count,
                          Binding *binding, Changes *changes) {
  const Program *program = earlier->program;
  *changes = (Changes){0};
  TRY(take_all(arena, program, args, count, binding));
  for (int i = 0; i < program->signature_array_count; i++)
    TRY(inherit_array(binding, earlier, program->arrays.items[i], changes));
  inherit_numbers(binding, earlier, &program->scalars, changes);
  inherit_numbers(binding, earlier, &program->sizes, changes);
  if (changes->in_sizes) return sizes_solve(binding);
  size_t var_count = (size_t)program->vars.count;
  memcpy(binding->arguments.vars, earlier->arguments.vars, var_count * sizeof(Scalar));
  memcpy(binding->origins, earlier->origins, var_count * sizeof(Origin));
  return HIER_OK;
}

// ---- Checking a whole call ----

static hier_status check_memory(const Binding *binding, const Array *array) {
  const View *view = &binding->arguments.views[array->id];
  if (view_count(view, array->rank) == 0) return HIER_OK;
  if (!view->data) return FAIL(HIER_ERROR_USAGE, "the data of '%s' is null", array->name);
  if ((uintptr_t)view->data % (uintptr_t)type_bytes(array->type))
    return FAIL(HIER_ERROR_ARGUMENTS, "'%s' is at %p, but its elements must be aligned to %d bytes",
                array->name, view->data, type_bytes(array->type));
  if (array->role != ARRAY_INPUT && view_may_overlap_itself(view, array->rank))
    return FAIL(HIER_ERROR_ARGUMENTS,
                "'%s' is written, but its strides make its elements overlap or interleave",
                array->name);
  return HIER_OK;
}

static hier_status check_apart(const Binding *binding, const Array *written) {
  const View *views = binding->arguments.views;
  for (int i = 0; i < binding->program->signature_array_count; i++) {
    const Array *other = binding->program->arrays.items[i];
    if (other == written || !view_may_overlap(&views[written->id], written, &views[i], other))
      continue;
    return FAIL(HIER_ERROR_ARGUMENTS,
                "'%s' is written, but it overlaps '%s'; give it memory of its own, or declare one "
                "inout array to work in place",
                written->name, other->name);
  }
  return HIER_OK;
}

hier_status binding_check_call(const Binding *binding) {
  const Program *program = binding->program;
  const Array *const *arrays = program->arrays.items;
  for (int i = 0; i < program->signature_array_count; i++)
    if (!binding->kinds[i])
      return FAIL(HIER_ERROR_USAGE, "'%s' needs the %s '%s', which was not passed", program->name,
                  arrays[i]->role == ARRAY_OUTPUT ? "output" : "array", arrays[i]->name);
  TRY(sizes_check_complete(binding));
  for (int i = 0; i < program->signature_array_count; i++) TRY(check_memory(binding, arrays[i]));
  for (int i = 0; i < program->signature_array_count; i++)
    if (arrays[i]->role != ARRAY_INPUT) TRY(check_apart(binding, arrays[i]));
  return HIER_OK;
}
