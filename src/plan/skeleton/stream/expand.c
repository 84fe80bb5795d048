// Finding the tasks of a stream. Each task's reads of the ones before it are replaced by their
// definitions, so it makes no difference which steps the user gave names to.
//
// One of them, the lead, gives the stream its rows. It is the seed, if that computes its products
// again (rewrite/recompute.c). Otherwise it is the first task with a second product after a
// maximum. Later tasks over the same rows follow it, such as a log-sum-exp or a second gradient.
#include "plan/choose/fuser.h"
#include "plan/choose/price.h"
#include "plan/skeleton/stream/steps.h"

enum { MOST_TASKS = 16, LARGEST_EXPANSION = 1 << 11 };

// What the stream computes of a member, over the member's own indices.
typedef struct {
  AxisList axes;
  const Term *effect;
  const Symbol *lap; // the one of `axes` that its sum also runs over, or null
} Share;

typedef struct {
  Fuser fuser;
  int lead;                 // its member, or -1 until there is one
  AxisList axes;            // the lead's, but for its column
  StreamResultList results; // of the lead and its followers
  Share lead_share;
  TaskList totals; // that add up the shares of those with several keys
  bool takes_laps; // instead
} Expander;

// ---- Rows and columns ----

// The reductions that hold another, and so run over the keys.
static TermList find_key_reductions(const Term *term) {
  TermList all = term_find(term, TERM_REDUCE), found = {0};
  for (int i = 0; i < all.count; i++)
    if (all.items[i]->operands.items[0]->has_reduction)
      LIST_PUSH(term_arena(term), &found, all.items[i]);
  return found;
}

static bool has_maximum(const TermList *reductions) {
  for (int i = 0; i < reductions->count; i++)
    if (reductions->items[i]->monoid == MONOID_MAX) return true;
  return false;
}

// Whether a sum over the keys uses the axis, but only in factors that no product is part of.
static bool is_column(const TermList *reductions, const Symbol *axis) {
  bool is_used = false;
  for (int i = 0; i < reductions->count; i++) {
    const Term *reduction = reductions->items[i];
    if (!term_uses(reduction, axis)) continue;
    const Term *body = reduction->operands.items[0];
    if (term_applies(body, OP_SELECT) && term_is_constant(body->operands.items[2], 0) &&
        !term_uses(body->operands.items[0], axis))
      body = body->operands.items[1];
    FactorList factors = term_factors(body, (Factoring){.opens_quotients = true});
    for (int n = 0; n < factors.count; n++)
      if (factors.items[n].term->has_reduction && term_uses(factors.items[n].term, axis))
        return false;
    is_used |= reduction->monoid == MONOID_SUM;
  }
  return is_used;
}

static AxisList select_axes(Share share, bool are_columns) {
  TermList reductions = find_key_reductions(share.effect);
  const AxisList *axes = &share.axes;
  AxisList selected = {0};
  for (int i = 0; i < axes->count; i++)
    if (is_column(&reductions, axes->items[i].symbol) == are_columns)
      LIST_PUSH(term_arena(share.effect), &selected, axes->items[i]);
  return selected;
}

static Share whole_share(const Member *member) {
  return (Share){member->task->axes, .effect = member->effect};
}

// A stream walks one index, so of `dK[g, j, d] = sum[r, i](...)` it takes the longer, say i. Either
// a block walks i once for each r, in laps (laps.c), or a further launch adds up the shares:
//
//   dK_shares[r, g, j, d] = sum[i](...)
//   dK[g, j, d] = sum[r](dK_shares[r, g, j, d])
static Share take_share(Expander *expander, const Member *member) {
  Plan *plan = expander->fuser.plan;
  TermList sums = find_key_reductions(member->effect);
  const Term *sum = sums.count == 1 ? sums.items[0] : NULL;
  Share share = whole_share(member);
  if (!sum || sum->monoid != MONOID_SUM || sum->bound.count != 2 ||
      share.axes.count + 1 >= MAX_RANK || !term_uses_only(sum, &share.axes) || !term_is_safe(sum))
    return share;
  const Poly *extents[] = {range_extent(term_range(sum, 0)), range_extent(term_range(sum, 1))};
  if (!extents[0] || !extents[1] || !poly_is_steady(extents[0]) || !poly_is_steady(extents[1]))
    return share;
  int key = class_magnitude(&plan->class, extents[1]) >= class_magnitude(&plan->class, extents[0]);
  share.axes = (AxisList){0};
  LIST_PUSH(plan->arena, &share.axes, (Axis){sum->bound.items[!key], extents[!key]});
  for (int i = 0; i < member->task->axes.count; i++)
    LIST_PUSH(plan->arena, &share.axes, member->task->axes.items[i]);
  const Term *inner = term_reduce(MONOID_SUM, LIST_OF(RangeList, Range, term_range(sum, key)),
                                  sum->operands.items[0]);
  if (expander->takes_laps)
    return (Share){share.axes, term_replace(member->effect, sum, inner), sum->bound.items[!key]};
  const char *name = text_format(plan->arena, "%s_shares", member->task->name);
  const Term *place = group_add_buffer(plan, NEW(plan->arena, Group), name, sum->type, &share.axes);
  share.effect = term_store(place, inner);
  const Term *total =
      term_reduce(MONOID_SUM, LIST_OF(RangeList, Range, term_range(sum, !key)), place);
  LIST_PUSH(plan->arena, &expander->totals,
            task_with(plan->arena, member->task, member->task->axes,
                      term_replace(member->effect, sum, total)));
  return share;
}

