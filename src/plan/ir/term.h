// Terms: the planner's form of a statement's expressions and effects.
//
// Terms are interned, so equal terms are one pointer and sharing costs nothing. Integer arithmetic
// on indices is a Poly, and so is every subscript: one that depends on data is a symbol that a
// TERM_BIND gives its value. Reads are never checked themselves. Where the source might overrun,
// the read stands under a TERM_CHECK or a select, so a term is safe to evaluate wherever its
// statement would evaluate it, and only term_is_safe() can promise more.
#ifndef PLAN_TERM_H
#define PLAN_TERM_H

#include "plan/ir/tensor.h"

typedef struct Terms Terms; // the table that interns them
typedef struct Term Term;
typedef LIST(const Term *) TermList;

typedef enum {
  TERM_CONSTANT,
  TERM_INDEX,  // an i64
  TERM_SCALAR, // a scalar parameter that is not a symbol, as type_widened() of its type
  TERM_READ,
  // An element of a table, converted to the term's type. Operands: its place in row-major order.
  // Outside the table it is some other element, so it is always safe.
  TERM_TABLE,
  TERM_APPLY,  // a select may also choose between two effects
  TERM_CAST,   // operands: the value
  TERM_BIND,   // operands: the body, and the i64 value of the one bound symbol
  TERM_CHECK,  // operands: a condition and a body; if it fails, reports a fault and gives 0
  TERM_REDUCE, // operands: the body, then the start and end of each bound symbol
  // The key of some rank in a row, or under MONOID_ARGMIN its place there. Operands: the key, the
  // row's start (0) and end, and the rank. At a rank outside the row it has any value.
  TERM_SORT,
  // What a counter in memory held before this point added 1 to it. Operands: the read of the
  // counter, which no other task may make, and a value that tells the points apart.
  TERM_TICKET,
  // Effects, which have no value.
  TERM_STORE, // operands: the value
  TERM_EACH,  // runs an effect through ranges, in order; operands as for a reduction
  TERM_SKIP,
} TermKind;

// How a float operation must be carried out, where there is a choice that shows in its result.
typedef enum {
  METHOD_ANY,
  // Of an addition, a subtraction or a short sum; see rewrite/roundings.c.
  METHOD_UNFUSED,
  METHOD_FUSE_FIRST, // with the multiplication that is that operand, or the sum's body
  METHOD_FUSE_SECOND,
  // Of an f32 division that multiplies by a reciprocal, and corrects the product or does not. That
  // is a third operand, so that it is hoisted like any other term.
  METHOD_RECIPROCAL,
  METHOD_ROUGH_RECIPROCAL,
  METHOD_SCALED,      // of that operand, `1 / y`: a power of two keeps it in range
  METHOD_COMPENSATED, // of a sum that is too long for one thread to add plainly
  METHOD_ROUGH,       // of an f32 function: it is accurate only to 16 bits. exp2 has no subnormals.
} Method;

struct Term {
  TermKind kind;
  Type type;
  Method method;
  Terms *terms;
  int id; // rises with age
  TermList operands;
  SymbolList bound;
  SymbolList symbols;                                           // the free ones, oldest first
  bool is_effect, has_read, has_check, has_reduction, has_sort; // a sort counts as a reduction too
  uint64_t read_mask; // bit id % 64 of each tensor that it reads
  int depth;
  int size;                // nodes in the tree that it unfolds to; it saturates
  const char *name;        // what the source calls this value, if anything
  uint64_t last_visits[2]; // of the latest searches to pass through it
  union {
    Scalar constant;
    const Poly *index;
    const Var *scalar;
    struct {
      Tensor *tensor;
      const Poly **subscripts;
    } read;
    const Array *table;
    Op op;
    int site;      // TERM_CHECK: its place among the plan's fault sites
    Monoid monoid; // TERM_REDUCE, TERM_SORT
    struct {
      const Term *place; // the TERM_READ that would read the element back
      bool is_atomic;    // points collide, and are combined into the element by `monoid`
      Monoid monoid;
    } store;
  };
};

// A range that the host can evaluate starts at 0, except an argmax's or argmin's.
typedef struct {
  const Symbol *symbol;
  const Term *start, *end;
} Range;
typedef LIST(Range) RangeList;

