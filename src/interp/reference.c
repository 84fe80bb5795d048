// The comparison behind --check and --expect. A call that fits the budget is interpreted whole. A
// larger one is sampled: its corners first, then elements along its edges and at the seams between
// likely tiles, mixed with elements from anywhere, until the budget is spent. A `while` may depend
// on every element, so a call with one is interpreted whole or not at all.
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/parallel.h"
#include "base/random.h"
#include "interp/machine.h"

enum {
  DEFAULT_BUDGET = 90 * 1000 * 1000,
  MOST_SAMPLES = 1 << 16,
  MOST_SUSPECTS = 16,
  // A comparison is inconclusive with more NaNs than this for each element that tells something.
  MOST_NANS_EACH = 9,
  // A 16-bit result of a function may be this many units in its last place out.
  HALF_FUNCTION_ULPS = 2,
};
static const int64_t DEFAULT_LIMIT = 2000LL * 1000 * 1000;
// A whole reference stores each element and its uncertainty.
static const double MOST_WHOLE_ELEMENTS = 1 << 24;
// A tolerance is too wide to tell much if it exceeds this many of the program's coarsest roundings,
// as a share of the value. That share is kept within these two.
static const double WIDEST_IN_GRAINS = 64;
static const double FINEST_SHARE = 1.0 / 128, COARSEST_SHARE = 0.5;

typedef struct {
  int64_t place;
  Value value;
} Sample;

typedef struct {
  LIST(Sample) list;
  Table places;
} Samples;

struct Reference {
  Machine machine;
  int64_t budget, limit;
  Contents **results; // by Array.id
  Samples *samples;   // the same; null if the reference is whole
};

static bool is_result(const Array *array) {
  return array->role == ARRAY_OUTPUT || array->role == ARRAY_INOUT;
}

static void interpret_whole(Machine *machine) {
  for (int i = 0; i < machine->program->signature_array_count; i++) {
    Contents *contents = machine->scope.arrays[i];
    if (!is_result(contents->array)) continue;
    Contents given = *contents;
    contents_allocate(machine, contents);
    for (int64_t place = 0; given.view.data && place < contents_count(contents); place++) {
      int64_t at[MAX_RANK];
      contents_locate(contents, place, at);
      contents_set(machine, contents, at, contents_get(machine, &given, at));
    }
  }
  execute_program(machine);
}

// A subscript where mistakes gather: near an end, or beside a multiple of a power of two.
static int64_t awkward_subscript(int64_t extent, uint64_t *state) {
  int64_t anywhere = (int64_t)(random_next(state) % (uint64_t)extent);
  uint64_t choice = random_next(state) >> 16;
  int64_t tile = 8 << choice / 8 % 6;
  int64_t nudge = (int64_t)(choice / 64 % 2);
  if (choice % 8 < 2) return int_min(nudge, extent - 1);
  if (choice % 8 < 5) return int_max(extent - 1 - nudge, 0);
  return choice % 8 < 7 ? int_max(anywhere / tile * tile - nudge, 0) : anywhere;
}

static int64_t choose_place(const Contents *contents, int64_t number, uint64_t *state) {
  int rank = contents->array->rank;
  int64_t corners = (int64_t)1 << int_min(rank, 4);
  // The far corner comes second, so that even the smallest sample has both ends.
  int64_t corner = number % 2 ? ~(number / 2) : number / 2;
  int64_t at[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    int64_t extent = contents->view.shape[axis];
    if (number < corners)
      at[axis] = corner >> (rank - 1 - axis) & 1 ? extent - 1 : 0;
    else if (number % 2)
      at[axis] = awkward_subscript(extent, state);
    else
      at[axis] = (int64_t)(random_next(state) % (uint64_t)extent);
  }
  return contents_place(contents, at);
}

static Value value_at(Machine *machine, const Contents *contents, int64_t place) {
  int64_t at[MAX_RANK];
  contents_locate(contents, place, at);
  return contents->recipe ? demand_result(machine, contents, at)
                          : contents_get(machine, contents, at);
}

