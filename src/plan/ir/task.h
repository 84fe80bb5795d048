// A Task is a statement after the planner's rewrites: an effect at every point of a box.
//
// By the time skeletons see tasks, no point reads what another point of the same task writes, so
// points may run in any order. Outputs are cleared by tasks of their own, where they need it. A
// `+=` is a plain store of a reduction unless its points collide. Cheap temporaries are inlined,
// and every large reduction depends on all the indices around it: any other is a task of its own.
#ifndef PLAN_TASK_H
#define PLAN_TASK_H

#include "plan/ir/term.h"

// An index that runs through 0..extent, which the host can evaluate. The extent may be negative.
typedef struct {
  const Symbol *symbol;
  const Poly *extent;
} Axis;
typedef LIST(Axis) AxisList;

// What a schedule may call an index of this task, once fusion has given it another's symbol.
typedef struct {
  const char *name;
  const Symbol *symbol;
} Alias;

// What a task's floats need. They are rough only if all that depends on them is stored in 16 bits.
typedef enum {
  PRECISION_FULL,
  PRECISION_TRUE_QUOTIENTS, // functions may be rough
  PRECISION_ROUGH,
} Precision;

typedef struct Task Task;
typedef LIST(Task *) TaskList;

struct Task {
  // A schedule knows it as `name@ordinal`.
  const char *name;
  int ordinal;
  Span span;
  LIST(Alias) aliases;
  bool is_generated; // it only clears or copies an array, and stands for no statement

  AxisList axes; // in the order of the target's subscripts
  // One TERM_STORE, perhaps within selects, checks, binds and an each. Null for a loop.
  const Term *effect;
  bool is_literal; // a skeleton made it, and it must be run as it stands, by one launch
  Precision precision;
  bool recomputes_products; // its reductions hold products that only `stream` computes quickly
  bool holds_rows; // it is a product whose readers are cheaper within its tiles, as rows or windows
  bool folds_lines; // a product whose tiles may each keep to one line of an image, to be folded
  const char *why_stored; // why its readers do not compute it again; or null
  bool is_fallback; // it serves the data that a faster launch cannot, so it assumes nothing of that
  bool moves_slices; // of a loop: a Tensor.slice_offset follows it, so only the host can run it

  const Term *source; // the effect before a skeleton merged its axes, for people to read; or null
  SymbolList loops;   // the counters of the loops around it that run inside its kernel

  // A `for` of the source. Its symbol is a SYMBOL_VAR, so it counts as known to the host.
  const Symbol *counter;
  const Poly *start, *end;
  const Poly *trips; // their difference, kept from overflowing; it may be negative
  TaskList body;
  // Of a `while`: a bool that is stored before the loop and last in its body, and says whether the
  // next iteration runs. Each loop around it that becomes an index adds a dimension. The loop then
  // runs while any element is true, and its statements are masked by their own.
  Tensor *goes_on;
  const char *why_serial; // why it did not become an index; or null
};

Axis axis_create(const char *name, const Poly *extent);
SymbolList axes_symbols(Arena *arena, const AxisList *axes);
const Axis *axes_find(const AxisList *axes, const Symbol *symbol); // or null
bool term_uses_only(const Term *term, const AxisList *axes);       // beside what the host knows
AxisList axes_without(Arena *arena, const AxisList *axes, const AxisList *others);
const Poly *axes_points(Algebra *algebra, const AxisList *axes);

// A point's place in the order of those axes, the last fastest.
const Poly *axes_number(Algebra *algebra, const AxisList *axes);

// One axis that counts through several, the last fastest, named `a_b`. `replacements` learns each
// part as a Poly of it, for term_substitute(). One part alone comes back as it is.
Axis axes_merge(const AxisList *parts, Table *replacements);

// The one store within an effect.
const Term *effect_store(const Term *effect);
const Term *task_store(const Task *task);
Tensor *task_target(const Task *task);
// The tensors that it reads or writes. A loop also has the buffers of its slices.
TensorList task_tensors(Arena *arena, const Task *task);
bool task_touches(const Task *task, const Tensor *tensor);
// Whether it stores to a tensor that the term reads, for a loop too.
bool task_writes_input(const Task *task, const Term *term);
// Whether its effect is one plain store, to another element at each point.
bool task_stores_plainly(const Task *task);
// Whether its effect is one plain store that reaches every element of its target once.
bool task_defines_target(const Task *task);
// The same, but a subscript may also be `stride * position + phase`.
bool task_overwrites_target(const Task *task);
// What such a task stores.
static inline const Term *task_value(const Task *task) { return task->effect->operands.items[0]; }
// For a task that defines its target: what its axes are at the element that `read` names.
Table task_axes_at(const Task *definition, const Term *read);
// A term over such a task's axes, at that element.
const Term *task_value_at(const Task *definition, const Term *value, const Term *read);
// The indices that tell its points apart: its axes, and those of the ranges that it walks.
SymbolList task_point_symbols(const Task *task);
bool task_sorts(const Task *task); // for a loop too
// Whether it is the task that gives an array the zeros that it starts as.
bool task_only_clears(const Task *task);
// Whether a point may read what another point writes.
bool task_has_hazard(const Task *task);
// Makes the names of its present axes and reductions' indices known to schedules.
void task_add_aliases(Task *task);
// The present name of the index that a schedule for this task calls `alias`.
const char *task_symbol_name(const Task *task, const char *alias);

// Whether distinct points of the axes give distinct subscripts.
bool place_is_injective(const Term *place, const SymbolList *symbols);
bool subscripts_are_injective(const PolyList *subscripts, const SymbolList *symbols);
// Bounds on a Poly as all of its indices run through their ranges.
PolyBounds poly_host_bounds(const Poly *poly);
// Whether two accesses provably never touch one element, wherever in their ranges each is.
bool places_are_disjoint(const Term *a, const Term *b);

// A copy in which axes and reductions' indices go by other symbols of the same extents.
// `replacements` maps each Symbol to the new one's Poly.
Task *task_rename(const Task *task, const Table *replacements);
// A copy of the task, with these axes and this effect.
Task *task_with(Arena *arena, const Task *task, AxisList axes, const Term *effect);

// Passes each effect that holds a reduction through term_rewrite(), in loops too. Returns whether
// one changed.
bool tasks_rewrite_reductions(const TaskList *tasks,
                              const Term *(*rewrite)(const Term *, void *context), void *context);

// Visits each task that has an effect, in loops too.
void tasks_visit(const TaskList *tasks, void (*visit)(Task *, void *context), void *context);

// Its reads, and then the place that it stores to.
TermList task_accesses(const Task *task);

// `C` or `C@2`.
const char *task_label(Arena *arena, const Task *task);
void task_print(const Task *task, int indent, Text *out);

#endif
