// Hash tables, and the reuse of a scratch table's memory.
#include "expect.h"

#include "base/table.h"

enum { KEYS = 1000 };
static const char PLACES[KEYS];

static void fill(Table *table) {
  for (int i = 0; i < KEYS; i++) {
    assert_null(table_get_pointer(table, &PLACES[i]));
    table_put_pointer(table, &PLACES[i], &PLACES[KEYS - 1 - i]);
  }
}

static void expect_filled(const Table *table) {
  for (int i = 0; i < KEYS; i++)
    assert_ptr_equal(table_get_pointer(table, &PLACES[i]), &PLACES[KEYS - 1 - i]);
}

static void scratch_tables_take_no_more_memory_after_the_first(void **state) {
  (void)state;
  Arena arena = {0};
  size_t after_first = 0;
  for (int round = 0; round < 100; round++) {
    Table table = table_scratch(&arena);
    fill(&table);
    expect_filled(&table);
    table_release(&table);
    if (round == 0) after_first = arena.total;
  }
  assert_int_equal(arena.total, after_first);
  arena_free(&arena);
}

static void a_table_in_use_keeps_its_entries(void **state) {
  (void)state;
  Arena arena = {0};
  Table outer = table_scratch(&arena), inner = table_scratch(&arena), lasting = {.arena = &arena};
  fill(&outer);
  fill(&inner);
  table_release(&inner);
  fill(&lasting);
  fill(&inner);
  expect_filled(&outer);
  expect_filled(&lasting);
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(scratch_tables_take_no_more_memory_after_the_first),
      cmocka_unit_test(a_table_in_use_keeps_its_entries),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
