// Whether a definition is inlined (inline.c) or stored: how often its readers would compute each
// element, what that costs, and what it would do to the skeletons that could take them.
#include "base/integer.h"
#include "plan/analysis/sorts.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/rewrite/inline.h"
#include "plan/skeleton/skeleton.h"

// These keep the pass near linear. Longer chains are still fused, through registers.
enum { LARGEST_INLINED = 256, LONGEST_INLINED_INDEX = 100 };

// ---- Weighing ----

static void add_extent(Arena *arena, const Range *range, PolyList *extents) {
  const Symbol *symbol = range->symbol;
  const Poly *extent = range_extent(*range);
  if (!extent && symbol->low && symbol->high && range->end->kind == TERM_INDEX)
    extent = poly_host_bounds(poly_add_int(poly_sub(symbol->high, symbol->low), 1)).high;
  LIST_PUSH(arena, extents,
            extent ? extent : poly_int(symbol->poly->algebra, MEASURED.rewrites.tile_reuse));
}

// The extents of the points at which `reader` evaluates `read`.
static PolyList read_extents(const Task *reader, const Term *read, bool *is_reduced) {
  Arena *arena = term_arena(read);
  PolyList extents = {0};
  const Symbol *scanned = NULL;
  const Term *sort = NULL;
  TermList parts = term_subterms(reader->effect);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    for (int n = 0; part->kind != TERM_BIND && n < part->bound.count; n++) {
      Range range = term_range(part, n);
      if (!term_uses(read, range.symbol)) continue;
      add_extent(arena, &range, &extents);
      *is_reduced |= term_is_large_reduction(part);
      if (term_scan_index(part)) scanned = term_scan_index(part);
      if (part->kind == TERM_SORT) sort = part;
    }
  }
  for (int i = 0; i < reader->axes.count; i++) {
    Axis axis = reader->axes.items[i];
    if (axis.symbol != scanned && (!sort || sort_row_uses(sort, axis.symbol)))
      LIST_PUSH(arena, &extents, axis.extent);
  }
  return extents;
}

// Equal extents cancel before any is estimated, so the usual case asks the class nothing.
static double ratio(SizeClass *class, PolyList above, const AxisList *below) {
  double result = 1;
  for (int i = 0; i < below->count; i++) {
    int n = 0;
    while (n < above.count && above.items[n] != below->items[i].extent) n++;
    if (n < above.count)
      above.items[n] = above.items[--above.count];
    else
      result /= (double)int_max(class_estimate(class, below->items[i].extent), 1);
  }
  for (int n = 0; n < above.count; n++) result *= (double)class_estimate(class, above.items[n]);
  return result;
}

typedef struct {
  int reads;
  double raw, shared; // evaluations for each element; the second allows for a contraction's tiles
  bool is_repeated;   // a reduction reads the same element at all of its points
  bool is_certain;    // every read reaches every element, whatever the data
} Reuse;

static bool reaches_every_element(const Term *read) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Symbol *index = poly_as_symbol(read->read.subscripts[d]);
    if (!index || !index->low || !poly_equals_int(index->low, 0) ||
        index->high != poly_add_int(read->read.tensor->dims[d], -1))
      return false;
    for (int earlier = 0; earlier < d; earlier++)
      if (read->read.subscripts[earlier] == index->poly) return false;
  }
  return true;
}

// A safe value can still be taken out of a walk along a range, so that does not repeat it.
static bool repeats_read(const Term *loop, const Term *read, const Term *value) {
  if ((loop->kind != TERM_REDUCE && loop->kind != TERM_EACH) || term_uses_any(read, &loop->bound))
    return false;
  TermList reads = term_find(loop->operands.items[0], TERM_READ);
  return LIST_HAS(&reads, read) && (loop->kind == TERM_REDUCE || !term_is_safe(value));
}

// A tile is filled element by element, so long windows in it would share none of their loads.
static bool suits_tile(const Plan *plan, const Term *value) {
  return !value->has_reduction || recomputing_pays(plan, value, 1);
}

