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

typedef struct {
  const volatile int *on_host;
  CUdeviceptr on_device;
} FaultWord;

// The word where launches of `list` report to `reader`, which is any address that stands for
// whoever will ask. Each list has its own, since each numbers its fault sites differently.
hier_status faults_get_word(FaultTable *table, const void *reader, const LaunchList *list,
                            FaultWord *word);

// The access that a word of `list` reports, or null. It needs no lock.
const Access *faults_read(FaultWord word, const LaunchList *list);

// An access that one of the reader's words reports, or null. Taking it clears them all. A null
// reader stands for every one.
const Access *faults_peek(const FaultTable *table, const void *reader);
const Access *faults_take(FaultTable *table, const void *reader);

// Leaves to `heir` what `reader` has not taken. No kernel may still be using the reader's words.
void faults_hand_over(FaultTable *table, const void *reader, const void *heir);

// Lets others have the reader's words. No kernel may still be using them.
void faults_forget(FaultTable *table, const void *reader);

void faults_free(FaultTable *table, bool context_lives);

#endif
