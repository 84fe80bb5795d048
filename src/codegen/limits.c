// What CUDA allows a kernel and a module, which is known only once they have been built.
#include "base/integer.h"
#include "codegen/codegen.h"
#include "codegen/kernel/kernel.h"

// CUDA 12.0 allows 4 KiB of parameters, and runtime/nvrtc.c words that refusal.
enum { MOST_PARAMETER_BYTES = 32764, TENSOR_MAP_BYTES = 128, CONSTANT_ALIGNMENT = 16 };

typedef struct {
  int bytes, alignment;
} Footprint;

static Footprint footprint_of_type(Type type) {
  return (Footprint){type_bytes(type), type_bytes(type)};
}

static Footprint footprint_of(const LaunchArgument *argument) {
  switch (argument->kind) {
  case ARGUMENT_INDEX: return footprint_of_type(argument->index.type);
  case ARGUMENT_SCALAR: return footprint_of_type(type_widened(argument->scalar->type));
  case ARGUMENT_DIVISOR: return (Footprint){sizeof(Divisor), _Alignof(Divisor)};
  case ARGUMENT_TENSOR_MAP: return (Footprint){TENSOR_MAP_BYTES, TENSOR_MAP_BYTES};
  case ARGUMENT_POINTER:
  case ARGUMENT_FAULT: break;
  }
  return footprint_of_type(TYPE_U64);
}

static int64_t parameter_bytes(const Kernel *kernel) {
  int64_t bytes = 0;
  for (int i = 0; i < kernel->parameters.count; i++) {
    Footprint footprint = footprint_of(&kernel->parameters.items[i].argument);
    bytes = int_round_up(bytes, footprint.alignment) + footprint.bytes;
  }
  return bytes;
}

static int64_t constant_bytes(const StepList *steps) {
  int64_t bytes = 0;
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) bytes += constant_bytes(&step->loop.body);
    if (step->kind == STEP_SET_CONSTANT)
      bytes += int_round_up(step->constant.bytes, CONSTANT_ALIGNMENT);
  }
  return bytes;
}

int64_t module_constant_bytes(const Module *module) {
  return module ? constant_bytes(&module->launches.steps) : 0;
}

static bool check_kernel(const Program *program, const Kernel *kernel, Diagnostics *diagnostics) {
  if (kernel->has_overflow) {
    diagnostics_error(diagnostics, program->span,
                      "the sizes in '%s' are too large, or combine in too many ways, for its "
                      "addresses to be computed",
                      program->name);
    diagnostics_help(diagnostics, "if many sizes are open, fix some of them");
    return false;
  }
  if (parameter_bytes(kernel) <= MOST_PARAMETER_BYTES) return true;
  diagnostics_error(diagnostics, program->span,
                    "one launch of '%s' needs %lld bytes of parameters for its arrays, scalars and "
                    "sizes, and a GPU takes %d",
                    program->name, (long long)parameter_bytes(kernel), MOST_PARAMETER_BYTES);
  diagnostics_help(diagnostics, "pass them in fewer, larger arrays, or split the kernel");
  return false;
}

bool module_check_limits(const Module *module, Diagnostics *diagnostics) {
  for (int i = 0; i < module->kernels.count; i++)
    if (!check_kernel(module->program, module->kernels.items[i], diagnostics)) return false;
  if (module_constant_bytes(module) <= MOST_CONSTANT_BYTES) return true;
  diagnostics_error(diagnostics, module->program->span,
                    "the schedule of '%s' puts %lld bytes in constant memory, which holds %d",
                    module->program->name, (long long)module_constant_bytes(module),
                    MOST_CONSTANT_BYTES);
  diagnostics_help(diagnostics, "name fewer arrays in constant(); each launch has its own copy");
  return false;
}
