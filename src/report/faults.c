// Names the one thing that costs most. The cost model says what bounds the launch that takes
// longest, and its traced accesses say why.
#include <math.h>

#include "plan/skeleton/stencil/stencil.h"
#include "report/explanation.h"

// A cause is named if it accounts for this share of the time.
static const double LARGE_SHARE = 1.0 / 3;

static Fault fault(const Explanation *explanation, const char *kind, const char *format, ...)
    PRINTF_LIKE(3);

static Fault fault(const Explanation *explanation, const char *kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(explanation->arena, format, arguments);
  va_end(arguments);
  return (Fault){kind, text, NULL};
}

// ---- Accesses ----

static bool is_counted(const Traffic *traffic) { return !traffic->is_bulk && !traffic->needs_data; }

bool traffic_is_wasteful(const Traffic *traffic) {
  return is_counted(traffic) && traffic->cost > 2.5 * traffic->least_cost;
}

// The L1 cache and shared memory give a multiprocessor a line in each cycle. A sector that a
// request need not have touched takes a cycle too.
static double needed_cycles(const Traffic *traffic) {
  double in_cycle =
      traffic->memory->space == SPACE_GLOBAL ? (double)CACHE_LINE_BYTES / SECTOR_BYTES : 1;
  return is_counted(traffic) ? fmax(traffic->requests, traffic->least_cost / in_cycle) : 0;
}

static double wasted_cycles(const Traffic *traffic) {
  return is_counted(traffic) ? traffic->cost - traffic->least_cost : 0;
}

static Fault blame_waste(const Explanation *explanation, const Traffic *worst) {
  bool is_global = worst->memory->space == SPACE_GLOBAL;
  Fault found = fault(explanation, is_global ? "uncoalesced" : "conflicts",
                      "%s %ss of %s. Each of a warp's requests has %s.",
                      is_global ? "Uncoalesced" : "Conflicting", traffic_kind_name(worst->kind),
                      worst->memory->name, wording_cost(explanation->arena, worst));
  found.traffic = worst;
  return found;
}

// Loads and stores are to blame if they alone take most of the time, and longer than the roofline.
static Fault blame_accesses(const Explanation *explanation, const KernelFigures *figures) {
  const Traffic *worst = NULL;
  double needed[SPACE_CONSTANT + 1] = {0}, cycles = 0;
  for (int i = 0; i < figures->traffic.count; i++) {
    const Traffic *traffic = figures->traffic.items[i];
    if (!worst || wasted_cycles(traffic) > wasted_cycles(worst)) worst = traffic;
    if (traffic->kind == TRAFFIC_LOAD) needed[traffic->memory->space] += needed_cycles(traffic);
    cycles += needed_cycles(traffic) + wasted_cycles(traffic);
  }
  const Target *target = &explanation->plan->target;
  double seconds =
      cost_of_block(target, 1, 0, MEASURED.access.turn_cycles * cycles) / target->multiprocessors;
  if (!worst || seconds < 2 * LARGE_SHARE * figures->price.seconds) return (Fault){0};
  if (wasted_cycles(worst) > fmax(LARGE_SHARE * cycles, needed[SPACE_GLOBAL]))
    return blame_waste(explanation, worst);
  double share = figures->price.seconds / explanation->predicted_seconds;
  if (figures->price.bound != BOUND_ISSUE ||
      seconds < share * explanation->roofline.computing_seconds)
    return (Fault){0};
  if (needed[SPACE_SHARED] > needed[SPACE_GLOBAL])
    return fault(explanation, "shared loads",
                 "Loads from shared memory. A thread does too little with each value that it "
                 "loads, which a larger tile in its registers would reuse.");
  if (figures->requested_bytes < 2 * share * explanation->roofline.work.bytes) return (Fault){0};
  return fault(explanation, "global loads",
               "Loads from global memory. Threads each load for themselves what a tile in shared "
               "memory or in registers could reuse.");
}

// ---- By what bounds the launch ----

static bool only_copies(const Group *group) {
  for (int i = 0; i < group->tasks.count; i++)
    if (!group->tasks.items[i]->is_generated) return false;
  return group->skeleton == SKELETON_MAP;
}

