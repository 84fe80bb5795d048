// The layouts of DLPack 1 (https://dmlc.github.io/dlpack), as far as they are read here.
#ifndef NATIVE_DLPACK_H
#define NATIVE_DLPACK_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_MANAGED = 13 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_BOOL = 6, DL_E4M3 = 10, DL_E5M2 = 12 };

typedef struct {
  int32_t type, id;
} DLDevice;

// An unversioned capsule points to a struct that begins with one.
typedef struct {
  void *data;
  DLDevice device;
  int32_t rank;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;

// Another major version may differ after the deleter.
typedef struct {
  uint32_t major, minor;
  void *manager, *deleter;
  uint64_t flags;
  DLTensor tensor;
} DLVersioned;

// An array type's __dlpack_c_exchange_api__. Its functions return 0, or raise.
typedef struct {
  uint32_t major, minor;
  void *older, *allocate, *export, *import;
  int (*read)(void *array, DLTensor *tensor);
  int (*find_stream)(int32_t device_type, int32_t device_id, void **stream);
} DLExchange;

#endif
