// Launch lists in the disk cache. Planning and lowering a matrix product take far longer than
// loading its binary, so a later process recalls their result too.
#ifndef API_RECALL_H
#define API_RECALL_H

#include "api/handle.h"
#include "frontend/frontend.h"

// Stands for everything given to hier_compile() that a plan depends on.
CacheKey recall_recipe(const Source *source, const Imports *imports, const hier_options *options);

// The same for a kernel that hier_differentiate() made of the one with the recipe `original`.
CacheKey recall_derived_recipe(CacheKey original, const Program *program, const char *schedule);

typedef struct {
  const LaunchList *list; // null if none was found
  const CacheKey *cubins; // by Launch.number
  // Where it was looked for, and so where recall_keep() puts one.
  CacheKey place;
  bool has_place;
} Recalled;

// Looks for the list of the call's class, which lasts as long as the kernel. Whatever goes wrong,
// it only finds none. The caller holds the kernel's lock.
Recalled recall_find(hier_kernel *kernel, const Target *device, const Arguments *arguments);

// Stores a list where recall_find() found none.
void recall_keep(const hier_kernel *kernel, const Recalled *missed, const LaunchList *list,
                 const Binary *binary);

#endif