static Reuse measure_reuse(Inliner *inliner, const Task *definition, const Uses *uses) {
  Reuse reuse = {.is_certain = true};
  for (int i = 0; i < uses->readers.count; i++) {
    const Task *reader = uses->readers.items[i];
    TermList parts = term_subterms(reader->effect);
    for (int n = 0; n < parts.count; n++) {
      const Term *part = parts.items[n];
      for (int k = 0; part->kind != TERM_REDUCE && k < part->operands.count; k++)
        if (term_operand_is_lazy(part, k) && task_value(definition)->has_check &&
            term_reads(part->operands.items[k], task_target(definition)))
          reuse.is_certain = false;
      if (part->kind != TERM_READ || part->read.tensor != task_target(definition)) continue;
      bool is_reduced = false;
      double times =
          ratio(&inliner->plan->class, read_extents(reader, part, &is_reduced), &definition->axes);
      for (int k = n + 1; task_value(definition)->has_reduction && k < parts.count; k++)
        reuse.is_repeated |= repeats_read(parts.items[k], part, task_value(definition));
      reuse.reads++;
      reuse.raw += times;
      bool fills_tile = is_reduced && suits_tile(inliner->plan, task_value(definition));
      reuse.shared += fills_tile && times > 1 && times <= MEASURED.rewrites.tile_reuse ? 1 : times;
      reuse.is_certain &= reaches_every_element(part);
    }
  }
  return reuse;
}

static const Term *without_widening(const Term *value) {
  while (value->kind == TERM_CAST && type_widened(value->operands.items[0]->type) == value->type)
    value = value->operands.items[0];
  return value;
}

// Padding counts for nothing: skeletons test the bounds once for a tile, or have the copy do it.
static bool is_plain_copy(const Term *value) {
  if (term_is_padded_read(without_widening(value)))
    value = without_widening(value)->operands.items[1];
  return (without_widening(value)->kind == TERM_READ || !value->has_read) &&
         term_cost(value) <= MEASURED.rewrites.address_instructions;
}

// A scan is linear only at the top of a task, and a reduction must use every index around it.
static const char *reduction_obstacle(const Term *value, const Reuse *reuse) {
  TermList reductions = term_find(value, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++)
    if (term_scan_index(reductions.items[i])) return "it holds a scan";
  if (reuse->reads > 1 || reuse->is_repeated || reuse->raw > 1)
    return "it holds a reduction, and is read more than once";
  return NULL;
}

// A mask such as `Document[i] == Document[j]` is far larger than what it is made from, and
// skeletons test it for whole tiles.
static bool is_outer_mask(const Plan *plan, const Task *definition) {
  const Term *value = task_value(definition);
  if (value->type != TYPE_BOOL || value->has_reduction || !recomputing_pays(plan, value, 1))
    return false;
  TermList reads = term_find(value, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    bool uses_all = true;
    for (int n = 0; n < definition->axes.count; n++)
      uses_all &= term_uses(reads.items[i], definition->axes.items[n].symbol);
    if (uses_all) return false;
  }
  return true;
}

static const char *cost_obstacle(Inliner *inliner, const Task *definition, const Reuse *reuse) {
  Plan *plan = inliner->plan;
  const Term *value = task_value(definition);
  if (plan->switched_off & SWITCH_OFF_INLINING) return "inlining is switched off";
  if (value->size > LARGEST_INLINED) return "it is a very long expression";
  if (term_has_large_reduction(value)) return reduction_obstacle(value, reuse);
  if (is_plain_copy(value) || reuse->shared <= 1) return NULL;
  if (recomputing_pays(plan, value, reuse->shared - 1) || is_outer_mask(plan, definition)) {
    // A printed schedule says `inline` of all that its compiler inlined, at that one's prices.
    if (plan->withheld & LIBERTY_REPEATING) return "the schedule fits only if it is not";
    plan->taken |= LIBERTY_REPEATING;
    return NULL;
  }
  return text_format(plan->arena, "each element takes about %d instructions and is read %.0f times",
                     (int)term_cost(value), reuse->raw);
}

