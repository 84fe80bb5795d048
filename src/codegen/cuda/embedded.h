// The text of src/codegen/device/*.cuh, which the build compiles into the library.
#ifndef CODEGEN_EMBEDDED_H
#define CODEGEN_EMBEDDED_H

typedef struct {
  const char *name; // without its folder, as in "scalar.cuh"
  const char *text;
} EmbeddedFile;

// Sorted by name, and ended by an entry whose name is null.
extern const EmbeddedFile embedded_files[];

#endif
