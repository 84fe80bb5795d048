// Copies operands' tiles into shared memory. The tile's runs are numbered in the order that the
// array has them and dealt out to the threads, so any block can copy any tile, coalesced.
//
// Past the edge of a free axis a tile may hold anything, since those results are never stored. Past
// the end of a padded step it holds zeros, put there after the prologue.
#include "codegen/skeleton/contract/staging.h"

#include "base/integer.h"
#include "plan/analysis/fields.h"

enum { NARROWEST_COPY = 4, WIDEST_COPY = 16 };

const char *operand_name(Arena *arena, const Operand *operand, const char *suffix) {
  return text_format(arena, "%s_%s", operand->name ? operand->name : "operand", suffix);
}

static Memory *declare_tile(const Tile *tile, const Operand *operand) {
  Builder *b = tile->b;
  Arena *arena = builder_arena(b);
  PolyList dims = {0};
  if (tile->plan->stages > 1)
    LIST_PUSH(arena, &dims, build_constant(b, "STAGES", tile->plan->stages));
  LIST_PUSH(arena, &dims, tile_points(tile, &operand->down));
  LIST_PUSH(
      arena, &dims,
      poly_add_int(poly_div_int(tile_points(tile, &operand->across), operand_tile_packing(operand)),
                   operand->pad));
  return build_shared(b, operand_name(arena, operand, "tile"), operand_tile_type(operand), dims,
                      WIDEST_COPY);
}

// Where run `number` starts along the axis at `place` in the copy's order.
static const Poly *run_offset(const Tile *tile, const Operand *operand, int place,
                              const Poly *number) {
  for (int turn = 0;; turn++) {
    int i = (turn + operand->is_gathered) % operand->copy_order.count;
    int run = i == 0 ? operand->run : 1;
    int runs = tile->tiling->items[operand->copy_order.items[i]].block / run;
    if (i == place) return poly_mul_int(poly_mod_int(number, runs), run);
    number = poly_div_int(number, runs);
  }
}

static void add_slots(Builder *b, Stage *stage, int64_t pieces, int packing) {
  stage->piece = build_slot(b, "piece", build_int(b, pieces));
  stage->element = build_slot(b, "lane", build_int(b, stage->run / packing));
  stage->field = build_slot(b, "field", build_int(b, packing));
  stage->lane = poly_add(poly_mul_int(stage->element, packing), stage->field);
}

Stage stage_create(const Tile *tile, const Operand *operand) {
  Builder *b = tile->b;
  int threads = tile->plan->threads;
  Stage stage = {.operand = operand,
                 .memory = declare_tile(tile, operand),
                 .offsets = tile_zero_offsets(tile),
                 .runs = axis_numbers_points(tile->tiling, &operand->copy_order) / operand->run,
                 .run = operand->run};
  int64_t pieces = int_ceil_div(stage.runs, threads);
  add_slots(b, &stage, pieces, operand->packing);
  stage.number = poly_add(poly_mul_int(stage.piece, threads), tile->thread);
  for (int i = 0; i < operand->copy_order.count; i++) {
    int axis = operand->copy_order.items[i];
    const Poly *first = run_offset(tile, operand, i, tile->thread);
    const Poly *offset = run_offset(tile, operand, i, stage.number),
               *rest = poly_sub(offset, first);
    const char *name = operand_name(builder_arena(b), operand, tile_name(tile, "%s", axis));
    bool is_regular = !poly_uses(rest, poly_as_symbol(tile->thread));
    stage.offsets[axis] = is_regular ? poly_add(build_index(b, name, first), rest) : offset;
  }
  if (operand->is_carried)
    stage.carried =
        build_registers(b, operand_name(builder_arena(b), operand, "ahead"), operand->type,
                        POLYS(build_int(b, pieces), build_int(b, stage.run)), NULL);
  return stage;
}

