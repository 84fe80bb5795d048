// What a map keeps on the chip of the arrays that it reads: shared tiles, and copies in constant
// memory.
#include <assert.h>

#include "base/integer.h"
#include "plan/skeleton/map/steps.h"

enum {
  BANK_ROW_BYTES = BANK_COUNT * BANK_BYTES,
  CONSTANT_BYTES = 16 << 10, // for one array, of the 64 KiB that a module has
};

static Tensor *find_read_tensor(const Mapper *mapper, const char *name) {
  for (int i = 0; i < mapper->reads.count; i++)
    if (text_equal(mapper->reads.items[i]->read.tensor->name, name))
      return mapper->reads.items[i]->read.tensor;
  return NULL;
}

// ---- Shared tiles ----

// A window of a fixed size has a halo even if it is too long to unroll.
static void add_window_indices(Arena *arena, const Term *effect, SymbolList *varying) {
  TermList reductions = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    for (int n = 0; term_constant_points(reduction) > 0 && n < reduction->bound.count; n++) {
      const Symbol *index = reduction->bound.items[n];
      if (range_extent(term_range(reduction, n)) && !LIST_HAS(varying, index))
        LIST_PUSH(arena, varying, index);
    }
  }
}

// Splits each axis into the corner of a block's tile and an offset within it.
static Table split_axes(Mapper *mapper, SymbolList *varying) {
  Plan *plan = mapper->plan;
  Table coordinates = {.arena = plan->arena};
  for (int i = 0; i < mapper->group->tiling.count; i++) {
    const TiledAxis *axis = &mapper->group->tiling.items[i];
    Symbol description = {SYMBOL_INDEX, axis->symbol->name, poly_int(plan->algebra, 0),
                          .multiple_of = axis->block};
    const Symbol *corner = symbol_create(plan->algebra, description);
    const Symbol *offset =
        axis_create(axis->symbol->name, poly_int(plan->algebra, axis->block)).symbol;
    LIST_PUSH(plan->arena, &mapper->map->corners, corner);
    LIST_PUSH(plan->arena, &mapper->map->offsets, offset);
    if (axis->block > 1) LIST_PUSH(plan->arena, varying, offset);
    const Poly *coordinate = axis->block > 1 ? poly_add(corner->poly, offset->poly) : corner->poly;
    table_put_pointer(&coordinates, axis->symbol, poly_add_int(coordinate, -axis->shift));
  }
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    SymbolList unrolled = unrolled_indices(mapper->group->tasks.items[i]->effect);
    for (int n = 0; n < unrolled.count; n++)
      if (!LIST_HAS(varying, unrolled.items[n])) LIST_PUSH(plan->arena, varying, unrolled.items[n]);
    if (knobs_has(&mapper->group->pinned, KNOB_SHARED))
      add_window_indices(plan->arena, mapper->group->tasks.items[i]->effect, varying);
  }
  return coordinates;
}

static const char *find_footprints(Mapper *mapper, const Tensor *tensor, const Table *coordinates,
                                   const SymbolList *varying, FootprintList *footprints) {
  Arena *arena = mapper->plan->arena;
  if (LIST_HAS(&mapper->map->written, tensor))
    return text_format(arena, "%s cannot be shared, as this launch also writes it", tensor->name);
  if (mapper->map->has_loop || mapper->map->bins.count || !tensor->rank)
    return text_format(arena, "%s has no tile that stays in place while a block runs",
                       tensor->name);
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    if (read->read.tensor != tensor) continue;
    for (int n = 0; n < read->symbols.count; n++) {
      const Symbol *symbol = read->symbols.items[n];
      if (!symbol_is_host(symbol) && !axes_find(&mapper->axes, symbol) &&
          !LIST_HAS(varying, symbol))
        return text_format(arena, "%s cannot be shared, as a block may read any amount of it",
                           term_text(read));
    }
    footprints_add(footprints, read, coordinates, varying);
  }
  for (int i = 0; i < footprints->count; i++)
    if (footprints->items[i].outer.count)
      return text_format(arena, "%s cannot be shared, as a block's part of it is not a box",
                         term_text(footprints->items[i].reads.items[0].read));
  return NULL;
}

