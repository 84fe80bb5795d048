// Binaries loaded into a context.
#ifndef RUNTIME_MODULES_H
#define RUNTIME_MODULES_H

#include "ir/launch.h"
#include "runtime/binary.h"
#include "runtime/driver.h"

// One cubin's module, and its kernel.
typedef struct Function Function;
struct Function {
  Function *next;
  const Cubin *cubin;
  CUmodule module;
  CUfunction handle;
  int shared_bytes; // the most dynamic shared memory that it has been allowed
  // The last answer about its clusters, which depends on the shared memory too.
  struct {
    bool is_known, fits;
    int shared_bytes;
  } clusters;
};

typedef struct LoadedModule LoadedModule;
struct LoadedModule {
  LoadedModule *next;
  const Binary *binary;
  Function *functions[]; // by Launch.number
};

// All zeros is an empty set. Its owner provides the locking, and makes the context current.
typedef struct {
  LoadedModule *first;
  Function *functions;
} Modules;

// Finds or loads the binary, which is that of `list` and no other.
hier_status modules_get(Modules *modules, const Binary *binary, const LaunchList *list,
                        const LoadedModule **module);
// Whether the context, which may be only a part of a GPU, can hold a cluster of each launch.
hier_status modules_fit_clusters(Modules *modules, const Binary *binary, const LaunchList *list,
                                 CUstream stream, bool *fits);
void modules_free(Modules *modules, bool context_lives);

#endif
