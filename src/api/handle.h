// What a hier_kernel is, and the small services that the files of this folder share.
#ifndef API_HANDLE_H
#define API_HANDLE_H

#include "interp/interp.h"
#include "plan/planner.h"
#include "runtime/executor.h"

// One of the source's kernels.
typedef struct {
  const Program *program;
  const Schedule *schedule; // or null
  LIST(Assumption) assumptions;
} Unit;

typedef struct Variant Variant;
typedef struct Warnings Warnings;

// The launch lists that have been read from the disk cache; see recall.h.
typedef struct {
  const Target *device;
  const LaunchList *list;
  const CacheKey *cubins; // by Launch.number
} Recollection;

typedef struct {
  Arena arena;
  Recollection *items;
  int count, capacity;
} Recollections;

// Only the members from `planning` on change after hier_compile().
struct hier_kernel {
  Arena arena;
  hier_kernel *original;    // or null: the one that this was derived from, and points into
  LIST(const char *) names; // of all the source's kernels
  LIST(Unit) units;         // the chosen or default one, or all
  SourceList imports;
  LIST(hier_parameter) parameters;
  const char *warnings;

  hier_device device;
  Fp32Mode fp32;
  unsigned switched_off;
  enum { ARCH_DEFAULT, ARCH_NATIVE, ARCH_NAMED } arch;
  Target named_target;
  Cache cache;
  CacheKey recipe; // see recall.h
  bool in_colour;
  bool has_lines; // its code is tied to the source, for profilers
  hier_progress progress;
  void *progress_context;

  pthread_mutex_t planning;
  _Atomic int owners; // of `arena`: the caller, and each kernel that was derived from this
  Recollections recollections;
  CubinPool cubins;
  _Atomic(Variant *) variants;        // newest first; none is ever removed
  _Atomic(Warnings *) later_warnings; // null until planning has added to `warnings`
  _Atomic uint64_t plans, compilations, cache_hits, kernels_compiled;
  Executor executor;
};

// Makes a kernel with no Program yet and the options of `original`, which it keeps alive.
hier_status handle_create_from(hier_kernel *original, hier_kernel **made);
// Gives the unit the schedule in `text`, unless that is null, and checks the one that it then has.
bool handle_schedule(const hier_kernel *kernel, Unit *unit, const char *text, const char *name,
                     Diagnostics *diagnostics);

// The kernel to run. It is wrong usage if `kernel` is null or none was chosen.
hier_status handle_unit(const hier_kernel *kernel, const Unit **unit);

// Makes the diagnostics the thread's failure.
hier_status handle_fail(const hier_kernel *kernel, hier_status status,
                        const Diagnostics *diagnostics);

// Succeeds for INTERP_OK. `diagnostics` are the interpreter's.
hier_status handle_fail_interpreting(const hier_kernel *kernel, InterpStatus status,
                                     const Diagnostics *diagnostics);

// Fails as wrong usage with "<complaint> '<name>'", and then the likely fix or the choices.
hier_status handle_fail_unknown(Arena *arena, const char *complaint, const char *name,
                                const char *const *choices, int count);

// The messages as the caller sees them, in the arena of `diagnostics`.
const char *warnings_render(const hier_kernel *kernel, const Diagnostics *diagnostics);
// Adds those that hier_warnings() does not have yet. `diagnostics` must hold no errors.
hier_status warnings_add(hier_kernel *kernel, const Diagnostics *diagnostics);
void warnings_free(hier_kernel *kernel);

// Copy a struct that opens with `struct_size` from or to the caller, whose header may be older or
// newer than ours. `name` is the struct's.
hier_status handle_read_struct(void *ours, size_t size, const void *theirs, const char *name);
hier_status handle_write_struct(void *theirs, const void *ours, size_t size, const char *name);

#define REQUIRE(pointer)                                                                           \
  do {                                                                                             \
    if (!(pointer)) return FAIL(HIER_ERROR_USAGE, "%s: '%s' is null", __func__, #pointer);         \
  } while (0)

// hier_type lists the types in the same order, from 1.
static inline hier_type handle_public_type(Type type) { return (hier_type)(type + 1); }

#endif
