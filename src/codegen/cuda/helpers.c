// Prints the helpers that some code uses. Each paragraph of device/*.cuh defines the `hd_` names
// that it declares outside all brackets, and uses the others that it mentions.
#include <string.h>

#include "codegen/cuda/embedded.h"
#include "codegen/cuda/printer.h"

typedef enum { REACH_NONE, REACH_DECLARED, REACH_DEFINED } Reach;

typedef struct {
  const char *start, *end;
  Reach reach; // of the helpers that it uses
} Helper;

typedef struct {
  LIST(Helper *) list;
  Reach reach;
} Overloads;

// Finds the `hd_` names in a stretch of code, outside its comments and strings.
typedef struct {
  const char *at, *end;
  int depth; // of brackets
  const char *name;
  size_t length;
} Scanner;

static bool is_name_character(char c) {
  return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

static bool scan(Scanner *scanner) {
  while (scanner->at < scanner->end) {
    const char *start = scanner->at++;
    if (is_name_character(*start)) {
      while (is_name_character(*scanner->at)) scanner->at++;
      scanner->name = start;
      scanner->length = (size_t)(scanner->at - start);
      if (!strncmp(start, "hd_", 3)) return true;
    } else if (start[0] == '/' && start[1] == '/') {
      scanner->at += strcspn(scanner->at, "\n");
    } else if (*start == '"') {
      scanner->at += strcspn(scanner->at, "\"\n") + 1;
    } else {
      scanner->depth += (*start == '(' || *start == '{') - (*start == ')' || *start == '}');
    }
  }
  return false;
}

static void index_paragraph(Table *helpers, const char *start, const char *end) {
  Helper *helper = NEW(helpers->arena, Helper);
  *helper = (Helper){start, end, REACH_NONE};
  for (Scanner scanner = {.at = start, .end = end}; scan(&scanner);) {
    char next = scanner.at[strspn(scanner.at, " \n")];
    if (scanner.depth || !next || !strchr("({=;[", next)) continue;
    Overloads *overloads = table_get(helpers, scanner.name, scanner.length);
    if (!overloads)
      table_put(helpers, scanner.name, scanner.length, overloads = NEW(helpers->arena, Overloads));
    LIST_PUSH(helpers->arena, &overloads->list, helper);
  }
}

Table helpers_index(Arena *arena) {
  Table helpers = {.arena = arena};
  for (const EmbeddedFile *file = embedded_files; file->name; file++) {
    for (const char *at = file->text; *(at += strspn(at, "\n"));) {
      const char *gap = strstr(at, "\n\n"), *end = gap ? gap + 1 : at + strlen(at);
      index_paragraph(&helpers, at, end);
      at = end;
    }
  }
  return helpers;
}

// The head of a paragraph that is one device function, if that can stand as its prototype; else
// null. A default argument cannot be given twice, and a constant or a deduced type needs the body.
static const char *prototype(Arena *arena, const Helper *helper) {
  static const char *const obstacles[] = {"=", ";", "#", "auto", "constexpr", "struct"};
  const char *start = helper->start;
  while (!strncmp(start, "//", 2)) start = strchr(start, '\n') + 1;
  const char *brace = strstr(start, " {");
  if (!brace || brace > helper->end) return NULL;
  const char *close = strstr(brace, brace[2] == '\n' ? "\n}\n" : " }\n");
  if (!close || close + 3 != helper->end) return NULL;
  const char *head = text_format(arena, "%.*s", (int)(brace - start), start);
  for (int i = 0; i < COUNT_OF(obstacles); i++)
    if (strstr(head, obstacles[i])) return NULL;
  return strstr(head, "__device__") ? head : NULL;
}

static void print_used(const Table *helpers, const char *start, const char *end, Reach reach,
                       Text *out);

static void print_helper(const Table *helpers, Helper *helper, Reach reach, Text *out) {
  if (helper->reach >= reach) return;
  bool is_printed = helper->reach != REACH_NONE;
  helper->reach = reach;
  print_used(helpers, helper->start, helper->end, reach, out);
  if (is_printed) return;
  lines_add_gap(out);
  text_add_bytes(out, helper->start, (size_t)(helper->end - helper->start));
  text_add(out, "\n");
}

// Overloads are printed whole and in order, as a later one may call an earlier one.
static void print_overloads(const Table *helpers, const Overloads *overloads, Text *out) {
  bool may_wait = overloads->reach == REACH_DECLARED && overloads->list.count == 1;
  const char *head = may_wait ? prototype(out->arena, overloads->list.items[0]) : NULL;
  if (head) {
    helpers_declare(helpers, head, out);
    text_printf(out, "%s;\n", head);
    return;
  }
  for (int i = 0; i < overloads->list.count; i++)
    print_helper(helpers, overloads->list.items[i], overloads->reach, out);
}

static void print_used(const Table *helpers, const char *start, const char *end, Reach reach,
                       Text *out) {
  for (Scanner scanner = {.at = start, .end = end}; scan(&scanner);) {
    Overloads *overloads = table_get(helpers, scanner.name, scanner.length);
    if (!overloads || overloads->reach >= reach) continue;
    overloads->reach = reach;
    print_overloads(helpers, overloads, out);
  }
}

void helpers_declare(const Table *helpers, const char *code, Text *out) {
  print_used(helpers, code, code + strlen(code), REACH_DECLARED, out);
}

void helpers_define(const Table *helpers, const char *code, Text *out) {
  print_used(helpers, code, code + strlen(code), REACH_DEFINED, out);
}

void cuda_print_helpers(const char *code, Text *out) {
  Table helpers = helpers_index(out->arena);
  helpers_define(&helpers, code, out);
}
