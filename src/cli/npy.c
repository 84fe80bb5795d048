// A .npy file is a magic string, a version, the header's length, a header that is a Python
// dictionary with the keys 'descr', 'fortran_order' and 'shape', and then the elements.
#include "cli/npy.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "ir/scalar.h"

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_LENGTH = sizeof MAGIC - 1, DATA_ALIGNMENT = 64, LONGEST_QUOTE = 40 };

// numpy.save() writes the code. Other writers use any spelling that numpy.dtype() takes, and those
// that name a C type have its size on 64-bit Linux.
enum { MOST_SYNONYMS = 9 };
static const struct {
  const char *code, *name, *synonyms[MOST_SYNONYMS];
} DTYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = {"b1", "bool", {"?", "bool_"}},
    [TYPE_I8] = {"i1", "int8", {"b", "byte"}},
    [TYPE_U8] = {"u1", "uint8", {"B", "ubyte"}},
    [TYPE_I16] = {"i2", "int16", {"h", "short"}},
    [TYPE_U16] = {"u2", "uint16", {"H", "ushort"}},
    [TYPE_F16] = {"f2", "float16", {"e", "half"}},
    [TYPE_BF16] = {"V2", "bfloat16", {NULL}},
    [TYPE_I32] = {"i4", "int32", {"i", "intc"}},
    [TYPE_U32] = {"u4", "uint32", {"I", "uintc"}},
    [TYPE_I64] = {"i8", "int64", {"l", "q", "p", "n", "int", "int_", "intp", "long", "longlong"}},
    [TYPE_U64] = {"u8", "uint64", {"L", "Q", "P", "N", "uint", "uintp", "ulong", "ulonglong"}},
    [TYPE_F32] = {"f4", "float32", {"f", "single"}},
    [TYPE_F64] = {"f8", "float64", {"d", "double", "float"}},
    [TYPE_F8E4M3] = {"V1", "float8_e4m3fn", {NULL}},
    [TYPE_F8E5M2] = {"f1", "float8_e5m2", {NULL}},
};

typedef struct {
  Arena *arena;
  const char *at, *end; // what is left of the header
  const char *error;
  const char *descr;
  bool has_order, has_shape;
  bool is_fortran, is_big_endian;
  HostArray stored; // the file's own type, shape and data
  int64_t overflows;
  const char *first_overflow;
} Reader;

static bool fail(Reader *reader, const char *error) {
  if (!reader->error) reader->error = error;
  return false;
}

static bool take(Reader *reader, const char *token) {
  while (reader->at < reader->end && isspace((unsigned char)*reader->at)) reader->at++;
  size_t length = strlen(token);
  if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, token, length) != 0)
    return false;
  reader->at += length;
  return true;
}

static const char *take_string(Reader *reader) {
  if (!take(reader, "'") && !take(reader, "\"")) return NULL;
  const char *start = reader->at;
  const char *close = memchr(start, start[-1], (size_t)(reader->end - start));
  if (!close) return NULL;
  reader->at = close + 1;
  return text_copy(reader->arena, start, (size_t)(close - start));
}

static bool take_dimension(Reader *reader, int64_t *dimension) {
  take(reader, "");
  const char *start = reader->at;
  for (*dimension = 0; reader->at < reader->end && isdigit((unsigned char)*reader->at);
       reader->at++)
    if (__builtin_mul_overflow(*dimension, 10, dimension) ||
        __builtin_add_overflow(*dimension, *reader->at - '0', dimension))
      return false;
  bool has_digits = reader->at > start;
  take(reader, "L"); // Python 2 marked long integers so.
  return has_digits;
}

static bool take_shape(Reader *reader) {
  HostArray *stored = &reader->stored;
  if (!take(reader, "(")) return false;
  for (stored->rank = 0; !take(reader, ")");) {
    if (stored->rank == MAX_RANK)
      return fail(reader, text_format(reader->arena, "has more than %d dimensions", MAX_RANK));
    if (!take_dimension(reader, &stored->shape[stored->rank++])) return false;
    if (!take(reader, ",")) return take(reader, ")");
  }
  return true;
}

static bool take_entry(Reader *reader) {
  const char *key = take_string(reader);
  if (!key || !take(reader, ":")) return false;
  if (text_equal(key, "shape")) return reader->has_shape = take_shape(reader);
  if (text_equal(key, "fortran_order")) {
    reader->is_fortran = take(reader, "True");
    return reader->has_order = reader->is_fortran || take(reader, "False");
  }
  if (!text_equal(key, "descr")) return false;
  if (take(reader, "["))
    return fail(reader, "holds records; save each field as an array of its own");
  reader->descr = take_string(reader);
  return reader->descr != NULL;
}

