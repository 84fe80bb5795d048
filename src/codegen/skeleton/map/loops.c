// Loops that run inside a map's kernel. The state of a recurrence stays in registers, and an
// innermost loop fetches the inputs of several iterations at once, since a thread that waited for
// each in turn would leave the memory idle.
#include "codegen/skeleton/map/parts.h"
#include "codegen/tile/collective.h"

static void run_tasks(Scope *scope, const MapPlan *map, const TaskList *tasks);

static const Value *in_memory(Scope *scope, const Term *place) {
  return scope_element(scope, place->read.tensor, place->read.subscripts);
}

static bool is_innermost(const Task *loop) {
  for (int i = 0; i < loop->body.count; i++)
    if (!loop->body.items[i]->effect) return false;
  return true;
}

static bool streams_input(const MapPlan *map, const Task *loop) {
  for (int i = 0; i < loop->body.count; i++)
    if (map_streams_input(map, loop->body.items[i]->effect, loop->counter)) return true;
  return false;
}

// Whether each iteration of the body's task `number` replaces an element of its own, which nothing
// else writes, and which is read before that and not after.
static bool updates_in_place(const Task *loop, int number) {
  const Term *store = loop->body.items[number]->effect;
  if (store->kind != TERM_STORE || store->store.is_atomic) return false;
  const Term *place = store->store.place;
  SymbolList counter = LIST_OF(SymbolList, const Symbol *, loop->counter);
  bool is_read = false;
  for (int i = 0; i < loop->body.count; i++) {
    TermList reads = term_find(loop->body.items[i]->effect, TERM_READ);
    if (i != number && task_target(loop->body.items[i]) == place->read.tensor) return false;
    if (i > number && LIST_HAS(&reads, place)) return false;
    is_read |= LIST_HAS(&reads, place);
  }
  return is_read && place_is_injective(place, &counter);
}

// The elements that such tasks read, which can be fetched ahead like inputs.
static TermList updated_places(const Task *loop) {
  TermList places = {0};
  for (int i = 0; i < loop->body.count; i++) {
    if (!updates_in_place(loop, i)) continue;
    const Term *place = loop->body.items[i]->effect->store.place;
    if (!place->read.tensor->is_local) LIST_PUSH(term_arena(place), &places, place);
  }
  return places;
}

static void run_iteration(Scope *scope, const Task *loop, const Carries *carries) {
  carries_bind(scope, carries);
  for (int i = 0; i < loop->body.count; i++) lower_effect(scope, loop->body.items[i]->effect);
  carries_advance(scope, carries);
}

