// Every member goes on a line of its own, so that the output reads well and compares well.
#include "base/json.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

static void add_quoted(Text *out, const char *string) {
  text_add(out, "\"");
  for (size_t left = strlen(string); left > 0;) {
    Utf8Character character = utf8_decode(string, left);
    if (!character.is_valid)
      text_add(out, "\\ufffd");
    else if (character.code == '\n')
      text_add(out, "\\n");
    else if (character.code == '"' || character.code == '\\')
      text_printf(out, "\\%c", *string);
    else if (character.code < ' ')
      text_printf(out, "\\u%04x", (unsigned)character.code);
    else
      text_add_bytes(out, string, (size_t)character.length);
    string += character.length;
    left -= (size_t)character.length;
  }
  text_add(out, "\"");
}

static void new_line(Json *json) { text_printf(json->out, "\n%*s", 2 * json->depth, ""); }

static void begin_value(Json *json, const char *key) {
  assert((key != NULL) == (json->depth > 0 && !(json->arrays & 1)));
  if (json->depth > 0 && json->has_member) text_add(json->out, ",");
  if (json->depth > 0) new_line(json);
  json->has_member = true;
  if (!key) return;
  add_quoted(json->out, key);
  text_add(json->out, ": ");
}

static void open_container(Json *json, const char *key, bool is_array) {
  begin_value(json, key);
  text_add(json->out, is_array ? "[" : "{");
  json->arrays = json->arrays << 1 | is_array;
  json->depth++;
  json->has_member = false;
}

void json_open_object(Json *json, const char *key) { open_container(json, key, false); }
void json_open_array(Json *json, const char *key) { open_container(json, key, true); }

void json_close(Json *json) {
  assert(json->depth > 0);
  json->depth--;
  if (json->has_member) new_line(json);
  text_printf(json->out, "%s%s", json->arrays & 1 ? "]" : "}", json->depth ? "" : "\n");
  json->arrays >>= 1;
  json->has_member = true;
}

void json_string(Json *json, const char *key, const char *value) {
  begin_value(json, key);
  if (value)
    add_quoted(json->out, value);
  else
    text_add(json->out, "null");
}

void json_integer(Json *json, const char *key, int64_t value) {
  begin_value(json, key);
  text_printf(json->out, "%lld", (long long)value);
}

void json_number(Json *json, const char *key, double value) {
  char printed[40] = "null";
  if (isfinite(value)) (void)snprintf(printed, sizeof printed, "%.15g", value);
  // Whatever the locale put between the digits is its decimal point.
  size_t whole = strspn(printed, "-0123456789enul+");
  const char *rest = printed + whole + strcspn(printed + whole, "0123456789");
  begin_value(json, key);
  text_printf(json->out, "%.*s%s%s", (int)whole, printed, *rest ? "." : "", rest);
}

void json_bool(Json *json, const char *key, bool value) {
  begin_value(json, key);
  text_add(json->out, value ? "true" : "false");
}

void json_embed(Json *json, const char *key, const char *value) {
  begin_value(json, key);
  for (const char *c = value; *c; c++) {
    if (*c != '\n')
      text_add_bytes(json->out, c, 1);
    else if (c[1])
      new_line(json);
  }
}
