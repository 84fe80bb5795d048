#include "report/warp.h"

#include "base/integer.h"

int warp_distinct(const WarpRequest *request, LaneMask lanes, int unit, int64_t *values) {
  int count = 0;
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    if (!lane_is_in(lanes & request->lanes, lane)) continue;
    int64_t value = int_floor_div(request->addresses[lane], unit);
    int at = count;
    while (at && values[at - 1] > value) at--;
    if (at && values[at - 1] == value) continue;
    for (int i = count++; i > at; i--) values[i] = values[i - 1];
    values[at] = value;
  }
  return count;
}

WarpCost warp_sectors(const WarpRequest *request) {
  int64_t values[WARP_SIZE];
  int bytes = request->bytes * warp_distinct(request, request->lanes, request->bytes, values);
  return (WarpCost){warp_distinct(request, request->lanes, SECTOR_BYTES, values),
                    (int)int_ceil_div(bytes, SECTOR_BYTES)};
}

static bool pairs_agree(const WarpRequest *request, int distance) {
  for (int lane = 0; lane < WARP_SIZE; lane++)
    if (lane_is_in(request->lanes, lane) && lane_is_in(request->lanes, lane ^ distance) &&
        request->addresses[lane] != request->addresses[lane ^ distance])
      return false;
  return true;
}

// A pass moves 128 bytes, so wide accesses are served by half or quarter warps. Twice as many lanes
// go together in a load where each shares its address with a neighbour.
int warp_lanes_per_pass(const WarpRequest *request, bool is_load) {
  int lanes = BANK_COUNT * BANK_BYTES / request->bytes;
  if (is_load && (pairs_agree(request, 1) || pairs_agree(request, 2))) lanes *= 2;
  return (int)int_min(lanes, WARP_SIZE);
}

WarpCost warp_bank_passes(const WarpRequest *request, bool is_load) {
  // An aligned wide access covers whole neighbouring banks, which then act as one.
  int unit = (int)int_max(request->bytes, BANK_BYTES), banks = BANK_COUNT * BANK_BYTES / unit;
  int together = warp_lanes_per_pass(request, is_load);
  WarpCost cost = {0, 0};
  for (int first = 0; first < WARP_SIZE; first += together) {
    int64_t words[WARP_SIZE];
    int count = warp_distinct(request, UINT32_MAX >> (WARP_SIZE - together) << first, unit, words);
    int depths[BANK_COUNT] = {0}, deepest = 0;
    for (int i = 0; i < count; i++)
      deepest = (int)int_max(deepest, ++depths[int_floor_mod(words[i], banks)]);
    cost.actual += deepest;
    cost.least += count > 0;
  }
  return cost;
}

WarpCost warp_constant_passes(const WarpRequest *request) {
  int64_t values[WARP_SIZE];
  return (WarpCost){warp_distinct(request, request->lanes, request->bytes, values), 1};
}
