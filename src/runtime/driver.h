// The CUDA driver, loaded on first use so that the library links and starts without it. Only files
// in this folder include this header, and only when HIER_HAVE_CUDA is defined.
#ifndef RUNTIME_DRIVER_H
#define RUNTIME_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "runtime/failure.h"

// X(member, exported symbol, the release whose signature that symbol has)
// cuda.h maps some of these names to newer symbols in newer toolkits. Naming the symbol and the
// signature here lets a library built with any toolkit work with every driver from CUDA 12.0 on.
#define DRIVER_FUNCTIONS(X)                                                                        \
  X(Init, cuInit, 2000)                                                                            \
  X(DriverGetVersion, cuDriverGetVersion, 2020)                                                    \
  X(GetErrorName, cuGetErrorName, 6000)                                                            \
  X(GetErrorString, cuGetErrorString, 6000)                                                        \
  X(DeviceGetCount, cuDeviceGetCount, 2000)                                                        \
  X(DeviceGet, cuDeviceGet, 2000)                                                                  \
  X(DeviceGetName, cuDeviceGetName, 2000)                                                          \
  X(DeviceGetAttribute, cuDeviceGetAttribute, 2000)                                                \
  X(DeviceTotalMem, cuDeviceTotalMem_v2, 3020)                                                     \
  X(DevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000)                                        \
  X(CtxGetCurrent, cuCtxGetCurrent, 4000)                                                          \
  X(CtxSetCurrent, cuCtxSetCurrent, 4000)                                                          \
  X(CtxPushCurrent, cuCtxPushCurrent_v2, 4000)                                                     \
  X(CtxPopCurrent, cuCtxPopCurrent_v2, 4000)                                                       \
  X(CtxGetDevice, cuCtxGetDevice, 2000)                                                            \
  X(CtxGetId, cuCtxGetId, 12000)                                                                   \
  X(CtxSynchronize, cuCtxSynchronize, 2000)                                                        \
  X(StreamGetCtx, cuStreamGetCtx, 9020)                                                            \
  X(StreamGetId, cuStreamGetId, 12000)                                                             \
  X(StreamSynchronize, cuStreamSynchronize, 2000)                                                  \
  X(StreamWaitEvent, cuStreamWaitEvent, 3020)                                                      \
  X(StreamGetCaptureInfo, cuStreamGetCaptureInfo_v2, 11030)                                        \
  X(ThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, 10010)                     \
  X(UserObjectCreate, cuUserObjectCreate, 11030)                                                   \
  X(GraphRetainUserObject, cuGraphRetainUserObject, 11030)                                         \
  X(StreamUpdateCaptureDependencies, cuStreamUpdateCaptureDependencies, 11030)                     \
  X(GraphCreate, cuGraphCreate, 10000)                                                             \
  X(GraphAddKernelNode, cuGraphAddKernelNode_v2, 12000)                                            \
  X(GraphAddMemsetNode, cuGraphAddMemsetNode, 10000)                                               \
  X(GraphAddMemcpyNode, cuGraphAddMemcpyNode, 10000)                                               \
  X(GraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040)                                 \
  X(GraphLaunch, cuGraphLaunch, 10000)                                                             \
  X(GraphExecDestroy, cuGraphExecDestroy, 10000)                                                   \
  X(GraphDestroy, cuGraphDestroy, 10000)                                                           \
  X(PointerGetAttributes, cuPointerGetAttributes, 7000)                                            \
  X(MemAlloc, cuMemAlloc_v2, 3020)                                                                 \
  X(MemFree, cuMemFree_v2, 3020)                                                                   \
  X(MemHostAlloc, cuMemHostAlloc, 2020)                                                            \
  X(MemHostGetDevicePointer, cuMemHostGetDevicePointer_v2, 3020)                                   \
  X(MemFreeHost, cuMemFreeHost, 2000)                                                              \
  X(MemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, 3020)                                                   \
  X(MemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, 3020)                                                   \
  X(MemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, 3020)                                                   \
  X(MemsetD8Async, cuMemsetD8Async, 3020)                                                          \
  X(ModuleLoadData, cuModuleLoadData, 2000)                                                        \
  X(ModuleUnload, cuModuleUnload, 2000)                                                            \
  X(ModuleGetFunction, cuModuleGetFunction, 2000)                                                  \
  X(ModuleGetGlobal, cuModuleGetGlobal_v2, 3020)                                                   \
  X(FuncSetAttribute, cuFuncSetAttribute, 9000)                                                    \
  X(OccupancyMaxActiveClusters, cuOccupancyMaxActiveClusters, 11070)                               \
  X(LaunchKernelEx, cuLaunchKernelEx, 11060)                                                       \
  X(TensorMapEncodeTiled, cuTensorMapEncodeTiled, 12000)                                           \
  X(LaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000)                                      \
  X(GraphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute, 11000)                             \
  X(EventCreate, cuEventCreate, 2000)                                                              \
  X(EventRecord, cuEventRecord, 2000)                                                              \
  X(EventQuery, cuEventQuery, 2000)                                                                \
  X(EventSynchronize, cuEventSynchronize, 2000)                                                    \
  X(EventElapsedTime, cuEventElapsedTime, 2000)                                                    \
  X(EventDestroy, cuEventDestroy_v2, 4000)

#define DRIVER_MEMBER(member, symbol, release) PFN_cu##member##_v##release member;
typedef struct {
  DRIVER_FUNCTIONS(DRIVER_MEMBER)
  int version;
  const char *path;
  void *library; // for functions that only newer drivers have
} Driver;
#undef DRIVER_MEMBER

// Loads and initialises the driver the first time. Everything below needs it to have succeeded.
hier_status driver_load(void);
const Driver *driver(void);

// Whether this process is a fork of one that had loaded the driver.
bool driver_is_forked(void);

// Calls a driver function and gives a hier_status: DRIVER(MemAlloc, &pointer, bytes).
#define DRIVER(member, ...) driver_check(driver()->member(__VA_ARGS__), "cu" #member)
hier_status driver_check(CUresult result, const char *function);

// While any thread captures a graph, the driver refuses allocations and waits in all the others,
// and spoils the capture. Ours never concern captured work, so they are made between these two.
CUstreamCaptureMode driver_relax_capture(void);
void driver_restore_capture(CUstreamCaptureMode mode);

// These work in the current context, and are safe beside another thread's capture.
hier_status driver_allocate(size_t bytes, CUdeviceptr *address);
void driver_free(CUdeviceptr address);
hier_status driver_wait(CUstream stream);

static inline CUdeviceptr driver_address(const void *pointer) { return (uintptr_t)pointer; }
static inline void *driver_pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; }

#endif
