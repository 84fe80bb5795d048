// Scopes: what the plan's indices and terms stand for at one place in a kernel.
#include <assert.h>
#include <ctype.h>

#include "codegen/tile/lower.h"

typedef struct {
  const Value *value; // or else it lives in `memory`
  Memory *memory;
  PolyList indices;
  bool is_copy;
} Binding;

// The last store to a tensor. `value` is null if it may not have happened.
typedef struct LastStore {
  const Term *place;
  const Value *value;
  const struct LastStore *earlier; // to the same tensor, in this scope
} LastStore;

struct Scope {
  Scope *parent;
  const Plan *plan;
  Builder *builder;
  Table *memories; // the kernel's global arrays, by tensor
  Table coordinates, bindings, last_stores;
  SortedRow sorted;
  const char *window_prefix;
};

Scope *scope_create(const Plan *plan, Builder *builder) {
  Table *memories = NEW(plan->arena, Table);
  memories->arena = plan->arena;
  Scope *scope = scope_child(&(Scope){NULL, plan, builder, .memories = memories});
  scope->parent = NULL;
  return scope;
}

Scope *scope_child(Scope *parent) {
  Table empty = {.arena = parent->plan->arena};
  Scope *scope = NEW(empty.arena, Scope);
  *scope = (Scope){parent, parent->plan, parent->builder, parent->memories,     empty,
                   empty,  empty,        parent->sorted,  parent->window_prefix};
  return scope;
}

Builder *scope_builder(const Scope *scope) { return scope->builder; }
const Plan *scope_plan(const Scope *scope) { return scope->plan; }

// ---- Indices ----

void scope_bind_index(Scope *scope, const Symbol *index, const Poly *coordinate) {
  table_put_pointer(&scope->coordinates, index, coordinate);
}

static const Poly *find_coordinate(const Scope *scope, const Symbol *index) {
  const Poly *coordinate = NULL;
  for (; scope && !coordinate; scope = scope->parent)
    coordinate = table_get_pointer(&scope->coordinates, index);
  return coordinate;
}

bool scope_binds(const Scope *scope, const Symbol *index) { return find_coordinate(scope, index); }

const Poly *scope_poly(const Scope *scope, const Poly *poly) {
  Table replacements = {.arena = scope->plan->arena};
  for (int i = 0; i < poly->symbols.count; i++) {
    const Poly *coordinate = find_coordinate(scope, poly->symbols.items[i]);
    if (coordinate) table_put_pointer(&replacements, poly->symbols.items[i], coordinate);
  }
  return replacements.count ? poly_substitute(poly, &replacements) : poly;
}

// ---- Terms ----

static void bind(Scope *scope, const Term *term, Binding binding) {
  binding.indices.items = arena_copy(scope->plan->arena, binding.indices.items,
                                     (size_t)binding.indices.count, sizeof(Poly *));
  table_put_pointer(&scope->bindings, term,
                    arena_copy(scope->plan->arena, &binding, 1, sizeof binding));
}

void scope_bind_value(Scope *scope, const Term *term, const Value *value) {
  bind(scope, term, (Binding){.value = value});
}

void scope_bind_place(Scope *scope, const Term *place, Memory *memory, PolyList indices) {
  bind(scope, place, (Binding){NULL, memory, indices, false});
}

void scope_bind_copy(Scope *scope, const Term *read, Memory *memory, PolyList indices) {
  bind(scope, read, (Binding){NULL, memory, indices, true});
}

void scope_bind_sorted(Scope *scope, SortedRow row) { scope->sorted = row; }
SortedRow scope_sorted(const Scope *scope) { return scope->sorted; }

void scope_note_store(Scope *scope, const Term *place, const Value *value) {
  LastStore store = {place, value, table_get_pointer(&scope->last_stores, place->read.tensor)};
  table_put_pointer(&scope->last_stores, place->read.tensor,
                    arena_copy(scope->plan->arena, &store, 1, sizeof store));
}

// What was last stored there, if the later stores were to other places; or null.
static const Value *stored_value(const LastStore *store, const Term *place) {
  while (store && store->value && store->place != place && places_are_disjoint(store->place, place))
    store = store->earlier;
  return store && store->place == place ? store->value : NULL;
}

// The innermost scope that says anything of the term decides, and a store outranks a binding.
static Binding find_binding(const Scope *scope, const Term *term, bool heeds_stores) {
  heeds_stores &= term->kind == TERM_READ;
  for (; scope; scope = scope->parent) {
    const LastStore *store =
        heeds_stores ? table_get_pointer(&scope->last_stores, term->read.tensor) : NULL;
    const Value *stored = stored_value(store, term);
    if (stored) return (Binding){.value = stored};
    heeds_stores &= !store;
    const Binding *binding = table_get_pointer(&scope->bindings, term);
    if (binding) return *binding;
  }
  return (Binding){0};
}

static const Value *bound_element(const Scope *scope, Binding binding) {
  if (!binding.memory) return NULL;
  PolyList indices = {0};
  for (int i = 0; i < binding.indices.count; i++)
    LIST_PUSH(scope->plan->arena, &indices, scope_poly(scope, binding.indices.items[i]));
  return value_element(scope->builder, binding.memory, indices);
}

bool scope_has(const Scope *scope, const Term *term) {
  Binding binding = find_binding(scope, term, true);
  return binding.value || binding.memory;
}

const Value *scope_value(const Scope *scope, const Term *term) {
  Binding binding = find_binding(scope, term, true);
  if (!binding.memory) return binding.value;
  return value_cast(scope->builder, bound_element(scope, binding), term->type);
}

const Value *scope_place(const Scope *scope, const Term *place) {
  Binding binding = find_binding(scope, place, false);
  return binding.is_copy ? NULL : bound_element(scope, binding);
}

// ---- Global memory ----

void scope_bind_memory(Scope *scope, const Tensor *tensor, Memory *memory) {
  table_put_pointer(scope->memories, tensor, memory);
}

Memory *scope_memory(Scope *scope, const Tensor *tensor) {
  assert(!tensor->is_local);
  Memory *memory = table_get_pointer(scope->memories, tensor);
  if (memory) return memory;
  memory = build_global(scope->builder, tensor->name, tensor->type,
                        tensor_address(scope->plan, tensor), tensor->is_small);
  table_put_pointer(scope->memories, tensor, memory);
  return memory;
}

const Value *scope_element(Scope *scope, const Tensor *tensor, const Poly *const *subscripts) {
  const Poly *offset = scope_poly(scope, tensor_offset(scope->plan->algebra, tensor, subscripts));
  return value_element(scope->builder, scope_memory(scope, tensor), POLYS(offset));
}

const char *tensor_register_name(Arena *arena, const Tensor *tensor) {
  char *name = (char *)text_format(arena, "%s", tensor->name);
  for (char *c = name; *c; c++) *c = (char)tolower((unsigned char)*c);
  bool is_taken = !tensor->is_local && text_equal(name, tensor->name);
  return is_taken ? text_format(arena, "%s_held", name) : name;
}

void scope_prefix_windows(Scope *scope, const char *prefix) { scope->window_prefix = prefix; }

const char *scope_window_name(const Scope *scope, const Tensor *tensor) {
  Arena *arena = scope->plan->arena;
  return scope->window_prefix ? text_format(arena, "%s%s", scope->window_prefix, tensor->name)
                              : tensor_register_name(arena, tensor);
}
