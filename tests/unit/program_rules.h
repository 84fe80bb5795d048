// Checks a Program against what ir/program.h and ir/ops.h promise of it.
#ifndef TESTS_UNIT_PROGRAM_RULES_H
#define TESTS_UNIT_PROGRAM_RULES_H

#include "ir/program.h"

// The first rule that is broken, as its condition is written, or null.
const char *program_broken_rule(Arena *arena, const Program *program);

#endif
