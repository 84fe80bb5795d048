// Calls of kernels. The callee is checked by itself, into a Program of its own, and that is copied
// into the caller's. The call's free indices, which it is mapped over, join each statement, and
// give the temporaries a dimension:
//
//   kernel centre(X: f32[N]) -> (Y: f32[N]) {
//     m = mean[k](X[k])                               centre.m[r] = mean[k in 0..C](A[r, k])
//     Y[i] = X[i] - m                                 B[r, i] = A[r, i] - centre.m[r]
//   }
//   ... B[r] = centre(A[r])
//
// A call is checked where it stands (statement.c, operands.c, instances.c, sizes.c), and expanded
// once the caller's loose floats have their types (expand.c, overlap.c, points.c).
#ifndef FRONTEND_CALL_H
#define FRONTEND_CALL_H

#include "frontend/checker.h"
#include "ir/expr.h"

// Part of one of the caller's arrays: `X[b, :, h]`.
typedef struct {
  const Array *array;
  Typed subscripts[MAX_RANK]; // invalid where the dimension is kept
} Slice;

// What the call has for one of the callee's parameters or outputs.
typedef struct {
  const Parameter *parameter;
  const Node *node; // null for a scalar that takes its default
  // Of a scalar:
  const Var *scalar; // the callee's
  Typed value;
  // Of an array:
  const Array *formal; // the callee's
  Binding *binding;    // the caller's
  Slice *slice;
  bool is_new;  // the call makes it
  bool is_zero; // nothing can have stored to it yet
} Operand;

// What one of the callee's variables stands for, in the caller's terms.
typedef struct {
  Typed value;
  // The same where a negative number counts as 0, as the end of a range or a dimension does. It may
  // spare a max(), and so match the caller's other ranges.
  Typed extent;
  const Node *origin; // the operand that gave it, or null
} Meaning;

// `N=8` among the arguments.
typedef struct {
  const Node *node;
  int place; // among the callee's sizes
  Typed value;
} NamedSize;

struct Call {
  Checker *checker;
  const Clause *clause;
  const Node *node; // name(arguments)
  Callee *callee;
  const Program *program; // the callee's, for this call's types
  const char *label;      // what qualifies the callee's names: `attend`, then `attend@2`

  Operand *operands; // in the signature's order
  int count;
  LIST(NamedSize) named_sizes;
  IndexGroup group;
  LIST(Index *) indices; // each range uses only those before it; an IndexSet counts in this order
  Typed condition;       // valid only if `where` has one

  Table meanings; // by Var
  Table sources;  // by the callee's Source: this call's
  LIST(Precondition) preconditions;

  // Where its statements go.
  const StatementList *block;
  int position;
  // From the start of its expansion on:
  const Slice **slices; // by the id of the callee's array
  VarList loops;        // around it
};

static inline const char *call_name(const Call *call) { return call->node->name.text; }
static inline bool operand_is_written(const Operand *operand) {
  return operand->parameter->role != ARRAY_INPUT;
}
static inline IndexSet call_all_indices(const Call *call) {
  return call->indices.count ? UINT64_MAX >> (MAX_INDICES - call->indices.count) : 0;
}

// ---- statement.c ----

// Whether it names an array, and leaves some of its dimensions without a subscript.
bool node_keeps_dimensions(const Checker *checker, const Node *node);

// ---- operands.c ----

// Gives each parameter its node. These all return false after an error.
bool operands_match(Call *call);
void operands_find_targets(Call *call);
// Needs the free indices in scope.
bool operands_check(Call *call);
// Needs the instance. Finds the formals, and converts the scalars for them.
bool operands_convert(Call *call);
// The parameter that an argument goes to, or null. It reports nothing.
const Parameter *parameter_for(const Declaration *kernel, const Node *call, int place);
int count_colons(const Node *node);
// The dimension of the array that is the slice's `kept`-th, from 0.
int slice_axis(const Slice *slice, int kept);
void note_parameter(const Call *call, const Operand *operand);

// ---- instances.c ----

// The callee's Program for the operands' types, or null after an error.
const Program *instance_for(Call *call);

