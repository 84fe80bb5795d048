// Turns a group's layout into coordinates. Slots are made once, so that every patch of the kernel
// walks the same ones, and a thread's accumulators can be indexed by them.
#include "codegen/tile/row_tile.h"

#include <assert.h>

const Poly *row_tile_count(const Plan *plan, const Group *group) {
  const TiledAxis *row = tiling_row(&group->tiling);
  return row ? poly_ceil_div_int(row->extent, row->block) : poly_int(plan->algebra, 1);
}

const char *row_tile_describe(const Plan *plan, const Group *group) {
  const TiledAxis *row = tiling_row(&group->tiling), *column = tiling_column(&group->tiling);
  Text text = {.arena = plan->arena};
  text_add(&text, "A block takes ");
  if (row) text_printf(&text, "%d of %s and ", row->block, row->symbol->name);
  text_printf(&text, "%d of %s at a time; a thread takes ", column->block, column->symbol->name);
  if (row) text_printf(&text, "%d by ", row->thread);
  text_printf(&text, "%d of them.", column->thread);
  return text_string(&text);
}

// A slot within a run is named for an element, and one that counts runs for a vector.
static const Poly *add_slot(RowTile *tile, const TiledAxis *axis, Digit digit) {
  Builder *b = tile->b;
  bool is_run = digit.stride == 1;
  const char *name =
      text_format(builder_arena(b), "%s%s", is_run ? "e" : "v", axis->is_reduced ? "" : "_row");
  const Poly *slot = build_slot(b, name, build_int(b, digit.extent));
  LIST_PUSH(builder_arena(b), &tile->slots, slot);
  LIST_PUSH(builder_arena(b), axis->is_reduced ? &tile->column_slots : &tile->row_slots, slot);
  if (axis->is_reduced && is_run) tile->run_slot = slot;
  if (axis->is_reduced == tile->space->is_lengthwise && is_run) tile->vector_slot = slot;
  return poly_mul_int(slot, digit.stride);
}

static void bind_row(RowTile *tile, const Poly *number) {
  const Symbol *row = tile->space->row.symbol;
  const Poly *first = poly_add(poly_mul(number, tile->rows), tile->thread_row);
  tile->row = poly_add(build_index(tile->b, row->name, first), tile->slot_row);
  scope_bind_index(tile->scope, row, tile->row);
}

RowTile row_tile_create(Scope *parent, const Group *group, const RowSpace *space, int vector,
                        const Poly *number) {
  Builder *b = scope_builder(parent);
  const Tiling *tiling = &group->tiling;
  const Layout *layout = &group->layout;
  const TiledAxis *row = tiling_row(tiling), *column = tiling_column(tiling);
  const Poly *zero = build_int(b, 0), *thread = build_thread_index(b, 0);
  assert(column);
  RowTile tile = {b,           scope_child(parent), space,           vector,
                  .row = zero, .slot_column = zero, .run_slot = zero};

  tile.vector_slot = tile.slot_row = zero;
  tile.run = space->is_lengthwise || !row ? column->run : row->run;

  int axis = (int)(column - tiling->items);
  tile.step = tiling_constant(b, "BLOCK", column->symbol, column->block);
  tile.thread_column = layout_offset(&layout->thread, axis, thread);
  if (row) {
    tile.rows = tiling_constant(b, "BLOCK", row->symbol, row->block);
    tile.thread_row = layout_offset(&layout->thread, 1 - axis, thread);
  }
  for (int i = layout->slot.count - 1; i >= 0; i--) {
    Digit digit = layout->slot.items[i];
    const Poly **sum = digit.axis == axis ? &tile.slot_column : &tile.slot_row;
    *sum = poly_add(*sum, add_slot(&tile, &tiling->items[digit.axis], digit));
  }
  if (row) bind_row(&tile, number);
  tile.team = team_create(b, layout, axis, thread, tile.row_slots);
  return tile;
}

