// From source text to checked Programs and their schedules.
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "ir/program.h"
#include "ir/schedule.h"

// `-D name=value`: overrides a file's const or type, fixes a size, or gives a scalar its default.
typedef struct {
  const char *name, *value;
  const char *kernel; // the only one whose sizes and scalars it sets, or null for all
} Definition;

typedef struct {
  const Program *program;
  const Schedule *schedule; // the file's; it has no lines if there is none
} CheckedKernel;

typedef struct {
  LIST(CheckedKernel) kernels; // at least one, in the file's order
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

#endif
