// From the caller's named arguments to the Arguments of a Program.
#ifndef API_BINDING_H
#define API_BINDING_H

#include "api/handle.h"

// Where a size or scalar got its value, for messages.
typedef struct {
  enum { ORIGIN_NONE, ORIGIN_FIXED, ORIGIN_PASSED, ORIGIN_DEFAULT, ORIGIN_ARRAY } kind;
  const Array *array;
} Origin;

typedef struct {
  Arena *arena;
  const Program *program;
  Arguments arguments;
  Origin *origins;      // by Var.id
  hier_arg_kind *kinds; // by Array.id; 0 for an array that was not passed
} Binding;

// Takes any few of a call's arguments, and solves and checks every size that they bear on.
hier_status binding_create(Arena *arena, const Program *program, const hier_arg *args, size_t count,
                           Binding *binding);

// What is new in an amended binding.
typedef struct {
  bool in_sizes;  // a shape or a number, from which other sizes and defaults may follow
  bool in_layout; // a stride, or an address's alignment
  bool in_addresses;
} Changes;

// The same, with whatever else `earlier` was given. That is a whole call, and is left as it is.
hier_status binding_amend(Arena *arena, const Binding *earlier, const hier_arg *args, size_t count,
                          Binding *binding, Changes *changes);

// Checks that they make a whole call, and that its memory is fit to run on.
hier_status binding_check_call(const Binding *binding);

// A signature array, or a size or scalar, by name; null if there is none.
const Array *binding_find_array(const Program *program, const char *name);
const Var *binding_find_var(const Program *program, const char *name);
hier_status binding_fail_unknown(const Binding *binding, const char *name);

#endif