// Writes a member over the lead's axes, if it has a point for each row and at most one column.
static bool as_result(const Expander *expander, const Member *member, Share share,
                      StreamResult *result) {
  Plan *plan = expander->fuser.plan;
  const Member *lead = &expander->fuser.members.items[expander->lead];
  TermList known = term_find(lead->effect, TERM_READ), accesses = task_accesses(member->task);
  for (int i = 0; i < lead->forwarded.count; i++)
    LIST_PUSH(plan->arena, &known, lead->forwarded.items[i]);
  LIST_PUSH(plan->arena, &known, member_place(lead));
  TermList reads = term_find(member->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) LIST_PUSH(plan->arena, &accesses, reads.items[i]);

  AxisList rows = select_axes(share, false), columns = select_axes(share, true);
  Table replacements = {.arena = plan->arena};
  Pairing pairing = pairing_create(&plan->class, &expander->axes, &known, &replacements);
  if (!pair_indices(&pairing, &rows, &accesses) || pairing.free.count || columns.count > 1)
    return false;
  *result = (StreamResult){term_substitute(share.effect, &replacements),
                           .column = columns.count ? columns.items[0] : (Axis){0}};
  return true;
}

// ---- Handing them on ----

static Tensor *final_target(const Expander *expander, const StreamResult *result) {
  Tensor *target = result->effect->store.place->read.tensor;
  for (int i = 0; i < expander->totals.count; i++)
    if (term_reads(expander->totals.items[i]->effect, target))
      return task_target(expander->totals.items[i]);
  return target;
}

static void set_results(Streamer *streamer, const Expander *expander, StreamResultList results) {
  Plan *plan = streamer->plan;
  const Member *lead = &expander->fuser.members.items[expander->lead];
  Table groups = {.arena = plan->arena};
  const Task *split = task_split_groups(
      plan, task_with(plan->arena, lead->task, expander->axes, expander->lead_share.effect),
      &groups);
  streamer->axes = split ? split->axes : expander->axes;
  streamer->has_16_bit_results = true;
  for (int i = 0; i < results.count; i++) {
    const StreamResult *result = &results.items[i];
    LIST_PUSH(plan->arena, &streamer->stream->results, *result);
    if (result->column.symbol && lead->task->precision == PRECISION_FULL)
      streamer->has_16_bit_results &= is_16_bit_float(final_target(expander, result)->type);
  }
  streamer->totals = expander->totals;
  streamer->lap = expander->lead_share.lap;
  stream_substitute(streamer->stream, &groups);
}

// The stream that would run the results with no schedule, or null. Only its numbers may be used.
static const StreamPlan *try_results(const Expander *expander, StreamResultList results) {
  Plan *plan = expander->fuser.plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Streamer trial = {expander->fuser.offer, plan, NEW(plan->arena, Group),
                    .stream = NEW(plan->arena, StreamPlan)};
  set_results(&trial, expander, results);
  bool fits = !stream_derive(&trial) && !stream_choose_unit(&trial) && !stream_choose_shape(&trial);
  plan_roll_back(plan, checkpoint);
  return fits ? trial.stream : NULL;
}

// ---- Why there is no chain ----

static bool is_plain(const Task *task) { return task->effect && task_defines_target(task); }

// Whether it sums a product of two factors that both move along the sum.
static bool holds_product(const Term *effect) {
  TermList parts = term_subterms(effect);
  SymbolList summed = {0};
  for (int i = parts.count - 1; i >= 0; i--) {
    const Term *part = parts.items[i], *factors[2];
    for (int n = 0; part->kind == TERM_REDUCE && n < part->bound.count; n++)
      LIST_PUSH(term_arena(effect), &summed, part->bound.items[n]);
    if (term_as_product(part, factors) && term_uses_any(factors[0], &summed) &&
        term_uses_any(factors[1], &summed))
      return true;
  }
  return false;
}

