// Launch lists that share a binary share its module too. They may differ in how much dynamic
// shared memory they ask for, so a function's allowance only ever rises.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/modules.h"

#include <stdlib.h>

static hier_status ready_function(const LoadedModule *module, const Launch *launch,
                                  Function *function) {
  // Other threads read the handle without the lock, so it is written only once.
  CUfunction handle = function->handle;
  if (!handle) {
    TRY(DRIVER(ModuleGetFunction, &handle, module->handle, launch->name));
    function->handle = handle;
  }
  if (launch->shared_bytes <= function->shared_bytes) return HIER_OK;
  TRY(DRIVER(FuncSetAttribute, handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
             launch->shared_bytes));
  function->shared_bytes = launch->shared_bytes;
  return HIER_OK;
}

static hier_status ready_functions(LoadedModule *module, const StepList *steps) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) TRY(ready_functions(module, &step->loop.body));
    if (step->kind == STEP_LAUNCH)
      TRY(ready_function(module, &step->launch, &module->functions[step->launch.number]));
  }
  return HIER_OK;
}

static hier_status load(Modules *modules, const Binary *binary, int function_count) {
  LoadedModule *module = calloc(1, sizeof *module + (size_t)function_count * sizeof(Function));
  if (!module) return FAIL_OUT_OF_MEMORY();
  hier_status status = DRIVER(ModuleLoadData, &module->handle, binary->output.code);
  if (status != HIER_OK) {
    free(module);
    return status;
  }
  module->binary = binary;
  module->next = modules->first;
  modules->first = module;
  return HIER_OK;
}

static hier_status find_or_load(Modules *modules, const Binary *binary, const LaunchList *list,
                                LoadedModule **module) {
  LoadedModule *found = modules->first;
  while (found && found->binary != binary) found = found->next;
  if (!found) {
    TRY(load(modules, binary, list->kernel_count));
    found = modules->first;
  }
  *module = found;
  return ready_functions(found, &list->steps);
}

hier_status modules_get(Modules *modules, const Binary *binary, const LaunchList *list,
                        const LoadedModule **module) {
  LoadedModule *found = NULL;
  TRY(find_or_load(modules, binary, list, &found));
  *module = found;
  return HIER_OK;
}

// A driver that has no room for the cluster may count none, or refuse the question.
static hier_status ask_about_clusters(Function *function, const Launch *launch, CUstream stream) {
  if (function->clusters.is_known && function->clusters.shared_bytes == launch->shared_bytes)
    return HIER_OK;
  const CUlaunchConfig one_cluster = {.gridDimX = (unsigned)launch->cluster,
                                      .gridDimY = 1,
                                      .gridDimZ = 1,
                                      .blockDimX = (unsigned)launch->block[0],
                                      .blockDimY = (unsigned)launch->block[1],
                                      .blockDimZ = (unsigned)launch->block[2],
                                      .sharedMemBytes = (unsigned)launch->shared_bytes,
                                      .hStream = stream};
  int count = 0;
  CUresult result = driver()->OccupancyMaxActiveClusters(&count, function->handle, &one_cluster);
  if (result != CUDA_ERROR_INVALID_CLUSTER_SIZE)
    TRY(driver_check(result, "cuOccupancyMaxActiveClusters"));
  function->clusters.is_known = true;
  function->clusters.fits = result == CUDA_SUCCESS && count > 0;
  function->clusters.shared_bytes = launch->shared_bytes;
  return HIER_OK;
}

static hier_status fit_steps(LoadedModule *module, const StepList *steps, CUstream stream,
                             bool *fits) {
  for (int i = 0; i < steps->count && *fits; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) TRY(fit_steps(module, &step->loop.body, stream, fits));
    if (step->kind != STEP_LAUNCH || step->launch.cluster <= 1) continue;
    Function *function = &module->functions[step->launch.number];
    TRY(ask_about_clusters(function, &step->launch, stream));
    *fits = function->clusters.fits;
  }
  return HIER_OK;
}

hier_status modules_fit_clusters(Modules *modules, const Binary *binary, const LaunchList *list,
                                 CUstream stream, bool *fits) {
  LoadedModule *module = NULL;
  TRY(find_or_load(modules, binary, list, &module));
  *fits = true;
  return fit_steps(module, &list->steps, stream, fits);
}

void modules_free(Modules *modules, bool context_lives) {
  while (modules->first) {
    LoadedModule *module = modules->first;
    modules->first = module->next;
    if (context_lives) driver()->ModuleUnload(module->handle);
    free(module);
  }
}

#endif
