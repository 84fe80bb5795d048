// What a map's accesses look like: along which axes they run, and which of them overlap.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/steps.h"

const Axis *map_transposed_axis(const Mapper *mapper, const Term *read) {
  if (!mapper->axes.count || !term_uses_only(read, &mapper->axes)) return NULL;
  read = read_without_edges(read);
  const Symbol *fastest = mapper->axes.items[0].symbol;
  if (!term_uses(read, fastest) || access_is_contiguous(read, fastest)) return NULL;
  for (int i = 1; i < mapper->axes.count; i++)
    if (access_is_contiguous(read, mapper->axes.items[i].symbol)) return &mapper->axes.items[i];
  return NULL;
}

bool map_wants_shared_tile(Mapper *mapper, const Term *read) {
  const Axis *across = map_transposed_axis(mapper, read);
  return across && !mapper->map->has_loop && !mapper->map->bins.count &&
         !LIST_HAS(&mapper->map->written, read->read.tensor) &&
         !class_at_most(&mapper->plan->class, across->extent, MEASURED.limits.short_axis - 1);
}

static bool is_window_index(const Mapper *mapper, const Symbol *symbol) {
  if (mapper->map->sliding && LIST_HAS(&mapper->map->sliding->bound, symbol)) return true;
  return !symbol_is_host(symbol) && !axes_find(&mapper->axes, symbol) && symbol->high &&
         poly_interval(symbol->high).high < SMALL_REDUCTION;
}

bool map_has_overlap(const Mapper *mapper, const Symbol *axis) {
  if (mapper->map->sliding && map_correlates(mapper->map->sliding, &mapper->axes, axis))
    return true;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = read_without_edges(mapper->reads.items[i]);
    for (int d = 0; d < read->read.tensor->rank; d++) {
      const Poly *subscript = read->read.subscripts[d];
      if (!poly_uses(subscript, axis) || !poly_coefficient(subscript, axis)) continue;
      for (int n = 0; n < subscript->symbols.count; n++)
        if (is_window_index(mapper, subscript->symbols.items[n])) return true;
      for (int n = 0; n < i; n++) {
        if (mapper->reads.items[n]->read.tensor != read->read.tensor) continue;
        const Poly *earlier = read_without_edges(mapper->reads.items[n])->read.subscripts[d];
        if (earlier != subscript && poly_is_int(poly_sub(earlier, subscript), NULL)) return true;
      }
    }
  }
  return false;
}

// How many values of an index a thread's unrolled code covers.
static int64_t unrolled_span(const Mapper *mapper, const Symbol *symbol) {
  const Tiling *tiling = &mapper->group->tiling;
  const Term *sliding = mapper->map->sliding;
  for (int i = 0; i < tiling->count; i++)
    if (tiling->items[i].symbol == symbol) return tiling->items[i].thread;
  for (int i = 0; sliding && i < sliding->bound.count; i++)
    if (sliding->bound.items[i] == symbol) return mapper->map->steps[i];
  return is_window_index(mapper, symbol) ? int_max(poly_interval(symbol->high).high + 1, 1) : 1;
}

// How many values of a subscript it covers.
static int64_t subscript_span(const Mapper *mapper, const Poly *subscript) {
  int64_t box = 1, points = 1;
  for (int n = 0; n < subscript->symbols.count; n++) {
    int64_t span = unrolled_span(mapper, subscript->symbols.items[n]);
    box += span - 1;
    points = int_min(points * span, INT32_MAX);
  }
  return int_min(box, points);
}

static int64_t elements_read(const Mapper *mapper, const Term *term) {
  const Term *read = read_without_edges(term);
  int64_t elements = 1;
  for (int d = 0; d < read->read.tensor->rank; d++)
    elements = int_min(elements * subscript_span(mapper, read->read.subscripts[d]), INT32_MAX);
  return elements;
}

// A row of f64 takes too many registers to share.
bool map_shares_row(const Mapper *mapper, Axis outer, Axis inner) {
  int64_t extent;
  if (!poly_is_int(inner.extent, &extent) || extent < MEASURED.limits.fewest_shared ||
      extent > MEASURED.limits.longest_sharing_run)
    return false;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    if (term_uses(read, outer.symbol) && !term_uses(read, inner.symbol) &&
        type_bytes(read->type) < 8 && elements_read(mapper, read) >= MEASURED.limits.fewest_shared)
      return true;
  }
  return false;
}

int64_t map_window_registers(const Mapper *mapper) {
  int least_words = type_words(mapper->plan->program->float_type);
  int64_t registers = 0;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    registers += elements_read(mapper, read) * int_max(type_words(read->type), least_words);
  }
  return registers;
}

static int64_t cost_in_window(const Term *term) { return term_cost(term_without_fallbacks(term)); }

int64_t map_unrolled_cost(const Mapper *mapper) {
  const Term *sliding = mapper->map->sliding;
  int64_t cost = sliding ? cost_in_window(sliding->operands.items[0]) : 0;
  for (int i = 0; sliding && i < sliding->bound.count; i++) cost *= mapper->map->steps[i];
  for (int i = 0; !sliding && i < mapper->group->tasks.count; i++)
    cost += cost_in_window(mapper->group->tasks.items[i]->effect);
  for (int i = 0; i < mapper->group->tiling.count; i++)
    cost = int_min(cost, INT32_MAX) * mapper->group->tiling.items[i].thread;
  return cost;
}

bool map_is_serial(const Mapper *mapper) {
  if (mapper->map->sliding || mapper->map->shares_ranges) return false;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Term *effect = mapper->group->tasks.items[i]->effect;
    if (term_has_large_reduction(effect) || term_find(effect, TERM_EACH).count) return true;
  }
  return mapper->map->has_loop;
}

int map_stored_bytes(const Mapper *mapper, const Term *place) {
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Term *store = task_store(mapper->group->tasks.items[i]),
               *value = store->operands.items[0];
    if (store->store.place == place && store->store.is_atomic && value->kind == TERM_CAST &&
        value->operands.items[0]->type == TYPE_F32)
      return type_bytes(TYPE_F32);
  }
  return type_bytes(place->type);
}

bool map_streams(const Mapper *mapper, const Term *access) {
  if (LIST_HAS(&mapper->group->locals, access->read.tensor)) return false;
  for (int i = 0; i < mapper->axes.count; i++)
    if (!term_uses(access, mapper->axes.items[i].symbol) &&
        !poly_equals_int(mapper->axes.items[i].extent, 1))
      return !term_uses_only(access, &mapper->axes);
  return true;
}
