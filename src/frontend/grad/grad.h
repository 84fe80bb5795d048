// Reverse-mode differentiation. A `grad` becomes ordinary statements, so no later stage meets one:
//
//   Y[i] = tanh(sum[k](W[i, k] * X[k]))        Y_part[i] = sum[k](W[i, k] * X[k])
//   loss = sum[i](Y[i] ** 2)                   Y[i] = tanh(Y_part[i])
//   dX = grad(loss, X)                   ->    loss = sum[i](Y[i] ** 2)
//                                              grad.Y[i] = 2 * Y[i]
//                                              grad.Y_part[i] = grad.Y[i] * (1 - Y[i] * Y[i])
//                                              dX[k] = sum[i](grad.Y_part[i] * W[i, k])
//
// An array's adjoint is the derivative of the value with respect to it. A seed is the adjoint of
// one expression. The steps, for each `grad`:
//
//   activity.c   finds the arrays that lie between the arguments and the value
//   flatten.c    stores the reductions that a derivative would compute again
//   symmetry.c   finds the statistics, such as a softmax's, whose adjoints take a short cut
//   reverse.c    goes back through the statements, with loops.c; slabs.c keeps what they overwrite,
//                and checkpoints.c less of that for a long loop
//   stores.c     gives each store's value its seed
//   walk.c       carries that down to the reads, by the table in rules.c
//   adjoints.c   adds what arrives to their adjoints, as a gather wherever solve.c finds one
//   prune.c      drops whatever was made and is not needed
//
// passes.c does the same to a whole kernel, and divides the result into two kernels. probes.c makes
// the programs that compare a gradient with finite differences.
#ifndef FRONTEND_GRAD_H
#define FRONTEND_GRAD_H

#include "frontend/checker.h"
#include "ir/expr.h"

typedef LIST(const Expr *) ExprList;

// The part start..end of one axis of an array.
typedef struct {
  int axis;
  const Expr *start, *end;
} Piece;

// What is known of an array, a scalar or a local name. Copies of an array's contents share its one.
typedef struct {
  const Array *shape;   // or null, for a local name
  bool is_varied;       // it depends on an argument of the `grad`
  bool is_useful;       // the value depends on it
  bool is_consulted;    // an active statement reads it
  bool is_stored;       // the block stores to it
  bool is_defined_once; // by one store, and only for this block
  bool is_bypassed;     // its reads add nothing to its adjoint: see symmetry.c
  bool holds_bf16;      // the program has rounded its elements
  bool is_narrowed;     // it is an argument, and its gradient is rounded to bf16
  bool is_rounded;      // of a part that flatten.c made: as Walk.is_rounded
  bool is_bf16_factor;  // it is a bf16 temporary in a mixed-precision product
  const Array *adjoint; // at the statement that the reversal has reached; null for zeros
  const Array *carried; // the adjoint that a reversed loop keeps between iterations
  bool is_dense;        // every element counts towards the value, as far as is known
  const Store *formula; // or null: all of the adjoint, in a form so cheap that it is never read
  LIST(Piece) pieces;   // that its adjoint has been gathered from
} Cell;

typedef struct {
  const Array *array; // or null
  const Var *scalar;  // or null
  const Array *result;
  const Statement *handover; // or null: the store of the result to its target
} Argument;

// A loop around a `grad`, and what runs before it.
typedef struct {
  StatementList before;
  const Var *var;
} Enclosure;

// A `grad` as it was written.
struct Gradient {
  Span span;
  const Array *value;
  LIST(Argument) arguments;
  StatementList *block;
  const Statement *last; // of those that declare its results; null for a whole kernel's
  // For probes.c: the block up to the `grad`, before and after it was expanded.
  const Program *program;
  LIST(Enclosure) enclosures; // innermost first
  StatementList written, expanded;
};

typedef struct {
  Checker *checker;
  Arena *arena;
  const Gradient *gradient;
  Span span;          // of the statement at hand
  const char *target; // its target's name
  StatementList *out; // where new statements go
  Table cells;        // by Array, and by Var
  Table views;        // by Array: the one that holds its contents as they were at this statement
  Table shadows;      // by Array: those that are restored in place instead
  Table finished;     // by Array: those whose store a reversed loop need not run again
  Table made;         // by Array: the new ones, which join the Program if they are needed
  Table quotients;    // by Statement
  int depth;          // of the reversed loops around the statement
  int forward_count;  // of the rewritten block's statements, those that stand before the `grad`
  Table rules;        // by text: those that have been parsed
} Grad;

static inline bool grad_has_failed(const Grad *g) { return checker_kernel_has_failed(g->checker); }

