// What the files of the checker share. It walks the syntax tree once, in order, and builds each
// kernel's Program as it goes. A wrong expression is reported where it is wrong and yields an
// invalid Typed, which everything accepts in silence, so one mistake gives one message.
#ifndef FRONTEND_CHECKER_H
#define FRONTEND_CHECKER_H

#include "frontend/files.h"
#include "frontend/frontend.h"
#include "frontend/limits.h"
#include "frontend/syntax.h"

// ---- Values ----

#define PI 3.14159265358979323846

// What an expression holds anywhere within it, folded or not.
enum {
  HOLDS_READ = 1,
  HOLDS_INDEX = 2,
  HOLDS_VARIABLE = 4,     // anything but literals and constants
  HOLDS_NARROW_FLOAT = 8, // a float that would be f64 in a size expression
  HOLDS_BINDING = 16,     // a reduction, a scan or a let
};

// A checked expression. All zeros is the invalid one.
typedef struct {
  const Expr *expr;
  int size; // of the tree that it unfolds to
  short depth;
  unsigned char holds;
  bool is_loose;     // a float, still f64, that has not yet met the type it will take: see loose.c
  bool has_elements; // loose, and made of integers that vary from point to point
  const Expr
      *power; // what a constant was folded from, if that is a power too large for f64's digits
} Typed;

// How floats are typed. A constant has a value for each.
typedef enum {
  FLOATS_F32, // the kernel's float type
  FLOATS_F64,
  FLOATS_OF_SIZE, // within a size expression, all of them are f64
} FloatMode;
enum { FLOAT_MODE_COUNT = FLOATS_OF_SIZE + 1 };

// ---- Names ----

typedef struct Binding Binding;
typedef struct ConstantTable ConstantTable;

typedef enum {
  USE_TARGET,
  USE_READ,
  USE_CONDITIONAL_READ,
  USE_GUARDED_READ, // on the left of `??`
} UseKind;

// A place where an index stands alone as a subscript.
typedef struct {
  UseKind kind;
  const Binding *array;
  int axis;
  Span span;
} IndexUse;

typedef struct IndexGroup IndexGroup;

// An unconditional read at `scale * index + offset`, with scale > 0 and offset >= 0.
typedef struct {
  Typed dimension;
  int64_t scale, offset;
  const IndexGroup *within; // the innermost indices around it
} AffineUse;
typedef LIST(AffineUse) AffineUseList;

typedef struct {
  Var *var;
  const IndexGroup *group;
  int position;       // in the group
  const Node *binder; // its `in`, or null
  Typed start, end;
  LIST(IndexUse) uses;
  AffineUseList affine_uses; // only of a new temporary's index
} Index;

// The free indices of a statement, or those of one reduction.
struct IndexGroup {
  const Node *reduction; // null for free indices
  LIST(Index *) indices;
  const IndexGroup *outer;
  bool makes_temporary;
};
typedef uint64_t IndexSet; // by position in a group

typedef enum {
  BINDING_BROKEN, // something already reported
  BINDING_CONST,
  BINDING_VALUE, // a size, a scalar, a loop's variable, a local name or a function's argument
  BINDING_INDEX,
  BINDING_ARRAY,
  BINDING_TABLE,
} BindingKind;

// What a function does with one of its arguments.
typedef struct {
  bool is_array;     // it is read with subscripts
  bool is_subscript; // it is a whole one, or a scan's index
} ArgumentUse;

struct Binding {
  BindingKind kind;
  Name name;
  const char *role;  // for messages: "a size"
  int frame, order;  // see Scope
  Binding *shadowed; // the same name in a caller's frame
  Binding *alias;    // the index or array that it is another name for, which is found in its place
  ArgumentUse *use;  // of an argument, while its function is checked apart from any call
  union {
    struct {
      Typed values[FLOAT_MODE_COUNT];
      const Node *to_expand; // for a file's const that binds variables, which each kernel must own
    } constant;
    Typed value;
    Index *index;
    ConstantTable *table;
    struct {
      Array *array;
      Typed *dims;
      int store_count;
      bool is_read;
      bool is_loose, has_elements; // as its value was
    };
  };
};