static Fault blame_memory(const Explanation *explanation, const KernelFigures *figures) {
  Arena *arena = explanation->arena;
  const Roofline *roofline = &explanation->roofline;
  const char *bytes = wording_scaled(arena, roofline->work.bytes, "B");
  for (int i = 0; i < explanation->by_time.count; i++) {
    const KernelFigures *other = explanation->by_time.items[i];
    if (only_copies(other->group) && other->seconds > LARGE_SHARE * explanation->predicted_seconds)
      return fault(explanation, "copies", "Copying. %s computes nothing, and takes %s.",
                   other->kernel->shape.name, wording_duration(arena, other->seconds));
  }
  bool is_far = roofline->moving_seconds < 2 * LARGE_SHARE * explanation->predicted_seconds;
  if (is_far && explanation->occurrences.count > 1)
    return fault(explanation, "round trips",
                 "Trips through memory. Each launch loads and stores its arrays again, where one "
                 "trip would move only %s.",
                 bytes);
  const Traffic *busiest = NULL;
  for (int i = 0; i < figures->traffic.count; i++) {
    const Traffic *traffic = figures->traffic.items[i];
    if (traffic->memory->space != SPACE_GLOBAL) continue;
    if (is_far && traffic->needs_data)
      return fault(
          explanation, "indirect",
          "The %ss of %s, whose places come from the data. Each may move a sector for one element.",
          traffic_kind_name(traffic->kind), traffic->memory->name);
    if (!busiest || traffic->cost > busiest->cost) busiest = traffic;
  }
  if (busiest && is_far && traffic_is_wasteful(busiest)) return blame_waste(explanation, busiest);
  if (is_far)
    return fault(explanation, "memory",
                 "Moving data, in well over the time that its %s of inputs and outputs need.",
                 bytes);
  if (busiest && busiest->bytes <= NARROWEST_ACCESS)
    return fault(
        explanation, "narrow accesses",
        "Moving its %s, with only %d bytes of %s in each of a thread's %ss, where %d would fit.",
        bytes, busiest->bytes, busiest->memory->name, traffic_kind_name(busiest->kind),
        WIDEST_ACCESS);
  return fault(explanation, "memory", "Moving its %s of inputs and outputs, as any plan must.",
               bytes);
}

static Fault blame_instructions(const Explanation *explanation, const KernelFigures *figures) {
  const Group *group = figures->group;
  const Knobs *chosen = &group->chosen;
  if (figures->usage.spill_bytes > figures->usage.registers)
    return fault(explanation, "spills",
                 "Spills. A thread's registers are too few, so %d bytes go to memory.",
                 figures->usage.spill_bytes);
  if (figures->kernel->shared_bytes && knobs_get(chosen, KNOB_STAGES, NULL, 0) == 1)
    return fault(
        explanation, "one stage",
        "Waiting for tiles. With one stage, a block computes nothing while it fetches the next.");
  double repetition = group->skeleton == SKELETON_STENCIL ? stencil_repetition(group->stencil) : 1;
  if (1 - 1 / repetition > LARGE_SHARE)
    return fault(
        explanation, "halo",
        "Repeated work. Tiles overlap by their halos, so each point is computed %.2f times.",
        repetition);
  int unit = knobs_get(chosen, KNOB_UNIT, NULL, -1);
  if (unit == UNIT_SIMT)
    return fault(explanation, "ordinary units",
                 "Arithmetic on the ordinary units, and not on the tensor cores.");
  if (unit >= 0)
    return fault(explanation, "tensor cores", "Products on the tensor cores, and feeding them.");
  return fault(explanation, "instructions",
               "Issuing instructions, for its arithmetic, addresses and loads.");
}

static Fault blame_launch(const Explanation *explanation, const KernelFigures *figures) {
  int multiprocessors = explanation->plan->target.multiprocessors;
  Bound bound = figures->price.bound;
  if (bound == BOUND_LAUNCH)
    return fault(explanation, "launches",
                 "Starting launches. There is less work in one than it takes to start.");
  if (2 * figures->first.blocks < multiprocessors)
    return fault(explanation, "few blocks",
                 "Idle multiprocessors. The grid has work for only %.0f of the %d.",
                 figures->first.blocks, multiprocessors);
  Fault found = blame_accesses(explanation, figures);
  if (found.kind) return found;
  if (bound == BOUND_MEMORY) return blame_memory(explanation, figures);
  if (bound == BOUND_ISSUE) return blame_instructions(explanation, figures);
  return fault(explanation, "latency",
               "Waiting. A thread's steps each need the one before, and too few other threads fill "
               "the gaps.");
}

Fault find_fault(const Explanation *explanation) {
  const KernelFigures *dearest = explanation->by_time.items[0];
  Fault found = blame_launch(explanation, dearest);
  if (explanation->by_time.count > 1)
    found.text = text_format(explanation->arena, "%s The longest kernel is %s.", found.text,
                             dearest->kernel->shape.name);
  return found;
}
