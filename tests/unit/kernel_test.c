// The Kernel IR's builder and the CUDA printer: small kernels, and the text that they must give.
#include "expect.h"

#include "codegen/codegen.h"
#include "codegen/kernel/builder.h"

typedef struct {
  Arena arena;
  Algebra *algebra;
  Target target;
  Builder *b;
  const Poly *M, *N, *huge, *block, *thread;
  Memory *out;
  const char *text;
} Fixture;

static const Poly *size(Fixture *f, const char *name, int64_t most) {
  Symbol symbol = {SYMBOL_VAR, name, poly_int(f->algebra, 0), .high = poly_int(f->algebra, most)};
  return symbol_create(f->algebra, symbol)->poly;
}

static Memory *array(Fixture *f, const char *name, Type type, bool is_small) {
  Array *source = NEW(&f->arena, Array);
  *source = (Array){ARRAY_INOUT, .name = name};
  return build_global(f->b, name, type, (Address){source, NULL}, is_small);
}

static int set_up(void **state) {
  Fixture *f = *state = calloc(1, sizeof *f);
  f->algebra = algebra_create(&f->arena);
  f->target = target_portable();
  f->M = size(f, "M", 1 << 30);
  f->N = size(f, "N", 1 << 30);
  f->huge = size(f, "H", INT64_C(1) << 40);
  f->b = builder_create(f->algebra, &f->target, (KernelShape){"f", .grid = {f->M}, .block = {256}});
  f->block = build_block_index(f->b, 0);
  f->thread = build_thread_index(f->b, 0);
  f->out = array(f, "Y", TYPE_F32, true);
  return 0;
}

static int tear_down(void **state) {
  arena_free(&((Fixture *)*state)->arena);
  free(*state);
  return 0;
}

static void store(Fixture *f, Memory *memory, const Poly *offset, const Value *value) {
  build_store(f->b, value_element(f->b, memory, POLYS(offset)),
              value_cast(f->b, value, memory->type));
}

static void mark(Fixture *f, const Poly *offset) {
  store(f, f->out, offset, value_int(f->b, TYPE_F32, 1));
}

static bool prints(Fixture *f, const char *part) {
  if (!f->text) {
    Module module = {0};
    LIST_PUSH(&f->arena, &module.kernels, builder_finish(f->b));
    Text text = {.arena = &f->arena};
    cuda_print_kernels(&module, &text);
    f->text = text_string(&text);
  }
  return strstr(f->text, part) != NULL;
}

#define assert_prints(f, part)                                                                     \
  if (!prints(f, part)) fail_msg("no `%s` in\n%s", part, (f)->text)
#define assert_omits(f, part)                                                                      \
  if (prints(f, part)) fail_msg("`%s` in\n%s", part, (f)->text)

static void drops_only_proved_guards(void **state) {
  Fixture *f = *state;
  build_if(f->b, value_within(f->b, f->block, f->M));
  build_return_unless(f->b, value_within(f->b, f->thread, f->N));
  build_if(f->b, value_less(f->b, f->thread, poly_add_int(f->N, 1)));
  mark(f, f->thread);
  build_else(f->b);
  mark(f, build_int(f->b, 77));
  build_end(f->b);
  build_end(f->b);
  assert_prints(f, "  if (threadIdx.x >= N) return;\n  Y[(int)threadIdx.x] = 1.0f;\n}");
  assert_omits(f, "int M");
}

static void makes_a_loop_of_one_trip_an_if(void **state) {
  Fixture *f = *state;
  mark(f, build_for(f->b, "e", f->thread, build_int(f->b, 100), build_int(f->b, 256), UNROLL_AUTO));
  build_end(f->b);
  assert_prints(f, "if (threadIdx.x < 100) Y[");
  assert_omits(f, "for");
}

static void removes_dead_code_with_its_comments(void **state) {
  Fixture *f = *state;
  build_comment(f->b, "About nothing.");
  const Value *sum = build_variable(f->b, "sum", TYPE_F32, value_int(f->b, TYPE_F32, 0));
  const Poly *k = build_for(f->b, "k", build_int(f->b, 0), f->N, build_int(f->b, 1), UNROLL_AUTO);
  const Value *term = value_element(f->b, array(f, "X", TYPE_F32, true), POLYS(k));
  build_store(f->b, sum, value_binary(f->b, OP_MAX, sum, term));
  build_end(f->b);
  build_comment(f->b, "About Y\\");
  mark(f, build_int(f->b, 0));
  assert_prints(f, "f(float *__restrict__ Y) {\n  // About Y_\n  Y[0] = 1.0f;\n}");
  assert_omits(f, "hd_");
}

static void keeps_a_name_only_if_it_is_used_again(void **state) {
  Fixture *f = *state;
  const Value *read = value_element(f->b, f->out, POLYS(f->N));
  store(f, f->out, f->M, build_let(f->b, "once", read));
  const Value *twice = build_let(f->b, "twice", read);
  store(f, f->out, f->N, twice);
  store(f, f->out, f->M, twice);
  assert_prints(f, "Y[M] = Y[N];\n  const float twice = Y[N];\n  Y[N] = twice;\n  Y[M] = twice;");
}

static void widens_only_what_may_overflow(void **state) {
  Fixture *f = *state;
  const Poly *row = build_index(f->b, "row", poly_add_int(f->block, 1));
  const Poly *k = build_for(f->b, "k", build_int(f->b, 0), f->N, build_int(f->b, 1), UNROLL_AUTO);
  const Poly *offset = poly_add(poly_mul(poly_add(poly_mul(row, f->M), k), f->N), k);
  mark(f, offset);
  store(f, array(f, "Z", TYPE_F32, false), offset,
        value_index(f->b, build_index(f->b, "far", poly_add(k, f->huge))));
  build_end(f->b);
  assert_prints(f, "int M, int N, long long H)");
  assert_prints(f, "Y[(row * M + k) * N + k]");
  assert_prints(f, "Z[((long long)row * M + k) * N + k]");
  assert_prints(f, "const long long far = k + H;");
}

