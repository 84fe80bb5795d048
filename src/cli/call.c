// Sizes are solved by the library, from whatever has been set so far.
#include "cli/call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "cli/console.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "ir/scalar.h"

enum {
  // Random integers stay below this and below every size, so that they can serve as subscripts.
  DEFAULT_INTEGER_END = 100,
  // Sizes that hierc chooses keep every array within these many elements.
  MOST_AWKWARD_ELEMENTS = 1 << 17,
  MOST_ALIGNED_ELEMENTS = 1 << 21,
};

static const char RANDOM[] = "random";

static bool is_array(const Argument *argument) { return argument->declared.role <= HIER_OUTPUT; }

static bool is_random(const char *value) {
  size_t length = strlen(RANDOM);
  return strncmp(value, RANDOM, length) == 0 && (!value[length] || value[length] == ':');
}

static bool has_role(const Argument *argument, bool is_written) {
  return argument->declared.role == HIER_INOUT ||
         argument->declared.role == (is_written ? HIER_OUTPUT : HIER_INPUT);
}

Argument *call_find(const Call *call, const char *option, const char *name, bool is_written) {
  const char *kind = is_written ? "output" : "input";
  Text names = {.arena = call->arena};
  const Argument *namesake = NULL;
  for (int i = 0; i < call->arguments.count; i++) {
    Argument *argument = &call->arguments.items[i];
    if (text_equal(argument->declared.name, name)) namesake = argument;
    if (!has_role(argument, is_written)) continue;
    if (namesake == argument) return argument;
    text_printf(&names, "%s%s", names.length ? ", " : "", argument->declared.name);
  }
  if (namesake && !is_array(namesake))
    console_fail(EXIT_USAGE, "%s takes an array, and '%s' is not one\nset it with -D %s=VALUE",
                 option, name, name);
  console_fail(EXIT_USAGE, "%s names '%s', which is not an %s of %s\nits %ss are: %s", option, name,
               kind, hier_name(call->kernel), kind, names.length ? text_string(&names) : "none");
}

HostArray call_load(const Call *call, const Argument *argument, const char *path) {
  Arena *arena = call->arena;
  const hier_parameter *declared = &argument->declared;
  Bytes file =
      file_read(arena, path, SIZE_MAX / 4, text_format(arena, "for '%s', ", declared->name));
  NpyResult result = npy_parse(arena, file.bytes, file.length, argument->array.type);
  if (result.error)
    console_fail(EXIT_FAULT, "for '%s', the file '%s' %s", declared->name, path, result.error);
  if (result.array.rank != declared->rank)
    console_fail(EXIT_FAULT, "'%s' is %s, of rank %d, but the file '%s' has rank %d: %s",
                 declared->name, declared->declaration, declared->rank, path, result.array.rank,
                 strchr(array_signature(arena, &result.array), '['));
  if (result.converted_from)
    console_note("converted '%s' from %s to %s for '%s'", path, result.converted_from,
                 type_name(result.array.type), declared->name);
  if (result.overflows)
    console_note("%lld of its elements overflowed %s and became infinite; the first is %s",
                 (long long)result.overflows, type_name(result.array.type), result.first_overflow);
  return result.array;
}

Call call_begin(Arena *arena, const Options *options, hier_kernel *kernel) {
  Call call = {arena, options, kernel, .arguments = {0}};
  for (size_t i = 0; i < hier_parameter_count(kernel); i++) {
    Argument argument = {.declared.struct_size = sizeof argument.declared};
    console_require(hier_get_parameter(kernel, i, &argument.declared), NULL);
    type_from_name(hier_type_name(argument.declared.type), &argument.array.type);
    LIST_PUSH(arena, &call.arguments, argument);
  }
  // Every name is checked before any file is read.
  for (int i = 0; i < options->inputs.count; i++)
    call_find(&call, "--in", options->inputs.items[i].name, false);
  for (int i = 0; i < options->outputs.count; i++)
    call_find(&call, "--out", options->outputs.items[i].name, true);
  for (int i = 0; i < options->expectations.count; i++)
    call_find(&call, "--expect", options->expectations.items[i].name, true);
  for (int i = 0; i < call.arguments.count; i++) {
    Argument *argument = &call.arguments.items[i];
    const char *name = argument->declared.name;
    const char *source = pairs_find(&options->inputs, name);
    if (!source && has_role(argument, false) &&
        (options->outputs.count || options->expectations.count))
      console_fail(EXIT_USAGE,
                   "no data was given for '%s'\ngive --in %s=FILE.npy, or --in %s=random", name,
                   name, name);
    if (!source || is_random(source)) continue;
    argument->array = call_load(&call, argument, source);
    argument->is_set = true;
  }
  return call;
}