static void add_sample(Machine *machine, const Contents *contents, Samples *samples,
                       int64_t place) {
  if (table_get(&samples->places, &place, sizeof place)) return;
  Sample sample = {place, value_at(machine, contents, place)};
  table_put(&samples->places, &place, sizeof place, samples);
  LIST_PUSH(&machine->arena, &samples->list, sample);
}

static void sample_array(Machine *machine, const Contents *contents, Samples *samples,
                         int64_t budget) {
  int64_t count = contents_count(contents);
  uint64_t state = (uint64_t)contents->array->id;
  int64_t deadline = INT64_MAX;
  samples->places = (Table){.arena = &machine->arena};
  for (int64_t number = 0;
       number < MOST_SAMPLES && samples->list.count < count && machine->steps < deadline;
       number++) {
    add_sample(machine, contents, samples, choose_place(contents, number, &state));
    if (number == 1)
      deadline = int_min(machine->steps + budget, machine->steps / 2 + machine->step_limit / 2);
  }
}

static void interpret_sample(Machine *machine, Reference *reference, int result_count) {
  machine->expected_steps = (double)reference->budget;
  machine->step_limit = reference->limit;
  demand_define(machine);
  reference->samples = NEW_ARRAY(&machine->arena, Samples, machine->program->signature_array_count);
  for (int i = 0; i < machine->program->signature_array_count; i++)
    if (is_result(reference->results[i]->array))
      sample_array(machine, reference->results[i], &reference->samples[i],
                   reference->budget / int_max(result_count, 1));
}

typedef struct {
  Reference *reference;
  const Arguments *arguments;
} Creation;

static void create(Machine *machine, void *context) {
  const Creation *creation = context;
  Reference *reference = creation->reference;
  machine_bind(machine, creation->arguments);
  reference->results = machine->scope.arrays;
  double elements = 0;
  int result_count = 0;
  for (int i = 0; i < machine->program->signature_array_count; i++) {
    Contents *contents = machine->scope.arrays[i];
    if (contents->array->role == ARRAY_OUTPUT) contents->view.data = NULL;
    if (!is_result(contents->array)) continue;
    elements += (double)contents_count(contents);
    result_count++;
  }
  machine->expected_steps = cost_of_program(machine);
  if (machine->has_while) {
    if (machine->expected_steps > (double)reference->limit) machine_stop(machine, INTERP_TOO_LARGE);
    machine->step_limit = reference->limit;
    machine->expected_steps = (double)reference->limit;
  }
  if (machine->has_while ||
      (machine->expected_steps <= (double)reference->budget && elements <= MOST_WHOLE_ELEMENTS))
    interpret_whole(machine);
  else
    interpret_sample(machine, reference, result_count);
}

InterpStatus reference_create(const Program *program, const Arguments *arguments,
                              const ReferenceOptions *options, Diagnostics *diagnostics,
                              Reference **reference) {
  Reference *made = *reference = calloc(1, sizeof *made);
  if (!made) return INTERP_OUT_OF_MEMORY;
  made->machine = (Machine){.program = program,
                            .diagnostics = diagnostics,
                            .tracks_errors = true,
                            .allows_tf32 = options->allows_tf32,
                            .progress = options->progress};
  made->budget = options->budget ? options->budget : DEFAULT_BUDGET;
  made->limit = options->limit ? options->limit : DEFAULT_LIMIT;
  InterpStatus status = machine_try(&made->machine, create, &(Creation){made, arguments});
  made->machine.progress.report = NULL;
  if (status == INTERP_OK) return status;
  reference_free(made);
  *reference = NULL;
  return status;
}

bool reference_is_sample(const Reference *reference) { return reference->samples; }

void reference_free(Reference *reference) {
  if (reference) machine_free(&reference->machine);
  free(reference);
}

typedef struct {
  Reference *reference;
  const Contents *contents;
  const View *got, *expected;
  Comparison *comparison;
  double typical; // the size of the array's values
  int64_t infinities;
} Judgement;

