// Moving a stage's planes between memory and registers.
#include "base/integer.h"
#include "codegen/skeleton/stencil/parts.h"

static int vector_of(const Tile *tile, const Stage *stage) {
  int vector = (int)int_min(tile->stencil->transfers[stage->field].vector,
                            tile->stencil->shape.points[ROLE_LANES]);
  return vector * type_bytes(tile_field(tile, stage)->tensor->type) < NARROWEST_ACCESS ? 1 : vector;
}

static const Poly *extent_of(const Tile *tile, const Stage *stage, int axis) {
  return field_extent(tile->stencil->chain, tile_field(tile, stage), axis);
}

// The first launch of a pair stores to the twin, and the second loads from it.
static const Value *global_element(const Tile *tile, const Stage *stage, const Poly **positions) {
  const Field *field = tile_field(tile, stage);
  const Tensor *twin = tile->stencil->transfers[stage->field].twin;
  bool uses_twin = twin && tile->stencil->is_second == !stage->update;
  const Poly *subscripts[MAX_RANK];
  int channels = field->tensor->rank - tile->stencil->chain->rank;
  for (int d = 0; d < field->tensor->rank; d++)
    subscripts[d] = d < channels ? field->channel[d] : positions[d - channels];
  const Value *element = scope_element(tile->scope, uses_twin ? twin : field->tensor, subscripts);
  // Otherwise the CUDA compiler moves a round's loads past its barriers, to where they are awaited.
  const StencilShape *shape = &tile->stencil->shape;
  element->element.memory->may_alias = shape->prefetch && shape->axes[ROLE_ROWS] != NO_AXIS;
  return element;
}

// No right result depends on a cell outside the array, so it takes the nearest one inside.
void tile_fetch(const Tile *tile, const Stage *stage, int turns) {
  Builder *b = tile->b;
  const Chain *chain = tile->stencil->chain;
  const Tensor *tensor = tile_field(tile, stage)->tensor;
  const Value *has_elements = value_int(b, TYPE_BOOL, true);
  for (int d = 0; d < tensor->rank; d++) {
    const Poly *least =
        d < tensor->rank - chain->rank ? tile_field(tile, stage)->channel[d] : build_int(b, 0);
    has_elements =
        value_and(b, has_elements, value_between(b, least, build_int(b, 0), tensor->dims[d]));
  }
  build_if(b, has_elements);
  int vector = vector_of(tile, stage);
  Cell cell = tile_open_cells(tile, -turns, vector);
  const Poly *positions[MOST_GRID_AXES] = {NULL};
  for (int a = 0; a < chain->rank; a++) {
    const Poly *last = poly_add_int(extent_of(tile, stage, a), a == chain->rank - 1 ? -vector : -1);
    const Poly *inside =
        poly_min(poly_max(tile_wrapped(tile, stage, cell, a), build_int(b, 0)), last);
    positions[a] =
        build_ranged_index(b, chain->axes[a].symbol->name, inside, build_int(b, 0), last);
  }
  build_copy(b,
             value_element(b, tile_memory(tile, stage)->ahead,
                           POLYS(tile->slot, cell.at[ROLE_ROWS], cell.at[ROLE_LANES])),
             global_element(tile, stage, positions), vector);
  tile_close_cells(tile);
  build_end(b);
}

void tile_receive(const Tile *tile, const Stage *stage) {
  Cell cell = tile_open_cells(tile, 0, 1);
  const Value *fetched = value_element(tile->b, tile_memory(tile, stage)->ahead,
                                       POLYS(tile->slot, cell.at[ROLE_ROWS], cell.at[ROLE_LANES]));
  build_copy(tile->b, tile_element(tile, stage, cell), fetched, 1);
  tile_close_cells(tile);
}

static const Value *is_stored_here(const Tile *tile, const Stage *stage, const Poly *position,
                                   int axis) {
  Builder *b = tile->b;
  const Side *box = tile_field(tile, stage)->stored;
  int core = stencil_core_along(tile->stencil, axis);
  const Value *is_owned =
      value_between(b, position, tile->cores[axis], poly_add_int(tile->cores[axis], core));
  return value_and(b, is_owned,
                   box ? value_between(b, position, box[axis].start, box[axis].end)
                       : value_less(b, position, extent_of(tile, stage, axis)));
}

void tile_store(const Tile *tile, const Stage *stage) {
  Builder *b = tile->b;
  int vector = vector_of(tile, stage);
  Cell cell = tile_open_cells(tile, 0, vector), each = cell;
  const Poly *positions[MOST_GRID_AXES] = {NULL};
  const Value *is_stored = NULL;
  for (int a = 0; a < tile->stencil->chain->rank; a++) {
    positions[a] = tile_position(tile, stage, cell, a);
    is_stored = value_and(b, is_stored, is_stored_here(tile, stage, positions[a], a));
  }
  Memory *run = build_registers(b, "run", tile_field(tile, stage)->tensor->type,
                                POLYS(build_int(b, vector)), NULL);
  const Poly *within = tile_for(tile, "e", 0, vector, 1);
  each.at[ROLE_LANES] = poly_add(cell.at[ROLE_LANES], within);
  build_copy(b, value_element(b, run, POLYS(within)), tile_element(tile, stage, each), 1);
  build_end(b);
  build_if(b, is_stored);
  build_copy(b, global_element(tile, stage, positions),
             value_element(b, run, POLYS(build_int(b, 0))), vector);
  build_end(b);
  tile_close_cells(tile);
}