Call call_copy(const Call *call) {
  Call copy = *call;
  copy.arguments.items = arena_copy(call->arena, call->arguments.items,
                                    (size_t)call->arguments.count, sizeof(Argument));
  copy.arguments.capacity = copy.arguments.count;
  return copy;
}

hier_arg call_array_arg(const char *name, const HostArray *array) {
  hier_type type = HIER_BOOL;
  while (!text_equal(hier_type_name(type), type_name(array->type))) type++;
  return hier_host_array(name, array->data, type, array->rank, array->shape);
}

ArgList call_args(const Call *call) {
  ArgList args = {0};
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    const char *name = argument->declared.name;
    if (argument->is_set)
      LIST_PUSH(call->arena, &args,
                is_array(argument) ? call_array_arg(name, &argument->array)
                                   : hier_int(name, argument->size));
  }
  return args;
}

static hier_status solve_size(const Call *call, const Argument *argument, int64_t *size) {
  ArgList args = call_args(call);
  return hier_size(call->kernel, args.items, (size_t)args.count, argument->declared.name, size);
}

static hier_status solve_shape(const Call *call, const Argument *argument, HostArray *array) {
  ArgList args = call_args(call);
  return hier_shape(call->kernel, args.items, (size_t)args.count, argument->declared.name,
                    &array->rank, array->shape);
}

static bool is_open(const Call *call, const Argument *argument) {
  int64_t size;
  return argument->declared.role == HIER_SIZE &&
         solve_size(call, argument, &size) == HIER_ERROR_OPEN_SIZE;
}

bool call_has_open_sizes(const Call *call) {
  for (int i = 0; i < call->arguments.count; i++)
    if (is_open(call, &call->arguments.items[i])) return true;
  return false;
}

void call_assume_sizes(Call *call) {
  for (int i = 0; i < call->arguments.count; i++) {
    Argument *argument = &call->arguments.items[i];
    const char *assumed = pairs_find(&call->options->assumptions, argument->declared.name);
    if (!assumed || !is_open(call, argument)) continue;
    argument->size = strtoll(assumed, NULL, assumed[0] == '0' && assumed[1] == 'x' ? 16 : 10);
    argument->is_set = true;
  }
}

// The elements of the largest array that is still to be made, or -1 if the sizes do not suit.
static int64_t largest_array(const Call *call) {
  int64_t largest = 0;
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    HostArray array;
    if (!is_array(argument) || argument->is_set) continue;
    if (solve_shape(call, argument, &array) != HIER_OK) return -1;
    largest = int_max(largest, array_count(&array));
  }
  return largest;
}

// Sizes fall in order of appearance, so that one which is taken from another, as a filter's width
// is from an image's, is the smaller. Each later start down a ladder gives smaller arrays.
void call_choose_sizes(Call *call, ShapeKind kind) {
  static const int64_t LADDERS[][14] = {
      [SHAPE_AWKWARD] = {4099, 131, 67, 37, 29, 19, 13, 11, 7, 5, 5, 3, 3, 2},
      [SHAPE_ALIGNED] = {65536, 512, 384, 256, 128, 128, 64, 64, 32, 16, 16, 8, 4, 2},
  };
  const int last = COUNT_OF(LADDERS[0]) - 1;
  LIST(Argument *) chosen = {0};
  for (int i = 0; i < call->arguments.count; i++) {
    Argument *argument = &call->arguments.items[i];
    if (!is_open(call, argument)) continue;
    argument->size = LADDERS[kind][int_min(chosen.count, last)];
    argument->is_set = true;
    LIST_PUSH(call->arena, &chosen, argument);
  }
  int64_t most = kind == SHAPE_AWKWARD ? MOST_AWKWARD_ELEMENTS : MOST_ALIGNED_ELEMENTS;
  for (int start = chosen.count > 1; start <= last; start++) {
    for (int i = 0; i < chosen.count; i++)
      chosen.items[i]->size = LADDERS[kind][int_min(start + i, last)];
    int64_t largest = largest_array(call);
    if (largest >= 0 && largest <= most) return;
  }
}

static void require_sizes_and_scalars(const Call *call) {
  Text names = {.arena = call->arena};
  Text example = {.arena = call->arena};
  int count = 0;
  for (int i = 0; i < call->arguments.count; i++) {
    const hier_parameter *declared = &call->arguments.items[i].declared;
    if (declared->role == HIER_SCALAR && !declared->has_value)
      console_fail(EXIT_USAGE, "the scalar '%s' has no default\ngive it with -D %s=VALUE",
                   declared->name, declared->name);
    if (!is_open(call, &call->arguments.items[i])) continue;
    text_printf(&names, "%s%s", count++ ? ", " : "", declared->name);
    text_printf(&example, " -D %s=%d", declared->name,
                call->options->action == ACTION_RUN ? 4 : 1024);
  }
  if (count)
    console_fail(EXIT_USAGE, "no input file determines the size%s %s\ngive %s, as in%s",
                 count > 1 ? "s" : "", text_string(&names), count > 1 ? "them" : "it",
                 text_string(&example));
}

