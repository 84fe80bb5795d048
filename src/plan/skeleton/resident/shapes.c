// How a block's threads share each step. They start along the fastest axes, and are moved from one
// axis to another while that lowers the price. A thread's slots then cover the shortest rests
// first.
#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/resident/draft.h"

enum { IDLE = -1 }; // in place of an axis

typedef struct {
  const Draft *draft;
  const StepWork *work;
  int threads, registers; // that it may take
  int passing;            // registers that the steps shaped so far take while they run
  double blocks;          // that take turns on a multiprocessor
} Shaper;

typedef struct {
  StepShape shape;
  StepPrice price;
  double seconds;
} Shaped;

static void fill_slots(const ResidentStep *step, StepShape *shape, int most) {
  int64_t rests[MOST_STEP_AXES];
  for (int a = 0; a < step->axes.count; a++)
    rests[a] = int_ceil_div(step->axes.items[a].span, shape->threads[a]);
  for (int n = 0; n < step->axes.count; n++) {
    int shortest = 0;
    for (int a = 1; a < step->axes.count; a++)
      if (rests[a] < rests[shortest]) shortest = a;
    shape->slots[shortest] =
        (int)int_ceil_div(rests[shortest], int_ceil_div(rests[shortest], most));
    most /= shape->slots[shortest];
    rests[shortest] = INT64_MAX;
  }
}

// A position, or a product's exponent, is combined only among the lanes of one warp.
static bool is_possible(const Shaper *shaper, const StepShape *shape) {
  const ResidentStep *step = shaper->work->step;
  const Term *fold = step->reduction;
  bool needs_one_part =
      fold && (monoid_finds_index(fold->monoid) || monoid_needs_exponent(fold->monoid, fold->type));
  int threads = 1;
  for (int a = 0; a < step->axes.count; a++) {
    const StepAxis *axis = &step->axes.items[a];
    threads *= shape->threads[a];
    if (!shape->threads[a] || shape->threads[a] >= 2 * axis->span) return false;
    if (axis->is_reduced && shape->threads[a] > 1 && needs_one_part && threads > WARP_SIZE)
      return false;
  }
  return threads <= shaper->threads;
}

// Keeps the cheapest slots for these threads, if they beat `best`.
static bool try_threads(const Shaper *shaper, StepShape shape, Shaped *best) {
  static const int MOST_SLOTS[] = {1, 4, 12, 32, 192};
  bool is_better = false;
  for (int i = 0; i < 2 * COUNT_OF(MOST_SLOTS) && is_possible(shaper, &shape); i++) {
    fill_slots(shaper->work->step, &shape, MOST_SLOTS[i / 2]);
    shape.fetches_early = i % 2 == 0;
    StepPrice price = price_step(shaper->draft, shaper->work, &shape);
    bool fits = i == 1 || int_max(price.registers, shaper->passing) + price.lasting_registers <=
                              shaper->registers;
    double seconds = price.waiting_seconds + shaper->blocks * price.busy_seconds;
    i += fits && !price.lasting_registers && shape.fetches_early;
    if (!fits || seconds >= best->seconds) continue;
    *best = (Shaped){shape, price, seconds};
    is_better = true;
  }
  return is_better;
}

static StepShape fill_threads(const Shaper *shaper) {
  StepShape shape = {0};
  int count = shaper->work->step->axes.count;
  for (int a = 0; a < count; a++) shape.threads[a] = 1;
  for (int a = 0; a < count; a++) {
    while (is_possible(shaper, &shape)) shape.threads[a] *= 2;
    shape.threads[a] /= 2;
  }
  return shape;
}

static Shaped find_shape(const Shaper *shaper) {
  Shaped best = {fill_threads(shaper), .seconds = INFINITY};
  int count = shaper->work->step->axes.count;
  for (bool has_moved = try_threads(shaper, best.shape, &best); has_moved;) {
    has_moved = false;
    for (int from = IDLE; from < count; from++) {
      for (int to = IDLE; to < count; to++) {
        StepShape shape = best.shape;
        if (from != IDLE) shape.threads[from] /= 2;
        if (to != IDLE) shape.threads[to] *= 2;
        has_moved |= from != to && try_threads(shaper, shape, &best);
      }
    }
  }
  return best;
}

static bool is_repeated(const ResidentStep *step, AxisSet axes) {
  for (int a = 0; a < step->axes.count; a++)
    if (!(axes >> a & 1) && step->axes.items[a].slots > 1) return true;
  return false;
}

static void adopt(Arena *arena, const StepWork *work, const Shaped *shaped) {
  ResidentStep *step = work->step;
  for (int a = 0; a < step->axes.count; a++) {
    StepAxis *axis = &step->axes.items[a];
    axis->threads = shaped->shape.threads[a];
    axis->slots = shaped->shape.slots[a];
  }
  step->operands.count = 0;
  for (int i = 0; i < work->accesses.count; i++) {
    const StepAccess *access = &work->accesses.items[i];
    if (access->is_operand)
      LIST_PUSH(
          arena, &step->operands,
          (StepOperand){access->place, access->axes, access_fetch(work, access, &shaped->shape)});
  }
  step->values.count = 0;
  for (int i = 0; i < work->values.count; i++)
    if (is_repeated(step, work->values.items[i].axes))
      LIST_PUSH(arena, &step->values, work->values.items[i]);
  step->waiting_seconds = shaped->price.waiting_seconds;
  step->busy_seconds = shaped->price.busy_seconds;
  step->bytes = shaped->price.bytes;
}

void shape_steps(Draft *draft, const StepWorks *works, int warps) {
  const Target *target = &draft->plan->target;
  ResidentPlan *resident = draft->resident;
  resident->threads = warps * WARP_SIZE;
  int base = MEASURED.resident.base_registers;
  int most =
      (int)int_min(target->registers_per_sm / resident->threads, target->registers_per_thread);
  double sharing =
      fmin(ceil(resident_blocks(&draft->gauge, resident) / target->multiprocessors),
           cost_resident(target, resident->threads, 2 * base, count_shared_bytes(draft)));
  int lasting = 0, passing = 0;
  for (int i = 0; i < works->count; i++) {
    Shaper shaper = {draft,   &works->items[i], resident->threads, most - base - lasting,
                     passing, sharing};
    Shaped shaped = find_shape(&shaper);
    adopt(draft->plan->arena, shaper.work, &shaped);
    lasting += shaped.price.lasting_registers;
    passing = (int)int_max(passing, shaped.price.registers);
  }
  resident->registers = (int)int_min(base + lasting + passing, most);
}