// ---- Deciding ----

static bool gains_misplaced(Inliner *inliner, const Task *definition, const Uses *uses) {
  if (uses->readers.count != 1 || !task_value(definition)->has_reduction) return false;
  Task inlined = *uses->readers.items[0];
  inlined.effect = effect_with_inlined(&inlined, definition, task_value(definition));
  return task_misplaces_reduction(inliner->plan, &inlined);
}

// A one-hot matrix is dear for each of its readers' terms, but with it in sight they have only one.
static bool makes_gathers(Inliner *inliner, const Task *definition, const Uses *uses) {
  const Term *value = task_value(definition);
  if (inliner->plan->switched_off & SWITCH_OFF_INLINING || value->has_reduction ||
      !recomputing_pays(inliner->plan, value, 1))
    return false;
  for (int i = 0; i < uses->readers.count; i++) {
    const Term *effect = effect_with_inlined(uses->readers.items[i], definition, value);
    if (term_as_gather(inliner->plan, effect) == effect) return false;
  }
  return true;
}

// A row's scale makes an f32 of `X[t, e] * scale[t]`. Within its reader, it can leave the sum.
static bool sheds_scale(Inliner *inliner, const Task *definition, const Uses *uses) {
  Plan *plan = inliner->plan;
  const Term *value = task_value(definition);
  if (!plan_may(plan, LIBERTY_REPEATING) || plan->switched_off & SWITCH_OFF_INLINING ||
      value->type != TYPE_F32 || value->has_reduction || value->size > LARGEST_INLINED ||
      !(term_applies(value, OP_MUL) || term_applies(value, OP_DIV)))
    return false;
  for (int i = 0; i < uses->readers.count; i++) {
    const Task *reader = uses->readers.items[i];
    if (!reader->effect->has_reduction || pins_find(inliner->pins, reader)) return false;
    Task inlined = *reader;
    inlined.effect = effect_with_inlined(reader, definition, value);
    if (!contract_sheds_scale(plan, reader, &inlined)) return false;
  }
  plan->taken |= LIBERTY_REPEATING;
  return true;
}

bool term_has_long_index(const Term *term) {
  TermList parts = term_subterms(term);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part->kind == TERM_INDEX && part->index->length > LONGEST_INLINED_INDEX) return true;
    for (int d = 0; part->kind == TERM_READ && d < part->read.tensor->rank; d++)
      if (part->read.subscripts[d]->length > LONGEST_INLINED_INDEX) return true;
  }
  return false;
}

// The dimensions of the target along which a reader reduces it, a bit for each.
static unsigned reduced_dimensions(const Task *reader, const Tensor *target) {
  unsigned dimensions = 0;
  TermList reads = term_find(reader->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    for (int d = 0; reads.items[i]->read.tensor == target && d < target->rank; d++)
      if (!axes_find(&reader->axes, poly_as_symbol(reads.items[i]->read.subscripts[d])))
        dimensions |= 1U << d;
  return dimensions;
}

// A product that is reduced along its rows and along its columns cannot share its tiles between the
// two. If there is no room for it, each reader computes it again and folds its own tiles.
static bool is_folded_each_way(Inliner *inliner, const Task *definition, const Uses *uses,
                               const Reuse *reuse) {
  Plan *plan = inliner->plan;
  const Tensor *target = task_target(definition);
  if (!plan_may(plan, LIBERTY_REWORKING) || plan->switched_off & SWITCH_OFF_INLINING ||
      !task_value(definition)->has_reduction || reuse->reads != uses->readers.count ||
      reuse->raw > reuse->reads || reuse->is_repeated)
    return false;
  bool ways_differ = false;
  for (int i = 0; i < uses->readers.count; i++) {
    Task inlined = *uses->readers.items[i];
    unsigned way = reduced_dimensions(&inlined, target);
    ways_differ |= way != reduced_dimensions(uses->readers.items[0], target);
    inlined.effect = effect_with_inlined(&inlined, definition, task_value(definition));
    if (!way || !contract_wants(plan, &inlined)) return false;
  }
  if (!ways_differ ||
      class_at_most(&plan->class, tensor_elements(plan->algebra, target), MOST_SPARE_RESULTS))
    return false;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "%s is too large to store, so each reduction of it computes it again.",
                    target->name);
  return true;
}