static bool is_poison(Type type, const unsigned char *element) {
  for (int i = 0; i < type_bytes(type); i++)
    if (element[i] != reference_poison(type)) return false;
  return true;
}

static double tolerance_of(const Machine *machine, Value value, bool is_against_another) {
  Type type = value.scalar.type;
  // Another implementation's answer may be as far out as ours, the other way.
  double tolerance = is_against_another ? 2 * value.error : value.error;
  if (!type_is_float(type) || !isfinite(value.scalar.f)) return tolerance;
  int ulps = is_against_another +
             (machine->has_functions && type_bytes(type) == 2 ? HALF_FUNCTION_ULPS : 0);
  return tolerance + ulps * fmax(fabs(value.scalar.f) * float_epsilon(type), float_smallest(type));
}

static double least_normal(Type type) {
  return type_is_float(type) ? float_smallest(type) / float_epsilon(type) : 0;
}

// A value that is small by chance has the tolerance of its neighbours, and counts neither way. Nor
// does a float that must be zero, as the elements that no statement reaches are.
static void weigh(Judgement *judgement, Value value, double tolerance) {
  Comparison *comparison = judgement->comparison;
  bool is_float = type_is_float(value.scalar.type);
  double grain = is_float ? judgement->reference->machine.grain : 1;
  double share = fmin(fmax(WIDEST_IN_GRAINS * grain, FINEST_SHARE), COARSEST_SHARE);
  double size = fabs(scalar_to_double(value.scalar));
  comparison->nans += isnan(size) != 0;
  if (isinf(tolerance) || tolerance > share * fmax(size, judgement->typical))
    comparison->undetermined++;
  else if (isinf(size))
    judgement->infinities++;
  else if (tolerance < share * size || (!is_float && tolerance == 0))
    comparison->telling++;
  else
    comparison->vanished +=
        value.error > 0 && size <= fmin(tolerance, least_normal(value.scalar.type));
}

static void conclude(const Judgement *judgement) {
  Comparison *comparison = judgement->comparison;
  bool has_no_number =
      (comparison->compared > 0 && judgement->infinities == comparison->compared) ||
      (2 * comparison->vanished > comparison->compared && !comparison->telling);
  comparison->is_inconclusive =
      !comparison->wrong && (comparison->undetermined > comparison->telling || has_no_number ||
                             comparison->nans > MOST_NANS_EACH * comparison->telling);
}

static void judge(Judgement *judgement, int64_t place, Value value) {
  const Array *array = judgement->contents->array;
  Comparison *comparison = judgement->comparison;
  int64_t at[MAX_RANK] = {0};
  contents_locate(judgement->contents, place, at);
  const unsigned char *element = view_element(judgement->got, array, at);
  Scalar got = scalar_load(array->type, element);
  Scalar wanted = judgement->expected
                      ? scalar_load(array->type, view_element(judgement->expected, array, at))
                      : value.scalar;
  double tolerance =
      tolerance_of(&judgement->reference->machine, value, judgement->expected != NULL);
  double distance = scalar_distance(got, wanted);
  double share = distance == 0 || isinf(tolerance) ? 0 : distance / tolerance;
  bool is_malformed = array->type == TYPE_BOOL && *element > 1;
  if (is_malformed) share = INFINITY;
  comparison->wrong += share > 1;
  weigh(judgement, value, tolerance);
  // Of elements that should have been exact, the farthest is the worst.
  bool is_worst =
      comparison->compared++ == 0 || share > comparison->worst.share ||
      (isinf(share) && distance > scalar_distance(comparison->worst.got, comparison->worst.wanted));
  if (!is_worst) return;
  memcpy(comparison->worst.at, at, sizeof at);
  comparison->worst.got = got;
  comparison->worst.wanted = wanted;
  comparison->worst.tolerance = tolerance;
  comparison->worst.share = share;
  comparison->worst.is_poisoned = share > 1 && is_poison(array->type, element);
}

