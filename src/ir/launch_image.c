// One walk over the list serves for writing and for reading, so the two cannot disagree. Each
// struct is carried whole, and then each of its pointers is followed: writing appends what it
// points at, and reading replaces the stale pointer with one to a fresh copy. Arrays and variables
// are carried as their ids. Writing changes nothing, though the walk drops const for reading's
// sake.
#include "ir/launch_image.h"

#include <assert.h>
#include <string.h>

// A pointer added to one of these must be followed below. Then correct the size.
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

// Carries `count` objects, and returns where they now are.
static void *carry(Walk *walk, const void *objects, int count, size_t size) {
  size_t bytes = (size_t)count * size;
  if (walk->out) {
    text_add_bytes(walk->out, objects, bytes);
    return (void *)objects;
  }
  assert(bytes <= (size_t)(walk->end - walk->next));
  walk->next += bytes;
  return arena_copy(walk->arena, walk->next - bytes, (size_t)count, size);
}

static int carry_number(Walk *walk, int number) {
  return *(const int *)carry(walk, &number, 1, sizeof number);
}

// Points the member at `address` to `target`, if reading.
static void *repoint(const Walk *walk, const void *address, const void *target) {
  if (!walk->out) memcpy((void *)address, (const void *)&target, sizeof target);
  return (void *)target;
}

#define FOLLOW(walk, pointer, count)                                                               \
  repoint(walk, (const void *)&(pointer), carry(walk, pointer, count, sizeof *(pointer)))
#define FOLLOW_LIST(walk, list) FOLLOW(walk, (list).items, (list).count)

static void walk_name(Walk *walk, const char *const *name) {
  int length = carry_number(walk, walk->out ? (int)strlen(*name) : 0);
  FOLLOW(walk, *name, length + 1);
}

static void walk_array(Walk *walk, const Array *const *array) {
  if (!*array) return;
  int id = carry_number(walk, walk->out ? (*array)->id : 0);
  bool is_known = id >= 0 && id < walk->program->arrays.count;
  const Array *found = is_known ? walk->program->arrays.items[id] : NULL;
  walk->is_impossible |= found != *array;
  repoint(walk, (const void *)array, found);
}

static void walk_var(Walk *walk, const Var *const *var) {
  if (!*var) return;
  int id = carry_number(walk, walk->out ? (*var)->id : 0);
  const Var *found =
      id >= 0 && id < walk->program->vars.count ? walk->program->vars.items[id] : NULL;
  walk->is_impossible |= found != *var;
  repoint(walk, (const void *)var, found);
}

// ---- Polys ----

static void walk_poly(Walk *walk, const Poly *const *poly);

static void walk_symbol(Walk *walk, const Symbol *const *pointer) {
  Symbol *symbol = FOLLOW(walk, *pointer, 1);
  walk->is_impossible |= symbol->kind == SYMBOL_DERIVED && !symbol->definition;
  if (!walk->out)
    *symbol = (Symbol){symbol->kind, .definition = symbol->definition, .var = symbol->var,
                       .array = symbol->array, .axis = symbol->axis};
  walk_poly(walk, &symbol->definition);
  walk_var(walk, &symbol->var);
  walk_array(walk, &symbol->array);
}

static void walk_monomial(Walk *walk, const Monomial *monomial) {
  FOLLOW(walk, monomial->atoms, monomial->degree);
  for (int i = 0; i < monomial->degree; i++) {
    const Atom *atom = FOLLOW(walk, monomial->atoms[i], 1);
    if (atom->symbol) walk_symbol(walk, &atom->symbol);
    walk_poly(walk, &atom->left);
    walk_poly(walk, &atom->right);
  }
}

static void walk_poly(Walk *walk, const Poly *const *pointer) {
  if (!*pointer) return;
  Poly *poly = FOLLOW(walk, *pointer, 1);
  if (walk->out)
    walk->is_impossible |= poly_overflowed(poly);
  else
    *poly = (Poly){walk->algebra, .count = poly->count, .constant = poly->constant};
  FOLLOW(walk, poly->monomials, poly->count);
  for (int i = 0; i < poly->count; i++) walk_monomial(walk, &poly->monomials[i]);
}

// ---- Steps ----

