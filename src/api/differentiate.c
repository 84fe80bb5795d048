// hier_differentiate(): makes kernels of the Programs that the frontend derives from another's.
// They lie in the arena of a kernel that nobody sees, which points into the original's in turn.
#include "api/parameters.h"
#include "api/pipeline.h"
#include "api/recall.h"

typedef struct {
  hier_kernel *original, *shared;
  hier_gradient_options options;
  const Unit *unit;
  Passes passes;
} Derivation;

// ---- Names ----

typedef LIST(const char *) Names;

static bool is_on_side(const Array *array, ArrayRole side) {
  return array->role == side || array->role == ARRAY_INOUT;
}

static hier_status require_new_float(const char *name, Type type, bool is_repeated) {
  if (is_repeated) return FAIL(HIER_ERROR_USAGE, "the gradient of '%s' is named twice", name);
  if (type_is_float(type)) return HIER_OK;
  return FAIL(HIER_ERROR_USAGE, "'%s' is %s, and only floats have gradients", name,
              type_name(type));
}

static hier_status choose_named(Arena *arena, Differentiation *request, ArrayRole side,
                                const char *name) {
  const Program *program = request->program;
  ArrayList *arrays = side == ARRAY_INPUT ? &request->inputs : &request->outputs;
  Names others = {0};
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    if (!is_on_side(array, side)) continue;
    LIST_PUSH(arena, &others, array->name);
    if (!text_equal(array->name, name)) continue;
    TRY(require_new_float(name, array->type, LIST_HAS(arrays, array)));
    LIST_PUSH(arena, arrays, array);
    return HIER_OK;
  }
  for (int i = 0; side == ARRAY_INPUT && i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    LIST_PUSH(arena, &others, scalar->name);
    if (!text_equal(scalar->name, name)) continue;
    TRY(require_new_float(name, scalar->type, LIST_HAS(&request->scalars, scalar)));
    LIST_PUSH(arena, &request->scalars, scalar);
    return HIER_OK;
  }
  const char *complaint =
      text_format(arena, "'%s' has no %s", program->name, side == ARRAY_INPUT ? "input" : "output");
  return handle_fail_unknown(arena, complaint, name, others.items, others.count);
}

static hier_status choose(Arena *arena, Differentiation *request, ArrayRole side,
                          const char *const *names) {
  const Program *program = request->program;
  ArrayList *arrays = side == ARRAY_INPUT ? &request->inputs : &request->outputs;
  for (int i = 0; !names && i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    if (is_on_side(array, side) && type_is_float(array->type)) LIST_PUSH(arena, arrays, array);
  }
  for (int i = 0; names && names[i]; i++) TRY(choose_named(arena, request, side, names[i]));
  if (arrays->count > 0 || (names && names[0])) return HIER_OK;
  return FAIL(HIER_ERROR_USAGE, "a backward kernel needs a float %s of '%s', and %s",
              side == ARRAY_INPUT ? "input" : "output", program->name,
              names ? "none is named" : "there is none");
}

// ---- The Programs ----

static hier_status derive(void *context) {
  Derivation *d = context;
  Arena *arena = &d->shared->arena;
  Differentiation request = {d->unit->program, .schedule = d->unit->schedule};
  TRY(choose(arena, &request, ARRAY_INPUT, d->options.inputs));
  TRY(choose(arena, &request, ARRAY_OUTPUT, d->options.outputs));
  TRY(pipeline_make_up_call(arena, d->unit, d->options.args, d->options.count, &request.typical));
  TRY(pipeline_target(d->original, NULL, &request.target));
  Diagnostics diagnostics = {.arena = arena};
  d->passes = frontend_differentiate(arena, &request, &diagnostics);
  return d->passes.backward ? HIER_OK : handle_fail(d->original, HIER_ERROR_PROGRAM, &diagnostics);
}

// ---- The kernels ----

typedef struct {
  const Derivation *derivation;
  const Program *program;
  const char *schedule;
  hier_kernel *kernel;
} Pass;

static hier_status fill_in(void *context) {
  const Pass *pass = context;
  const Derivation *d = pass->derivation;
  hier_kernel *kernel = pass->kernel;
  Unit unit = *d->unit;
  if (unit.program != pass->program) unit.schedule = NULL;
  unit.program = pass->program;
  Diagnostics diagnostics = {.arena = &kernel->arena};
  if (!handle_schedule(kernel, &unit, pass->schedule, NULL, &diagnostics))
    return handle_fail(kernel, HIER_ERROR_PROGRAM, &diagnostics);
  LIST_PUSH(&kernel->arena, &kernel->units, unit);
  LIST_PUSH(&kernel->arena, &kernel->names, unit.program->name);
  kernel->recipe = recall_derived_recipe(d->original->recipe, pass->program, pass->schedule);
  parameters_describe(kernel);
  kernel->warnings = warnings_render(kernel, &diagnostics);
  return HIER_OK;
}

static hier_status make_kernel(Pass pass, hier_kernel **kernel) {
  if (!kernel) return HIER_OK;
  TRY(handle_create_from(pass.derivation->shared, kernel));
  pass.kernel = *kernel;
  return failure_guard(&pass.kernel->arena, fill_in, &pass);
}

static hier_status make_both(Derivation *d, hier_kernel **forward, hier_kernel **backward) {
  TRY(handle_create_from(d->original, &d->shared));
  TRY(failure_guard(&d->shared->arena, derive, d));
  TRY(make_kernel((Pass){d, d->passes.forward, .schedule = d->options.forward_schedule}, forward));
  return make_kernel((Pass){d, d->passes.backward, .schedule = d->options.backward_schedule},
                     backward);
}

static void discard(hier_kernel **kernel) {
  if (!kernel) return;
  hier_free(*kernel);
  *kernel = NULL;
}

hier_status hier_differentiate(hier_kernel *kernel, const hier_gradient_options *options,
                               hier_kernel **forward, hier_kernel **backward) {
  if (forward) *forward = NULL;
  if (backward) *backward = NULL;
  Derivation d = {.original = kernel};
  TRY(handle_unit(kernel, &d.unit));
  if (options)
    TRY(handle_read_struct(&d.options, sizeof *options, options, "hier_gradient_options"));
  hier_status status = make_both(&d, forward, backward);
  hier_free(d.shared);
  if (status == HIER_OK) return status;
  discard(forward);
  discard(backward);
  return status;
}
