// Inlining: a task that defines a whole array is computed where the array is read, when that costs
// less than a trip through memory. The same step forwards the zeros that an array starts as, which
// is how `C[i, j] += ...` into a fresh output becomes a plain product.
//
// A definition is inlined everywhere or nowhere. It goes forward to its readers, so by the time a
// task is weighed it already holds whatever was inlined into it.
#include "base/integer.h"
#include "plan/analysis/edge.h"
#include "plan/analysis/sorts.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// These keep the pass near linear. Longer chains are still fused, through registers.
enum { LARGEST_INLINED = 256, LONGEST_INLINED_INDEX = 100, FURTHEST_READER = 1024 };

typedef struct {
  Plan *plan;
  Pins *pins;
  TaskList *tasks;
  const Symbol *loop;
  Table last_touch; // by tensor: its last task in the block, as a place in `tasks`
} Inliner;

// The tasks that read one definition.
typedef struct {
  TaskList readers;
  const char *obstacle; // why the definition must be stored whatever it costs, or null
  bool passes_loop;     // one lies before a reader
  bool is_complete;     // nothing else sees the stored elements
  bool adds_buffer;     // a reader would then read what it writes
} Uses;

static const Term *value_of(const Task *definition) {
  return definition->effect->operands.items[0];
}

static void note_touches(Inliner *inliner, Task **at) {
  TensorList touched = task_tensors(inliner->plan->arena, *at);
  for (int i = 0; i < touched.count; i++) {
    Task **last = table_get_pointer(&inliner->last_touch, touched.items[i]);
    if (!last || last < at) table_put_pointer(&inliner->last_touch, touched.items[i], at);
  }
}

// ---- Substituting ----

typedef struct {
  const Task *definition;
  const Term *value;
} Replacement;

// Whether it is `X[i - 1] ?? 0`, or a cast of the read in that.
static bool is_padded_read(const Term *term) {
  if (!term_applies(term, OP_SELECT)) return false;
  const Term *const *operands = term->operands.items;
  const Term *read = operands[1]->kind == TERM_CAST ? operands[1]->operands.items[0] : operands[1];
  return read->kind == TERM_READ && !operands[0]->has_read && !operands[2]->symbols.count &&
         !operands[2]->has_read && !term_is_safe(read);
}

// Skeletons know padding in the form that `??` gives it, with the conversion inside.
static const Term *convert_within_padding(const Term *cast) {
  const Term *const *operands = cast->operands.items[0]->operands.items;
  return term_select(operands[0], term_cast(operands[1], cast->type),
                     term_cast(operands[2], cast->type));
}

static const Term *replace_read(const Term *term, void *context) {
  if (term->kind == TERM_CAST && is_padded_read(term->operands.items[0]))
    return convert_within_padding(term);
  const Replacement *replacement = context;
  const Term *place = replacement->definition->effect->store.place;
  if (term->kind != TERM_READ || term->read.tensor != place->read.tensor) return term;
  return task_value_at(replacement->definition, replacement->value, term);
}

static const Term *with_value(const Task *reader, const Task *definition, const Term *value) {
  Replacement replacement = {definition, value};
  return term_rewrite(reader->effect, replace_read, &replacement);
}

static void substitute_everywhere(Inliner *inliner, const Uses *uses, const Task *definition,
                                  const Term *value) {
  for (int i = 0; i < uses->readers.count; i++)
    uses->readers.items[i]->effect = with_value(uses->readers.items[i], definition, value);
  // What the value reads is now touched as late as the array itself was.
  Task **last = table_get_pointer(&inliner->last_touch, task_target(definition));
  TermList reads = term_find(value, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Tensor *input = reads.items[i]->read.tensor;
    Task **known = table_get_pointer(&inliner->last_touch, input);
    if (!known || known < last) table_put_pointer(&inliner->last_touch, input, last);
  }
}

// ---- Finding the readers ----

static bool gains_hazard(const Task *reader, const Task *definition) {
  if (!task_writes_input(reader, value_of(definition))) return false;
  Task inlined = *reader;
  inlined.effect = with_value(reader, definition, value_of(definition));
  return task_has_hazard(&inlined);
}

// A loop that replaces its state by a product of it, as a recurrent layer does, swaps two buffers.
// That costs no launch, where storing the product's operand first costs one in every step.
static bool swaps_buffers(const Inliner *inliner, const Task *reader) {
  return inliner->loop && task_defines_target(reader) && !task_target(reader)->array &&
         term_has_large_reduction(reader->effect);
}

