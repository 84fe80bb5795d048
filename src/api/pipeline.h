// The compiler behind the frontend: from a checked kernel to machine code.
#ifndef API_PIPELINE_H
#define API_PIPELINE_H

#include "api/handle.h"
#include "codegen/codegen.h"

// A request with the kernel's settings. It still needs a target and arguments.
PlanRequest pipeline_request(const hier_kernel *kernel, const Unit *unit);

// Whether plans can depend on the variable's value, so that it is worth assuming.
bool pipeline_can_assume(const Var *var);
// A call whose sizes come from any few arguments, then from the assumptions, and are else large.
hier_status pipeline_make_up_call(Arena *arena, const Unit *unit, const hier_arg *args,
                                  size_t count, const Arguments **arguments);

// What runs on `device` plan for, or with no device, what hier_emit() does.
hier_status pipeline_target(const hier_kernel *kernel, const Target *device, Target *target);

typedef struct {
  const Plan *plan;
  const Module *module;
} Lowered;

// Plans and lowers, in `arena`. It fails only if the schedule cannot be honoured, or the sizes are
// beyond what can be indexed.
hier_status pipeline_lower(hier_kernel *kernel, Arena *arena, const PlanRequest *request,
                           Lowered *lowered);
// Its first half alone.
hier_status pipeline_plan(hier_kernel *kernel, Arena *arena, const PlanRequest *request,
                          const Plan **plan);
// Its second half alone.
hier_status pipeline_generate(const hier_kernel *kernel, Arena *arena, const Plan *plan,
                              const Module **module);

// The cubins of the module's kernels for `sm`, which are in `pool` and may not be built yet.
hier_status pipeline_print(const hier_kernel *kernel, Arena *arena, CubinPool *pool,
                           const Module *module, int sm, Binary *binary);

// `driver_version` is that of the driver that will run the binary, or 0.
hier_status pipeline_build(hier_kernel *kernel, const Binary *binary, int driver_version);
// Adds one build to the kernel's statistics.
void pipeline_count(hier_kernel *kernel, const BinaryCost *cost);

#endif