typedef struct {
  long double low, high;
} RandomRange;

static RandomRange default_range(const Call *call, Type type) {
  if (type_is_float(type)) return (RandomRange){-1, 1};
  int64_t end = type == TYPE_BOOL ? 2 : DEFAULT_INTEGER_END;
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    int64_t size;
    if (argument->declared.role == HIER_SIZE && solve_size(call, argument, &size) == HIER_OK &&
        size > 1)
      end = int_min(end, size);
  }
  return (RandomRange){0, (long double)end};
}

static bool parse_bound(const char *text, long double *bound) {
  char *end;
  *bound = strtold(text, &end);
  return end > text && !*end && isfinite(*bound);
}

static RandomRange parse_range(Arena *arena, const char *name, const char *text, Type type) {
  const char *dots = strstr(text, "..");
  RandomRange range;
  if (!dots || !parse_bound(text_copy(arena, text, (size_t)(dots - text)), &range.low) ||
      !parse_bound(dots + 2, &range.high) || range.low >= range.high)
    console_fail(EXIT_USAGE,
                 "'%s' is not a range of values for '%s'\nwrite the first value and the end, as in "
                 "--in %s=random:0..100",
                 text, name, name);
  bool fits = type_is_float(type)
                  ? isfinite(scalar_from_double(type, (double)fmaxl(-range.low, range.high)).f)
                  : range.low == floorl(range.low) && range.high == floorl(range.high) &&
                        range.low >= type_lowest(type).i && range.high - 1 <= type_highest(type).u;
  if (!fits)
    console_fail(EXIT_USAGE, "'%s' is of type %s, which cannot hold the range %s", name,
                 type_name(type), text);
  return range;
}

// Each array has a stream of its own, so its data does not depend on which others are random.
static uint64_t seed_for(const Call *call, const char *name) {
  uint64_t seed = call->options->seed + 1;
  for (const char *c = name; *c; c++) seed = (seed ^ (unsigned char)*c) * 0x100000001b3U;
  return seed;
}

static void fill_at_random(const Call *call, Argument *argument, Text *unrequested) {
  const char *name = argument->declared.name;
  const char *request = pairs_find(&call->options->inputs, name);
  const char *given = request ? strchr(request, ':') : NULL;
  Type type = argument->array.type;
  RandomRange range =
      given ? parse_range(call->arena, name, given + 1, type) : default_range(call, type);
  array_randomise(call->arena, &argument->array, range.low, range.high, seed_for(call, name));
  if (!request)
    text_printf(unrequested, "%s%s (%Lg..%Lg)", unrequested->length ? ", " : "", name, range.low,
                range.high);
}

// Memory is granted before it is touched, so without this a slip in a size would end in the
// system killing the process.
static void require_memory(const Call *call, const Argument *argument, double *total) {
  const double gibibyte = 1 << 30;
  double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  *total += (double)array_count(&argument->array) * type_bytes(argument->array.type);
  if (memory > 0 && *total > memory)
    console_fail(EXIT_FAULT,
                 "'%s' is %s, which brings the arrays to %.4g GiB; this machine has %.4g GiB",
                 argument->declared.name, array_signature(call->arena, &argument->array),
                 *total / gibibyte, memory / gibibyte);
}

void call_complete(Call *call, bool is_quiet) {
  require_sizes_and_scalars(call);
  double bytes = 0;
  for (int i = 0; i < call->arguments.count; i++) {
    Argument *argument = &call->arguments.items[i];
    if (!is_array(argument)) continue;
    if (!argument->is_set) console_require(solve_shape(call, argument, &argument->array), NULL);
    require_memory(call, argument, &bytes);
  }
  Text unrequested = {.arena = call->arena};
  for (int i = 0; i < call->arguments.count; i++) {
    Argument *argument = &call->arguments.items[i];
    if (!is_array(argument) || argument->is_set) continue;
    array_allocate(call->arena, &argument->array);
    if (has_role(argument, false)) fill_at_random(call, argument, &unrequested);
    argument->is_set = true;
  }
  if (unrequested.length && !is_quiet)
    console_note("using random data for %s", text_string(&unrequested));
}

const char *call_random_integers(const Call *call) {
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    const char *source = pairs_find(&call->options->inputs, argument->declared.name);
    if (has_role(argument, false) && type_is_integer(argument->array.type) &&
        (!source || text_equal(source, RANDOM)))
      return argument->declared.name;
  }
  return NULL;
}
