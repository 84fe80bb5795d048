// From a Plan's groups to a module: each group's skeleton adds kernels and steps.
#include <string.h>

#include "codegen/tile/lower.h"

static void (*const LOWERINGS[SKELETON_COUNT])(const Lowering *) = {
    [SKELETON_STREAM] = stream_lower,   [SKELETON_CONTRACT] = contract_lower,
    [SKELETON_SCAN] = scan_lower,       [SKELETON_REDUCE] = reduce_lower,
    [SKELETON_MAP] = map_lower,         [SKELETON_SORT] = sort_lower,
    [SKELETON_STENCIL] = stencil_lower, [SKELETON_RESIDENT] = resident_lower,
};

static void add_step(const Lowering *lowering, Step step) {
  Arena *arena = lowering->plan->arena;
  LIST_PUSH(arena, lowering->steps, arena_copy(arena, &step, 1, sizeof step));
}

Address tensor_address(const Plan *plan, const Tensor *tensor) {
  return (Address){tensor->array,
                   tensor->array ? poly_int(plan->algebra, 0) : tensor->scratch_offset};
}

// ---- Kernels ----

static const char *unique_name(const Lowering *lowering, const char *stem, const char *ending) {
  Arena *arena = lowering->plan->arena;
  stem = text_as_identifier(arena, stem);
  int *uses = table_get_name(lowering->kernel_names, stem);
  if (!uses) table_put_name(lowering->kernel_names, stem, uses = NEW(arena, int));
  const char *name;
  do {
    name = ++*uses == 1 ? text_format(arena, "%s_%s", stem, ending)
                        : text_format(arena, "%s_%d_%s", stem, *uses, ending);
  } while (table_get_name(lowering->kernel_names, name));
  table_put_name(lowering->kernel_names, name, NEW(arena, int));
  return name;
}

// The program's name alone serves if it has one group; otherwise the last statement's is added.
static const char *kernel_name(const Lowering *lowering, const char *suffix) {
  const Plan *plan = lowering->plan;
  const TaskList *tasks = &lowering->group->tasks;
  Text stem = {.arena = plan->arena};
  text_add(&stem, plan->program->name);
  if (plan->groups.count > 1 || plan->groups.items[0] != lowering->group)
    text_printf(&stem, "_%s", tasks->items[tasks->count - 1]->name);
  if (suffix) text_printf(&stem, "_%s", suffix);
  return unique_name(lowering, text_string(&stem), "kernel");
}

static const char *kernel_comment(const Lowering *lowering, const char *mapping) {
  enum { MOST_SHOWN = 8, LONGEST_SHOWN = 280 };
  const TaskList *tasks = &lowering->group->tasks;
  Text comment = {.arena = lowering->plan->arena};
  for (int i = 0; i < tasks->count && i < MOST_SHOWN; i++) {
    const Task *task = tasks->items[i];
    const char *text = term_text(task->source ? task->source : task->effect);
    text_printf(&comment, "%s%.*s%s", i ? "\n" : "", LONGEST_SHOWN, text,
                strlen(text) > LONGEST_SHOWN ? " ..." : "");
  }
  if (tasks->count > MOST_SHOWN) text_printf(&comment, "\nand %d more", tasks->count - MOST_SHOWN);
  if (mapping) text_printf(&comment, "\n%s", mapping);
  return text_string(&comment);
}

// The counter of the `while` among these groups that the helper starts; or null.
static const Term *find_started(const GroupList *groups, const Group *helper) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    if (group->progress && group->before.items[group->before.count - 1] == helper)
      return group->progress;
    const Term *inner = find_started(&group->body, helper);
    if (inner) return inner;
  }
  return NULL;
}

// The counter is read from memory, so that one graph node serves every iteration. The GPU would
// repeat an inner `while` for ever if its helper returned without ending it.
static void return_if_ended(Scope *scope, const Group *loop, const Group *own) {
  Builder *b = scope_builder(scope);
  const Symbol *counter = loop->loop->counter;
  const Value *now = build_let(b, "now", lower_term(scope_child(scope), loop->progress));
  const Value *ended = value_int(b, TYPE_I64, LOOP_ENDED);
  const Term *inner = find_started(&loop->body, own);
  if (inner) {
    build_if(b, value_binary(b, OP_EQUAL, now, ended));
    build_store(b, scope_element(scope, inner->read.tensor, NULL), ended);
    build_end(b);
  }
  build_return_unless(b, value_binary(b, OP_NOT_EQUAL, now, ended));
  scope_bind_index(scope, counter,
                   build_index_from(b, counter->name, now, scope_poly(scope, counter->low),
                                    scope_poly(scope, counter->high)));
}

static void run_riders(Scope *outer, const TaskList *riders) {
  Scope *scope = scope_child(outer);
  Builder *b = scope_builder(scope);
  const Value *is_first = NULL;
  for (int d = 0; d < 3; d++) {
    is_first = value_and(b, is_first, value_less(b, build_block_index(b, d), build_int(b, 1)));
    is_first = value_and(b, is_first, value_less(b, build_thread_index(b, d), build_int(b, 1)));
  }
  build_if(b, is_first);
  for (int i = 0; i < riders->count; i++) lower_effect(scope, riders->items[i]->effect);
  build_end(b);
}

