// Looking at a temporary, for debugging.
#ifndef API_TEMPORARIES_H
#define API_TEMPORARIES_H

#include "api/handle.h"

// Makes the temporary `name` the program's last output. It changes the program in place, so only
// the frontend may have seen it.
hier_status temporaries_expose(Arena *arena, const Program *program, const char *name);

#endif
