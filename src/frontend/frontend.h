// From source text to checked Programs and their schedules.
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "ir/arguments.h"
#include "ir/schedule.h"
#include "ir/target.h"

// `-D name=value`: overrides a file's const or type, fixes a size, or gives a scalar its default.
typedef struct {
  const char *name, *value;
  const char *kernel; // the only one whose sizes and scalars it sets, or null for the defaults
} Definition;

typedef struct {
  const Program *program;
  const Schedule *schedule; // the file's; it has no lines if there is none
  bool is_imported;
  bool is_called;  // by another kernel
  bool is_default; // the only one of the source that is not called; if there are several, all are
} CheckedKernel;

// `chosen` is the name that the caller gave, or null.
static inline bool kernel_is_run(const CheckedKernel *kernel, const char *chosen) {
  return chosen ? text_equal(chosen, kernel->program->name) : kernel->is_default;
}

typedef struct {
  SourceList files; // each once, whether the source imports it directly or not
  LIST(int) links;  // for every `import` in any of them, the Source.number that it led to
} Imports;

typedef struct {
  LIST(CheckedKernel) kernels; // at least one: the source's own in order, then imported ones
  Imports imports;
} CheckedFile;

typedef enum {
  FRONTEND_OK,
  FRONTEND_BAD_SOURCE,
  FRONTEND_BAD_DEFINITION, // it names nothing in the file, or its value does not suit the name
} FrontendStatus;

// `source` must outlive the result. Warnings may be added even on success.
FrontendStatus frontend_check(Arena *arena, const Source *source, const Definition *definitions,
                              int definition_count, Diagnostics *diagnostics, CheckedFile *file);

// Parses a schedule given apart from its program: bare lines, or `schedule NAME { ... }` blocks, of
// which the one for `kernel_name` is taken. Returns null after an error.
const Schedule *frontend_parse_schedule(Arena *arena, const Source *source, const char *kernel_name,
                                        Diagnostics *diagnostics);

// What to make a kernel's forward and backward kernels for.
typedef struct {
  const Program *program;
  ArrayList inputs, outputs; // of its signature, and floats; an inout array may be in both
  VarList scalars;           // further inputs
  // These decide what is saved.
  const Schedule *schedule; // or null
  const Arguments *typical;
  Target target;
} Differentiation;

typedef struct {
  const Program *forward; // the original itself, if nothing is saved
  const Program *backward;
} Passes;

// The results point into the original, which is only read. Both are null after an error.
Passes frontend_differentiate(Arena *arena, const Differentiation *request,
                              Diagnostics *diagnostics);

// Two Programs in f64 that compare one of a kernel's gradients with finite differences. They take
// those of its inputs that they need, its scalars and sizes, and then a scalar for each
// ProbeScalar. Each has one output, whose elements are the ProbeResults.
typedef struct {
  const Program
      *moved; // runs what the gradient sees through, as it is and with the arguments moved
  const Program *derived; // runs the derived statements too, and moves nothing
  Span span;
  LIST(const char *) arguments;
} Probe;

typedef enum {
  PROBE_SEED,  // of the direction
  PROBE_STEP,  // along it
  PROBE_FIRST, // the arguments from this one up to PROBE_END move
  PROBE_END,
  PROBE_SCALAR_COUNT,
} ProbeScalar;

typedef enum {
  PROBE_IS_REACHED, // 1, unless a loop around the gradient has no iteration
  PROBE_HERE,       // the value
  PROBE_THERE,      // the same after the step
  // And for each argument, its gradient along the direction; in `moved`, what that is added to.
  PROBE_SLOPES,
} ProbeResult;

// The Programs point into `kernel`, and are null after an error.
Probe frontend_probe(Arena *arena, const Program *kernel, const Gradient *gradient,
                     Diagnostics *diagnostics);

#endif
