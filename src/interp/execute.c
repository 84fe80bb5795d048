// Runs a whole program, storing every array. A store reads before it writes: its results wait as
// landings until its last point is done, unless they provably cannot disturb it or each other.
#include <string.h>

#include "base/integer.h"
#include "interp/machine.h"

// A point that may land on more elements than this leaves its whole target in doubt.
enum { MOST_DOUBTFUL_LANDINGS = 1 << 14 };
// Starting a crew takes about a fiftieth as long as this many steps.
enum { STEPS_WORTH_A_CREW = 1 << 20 };

typedef struct {
  int64_t place;
  Value value;
} Write;

// Kept from one store to the next, so that a loop needs no more memory than one turn of it.
struct Stores {
  LIST(Write) writes;
  LIST(Landing) landings;
  int *slots; // by place: 1 + the number of its landing, or 0
  int64_t slot_count;
};

typedef struct {
  Machine *machine;
  const Store *store;
  Contents *target;
  const Terms *terms; // if it combines
  // If distinct points of the first `outer` indices land on distinct elements, and the other
  // indices only add terms, it is direct: each element is finished before the next is begun.
  bool is_direct, reads_target;
  int outer;
  // The ranges of its first indices, as far as they depend on no other. Their points are numbered.
  Range box[MAX_RANK];
  int box_rank;
  bool is_in_doubt; // about where its points are
  // Of the current point:
  const Site *site;
  bool meets_condition; // in the reference; if not, it is only tried because that is in doubt
  Value value;
} StoreRun;

// Whether it adds f32 values and every index helps to pick the element, so that none of its sums
// can be a contraction.
static bool only_scatters(Machine *machine, const Store *store) {
  bool picks = store->target->type == TYPE_F32 && store->value->type == TYPE_F32;
  for (int i = 0; i < store->indices.count && picks; i++) {
    picks = false;
    for (int axis = 0; axis < store->target->rank; axis++)
      picks |= facts_depends(machine, store->subscripts[axis], store->indices.items[i]);
  }
  return picks;
}

Landing landing_start(Machine *machine, const Store *store, Value before) {
  Landing landing = {.value = before};
  if (!store->combines) return landing;
  landing.fold = fold_start(store->monoid, store->value->type);
  landing.fold.never_drifts = only_scatters(machine, store);
  fold_add(&landing.fold, value_converted(before, store->value->type), 0);
  return landing;
}

void landing_add(Landing *landing, const Store *store, Value value, bool is_here,
                 bool is_in_doubt) {
  if (store->combines) {
    if (is_here) fold_add(&landing->fold, value, 0);
    if (is_in_doubt) fold_doubt(&landing->fold, value);
  } else if (!is_here) {
    landing->value = value_either(landing->value, value);
  } else {
    // Of points that collide, any may win.
    landing->value = landing->is_hit || is_in_doubt ? value_either(value, landing->value) : value;
  }
  landing->is_hit = true;
}

Value landing_result(Machine *machine, const Landing *landing, const Store *store) {
  Value result = landing->value;
  if (store->combines && landing->is_hit) {
    const Terms *terms = facts_terms(machine, store->monoid, &store->indices, store->value);
    result = value_converted(reduce_result(machine, terms, &landing->fold), store->target->type);
  }
  return machine->tracks_errors ? result : value_exact(result.scalar);
}

Value execute_condition(Machine *machine, const Store *store) {
  return store->condition ? evaluate(machine, store->condition)
                          : value_exact((Scalar){TYPE_BOOL, .i = true});
}

Value execute_point(Machine *machine, const Store *store, const Terms *terms) {
  if (terms) return reduce_term(machine, terms, store->monoid);
  Value value = evaluate(machine, store->value);
  const Expr *accumulator = facts_accumulator(machine, store);
  if (!accumulator || !isfinite(value.scalar.f)) return value;
  // The loop may become a sum in another order, which rounds even where this order does not.
  machine->speculation++;
  double before = evaluate(machine, accumulator).scalar.f;
  machine->speculation--;
  double size = fmax(fabs(value.scalar.f), isfinite(before) ? fabs(before) : 0);
  return drift_widened(value, 2 * float_epsilon(value.scalar.type) * size);
}

