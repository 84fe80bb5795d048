// NumPy's .npy files, in memory.
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "cli/array.h"

typedef struct {
  const char *error;          // what is wrong with the file, to follow its name; null if nothing is
  HostArray array;            // its data may lie within the file's bytes
  const char *converted_from; // NumPy's name for the file's type, if that is not the one wanted
  int64_t overflows;          // finite elements that the conversion made infinite
  const char *first_overflow; // as in "1e+300 at [2, 0]"
} NpyResult;

// Reads a file of any format version, byte order and layout as a row-major array of `type`. It
// allocates no more than a small multiple of `length`, whatever the header claims.
NpyResult npy_parse(Arena *arena, char *bytes, size_t length, Type type);

// A file is its header and then its data. The floats that NumPy lacks are written as float32.
typedef struct {
  const char *header, *data;
  size_t header_length, data_length;
} NpyFile;
NpyFile npy_format(Arena *arena, const HostArray *array);

#endif