// A kernel, as other kernels see it.
typedef struct {
  const Declaration *declaration;
  int order;
  const Schedule *schedule;
  const Program *program; // with the file's own types; null after an error
  Table instances;        // by the type bindings in force: the same with those
  int depth;              // of the calls within it
  bool is_called;
} Callee;

// What `name(...)` and `x: name` can refer to, beside the built-ins.
typedef struct Callable Callable;
struct Callable {
  const Declaration *declaration; // a function, a type or a kernel
  int order;
  int since; // the same, or that of the import which made it visible
  bool is_broken;
  Type type;
  ArgumentUse *uses;       // a function's, for each argument
  const Callable *aliased; // of a type: the file's type that it is another name for, or null
  Callee *kernel;
};

// A kernel's body and each expansion of a function is a frame, which sees its own names and those
// of the file's declarations that come before `horizon`.
typedef struct {
  int frame, horizon;
  int mark;   // where its names start in Checker.locals
  File *file; // that `horizon` lies in
} Scope;

typedef struct Dimensions Dimensions;
typedef struct Holder Holder;
typedef struct Call Call;

// A kernel's calls of others, and of `grad`.
typedef struct {
  LIST(Call *) list; // in the order of the source
  int depth;
  Table counts;               // by Callee
  Table conditions;           // by text: those of the Program's preconditions
  Table tables;               // by their elements: the callees' that it has taken over
  LIST(Gradient *) gradients; // the valid ones
  int gradient_count;
} Calls;

// A `type` name, by its Callable's order, and the type that a call gives it.
typedef struct {
  int order, type;
} TypeBinding;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Files files;
  Table local_values; // by name: the innermost
  LIST(Binding *) locals;
  Scope scope;

  Table definitions; // by name: the caller's
  bool has_bad_definition;

  const Declaration *kernel; // or null
  int kernel_frame;
  Program *program;
  Calls *calls;
  LIST(TypeBinding) type_bindings; // of the calls whose callees are being checked, outermost first
  int errors_before_kernel;
  bool has_invalid_part; // which is not reported again if a function or a callee was at fault
  Dimensions *dimensions;
  Table stored_again;     // by Clause: the first stores to names that have another
  LIST(Holder *) holders; // of loose values, oldest first
  Table holder_of;        // by Var, and by Array

  // Where the expression being checked stands.
  FloatMode floats;
  const IndexGroup *indices; // the innermost
  bool is_conditional;       // it may not be evaluated
  bool is_dead;              // it is never evaluated
  int nesting, index_count;
  VarList loops;

  int earlier_errors; // in `diagnostics`, before this file
  int64_t work;       // counted against MAX_FILE_SIZE
  int called_statements;
  bool is_over_limit;
  Table warned; // by node, or by place in the text
} Checker;

// ---- scope.c ----

Checker checker_create(Arena *arena, Diagnostics *diagnostics, Files files);
// Whether there is any point in going on.
bool checker_has_stopped(const Checker *checker);
// Whether the current kernel's Program is of no use.
bool checker_kernel_has_failed(const Checker *checker);
// Reports that a limit was passed, and stops. `what` has one %d, for `limit`.
void checker_pass_limit(Checker *checker, Span span, const char *what, int limit);
void checker_charge(Checker *checker, Span span, int work);
Var *checker_add_var(Checker *checker, VarKind kind, Name name, Type type);

