// Places the barriers of a resident loop. A step needs one before it if, since the last barrier,
// another has written a tensor that it touches, or read one that it writes:
//
//   T[j] = Z[j + 1]
//   Z[j] = 2 * T[j]       a barrier first: the step above wrote T, and read Z
//
// A block's own barrier is enough unless several blocks share that tensor.
#include "plan/skeleton/resident/draft.h"

typedef struct {
  const Tensor *tensor;
  bool is_store;
} Touch;
typedef LIST(Touch) Touches;

// How far a barrier must reach to come between two touches of one tensor.
static Barrier barrier_between(const Draft *draft, Touch earlier, Touch later) {
  if (earlier.tensor != later.tensor || !(earlier.is_store || later.is_store)) return BARRIER_NONE;
  if (LIST_HAS(&draft->outboxes, earlier.tensor))
    return earlier.is_store ? BARRIER_SPREAD : BARRIER_NONE;
  const Home *home = draft_home(draft, earlier.tensor);
  if (!home || draft->choice.spread == 1) return BARRIER_BLOCK;
  bool is_shared = home->copy ? home_is_replicated(draft, home, draft->resident->cuts.count - 1)
                              : home->is_remote;
  return is_shared ? BARRIER_SPREAD : BARRIER_BLOCK;
}

static Barrier widest_need(const Draft *draft, Touch touch) {
  return barrier_between(draft, touch, (Touch){touch.tensor, true});
}

static void pass_barrier(const Draft *draft, Touches *pending, Barrier barrier) {
  Touches left = {0};
  for (int i = 0; i < pending->count; i++)
    if (widest_need(draft, pending->items[i]) > barrier)
      LIST_PUSH(draft->plan->arena, &left, pending->items[i]);
  *pending = left;
}

static Touches touches_of(const Draft *draft, const Term *term) {
  Arena *arena = draft->plan->arena;
  Touches touches = {0};
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    LIST_PUSH(arena, &touches, (Touch){reads.items[i]->read.tensor, false});
  if (term->is_effect)
    LIST_PUSH(arena, &touches, (Touch){effect_store(term)->store.place->read.tensor, true});
  return touches;
}

static void add_pending(const Draft *draft, Touches *pending, const Touches *touches) {
  LIST_DETACH(pending);
  for (int i = 0; i < touches->count; i++) {
    Touch touch = touches->items[i];
    int n = 0;
    while (n < pending->count && (pending->items[n].tensor != touch.tensor ||
                                  pending->items[n].is_store != touch.is_store))
      n++;
    if (n == pending->count) LIST_PUSH(draft->plan->arena, pending, touch);
  }
}

// `pending` holds the touches that no barrier has yet ordered. This widens `barrier` until it
// orders those before the term's own, drops the ones that it orders, and adds the term's.
static void pass_term(const Draft *draft, Touches *pending, Barrier *barrier, const Term *term) {
  Touches touches = touches_of(draft, term);
  for (int i = 0; i < pending->count; i++) {
    for (int n = 0; n < touches.count; n++) {
      Barrier needed = barrier_between(draft, pending->items[i], touches.items[n]);
      if (needed > *barrier) *barrier = needed;
    }
  }
  pass_barrier(draft, pending, *barrier);
  add_pending(draft, pending, &touches);
}

static void pass_steps(const Draft *draft, Touches *pending, const ResidentSteps *steps);

// What is stored before a loop is settled there, so that no iteration waits for it. The second time
// through the body meets what the iteration before has left.
static void pass_loop(const Draft *draft, Touches *pending, ResidentStep *loop) {
  for (int i = 0; i < pending->count; i++) {
    Barrier needed = widest_need(draft, pending->items[i]);
    if (pending->items[i].is_store && needed > loop->barrier) loop->barrier = needed;
  }
  pass_barrier(draft, pending, loop->barrier);
  if (loop->goes_on) pass_term(draft, pending, &loop->barrier, loop->goes_on);
  Touches before = *pending;
  for (int iteration = 0; iteration < 2; iteration++) {
    pass_steps(draft, pending, &loop->body);
    if (loop->goes_on) pass_term(draft, pending, &loop->last_barrier, loop->goes_on);
    add_pending(draft, pending, &before);
  }
}

static void pass_steps(const Draft *draft, Touches *pending, const ResidentSteps *steps) {
  for (int i = 0; i < steps->count; i++) {
    ResidentStep *step = steps->items[i];
    if (step->loop)
      pass_loop(draft, pending, step);
    else
      pass_term(draft, pending, &step->barrier, step->effect);
  }
}

void place_barriers(Draft *draft) { pass_steps(draft, &(Touches){0}, &draft->resident->steps); }