// Whether the reader waits for another sort, or for a task after one. It could not share its
// launch.
static bool follows_other_sort(const Inliner *inliner, const Task *definition, const Task *reader) {
  bool has_sorted = false;
  for (Task *const *at = inliner->tasks->items; *at != reader; at++) {
    if (*at == definition) continue;
    has_sorted |= task_sorts(*at);
    if (has_sorted && task_writes_input(*at, reader->effect)) return true;
  }
  return false;
}

// A sort moves to its one reader if the skeleton can still take it there, and sorts no row twice.
static bool sort_can_move(const Inliner *inliner, const Task *definition, const Uses *uses,
                          const Reuse *reuse) {
  if (uses->readers.count != 1 || reuse->raw > reuse->reads) return false;
  Task inlined = *uses->readers.items[0];
  inlined.effect = effect_with_inlined(&inlined, definition, task_value(definition));
  TermList sorts = term_outer_sorts(inlined.effect);
  for (int i = 0; i < sorts.count; i++)
    if (sort_key(sorts.items[i])->has_sort || sort_length(sorts.items[i])->has_sort) return false;
  return inlined.effect->size <= 4 * LARGEST_INLINED && !task_sort_obstacle(&inlined) &&
         !follows_other_sort(inliner, definition, uses->readers.items[0]);
}

// A reduction's operands are larger than its results, and would take up scratch all through a loop.
static bool outlives_loop(const Task *definition, const Uses *uses) {
  const Term *value = task_value(definition);
  TermList reads = uses->passes_loop && term_has_large_reduction(value)
                       ? term_find(value, TERM_READ)
                       : (TermList){0};
  for (int i = 0; i < reads.count; i++)
    if (!reads.items[i]->read.tensor->array && !term_uses_only(reads.items[i], &definition->axes))
      return true;
  return false;
}

const char *inlining_obstacle(Inliner *inliner, const Task *definition, const Uses *uses) {
  const Pin *pin = pins_find(inliner->pins, definition);
  if (uses->obstacle) return uses->obstacle;
  if (task_target(definition)->ends_loop) return "a loop tests it";
  if (task_target(definition)->gives_tickets) return "its readers count in it";
  if (task_target(definition)->is_table) return "its readers look it up";
  if (term_has_long_index(task_value(definition))) return "its subscripts are very long";
  Reuse reuse = measure_reuse(inliner, definition, uses);
  if (task_value(definition)->has_sort && !sort_can_move(inliner, definition, uses, &reuse))
    return "its sort would be slow where it is read";
  // Every element that the definition checks must still be checked.
  if (task_value(definition)->has_check && !(reuse.is_certain && reuse.reads))
    return "its subscripts are checked, and its readers might not reach them all";
  if (pin && knobs_has(&pin->knobs, KNOB_INLINE))
    return task_value(definition)->size > 64 * LARGEST_INLINED ? "it is a very long expression"
                                                               : NULL;
  if (task_value(definition)->has_sort && !pin &&
      !(inliner->plan->switched_off & SWITCH_OFF_INLINING))
    return NULL;
  const char *obstacle =
      pin ? "the schedule asks for it" : cost_obstacle(inliner, definition, &reuse);
  if (obstacle && !pin && makes_gathers(inliner, definition, uses)) return NULL;
  if (obstacle && !pin && sheds_scale(inliner, definition, uses)) return NULL;
  if (obstacle && !pin && is_folded_each_way(inliner, definition, uses, &reuse)) return NULL;
  if (!obstacle && outlives_loop(definition, uses)) return "a loop lies between it and its reader";
  if (obstacle || !gains_misplaced(inliner, definition, uses)) return obstacle;
  return "its reduction would be slow where it is read";
}
