// Random data is a pure function of its seed, so a run can be repeated on any machine.
#include "cli/array.h"

#include <string.h>

#include "base/integer.h"
#include "base/random.h"
#include "ir/scalar.h"

enum {
  // NumPy's: more elements than this are abridged to a few at each end of each axis.
  MOST_PRINTED = 1000,
  EDGE_ITEMS = 3,
  LINE_WIDTH = 100,
  // Narrow floats are slow to round, so a large array draws from this many ready values.
  PALETTE_SIZE = 1 << 16,
};

int64_t array_count(const HostArray *array) { return int_product(array->shape, array->rank); }

void array_allocate(Arena *arena, HostArray *array) {
  array->data = arena_alloc(arena, (size_t)array_count(array), (size_t)type_bytes(array->type));
}

const char *array_signature(Arena *arena, const HostArray *array) {
  return text_format(arena, "%s[%s]", type_name(array->type),
                     text_of_integers(arena, array->shape, array->rank));
}

static void fill_floats(Type type, char *data, int64_t count, double low, double high,
                        uint64_t *state) {
  int bytes = type_bytes(type);
  for (int64_t i = 0; i < count; i++) {
    double share = (double)(int64_t)(random_next(state) >> 11) * 0x1p-53;
    Scalar value = scalar_from_double(type, low * (1 - share) + high * share);
    // Rounding must not reach the end that the range excludes.
    scalar_store(value.f < high ? value : scalar_from_double(type, low), data + i * bytes);
  }
}

static void fill_integers(Type type, char *data, int64_t count, long double low, long double high,
                          uint64_t *state) {
  int bytes = type_bytes(type);
  uint64_t first = low < 0 ? (uint64_t)(int64_t)low : (uint64_t)low;
  uint64_t span = (uint64_t)(high - low - 1) + 1; // 0 for all 64 bits
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = random_next(state);
    scalar_store((Scalar){type, .u = first + (span ? bits % span : bits)}, data + i * bytes);
  }
}

void array_randomise(Arena *arena, HostArray *array, long double low, long double high,
                     uint64_t seed) {
  int64_t count = array_count(array);
  int bytes = type_bytes(array->type);
  bool has_palette =
      count > PALETTE_SIZE && (bytes == 1 || (bytes == 2 && type_is_float(array->type)));
  char *values = has_palette ? arena_alloc(arena, PALETTE_SIZE, (size_t)bytes) : array->data;
  int64_t value_count = has_palette ? PALETTE_SIZE : count;
  uint64_t state = random_next(&seed);
  if (type_is_float(array->type))
    fill_floats(array->type, values, value_count, (double)low, (double)high, &state);
  else
    fill_integers(array->type, values, value_count, low, high, &state);
  for (int64_t i = 0; has_palette && i < count; i++) {
    const char *value = values + random_next(&state) % PALETTE_SIZE * (uint64_t)bytes;
    if (bytes == 1)
      array->data[i] = *value;
    else
      memcpy(array->data + 2 * i, value, 2);
  }
}

// It walks the printed elements twice: to measure them, and then to print them in columns.
typedef struct {
  const HostArray *array;
  bool is_abridged;
  int before_point, from_point; // the widest parts of any element
  Arena *arena;
  Text *out;
  size_t line_start;
} Printer;

static void print_element(Printer *printer, int64_t place, bool is_last) {
  const HostArray *array = printer->array;
  const char *text = scalar_text(
      printer->arena, scalar_load(array->type, array->data + place * type_bytes(array->type)));
  int before = (int)strcspn(text, ".");
  int after = (int)strlen(text) - before;
  printer->before_point = (int)int_max(printer->before_point, before);
  printer->from_point = (int)int_max(printer->from_point, after);
  text_printf(printer->out, "%*s%s%*s", printer->before_point - before, "", text,
              is_last ? 0 : printer->from_point - after, "");
}

static void separate(Printer *printer, int axis) {
  Text *out = printer->out;
  int breaks = printer->array->rank - 1 - axis;
  size_t width = out->length - printer->line_start +
                 (size_t)(printer->before_point + printer->from_point + axis + 2);
  if (breaks == 0 && width <= LINE_WIDTH) {
    text_add(out, " ");
    return;
  }
  while (out->bytes[out->length - 1] == ' ') out->length--;
  for (int i = 0; i < int_max(breaks, 1); i++) text_add(out, "\n");
  printer->line_start = out->length;
  text_printf(out, "%*s", axis + 1, "");
}

static void print_axis(Printer *printer, int axis, int64_t place) {
  int64_t extent = printer->array->shape[axis];
  text_add(printer->out, "[");
  for (int64_t i = 0; i < extent; i++) {
    if (i > 0) separate(printer, axis);
    if (printer->is_abridged && i == EDGE_ITEMS && extent - EDGE_ITEMS > EDGE_ITEMS) {
      text_add(printer->out, "...");
      i = extent - EDGE_ITEMS - 1;
    } else if (axis + 1 < printer->array->rank) {
      print_axis(printer, axis + 1, place * extent + i);
    } else {
      print_element(printer, place * extent + i, i + 1 == extent);
    }
  }
  text_add(printer->out, "]");
}

void array_print(const HostArray *array, Text *out) {
  Text draft = {.arena = out->arena};
  Printer printer = {array, array_count(array) > MOST_PRINTED, .arena = out->arena, .out = &draft};
  if (array->rank > 0 && array_count(array) > 0) print_axis(&printer, 0, 0);
  printer.out = out;
  printer.line_start = out->length;
  if (array->rank == 0)
    print_element(&printer, 0, true);
  else if (array_count(array) == 0)
    text_add(out, "[]");
  else
    print_axis(&printer, 0, 0);
}