// ---- Making (term/build.c, term/range.c) ----
//
// Constants are folded, and decided comparisons and selects are dropped.

// `facts` are host Polys known not to be negative. The list may grow later.
Terms *terms_create(Algebra *algebra, const PolyList *facts);
const PolyList *terms_facts(const Terms *terms);
Algebra *terms_algebra(const Terms *terms);
uint64_t terms_next_visit(Terms *terms); // a number that is in no term's last_visits
Arena *term_arena(const Term *term);

const Term *term_constant(Terms *terms, Scalar constant);
const Term *term_int(Terms *terms, Type type, int64_t value); // of any type
const Term *term_identity(Monoid monoid, const Term *like);   // of that one's type
const Term *term_index(Terms *terms, const Poly *index);
const Term *term_scalar(Terms *terms, const Var *scalar);
const Term *term_read(Terms *terms, Tensor *tensor, const Poly *const *subscripts);
const Term *term_table(const Array *table, Type type, const Term *place);
const Term *term_apply(Op op, const Term *const *operands);
const Term *term_unary(Op op, const Term *x);
const Term *term_binary(Op op, const Term *x, const Term *y);
const Term *term_times(const Term *x, const Term *y); // either may be null, for 1
const Term *term_select(const Term *condition, const Term *yes, const Term *no);
const Term *term_less(Terms *terms, const Poly *x, const Poly *y);
const Term *term_is_within(Terms *terms, const Poly *index, const Poly *end); // 0..end
const Term *term_cast(const Term *value, Type to);
// With no symbol, it only makes sure that the value is evaluated first.
const Term *term_bind(const Symbol *symbol, const Term *value, const Term *body);
const Term *term_check(int site, const Term *condition, const Term *body);
const Term *term_reduce(Monoid monoid, RangeList ranges, const Term *body);
const Term *term_sort(Monoid monoid, Range row, const Term *key, const Term *rank);
const Term *term_ticket(const Term *counter, const Term *holder);
const Term *term_store(const Term *place, const Term *value);
const Term *term_atomic(Monoid monoid, const Term *place, const Term *value);
const Term *term_each(RangeList ranges, const Term *effect);
const Term *term_when(const Term *condition, const Term *effect);
// The same kind of term over other operands.
const Term *term_with_operands(const Term *term, const Term *const *operands);
const Term *term_with_method(const Term *term, Method method);

// Gives the term a name for the generated code, unless it has one.
const Term *term_named(const Term *term, const char *name);

// A new SYMBOL_INDEX to bind an i64 value to, which knows its interval.
const Symbol *term_create_symbol(const Term *value);
// A new SYMBOL_INDEX that knows what it can of its ends.
Range range_create(const char *name, const Term *start, const Term *end);

bool term_as_scalar(const Term *term, Scalar *value);   // if it is a constant, or a constant index
bool term_is_constant(const Term *term, int64_t value); // of any type; `true` is 1
bool term_applies(const Term *term, Op op);
bool term_applies_any(const Term *term, const Op *ops, int count);
// Whether it is a product or a square. Its two factors go in `factors`, unless that is null.
bool term_as_product(const Term *term, const Term **factors);
bool term_is_power_of_two(const Term *term); // a float constant, of either sign
bool term_uses(const Term *term, const Symbol *symbol);
bool term_uses_any(const Term *term, const SymbolList *symbols);
bool term_varies_more(const Term *x, const Term *y); // it uses an index that `y` does not
// Whether arithmetic that gives this Poly cannot have wrapped.
bool poly_is_tame(const Poly *poly);
// Numbers that enclose an integer term.
Interval term_interval(const Term *term);
bool term_has_ranges(const Term *term); // it is a reduction, a sort or an each
// Whether parts of a reduction can be taken apart, and just their values combined. A position does
// not say which of two parts has the extreme, and a part of a product may overflow where the whole
// is 0.
bool reduction_can_be_split(const Term *reduction);
Range term_range(const Term *term, int number);
RangeList term_ranges(const Term *term);
static inline const Term *sort_key(const Term *sort) { return sort->operands.items[0]; }
static inline const Term *sort_length(const Term *sort) { return sort->operands.items[2]; }
static inline const Term *sort_rank(const Term *sort) { return sort->operands.items[3]; }
const Term *sort_at_rank(const Term *sort, const Term *rank);
// Whether the symbol tells its rows apart, which one that only its rank uses does not.
bool sort_row_uses(const Term *sort, const Symbol *symbol);
static inline bool range_uses(Range range, const Symbol *symbol) {
  return term_uses(range.start, symbol) || term_uses(range.end, symbol);
}
// The end of a range that starts at 0 and that the host can evaluate; otherwise null.
const Poly *range_extent(Range range);
// Whether only data limits its length. Where a condition masks it, that may be a sentinel, and the
// loop all but endless.
bool range_is_unbounded(Range range);