SharedTile stage_tile(const Tile *tile, const Stage *stage, const Poly *buffer) {
  const Operand *operand = stage->operand;
  return (SharedTile){operand->name ? operand->name : "operand", stage->memory,
                      tile->plan->stages > 1 ? buffer : NULL, .swizzle = operand->swizzle,
                      .swizzled_parts = operand->swizzled_parts};
}

const Value *stage_element(const Tile *tile, const Stage *stage, const Poly *buffer,
                           const Poly *line, const Poly *column) {
  SharedTile shared = stage_tile(tile, stage, buffer);
  return shared_tile_element(tile->b, &shared, line,
                             poly_div_int(column, operand_tile_packing(stage->operand)));
}

int stage_access_width(const Tile *tile, const Stage *stage, int run) {
  const Operand *operand = stage->operand;
  int bytes = type_bytes(operand->type);
  int pitch = axis_numbers_points(tile->tiling, &operand->across) + operand->pad;
  int width = (int)int_gcd(int_gcd(run, pitch), WIDEST_COPY / bytes);
  return width * bytes >= NARROWEST_COPY ? width : 1;
}

// The element `lane` points into the thread's current run.
static const Value *run_element(const Tile *tile, const Stage *stage, const Poly *buffer,
                                const Poly *lane) {
  const Operand *operand = stage->operand;
  if (stage->memory->space == SPACE_REGISTER)
    return value_element(tile->b, stage->memory, POLYS(stage->piece, lane));
  const Poly **offsets = tile_zero_offsets(tile);
  for (int i = 0; i < operand->copy_order.count; i++) {
    int axis = operand->copy_order.items[i];
    offsets[axis] = i == 0 ? poly_add(stage->offsets[axis], lane) : stage->offsets[axis];
  }
  return stage_element(tile, stage, buffer, tile_flatten(tile, &operand->down, offsets),
                       tile_flatten(tile, &operand->across, offsets));
}

static Spot spot_of(const Stage *stage, int place) {
  const Poly *offset = stage->offsets[stage->operand->copy_order.items[place]];
  return place == 0 ? (Spot){offset, stage->lane, stage->run} : spot_at(offset);
}

static void open_pieces(const Tile *tile, const Stage *stage) {
  build_for_slot(tile->b, stage->piece);
  build_if(tile->b, value_less(tile->b, stage->number, build_int(tile->b, stage->runs)));
}

