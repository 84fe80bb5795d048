// A step's operands are loaded into registers before any point is computed, so the loads overlap.
// That lifts them out of the conditions that guard them, so each is tested against its own array.
#include "base/integer.h"
#include "codegen/skeleton/resident/parts.h"

// Iterations, which must last as long as a trip to device memory.
enum { PREFETCH_DISTANCE = 5 };

static void declare(Builder *b, const StepTile *tile, Fetch fetch) {
  for (int i = 0; i < tile->step->operands.count; i++) {
    const StepOperand *operand = &tile->step->operands.items[i];
    if (operand->fetch != fetch) continue;
    const Tensor *tensor = operand->read->read.tensor;
    tile->registers[i] = build_registers(
        b, tensor_register_name(builder_arena(b), tensor), tensor->type,
        slots_extents(b, tile_slots(b, tile, operand->axes)), value_int(b, tensor->type, 0));
  }
}

// Opens two ifs, and returns the element.
static const Value *open_element(Scope *scope, const StepTile *tile, const StepOperand *operand) {
  Builder *b = scope_builder(scope);
  const Term *read = operand->read;
  build_if(b, tile_has_point(scope, tile, operand->axes));
  const Value *is_inside = value_int(b, TYPE_BOOL, true);
  for (int d = 0; d < read->read.tensor->rank; d++)
    is_inside = value_and(b, is_inside,
                          value_within(b, scope_poly(scope, read->read.subscripts[d]),
                                       scope_poly(scope, read->read.tensor->dims[d])));
  build_if(b, is_inside);
  return scope_element(scope, read->read.tensor, read->read.subscripts);
}

static void close_element(Builder *b) {
  build_end(b);
  build_end(b);
}

static void fill(Scope *scope, const StepTile *tile, int number) {
  Builder *b = scope_builder(scope);
  const StepOperand *operand = &tile->step->operands.items[number];
  PolyList slots = tile_slots(b, tile, operand->axes);
  slots_open(b, slots);
  const Value *held = value_element(b, tile->registers[number], slots);
  if (operand->fetch == FETCH_AHEAD && tile->step->adds_zeros)
    build_store(b, held, value_int(b, held->type, 0));
  build_store(b, held, open_element(scope, tile, operand));
  close_element(b);
  slots_close(b, slots);
}

static void compute(Scope *scope, const StepTile *tile, SharedValue shared) {
  Builder *b = scope_builder(scope);
  PolyList slots = tile_slots(b, tile, shared.axes);
  const Value *element = slots_declare(b, shared.value->name ? shared.value->name : "common",
                                       shared.value->type, slots, NULL);
  slots_open(b, slots);
  build_store(b, element, lower_term(scope, shared.value));
  slots_close(b, slots);
  scope_bind_copy(scope, shared.value, element->element.memory, slots);
}

void operands_fetch(Scope *scope, const StepTile *tile) {
  Builder *b = scope_builder(scope);
  declare(b, tile, FETCH_IN_STEP);
  for (int i = 0; i < tile->step->operands.count; i++) {
    const StepOperand *operand = &tile->step->operands.items[i];
    if (operand->fetch == FETCH_IN_STEP) fill(scope, tile, i);
    scope_bind_copy(scope, operand->read, tile->registers[i], tile_slots(b, tile, operand->axes));
  }
  for (int i = 0; i < tile->step->values.count; i++)
    compute(scope, tile, tile->step->values.items[i]);
}

// ---- Fetching early ----

static void fetch_early(Scope *outer, const StepTile *tile, Fetch fetch) {
  Builder *b = scope_builder(outer);
  for (int i = 0; i < tile->step->operands.count; i++) {
    const StepOperand *operand = &tile->step->operands.items[i];
    if (operand->fetch != fetch) continue;
    Scope *scope = scope_child(outer);
    tile_open(b, tile);
    const Value *is_whole = tile_open_axes(scope, tile, operand->axes);
    for (int n = 0; build_both(b, is_whole, n); n++) fill(scope, tile, i);
    tile_close_axes(b, operand->axes);
    build_end(b);
  }
}

