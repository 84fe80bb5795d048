// The arguments of one call, made from the command line: arrays from files, random arrays, sizes
// that hierc chose, and room for the outputs. A failure is reported here, and ends the process.
#ifndef CLI_CALL_H
#define CLI_CALL_H

#include "cli/array.h"
#include "cli/options.h"

typedef struct {
  hier_parameter declared;
  bool is_set;     // the call has this array's shape, or this size's value
  HostArray array; // if it is one
  int64_t size;    // if it is one
} Argument;

typedef struct {
  Arena *arena;
  const Options *options;
  hier_kernel *kernel;
  LIST(Argument) arguments; // one for each parameter
} Call;

typedef LIST(hier_arg) ArgList;

// Begins a call with the arrays that --in takes from files.
Call call_begin(Arena *arena, const Options *options, hier_kernel *kernel);
// The copy shares the data that was read.
Call call_copy(const Call *call);

// The argument that an option names, which must be an array that the kernel reads or writes.
Argument *call_find(const Call *call, const char *option, const char *name, bool is_written);

// What is set so far, as the library takes it.
ArgList call_args(const Call *call);
hier_arg call_array_arg(const char *name, const HostArray *array);

// Reads a .npy file as an array of the argument's type and rank.
HostArray call_load(const Call *call, const Argument *argument, const char *path);

bool call_has_open_sizes(const Call *call);
// Gives each open size the value that --assume does, if any.
void call_assume_sizes(Call *call);

typedef enum { SHAPE_AWKWARD, SHAPE_ALIGNED } ShapeKind;
// Gives the open sizes values of its own choice.
void call_choose_sizes(Call *call, ShapeKind kind);

// Makes the remaining inputs, at random, and the outputs. `is_quiet` leaves out the note on that.
void call_complete(Call *call, bool is_quiet);

// The name of an integer input whose random values have the default range, or null.
const char *call_random_integers(const Call *call);

#endif