Binding *scope_find(const Checker *checker, const char *name);
const Callable *scope_find_callable(const Checker *checker, const char *name);
const Callable *scope_find_alias(const Checker *checker, const char *name);
Callee *scope_find_kernel(const Checker *checker, const char *name);
// Reports a name that hides another; the binding is then made all the same, but is not found.
Binding *scope_define(Checker *checker, BindingKind kind, Name name, const char *role);
void scope_define_alias(Checker *checker, Name name, const char *role, Binding *meant);
Binding *scope_define_in_file(Checker *checker, Name name);
// Forgets the names defined since `locals` had `mark` items.
void scope_release(Checker *checker, int mark);
// Returns the scope to go back to.
Scope scope_enter_frame(Checker *checker, int horizon);
void scope_leave_frame(Checker *checker, Scope outer);

typedef struct {
  Name name;           // where it first occurs
  bool is_in_brackets; // somewhere, as every index must be
  bool can_have_range; // somewhere it is a whole subscript, or has an `in`
} FreeName;

// Start one as `FreeNames names = {.seen.arena = arena}`.
typedef struct {
  LIST(FreeName *) list;
  Table seen;
} FreeNames;

// Adds the undefined names in `node` that no reduction binds.
void scope_collect_free_names(Checker *checker, const Node *node, FreeNames *names);
bool free_name_is_index(const FreeName *name);

// ---- typed.c ----

static inline bool typed_is_valid(Typed value) { return value.expr != NULL; }
static inline Type typed_type(Typed value) { return value.expr->type; }
static inline bool typed_is_constant(Typed value) {
  return value.expr && value.expr->kind == EXPR_CONSTANT;
}
static inline bool typed_is_int(Typed value, int64_t number) {
  return typed_is_constant(value) && value.expr->constant.i == number;
}
static inline bool typed_is_uniform(Typed value) {
  return !(value.holds & (HOLDS_READ | HOLDS_INDEX));
}
bool typed_are_valid(const Typed *values, int count);

// Reports an expression that unfolds to too large a tree.
bool require_within_limits(Checker *checker, Span span, int64_t size, int64_t depth);
// Makes `expr` a Typed that holds `parts`. Every function here passes invalid ones on.
Typed typed_make(Checker *checker, const Expr *expr, const Typed *parts, int count);
Typed typed_constant(Checker *checker, Span span, Scalar constant);
Typed typed_int(Checker *checker, Span span, int64_t number);
Typed typed_of_var(Checker *checker, Span span, const Var *var);
// The same variable or constant at another place in the source; anything else is left as it is.
Typed typed_moved(Checker *checker, Typed value, Span span);
// A float literal.
Typed typed_float(Checker *checker, Span span, double number);
// The operands must have the types that ops.h asks for. Constants are folded.
Typed typed_apply(Checker *checker, Span span, Op op, const Typed *operands);
Typed typed_apply_two(Checker *checker, Span span, Op op, Typed x, Typed y);
Typed typed_cast(Checker *checker, Typed value, Type type);
// Gives a loose value the kernel's float type, and anything else but a bool its arithmetic type.
Typed typed_settled(Checker *checker, Typed value);

Type checker_float_type(const Checker *checker);
// The type that the user sees: a loose value's is the kernel's float type.
Type typed_shown_type(const Checker *checker, Typed value);
// The arithmetic type that valid values meet in.
Type typed_meet(const Checker *checker, const Typed *values, int count);
// The same, except that bools alone stay bool.
Type typed_meet_or_bool(const Checker *checker, const Typed *values, int count);

// Converts valid values, in place, to the type that they meet in, which is a float if
// `needs_float`. They come out loose if none of them is a float with a type of its own.
void typed_unify(Checker *checker, Typed *values, int count, bool needs_float);
// Makes `whole` loose if it is a float and any of its parts is loose.
Typed typed_as_loose_as(Typed whole, const Typed *parts, int count);

// A value that is evaluated once, and used by its name.
typedef struct {
  Typed name, value;
  const Var *var; // null where the value is a variable or a constant, and so is its own name
} Let;
Let let_open(Checker *checker, Name name, Typed value);
// The same, but short arithmetic on indices is its own name, so subscripts show what they are.
Let let_open_subscript(Checker *checker, Name name, Typed value);
Typed let_close(Checker *checker, const Let *let, Span span, Typed body);

