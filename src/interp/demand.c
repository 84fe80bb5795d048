// Computes single elements on demand, so that a call can be sampled however large its arrays and
// temporaries are. The program is first walked without evaluating any store: each run of one
// becomes a recipe for its target in terms of the arrays as they stood. An element is then the
// fold of the points that land on it, which are found by solving the subscripts where possible.
#include <string.h>

#include "base/integer.h"
#include "interp/machine.h"

enum {
  MOST_RECIPE_BYTES = 1 << 28,
  // A cheaper element is recomputed. Each step of a chain costs more than the last, so a chain
  // that would grow exponentially soon reaches elements that are kept.
  STEPS_WORTH_KEEPING = 48,
  // A scatter with nothing to solve is run whole, once, if its target has at most these elements.
  LARGEST_STORED_SCATTER = 1 << 22,
  // A chain of recipes can be as long as a loop, so it is cut when the stack gets this deep.
  MOST_STACK_BYTES = 1 << 18,
};

typedef struct Turn Turn;
struct Turn {
  const Var *var;
  int64_t value;
  const Turn *outer;
};

struct Recipe {
  const Store *store;
  const int *solving_axes; // by index: the subscript that determines it, or -1
  bool is_blind;           // its subscripts use indices, and none can be solved
  Contents **arrays;       // as they stood before the store
  const Turn *turn;
  int64_t serial;
  Contents *stored; // its result, once a blind store has been run whole
};

typedef struct {
  const Contents *contents;
  int64_t at[MAX_RANK];
} Element;

struct Demands {
  Scope final;
  LIST(Value *) frames; // one set of variables for each element in progress
  int depth;
  const char *stack_base;
  LIST(Element) postponed; // each is needed by the one before it
  jmp_buf *restart;
};

// Whether the subscript is a line in the index at `level`, once the indices before it are known.
static bool can_solve(Machine *machine, const Store *store, const Expr *subscript, int level) {
  const Var *index = store->indices.items[level];
  for (int later = level + 1; later < store->indices.count; later++)
    if (facts_depends(machine, subscript, store->indices.items[later])) return false;
  return facts_depends(machine, subscript, index) && facts_is_affine(machine, subscript, index);
}

static void find_solutions(Machine *machine, Recipe *recipe) {
  const Store *store = recipe->store;
  int *axes = NEW_ARRAY(&machine->arena, int, store->indices.count);
  bool solves_any = false;
  for (int level = 0; level < store->indices.count; level++) {
    axes[level] = -1;
    for (int axis = 0; axis < store->target->rank; axis++) {
      recipe->is_blind |= facts_uses(machine, store->subscripts[axis])->count > 0;
      if (can_solve(machine, store, store->subscripts[axis], level)) axes[level] = axis;
    }
    solves_any |= axes[level] >= 0;
  }
  recipe->is_blind &= !solves_any;
  recipe->solving_axes = axes;
}

static void define_store(Machine *machine, const Store *store, const Turn *turn) {
  Scope *scope = &machine->scope;
  Arena *arena = &machine->arena;
  Recipe *recipe = NEW(arena, Recipe);
  *recipe = (Recipe){store, .turn = turn, .serial = scope->serial};
  recipe->arrays =
      (Contents **)arena_copy(arena, (const void *)scope->arrays,
                              (size_t)machine->program->arrays.count, sizeof(Contents *));
  find_solutions(machine, recipe);
  Contents *contents = NEW(arena, Contents);
  *contents = (Contents){store->target, scope->arrays[store->target->id]->view, .recipe = recipe};
  scope->arrays[store->target->id] = contents;
}

static void define_statements(Machine *machine, const StatementList *statements, const Turn *turn) {
  Scope *scope = &machine->scope;
  if (machine->arena.total > MOST_RECIPE_BYTES) machine_stop(machine, INTERP_TOO_LARGE);
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    scope->serial++;
    switch (statement->kind) {
    case STATEMENT_DECLARE: {
      Contents *zeros = scope->arrays[statement->declare->id] = NEW(&machine->arena, Contents);
      zeros->array = statement->declare;
      contents_shape(machine, zeros);
      break;
    }
    case STATEMENT_STORE: define_store(machine, &statement->store, turn); break;
    case STATEMENT_FOR: {
      Range range = evaluate_range(machine, statement->loop.var);
      for (int64_t value = range.start; value < range.end; value++) {
        Turn *inner = NEW(&machine->arena, Turn);
        *inner = (Turn){statement->loop.var, value, turn};
        scope->vars[inner->var->id] = value_index(value);
        define_statements(machine, &statement->loop.body, inner);
      }
      break;
    }
    }
  }
}

