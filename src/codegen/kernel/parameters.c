// Turns what a kernel's body takes from outside into its parameters and named constants.
//
// A division by a size costs some twenty instructions, so the host passes a Divisor, which makes it
// two. One division of the block's number is not worth the harder code, unless the kernel asks: a
// product is sooner done, and can stay in the uniform registers.
#include "codegen/kernel/builder.h"
#include "codegen/kernel/walk.h"
#include "codegen/kernel/width.h"

typedef struct {
  Arena *arena;
  Kernel *kernel;
  Table seen;
  const PolyList *facts; // of the instruction being visited
  PolyList divisors;
  bool divides_per_thread, has_fault;
} Collector;

static bool is_new(Collector *collector, const void *thing) {
  if (table_get_pointer(&collector->seen, thing)) return false;
  table_put_pointer(&collector->seen, thing, thing);
  return true;
}

// Arrays come first, in the signature's order, then scalars, sizes, and whatever is derived. Tensor
// maps are large and go last, so that the rest share a line of the constant cache.
static int64_t rank_of(const Parameter *parameter) {
  const int64_t group = INT64_C(1) << 32;
  const LaunchArgument *argument = &parameter->argument;
  switch (argument->kind) {
  case ARGUMENT_POINTER: return argument->pointer.array ? argument->pointer.array->id : group;
  case ARGUMENT_SCALAR: return 2 * group + argument->scalar->id;
  case ARGUMENT_INDEX: return 3 * group + parameter->symbol->id;
  case ARGUMENT_DIVISOR: return 4 * group;
  case ARGUMENT_FAULT: return 5 * group;
  case ARGUMENT_TENSOR_MAP: break;
  }
  return 6 * group;
}

static void add_parameter(Collector *collector, Parameter parameter) {
  Kernel *kernel = collector->kernel;
  int at = kernel->parameters.count;
  LIST_PUSH(collector->arena, &kernel->parameters, parameter);
  Parameter *items = kernel->parameters.items;
  for (; at && rank_of(&items[at - 1]) > rank_of(&parameter); at--) items[at] = items[at - 1];
  items[at] = parameter;
}

static void add_constant(Collector *collector, const Symbol *symbol) {
  SymbolList *constants = &collector->kernel->constants;
  int at = constants->count;
  LIST_PUSH(collector->arena, constants, symbol);
  for (; at && constants->items[at - 1]->id > symbol->id; at--)
    constants->items[at] = constants->items[at - 1];
  constants->items[at] = symbol;
}

static void collect_symbols(Collector *collector, const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (!symbol_is_host(symbol) || !is_new(collector, symbol)) continue;
    if (symbol->kind == SYMBOL_CONSTANT) collect_symbols(collector, symbol->definition);
    if (poly_is_known(symbol->poly, NULL)) {
      add_constant(collector, symbol);
      continue;
    }
    Type type = index_fits_int(symbol->poly, &collector->kernel->shape.facts) ? TYPE_I32 : TYPE_I64;
    add_parameter(collector,
                  (Parameter){{ARGUMENT_INDEX, .index = {symbol->poly, type}}, .symbol = symbol});
  }
}

static bool is_uniform(const Kernel *kernel, const Poly *poly) {
  const SymbolList *symbols = &poly_expand(poly)->symbols;
  for (int i = 0; i < symbols->count; i++)
    if (!symbol_is_host(symbols->items[i]) && symbols->items[i] != kernel->block_index[0])
      return false;
  return true;
}

static void collect_divisors(Collector *collector, const Poly *poly) {
  for (int i = 0; i < poly->count; i++) {
    for (int k = 0; k < poly->monomials[i].degree; k++) {
      const Atom *atom = poly->monomials[i].atoms[k];
      if (atom->kind == ATOM_SYMBOL) continue;
      collect_divisors(collector, atom->left);
      collect_divisors(collector, atom->right);
      const Poly *divisor = index_host_divisor(atom, collector->facts);
      if (!divisor) continue;
      collector->divides_per_thread |= !is_uniform(collector->kernel, atom->left);
      if (is_new(collector, divisor)) LIST_PUSH(collector->arena, &collector->divisors, divisor);
    }
  }
}

static void visit_poly(const Poly *poly, void *collector) {
  collect_symbols(collector, poly);
  collect_divisors(collector, poly);
}

static void visit_value(const Value *value, void *collector) {
  if (value->kind == VALUE_SCALAR && is_new(collector, value->scalar))
    add_parameter(collector, (Parameter){.argument = {ARGUMENT_SCALAR, .scalar = value->scalar}});
  if (value->kind == VALUE_TENSOR_MAP && is_new(collector, value->tensor_map.map))
    add_parameter(collector, (Parameter){{ARGUMENT_TENSOR_MAP, .tensor_map = value->tensor_map.map},
                                         .name = value->tensor_map.name});
  if (value->kind != VALUE_ELEMENT && value->kind != VALUE_ADDRESS) return;
  const Memory *memory = value->element.memory;
  if (memory->space == SPACE_GLOBAL && is_new(collector, memory))
    add_parameter(collector,
                  (Parameter){{ARGUMENT_POINTER, .pointer = memory->address}, .memory = memory});
}

static void visit_instruction(const Instruction *instruction, void *context) {
  Collector *collector = context;
  collector->facts = instruction->facts;
  collector->has_fault |= instruction->kind == INSTRUCTION_FAULT;
}

// Two views of one array break the promise of __restrict__ if either writes.
static void find_aliases(Kernel *kernel) {
  const Parameter *items = kernel->parameters.items;
  for (int i = 0; i < kernel->parameters.count && items[i].memory; i++) {
    for (int j = 0; j < i; j++) {
      Memory *a = (Memory *)items[i].memory, *b = (Memory *)items[j].memory;
      bool is_same = a->address.array == b->address.array &&
                     (a->address.array || a->address.offset == b->address.offset);
      if (is_same && (a->is_written || b->is_written)) a->may_alias = b->may_alias = true;
    }
  }
}

static void add_divisors(Collector *collector) {
  bool is_asked = collector->kernel->shape.wants_divisors;
  if (!collector->divides_per_thread && !is_asked && collector->divisors.count < 2) return;
  for (int i = 0; i < collector->divisors.count; i++)
    add_parameter(collector, (Parameter){.argument = {ARGUMENT_DIVISOR,
                                                      .divisor = collector->divisors.items[i]}});
}

void kernel_find_parameters(Arena *arena, Kernel *kernel) {
  Collector collector = {arena, kernel, .seen = {.arena = arena}};
  for (int i = 0; i < kernel->shared.count; i++)
    for (int axis = 0; axis < kernel->shared.items[i]->rank; axis++)
      collect_symbols(&collector, kernel->shared.items[i]->dims[axis]);
  walk_block(&kernel->body, &(Visitor){visit_instruction, visit_value, visit_poly, &collector});
  add_divisors(&collector);
  if (collector.has_fault) add_parameter(&collector, (Parameter){.argument.kind = ARGUMENT_FAULT});
  find_aliases(kernel);
}
