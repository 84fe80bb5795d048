// The interpreter's state, shared by its parts.
//
// It has two ways to work. execute.c runs every statement and stores every array. demand.c stores
// nothing: it notes which statement defines each array, and computes the elements that are asked
// for. Expressions are evaluated the same way under both, straight from the Program.
#ifndef INTERP_MACHINE_H
#define INTERP_MACHINE_H

#include "base/table.h"
#include "interp/fold.h"
#include "interp/interp.h"
#include "ir/view.h"

typedef struct Recipe Recipe; // demand.c

// What is kept of a stored element's Value, beside the element.
typedef struct {
  double error;
  Drift drift;
} Uncertainty;

// An array's elements at one time. With no data, recipe or table, they are all zero.
typedef struct {
  const Array *array;
  View view;
  int64_t capacity;           // elements allocated here for the data, or 0 if it is the caller's
  Uncertainty *uncertainties; // in row-major order; null while every element is exact
  bool is_unknown; // a store that could have gone anywhere has left every element in doubt
  Recipe *recipe;
} Contents;

// What an expression is evaluated in.
typedef struct {
  Value *vars;       // by Var.id
  Contents **arrays; // by Array.id
  int64_t serial;    // tells one run of a statement from every other
  int index_count;   // indices that are bound
} Scope;

// The points that land on one element in one store.
typedef struct {
  int64_t place; // of the element, in row-major order
  bool is_hit;
  Value value; // under `=`, the last point's; otherwise the element's before the store
  Fold fold;
} Landing;

// How an operation lost its operands' numbers. A later kind explains a useless result better.
typedef enum {
  LOSS_NONE,
  LOSS_OF_INFINITIES, // NaN, from operands that are not finite
  LOSS_OF_RANGE,      // an overflow or a pole
  LOSS_OF_DOMAIN,     // NaN, from finite operands
} Loss;

typedef struct Machine Machine;
struct Machine {
  const Program *program;
  Diagnostics *diagnostics;
  const Machine *leader; // of its crew, or null
  Arena arena;
  jmp_buf *escape; // where machine_stop() goes
  InterpStatus status;
  Scope scope;

  bool tracks_errors, allows_tf32;
  bool has_functions;
  bool has_while;      // which cannot be followed on demand
  bool *holds_sums;    // by Array.id: whether it is a temporary that a sum was stored to
  Factors products;    // the range of the terms of every sum of products so far
  bool *holds_weights; // by Array.id: whether its elements may be a softmax's weights
  Type coarsest;       // the least precise float type that the program stores
  double grain;        // the largest relative error that one rounding, or one sum, may have
  uint64_t random;     // for drift_settled()
  Loss loss;           // the most telling so far
  const Expr *loser;   // the operation that first had it
  int speculation;     // above 0 in code that another implementation may not evaluate at all
  int sums;            // above 0 in the body of a sum

  Table facts; // by Expr or Store
  // Results worth keeping, which may all be forgotten whenever more are added.
  Arena cache_arena;
  Table cache;

  Progress progress;
  int64_t steps; // nodes evaluated so far
  int64_t next_report, step_limit;
  double expected_steps;

  struct Stores *stores;   // execute.c's working memory
  struct Sorts *sorts;     // sort.c's
  struct Demands *demands; // demand.c's
};

// ---- machine.c ----

// Runs `work`, and returns why it stopped. All else here must be called from within it.
InterpStatus machine_try(Machine *machine, void (*work)(Machine *, void *context), void *context);
_Noreturn void machine_stop(Machine *machine, InterpStatus status);
void machine_free(Machine *machine);

// Binds the sizes, the scalars and the signature's arrays, whose data stays the caller's.
void machine_bind(Machine *machine, const Arguments *arguments);

// Binds them as the leader has them now.
void machine_follow(Machine *machine, const Machine *leader);

// Reports progress and enforces the step limit, if enough steps have passed.
void machine_tick(Machine *machine);

// The cache's entries are copied in and out. A key is made of 8-byte words.
bool machine_recall(Machine *machine, const int64_t *key, int words, void *entry, size_t size);
void machine_remember(Machine *machine, const int64_t *key, int words, const void *entry,
                      size_t size);
// The same entry where it lies, which lasts until the next is added; or null.
const void *machine_peek(Machine *machine, const int64_t *key, int words);
void machine_forget(Machine *machine);

// Sets the shape to the array's declared one, in the current scope.
void contents_shape(Machine *machine, Contents *contents);
// Gives the contents row-major memory of their own, all zeros.
void contents_allocate(Machine *machine, Contents *contents);
// The count saturates at INT64_MAX.
int64_t contents_count(const Contents *contents);
int64_t contents_place(const Contents *contents, const int64_t *at);
void contents_locate(const Contents *contents, int64_t place, int64_t *at);
Value contents_get(Machine *machine, const Contents *contents, const int64_t *at);
void contents_set(Machine *machine, Contents *contents, const int64_t *at, Value value);

// ---- facts.c ----

// The indices and function arguments that an expression uses and does not bind.
const VarList *facts_uses(Machine *machine, const Expr *expr);
// The same for all of a sort but its rank.
const VarList *facts_key_uses(Machine *machine, const Expr *sort);
bool facts_depends(Machine *machine, const Expr *expr, const Var *var);
// Whether an i64 expression is a * index + b, where a and b do not depend on the index.
bool facts_is_affine(Machine *machine, const Expr *expr, const Var *index);
bool facts_reads(const Expr *expr, const Array *array);
// Whether it reads no array and holds no reduction.
bool facts_is_plain(const Expr *expr);
// If errors are tracked and the store is `Y = Y + ...` in a loop, that read of Y; otherwise null.
const Expr *facts_accumulator(const Machine *machine, const Store *store);
// Whether a factor is itself a sum, and so may be a link in a chain of contractions.
bool facts_is_link(const Machine *machine, const Expr *expr);
// Sets what the machine knows of the program as a whole.
void facts_survey(Machine *machine);

