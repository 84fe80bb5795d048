// Which indices a kernel can compute in 32 bits, and which divisions it can do by multiplying.
#ifndef CODEGEN_KERNEL_WIDTH_H
#define CODEGEN_KERNEL_WIDTH_H

#include "codegen/kernel/kernel.h"

// Whether its value is always that of an int.
bool index_fits_int(const Poly *index, const PolyList *facts);

// Whether every term and partial sum is too. `is_small` promises that the value is an offset into
// a small array.
bool index_computes_in_int(const Poly *index, const PolyList *facts, bool is_small);

// Whether it is a modulus by an open size, of an int that may be negative but is at most one
// turn out of range. Adding or taking the size then does for the division.
bool index_wraps_once(const Atom *atom, const PolyList *facts);

// For a division or modulus of a 31-bit number by one that the host knows, though not as a
// constant, returns that divisor, expanded. Otherwise null.
const Poly *index_host_divisor(const Atom *atom, const PolyList *facts);

#endif