static bool reads_any(const Task *task, const TaskList *producers) {
  for (int i = 0; i < producers->count; i++)
    if (term_reads(task->effect, task_target(producers->items[i]))) return true;
  return false;
}

static const char *why_all_stored(Arena *arena, const TaskList *between) {
  for (int i = 0; i < between->count; i++) {
    const Task *task = between->items[i];
    if (task_target(task)->array)
      return text_format(arena, "%s is an output, so it is stored in any case", task->name);
    if (!is_plain(task))
      return text_format(arena, "%s is not computed whole by one statement", task->name);
  }
  return "one of its two products is too small to tile";
}

static const char *why_no_chain(const Offer *offer) {
  Arena *arena = offer->plan->arena;
  if (offer->tasks[0]->why_stored) return offer->tasks[0]->why_stored;
  TaskList between = {0};
  for (int i = 0; i < offer->count && between.count < MOST_TASKS; i++) {
    Task *task = offer->tasks[i];
    if (i && !(task->effect && reads_any(task, &between))) continue;
    if (i && holds_product(task->effect)) return why_all_stored(arena, &between);
    LIST_PUSH(arena, &between, task);
  }
  return "no second product follows it";
}

// What keeps a member's results in memory, although there are several for each row.
static const char *why_kept(const Fuser *fuser, const Tensor *target) {
  const char *cause = target->array ? "it is an output"
                                    : "the schedule says so or a task outside the stream reads it";
  return text_format(fuser->plan->arena, "%s must be stored, as %s", target->name, cause);
}

// ---- The walk ----

// Reading a second product would compute it again, and overwriting a result would lose it.
static bool meets_results(const Expander *expander, const Task *task) {
  for (int i = 0; i < expander->results.count; i++) {
    const StreamResult *result = &expander->results.items[i];
    const Tensor *target = final_target(expander, result);
    const Term *place = result->effect->store.place;
    bool is_apart = place->read.tensor == target && task_target(task) == target &&
                    places_are_disjoint(place, task->effect->store.place);
    if ((task_target(task) == target && !is_apart) ||
        (result->column.symbol && term_reads(task->effect, target)))
      return true;
  }
  return false;
}

static const char *follow(Expander *expander, const Member *member) {
  StreamResult result;
  if (meets_results(expander, member->task) || !find_key_reductions(member->effect).count ||
      !as_result(expander, member, take_share(expander, member), &result))
    return "is no sum over the same keys for each row";
  StreamResultList before = expander->results;
  LIST_PUSH(expander->fuser.plan->arena, &expander->results, result);
  const StreamPlan *both = try_results(expander, expander->results);
  const StreamPlan *others = both ? try_results(expander, before) : NULL;
  if (!others || both->unit < others->unit || both->limits.count < others->limits.count)
    return "does not fit in the same stream";
  if (both->firsts.count == others->firsts.count) return NULL;
  const StreamPlan *alone = try_results(expander, (StreamResultList){&result, 1, 0});
  return alone && both->firsts.count == others->firsts.count + alone->firsts.count
             ? "shares no product with the stream"
             : NULL;
}

// A result may be a part of an array. No later member can then read it.
static const char *admit(Fuser *fuser, const Task *task) {
  Expander *expander = (Expander *)fuser;
  bool is_whole = is_plain(task);
  if (!is_whole && !(task->recomputes_products && task_stores_plainly(task)))
    return "does not define its whole target at once";
  const Term *effect = fuser_forward(fuser, task->effect);
  Member member = {(Task *)task, effect, is_whole ? effect->operands.items[0] : NULL,
                   TIMING_REPEATED, .is_recomputed = is_whole};
  if (effect->size > LARGEST_EXPANSION) return "would be a very long expression";
  const char *reason = expander->lead < 0 ? NULL : follow(expander, &member);
  return reason ? reason : fuser_add(fuser, member);
}

static bool can_lead(const Member *member) {
  TermList reductions = find_key_reductions(member->effect);
  return has_maximum(&reductions) && select_axes(whole_share(member), true).count;
}

static const char *take_through_lead(Expander *expander) {
  Fuser *fuser = &expander->fuser;
  while (fuser->count < fuser->offer->count && !fuser_take_next(fuser)) {
    const Member *member = &fuser->members.items[fuser->count - 1];
    if (!fuser->offer->tasks[0]->recomputes_products && !can_lead(member)) continue;
    Share share = expander->lead_share = take_share(expander, member);
    AxisList columns = select_axes(share, true);
    if (columns.count > 1) return "the second product has several indices that its weights lack";
    expander->lead = fuser->count - 1;
    expander->axes = select_axes(share, false);
    LIST_PUSH(fuser->plan->arena, &expander->results,
              (StreamResult){share.effect, .column = columns.count ? columns.items[0] : (Axis){0}});
    return NULL;
  }
  return why_no_chain(fuser->offer);
}