// ---- loose.c, signs.c, whole_powers.c ----

// Whether the least error in an operand can change the result by a whole step.
bool op_decides(Op op);
bool loose_is_literal(Typed value);
// An integer as a loose float. One that is loose already is left as it is.
Typed loose_from(Checker *checker, Typed value);
// Gives a loose value the type that it is computed in on its way to `to`.
Typed loose_settled(Checker *checker, Typed value, Type to);
// Notes that a loose expression is used as it is, in f64.
void loose_keep(Checker *checker, const Expr *expr);
// Leaves open the `type` of a Var or an Array, and returns the expression to give it.
const Expr *loose_hold(Checker *checker, const void *owner, Type *type, Typed value);
void loose_settle_holders(Checker *checker);

// Whether two valid values meet in an unsigned type, though one may be negative.
bool signs_differ(const Checker *checker, const Typed *pair);
// A comparison, minimum or maximum of such a pair.
Typed signs_apply(Checker *checker, Span span, Op op, const Typed *pair);
// The nearest i64 or u64 to an integer.
Typed signs_saturated(Checker *checker, Typed value, Type to);

// Lets a folded constant remember `operation`, if a cast may need it.
Typed remember_power(Checker *checker, Typed folded, const Expr *operation);
Typed cast_with_whole_powers(Checker *checker, Span span, Typed value, Type to);

// ---- expressions.c, operators.c, locals.c, calls.c, reductions.c ----

Typed check_expression(Checker *checker, const Node *node);
// The same for a value that goes straight to `type`, in which a sum may then accumulate.
Typed check_expression_for(Checker *checker, const Node *node, Type type);
// An integer, of any type. `what` names it in a message: "a subscript".
Typed check_integer(Checker *checker, const Node *node, const char *what);
Typed check_size_expression(Checker *checker, const Node *node, const char *what);
// Reports a value that reads an array or uses an index.
bool require_uniform(Checker *checker, Typed value, Span span, const char *what);
// Reports a value that a store cannot convert without a cast.
bool require_storable(Checker *checker, Typed value, const Node *node, Type type, const char *name);
// Null, after any error that is due, unless the node's name is that of an array or a table.
Binding *find_array(Checker *checker, const Node *node);
void report_rank(Checker *checker, const Node *node, const Array *array);
Typed check_subscript(Checker *checker, const Node *node, IndexUse use);
typedef enum { EDGE_RULE_NONE, EDGE_RULE_EDGE, EDGE_RULE_WRAP, EDGE_RULE_MIRROR } EdgeRule;
// Checks the subscripts of a read or a target, as i64, and applies the rule. `array` may be null.
Typed *check_subscripts(Checker *checker, const Node *node, const Binding *array, UseKind kind,
                        EdgeRule rule);
const Expr **typed_exprs(Checker *checker, const Typed *values, int count);
// Gives a constant its value in each FloatMode.
void check_constant(Checker *checker, const Node *node, Typed values[FLOAT_MODE_COUNT]);

Typed check_unary(Checker *checker, const Node *node);
Typed check_binary(Checker *checker, const Node *node, Typed left);
Typed check_condition(Checker *checker, const Node *node);
Typed check_select(Checker *checker, const Node *node);
// Checks a side that is evaluated only if `condition` is `when`.
Typed check_branch(Checker *checker, const Node *node, Typed condition, bool when);
// Converts the operands to the type that they meet in, or to a float type if `op` needs one.
Typed apply_promoted(Checker *checker, Span span, Op op, const Typed *operands);
Typed apply_unary(Checker *checker, Span span, Op op, Typed x);
Typed apply_binary(Checker *checker, Span span, Op op, Typed x, Typed y);
Typed apply_select(Checker *checker, Span span, Typed condition, Typed yes, Typed no);

