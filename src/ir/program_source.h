// A Program as a source file.
#ifndef IR_PROGRAM_SOURCE_H
#define IR_PROGRAM_SOURCE_H

#include "ir/program.h"

// Appends one kernel that gives the same results, with no call and no `grad`. Its preconditions and
// fixed sizes are comments.
void program_print_source(const Program *program, Text *out);

#endif
