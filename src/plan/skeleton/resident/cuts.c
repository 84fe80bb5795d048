// Cuts: which dimension of each tensor the blocks share out. One is tried for the largest state,
// and spreads to the other tensors through the subscripts that they have in common:
//
//   T[b, j] = Z[b, j + 1]        cutting Z along b cuts T along b, and no block reads another's
//   Z[b, j] = T[b, j] * A[j]     cutting it along j leaves Z[b, j + 1] remote
#include "base/integer.h"
#include "plan/skeleton/resident/draft.h"

static const Term *place_of(const Task *task) { return task_store(task)->store.place; }

const Poly *task_owner(const Draft *draft, const Task *task, int cut) {
  int dim = draft_home(draft, task_target(task))->shares[cut].dim;
  return dim == WHOLE ? NULL : place_of(task)->read.subscripts[dim];
}

// The axis that an owner's subscript steps with, or null if it is the same at every point.
static const Axis *owner_axis(const Task *task, const Poly *owner) {
  for (int i = 0; i < task->axes.count; i++) {
    const Symbol *symbol = task->axes.items[i].symbol;
    if (poly_uses(owner, symbol) && poly_is_host(poly_sub(owner, symbol->poly)))
      return &task->axes.items[i];
  }
  return NULL;
}

bool is_remote(const Draft *draft, const Task *task, const Term *access, int cut) {
  Share share = draft_home(draft, access->read.tensor)->shares[cut];
  return share.dim != WHOLE &&
         (access->read.subscripts[share.dim] != task_owner(draft, task, cut) ||
          share.each != draft_home(draft, task_target(task))->shares[cut].each);
}

const Poly *share_start(const Draft *draft, const Home *home, int cut) {
  return poly_mul_int(draft->resident->cuts.items[cut].block->poly, home->shares[cut].each);
}

bool home_is_replicated(const Draft *draft, const Home *home, int cut) {
  return cut < draft->resident->cuts.count && home->shares[cut].dim == WHOLE;
}

// ---- Spreading a cut ----

static bool is_uncut(const Home *home, int dim, int cut) {
  for (int earlier = 0; earlier < cut; earlier++)
    if (home->shares[earlier].dim == dim) return false;
  return true;
}

// Whether the blocks can share out this dimension. In each store to the tensor, its subscript must
// follow one axis that no earlier cut has taken, as in `Z[b, j] = ...`, or be the same at every
// point, as in `Z[b, 0] = ...`. At least one store must be of the first kind.
static bool can_cut(const Draft *draft, const Home *home, int dim, int cut) {
  bool has_axis = false;
  for (int i = 0; i < draft->group->tasks.count; i++) {
    const Task *task = draft->group->tasks.items[i];
    if (task_target(task) != home->tensor) continue;
    const Poly *subscript = place_of(task)->read.subscripts[dim];
    if (poly_is_host(subscript)) continue;
    const Axis *axis = owner_axis(task, subscript);
    if (!axis) return false;
    for (int earlier = 0; earlier < cut; earlier++) {
      const Poly *owner = task_owner(draft, task, earlier);
      if (owner && poly_uses(owner, axis->symbol)) return false;
    }
    has_axis = true;
  }
  return has_axis && is_uncut(home, dim, cut);
}

// Cuts the tensor of `to` where it has the subscript at which `from` is cut.
static bool follow(const Draft *draft, const Term *from, const Term *to, int cut) {
  int known = draft_home(draft, from->read.tensor)->shares[cut].dim;
  Home *home = draft_home(draft, to->read.tensor);
  if (known == WHOLE || !home->is_written || home->shares[cut].dim != WHOLE) return false;
  for (int dim = 0; dim < home->tensor->rank; dim++) {
    if (to->read.subscripts[dim] != from->read.subscripts[known] || !can_cut(draft, home, dim, cut))
      continue;
    home->shares[cut].dim = dim;
    return true;
  }
  return false;
}

static void propagate(const Draft *draft, Home *seed, int dim, int cut) {
  seed->shares[cut].dim = dim;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < draft->group->tasks.count; i++) {
      TermList accesses = task_accesses(draft->group->tasks.items[i]);
      const Term *place = accesses.items[accesses.count - 1];
      for (int n = 0; n < accesses.count - 1; n++)
        has_changed |= follow(draft, place, accesses.items[n], cut) ||
                       follow(draft, accesses.items[n], place, cut);
    }
  }
}

static bool is_read_remotely(const Draft *draft, const Home *home, int cut) {
  for (int i = 0; i < draft->group->tasks.count; i++) {
    const Task *task = draft->group->tasks.items[i];
    TermList reads = term_find(task->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (reads.items[n]->read.tensor == home->tensor &&
          is_remote(draft, task, reads.items[n], cut))
        return true;
  }
  return false;
}

static void add_cut(Draft *draft, const char *name, const Poly *blocks) {
  LIST_PUSH(draft->plan->arena, &draft->resident->cuts,
            (Cut){axis_create(name, blocks).symbol, blocks});
}

// ---- Batches ----

// Whether the pieces along a cut are separate problems, which need not run at the same time. No
// piece may read another's, and an uncut tensor must not be both read and stored: a block that
// started late would find it as an earlier block had left it.
static bool is_independent(const Draft *draft, int cut) {
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    if (home->shares[cut].dim == WHOLE ? home->is_read && home->is_stored
                                       : is_read_remotely(draft, home, cut))
      return false;
  }
  return true;
}

