// Writes indented JSON. Each call adds one value: under `key` within an object, and with a null key
// within an array or at the top.
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <stdint.h>

#include "base/text.h"

// Start one as `Json json = {.out = text}`.
typedef struct {
  Text *out;
  int depth;
  uint64_t arrays; // a bit for each open container, set if it is an array
  bool has_member; // the innermost one
} Json;

void json_open_object(Json *json, const char *key);
void json_open_array(Json *json, const char *key);
// Closes the innermost container. A newline follows the outermost.
void json_close(Json *json);

// A null string, and a number that is not finite, are written as null. Bytes that are not UTF-8
// become U+FFFD, and the result does not depend on the locale.
void json_string(Json *json, const char *key, const char *value);
void json_integer(Json *json, const char *key, int64_t value);
void json_number(Json *json, const char *key, double value);
void json_bool(Json *json, const char *key, bool value);

// Adds a value that is already JSON.
void json_embed(Json *json, const char *key, const char *value);

#endif