// How many kernels the group has had so far.
static int count_own_kernels(const Lowering *lowering) {
  const Module *module = lowering->module;
  int count = 0;
  while (count < module->groups.count &&
         module->groups.items[module->groups.count - 1 - count] == lowering->group)
    count++;
  return count;
}

Scope *lowering_begin_kernel(const Lowering *lowering, KernelShape shape) {
  const Plan *plan = lowering->plan;
  shape.name = kernel_name(lowering, shape.name);
  shape.comment = kernel_comment(lowering, shape.comment);
  shape.facts = plan->class.facts;
  Scope *scope = scope_create(plan, builder_create(plan->algebra, &plan->target, shape));
  int number = count_own_kernels(lowering);
  if (group_launch_is_dependent(lowering->group, number))
    lower_dependent_start(scope, number ? (SlabList){0} : lowering->group->prefetched);
  for (int i = 0; i < lowering->whiles.count; i++)
    return_if_ended(scope, lowering->whiles.items[i], lowering->group);
  if (lowering->group->riders.count && number == 0) run_riders(scope, &lowering->group->riders);
  return scope;
}

void lowering_end_kernel(const Lowering *lowering, Scope *scope) {
  Arena *arena = lowering->plan->arena;
  Module *module = lowering->module;
  const Kernel *kernel = builder_finish(scope_builder(scope));
  Launch launch = {kernel->shape.name,
                   module->launches.kernel_count++,
                   .shared_bytes = kernel->has_dynamic_shared ? kernel->shared_bytes : 0,
                   .cluster = kernel->shape.cluster,
                   .is_cooperative = kernel->shape.is_cooperative,
                   .is_dependent =
                       group_launch_is_dependent(lowering->group, count_own_kernels(lowering))};
  for (int d = 0; d < 3; d++) {
    launch.grid[d] = kernel->shape.grid[d];
    launch.block[d] = kernel->shape.block[d];
  }
  for (int i = 0; i < kernel->parameters.count; i++)
    LIST_PUSH(arena, &launch.arguments, kernel->parameters.items[i].argument);
  LIST_PUSH(arena, &module->kernels, kernel);
  LIST_PUSH(arena, &module->groups, lowering->group);
  add_step(lowering, (Step){STEP_LAUNCH, .launch = launch});
}

// ---- Other steps ----

static const Poly *tensor_bytes(const Plan *plan, const Tensor *tensor) {
  return poly_mul_int(tensor_elements(plan->algebra, tensor), type_bytes(tensor->type));
}

void lowering_zero(const Lowering *lowering, const Tensor *tensor) {
  const Plan *plan = lowering->plan;
  add_step(lowering,
           (Step){STEP_ZERO, .zero = {tensor_address(plan, tensor), tensor_bytes(plan, tensor)}});
}

Memory *lowering_constant_copy(const Lowering *lowering, Scope *scope, const Tensor *tensor) {
  const Plan *plan = lowering->plan;
  const char *stem = text_format(plan->arena, "%s_%s", plan->program->name, tensor->name);
  const char *name = unique_name(lowering, stem, "constant");
  int bytes = (int)poly_interval(tensor_bytes(plan, tensor)).high;
  add_step(lowering,
           (Step){STEP_SET_CONSTANT, .constant = {name, tensor_address(plan, tensor), bytes,
                                                  lowering->module->launches.kernel_count}});
  lowering->module->launches.sets_constants = true;
  return build_constant_array(scope_builder(scope), name, tensor->type,
                              bytes / type_bytes(tensor->type));
}

// ---- Groups ----

static void lower_groups(Lowering lowering, const GroupList *groups);

static void lower_loop(const Lowering *lowering) {
  const Group *group = lowering->group;
  const Task *loop = group->loop;
  Step step = {STEP_LOOP, .loop = {loop->counter->var, loop->start, loop->end, {0}}};
  Lowering inner = *lowering;
  inner.steps = &step.loop.body;
  LIST_DETACH(&inner.whiles);
  if (group->progress) LIST_PUSH(lowering->plan->arena, &inner.whiles, (Group *)group);
  lower_groups(inner, &group->body);
  if (group->progress && !steps_follow_loop(&step.loop.body, step.loop.var)) {
    step.loop.progress = tensor_address(lowering->plan, group->progress->read.tensor);
    lowering->module->launches.repeats_on_gpu = true;
  }
  add_step(lowering, step);
}

static void lower_groups(Lowering lowering, const GroupList *groups) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = lowering.group = groups->items[i];
    lower_groups(lowering, &group->before);
    for (int n = 0; n < group->cleared.count; n++)
      lowering_zero(&lowering, group->cleared.items[n]);
    if (group->loop)
      lower_loop(&lowering);
    else
      LOWERINGS[group->skeleton](&lowering);
    lower_groups(lowering, &group->after);
  }
}

const Module *codegen_lower(const Plan *plan, Diagnostics *diagnostics) {
  Module *module = NEW(plan->arena, Module);
  *module = (Module){plan->program, plan->target,
                     .launches = {plan->class.conditions, plan->bounds_tests, plan->fault_sites,
                                  .scratch_bytes = plan->scratch_bytes}};
  Table names = {.arena = plan->arena};
  lower_groups((Lowering){plan, NULL, module, &module->launches.steps, .kernel_names = &names},
               &plan->groups);
  return module_check_limits(module, diagnostics) ? module : NULL;
}
