// The Program: one checked kernel, as typed statements over named indices with every conversion
// explicit. The frontend makes it and nothing changes it afterwards, so the interpreter sees it
// before any rewrite, and many threads may read it at once.
//
// Constants, functions and calls are expanded, `mean` is a sum and a division, `clamp` a max and a
// min,
// `-=` adds the negated value, and `?? wrap` is a remainder in each subscript. The activations,
// `softmax`, `logsumexp`, `random` and `normal` are spelt out too. One Expr may have several
// parents (a constant's does), but the frontend's limits bound the size and depth of the tree that
// it unfolds to.
#ifndef IR_PROGRAM_H
#define IR_PROGRAM_H

#include "base/diagnostics.h"
#include "ir/ops.h"

enum { MAX_RANK = 16 };

typedef struct Expr Expr;

typedef enum {
  VAR_SIZE,   // i64, never negative
  VAR_SCALAR, // a parameter passed by value
  VAR_INDEX,  // i64; belongs to exactly one store or reduction
  VAR_LOOP,   // i64
  VAR_LET,    // a local name, or a function's argument in one expansion
} VarKind;

typedef struct {
  VarKind kind;
  int id; // its place in Program.vars
  const char *name;
  Type type;
  Span span;
  const Expr *start, *end; // index, loop: the range, as i64
  const Expr *condition;   // loop: a bool that is tested before each iteration, or null
  bool counts_segments;    // loop: `grad` cut it from another, and a short call leaves it empty
  bool is_fixed;           // size: the caller made it the constant `fixed`
  int64_t fixed;
  const Expr *default_value; // scalar: of its type, or null; a caller's definition replaces it
} Var;
typedef LIST(const Var *) VarList;

typedef enum { ARRAY_INPUT, ARRAY_INOUT, ARRAY_OUTPUT, ARRAY_TEMPORARY, ARRAY_TABLE } ArrayRole;

typedef struct {
  ArrayRole role;
  int id; // its place in Program.arrays
  const char *name;
  Type type;
  Span span;
  int rank;
  const Expr *dims[MAX_RANK]; // size expressions, as i64; a temporary is empty if one is negative
  bool is_implicit;           // a temporary made by storing to it, so its dims may be negative
  const Scalar *elements;     // of a table, in row-major order; its dims are constants
  const char *type_name;      // of a parameter: the file's `type` that its type comes from, or null
  const char *gradient_of;    // in a backward kernel: the parameter whose gradient it is, or null
  bool is_saved;              // a forward kernel hands it to a backward one
} Array;
typedef LIST(const Array *) ArrayList;

typedef enum {
  EXPR_CONSTANT,
  EXPR_VAR,
  EXPR_READ,
  EXPR_APPLY,
  EXPR_CAST,
  EXPR_LET,
  EXPR_REDUCE,
  EXPR_SCAN,
  EXPR_SORT,
} ExprKind;

struct Expr {
  ExprKind kind;
  Type type;
  Span span;
  union {
    Scalar constant;
    const Var *var;
    // Without a fallback a read has the array's type. With one (`??`) it has the fallback's, and
    // converts the element to that.
    struct {
      const Array *array;
      const Expr **subscripts; // i64
      const Expr *fallback;
    } read;
    struct {
      Op op;
      const Expr *operands[MAX_ARITY];
    } apply;
    const Expr *cast; // the operand
    struct {
      const Var *var;
      const Expr *value, *body; // `value` is evaluated first, used or not
      const Expr *written;      // or null: what the frontend made this of, to print in its place
    } let;
    // A reduction or scan accumulates in its body's type, which is its own type too, except that
    // argmax and argmin give i64. Each index's range uses only indices before it or further out.
    // A scan has one index, which is a free index of its statement. A sort has MONOID_MIN, and
    // an argsort MONOID_ARGMIN; their body is the key.
    struct {
      Monoid monoid;
      VarList indices;
      const Expr *body;
      const Expr *rank; // of a sort: an i64 that uses none of its indices
      bool is_soft;     // a logsumexp or a softmax, which the frontend expands before it is done
    } reduce;
  };
};

typedef struct Statement Statement;
typedef LIST(const Statement *) StatementList;

typedef enum {
  STATEMENT_DECLARE, // a temporary comes into being, all zeros; implicit ones have this too
  STATEMENT_STORE,
  STATEMENT_FOR,
} StatementKind;

typedef struct {
  const Array *target;
  const Expr **subscripts; // i64
  int ordinal;             // 1 for the first store to this target in the source, as in `C@1`
  bool skips_outside;      // `?`
  // With `=`, `value` has the target's type. Otherwise the element is converted to `value`'s type,
  // combined there with every point that lands on it, and converted back once.
  bool combines;
  Monoid monoid;
  // Each range uses only indices before it. Within that rule, the target's come first, in order.
  VarList indices;
  // Or null. A point that fails it evaluates nothing else. The scans in `value` hold it themselves.
  const Expr *condition;
  const Expr *value;
} Store;

struct Statement {
  StatementKind kind;
  Span span;
  union {
    const Array *declare;
    Store store;
    struct {
      const Var *var;
      StatementList body;
    } loop;
  };
};

// Part of a message: the text, and then the value of an i64. Either may be null.
typedef struct {
  const char *text;
  const Expr *value;
} Phrase;

// What a call of another kernel or a loop's step needs of the sizes, where the frontend could not
// prove it. It is tested before anything runs.
typedef struct {
  Span span;
  const Expr *condition; // a bool that reads no array
  VarList loops;         // those that it depends on, outermost first; it holds in every iteration
  Phrase complaint[2];
} Precondition;

typedef struct Gradient Gradient; // the frontend's own
typedef LIST(const Gradient *) GradientList;

typedef struct {
  const char *name;
  Span span;
  Type float_type;
  // The signature's arrays in order, outputs last, and then the temporaries and tables.
  ArrayList arrays;
  int signature_array_count;
  VarList vars;    // every variable, by id
  VarList scalars; // in the signature's order
  VarList sizes;   // in order of first appearance in the signature
  StatementList body;
  LIST(Precondition) preconditions;
  GradientList gradients;    // that some of its statements were derived for
  const SourceList *sources; // that its spans may lie in, by Source.number
} Program;

int64_t table_element_count(const Array *table);

// Whether it has indices of its own, which a scan has not.
static inline bool expr_binds_indices(const Expr *expr) {
  return expr->kind == EXPR_REDUCE || expr->kind == EXPR_SORT;
}

// Appends the program in the language's own syntax, with its conversions and ranges spelt out.
void program_print(const Program *program, Text *out);
void expr_print(const Expr *expr, Text *out);

#endif