void demand_define(Machine *machine) {
  define_statements(machine, &machine->program->body, NULL);
  machine->demands = NEW(&machine->arena, struct Demands);
  machine->demands->final = machine->scope;
}

// The search for the points of a store that land on one element.
typedef struct {
  Machine *machine;
  const Contents *contents;
  const int64_t *at;
  const Terms *terms; // if it combines
  bool has_before;    // the landing has started from the element's earlier value
  bool is_in_doubt;
  Landing landing;
} Search;

static void start_landing(Search *search) {
  if (search->has_before) return;
  const Recipe *recipe = search->contents->recipe;
  Value before =
      contents_get(search->machine, recipe->arrays[search->contents->array->id], search->at);
  search->landing = landing_start(search->machine, recipe->store, before);
  search->has_before = true;
}

// Whether the current point may land on the element, and if so whether it does in the reference.
static bool may_land(const Search *search, Site *site, bool *is_here) {
  evaluate_site(search->machine, search->contents, search->contents->recipe->store->subscripts,
                site);
  *is_here = true;
  for (int axis = 0; axis < search->contents->array->rank; axis++) {
    if (fabs((double)site->at[axis] - (double)search->at[axis]) > site->errors[axis]) return false;
    *is_here &= site->at[axis] == search->at[axis];
  }
  return true;
}

static void try_point(Search *search) {
  Machine *machine = search->machine;
  const Store *store = search->contents->recipe->store;
  Site site;
  bool is_here;
  machine_tick(machine);
  Value condition = execute_condition(machine, store);
  if (!condition.scalar.i && condition.error == 0) return;
  machine->speculation += condition.error > 0;
  bool is_near = may_land(search, &site, &is_here);
  machine->speculation -= condition.error > 0;
  if (!is_near) return;
  is_here &= condition.scalar.i != 0;
  site.is_in_doubt |= condition.error > 0;
  // An element that is surely overwritten has no need of its history.
  if (!store->combines && !site.is_in_doubt) search->has_before = true;
  start_landing(search);
  machine->speculation += site.is_in_doubt;
  Value value = execute_point(machine, store, search->terms);
  machine->speculation -= site.is_in_doubt;
  landing_add(&search->landing, store, value, is_here, site.is_in_doubt);
}

// Narrows the index's range to the one value at which the subscript is `wanted`, if it has a slope.
static void solve(Machine *machine, const Expr *subscript, const Var *index, int64_t wanted,
                  Range *range) {
  if (range->end <= range->start) return;
  machine->scope.vars[index->id] = value_index(0);
  Value offset = evaluate(machine, subscript);
  machine->scope.vars[index->id] = value_index(1);
  Value next = evaluate(machine, subscript);
  int64_t slope = (int64_t)(next.scalar.u - offset.scalar.u);
  if (slope == 0 || offset.error > 0 || next.error > 0) return;
  int64_t solution = int_floor_div((int64_t)((uint64_t)wanted - offset.scalar.u), slope);
  bool is_in_range = solution >= range->start && solution < range->end;
  range->start = solution;
  range->end = solution + is_in_range;
}

static void search_points(Search *search, int level) {
  Machine *machine = search->machine;
  const Recipe *recipe = search->contents->recipe;
  const Store *store = recipe->store;
  if (level == store->indices.count) {
    try_point(search);
    return;
  }
  const Var *index = store->indices.items[level];
  Range range = evaluate_range(machine, index);
  search->is_in_doubt |= range.is_in_doubt;
  int axis = recipe->solving_axes[level];
  // The condition, which is not known yet, may be what keeps the subscript's reads in bounds.
  machine->speculation += store->condition != NULL;
  if (axis >= 0) solve(machine, store->subscripts[axis], index, search->at[axis], &range);
  machine->speculation -= store->condition != NULL;
  machine->scope.index_count++;
  for (int64_t i = range.start; i < range.end; i++) {
    machine->scope.vars[index->id] = value_index(i);
    search_points(search, level + 1);
  }
  machine->scope.index_count--;
}