// ---- Magnitudes (term/magnitude.c) ----

// No run gets to the end of a range this long, so a longer one may be cut to it.
#define LONGEST_RANGE (INT64_C(1) << 62)

// The most that an integer term can be, either side of zero.
double term_magnitude(const Term *term);
// Whether it may lie so far out that its distance from another integer overflows.
bool term_may_be_huge(const Term *term);
bool poly_length_may_overflow(const Poly *start, const Poly *end);
// Whether it is a positive float of constants and sizes, far from the type's ends, as `sqrt(D)` is.
bool term_is_modest(const Term *term);

// ---- Rewriting (term/rewrite.c) ----

// `replacements` maps a Symbol, by pointer, to a Poly.
const Term *term_substitute(const Term *term, const Table *replacements);
const Term *term_replace_symbol(const Term *term, const Symbol *symbol, const Poly *value);
const Term *term_replace(const Term *term, const Term *old, const Term *new);
// Rebuilds a term from its leaves up, passing each distinct subterm through `rewrite` once.
const Term *term_rewrite(const Term *term, const Term *(*rewrite)(const Term *, void *context),
                         void *context);

// ---- Asking (term/query.c) ----

// The distinct subterms, operands first. A store's place is not among them.
TermList term_subterms(const Term *term);
TermList term_find(const Term *term, TermKind kind);
bool term_contains(const Term *term, const Term *part);
// The subterms that are evaluated whenever the term is, short of those within reductions.
TermList term_certain_subterms(const Term *term);
// Whether a condition, or a range, decides if an operand is evaluated.
bool term_operand_is_lazy(const Term *term, int operand);
bool term_reads(const Term *term, const Tensor *tensor);
const Term *term_lone_read(const Term *term, const Tensor *tensor); // null unless it has just one
// Of an effect: whether each of its reads of the tensor is converted to the type at once.
bool term_only_reads_as(const Term *term, const Tensor *tensor, Type type);

// Of a read or a store's place: its offset in elements, and how far that moves for a step of the
// index, or null if not by a fixed amount.
const Poly *access_offset(const Term *access);
const Poly *access_step(const Term *access, const Symbol *index);
bool access_steps_by(const Term *access, const Symbol *index, int64_t step);
bool access_is_contiguous(const Term *access, const Symbol *index); // forwards or backwards

// A reduction over a few points, known now, is just a longer expression: it is always unrolled.
enum { SMALL_REDUCTION = 64 };
int64_t term_constant_points(const Term *reduction); // -1 if not known now
bool term_is_large_reduction(const Term *term);
bool term_has_large_reduction(const Term *term);
// The large reductions that stand within no other one. Those among them that may be evaluated
// wherever `term` is, before it and apart from it, are put in `separable`; returns whether all are.
bool term_outer_reductions(const Term *term, TermList *separable);

// A scan is a reduction over 0..c+1 of a body that does not use c. Returns that c, or null. An
// argmax or argmin may also run over the last c+1 values of c's range.
const Symbol *term_scan_index(const Term *term);

// Whether it can be evaluated anywhere in its symbols' ranges without a fault, an overrun or an
// unbounded range.
bool term_is_safe(const Term *term);
// Adds to `facts` the Polys that are not negative when `condition` has the value `holds`.
void term_add_facts(const Term *condition, bool holds, PolyList *facts);

// Rough f32 instructions to evaluate it once, counting the body of a large reduction once.
enum { LOAD_COST = 2 };
int64_t term_cost(const Term *term);
int64_t term_own_cost(const Term *term); // without its operands

// In the language's syntax, abridged if it is very long.
const char *term_text(const Term *term);

#endif
