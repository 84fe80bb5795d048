// A schedule as it was written. The planner's table of knobs gives the words their meaning.
#ifndef IR_SCHEDULE_H
#define IR_SCHEDULE_H

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct {
  Span span;
  const char *name; // null for a number
  int64_t number;
} ScheduleValue;

// `i=64|128`, `4` or `A`.
typedef struct {
  Span span;
  const char *key; // or null
  LIST(ScheduleValue) alternatives;
} ScheduleSetting;

// `block(i=64, j=64)`, `shared()` or `inline`.
typedef struct {
  Span span;
  const char *name;
  LIST(ScheduleSetting) settings;
} ScheduleDirective;

// `C@2: ...`.
typedef struct {
  Span span;
  const char *target;
  int ordinal; // 1 if not written
  LIST(ScheduleDirective) directives;
  bool is_strict; // it is being tried, so it must be honoured or refused, and never ignored
} ScheduleLine;

typedef struct {
  LIST(ScheduleLine) lines;
} Schedule;

// A schedule with alternatives stands for every combination of them, the last setting varying
// fastest. The count saturates at INT64_MAX.
int64_t schedule_combination_count(const Schedule *schedule);
const Schedule *schedule_combination(Arena *arena, const Schedule *schedule, int64_t number);
// The same as one of several to try: the lines that listed alternatives are strict.
const Schedule *schedule_candidate(Arena *arena, const Schedule *schedule, int64_t number);

// Appends the lines in the language's syntax, each after `indent` and before `line_end`.
void schedule_print(const Schedule *schedule, const char *indent, const char *line_end, Text *out);
// The same as a whole `schedule` block.
void schedule_print_block(const Schedule *schedule, const char *kernel, Text *out);

#endif
