// Skeletons that are not built yet refuse everything.
#include "codegen/lower.h"
#include "plan/skeleton.h"

#define ABSENT(name)                                                                               \
  __attribute__((weak)) const char *name##_plan(const Offer *offer, Group *group) {                \
    return offer && group ? "it is not built yet" : NULL;                                          \
  }                                                                                                \
  __attribute__((weak)) void name##_lower(const Lowering *lowering) { (void)lowering; }

ABSENT(contract)
