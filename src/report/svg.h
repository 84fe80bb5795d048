// The page's pictures, and the few shapes that they are made of. Colours come from the page's
// style sheet by class, so that each picture suits a light or a dark page. Coordinates are whole
// numbers, which no locale can misspell.
#ifndef REPORT_SVG_H
#define REPORT_SVG_H

#include "report/explanation.h"

typedef struct {
  int x, y, width, height;
} Box;

// The page has this many categorical colours, in classes `c0` and on.
enum { COLOUR_COUNT = 8 };

const char *html_escaped(Arena *arena, const char *text);

// A figure holds one picture and its caption.
void svg_open(Text *out, int width, int height);
void svg_close(Text *out, const char *caption);

void svg_box(Text *out, const char *class, Box box);
void svg_line(Text *out, const char *class, int x1, int y1, int x2, int y2);
// The classes `middle` and `end` anchor it; `y` is the middle of its line.
void svg_text(Text *out, const char *class, int x, int y, const char *text);

// The grid's, a block's and a warp's tiles, side by side.
void picture_tiles(const Explanation *explanation, const KernelFigures *figures, Text *out);
// One warp's addresses against sectors or banks.
void picture_request(const Traffic *traffic, Text *out);
// The launches in order, with what each passes to later ones.
void picture_dataflow(const Explanation *explanation, Text *out);
void picture_roofline(const Explanation *explanation, Text *out);
void picture_sweep(const Report *report, Text *out);

#endif