// Past the end it fetches the last iteration's again. A branch would keep the loads from mixing
// with the instructions around them, which costs a triangular solve a sixth on an H100.
static void fetch_ahead(Scope *outer, const StepTile *tile, const Poly *iteration) {
  Scope *scope = scope_child(outer);
  const Poly *last = poly_add_int(scope_poly(outer, tile->loop->end), -1);
  scope_bind_index(scope, tile->loop->counter, poly_min(scope_poly(outer, iteration), last));
  fetch_early(scope, tile, FETCH_AHEAD);
}

void operands_start(Scope *scope, const StepTile *tile) {
  declare(scope_builder(scope), tile, FETCH_ONCE);
  fetch_early(scope, tile, FETCH_ONCE);
  declare(scope_builder(scope), tile, FETCH_AHEAD);
  fetch_ahead(scope, tile, tile->loop->start);
}

void operands_refill(Scope *scope, const StepTile *tile) {
  if (tile->loop) fetch_ahead(scope, tile, poly_add_int(tile->loop->counter->poly, 1));
}

// ---- Prefetching ----

// The axis that steps through the operand's rows, over more than a line of the cache; or null.
static const StepAxis *find_run(const ResidentStep *step, const Term *read) {
  const Tensor *tensor = read->read.tensor;
  for (int a = 0; a < step->axes.count; a++) {
    const StepAxis *axis = &step->axes.items[a];
    if (axis->span * type_bytes(read->type) > CACHE_LINE_BYTES &&
        access_steps_by(read, axis->symbol, 1) &&
        poly_uses(read->read.subscripts[tensor->rank - 1], axis->symbol))
      return axis;
  }
  return NULL;
}

static void prefetch_run(Scope *scope, const Term *read, const StepAxis *run,
                         const Value *address) {
  Builder *b = scope_builder(scope);
  int last = read->read.tensor->rank - 1;
  const Poly *end = poly_min(run->end, poly_add(run->origin, run->reach));
  const Poly *count =
      poly_min(poly_sub(end, run->symbol->poly),
               poly_sub(read->read.tensor->dims[last], read->read.subscripts[last]));
  build_call(b, "hd_prefetch", NO_POLYS,
             VALUES(address, value_cast(b, value_index(b, scope_poly(scope, count)), TYPE_I32)));
}

// A thread asks for one run, or else one element. The last threads go first, as small steps leave
// them idle.
static void prefetch(Scope *scope, const StepTile *tile, const StepOperand *operand, int threads) {
  Builder *b = scope_builder(scope);
  const StepAxis *axes = tile->step->axes.items, *run = find_run(tile->step, operand->read);
  int64_t counts[MOST_STEP_AXES];
  for (int a = 0; a < tile->step->axes.count; a++)
    counts[a] = operand->axes >> a & 1 && &axes[a] != run ? axes[a].span : 1;
  const Poly *first = poly_sub(build_int(b, threads - 1), build_thread_index(b, 0));
  const Poly *rest =
      build_for(b, "request", first, build_int(b, int_product(counts, tile->step->axes.count)),
                build_int(b, threads), UNROLL_AUTO);
  for (int is_reduced = 0; is_reduced < 2; is_reduced++) {
    for (int a = 0; a < tile->step->axes.count; a++) {
      if (axes[a].is_reduced != is_reduced) continue;
      const Poly *origin = &axes[a] == run ? poly_max(run->origin, run->start) : axes[a].origin;
      scope_bind_index(scope, axes[a].symbol,
                       poly_add(scope_poly(scope, origin), poly_mod_int(rest, counts[a])));
      rest = poly_div_int(rest, counts[a]);
    }
  }
  const Value *address = value_address(b, open_element(scope, tile, operand));
  if (run)
    prefetch_run(scope, operand->read, run, address);
  else
    build_call(b, "hd_prefetch_line", NO_POLYS, VALUES(address));
  close_element(b);
  build_end(b);
}

void operands_prefetch(Scope *outer, const StepTile *tile, int threads) {
  Builder *b = scope_builder(outer);
  const Poly *later = poly_add_int(scope_poly(outer, tile->loop->counter->poly), PREFETCH_DISTANCE);
  Scope *scope = scope_child(outer);
  scope_bind_index(scope, tile->loop->counter, later);
  build_if(b, value_less(b, later, scope_poly(outer, tile->loop->end)));
  for (int i = 0; i < tile->step->operands.count; i++)
    if (tile->step->operands.items[i].fetch == FETCH_AHEAD)
      prefetch(scope_child(scope), tile, &tile->step->operands.items[i], threads);
  build_end(b);
}