RowTile row_tile_at(const RowTile *tile, const Poly *number) {
  RowTile moved = *tile;
  moved.scope = scope_child(tile->scope);
  bind_row(&moved, number);
  return moved;
}

RowTile row_tile_at_row(const RowTile *tile, const Poly *row) {
  RowTile moved = *tile;
  moved.scope = scope_child(tile->scope);
  moved.row = row;
  scope_bind_index(moved.scope, tile->space->row.symbol, row);
  return moved;
}

Patch row_tile_columns(const RowTile *tile, const Poly *column) {
  Patch patch = patch_create(tile->scope, tile->vector);
  patch.slots = tile->column_slots;
  LIST_DETACH(&patch.slots);
  patch_bind(&patch, tile->space->column.symbol, column, range_extent(tile->space->column));
  return patch;
}

static Patch patch_over(const RowTile *tile, PolyList slots) {
  Patch patch = patch_create(tile->scope, tile->vector);
  for (int i = 0; i < slots.count; i++)
    LIST_PUSH(builder_arena(tile->b), &patch.slots, slots.items[i]);
  const Axis *row = &tile->space->row;
  if (row->symbol) patch_bind(&patch, row->symbol, tile->row, row->extent);
  return patch;
}

Patch row_tile_rows(const RowTile *tile) { return patch_over(tile, tile->row_slots); }

Limit middle_limit(Middle middle, const Poly *column) {
  return (Limit){poly_sub(column, middle.first), poly_sub(middle.last, middle.first)};
}

Patch row_tile_points(const RowTile *tile, const Poly *column, Middle middle) {
  Patch patch = patch_over(tile, tile->slots);
  patch_bind(&patch, tile->space->column.symbol, column, NULL);
  LIST_PUSH(builder_arena(tile->b), &patch.limits, middle_limit(middle, column));
  return patch;
}

const Value *row_tile_exists(const RowTile *tile) {
  return value_less(tile->b, tile->row, tile->space->row.extent);
}

// `first` is written as an aligned offset less the row's, so the algebra sees what it aligns.
Middle row_tile_middle(const RowTile *tile, const Poly *start, const Poly *end, int elements) {
  Builder *b = tile->b;
  const Poly *row = scope_poly(tile->scope, row_space_offset(tile->space, tile->space->main_read));
  const Poly *aligned = poly_mul_int(poly_ceil_div_int(poly_add(row, start), elements), elements);
  const Poly *first = build_ranged_index(b, "middle", poly_sub(aligned, row), start,
                                         poly_add_int(start, elements - 1));
  const Poly *length = poly_max(poly_sub(end, first), build_int(b, 0));
  length = build_index(b, "length", poly_mul_int(poly_div_int(length, tile->run), tile->run));
  return (Middle){first, poly_add(first, length)};
}

void row_tile_prefetch(const RowTile *tile, TermList reads, const Poly *row, const Poly *first,
                       const Poly *count) {
  Builder *b = tile->b;
  const RowSpace *space = tile->space;
  const Poly *end = range_extent(space->column);
  build_if(b, value_less(b, team_member(&tile->team), build_int(b, 1)));
  slots_open(b, tile->row_slots);
  build_if(b, value_and(b, value_less(b, row, space->row.extent), value_less(b, first, end)));
  for (int i = 0; i < reads.count; i++) {
    const Poly *offset = poly_add(row_space_offset(space, reads.items[i]), first);
    if (space->row.symbol) offset = poly_replace(offset, space->row.symbol, row);
    Memory *memory = scope_memory(tile->scope, reads.items[i]->read.tensor);
    build_call(b, "hd_prefetch", NO_POLYS,
               VALUES(value_address(b, value_element(b, memory, POLYS(offset))),
                      value_index(b, poly_min(count, poly_sub(end, first)))));
  }
  build_end(b);
  slots_close(b, tile->row_slots);
  build_end(b);
}
