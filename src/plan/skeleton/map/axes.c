// The order of a map's axes, and which of them merge.
//
// Neighbouring threads follow the axis along which the results are contiguous. Two axes that memory
// lays end to end become one, so that an elementwise statement is a single long row whatever its
// shape, and odd row lengths do not spoil its alignment.
#include "plan/skeleton/map/steps.h"

// ---- Order ----

static void move_to_front(AxisList *axes, int from) {
  Axis moved = axes->items[from];
  for (int i = from; i > 0; i--) axes->items[i] = axes->items[i - 1];
  axes->items[0] = moved;
}

static bool lead_with_contiguous(Mapper *mapper, const TermList *accesses) {
  for (int n = accesses->count - 1; n >= 0; n--) {
    if (!accesses->items[n]->read.tensor->array && accesses == &mapper->places && n > 0) continue;
    for (int i = 0; i < mapper->axes.count; i++) {
      Axis axis = mapper->axes.items[i];
      if (poly_equals_int(axis.extent, 1) || !access_is_contiguous(accesses->items[n], axis.symbol))
        continue;
      move_to_front(&mapper->axes, i);
      return true;
    }
  }
  return false;
}

static void order_as_memory(Mapper *mapper) {
  AxisList reversed = {0};
  for (int i = mapper->axes.count - 1; i >= 0; i--)
    LIST_PUSH(mapper->plan->arena, &reversed, mapper->axes.items[i]);
  mapper->axes = reversed;
  if (!lead_with_contiguous(mapper, &mapper->places)) lead_with_contiguous(mapper, &mapper->reads);
}

static void order_as_pinned(Mapper *mapper) {
  const KnobSetting *order = &mapper->group->pinned.settings[KNOB_ORDER];
  for (int n = order->entries.count - 1; n >= 0; n--)
    for (int i = 0; i < mapper->axes.count; i++)
      if (text_equal(mapper->axes.items[i].symbol->name, order->entries.items[n].name))
        move_to_front(&mapper->axes, i);
}

// ---- Merging ----

typedef enum {
  MERGE_FREE,    // every access runs straight across both axes
  MERGE_DIVIDES, // those that use both do, but some use one alone and must divide to find it
  MERGE_NEVER,
} Merging;

static Merging access_merging(const Term *access, Axis outer, Axis inner) {
  bool uses_outer = term_uses(access, outer.symbol);
  if (uses_outer != term_uses(access, inner.symbol)) return MERGE_DIVIDES;
  if (!uses_outer) return MERGE_FREE;
  const Poly *outer_step = access_step(access, outer.symbol);
  const Poly *inner_step = access_step(access, inner.symbol);
  return outer_step && inner_step && outer_step == poly_mul(inner_step, inner.extent) ? MERGE_FREE
                                                                                      : MERGE_NEVER;
}

static Merging merging(const Mapper *mapper, Axis outer, Axis inner) {
  Merging worst = MERGE_FREE;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    TermList parts = term_subterms(mapper->group->tasks.items[i]->effect);
    for (int n = 0; n < parts.count; n++) {
      const Term *part =
          parts.items[n]->kind == TERM_STORE ? parts.items[n]->store.place : parts.items[n];
      Merging own = MERGE_FREE;
      if (part->kind == TERM_READ)
        own = access_merging(part, outer, inner);
      else if (part->kind == TERM_INDEX &&
               (term_uses(part, outer.symbol) || term_uses(part, inner.symbol)))
        own = MERGE_NEVER;
      if (own > worst) worst = own;
    }
  }
  return worst;
}

// Dividing is worth it only to mend the fastest axis, when its rows are too ragged for vectors.
static bool is_worth_dividing(Mapper *mapper, Axis inner) {
  // An array that divides has no tile to share. A complete schedule names the axes that it wants.
  const Knobs *pinned = &mapper->group->pinned;
  if (pinned->settings[KNOB_SHARED].entries.count && !knobs_has(pinned, KNOB_SKELETON))
    return false;
  const Term *place = mapper->places.items[mapper->places.count - 1];
  int vector = WIDEST_ACCESS / map_stored_bytes(mapper, place);
  return !mapper->map->has_loop && !mapper->map->shares_ranges &&
         access_is_contiguous(place, inner.symbol) &&
         !class_require_multiple(&mapper->plan->class, inner.extent, vector);
}

static bool is_merged_by_schedule(const Mapper *mapper, Axis outer, Axis inner) {
  return knobs_name_merged(mapper->plan->arena, &mapper->group->pinned, outer.symbol->name,
                           inner.symbol->name);
}

// A thread can share the rows of a window that slides down them only while they are rows. Short
// ones need merging more.
static bool hides_window(Mapper *mapper, Axis outer, Axis inner, const Poly *row) {
  return map_has_long_window(mapper, outer) && !is_merged_by_schedule(mapper, outer, inner) &&
         !class_at_most(&mapper->plan->class, row, WARP_SIZE - 1);
}

static bool should_merge(Mapper *mapper, const AxisList *parts, Axis outer, bool is_fastest) {
  Axis inner = parts->items[0];
  if (knobs_name_index(&mapper->group->pinned, outer.symbol->name) ||
      knobs_name_index(&mapper->group->pinned, inner.symbol->name))
    return false;
  // With a negative extent, the product would not say that the box is empty.
  if (!poly_proves_not_negative(inner.extent, &mapper->plan->class.facts)) return false;
  Merging how = merging(mapper, outer, inner);
  if (how == MERGE_NEVER) return false;
  Axis run = {parts->items[parts->count - 1].symbol, axes_points(mapper->plan->algebra, parts)};
  if (hides_window(mapper, outer, inner, run.extent)) return false;
  if (how == MERGE_FREE) return true;
  if (map_shares_row(mapper, outer, run) && !is_merged_by_schedule(mapper, outer, inner))
    return false;
  return is_fastest && is_worth_dividing(mapper, run);
}

static void merge_axes(Mapper *mapper) {
  Arena *arena = mapper->plan->arena;
  Table replacements = {.arena = arena};
  AxisList merged = {0};
  for (int i = 0; i < mapper->axes.count;) {
    AxisList parts = {0}; // slowest first
    do {
      LIST_PUSH(arena, &parts, mapper->axes.items[i++]);
      move_to_front(&parts, parts.count - 1);
    } while (i < mapper->axes.count &&
             should_merge(mapper, &parts, mapper->axes.items[i], !merged.count));
    LIST_PUSH(arena, &merged, axes_merge(&parts, &replacements));
  }
  if (!replacements.count) return;
  mapper->axes = merged;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    Task *task = mapper->group->tasks.items[i];
    task->source = task->effect;
    task->effect = term_substitute(task->effect, &replacements);
  }
  map_list_accesses(mapper);
}

void map_arrange_axes(Mapper *mapper) {
  order_as_memory(mapper);
  merge_axes(mapper);
  order_as_pinned(mapper);
}
