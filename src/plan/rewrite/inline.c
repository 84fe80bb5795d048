// Inlining: a task that defines a whole array is computed where the array is read, when that costs
// less than a trip through memory. The same step forwards the zeros that an array starts as, which
// is how `C[i, j] += ...` into a fresh output becomes a plain product.
//
// A definition is inlined everywhere or nowhere. It goes forward to its readers, so by the time a
// task is weighed it already holds whatever was inlined into it.
#include "plan/rewrite/inline.h"

#include "plan/analysis/edge.h"
#include "plan/passes.h"

enum { FURTHEST_READER = 1024 }; // which keeps the pass near linear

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

bool term_is_padded_read(const Term *term) {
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
  if (term->kind == TERM_CAST && term_is_padded_read(term->operands.items[0]))
    return convert_within_padding(term);
  const Replacement *replacement = context;
  const Term *place = replacement->definition->effect->store.place;
  if (term->kind != TERM_READ || term->read.tensor != place->read.tensor) return term;
  return task_value_at(replacement->definition, replacement->value, term);
}

const Term *effect_with_inlined(const Task *reader, const Task *definition, const Term *value) {
  Replacement replacement = {definition, value};
  return term_rewrite(reader->effect, replace_read, &replacement);
}

static void substitute_everywhere(Inliner *inliner, const Uses *uses, const Task *definition,
                                  const Term *value) {
  for (int i = 0; i < uses->readers.count; i++)
    uses->readers.items[i]->effect = effect_with_inlined(uses->readers.items[i], definition, value);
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
  if (!task_writes_input(reader, task_value(definition))) return false;
  Task inlined = *reader;
  inlined.effect = effect_with_inlined(reader, definition, task_value(definition));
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
         !only_taps(reader, effect_with_inlined(reader, definition, task_value(definition)),
                    target);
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
  bool is_stale = term_reads(task_value(definition), tensor);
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
    is_stale = is_stale || task_writes_input(task, task_value(definition));
  }
  uses.is_complete = !tensor->array && tensor->loop == inliner->loop;
  if (!uses.is_complete) uses.obstacle = "it is needed afterwards";
  return uses;
}

// ---- The pass ----

// A temporary that only widens a value is stored in the narrow type. It moves fewer bytes, and a
// product of such values can still use the tensor cores.
static void store_narrow(Inliner *inliner, Task *definition, const Uses *uses) {
  const Term *value = task_value(definition);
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

// Returns whether the task is gone.
static bool inline_task(Inliner *inliner, Task **at) {
  Plan *plan = inliner->plan;
  Task *task = *at;
  const char *reason = "it does not define its whole target at once";
  bool is_temporary = !task_target(task)->array;
  if (task_defines_target(task)) {
    Uses uses = find_uses(inliner, at);
    // A line in the schedule keeps the clearing, but changes nothing if that is needed anyway.
    bool is_pinned = pins_find(inliner->pins, task);
    is_temporary |= is_pinned && uses.is_complete; // so the printed schedule keeps its line
    if (task_only_clears(task) && !(is_pinned && uses.is_complete))
      substitute_everywhere(inliner, &uses, task, task_value(task));
    if (task_only_clears(task) && !is_pinned) return uses.is_complete;
    reason = inlining_obstacle(inliner, task, &uses);
    if (!reason && uses.adds_buffer) plan->taken |= LIBERTY_REPEATING;
    if (reason)
      store_narrow(inliner, task, &uses);
    else
      substitute_everywhere(inliner, &uses, task, task_value(task));
  }
  if (!reason || is_temporary)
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
         !pins_find(inliner->pins, task) && term_has_large_reduction(task_value(task)) &&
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
