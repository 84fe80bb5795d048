// Sectors and bank conflicts of the textbook access patterns.
#include "expect.h"

#include "report/warp.h"

// Each `share` neighbouring lanes read one address, `stride` bytes after the one before.
static WarpRequest strided(int bytes, int start, int stride, int share) {
  WarpRequest request = {.lanes = UINT32_MAX, .bytes = bytes};
  for (int lane = 0; lane < WARP_SIZE; lane++)
    request.addresses[lane] = start + lane / share * stride;
  return request;
}

static void counts_sectors(void **state) {
  (void)state;
  static const int cases[][5] = {
      // bytes, start, stride, sectors, least
      {4, 0, 4, 4, 4}, {4, 4, 4, 5, 4},     {4, 0, 8, 8, 4}, {4, 0, 4096, 32, 4},
      {4, 0, 0, 1, 1}, {16, 0, 16, 16, 16}, {1, 0, 1, 1, 1}, {4, -4, -4, 4, 4},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    WarpRequest request = strided(cases[i][0], cases[i][1], cases[i][2], 1);
    assert_int_equal(warp_sectors(&request).actual, cases[i][3]);
    assert_int_equal(warp_sectors(&request).least, cases[i][4]);
  }
}

static void counts_bank_passes(void **state) {
  (void)state;
  static const int cases[][5] = {
      // bytes, stride, share, passes, least
      {4, 4, 1, 1, 1}, {4, 8, 1, 2, 1}, {4, 128, 1, 32, 1}, {4, 132, 1, 1, 1}, {4, 0, 1, 1, 1},
      {2, 2, 1, 1, 1}, {8, 8, 1, 2, 2}, {16, 16, 1, 4, 4},  {16, 32, 1, 8, 4}, {16, 16, 8, 2, 2},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    WarpRequest request = strided(cases[i][0], 0, cases[i][1], cases[i][2]);
    assert_int_equal(warp_bank_passes(&request, true).actual, cases[i][3]);
    assert_int_equal(warp_bank_passes(&request, true).least, cases[i][4]);
  }
}

static void ignores_idle_lanes(void **state) {
  (void)state;
  WarpRequest request = strided(4, 0, 128, 1);
  request.lanes = 0x80000005;
  assert_int_equal(warp_sectors(&request).actual, 3);
  assert_int_equal(warp_bank_passes(&request, false).actual, 3);
}

static void joins_words_that_all_lanes_align_alike(void **state) {
  (void)state;
  WarpRequest requests[4];
  for (int i = 0; i < 4; i++) requests[i] = strided(4, 4 + 4 * i, 16, 1);
  assert_int_equal(warp_join(requests, 4, true), 2);
  assert_int_equal(requests[0].bytes, 16);
  assert_int_equal(requests[0].addresses[1], 16);
  for (int i = 0; i < 4; i++) requests[i] = strided(4, 4 + 4 * i, 16, 1);
  assert_int_equal(warp_join(requests, 4, false), 3);
  assert_int_equal(requests[1].bytes, 8);
  for (int i = 0; i < 4; i++) requests[i] = strided(4, 4 * i, 20, 1);
  assert_int_equal(warp_join(requests, 4, true), 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(counts_sectors),
                                     cmocka_unit_test(counts_bank_passes),
                                     cmocka_unit_test(ignores_idle_lanes),
                                     cmocka_unit_test(joins_words_that_all_lanes_align_alike)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
