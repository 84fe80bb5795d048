// Reading UTF-8, for whoever shows a user's text and must neither trust it nor cut a character.
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_BYTE_ORDER_MARK = 0xFEFF };

typedef struct {
  bool is_valid; // if not, this is one stray byte and `code` is its value
  uint32_t code;
  int length; // in bytes, at least 1
} Utf8Character;

// The first character of `length` > 0 bytes.
Utf8Character utf8_decode(const char *bytes, size_t length);

// False for stray bytes, and for characters that a terminal would act on or hide.
bool utf8_is_printable(Utf8Character character);

// The columns that a printable character takes in a terminal: 0, 1 or 2.
int utf8_width(Utf8Character character);

#endif
