// An Idiom is a form of term that one device helper computes faster than its operations would.
#ifndef CODEGEN_IDIOM_H
#define CODEGEN_IDIOM_H

#include "plan/plan.h"

typedef struct {
  const char *helper; // null if the term is no idiom
  PolyList template_arguments;
  TermList arguments;
} Idiom;

Idiom idiom_find(const Plan *plan, const Term *term);

#endif