static bool take_dictionary(Reader *reader) {
  if (!take(reader, "{")) return false;
  while (!take(reader, "}")) {
    if (!take_entry(reader)) return false;
    if (!take(reader, ",")) return take(reader, "}");
  }
  return true;
}

static bool spells(const char *word, Type type) {
  const char *const *synonyms = DTYPES[type].synonyms;
  for (int i = 0; i < MOST_SYNONYMS && synonyms[i]; i++)
    if (text_equal(word, synonyms[i])) return true;
  return text_equal(word, DTYPES[type].code) || text_equal(word, DTYPES[type].name);
}

static bool find_type(Reader *reader, Type wanted) {
  const char *code = reader->descr;
  reader->is_big_endian = *code == '>';
  if (*code && strchr("<>|=", *code)) code++;
  if (text_equal(code, "V2") && wanted != TYPE_BF16)
    return fail(reader,
                text_format(reader->arena,
                            "holds two-byte void data, which can be read as bf16 but not as %s",
                            type_name(wanted)));
  if (text_equal(code, "V1")) {
    reader->stored.type = wanted;
    return wanted == TYPE_F8E4M3 || wanted == TYPE_F8E5M2 ||
           fail(reader,
                text_format(
                    reader->arena,
                    "holds one-byte void data, which can be read as f8e4m3 or f8e5m2 but not as %s",
                    type_name(wanted)));
  }
  for (int type = 0; type < TYPE_COUNT; type++) {
    reader->stored.type = (Type)type;
    if (spells(code, reader->stored.type)) return true;
  }
  const char *kind = "elements";
  if (*code == 'c') kind = "complex numbers";
  if (*code == 'O') kind = "Python objects";
  if (*code == 'U' || *code == 'S') kind = "strings";
  return fail(reader,
              text_format(reader->arena, "holds %s ('%.*s'), which the language has no type for",
                          kind, LONGEST_QUOTE, reader->descr));
}

