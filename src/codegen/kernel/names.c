// Builds what a kernel names: constants, indices, values and arrays.
#include <assert.h>

#include "base/integer.h"
#include "codegen/kernel/builder.h"

// Any shared array may come to be copied 16 bytes at a time, after its place has been chosen.
enum { SHARED_ALIGNMENT = 16 };

const Poly *build_int(Builder *b, int64_t value) { return poly_int(b->algebra, value); }

const Poly *build_constant(Builder *b, const char *name, int64_t value) {
  const Poly *known = table_get_name(&b->constants, name);
  if (known && poly_equals_int(known, value)) return known;
  const Symbol *symbol =
      symbol_create(b->algebra, (Symbol){SYMBOL_CONSTANT, name, .definition = build_int(b, value)});
  table_put_name(&b->constants, name, symbol->poly);
  return symbol->poly;
}

static const Poly *coordinate(Builder *b, const Symbol *symbol) {
  return poly_equals_int(symbol->high, 0) ? build_int(b, 0) : symbol->poly;
}

const Poly *build_thread_index(Builder *b, int dimension) {
  return coordinate(b, b->kernel->thread_index[dimension]);
}

const Poly *build_block_index(Builder *b, int dimension) {
  return coordinate(b, b->kernel->block_index[dimension]);
}

// ---- Indices ----

static const Poly *name_index(Builder *b, Symbol description, const Value *value) {
  const Symbol *symbol = symbol_create(b->algebra, description);
  builder_append(b, (Instruction){INSTRUCTION_INDEX, .index = {symbol, value}});
  return symbol->poly;
}

const Poly *build_thread_number(Builder *b, bool names_parts) {
  static const char *const names[] = {"tx", "ty", "tz"};
  const int *block = b->kernel->shape.block;
  const Poly *number = build_int(b, 0);
  for (int d = 0, weight = 1; d < 3; weight *= block[d++]) {
    const Poly *part = build_thread_index(b, d);
    if (names_parts && block[1] > 1 && block[d] > 1)
      part = name_index(b,
                        (Symbol){SYMBOL_LOCAL, names[d], build_int(b, 0),
                                 build_int(b, block[d] - 1), .definition = part},
                        value_index(b, part));
    number = poly_add(number, poly_mul_int(part, weight));
  }
  return number;
}

const Poly *build_index(Builder *b, const char *name, const Poly *value) {
  return build_ranged_index(b, name, value, NULL, NULL);
}

static const Poly *define_index(Builder *b, Symbol description) {
  const Poly *value = description.definition, *low = description.low, *high = description.high;
  if (poly_is_int(value, NULL)) return value;
  if (poly_as_symbol(value) && (!low || poly_proves_at_most(low, value, NULL)) &&
      (!high || poly_proves_at_most(value, high, NULL)))
    return value;
  return name_index(b, description, value_index(b, value));
}

const Poly *build_ranged_index(Builder *b, const char *name, const Poly *value, const Poly *low,
                               const Poly *high) {
  return define_index(b, (Symbol){SYMBOL_LOCAL, name, low, high, .definition = value});
}

const Poly *build_share(Builder *b, const char *name, const Poly *value, const Poly *end,
                        const Poly *whole) {
  return define_index(b, (Symbol){SYMBOL_LOCAL, name, build_int(b, 0), poly_add_int(end, -1),
                                  .ceiling = poly_interval(whole).high, .definition = value});
}

const Poly *build_index_from(Builder *b, const char *name, const Value *value, const Poly *low,
                             const Poly *high) {
  value = value_cast(b, value, TYPE_I64);
  const Poly *index = value_as_index(b, value);
  if (index) return build_ranged_index(b, name, index, low, high);
  Type source = value->kind == VALUE_CAST ? value->operands.items[0]->type : TYPE_I64;
  if (!type_is_float(source) && type_bytes(source) < 8) {
    if (!low) low = build_int(b, type_lowest(source).i);
    if (!high) high = build_int(b, type_highest(source).i);
  }
  return name_index(b, (Symbol){SYMBOL_LOCAL, name, low, high, .multiple_of = 1}, value);
}

// ---- Values and arrays ----

