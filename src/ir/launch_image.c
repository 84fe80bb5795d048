// One walk over the list serves for writing and for reading, so the two cannot disagree. Writing
// appends each member that it meets; reading sets it, and makes the objects that pointers lead to.
// Arrays and variables are carried as their ids. The walk drops const for reading's sake, and
// changes nothing when it writes.
#include "ir/launch_image.h"

#include <assert.h>
#include <string.h>

// A member added to one of these must be carried below. Then correct the size.
static_assert(sizeof(void *) != 8 ||
                  (sizeof(LaunchList) == 80 && sizeof(Launch) == 80 && sizeof(Step) == 88 &&
                   sizeof(LaunchArgument) == 24 && sizeof(TensorMap) == 152 &&
                   sizeof(Condition) == 48 && sizeof(BoundsTest) == 72),
              "launch_image.c must know every member of a launch list");

typedef struct {
  const Program *program;
  // For writing.
  Text *out;
  bool is_impossible;
  // For reading.
  Arena *arena;
  Algebra *algebra;
  const char *next, *end;
} Walk;

// The analyzer supposes that a walk can turn from writing to reading half way.
// NOLINTBEGIN(clang-analyzer-core.NonNullParamChecker, clang-analyzer-core.NullDereference)

static void carry(Walk *walk, void *member, size_t bytes) {
  if (walk->out) {
    text_add_bytes(walk->out, member, bytes);
    return;
  }
  assert(bytes <= (size_t)(walk->end - walk->next));
  memcpy(member, walk->next, bytes);
  walk->next += bytes;
}

static int carry_number(Walk *walk, int number) {
  carry(walk, &number, sizeof number);
  return number;
}

// When reading, points the member at `pointer` to `target`.
static void point(const Walk *walk, const void *pointer, const void *target) {
  if (!walk->out) memcpy((void *)pointer, (const void *)&target, sizeof target);
}

static void make(const Walk *walk, const void *pointer, int count, size_t size) {
  if (!walk->out) point(walk, pointer, arena_alloc(walk->arena, (size_t)count, size));
}

// These use the `walk` in scope.
#define CARRY(member) carry(walk, (void *)&(member), sizeof(member))
#define MAKE(pointer, count) make(walk, (const void *)&(pointer), count, sizeof *(pointer))
#define MAKE_LIST(list) (CARRY((list).count), MAKE((list).items, (list).count))

static void walk_name(Walk *walk, const char *const *name) {
  int length = carry_number(walk, *name ? (int)strlen(*name) : 0);
  MAKE(*name, length + 1);
  carry(walk, (void *)*name, (size_t)length);
}

// What the planner made up is not in the Program, and cannot be named.
static void walk_array(Walk *walk, const Array *const *array) {
  int id = carry_number(walk, *array ? (*array)->id : -1);
  bool is_known = id >= 0 && id < walk->program->arrays.count;
  const Array *found = is_known ? walk->program->arrays.items[id] : NULL;
  point(walk, (const void *)array, found);
  walk->is_impossible |= found != *array;
}

static void walk_var(Walk *walk, const Var *const *var) {
  int id = carry_number(walk, *var ? (*var)->id : -1);
  bool is_known = id >= 0 && id < walk->program->vars.count;
  const Var *found = is_known ? walk->program->vars.items[id] : NULL;
  point(walk, (const void *)var, found);
  walk->is_impossible |= found != *var;
}

// ---- Polys ----

static void walk_poly(Walk *walk, const Poly *const *pointer);

static void walk_atom(Walk *walk, const Atom *atom) {
  CARRY(atom->kind);
  if (atom->kind != ATOM_SYMBOL) {
    walk_poly(walk, &atom->left);
    walk_poly(walk, &atom->right);
    return;
  }
  MAKE(atom->symbol, 1);
  const Symbol *symbol = atom->symbol;
  CARRY(symbol->kind);
  CARRY(symbol->axis);
  walk_poly(walk, &symbol->definition);
  walk_var(walk, &symbol->var);
  walk_array(walk, &symbol->array);
  walk->is_impossible |= symbol->kind == SYMBOL_DERIVED && !symbol->definition;
}

static void walk_monomial(Walk *walk, const Monomial *monomial) {
  CARRY(monomial->coefficient);
  CARRY(monomial->degree);
  MAKE(monomial->atoms, monomial->degree);
  for (int i = 0; i < monomial->degree; i++) {
    MAKE(monomial->atoms[i], 1);
    walk_atom(walk, monomial->atoms[i]);
  }
}

static void walk_poly(Walk *walk, const Poly *const *pointer) {
  if (!carry_number(walk, *pointer != NULL)) return;
  MAKE(*pointer, 1);
  const Poly *poly = *pointer;
  point(walk, (const void *)&poly->algebra, walk->algebra);
  walk->is_impossible |= poly_overflowed(poly);
  CARRY(poly->constant);
  CARRY(poly->count);
  MAKE(poly->monomials, poly->count);
  for (int i = 0; i < poly->count; i++) walk_monomial(walk, &poly->monomials[i]);
}

// ---- Steps ----

static void walk_address(Walk *walk, const Address *address) {
  walk_array(walk, &address->array);
  walk_poly(walk, &address->offset);
}