// The most places along the cut, in any tensor; or null.
static const Poly *cut_length(const Draft *draft, int cut) {
  const Poly *length = poly_int(draft->plan->algebra, 1);
  for (int i = 0; i < draft->homes.count && length; i++) {
    const Home *home = &draft->homes.items[i];
    if (home->shares[cut].dim == WHOLE) continue;
    const Poly *most = poly_steady_bounds(home->tensor->dims[home->shares[cut].dim]).high;
    length = most ? poly_max(length, most) : NULL;
  }
  return length;
}

static bool try_batches(Draft *draft, Home *state, int dim, int cut) {
  if (!can_cut(draft, state, dim, cut)) return false;
  propagate(draft, state, dim, cut);
  if (is_independent(draft, cut) && cut_length(draft, cut)) return true;
  for (int i = 0; i < draft->homes.count; i++) draft->homes.items[i].shares[cut].dim = WHOLE;
  return false;
}

// A block's problems lie along the last of the cuts, and then along those before it.
static void find_batches(Draft *draft, Home *state) {
  int count = 0;
  for (int dim = 0; dim < state->tensor->rank && count < MOST_CUTS - 1; dim++)
    count += try_batches(draft, state, dim, count);
  int64_t left = draft->choice.batch, eaches[MOST_CUTS];
  for (int cut = count - 1; cut >= 0; left /= eaches[cut--])
    eaches[cut] = class_covering_power(&draft->plan->class, cut_length(draft, cut), left);
  if (left > 1)
    draft_refuse(draft, "it has fewer than %d independent problems", draft->choice.batch);
  for (int cut = 0; cut < count; cut++) {
    for (int i = 0; i < draft->homes.count; i++)
      draft->homes.items[i].shares[cut].each = eaches[cut];
    add_cut(draft, "batch", poly_ceil_div_int(cut_length(draft, cut), eaches[cut]));
  }
}

// ---- The spread ----

static int longest_cut(Draft *draft, const Home *home, int cut) {
  int best = WHOLE;
  for (int dim = 0; dim < home->tensor->rank; dim++)
    if (can_cut(draft, home, dim, cut) &&
        (best == WHOLE || draft_estimate(draft, home->tensor->dims[dim]) >
                              draft_estimate(draft, home->tensor->dims[best])))
      best = dim;
  return best;
}

static void find_spread(Draft *draft, Home *state) {
  int cut = draft->resident->cuts.count, dim = draft->choice.spread_dim;
  if (dim >= state->tensor->rank || !can_cut(draft, state, dim, cut)) {
    draft_refuse(draft, "%s has no dimension that blocks could share", state->tensor->name);
    return;
  }
  propagate(draft, state, dim, cut);
  for (int i = 0; i < draft->homes.count; i++) {
    Home *home = &draft->homes.items[i];
    dim = home->shares[cut].dim == WHOLE ? longest_cut(draft, home, cut) : WHOLE;
    if (dim != WHOLE) propagate(draft, home, dim, cut);
  }
  for (int i = 0; i < draft->homes.count; i++) {
    Share *share = &draft->homes.items[i].shares[cut];
    if (share->dim == WHOLE) continue;
    int64_t length = draft_bound(draft, draft->homes.items[i].tensor->dims[share->dim]);
    share->each = int_ceil_div(length, draft->choice.spread);
  }
  for (int i = 0; i < draft->homes.count; i++)
    draft->homes.items[i].is_remote = is_read_remotely(draft, &draft->homes.items[i], cut);
  add_cut(draft, "rank", poly_int(draft->plan->algebra, draft->choice.spread));
}

// ---- Inputs ----

// A block needs only a share of an input that is always read at its owner's subscript.
static void cut_input(const Draft *draft, Home *input, int cut) {
  const Task *const *reader = (const Task *const *)draft->group->tasks.items;
  while (!task_touches(*reader, input->tensor)) reader++;
  Share *share = &input->shares[cut];
  share->each = draft_home(draft, task_target(*reader))->shares[cut].each;
  for (share->dim = 0; share->dim < input->tensor->rank; share->dim++)
    if (is_uncut(input, share->dim, cut) && !is_read_remotely(draft, input, cut)) return;
  share->dim = WHOLE;
}

void find_cuts(Draft *draft) {
  Home *state = draft_state(draft);
  if (draft->resident->is_cluster)
    find_batches(draft, state);
  else if (draft->choice.batch > 1)
    draft_refuse(draft, "a spread of %d blocks takes every problem", draft->choice.spread);
  if (draft->choice.spread > 1) find_spread(draft, state);
  for (int cut = 0; cut < draft->resident->cuts.count; cut++)
    for (int i = 0; i < draft->homes.count; i++)
      if (!draft->homes.items[i].is_written) cut_input(draft, &draft->homes.items[i], cut);
}