// ---- build.c ----

Grad grad_create(Checker *checker, const Gradient *gradient);

const Expr *new_expr(const Grad *g, Expr expr);
const Expr *new_number(const Grad *g, Type type, double number);
const Expr *new_int(const Grad *g, int64_t number);
const Expr *new_var(const Grad *g, const Var *var);
const Expr *new_cast(const Grad *g, const Expr *value, Type type);

// These fold constants, and what adds 0 or multiplies by 1. `y` is null for one operand.
const Expr *new_apply(const Grad *g, Op op, const Expr *x, const Expr *y);
const Expr *new_select(const Grad *g, const Expr *test, const Expr *yes, const Expr *no);
// Either may be null, for no condition.
const Expr *new_and(const Grad *g, const Expr *first, const Expr *second);
// Whether a maximum or a minimum that was `old` now comes from the value. The first NaN wins.
const Expr *new_beats(const Grad *g, Monoid monoid, const Expr *value, const Expr *old);
const Expr *new_within(const Grad *g, const Expr *at, const Expr *start, const Expr *end);
// Null if there are no subscripts.
const Expr *new_inside(const Grad *g, const Array *array, const Expr *const *subscripts);
// Null if there are no terms.
const Expr *new_total(const Grad *g, const Expr *const *terms, int count);
const Expr *new_let(const Grad *g, const Var *var, const Expr *value, const Expr *body);
const Expr *new_reduce(const Grad *g, Monoid monoid, VarList indices, const Expr *body);
const Expr *new_read(const Grad *g, const Array *array, const Expr **subscripts);
// The read with `?? otherwise`.
const Expr *new_fallback(const Grad *g, const Expr *read, const Expr *otherwise);
const Expr *new_replaced(const Grad *g, const Expr *expr, const Var *var, const Expr *value);
// The index's value when its range is run through backwards.
const Expr *new_flipped(const Grad *g, const Var *index);
const Expr *index_extent(const Grad *g, const Var *index);
Var *new_index(const Grad *g, const char *name, const Expr *start, const Expr *end);
VarList only_index(const Grad *g, const Var *index);
// An index for each of the array's dimensions.
VarList indices_over(const Grad *g, const Array *array);
const Expr **subscripts_from(const Grad *g, VarList indices);

// Declares a new array, with the rank and dimensions of `shape`.
const Array *emit_array(Grad *g, const char *name, Type type, const Array *shape);
// Adds a copy of the store, so that its parts may be shared with others.
const Store *emit_store(Grad *g, Store store);
Store copying(const Grad *g, const Array *to, const Array *from);
// Stores all of `from`, or zeros if that is null.
void emit_copy(Grad *g, const Array *to, const Array *from);
const Array *emit_snapshot(Grad *g, const char *name, const Array *array);
// Adds a copy of the statement. `declare` makes the array that stands for each one that it
// declares.
typedef const Array *Redeclare(Grad *g, const Array *shape, const Array *original);
void emit_again(Grad *g, const Statement *statement, Replacements replacements, Redeclare *declare);
// Adds a loop, and moves the output into it.
Var *emit_loop(Grad *g, const char *name, const Expr *start, const Expr *end);
// The same, but returns the value of `range`, which counts down.
const Expr *emit_reversed_loop(Grad *g, const Var *range);
// Reports that the statement at hand has no derivative.
void refuse_derivative(const Grad *g, const char *reason, const char *help);

// Starts `g` on a new Program, with the original's variables and no arrays.
Program *begin_program(Grad *g, const Program *original, const char *name);
// Adds a copy of the array, as a parameter or a table.
Array *add_array(const Grad *g, const Array *like, ArrayRole role);
// Adds the tables of `from`, and notes them in `renamed`.
void end_signature(const Grad *g, const Program *from, Table *renamed);
void end_program(Grad *g);

// ---- queries.c ----

bool is_size_expr(const Expr *expr);  // it is a size expression
bool is_index_expr(const Expr *expr); // it is arithmetic on sizes and indices
bool uses_loop(const Expr *expr);
bool is_short(const Expr *expr); // enough to be repeated
bool is_number(const Expr *expr, double number);
bool is_stop(const Expr *expr);
bool exprs_match(const Expr *a, const Expr *b);
bool sizes_match(const Grad *g, const Expr *a, const Expr *b);
bool index_is_uniform(const Var *index);
// Whether the subscript is an index that runs over just that dimension.
bool covers_dimension(const Grad *g, const Expr *subscript, const Expr *dimension);
// Whether each element of its target is one of its points.
bool store_covers_target(const Grad *g, const Store *store);
// Whether evaluating it anywhere in its indices' ranges provably does not fault.
bool cannot_fault(const Grad *g, const Expr *expr);

