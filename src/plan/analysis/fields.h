// Quantised weights: small whole numbers that lie packed in wider ones.
#ifndef PLAN_FIELDS_H
#define PLAN_FIELDS_H

#include "plan/ir/term.h"

// `f32((word >> shift & mask) - zero)`, for a mask below 256 and a shift in 0..32.
typedef struct {
  const Term *word, *shift; // null if a term is no field
  int mask;
  const Term *zero; // an i32
} Field;

Field term_as_field(const Term *term);

// A field, or a field times a scale and then rounded, that 16-bit arithmetic gives to the last bit.
typedef struct {
  Field field;       // whose word is widened from `read`
  const Term *read;  // null if a term is none
  const Term *scale; // an f32 that the type holds, or null
} NarrowField;

NarrowField term_as_narrow_field(const Term *term, Type type);

#endif
