// The operands of tensor cores, in registers. A fragment is 16 rows or columns of a factor, by one
// slice of the reduction. A tall one is of the rows, and any other is two times 8 columns.
#ifndef CODEGEN_FRAGMENTS_H
#define CODEGEN_FRAGMENTS_H

#include "codegen/tile/product/product.h"

// One of a factor's rows or columns, and a point of the reduction.
typedef struct {
  const Poly *side, *depth;
} Corner;

// How the lanes share a fragment. Elements of one or two bytes come packed in words, by ldmatrix.
// Wider ones a lane reads for itself, from two lines. A sum does not mind which points those are,
// if both factors agree.
typedef struct {
  bool is_tall;
  int slice;      // points of the reduction
  int run;        // of wide elements: the neighbouring points that a lane takes together
  bool is_paired; // and whether its two lines are neighbours, and not 8 apart
} FragmentShape;

// Where in a fragment the lane starts to read.
Corner fragment_lane(const Matrix *matrix, FragmentShape shape, const Poly *lane);
// Loads the lane's share, from that place on: four registers, or eight f32 that are to be split.
void fragment_load(Builder *b, const Value *registers, const Matrix *matrix, FragmentShape shape,
                   Corner at);
// Splits those eight into [piece][register], given whether their matrix `crosses`.
void fragment_split(Builder *b, const Value *pieces, const Value *values, bool crosses,
                    bool is_tall);
// Makes one slice of a product's sums the next one's rows: in pieces, or rounded to `format`.
void fragment_split_sums(Builder *b, const Value *pieces, Memory *sums, const Poly *slice);
void fragments_round_sums(Builder *b, Memory *fragments, Memory *sums, Type format);
// Loads and, if it is of f32, splits the fragment at a corner. Returns an array of just that one.
Memory *fragment_fetch(Builder *b, const Matrix *matrix, FragmentShape shape, Corner corner,
                       const Poly *lane);
// The same for every slice of a warp's rows, to be `held`.
Memory *fragments_hold(Builder *b, const Matrix *rows, FragmentShape shape, int depth,
                       const Poly *lane);

// Adds to `sums`, [8 columns][4] from `first` on, the product of a tall fragment and an array of
// others, by mma.sync. A fragment may be [piece][register].
void fragments_multiply(Builder *b, Type format, const Value *sums, const Poly *first,
                        const Value *tall, const Value *others);

#endif