// Closes the pieces, or the lanes.
static void close_both(const Tile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

// ---- Through registers ----

static void open_lanes(const Tile *tile, const Stage *stage) {
  build_for_slot(tile->b, stage->element);
  build_for_slot(tile->b, stage->field);
}

static const Value *carried_element(const Tile *step, const Stage *stage) {
  return value_element(step->b, stage->carried, POLYS(stage->piece, stage->lane));
}

Scope *stage_carried(const Tile *step, const Stage *stage) {
  Scope *scope = scope_child(step->scope);
  scope_bind_value(scope, stage->operand->term, carried_element(step, stage));
  return scope;
}

// `raw` is the operand's packed element, if the thread has that already.
static Scope *load_run(const Tile *step, const Stage *stage, const Value *raw) {
  const Operand *operand = stage->operand;
  Arena *arena = builder_arena(step->b);
  Patch patch = patch_create(step->scope, stage->run);
  LIST_PUSH(arena, &patch.slots, stage->piece);
  LIST_PUSH(arena, &patch.slots, stage->element);
  LIST_PUSH(arena, &patch.slots, stage->field);
  const Symbol *piece = poly_as_symbol(stage->piece);
  for (int i = 0; i < operand->copy_order.count; i++) {
    int axis = operand->copy_order.items[i];
    if (operand->is_gathered && i > 0 && !(piece && poly_uses(stage->offsets[axis], piece)))
      tile_bind_named(step, patch.scope, axis, stage->offsets[axis]);
    else
      tile_bind_clamped(step, patch.scope, axis, spot_of(stage, i));
  }
  if (raw) scope_bind_value(patch.scope, operand->packed_read, raw);
  patch_load(&patch, TERMS(operand->term));
  return patch.scope;
}

Scope *stage_load(const Tile *step, const Stage *stage) { return load_run(step, stage, NULL); }

void stage_carry(const Tile *step, const Stage *stage) {
  Scope *loaded = stage_load(step, stage);
  open_pieces(step, stage);
  open_lanes(step, stage);
  build_store(step->b, carried_element(step, stage),
              lower_term(scope_child(loaded), stage->operand->term));
  close_both(step);
  close_both(step);
}

static bool is_padded_along(const Tile *step, const Operand *operand, int axis) {
  bool is_filled =
      axis == step->plan->step_axis && (step->plan->unit != UNIT_SIMT || step->plan->pads_steps);
  for (int i = 0; i < operand->copy_order.count && operand->is_zero_filled; i++)
    is_filled |= operand->copy_order.items[i] == axis;
  return is_filled && tile_overhangs(step, axis);
}

static bool is_padded(const Tile *step, const Operand *operand) {
  for (int axis = 0; axis < step->tiling->count; axis++)
    if (is_padded_along(step, operand, axis)) return true;
  return false;
}

static const Value *staged_value(const Tile *step, const Stage *stage, Scope *loaded,
                                 const Term *term, Type type) {
  Builder *b = step->b;
  const Operand *operand = stage->operand;
  const Value *value = value_cast(b, lower_term(scope_child(loaded), term), type);
  for (int axis = 0; axis < step->tiling->count; axis++) {
    if (!is_padded_along(step, operand, axis)) continue;
    const Poly *point = poly_add(step->origins[axis], stage->offsets[axis]);
    if (operand->copy_order.items[0] == axis) point = poly_add(point, stage->lane);
    value = value_select(b, value_less(b, point, step->tiling->items[axis].extent), value,
                         value_int(b, type, 0));
  }
  return value;
}

// The registers that a run was loaded into, if they hold it just as it must be stored.
static const Value *loaded_run(const Tile *step, const Stage *stage, Scope *loaded, int width) {
  if (is_padded(step, stage->operand) || stage->operand->packing > 1) return NULL;
  const Value *value = scope_value(loaded, stage->operand->term);
  if (!value || value->kind != VALUE_ELEMENT || value->type != stage->operand->type) return NULL;
  const PolyList *indices = &value->element.indices;
  const Symbol *lane = poly_as_symbol(stage->lane);
  for (int i = 0; i < indices->count - 1; i++)
    if (poly_uses(indices->items[i], lane)) return NULL;
  bool is_run = indices->count && indices->items[indices->count - 1] == stage->lane &&
                poly_alignment(value->element.memory->dims[indices->count - 1], width) == width;
  return is_run ? value : NULL;
}

// The f32 that a 16-bit operand is rounded from, or null. A copy rounds two of those at once.
static const Term *before_rounding(const Operand *operand) {
  const Term *term = operand->term;
  if (!type_is_float(operand->type) || type_bytes(operand->type) != 2) return NULL;
  while (term->kind == TERM_CAST && term->type == TYPE_F32 &&
         term->operands.items[0]->type == operand->type)
    term = term->operands.items[0];
  if (term->kind == TERM_CAST && term->type == operand->type) term = term->operands.items[0];
  return term->type == TYPE_F32 && !operand->read ? term : NULL;
}

static const Value *computed_run(const Tile *step, const Stage *stage, Scope *loaded) {
  Builder *b = step->b;
  const Operand *operand = stage->operand;
  const Term *unrounded = before_rounding(operand);
  Type type = unrounded ? TYPE_F32 : operand->type;
  Memory *run = build_registers(b, operand_name(builder_arena(b), operand, "run"), type,
                                POLYS(build_int(b, stage->run)), NULL);
  const Value *element = value_element(b, run, POLYS(stage->lane));
  open_lanes(step, stage);
  build_store(b, element,
              staged_value(step, stage, loaded, unrounded ? unrounded : operand->term, type));
  close_both(step);
  return element;
}

static const Value *bits_of(Builder *b, const Value *element) {
  int bytes = type_bytes(element->type);
  return value_cast(b,
                    value_cast(b, element,
                               bytes == 1   ? TYPE_U8
                               : bytes == 2 ? TYPE_U16
                                            : TYPE_U32),
                    TYPE_U32);
}

// The elements of a packed run, side by side in words as they were loaded.
static Memory *join_words(const Tile *step, const Stage *stage, Scope *loaded, const Term *read) {
  Builder *b = step->b;
  int each = NARROWEST_COPY / type_bytes(read->type);
  int64_t count = int_ceil_div(stage->run / stage->operand->packing, each);
  Memory *words =
      build_registers(b, "words", TYPE_U32, POLYS(build_int(b, count)), value_int(b, TYPE_U32, 0));
  const Value *word = value_element(b, words, POLYS(poly_div_int(stage->element, each)));
  const Value *place = value_index(b, poly_mul_int(poly_mod_int(stage->element, each), 32 / each));
  open_lanes(step, stage);
  const Value *bits =
      value_binary(b, OP_SHIFT_LEFT, bits_of(b, lower_term(scope_child(loaded), read)),
                   value_cast(b, place, TYPE_U32));
  build_store(b, word, value_binary(b, OP_BIT_OR, word, bits));
  close_both(step);
  return words;
}

// With `is_staged`, they are zero where the tile must be.
static Memory *values_in_run(const Tile *step, const Stage *stage, Scope *loaded, const char *name,
                             const Term *term, bool is_staged) {
  Builder *b = step->b;
  Memory *values = build_registers(b, name, term->type, POLYS(build_int(b, stage->run)), NULL);
  open_lanes(step, stage);
  build_store(b, value_element(b, values, POLYS(stage->lane)),
              is_staged ? staged_value(step, stage, loaded, term, term->type)
                        : lower_term(scope_child(loaded), term));
  close_both(step);
  return values;
}

// Quantised weights are widened two at a time, by 16-bit arithmetic. Null for any other operand.
static const Value *unpacked_run(const Tile *step, const Stage *stage, Scope *loaded) {
  Builder *b = step->b;
  const Operand *operand = stage->operand;
  NarrowField narrow = term_as_narrow_field(operand->term, operand->type);
  if (!narrow.read || narrow.read != operand->packed_read) return NULL;
  const Term *scale = narrow.scale ? narrow.scale : term_int(operand->term->terms, TYPE_F32, 1);
  Memory *parts[] = {join_words(step, stage, loaded, narrow.read),
                     values_in_run(step, stage, loaded, "shifts", narrow.field.shift, false),
                     values_in_run(step, stage, loaded, "zeros", narrow.field.zero, false),
                     values_in_run(step, stage, loaded, "scales", scale, true),
                     build_registers(b, operand_name(builder_arena(b), operand, "run"),
                                     operand->type, POLYS(build_int(b, stage->run)), NULL)};
  ValueList arguments = {0};
  for (int i = 0; i < COUNT_OF(parts); i++)
    LIST_PUSH(builder_arena(b), &arguments, value_element(b, parts[i], NO_POLYS));
  build_call(b, "hd_unpack",
             POLYS(build_int(b, narrow.field.mask), build_int(b, type_bytes(narrow.read->type)),
                   build_int(b, operand->packing),
                   build_int(b, narrow.scale || is_padded(step, operand))),
             arguments);
  return value_element(b, parts[COUNT_OF(parts) - 1], POLYS(stage->lane));
}

static void store_runs(const Tile *step, const Stage *stage, Scope *loaded, const Poly *buffer,
                       int width) {
  Builder *b = step->b;
  const Value *run = loaded_run(step, stage, loaded, width);
  if (!run) run = unpacked_run(step, stage, loaded);
  if (!run) run = computed_run(step, stage, loaded);
  const Poly *part = build_slot(b, "part", build_int(b, stage->run / width));
  PolyList from = run->element.indices;
  from.count--;
  LIST_DETACH(&from);
  const Poly *lane = poly_mul_int(part, width);
  LIST_PUSH(builder_arena(b), &from, lane);
  build_for_slot(b, part);
  build_copy(b, run_element(step, stage, buffer, lane), value_element(b, run->element.memory, from),
             width);
  build_end(b);
}

void stage_store(const Tile *step, const Stage *stage, Scope *loaded, const Poly *buffer) {
  const Operand *operand = stage->operand;
  bool is_along = operand->across.count && operand->copy_order.items[0] == operand->across.items[0];
  int width = is_along ? stage_access_width(step, stage, operand->run) : 1;
  open_pieces(step, stage);
  if (width > 1) {
    store_runs(step, stage, loaded, buffer, width);
  } else {
    open_lanes(step, stage);
    build_store(step->b, run_element(step, stage, buffer, stage->lane),
                staged_value(step, stage, loaded, operand->term, operand->type));
    close_both(step);
  }
  close_both(step);
}

// ---- Staying in registers ----

Stage stage_in_registers(const Tile *tile, const Operand *operand, int pieces,
                         const Poly *first_line, int line_stride, const Poly *share, int shares) {
  Builder *b = tile->b;
  Stage stage = {.operand = operand,
                 .offsets = tile_zero_offsets(tile),
                 .runs = pieces,
                 .run = tile_role_points(tile, ROLE_REDUCED) / shares};
  stage.memory = build_registers(b, operand_name(builder_arena(b), operand, "held"), operand->type,
                                 POLYS(build_int(b, pieces), build_int(b, stage.run)), NULL);
  add_slots(b, &stage, pieces, operand_skips_tile(operand) ? operand->packing : 1);
  stage.number = stage.piece;
  tile_unflatten(tile, &operand->down, poly_add(first_line, poly_mul_int(stage.piece, line_stride)),
                 stage.offsets);
  stage.offsets[tile->plan->step_axis] = poly_mul_int(share, stage.run);
  return stage;
}

// Copies the thread's runs of a shared tile into `registers`, as the tile has them.
static void hold_shared(const Tile *step, const Stage *held, const Stage *shared,
                        const Poly *buffer, Memory *registers) {
  Builder *b = step->b;
  int packing = operand_tile_packing(held->operand), elements = held->run / packing;
  int width = (int)int_min(WIDEST_COPY / type_bytes(registers->type), elements);
  if (width * type_bytes(registers->type) < NARROWEST_COPY) width = 1;
  const Poly *part = build_slot(b, "part", build_int(b, elements / width));
  const Poly *lane = poly_mul_int(part, width);
  const Value *from =
      stage_element(step, shared, buffer, tile_flatten(step, &held->operand->down, held->offsets),
                    poly_add(held->offsets[step->plan->step_axis], poly_mul_int(lane, packing)));
  build_for_slot(b, held->piece);
  build_for_slot(b, part);
  build_copy(b, value_element(b, registers, POLYS(held->piece, lane)), from, width);
  close_both(step);
}

static const Value *hold_raw(const Tile *step, const Stage *held, const Stage *shared,
                             const Poly *buffer) {
  Builder *b = step->b;
  const Operand *operand = held->operand;
  Memory *raw = build_registers(
      b, operand_name(builder_arena(b), operand, "raw"), operand_tile_type(operand),
      POLYS(held->memory->dims[0], build_int(b, held->run / operand->packing)), NULL);
  hold_shared(step, held, shared, buffer, raw);
  return value_element(b, raw, POLYS(held->piece, held->element));
}

void stage_hold(const Tile *step, const Stage *held, const Stage *shared, const Poly *buffer) {
  const Operand *operand = held->operand;
  if (!operand_skips_tile(operand)) {
    hold_shared(step, held, shared, buffer, held->memory);
    return;
  }
  Scope *loaded =
      load_run(step, held, operand->is_raw ? hold_raw(step, held, shared, buffer) : NULL);
  build_for_slot(step->b, held->piece);
  store_runs(step, held, loaded, buffer, WIDEST_COPY / type_bytes(operand->type));
  build_end(step->b);
}

// ---- Asynchronously ----

// How far a run lies from the thread's first, if that is the same for every thread; else 0. Adding
// it to a pointer, and not to the offset, lets all the runs share one address.
static const Poly *distance_from_first(const Stage *stage, const Poly *offset) {
  const Symbol *piece = poly_as_symbol(stage->piece);
  const Poly *stride = piece ? poly_coefficient(offset, piece) : NULL;
  return stride && poly_is_host(stride) ? poly_mul(stride, stage->piece)
                                        : poly_int(offset->algebra, 0);
}

// Binds the subscripts that a run looks up, and returns whether it is to be read. A run that does
// not exist looks up those of the last that does.
static const Value *look_up_run(const Tile *step, const Stage *stage, Scope *scope,
                                const Value *exists) {
  const Operand *operand = stage->operand;
  Scope *clamped = scope_child(step->scope);
  for (int i = 0; i < operand->copy_order.count; i++) {
    int axis = operand->copy_order.items[i];
    tile_bind_clamped(step, clamped, axis, spot_at(stage->offsets[axis]));
  }
  const Value *is_inside = operand_look_up(clamped, operand);
  for (int i = 0; i < operand->lookups.count; i++) {
    const Symbol *symbol = operand->lookups.items[i].symbol;
    scope_bind_index(scope, symbol, scope_poly(clamped, symbol->poly));
  }
  return value_and(step->b, exists, is_inside);
}

// A run that does not exist is filled with zeros, and its address is never used.
void stage_copy_async(const Tile *step, const Stage *stage, const Poly *buffer,
                      const Value *is_needed, const Poly *turn, const Poly *turns) {
  Builder *b = step->b;
  const Operand *operand = stage->operand;
  open_pieces(step, stage);
  Scope *scope = scope_child(step->scope);
  const Poly *owner = poly_mod(stage->piece, turns);
  build_if(b, owner == turn
                  ? value_int(b, TYPE_BOOL, true)
                  : value_binary(b, OP_EQUAL, value_index(b, owner), value_index(b, turn)));
  const Value *exists = is_needed;
  for (int i = 0; i < operand->copy_order.count; i++) {
    int axis = operand->copy_order.items[i];
    Limit limit = tile_bind_exact(step, scope, axis, spot_at(stage->offsets[axis]));
    if (tile_overhangs(step, axis))
      exists = value_and(b, exists, value_less(b, limit.coordinate, limit.end));
  }
  if (operand->lookups.count || (operand->guard && operand->guard->has_read))
    exists = look_up_run(step, stage, scope, exists);
  else if (operand->guard)
    exists = value_and(b, exists, lower_term(scope, operand->guard));
  const Value *to = run_element(step, stage, buffer, build_int(b, 0));
  const Term *read = operand->is_raw ? operand->packed_read : operand->read;
  const Tensor *tensor = read->read.tensor;
  const Poly *offset = scope_poly(scope, access_offset(read));
  const Poly *further = distance_from_first(stage, offset);
  const Value *from =
      value_element(b, scope_memory(scope, tensor), POLYS(poly_sub(offset, further)));
  const Poly *bytes =
      build_int(b, (int64_t)operand->run / operand_tile_packing(operand) * type_bytes(read->type));
  build_call(b, "hd_copy_async", operand->is_raw ? POLYS(bytes, build_int(b, true)) : POLYS(bytes),
             VALUES(value_address(b, to), value_address(b, from), exists, value_index(b, further)));
  build_end(b);
  close_both(step);
}
