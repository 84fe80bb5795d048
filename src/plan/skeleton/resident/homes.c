// Which tensors get a copy in shared memory: those that must, then the rest of the state, and then
// the inputs, each from the smallest up.
#include "base/integer.h"
#include "plan/skeleton/resident/draft.h"

// The folds' buffers are made later. What is small leaves room for many blocks.
enum { PARTS_BYTES = 8 << 10, SMALL_BYTES = 16 << 10, CHIP_ALIGNMENT = 16 };

Tensor *add_chip_tensor(Draft *draft, const char *name, Type type, const int64_t *dims, int rank) {
  Plan *plan = draft->plan;
  const Poly *sizes[MAX_RANK];
  for (int d = 0; d < rank; d++) sizes[d] = poly_int(plan->algebra, dims[d]);
  Tensor *tensor = NEW(plan->arena, Tensor);
  *tensor = (Tensor){-1, name, type, rank, .is_dense = true};
  tensor_set_shape(plan->algebra, tensor, sizes);
  LIST_PUSH(plan->arena, &draft->resident->on_chip, tensor);
  return tensor;
}

int count_shared_bytes(const Draft *draft) {
  int64_t bytes = 0;
  for (int i = 0; i < draft->resident->on_chip.count; i++) {
    const Tensor *tensor = draft->resident->on_chip.items[i];
    int64_t elements = poly_interval(tensor_elements(draft->plan->algebra, tensor)).high;
    bytes += int_round_up(int_min(elements, SHORT_LOOP) * type_bytes(tensor->type), CHIP_ALIGNMENT);
  }
  return (int)int_min(bytes, SHORT_LOOP);
}

// Returns the bytes of a block's share.
static double measure_share(Draft *draft, const Home *home,
                            int64_t (*measure)(Draft *, const Poly *), int64_t *dims) {
  const Tensor *tensor = home->tensor;
  double bytes = type_bytes(tensor->type);
  for (int d = 0; d < tensor->rank; d++) {
    dims[d] = 0;
    for (int cut = 0; cut < MOST_CUTS; cut++)
      if (home->shares[cut].dim == d) dims[d] = home->shares[cut].each;
    if (!dims[d]) dims[d] = measure(draft, tensor->dims[d]);
    if (d && d == tensor->rank - 1 && dims[d] >= BANK_COUNT / 2) dims[d] += draft->choice.pads;
    bytes *= (double)dims[d];
  }
  return bytes;
}

static double share_bytes(Draft *draft, const Home *home) {
  int64_t dims[MAX_RANK];
  return measure_share(draft, home, draft_estimate, dims);
}

static void keep(Draft *draft, Home *home) {
  int64_t dims[MAX_RANK];
  measure_share(draft, home, draft_bound, dims);
  const char *name = text_format(draft->plan->arena, "%s_shared", home->tensor->name);
  home->copy = add_chip_tensor(draft, name, home->tensor->type, dims, home->tensor->rank);
}

// Blocks that each compute the whole of it cannot share one copy. Nor can those that are at
// different iterations, if its shape changes.
static bool must_keep(const Draft *draft, const Home *home) {
  bool must = home->tensor->ends_loop && home->is_written;
  for (int cut = 0; cut < MOST_CUTS; cut++)
    must |= home->is_written && home->is_read && home_is_replicated(draft, home, cut);
  for (int d = 0; d < home->tensor->rank; d++)
    must |= !home->is_loaded && !poly_is_steady(home->tensor->dims[d]);
  return must;
}

// An input such as `X[t, i]` can be fetched ahead instead, and then the kernel serves any length.
static bool would_limit_length(const Home *home) {
  for (int d = 0; d < home->tensor->rank && home->is_streamed && !home->is_written; d++) {
    const Poly *dim = home->tensor->dims[d];
    bool is_cut = false;
    for (int cut = 0; cut < MOST_CUTS; cut++) is_cut |= home->shares[cut].dim == d;
    if (!is_cut && poly_interval(dim).high >= SHORT_LOOP) return true;
  }
  return false;
}

static Home *find_smallest(Draft *draft, bool is_written) {
  Home *smallest = NULL;
  for (int i = 0; i < draft->homes.count; i++) {
    Home *home = &draft->homes.items[i];
    if (home->copy || !home->is_read || home->is_written != is_written || would_limit_length(home))
      continue;
    if (!smallest || share_bytes(draft, home) < share_bytes(draft, smallest)) smallest = home;
  }
  return smallest;
}

static void keep_what_fits(Draft *draft, bool is_written) {
  int room =
      draft->choice.keeps_most ? draft->plan->target.shared_per_block - PARTS_BYTES : SMALL_BYTES;
  for (Home *home; (home = find_smallest(draft, is_written));) {
    if (count_shared_bytes(draft) + share_bytes(draft, home) > room) return;
    keep(draft, home);
  }
}

void place_on_chip(Draft *draft) {
  const Knobs *pinned = &draft->group->pinned;
  for (int i = 0; i < draft->homes.count; i++) {
    Home *home = &draft->homes.items[i];
    bool is_pinned = home->is_read && knobs_get(pinned, KNOB_SHARED, home->tensor->name, 0);
    home->is_implied = !is_pinned && must_keep(draft, home);
    if (is_pinned || home->is_implied) keep(draft, home);
  }
  if (knobs_has(pinned, KNOB_SHARED)) return;
  keep_what_fits(draft, true);
  keep_what_fits(draft, false);
}

// ---- First values ----

static bool can_adopt(const Draft *draft, const Task *task) {
  const Home *home = task_defines_target(task) ? draft_home(draft, task_target(task)) : NULL;
  return home && home->copy && home->is_stored && !home->definition &&
         !term_has_large_reduction(task->effect) && !task->effect->has_sort &&
         !term_find(task->effect, TERM_TICKET).count &&
         !task_writes_input(draft->loop, task->effect);
}

void adopt_definitions(Draft *draft) {
  for (; draft->replaced < draft->earlier.count; draft->replaced++) {
    const TaskList *tasks = &draft->earlier.items[draft->replaced];
    for (int i = 0; i < tasks->count; i++)
      if (!can_adopt(draft, tasks->items[i])) return;
    for (int i = 0; i < tasks->count; i++)
      draft_home(draft, task_target(tasks->items[i]))->definition = tasks->items[i];
  }
}
