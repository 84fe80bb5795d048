// Listing a stencil's shapes, and choosing the cheapest.
#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/stencil/stencil.h"

// The last keeps the unrolled walk within the instruction cache, and quick to compile.
enum { MOST_STAGES = 160, MOST_RUNNERS_UP = 7, MOST_INSTRUCTIONS = 4000 };

typedef LIST(const int) Options;
#define OPTIONS(...) LIST_OF(Options, const int, __VA_ARGS__)

typedef struct {
  Plan *plan;
  const Chain *chain;
  const Knobs *pinned;
  Gauge gauge;
  Transfer *transfers;
  StencilChoice *choice;
  const char *refusal; // of the first shape that does not fit
} Search;

static const char *role_name(const Chain *chain, const StencilShape *shape, Role role) {
  return shape->axes[role] == NO_AXIS ? "" : chain->axes[shape->axes[role]].symbol->name;
}

static int pin_of(const Search *search, const StencilShape *shape, Knob knob, Role role) {
  return knobs_get(search->pinned, knob, role_name(search->chain, shape, role), 0);
}

static Options unless_pinned(const Search *search, int pin, Options usual) {
  return pin ? (Options){arena_copy(search->plan->arena, &pin, 1, sizeof pin), 1, 0} : usual;
}

void stencil_shape_knobs(Arena *arena, const Chain *chain, const StencilShape *shape,
                         Knobs *knobs) {
  for (int role = ROLE_COUNT - 1; role >= 0; role--) {
    if (shape->axes[role] == NO_AXIS) continue;
    const char *name = role_name(chain, shape, role);
    knobs_set(arena, knobs, KNOB_BLOCK, name, shape->points[role] * shape->threads[role]);
    knobs_set(arena, knobs, KNOB_THREAD, name, shape->points[role]);
  }
  if (chain->loop) knobs_set(arena, knobs, KNOB_STEPS, NULL, shape->steps);
  knobs_set(arena, knobs, KNOB_PREFETCH, NULL, shape->prefetch);
}

// ---- Weighing one ----

static bool follows_pins(const Search *search, const StencilShape *shape) {
  for (Role role = 0; role < ROLE_COUNT; role++) {
    int block = pin_of(search, shape, KNOB_BLOCK, role),
        thread = pin_of(search, shape, KNOB_THREAD, role);
    if ((block && block != shape->points[role] * shape->threads[role]) ||
        (thread && thread != shape->points[role]))
      return false;
  }
  for (int axis = 0; axis < shape->axes[ROLE_LANES]; axis++)
    if (axis != shape->axes[ROLE_PLANES] && axis != shape->axes[ROLE_ROWS] &&
        knobs_name_index(search->pinned, search->chain->axes[axis].symbol->name))
      return false;
  return knobs_get(search->pinned, KNOB_PREFETCH, NULL, shape->prefetch) == shape->prefetch;
}

static const char *check_fit(const Search *search, const StencilPlan *stencil) {
  const Plan *plan = search->plan;
  const StencilShape *shape = &stencil->shape;
  int64_t threads = (int64_t)shape->threads[ROLE_ROWS] * WARP_SIZE;
  if (stencil_core(stencil, ROLE_ROWS) < 1 || stencil_core(stencil, ROLE_LANES) < 1)
    return "the halo covers the whole tile";
  const char *reason = plan_check_block(plan, threads, stencil_shared_bytes(stencil));
  if (reason) return reason;
  if (stencil->registers > plan->target.registers_per_thread ||
      !target_occupancy(&plan->target, (int)threads, stencil->registers, 0).blocks)
    return "its stages need more registers than a thread has";
  bool is_long = stencil_turn_instructions(stencil) * fmax(shape->prefetch, 1) > MOST_INSTRUCTIONS;
  return is_long ? "its unrolled stages are too long" : NULL;
}

static void weigh(Search *search, StencilPlan *stencil) {
  StencilChoice *choice = search->choice;
  if (!follows_pins(search, &stencil->shape)) return;
  stencil->registers = stencil_registers(stencil);
  const char *reason = check_fit(search, stencil);
  if (!search->refusal) search->refusal = reason;
  double seconds = reason ? INFINITY : stencil_seconds(&search->gauge, stencil);
  if (seconds >= (1 - MEASURED.least_saving) * choice->seconds) return;
  if (choice->best.chain) LIST_PUSH(search->plan->arena, &choice->runners_up, choice->best.shape);
  choice->best = *stencil;
  choice->seconds = seconds;
}

// ---- Listing ----

