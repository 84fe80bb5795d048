// The whole pipeline:
//
//   text -> Program     frontend_check()       once, in hier_compile()
//        -> Plan        planner_run()          once for each class of calls (variants.c)
//        -> Kernel IR   codegen_lower()        with its launch list
//        -> CUDA text   cuda_print_each_kernel()
//        -> cubins      binary_build()         once for each distinct kernel, or from the disk
//        cache
//        -> launches    executor_run()         in every hier_run() (run.c)
//
// The disk cache lets a later process go from the Program straight to the launches (recall.c).
// The interpreter takes the Program instead, and hier_emit() stops at any stage and prints it.
#include "api/pipeline.h"

#include "api/binding.h"

PlanRequest pipeline_request(const hier_kernel *kernel, const Unit *unit) {
  return (PlanRequest){.program = unit->program,
                       .schedule = unit->schedule,
                       .fp32 = kernel->fp32,
                       .switched_off = kernel->switched_off};
}

hier_status pipeline_plan(hier_kernel *kernel, Arena *arena, const PlanRequest *request,
                          const Plan **plan) {
  Diagnostics diagnostics = {.arena = arena};
  *plan = planner_run(arena, request, &diagnostics);
  if (!*plan) return handle_fail(kernel, HIER_ERROR_PROGRAM, &diagnostics);
  return warnings_add(kernel, &diagnostics);
}

hier_status pipeline_generate(const hier_kernel *kernel, Arena *arena, const Plan *plan,
                              const Module **module) {
  Diagnostics diagnostics = {.arena = arena};
  *module = codegen_lower(plan, &diagnostics);
  return *module ? HIER_OK : handle_fail(kernel, HIER_ERROR_PROGRAM, &diagnostics);
}

hier_status pipeline_lower(hier_kernel *kernel, Arena *arena, const PlanRequest *request,
                           Lowered *lowered) {
  TRY(pipeline_plan(kernel, arena, request, &lowered->plan));
  return pipeline_generate(kernel, arena, lowered->plan, &lowered->module);
}

hier_status pipeline_print(const hier_kernel *kernel, Arena *arena, CubinPool *pool,
                           const Module *module, int sm, Binary *binary) {
  const char **texts = cuda_print_each_kernel(arena, module, kernel->has_lines);
  *binary =
      (Binary){NEW_ARRAY(arena, Cubin *, module->kernels.count), .count = module->kernels.count};
  for (int i = 0; i < binary->count; i++) {
    NvrtcRequest request = {texts[i], sm, .needs_arch_features = module->needs_arch_features,
                            .has_lines = kernel->has_lines};
    TRY(cubin_for_request(pool, &request, &binary->items[i]));
  }
  return HIER_OK;
}

void pipeline_count(hier_kernel *kernel, const BinaryCost *cost) {
  kernel->kernels_compiled += (uint64_t)cost->compiled;
  if (cost->compiled || cost->loaded)
    ++*(cost->compiled ? &kernel->compilations : &kernel->cache_hits);
}

static bool report_compiling(void *context, double fraction) {
  const hier_kernel *kernel = context;
  return kernel->progress(kernel->progress_context, "compiling", fraction);
}

hier_status pipeline_build(hier_kernel *kernel, const Binary *binary, int driver_version) {
  BinaryCost cost = {0};
  Progress progress = {kernel->progress ? report_compiling : NULL, kernel};
  hier_status status = binary_build(binary, &kernel->cache, driver_version, progress, &cost);
  pipeline_count(kernel, &cost);
  return status;
}

bool pipeline_can_assume(const Var *var) {
  return var->kind == VAR_SIZE || (var->kind == VAR_SCALAR && type_is_integer(var->type));
}

hier_status pipeline_make_up_call(Arena *arena, const Unit *unit, const hier_arg *args,
                                  size_t count, const Arguments **arguments) {
  const Program *program = unit->program;
  Binding binding;
  TRY(binding_create(arena, program, args, count, &binding));
  LIST(Assumption) assumptions = {0};
  for (int i = 0; i < program->vars.count; i++) {
    const Var *var = program->vars.items[i];
    bool is_passed =
        binding.origins[i].kind == ORIGIN_PASSED || binding.origins[i].kind == ORIGIN_ARRAY;
    if (is_passed && pipeline_can_assume(var))
      LIST_PUSH(arena, &assumptions, (Assumption){var, binding.arguments.vars[i].i});
    for (int j = 0; j < unit->assumptions.count && !is_passed; j++)
      if (unit->assumptions.items[j].var == var)
        LIST_PUSH(arena, &assumptions, unit->assumptions.items[j]);
  }
  *arguments = planner_typical_arguments(arena, program, assumptions.items, assumptions.count);
  return HIER_OK;
}

static hier_status find_current_device(const Target **device) {
  Gpu gpu;
  TRY(gpu_choose(NULL, ANY_GPU, &gpu));
  return gpu_target(gpu.ordinal, device);
}

hier_status pipeline_target(const hier_kernel *kernel, const Target *device, Target *target) {
  const Target *named = kernel->arch == ARCH_NAMED ? &kernel->named_target : NULL;
  if (!device && kernel->arch == ARCH_NATIVE) TRY(find_current_device(&device));
  if (named && device && named->sm > device->sm)
    return FAIL(HIER_ERROR_USAGE, "code planned for sm_%d cannot run on the %s, which is sm_%d",
                named->sm, device->model, device->sm);
  if (device)
    *target = named && named->sm < device->sm ? target_within(*named, device) : *device;
  else
    *target = named ? *named : target_portable();
  return HIER_OK;
}
