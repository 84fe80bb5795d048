// Launches that share a cubin share its function too. They may differ in how much dynamic shared
// memory they ask for, so a function's allowance only ever rises.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/modules.h"

#include <stdlib.h>

// The first launch to use a cubin is the one whose name its kernel has.
static hier_status load_function(Modules *modules, const Cubin *cubin, const char *name,
                                 Function **function) {
  *function = modules->functions;
  while (*function && (*function)->cubin != cubin) *function = (*function)->next;
  if (!*function) {
    if (!(*function = malloc(sizeof **function))) return FAIL_OUT_OF_MEMORY();
    **function = (Function){.next = modules->functions, .cubin = cubin};
    modules->functions = *function;
  }
  Function *found = *function;
  if (!found->module) TRY(DRIVER(ModuleLoadData, &found->module, cubin->output.code));
  return found->handle ? HIER_OK : DRIVER(ModuleGetFunction, &found->handle, found->module, name);
}

static hier_status load_launch(Modules *modules, LoadedModule *module, const Launch *launch) {
  Function **place = &module->functions[launch->number];
  TRY(load_function(modules, module->binary->items[launch->number], launch->name, place));
  if (launch->shared_bytes <= (*place)->shared_bytes) return HIER_OK;
  TRY(DRIVER(FuncSetAttribute, (*place)->handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
             launch->shared_bytes));
  (*place)->shared_bytes = launch->shared_bytes;
  return HIER_OK;
}

static hier_status load_steps(Modules *modules, LoadedModule *module, const StepList *steps) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) TRY(load_steps(modules, module, &step->loop.body));
    if (step->kind == STEP_LAUNCH) TRY(load_launch(modules, module, &step->launch));
  }
  return HIER_OK;
}

static hier_status find_or_load(Modules *modules, const Binary *binary, const LaunchList *list,
                                LoadedModule **module) {
  for (*module = modules->first; *module; *module = (*module)->next)
    if ((*module)->binary == binary) return HIER_OK;
  LoadedModule *made = calloc(1, sizeof *made + (size_t)binary->count * sizeof(Function *));
  if (!made) return FAIL_OUT_OF_MEMORY();
  *made = (LoadedModule){modules->first, binary};
  hier_status status = load_steps(modules, made, &list->steps);
  if (status == HIER_OK)
    *module = modules->first = made;
  else
    free(made);
  return status;
}

hier_status modules_get(Modules *modules, const Binary *binary, const LaunchList *list,
                        const LoadedModule **module) {
  LoadedModule *found = NULL;
  TRY(find_or_load(modules, binary, list, &found));
  *module = found;
  return HIER_OK;
}

// A driver that has no room for the cluster may count none, or refuse the question. Asked about
// clusters of one, it counts the blocks that the stream's part of the GPU holds.
static hier_status ask_about_clusters(Function *function, const Launch *launch, CUstream stream) {
  if (function->clusters.is_known && function->clusters.shared_bytes == launch->shared_bytes)
    return HIER_OK;
  CUlaunchAttribute alone = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {1, 1, 1}};
  const CUlaunchConfig one_cluster = {.gridDimX = (unsigned)launch->cluster,
                                      .gridDimY = 1,
                                      .gridDimZ = 1,
                                      .blockDimX = (unsigned)launch->block[0],
                                      .blockDimY = (unsigned)launch->block[1],
                                      .blockDimZ = (unsigned)launch->block[2],
                                      .sharedMemBytes = (unsigned)launch->shared_bytes,
                                      .hStream = stream,
                                      .attrs = &alone,
                                      .numAttrs = launch->is_cooperative};
  int count = 0;
  CUresult result = driver()->OccupancyMaxActiveClusters(&count, function->handle, &one_cluster);
  if (result != CUDA_ERROR_INVALID_CLUSTER_SIZE)
    TRY(driver_check(result, "cuOccupancyMaxActiveClusters"));
  function->clusters.is_known = true;
  function->clusters.fits =
      result == CUDA_SUCCESS && count >= launch_blocks_together(launch) / launch->cluster;
  function->clusters.shared_bytes = launch->shared_bytes;
  return HIER_OK;
}

static hier_status fit_steps(LoadedModule *module, const StepList *steps, CUstream stream,
                             bool *fits) {
  for (int i = 0; i < steps->count && *fits; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) TRY(fit_steps(module, &step->loop.body, stream, fits));
    if (step->kind != STEP_LAUNCH || launch_blocks_together(&step->launch) <= 1) continue;
    Function *function = module->functions[step->launch.number];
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
    free(module);
  }
  while (modules->functions) {
    Function *function = modules->functions;
    modules->functions = function->next;
    if (context_lives && function->module) driver()->ModuleUnload(function->module);
    free(function);
  }
}

#endif
