// What the runtime asks of the dynamic loader and the environment.
#ifndef RUNTIME_LIBRARY_H
#define RUNTIME_LIBRARY_H

#include <stddef.h>

enum { LIBRARY_PATH_BYTES = 4096, LIBRARY_PROBLEM_BYTES = LIBRARY_PATH_BYTES + 512 };

// A function that a library exports, and where its address goes in a struct of them.
typedef struct {
  const char *name;
  size_t offset;
} LibrarySymbol;

// Fills in `table` from a handle of dlopen(). Returns the first name it lacks, or null.
const char *library_bind(void *library, const LibrarySymbol *symbols, int count, void *table);

// The file that a handle of dlopen() came from.
void library_find_path(void *library, char path[LIBRARY_PATH_BYTES]);

// The hash that the linker gave the file that this code is in, or null if it gave none.
const void *library_own_build_id(size_t *length);

// An environment variable; null if it is unset or empty, or if the program runs with privileges
// that its user lacks, since these variables name code to run.
const char *library_setting(const char *name);

#endif
