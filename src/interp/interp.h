// The reference semantics: runs a Program on the host, exactly as the frontend made it, and judges
// another implementation's outputs. Every View here is of host memory, with any strides.
//
// These calls keep their working memory in arenas of their own, and report its lack as a status.
#ifndef INTERP_INTERP_H
#define INTERP_INTERP_H

#include "base/progress.h"
#include "ir/arguments.h"

typedef enum {
  INTERP_OK,
  INTERP_OUT_OF_BOUNDS, // the diagnostics say where
  INTERP_OUT_OF_MEMORY,
  INTERP_STOPPED,   // the progress callback asked for it
  INTERP_TOO_LARGE, // not even one element of a sample could be computed in reasonable time
} InterpStatus;

// Zeroes the outputs and runs the program. `arguments->vars` is only read.
InterpStatus interp_run(const Program *program, const Arguments *arguments, Progress progress,
                        Diagnostics *diagnostics);

// What a call should give: for each output and inout array, the value of every element or of a
// sample, and how far from it a correct implementation may be.
typedef struct Reference Reference;

typedef struct {
  bool allows_tf32; // f32 contractions may round their operands to TF32
  // The expression nodes to spend, roughly, or 0 for a few seconds' worth. A call that needs more
  // is sampled.
  int64_t budget;
  // The most to spend before giving up on a sample, or 0 for about a minute's worth.
  int64_t limit;
  Progress progress;
} ReferenceOptions;

// Writes to none of the arrays, and ignores the outputs' data. The program, the inputs and the
// inout arrays' first values must stay as they are until reference_free().
InterpStatus reference_create(const Program *program, const Arguments *arguments,
                              const ReferenceOptions *options, Diagnostics *diagnostics,
                              Reference **reference);
void reference_free(Reference *reference);
bool reference_is_sample(const Reference *reference);

typedef struct {
  int64_t elements;
  int64_t compared; // fewer than `elements` for a sample
  int64_t wrong;
  // Of those compared:
  int64_t undetermined; // rounding leaves them so free that agreeing says little
  int64_t nans;
  int64_t vanished; // they underflowed, as nearly any wrong way to compute them would too
  int64_t telling;  // numbers that would be wrong if they were a little off
  // If none is wrong, too few are telling for that to mean much.
  bool is_inconclusive;
  // The element that used the largest share of its tolerance, if any was compared.
  struct {
    int64_t at[MAX_RANK];
    Scalar got, wanted;
    double tolerance;
    double share;     // above 1 if it is wrong
    bool is_poisoned; // nothing wrote it
  } worst;
} Comparison;

// Compares `got` with the reference's values for `array` or, given `expected`, with those values
// under the reference's tolerances. A sample grows by the elements that look most suspect.
InterpStatus reference_compare(Reference *reference, const Array *array, const View *got,
                               const View *expected, Comparison *comparison);

// Says why a comparison was inconclusive, and what to change.
void reference_advise(const Reference *reference, const Array *array, const Comparison *comparison,
                      Text *out);

// The byte to fill an output with before another implementation runs, so that an element which it
// fails to write is found.
static inline int reference_poison(Type type) { return type_is_float(type) ? 0xff : 0xa5; }

#endif