// Whether all its reads of the tensor lie at fixed offsets from the place that it stores to.
static bool only_taps(const Task *task, const Term *effect, const Tensor *tensor) {
  const Term *place = task_store(task)->store.place;
  SymbolList axes = axes_symbols(term_arena(effect), &task->axes);
  TermList reads = term_find(effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i]->read.tensor != tensor) continue;
    const Term *read = read_without_edges(reads.items[i]);
    for (int d = 0; d < tensor->rank; d++)
      if (place->read.tensor->rank != tensor->rank ||
          poly_uses_any(poly_sub(read->read.subscripts[d], place->read.subscripts[d]), &axes))
        return false;
  }
  return true;
}

// A stencil keeps a temporary in registers, unless inlining it clamps a subscript twice: if
// G[i] reads `U[i + 1] ?? edge`, then `G[i - 1] ?? edge` reads U[max(i - 1, 0) + 1].
static bool spoils_stencil(const Task *reader, const Task *definition) {
  const Tensor *target = task_target(reader);
  return only_taps(definition, definition->effect, target) &&
         only_taps(reader, reader->effect, target) &&
         !only_taps(reader, with_value(reader, definition, value_of(definition)), target);
}

// A reader with a hazard goes through a buffer and a copy. That costs as much as storing one
// temporary, so it pays if it spares two, as with `Up` and `Down` in `U[i] += Up[i] * Down[i]`.
static bool buffer_pays(const Inliner *inliner, Task *const *at, const Task *reader) {
  if (!plan_may(inliner->plan, LIBERTY_REPEATING) || !task_defines_target(reader) ||
      term_has_large_reduction(reader->effect) || spoils_stencil(reader, *at))
    return false;
  int spared = task_has_hazard(reader);
  for (; *at != reader; at++) {
    const Task *other = *at;
    spared += other->effect && task_defines_target(other) && !task_target(other)->array &&
              task_target(other)->loop == inliner->loop &&
              other->axes.count == reader->axes.count &&
              term_reads(reader->effect, task_target(other)) &&
              !term_has_large_reduction(other->effect) && gains_hazard(reader, other);
  }
  return spared > 1;
}

static Uses find_uses(Inliner *inliner, Task **at) {
  Arena *arena = inliner->plan->arena;
  const Task *definition = *at;
  const Tensor *tensor = task_target(definition);
  Task **last = table_get_pointer(&inliner->last_touch, tensor);
  Uses uses = {0};
  bool is_stale = term_reads(value_of(definition), tensor);
  bool has_met_loop = false;
  if (is_stale) uses.obstacle = "it reads its own earlier value";
  for (Task **next = at + 1; next <= last; next++) {
    Task *task = *next;
    if (next - at > FURTHEST_READER)
      return (Uses){uses.readers, .obstacle = "its readers are far apart"};
    if (!task->effect) {
      if (task_touches(task, tensor)) return (Uses){uses.readers, .obstacle = "a loop uses it"};
      has_met_loop = true;
    } else if (term_reads(task->effect, tensor)) {
      LIST_PUSH(arena, &uses.readers, task);
      uses.passes_loop = has_met_loop;
      bool needs_buffer = gains_hazard(task, definition) && !swaps_buffers(inliner, task);
      uses.adds_buffer |= needs_buffer;
      if (!uses.obstacle && (is_stale || (needs_buffer && !buffer_pays(inliner, at, task))))
        uses.obstacle = "an array that it reads changes before it is used";
    }
    if (task->effect && task_target(task) == tensor) {
      if (!task_defines_target(task))
        return (Uses){uses.readers, .obstacle = "it is updated in part"};
      uses.is_complete = true;
      return uses;
    }
    is_stale = is_stale || task_writes_input(task, value_of(definition));
  }
  uses.is_complete = !tensor->array && tensor->loop == inliner->loop;
  if (!uses.is_complete) uses.obstacle = "it is needed afterwards";
  return uses;
}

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
        if (term_operand_is_lazy(part, k) && value_of(definition)->has_check &&
            term_reads(part->operands.items[k], task_target(definition)))
          reuse.is_certain = false;
      if (part->kind != TERM_READ || part->read.tensor != task_target(definition)) continue;
      bool is_reduced = false;
      double times =
          ratio(&inliner->plan->class, read_extents(reader, part, &is_reduced), &definition->axes);
      for (int k = n + 1; value_of(definition)->has_reduction && k < parts.count; k++)
        reuse.is_repeated |= repeats_read(parts.items[k], part, value_of(definition));
      reuse.reads++;
      reuse.raw += times;
      bool fills_tile = is_reduced && suits_tile(inliner->plan, value_of(definition));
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
  if (is_padded_read(without_widening(value))) value = without_widening(value)->operands.items[1];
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
  const Term *value = value_of(definition);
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
  const Term *value = value_of(definition);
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

