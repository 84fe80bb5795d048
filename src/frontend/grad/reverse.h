// What the files that go back through blocks and loops share.
#ifndef FRONTEND_GRAD_REVERSE_H
#define FRONTEND_GRAD_REVERSE_H

#include "frontend/grad/grad.h"

// The subscripts that are the same throughout a statement or an iteration; null for the others.
typedef struct {
  const Array *array;
  const Expr *fixed[MAX_RANK];
  const Array *saved; // null if it need not be
} Slab;
typedef LIST(Slab) Slabs;

// A statement, and what it overwrites.
typedef struct {
  const Statement *statement;
  Slabs overwritten;
  Slabs tapes;   // of a loop
  bool is_first; // as in a Setting
} Record;
typedef LIST(Record) Records;

// ---- slabs.c ----

const char *named_after(const Grad *g, const Array *array, const char *part);
bool is_shadow(const Grad *g, const Array *array);
const Array *view_of(const Grad *g, const Array *array);
void share_cell(Grad *g, const Array *copy, const Array *array);

bool slab_is_whole(const Slab *slab);
// What the block stores to, of the arrays from outside it. A whole array is listed once. Its own
// arrays and loop variables are added to `inner`.
Slabs slabs_of(Grad *g, const StatementList *block, Table *inner);
// These three work on a copy for each iteration of `loop`, if that is not null.
void slab_declare(Grad *g, Slab *slab, const Var *loop);
void slab_save(Grad *g, const Slab *slab, const Var *loop);
Store slab_restoring(const Grad *g, const Slab *slab, const Var *loop);

void save_overwritten(Grad *g, Record *record);
// Makes the views what they were before the statement.
void undo_overwritten(Grad *g, const Record *record);

// ---- checkpoints.c ----

// The block, with a nest of two for each loop whose saved states would be many.
StatementList with_checkpoints(Grad *g, const StatementList *block);

// ---- loops.c ----

// Declares an array for another run of the statements that make `array`.
const Array *emit_twin(Grad *g, const Array *shape, const Array *array, const char *part);
// Adds the loop to the output, with the stores that save its state.
void add_taped_loop(Grad *g, Record *record);
void reverse_loop(Grad *g, const Record *record);

// ---- reverse.c ----

// Adds the block's statements to the output, with what their reversal needs.
Records run_forwards(Grad *g, const StatementList *block);
void run_backwards(Grad *g, const Record *record);

#endif
