// Reading and writing whole files. A failure is reported here, and ends the process.
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "base/list.h"

typedef struct {
  char *bytes; // followed by a zero
  size_t length;
} Bytes;

// "-" is standard input. Reading stops soon after `limit` bytes. `purpose` begins any error.
Bytes file_read(Arena *arena, const char *path, size_t limit, const char *purpose);

typedef struct {
  const char *path; // null or "-" for standard output
  const char *parts[2];
  size_t lengths[2];
} FileWrite;
typedef LIST(FileWrite) FileWriteList;

// Fails now if writing to `path` plainly would, so that long work is not lost.
void file_require_writable(Arena *arena, const char *path);

// Writes each file beside its place, and moves them there only when all are complete.
void files_write(Arena *arena, const FileWrite *writes, int count);

// Whether two paths name one regular file, or would once it is made.
bool files_are_same(Arena *arena, const char *a, const char *b);

#endif
