// A source with the files that it imports, read and parsed.
#ifndef FRONTEND_FILES_H
#define FRONTEND_FILES_H

#include "base/table.h"
#include "frontend/frontend.h"
#include "frontend/syntax.h"

typedef struct {
  const Source *source;
  int first, end; // its places in Files.declarations
  Table imports;  // by Declaration: the File that it names
  // By name, what its declarations can see. The checker fills these.
  Table values, callables, kernels;
} File;

typedef struct {
  // Every file's, with a file's after those of the files that it imports.
  DeclarationList declarations;
  LIST(File *) owners; // of each declaration
  File *root;
  Imports imports;
  SourceList *sources; // theirs, and those that calls add
} Files;

File *file_create(Arena *arena, const Source *source);

// Returns false if errors leave nothing to check.
bool files_load(Arena *arena, const Source *root, Diagnostics *diagnostics, Files *files);

#endif
