// A call is planned with its real arguments, and the launch list records what the planner asked
// about them. Any later call that would give the same answers reuses the variant. Classes that
// differ only on the host, in a grid or a test, print the same CUDA and share one build.
//
// Variants are only ever added, so a warm call finds its own without a lock. Planning takes the
// kernel's lock, and NVRTC only the build's, so different builds compile in parallel.
#include "api/variants.h"

#include <stdlib.h>

#include "api/recall.h"

typedef struct {
  hier_kernel *kernel;
  const Arguments *arguments;
  Variant *variant;
} Planning;

static const Variant *find(const hier_kernel *kernel, const Target *device,
                           const Arguments *arguments) {
  for (const Variant *variant = kernel->variants; variant; variant = variant->next)
    if (variant->device == device && launch_list_fits(variant->list, arguments)) return variant;
  return NULL;
}

// The build that another variant has for `key`, or else a new one.
static Build *build_for(const hier_kernel *kernel, Arena *arena, CacheKey key, bool *is_new) {
  *is_new = false;
  for (const Variant *variant = kernel->variants; variant; variant = variant->next)
    if (variant->build && memcmp(&variant->build->key, &key, sizeof key) == 0)
      return variant->build;
  Build *build = NEW(arena, Build);
  *build = (Build){.key = key, .lock = PTHREAD_MUTEX_INITIALIZER};
  *is_new = true;
  return build;
}

// A recalled list has no text to compile, so it is of use only if its binary can be had too.
static bool adopt(hier_kernel *kernel, Variant *variant, const Recalled *recalled) {
  bool is_new = false;
  int driver_version = 0;
  Build *build = build_for(kernel, &variant->arena, recalled->binary, &is_new);
  if (is_new) {
    if (gpu_driver_version(&driver_version, NULL) != HIER_OK ||
        !binary_load(&build->binary, build->key, &kernel->cache, driver_version))
      return false;
    build->is_done = true;
    kernel->cache_hits++;
  }
  variant->list = recalled->list;
  variant->build = build;
  return true;
}

static hier_status plan(hier_kernel *kernel, Variant *variant, const Arguments *arguments) {
  Lowered lowered;
  PlanRequest request = pipeline_request(kernel, &kernel->units.items[0]);
  request.arguments = arguments;
  TRY(pipeline_target(kernel, variant->device, &request.target));
  TRY(pipeline_lower(kernel, &variant->arena, &request, &lowered));
  if (lowered.module->needs_arch_features && request.target.sm != variant->device->sm)
    return FAIL(HIER_ERROR_USAGE, "code planned for sm_%d uses instructions that sm_%d lacks",
                request.target.sm, variant->device->sm);
  variant->list = &lowered.module->launches;
  if (!variant->list->kernel_count) return HIER_OK;

  bool is_new = false;
  NvrtcRequest wanted = pipeline_print(&variant->arena, lowered.module, variant->device->sm);
  variant->build = build_for(kernel, &variant->arena, binary_key(&wanted), &is_new);
  if (is_new) variant->build->request = wanted;
  return HIER_OK;
}

static hier_status recall_or_plan(void *context) {
  const Planning *planning = context;
  hier_kernel *kernel = planning->kernel;
  Variant *variant = planning->variant;
  Recalled recalled = recall_find(kernel, variant->device, planning->arguments);
  if (recalled.list && adopt(kernel, variant, &recalled)) return HIER_OK;
  TRY(plan(kernel, variant, planning->arguments));
  kernel->plans++;
  // A process that recalled the plan would miss its warnings.
  if (variant->build && !kernel->later_warnings)
    recall_keep(kernel, &recalled, variant->list, variant->build->key);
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
      failure_guard(&variant->arena, recall_or_plan, &(Planning){kernel, arguments, variant});
  if (status != HIER_OK) {
    free_variant(variant);
    return status;
  }
  variant->largest_cluster = launch_list_largest_cluster(variant->list);
  variant->next = kernel->variants;
  kernel->variants = variant;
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
  arena_free(&kernel->recollections.arena);
}

hier_status hier_get_statistics(hier_kernel *kernel, hier_statistics *statistics) {
  REQUIRE(kernel);
  REQUIRE(statistics);
  hier_statistics counts = {.plans = kernel->plans,
                            .compilations = kernel->compilations,
                            .cache_hits = kernel->cache_hits};
  return handle_write_struct(statistics, &counts, sizeof counts, "hier_statistics");
}
