// Printed indices against exact arithmetic, at sizes that no emulated kernel reaches. Random Polys
// over symbols that reach past 2^31 are printed, and the text is evaluated by C's rules for int,
// unsigned and long long. It must give the Poly's value, and never overflow a signed type.
#include "expect.h"

#include "base/integer.h"
#include "codegen/cuda/printer.h"

enum { ROUNDS = 600, SYMBOLS = 6, POLYS_PER_ROUND = 25, POINTS = 24 };

typedef struct {
  Type type;
  int64_t value;
} Number;

typedef struct {
  uint64_t seed;
  const Symbol *symbols[SYMBOLS]; // named `a` and on
  Number numbers[SYMBOLS];
  const char *text, *at;
} World;

// ---- A C evaluator ----

static bool accept(World *world, const char *token) {
  if (strncmp(world->at, token, strlen(token)) != 0) return false;
  world->at += strlen(token);
  return true;
}

static Number converted(Number number, Type type) {
  if (type == TYPE_I64) return (Number){type, number.value};
  return (Number){type, type == TYPE_I32 ? (int64_t)(int32_t)number.value : (uint32_t)number.value};
}

// `f` and `m` are floor division and modulus, `w` is hd_wrap, and `<` and `>` are min and max.
static Number operate(const World *world, Number left, char op, Number right) {
  if (op == 'w') {
    left = converted(left, TYPE_I32);
    right = converted(right, TYPE_I32);
  }
  Type type = op == 's' ? left.type : type_meet(left.type, right.type);
  int64_t a = converted(left, type).value, b = converted(right, type).value, result = 0;
  if (strchr("fm<>", op) && left.type != right.type) fail_msg("mixed types in %s", world->text);
  if ((op == '/' || op == '%') && !b) fail_msg("division by zero in %s", world->text);
  switch (op) {
  case '+': result = a + b; break;
  case '-': result = a - b; break;
  case '*': result = (int64_t)((uint64_t)a * (uint64_t)b); break;
  case '/': result = b ? a / b : 0; break;
  case '%': result = b ? a % b : 0; break;
  case 's': result = a >> b; break;
  case '&': result = a & b; break;
  case 'f': result = int_floor_div(a, b); break;
  case 'm': result = int_floor_mod(a, b); break;
  case 'w': result = a < 0 ? a + b : a < b ? a : a - b; break;
  default: result = op == '<' ? int_min(a, b) : int_max(a, b); break;
  }
  if (type == TYPE_I32 && result != (int32_t)result) fail_msg("overflow in %s", world->text);
  return converted((Number){type, result}, type);
}

static Number evaluate(World *world, int level);

static Number evaluate_operand(World *world) {
  static const char *const calls[] = {"<min(", ">max(", "fhd_floor_div(", "mhd_floor_mod(",
                                      "whd_wrap("};
  if (accept(world, "(int)")) return converted(evaluate_operand(world), TYPE_I32);
  if (accept(world, "(unsigned)")) return converted(evaluate_operand(world), TYPE_U32);
  if (accept(world, "(long long)")) return converted(evaluate_operand(world), TYPE_I64);
  if (accept(world, "-") || accept(world, "hd_negate"))
    return operate(world, (Number){TYPE_I32, 0}, '-', evaluate_operand(world));
  for (int i = 0; i < COUNT_OF(calls); i++) {
    if (!accept(world, calls[i] + 1)) continue;
    Number left = evaluate(world, 0);
    assert_true(accept(world, ", "));
    Number result = operate(world, left, calls[i][0], evaluate(world, 0));
    assert_true(accept(world, ")"));
    return result;
  }
  if (accept(world, "(")) {
    Number inner = evaluate(world, 0);
    assert_true(accept(world, ")"));
    return inner;
  }
  if (*world->at >= 'a' && *world->at < 'a' + SYMBOLS) return world->numbers[*world->at++ - 'a'];
  char *end = NULL;
  int64_t value = strtoll(world->at, &end, 10);
  world->at = end;
  return (Number){accept(world, "LL") ? TYPE_I64 : accept(world, "u") ? TYPE_U32 : TYPE_I32, value};
}

static Number evaluate(World *world, int level) {
  static const char *const levels[][3] = {
      {"& & "}, {"s >> "}, {"+ + ", "- - "}, {"* * ", "/ / ", "% % "}};
  if (level == COUNT_OF(levels)) return evaluate_operand(world);
  Number result = evaluate(world, level + 1);
  for (int i = 0; i < COUNT_OF(levels[level]) && levels[level][i]; i++) {
    if (!accept(world, levels[level][i] + 1)) continue;
    result = operate(world, result, levels[level][i][0], evaluate(world, level + 1));
    i = -1;
  }
  return result;
}

