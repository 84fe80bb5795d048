// The index algebra against brute force. Each seeded round makes a few ranged symbols, lists every
// point that they can take, and builds random Polys beside their values at those points. Whatever
// the algebra then simplifies, proves or bounds must hold at every point.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/integer.h"
#include "ir/poly.h"

enum { ROUNDS = 1000, SIZES = 2, SYMBOLS = 7, MAX_POINTS = 20000, SAMPLES = 12 };

typedef struct {
  int64_t values[SYMBOLS + 1]; // by Symbol.id
} Point;

typedef struct {
  Arena arena;
  Algebra *algebra;
  uint64_t seed;
  SymbolList symbols, varying;
  LIST(Point) points;
  int proofs, exact_bounds, simpler_tests;
} World;

// A Poly, and what its expression gives at each point when nothing is simplified.
typedef struct {
  const Poly *poly;
  int64_t *values;
} Sample;

static int pick(World *world, int count) {
  world->seed = world->seed * 6364136223846793005U + 1442695040888963407U;
  return (int)((world->seed >> 33) % (uint64_t)count);
}

static int64_t value_of(const Symbol *symbol, void *point) {
  return ((Point *)point)->values[symbol->id];
}

static int64_t at(const Poly *poly, Point *point) {
  return poly_evaluate_with(poly, value_of, point);
}

static const Poly *random_leaf(World *world) {
  static const int numbers[] = {-3, -1, 0, 1, 1, 2, 2, 3, 4, 4, 6, 8};
  if (pick(world, 3)) return world->symbols.items[pick(world, world->symbols.count)]->poly;
  return poly_int(world->algebra, numbers[pick(world, COUNT_OF(numbers))]);
}

static int64_t plus(int64_t a, int64_t b) { return a + b; }
static int64_t minus(int64_t a, int64_t b) { return a - b; }
static int64_t times(int64_t a, int64_t b) { return a * b; }

static const struct {
  const Poly *(*build)(const Poly *, const Poly *);
  int64_t (*apply)(int64_t, int64_t);
} OPERATORS[] = {
    {poly_add, plus},          {poly_add, plus},          {poly_sub, minus},
    {poly_mul, times},         {poly_mul, times},         {poly_div, int_floor_div},
    {poly_min, int_min},       {poly_max, int_max},       {poly_mod, int_floor_mod},
    {poly_div, int_floor_div}, {poly_mod, int_floor_mod},
};
enum { ADD = 0, MUL = 3, DIV = 5, MOD = 8 };

static Sample combine(World *world, int op, Sample a, Sample b) {
  Sample result = {OPERATORS[op].build(a.poly, b.poly),
                   NEW_ARRAY(&world->arena, int64_t, world->points.count)};
  for (int p = 0; p < world->points.count; p++)
    result.values[p] = OPERATORS[op].apply(a.values[p], b.values[p]);
  return result;
}

static Sample random_sample(World *world, int depth) {
  if (!depth || !pick(world, 6)) {
    Sample leaf = {random_leaf(world), NEW_ARRAY(&world->arena, int64_t, world->points.count)};
    for (int p = 0; p < world->points.count; p++)
      leaf.values[p] = at(leaf.poly, &world->points.items[p]);
    return leaf;
  }
  Sample a = random_sample(world, depth - 1), b = random_sample(world, pick(world, depth));
  if (pick(world, 10)) return combine(world, pick(world, COUNT_OF(OPERATORS)), a, b);
  // Chance alone would never put a quotient beside its remainder.
  Sample upper = combine(world, DIV, a, b);
  if (pick(world, 2)) upper = combine(world, MOD, upper, random_sample(world, 0));
  return combine(world, ADD, combine(world, MUL, upper, b), combine(world, MOD, a, b));
}

static void add_symbol(World *world, Symbol description) {
  static const char *const names[] = {"M", "N", "C", "i", "j", "x", "k"};
  description.name = names[world->symbols.count];
  const Symbol *symbol = symbol_create(world->algebra, description);
  LIST_PUSH(&world->arena, &world->symbols, symbol);
  if (symbol->definition) return;
  if (symbol->kind == SYMBOL_LOCAL) LIST_PUSH(&world->arena, &world->varying, symbol);
  int count = world->points.count;
  Point *old = world->points.items;
  world->points.items = NULL;
  world->points.count = world->points.capacity = 0;
  for (int p = 0; p < count && world->points.count < MAX_POINTS; p++) {
    int64_t high = symbol->high ? at(symbol->high, &old[p]) : 5;
    for (int64_t v = symbol->low ? at(symbol->low, &old[p]) : -2; v <= high; v++) {
      old[p].values[symbol->id] = v;
      if (v % symbol->multiple_of == 0) LIST_PUSH(&world->arena, &world->points, old[p]);
    }
  }
}

static void add_index(World *world) {
  const Poly *low = pick(world, 4) ? poly_int(world->algebra, 0) : random_leaf(world);
  const Poly *high = poly_add_int(random_sample(world, pick(world, 2)).poly, -pick(world, 2));
  add_symbol(world, (Symbol){SYMBOL_LOCAL, .low = low, .high = high,
                             .multiple_of = pick(world, 4) ? 1 : 2});
}