// How likely an element is to be wrong, from what can be seen without computing it.
static double suspicion(const Judgement *judgement, const int64_t *at) {
  const Array *array = judgement->contents->array;
  const unsigned char *element = view_element(judgement->got, array, at);
  if (!judgement->expected) return is_poison(array->type, element);
  return scalar_distance(scalar_load(array->type, element),
                         scalar_load(array->type, view_element(judgement->expected, array, at)));
}

typedef struct {
  const Judgement *judgement;
  int64_t places[MOST_SUSPECTS]; // the most suspect of each stretch of the array, or -1
} Suspects;

static bool find_suspect(void *context, int number) {
  Suspects *suspects = context;
  const Contents *contents = suspects->judgement->contents;
  int64_t count = contents_count(contents), stretch = int_ceil_div(count, MOST_SUSPECTS);
  int64_t at[MAX_RANK] = {0}, suspect = -1, start = number * stretch;
  double strongest = 0;
  if (start < count) contents_locate(contents, start, at);
  for (int64_t place = start; place < int_min(start + stretch, count); place++) {
    double strength = suspicion(suspects->judgement, at);
    if (strength > strongest) {
      strongest = strength;
      suspect = place;
    }
    for (int axis = contents->array->rank - 1;
         axis >= 0 && ++at[axis] == contents->view.shape[axis]; axis--)
      at[axis] = 0;
  }
  suspects->places[number] = suspect;
  return true;
}

// Looks at every element, on every core.
static void sample_suspects(Machine *machine, const Judgement *judgement, Samples *samples) {
  Suspects suspects = {.judgement = judgement};
  parallel_for(MOST_SUSPECTS, find_suspect, &suspects, (Progress){0});
  for (int i = 0; i < MOST_SUSPECTS; i++)
    if (suspects.places[i] >= 0)
      add_sample(machine, judgement->contents, samples, suspects.places[i]);
}

// One of the elements to compare, which are all of them if there are no samples.
static Sample sample_at(Machine *machine, const Contents *contents, const Samples *samples,
                        int64_t number) {
  return samples ? samples->list.items[number]
                 : (Sample){number, value_at(machine, contents, number)};
}

// The geometric mean of the sizes that are finite and not zero, which a few huge ones hardly move.
static double typical_size(Machine *machine, const Contents *contents, const Samples *samples,
                           int64_t count) {
  double logarithms = 0;
  int64_t counted = 0;
  for (int64_t i = 0; i < count; i++) {
    double size = fabs(scalar_to_double(sample_at(machine, contents, samples, i).value.scalar));
    if (size == 0 || !isfinite(size)) continue;
    logarithms += log(size);
    counted++;
  }
  return fmax(counted ? exp(logarithms / (double)counted) : 0, least_normal(contents->array->type));
}

static void compare(Machine *machine, void *context) {
  Judgement *judgement = context;
  const Reference *reference = judgement->reference;
  const Contents *contents = judgement->contents;
  Samples *samples = reference->samples ? &reference->samples[contents->array->id] : NULL;
  judgement->comparison->elements = contents_count(contents);
  if (samples) {
    machine->step_limit = machine->steps + reference->limit;
    sample_suspects(machine, judgement, samples);
  }
  int64_t count = samples ? samples->list.count : judgement->comparison->elements;
  judgement->typical = typical_size(machine, contents, samples, count);
  for (int64_t i = 0; i < count; i++) {
    Sample sample = sample_at(machine, contents, samples, i);
    judge(judgement, sample.place, sample.value);
  }
  conclude(judgement);
}

InterpStatus reference_compare(Reference *reference, const Array *array, const View *got,
                               const View *expected, Comparison *comparison) {
  *comparison = (Comparison){0};
  Judgement judgement = {reference, reference->results[array->id], got, expected,
                         .comparison = comparison};
  return machine_try(&reference->machine, compare, &judgement);
}

void reference_advise(const Reference *reference, const Array *array, const Comparison *comparison,
                      Text *out) {
  advice_print(&reference->machine, array, comparison, out);
}
