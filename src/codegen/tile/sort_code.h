// A sort's keys as codes: unsigned integers in the same order, with NaN last.
#ifndef CODEGEN_SORT_CODE_H
#define CODEGEN_SORT_CODE_H

#include "codegen/tile/lower.h"
#include "plan/analysis/sorts.h"

const Value *key_encode(Builder *b, KeyFormat format, const Value *key);
const Value *key_decode(Builder *b, KeyFormat format, const Value *code, Type type);
// Of a float's code: 1 for -0, whose code is just before that of 0, and otherwise 0.
const Value *code_is_negative_zero(Builder *b, KeyFormat format, const Value *code);

// Finds one rank in this thread alone, by a walk along the row for each bit of its code.
const Value *search_for_rank(Scope *scope, const Term *sort, const Poly *length, const Value *rank);

#endif