static void populate(World *world) {
  world->algebra = algebra_create(&world->arena);
  LIST_PUSH(&world->arena, &world->points, (Point){{0}});
  for (int i = 0; i < SIZES; i++) {
    const Poly *low = pick(world, 5) ? poly_int(world->algebra, pick(world, 2)) : NULL;
    add_symbol(world, (Symbol){SYMBOL_VAR, .low = low, .multiple_of = pick(world, 4) ? 1 : 2});
  }
  add_symbol(world,
             (Symbol){SYMBOL_CONSTANT, .definition = poly_int(world->algebra, 1 + pick(world, 4))});
  add_index(world);
  add_index(world);
  add_symbol(world, (Symbol){SYMBOL_LOCAL, .definition = random_sample(world, 1).poly});
  add_index(world);
}

static void check_values(World *world, Sample sample) {
  Interval range = poly_interval(sample.poly);
  int64_t alignment = poly_alignment(sample.poly, 64);
  const Poly *expanded = poly_expand(sample.poly);
  Horner nested = poly_horner(sample.poly);
  for (int p = 0; p < world->points.count; p++) {
    Point *point = &world->points.items[p];
    int64_t value = sample.values[p];
    if (nested.factor)
      assert_int_equal(at(nested.inner, point) * at(nested.factor, point) + at(nested.rest, point),
                       value);
    if (at(sample.poly, point) != value || at(expanded, point) != value || value < range.low ||
        value > range.high || value % alignment)
      fail_msg("wrong about %s", poly_text(sample.poly));
  }
}

// The likeliest false claim is the one that misses by 1.
static void check_proofs(World *world, Sample goal, const Sample *facts, int fact_count) {
  PolyList list = {0};
  for (int i = 0; i < fact_count; i++) LIST_PUSH(&world->arena, &list, facts[i].poly);
  int64_t least = INT64_MAX;
  for (int p = 0; p < world->points.count; p++) {
    bool applies = true;
    for (int i = 0; i < fact_count; i++) applies &= facts[i].values[p] >= 0;
    if (applies) least = int_min(least, goal.values[p]);
  }
  if (least == INT64_MAX) return;
  if (poly_proves_not_negative(poly_add_int(goal.poly, -least - 1), &list))
    fail_msg("proved that %s exceeds %d", poly_text(goal.poly), (int)least);
  world->proofs += poly_proves_not_negative(poly_add_int(goal.poly, -least), &list);
}

// Scaling one side and sharing a part give the rules something to find.
static void check_comparison(World *world, Sample a, Sample b, Sample shared, int64_t scale) {
  PolyLess given = {
      poly_add(poly_add(poly_mul_int(a.poly, scale), world->varying.items[0]->poly), shared.poly),
      poly_add(poly_mul_int(b.poly, scale), shared.poly)};
  PolyLess simple = poly_simplify_less(given);
  world->simpler_tests += simple.x != given.x;
  for (int p = 0; p < world->points.count; p++) {
    Point *point = &world->points.items[p];
    if ((at(given.x, point) < at(given.y, point)) != (at(simple.x, point) < at(simple.y, point)))
      fail_msg("wrong about %s < %s", poly_text(given.x), poly_text(given.y));
  }
}

static bool same_sizes(const World *world, const Point *a, const Point *b) {
  for (int i = 0; i < SIZES; i++)
    if (a->values[world->symbols.items[i]->id] != b->values[world->symbols.items[i]->id])
      return false;
  return true;
}

static void check_bounds(World *world, Sample sample) {
  PolyBounds bounds = poly_bounds(sample.poly, &world->varying);
  bool is_exact = bounds.is_exact && world->points.count < MAX_POINTS;
  world->exact_bounds += is_exact;
  for (int p = 0; p < world->points.count;) {
    Point *first = &world->points.items[p];
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (; p < world->points.count && same_sizes(world, first, &world->points.items[p]); p++) {
      least = int_min(least, sample.values[p]);
      most = int_max(most, sample.values[p]);
    }
    int64_t low = bounds.low ? at(bounds.low, first) : INT64_MIN;
    int64_t high = bounds.high ? at(bounds.high, first) : INT64_MAX;
    if (low > least || high < most || (is_exact && (low != least || high != most)))
      fail_msg("wrong bounds for %s", poly_text(sample.poly));
  }
}

static void agrees_with_brute_force(void **state) {
  (void)state;
  int proofs = 0, exact_bounds = 0, simpler_tests = 0;
  for (int round = 0; round < ROUNDS; round++) {
    World world = {.seed = (uint64_t)round * 0x9E3779B97F4A7C15U};
    populate(&world);
    for (int n = 0; n < SAMPLES && world.points.count; n++) {
      Sample sample = random_sample(&world, 1 + n % 3);
      const Sample facts[] = {random_sample(&world, 2), random_sample(&world, 1)};
      check_values(&world, sample);
      check_bounds(&world, sample);
      check_comparison(&world, sample, facts[0], facts[1], 1 + n % 12);
      for (int count = 0; count <= COUNT_OF(facts); count++)
        check_proofs(&world, sample, facts, count);
    }
    proofs += world.proofs;
    exact_bounds += world.exact_bounds;
    simpler_tests += world.simpler_tests;
    arena_free(&world.arena);
  }
  // An algebra that claimed nothing would pass everything above.
  assert_true(proofs > ROUNDS * SAMPLES);
  assert_true(exact_bounds > ROUNDS);
  assert_true(simpler_tests > ROUNDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_brute_force)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
