// Prints the helpers that some code uses. Each paragraph of device/*.cuh defines the `hd_` names
// that it declares outside all brackets, and uses the others that it mentions.
#include <string.h>

#include "codegen/cuda/embedded.h"
#include "codegen/cuda/printer.h"

typedef struct {
  const char *start, *end;
  bool is_printed;
} Helper;

typedef struct {
  LIST(Helper *) list;
  bool is_taken;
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
  *helper = (Helper){start, end, false};
  for (Scanner scanner = {.at = start, .end = end}; scan(&scanner);) {
    char next = scanner.at[strspn(scanner.at, " \n")];
    if (scanner.depth || !next || !strchr("({=;[", next)) continue;
    Overloads *overloads = table_get(helpers, scanner.name, scanner.length);
    if (!overloads)
      table_put(helpers, scanner.name, scanner.length, overloads = NEW(helpers->arena, Overloads));
    LIST_PUSH(helpers->arena, &overloads->list, helper);
  }
}

static Table index_helpers(Arena *arena) {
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

static void print_helper(const Table *helpers, Helper *helper, Text *out);

static void print_used(const Table *helpers, const char *start, const char *end, Text *out) {
  for (Scanner scanner = {.at = start, .end = end}; scan(&scanner);) {
    Overloads *overloads = table_get(helpers, scanner.name, scanner.length);
    // Overloads are printed together and in order, as a later one may call an earlier one.
    if (!overloads || overloads->is_taken) continue;
    overloads->is_taken = true;
    for (int i = 0; i < overloads->list.count; i++)
      print_helper(helpers, overloads->list.items[i], out);
  }
}

static void print_helper(const Table *helpers, Helper *helper, Text *out) {
  if (helper->is_printed) return;
  helper->is_printed = true;
  print_used(helpers, helper->start, helper->end, out);
  text_add_bytes(out, helper->start, (size_t)(helper->end - helper->start));
  text_add(out, "\n");
}

void cuda_print_helpers(const char *code, Text *out) {
  Table helpers = index_helpers(out->arena);
  print_used(&helpers, code, code + strlen(code), out);
}
