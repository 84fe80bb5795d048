// Joins a plan to what ptxas said of its kernels, for src/report.
#ifndef API_EXPLAIN_H
#define API_EXPLAIN_H

#include "api/pipeline.h"
#include "report/report.h"

// `binary` is null if NVRTC is missing; registers are then estimated. With no `request`, no change
// is advised.
void explain_add(Arena *arena, Report *report, const Lowered *lowered, const Arguments *arguments,
                 const Binary *binary, const PlanRequest *request);

#endif
