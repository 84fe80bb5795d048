// Draws the kernels in the order that they run, one in each row. An arc joins the kernel that
// writes an array to each that reads it.
#include <math.h>

#include "report/svg.h"

enum { ROW_PITCH = 40, ARC_ROOM = 110, BAR_WIDTH = 90, WIDTH = 700, LONGEST_LABEL = 44 };

typedef struct {
  Text *out;
  Table writers; // the Row of the latest, by tensor
  Table rows;    // the last, by group
} Dataflow;

typedef struct {
  int y;
} Row;

// The further it goes, the wider it swings.
static void draw_arc(const Dataflow *flow, const Row *from, const Row *to) {
  if (!from || from == to) return;
  double rows = (double)(to->y - from->y) / ROW_PITCH;
  int x = ARC_ROOM - 4, swing = x - (int)(1.3 * x * rows / (rows + 4));
  text_printf(flow->out, "<path class=\"flow\" d=\"M%d %dC%d %d %d %d %d %dm-6 -4l6 4l-6 4\"/>\n",
              x, from->y + 5, swing, from->y + 5, swing, to->y - 5, x, to->y - 5);
}

static const char *names(Arena *arena, const TensorList *tensors) {
  Text text = {.arena = arena};
  for (int i = 0; i < tensors->count; i++) {
    if (text.length > LONGEST_LABEL / 2)
      return text_format(arena, "%s and %d more", text_string(&text), tensors->count - i);
    text_printf(&text, "%s%s", i ? ", " : "", tensors->items[i]->name);
  }
  return text.length ? text_string(&text) : "nothing";
}

// Returns what it reads and writes, in words.
static const char *connect_group(Dataflow *flow, const Group *group, const Row *row) {
  Arena *arena = flow->out->arena;
  TensorList read = {0}, written = {0};
  for (int i = 0; i < group->tasks.count; i++) {
    TermList accesses = task_accesses(group->tasks.items[i]);
    for (int n = 0; n < accesses.count; n++) {
      Tensor *tensor = accesses.items[n]->read.tensor;
      if (tensor->whole) tensor = tensor->whole;
      TensorList *list = n == accesses.count - 1 ? &written : &read;
      if (tensor->id >= 0 && !tensor->is_local && !LIST_HAS(&written, tensor) &&
          !LIST_HAS(list, tensor))
        LIST_PUSH(arena, list, tensor);
    }
  }
  for (int i = 0; i < read.count; i++)
    draw_arc(flow, table_get_pointer(&flow->writers, read.items[i]), row);
  for (int i = 0; i < written.count; i++) table_put_pointer(&flow->writers, written.items[i], row);
  // Its helpers, and its own earlier kernels, leave it buffers that no statement names.
  for (int i = 0; i < group->before.count; i++)
    draw_arc(flow, table_get_pointer(&flow->rows, group->before.items[i]), row);
  draw_arc(flow, table_get_pointer(&flow->rows, group), row);
  table_put_pointer(&flow->rows, group, row);
  for (int i = 0; i < group->after.count; i++)
    table_put_pointer(&flow->rows, group->after.items[i], row);
  return text_format(arena, "reads %s; writes %s", names(arena, &read), names(arena, &written));
}

void picture_dataflow(const Explanation *explanation, Text *out) {
  Arena *arena = out->arena;
  Dataflow flow = {out, {.arena = arena}, {.arena = arena}};
  const KernelFigures *dearest = explanation->by_time.items[0];
  svg_open(out, WIDTH, explanation->by_time.count * ROW_PITCH);
  for (int i = 0, y = ROW_PITCH / 2; i < explanation->module->kernels.count; i++) {
    const KernelFigures *figures = &explanation->kernels[i];
    if (!figures->launches) continue;
    const char *arrays =
        connect_group(&flow, figures->group, arena_copy(arena, &(Row){y}, 1, sizeof(Row)));
    double share = figures->seconds > 0 ? figures->seconds / dearest->seconds : 0;
    svg_box(out, "frame", (Box){ARC_ROOM, y - 12, BAR_WIDTH, 24});
    svg_box(out, figures == dearest ? "c1" : "c0",
            (Box){ARC_ROOM, y - 12, (int)round(BAR_WIDTH * share), 24});
    svg_text(out, "start", ARC_ROOM + 6, y, wording_duration(arena, figures->seconds));
    svg_text(out, "heading", ARC_ROOM + BAR_WIDTH + 10, y - 8,
             wording_launch_title(explanation, figures));
    svg_text(out, "start", ARC_ROOM + BAR_WIDTH + 10, y + 8, arrays);
    y += ROW_PITCH;
  }
  svg_close(out, "The dataflow: the kernels in order, with their times. An arrow leads from the "
                 "one that writes an array to one that reads it, within an iteration of any loop.");
}
