// Lowering: what every skeleton uses to turn a group of the Plan into kernels.
//
// Prologues and epilogues are one mechanism: a term is lowered in a Scope, which gives the plan's
// indices coordinates and may say that some terms are already in registers or shared memory.
#ifndef CODEGEN_LOWER_H
#define CODEGEN_LOWER_H

#include "codegen/codegen.h"
#include "codegen/kernel/kernel.h"
#include "plan/plan.h"

// ---- One group's launches (module.c) ----

typedef struct {
  const Plan *plan;
  const Group *group;
  Module *module;
  StepList *steps;
  Table *kernel_names;
  GroupList whiles; // the loops around the group that may have ended, outermost first
} Lowering;

void map_lower(const Lowering *lowering);
void reduce_lower(const Lowering *lowering);
void scan_lower(const Lowering *lowering);
void contract_lower(const Lowering *lowering);
void stream_lower(const Lowering *lowering);
void sort_lower(const Lowering *lowering);
void stencil_lower(const Lowering *lowering);
void resident_lower(const Lowering *lowering);

typedef struct Scope Scope;

// Starts a kernel and returns its outermost scope. `shape.name` is a suffix for the kernel's name,
// or null; the facts are filled in, and the group's statements are added to the comment.
Scope *lowering_begin_kernel(const Lowering *lowering, KernelShape shape);
// Finishes the kernel and appends its launch.
void lowering_end_kernel(const Lowering *lowering, Scope *scope);
// Appends a step that clears a dense tensor.
void lowering_zero(const Lowering *lowering, const Tensor *tensor);
// A copy of a small tensor in constant memory, which a step before the kernel's launch fills.
Memory *lowering_constant_copy(const Lowering *lowering, Scope *scope, const Tensor *tensor);
Address tensor_address(const Plan *plan, const Tensor *tensor);

// Prefetches, and waits for the launch before (overlap.c).
void lower_dependent_start(Scope *scope, SlabList prefetched);

// ---- Scopes (scope.c) ----

Scope *scope_create(const Plan *plan, Builder *builder);
// A scope sees its parents' bindings, and its own hide them. Bind before lowering in it.
Scope *scope_child(Scope *parent);
Builder *scope_builder(const Scope *scope);

void scope_bind_index(Scope *scope, const Symbol *index, const Poly *coordinate);
// The term has this value: a reduction its accumulator, say.
void scope_bind_value(Scope *scope, const Term *term, const Value *value);
// The element that the TERM_READ `place` names lives here, for stores as well as reads. The indices
// may use the plan's symbols, including those of reductions around the read.
void scope_bind_place(Scope *scope, const Term *place, Memory *memory, PolyList indices);
// The same for a copy of the element, which serves reads but is not stored to.
void scope_bind_copy(Scope *scope, const Term *read, Memory *memory, PolyList indices);
// The whole tensor lives here, in rank 1, throughout the kernel.
void scope_bind_memory(Scope *scope, const Tensor *tensor, Memory *memory);
// Every sort that is lowered here is of one row, which `read` looks an i64 rank up in.
typedef struct {
  const Value *(*read)(const void *context, const Term *sort, const Value *rank);
  const void *context;
} SortedRow;
void scope_bind_sorted(Scope *scope, SortedRow row);
SortedRow scope_sorted(const Scope *scope); // all zeros if there is none
// Whether the term has been given a value or a place.
bool scope_has(const Scope *scope, const Term *term);

bool scope_binds(const Scope *scope, const Symbol *index);
// The value or the element that was bound to the term, or null.
const Value *scope_value(const Scope *scope, const Term *term);
const Value *scope_place(const Scope *scope, const Term *place);
// Records that `place` was just given `value`; or, with no value, that its tensor has changed.
void scope_note_store(Scope *scope, const Term *place, const Value *value);
const Plan *scope_plan(const Scope *scope);

// A Poly of the plan, at the scope's coordinates.
const Poly *scope_poly(const Scope *scope, const Poly *poly);
// The tensor in global memory, and one element of it.
Memory *scope_memory(Scope *scope, const Tensor *tensor);
const Value *scope_element(Scope *scope, const Tensor *tensor, const Poly *const *subscripts);

// ---- Terms (lower_term.c) ----

// Builds whatever statements the term needs, and returns its value. Shared subterms are computed
// once, only the side of a select that is taken reads memory, and a reduction that has no value
// bound to it is a loop in this thread.
const Value *lower_term(Scope *scope, const Term *term);
// Binds a symbol to the value that a TERM_BIND gives it, unless the scope has done so.
void lower_lookup(Scope *scope, const Symbol *symbol, const Term *value);
// An i64 term, such as the end of a range, which gets the name unless it is a Poly already.
const Poly *lower_index(Scope *scope, const Term *term, const char *name);
// Opens the loop over a range, which build_end() closes, and binds its symbol in the scope.
void lower_range(Scope *scope, Range range);
// After a plain store, a read of the same place in the same scope gives the stored value. That is
// all that a store to a local tensor does.
void lower_effect(Scope *scope, const Term *effect);

// What a register that holds an element of the tensor is called: `x` for X.
const char *tensor_register_name(Arena *arena, const Tensor *tensor);
// The same for a window of it, unless the scope has a prefix: `next_X` for the next step's.
const char *scope_window_name(const Scope *scope, const Tensor *tensor);
void scope_prefix_windows(Scope *scope, const char *prefix);

// ---- Monoids (accumulate.c) ----

// A monoid's state. In an argmax or argmin, `where` is the position, or -1 until something has been
// seen. In a product that monoid_needs_exponent(), the state stands for `value * 2^where`.
typedef struct {
  const Value *value, *where;
} Partial;

Partial partial_identity(Builder *b, Monoid monoid, Type type);
// Declares variables that hold the identity.
Partial partial_declare(Builder *b, const char *name, Monoid monoid, Type type);
// Combines `next` into the elements `total`. `is_later` promises that `next` is a point further
// along than any in `total`, which spares argmax a comparison.
void partial_combine(Builder *b, Monoid monoid, Partial total, Partial next, bool is_later);
// One factor of a product, with its exponent apart.
Partial partial_of_factor(Builder *b, const Value *factor);
const Value *partial_result(Builder *b, Monoid monoid, Partial partial);

#endif