// ---- sizes.c ----

// Gives every size and scalar of the callee its meaning, and requires the shapes to agree.
bool sizes_bind(Call *call);
// The callee's dimension of an output or a temporary.
Typed sizes_dimension(Call *call, const Array *array, int axis, bool must_not_be_negative);
// Copies a size expression of the callee. `what` names it, if an argument makes it none.
Typed sizes_require_uniform(Call *call, const Expr *original, Typed copy, const char *what);

typedef enum { VERDICT_FALSE, VERDICT_TRUE, VERDICT_OPEN } Verdict;
Verdict sizes_decide(const Call *call, const Expr *condition);
// Reports it if it is false for all sizes, and keeps it unless it is true for all.
bool sizes_require(Call *call, Precondition precondition);
// Adds those kept, and the callee's own, to the caller's Program.
void sizes_add_preconditions(Call *call);

// ---- copy.c ----

// A place in the callee, as reached by this call.
Span copy_span(Call *call, Span span);
void copy_bind(Call *call, const Var *var, Meaning meaning);
const Meaning *copy_meaning(const Call *call, const Var *var);

// An expression of the callee, in the caller's terms.
Typed copy_expr(Call *call, const Expr *expr);
// The same where a negative number counts as 0.
Typed copy_extent(Call *call, const Expr *expr);
// An expression of the caller, with the meanings that the call's indices now have.
Typed copy_own(Call *call, Typed value);
// The same, with `var` at `at`.
Typed copy_at(Call *call, const Expr *expr, bool is_callees, const Var *var, Typed at);
// Makes a new index or loop variable, which the old one then stands for.
Var *copy_counter(Call *call, const Var *var, bool is_callees);
// All the subscripts of the slice's array, given those of its kept dimensions.
Typed *copy_subscripts(Call *call, const Slice *slice, const Typed *kept);
Typed read_slice(Call *call, Span span, const Slice *slice, const Typed *kept);

// An operation on integers or bools, less what adds 0 or multiplies by 1.
Typed size_apply(Checker *checker, Span span, Op op, Typed x, Typed y);

// ---- overlap.c ----

// Whether no two points of the call provably share an element of the slice.
bool overlap_keeps_points_apart(Call *call, const Slice *slice);
bool overlap_is_impossible(Call *call, const Slice *a, const Slice *b);
// Whether the slice's own subscripts are provably within its array.
bool overlap_is_inside(Call *call, const Slice *slice);
// Reports an inout argument that may overlap itself or another operand, and a target given twice.
bool overlap_check(Call *call);

// ---- points.c ----

// Where statements are being added.
typedef struct {
  Call *call;
  StatementList *block;
  Typed mask;      // if it is valid, the points that fail it do nothing
  IndexSet looped; // the indices that have become loops around it
  int depth;       // of those loops and the callee's
} Site;

// The call's indices that an expression of the caller uses, with those that their ranges do.
IndexSet points_used_by(const Call *call, Typed value);
IndexSet points_used_by_slice(const Call *call, const Slice *slice);
// Starts a statement: gives these of the call's indices new variables, until points_close().
VarList points_open(const Site *site, IndexSet indices);
void points_close(const Site *site);
// The site's mask and the condition, which may be invalid for none.
Typed points_masked(const Site *site, Typed condition);
// Ends the statement as a store. `store` has all but its target, subscripts and condition.
void points_store(const Site *site, Span span, Store store, const Slice *target, const Typed *kept,
                  Typed condition);
// Declares a temporary with a dimension for each of the indices, and then those of `shape`, an
// array of the callee's.
const Slice *points_declare(const Site *site, const Array *shape, IndexSet indices);
// Declares one that has just a value at each point, and stores that.
const Slice *points_hold(const Site *site, const char *name, Typed value);
// These move the site into the loops that they add. Closing the site outside ends them.
void points_add_loop(Site *site, Span span, const Var *var);
void points_open_loops(Site *site, IndexSet indices);

// ---- expand.c ----

void call_expand(Call *call, StatementList *block);

#endif