static bool starts_with(const char *bytes, size_t length, const char *prefix) {
  return length >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

// Leaves the reader on the header's text, which the data follows.
static bool find_header(Reader *reader, const char *bytes, size_t length) {
  if (length == 0) return fail(reader, "is empty");
  if (starts_with(bytes, length, "PK"))
    return fail(reader, "is a zip archive such as .npz; save one array with numpy.save()");
  if (!starts_with(bytes, length, MAGIC))
    return fail(reader, "is not a .npy file; save the array with numpy.save()");
  const unsigned char *version = (const unsigned char *)bytes + MAGIC_LENGTH;
  size_t field_bytes = length > MAGIC_LENGTH && version[0] == 1 ? 2 : 4;
  size_t start = MAGIC_LENGTH + 2 + field_bytes;
  if (length < start) return fail(reader, "is cut short in its header");
  if (version[0] < 1 || version[0] > 3)
    return fail(reader,
                text_format(reader->arena, "has format version %d; versions 1 to 3 can be read",
                            version[0]));
  size_t header_length = 0;
  for (size_t i = 0; i < field_bytes; i++) header_length |= (size_t)version[2 + i] << 8 * i;
  if (header_length > length - start) return fail(reader, "is cut short in its header");
  reader->at = bytes + start;
  reader->end = reader->at + header_length;
  return true;
}

static bool read_header(Reader *reader, char *bytes, size_t length, Type wanted) {
  if (!find_header(reader, bytes, length)) return false;
  if (!take_dictionary(reader) || !reader->descr || !reader->has_order || !reader->has_shape)
    return fail(reader, "has a damaged header");
  if (!find_type(reader, wanted)) return false;
  HostArray *stored = &reader->stored;
  stored->data = bytes + (reader->end - bytes);
  size_t held = length - (size_t)(reader->end - bytes);
  double needed = (double)array_count(stored) * type_bytes(stored->type);
  if ((double)held == needed) return true;
  const char *fault = (double)held < needed ? "is cut short" : "holds more than one array";
  return fail(reader,
              text_format(reader->arena, "%s: %s takes %.0f bytes, and %zu follow its header",
                          fault, array_signature(reader->arena, stored), needed, held));
}

static Scalar stored_element(const Reader *reader, int64_t place) {
  int bytes = type_bytes(reader->stored.type);
  const char *element = reader->stored.data + place * bytes;
  if (!reader->is_big_endian) return scalar_load(reader->stored.type, element);
  char swapped[sizeof(uint64_t)];
  for (int i = 0; i < bytes; i++) swapped[i] = element[bytes - 1 - i];
  return scalar_load(reader->stored.type, swapped);
}

static const char *describe_element(const Reader *reader, Scalar value, const int64_t *at) {
  Arena *arena = reader->arena;
  return text_format(arena, "%s at [%s]", scalar_text(arena, value),
                     text_of_integers(arena, at, reader->stored.rank));
}

static bool is_infinite(Scalar value) { return type_is_float(value.type) && isinf(value.f); }

static bool convert(Reader *reader, HostArray *array) {
  int64_t count = array_count(array);
  int64_t at[MAX_RANK] = {0};
  array_allocate(reader->arena, array);
  for (int64_t place = 0; place < count; place++) {
    int64_t stored_place = reader->is_fortran ? 0 : place;
    for (int axis = array->rank - 1; reader->is_fortran && axis >= 0; axis--)
      stored_place = stored_place * array->shape[axis] + at[axis];
    Scalar stored = stored_element(reader, stored_place);
    Scalar value = scalar_cast(stored, array->type);
    if (!type_is_float(array->type) && !scalar_fits(stored, array->type))
      return fail(reader,
                  text_format(reader->arena, "holds %s, which %s cannot hold exactly",
                              describe_element(reader, stored, at), type_name(array->type)));
    if (is_infinite(value) && !is_infinite(stored) && !reader->overflows++)
      reader->first_overflow = describe_element(reader, stored, at);
    scalar_store(value, array->data + place * type_bytes(array->type));
    for (int axis = array->rank - 1; axis >= 0 && ++at[axis] == array->shape[axis]; axis--)
      at[axis] = 0;
  }
  return true;
}

NpyResult npy_parse(Arena *arena, char *bytes, size_t length, Type type) {
  Reader reader = {.arena = arena};
  if (!read_header(&reader, bytes, length, type)) return (NpyResult){.error = reader.error};
  NpyResult result = {.array = reader.stored};
  result.array.type = type;
  if (reader.stored.type != type) result.converted_from = DTYPES[reader.stored.type].name;
  // A bool's byte may be anything in a file, but must be 0 or 1 in a kernel.
  bool is_ready = !result.converted_from && type != TYPE_BOOL && !reader.is_big_endian &&
                  !reader.is_fortran &&
                  (uintptr_t)reader.stored.data % (uintptr_t)type_bytes(type) == 0;
  if (!is_ready && !convert(&reader, &result.array)) result.error = reader.error;
  result.overflows = reader.overflows;
  result.first_overflow = reader.first_overflow;
  return result;
}

static HostArray widened(Arena *arena, const HostArray *array) {
  HostArray wide = *array;
  wide.type = TYPE_F32;
  array_allocate(arena, &wide);
  int bytes = type_bytes(array->type);
  for (int64_t i = array_count(array) - 1; i >= 0; i--)
    scalar_store(scalar_cast(scalar_load(array->type, array->data + bytes * i), TYPE_F32),
                 wide.data + 4 * i);
  return wide;
}

NpyFile npy_format(Arena *arena, const HostArray *array) {
  bool is_foreign = type_is_narrow_float(array->type) && array->type != TYPE_F16;
  HostArray stored = is_foreign ? widened(arena, array) : *array;
  int bytes = type_bytes(stored.type);
  Text header = {.arena = arena};
  text_add(&header, MAGIC);
  text_add_bytes(&header, "\1\0\0\0", 4);
  size_t start = header.length;
  text_printf(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
              bytes == 1 ? '|' : '<', DTYPES[stored.type].code,
              text_of_integers(arena, stored.shape, stored.rank), stored.rank == 1 ? "," : "");
  text_printf(&header, "%*s\n", (int)(DATA_ALIGNMENT - 1 - header.length % DATA_ALIGNMENT), "");
  header.bytes[start - 2] = (char)((header.length - start) & 0xff);
  header.bytes[start - 1] = (char)((header.length - start) >> 8);
  return (NpyFile){header.bytes, stored.data, header.length,
                   (size_t)array_count(&stored) * (size_t)bytes};
}
