#include "report/svg.h"

#include <string.h>

#include "base/utf8.h"

const char *html_escaped(Arena *arena, const char *text) {
  Text escaped = {.arena = arena};
  for (size_t left = strlen(text); left;) {
    Utf8Character character = utf8_decode(text, left);
    if (strchr("&<>\"'", *text))
      text_printf(&escaped, "&#%d;", *text);
    else if (*text == '\n' || utf8_is_printable(character))
      text_add_bytes(&escaped, text, (size_t)character.length);
    else
      text_add(&escaped, "&#xFFFD;");
    text += character.length;
    left -= (size_t)character.length;
  }
  return text_string(&escaped);
}

void svg_open(Text *out, int width, int height) {
  text_printf(out, "<figure><svg role=\"img\" viewBox=\"0 0 %d %d\" width=\"%d\">\n", width, height,
              width);
}

void svg_close(Text *out, const char *caption) {
  text_printf(out, "</svg><figcaption>%s</figcaption></figure>\n",
              html_escaped(out->arena, caption));
}

void svg_box(Text *out, const char *class, Box box) {
  text_printf(out, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>\n", class,
              box.x, box.y, box.width > 0 ? box.width : 1, box.height > 0 ? box.height : 1);
}

void svg_line(Text *out, const char *class, int x1, int y1, int x2, int y2) {
  text_printf(out, "<path class=\"%s\" d=\"M%d %dL%d %d\"/>\n", class, x1, y1, x2, y2);
}

void svg_text(Text *out, const char *class, int x, int y, const char *text) {
  text_printf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">%s</text>\n", class, x, y,
              html_escaped(out->arena, text));
}
