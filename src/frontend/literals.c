// The values of numbers in the source. The lexer has already checked their form.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "frontend/parser_state.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static int digit_value(char c) { return is_digit(c) ? c - '0' : (c | ' ') - 'a' + 10; }

// As in C, a number has the first of i32, i64 and u64 that holds it, and in hexadecimal u32 too.
Scalar literal_integer(Parser *parser, Span span) {
  const char *text = span.source->text;
  bool is_hex = span.end - span.start > 2 && !is_digit(text[span.start + 1]);
  uint64_t value = 0;
  for (int at = span.start + (is_hex ? 2 : 0); at < span.end; at++) {
    if (__builtin_mul_overflow(value, is_hex ? 16 : 10, &value) ||
        __builtin_add_overflow(value, digit_value(text[at]), &value)) {
      diagnostics_error(parser->diagnostics, span, "this number does not fit in 64 bits");
      if (!is_hex) diagnostics_help(parser->diagnostics, "for a float, add '.0'");
      return (Scalar){TYPE_I32, .i = 1};
    }
  }
  Type type = TYPE_I32;
  while (value > type_highest(type).u || (type == TYPE_U32 && !is_hex)) type++;
  return (Scalar){type, .u = value};
}

int64_t literal_count(Parser *parser, Span span) {
  Scalar count = literal_integer(parser, span);
  if (count.type != TYPE_U64) return count.i;
  diagnostics_error(parser->diagnostics, span, "this number is too large for a schedule");
  return 1;
}

// What strtod() takes for a decimal point depends on the caller's locale, so it is given the digits
// alone, with the exponent adjusted.
Scalar literal_float(Parser *parser, Span span) {
  const char *at = span.source->text + span.start;
  const char *end = span.source->text + span.end;
  Text digits = {.arena = parser->arena};
  int64_t exponent = 0;
  for (bool is_fraction = false; at < end && (is_digit(*at) || *at == '.'); at++) {
    if (is_digit(*at)) text_add_bytes(&digits, at, 1);
    exponent -= is_fraction;
    is_fraction |= *at == '.';
  }
  bool is_zero = strspn(text_string(&digits), "0") == digits.length;
  if (at < end) exponent += int_clamp(strtoll(at + 1, NULL, 10), INT32_MIN, INT32_MAX);
  text_printf(&digits, "e%" PRId64, exponent);
  double value = strtod(text_string(&digits), NULL);
  if (isinf(value) || (value == 0 && !is_zero))
    warn_of_lost_number(parser->diagnostics, span, isinf(value), TYPE_F64);
  return (Scalar){TYPE_F64, .f = value};
}

Scalar literal_nan(void) { return (Scalar){TYPE_F64, .f = NAN}; }
