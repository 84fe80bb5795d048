// Computing a stage's newest plane.
#include "codegen/skeleton/stencil/parts.h"
#include "plan/analysis/edge.h"

// ---- Tables ----

static void fill_table(Tile *tile, const Task *task) {
  Builder *b = tile->b;
  const Tensor *tensor = task_target(task);
  const Poly *count = build_int(b, poly_interval(tensor_elements(builder_algebra(b), tensor)).high);
  Memory *table = build_registers(b, tensor_register_name(builder_arena(b), tensor), tensor->type,
                                  POLYS(count), NULL);
  table_put_pointer(&tile->tables, tensor, table);
  Scope *scope = scope_child(tile->scope);
  TermList accesses = task_accesses(task);
  for (int i = 0; i < accesses.count; i++) {
    Memory *memory = table_get_pointer(&tile->tables, accesses.items[i]->read.tensor);
    if (memory)
      scope_bind_place(scope, accesses.items[i], memory, POLYS(access_offset(accesses.items[i])));
  }
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    scope_bind_index(scope, axis.symbol,
                     tile_for(tile, axis.symbol->name, 0, (int)poly_interval(axis.extent).high, 1));
  }
  lower_effect(scope, task->effect);
  for (int i = 0; i < task->axes.count; i++) build_end(b);
}

void tile_fill_tables(Tile *tile) {
  const Chain *chain = tile->stencil->chain;
  tile->tables = (Table){.arena = builder_arena(tile->b)};
  for (int i = 0; i < chain->tables; i++) fill_table(tile, chain->tasks.items[i]);
}

// ---- Values ----

static const Poly *step_counter(const Tile *tile, const Stage *stage) {
  return poly_add_int(scope_poly(tile->scope, tile->stencil->first_step), stage->step);
}

static void bind_tap(const Tile *tile, Scope *scope, const Stage *stage, int number, Cell cell) {
  const Tap *tap = &stage->update->taps.items[number];
  const Stage *source = &tile->stencil->stages.items[stage->sources[number]];
  cell.at[ROLE_PLANES] = build_int(tile->b, stage->lag - source->lag);
  for (Role role = 0; role < ROLE_COUNT; role++) {
    int axis = tile->stencil->shape.axes[role];
    if (axis != NO_AXIS)
      cell.at[role] =
          (role == ROLE_PLANES ? poly_sub : poly_add)(cell.at[role], tap->offsets[axis]);
  }
  const Value *element = tile_element(tile, source, cell);
  scope_bind_copy(scope, tap->read, element->element.memory, element->element.indices);
}

// Points outside the update's box make the read too, so it is kept inside its array.
static void bind_lookup(const Tile *tile, Scope *scope, const Term *read) {
  const Tensor *tensor = read->read.tensor;
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < tensor->rank; d++)
    subscripts[d] =
        edge_apply(EDGE_CLAMP, scope_poly(scope, read->read.subscripts[d]), tensor->dims[d]);
  Memory *table = table_get_pointer(&tile->tables, tensor);
  scope_bind_copy(scope, read, table ? table : scope_memory(scope, tensor),
                  POLYS(tensor_offset(scope_plan(scope)->algebra, tensor, subscripts)));
}

static Scope *scope_at(const Tile *tile, const Stage *stage, Cell cell) {
  const Chain *chain = tile->stencil->chain;
  const Update *update = stage->update;
  Scope *scope = scope_child(tile->scope);
  if (chain->loop) scope_bind_index(scope, chain->loop->counter, step_counter(tile, stage));
  for (int a = 0; a < chain->rank; a++)
    if (update->indices[a])
      scope_bind_index(scope, update->indices[a],
                       poly_sub(tile_wrapped(tile, stage, cell, a), update->box[a].start));
  for (int i = 0; i < update->taps.count; i++) bind_tap(tile, scope, stage, i, cell);
  for (int i = 0; i < update->lookups.count; i++)
    bind_lookup(tile, scope, update->lookups.items[i]);
  return scope;
}

// ---- Boxes ----

// An end of the box that is the field's own needs no test.
static const Value *is_within_box(const Tile *tile, const Stage *stage, Cell cell, int axis) {
  Builder *b = tile->b;
  const Field *field = tile_field(tile, stage);
  const Value *is_within = value_int(b, TYPE_BOOL, true);
  if (!stage->update->keeps_rest) return is_within;
  Side side = stage->update->box[axis];
  const Poly *position = tile_wrapped(tile, stage, cell, axis);
  if (!poly_equals_int(side.start, field->shift[axis]))
    is_within = value_less(b, poly_add_int(side.start, -1), position);
  if (side.end != poly_add_int(field_extent(tile->stencil->chain, field, axis), field->shift[axis]))
    is_within = value_and(b, is_within, value_less(b, position, side.end));
  return is_within;
}

// The tests that change as the block walks come last, so that the others can be made once.
static const Value *update_applies(const Tile *tile, const Stage *stage, Cell cell) {
  Builder *b = tile->b;
  const Chain *chain = tile->stencil->chain;
  const Value *applies = value_int(b, TYPE_BOOL, true);
  if (field_is_carried(tile_field(tile, stage)))
    applies = value_less(b, poly_add_int(chain->loop->start, -1), step_counter(tile, stage));
  for (int a = chain->rank - 1; a >= 0; a--)
    applies = value_and(b, applies, is_within_box(tile, stage, cell, a));
  return applies;
}

// ---- Stages ----

void tile_compute(const Tile *tile, const Stage *stage) {
  Builder *b = tile->b;
  Cell cell = tile_open_cells(tile, 0, 1);
  const Value *element = tile_element(tile, stage, cell);
  const Value *value =
      value_cast(b, lower_term(scope_at(tile, stage, cell), stage->update->value), element->type);
  if (stage->earlier != NO_STAGE) {
    const Stage *earlier = &tile->stencil->stages.items[stage->earlier];
    Cell same = cell;
    same.at[ROLE_PLANES] = build_int(b, stage->lag - earlier->lag);
    value = value_select(b, update_applies(tile, stage, cell), build_let(b, "updated", value),
                         tile_element(tile, earlier, same));
  }
  build_store(b, element, value);
  tile_close_cells(tile);
}