static Memory *create_memory(Builder *b, Space space, const char *name, Type type, PolyList dims) {
  Memory *memory = NEW(b->arena, Memory);
  *memory = (Memory){space,
                     name,
                     type,
                     dims.count,
                     NEW_ARRAY(b->arena, const Poly *, dims.count),
                     .alignment = type_bytes(type)};
  for (int axis = 0; axis < dims.count; axis++) {
    assert(poly_is_int(dims.items[axis], NULL));
    memory->dims[axis] = dims.items[axis];
  }
  return memory;
}

const Value *build_let(Builder *b, const char *name, const Value *value) {
  if (value->kind == VALUE_CONSTANT || value->kind == VALUE_SCALAR) return value;
  if (value->kind == VALUE_ELEMENT && value->element.memory->definition) return value;
  if (value->kind == VALUE_INDEX) return value_index(b, build_index(b, name, value->index));
  // An integer is named before it is widened, so that an index made of it stays in 32 bits.
  if (value->kind == VALUE_CAST && value->type == TYPE_I64 &&
      value->operands.items[0]->type == TYPE_I32)
    return value_cast(b, build_let(b, name, value->operands.items[0]), TYPE_I64);
  Memory *memory = build_registers(b, name, value->type, NO_POLYS, value);
  memory->definition = value;
  return value_element(b, memory, NO_POLYS);
}

const Value *build_variable(Builder *b, const char *name, Type type, const Value *first) {
  return value_element(b, build_registers(b, name, type, NO_POLYS, first), NO_POLYS);
}

const Value *build_cursor(Builder *b, const char *name, const Value *first) {
  Memory *memory = build_registers(b, name, TYPE_I32, NO_POLYS, first);
  memory->is_cursor = true;
  return value_element(b, memory, NO_POLYS);
}

Memory *build_registers(Builder *b, const char *name, Type type, PolyList dims,
                        const Value *first) {
  Memory *memory = create_memory(b, SPACE_REGISTER, name, type, dims);
  builder_append(b, (Instruction){INSTRUCTION_DECLARE, .declare = {memory, first}});
  return memory;
}

int64_t memory_bytes(const Memory *memory) {
  int64_t bytes = type_bytes(memory->type), extent = 0;
  for (int axis = 0; axis < memory->rank && poly_is_int(memory->dims[axis], &extent); axis++)
    bytes *= extent;
  return bytes;
}

Memory *build_shared(Builder *b, const char *name, Type type, PolyList dims, int alignment) {
  Kernel *kernel = b->kernel;
  Memory *memory = create_memory(b, SPACE_SHARED, name, type, dims);
  memory->alignment = (int)int_max(memory->alignment, alignment);
  memory->shared_offset =
      (int)int_round_up(kernel->shared_bytes, int_max(memory->alignment, SHARED_ALIGNMENT));
  kernel->shared_bytes = memory->shared_offset + (int)memory_bytes(memory);
  LIST_PUSH(b->arena, &kernel->shared, memory);
  return memory;
}

Memory *build_global(Builder *b, const char *name, Type type, Address address, bool is_small) {
  Memory *memory = NEW(b->arena, Memory);
  if (!address.offset) address.offset = build_int(b, 0);
  *memory = (Memory){
      SPACE_GLOBAL,        name, type, 1, .alignment = type_bytes(type), .address = address,
      .is_small = is_small};
  return memory;
}

Memory *build_constant_array(Builder *b, const char *name, Type type, int64_t count) {
  Memory *memory = create_memory(b, SPACE_CONSTANT, name, type, POLYS(build_int(b, count)));
  LIST_PUSH(b->arena, &b->kernel->constant_arrays, memory);
  return memory;
}

Memory *build_table(Builder *b, const Array *table, Type type) {
  for (int i = 0; i < b->kernel->tables.count; i++) {
    Memory *known = b->kernel->tables.items[i];
    if (known->table == table && known->type == type) return known;
  }
  Memory *memory = create_memory(b, SPACE_REGISTER, table->name, type,
                                 POLYS(build_int(b, table_element_count(table))));
  memory->table = table;
  LIST_PUSH(b->arena, &b->kernel->tables, memory);
  return memory;
}