// `type` is as for check_expression_for().
Typed check_locals(Checker *checker, const Node *node, Type type);

bool find_builtin(const char *name, Op *op);
Typed check_call(Checker *checker, const Node *node);
void check_function(Checker *checker, const Declaration *function, Callable *callable);
// Reports a call that does not have `count` arguments, or at least so many.
bool require_count(Checker *checker, const Node *call, int count, bool or_more);
// Reports an unknown type.
bool check_type_name(Checker *checker, Name name, Type *type);

// `is_for_f64` says that the result goes straight to f64.
Typed check_reduction(Checker *checker, const Node *node, bool is_for_f64);
Typed check_ranked(Checker *checker, const Node *node);

// ---- tables.c, edges.c, activations.c, random.c, bitcast.c, copies.c, rows/ ----

// Checks the NODE_TABLE of a constant. Returns null after an error.
ConstantTable *check_table(Checker *checker, Name name, const Node *node);
// Makes a constant's binding that of a table, or a broken one if `table` is null.
void table_bind(Binding *binding, ConstantTable *table);
int table_rank(const ConstantTable *table);
// The table as an array of the current kernel.
Binding *table_array(Checker *checker, const Binding *named);
// The element of a read whose subscripts are constants within a table, and otherwise the read.
Typed table_folded(Checker *checker, Typed read, const Typed *subscripts);

EdgeRule edge_rule_named(const char *name);
// The subscript within `dimension` that the rule reads in place of this one.
Typed edge_rule_apply(Checker *checker, EdgeRule rule, Typed subscript, Typed dimension);

// A built-in function that is spelt out in simpler ones.
typedef struct {
  const char *name;
  Typed (*expand)(Checker *checker, Span span, Typed x);
} Activation;
const Activation *activation_named(const char *name);
void activation_names(Arena *arena, NameList *names);
Typed apply_activation(Checker *checker, Span span, const Activation *activation, Typed x);

// `random`, `normal` or `philox`.
Typed check_random(Checker *checker, const Node *call);
Typed check_bitcast(Checker *checker, const Node *call);

// A copy that binds variables of its own. `renamed` maps a Var to the one to use in its place, and
// may be null. It reports an expression that has grown past the limits, and returns it as it is.
const Expr *copy_expression(Checker *checker, const Expr *expr, Table *renamed);
// A new variable like `var`, which `renamed` then maps it to. Its range is copied.
const Var *copy_var(Checker *checker, const Var *var, Table *renamed);
// The reduction over a prefix that a scan is at each point.
const Expr *copy_as_prefix(Checker *checker, const Expr *scan);

// What a copy has in place of the original's parts. Any may be null.
typedef struct {
  Table *
      renamed; // by Var, and by Array; a new one may have the type that its values are widened from
  const Var *var;
  const Expr *value; // for `var`. It is not copied.
} Replacements;
const Expr *copy_replacing(Checker *checker, const Expr *expr, Replacements replacements);
const Var *copy_binder(Checker *checker, const Var *var, Replacements replacements);
Store copy_store(Checker *checker, const Store *store, Replacements replacements);

// Finishes a kernel's scans, softmaxes and logsumexps, once every type and range is known.
void expand_rows(Checker *checker);

// ---- ranges.c, shrinking.c, dimensions.c ----

// Brings an index into scope. Returns null after an error.
Index *indices_add(Checker *checker, IndexGroup *group, Name name);
// Converts the ends of a range to i64.
void convert_range(Checker *checker, Typed *start, Typed *end);
void indices_set_range(Checker *checker, Index *index, const Node *binder);
// Finds the ranges that were not given, and orders the indices so that each range uses only those
// before it. Returns false after an error.
bool indices_resolve(Checker *checker, const IndexGroup *group, VarList *ordered);
IndexSet indices_used_by(const Checker *checker, const IndexGroup *group, const Node *node);
// Those that the index's range uses, among its own group.
IndexSet indices_needed_by(const Checker *checker, const Index *index);

