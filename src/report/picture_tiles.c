// Draws who computes what, in three steps of magnification: blocks over the whole range, warps over
// one block's tile, and threads over one warp's share. Two axes are shown, the others held at 0.
#include <inttypes.h>

#include "base/integer.h"
#include "report/svg.h"

enum { PANEL = 256, STRIP = 40, GAP = 44, TOP = 26, MAX_GRID_LINES = 32, MAX_CELLS = 1 << 18 };

typedef struct {
  const Explanation *explanation;
  const Tiling *tiling;
  int across, down,
      inner;         // places in the tiling, or -1; `inner` is a reduced axis that is not shown
  int width, height; // of a block's tile
  int *owners;       // the first thread to hold each point of it, or -1
} Canvas;

static int digits_offset(const DigitList *digits, int axis, int number) {
  int offset = 0;
  for (int i = 0; i < digits->count; number /= digits->items[i++].extent)
    if (digits->items[i].axis == axis)
      offset += number % digits->items[i].extent * digits->items[i].stride;
  return offset;
}

static bool is_shared_out(const TiledAxis *axis) {
  return !axis->is_reduced || axis->thread < axis->block;
}

// A task's axes come in the order of its target's subscripts. A reduced index is not among them.
static int place_in(const Task *task, const TiledAxis *axis) {
  const Axis *found = axes_find(&task->axes, axis->symbol);
  return found ? (int)(found - task->axes.items) : task->axes.count;
}

// The two axes with the largest tiles, the later index running across as it would in an array.
static void choose_axes(Canvas *canvas, const Task *task) {
  const TiledAxis *axes = canvas->tiling->items;
  int first = -1, second = -1;
  canvas->inner = -1;
  for (int i = 0; i < canvas->tiling->count; i++) {
    if (!is_shared_out(&axes[i])) {
      canvas->inner = i;
    } else if (first < 0 || axes[i].block > axes[first].block) {
      second = first;
      first = i;
    } else if (second < 0 || axes[i].block > axes[second].block) {
      second = i;
    }
  }
  bool swaps = second >= 0 && place_in(task, &axes[second]) > place_in(task, &axes[first]);
  canvas->across = swaps ? second : first;
  canvas->down = swaps ? first : second;
}

static void find_owners(Canvas *canvas, const Layout *layout) {
  canvas->owners = NEW_ARRAY(canvas->explanation->arena, int, canvas->width * canvas->height);
  for (int i = 0; i < canvas->width * canvas->height; i++) canvas->owners[i] = -1;
  for (int thread = layout_threads(layout) - 1; thread >= 0; thread--) {
    for (int slot = layout_slots(layout) - 1; slot >= 0; slot--) {
      int x = digits_offset(&layout->thread, canvas->across, thread) +
              digits_offset(&layout->slot, canvas->across, slot);
      int y = digits_offset(&layout->thread, canvas->down, thread) +
              digits_offset(&layout->slot, canvas->down, slot);
      if (x < canvas->width && y < canvas->height) canvas->owners[y * canvas->width + x] = thread;
    }
  }
}

static const char *axis_name(const Canvas *canvas, int axis) {
  return axis < 0 ? "" : canvas->tiling->items[axis].symbol->name;
}

static void draw_heading(const Canvas *canvas, int x, const char *what, int64_t width,
                         int64_t height, Text *out) {
  const char *rows = canvas->down < 0 ? ""
                                      : text_format(out->arena, "%" PRId64 " %s \u00d7 ", height,
                                                    axis_name(canvas, canvas->down));
  svg_text(out, "heading", x, 10,
           text_format(out->arena, "%s %s%" PRId64 " %s", what, rows, width,
                       axis_name(canvas, canvas->across)));
}

// ---- The grid ----

static int64_t extent_of(const Canvas *canvas, int axis) {
  if (axis < 0) return 1;
  const TiledAxis *tiled = &canvas->tiling->items[axis];
  return int_max(explanation_extent(canvas->explanation, tiled), tiled->block);
}

// Beside the result lie the operands, with the strips of them that the marked block reads.
static void draw_operands(const Canvas *canvas, Box result, Box tile, Text *out) {
  const int side = STRIP - 6;
  svg_box(out, "frame", (Box){0, result.y, side, result.height});
  svg_box(out, "c1", (Box){0, tile.y, side, tile.height});
  svg_box(out, "frame", (Box){result.x, TOP, result.width, side});
  svg_box(out, "c2", (Box){tile.x, TOP, tile.width, side});
  svg_text(out, "middle", side / 2, result.y + result.height - 10,
           axis_name(canvas, canvas->inner));
  svg_text(out, "middle", result.x + result.width - 10, TOP + side / 2,
           axis_name(canvas, canvas->inner));
}

