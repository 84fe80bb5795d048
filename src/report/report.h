// --explain: how a plan maps a kernel to the GPU and what that costs, as text, JSON or a web page.
// It needs no GPU. Memory costs come from evaluating the Kernel IR's own addresses for whole warps.
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "codegen/codegen.h"

// What ptxas reported of one kernel.
typedef struct {
  bool is_known; // if not, the report makes an estimate and says so
  int registers, spill_bytes;
} KernelUsage;

typedef struct Explanation Explanation;

// Works in the plan's arena. `usages` is by Launch.number. Changes to the plan's `request` are
// tried, unless that is null.
const Explanation *explanation_create(const Plan *plan, const Module *module,
                                      const Arguments *arguments, const KernelUsage *usages,
                                      const PlanRequest *request);

// One timed schedule of a sweep.
typedef struct {
  const char *label;
  double seconds, occupancy;
  const char *verdict; // whether its result was checked
  bool is_wrong;
} SweepEntry;

typedef struct {
  LIST(const Explanation *) explanations; // one for each kernel, all for one target
  LIST(SweepEntry) sweep;                 // fastest first; only the page shows it
} Report;

void report_print_text(const Report *report, Text *out);
void report_print_json(const Report *report, Text *out);
void report_print_page(const Report *report, Text *out);

#endif