// Whether the body's task `number` stores to consecutive elements, which nothing reads again except
// from registers. They can then be stored together, after several iterations.
static bool can_hold(const Task *loop, int number, const Carries *carries) {
  const Term *store = loop->body.items[number]->effect;
  if (store->kind != TERM_STORE || store->store.is_atomic) return false;
  const Term *place = store->store.place;
  const Tensor *tensor = place->read.tensor;
  if (tensor->is_local || !access_steps_by(place, loop->counter, 1)) return false;
  for (int i = 0; i < loop->body.count; i++) {
    if (i != number && task_target(loop->body.items[i]) == tensor) return false;
    TermList reads = term_find(loop->body.items[i]->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (reads.items[n]->read.tensor == tensor && !carries_serve(carries, reads.items[n]) &&
          (reads.items[n] != place || i <= number))
        return false;
  }
  return true;
}

// Sends such stores to registers in `steps`, and returns the effects that empty those in `after`.
static TermList hold_stores(const Task *loop, const Carries *carries, Patch *steps, Patch *after) {
  Builder *b = scope_builder(steps->scope);
  TermList flushes = {0};
  for (int i = 0; i < loop->body.count; i++) {
    if (!can_hold(loop, i, carries)) continue;
    const Term *place = loop->body.items[i]->effect->store.place;
    Memory *held = build_registers(b, tensor_register_name(builder_arena(b), place->read.tensor),
                                   place->type, slots_extents(b, steps->slots), NULL);
    scope_bind_place(steps->scope, place, held, steps->slots);
    scope_bind_copy(after->scope, place, held, steps->slots);
    LIST_PUSH(builder_arena(b), &flushes, term_store(place, place));
  }
  return flushes;
}

// Runs the iterations from `first` on that exist, up to `steps` of them.
static void run_stretch(Scope *scope, const MapPlan *map, const Task *loop, const Carries *carries,
                        const Poly *first, const Poly *steps) {
  enum { VECTOR = 16 };
  Arena *arena = builder_arena(scope_builder(scope));
  Patch patch = patch_create(scope, VECTOR);
  patch.unsettled = map->written;
  const Poly *step = patch_add_slot(&patch, text_format(arena, "d%s", loop->name), steps);
  patch_bind(&patch, loop->counter, poly_add(first, step), scope_poly(scope, loop->end));
  TermList effects = {0};
  for (int i = 0; i < loop->body.count; i++)
    LIST_PUSH(arena, &effects, loop->body.items[i]->effect);
  patch_load(&patch, effects);
  patch.unsettled = (TensorList){0};
  patch_load(&patch, updated_places(loop));
  patch.unsettled = map->written;
  Patch after = patch;
  after.scope = scope_child(patch.scope);
  patch.scope = scope_child(patch.scope);
  TermList flushes = {0};
  if (streams_input(map, loop)) flushes = hold_stores(loop, carries, &patch, &after);
  run_iteration(patch_open(&patch), loop, carries);
  patch_close(&patch);
  for (int i = 0; i < flushes.count; i++) patch_run(&after, TERMS(flushes.items[i]));
}

static bool can_prefetch(const Scope *scope, const MapPlan *map, const Task *loop,
                         const Term *read) {
  for (int i = 0; i < read->symbols.count; i++)
    if (!symbol_is_host(read->symbols.items[i]) && !scope_binds(scope, read->symbols.items[i]))
      return false;
  return term_uses(read, loop->counter) && !LIST_HAS(&map->written, read->read.tensor) &&
         term_is_safe(read);
}

// A warp's elements of one iteration lie together, so each lane asks for those of another, in the
// stretch that starts at `next`.
static void look_ahead(Scope *outer, const MapPlan *map, const Task *loop, const Poly *next) {
  Scope *scope = scope_child(outer);
  Builder *b = scope_builder(scope);
  const Poly *later = build_index(
      b, "later", poly_add(next, poly_mod_int(build_thread_index(b, 0), map->prefetched_steps)));
  scope_bind_index(scope, loop->counter, later);
  build_if(b, value_less(b, later, scope_poly(outer, loop->end)));
  TermList asked = {0};
  for (int i = 0; i < loop->body.count; i++) {
    TermList reads = term_find(loop->body.items[i]->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++) {
      const Term *read = reads.items[n];
      if (LIST_HAS(&asked, read) || !can_prefetch(scope, map, loop, read)) continue;
      LIST_PUSH(builder_arena(b), &asked, read);
      build_call(b, "hd_prefetch_line", NO_POLYS, VALUES(value_address(b, in_memory(scope, read))));
    }
  }
  build_end(b);
}

static void run_innermost(Scope *scope, const MapPlan *map, const Task *loop) {
  Builder *b = scope_builder(scope);
  Carries carries = carries_declare(scope, loop);
  bool is_streaming = streams_input(map, loop) || updated_places(loop).count;
  const Poly *steps = is_streaming
                          ? tiling_constant(b, "STEPS", loop->counter, map->prefetched_steps)
                          : build_int(b, 1);
  const Poly *end = scope_poly(scope, loop->end);
  const Poly *first = build_for(b, loop->name, scope_poly(scope, loop->start), end, steps,
                                is_streaming ? UNROLL_NEVER : UNROLL_AUTO);
  if (is_streaming && map->looks_ahead) look_ahead(scope, map, loop, poly_add(first, steps));
  // Only the last stretch needs a guard for each iteration.
  const Value *is_whole = value_less(b, poly_add_int(poly_add(first, steps), -1), end);
  for (int copy = 0; build_both(b, is_whole, copy); copy++)
    run_stretch(scope, map, loop, &carries, first, steps);
  build_end(b);
}

// The thread's own element of a loop's condition.
static const Term *condition_of(const Task *loop) {
  for (int i = loop->body.count - 1;; i--)
    if (loop->body.items[i]->effect && task_target(loop->body.items[i]) == loop->goes_on)
      return task_store(loop->body.items[i])->store.place;
}

static void run_loop(Scope *scope, const MapPlan *map, const Task *loop) {
  if (is_innermost(loop) && !loop->goes_on) {
    run_innermost(scope, map, loop);
    return;
  }
  Builder *b = scope_builder(scope);
  const Poly *counter = build_for(b, loop->name, scope_poly(scope, loop->start),
                                  scope_poly(scope, loop->end), build_int(b, 1), UNROLL_AUTO);
  scope_bind_index(scope, loop->counter, counter);
  if (loop->goes_on) build_while(b, lower_term(scope_child(scope), condition_of(loop)));
  run_tasks(scope, map, &loop->body);
  if (loop->goes_on) build_end(b);
  build_end(b);
}

// Each task has a scope of its own, so no stored value is remembered across a loop.
static void run_tasks(Scope *scope, const MapPlan *map, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    if (tasks->items[i]->effect)
      lower_effect(scope_child(scope), tasks->items[i]->effect);
    else
      run_loop(scope_child(scope), map, tasks->items[i]);
  }
}

void map_run_loops(Scope *scope, const MapPlan *map) {
  Builder *b = scope_builder(scope);
  for (int i = 0; i < map->states.count; i++) {
    LoopState state = map->states.items[i];
    const char *name = tensor_register_name(builder_arena(b), state.place->read.tensor);
    const Value *first = state.is_loaded ? in_memory(scope, state.place) : NULL;
    scope_bind_place(scope, state.place,
                     build_registers(b, name, state.place->type, NO_POLYS, first), NO_POLYS);
  }
  run_tasks(scope, map, &map->program);
  for (int i = 0; i < map->states.count; i++) {
    const Term *place = map->states.items[i].place;
    if (!place->read.tensor->is_local)
      build_store(b, in_memory(scope, place), scope_place(scope, place));
  }
}
