// A Footprint is the box of a tensor that some reads cover as a few indices run through small
// constant ranges. For a thread's slots that is its window in registers; for a block's tile it is
// what goes into shared memory, halo included.
#ifndef PLAN_FOOTPRINT_H
#define PLAN_FOOTPRINT_H

#include "plan/analysis/edge.h"

// A larger window would be spilled from registers, so its reads are left to the cache.
enum { LARGEST_WINDOW = 256 };

typedef struct {
  const Term *read;
  const Term *padded;            // `read ?? fill`, if that is how it is read; or null
  const Poly *offsets[MAX_RANK]; // from the origin, in the varying symbols
} FootprintRead;

// Its dimensions are the tensor's, with the contiguous one last, and with any that a merged axis
// runs across joined into one.
typedef struct {
  const Poly *size, *stride; // of the tensor
  const Poly *origin;
  int64_t low, high; // the offsets that are reached, inclusive
  Edge edge;         // what those outside the tensor stand for
} FootprintDimension;

typedef struct {
  Tensor *tensor;
  int rank;
  FootprintDimension dims[MAX_RANK];
  // Symbols that jump about too much to be part of the box. The origin uses them instead, so there
  // is a box for each of their values.
  SymbolList outer;
  LIST(FootprintRead) reads;
  const Term *fill; // the constant that its elements outside the tensor hold, or null
} Footprint;
typedef LIST(Footprint) FootprintList;

// Adds a read to a footprint that it lies close to, or to a new one. `coordinates` maps its symbols
// to Polys of the `varying` ones, each of which runs from 0 to a constant.
void footprints_add(FootprintList *footprints, const Term *read, const Table *coordinates,
                    const SymbolList *varying);

// If the term is `X[...] ?? constant`, and X's type holds that constant, returns the read.
const Term *padded_read(const Term *term);
// That constant, in the type of the read.
const Term *padded_fill(const Term *padded, const Term *read);
// A window holds such constants, so their tests cost nothing at each point. This leaves them out.
const Term *term_without_fallbacks(const Term *term);
// Lets the footprint that holds the read stand for the whole of such a term, where it can.
void footprints_pad(const FootprintList *footprints, const Term *padded);

int64_t footprint_extent(const Footprint *footprint, int dimension);
int64_t footprint_elements(const Footprint *footprint); // in all of its boxes

// Returns the most elements, up to `most`, that its rows can be read in at once, and widens its
// last dimension to whole accesses.
int footprint_align(Footprint *footprint, int most);

// The indices of the term's small reductions, which are unrolled and so vary like slots.
SymbolList unrolled_indices(const Term *term);

#endif
