// A schedule's alternatives, as candidates.
#ifndef API_TRIAL_SWEEP_H
#define API_TRIAL_SWEEP_H

#include "api/trial/trial.h"

// Appends a candidate for each combination of the kernel's schedule, or one if it has none. It
// fails if there are too many, or if not one can be honoured.
hier_status sweep_plan(Trial *trial, CandidateList *candidates);

// Append those that were refused, with the reasons: a line each after `prefix`, or "skipped".
void sweep_print_skipped(const CandidateList *candidates, const char *prefix, Text *out);
void sweep_write_skipped(const CandidateList *candidates, Json *json);

#endif