// How the terms of a reduction, a scan or a combining store are treated.
typedef struct {
  const Expr *body;
  const VarList *indices;
  double rounding;        // for fold_result()
  const Expr *f16_factor; // a read whose softmax weight may be rounded to f16, or null
  // If the factors of a term may be regrouped or rounded: what may underflow on the way. Or 0.
  double smallest;
  bool is_product; // and errors are tracked
  bool has_link;   // one of its factors is itself a sum, whose own factors may join the others
  bool is_chain;   // of contractions, which may overflow in another order
  // If it is a float sum of one read, or of the product of two, that move along a line as the last
  // index rises: those reads.
  int line_count;
  const Expr *lines[2];
} Terms;
const Terms *facts_terms(Machine *machine, Monoid monoid, const VarList *indices, const Expr *body);

// ---- evaluate.c ----

Value evaluate(Machine *machine, const Expr *expr);
// The same, and notes each factor of a product, apart from the links of a chain.
Value evaluate_factors(Machine *machine, const Expr *expr, Factors *factors);

// Where an access goes. If a subscript is in doubt, it may go anywhere in low..high.
typedef struct {
  int64_t at[MAX_RANK];
  int outside; // the first axis on which `at` is outside the array, or -1
  bool is_in_doubt;
  double errors[MAX_RANK];
} Site;
void evaluate_site(Machine *machine, const Contents *contents, const Expr *const *subscripts,
                   Site *site);
_Noreturn void site_fault(Machine *machine, const Contents *contents, const Expr *const *subscripts,
                          const Site *site, bool is_store);

// Visits the elements that a site in doubt may be, or returns false if they are more than `limit`.
bool site_visit(const Site *site, const Contents *contents, int64_t limit,
                void (*visit)(const int64_t *at, void *context), void *context);

// ---- reduce.c ----

typedef struct {
  int64_t start, end;
  bool is_in_doubt;
} Range;
Range evaluate_range(Machine *machine, const Var *index);

enum { MAX_KEY = 96 };
typedef struct {
  int64_t words[MAX_KEY];
  int count;
} Key;
// For the cache: names the expression and what its variables are, apart from `except` and a sort's
// rank. Fails if they are too many.
bool key_create(Machine *machine, const Expr *expr, const Var *except, Key *key);

// Adds to `fold` the terms at every point of the indices from `level` inward.
void reduce_points(Machine *machine, const Terms *terms, int level, Fold *fold);
Value reduce_term(Machine *machine, const Terms *terms, Monoid monoid);
Value reduce_result(Machine *machine, const Terms *terms, const Fold *fold);
Value evaluate_reduction(Machine *machine, const Expr *expr);
Value evaluate_scan(Machine *machine, const Expr *expr);

// ---- sort.c ----

Value evaluate_sort(Machine *machine, const Expr *expr);
// For each of so many keys.
static inline double steps_to_sort(double length) { return 1.5 * log2(length + 1); }

// ---- line.c ----

// Adds the terms over the last index's range in one tight loop, or returns false if it cannot.
bool line_sum(Machine *machine, const Terms *terms, Range range, Fold *fold);

// ---- execute.c ----

void execute_program(Machine *machine);
void execute_statements(Machine *machine, const StatementList *statements);
// Runs one store into the stored contents that the scope has for its target.
void execute_store(Machine *machine, const Store *store, Contents *target);

// Whether the current point meets the store's condition. It has an error if that is in doubt.
Value execute_condition(Machine *machine, const Store *store);
// What a store gives at the current point. `terms` are its own if it combines, and otherwise null.
Value execute_point(Machine *machine, const Store *store, const Terms *terms);

Landing landing_start(Machine *machine, const Store *store, Value before);
// A point in doubt may or may not land here, whatever `is_here` says of the reference's.
void landing_add(Landing *landing, const Store *store, Value value, bool is_here, bool is_in_doubt);
Value landing_result(Machine *machine, const Landing *landing, const Store *store);

// ---- crew.c ----

// Points that are independent of each other. No stretch is finished until all are computed.
typedef struct {
  void (*compute)(Machine *machine, int64_t from, int64_t to, const void *context);
  void (*finish)(Machine *machine, const void *context);
  const void *context;
} SharedWork;

// Only for a machine that tracks no errors, as those depend on the order of the points.
void crew_run(Machine *leader, const SharedWork *work, int64_t from, int64_t to);

// ---- loop.c ----

void execute_loop(Machine *machine, const Statement *loop);

// ---- demand.c ----

// Leaves in the scope a recipe for each array's final contents.
void demand_define(Machine *machine);
// An element of defined contents: from within an evaluation, and from outside any.
Value demand_element(Machine *machine, const Contents *contents, const int64_t *at);
Value demand_result(Machine *machine, const Contents *contents, const int64_t *at);

// ---- advice.c ----

// Says why an array's values are NaN, have underflowed or are too uncertain, and what to change.
void advice_print(const Machine *machine, const Array *array, const Comparison *comparison,
                  Text *out);

// ---- cost.c ----

// Roughly how many steps execute_program() would take, if each `while` ran one iteration.
double cost_of_program(Machine *machine);

#endif