static void draw_grid(const Canvas *canvas, Text *out) {
  int64_t width = extent_of(canvas, canvas->across), height = extent_of(canvas, canvas->down);
  // More blocks than this would blur, and the heading gives the true extents.
  int64_t columns = int_min(int_ceil_div(width, canvas->width), MAX_GRID_LINES);
  int64_t rows = int_min(int_ceil_div(height, canvas->height), MAX_GRID_LINES);
  int margin = canvas->inner >= 0 && canvas->down >= 0 ? STRIP : 0;
  Box box = {margin, TOP + margin, PANEL - margin, canvas->down < 0 ? STRIP : PANEL - margin};
  draw_heading(canvas, 0, "The grid covers", width, height, out);
  svg_box(out, "frame", box);
  for (int64_t i = 1; i < columns; i++)
    svg_line(out, "rule", box.x + (int)(box.width * i / columns), box.y,
             box.x + (int)(box.width * i / columns), box.y + box.height);
  for (int64_t i = 1; i < rows; i++)
    svg_line(out, "rule", box.x, box.y + (int)(box.height * i / rows), box.x + box.width,
             box.y + (int)(box.height * i / rows));
  Box tile = {box.x, box.y, (int)int_max(box.width / columns, 3),
              (int)int_max(box.height / rows, 3)};
  if (margin) draw_operands(canvas, box, tile, out);
  svg_box(out, "mark", tile);
}

// ---- Warps and threads ----

// A view of the tile's corner, in which each `group` threads up to `limit` have one colour.
typedef struct {
  int left, width, height, group, limit;
} Zoom;

static int group_at(const Canvas *canvas, const Zoom *zoom, int x, int y) {
  if (x < 0 || y < 0 || x >= zoom->width || y >= zoom->height) return -1;
  int owner = canvas->owners[y * canvas->width + x];
  return owner < 0 || owner >= zoom->limit ? -1 : owner / zoom->group;
}

static void draw_patch(const Canvas *canvas, const Zoom *zoom, int x, int y, Text *out) {
  int group = group_at(canvas, zoom, x, y), right = x, bottom = y;
  while (group_at(canvas, zoom, right, y) == group) right++;
  while (group_at(canvas, zoom, x, bottom) == group) bottom++;
  int side = canvas->down < 0 ? STRIP : PANEL;
  Box box = {zoom->left + x * PANEL / zoom->width, TOP + y * side / zoom->height, 0, 0};
  box.width = zoom->left + right * PANEL / zoom->width - box.x;
  box.height = TOP + bottom * side / zoom->height - box.y;
  bool is_first_thread = zoom->group == 1 && !group;
  svg_box(out,
          is_first_thread ? "mark"
                          : text_format(out->arena, "c%d%s", group % COLOUR_COUNT,
                                        box.width > 3 && box.height > 3 ? " cell" : ""),
          box);
  if (box.width >= 14 && box.height >= 12)
    svg_text(out, is_first_thread ? "middle small inverse" : "middle small", box.x + box.width / 2,
             box.y + box.height / 2, text_format(out->arena, "%d", group));
}

// Layouts are products of digits, so every patch of one colour is a rectangle.
static void draw_zoom(const Canvas *canvas, const Zoom *zoom, const char *what, Text *out) {
  draw_heading(canvas, zoom->left, what, zoom->width, zoom->height, out);
  svg_box(out, "frame", (Box){zoom->left, TOP, PANEL, canvas->down < 0 ? STRIP : PANEL});
  for (int y = 0; y < zoom->height; y++) {
    for (int x = 0; x < zoom->width; x++) {
      int group = group_at(canvas, zoom, x, y);
      bool starts_row = group >= 0 && group_at(canvas, zoom, x - 1, y) != group;
      if (starts_row && group_at(canvas, zoom, x, y - 1) != group)
        draw_patch(canvas, zoom, x, y, out);
    }
  }
}

static Zoom first_warp(const Canvas *canvas) {
  Zoom zoom = {2 * (PANEL + GAP), 1, 1, 1, WARP_SIZE};
  for (int i = 0; i < canvas->width * canvas->height; i++) {
    if (canvas->owners[i] < 0 || canvas->owners[i] >= WARP_SIZE) continue;
    zoom.width = (int)int_max(zoom.width, i % canvas->width + 1);
    zoom.height = i / canvas->width + 1;
  }
  return zoom;
}

void picture_tiles(const Explanation *explanation, const KernelFigures *figures, Text *out) {
  Canvas canvas = {.explanation = explanation, .tiling = &figures->group->tiling};
  choose_axes(&canvas, figures->group->tasks.items[0]);
  if (!figures->is_main || canvas.across < 0) return;
  canvas.width = canvas.tiling->items[canvas.across].block;
  canvas.height = canvas.down < 0 ? 1 : canvas.tiling->items[canvas.down].block;
  if ((int64_t)canvas.width * canvas.height > MAX_CELLS) return;
  find_owners(&canvas, &figures->group->layout);
  svg_open(out, 3 * PANEL + 2 * GAP + 2, TOP + (canvas.down < 0 ? STRIP : PANEL) + 2);
  draw_grid(&canvas, out);
  draw_zoom(&canvas, &(Zoom){PANEL + GAP, canvas.width, canvas.height, WARP_SIZE, INT32_MAX},
            "A block covers", out);
  Zoom warp = first_warp(&canvas);
  draw_zoom(&canvas, &warp, "Warp 0 spans", out);
  svg_close(
      out, "Left: the blocks, with one marked. Middle: that block's tile, coloured by warp. Right: "
           "the first warp's share, numbered by thread, with thread 0's registers marked.");
}
