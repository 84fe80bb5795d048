// A kernel's warnings. Most come from hier_compile(). Those about its schedule can depend on the
// sizes, so planning adds more, from any thread and while others read them.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "api/handle.h"

// Each holds the whole text so far. None is freed before the kernel, as a caller may be reading it.
struct Warnings {
  Warnings *earlier;
  char text[];
};

const char *hier_warnings(const hier_kernel *kernel) {
  if (!kernel) return "";
  const Warnings *latest = kernel->later_warnings;
  return latest ? latest->text : kernel->warnings;
}

const char *warnings_render(const hier_kernel *kernel, const Diagnostics *diagnostics) {
  Text text = {.arena = diagnostics->arena};
  diagnostics_render(diagnostics, &text, kernel->in_colour);
  while (text.length && text.bytes[text.length - 1] == '\n') text.bytes[--text.length] = '\0';
  return text_string(&text);
}

// The warnings that `known` lacks, each with its notes.
static Diagnostics find_news(const hier_kernel *kernel, const char *known,
                             const Diagnostics *diagnostics) {
  Diagnostics news = {.arena = diagnostics->arena};
  bool is_new = false;
  for (int i = 0; i < diagnostics->list.count; i++) {
    Diagnostic *diagnostic = &diagnostics->list.items[i];
    Diagnostics alone = {news.arena, .list = {diagnostic, 1}};
    if (diagnostic->severity == SEVERITY_WARNING)
      is_new = !strstr(known, warnings_render(kernel, &alone));
    if (is_new) LIST_PUSH(news.arena, &news.list, *diagnostic);
  }
  return news;
}

hier_status warnings_add(hier_kernel *kernel, const Diagnostics *diagnostics) {
  for (;;) {
    Warnings *latest = kernel->later_warnings;
    const char *known = latest ? latest->text : kernel->warnings;
    Diagnostics news = find_news(kernel, known, diagnostics);
    if (!news.list.count) return HIER_OK;
    const char *text = text_format(news.arena, "%s%s%s", known, *known ? "\n" : "",
                                   warnings_render(kernel, &news));
    Warnings *added = malloc(sizeof *added + strlen(text) + 1);
    if (!added) return FAIL_OUT_OF_MEMORY();
    added->earlier = latest;
    memcpy(added->text, text, strlen(text) + 1);
    if (atomic_compare_exchange_strong(&kernel->later_warnings, &latest, added)) return HIER_OK;
    free(added);
  }
}

void warnings_free(hier_kernel *kernel) {
  while (kernel->later_warnings) {
    Warnings *latest = kernel->later_warnings;
    kernel->later_warnings = latest->earlier;
    free(latest);
  }
}
