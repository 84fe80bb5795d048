// The maps and folds between a stream's first products and its second ones.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/collective.h"
#include "plan/analysis/rows.h"

// ---- Registers ----

static Memory **memory_array(const StreamTile *tile, int count) {
  return NEW_ARRAY(builder_arena(tile->b), Memory *, count);
}

// The first sum with this one's weight. With `is_packed`, the first second product.
static int first_alike(const StreamPlan *plan, int number, bool is_packed) {
  int first = 0;
  while (plan->sums.items[first].weight != plan->sums.items[number].weight ||
         (is_packed && plan->sums.items[first].values < 0))
    first++;
  return first;
}

static const Poly *clamped(const Poly *coordinate, Axis axis) {
  return poly_min(coordinate, poly_add_int(axis.extent, -1));
}

static Memory *load_row_term(const StreamTile *tile, const Term *term) {
  Builder *b = tile->b;
  Points points = points_of(tile, FRAGMENT_GROUP);
  Memory *registers =
      build_registers(b, "of_row", term->type, POLYS(build_int(b, THREAD_ROWS)), NULL);
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, tile->plan->row.symbol,
                   clamped(poly_add(tile->first_row, points.row), tile->plan->row));
  build_for_slot(b, points.half);
  build_store(b, of_row(b, registers, points.half), lower_term(scope, term));
  build_end(b);
  return registers;
}

Registers registers_declare(const StreamTile *tile) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Value *zero = value_int(b, stream_type(plan), 0);
  Registers registers = {.sums = memory_array(tile, plan->sums.count),
                         .row_terms = memory_array(tile, plan->row_terms.count)};
  if (plan->softmax) registers.softmax = softmax_declare(tile);
  for (int i = 0; i < plan->sums.count; i++) {
    const StreamSum *sum = &plan->sums.items[i];
    registers.sums[i] = sum->values < 0
                            ? rows_declare(tile, "folded", zero)
                            : fragment_declare(tile, "sums", stream_team_columns(plan, sum), zero);
  }
  for (int i = 0; i < plan->row_terms.count; i++)
    registers.row_terms[i] = load_row_term(tile, plan->row_terms.items[i]);
  return registers;
}

static bool weights_read_products(const StreamPlan *plan) {
  for (int i = 0; i < plan->sums.count; i++)
    if (stream_reads_products(plan, plan->sums.items[i].weight)) return true;
  return false;
}

static Memory *declare_packed(const StreamTile *tile) {
  Builder *b = tile->b;
  return build_registers(
      b, "packed", TYPE_U32,
      POLYS(build_int(b, tile->plan->keys_per_step / FRAGMENT), build_int(b, QUAD)), NULL);
}

void registers_declare_step(const StreamTile *tile, Registers *registers) {
  const StreamPlan *plan = tile->plan;
  // wgmma names its results as inputs even where it overwrites them. Those that are declared within
  // a step have no value, so that they take no registers before it.
  const Value *first = plan->overlaps ? value_int(tile->b, stream_type(plan), 0) : NULL;
  Memory **products = registers->products = memory_array(tile, plan->firsts.count);
  for (int i = 0; i < plan->firsts.count; i++)
    products[i] = fragment_declare(tile, "products", stream_scored_keys(plan), first);
  if (plan->softmax)
    registers->softmax.scores = weights_read_products(plan)
                                    ? fragment_declare(tile, "scores", plan->keys_per_step, NULL)
                                    : products[0];
  Memory **weights = registers->weights = memory_array(tile, plan->sums.count);
  Memory **packed = registers->packed = memory_array(tile, plan->sums.count);
  for (int i = 0, taken = 0; i < plan->sums.count; i++) {
    int alike = first_alike(plan, i, false);
    weights[i] = alike < i ? weights[alike]
                 : taken < plan->firsts.count
                     ? products[taken++]
                     : fragment_declare(tile, "weights", plan->keys_per_step, NULL);
    if (plan->sums.items[i].values < 0 || plan->unit == UNIT_SIMT) continue;
    alike = first_alike(plan, i, true);
    packed[i] = alike < i ? packed[alike] : declare_packed(tile);
  }
}

// ---- Maps ----

static Scope *scope_at(const StreamTile *tile, const Points *points, const KeyStep *step,
                       bool is_clamped) {
  const StreamPlan *plan = tile->plan;
  const Poly *row = poly_add(tile->first_row, points->row);
  const Poly *key = poly_add(step->first_key, points->column);
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, plan->row.symbol, is_clamped ? clamped(row, plan->row) : row);
  scope_bind_index(scope, plan->key.symbol, is_clamped ? clamped(key, plan->key) : key);
  return scope;
}

// Points past an edge are masked afterwards, but what they read must exist.
static bool reads_at_points(const StreamPlan *plan, TermList terms) {
  for (int i = 0; i < terms.count; i++) {
    TermList reads = term_find(terms.items[i], TERM_READ);
    for (int n = 0; n < reads.count; n++)
      if (!term_is_handle(reads.items[n]) && (term_uses(reads.items[n], plan->row.symbol) ||
                                              term_uses(reads.items[n], plan->key.symbol)))
        return true;
    if (terms.items[i]->has_check) return true;
  }
  return false;
}