static void try_walks(Search *search, StencilPlan stencil) {
  StencilShape *shape = &stencil.shape;
  if (shape->axes[ROLE_PLANES] == NO_AXIS) {
    weigh(search, &stencil);
    return;
  }
  int pin = pin_of(search, shape, KNOB_BLOCK, ROLE_PLANES);
  Options lengths =
      unless_pinned(search, pin ? pin : pin_of(search, shape, KNOB_THREAD, ROLE_PLANES),
                    OPTIONS(8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512));
  Options depths =
      unless_pinned(search, knobs_get(search->pinned, KNOB_PREFETCH, NULL, 0), OPTIONS(1, 2, 3, 6));
  for (int i = 0; i < lengths.count * depths.count; i++) {
    shape->points[ROLE_PLANES] = lengths.items[i % lengths.count];
    shape->prefetch = depths.items[i / lengths.count];
    weigh(search, &stencil);
  }
}

static void try_rows(Search *search, StencilPlan stencil) {
  StencilShape *shape = &stencil.shape;
  if (shape->axes[ROLE_ROWS] == NO_AXIS) {
    try_walks(search, stencil);
    return;
  }
  Options rows =
      unless_pinned(search, pin_of(search, shape, KNOB_THREAD, ROLE_ROWS), OPTIONS(1, 2, 4, 8));
  for (int i = 0; i < rows.count && rows.items[i] <= WARP_SIZE; i++) {
    int pinned_warps = pin_of(search, shape, KNOB_BLOCK, ROLE_ROWS) / rows.items[i];
    Options warps = unless_pinned(search, pinned_warps, OPTIONS(4, 8, 16));
    for (int n = 0; n < warps.count && warps.items[n] > 1; n++) {
      shape->points[ROLE_ROWS] = rows.items[i];
      shape->threads[ROLE_ROWS] = warps.items[n];
      try_walks(search, stencil);
    }
  }
}

static void try_roles(Search *search, int planes, int rows) {
  const Chain *chain = search->chain;
  StencilShape shape = {{planes, rows, chain->rank - 1}, {1, 1, 1}, .threads = {1, 1, WARP_SIZE}};
  Options columns = OPTIONS(1, 2, 4, 8, 16);
  Options steps =
      unless_pinned(search, chain->loop ? knobs_get(search->pinned, KNOB_STEPS, NULL, 0) : 1,
                    OPTIONS(1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 25));
  for (int i = 0; i < steps.count && steps.items[i] * chain->updates.count <= MOST_STAGES; i++) {
    for (int n = 0; n < columns.count; n++) {
      shape.steps = steps.items[i];
      shape.points[ROLE_LANES] = columns.items[n];
      StencilPlan stencil = {chain, shape, .transfers = search->transfers};
      if (!stencil_unroll(search->plan->arena, &stencil)) return;
      try_rows(search, stencil);
    }
  }
}

// The elements that every row is a whole number of, in aligned accesses.
static int widest_vector(Plan *plan, const Tensor *tensor) {
  int last = tensor->rank - 1, size = type_bytes(tensor->type);
  if (plan->switched_off & SWITCH_OFF_VECTORS || !poly_equals_int(tensor->strides[last], 1))
    return 1;
  int64_t vector = class_require_alignment(&plan->class, tensor->dims[last], WIDEST_ACCESS / size);
  return (int)int_max(class_align_rows(&plan->class, tensor, (int)vector * size) / size, 1);
}

const char *stencil_choose(Plan *plan, const Chain *chain, const Knobs *pinned,
                           StencilChoice *choice) {
  *choice = (StencilChoice){.seconds = INFINITY};
  Search search = {plan,
                   chain,
                   pinned,
                   {plan, .class = &plan->class, .is_fine = true},
                   NEW_ARRAY(plan->arena, Transfer, chain->fields.count),
                   .choice = choice};
  for (int i = 0; i < chain->fields.count; i++) {
    const Field *field = &chain->fields.items[i];
    bool moves = field->is_loaded || (field->is_stored && !field->stored);
    search.transfers[i].vector = moves ? widest_vector(plan, field->tensor) : 1;
  }
  try_roles(&search, NO_AXIS, NO_AXIS);
  if (chain->rank > 1) try_roles(&search, chain->rank - 2, NO_AXIS);
  if (chain->rank > 1) try_roles(&search, NO_AXIS, chain->rank - 2);
  if (chain->rank > 2) try_roles(&search, chain->rank - 3, chain->rank - 2);
  int surplus = (int)int_max(choice->runners_up.count - MOST_RUNNERS_UP, 0);
  if (surplus) choice->runners_up.items += surplus;
  choice->runners_up.count -= surplus;
  if (choice->best.chain) return NULL;
  return search.refusal
             ? search.refusal
             : "a tile has halos along the last three axes at most, and is one warp wide";
}
