// Draws one warp's request: its 32 lanes in a row, and under them the sectors of global memory or
// the banks of shared memory that their addresses fall in.
#include "base/integer.h"
#include "report/svg.h"

enum {
  CELL = 26,
  LANE_HEIGHT = 18,
  TARGET_TOP = 58,
  WIDTH = WARP_SIZE * CELL,
  PASS_HEIGHT = 16,
  MAX_STACK = 128
};

static const char *colour(Arena *arena, int number) {
  return text_format(arena, "c%d cell", number % COLOUR_COUNT);
}

static void draw_lane(int lane, const char *class, Text *out) {
  svg_box(out, class, (Box){lane * CELL, 1, CELL, LANE_HEIGHT});
  svg_text(out, "middle small", lane * CELL + CELL / 2, 1 + LANE_HEIGHT / 2,
           text_format(out->arena, "%d", lane));
}

static int place_of(const int64_t *values, int64_t value) {
  int at = 0;
  while (values[at] != value) at++;
  return at;
}

// Sectors that are neighbours in memory touch, and the rest stand apart.
static void draw_sectors(const WarpRequest *request, Text *out) {
  int64_t sectors[WARP_SIZE];
  int count = warp_distinct(request, request->lanes, SECTOR_BYTES, sectors);
  int pitch = (int)int_min(WIDTH / count, 8 * CELL), widths[WARP_SIZE] = {0};
  svg_open(out, WIDTH + 1, TARGET_TOP + LANE_HEIGHT + 2);
  for (int i = 0; i < count; i++) {
    widths[i] = i + 1 < count && sectors[i + 1] != sectors[i] + 1 ? pitch - 6 : pitch;
    svg_box(out, "frame", (Box){i * pitch, TARGET_TOP, widths[i], LANE_HEIGHT});
  }
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    if (!lane_is_in(request->lanes, lane)) {
      draw_lane(lane, "frame", out);
      continue;
    }
    int at = place_of(sectors, int_floor_div(request->addresses[lane], SECTOR_BYTES));
    int byte = (int)int_floor_mod(request->addresses[lane], SECTOR_BYTES);
    Box used = {at * pitch + byte * widths[at] / SECTOR_BYTES, TARGET_TOP,
                request->bytes * widths[at] / SECTOR_BYTES, LANE_HEIGHT};
    draw_lane(lane, colour(out->arena, at), out);
    svg_box(out, colour(out->arena, at), used);
    svg_line(out, "wire", lane * CELL + CELL / 2, 1 + LANE_HEIGHT, used.x + used.width / 2,
             TARGET_TOP);
  }
}

// Words of one bank stack up, and each row of the stack takes a pass.
static void draw_banks(const WarpRequest *request, bool is_load, Text *out) {
  int unit = (int)int_max(request->bytes, BANK_BYTES), banks = BANK_COUNT * BANK_BYTES / unit;
  int together = warp_lanes_per_pass(request, is_load),
      passes = warp_bank_passes(request, is_load).actual;
  int height = (int)int_min(PASS_HEIGHT, MAX_STACK / passes), width = WIDTH / banks, row = 0;
  svg_open(out, WIDTH + 1, TARGET_TOP + passes * height + 2);
  for (int bank = 0; bank < BANK_COUNT; bank++)
    svg_box(out, "frame", (Box){bank * CELL, TARGET_TOP, CELL, passes * height});
  for (int first = 0; first < WARP_SIZE; first += together) {
    int64_t words[WARP_SIZE];
    int count = warp_distinct(request, UINT32_MAX >> (WARP_SIZE - together) << first, unit, words);
    int depths[BANK_COUNT] = {0}, rows[WARP_SIZE] = {0}, deepest = 0;
    for (int i = 0; i < count; i++) {
      int bank = (int)int_floor_mod(words[i], banks);
      rows[i] = row + depths[bank]++;
      deepest = (int)int_max(deepest, depths[bank]);
      svg_box(out, depths[bank] > 1 ? "bad cell" : colour(out->arena, rows[i]),
              (Box){bank * width, TARGET_TOP + rows[i] * height, width, height});
    }
    for (int lane = first; lane < first + together; lane++) {
      int64_t word = int_floor_div(request->addresses[lane], unit);
      int pass = lane_is_in(request->lanes, lane) ? rows[place_of(words, word)] : -1;
      draw_lane(lane, pass < 0 ? "frame" : pass > row ? "bad cell" : colour(out->arena, pass), out);
      if (pass >= 0)
        svg_line(out, "wire", lane * CELL + CELL / 2, 1 + LANE_HEIGHT,
                 (int)int_floor_mod(word, banks) * width + width / 2, TARGET_TOP);
    }
    row += deepest;
  }
}

void picture_request(const Traffic *traffic, Text *out) {
  const Memory *memory = traffic->memory;
  if (!traffic->example.lanes || memory->space == SPACE_CONSTANT) return;
  if (memory->space == SPACE_GLOBAL)
    draw_sectors(&traffic->example, out);
  else
    draw_banks(&traffic->example, traffic->kind == TRAFFIC_LOAD, out);
  svg_close(out, text_format(out->arena, "%s, %s %s: lanes over %s. On average, %s.", memory->name,
                             space_name(memory->space), traffic_kind_name(traffic->kind),
                             memory->space == SPACE_GLOBAL ? "32-byte sectors"
                                                           : "the 32 banks, a row for each pass",
                             wording_cost(out->arena, traffic)));
}