static const char *place_results(Streamer *streamer, const Expander *expander) {
  const Fuser *fuser = &expander->fuser;
  Plan *plan = streamer->plan;
  StreamResultList results = {0};
  for (int n = 0; n < fuser->members.count; n++) {
    int i = (expander->lead + n) % fuser->members.count;
    const Member *member = &fuser->members.items[i];
    Tensor *target = task_target(member->task);
    StreamResult result = {0};
    if (n < expander->results.count) result = expander->results.items[n];
    if (member->is_overwritten) continue;
    if (fuser_is_local(fuser, member) && !result.column.symbol &&
        (!result.effect || result.effect->store.place->read.tensor == target))
      group_keep_local(plan, streamer->group, target);
    else if (result.effect ||
             (as_result(expander, member, whole_share(member), &result) && !result.column.symbol))
      LIST_PUSH(plan->arena, &results, result);
    else
      return why_kept(fuser, target);
  }
  for (int i = 0; i < results.count; i++)
    if (final_target(expander, &results.items[i]) !=
        results.items[i].effect->store.place->read.tensor)
      LIST_PUSH(plan->arena, &streamer->group->scratch,
                results.items[i].effect->store.place->read.tensor);
  set_results(streamer, expander, results);
  return results.count ? NULL : "it stores nothing";
}

// Most programs are told apart by this, before anything is expanded.
static bool takes_maximum(const Offer *offer) {
  for (int i = 0; i < offer->count && i < MOST_TASKS && is_plain(offer->tasks[i]); i++) {
    const Term *effect = offer->tasks[i]->effect;
    TermList reductions = effect->has_reduction ? term_find(effect, TERM_REDUCE) : (TermList){0};
    if (has_maximum(&reductions)) return true;
  }
  return false;
}

static Expander create_expander(Offer *offer, bool takes_laps) {
  static const Holder HOLDER = {sizeof(Expander), MOST_TASKS, .admit = admit};
  return (Expander){fuser_create(&HOLDER, offer), .lead = -1, .takes_laps = takes_laps};
}

// Each share is written and read again.
static double totals_seconds(const Expander *expander) {
  Plan *plan = expander->fuser.plan;
  Gauge gauge = {plan, .class = &plan->class};
  double seconds = 0;
  for (int i = 0; i < expander->results.count; i++) {
    const Tensor *shares = expander->results.items[i].effect->store.place->read.tensor;
    double bytes = type_bytes(shares->type);
    for (int d = 0; d < shares->rank; d++) bytes *= gauge_extent(&gauge, shares->dims[d]);
    seconds += MEASURED.launch_seconds + 2 * cost_of_bytes(&plan->target, bytes);
  }
  return seconds;
}

// Takes laps if they are cheaper. They need no launch to add up shares, but leave fewer tiles to
// fill the GPU with.
static void prefer_laps(Expander *expander, Offer *offer) {
  if (expander->lead || expander->totals.count < expander->results.count) return;
  PlanCheckpoint checkpoint = plan_checkpoint(offer->plan);
  Expander lapping = create_expander(offer, true);
  const StreamPlan *shared = try_results(expander, expander->results);
  bool fits = shared && !take_through_lead(&lapping);
  while (fits && lapping.fuser.count < expander->fuser.count)
    fits = !fuser_take_next(&lapping.fuser);
  const StreamPlan *lapped = fits ? try_results(&lapping, lapping.results) : NULL;
  if (lapped && lapped->seconds < shared->seconds + totals_seconds(expander))
    *expander = lapping;
  else
    plan_roll_back(offer->plan, checkpoint);
}

const char *stream_expand(Streamer *streamer) {
  Offer *offer = streamer->offer;
  const Task *seed = offer->tasks[0];
  if (!seed->effect || !seed->effect->has_reduction || !holds_product(seed->effect))
    return "it does not start with a sum of products";
  if (!seed->recomputes_products && !takes_maximum(offer)) return why_no_chain(offer);
  Expander expander = create_expander(offer, false);
  const char *refusal = take_through_lead(&expander);
  if (refusal) return refusal;
  fuser_take_all(&expander.fuser);
  if (streamer->may_lap) prefer_laps(&expander, offer);
  streamer->count = expander.fuser.count;
  return place_results(streamer, &expander);
}
