// Rolling a size class back: a candidate that was only tried leaves no requirement.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "plan/sizes/size_class.h"

// A call with M = 64 and N = 96.
typedef struct {
  Arena arena;
  Var vars[2];
  Scalar values[2];
  Arguments arguments;
  SizeClass class;
  const Poly *m, *n;
} Call;

static const Poly *add_size(Call *call, int id, const char *name, int64_t value) {
  call->vars[id] = (Var){.id = id, .name = name, .type = TYPE_I64};
  call->values[id] = (Scalar){TYPE_I64, .i = value};
  Symbol symbol = {SYMBOL_VAR, name, poly_int(call->class.algebra, 0), .var = &call->vars[id]};
  return symbol_create(call->class.algebra, symbol)->poly;
}

static int set_up(void **state) {
  Call *call = *state = test_calloc(1, sizeof *call);
  call->arguments.vars = call->values;
  call->class = (SizeClass){algebra_create(&call->arena), .arguments = &call->arguments};
  call->m = add_size(call, 0, "M", 64);
  call->n = add_size(call, 1, "N", 96);
  return 0;
}

static int tear_down(void **state) {
  arena_free(&((Call *)*state)->arena);
  test_free(*state);
  return 0;
}

static int count_required(const SizeClass *class) {
  int count = 0;
  for (int i = 0; i < class->conditions.count; i++) count += class->conditions.items[i].is_required;
  return count;
}

static void the_algebra_forgets_what_was_required(void **state) {
  Call *call = *state;
  SizeClass *class = &call->class;
  assert_true(class_require_multiple(class, call->n, 4));
  ClassCheckpoint checkpoint = class_checkpoint(class);
  assert_true(class_require_multiple(class, call->n, 32));
  assert_true(class_require_within(class, call->m, 1, 100));
  assert_true(class_require_within(class, poly_sub(call->n, call->m), 0, INT64_MAX));
  assert_true(poly_equals_int(poly_mod_int(call->n, 32), 0));
  assert_true(poly_equals_int(poly_div_int(call->m, 101), 0));
  assert_true(poly_proves_at_most(call->m, call->n, &class->facts));

  class_roll_back(class, checkpoint);
  assert_false(poly_equals_int(poly_mod_int(call->n, 32), 0));
  assert_false(poly_equals_int(poly_div_int(call->m, 101), 0));
  assert_false(poly_proves_at_most(call->m, call->n, &class->facts));
  assert_true(poly_equals_int(poly_mod_int(call->n, 4), 0));
  assert_int_equal(count_required(class), 1);
}

static void answers_stay_and_can_be_required_again(void **state) {
  Call *call = *state;
  SizeClass *class = &call->class;
  assert_true(class_at_most(class, call->m, 100));
  ClassCheckpoint checkpoint = class_checkpoint(class);
  assert_true(class_require_within(class, call->m, INT64_MIN, 100));
  assert_true(class_require_within(class, call->n, INT64_MIN, 100));
  class_roll_back(class, checkpoint);
  assert_int_equal(class->conditions.count, 2);
  assert_int_equal(count_required(class), 0);
  assert_true(class_require_within(class, call->n, INT64_MIN, 100));
  assert_int_equal(count_required(class), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_algebra_forgets_what_was_required),
      TEST(answers_stay_and_can_be_required_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