static void nests_an_address_whose_dimensions_are_sums(void **state) {
  Fixture *f = *state;
  const Poly *k = build_for(f->b, "k", build_int(f->b, 0), f->N, build_int(f->b, 1), UNROLL_AUTO);
  const Poly *row = build_index(f->b, "row", poly_add_int(f->block, 1));
  build_assume(f->b, poly_add_int(f->M, -2));
  const Poly *plane = poly_add(poly_mul(row, poly_add_int(f->M, -2)), k);
  mark(f, poly_add(poly_mul(plane, poly_add_int(poly_sub(f->N, f->M), 1)), f->thread));
  build_end(f->b);
  assert_prints(f, "Y[(row * (M - 2) + k) * (N - M + 1) + (int)threadIdx.x]");
}

static void divides_a_quotient_by_multiplying(void **state) {
  Fixture *f = *state;
  const Poly *i = build_index(f->b, "i", poly_add(f->block, f->thread));
  const Poly *far = poly_mul(i, f->M);
  build_if(f->b, value_less(f->b, far, build_int(f->b, 1 << 30)));
  mark(f, poly_mod(poly_div(far, f->N), f->M));
  build_end(f->b);
  assert_prints(f, "/ by_N % by_M");
}

static void chooses_the_cheapest_right_division(void **state) {
  Fixture *f = *state;
  const Poly *i = build_index(f->b, "i", poly_add(f->block, f->thread));
  const Poly *before = build_index(f->b, "before", poly_add_int(f->thread, -9));
  mark(f, poly_div(i, f->N));
  mark(f, poly_div_int(i, 3));
  mark(f, poly_mod_int(before, 4));
  mark(f, poly_mod_int(before, 3));
  mark(f, poly_mod(i, f->N));
  assert_prints(f, "Y[i / by_N]");
  assert_prints(f, "i / 3u");
  assert_prints(f, "before = (int)threadIdx.x - 9;");
  assert_prints(f, "Y[before & 3]");
  assert_prints(f, "Y[hd_floor_mod(before, 3)]");
  assert_prints(f, "Y[hd_floor_mod(i, N)]"); // N may be 0
}

static void wraps_only_sums_that_may_overflow(void **state) {
  Fixture *f = *state;
  Memory *words = array(f, "W", TYPE_I32, true);
  const Value *word = value_element(f->b, words, POLYS(f->N));
  const Value *byte =
      value_cast(f->b, value_element(f->b, array(f, "B", TYPE_U8, true), POLYS(f->N)), TYPE_I32);
  store(f, words, f->M, value_binary(f->b, OP_ADD, word, value_binary(f->b, OP_MUL, byte, byte)));
  assert_prints(f, "W[M] = hd_add(W[N], B[N] * B[N]);");
  assert_prints(f, "T hd_add(T a, T b)");
  assert_omits(f, "hd_mul");
}

static void makes_names_legal_and_distinct(void **state) {
  Fixture *f = *state;
  const char *const preferred[] = {"int",    "threadIdx", "expf", "NULL", "M_PIf", "__x",
                                   "hd_add", "Y",         "Y2",   "Y",    "a.b"};
  const char *const names[] = {"int_",     "threadIdx_", "expf_", "NULL_", "M_PIf_", "v__x",
                               "v_hd_add", "Y2",         "Y2_2",  "Y3",    "a_b"};
  for (int i = 0; i < COUNT_OF(preferred); i++)
    mark(f, build_index(f->b, preferred[i], poly_add_int(f->thread, i + 1)));
  for (int i = 0; i < COUNT_OF(names); i++)
    assert_prints(f, text_format(&f->arena, "int %s = threadIdx.x + %d;", names[i], i + 1));
}

static void wraps_long_lines(void **state) {
  Fixture *f = *state;
  const Value *sum = value_int(f->b, TYPE_F32, 1);
  for (int i = 0; i < 60; i++)
    sum =
        value_binary(f->b, OP_ADD, sum, value_element(f->b, f->out, POLYS(poly_add_int(f->N, i))));
  store(f, f->out, f->M, sum);
  assert_prints(f, "] +\n      Y[N + ");
  for (const char *line = f->text; *line; line += strcspn(line, "\n") + 1)
    assert_in_range(strcspn(line, "\n"), 0, 100);
}

static void finds_a_name_used_outside_its_block(void **state) {
  Fixture *f = *state;
  const Poly *k = build_for(f->b, "k", build_int(f->b, 0), f->N, build_int(f->b, 1), UNROLL_AUTO);
  build_end(f->b);
  assert_null(kernel_verify(&f->arena, f->b->kernel));
  mark(f, k);
  assert_string_equal(kernel_verify(&f->arena, f->b->kernel), "`k` is used where it has no value");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(drops_only_proved_guards),
      TEST(makes_a_loop_of_one_trip_an_if),
      TEST(removes_dead_code_with_its_comments),
      TEST(keeps_a_name_only_if_it_is_used_again),
      TEST(widens_only_what_may_overflow),
      TEST(nests_an_address_whose_dimensions_are_sums),
      TEST(divides_a_quotient_by_multiplying),
      TEST(chooses_the_cheapest_right_division),
      TEST(wraps_only_sums_that_may_overflow),
      TEST(makes_names_legal_and_distinct),
      TEST(wraps_long_lines),
      TEST(finds_a_name_used_outside_its_block),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
