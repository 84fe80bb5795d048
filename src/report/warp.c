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

// Which word of an aligned group every lane wants, or -1 if the lanes differ. The compiler must
// prove the alignment, and that all lanes show the same is the best sign that it can.
static int word_in_group(const WarpRequest *request, int bytes) {
  int64_t offset = -1;
  for (int lane = 0; lane < WARP_SIZE && request->bytes == BANK_BYTES; lane++) {
    if (!lane_is_in(request->lanes, lane)) continue;
    int64_t own = int_floor_mod(request->addresses[lane], bytes);
    if (offset >= 0 && own != offset) return -1;
    offset = own;
  }
  return offset < 0 ? -1 : (int)offset / BANK_BYTES;
}

static bool share_a_group(const WarpRequest *a, const WarpRequest *b, int bytes) {
  if (a->lanes != b->lanes) return false;
  for (int lane = 0; lane < WARP_SIZE; lane++)
    if (lane_is_in(a->lanes, lane) &&
        int_floor_div(a->addresses[lane], bytes) != int_floor_div(b->addresses[lane], bytes))
      return false;
  return word_in_group(b, bytes) >= 0;
}

// Widens requests[first] to a whole group if enough of its words are wanted, and drops the others.
static int join_group(WarpRequest *requests, int first, int count, int bytes, int enough) {
  WarpRequest *wide = &requests[first];
  if (word_in_group(wide, bytes) < 0) return count;
  unsigned words = 0;
  for (int i = first; i < count; i++)
    if (share_a_group(wide, &requests[i], bytes))
      words |= 1U << (unsigned)word_in_group(&requests[i], bytes) % 4;
  if (__builtin_popcount(words) < enough) return count;
  int kept = first + 1;
  for (int i = kept; i < count; i++)
    if (!share_a_group(wide, &requests[i], bytes)) requests[kept++] = requests[i];
  wide->bytes = bytes;
  for (int lane = 0; lane < WARP_SIZE; lane++)
    wide->addresses[lane] -= int_floor_mod(wide->addresses[lane], bytes);
  return kept;
}

// A load may fetch one word that nothing wants.
int warp_join(WarpRequest *requests, int count, bool is_load) {
  for (int i = 0; i < count; i++) count = join_group(requests, i, count, 16, is_load ? 3 : 4);
  for (int i = 0; i < count; i++) count = join_group(requests, i, count, 8, 2);
  return count;
}
