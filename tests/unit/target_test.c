// Occupancy, against the toolkit's own calculator and the first CUDA GPU's well-known cases.
#include "expect.h"
#include "ir/target.h"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>

static cudaOccDeviceProp toolkit_device(const Target *target) {
  return (cudaOccDeviceProp){
      .computeMajor = target->sm / 10,
      .computeMinor = target->sm % 10,
      .maxThreadsPerBlock = target->threads_per_block,
      .maxThreadsPerMultiprocessor = target->threads_per_sm,
      .regsPerBlock = target->registers_per_sm,
      .regsPerMultiprocessor = target->registers_per_sm,
      .warpSize = WARP_SIZE,
      .sharedMemPerBlock = 48 << 10,
      .sharedMemPerMultiprocessor = (size_t)target->shared_per_sm,
      .numSms = target->multiprocessors,
      .sharedMemPerBlockOptin = (size_t)target->shared_per_block,
      .reservedSharedMemPerBlock = (size_t)target->shared_reserved,
  };
}

static int toolkit_blocks(const Target *target, int threads, int registers, int shared) {
  const cudaOccDeviceProp device = toolkit_device(target);
  const cudaOccFuncAttributes kernel = {.maxThreadsPerBlock = target->threads_per_block,
                                        .numRegs = registers,
                                        .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
                                        .maxDynamicSharedSizeBytes = (size_t)shared,
                                        .numBlockBarriers = 1};
  const cudaOccDeviceState settings = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
  cudaOccResult result = {0};
  assert_int_equal(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &settings,
                                                           threads, (size_t)shared),
                   CUDA_OCC_SUCCESS);
  return result.activeBlocksPerMultiprocessor;
}

static bool toolkit_allows_shared(const Target *target, int bytes) {
  const cudaOccDeviceProp device = toolkit_device(target);
  size_t carved = (size_t)bytes;
  return cudaOccAlignUpShmemSizeVoltaPlus(&carved, &device) == CUDA_OCC_SUCCESS;
}

static void matches_the_toolkit(void **state) {
  (void)state;
  const int architectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121};
  const int newest_known = 10 * __CUDA_OCC_MAJOR__ + __CUDA_OCC_MINOR__;
  for (int i = 0; i < COUNT_OF(architectures) && architectures[i] <= newest_known; i++) {
    Target target;
    assert_true(target_for_sm(architectures[i], &target));
    // CUDA 12 knows sm_120, but not sm_103 or sm_110.
    if (target.sm > 100 && !toolkit_allows_shared(&target, 0)) continue;
    assert_true(toolkit_allows_shared(&target, target.shared_per_sm));
    assert_false(toolkit_allows_shared(&target, target.shared_per_sm + 1));
    for (int threads = 1; threads <= 1056; threads += 31)
      for (int registers = 1; registers <= 255; registers += 2)
        for (int shared = 0; shared < 240 << 10; shared += 100 + shared / 5)
          assert_int_equal(target_occupancy(&target, threads, registers, shared).blocks,
                           toolkit_blocks(&target, threads, registers, shared));
  }
}
#else
static void matches_the_toolkit(void **state) {
  (void)state;
  SKIP_BECAUSE("cuda_occupancy.h is not installed");
}
#endif

static void matches_the_g80(void **state) {
  (void)state;
  const Target g80 = {.threads_per_sm = 768,
                      .blocks_per_sm = 8,
                      .registers_per_sm = 8192,
                      .threads_per_block = 512,
                      .registers_per_thread = 124,
                      .register_granule = 32,
                      .register_partitions = 1,
                      .shared_per_sm = 16384,
                      .shared_per_block = 16384,
                      .shared_granule = 512};
  const int full[] = {384, 256, 192, 128, 96};
  for (int i = 0; i < COUNT_OF(full); i++) {
    Occupancy occupancy = target_occupancy(&g80, full[i], 10, 0);
    assert_int_equal(occupancy.blocks * full[i], 768);
    assert_true(occupancy.fraction == 1);
  }
  assert_int_equal(target_occupancy(&g80, 512, 10, 0).warps, 16);
  assert_int_equal(target_occupancy(&g80, 512, 10, 0).limit, OCCUPANCY_THREADS);
  assert_int_equal(target_occupancy(&g80, 64, 10, 0).warps, 16);
  assert_int_equal(target_occupancy(&g80, 64, 10, 0).limit, OCCUPANCY_BLOCKS);
  assert_int_equal(target_occupancy(&g80, 256, 11, 0).limit, OCCUPANCY_REGISTERS);
  assert_int_equal(target_occupancy(&g80, 256, 10, 8192).limit, OCCUPANCY_SHARED);
}

static void reads_names(void **state) {
  (void)state;
  Target target;
  assert_true(target_for_name("sm_90a", &target));
  assert_int_equal(target.sm, 90);
  const char *const refused[] = {"", "sm_", "90", "sm_70", "sm_80a", "sm_090", "sm_99999999999"};
  for (int i = 0; i < COUNT_OF(refused); i++) assert_false(target_for_name(refused[i], &target));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(matches_the_toolkit),
                                     cmocka_unit_test(matches_the_g80),
                                     cmocka_unit_test(reads_names)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
