// Filling the halo of a thread's window from the threads around it. At the rim of the tile there is
// no such thread, and the halo gets any value.
#include "base/integer.h"
#include "codegen/skeleton/stencil/parts.h"

// The offset of line `number` of a halo, which skips the thread's own `points`.
static int halo_line(Offsets halo, int points, int number) {
  return halo.low + number + (number < -halo.low ? 0 : points);
}

// ---- Rows, through shared memory ----

// Each warp has an inbox, with a place for each row of its halo.
static void move_row(const Tile *tile, const Stage *stage, int number, bool is_sending) {
  Builder *b = tile->b;
  const StencilShape *shape = &tile->stencil->shape;
  Memory *shared = tile_memory(tile, stage)->shared;
  int rows = shape->points[ROLE_ROWS], warps = shape->threads[ROLE_ROWS];
  int row = halo_line(stage->halo[ROLE_ROWS], rows, number),
      vector = (int)poly_interval(shared->dims[5]).high;
  const Poly *warp = tile->warp;
  if (is_sending) {
    warp = poly_mod_int(poly_add_int(warp, int_floor_mod(-int_floor_div(row, rows), warps)), warps);
    row = (int)int_floor_mod(row, rows);
  }
  const Poly *piece = tile_for(tile, "piece", 0, shape->points[ROLE_LANES] / vector, 1);
  Memory *run = build_registers(b, "run", shared->type, POLYS(build_int(b, vector)), NULL);
  const Value *first = value_element(b, run, POLYS(build_int(b, 0)));
  const Value *inbox = value_element(b, shared,
                                     POLYS(poly_mod_int(tile->turn, 2), warp, build_int(b, number),
                                           piece, tile->lane, build_int(b, 0)));
  if (!is_sending) build_copy(b, first, inbox, vector);
  const Poly *within = tile_for(tile, "e", 0, vector, 1);
  Cell cell = {{build_int(b, stage->rows_age), build_int(b, row),
                poly_add(poly_mul_int(piece, vector), within)}};
  const Value *held = tile_element(tile, stage, cell),
              *moved = value_element(b, run, POLYS(within));
  build_copy(b, is_sending ? moved : held, is_sending ? held : moved, 1);
  build_end(b);
  if (is_sending) build_copy(b, inbox, first, vector);
  build_end(b);
}

void tile_publish(const Tile *tile, const Stage *stage) {
  for (int n = 0; n < offsets_width(stage->halo[ROLE_ROWS]); n++) move_row(tile, stage, n, true);
}

// ---- Columns, by shuffles ----

static void shuffle_columns(const Tile *tile, const Stage *stage, int age, int first_row,
                            int rows) {
  Builder *b = tile->b;
  int columns = tile->stencil->shape.points[ROLE_LANES];
  if (age == NEVER || !rows) return;
  const Poly *row = tile_for(tile, "row", first_row, rows, 1);
  for (int n = 0; n < offsets_width(stage->halo[ROLE_LANES]); n++) {
    int column = halo_line(stage->halo[ROLE_LANES], columns, n);
    Cell to = {{build_int(b, age), row, build_int(b, column)}}, from = to;
    from.at[ROLE_LANES] = build_int(b, int_floor_mod(column, columns));
    const Value *own = tile_element(tile, stage, from);
    const Value *call =
        value_call(b, own->type, "hd_lane_beside",
                   POLYS(build_int(b, int_floor_div(column, columns))), VALUES(own));
    build_store(b, tile_element(tile, stage, to), build_call_result(b, "beside", call));
  }
  build_end(b);
}

// ---- Clamped edges ----

// Of the window's lines along one role: the first, and how many.
typedef struct {
  int first, count;
} Lines;

static Lines window_lines(const Tile *tile, const Stage *stage, Role role) {
  if (role == ROLE_PLANES) return (Lines){stage->youngest, 1};
  return (Lines){stage->halo[role].low,
                 tile->stencil->shape.points[role] + offsets_width(stage->halo[role])};
}

static const Poly *line_position(const Tile *tile, const Stage *stage, Role role,
                                 const Poly *line) {
  return tile_position(tile, stage, (Cell){{line, line, line}}, tile->stencil->shape.axes[role]);
}

// If the line lies outside the field, it takes the values of the one `step` further along.
static void copy_line_if(const Tile *tile, const Stage *stage, Role role, const Poly *line,
                         int step, const Value *is_outside) {
  Cell to;
  for (Role other = 0; other < ROLE_COUNT; other++) {
    Lines lines = window_lines(tile, stage, other);
    to.at[other] = other == role ? line : tile_for(tile, "cell", lines.first, lines.count, 1);
  }
  Cell from = to;
  from.at[role] = poly_add_int(line, step);
  const Value *element = tile_element(tile, stage, to);
  build_store(tile->b, element,
              value_select(tile->b, is_outside, tile_element(tile, stage, from), element));
  tile_close_cells(tile);
}

// Lines are copied outwards from each edge. Ages run against positions, and the newest plane is the
// only one that can have just passed the end.
static void extend_edges(const Tile *tile, const Stage *stage, Role role) {
  Builder *b = tile->b;
  const Field *field = tile_field(tile, stage);
  int axis = tile->stencil->shape.axes[role], outwards = role == ROLE_PLANES ? -1 : 1;
  const Poly *start = build_int(b, field->shift[axis]);
  const Poly *last =
      poly_add_int(poly_add(start, field_extent(tile->stencil->chain, field, axis)), -1);
  Lines lines = window_lines(tile, stage, role);
  int lowest = lines.first, highest = lines.first + lines.count - 1;
  if (role == ROLE_PLANES) lowest = stage->oldest;
  int count = (highest - lowest) * outwards;
  if (!count) return;
  const Value *is_before =
      value_less(b, line_position(tile, stage, role, build_int(b, lowest)), start);
  const Value *is_beyond =
      value_less(b, last, line_position(tile, stage, role, build_int(b, highest)));
  build_if(b, value_binary(b, OP_OR, is_before, is_beyond));
  const Poly *line = tile_for(tile, "line", highest - outwards, count, -outwards);
  copy_line_if(tile, stage, role, line, outwards,
               value_less(b, line_position(tile, stage, role, line), start));
  build_end(b);
  line = role == ROLE_PLANES ? tile_for(tile, "line", highest, 1, 1)
                             : tile_for(tile, "line", lowest + 1, count, 1);
  copy_line_if(tile, stage, role, line, -outwards,
               value_less(b, last, line_position(tile, stage, role, line)));
  build_end(b);
  build_end(b);
}

void tile_exchange(const Tile *tile, const Stage *stage) {
  Offsets above = stage->halo[ROLE_ROWS];
  int rows = tile->stencil->shape.points[ROLE_ROWS];
  for (int n = 0; n < offsets_width(above); n++) move_row(tile, stage, n, false);
  shuffle_columns(tile, stage, stage->columns_age, 0, rows);
  shuffle_columns(tile, stage, stage->corners_age, above.low, -above.low);
  shuffle_columns(tile, stage, stage->corners_age, rows, above.high);
  for (int role = ROLE_COUNT - 1; role >= 0; role--)
    if (stage->clamps[role]) extend_edges(tile, stage, role);
}