// ---- Random Polys and points ----

static int64_t pick(World *world, int64_t count) {
  world->seed = world->seed * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)((world->seed >> 20) % (uint64_t)count);
}

static void add_symbols(World *world, Algebra *algebra, Printer *printer) {
  static const int64_t reaches[] = {7, 255, 46341, 65536, 1 << 30, INT32_MAX, INT64_C(1) << 33};
  for (int i = 0; i < SYMBOLS; i++) {
    int64_t high = reaches[pick(world, COUNT_OF(reaches))],
            low = pick(world, 5) ? pick(world, 2) : -high;
    Symbol symbol = {i < 2 ? SYMBOL_VAR : SYMBOL_LOCAL, text_format(printer->arena, "%c", 'a' + i),
                     poly_int(algebra, low), .high = poly_int(algebra, high)};
    world->symbols[i] = symbol_create(algebra, symbol);
    // Some are unsigned, as threadIdx is.
    world->numbers[i].type = high > INT32_MAX ? TYPE_I64 : i > 3 && low >= 0 ? TYPE_U32 : TYPE_I32;
    printer_bind(printer, world->symbols[i], code_primary(symbol.name, world->numbers[i].type));
  }
}

// `reach` bounds every value on the way, as whoever makes a Poly must.
static const Poly *random_poly(World *world, int depth, double *reach) {
  static const Poly *(*const builders[])(const Poly *, const Poly *) = {
      poly_mul, poly_mul, poly_add, poly_add, poly_sub,
      poly_sub, poly_div, poly_mod, poly_min, poly_max};
  static const int numbers[] = {-3, 1, 2, 3, 4, 128, 1 << 20};
  if (!depth) {
    const Poly *leaf = world->symbols[pick(world, SYMBOLS)]->poly;
    if (!pick(world, 4)) leaf = poly_int(leaf->algebra, numbers[pick(world, COUNT_OF(numbers))]);
    *reach = 3 + (double)int_max(poly_interval(leaf).high, 0);
    return leaf;
  }
  double other = 0;
  int64_t op = pick(world, COUNT_OF(builders));
  const Poly *a = random_poly(world, depth - 1, reach),
             *b = random_poly(world, (int)pick(world, depth), &other);
  *reach = builders[op] == poly_mul ? *reach * other : *reach + other;
  return builders[op](a, b);
}

static int64_t value_of(const Symbol *symbol, void *world) {
  return ((World *)world)->numbers[*symbol->name - 'a'].value;
}

static void check_at_points(World *world, const Poly *poly) {
  for (int point = 0; point < POINTS; point++) {
    for (int i = 0; i < SYMBOLS; i++) {
      Interval range = poly_interval(world->symbols[i]->poly);
      int64_t choice = pick(world, 4);
      world->numbers[i].value = choice < 2    ? range.high
                                : choice == 2 ? range.low
                                              : range.low + pick(world, range.high - range.low);
    }
    world->at = world->text;
    int64_t value = evaluate(world, 0).value;
    if (*world->at || value != poly_evaluate_with(poly, value_of, world))
      fail_msg("%s is not %s", world->text, poly_text(poly));
  }
}

static void printed_indices_are_exact(void **state) {
  (void)state;
  int narrow = 0, wide = 0;
  for (int round = 0; round < ROUNDS; round++) {
    Arena arena = {0};
    World world = {.seed = (uint64_t)round * 0x9E3779B97F4A7C15U};
    Printer printer = printer_create(&(Text){.arena = &arena});
    printer.kernel = NEW(&arena, Kernel);
    add_symbols(&world, algebra_create(&arena), &printer);
    for (int n = 0; n < POLYS_PER_ROUND; n++) {
      double reach = 0;
      const Poly *poly = random_poly(&world, 1 + n % 4, &reach);
      if (reach > 0x1p61) continue;
      Code code = cuda_index(&printer, poly, n % 2 ? INDEX_SIGNED : INDEX_NATURAL);
      ++*(code.type == TYPE_I64 ? &wide : &narrow);
      world.text = code.text;
      check_at_points(&world, poly);
    }
    arena_free(&arena);
  }
  assert_true(narrow > ROUNDS && wide > ROUNDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(printed_indices_are_exact)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