// A swizzle permutes the chunks of a row, so the row is a power of two of them.
static void lay_out_tile(Mapper *mapper, SharedTile *tile, int pad) {
  const Footprint *footprint = &tile->footprint;
  int bytes = type_bytes(footprint->tensor->type);
  int64_t columns = int_min(footprint_extent(footprint, footprint->rank - 1), 1 << 24);
  tile->rows = (int)int_min(footprint_elements(footprint) / columns, 1 << 24);
  if (knobs_get(&mapper->group->pinned, KNOB_SWIZZLE, footprint->tensor->name, 0)) {
    columns = int_ceil_power_of_two(columns);
    int chunk = (int)int_min(int_max(tile->width, BANK_BYTES / bytes), columns);
    int period = (int)int_min(columns / chunk, int_max(BANK_ROW_BYTES / (chunk * bytes), 1));
    const Tiling *tiling = &mapper->group->tiling;
    tile->swizzle = (Swizzle){chunk, tiling->count ? tiling->items[0].run : 1, period};
    knobs_set(mapper->plan->arena, &mapper->group->chosen, KNOB_SWIZZLE, footprint->tensor->name,
              1);
  }
  tile->pitch = (int)columns + pad;
}

static void add_tiles(Mapper *mapper, const FootprintList *footprints) {
  assert(footprints->count > 0);
  Plan *plan = mapper->plan;
  Group *group = mapper->group;
  const Tensor *tensor = footprints->items[0].tensor;
  bool is_transposed = false;
  for (int i = 0; i < footprints->count; i++)
    is_transposed |= map_transposed_axis(mapper, footprints->items[i].reads.items[0].read) != NULL;
  is_transposed &= !knobs_get(&group->pinned, KNOB_SWIZZLE, tensor->name, 0);
  // One bank of padding puts the elements of a column in different banks.
  int pad = knobs_get(&group->pinned, KNOB_PAD, tensor->name,
                      is_transposed ? (int)int_max(BANK_BYTES / type_bytes(tensor->type), 1) : 0);
  knobs_set(plan->arena, &group->chosen, KNOB_SHARED, tensor->name, 1);
  knobs_set(plan->arena, &group->chosen, KNOB_PAD, tensor->name, pad);
  for (int i = 0; i < footprints->count; i++) {
    SharedTile tile = {.footprint = footprints->items[i]};
    tile.width = footprint_align(&tile.footprint, mapper->map->vector);
    lay_out_tile(mapper, &tile, pad);
    LIST_PUSH(plan->arena, &mapper->map->tiles, tile);
  }
  if (is_transposed)
    group_remark(plan, group,
                 "%s is contiguous across the threads' order, so it turns in a shared tile.",
                 tensor->name);
}

static int64_t shared_bytes(const MapPlan *map) {
  enum { ALIGNMENT = 16 };
  int64_t bytes = 0;
  for (int i = 0; i < map->tiles.count; i++) {
    const SharedTile *tile = &map->tiles.items[i];
    bytes += int_round_up(
        (int64_t)tile->rows * tile->pitch * type_bytes(tile->footprint.tensor->type), ALIGNMENT);
  }
  for (int i = 0; i < map->bins.count; i++) {
    const PrivateBins *bins = &map->bins.items[i];
    bytes += (int64_t)bins->capacity * bins->copies * type_bytes(bins->type);
  }
  return bytes;
}

static bool is_asked_for(const Knobs *pinned, const char *name) {
  if (knobs_has(pinned, KNOB_SHARED)) return knobs_get(pinned, KNOB_SHARED, name, 0);
  return knobs_get(pinned, KNOB_PAD, name, -1) >= 0 || knobs_get(pinned, KNOB_SWIZZLE, name, 0);
}

