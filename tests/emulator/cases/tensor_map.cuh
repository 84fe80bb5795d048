// What the cases that use TMA share.
#include "check.cuh"
#include <cuda.h>

// Describes rows of bf16 that are 128 bytes apart.
static CUtensorMap describe(void *base, cuuint64_t columns, cuuint64_t rows) {
  decltype(cuTensorMapEncodeTiled) *encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", reinterpret_cast<void **>(&encode),
                                   12000, cudaEnableDefault);
  alignas(128) CUtensorMap map;
  const cuuint64_t dims[] = {columns, rows}, strides[] = {128};
  const cuuint32_t box[] = {64, 64}, steps[] = {1, 1};
  require(!encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, base, dims, strides, box, steps,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "the tensor map was refused");
  return map;
}