StatementList copy_of_block(const Grad *g, const StatementList *block);
// The number of the block's statements that have run when an argument has the contents that count.
int find_origin(const Grad *g, const StatementList *block, const Array *argument);
// The stores of a statement, with those within a loop.
void collect_stores(const Grad *g, const Statement *statement, StatementList *stores);

// ---- activity.c ----

// `owner` is an Array or a Var.
Cell *cell_of(Grad *g, const void *owner);
Cell *array_cell(Grad *g, const Array *array);
Cell *argument_cell(Grad *g, Argument argument);
bool is_active(Grad *g, const Array *array);
bool is_varied(Grad *g, const Expr *expr);
bool statement_is_active(Grad *g, const Statement *statement);
// Spreads `is_varied` forwards and `is_useful` backwards.
void find_activity(Grad *g, const StatementList *block);
// Calls `visit` on each read and each variable whose derivative reaches the expression's.
bool find_source(const Expr *expr, ExprTest *visit, void *context);

// ---- path.c ----

typedef enum {
  STEP_INDEX,
  STEP_LOCAL,
  STEP_GUARD, // what lies within counts only where `expr` holds
  STEP_SEED,  // and only where `expr` is not 0, even if it is NaN
} StepKind;

// The way from a statement down to one of its expressions, innermost step first.
typedef struct Path Path;
struct Path {
  const Path *outer;
  StepKind kind;
  const Var *var;
  const Expr *expr;
};

const Path *path_step(const Grad *g, const Path *path, StepKind kind, const Var *var,
                      const Expr *expr);
// The condition may be null.
const Path *path_guard(const Grad *g, const Path *path, const Expr *condition);
const Path *path_indices(const Grad *g, const Path *path, VarList indices);
const Path *path_of_store(const Grad *g, const Store *store);
VarList path_index_list(const Grad *g, const Path *path);
bool path_has(const Path *path, StepKind kind);

typedef unsigned StepSet;
enum {
  LOCALS = 1 << STEP_LOCAL,
  GUARDS = 1 << STEP_GUARD,
  SEEDS = 1 << STEP_SEED,
  EVERY_STEP = LOCALS | GUARDS | SEEDS | 1 << STEP_INDEX,
};
// The value as seen from `base`, through these kinds of step: summed over indices, 0 where a guard
// fails, and within the local names that it uses.
const Expr *path_close(const Grad *g, const Path *path, const Path *base, StepSet kinds,
                       const Expr *value);
// Stores the value for each point of the indices that it uses, and returns the read. Null if those
// are no box.
const Expr *path_store(Grad *g, const Path *path, const char *name, const Expr *value);
// The same, or else a local name, which joins the path.
const Expr *path_hold(Grad *g, const Path **path, const char *name, const Expr *value);
// The same as path_store() for a scan along one of the path's indices.
const Expr *path_store_scan(Grad *g, const Path *path, const char *name, Monoid monoid,
                            const Var *index, const Expr *body);

// ---- flatten.c ----

// Adds the statement to the output, after the parts that it is split into.
void flatten_statement(Grad *g, const Statement *statement);

// ---- symmetry.c ----

// A store whose value is proportional to a power of an element of `divisor`.
typedef struct {
  const Statement *statement;
  const Array *divisor;
  double power;
  const int *subscripts; // of that element, as places among the store's indices
} Quotient;

// Sets `is_bypassed` and Grad.quotients, for a block that has been flattened.
void find_symmetries(Grad *g, const StatementList *block);

// ---- reciprocals.c ----

// At least the least normal number in size.
const Expr *away_from_zero(const Grad *g, const Expr *x);
// The statement as it is to be reversed. What that needs is added to the output.
const Statement *with_reciprocal(Grad *g, const Statement *statement);

// ---- rules.c ----

typedef struct {
  const Expr *seed;  // null if the derivative is 0
  const Expr *guard; // or null: the derivative is 0 where it fails
} Partial;
// The seed of an operation's operand. `result` is the operation, or a read that holds its value.
Partial rule_apply(Grad *g, const Expr *operation, int operand, const Expr *result,
                   const Expr *seed);

// ---- walk.c, folds.c, contractions.c ----

// What one read, scalar or local name adds to its adjoint, at each point of the path.
typedef struct {
  const Expr *source;
  const Path *path;
  const Expr *value;
} Contribution;
typedef LIST(Contribution) Contributions;