static Value point_value(const StoreRun *run) {
  return execute_point(run->machine, run->store, run->terms);
}

static void scatter_to(const int64_t *at, void *context) {
  const StoreRun *run = context;
  Machine *machine = run->machine;
  struct Stores *stores = machine->stores;
  int64_t place = contents_place(run->target, at);
  if (!stores->slots[place]) {
    Landing landing = landing_start(machine, run->store, contents_get(machine, run->target, at));
    landing.place = place;
    LIST_PUSH(&machine->arena, &stores->landings, landing);
    stores->slots[place] = stores->landings.count;
  }
  bool is_here = run->meets_condition &&
                 (!run->site->is_in_doubt ||
                  !memcmp(at, run->site->at, (size_t)run->target->array->rank * sizeof *at));
  landing_add(&stores->landings.items[stores->slots[place] - 1], run->store, run->value, is_here,
              run->site->is_in_doubt);
}

// Whether the indices from `level` inward have any point.
static bool has_point(const StoreRun *run, int level) {
  if (level == run->store->indices.count) return true;
  const Var *index = run->store->indices.items[level];
  Range range = evaluate_range(run->machine, index);
  for (int64_t i = range.start; i < range.end; i++) {
    run->machine->scope.vars[index->id] = value_index(i);
    if (has_point(run, level + 1)) return true;
  }
  return false;
}

static Value direct_value(const StoreRun *run, const int64_t *at) {
  if (!run->store->combines) return point_value(run);
  Landing landing =
      landing_start(run->machine, run->store, contents_get(run->machine, run->target, at));
  if (run->outer < run->store->indices.count)
    reduce_points(run->machine, run->terms, run->outer, &landing.fold);
  else
    fold_add(&landing.fold, point_value(run), 0);
  landing.is_hit = true;
  return landing_result(run->machine, &landing, run->store);
}

static void run_point(StoreRun *run) {
  Machine *machine = run->machine;
  machine_tick(machine);
  if (!has_point(run, run->outer)) return;
  Value condition = execute_condition(machine, run->store);
  if (!condition.scalar.i && condition.error == 0) return;
  run->meets_condition = condition.scalar.i;
  Site site;
  machine->speculation += condition.error > 0;
  evaluate_site(machine, run->target, run->store->subscripts, &site);
  machine->speculation -= condition.error > 0;
  site.is_in_doubt |= condition.error > 0;
  if (site.outside >= 0 && !site.is_in_doubt) {
    if (run->store->skips_outside) return;
    site_fault(machine, run->target, run->store->subscripts, &site, true);
  }
  if (run->is_direct) {
    Value value = direct_value(run, site.at);
    if (!run->reads_target)
      contents_set(machine, run->target, site.at, value);
    else
      LIST_PUSH(&machine->arena, &machine->stores->writes,
                (Write){contents_place(run->target, site.at), value});
    return;
  }
  machine->speculation += site.is_in_doubt;
  run->value = point_value(run);
  machine->speculation -= site.is_in_doubt;
  run->site = &site;
  if (!site.is_in_doubt)
    scatter_to(site.at, run);
  else if (run->is_in_doubt ||
           !site_visit(&site, run->target, MOST_DOUBTFUL_LANDINGS, scatter_to, run))
    run->is_in_doubt = true;
  run->site = NULL;
}

static void run_points(StoreRun *run, int level) {
  if (level == run->outer) {
    run_point(run);
    return;
  }
  Scope *scope = &run->machine->scope;
  const Var *index = run->store->indices.items[level];
  Range range = evaluate_range(run->machine, index);
  run->is_in_doubt |= range.is_in_doubt;
  scope->index_count++;
  for (int64_t i = range.start; i < range.end; i++) {
    scope->vars[index->id] = value_index(i);
    run_points(run, level + 1);
  }
  scope->index_count--;
}