static Value search_element(Machine *machine, const Contents *contents, const int64_t *at) {
  const Store *store = contents->recipe->store;
  Search search = {machine, contents, at, .terms = NULL};
  if (store->combines)
    search.terms = facts_terms(machine, store->monoid, &store->indices, store->value);
  search_points(&search, 0);
  start_landing(&search);
  Value value = landing_result(machine, &search.landing, store);
  return search.is_in_doubt ? value_within(value.scalar, INFINITY)
                            : drift_settled(value, &machine->random);
}

static Contents *run_whole(Machine *machine, const Contents *contents) {
  const Recipe *recipe = contents->recipe;
  Contents *stored = NEW(&machine->arena, Contents);
  *stored = (Contents){contents->array, contents->view, .recipe = NULL};
  contents_allocate(machine, stored);
  for (int64_t place = contents_count(stored) - 1; place >= 0; place--) {
    int64_t at[MAX_RANK];
    contents_locate(stored, place, at);
    contents_set(machine, stored, at,
                 contents_get(machine, recipe->arrays[contents->array->id], at));
  }
  // This store may be within another, or may be postponed, so it shares no working memory.
  struct Stores *outer = machine->stores;
  machine->stores = NULL;
  execute_store(machine, recipe->store, stored);
  machine->stores = outer;
  return stored;
}

static Scope scope_of(Machine *machine, const Recipe *recipe) {
  struct Demands *demands = machine->demands;
  if (demands->depth == demands->frames.count) {
    Value *vars = arena_copy(&machine->arena, demands->final.vars,
                             (size_t)machine->program->vars.count, sizeof *vars);
    LIST_PUSH(&machine->arena, &demands->frames, vars);
  }
  Scope scope = {demands->frames.items[demands->depth], recipe->arrays, recipe->serial, 0};
  for (const Turn *turn = recipe->turn; turn; turn = turn->outer)
    scope.vars[turn->var->id] = value_index(turn->value);
  return scope;
}

static Value compute(Machine *machine, const Contents *contents, const int64_t *at) {
  Recipe *recipe = contents->recipe;
  Scope outer = machine->scope;
  int sums = machine->sums;
  machine->scope = scope_of(machine, recipe);
  machine->sums = 0;
  machine->demands->depth++;
  if (recipe->is_blind && contents_count(contents) <= LARGEST_STORED_SCATTER)
    recipe->stored = run_whole(machine, contents);
  Value value = recipe->stored ? contents_get(machine, recipe->stored, at)
                               : search_element(machine, contents, at);
  machine->demands->depth--;
  machine->sums = sums;
  machine->scope = outer;
  return value;
}

static void postpone(Machine *machine, const Contents *contents, const int64_t *at) {
  Element element = {.contents = contents};
  memcpy(element.at, at, (size_t)contents->array->rank * sizeof *at);
  LIST_PUSH(&machine->arena, &machine->demands->postponed, element);
}

Value demand_element(Machine *machine, const Contents *contents, const int64_t *at) {
  struct Demands *demands = machine->demands;
  if (contents->recipe->stored) return contents_get(machine, contents->recipe->stored, at);
  int words = 1 + contents->array->rank;
  int64_t key[1 + MAX_RANK] = {(int64_t)(intptr_t)contents};
  memcpy(key + 1, at, (size_t)contents->array->rank * sizeof *at);
  Value value;
  machine->steps += 4;
  if (machine_recall(machine, key, words, &value, sizeof value)) return value;
  if (demands->stack_base - (const char *)__builtin_frame_address(0) > MOST_STACK_BYTES &&
      demands->depth > 0) {
    postpone(machine, contents, at);
    longjmp(*demands->restart, 1);
  }
  int64_t steps_before = machine->steps;
  value = compute(machine, contents, at);
  if (demands->depth == 0 || machine->steps - steps_before >= STEPS_WORTH_KEEPING)
    machine_remember(machine, key, words, &value, sizeof value);
  return value;
}

// An element that lies too deep is computed first, from here, and then found in the cache.
Value demand_result(Machine *machine, const Contents *contents, const int64_t *at) {
  struct Demands *demands = machine->demands;
  jmp_buf restart;
  demands->restart = &restart;
  demands->stack_base = __builtin_frame_address(0);
  demands->postponed.count = 0;
  postpone(machine, contents, at);
  (void)setjmp(restart);
  for (;;) {
    machine->scope = demands->final;
    machine->speculation = machine->sums = demands->depth = 0;
    Element element = demands->postponed.items[demands->postponed.count - 1];
    Value value = contents_get(machine, element.contents, element.at);
    if (--demands->postponed.count == 0) return value;
  }
}
