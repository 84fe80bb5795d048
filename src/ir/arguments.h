// What one call of a Program is given, once its sizes are solved.
#ifndef IR_ARGUMENTS_H
#define IR_ARGUMENTS_H

#include "ir/program.h"

// An array in host or device memory. Strides count elements. Where a stride makes no difference
// (a dimension of 1, an empty array) it is the row-major one.
typedef struct {
  void *data;
  int64_t shape[MAX_RANK], strides[MAX_RANK];
} View;

typedef struct {
  Scalar *vars;     // by Var.id: the sizes and scalars, and room for all the others
  View *views;      // by Array.id, for the signature's arrays
  bool *is_guessed; // by Var.id, in a call that was made up: nobody gave the value; or null
} Arguments;

// Evaluates an expression that reads no array. `vars` is by Var.id, and the entries of variables
// that the expression itself binds are overwritten. It may hold a reduction, but no argmax.
Scalar expr_evaluate(const Expr *expr, Scalar *vars);

// If it does not, `vars` is left at the iteration that fails.
bool precondition_holds(const Precondition *precondition, Scalar *vars);

// One subscript of a read or store in the source.
typedef struct {
  const Array *array; // null for the rank of a sort
  int axis;
  bool is_store;
  Span span; // of the subscript
} Access;

// The array's name, or "sort".
const char *access_name(const Access *access);

// What is known of a subscript that fell outside its array. A kernel reports only that it did.
typedef struct {
  int64_t subscript, dimension;
} Overrun;

// The one wording of that error, for the interpreter and the GPU alike. `overrun` may be null.
void access_report(const Access *access, const Overrun *overrun, Diagnostics *diagnostics);

#endif
