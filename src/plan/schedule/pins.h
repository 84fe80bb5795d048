// Pins: a schedule's lines as knobs, each attached to the statement that it names.
#ifndef PLAN_PINS_H
#define PLAN_PINS_H

#include "plan/plan.h"

typedef struct {
  const char *target;
  int ordinal;
  Span span;
  Knobs knobs;
  // Where each index and array name stands, by the name.
  Table name_spans;
  const char *refusal;       // why its statement could not be inlined, or cut, as it asks
  const char *fused_refusal; // why it could not be honoured in the launch of earlier statements
  bool is_honoured;
} Pin;

typedef struct {
  LIST(Pin *) list;
  Table by_target; // a Table for each, of its pins by ordinal
  Diagnostics *diagnostics;
} Pins;

// Needs a schedule without alternatives. Returns false after reporting a malformed directive.
bool pins_read(Arena *arena, const Schedule *schedule, Pins *pins);
// Needs plan->statements and their aliases. Returns false after reporting a name that is not there.
bool pins_check_names(const Plan *plan, const Pins *pins, bool sizes_are_made_up);

Pin *pins_find(const Pins *pins, const Task *task); // or null
// Records that the task was inlined or, with a reason, that it was not.
void pins_settle_inlining(Pins *pins, const Task *task, const char *reason);
// Returns false after reporting a line that had no effect.
bool pins_check_honoured(Arena *arena, const Pins *pins);

// Whether a knob is about a launch, and not about where a temporary lives.
bool knob_shapes_launch(Knob knob);
bool knobs_shape_launch(const Knobs *knobs); // whether any of them does
// `block(i=64, j=64)`.
const char *knob_text(Arena *arena, const Knobs *knobs, Knob knob);
ScheduleDirective knob_directive(Arena *arena, const Knobs *knobs, Knob knob);

#endif