// Notes an unconditional read's subscript, if it is affine in an index of a new temporary.
void shrinking_note(Checker *checker, Typed subscript, Typed dimension);
// Gives the index the range that keeps it within those reads. Returns false if there are none.
bool shrinking_apply(Checker *checker, Index *index);
// Whether the index's range overruns one of them at all large sizes.
bool shrinking_is_needed(Checker *checker, const Index *index);

Dimensions *dimensions_create(Arena *arena);
// Whether they are equal as expressions, once terms are collected.
bool dimensions_are_equal(Dimensions *dimensions, const Expr *a, const Expr *b);
// Whether `scale * a + offset >= b` provably holds once all the `sizes` are large. With no sizes,
// whether it always does.
bool dimensions_reach(Dimensions *dimensions, const VarList *sizes, int64_t scale, const Expr *a,
                      int64_t offset, const Expr *b);
// Whether `a >= b + gap` is proved.
bool dimensions_exceed(Dimensions *dimensions, const Expr *a, const Expr *b, int gap);
// Takes it as proved from now on.
void dimensions_assume_not_negative(Dimensions *dimensions, const Expr *expr);
// Whether it is a number, once terms are collected.
bool dimensions_find_number(Dimensions *dimensions, const Expr *expr, int64_t *number);
bool dimensions_share_a_variable(Dimensions *dimensions, const Expr *a, const Expr *b);

// ---- free_indices.c ----

// Brings those of a store or a call into scope. These return false after an error.
bool free_indices_open(Checker *checker, const Clause *clause, IndexGroup *group);
// Checks their `in`s and the conditions of `where`. `condition` stays invalid if there is none.
bool free_indices_limit(Checker *checker, const Clause *clause, Typed *condition);
void free_indices_close(Checker *checker, int mark);
// The index that a subscript or a binder names, or null.
Index *index_named_by(const Checker *checker, const Node *node);

// ---- call/: calls of kernels ----

// Whether a store's right side calls a kernel.
bool clause_is_call(Checker *checker, const Clause *clause);
// The targets of a store or a call, and the inout arguments. It needs no local name in scope.
NodeList clause_written_arrays(Checker *checker, const Clause *clause);
void check_kernel_call(Checker *checker, const Clause *clause, StatementList *block);
// Puts the callees' statements into the kernel, once its loose floats have their types.
void expand_calls(Checker *checker);
// What a `type` name stands for, within the calls being checked.
Type alias_type(Checker *checker, const Callable *alias);

// ---- grad/: gradients ----

Typed check_stop(Checker *checker, const Node *call);
bool clause_is_gradient(const Checker *checker, const Clause *clause);
void check_gradient(Checker *checker, const Clause *clause, StatementList *block);
// Replaces each `grad` by the statements that compute it. The rest of the kernel must be finished.
void expand_gradients(Checker *checker);

// ---- stores.c, loops.c, statements.c, signature.c, definitions.c ----

// Fills Checker.stored_again for a kernel's body.
void find_repeated_stores(Checker *checker, const ClauseList *body);
// The array that a store to this name goes to. Null after an error, or if it sets `is_new`.
Binding *find_target(Checker *checker, Name name, StoreOperator store, bool *is_new);
// These two are for the target of a new temporary, and pass over a `:`. They need its free indices
// in scope, and the second their ranges; it returns null after an error.
bool require_distinct_indices(Checker *checker, const Node *target);
const Typed *find_new_dimensions(Checker *checker, const Node *target);
// Gives `store` the clause's operator, and the value converted for it: null after an error.
void store_set_value(Checker *checker, const Clause *clause, Binding *target, Typed value,
                     bool may_collide, Store *store);