// A temporary that only widens a value is stored in the narrow type. It moves fewer bytes, and a
// product of such values can still use the tensor cores.
static void store_narrow(Inliner *inliner, Task *definition, const Uses *uses) {
  const Term *value = value_of(definition);
  Tensor *wide = task_target(definition);
  if (!uses->is_complete || value->kind != TERM_CAST || wide->array) return;
  const Term *narrow_value = value->operands.items[0];
  if (type_widened(narrow_value->type) != value->type) return;
  Plan *plan = inliner->plan;
  Tensor *narrow = plan_add_retyped_tensor(plan, wide, narrow_value->type);
  const Term *place =
      term_read(plan->terms, narrow, definition->effect->store.place->read.subscripts);
  substitute_everywhere(inliner, uses, definition, term_cast(place, wide->type));
  definition->effect = term_store(place, narrow_value);
}

static bool gains_misplaced(Inliner *inliner, const Task *definition, const Uses *uses) {
  if (uses->readers.count != 1 || !value_of(definition)->has_reduction) return false;
  Task inlined = *uses->readers.items[0];
  inlined.effect = with_value(&inlined, definition, value_of(definition));
  return task_misplaces_reduction(inliner->plan, &inlined);
}

// A one-hot matrix is dear for each of its readers' terms, but with it in sight they have only one.
static bool makes_gathers(Inliner *inliner, const Task *definition, const Uses *uses) {
  const Term *value = value_of(definition);
  if (inliner->plan->switched_off & SWITCH_OFF_INLINING || value->has_reduction ||
      !recomputing_pays(inliner->plan, value, 1))
    return false;
  for (int i = 0; i < uses->readers.count; i++) {
    const Term *effect = with_value(uses->readers.items[i], definition, value);
    if (term_as_gather(inliner->plan, effect) == effect) return false;
  }
  return true;
}

