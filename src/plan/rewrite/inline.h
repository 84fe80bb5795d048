// What the two halves of inlining share: inline_choice.c decides, and inline.c substitutes.
#ifndef PLAN_INLINE_H
#define PLAN_INLINE_H

#include "plan/passes.h"

typedef struct {
  Plan *plan;
  Pins *pins;
  TaskList *tasks;
  const Symbol *loop;
  Table last_touch; // by tensor: its last task in the block, as a place in `tasks`
} Inliner;

// The tasks that read one definition.
typedef struct {
  TaskList readers;
  const char *obstacle; // why the definition must be stored whatever it costs, or null
  bool passes_loop;     // one lies before a reader
  bool is_complete;     // nothing else sees the stored elements
  bool adds_buffer;     // a reader would then read what it writes
} Uses;

// Whether it is `X[i - 1] ?? 0`, or a cast of the read in that.
bool term_is_padded_read(const Term *term);
// The reader's effect, with `value` in place of each read of the definition's target.
const Term *effect_with_inlined(const Task *reader, const Task *definition, const Term *value);
// Why the definition is stored, or null if it is to be inlined.
const char *inlining_obstacle(Inliner *inliner, const Task *definition, const Uses *uses);

#endif
