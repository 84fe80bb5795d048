// Moves a thread's points in chunks: as many along the vector slot as one access can take.
#include "codegen/tile/row_stage.h"

#include "base/integer.h"

// The bytes that an asynchronous copy takes.
enum { LEAST_ASYNC = 4, MOST_ASYNC = 16 };

static int vector_extent(const RowTile *tile) {
  return (int)poly_interval(tile->vector_slot).high + 1;
}

static PolyList shared_indices(Arena *arena, const Poly *step, PolyList slots, const Poly *thread,
                               const Poly *element) {
  PolyList indices = {0};
  LIST_PUSH(arena, &indices, step);
  for (int i = 0; i < slots.count; i++) LIST_PUSH(arena, &indices, slots.items[i]);
  LIST_PUSH(arena, &indices, thread);
  LIST_PUSH(arena, &indices, element);
  return indices;
}

RowStage row_stage_create(const RowTile *tile, const Term *read, int steps) {
  Builder *b = tile->b;
  Arena *arena = builder_arena(b);
  RowStage stage = {.tile = tile, .read = read, .steps = steps};
  for (int i = 0; i < tile->slots.count; i++)
    if (tile->slots.items[i] != tile->vector_slot)
      LIST_PUSH(arena, &stage.outer_slots, tile->slots.items[i]);
  if (!steps) return stage;
  PolyList dims = shared_indices(arena, build_int(b, steps), slots_extents(b, stage.outer_slots),
                                 build_int(b, team_size(&tile->team) * tile->team.seats),
                                 build_int(b, vector_extent(tile)));
  const char *name = text_format(arena, "%s_shared", read->read.tensor->name);
  stage.shared = build_shared(b, name, read->type, dims, MOST_ASYNC);
  return stage;
}

// ---- Chunks ----

typedef struct {
  int width;
  const Poly *first; // the vector slot's value at its first element
  bool is_shifted;   // it is a whole vector, though not an aligned one
  const Value *shared, *global;
} Chunk;

static const Poly *at_element(const RowTile *tile, const Poly *poly, const Poly *element) {
  const Symbol *slot = poly_as_symbol(tile->vector_slot);
  return slot ? poly_replace(poly, slot, element) : poly;
}

static const Poly *global_offset(const RowStage *stage, RowStep step) {
  const Term *read = stage->read;
  Scope *scope = scope_child(stage->tile->scope);
  scope_bind_index(scope, stage->tile->space->column.symbol, step.column);
  return scope_poly(scope, access_offset(read));
}

static int shared_width(const RowStage *stage) {
  return (int)int_min(stage->tile->run, MOST_ASYNC / type_bytes(stage->read->type));
}

static int global_width(const RowStage *stage, const Poly *offset) {
  const RowTile *tile = stage->tile;
  const Poly *first = at_element(tile, offset, build_int(tile->b, 0));
  if (poly_sub(offset, first) != tile->vector_slot) return 1;
  int aligned = tensor_alignment(stage->read->read.tensor) / type_bytes(stage->read->type);
  return (int)poly_alignment(first, int_min(shared_width(stage), aligned));
}

// A row's gains and biases are not aligned as its own elements are. Narrow loads of them, each
// spread over several lines, would keep the cache busier than the memory.
static bool can_shift(const RowStage *stage, const Poly *offset) {
  const RowTile *tile = stage->tile;
  const Tensor *tensor = stage->read->read.tensor;
  const Poly *first = at_element(tile, offset, build_int(tile->b, 0));
  return poly_sub(offset, first) == tile->vector_slot && tensor->is_dense && tensor->array &&
         tensor->array->role == ARRAY_INPUT && type_bytes(tensor->type) < LEAST_ASYNC &&
         tensor_alignment(tensor) >= MOST_ASYNC &&
         shared_width(stage) * type_bytes(tensor->type) == MOST_ASYNC;
}

typedef enum { SHARED_TO_REGISTERS, GLOBAL_TO_REGISTERS, GLOBAL_TO_SHARED } Route;

// Opens the loops over a step's chunks, and the guard that skips those that do not exist.
static Chunk open_chunks(const RowStage *stage, RowStep step, Route route) {
  const RowTile *tile = stage->tile;
  Builder *b = tile->b;
  const Poly *offset = global_offset(stage, step);
  Chunk chunk = {.width = shared_width(stage)};
  if (route != SHARED_TO_REGISTERS && global_width(stage, offset) < chunk.width) {
    chunk.is_shifted = route == GLOBAL_TO_REGISTERS && can_shift(stage, offset);
    if (!chunk.is_shifted) chunk.width = global_width(stage, offset);
  }
  const Poly *slot = build_slot(b, "chunk", build_int(b, vector_extent(tile) / chunk.width));
  chunk.first = poly_mul_int(slot, chunk.width);
  slots_open(b, stage->outer_slots);
  build_for_slot(b, slot);
  const Value *has_row =
      value_less(b, at_element(tile, tile->row, chunk.first), tile->space->row.extent);
  Limit limit = middle_limit(step.middle, at_element(tile, step.column, chunk.first));
  build_if(b, value_and(b, has_row, value_less(b, limit.coordinate, limit.end)));

  PolyList indices = shared_indices(builder_arena(b), step.number, stage->outer_slots,
                                    build_thread_index(b, 0), chunk.first);
  if (stage->shared) chunk.shared = value_element(b, stage->shared, indices);
  chunk.global = value_element(b, scope_memory(tile->scope, stage->read->read.tensor),
                               POLYS(at_element(tile, offset, chunk.first)));
  return chunk;
}

