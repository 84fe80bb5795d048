// The words that kernels report bounds faults in. They are pinned host memory that the GPU writes
// straight to, so a run with no fault pays nothing, and reading one needs no copy.
#ifndef RUNTIME_FAULTS_H
#define RUNTIME_FAULTS_H

#include "ir/launch.h"
#include "runtime/driver.h"

typedef struct FaultPage FaultPage;

// All zeros is an empty table. Its owner provides the locking, and makes the context current.
typedef struct {
  FaultPage *first;
} FaultTable;

// The word where launches of `list` report to `reader`, which is any address that stands for
// whoever will ask. Each list has its own, since each numbers its fault sites differently.
hier_status faults_get_word(FaultTable *table, const void *reader, const LaunchList *list,
                            CUdeviceptr *word);

// Clears the reader's words, and returns an access that was reported in one, or null.
const Access *faults_take(FaultTable *table, const void *reader);

// Lets others have the reader's words. No kernel may still be using them.
void faults_forget(FaultTable *table, const void *reader);

void faults_free(FaultTable *table, bool context_lives);

#endif
