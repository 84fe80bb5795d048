// The state behind the emulated driver: devices and their contexts, memory, and streams. One lock
// guards it all, and every driver call begins by taking it with ENTER.
#ifndef EMULATOR_DEVICE_HPP
#define EMULATOR_DEVICE_HPP

#include "report.hpp"

#pragma GCC visibility push(default)
#include "emulator.h"
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>
#include <memory>
#include <set>

// ---- device.cpp ----

// The card that every device poses as, chosen by the environment.
struct Model {
  int sm, multiprocessors, threads_per_sm, blocks_per_sm, shared_per_sm, shared_per_block;
};
const Model &model();
long setting(const char *name, long usual);

struct CUctx_st {
  int device;
  size_t allocated_bytes;
  int cluster_limit; // of a part of the device; 0 for the whole
};
CUcontext current_context();

struct Lock {
  Lock();
  ~Lock();
  HiddenFromThreadSanitizer hidden;
};

// Returns true if this is the call that a test wants to fail.
bool count_call(const char *name);

enum class Needs { NOTHING, DRIVER, CONTEXT };
CUresult check_call(const char *name, Needs needs);

#define ENTER(needs)                                                                               \
  const Lock lock;                                                                                 \
  TRY(check_call(__func__, Needs::needs))
#define TRY(call)                                                                                  \
  if (const CUresult error = (call)) return error

// Handles of one kind that are alive, so that a stale one is an error and a lost one is counted.
extern long live_objects;
template <class T> class Handles {
public:
  T *add(T *handle) {
    live_objects++;
    return *alive.insert(handle).first;
  }
  bool has(T *handle) const { return alive.count(handle); }
  const std::set<T *> &all() const { return alive; }
  CUresult destroy(T *handle) {
    if (!alive.erase(handle)) return CUDA_ERROR_INVALID_HANDLE;
    live_objects--;
    delete handle;
    return CUDA_SUCCESS;
  }

private:
  std::set<T *> &alive = *new std::set<T *>;
};

// ---- streams.cpp ----

// Work is put off until something waits for it, so that a missing wait gives a wrong answer.
using Work = std::function<void()>;
CUresult submit(CUstream stream, Work work);
// The stream's context, or null if it has none.
CUcontext context_of(CUstream stream);
CUresult finish_stream(CUstream stream);
void finish_all_streams();
// An error if the calling thread's capture forbids calls such as cuMemAlloc.
CUresult check_not_capturing();

// ---- memory.cpp ----

enum class MemoryKind { DEVICE, PINNED };
struct Allocation {
  size_t size;
  MemoryKind kind;
  CUcontext context;
};
// The allocation that holds all of these bytes, or null for ordinary host memory.
const Allocation *find_allocation(const void *start, size_t size);
void add_allocation(const void *start, Allocation allocation);
void remove_allocation(const void *start);

// ---- modules.cpp ----

// The kernel, linked into the program, whose host address this is.
CUfunction find_linked_kernel(const void *function);

#endif
