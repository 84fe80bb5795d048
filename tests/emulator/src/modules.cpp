// Loading compiled kernels and launching them, within the limits that a real device enforces.
#include "device.hpp"
#include "grid.hpp"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <list>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

constexpr int DEFAULT_SHARED_LIMIT = 48 << 10;

struct CUfunc_st {
  EmuKernel kernel;
  CUcontext context; // null if it is linked into the program
  int dynamic_shared_limit = DEFAULT_SHARED_LIMIT;
  bool has_opted_in = false, allows_large_clusters = false;
};

struct CUmod_st {
  struct Variable {
    const void *address;
    size_t size;
  };

  CUcontext context = nullptr;
  int file = -1; // held open, because its number is the name that the library was loaded by
  void *library = nullptr;
  std::list<CUfunc_st> functions;
  std::map<std::string, Variable> variables;

  ~CUmod_st() {
    for (const auto &[name, variable] : variables) remove_allocation(variable.address);
    if (library) dlclose(library);
    if (file >= 0) close(file);
  }
};

namespace {

Handles<CUmod_st> modules;
CUmod_st &linked_module = *new CUmod_st;
CUmod_st *loading = &linked_module;
uint64_t launches;

// A launch's own copy of its arguments, each aligned for any type.
struct Arguments {
  struct alignas(128) Slot {
    char bytes[128];
  };
  std::list<std::vector<Slot>> values;
  std::vector<void *> addresses;
};

std::shared_ptr<Arguments> copy_arguments(const EmuKernel &kernel, void **given) {
  auto copy = std::make_shared<Arguments>();
  for (int i = 0; kernel.parameters[i].size; i++) {
    const size_t size = kernel.parameters[i].size;
    void *value = copy->values.emplace_back(1 + (size - 1) / sizeof(Arguments::Slot)).data();
    copy->addresses.push_back(memcpy(value, given[i], size));
  }
  return copy;
}

// The host could read such a pointer, so nothing else would catch it.
void check_pointers(const EmuKernel &kernel, void **arguments, CUcontext context) {
  for (int i = 0; kernel.parameters[i].size; i++) {
    if (!kernel.parameters[i].is_pointer) continue;
    const void *pointer = *static_cast<void **>(arguments[i]);
    if (reinterpret_cast<uintptr_t>(pointer) < uintptr_t(getpagesize())) continue;
    const Allocation *found = find_allocation(pointer, 0);
    if (!found || (found->kind == MemoryKind::DEVICE &&
                   (!found->context || found->context->device != context->device)))
      fault("argument %d of %s, %p, is not memory of this device", i, kernel.name, pointer);
  }
}

bool holds_cluster(CUstream stream, const CUfunc_st &function) {
  const dim3 cluster = function.kernel.cluster;
  const CUctx_st *context = context_of(stream);
  return !context || !context->cluster_limit ||
         cluster.x * cluster.y * cluster.z <= unsigned(context->cluster_limit);
}

CUresult check_shape(const CUfunc_st &function, dim3 grid, dim3 block, unsigned shared) {
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  if (!threads || threads > std::min(function.kernel.max_threads, 1024U) || block.z > 64 ||
      !grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 ||
      shared > unsigned(function.dynamic_shared_limit))
    return CUDA_ERROR_INVALID_VALUE;
  const dim3 cluster = function.kernel.cluster;
  const bool is_large_allowed = function.allows_large_clusters && model().sm < 120;
  const unsigned limit = model().sm < 90 ? 1 : is_large_allowed ? 16 : 8;
  if (cluster.x * cluster.y * cluster.z > limit || grid.x % cluster.x || grid.y % cluster.y ||
      grid.z % cluster.z)
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  return CUDA_SUCCESS;
}

unsigned resident_blocks(dim3 block, unsigned shared) {
  const Model &card = model();
  return card.multiprocessors * std::min({unsigned(card.blocks_per_sm),
                                          card.threads_per_sm / (block.x * block.y * block.z),
                                          card.shared_per_sm / std::max(shared, 1U)});
}

// A part of the device has as many multiprocessors as its largest cluster has blocks.
unsigned blocks_at_once(CUstream stream, dim3 block, unsigned shared) {
  const CUctx_st *context = context_of(stream);
  const unsigned all = resident_blocks(block, shared);
  return context && context->cluster_limit ? all / model().multiprocessors * context->cluster_limit
                                           : all;
}

// PTX modules are not emulated, but for the runtime's one, which tells a conditional node to go on.
bool load_loop_tester(CUmod_st &module, const char *text) {
  static const EmuParameter PARAMETERS[] = {{8, false}, {8, true}, {0, false}};
  const auto invoke = [](void **arguments) {
    **static_cast<unsigned **>(arguments[0]) = **static_cast<int64_t **>(arguments[1]) != INT64_MAX;
  };
  module.functions.push_back(
      {{"hd_test_loop", nullptr, invoke, PARAMETERS, 1, {}}, module.context});
  return strstr(text, ".entry hd_test_loop");
}

bool load_library(CUmod_st &module, const void *image) {
  Elf64_Ehdr header;
  if (*static_cast<const char *>(image) == '.')
    return load_loop_tester(module, static_cast<const char *>(image));
  if (memcmp(image, ELFMAG, SELFMAG) != 0) return false;
  memcpy(&header, image, sizeof header);
  const ssize_t size = header.e_shoff + header.e_shnum * header.e_shentsize;
  module.file = memfd_create("kernels", MFD_CLOEXEC);
  if (write(module.file, image, size) != size) return false;
  loading = &module;
  module.library = dlopen(("/proc/self/fd/" + std::to_string(module.file)).c_str(), RTLD_NOW);
  loading = &linked_module;
  return module.library;
}

} // namespace