static void walk_address(Walk *walk, const Address *address) {
  walk_array(walk, &address->array);
  walk_poly(walk, &address->offset);
}

static void walk_tensor_map(Walk *walk, const TensorMap *map) {
  walk_address(walk, &map->base);
  for (int axis = 0; axis < MAX_TENSOR_MAP_RANK; axis++) {
    walk_poly(walk, &map->dims[axis]);
    walk_poly(walk, &map->strides[axis]);
  }
}

static void walk_argument(Walk *walk, const LaunchArgument *argument) {
  switch (argument->kind) {
  case ARGUMENT_POINTER: walk_address(walk, &argument->pointer); break;
  case ARGUMENT_INDEX: walk_poly(walk, &argument->index.value); break;
  case ARGUMENT_SCALAR: walk_var(walk, &argument->scalar); break;
  case ARGUMENT_FAULT: break;
  case ARGUMENT_TENSOR_MAP: walk_tensor_map(walk, FOLLOW(walk, argument->tensor_map, 1)); break;
  }
}

static void walk_launch(Walk *walk, const Launch *launch) {
  walk_name(walk, &launch->name);
  for (int axis = 0; axis < 3; axis++) walk_poly(walk, &launch->grid[axis]);
  FOLLOW_LIST(walk, launch->arguments);
  for (int i = 0; i < launch->arguments.count; i++)
    walk_argument(walk, &launch->arguments.items[i]);
}

static void walk_steps(Walk *walk, const StepList *steps) {
  FOLLOW_LIST(walk, *steps);
  for (int i = 0; i < steps->count; i++) {
    const Step *step = FOLLOW(walk, steps->items[i], 1);
    switch (step->kind) {
    case STEP_LAUNCH: walk_launch(walk, &step->launch); break;
    case STEP_ZERO:
      walk_address(walk, &step->zero.at);
      walk_poly(walk, &step->zero.bytes);
      break;
    case STEP_SET_CONSTANT:
      walk_name(walk, &step->constant.name);
      walk_address(walk, &step->constant.from);
      break;
    case STEP_LOOP:
      walk_var(walk, &step->loop.var);
      walk_poly(walk, &step->loop.start);
      walk_poly(walk, &step->loop.end);
      walk_steps(walk, &step->loop.body);
      break;
    }
  }
}

// ---- The list ----

static void walk_access(Walk *walk, const Access *access) {
  walk_array(walk, &access->array);
  if (access->span.source)
    repoint(walk, (const void *)&access->span.source, walk->program->span.source);
}

static void walk_bounds_test(Walk *walk, const BoundsTest *test) {
  walk_access(walk, &test->access);
  FOLLOW_LIST(walk, test->extents);
  for (int i = 0; i < test->extents.count; i++) walk_poly(walk, &test->extents.items[i]);
  walk_poly(walk, &test->low);
  walk_poly(walk, &test->high);
  walk_poly(walk, &test->dimension);
}

static const LaunchList *walk_list(Walk *walk, const LaunchList *list) {
  list = carry(walk, list, 1, sizeof *list);
  FOLLOW_LIST(walk, list->conditions);
  for (int i = 0; i < list->conditions.count; i++)
    walk_poly(walk, &list->conditions.items[i].value);
  FOLLOW_LIST(walk, list->bounds_tests);
  for (int i = 0; i < list->bounds_tests.count; i++)
    walk_bounds_test(walk, &list->bounds_tests.items[i]);
  FOLLOW_LIST(walk, list->fault_sites);
  for (int i = 0; i < list->fault_sites.count; i++) walk_access(walk, &list->fault_sites.items[i]);
  walk_poly(walk, &list->scratch_bytes);
  walk_steps(walk, &list->steps);
  return list;
}

bool launch_image_write(const LaunchList *list, const Program *program, Text *out) {
  Walk walk = {.program = program, .out = out};
  walk_list(&walk, list);
  return !walk.is_impossible;
}

const LaunchList *launch_image_read(Arena *arena, const Program *program, const char *bytes,
                                    size_t length) {
  Walk walk = {program, .arena = arena, .algebra = algebra_create(arena), .next = bytes,
               .end = bytes + length};
  return walk_list(&walk, NULL);
}
