// A call is planned with its real arguments, and the launch list records what the planner asked
// about them. Any later call that would give the same answers reuses the variant. Classes share the
// cubins of the kernels that they print alike, as when they differ only in a grid or a test.
//
// Variants are only ever added, so a warm call finds its own without a lock. Planning takes the
// kernel's lock, and NVRTC only the variant's, so different variants compile in parallel.
#include "api/variants.h"

#include <stdlib.h>

#include "api/recall.h"
#include "ir/launch_image.h"

typedef struct {
  hier_kernel *kernel;
  const Arguments *arguments;
  Variant *variant;
  bool has_planned;
} Planning;

static const Variant *find(const hier_kernel *kernel, const Target *device,
                           const Arguments *arguments) {
  for (const Variant *variant = kernel->variants; variant; variant = variant->next)
    if (variant->device == device && launch_list_fits(variant->list, arguments)) return variant;
  return NULL;
}

// A recalled list has no text to compile, so it is of use only if its cubins can be had too.
static bool adopt(hier_kernel *kernel, Variant *variant, const Recalled *recalled) {
  int count = recalled->list->kernel_count, driver_version = 0;
  Binary binary = {NEW_ARRAY(&variant->arena, Cubin *, count), .count = count};
  for (int i = 0; i < count; i++)
    if (cubin_with_key(&kernel->cubins, recalled->cubins[i], &binary.items[i]) != HIER_OK)
      return false;
  BinaryCost cost = {0};
  if (gpu_driver_version(&driver_version, NULL) != HIER_OK ||
      !binary_recall(&binary, &kernel->cache, driver_version, &cost))
    return false;
  pipeline_count(kernel, &cost);
  variant->list = recalled->list;
  variant->binary = binary;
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
  return pipeline_print(kernel, &variant->arena, &kernel->cubins, lowered.module,
                        variant->device->sm, &variant->binary);
}

static hier_status recall_or_plan(void *context) {
  Planning *planning = context;
  hier_kernel *kernel = planning->kernel;
  Variant *variant = planning->variant;
  Recalled recalled = recall_find(kernel, variant->device, planning->arguments);
  if (recalled.list && adopt(kernel, variant, &recalled)) return HIER_OK;
  TRY(plan(kernel, variant, planning->arguments));
  kernel->plans++;
  planning->has_planned = true;
  // A process that recalled the plan would miss its warnings.
  if (variant->binary.count && !kernel->later_warnings)
    recall_keep(kernel, &recalled, variant->list, &variant->binary);
  return HIER_OK;
}

// Planning takes megabytes, and a sweep through sizes meets hundreds of classes.
static void keep_only_list(void *context) {
  const Planning *planning = context;
  Variant *variant = planning->variant;
  const Program *program = planning->kernel->units.items[0].program;
  Text image = {.arena = &variant->kept};
  if (!launch_image_write(variant->list, program, &image)) return;
  const LaunchList *list = launch_image_read(&variant->kept, program, image.bytes, image.length);
  variant->binary.items = arena_copy(&variant->kept, (const void *)variant->binary.items,
                                     (size_t)variant->binary.count, sizeof(Cubin *));
  variant->list = list;
  arena_free(&variant->arena);
}

static void free_variant(Variant *variant) {
  arena_free(&variant->arena);
  arena_free(&variant->kept);
  free(variant);
}

static hier_status add(hier_kernel *kernel, const Target *device, const Arguments *arguments,
                       const Variant **added) {
  Variant *variant = malloc(sizeof *variant);
  if (!variant) return FAIL_OUT_OF_MEMORY();
  *variant = (Variant){.device = device, .building = PTHREAD_MUTEX_INITIALIZER};
  Planning planning = {kernel, arguments, .variant = variant};
  hier_status status = failure_guard(&variant->arena, recall_or_plan, &planning);
  if (status != HIER_OK) {
    free_variant(variant);
    return status;
  }
  if (planning.has_planned) (void)arena_try(&variant->kept, keep_only_list, &planning);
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

static hier_status build(hier_kernel *kernel, Variant *variant) {
  int driver_version = 0;
  TRY(gpu_driver_version(&driver_version, NULL));
  TRY(pipeline_build(kernel, &variant->binary, driver_version));
  variant->is_built = true;
  return HIER_OK;
}

hier_status variants_get_binary(hier_kernel *kernel, const Variant *variant,
                                const Binary **binary) {
  *binary = variant->binary.count ? &variant->binary : NULL;
  if (!*binary || variant->is_built) return HIER_OK;
  Variant *unbuilt = (Variant *)variant;
  pthread_mutex_lock(&unbuilt->building);
  hier_status status = build(kernel, unbuilt);
  pthread_mutex_unlock(&unbuilt->building);
  return status;
}

void variants_free(hier_kernel *kernel) {
  while (kernel->variants) {
    Variant *variant = kernel->variants;
    kernel->variants = variant->next;
    free_variant(variant);
  }
  cubin_pool_free(&kernel->cubins);
  arena_free(&kernel->recollections.arena);
}

hier_status hier_get_statistics(hier_kernel *kernel, hier_statistics *statistics) {
  REQUIRE(kernel);
  REQUIRE(statistics);
  hier_statistics counts = {.plans = kernel->plans,
                            .compilations = kernel->compilations,
                            .cache_hits = kernel->cache_hits,
                            .kernels_compiled = kernel->kernels_compiled};
  return handle_write_struct(statistics, &counts, sizeof counts, "hier_statistics");
}