// The seed of a mixed-precision product, and the read of its rounded copy.
typedef struct {
  const Path *path;
  const Expr *exact, *stored;
} ProductSeed;

typedef struct {
  Grad *g;
  Contributions found;
  const Expr *root, *result; // the store's value, and null or a read that holds it
  bool is_rounded;           // the program goes on to round the expression at hand to bf16
  const Path *path;          // the root's
  const Expr
      *seed; // the root's; a product that is the whole value may replace it by a rounded copy
  ProductSeed product_seed; // the latest
} Walk;

void walk_expr(Walk *w, const Path *path, const Expr *expr, const Expr *seed);
// Whether its derivative multiplies the seed by something that may be NaN or infinite.
bool is_nonlinear(Grad *g, const Expr *expr);
// A reduction, a scan or a sort.
void walk_fold(Walk *w, const Path *path, const Expr *fold, const Expr *seed);

// Stores a seed that takes work, and changes the path and the sum to suit.
const Expr *seed_of_sum(Walk *w, const Path **path, Expr *sum, const Expr *seed);
// After a walk: lets a bias sum the rounded seed of its product, so that no other is stored.
void share_product_seed(Walk *w);
bool is_cast_to_bf16(const Expr *expr);
// Whether the sum, within these indices, is a matrix product.
bool is_contraction(const Grad *g, VarList around, const Expr *sum);
const Expr *new_rounded(const Grad *g, const Expr *value); // to bf16, in its own type

// ---- subscripts.c, solve.c ----

// slope * index + rest. Both are null if the expression has no such form.
typedef struct {
  const Expr *slope, *rest;
} Line;

Line line_in(const Grad *g, const Expr *expr, const Var *index);
// 0 unless the slope is a number.
int64_t fixed_slope(const Grad *g, Line line);
bool has_extent(const Grad *g, const Var *index, const Expr *extent);
VarList used_among(const Grad *g, const Expr *expr, VarList indices);
VarList without(const Grad *g, VarList indices, const Var *index);

// Whether no two of the store's points provably land on one element.
bool store_is_injective(const Grad *g, const Store *store);
// The least value of a subscript, or the greatest. Null unless it is one of the indices plus a
// size.
const Expr *end_of(const Grad *g, const Expr *subscript, VarList indices, bool is_greatest);
// Whether two stores to one array provably share no element.
bool stores_are_apart(const Grad *g, const Store *a, const Store *b);

// A contribution as its array sees it: A[subscripts] += sum[summed](guard ? value : 0) where free
typedef struct {
  const Expr **subscripts;
  VarList free, summed;
  const Expr *guard; // or null
  const Expr *value;
  bool is_whole; // `free` runs over the array, in its order
} Gather;
// Returns false if it must be scattered. `may_search` lets each element compare itself with a
// subscript that is read from data.
bool solve_gather(Grad *g, const Contribution *contribution, bool may_search, Gather *gather);

// ---- pieces.c ----

void note_pieces(Grad *g, Cell *cell, const Contribution *contribution);
// Adds the store, which copies the cell's adjoint, one piece at a time; or returns false.
bool emit_in_pieces(Grad *g, const Cell *cell, const Store *store);

// ---- adjoints.c ----

const Expr *adjoint_at(Grad *g, const Cell *cell, const Expr **subscripts);
// The adjoint as an array that may be stored to.
const Array *adjoint_to_change(Grad *g, Cell *cell);
// Replaces the adjoint by one that is 0 at the store's points, if a test on its indices finds them.
bool adjoint_mask(Grad *g, Cell *cell, const Store *store);
void adjoint_add(Grad *g, const Contributions *contributions, bool is_seed_dense);

// ---- stores.c, reverse.c, prune.c ----

// What the reversal of a store knows of its place in the block.
typedef struct {
  const Array *before, *after; // they hold the target's contents
  const Quotient *quotient;    // or null
  bool is_first;               // nothing before it needs the adjoint of the elements that it stores
} Setting;
// The store's reads are of views.
void reverse_store(Grad *g, const Store *store, Setting setting);
bool is_argument(const Grad *g, const Array *array);
// Rewrites the block that stands before the `grad`, and appends what computes its results. Returns
// the handover that this has made needless, or null.
const Statement *reverse_gradient(Grad *g, StatementList *block);
void prune_block(Grad *g, StatementList *block);

// ---- saving.c ----

// The arrays among `candidates` that cost less to keep than to compute again, or that the schedule
// says to keep, each with the narrowest Type that holds it. `joint` has the forward pass and then
// the backward pass.
Table choose_saved(Grad *g, const Differentiation *request, const Program *joint,
                   const Table *candidates);

#endif