// Keeps later statements from being blamed for the absence of a store to this name.
void skip_store(Checker *checker, Name name);
void check_store(Checker *checker, const Clause *clause, StatementList *block);
// Keeps those of the loops around it that the condition uses, and those that their bounds do.
void precondition_set_loops(Arena *arena, Precondition *precondition, const VarList *all);
void check_loop(Checker *checker, const Clause *clause, StatementList *block);
void check_statement(Checker *checker, const Clause *clause, StatementList *block);
// Defines an array whose dimensions are still invalid; it is broken if its rank is too large.
Binding *define_array(Checker *checker, ArrayRole role, Name name, Type type, int rank);
// The same for one whose dimensions are written out, and are for check_dimensions() to set.
Binding *declare_array(Checker *checker, ArrayRole role, Name name, Type type, int rank);
void set_dimension(Binding *array, int axis, Typed dimension);
void check_dimensions(Checker *checker, Binding *array, const Node *type);
Statement *add_statement(Checker *checker, StatementList *block, StatementKind kind, Span span);
// Gives each of the kernel's stores its ordinal, after some were added.
void number_stores(Checker *checker);
// The names of the kernel's arrays, and then a name like `preferred` that is not among them yet.
Table array_names(Checker *checker);
const char *unused_array_name(Checker *checker, Table *names, const char *preferred);

// Returns null after an error.
const Program *check_kernel(Checker *checker, Callee *callee);

void definitions_load(Checker *checker, const Definition *definitions, int count);
// Each of these changes its last argument if the caller defined the name.
bool definitions_apply_to_type(Checker *checker, Name name, Type *type);
void definitions_apply_to_const(Checker *checker, Binding *constant);
// Fixes sizes and sets defaults. Calls must be expanded by then, as they see neither.
void definitions_apply_to_kernels(Checker *checker, const CheckedFile *file);
void definitions_report_unused(Checker *checker, const Definition *definitions, int count,
                               const CheckedFile *file);

// ---- hints.c: errors about names, with what was probably meant ----

void report_undefined_value(Checker *checker, const Node *node);
void report_undefined_function(Checker *checker, const Node *call);
void report_undefined_kernel(Checker *checker, const Node *call);
void report_undefined_reduction(Checker *checker, const Node *reduction);
void report_undefined_type(Checker *checker, Name name);
// Whether `name(...)` is a cast or a function, built in or not.
bool name_is_function(Checker *checker, const char *name);
// Whether any file has a kernel of this name, visible or not.
bool kernel_is_declared(const Checker *checker, const char *name);
// Each adds a help and returns true if it finds a name that is spelt much like `name`.
bool suggest_among(Diagnostics *diagnostics, const char *name, const NameList *candidates);
bool suggest_value(Checker *checker, const char *name);
// These two are abridged, for messages.
const char *node_quote(Checker *checker, const Node *node);
const char *expr_quote(Checker *checker, const Expr *expr);

// ---- warnings.c ----

void warn_of_operator(Checker *checker, const Node *node, Typed result);
// `literal` is a constant, about to become a `type`.
void warn_of_literal(Checker *checker, const Expr *literal, Type type);
void warn_of_range(Checker *checker, const Node *binder, bool is_loop);
void warn_of_first_store(Checker *checker, const Clause *clause, const Binding *target);
void warn_of_store(Checker *checker, const Clause *clause, const Binding *target,
                   const IndexGroup *group, IndexSet summed);
void warn_of_misspelt_outputs(Checker *checker);
// A function's body is checked at every call, and a callee's for each type, but is warned of once.
bool warning_is_news(Checker *checker, const void *subject);

// ---- subscript_warnings.c ----

void warn_of_negative_subscript(Checker *checker, const Node *subscript, Typed value,
                                const IndexUse *use);
void warn_of_negative_start(Checker *checker, const Index *index);
// `target` is null if the store makes it.
void warn_of_target(Checker *checker, const Clause *clause, const Binding *target,
                    bool has_condition);

#endif