static void bind_registers(const StreamTile *tile, const Registers *registers, const KeyStep *step,
                           const Points *points, Scope *scope) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->firsts.count; i++)
    scope_bind_value(scope, plan->firsts.items[i].handle,
                     registers_at(b, registers->products[i], points->number));
  if (plan->softmax)
    scope_bind_value(scope, plan->softmax->exponential,
                     registers_at(b, registers->softmax.scores, points->number));
  for (int i = 0; i < plan->row_terms.count; i++)
    scope_bind_value(scope, plan->row_terms.items[i],
                     of_row(b, registers->row_terms[i], points->half));
  for (int i = 0; i < plan->key_terms.count; i++)
    scope_bind_value(scope, plan->key_terms.items[i],
                     value_element(b, step->key_terms[i], POLYS(step->slot, points->column)));
}

static bool is_in_place(const StreamPlan *plan, const Registers *registers, const Memory *to,
                        const Term *term) {
  return (term == plan->firsts.items[0].handle && to == registers->products[0]) ||
         (plan->softmax && term == plan->softmax->exponential && to == registers->softmax.scores);
}

// All the terms are computed before any takes the place of a product.
void weights_map(const StreamTile *tile, const Registers *registers, const KeyStep *step,
                 Memory *const *to, TermList terms) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  if (terms.count == 1 && is_in_place(plan, registers, to[0], terms.items[0])) return;
  Points points = points_of(tile, plan->keys_per_step);
  Scope *scope = scope_at(tile, &points, step, reads_at_points(plan, terms));
  bind_registers(tile, registers, step, &points, scope);
  slots_open(b, points.slots);
  const Value **values = NEW_ARRAY(builder_arena(b), const Value *, terms.count);
  for (int i = 0; i < terms.count; i++) {
    values[i] = lower_term(scope, terms.items[i]);
    if (terms.count > 1) values[i] = build_variable(b, "weight", values[i]->type, values[i]);
  }
  for (int i = 0; i < terms.count; i++)
    build_store(b, registers_at(b, to[i], points.number), values[i]);
  slots_close(b, points.slots);
}

void weights_mask(const StreamTile *tile, const KeyStep *step, Memory *const *fragments, int count,
                  const Value *value) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Points points = points_of(tile, plan->keys_per_step);
  Scope *scope = scope_at(tile, &points, step, false);
  build_if(b, value_unary(b, OP_NOT, stream_tile_sees_all(tile, step->first_key)));
  slots_open(b, points.slots);
  const Value *counts = value_less(b, poly_add(step->first_key, points.column), plan->key.extent);
  for (int i = 0; i < plan->mask.count; i++)
    counts = value_and(b, counts,
                       value_less(b, build_int(b, -1), scope_poly(scope, plan->mask.items[i])));
  // Loads under no condition can be shared between points.
  if (plan->visits.mask)
    counts = value_and(
        b, counts,
        build_variable(b, "is_kept", TYPE_BOOL,
                       lower_term(scope_at(tile, &points, step, true), plan->visits.mask)));
  for (int i = 0; i < count; i++) {
    const Value *point = registers_at(b, fragments[i], points.number);
    build_store(b, point, value_select(b, counts, point, value));
  }
  slots_close(b, points.slots);
  build_end(b);
}

void weights_update(const StreamTile *tile, const Registers *registers, const KeyStep *step) {
  const StreamPlan *plan = tile->plan;
  if (plan->softmax) softmax_update(tile, registers, step);
  Memory **to = memory_array(tile, plan->sums.count);
  TermList terms = {0};
  for (int i = 0; i < plan->sums.count; i++) {
    if (first_alike(plan, i, false) < i) continue;
    to[terms.count] = registers->weights[i];
    const Term *weight = plan->sums.items[i].weight, *shrinking = softmax_shrinking(plan);
    if (plan->softmax && shrinking)
      weight = term_replace(weight, plan->softmax->exponential,
                            term_times(plan->softmax->exponential, shrinking));
    LIST_PUSH(builder_arena(tile->b), &terms, weight);
  }
  if (!terms.count) return;
  weights_map(tile, registers, step, to, terms);
  if (!plan->softmax || weights_read_products(plan))
    weights_mask(tile, step, to, terms.count, value_int(tile->b, stream_type(plan), 0));
}

// ---- Before the second products ----

static void rescale(const StreamTile *tile, const StreamSum *sum, Memory *sums,
                    Memory *correction) {
  Builder *b = tile->b;
  bool is_fold = sum->values < 0;
  Points points = points_of(tile, is_fold ? FRAGMENT_GROUP : stream_team_columns(tile->plan, sum));
  PolyList slots = is_fold ? POLYS(points.half) : points.slots;
  slots_open(b, slots);
  multiply_in_place(b,
                    is_fold ? of_row(b, sums, points.half) : registers_at(b, sums, points.number),
                    of_row(b, correction, points.half));
  slots_close(b, slots);
}

static void fold(const StreamTile *tile, Memory *sums, Memory *weights) {
  Builder *b = tile->b;
  Points points = points_of(tile, tile->plan->keys_per_step);
  const Value *total = of_row(b, sums, points.half);
  slots_open(b, points.slots);
  build_store(b, total, value_binary(b, OP_ADD, total, registers_at(b, weights, points.number)));
  slots_close(b, points.slots);
}

void weights_prepare(const StreamTile *tile, const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->sums.count; i++) {
    const StreamSum *sum = &plan->sums.items[i];
    if (registers->packed[i] && first_alike(plan, i, true) == i)
      fragments_round_sums(tile->b, registers->packed[i], registers->weights[i],
                           plan->operands.items[0].term->type);
    if (plan->softmax) rescale(tile, sum, registers->sums[i], registers->softmax.correction);
    if (sum->values < 0) fold(tile, registers->sums[i], registers->weights[i]);
  }
}
