// Draws the roofline, and the bars of a sweep.
#include <math.h>
#include <string.h>

#include "report/svg.h"

// ---- The roofline ----
// Both axes are logarithmic, in decades of operations for each byte and for each second.

static const Box PLOT = {92, 12, 700, 240};
enum { LEAST_INTENSITY = -2, INTENSITY_DECADES = 6, RATE_DECADES = 5 };

typedef struct {
  double bandwidth, peak;
  int least_rate;
} Roof;

static int x_of(double intensity) {
  double share = (log10(intensity) - LEAST_INTENSITY) / INTENSITY_DECADES;
  return PLOT.x + (int)(PLOT.width * fmin(fmax(share, 0), 1));
}

static int y_of(const Roof *roof, double rate) {
  double share = (log10(rate) - roof->least_rate) / RATE_DECADES;
  return PLOT.y + PLOT.height - (int)(PLOT.height * fmin(fmax(share, 0), 1));
}

static void draw_axes(const Roof *roof, Text *out) {
  static const char *const intensities[] = {"0.01", "0.1", "1", "10", "100", "1000", "10000"};
  int bottom = PLOT.y + PLOT.height;
  svg_box(out, "frame", PLOT);
  for (int i = 0; i <= INTENSITY_DECADES; i++) {
    int x = PLOT.x + PLOT.width * i / INTENSITY_DECADES;
    svg_line(out, "rule", x, PLOT.y, x, bottom);
    svg_text(out, "middle", x, bottom + 12, intensities[i]);
  }
  for (int i = 0; i <= RATE_DECADES; i++) {
    int y = bottom - PLOT.height * i / RATE_DECADES, decade = roof->least_rate + i;
    svg_line(out, "rule", PLOT.x, y, PLOT.x + PLOT.width, y);
    svg_text(out, "end", PLOT.x - 6, y,
             text_format(out->arena, "%.0f %cFLOP/s", pow(10, decade % 3), " kMGTPE"[decade / 3]));
  }
  svg_text(out, "middle", PLOT.x + PLOT.width / 2, bottom + 30, "FLOP for each byte");
}

// Its key goes in the corner under the roof, `row` lines up.
static void draw_point(const Roof *roof, double intensity, const char *class, const char *label,
                       int row, Text *out) {
  intensity = fmax(intensity, pow(10, LEAST_INTENSITY));
  int x = x_of(intensity), y = y_of(roof, fmin(roof->peak, intensity * roof->bandwidth));
  int key_x = PLOT.x + PLOT.width - 20, key_y = PLOT.y + PLOT.height - 14 - 18 * row;
  svg_box(out, class, (Box){x - 5, y - 5, 10, 10});
  svg_box(out, class, (Box){key_x, key_y - 5, 10, 10});
  svg_text(out, "end", key_x - 6, key_y, label);
}

void picture_roofline(const Explanation *explanation, Text *out) {
  const Target *target = &explanation->plan->target;
  const Work *work = &explanation->roofline.work;
  Roof roof = {target->bytes_per_second,
               work->peak_flops > 0 ? work->peak_flops : target->f32_flops, 0};
  roof.least_rate = (int)fmin(fmax(ceil(log10(roof.peak * 1.5)) - RATE_DECADES, 0), 15);
  svg_open(out, PLOT.x + PLOT.width + 40, PLOT.y + PLOT.height + 40);
  draw_axes(&roof, out);
  double start = fmax(pow(10, LEAST_INTENSITY), pow(10, roof.least_rate) / roof.bandwidth);
  int ridge = x_of(roof.peak / roof.bandwidth), top = y_of(&roof, roof.peak);
  svg_line(out, "roof", x_of(start), y_of(&roof, start * roof.bandwidth), ridge, top);
  svg_line(out, "roof", ridge, top, PLOT.x + PLOT.width, top);
  double requested =
      explanation->occurrences.count == 1
          ? explanation->kernels[explanation->occurrences.items->number].requested_bytes
          : 0;
  if (requested > 1.1 * work->bytes)
    draw_point(&roof, work->flops / requested, "bad", "if no cache helps", 1, out);
  draw_point(&roof, explanation->roofline.intensity, "mark", "if each element moves once", 0, out);
  svg_close(out, "The roofline: the highest rate that memory, on the slope, and arithmetic, on the "
                 "level, allow.");
}

// ---- A sweep ----

enum { BAR_PITCH = 36, BAR_HEIGHT = 12, BAR_WIDTH = 410, SWEEP_WIDTH = 850 };

void picture_sweep(const Report *report, Text *out) {
  // One hopeless schedule must not flatten the rest.
  double longest = 0;
  for (int i = 0; i < report->sweep.count; i++)
    longest = fmax(longest, report->sweep.items[i].seconds);
  longest = fmin(longest, 10 * report->sweep.items[0].seconds);
  svg_open(out, SWEEP_WIDTH, report->sweep.count * BAR_PITCH);
  for (int i = 0; i < report->sweep.count; i++) {
    const SweepEntry *entry = &report->sweep.items[i];
    int y = i * BAR_PITCH,
        width = longest > 0 ? (int)(BAR_WIDTH * fmin(entry->seconds / longest, 1)) : 0;
    svg_text(out, "code", 0, y + 8, entry->label);
    svg_box(out, entry->is_wrong ? "bad" : i ? "c0" : "mark", (Box){0, y + 17, width, BAR_HEIGHT});
    // There is room only for the verdict's first clause.
    svg_text(out, "start", width + 6, y + 17 + BAR_HEIGHT / 2,
             text_format(out->arena, "%s, %.0f%% occupancy, %.*s",
                         wording_duration(out->arena, entry->seconds), 100 * entry->occupancy,
                         (int)strcspn(entry->verdict, ","), entry->verdict));
  }
  svg_close(out, "Time for one run of each schedule. Bars stop at ten times the fastest.");
}
