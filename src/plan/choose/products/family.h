// A product's family: the product, the maps of it, and the other products that those read. These
// are the largest temporaries of most programs, and there are several ways to avoid storing them.
#ifndef PLAN_PRODUCTS_FAMILY_H
#define PLAN_PRODUCTS_FAMILY_H

#include "plan/choose/regions.h"

typedef struct {
  Plan *plan;
  Pins *pins;
  const TaskList *program;
  TaskList *block;
  const Symbol *loop;            // that the block is the body of, or null
  NodeList nodes;                // of the block
  Agenda agenda;                 // of those
  Grouping *grouping;            // for trials
  NodeList definitions, readers; // in order
} Family;

// ---- family.c ----

// Sets the definitions and the readers. Returns whether the root is a product that has any.
bool family_find(Family *family, const Node *root);
// Why the definitions cannot be computed in their readers' places, or null.
const char *family_find_obstacle(const Family *family);
// The first definition in this range that the schedule has a line for, or null.
const Task *family_find_pinned(const Family *family, int first, int end);
// The term, with the definitions' values in place of their reads.
const Term *family_expand(const Family *family, const Term *term);

// Whether a read of the product has distinct indices for subscripts, but for one dimension or -1.
// `own` learns the product's index for each.
bool family_pair_indices(const Task *product, const Term *read, int skipped, Table *own);
// Whether it uses no other indices than those.
bool term_uses_paired(const Term *term, const Table *own);

// Appends a task that stores the value at each point of `axes`, and returns its target. That is
// named after the product. The task is only a draft unless `commits`.
Tensor *family_add_task(const Family *family, const char *suffix, AxisList axes, const Term *value,
                        bool commits, TaskList *tasks);

typedef struct {
  const char *suffix; // of the product's name
  Monoid monoid;
  const Term *term; // over the product's axes
  int dimension;    // of its target
} RowFold;
// Appends the fold's task likewise. Returns its element for the row that `read` is in.
const Term *family_add_fold(const Family *family, RowFold fold, const Term *read, bool commits,
                            TaskList *tasks);

// Whether there is sure to be room to store the first product.
bool family_fits(const Family *family);
double family_price_stored(const Family *family);
// Of a draft of the block, which keeps the first product in its place. These leave things in the
// plan, to be rolled back.
bool family_would_fold(const Family *family, const TaskList *draft);
double family_price_draft(const Family *family, const TaskList *draft, const TaskList *priced);

// ---- streams.c: each reader computes the family again, within a `stream` ----

// Whether its statements are one stream as they stand, as attention's are.
bool family_is_one_stream(const Family *family);
// Returns whether it rewrote the block. Otherwise it may say in the tasks why not.
bool family_stream(Family *family);

// ---- picks.c: a reader of one element in each row folds the row instead ----

// Appends the task to `tasks`, after a fold for each such read of the product. Unless `commits`,
// all of them are only drafts. Returns whether there was one.
bool add_with_picks(const Family *family, Task *task, bool commits, TaskList *tasks);

// ---- peels.c: a reduction over several indices folds along one of them first ----

// Returns whether it rewrote the block.
bool family_peel(Family *family);

// ---- strips.c: the family is computed a strip at a time, for readers that no stream holds ----

typedef struct {
  int count;        // 0 if there are to be none
  const Task *map;  // the definition that is cut
  int dimension;    // of its target
  NodeList readers; // of it
} Strips;

Strips family_find_strips(const Family *family);
// Appends the tasks that take the place of the map and its readers.
void add_strips(const Family *family, const Strips *strips, TaskList *tasks);

// ---- row_strips.c: so is all that lies between it and its readers, if that goes by rows ----

// Returns whether it rewrote the block.
bool family_cut_rows(Family *family);

#endif