static void close_chunks(const RowStage *stage) {
  build_end(stage->tile->b);
  build_end(stage->tile->b);
  slots_close(stage->tile->b, stage->outer_slots);
}

// ---- Filling and reading ----

void row_stage_fill(const RowStage *stage, RowStep step) {
  Builder *b = stage->tile->b;
  Chunk chunk = open_chunks(stage, step, GLOBAL_TO_SHARED);
  int bytes = chunk.width * type_bytes(stage->read->type);
  if (bytes < LEAST_ASYNC)
    build_copy(b, chunk.shared, chunk.global, chunk.width);
  else
    build_call(b, "hd_copy_async", POLYS(build_int(b, bytes)),
               VALUES(value_address(b, chunk.shared), value_address(b, chunk.global),
                      value_int(b, TYPE_BOOL, true)));
  close_chunks(stage);
}

void row_stage_wait(Builder *b) {
  build_call(b, "hd_commit_copies", NO_POLYS, NO_VALUES);
  build_call(b, "hd_wait_copies", POLYS(build_int(b, 0)), NO_VALUES);
}

static const Value *register_at(const RowStage *stage, const Value *element, const Poly *along) {
  Builder *b = stage->tile->b;
  PolyList indices = {0};
  for (int i = 0; i < element->element.indices.count; i++)
    LIST_PUSH(builder_arena(b), &indices,
              at_element(stage->tile, element->element.indices.items[i], along));
  return value_element(b, element->element.memory, indices);
}

// The last chunks of the tensor are read by single elements, so as not to reach beyond it.
static void read_shifted(const RowStage *stage, Chunk chunk, const Value *element) {
  Builder *b = stage->tile->b;
  const Poly *offset = chunk.global->element.indices.items[0];
  const Poly *elements = tensor_elements(offset->algebra, stage->read->read.tensor);
  element->element.memory->alignment = MOST_ASYNC;
  build_if(b, value_less(b, poly_add_int(offset, 2 * chunk.width - 1), elements));
  build_call(b, "hd_copy_shifted", NO_POLYS,
             VALUES(value_address(b, register_at(stage, element, chunk.first)),
                    value_address(b, chunk.global)));
  build_else(b);
  const Poly *slot = build_slot(b, "e", build_int(b, chunk.width));
  build_for_slot(b, slot);
  build_store(b, register_at(stage, element, poly_add(chunk.first, slot)),
              value_element(b, chunk.global->element.memory, POLYS(poly_add(offset, slot))));
  build_end(b);
  build_end(b);
}

static void read_chunks(const RowStage *stage, RowStep step, const Value *element, Route route) {
  Chunk chunk = open_chunks(stage, step, route);
  if (chunk.is_shifted)
    read_shifted(stage, chunk, element);
  else
    build_copy(stage->tile->b, register_at(stage, element, chunk.first),
               route == SHARED_TO_REGISTERS ? chunk.shared : chunk.global, chunk.width);
  close_chunks(stage);
}

static const Value *declare_registers(const RowStage *stage) {
  Builder *b = stage->tile->b;
  PolyList slots = stage->outer_slots;
  LIST_DETACH(&slots);
  if (vector_extent(stage->tile) > 1) LIST_PUSH(builder_arena(b), &slots, stage->tile->vector_slot);
  const char *name = tensor_register_name(builder_arena(b), stage->read->read.tensor);
  return slots_declare(b, name, stage->read->type, slots, NULL);
}

void row_stage_bind(const RowStage *stage, RowStep step, Scope *scope) {
  Builder *b = stage->tile->b;
  const Value *element = declare_registers(stage);
  build_if(b, value_less(b, step.number, build_int(b, stage->steps)));
  if (stage->shared) read_chunks(stage, step, element, SHARED_TO_REGISTERS);
  build_else(b);
  read_chunks(stage, step, element, GLOBAL_TO_REGISTERS);
  build_end(b);
  scope_bind_value(scope, stage->read, element);
}

void row_load_points(const RowTile *tile, TermList terms, RowStep step, Scope *scope) {
  TermList reads = row_space_reads(tile->space, terms);
  for (int i = 0; i < reads.count; i++) {
    if (scope_has(scope, reads.items[i])) continue;
    RowStage stage = row_stage_create(tile, reads.items[i], 0);
    row_stage_bind(&stage, step, scope);
  }
}