static void walk_tensor_map(Walk *walk, const TensorMap *map) {
  walk_address(walk, &map->base);
  CARRY(map->type);
  CARRY(map->rank);
  CARRY(map->box);
  CARRY(map->steps);
  CARRY(map->swizzle_bytes);
  CARRY(map->rounds_to_tf32);
  for (int axis = 0; axis < map->rank; axis++) {
    walk_poly(walk, &map->dims[axis]);
    walk_poly(walk, &map->strides[axis]);
  }
}

static void walk_argument(Walk *walk, const LaunchArgument *argument) {
  CARRY(argument->kind);
  switch (argument->kind) {
  case ARGUMENT_POINTER: walk_address(walk, &argument->pointer); break;
  case ARGUMENT_INDEX:
    CARRY(argument->index.type);
    walk_poly(walk, &argument->index.value);
    break;
  case ARGUMENT_DIVISOR: walk_poly(walk, &argument->divisor); break;
  case ARGUMENT_SCALAR: walk_var(walk, &argument->scalar); break;
  case ARGUMENT_FAULT: break;
  case ARGUMENT_TENSOR_MAP:
    MAKE(argument->tensor_map, 1);
    walk_tensor_map(walk, argument->tensor_map);
    break;
  }
}

static void walk_launch(Walk *walk, const Launch *launch) {
  walk_name(walk, &launch->name);
  CARRY(launch->number);
  CARRY(launch->block);
  CARRY(launch->shared_bytes);
  CARRY(launch->cluster);
  CARRY(launch->is_cooperative);
  CARRY(launch->is_dependent);
  for (int axis = 0; axis < 3; axis++) walk_poly(walk, &launch->grid[axis]);
  MAKE_LIST(launch->arguments);
  for (int i = 0; i < launch->arguments.count; i++)
    walk_argument(walk, &launch->arguments.items[i]);
}

static void walk_steps(Walk *walk, const StepList *steps) {
  MAKE_LIST(*steps);
  for (int i = 0; i < steps->count; i++) {
    MAKE(steps->items[i], 1);
    const Step *step = steps->items[i];
    CARRY(step->kind);
    switch (step->kind) {
    case STEP_LAUNCH: walk_launch(walk, &step->launch); break;
    case STEP_ZERO:
      walk_address(walk, &step->zero.at);
      walk_poly(walk, &step->zero.bytes);
      break;
    case STEP_SET_CONSTANT:
      walk_name(walk, &step->constant.name);
      walk_address(walk, &step->constant.from);
      CARRY(step->constant.bytes);
      CARRY(step->constant.reader);
      break;
    case STEP_LOOP:
      walk_var(walk, &step->loop.var);
      walk_poly(walk, &step->loop.start);
      walk_poly(walk, &step->loop.end);
      walk_address(walk, &step->loop.progress);
      walk_steps(walk, &step->loop.body);
      break;
    }
  }
}

// ---- The list ----

static void walk_condition(Walk *walk, const Condition *condition) {
  CARRY(condition->kind);
  CARRY(condition->low);
  CARRY(condition->high);
  CARRY(condition->divisor);
  CARRY(condition->holds);
  CARRY(condition->is_required);
  walk_poly(walk, &condition->value);
}

static void walk_access(Walk *walk, const Access *access) {
  walk_array(walk, &access->array);
  CARRY(access->axis);
  CARRY(access->is_store);
  CARRY(access->span.start);
  CARRY(access->span.end);
  int source = carry_number(walk, access->span.source ? access->span.source->number : -1);
  if (source >= 0)
    point(walk, (const void *)&access->span.source, walk->program->sources->items[source]);
}

static void walk_bounds_test(Walk *walk, const BoundsTest *test) {
  walk_access(walk, &test->access);
  MAKE_LIST(test->extents);
  for (int i = 0; i < test->extents.count; i++) walk_poly(walk, &test->extents.items[i]);
  walk_poly(walk, &test->low);
  walk_poly(walk, &test->high);
  walk_poly(walk, &test->dimension);
}

static void walk_list(Walk *walk, const LaunchList *list) {
  MAKE_LIST(list->conditions);
  for (int i = 0; i < list->conditions.count; i++) walk_condition(walk, &list->conditions.items[i]);
  MAKE_LIST(list->bounds_tests);
  for (int i = 0; i < list->bounds_tests.count; i++)
    walk_bounds_test(walk, &list->bounds_tests.items[i]);
  MAKE_LIST(list->fault_sites);
  for (int i = 0; i < list->fault_sites.count; i++) walk_access(walk, &list->fault_sites.items[i]);
  CARRY(list->kernel_count);
  CARRY(list->sets_constants);
  CARRY(list->repeats_on_gpu);
  walk_poly(walk, &list->scratch_bytes);
  walk_steps(walk, &list->steps);
}

// NOLINTEND(clang-analyzer-core.NonNullParamChecker, clang-analyzer-core.NullDereference)

bool launch_image_write(const LaunchList *list, const Program *program, Text *out) {
  Walk walk = {.program = program, .out = out};
  walk_list(&walk, list);
  return !walk.is_impossible;
}

const LaunchList *launch_image_read(Arena *arena, const Program *program, const char *bytes,
                                    size_t length) {
  Walk walk = {program, .arena = arena, .algebra = algebra_create(arena), .next = bytes,
               .end = bytes + length};
  const LaunchList *list = NEW(arena, LaunchList);
  walk_list(&walk, list);
  return list;
}
