// What the files that translate a Program into tasks share.
#ifndef PLAN_TRANSLATE_TRANSLATOR_H
#define PLAN_TRANSLATE_TRANSLATOR_H

#include "plan/plan.h"

// What surrounds the expression being translated. It is saved and restored by value.
typedef struct {
  PolyList facts;     // from the class and the enclosing conditions
  SymbolList varying; // the enclosing indices and loops
  SymbolList reduced; // those among them that reductions bind
  PolyList extents;   // of those among them that run through boxes
  // It is evaluated at every point of those boxes and no other: there is no condition around it,
  // and no range that depends on another.
  bool is_regular;
  const Symbol *loop; // the innermost
  double points;      // the product of the largest numbers in the boxes' extents
} Surroundings;

typedef struct {
  Plan *plan;
  Diagnostics *diagnostics;
  const Term **values;  // by Var.id
  const Poly **origins; // by Var.id: what an index of a store is when its axis is 0
  Tensor **tensors;     // by Array.id
  Table derived;        // symbols, by the term that they stand for
  Surroundings around;
  const Var *tested_loop; // whose condition this is: it has a value that the host does not know
  const Var *excess;      // the index that gave the statement too many points, or null
} Translator;

// ---- signature.c ----

// Gives the sizes and scalars their values, and the signature's arrays their tensors.
void translate_signature(Translator *translator);
// The tensor that holds one of the program's arrays.
Tensor *translate_array(Translator *translator, const Array *array);

// ---- expr.c ----

const Term *translate_expr(Translator *translator, const Expr *expr);
// A size expression always has a Poly, if only a symbol that the host computes.
const Poly *translate_size(Translator *translator, const Expr *expr);
// The same as translate_expr(), but a size expression is a TERM_INDEX.
const Term *translate_bound(Translator *translator, const Expr *expr);
// The same, unless the GPU had better compute it.
const Term *translate_subscript(Translator *translator, const Expr *expr);

void translate_assume(Translator *translator, const Term *condition, bool holds);
// The length of an index's or a loop's range, whose ends are given. It may be negative. Where the
// ends' difference could overflow, it is a size of its own, or null if the host cannot compute it.
const Poly *translate_extent(Translator *translator, const Var *index, const Poly *start,
                             const Poly *end);
// Enters an index's range. `extent` is null if the range is not a box.
void translate_enter(Translator *translator, const Symbol *symbol, const Poly *extent);

// Enters the range of a reduction's index. A box is moved to start at 0, unless it `keeps_start`.
Range translate_range(Translator *translator, const Var *index, bool keeps_start);

// ---- sort.c ----

const Term *translate_sort(Translator *translator, const Expr *expr);

// ---- tables.c ----

// A tensor with the table's shape, for settling subscripts. No task ever reads it.
Tensor *translate_table(Translator *translator, const Array *table);
// The element at a place in that tensor.
const Term *translate_table_read(const Array *table, const Term *place);
// An element of a short table of integers, as a Poly of its place; or null.
const Poly *table_as_poly(const Translator *translator, const Term *element);
// Spells out a short reduction, if that turns a table's elements into constants.
const Term *unroll_table_reduction(const Term *reduction);

// ---- points.c ----

// Counts the extent of an index among the points, and notes if they are then too many.
void translate_count(Translator *translator, const Var *index, const Poly *extent);
// Reports that, unless ordering the sums of `task` leaves few enough. The task may be null.
void translate_limit_points(Translator *translator, Task *task);

// ---- access.c ----

// What must happen before an element is touched: subscripts that depend on data are bound, and
// those that may lie outside are tested.
typedef struct {
  const Term *place;
  RangeList bindings; // each symbol's value is its range's `start`
  struct {
    const Term *condition; // null where none is needed
    int site;
  } tests[MAX_RANK];
} Location;

// An optional access (`??` or `?`) is never a fault, and its tests have no sites.
Location translate_location(Translator *translator, const Array *array, const Expr **subscripts,
                            bool is_store, bool is_optional);
// The rank of a sort of `count` keys, settled as a subscript is.
const Term *translate_rank(Translator *translator, const Expr *rank, const Term *count);
const Term *location_is_inside(const Location *location);
const Term *location_check(const Location *location, const Term *body);
// A store that is skipped, or else reported, where the location lies outside.
const Term *location_guard(const Location *location, bool skips_outside, const Term *effect);
const Term *location_bind(const Location *location, const Term *body);

// ---- gather.c ----

// A sum into `location` from the points of a box. Its axes, masks and location may be changed.
typedef struct {
  AxisList *axes;
  TermList *masks;
  Location *location;
  const Term *value;
  bool skips_outside;
} Scatter;

// Changes the indices where that keeps points from colliding, and returns the value in the new
// ones.
const Term *scatter_as_gather(Plan *plan, Scatter scatter);

// ---- walks.c ----

// Makes the one range that is read from an array an axis with a mask, if the value is a product.
// Returns the value at that axis, or else null.
const Term *walk_as_axis(Plan *plan, Scatter scatter, Range walk);
// The same for a key. Returns the axes and the effect that must then check the keys, or null.
Task *key_as_axis(Plan *plan, Scatter scatter);

// ---- collisions.c, slots.c and buckets.c ----

// A combining store from the points of a box where `mask` holds, some of which may collide.
typedef struct {
  Span span;
  const Symbol *loop;
  const AxisList *axes;
  RangeList walks; // within the box; slots and buckets take none
  const Term *mask;
  const Location *location;
  bool skips_outside;
  Monoid monoid;
  const Term *value;
  AxisList repeats; // the loops around it whose iterations all add to the same array
  Type wide;        // in which colliding points are combined
} Collisions;

// Gives `task`, which has the store's axes, its effect, and adds the tasks that must come first.
// Returns one that must follow it, or null.
Task *combine_widely(Plan *plan, Collisions store, Task *task, TaskList *tasks);

// If it touches little of its target, returns the effect that combines a point in a wide slot, adds
// the tasks that must come first, and sets the one that converts the slots. Otherwise returns null.
const Term *combine_in_wide_slots(Plan *plan, const Collisions *store, TaskList *tasks,
                                  Task **after);

// If it is a large f32 sum of whole rows, makes `task` a gather of them and adds the tasks that
// must come first. Returns whether it did.
bool sum_by_buckets(Plan *plan, const Collisions *store, Task *task, TaskList *tasks);

// ---- program.c ----

// Adds the task that gives a tensor the zeros that it starts as.
void translate_clear(Plan *plan, Tensor *tensor, Span span, TaskList *tasks);

TaskList translate_block(Translator *translator, const StatementList *statements);

// ---- loop.c and store.c ----

void translate_loop(Translator *translator, const Statement *statement, TaskList *tasks);

void translate_store(Translator *translator, const Statement *statement, TaskList *tasks);

#endif
