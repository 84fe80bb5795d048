// A call is planned with its real arguments, and the launch list records what the planner asked
// about them. Any later call that would give the same answers reuses the variant. Classes that
// differ only on the host, in a grid or a test, print the same CUDA and share one build.
//
// Variants are only ever added, so a warm call finds its own without a lock. Planning takes the
// kernel's lock, and NVRTC only the build's, so different builds compile in parallel.
#include "api/variants.h"

#include <stdlib.h>

struct Build {
  NvrtcRequest request;
  pthread_mutex_t lock;
  _Atomic bool is_done;
  Binary binary;
};

typedef struct {
  hier_kernel *kernel;
  const Arguments *arguments;
  Variant *variant;
} Planning;

static const Variant *find(const hier_kernel *kernel, const Target *device,
                           const Arguments *arguments) {
  for (const Variant *variant = kernel->variants; variant; variant = variant->next)
    if (variant->device == device &&
        launch_list_fits(&variant->lowered.module->launches, arguments))
      return variant;
  return NULL;
}

static Build *find_build(const hier_kernel *kernel, const NvrtcRequest *request) {
  for (const Variant *variant = kernel->variants; variant; variant = variant->next) {
    const NvrtcRequest *other = variant->build ? &variant->build->request : NULL;
    if (other && other->sm == request->sm &&
        other->needs_arch_features == request->needs_arch_features &&
        text_equal(other->text, request->text))
      return variant->build;
  }
  return NULL;
}

static hier_status plan(void *context) {
  const Planning *planning = context;
  const hier_kernel *kernel = planning->kernel;
  Variant *variant = planning->variant;
  PlanRequest request = pipeline_request(kernel, &kernel->units.items[0]);
  request.arguments = planning->arguments;
  TRY(pipeline_target(kernel, variant->device, &request.target));
  TRY(pipeline_lower(kernel, &variant->arena, &request, &variant->lowered));

  const Module *module = variant->lowered.module;
  if (module->needs_arch_features && request.target.sm != variant->device->sm)
    return FAIL(HIER_ERROR_USAGE, "code planned for sm_%d uses instructions that sm_%d lacks",
                request.target.sm, variant->device->sm);
  if (!module->launches.kernel_count) return HIER_OK;
  NvrtcRequest wanted = pipeline_print(&variant->arena, module, variant->device->sm);
  variant->build = find_build(kernel, &wanted);
  if (variant->build) return HIER_OK;
  variant->build = NEW(&variant->arena, Build);
  *variant->build = (Build){.request = wanted, .lock = PTHREAD_MUTEX_INITIALIZER};
  return HIER_OK;
}

static void free_variant(Variant *variant) {
  arena_free(&variant->arena);
  free(variant);
}

static hier_status add(hier_kernel *kernel, const Target *device, const Arguments *arguments,
                       const Variant **added) {
  Variant *variant = calloc(1, sizeof *variant);
  if (!variant) return FAIL_OUT_OF_MEMORY();
  variant->device = device;
  hier_status status =
      failure_guard(&variant->arena, plan, &(Planning){kernel, arguments, variant});
  if (status != HIER_OK) {
    free_variant(variant);
    return status;
  }
  variant->next = kernel->variants;
  kernel->variants = variant;
  kernel->plans++;
  *added = variant;
  return HIER_OK;
}

hier_status variants_get(hier_kernel *kernel, const Target *device, const Arguments *arguments,
                         const Variant **variant) {
  *variant = find(kernel, device, arguments);
  if (*variant) return HIER_OK;
  pthread_mutex_lock(&kernel->planning);
  *variant = find(kernel, device, arguments);
  hier_status status = *variant ? HIER_OK : add(kernel, device, arguments, variant);
  pthread_mutex_unlock(&kernel->planning);
  return status;
}

static hier_status finish(hier_kernel *kernel, Build *build) {
  int driver_version = 0;
  TRY(gpu_driver_version(&driver_version, NULL));
  TRY(pipeline_build(kernel, &build->request, driver_version, &build->binary));
  build->is_done = true;
  return HIER_OK;
}

hier_status variants_get_binary(hier_kernel *kernel, const Variant *variant,
                                const Binary **binary) {
  Build *build = variant->build;
  *binary = build ? &build->binary : NULL;
  if (!build || build->is_done) return HIER_OK;
  pthread_mutex_lock(&build->lock);
  hier_status status = build->is_done ? HIER_OK : finish(kernel, build);
  pthread_mutex_unlock(&build->lock);
  return status;
}

// A build lives in the arena of the oldest variant that has it, which is freed last.
void variants_free(hier_kernel *kernel) {
  while (kernel->variants) {
    Variant *variant = kernel->variants;
    kernel->variants = variant->next;
    if (variant->build) binary_free(&variant->build->binary);
    free_variant(variant);
  }
}

hier_status hier_get_statistics(hier_kernel *kernel, hier_statistics *statistics) {
  REQUIRE(kernel);
  REQUIRE(statistics);
  hier_statistics counts = {.plans = kernel->plans,
                            .compilations = kernel->compilations,
                            .cache_hits = kernel->cache_hits};
  return handle_write_struct(statistics, &counts, sizeof counts, "hier_statistics");
}
