// Fragments for mma.sync, which ldmatrix loads from a shared tile as four 8 x 8 matrices. A tall
// fragment is 16 lines of the left operand, and any other is two times 8 of the right one.
#ifndef CODEGEN_MATRICES_H
#define CODEGEN_MATRICES_H

#include "codegen/kernel/kernel.h"

// A line of an operand, and a point of the reduction.
typedef struct {
  const Poly *side, *depth;
} Corner;

// The line of one matrix that a lane names, so that the four land in the registers in the order
// that mma.sync takes them. A fragment is `slice` deep.
Corner matrices_lane(const Poly *lane, bool is_tall, bool is_k_major, int slice);
// `element` is where that line starts.
void matrices_load(Builder *b, const Value *registers, const Value *element, bool is_k_major);
// Adds the product of a tall fragment and two registers of another.
void matrices_multiply(Builder *b, Type format, const Value *sums, const Value *tall,
                       const Value *first, const Value *second);

#endif
