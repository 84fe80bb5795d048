// From a Plan to kernels and their launch list, and from those to CUDA text.
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "ir/launch.h"
#include "plan/planner.h"

typedef struct Kernel Kernel; // kernel.h

typedef struct {
  const Program *program;
  Target target;
  LIST(const Kernel *) kernels;      // by Launch.number
  LIST(const struct Group *) groups; // that each kernel came from
  LaunchList launches;
  bool needs_arch_features; // it must be compiled for sm_90a, not sm_90
} Module;

// Works in the plan's arena. The planner has made every decision, so it fails only if the module is
// past a limit. Then it reports that, and returns null.
const Module *codegen_lower(const Plan *plan, Diagnostics *diagnostics);

// Reports an index that outgrew the algebra, too many parameters, or too much constant memory.
bool module_check_limits(const Module *module, Diagnostics *diagnostics);

// The modules that are compiled together share this much. A null module takes none.
enum { MOST_CONSTANT_BYTES = 64 << 10 };
int64_t module_constant_bytes(const Module *module);

// Appends the kernels and the helpers they use: no includes and no host code.
void cuda_print_kernels(const Module *module, Text *out);

// The same for each kernel by itself, by Launch.number. A kernel that differs from an earlier one
// only in its names and comments gets the earlier one's text, unless each `has_lines`: directives
// that tie it to the source.
const char **cuda_print_each_kernel(Arena *arena, const Module *module, bool has_lines);

// Whether each is one kernel with no loop, and they differ only in the width of its indices. That
// costs a thread an instruction or two, which is not worth a second copy.
bool cuda_is_as_fast(Arena *arena, const Module *wide, const Module *narrow);

// A launcher's modules, from the one that serves the fewest calls.
typedef enum {
  TIER_FAST,    // for the sizes that were planned for
  TIER_OPEN,    // for other values of the larger sizes that that one has built in
  TIER_GENERAL, // for any call
  TIER_COUNT,
} Tier;

// One `extern "C"` launcher: it runs the first module whose required conditions the call meets,
// and whose clusters its stream holds. Any but the fast one is null where it is not needed, and the
// last has no conditions.
typedef struct {
  const Module *modules[TIER_COUNT];
} Launcher;

bool launchers_need_arch_features(const Launcher *launchers, int count);

// Append a whole .cu file for nvcc, or the header that declares its launchers.
void cuda_print_file(const Launcher *launchers, int count, const char *source_name, Text *out);
void cuda_print_header(const Launcher *launchers, int count, const char *source_name, Text *out);

// Appends the fast modules' kernels and helpers, with what each assumes and how to launch it.
void cuda_print_planned_kernels(const Launcher *launchers, int count, Text *out);

// Appends all the kernels and helpers alone, for NVRTC.
void cuda_print_all_kernels(const Launcher *launchers, int count, Text *out);

// Appends the launch list and the Kernel IR for people who work on the compiler.
void module_print(const Module *module, Text *out);

#endif