// A row's scale makes an f32 of `X[t, e] * scale[t]`. Within its reader, it can leave the sum.
static bool sheds_scale(Inliner *inliner, const Task *definition, const Uses *uses) {
  Plan *plan = inliner->plan;
  const Term *value = value_of(definition);
  if (!plan_may(plan, LIBERTY_REPEATING) || plan->switched_off & SWITCH_OFF_INLINING ||
      value->type != TYPE_F32 || value->has_reduction || value->size > LARGEST_INLINED ||
      !(term_applies(value, OP_MUL) || term_applies(value, OP_DIV)))
    return false;
  for (int i = 0; i < uses->readers.count; i++) {
    const Task *reader = uses->readers.items[i];
    if (!reader->effect->has_reduction || pins_find(inliner->pins, reader)) return false;
    Task inlined = *reader;
    inlined.effect = with_value(reader, definition, value);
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
      !value_of(definition)->has_reduction || reuse->reads != uses->readers.count ||
      reuse->raw > reuse->reads || reuse->is_repeated)
    return false;
  bool ways_differ = false;
  for (int i = 0; i < uses->readers.count; i++) {
    Task inlined = *uses->readers.items[i];
    unsigned way = reduced_dimensions(&inlined, target);
    ways_differ |= way != reduced_dimensions(uses->readers.items[0], target);
    inlined.effect = with_value(&inlined, definition, value_of(definition));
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
  inlined.effect = with_value(&inlined, definition, value_of(definition));
  TermList sorts = term_outer_sorts(inlined.effect);
  for (int i = 0; i < sorts.count; i++)
    if (sort_key(sorts.items[i])->has_sort || sort_length(sorts.items[i])->has_sort) return false;
  return inlined.effect->size <= 4 * LARGEST_INLINED && !task_sort_obstacle(&inlined) &&
         !follows_other_sort(inliner, definition, uses->readers.items[0]);
}

// A reduction's operands are larger than its results, and would take up scratch all through a loop.
static bool outlives_loop(const Task *definition, const Uses *uses) {
  const Term *value = value_of(definition);
  TermList reads = uses->passes_loop && term_has_large_reduction(value)
                       ? term_find(value, TERM_READ)
                       : (TermList){0};
  for (int i = 0; i < reads.count; i++)
    if (!reads.items[i]->read.tensor->array && !term_uses_only(reads.items[i], &definition->axes))
      return true;
  return false;
}

static const char *choose(Inliner *inliner, const Task *definition, const Uses *uses) {
  const Pin *pin = pins_find(inliner->pins, definition);
  if (uses->obstacle) return uses->obstacle;
  if (task_target(definition)->ends_loop) return "a loop tests it";
  if (task_target(definition)->gives_tickets) return "its readers count in it";
  if (task_target(definition)->is_table) return "its readers look it up";
  if (term_has_long_index(value_of(definition))) return "its subscripts are very long";
  Reuse reuse = measure_reuse(inliner, definition, uses);
  if (value_of(definition)->has_sort && !sort_can_move(inliner, definition, uses, &reuse))
    return "its sort would be slow where it is read";
  // Every element that the definition checks must still be checked.
  if (value_of(definition)->has_check && !(reuse.is_certain && reuse.reads))
    return "its subscripts are checked, and its readers might not reach them all";
  if (pin && knobs_has(&pin->knobs, KNOB_INLINE))
    return value_of(definition)->size > 64 * LARGEST_INLINED ? "it is a very long expression"
                                                             : NULL;
  if (value_of(definition)->has_sort && !pin &&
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

// Returns whether the task is gone.
static bool inline_task(Inliner *inliner, Task **at) {
  Plan *plan = inliner->plan;
  Task *task = *at;
  const char *reason = "it does not define its whole target at once";
  if (task_defines_target(task)) {
    Uses uses = find_uses(inliner, at);
    // A line in the schedule keeps the clearing, but changes nothing if that is needed anyway.
    bool is_pinned = pins_find(inliner->pins, task);
    if (task_only_clears(task) && !(is_pinned && uses.is_complete))
      substitute_everywhere(inliner, &uses, task, value_of(task));
    if (task_only_clears(task) && !is_pinned) return uses.is_complete;
    reason = choose(inliner, task, &uses);
    if (!reason && uses.adds_buffer) plan->taken |= LIBERTY_REPEATING;
    if (reason)
      store_narrow(inliner, task, &uses);
    else
      substitute_everywhere(inliner, &uses, task, value_of(task));
  }
  if (!reason || !task_target(task)->array)
    LIST_PUSH(plan->arena, &plan->placements,
              (Placement){task->name, task->ordinal, !reason,
                          reason ? reason : "it is cheaper to compute where it is read",
                          .has_line = pins_find(inliner->pins, task) != NULL});
  pins_settle_inlining(inliner->pins, task, reason);
  return !reason;
}

static Inliner create_inliner(Plan *plan, Pins *pins, TaskList *tasks, const Symbol *loop) {
  Inliner inliner = {plan, pins, tasks, loop, {.arena = plan->arena}};
  for (int i = 0; i < tasks->count; i++) note_touches(&inliner, &tasks->items[i]);
  return inliner;
}

static bool is_shared_reduction(Inliner *inliner, Task **at) {
  const Task *task = *at;
  return task_defines_target(task) && !task_target(task)->array &&
         !pins_find(inliner->pins, task) && term_has_large_reduction(value_of(task)) &&
         find_uses(inliner, at).readers.count > 1;
}

// A reduction with several readers is weighed last, since those may have become one by then.
static void inline_block(Plan *plan, Pins *pins, TaskList *tasks, const Symbol *loop) {
  for (int i = 0; i < tasks->count; i++)
    if (!tasks->items[i]->effect)
      inline_block(plan, pins, &tasks->items[i]->body, tasks->items[i]->counter);
  Table is_later = {.arena = plan->arena};
  for (int sweep = 0; sweep == 0 || (sweep == 1 && is_later.count); sweep++) {
    Inliner inliner = create_inliner(plan, pins, tasks, loop);
    TaskList kept = {0};
    for (int i = 0; i < tasks->count; i++) {
      Task **at = &tasks->items[i];
      if (sweep == 0 && is_shared_reduction(&inliner, at)) table_put_pointer(&is_later, *at, *at);
      bool is_due = (*at)->effect && (table_get_pointer(&is_later, *at) != NULL) == sweep;
      if (!is_due || !inline_task(&inliner, at)) LIST_PUSH(plan->arena, &kept, *at);
    }
    *tasks = kept;
  }
}

void inline_definitions(Plan *plan, Pins *pins, TaskList *tasks) {
  inline_block(plan, pins, tasks, NULL);
}