TensorList map_staged_tensors(Mapper *mapper) {
  const Knobs *pinned = &mapper->group->pinned;
  TensorList staged = {0};
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    if (!LIST_HAS(&staged, read->read.tensor) &&
        (is_asked_for(pinned, read->read.tensor->name) ||
         (!knobs_has(pinned, KNOB_SHARED) && map_wants_shared_tile(mapper, read))))
      LIST_PUSH(mapper->plan->arena, &staged, read->read.tensor);
  }
  return staged;
}

static const char *choose_tiles(Mapper *mapper) {
  TensorList staged = map_staged_tensors(mapper);
  SymbolList varying = {0};
  Table coordinates = split_axes(mapper, &varying);
  knobs_set_empty(&mapper->group->chosen, KNOB_SHARED);
  for (int i = 0; i < staged.count; i++) {
    const Tensor *tensor = staged.items[i];
    bool is_asked = is_asked_for(&mapper->group->pinned, tensor->name);
    FootprintList footprints = {0};
    const char *refusal = find_footprints(mapper, tensor, &coordinates, &varying, &footprints);
    if (refusal && is_asked) return refusal;
    int64_t bytes = shared_bytes(mapper->map);
    for (int n = 0; n < footprints.count; n++)
      bytes += footprint_elements(&footprints.items[n]) * type_bytes(tensor->type);
    if (is_asked || (!refusal && bytes < MOST_STAGED_BYTES)) add_tiles(mapper, &footprints);
  }
  return NULL;
}

// ---- Constant memory ----

static const char *choose_constants(Mapper *mapper) {
  Plan *plan = mapper->plan;
  const KnobSetting *setting = &mapper->group->pinned.settings[KNOB_CONSTANT];
  for (int i = 0; i < setting->entries.count; i++) {
    const char *name = setting->entries.items[i].name;
    const Tensor *tensor = find_read_tensor(mapper, name);
    if (!tensor)
      return text_format(plan->arena, "constant(%s) names an array that this launch does not read",
                         name);
    if (LIST_HAS(&mapper->map->written, tensor) ||
        knobs_get(&mapper->group->chosen, KNOB_SHARED, name, 0))
      return text_format(plan->arena,
                         "constant(%s) names an array that this launch writes or shares", name);
    int64_t elements;
    if (!tensor->is_dense || !poly_is_int(tensor_elements(plan->algebra, tensor), &elements) ||
        elements < 1 || elements > CONSTANT_BYTES / type_bytes(tensor->type))
      return text_format(plan->arena,
                         "constant(%s) needs a contiguous array of a fixed size, up to %d KiB",
                         name, CONSTANT_BYTES >> 10);
    for (int n = 0; n < mapper->reads.count; n++)
      if (mapper->reads.items[n]->read.tensor == tensor)
        LIST_PUSH(plan->arena, &mapper->map->constant_reads, mapper->reads.items[n]);
    knobs_set(plan->arena, &mapper->group->chosen, KNOB_CONSTANT, name, 1);
  }
  return NULL;
}

const char *map_choose_staging(Mapper *mapper) {
  enum { TYPICAL_REGISTERS = 32 };
  Plan *plan = mapper->plan;
  MapPlan *map = mapper->map;
  int threads = layout_threads(&mapper->group->layout);
  const char *refusal = choose_tiles(mapper);
  if (!refusal) refusal = choose_constants(mapper);
  if (!refusal) refusal = plan_check_block(plan, threads, shared_bytes(map));
  if (refusal) return refusal;
  Occupancy occupancy =
      target_occupancy(&plan->target, threads, TYPICAL_REGISTERS, (int)shared_bytes(map));
  map->resident_blocks = plan->target.multiprocessors * (int)int_max(occupancy.blocks, 1);
  return NULL;
}
