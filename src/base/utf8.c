// The widths come from a short table rather than wcwidth(), which depends on the locale. An error
// in them can only misplace a caret.
#include "base/utf8.h"

#include "base/list.h"

typedef struct {
  uint32_t first, last;
} CodeRange;

// Controls, zero-width characters, line separators and the marks that reverse text.
static const CodeRange UNPRINTABLE[] = {{0x00, 0x1F},     {0x7F, 0x9F},     {0xAD, 0xAD},
                                        {0x61C, 0x61C},   {0x200B, 0x200F}, {0x2028, 0x202E},
                                        {0x2060, 0x206F}, {0xFEFF, 0xFEFF}};
static const CodeRange COMBINING[] = {{0x300, 0x36F}, {0x20D0, 0x20FF}, {0xFE00, 0xFE0F}};
static const CodeRange WIDE[] = {{0x1100, 0x115F},   {0x2E80, 0xA4CF},  {0xAC00, 0xD7A3},
                                 {0xF900, 0xFAFF},   {0xFF00, 0xFF60},  {0xFFE0, 0xFFE6},
                                 {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD}};

static bool is_among(uint32_t code, const CodeRange *ranges, int count) {
  for (int i = 0; i < count; i++)
    if (ranges[i].first <= code && code <= ranges[i].last) return true;
  return false;
}

Utf8Character utf8_decode(const char *bytes, size_t length) {
  static const uint32_t SMALLEST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  uint32_t lead = (unsigned char)bytes[0];
  Utf8Character stray = {false, lead, 1};
  if (lead < 0x80) return (Utf8Character){true, lead, 1};
  int count = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  if (lead < 0xC0 || lead > 0xF4 || (size_t)count > length) return stray;
  uint32_t code = lead & (0x7FU >> count);
  for (int i = 1; i < count; i++) {
    uint32_t byte = (unsigned char)bytes[i];
    if ((byte & 0xC0) != 0x80) return stray;
    code = code << 6 | (byte & 0x3F);
  }
  bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < SMALLEST[count] || code > 0x10FFFF || is_surrogate) return stray;
  return (Utf8Character){true, code, count};
}

bool utf8_is_printable(Utf8Character character) {
  return character.is_valid && !is_among(character.code, UNPRINTABLE, COUNT_OF(UNPRINTABLE));
}

int utf8_width(Utf8Character character) {
  if (is_among(character.code, COMBINING, COUNT_OF(COMBINING))) return 0;
  return is_among(character.code, WIDE, COUNT_OF(WIDE)) ? 2 : 1;
}