static bool is_subscript(const Store *store, const Var *index) {
  for (int axis = 0; axis < store->target->rank; axis++)
    if (store->subscripts[axis]->kind == EXPR_VAR && store->subscripts[axis]->var == index)
      return true;
  return false;
}

static StoreRun analyse(Machine *machine, const Store *store) {
  StoreRun run = {machine, store, .is_direct = !store->condition,
                  .reads_target = facts_reads(store->value, store->target)};
  if (store->combines)
    run.terms = facts_terms(machine, store->monoid, &store->indices, store->value);
  const VarList *indices = &store->indices;
  while (run.outer < indices->count && is_subscript(store, indices->items[run.outer])) run.outer++;
  for (int i = 0; i < indices->count; i++)
    run.reads_target |= facts_reads(indices->items[i]->start, store->target) ||
                        facts_reads(indices->items[i]->end, store->target);
  for (int axis = 0; axis < store->target->rank; axis++) {
    const Expr *subscript = store->subscripts[axis];
    run.is_direct &= subscript->kind == EXPR_CONSTANT ||
                     (subscript->kind == EXPR_VAR && subscript->var->kind != VAR_LET);
    for (int i = run.outer; i < indices->count; i++)
      run.is_direct &= !facts_depends(machine, subscript, indices->items[i]);
  }
  if (!run.is_direct) run.outer = indices->count;
  return run;
}

static void commit(Machine *machine, const StoreRun *run) {
  struct Stores *stores = machine->stores;
  int64_t at[MAX_RANK];
  for (int i = 0; i < stores->writes.count; i++) {
    contents_locate(run->target, stores->writes.items[i].place, at);
    contents_set(machine, run->target, at, stores->writes.items[i].value);
  }
  for (int i = 0; i < stores->landings.count; i++) {
    const Landing *landing = &stores->landings.items[i];
    contents_locate(run->target, landing->place, at);
    contents_set(machine, run->target, at, landing_result(machine, landing, run->store));
    stores->slots[landing->place] = 0;
  }
  stores->writes.count = stores->landings.count = 0;
  if (run->is_in_doubt) run->target->is_unknown = true;
}

static StoreRun begin(Machine *machine, const Store *store, Contents *target) {
  StoreRun *known = table_get_pointer(&machine->facts, store);
  if (!known) {
    StoreRun analysed = analyse(machine, store);
    known = arena_copy(&machine->arena, &analysed, 1, sizeof analysed);
    table_put_pointer(&machine->facts, store, known);
  }
  StoreRun run = *known;
  run.target = target;
  if (!machine->stores) machine->stores = NEW(&machine->arena, struct Stores);
  struct Stores *stores = machine->stores;
  int64_t count = contents_count(target);
  if (!run.is_direct && count > stores->slot_count) {
    stores->slot_count = count > 2 * stores->slot_count ? count : 2 * stores->slot_count;
    stores->slots = NEW_ARRAY(&machine->arena, int, stores->slot_count);
  }
  return run;
}

// Returns how many points it has.
static int64_t find_box(StoreRun *run) {
  int64_t points = 1;
  while (points && run->box_rank < int_min(run->outer, MAX_RANK)) {
    const Var *index = run->store->indices.items[run->box_rank];
    if (facts_uses(run->machine, index->start)->count ||
        facts_uses(run->machine, index->end)->count)
      break;
    Range range = evaluate_range(run->machine, index);
    int64_t extent = 0, product = 0;
    if (__builtin_sub_overflow(range.end, range.start, &extent) ||
        __builtin_mul_overflow(points, int_max(extent, 0), &product))
      break;
    run->is_in_doubt |= range.is_in_doubt;
    run->box[run->box_rank++] = range;
    points = product;
  }
  return points;
}

