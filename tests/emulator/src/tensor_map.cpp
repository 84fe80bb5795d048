// cuTensorMapEncodeTiled, with the checks that cuda.h documents for it.
#include "tensor_map.hpp"

#include "device.hpp"

#include <cstring>

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

// By CUtensorMapDataType.
static constexpr uint16_t ELEMENT_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

static bool is_valid(const TensorMap &map) {
  for (unsigned i = 0; i < map.rank; i++) {
    if (!map.dims[i] || map.dims[i] > 1ULL << 32 || !map.box[i]) return false;
    if (i && (map.strides[i] % 16 || map.strides[i] >= 1ULL << 40)) return false;
  }
  const unsigned row_bytes = map.box[0] * map.element_bytes;
  return reinterpret_cast<uintptr_t>(map.base) % 16 == 0 && row_bytes % 16 == 0 &&
         (map.swizzle_bytes == 16 || row_bytes <= map.swizzle_bytes);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                                void *base, const cuuint64_t *dims, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *element_strides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  ENTER(CONTEXT);
  if (model().sm < 90) return CUDA_ERROR_NOT_SUPPORTED;
  if (reinterpret_cast<uintptr_t>(result) % 64 || !rank || rank > TensorMap::MAX_RANK ||
      type >= std::size(ELEMENT_BYTES) || swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
    return CUDA_ERROR_INVALID_VALUE;
  TensorMap map = {static_cast<char *>(base),
                   {},
                   {},
                   {},
                   {},
                   uint16_t(rank),
                   ELEMENT_BYTES[type],
                   uint16_t(16 << swizzle),
                   type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
                   TensorMap::MAGIC};
  for (unsigned i = 0; i < rank; i++) {
    if (!element_strides[i] || element_strides[i] > 8 || box[i] > 256)
      return CUDA_ERROR_INVALID_VALUE;
    if (element_strides[0] != 1 || interleave || fill) fault("this tensor map is not emulated");
    map.dims[i] = dims[i];
    map.strides[i] = i ? strides[i - 1] : map.element_bytes;
    map.steps[i] = element_strides[i];
    map.box[i] = (box[i] + element_strides[i] - 1) / element_strides[i];
  }
  if (!is_valid(map)) return CUDA_ERROR_INVALID_VALUE;
  memcpy(result, &map, sizeof map);
  return CUDA_SUCCESS;
}