void emu_add_kernel(const EmuKernel *kernel) {
  loading->functions.push_back({*kernel, loading->context});
}

void emu_add_variable(const char *name, const void *address, unsigned long size) {
  loading->variables[name] = {address, size};
  add_allocation(address, {size, MemoryKind::DEVICE, loading->context});
}

CUfunction find_linked_kernel(const void *function) {
  for (CUfunc_st &each : linked_module.functions)
    if (each.kernel.function == function) return &each;
  fault("%p is not a kernel", function);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER(CONTEXT);
  auto loaded = std::make_unique<CUmod_st>();
  loaded->context = current_context();
  if (!load_library(*loaded, image)) return CUDA_ERROR_INVALID_IMAGE;
  *module = modules.add(loaded.release());
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER(DRIVER);
  finish_all_streams();
  return modules.destroy(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER(DRIVER);
  if (!modules.has(module)) return CUDA_ERROR_INVALID_HANDLE;
  for (CUfunc_st &each : module->functions) {
    if (strcmp(each.kernel.name, name) != 0) continue;
    *function = &each;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  ENTER(DRIVER);
  if (!modules.has(module)) return CUDA_ERROR_INVALID_HANDLE;
  const auto found = module->variables.find(name);
  if (found == module->variables.end()) return CUDA_ERROR_NOT_FOUND;
  if (address) *address = reinterpret_cast<CUdeviceptr>(found->second.address);
  if (size) *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(DRIVER);
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    if (value < 0 || value > model().shared_per_block) return CUDA_ERROR_INVALID_VALUE;
    function->dynamic_shared_limit = value;
    function->has_opted_in = true;
    break;
  case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    function->allows_large_clusters = value;
    break;
  case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: break;
  default: fault("function attribute %d is not emulated", attribute);
  }
  return CUDA_SUCCESS;
}

// Of a kernel with clusters of its own, it answers only whether there is room for one.
CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction function,
                                      const CUlaunchConfig *config) {
  ENTER(CONTEXT);
  TRY(check_shape(*function, {config->gridDimX, config->gridDimY, config->gridDimZ},
                  {config->blockDimX, config->blockDimY, config->blockDimZ},
                  config->sharedMemBytes));
  *count = holds_cluster(config->hStream, *function);
  if (!config->numAttrs) return CUDA_SUCCESS;
  if (config->attrs->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
      config->attrs->value.clusterDim.x != 1)
    fault("only clusters of one are counted by an attribute");
  *count = int(blocks_at_once(config->hStream, config->blockDimX, config->sharedMemBytes));
  return CUDA_SUCCESS;
}

// The scheduler lets further blocks in when those that it has only wait.
CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared, CUstream stream,
                                   void **given) {
  ENTER(CONTEXT);
  if (grid_x * grid_y * grid_z > blocks_at_once(stream, {block_x, block_y, block_z}, shared))
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                        given, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **given,
                          void **) {
  ENTER(CONTEXT);
  const auto [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, attributes,
              attribute_count] = *config;
  CUcontext context = current_context();
  if (function->context && function->context != context) return CUDA_ERROR_INVALID_HANDLE;
  const dim3 grid(grid_x, grid_y, grid_z), block(block_x, block_y, block_z);
  TRY(check_shape(*function, grid, block, shared));
  if (!holds_cluster(stream, *function)) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  const auto arguments = copy_arguments(function->kernel, given);
  const unsigned limit = function->has_opted_in ? model().shared_per_block : DEFAULT_SHARED_LIMIT;
  GridLaunch launch = {
      &function->kernel,           grid, block, shared, limit, resident_blocks(block, shared),
      arguments->addresses.data(), false};
  for (unsigned i = 0; i < attribute_count; i++) {
    if (attributes[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      fault("launch attribute %d is not emulated", attributes[i].id);
    launch.is_dependent = attributes[i].value.programmaticStreamSerializationAllowed;
  }
  return submit(stream, [launch, arguments, context] {
    check_pointers(*launch.kernel, launch.arguments, context);
    run_grid(launch, uint64_t(setting("HIER_EMULATOR_SEED", 1)) << 32 | launches++);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **given, void **extra) {
  const CUlaunchConfig config = {grid_x,  grid_y, grid_z, block_x, block_y,
                                 block_z, shared, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, given, extra);
}