// Runs the box's points from `from` on, until `to` or the machine's step `last_step`. Returns the
// next.
static int64_t run_box(StoreRun *run, int64_t from, int64_t to, int64_t last_step) {
  Machine *machine = run->machine;
  int64_t at[MAX_RANK] = {0}, rest = from;
  for (int level = run->box_rank - 1; level >= 0 && from < to; level--) {
    int64_t extent = run->box[level].end - run->box[level].start;
    at[level] = run->box[level].start + rest % extent;
    rest /= extent;
  }
  machine->scope.index_count += run->box_rank;
  for (; from < to && machine->steps <= last_step; from++) {
    for (int level = 0; level < run->box_rank; level++)
      machine->scope.vars[run->store->indices.items[level]->id] = value_index(at[level]);
    run_points(run, run->box_rank);
    for (int level = run->box_rank - 1; level >= 0 && ++at[level] == run->box[level].end; level--)
      at[level] = run->box[level].start;
  }
  machine->scope.index_count -= run->box_rank;
  return from;
}

static void compute_stretch(Machine *machine, int64_t from, int64_t to, const void *context) {
  const StoreRun *whole = context;
  StoreRun run = begin(machine, whole->store, whole->target);
  find_box(&run);
  run_box(&run, from, to, INT64_MAX);
}

static void commit_stretch(Machine *machine, const void *whole) { commit(machine, whole); }

void execute_store(Machine *machine, const Store *store, Contents *target) {
  StoreRun run = begin(machine, store, target);
  bool can_share = run.is_direct && !machine->tracks_errors;
  int64_t points = find_box(&run);
  int64_t done =
      run_box(&run, 0, points, can_share ? machine->steps + STEPS_WORTH_A_CREW : INT64_MAX);
  if (done < points)
    crew_run(machine, &(SharedWork){compute_stretch, commit_stretch, &run}, done, points);
  commit(machine, &run);
}

void execute_statements(Machine *machine, const StatementList *statements) {
  Scope *scope = &machine->scope;
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    scope->serial++;
    switch (statement->kind) {
    case STATEMENT_DECLARE:
      contents_shape(machine, scope->arrays[statement->declare->id]);
      contents_allocate(machine, scope->arrays[statement->declare->id]);
      break;
    case STATEMENT_STORE:
      execute_store(machine, &statement->store, scope->arrays[statement->store.target->id]);
      machine_forget(machine);
      break;
    case STATEMENT_FOR: execute_loop(machine, statement); break;
    }
  }
}

void execute_program(Machine *machine) { execute_statements(machine, &machine->program->body); }

// Zeroes the part of an array that starts at `first` and has the axes from `axis` on.
static void clear(const Contents *contents, char *first, int axis) {
  int rank = contents->array->rank, bytes = type_bytes(contents->array->type);
  const View *view = &contents->view;
  if (axis == rank || (axis == rank - 1 && view->strides[axis] == 1)) {
    memset(first, 0, (size_t)(bytes * (axis == rank ? 1 : view->shape[axis])));
    return;
  }
  for (int64_t i = 0; i < view->shape[axis]; i++)
    clear(contents, first + i * view->strides[axis] * bytes, axis + 1);
}

static void run_in_place(Machine *machine, void *arguments) {
  machine_bind(machine, arguments);
  for (int i = 0; i < machine->program->signature_array_count; i++) {
    Contents *contents = machine->scope.arrays[i];
    if (contents->array->role != ARRAY_OUTPUT) continue;
    if (contents_count(contents)) clear(contents, contents->view.data, 0);
  }
  if (machine->progress.report) machine->expected_steps = cost_of_program(machine);
  execute_program(machine);
}

InterpStatus interp_run(const Program *program, const Arguments *arguments, Progress progress,
                        Diagnostics *diagnostics) {
  Machine machine = {.program = program, .diagnostics = diagnostics, .progress = progress};
  Arguments given = *arguments;
  InterpStatus status = machine_try(&machine, run_in_place, &given);
  machine_free(&machine);
  return status;
}
