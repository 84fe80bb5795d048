// Row-major arrays in host memory: making them, filling them at random, and printing them.
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include "base/text.h"
#include "ir/program.h"

typedef struct {
  Type type;
  int rank;
  int64_t shape[MAX_RANK];
  char *data;
} HostArray;

// The count saturates at INT64_MAX.
int64_t array_count(const HostArray *array);

// Gives the array memory for its shape, all zeros.
void array_allocate(Arena *arena, HostArray *array);

// As in "f32[3, 4]".
const char *array_signature(Arena *arena, const HostArray *array);

// Fills the array evenly from low..high, which excludes `high`. The bounds are whole numbers that
// the type can reach, unless it is a float type.
void array_randomise(Arena *arena, HostArray *array, long double low, long double high,
                     uint64_t seed);

// Appends the elements in nested brackets, abridged as NumPy does.
void array_print(const HostArray *array, Text *out);

#endif
